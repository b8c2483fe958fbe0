"""Who is left outside a target that is out of reach, and why."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from evenrank.errors import listing
from evenrank.metrics.market import at_least, at_most, rows_of_providers
from evenrank.models.reranker.blocks import TallyBlock, TallyTotals
from evenrank.models.reranker.solvers.bounds import SolverBounds
from evenrank.models.reranker.solvers.problem import SelectionProblem

CAUSES = {
    "no candidates": "no candidates",
    "too few": "too few candidates",
    "no capacity": "no capacity left",
    "too small": "so few rows or lists that no whole count fits the bound",
    "no rivals": "too few other candidates to give way to",
    "no room": "no room beside the rest of the target",
}
_WHOM = {"provider_floor": "provider", "capacity_used": "item", "slots_filled": "list"}
_WHOM |= {"rows_per_provider": "list", "equity": "user group"}
_NAMED = 5


class Unserved(NamedTuple):
    """A group, provider or list, by `name`, that `got` other than it `needed` under a metric."""

    metric: str
    name: str
    category: str | None
    segment: str | None
    got: float
    needed: float | None
    cause: str


def find_unserved(
    problem: SelectionProblem, goal: SolverBounds, counts: TallyTotals
) -> list[Unserved]:
    """Those outside the target, given the `goal` that the solvers settled for."""
    supply, found, least = _Supply(problem), [], problem.weights.min(initial=1)
    for layer in problem.tallies.layers:
        outside = (
            _against_ratio(layer, goal, counts, least)
            if layer.is_ratio
            else _against_limits(layer, counts)
        )
        for at, needed, is_granular in outside:
            tally = layer.first + int(np.ravel_multi_index(at, layer.shape))
            got = float(counts.tallies[tally])
            cause = "too small" if is_granular else supply.cause(layer, tally, got, needed)
            whose = layer.name(at[2]), layer.categories[at[1]], layer.segments[at[0]]
            found.append(Unserved(layer.metric, *whose, got, needed, cause))
    return found


_Outside = Iterator[tuple[tuple[int, ...], float | None, bool]]


def _against_limits(layer: TallyBlock, counts: TallyTotals) -> _Outside:
    tallies, (low, high) = layer.of(counts.tallies), layer.limits(counts)
    is_short = tallies < low * (1 - 1e-12)
    for at in map(tuple, np.argwhere(is_short | (tallies > high * (1 + 1e-12))).tolist()):
        yield at, float(low[at] if is_short[at] else high[at]), bool(low[at] > high[at])


def _against_ratio(
    layer: TallyBlock, goal: SolverBounds, counts: TallyTotals, least: float
) -> _Outside:
    """Against the groups that were not given up, so that one odd group is not the yardstick."""
    ratio, all_sizes = layer.bounds[0].low, layer.compared_sizes
    for at in np.ndindex(layer.shape[:2]):
        tallies, sizes = layer.of(counts.tallies)[at] * ~layer.is_aside[at], all_sizes[at]
        absent = np.flatnonzero((sizes == 0) & ~layer.is_aside[at]).tolist()
        yield from (((*at, code), None, False) for code in absent)
        rates = tallies / np.maximum(sizes, 1)
        rest = (sizes > 0) & ~layer.of(goal.is_given_up)[at]
        if not (rest := rest if rest.any() else sizes > 0).any() or not ratio:
            continue
        low, high = ratio * rates[rest].max() * sizes, rates[rest].min() / ratio * sizes
        if not layer.is_weighted:
            low, high = at_least(low), at_most(high)
        is_short = tallies < low * (1 - 1e-12)
        for code in np.flatnonzero(is_short | (~rest & (tallies > high * (1 + 1e-12)))).tolist():
            needed = float(low[code] if is_short[code] else high[code])
            yield (
                (*at, code),
                needed,
                bool(not rest[code] and max(low[code], least) > high[code]),
            )


class _Supply:
    """How much each tally's own rows could give it."""

    def __init__(self, problem: SelectionProblem) -> None:
        tallies, lists, capacity = problem.tallies, problem.tallies.lists, problem.target.capacity
        offered = tallies.cells if lists.masked is None else tallies.cells[~lists.masked]
        by_cell = np.bincount(offered, minlength=tallies.membership.shape[0])
        self._problem, self._rows = problem, by_cell @ tallies.membership
        self._open_rows = self._rows
        if capacity and lists.catalogue and lists.items is not None:
            items, limits = np.zeros(len(by_cell), np.int64), lists.catalogue.limits(capacity)
            items[tallies.cells] = lists.items
            cells = sparse.csr_array((by_cell, (items, np.arange(len(items)))))
            rows = (cells @ tallies.membership).tocoo()
            open_rows = np.minimum(rows.data, limits[rows.row])
            self._open_rows = np.bincount(rows.col, open_rows, tallies.count)
        self._forced, self._reach = problem.extremes

    def cause(self, layer: TallyBlock, tally: int, got: float, needed: float | None) -> str:
        if needed is None or not self._rows[tally]:
            return "no candidates"
        if got > needed:
            return "no rivals" if self._forced[tally] > needed else "no room"
        if self._open_rows[tally] < needed <= self._rows[tally]:
            return "no capacity"
        is_capped = self._problem.slots.cap.most and layer.table != "provider"
        is_few = self._reach[tally] < needed or (is_capped and self._under_cap(tally) < needed)
        return "too few" if is_few else "no room"

    def _under_cap(self, tally: int) -> int:
        """The most slots that its rows can fill, each provider's within the cap."""
        problem, (providers, most, _) = self._problem, self._problem.slots.cap
        is_own = problem.tallies.membership[:, [tally]].toarray()[problem.cells, 0] > 0
        owners, _, counts = rows_of_providers(problem.owners[is_own], providers[is_own])
        count = len(problem.slots.lengths)
        barred = np.bincount(owners, np.maximum(counts - most, 0), count)
        usable = np.bincount(problem.owners[is_own], minlength=count) - barred
        return int(np.minimum(usable, problem.slots.lengths).sum())


def whom(metric: str) -> str:
    return _WHOM.get(metric, "group")


def describe_unserved(unserved: Sequence[Unserved]) -> list[str]:
    """A clause for each kind of them and each cause, the commonest first."""
    clauses = []
    for (kind, cause), _ in Counter(
        (whom(own.metric), own.cause) for own in unserved
    ).most_common():
        alike = (own for own in unserved if (whom(own.metric), own.cause) == (kind, cause))
        names = list(dict.fromkeys(own.name for own in alike))
        who = f"{kind}s {listing(names, _NAMED)} have" if names[1:] else f"{kind} {names[0]!r} has"
        clauses.append(f"{who} {CAUSES[cause]}")
    return clauses
