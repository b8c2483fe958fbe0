"""Raises the limit on a list's changes no further than the target needs.

A fit is first solved at the target's own limit. If it misses, a solve with no limit shows how near
any limit can get, and bisection finds the least one that gets as near.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenrank.fairness.checks import FAIL, INCONCLUSIVE
from evenrank.models.reranker.result import Reranking
from evenrank.models.reranker.solvers.bounds import SolverBounds
from evenrank.models.reranker.solvers.levels import within_reach
from evenrank.models.reranker.solvers.problem import SelectionProblem

# Exposure is no whole number, and two searches that get as near differ by about this part of it.
_SAME_EXPOSURE = 1e-3


class Shortcomings(NamedTuple):
    """How far a fit is from its target. Less is better.

    Attributes:
        failed: The number of checks that fail.
        inconclusive: The number that cannot be judged.
        lacking: The slots, or the exposure, by which the unserved are outside their bounds.
    """

    failed: int
    inconclusive: int
    lacking: float

    @classmethod
    def of(cls, result: Reranking) -> "Shortcomings":
        """Those of a fit's outcomes."""
        verdicts = [check.verdict for check in result.outcomes]
        gaps = (abs(each.needed - each.got) for each in result.unserved if each.needed is not None)
        return cls(verdicts.count(FAIL), verdicts.count(INCONCLUSIVE), sum(gaps))


def at_least_limit(
    problem: SelectionProblem, solved: Callable[[int | None], Reranking], start: int | None
) -> Reranking:
    """The fit at the least limit from `start` that gets as near the target as no limit does.

    Args:
        problem: The lists, under no limit.
        solved: Fits them under a limit, or under none.
        start: The limit to try first.
    """
    first = solved(start)
    if start is None or first.satisfied or _has_all_in_reach(problem, first):
        return first
    best = solved(None)
    nearest = Shortcomings.of(best)
    nearest = nearest._replace(lacking=nearest.lacking * (1 + _SAME_EXPOSURE * problem.by_position))
    if Shortcomings.of(first) <= nearest:
        return first
    too_low, enough = start, max(_most_changes(problem, best), start)
    best = replace(best, offsets=replace(best.offsets, max_changed=enough))
    while enough - too_low > 1:
        middle = (too_low + enough) // 2
        if Shortcomings.of(result := solved(middle)) <= nearest:
            best, enough = result, middle
        else:
            too_low = middle
    return best


def _has_all_in_reach(problem: SelectionProblem, result: Reranking) -> bool:
    """Whether each of the unserved has got all that their own rows allow, under any limit."""
    bounds = SolverBounds.of(problem)
    if bounds.ratio_bounds or not result.unserved:
        return False
    tallies = problem.tallies.totals(result.rows, result.ranks).tallies
    return len(result.rows) == len(problem.plain) and within_reach(problem, bounds).holds(tallies)


def _most_changes(problem: SelectionProblem, result: Reranking) -> int:
    """The least limit that allows a fit's rows, beside the changes that a cap forces."""
    limit = problem.limited_to(0).slots.limit
    rows = np.flatnonzero(np.isin(problem.order, result.rows))
    needed = limit.allowing(problem.list_of_row, rows).most
    return int(needed.max(initial=0, where=needed > limit.most))
