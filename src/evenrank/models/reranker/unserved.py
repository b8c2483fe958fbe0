"""Explains a target that is out of reach: who is left outside their bound, and why."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from evenrank.errors import listing, plural
from evenrank.fairness.constraints import KINDS
from evenrank.fairness.constraints.capacity import SLOTS_FILLED
from evenrank.metrics.market import at_least, at_most, rows_of_providers
from evenrank.metrics.record import METRICS
from evenrank.models.reranker.solvers.bounds import SolverBounds
from evenrank.models.reranker.solvers.problem import SelectionProblem
from evenrank.models.reranker.tally_blocks import TallyBlock, TallyTotals

CAUSES = {
    "no candidates": "no candidates",
    "too few": "too few candidates",
    "no capacity": "no capacity left",
    "too small": "so few rows or lists that no whole count fits the bound",
    "no rivals": "too few other candidates to give way to",
    "no room": "no room beside the rest of the target",
}
_NAMED = 5


class Unserved(NamedTuple):
    """A group, provider, item or list that is outside its bound on a metric.

    Attributes:
        metric: The metric.
        name: Who it is.
        category: The category, for equity.
        segment: The segment, or None for all the lists.
        got: Its slots or its exposure.
        needed: The bound that it is beyond, in the same unit. None if it has no candidates.
        cause: A key of `CAUSES`.
    """

    metric: str
    name: str
    category: str | None
    segment: str | None
    got: float
    needed: float | None
    cause: str

    @property
    def is_list(self) -> bool:
        """Whether it is a list. Its name may then be a user's, and stays out of any report."""
        return self.metric == SLOTS_FILLED

    def finding(self) -> dict[str, object]:
        """Its fields, with no name for a list."""
        return self._asdict() | ({"name": None} if self.is_list else {})


def find_unserved(
    problem: SelectionProblem, bounds: SolverBounds, counts: TallyTotals
) -> list[Unserved]:
    """Those whom the `counts` leave outside the target, given the `bounds` that were reached."""
    supply, found, least = _Supply(problem), [], problem.weights.min(initial=1)
    for block in problem.tallies.blocks:
        if block.is_of_unknown:
            continue
        outside = (
            _against_ratio(block, bounds, counts, least)
            if block.is_ratio
            else _against_limits(block, counts)
        )
        for at, needed, is_granular in outside:
            tally = block.first + int(np.ravel_multi_index(at, block.shape))
            got = float(counts.tallies[tally])
            cause = "too small" if is_granular else supply.cause(block, tally, got, needed)
            whose = block.name(at[2]), block.categories[at[1]], block.segments[at[0]]
            found.append(Unserved(block.metric, *whose, got, needed, cause))
    return found


_Outside = Iterator[tuple[tuple[int, ...], float | None, bool]]


def _against_limits(block: TallyBlock, counts: TallyTotals) -> _Outside:
    """For each tally outside its limits: its place, that limit, and whether no whole count fits."""
    tallies, (low, high) = block.of(counts.tallies), block.limits(counts)
    is_short = tallies < low * (1 - 1e-12)
    for at in map(tuple, np.argwhere(is_short | (tallies > high * (1 + 1e-12))).tolist()):
        yield at, float(low[at] if is_short[at] else high[at]), bool(low[at] > high[at])


def _against_ratio(
    block: TallyBlock, bounds: SolverBounds, counts: TallyTotals, least: float
) -> _Outside:
    """The same for a ratio.

    Rates are held against the groups that were not given up, so that one odd group is not the
    yardstick for all the others.
    """
    ratio, all_sizes = block.bounds[0].low, block.compared_sizes
    for at in np.ndindex(block.shape[:2]):
        tallies, sizes = block.of(counts.tallies)[at] * ~block.is_aside[at], all_sizes[at]
        absent = np.flatnonzero((sizes == 0) & ~block.is_aside[at]).tolist()
        yield from (((*at, code), None, False) for code in absent)
        rates = tallies / np.maximum(sizes, 1)
        rest = (sizes > 0) & ~block.of(bounds.is_given_up)[at]
        if not (rest := rest if rest.any() else sizes > 0).any() or not ratio:
            continue
        low, high = ratio * rates[rest].max() * sizes, rates[rest].min() / ratio * sizes
        if not block.constraint.by_position:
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
    """How much each tally's own rows could give it, which tells the causes of a miss apart."""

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

    def cause(self, block: TallyBlock, tally: int, got: float, needed: float | None) -> str:
        """Why a tally `got` other than it `needed`, as a key of `CAUSES`."""
        if needed is None or not self._rows[tally]:
            return "no candidates"
        if got > needed:
            return "no rivals" if self._forced[tally] > needed else "no room"
        if self._open_rows[tally] < needed <= self._rows[tally]:
            return "no capacity"
        is_capped = self._problem.slots.cap.most and block.table != "provider"
        is_few = self._reach[tally] < needed or (is_capped and self._under_cap(tally) < needed)
        return "too few" if is_few else "no room"

    def _under_cap(self, tally: int) -> int:
        """The most slots that its rows can fill, each provider's within the cap."""
        problem, (providers, most, _) = self._problem, self._problem.slots.cap
        is_own = problem.tallies.membership[:, [tally]].toarray()[problem.cells, 0] > 0
        list_of_row, _, counts = rows_of_providers(problem.list_of_row[is_own], providers[is_own])
        count = len(problem.slots.lengths)
        barred = np.bincount(list_of_row, np.maximum(counts - most, 0), count)
        usable = np.bincount(problem.list_of_row[is_own], minlength=count) - barred
        return int(np.minimum(usable, problem.slots.lengths).sum())


def whom(metric: str) -> str:
    """Who is left short when a metric misses its bound: a "group", a "provider" and so on."""
    if metric == SLOTS_FILLED:
        return "list"
    return next(kind.subject for kind in KINDS if METRICS[metric].threshold in kind.thresholds)


def describe_unserved(unserved: Sequence[Unserved]) -> list[str]:
    """A clause for each kind of subject and each cause, the commonest first. Lists are counted."""
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    subjects = {metric: whom(metric) for metric in {entry.metric for entry in unserved}}
    for entry in unserved:
        alike[subjects[entry.metric], entry.cause].append(entry.name)
    clauses = []
    for (subject, cause), named in sorted(alike.items(), key=lambda pair: -len(pair[1])):
        names = list(dict.fromkeys(named))
        if subject == whom(SLOTS_FILLED):
            verb = "has" if len(named) == 1 else "have"
            clauses.append(f"{plural(len(named), subject)} {verb} {CAUSES[cause]}")
        elif len(names) == 1:
            clauses.append(f"{subject} {names[0]!r} has {CAUSES[cause]}")
        else:
            clauses.append(f"{subject}s {listing(names, _NAMED)} have {CAUSES[cause]}")
    return clauses
