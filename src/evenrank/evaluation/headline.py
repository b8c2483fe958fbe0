"""An evaluation's one verdict, which is about the held-out data."""

from collections.abc import Sequence
from typing import NamedTuple

from evenrank.fairness.checks import (
    INCONCLUSIVE,
    PASS,
    Check,
    against_bound,
    overall_verdict,
    severity,
)


class Headline(NamedTuple):
    verdict: str
    summary: str

    @classmethod
    def of(cls, checks: Sequence[Check], k: int, where: str, doubt: str | None) -> "Headline":
        """From the checks of the user's own target. A `doubt` keeps them from passing."""
        worst = min(checks, key=severity)
        assert worst.bound is not None
        verdict = overall_verdict(check.verdict for check in checks)
        summary = f"{where}, {against_bound(worst.finding, worst.bound, k)}."
        if verdict == INCONCLUSIVE and worst.note is None:
            summary += " The data is too little to tell which side of the bound it is on."
        if verdict == PASS and doubt:
            return cls(INCONCLUSIVE, f"{summary} But {doubt}.")
        return cls(verdict, summary)
