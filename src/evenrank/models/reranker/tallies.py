"""Which rows of given lists count toward which tallies of a target, and the checks that follow."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from evenrank.data.candidates import Candidates
from evenrank.data.groups import UNKNOWN, Groups, match_names
from evenrank.data.ids import id_text
from evenrank.data.pool import Pool
from evenrank.errors import InputError, listing, option
from evenrank.fairness.judging import cut_doubt
from evenrank.fairness.target import Target
from evenrank.limits import check_tallies
from evenrank.metrics.market import rows_of_providers
from evenrank.metrics.positions import position_weights
from evenrank.metrics.record import METRICS
from evenrank.models.reranker.blocks import TallyBlock, TallyTotals
from evenrank.models.reranker.checks import TallyCheck
from evenrank.models.reranker.small_groups import sizes_by_segment

# For some rows: which of them count, in which category, and toward which name.
_Finder = Callable[[np.ndarray], tuple[np.ndarray, Any, np.ndarray]]


class Tallies:
    """The `layers` of a target on given lists.

    Rows that count toward the same tallies share a cell: `cells` is int32[rows], and `membership`
    is 0/1[cells, tallies]. Under a cap, so that they are alike, they also share their provider.
    """

    def __init__(self, lists: Candidates, target: Target) -> None:
        target.check_given(
            user_group=lists.user_groups, group=lists.groups, category=lists.categories
        )
        target.check_market(lists.providers, lists.items)
        self.lists, self.target, self.count = lists, target, 0
        self.layers: list[TallyBlock] = []
        self.cells, examples = _cells(lists, target)
        segments = lists.segments if lists.segments and lists.segments.names else None
        self._segments = segments
        self._has_whole_lists = not segments or _has_whole_lists(lists, segments, target)
        entries = [(np.zeros(0, np.int64),) * 2]
        for layer, find in self._layers():
            cells, categories, names = find(examples)
            entries.append((cells, self._add(layer, 0, categories, names)))
            if segments and layer.table != "item":
                own = segments.codes[examples[cells]]
                layer = self._by_segment(layer, segments)
                tallies = self._add(layer, own, categories, names)
                entries.append((cells[own != UNKNOWN], tallies[own != UNKNOWN]))
        places = tuple(np.concatenate(axis) for axis in zip(*entries, strict=True))
        shape = len(examples), self.count
        self.membership = sparse.csr_array((np.ones(len(places[0])), places), shape)
        self.membership.sort_indices()
        self.weighted = self.of_table("exposure")

    def of_table(self, *tables: str) -> np.ndarray:
        """Whether each tally is served by one of these tables of offsets."""
        marks = np.zeros(self.count, bool)
        for layer in self.layers:
            marks[layer.span] = layer.table in tables
        return marks

    def rows_in(self, layer: TallyBlock) -> np.ndarray | None:
        """The rows of each of its segments, unless those cut through lists."""
        if layer.segments[0] is None or self._segments is None:
            return np.array([len(self.lists)])
        return self._segments.sizes if self._has_whole_lists else None

    def _add(self, layer: TallyBlock, segment: Any, category: Any, name: np.ndarray) -> np.ndarray:
        self.layers.append(layer := replace(layer, first=self.count))
        self.count = layer.span.stop
        check_tallies(self.count)
        _, categories, names = layer.shape
        return layer.first + (np.int64(segment) * categories + category) * names + name

    def _layers(self) -> Iterator[tuple[TallyBlock, _Finder]]:
        lists, target = self.lists, self.target
        groups, catalogue = lists.groups, lists.catalogue
        for metric, table in [("impact_ratio", "group"), ("exposure_ratio", "exposure")]:
            if groups and (bound := target.bound(metric)):
                own: Any = {"names": groups.names, "attribute": groups.attribute}
                own["aside"] = groups.are_aside(None)
                layer = TallyBlock(table=table, bounds=(bound,), sizes=groups.sizes, **own)
                yield layer, _by_codes(groups.codes)
        if (bound := target.bound("equity")) and lists.user_groups and lists.categories:
            users, categories = lists.user_groups, lists.categories
            columns = _chosen_columns(target, categories.names)

            def find(rows: np.ndarray) -> tuple[np.ndarray, Any, np.ndarray]:
                receivers = users.codes[lists.queries[rows]]
                kinds = categories.membership[:, columns][categories.codes[rows]]
                counted, category = np.nonzero(kinds & (receivers != UNKNOWN)[:, None])
                return counted, category, receivers[counted]

            own = {"names": users.names, "attribute": users.attribute}
            own["aside"] = users.are_aside(None)
            own["categories"] = tuple(categories.names[column] for column in columns)
            yield TallyBlock(table="category", bounds=(bound,), sizes=users.sizes, **own), find
        if groups and (shares := target.shares):
            named = groups.recode(names := [groups.names[groups.index(own)] for own in shares])
            table = "exposure" if target.share_of == "exposure" else "group"
            own = {"names": tuple(names), "attribute": groups.attribute, "sizes": np.ones(1)}
            yield (
                TallyBlock(table=table, bounds=tuple(shares.values()), **own),
                _by_codes(named.codes),
            )
        if catalogue and (bound := target.bound("provider_floor")):
            own = {"names": catalogue.provider_ids, "attribute": catalogue.attribute}
            own["sizes"] = catalogue.shares(target.provider_shares)
            yield TallyBlock(table="provider", bounds=(bound,), **own), _by_codes(lists.providers)
        if catalogue and target.capacity and (bound := target.bound("capacity_used")):
            own = {"names": catalogue.item_ids, "sizes": catalogue.limits(target.capacity)}
            yield TallyBlock(table="item", bounds=(bound,), **own), _by_codes(lists.items)

    def _by_segment(self, layer: TallyBlock, segments: Groups) -> TallyBlock:
        """A ratio has its own denominators in each segment. Other sizes are the same in all."""
        layer = replace(layer, segments=segments.names)
        if not layer.is_ratio:
            return layer
        role = "user_group" if layer.table == "category" else "group"
        aside = np.array([*map(getattr(self.lists, f"{role}s").are_aside, segments.names)])
        sizes = sizes_by_segment(self.lists, role)
        return replace(layer, sizes=sizes[:, None], aside=aside[:, None])

    def of_cells(self, slots: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        """The tallies, from each cell's chosen rows and the sum of their positions' weights."""
        if not self.weighted.any() or self.weighted.all():
            return (exposure if self.weighted.any() else slots) @ self.membership
        return np.where(self.weighted, exposure @ self.membership, slots @ self.membership)

    def counts(self, rows: np.ndarray, ranks: np.ndarray) -> TallyTotals:
        amounts, cells = (np.ones(len(rows)), position_weights(ranks)), self.cells[rows]
        totals = [np.array([own.sum()]) for own in amounts]
        if segments := self._segments:
            codes, size = segments.codes[rows] + 1, len(segments.names) + 1
            totals = [np.append(own.sum(), np.bincount(codes, own, size)[1:]) for own in amounts]
        by_cell = (np.bincount(cells, own, self.membership.shape[0]) for own in amounts)
        return TallyTotals(self.of_cells(*by_cell), *totals)

    def checks(
        self, before: tuple[np.ndarray, np.ndarray], after: tuple[np.ndarray, np.ndarray]
    ) -> tuple[TallyCheck, ...]:
        """The target's checks, from the rows and ranks without and with re-ranking."""
        counts = self.counts(*before), self.counts(*after)
        checks = [check for layer in self.layers for check in layer.checks(*counts)]
        catalogue = self.lists.catalogue
        doubted = {own.metric for own in checks if METRICS[own.metric].needs_pool}
        if self.target.provider_floor is not None and catalogue and not catalogue.is_listed:
            doubted.add("provider_floor")  # Providers that got nothing were cut with their rows.
        if doubted and not self.target.whole_pool:
            doubts = self._doubts()
            checks = [
                replace(own, doubt=doubts[own.segment]) if own.metric in doubted else own
                for own in checks
            ]
        if self.target.max_per_provider is not None:
            old, new = self._crowding(before[0]), self._crowding(after[0])
            checks.append(replace(new, before=old.value))
        return tuple(checks)

    def _doubts(self) -> dict[str | None, str | None]:
        lists, segments = self.lists, self._segments
        parts: dict[str | None, Candidates] = {None: lists}
        if segments:
            # Only the order matters to a pool.
            bare = Candidates(
                **{name: getattr(lists, name) for name in ("queries", "n_queries", "masked")},
                scores=lists.order,
            )
            for code, name in enumerate(segments.names):
                held = np.bincount(lists.queries[segments.codes == code], minlength=lists.n_queries)
                parts[name] = bare.take_lists(held > 0)
        return {name: cut_doubt(Pool.of(own, self.target.k)) for name, own in parts.items()}

    def _crowding(self, rows: np.ndarray) -> TallyCheck:
        lists, bound = self.lists, self.target.bound("rows_per_provider")
        assert bound and lists.catalogue and lists.providers is not None
        owners, providers, counts = rows_of_providers(lists.queries[rows], lists.providers[rows])
        ids = lists.catalogue.provider_ids
        return TallyCheck(
            metric=bound.metric,
            bound=bound,
            value=float(counts.max()) if len(counts) else math.nan,
            before=math.nan,
            group=id_text(ids, providers[counts.argmax()]) if len(counts) else None,
            attribute=lists.catalogue.attribute,
            n=lists.n_queries,
            outside=len(np.unique(owners[counts > bound.high])),
            undefined="no chosen row has a provider",
        )


