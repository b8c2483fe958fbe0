"""Raises the limit on a list's changes no further than the target needs.

A fit is first tried at the least limit, from the target's own, that a count of rows does not rule
out. If it misses, a solve with no limit shows how near any limit can get, and bisection finds the
least one that gets as near.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from evenrank.fairness.checks import FAIL, INCONCLUSIVE
from evenrank.models.reranker.result import Reranking
from evenrank.models.reranker.solvers.bounds import SolverBounds
from evenrank.models.reranker.solvers.levels import within_reach
from evenrank.models.reranker.solvers.problem import SelectionProblem

# Exposure is no whole number, and two searches that get as near differ by about this part of it.
_SAME_EXPOSURE = 1e-3
_MOST_LISTS = 0.99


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
    if start is None:
        return solved(None)
    stated = SolverBounds.of(problem)
    reachable = within_reach(problem, replace(stated, ratio_bounds=()))
    least_lacking = cache(partial(_least_lacking, problem, reachable))

    def least_hopeful(low: int, stop: int, lacking: float) -> int:
        """The least limit from `low` that might lack no more than this, or else `stop`."""
        if low >= stop or least_lacking(low) <= lacking:
            return min(low, stop)
        return bisect_left(range(stop), True, low, key=lambda at: least_lacking(at) <= lacking)

    # A solve that has to miss takes the longest, so one is made only if it may be the answer.
    hopeful = least_hopeful(start, problem.target.k, 0)
    first = solved(hopeful) if hopeful < problem.target.k else None
    if first is not None and first.satisfied:
        return first
    if first is not None and first.unserved and not stated.ratio_bounds:
        tallies = problem.tallies.totals(first.rows, first.ranks).tallies
        if len(first.rows) == len(problem.plain) and reachable.holds(tallies):
            return first  # The unserved have all that their own rows allow.
    best = solved(None)
    nearest = Shortcomings.of(best)
    nearest = nearest._replace(lacking=nearest.lacking * (1 + _SAME_EXPOSURE * problem.by_position))
    tallies = problem.tallies.totals(best.rows, best.ranks).tallies
    low, enough = start, max(_most_changes(problem, best), start)
    best = replace(best, offsets=replace(best.offsets, max_changed=enough))
    if first is not None and hopeful <= enough:
        if Shortcomings.of(first) <= nearest:
            best, enough = first, hopeful
        else:
            low = hopeful + 1
    # The least limit that is left is often the answer, so it is tried before any bisection.
    low = tried = least_hopeful(low, enough, np.abs(reachable.excess(tallies)).sum())
    while low < enough:
        if Shortcomings.of(result := solved(tried)) <= nearest:
            best, enough = result, tried
        else:
            low = tried + 1
        tried = (low + enough) // 2
    return best


def forced_by_capacities(problem: SelectionProblem) -> int:
    """The limit that nearly all lists keep, once capacities have raised what they must."""
    limit = problem.slots.limit
    if not (problem.target.capacity and limit.is_set):
        return 0
    # What a cap forces shows in the plain lists, and a new list finds that out by itself.
    is_beyond_cap = limit.spare(problem.list_of_row, problem.plain) > 0
    return int(np.quantile(limit.most * is_beyond_cap, _MOST_LISTS, method="lower"))


def _least_lacking(problem: SelectionProblem, bounds: SolverBounds, max_changed: int) -> float:
    """A lower bound on the slots by which any choice under this limit is outside the `bounds`.

    Each list spends its changes on the tallies that the plain lists leave outside, at any cost.
    """
    if problem.target.capacity:  # Capacities can force more changes.
        return 0.0
    excess = bounds.excess(problem.before.tallies) * ~problem.tallies.weighted
    if not excess.any():
        return 0.0
    ways, slots = -np.sign(excess), problem.limited_to(max_changed).slots
    gains = problem.tallies.membership @ ways
    chosen = slots.fill(np.zeros(len(problem.scores)), problem.draws, problem.cells, gains)
    moved = problem.add_up(chosen, problem.scores)[1] - problem.before.tallies
    return max(float(np.abs(excess).sum() - (ways * moved).sum()), 0.0)


def _most_changes(problem: SelectionProblem, result: Reranking) -> int:
    """The least limit that allows a fit's rows, beside the changes that a cap forces."""
    limit = problem.limited_to(0).slots.limit
    rows = np.flatnonzero(np.isin(problem.order, result.rows))
    needed = limit.allowing(problem.list_of_row, rows).most
    return int(needed.max(initial=0, where=needed > limit.most))
