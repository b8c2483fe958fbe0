"""A target in the solvers' terms: lower and upper bounds on single tallies, and ratio bounds.

A share, a floor or a capacity bounds each of its tallies by itself. An impact, exposure or equity
ratio ties several together: all their rates must lie from `ratio` × L to L, for some *level* L that
is free to choose. Bounds are soft, with a penalty for each unit outside, so that a target which is
out of reach still has a best solution.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from evenrank.models.reranker.solvers.problem import SelectionProblem
from evenrank.models.reranker.solvers.unknown_room import room_under_ceilings, room_under_ratio
from evenrank.models.reranker.tally_blocks import TallyBlock, TallyTotals

# The cost of one unit outside a bound, in score ranges of the widest list. It caps the multipliers:
# one that comes near it has no row left to move.
_PENALTY = 32
# A bound that stands in for one out of reach gives way to those that can be met.
_LESSER = 1 / 8
# Lists are shortened until capacities can hold, so no other bound may outbid them.
_GREATER = 32
_ROUNDING = 2.5e-13


class RatioBound(NamedTuple):
    """Tallies whose rates, tally / size, must all lie from `ratio` times some level to that level.

    Attributes:
        ratio: The least that the lowest rate may be, as a part of the highest.
        tallies: Their places in the flat vector of tallies.
        sizes: The denominator of each one's rate.
        least: The least that each may be, since showing a category to nobody would meet any ratio.
        total: The least and the most of their sum, where they compete for a fixed number of slots.
    """

    ratio: float
    tallies: np.ndarray
    sizes: np.ndarray
    least: float
    total: tuple[float, float] = (0, np.inf)

    def level(self, tallies: np.ndarray) -> float:
        """The level that leaves equal room, or lacks it, at both ends."""
        rates = np.maximum(tallies[self.tallies], self.least) / self.sizes
        return float(np.sqrt(rates.max() * rates.min() / self.ratio))

    def mean_level(self, tallies: np.ndarray) -> float:
        """The level whose range has the mean rate in its middle."""
        mean = max(tallies[self.tallies].sum(), self.least) / self.sizes.sum()
        return float(mean / np.sqrt(self.ratio))

    def holds(self, tallies: np.ndarray) -> bool:
        """Whether these tallies, the whole flat vector, meet it."""
        amounts = tallies[self.tallies]
        rates = amounts / self.sizes
        is_even = rates.min() >= (self.ratio - _ROUNDING) * rates.max()
        return bool(is_even and amounts.min() >= self.least - _ROUNDING)

    def without(self, left_out: np.ndarray) -> "RatioBound":
        """The same bound on its other tallies. `left_out` is bool[all tallies]."""
        kept = ~left_out[self.tallies]
        total = self.total[0] - self.sizes[~kept].sum(), self.total[1]
        return self._replace(tallies=self.tallies[kept], sizes=self.sizes[kept], total=total)


class LinearConstraints(NamedTuple):
    """`matrix @ tallies + on_levels @ levels >= floors`, with one level for each of `leveled`."""

    matrix: sparse.csr_array
    on_levels: sparse.csr_array
    floors: np.ndarray
    leveled: list[RatioBound]


@dataclass(frozen=True)
class SolverBounds:
    """All the bounds of one problem.

    Attributes:
        low: [tallies], the least of each; 0 if it has no lower bound.
        high: [tallies], the most of each; infinite if it has no upper bound.
        usual_penalty: The cost of a unit outside a bound of priority 1.
        priority: [tallies], each bound's multiple of that cost.
        ratio_bounds: The ratios.
    """

    low: np.ndarray
    high: np.ndarray
    usual_penalty: float
    priority: np.ndarray
    ratio_bounds: tuple[RatioBound, ...] = ()

    @classmethod
    def of(cls, problem: SelectionProblem) -> "SolverBounds":
        """The bounds that the problem's target states, before any is given up."""
        count, before = problem.tallies.count, problem.before
        low, high, ratio_bounds = np.zeros(count), np.full(count, np.inf), []
        for block in problem.tallies.blocks:
            if block.is_of_unknown:
                continue
            unknown = problem.tallies.unknown_beside(block)
            if not block.is_ratio:
                block.of(low)[:], block.of(high)[:] = block.limits(before)
                if unknown is not None:
                    _allow_for_unknown(block, unknown, before, low, high)
                continue
            tallies, sizes = block.of(np.arange(count)), block.compared_sizes
            rows = problem.tallies.rows_in(block)
            least = problem.weights.min(initial=1) if block.constraint.by_position else 1.0
            for at in np.ndindex(block.shape[:2]):
                members = tallies[at][sizes[at] > 0]
                shown = before.tallies[members].any() or block.table != "category"
                aim = problem.aims.get((block.metric, block.segments[at[0]]), 0)
                ratio = max(aim, block.bounds[0].low)
                ratio_bound = RatioBound(ratio, members, sizes[at][sizes[at] > 0], least * shown)
                if unknown is not None:
                    ratio, unknown.of(high)[at] = room_under_ratio(
                        ratio_bound.ratio,
                        before.tallies[members],
                        ratio_bound.sizes,
                        unknown.of(before.tallies)[at].item(),
                        unknown.compared_sizes[at].item(),
                    )
                    ratio_bound = ratio_bound._replace(ratio=ratio)
                if block.table != "category" and rows is not None:
                    total, others = block.available(before)[at[0]], rows[at[0]] - sizes[at].sum()
                    ratio_bound = ratio_bound._replace(total=(total - others, total))
                if ratio_bound.ratio and len(members) > 1:
                    ratio_bounds.append(ratio_bound)
        high[high >= problem.extremes[1]] = np.inf
        weights = np.where(problem.tallies.of_table("item"), _GREATER, 1.0)
        return cls(low, high, _PENALTY * problem.widest, weights, tuple(ratio_bounds))

    @property
    def penalty(self) -> np.ndarray:
        """[tallies], the cost of a unit outside each one's bounds."""
        return self.usual_penalty * self.priority

    @property
    def is_given_up(self) -> np.ndarray:
        """bool[tallies]: whether its stated bound is out of reach, and a weaker one stands in."""
        return self.priority == _LESSER

    @property
    def is_bounded(self) -> np.ndarray:
        """bool[tallies]: whether it has a lower or an upper bound of its own."""
        return (self.low > 0) | (self.high < np.inf)

    def excess(self, tallies: np.ndarray) -> np.ndarray:
        """How far each tally is above its bounds, or below them if negative."""
        excess = tallies - np.clip(tallies, self.low, self.high)
        return np.where(np.abs(excess) > _ROUNDING * tallies, excess, 0)

    def holds(self, tallies: np.ndarray) -> bool:
        """Whether these tallies meet every bound."""
        return not self.excess(tallies).any() and all(
            ratio_bound.holds(tallies) for ratio_bound in self.ratio_bounds
        )

    def shortfall(self, tallies: np.ndarray) -> float:
        """The number of ratios that miss, plus the units outside bounds that were not given up."""
        outside = np.abs(self.excess(tallies))[~self.is_given_up].sum()
        return float(
            outside + sum(not ratio_bound.holds(tallies) for ratio_bound in self.ratio_bounds)
        )

    def credit(self, problem: SelectionProblem, multipliers: np.ndarray) -> float:
        """The dual's constant term: Σ multiplier × the bound that it enforces."""
        ends = np.where(multipliers < 0, np.minimum(self.high, problem.extremes[1]), self.low)
        return float((multipliers * ends).sum())

    def only(self, kept: np.ndarray) -> "SolverBounds":
        """With single bounds on the tallies that `kept` marks, and on no others."""
        return replace(self, low=self.low * kept, high=np.where(kept, self.high, np.inf))

    def giving_up(self, given_up: np.ndarray, low: np.ndarray, high: np.ndarray) -> "SolverBounds":
        """With the marked tallies out of their ratios, and from `low` to `high` at low priority."""
        ratio_bounds = (ratio_bound.without(given_up) for ratio_bound in self.ratio_bounds)
        return SolverBounds(
            np.where(given_up, low, self.low),
            np.where(given_up, high, self.high),
            self.usual_penalty,
            np.where(given_up, _LESSER, self.priority),
            tuple(ratio_bound for ratio_bound in ratio_bounds if len(ratio_bound.tallies) > 1),
        )

    def settling_for(self, tallies: np.ndarray, where: np.ndarray | bool = True) -> "SolverBounds":
        """With the single bounds that `where` marks widened just enough for these tallies."""
        low = np.where(where, np.minimum(self.low, tallies), self.low)
        return replace(
            self, low=low, high=np.where(where, np.maximum(self.high, tallies), self.high)
        )

    def constraints(self) -> LinearConstraints:
        """All the bounds as linear inequalities.

        A ratio of two tallies compares them directly. One of G tallies goes through its level,
        which takes 2G rows and not G².
        """
        rows = _Rows()
        leveled: list[RatioBound] = []
        for ratio_bound in self.ratio_bounds:
            ratio, tallies, sizes, least, _ = ratio_bound
            if len(tallies) == 2:
                units = sizes.min() / sizes
                for low, high in np.ndindex(2, 2):
                    if low != high:
                        rows.add(
                            [(tallies[[low]], units[low]), (tallies[[high]], -ratio * units[high])]
                        )
                    elif least:
                        rows.add([(tallies[[low]], 1.0)], least)
                continue
            rows.add([(tallies, 1.0)], level=(len(leveled), -ratio * sizes))
            rows.add([(tallies, -1.0)], level=(len(leveled), sizes))
            if least:
                rows.add([(tallies[[sizes.argmin()]], 1.0)], least)
            leveled.append(ratio_bound)
        for sign, ends in [(1.0, np.where(self.low > 0, self.low, np.inf)), (-1.0, self.high)]:
            tallies = np.flatnonzero(ends < np.inf)
            rows.add([(tallies, sign)], sign * ends[tallies])
        return LinearConstraints(*rows.joined(len(self.low), len(leveled)), leveled)


