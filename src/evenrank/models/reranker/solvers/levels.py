"""A ratio as bounds on single tallies. Rows are whole, so only some levels leave room for all."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from evenrank.metrics.market import at_least, at_most
from evenrank.models.reranker.solvers.bounds import RatioBound, SolverBounds
from evenrank.models.reranker.solvers.problem import SelectionProblem

# How many counts of each tally are tried on either side of a level, at first and at most.
_NEAR, _FAR = 8, 2048
# Above this many, rounding a tally's bounds costs too little to choose a level by.
_FEW_ROWS = 2_000
_SHIFTS = (0.03, 0.1, 0.3, 1)
_MOST_ENTRIES = 4_000_000


class _Scan(NamedTuple):
    """Some `levels`, the bounds [level, tally] that they set, and which of those cannot be met."""

    levels: np.ndarray
    low: np.ndarray
    high: np.ndarray
    misfits: np.ndarray

    @classmethod
    def fittest(cls, problem: SelectionProblem, family: RatioBound, around: float) -> "_Scan":
        """The levels that leave out the fewest tallies, and among those the smallest."""
        scan = cls._of(problem, family, around, _NEAR)
        if scan.misfits.any():
            width = min(_FAR, _MOST_ENTRIES // (4 * len(family.sizes) ** 2))
            scan = cls._of(problem, family, around, max(width, _NEAR))
        return scan

    @classmethod
    def _of(
        cls, problem: SelectionProblem, family: RatioBound, around: float, width: int
    ) -> "_Scan":
        ratio, tallies, sizes, least, (least_total, most_total) = family
        forced, reach = (own[tallies] for own in problem.extremes)
        steps = np.arange(-width, width + 1)[:, None]
        ends = [
            np.round(around * sizes) + steps,
            (np.round(ratio * around * sizes) + steps) / ratio,
        ]
        levels = np.unique(np.vstack([*ends, around * sizes, forced, reach / ratio]) / sizes)
        levels = levels[levels > 0] if least else levels[levels >= 0]
        low, high = np.maximum(ratio * levels[:, None] * sizes, least), levels[:, None] * sizes
        if not problem.tallies.weighted[tallies[0]]:
            low, high = at_least(low), at_most(high)
        misfits = np.maximum(low, forced) > np.minimum(high, reach) * (1 + 1e-12)
        low, high = (np.clip(own(low, high), forced, reach) for own in (np.minimum, np.maximum))
        overflow = np.maximum(low.sum(axis=1) - most_total, least_total - high.sum(axis=1))
        overflow = np.maximum(overflow - 1e-6, 0)
        # Where no level fills the slots exactly, the smallest group stands aside.
        misfits[overflow > 0, sizes.argmin()] = True
        faults = (misfits * (1 + sizes / (2 * sizes.sum()))).sum(axis=1) + 2 * len(sizes) * overflow
        kept = faults <= faults.min() + 1e-9
        return cls(levels[kept], low[kept], high[kept], misfits[kept])


def within_reach(problem: SelectionProblem, goal: SolverBounds) -> SolverBounds:
    """Gives up the tallies that their own rows cannot bring into bounds, but for what they can."""
    forced, reach = problem.extremes
    given_up = (goal.low > reach * (1 + 1e-12)) | (goal.high < forced * (1 - 1e-12))
    low, high = np.minimum(goal.low, reach), np.maximum(goal.high, forced)
    for family in goal.families:
        if family.holds(before := problem.before.tallies):
            continue
        around = family.mean_level(before)
        scan = _Scan.fittest(problem, family, around)
        nearest = np.abs(scan.levels - around).argmin()
        misfits = family.tallies[own := scan.misfits[nearest]]
        given_up[misfits] = True
        # One that cannot rise far enough is only held up, and one that cannot fall is held down.
        least, most = scan.low[nearest, own], scan.high[nearest, own]
        low[misfits] = np.where((least > forced[misfits]) & (least >= family.least), least, 0)
        high[misfits] = np.where(most < reach[misfits], most, np.inf)
    return goal.giving_up(given_up, low, high) if given_up.any() else goal


def at_levels(
    problem: SelectionProblem,
    goal: SolverBounds,
    scores: np.ndarray,
    prices: np.ndarray,
    count: int,
) -> list[SolverBounds]:
    """Up to `count` goals with no families, each of which implies `goal`; the cheapest first."""
    if not goal.families:
        return [goal]
    chosen = problem.choose(scores, prices)
    tallies = problem.add_up(chosen, scores)[1]
    costs = cache(lambda: _Costs(problem, chosen, scores, prices))
    lows, highs = np.tile(goal.low, (count, 1)), np.tile(goal.high, (count, 1))
    for family in goal.families:
        own, level = family.tallies, family.level(tallies)
        if problem.tallies.weighted[own[0]]:
            lows[:, own] = np.maximum(family.ratio * level * family.sizes, family.least)
            highs[:, own] = np.maximum(level * family.sizes, lows[:, own])
            continue
        scan = _Scan.fittest(problem, family, level)
        estimates = np.zeros(len(scan.levels))
        if tallies[own].min() < _FEW_ROWS:
            estimates = costs().of_levels(family, scan)
        ranked = np.lexsort([np.abs(scan.levels - level), np.round(estimates, 9)])
        bounds = np.hstack([scan.low, scan.high])[ranked[: 8 * count]]
        best = ranked[np.sort(np.unique(bounds, axis=0, return_index=True)[1])]
        best = best.take(range(count), mode="clip")
        lows[:, own], highs[:, own] = scan.low[best], scan.high[best]
    is_new = np.append(True, (np.diff(lows, axis=0) != 0).any(axis=1))
    is_new[1:] |= (highs[1:] != highs[:-1]).any(axis=1)
    return [
        replace(goal, low=low, high=high, families=())
        for low, high in zip(lows[is_new], highs[is_new], strict=True)
    ]


class _Costs:
    """About what it costs to move each tally alone, by the cheapest exchanges of its rows."""

    def __init__(
        self, problem: SelectionProblem, chosen: np.ndarray, scores: np.ndarray, prices: np.ndarray
    ) -> None:
        self._is_chosen, self._prices = problem.marked(chosen), prices
        regrets = problem.regrets(self._is_chosen, problem.values(scores, prices))
        self._regrets = np.clip(regrets, 0, 4 * problem.widest)
        self._rows = problem.tallies.membership[problem.cells].tocsc()

    def of_levels(self, family: RatioBound, scan: _Scan) -> np.ndarray:
        """Where tallies share a fixed number of slots, a common shift of their prices shows it."""
        least, most = family.total
        prices, shifts, credits = self._prices[family.tallies], np.zeros(1), np.zeros(1)
        if most < np.inf:
            shifts = -np.append(0, np.outer([prices.min(), prices.max()], _SHIFTS))
            credits = shifts * np.where(shifts > 0, most, least)
        bounds = zip(family.tallies, scan.low.T, scan.high.T, strict=True)
        return (sum(self._of_bounds(*own, shifts) for own in bounds) - credits[:, None]).max(axis=0)

    def _of_bounds(
        self, tally: int, low: np.ndarray, high: np.ndarray, shifts: np.ndarray
    ) -> np.ndarray:
        """[shift, level]"""
        rows = self._rows.indices[self._rows.indptr[tally] : self._rows.indptr[tally + 1]]
        # Half of an exchange's cost is its other row's.
        steps = np.sort(np.where(self._is_chosen[rows], -0.5, 0.5) * self._regrets[rows])
        steps += self._prices[tally]
        counts = np.clip(np.searchsorted(steps, -shifts)[:, None], low, high).astype(np.int64)
        return np.append(0, np.cumsum(steps)).take(counts, mode="clip") + shifts[:, None] * counts
