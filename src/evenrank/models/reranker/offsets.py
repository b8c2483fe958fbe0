"""Fitted offsets: the Lagrange multipliers as a model that re-ranks each new list by itself."""

from dataclasses import dataclass, field, replace
from typing import NotRequired, TypedDict

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.catalogue import Catalogue
from evenrank.data.groups import UNKNOWN, Groups, match_names, translate
from evenrank.data.ids import as_text, lookup_ids
from evenrank.errors import check_count
from evenrank.fairness.target import Target
from evenrank.kernels.formulas import changes_at
from evenrank.models.reranker.slots import Cap, ChangeLimit, Slots, are_own, gather
from evenrank.models.set_aside import SetAside


class _Recipients(TypedDict):
    """Whose rows get an offset."""

    group: str | None
    user_group: str | None
    category: str | None
    provider: NotRequired[str]
    item: NotRequired[str]
    segment: NotRequired[str]
    by_position: NotRequired[bool]


class OffsetRecord(_Recipients):
    """One offset, and whose rows get it."""

    offset: float


@dataclass(frozen=True, kw_only=True)
class Offsets:
    """What is added to a row's score before its list is cut at k, in the scores' own units.

    A row gets every offset that applies to it. A name that was not seen in fitting gets none.

    Attributes:
        target: The target that they were fitted to.
        tables: Each is [1 + segments, categories or 1, names]: the offsets for all the lists, and
            then what each segment adds. "group" and "exposure" are by group, "category" is by
            category and user group, and "provider" and "item" are by the `catalogue`'s ids.
        for_unknown: For the tables "group" and "exposure": [1 + segments], the offsets of the
            rows of unknown group. Without an entry, those get none.
        groups: The names along an axis of those tables, as are `categories`, `user_groups` and
            `segments`.
        catalogue: The providers and items of the fit.
        jitter: A row also gets a seeded draw from [0, jitter), which splits ties.
        seed: The seed of those draws.
        set_aside: The groups that took no part in a ratio, and got no offset for it.
        independent_rows: Where items recur and some have no group, the independent rows that the
            fitted lists were worth. More lists of those items tell no more about the blanks.
        group_sizes: The fitted rows of each of `groups`, and the lists of each of `user_groups`.
            For a name that is in both, the fewer.
        max_changed: The most rows of a list's plain top k that they replace, or None for any. It
            is the limit that the fit ended at, which may be above the target's.
        forced_changes: A higher limit for new lists, where capacities forced many fitted lists over
            that one. A list that comes alone cannot tell whether it is one that has to give way.
    """

    target: Target
    tables: dict[str, np.ndarray]
    for_unknown: dict[str, np.ndarray] = field(default_factory=dict)
    groups: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    user_groups: tuple[str, ...] = ()
    segments: tuple[str, ...] = ()
    catalogue: Catalogue = field(default_factory=lambda: Catalogue(size=0))
    jitter: float = 0.0
    seed: int = 0
    set_aside: tuple[SetAside, ...] = ()
    independent_rows: float | None = None
    group_sizes: dict[str, int] = field(default_factory=dict)
    max_changed: int | None = None
    forced_changes: int | None = None

    @property
    def by_group(self) -> np.ndarray:
        """For all lists: each group's offset for a slot, or else for exposure."""
        return self.tables.get("group", self.tables.get("exposure", np.zeros((1, 1, 0))))[0, 0]

    @property
    def by_category(self) -> np.ndarray:
        """For all lists: [category, user group]."""
        return self.tables.get("category", np.zeros((1, 0, 0)))[0]

    def shapes(self) -> dict[str, tuple[int, int, int]]:
        """The shape of each table that the target calls for."""
        scopes, items = 1 + len(self.segments), self.catalogue.item_ids
        shapes = {
            "group": (scopes, 1, len(self.groups)),
            "exposure": (scopes, 1, len(self.groups)),
            "category": (scopes, len(self.categories), len(self.user_groups)),
            "provider": (scopes, 1, len(self.catalogue.provider_ids)),
            "item": (1, 1, 0 if items is None else len(items)),
        }
        needed = {constraint.table for constraint in self.target.tallied}
        return {name: shape for name, shape in shapes.items() if name in needed}

    def apply(
        self, lists: Candidates, k: int | None = None, n_jobs: int | None = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each list's top k under the offsets: rows by list and then by rank, and ranks from 1.

        Unless positions count in the target, the chosen rows keep the order of their own scores.
        """
        order, scores, draws, lengths = gather(lists, self.seed, self.target)
        k = self.target.k if k is None else check_count("k", k)
        most, k = self.change_limit_at(k), min(k, len(order))
        slots = Slots(lengths, k, n_jobs, Cap.of(lists, self.target, order))
        if most is not None and most < k:
            is_insider, is_own = np.zeros(len(order), bool), are_own(lists, order)
            top = Slots(lengths, k, n_jobs).fill(np.where(is_own, scores, -np.inf), draws)
            is_insider[top] = is_own[top]
            slots = slots.limited(ChangeLimit(is_insider, np.full(len(lengths), most)))
        for_slots, for_exposure = (offsets.take(order) for offsets in self.of_rows(lists))
        values = scores + self.jitter * draws
        if self.target.by_position:
            each = np.arange(len(order), dtype=np.int32)
            return order[slots.fill(values, draws, each, for_exposure, for_slots)], slots.ranks
        chosen = slots.fill(values + for_slots, draws)
        return order[slots.in_score_order(chosen, scores, draws)], slots.ranks

    def change_limit_at(self, k: int) -> int | None:
        """The most changes in a top k: the same part of it as in the fit, rounded up."""
        if self.max_changed is None:
            return None
        return changes_at(k, max(self.max_changed, self.forced_changes or 0), self.target.k)

    def of_rows(self, lists: Candidates) -> tuple[np.ndarray, np.ndarray]:
        """[rows] twice: the offset for any slot, and the one that is weighted by position."""
        for_slots, for_exposure = np.zeros(len(lists)), np.zeros(len(lists))
        segments = lists.segments.recode(self.segments).codes if lists.segments else None
        for name, table in self.tables.items():
            if (codes := self._codes(name, lists)) is None:
                continue
            kinds: np.ndarray | int = 0
            if name == "category" and lists.categories is not None:
                table, kinds = self._by_kind(table, lists), lists.categories.codes
            offsets = table[0, kinds, codes] if table.size else 0.0
            if segments is not None and len(table) > 1 and table.size:
                offsets = offsets + table[segments + 1, kinds, codes] * (segments != UNKNOWN)
            sums = for_exposure if name == "exposure" else for_slots
            sums += offsets * (codes != UNKNOWN)
            if (by_scope := self.for_unknown.get(name)) is not None:
                added = 0.0 if segments is None else np.append(by_scope[1:], 0)[segments]
                sums += (by_scope[0] + added) * (codes == UNKNOWN)
        return for_slots, for_exposure

    def _codes(self, table: str, lists: Candidates) -> np.ndarray | None:
        """[rows], each one's place among a table's names, or None if the lists lack that role."""
        if table == "category":
            users: Groups | None = lists.user_groups if lists.categories else None
            return users.recode(self.user_groups).codes[lists.queries] if users else None
        if table in ("group", "exposure"):
            return lists.groups.recode(self.groups).codes if lists.groups else None
        codes = lists.providers if table == "provider" else lists.items
        known, wanted = (_ids(table, catalogue) for catalogue in (self.catalogue, lists.catalogue))
        if codes is None or known is None or wanted is None:
            return None
        return codes if known is wanted else translate(codes, lookup_ids(known, wanted))

    def _by_kind(self, table: np.ndarray, lists: Candidates) -> np.ndarray:
        """A table by category as one by the lists' sets of categories, whose offsets add up."""
        assert lists.categories is not None
        membership = lists.categories.membership
        by_kind = np.zeros((len(table), len(membership), table.shape[2]))
        for at, column in enumerate(match_names(self.categories, lists.categories.names)):
            if column != UNKNOWN:
                by_kind[:, membership[:, column]] += table[:, at, None]
        return by_kind

    def for_catalogue(self, catalogue: Catalogue) -> "Offsets":
        """The same offsets by another catalogue's ids, so that its lists need no look-up."""
        tables = dict(self.tables)
        for name in tables.keys() & {"provider", "item"}:
            known, wanted = _ids(name, self.catalogue), _ids(name, catalogue)
            assert known is not None and wanted is not None
            padded = np.pad(tables[name], ((0, 0), (0, 0), (0, 1)))
            tables[name] = padded[:, :, lookup_ids(known, wanted)]
        return replace(self, tables=tables, catalogue=catalogue)

    def to_records(self) -> list[OffsetRecord]:
        """One record for each offset, but for those of providers and items that are 0.

        One that names no group, category, provider or item is for the rows of unknown group.
        """
        records = []
        for name, table in self.tables.items():
            ids = _ids(name, self.catalogue)
            id_texts = [] if ids is None else as_text(ids).to_pylist()
            if name in self.for_unknown:
                table = np.dstack([table, self.for_unknown[name][:, None]])
            is_shown = np.ones(table.shape, bool) if ids is None else table != 0
            for scope, category, code in np.argwhere(is_shown).tolist():
                record = _Recipients(group=None, user_group=None, category=None)
                if name == "provider":
                    record["provider"] = id_texts[code]
                elif name == "item":
                    record["item"] = id_texts[code]
                elif name == "category":
                    record["user_group"] = self.user_groups[code]
                    record["category"] = self.categories[category]
                elif code < len(self.groups):
                    record["group"] = self.groups[code]
                if scope:
                    record["segment"] = self.segments[scope - 1]
                if name == "exposure":
                    record["by_position"] = True
                records.append(OffsetRecord(**record, offset=float(table[scope, category, code])))
        return records


def _ids(table: str, catalogue: Catalogue | None) -> pl.Series | None:
    """The catalogue's ids that a table is by, or None if it is by group."""
    if catalogue is None or table not in ("provider", "item"):
        return None
    return catalogue.provider_ids if table == "provider" else catalogue.item_ids
