"""The words in which an audit, a filing and a monitor say which outcome counted as the good one."""

from collections.abc import Mapping
from typing import Any


def selecting_scores(settings: Mapping[str, Any]) -> str:
    """The scores that a result's cutoff selects, as in "a score of at least 70"."""
    end = "most" if settings.get("lower_is_better") else "least"
    return f"a score of at {end} {settings['cutoff']:,.10g}"