def _by_codes(codes: Any) -> _Finder:
    def find(rows: np.ndarray) -> tuple[np.ndarray, Any, np.ndarray]:
        counted = np.flatnonzero(codes[rows] != UNKNOWN)
        return counted, 0, codes[rows[counted]]

    return find


def _cells(lists: Candidates, target: Target) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cell, and a row of each cell."""
    traits: list[Any] = [lists.segments and lists.segments.codes]
    traits += [lists.groups and lists.groups.codes] * target.is_on_groups
    if target.equity is not None and lists.user_groups and lists.categories:
        traits += [lists.user_groups.codes[lists.queries], lists.categories.codes]
    traits += [lists.providers] * target.is_on_providers + [lists.items] * bool(target.capacity)
    cells, count = np.zeros(len(lists), np.int32), 1
    for codes in (own for own in traits if own is not None):
        width = int(codes.max(initial=0)) + 2
        crossed = cells * np.int64(width) + (codes + 1)
        if count * width > 4 * len(cells):
            cells = np.unique(crossed, return_inverse=True)[1].astype(np.int32)
        else:
            cells = (np.cumsum(np.bincount(crossed) > 0, dtype=np.int32) - np.int32(1))[crossed]
        count = int(cells.max(initial=-1)) + 1
    examples = np.zeros(count if len(cells) else 0, np.int64)
    examples[cells] = np.arange(len(cells))
    return cells, examples


def _has_whole_lists(lists: Candidates, segments: Groups, target: Target) -> bool:
    """Only a ratio of ranked groups has a denominator that the choice of rows does not move."""
    of_list = np.full(lists.n_queries, UNKNOWN)
    of_list[lists.queries] = segments.codes
    torn = of_list[lists.queries] != segments.codes
    if torn.any() and target.needs_whole_lists:
        row = int(torn.argmax())
        codes = segments.codes[row], of_list[lists.queries[row]]
        both = listing((*segments.names, "")[code] for code in codes)
        raise InputError(
            f"for this target, all rows of a list must be in one segment, but one list has {both} "
            f"in {segments.attribute!r}; {option('by')} can name a column of the queries or users"
        )
    return not torn.any()


def _chosen_columns(target: Target, names: tuple[str, ...]) -> np.ndarray:
    if not names:
        raise InputError("no candidate has a category, so there is no E@k to even out")
    wanted = target.categories or names
    columns = match_names(wanted, names)
    if unknown := list(compress(wanted, columns == UNKNOWN)):
        raise InputError(f"no candidate is in {listing(unknown)}; found {listing(names, 30)}")
    return np.unique(columns)
