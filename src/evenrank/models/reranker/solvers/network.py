"""The network in which `flow.py` solves bounds that nest, and the multipliers of its solution.

Tallies nest if each is inside one other, as items are inside providers. Each slot is then a unit of
flow. It runs from its list, through a node for the list's outsiders if changes are limited, through
one for the row's provider if there is a cap, along the row's arc to the row's innermost tally, and
on through the tallies around that to the sink.
"""

import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evenrank.errors import MissingExtraError
from evenrank.kernels.distances import FAR, shorten
from evenrank.models.reranker.solvers.dual import Dual
from evenrank.models.reranker.solvers.problem import SelectionProblem

_SINK = -1
_OUTERMOST_FIRST = ("group", "category", "provider", "item")
_COARSEST_COST = 2.0**-24
# In a bound's penalties. Each further gap in a list costs more, so that lists share a shortage.
_EMPTY_SLOT, _MOST_GAPS_COSTED = 8, 10
# Each further change beyond a list's limit costs more too, and one that reaches the ceiling this
# many times as much again, so that the worst list comes first.
_AT_THE_CEILING = 32
_NUDGE = 0.02
_Graph = tuple[np.ndarray, np.ndarray, np.ndarray]


class Nesting(NamedTuple):
    """The forest of the tallies that a flow can hold.

    Attributes:
        is_held: bool[tallies], whether a tally is a node of the flow.
        parents: [tallies], the held tally around each, or `_SINK`.
        innermost: [cells], the innermost held tally of each cell's rows, or `_SINK`.
        outermost_first: The tallies of each block that was taken, with parents before children.
    """

    is_held: np.ndarray
    parents: np.ndarray
    innermost: np.ndarray
    outermost_first: list[np.ndarray]

    @classmethod
    def of(cls, problem: SelectionProblem, dual: Dual) -> "Nesting":
        """Take each block of bounded tallies that still nests, those with active bounds first."""
        membership, is_bounded = problem.tallies.membership.tocoo(), dual.bounds.is_bounded
        cells, tallies = (axis[is_bounded[membership.col]] for axis in membership.coords)
        blocks = [block for block in problem.tallies.blocks if not block.constraint.by_position]
        blocks.sort(key=lambda block: (_OUTERMOST_FIRST.index(block.table), block.scope.start))
        members = []
        for block in blocks:
            is_inside = (block.span.start <= tallies) & (tallies < block.span.stop)
            members.append((block.span, cells[is_inside], tallies[is_inside]))
        concern = is_bounded * (1 + 10 * (dual.multipliers != 0))
        taken: list[int] = []
        nesting = cls._nested([], *membership.shape)
        for at in sorted(range(len(blocks)), key=lambda at: -concern[blocks[at].span].sum()):
            if found := cls._nested([members[i] for i in sorted([*taken, at])], *membership.shape):
                taken, nesting = [*taken, at], found
        assert nesting is not None
        return nesting._replace(is_held=nesting.is_held & is_bounded)

    @classmethod
    def _nested(
        cls, blocks: list[tuple[slice, np.ndarray, np.ndarray]], n_cells: int, n_tallies: int
    ) -> "Nesting | None":
        """That of blocks given outermost first as (span, cells, tallies); None if they cross."""
        is_held, parents = np.zeros(n_tallies, bool), np.full(n_tallies, _SINK)
        innermost = np.full(n_cells, _SINK)
        for span, cells, tallies in blocks:
            parents[tallies] = innermost[cells]
            if (np.diff(cells) == 0).any() or (parents[tallies] != innermost[cells]).any():
                return None
            is_held[span], innermost[cells] = True, tallies
        return cls(is_held, parents, innermost, [np.r_[span] for span, _, _ in blocks])


class FlowTerms(NamedTuple):
    """What all the networks of one solve share.

    Attributes:
        problem: The lists.
        dual: The bounds and the jitter.
        nesting: Which bounds the flow holds.
        values: [rows], each one's score with the multipliers of the other bounds.
        leaves_gaps: Whether a slot may stay empty where capacities allow no more.
        ceiling: A list may go over its limit up to so many changes, at a rising cost.
    """

    problem: SelectionProblem
    dual: Dual
    nesting: Nesting
    values: np.ndarray
    leaves_gaps: bool = False
    ceiling: int = 0


