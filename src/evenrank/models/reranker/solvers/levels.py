"""Turns a ratio into bounds on single tallies, by choosing its level.

At level L, a tally of size s must be from ratio × L × s to L × s. Rows come in whole numbers, so
for small groups only some levels leave every tally a count that fits. This module finds those
levels, ranks them by an estimate of their cost, and gives up the tallies that fit at none.
"""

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
    """Candidate levels of one ratio.

    Attributes:
        levels: [levels].
        low: [level, tally], the least that each level asks of each tally, within the tally's reach.
        high: The same for the most.
        misfits: bool[level, tally], where no count that the tally can reach fits the level.
    """

    levels: np.ndarray
    low: np.ndarray
    high: np.ndarray
    misfits: np.ndarray

    @classmethod
    def fittest(cls, problem: SelectionProblem, ratio_bound: RatioBound, around: float) -> "_Scan":
        """The levels near `around` with the fewest misfits, and among those the smallest ones."""
        scan = cls._of(problem, ratio_bound, around, _NEAR)
        if scan.misfits.any():
            width = min(_FAR, _MOST_ENTRIES // (4 * len(ratio_bound.sizes) ** 2))
            scan = cls._of(problem, ratio_bound, around, max(width, _NEAR))
        return scan

    @classmethod
    def _of(
        cls, problem: SelectionProblem, ratio_bound: RatioBound, around: float, width: int
    ) -> "_Scan":
        """The same, among the levels at which a tally is within `width` rows of its count there."""
        ratio, tallies, sizes, least, (least_total, most_total) = ratio_bound
        forced, reach = (extreme[tallies] for extreme in problem.extremes)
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
        low, high = (np.clip(end(low, high), forced, reach) for end in (np.minimum, np.maximum))
        overflow = np.maximum(low.sum(axis=1) - most_total, least_total - high.sum(axis=1))
        overflow = np.maximum(overflow - 1e-6, 0)
        # Where no level fills the slots exactly, the smallest group stands aside.
        misfits[overflow > 0, sizes.argmin()] = True
        faults = (misfits * (1 + sizes / (2 * sizes.sum()))).sum(axis=1) + 2 * len(sizes) * overflow
        kept = faults <= faults.min() + 1e-9
        return cls(levels[kept], low[kept], high[kept], misfits[kept])


def within_reach(problem: SelectionProblem, bounds: SolverBounds) -> SolverBounds:
    """The bounds, less those that a tally's own rows cannot meet. It is held as near as it gets."""
    forced, reach = problem.extremes
    given_up = (bounds.low > reach * (1 + 1e-12)) | (bounds.high < forced * (1 - 1e-12))
    low, high = np.minimum(bounds.low, reach), np.maximum(bounds.high, forced)
    for ratio_bound in bounds.ratio_bounds:
        if ratio_bound.holds(before := problem.before.tallies):
            continue
        around = ratio_bound.mean_level(before)
        scan = _Scan.fittest(problem, ratio_bound, around)
        nearest = np.abs(scan.levels - around).argmin()
        misfits = ratio_bound.tallies[is_misfit := scan.misfits[nearest]]
        given_up[misfits] = True
        # One that cannot rise far enough is only held up, and one that cannot fall is held down.
        least, most = scan.low[nearest, is_misfit], scan.high[nearest, is_misfit]
        low[misfits] = np.where((least > forced[misfits]) & (least >= ratio_bound.least), least, 0)
        high[misfits] = np.where(most < reach[misfits], most, np.inf)
    return bounds.giving_up(given_up, low, high) if given_up.any() else bounds


def at_levels(
    problem: SelectionProblem,
    bounds: SolverBounds,
    scores: np.ndarray,
    multipliers: np.ndarray,
    count: int,
    *,
    by_cost: bool = True,
) -> list[SolverBounds]:
    """Up to `count` sets of single bounds, each of which implies `bounds`; the cheapest first.

    Their levels are near those that the lists reach under these `scores` and `multipliers`.
    Without `by_cost`, the nearest come first.
    """
    if not bounds.ratio_bounds:
        return [bounds]
    chosen = problem.choose(scores, multipliers)
    tallies = problem.add_up(chosen, scores)[1]
    costs = cache(lambda: _Costs(problem, chosen, scores, multipliers))
    lows, highs = np.tile(bounds.low, (count, 1)), np.tile(bounds.high, (count, 1))
    for ratio_bound in bounds.ratio_bounds:
        members, level = ratio_bound.tallies, ratio_bound.level(tallies)
        if problem.tallies.weighted[members[0]]:
            lows[:, members] = np.maximum(
                ratio_bound.ratio * level * ratio_bound.sizes, ratio_bound.least
            )
            highs[:, members] = np.maximum(level * ratio_bound.sizes, lows[:, members])
            continue
        scan = _Scan.fittest(problem, ratio_bound, level)
        estimates = np.zeros(len(scan.levels))
        if by_cost and tallies[members].min() < _FEW_ROWS:
            estimates = costs().of_levels(ratio_bound, scan)
        ranked = np.lexsort([np.abs(scan.levels - level), np.round(estimates, 9)])
        tally_limits = np.hstack([scan.low, scan.high])[ranked[: 8 * count]]
        best = ranked[np.sort(np.unique(tally_limits, axis=0, return_index=True)[1])]
        best = best.take(range(count), mode="clip")
        lows[:, members], highs[:, members] = scan.low[best], scan.high[best]
    is_new = np.append(True, (np.diff(lows, axis=0) != 0).any(axis=1))
    is_new[1:] |= (highs[1:] != highs[:-1]).any(axis=1)
    return [
        replace(bounds, low=low, high=high, ratio_bounds=())
        for low, high in zip(lows[is_new], highs[is_new], strict=True)
    ]


class _Costs:
    """About what it costs to move each tally alone, by the cheapest exchanges of its rows."""

    def __init__(
        self,
        problem: SelectionProblem,
        chosen: np.ndarray,
        scores: np.ndarray,
        multipliers: np.ndarray,
    ) -> None:
        self._is_chosen, self._multipliers = problem.marked(chosen), multipliers
        regrets = problem.regrets(self._is_chosen, problem.values(scores, multipliers))
        self._regrets = np.clip(regrets, 0, 4 * problem.widest)
        self._rows = problem.tallies.membership[problem.cells].tocsc()

    def of_levels(self, ratio_bound: RatioBound, scan: _Scan) -> np.ndarray:
        """[levels], a lower estimate of the score that each level costs.

        Where the tallies share a fixed number of slots, one cannot rise unless another falls.
        Trying a few common shifts of their multipliers, and taking the highest cost, allows for
        that.
        """
        least, most = ratio_bound.total
        multipliers, shifts, credits = (
            self._multipliers[ratio_bound.tallies],
            np.zeros(1),
            np.zeros(1),
        )
        if most < np.inf:
            shifts = -np.append(0, np.outer([multipliers.min(), multipliers.max()], _SHIFTS))
            credits = shifts * np.where(shifts > 0, most, least)
        tally_limits = zip(ratio_bound.tallies, scan.low.T, scan.high.T, strict=True)
        return (
            sum(self._of_bounds(*limits, shifts) for limits in tally_limits) - credits[:, None]
        ).max(axis=0)

    def _of_bounds(
        self, tally: int, low: np.ndarray, high: np.ndarray, shifts: np.ndarray
    ) -> np.ndarray:
        """[shift, level], the cost of moving one tally to within each level's `low` and `high`."""
        rows = self._rows.indices[self._rows.indptr[tally] : self._rows.indptr[tally + 1]]
        # Half of an exchange's cost is its other row's.
        steps = np.sort(np.where(self._is_chosen[rows], -0.5, 0.5) * self._regrets[rows])
        steps += self._multipliers[tally]
        counts = np.clip(np.searchsorted(steps, -shifts)[:, None], low, high).astype(np.int64)
        return np.append(0, np.cumsum(steps)).take(counts, mode="clip") + shifts[:, None] * counts
