"""An evaluation's one verdict, which is about the held-out data."""

from collections.abc import Sequence
from typing import NamedTuple

from evenrank.fairness.checks import (
    INCONCLUSIVE,
    PASS,
    Check,
    against_bound,
    all_pass,
    overall_verdict,
    severity,
)
from evenrank.models.reranker.result import Reranking
from evenrank.models.set_aside import describe_set_aside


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

    @classmethod
    def of_fixes(cls, fixes: Sequence[Reranking], where: str) -> "Headline":
        """The headline of the held-out halves of some fits of one target, by their intervals.

        It is no pass unless a plain count of those halves, and of the fitted lists, meets it too.
        """
        target = fixes[0].offsets.target
        checks = [check for fix in fixes for check in fix.held_out_intervals]
        exact = [check for fix in fixes for check in (*fix.outcomes, *fix.held_out)]
        doubt = None if all_pass(exact) else "some lists missed it"
        verdict, summary = cls.of(checks, target.k, where, doubt)
        set_aside = dict.fromkeys(group for fix in fixes for group in fix.set_aside)
        return cls(verdict, " ".join([summary, *describe_set_aside(list(set_aside), target)]))