class Network:
    """The free rows as arcs, which compete for the slots that the other chosen rows leave.

    The nodes are the held tallies, the sink, the lists, their outsiders, and the pairs of a list
    and a provider. Three arcs lead from each tally to its parent: rewarded up to its lower bound,
    free up to its upper bound, and penalised beyond. Costs are whole multiples of `unit`.

    No network holds both a cap and a limit on changes exactly. Where the cap binds, an outsider
    that takes the place of an insider of its own provider is not counted as a change. In the lists
    that `is_strict` marks, the two have separate parts of the cap instead, as in `is_chosen`.
    """

    def __init__(
        self,
        terms: FlowTerms,
        is_chosen: np.ndarray,
        is_free: np.ndarray,
        is_strict: np.ndarray | None = None,
    ) -> None:
        problem, dual, nesting, values, leaves_gaps, ceiling = terms
        bounds = dual.bounds
        self._problem, self._nesting = problem, nesting
        self._held = held = np.flatnonzero(nesting.is_held)
        self._sink = sink = len(held)
        # The last entry serves _SINK.
        self._nodes = nodes = np.append(np.cumsum(nesting.is_held) - 1, sink)
        self._rows, self._stays = np.flatnonzero(is_free), is_chosen & ~is_free
        staying, lengths = np.flatnonzero(self._stays), problem.slots.lengths
        self._open = lengths - np.bincount(problem.list_of_row[staying], minlength=len(lengths))
        self._count = sink + 1 + len(lengths)
        self._arcs: list[tuple[np.ndarray, ...]] = []

        entries = np.tile(sink + 1 + np.arange(len(lengths)), (2, 1))
        self._is_outsider = np.zeros(len(self._rows), np.int64)
        penalty = bounds.penalty[held]
        if problem.slots.limit.is_set:
            further = np.arange(1.0, ceiling - problem.slots.limit.most.min() + 1)
            further[-1:] *= _AT_THE_CEILING
            penalty = penalty * further.max(initial=1)  # No change may outbid a capacity.
            self._through_limits(entries, staying, bounds.usual_penalty * further)
        sources = entries[self._is_outsider, problem.list_of_row[self._rows]]
        if problem.slots.cap.most:
            sources = self._through_caps(sources, entries, is_chosen, is_strict)
        heads = nodes[nesting.innermost[problem.cells[self._rows]]]
        self._add(sources, heads, 1, -values[self._rows])
        self._arcs.insert(0, self._arcs.pop())  # `solve` reads the rows' arcs from the front.
        settled = np.bincount(nodes[nesting.innermost[problem.cells[staying]]], minlength=sink + 1)
        self._supplies, most = np.append(settled, self._open), len(problem.plain)
        self._supplies[sink] -= most
        low = np.minimum(bounds.low[held], most)
        high = np.clip(bounds.high[held], low, most)
        arcs = nodes[held], nodes[nesting.parents[held]]
        self._add(*arcs, low, -penalty)
        self._add(*arcs, high - low, 0.0)
        self._add(*arcs, most + 1, penalty)
        if leaves_gaps:
            for gaps in range(1, min(_MOST_GAPS_COSTED, lengths.max(initial=0)) + 1):
                room = self._open if gaps == _MOST_GAPS_COSTED else self._open >= gaps
                lists = np.flatnonzero(room)
                self._add(
                    sink + 1 + lists, sink, room[lists], bounds.usual_penalty * (_EMPTY_SLOT + gaps)
                )
        self._tails, self._heads, self._sizes, costs = map(
            np.concatenate, zip(*self._arcs, strict=True)
        )
        unit = _COARSEST_COST
        if problem.has_ties and dual.jitter:
            unit = min(unit, dual.jitter / 1_000)
        # OR-Tools multiplies whole costs by the number of nodes, and potentials grow beyond that.
        self.unit = max(unit, np.abs(costs).max(initial=0) * self._count * 2.0**-56)
        self._costs = np.round(costs / self.unit).astype(np.int64)

    def _add(self, tails: ArrayLike, heads: ArrayLike, sizes: ArrayLike, costs: ArrayLike) -> None:
        """Add arcs with these capacities and costs. The arguments are broadcast together."""
        tails, heads, sizes, costs = np.broadcast_arrays(tails, heads, sizes, costs)
        ends = tails.astype(np.int32), heads.astype(np.int32)
        self._arcs.append((*ends, sizes.astype(np.int64), costs))

    def _new_nodes(self, marks: np.ndarray) -> np.ndarray:
        """A new node for each entry that is marked. The other entries mean nothing."""
        nodes = self._count + np.cumsum(marks) - 1
        self._count += int(marks.sum())
        return nodes

    def _through_limits(self, entries: np.ndarray, staying: np.ndarray, costs: np.ndarray) -> None:
        """Give a list's outsiders a node of their own, wherever its limit can bind.

        `entries` [2, lists] has the nodes that each list's insiders and outsiders leave, and is
        updated. `costs` has that of each further change that is allowed beyond the lowest limit.
        """
        list_of_row, limit = self._problem.list_of_row, self._problem.slots.limit
        self._is_outsider += ~limit.is_insider[self._rows]
        spare = np.maximum(limit.spare(list_of_row, staying), 0)
        outsiders = np.bincount(list_of_row[self._rows], self._is_outsider, len(spare))
        binds = np.minimum(outsiders, self._open) > spare
        entries[1, binds] = self._new_nodes(binds)[binds]
        self._add(entries[0, binds], entries[1, binds], spare[binds], 0.0)
        lists = np.flatnonzero(binds)
        for changes, cost in enumerate(costs, limit.most.min() + 1):
            lists = lists[self._problem.slots.lengths[lists] >= changes]
            over = lists[limit.most[lists] < changes]
            self._add(entries[0, over], entries[1, over], 1, cost)

    def _through_caps(
        self,
        sources: np.ndarray,
        entries: np.ndarray,
        is_chosen: np.ndarray,
        is_strict: np.ndarray | None,
    ) -> np.ndarray:
        """The node that each free row leaves: its pair's if the cap can bind, else its source."""
        list_of_row, cap = self._problem.list_of_row, self._problem.slots.cap
        places, lists, room = cap.room(list_of_row, self._rows, np.flatnonzero(self._stays))
        binds, (for_insiders, for_outsiders) = np.bincount(places) > room, entries[:, lists]
        is_limited = binds & (for_insiders != for_outsiders)
        nodes, uncounted = np.tile(self._new_nodes(binds), (2, 1)), room.copy()
        if is_limited.any():
            insiders = np.bincount(places, 1 - self._is_outsider)
            uncounted[is_limited] = np.minimum(insiders, room)[is_limited]
        if is_strict is not None:
            is_split = is_limited & is_strict[lists]
            changes = np.bincount(places, self._is_outsider * is_chosen[self._rows])
            uncounted[is_split] = np.minimum(uncounted, room - changes)[is_split]
            nodes[1, is_split] = self._new_nodes(is_split)[is_split]
        self._add(for_insiders[binds], nodes[0, binds], uncounted[binds], 0.0)
        counted = (room - uncounted)[is_limited]
        self._add(for_outsiders[is_limited], nodes[1, is_limited], counted, 0.0)
        return np.where(binds[places], nodes[self._is_outsider, places], sources)

    def solve(self) -> np.ndarray:
        """Solve with OR-Tools, and return whether each row of the problem is chosen."""
        try:
            from ortools.graph.python.min_cost_flow import SimpleMinCostFlow
        except ImportError as error:
            # Each of the two brings its own libhighs.so.1, and a process loads only the first.
            remedy = (
                "It clashes with highspy: run this job in a process that has not imported "
                "highspy or a package that uses it, such as CVXPY, or run the evenrank command"
                if "highspy" in sys.modules
                else f"Reinstall the package ortools ({error})"
            )
            raise MissingExtraError(
                f"this target needs OR-Tools, which cannot be loaded. {remedy}"
            ) from error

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

    def multipliers(self, wanted: np.ndarray) -> np.ndarray:
        """Multipliers under which each list would choose the flow's rows by itself, near `wanted`.

        OR-Tools gives none. They are differences of node potentials, which are shortest distances
        in the residual graph.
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
        # At the edge of their range, multipliers leave a row tied with its rival.
        nudge = int(_NUDGE / self.unit) * (near != 0)
        middle = (greatest_below(down, near + nudge) - greatest_below(up, nudge - near)) / 2
        middle = np.append(middle, 0)
        multipliers = np.zeros(len(wanted))
        multipliers[held] = (middle[:sink] - middle[self._nodes[nesting.parents[held]]]) * self.unit
        return multipliers


def _graph(tails: np.ndarray, heads: np.ndarray, costs: np.ndarray, count: int) -> _Graph:
    """Arcs in compressed form: where each node's arcs start, their heads and their costs."""
    order = np.sort(tails.astype(np.int64) << 32 | np.arange(len(tails))) & 0xFFFFFFFF
    return np.append(0, np.cumsum(np.bincount(tails, minlength=count))), heads[order], costs[order]