def _allow_for_unknown(
    shares: TallyBlock, unknown: TallyBlock, before: TallyTotals, low: np.ndarray, high: np.ndarray
) -> None:
    """Lower, in `high`, the ceilings of some shares and that of the unknown beside them."""
    for segment, total in enumerate(shares.available(before)):
        floors, stated = shares.of(low)[segment, 0], shares.of(high)[segment, 0]
        ceilings, unknown.of(high)[segment] = room_under_ceilings(
            stated,
            shares.of(before.tallies)[segment, 0],
            unknown.of(before.tallies)[segment].item(),
            total,
        )
        stated[:] = np.minimum(np.maximum(ceilings, floors), stated)


class _Rows:
    """Linear constraints, gathered a block at a time."""

    def __init__(self) -> None:
        self._floors: list[np.ndarray] = []
        self._count = 0
        empty = [np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0)]
        self._on_tallies, self._on_levels = [empty], [empty]

    def add(
        self,
        terms: list[tuple[np.ndarray, float]],
        floors: float | np.ndarray = 0.0,
        level: tuple[int, np.ndarray] | None = None,
    ) -> None:
        """Add one row for each of a term's tallies: Σ coefficient × tally >= floor.

        `terms` are pairs (tallies, coefficient), and `level` is one more pair, for a ratio's level.
        """
        rows = self._count + np.arange(len(terms[0][0]))
        self._count += len(rows)
        self._floors.append(np.broadcast_to(floors, len(rows)))
        self._on_tallies += [list(np.broadcast_arrays(rows, *term)) for term in terms]
        if level:
            self._on_levels.append(list(np.broadcast_arrays(rows, *level)))

    def joined(
        self, tallies: int, levels: int
    ) -> tuple[sparse.csr_array, sparse.csr_array, np.ndarray]:
        """The matrices on the tallies and on the levels, and the floors."""

        def matrix(blocks: list[list[np.ndarray]], width: int) -> sparse.csr_array:
            rows, columns, values = map(np.concatenate, zip(*blocks, strict=True))
            return sparse.csr_array((values, (rows, columns)), (self._count, width))

        floors = np.concatenate(self._floors)
        return matrix(self._on_tallies, tallies), matrix(self._on_levels, levels), floors
