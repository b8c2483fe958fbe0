"""Bounds on tallies that nest are a minimum-cost flow, whose optimum is exact and whole.

A unit runs from a list, under any cap for its provider, through a row to the row's innermost tally,
and on through the tallies around that to the sink. Only the rows that prices leave in doubt are
arcs. The flow's own prices then show whether any other row should have been.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from evenrank.kernels.distances import FAR, shorten
from evenrank.models.reranker.solvers.bounds import SolverBounds
from evenrank.models.reranker.solvers.dual import Dual, tune_prices
from evenrank.models.reranker.solvers.problem import SelectionProblem

_SINK = -1
_OUTERMOST_FIRST = ("group", "category", "provider", "item")
_ALL_ROWS_UP_TO = 8_000
_TUNING_PASSES = 16
_DOUBTED_PER_SLOT = 0.25
_ROUNDS = 6
_CLOSE_ENOUGH = 1e-4  # of the loss
_COARSEST_COST = 2.0**-24
# In a bound's penalties. Each further gap in a list costs more, so that lists share a shortage.
_EMPTY_SLOT, _MOST_GAPS_PRICED = 8, 10
_NUDGE = 0.02
_Graph = tuple[np.ndarray, np.ndarray, np.ndarray]


class Nesting(NamedTuple):
    """The tallies that a flow holds, each one's `parents` among them, and each cell's innermost."""

    is_held: np.ndarray
    parents: np.ndarray
    innermost: np.ndarray
    outermost_first: list[np.ndarray]

    @classmethod
    def of(cls, problem: SelectionProblem, dual: Dual) -> "Nesting":
        """Layers of bounded tallies are taken as long as they nest, the most priced first."""
        membership, is_bounded = problem.tallies.membership.tocoo(), dual.goal.is_bounded
        cells, tallies = (own[is_bounded[membership.col]] for own in membership.coords)
        layers = [layer for layer in problem.tallies.layers if not layer.is_weighted]
        layers.sort(key=lambda own: (_OUTERMOST_FIRST.index(own.table), own.scope.start))
        members = []
        for layer in layers:
            own = (layer.span.start <= tallies) & (tallies < layer.span.stop)
            members.append((layer.span, cells[own], tallies[own]))
        concern = is_bounded * (1 + 10 * (dual.prices != 0))
        taken: list[int] = []
        nesting = cls._nested([], *membership.shape)
        for at in sorted(range(len(layers)), key=lambda at: -concern[layers[at].span].sum()):
            if found := cls._nested([members[i] for i in sorted([*taken, at])], *membership.shape):
                taken, nesting = [*taken, at], found
        assert nesting is not None
        return nesting._replace(is_held=nesting.is_held & is_bounded)

    @classmethod
    def _nested(
        cls, layers: list[tuple[slice, np.ndarray, np.ndarray]], n_cells: int, n_tallies: int
    ) -> "Nesting | None":
        is_held, parents = np.zeros(n_tallies, bool), np.full(n_tallies, _SINK)
        innermost = np.full(n_cells, _SINK)
        for span, cells, tallies in layers:
            parents[tallies] = innermost[cells]
            if (np.diff(cells) == 0).any() or (parents[tallies] != innermost[cells]).any():
                return None
            is_held[span], innermost[cells] = True, tallies
        return cls(is_held, parents, innermost, [np.r_[span] for span, _, _ in layers])


def solve_flow(
    problem: SelectionProblem, dual: Dual, nesting: Nesting, leaves_gaps: bool
) -> tuple[np.ndarray, Dual]:
    """The best rows, in order, for the bounds that are held, while other tallies keep their prices.

    Also the prices of all. If it `leaves_gaps`, slots stay empty where capacities allow no more.
    """
    goal, scores = dual.goal.only(nesting.is_held), problem.jittered(dual.jitter)
    fixed = np.where(nesting.is_held, 0, dual.prices)
    values, prices = problem.values(scores, fixed), dual.prices
    is_free = np.full(len(scores), len(scores) <= _ALL_ROWS_UP_TO)
    doubts, unit = np.zeros(len(prices)), _COARSEST_COST
    if problem.has_ties and dual.jitter:
        unit = min(unit, dual.jitter / 1_000)
    if not is_free.all():
        tuned, doubts = tune_prices(problem, replace(dual, goal=goal), _TUNING_PASSES)
        prices = tuned.prices
    best = is_chosen = problem.marked(problem.choose(scores, prices))
    for turn in range(_ROUNDS + 1):
        regrets = problem.regrets(best, problem.values(scores, prices))
        doubted = min(int(_DOUBTED_PER_SLOT * len(problem.plain) * 1.5**turn), len(scores) - 1)
        near = np.partition(regrets, doubted)[doubted]
        is_free |= regrets <= near + (problem.tallies.membership @ doubts)[problem.cells]
        is_free |= (best != is_chosen) | (turn == _ROUNDS)
        network = _Network(problem, goal, nesting, values, is_chosen, is_free, leaves_gaps, unit)
        is_chosen, doubts = network.solve(), 0 * doubts
        if np.count_nonzero(is_chosen) < len(problem.plain) and not is_free.all():
            is_free[:] = True
            network = _Network(
                problem, goal, nesting, values, is_chosen, is_free, leaves_gaps, unit
            )
            is_chosen = network.solve()
        prices = fixed + network.prices(prices - fixed)
        if is_free.all():
            break
        best = problem.marked(problem.choose(scores, prices))
        priced = problem.values(scores, prices)
        gap = priced[best & ~is_chosen].sum() - priced[is_chosen & ~best].sum()
        loss = problem.best_total - problem.scores[is_chosen].sum()
        if gap <= _CLOSE_ENOUGH * abs(loss) + network.unit * np.count_nonzero(best != is_chosen):
            break
    return np.flatnonzero(is_chosen), replace(dual, prices=prices)


class _Network:
    """The free rows as arcs, which compete for the slots that the other chosen rows leave.

    Nodes are the tallies, the sink, the lists, and the pairs of a list and a provider.
    """

    def __init__(
        self,
        problem: SelectionProblem,
        goal: SolverBounds,
        nesting: Nesting,
        values: np.ndarray,
        is_chosen: np.ndarray,
        is_free: np.ndarray,
        leaves_gaps: bool,
        unit: float,
    ) -> None:
        self._problem, self._nesting = problem, nesting
        self._held = held = np.flatnonzero(nesting.is_held)
        self._sink = sink = len(held)
        # The last entry serves _SINK.
        self._nodes = nodes = np.append(np.cumsum(nesting.is_held) - 1, sink)
        self._rows, self._stays = np.flatnonzero(is_free), is_chosen & ~is_free
        staying, lengths = np.flatnonzero(self._stays), problem.slots.lengths
        self._open = lengths - np.bincount(problem.owners[staying], minlength=len(lengths))
        self._count, self._arcs = sink + 1 + len(lengths), list[Any]()

        sources, caps = self._through_caps(staying)
        heads = nodes[nesting.innermost[problem.cells[self._rows]]]
        self._add(sources, heads, 1, -values[self._rows])
        self._add(*caps, 0.0)
        settled = np.bincount(nodes[nesting.innermost[problem.cells[staying]]], minlength=sink + 1)
        self._supplies, most = np.append(settled, self._open), len(problem.plain)
        self._supplies[sink] -= most
        low = np.minimum(goal.low[held], most)
        high = np.clip(goal.high[held], low, most)
        arcs, penalty = (nodes[held], nodes[nesting.parents[held]]), goal.penalty[held]
        self._add(*arcs, low, -penalty)
        self._add(*arcs, high - low, 0.0)
        self._add(*arcs, most + 1, penalty)
        if leaves_gaps:
            for gaps in range(1, min(_MOST_GAPS_PRICED, lengths.max(initial=0)) + 1):
                room = self._open if gaps == _MOST_GAPS_PRICED else self._open >= gaps
                lists = np.flatnonzero(room)
                self._add(
                    sink + 1 + lists, sink, room[lists], goal.usual_penalty * (_EMPTY_SLOT + gaps)
                )
        self._tails, self._heads, self._sizes, costs = map(
            np.concatenate, zip(*self._arcs, strict=True)
        )
        # OR-Tools multiplies whole costs by the number of nodes, and its prices grow beyond that.
        self.unit = max(unit, np.abs(costs).max(initial=0) * self._count * 2.0**-56)
        self._costs = np.round(costs / self.unit).astype(np.int64)

    def _add(self, tails: Any, heads: Any, sizes: Any, costs: Any) -> None:
        tails, heads, sizes, costs = np.broadcast_arrays(tails, heads, sizes, costs)
        ends = tails.astype(np.int32), heads.astype(np.int32)
        self._arcs.append((*ends, sizes.astype(np.int64), costs))

    def _through_caps(self, staying: np.ndarray) -> tuple[np.ndarray, tuple[Any, Any, Any]]:
        """The node that each free row leaves, and the arcs from lists to those that are capped."""
        owners, cap = self._problem.owners, self._problem.slots.cap
        sources = self._sink + 1 + owners[self._rows].astype(np.int64)
        if not cap.most:
            return sources, (sources[:0],) * 3
        places, lists, room = cap.room(owners, self._rows, staying)
        binds = np.bincount(places) > room
        nodes = self._count + np.cumsum(binds) - 1
        self._count += int(binds.sum())
        arcs = self._sink + 1 + lists[binds], nodes[binds], room[binds]
        return np.where(binds[places], nodes[places], sources), arcs

    def solve(self) -> np.ndarray:
        """Whether each row is chosen."""
        from ortools.graph.python.min_cost_flow import SimpleMinCostFlow

        solver = SimpleMinCostFlow()
        arcs = solver.add_arcs_with_capacity_and_unit_cost(
            self._tails, self._heads, self._sizes, self._costs
        )
        solver.set_nodes_supplies(np.arange(len(self._supplies), dtype=np.int32), self._supplies)
        if (status := solver.solve()) != solver.OPTIMAL:
            raise RuntimeError(f"a flow that always has an optimum ended as {status}")
        self._flows = solver.flows(arcs)
        is_chosen = self._stays.copy()
        is_chosen[self._rows] = self._flows[: len(self._rows)] > 0
        return is_chosen

    def prices(self, wanted: np.ndarray) -> np.ndarray:
        """Prices under which each list would choose these rows by itself, near the `wanted` ones.

        OR-Tools gives none. They are differences of distances among the arcs that have room left.
        """
        nesting, sink, held = self._nesting, self._sink, self._held
        forward, backward = self._flows < self._sizes, self._flows > 0
        tails = np.append(self._tails[forward], self._heads[backward])
        heads = np.append(self._heads[forward], self._tails[backward])
        costs = np.append(self._costs[forward], -self._costs[backward])
        down, up = (
            _graph(tails, heads, costs, self._count),
            _graph(heads, tails, costs, self._count),
        )

        def greatest_below(graph: _Graph, limits: np.ndarray) -> np.ndarray:
            distances = np.full(self._count, FAR)
            distances[: sink + 1] = np.append(limits, 0)
            shorten(*graph, distances)
            return distances[:sink]

        summed = np.append(wanted, 0)
        for tallies in nesting.outermost_first:
            summed[tallies] += summed[nesting.parents[tallies]]
        least = -greatest_below(up, np.full(sink, FAR))
        near = np.maximum(least, np.round(summed[held] / self.unit).astype(np.int64))
        near = greatest_below(down, near)
        # At the edge of their range, prices leave a row tied with its rival.
        nudge = int(_NUDGE / self.unit) * (near != 0)
        middle = (greatest_below(down, near + nudge) - greatest_below(up, nudge - near)) / 2
        middle = np.append(middle, 0)
        prices = np.zeros(len(wanted))
        prices[held] = (middle[:sink] - middle[self._nodes[nesting.parents[held]]]) * self.unit
        return prices


def _graph(tails: np.ndarray, heads: np.ndarray, costs: np.ndarray, count: int) -> _Graph:
    order = np.sort(tails.astype(np.int64) << 32 | np.arange(len(tails))) & 0xFFFFFFFF
    return np.append(0, np.cumsum(np.bincount(tails, minlength=count))), heads[order], costs[order]
