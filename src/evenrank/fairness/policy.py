"""The part of a target that says how lists are chosen and judged, whatever its constraints are."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np

from evenrank.data.names import as_names
from evenrank.errors import InputError, check_choice, check_number, option
from evenrank.fairness.constraints.base import LARGEST_COUNT
from evenrank.keywords import AUTO, HALF, NO_LIMIT
from evenrank.metrics.record import METRICS


@dataclass(frozen=True, kw_only=True)
class Policy:
    """How a target's constraints are met and judged.

    Attributes:
        checks: The metrics that decide an audit's verdict, in place of the constraints' usual ones.
        reference: The groups that an audit's ratios are against, in place of the highest.
        min_group_share: Groups with less than this part of the rows take no part in a ratio.
        whole_pool: The user's word that no list was truncated.
        max_changed: The rows of a list's top k that re-ranking may replace: a count, `HALF` or
            `NO_LIMIT`. None leaves it to the constraints; see `Target.change_limit`.
    """

    checks: tuple[str, ...] | None = None
    reference: tuple[str, ...] | None = None
    min_group_share: float | None = None
    whole_pool: bool = False
    max_changed: int | str | None = None

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, object]) -> Self:
        """The policy that a target's keywords state, checked."""
        checks, least = keywords.get("checks"), keywords.get("min_group_share")
        whole_pool = keywords.get("whole_pool", False)
        if not isinstance(whole_pool, int | np.bool_):  # The text "false" would count as true.
            raise InputError(f"{option('whole_pool')} is true or false, not {whole_pool!r}")
        return cls(
            checks=None if checks is None else _checked_metrics(checks),
            reference=as_names("reference", keywords.get("reference")) or None,
            min_group_share=None
            if least is None
            else check_number("min_group_share", least, 0, 0.5),
            whole_pool=bool(whole_pool),
            max_changed=_checked_change_limit(keywords.get("max_changed", AUTO)),
        )

    def unjudged_limit(self) -> str | None:
        """What a job that does not re-rank says of a stated limit, which its pass leaves out."""
        if self.max_changed in (None, NO_LIMIT):
            return None
        limit = option("max_changed", self.max_changed)
        return f"{limit} only steers re-ranking, and the verdict here says nothing about it"

    def keywords(self) -> dict[str, object]:
        """The keywords that state it, without those at their defaults."""
        return {
            name: value
            for name, value in vars(self).items()
            if value is not None and value is not False
        }


def _checked_change_limit(given: object) -> int | str | None:
    """`max_changed` as `Policy` holds it."""
    if isinstance(given, Integral) and 0 <= int(given) <= LARGEST_COUNT:
        return int(given)
    word = given.strip().lower() if isinstance(given, str) else None
    if word not in (HALF, NO_LIMIT, AUTO):
        raise InputError(
            f"{option('max_changed')} takes a whole number of rows from 0, {HALF!r}, or "
            f"{NO_LIMIT!r} for no limit, not {given!r}"
        )
    return None if word == AUTO else word


def _checked_metrics(given: object) -> tuple[str, ...]:
    """Metrics that can have a verdict, from a list or from text with commas, in their own order."""
    names = given.split(",") if isinstance(given, str) else given
    if not isinstance(names, Collection) or isinstance(names, Mapping) or not len(names):
        raise InputError(f"{option('checks')} takes the names of metrics, such as impact_ratio")
    # Only a ranker reads the column that the continuous gap needs.
    valid = [name for name in METRICS if METRICS[name].threshold and name != "continuous_gap"]
    chosen = {check_choice("checks", name, valid) for name in names}
    return tuple(name for name in METRICS if name in chosen)
