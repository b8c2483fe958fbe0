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
    """A verdict ("pass", "fail" or "inconclusive") and a summary of the worst check behind it."""

    verdict: str
    summary: str

    @classmethod
    def of(cls, checks: Sequence[Check], k: int, where: str, doubt: str | None) -> "Headline":
        """The headline of the checks of a user's target on lists of length `k`.

        `where` opens the sentence by naming the data. A `doubt` keeps the checks from passing.
        """
        worst = min(checks, key=severity)
        assert worst.bound is not None
        verdict = overall_verdict(check.verdict for check in checks)
        summary = f"{where}, {against_bound(worst.finding, worst.bound, k)}."
        if verdict == INCONCLUSIVE and worst.note is None:
            summary += " The data is too little to tell which side of the bound it is on."
        if verdict == PASS and doubt:
            return cls(INCONCLUSIVE, f"{summary} But {doubt}.")
        return cls(verdict, summary)
