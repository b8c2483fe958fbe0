"""What the solvers aim at: bounds on single tallies, and ratios within families of them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from evenrank.models.reranker.solvers.problem import SelectionProblem

# In ranges of the widest list. A price that nears it has nothing left to move.
_PENALTY = 32
# A bound that stands in for one out of reach gives way to those that can be met.
_LESSER = 1 / 8
# Lists are shortened until capacities can hold, so no other bound may outbid them.
_GREATER = 32
_ROUNDING = 2.5e-13


class RatioBound(NamedTuple):
    """Tallies whose rates, over their `sizes`, all lie from `ratio` times some level to that level.

    Each is at least `least`, since showing a category to nobody would meet any ratio. Where the
    tallies compete for a fixed number of slots, `total` has the least and the most of their sum.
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
        own = tallies[self.tallies]
        rates = own / self.sizes
        is_even = rates.min() >= (self.ratio - _ROUNDING) * rates.max()
        return bool(is_even and own.min() >= self.least - _ROUNDING)

    def without(self, left_out: np.ndarray) -> "RatioBound":
        """Less the tallies that are marked, among all."""
        kept = ~left_out[self.tallies]
        total = self.total[0] - self.sizes[~kept].sum(), self.total[1]
        return self._replace(tallies=self.tallies[kept], sizes=self.sizes[kept], total=total)


class LinearConstraints(NamedTuple):
    """`matrix @ tallies + on_levels @ levels >= floors`, with a level for each of `leveled`."""

    matrix: sparse.csr_array
    on_levels: sparse.csr_array
    floors: np.ndarray
    leveled: list[RatioBound]


@dataclass(frozen=True)
class SolverBounds:
    """Each tally from `low` to `high`, at a `penalty` for each unit outside, and the `families`."""

    low: np.ndarray
    high: np.ndarray
    usual_penalty: float
    priority: np.ndarray
    families: tuple[RatioBound, ...] = ()

    @classmethod
    def of(cls, problem: SelectionProblem) -> "SolverBounds":
        """The target as it was stated."""
        count, before = problem.tallies.count, problem.before
        low, high, families = np.zeros(count), np.full(count, np.inf), []
        for layer in problem.tallies.layers:
            if not layer.is_ratio:
                layer.of(low)[:], layer.of(high)[:] = layer.limits(before)
                continue
            tallies, sizes = layer.of(np.arange(count)), layer.compared_sizes
            rows = problem.tallies.rows_in(layer)
            least = problem.weights.min(initial=1) if layer.is_weighted else 1.0
            for at in np.ndindex(layer.shape[:2]):
                own = tallies[at][sizes[at] > 0]
                shown = before.tallies[own].any() or layer.table != "category"
                family = RatioBound(
                    layer.bounds[0].low, own, sizes[at][sizes[at] > 0], least * shown
                )
                if layer.table != "category" and rows is not None:
                    total, others = layer.totals(before)[at[0]], rows[at[0]] - sizes[at].sum()
                    family = family._replace(total=(total - others, total))
                families += [family] * bool(family.ratio and len(own) > 1)
        high[high >= problem.extremes[1]] = np.inf
        weights = np.where(problem.tallies.of_table("item"), _GREATER, 1.0)
        return cls(low, high, _PENALTY * problem.widest, weights, tuple(families))

    @property
    def penalty(self) -> np.ndarray:
        return self.usual_penalty * self.priority

    @property
    def is_given_up(self) -> np.ndarray:
        return self.priority == _LESSER

    @property
    def is_bounded(self) -> np.ndarray:
        return (self.low > 0) | (self.high < np.inf)

    def excess(self, tallies: np.ndarray) -> np.ndarray:
        """How far each tally is above its bounds, or below them if negative."""
        excess = tallies - np.clip(tallies, self.low, self.high)
        return np.where(np.abs(excess) > _ROUNDING * tallies, excess, 0)

    def holds(self, tallies: np.ndarray) -> bool:
        return not self.excess(tallies).any() and all(own.holds(tallies) for own in self.families)

    def shortfall(self, tallies: np.ndarray) -> float:
        """The families that miss, and the units outside single bounds that were not given up."""
        outside = np.abs(self.excess(tallies))[~self.is_given_up].sum()
        return float(outside + sum(not own.holds(tallies) for own in self.families))

    def credit(self, problem: SelectionProblem, prices: np.ndarray) -> float:
        """What the tallies earn at these prices, if each is at the bound that its price serves."""
        ends = np.where(prices < 0, np.minimum(self.high, problem.extremes[1]), self.low)
        return float((prices * ends).sum())

    def only(self, kept: np.ndarray) -> "SolverBounds":
        """With no other single bounds than those marked."""
        return replace(self, low=self.low * kept, high=np.where(kept, self.high, np.inf))

    def giving_up(self, given_up: np.ndarray, low: np.ndarray, high: np.ndarray) -> "SolverBounds":
        """With the marked tallies out of their families, and under these lesser bounds instead."""
        families = (family.without(given_up) for family in self.families)
        return SolverBounds(
            np.where(given_up, low, self.low),
            np.where(given_up, high, self.high),
            self.usual_penalty,
            np.where(given_up, _LESSER, self.priority),
            tuple(family for family in families if len(family.tallies) > 1),
        )

    def settling_for(self, tallies: np.ndarray, where: np.ndarray | bool = True) -> "SolverBounds":
        """With single bounds that these tallies meet."""
        low = np.where(where, np.minimum(self.low, tallies), self.low)
        return replace(
            self, low=low, high=np.where(where, np.maximum(self.high, tallies), self.high)
        )

    def constraints(self) -> LinearConstraints:
        """Two tallies are compared directly, and more through their level: 2G rows, not G²."""
        rows = _Rows()
        leveled: list[RatioBound] = []
        for family in self.families:
            ratio, tallies, sizes, least, _ = family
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
            leveled.append(family)
        for sign, ends in [(1.0, np.where(self.low > 0, self.low, np.inf)), (-1.0, self.high)]:
            tallies = np.flatnonzero(ends < np.inf)
            rows.add([(tallies, sign)], sign * ends[tallies])
        return LinearConstraints(*rows.joined(len(self.low), len(leveled)), leveled)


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
        rows = self._count + np.arange(len(terms[0][0]))
        self._count += len(rows)
        self._floors.append(np.broadcast_to(floors, len(rows)))
        self._on_tallies += [list(np.broadcast_arrays(rows, *term)) for term in terms]
        self._on_levels += [list(np.broadcast_arrays(rows, *level))] if level else []

    def joined(
        self, tallies: int, levels: int
    ) -> tuple[sparse.csr_array, sparse.csr_array, np.ndarray]:
        def matrix(blocks: list[list[np.ndarray]], width: int) -> sparse.csr_array:
            rows, columns, values = map(np.concatenate, zip(*blocks, strict=True))
            return sparse.csr_array((values, (rows, columns)), (self._count, width))

        floors = np.concatenate(self._floors)
        return matrix(self._on_tallies, tallies), matrix(self._on_levels, levels), floors
