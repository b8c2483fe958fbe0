"""Fitted offsets: the small model that re-ranks new lists, each on its own."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.catalogue import Catalogue
from evenrank.data.groups import UNKNOWN, Groups, match_names, translate
from evenrank.data.ids import as_text, lookup_ids
from evenrank.errors import check_count
from evenrank.fairness.target import Target
from evenrank.models.reranker.slots import Cap, Slots, gather
from evenrank.models.set_aside import SetAside


@dataclass(frozen=True, kw_only=True)
class Offsets:
    """What is added to a row's score before its list is cut at k, in the scores' own units.

    Each of the `tables` is [1 + segments, categories or 1, names], with the offsets for all lists
    first. "group" and "exposure" are by group, "category" by user group, and "provider" and "item"
    by the `catalogue`'s ids. A row gets all that apply to it, and a draw from [0, `jitter`). A name
    that was not seen in fitting gets nothing, and a group gets nothing for a ratio where it was
    `set_aside`.
    """

    target: Target
    tables: dict[str, np.ndarray]
    groups: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    user_groups: tuple[str, ...] = ()
    segments: tuple[str, ...] = ()
    catalogue: Catalogue = field(default_factory=lambda: Catalogue(size=0))
    jitter: float = 0.0
    seed: int = 0
    set_aside: tuple[SetAside, ...] = ()

    @property
    def by_group(self) -> np.ndarray:
        """For all lists: each group's offset for a slot, or else for exposure."""
        return self.tables.get("group", self.tables.get("exposure", np.zeros((1, 1, 0))))[0, 0]

    @property
    def by_category(self) -> np.ndarray:
        """For all lists: [category, user group]."""
        return self.tables.get("category", np.zeros((1, 0, 0)))[0]

    def shapes(self) -> dict[str, tuple[int, int, int]]:
        """The tables that the target calls for."""
        target, scopes, items = self.target, 1 + len(self.segments), self.catalogue.item_ids
        shares, by_group = target.shares and target.share_of, (scopes, 1, len(self.groups))
        shapes = {
            "group": (target.min_impact is not None or shares == "slots", by_group),
            "exposure": (target.by_position, by_group),
            "category": (
                target.equity is not None,
                (scopes, len(self.categories), len(self.user_groups)),
            ),
            "provider": (
                target.provider_floor is not None,
                (scopes, 1, len(self.catalogue.provider_ids)),
            ),
            "item": (target.capacity is not None, (1, 1, 0 if items is None else len(items))),
        }
        return {name: shape for name, (is_needed, shape) in shapes.items() if is_needed}

    def apply(
        self, lists: Candidates, k: int | None = None, n_jobs: int | None = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """The chosen rows, by list and then by rank, and their ranks from 1."""
        order, scores, draws, lengths = gather(lists, self.seed, self.target)
        k = self.target.k if k is None else min(check_count("k", k), len(order))
        slots = Slots(lengths, k, n_jobs, Cap.of(lists, self.target, order))
        for_slots, for_exposure = (own.take(order) for own in self.of_rows(lists))
        values = scores + self.jitter * draws
        if self.target.by_position:
            each = np.arange(len(order), dtype=np.int32)
            return order[slots.fill(values, draws, each, for_exposure, for_slots)], slots.ranks
        chosen = slots.fill(values + for_slots, draws)
        return order[slots.in_score_order(chosen, scores, draws)], slots.ranks

    def of_rows(self, lists: Candidates) -> tuple[np.ndarray, np.ndarray]:
        """Each row's offset for a slot, and the one that is weighted by position, as its score."""
        for_slots, for_exposure = np.zeros(len(lists)), np.zeros(len(lists))
        segments = lists.segments.recode(self.segments).codes if lists.segments else None
        for name, table in self.tables.items():
            if (codes := self._codes(name, lists)) is None:
                continue
            kinds: Any = 0
            if name == "category" and lists.categories is not None:
                table, kinds = self._by_kind(table, lists), lists.categories.codes
            offsets = table[0, kinds, codes] if table.size else 0.0
            if segments is not None and len(table) > 1 and table.size:
                offsets = offsets + table[segments + 1, kinds, codes] * (segments != UNKNOWN)
            own = for_exposure if name == "exposure" else for_slots
            own += offsets * (codes != UNKNOWN)
        return for_slots, for_exposure

    def _codes(self, table: str, lists: Candidates) -> np.ndarray | None:
        """Each row's place among a table's names."""
        if table == "category":
            users: Groups | None = lists.user_groups if lists.categories else None
            return users.recode(self.user_groups).codes[lists.queries] if users else None
        if table in ("group", "exposure"):
            return lists.groups.recode(self.groups).codes if lists.groups else None
        codes = lists.providers if table == "provider" else lists.items
        known, wanted = (_ids(table, own) for own in (self.catalogue, lists.catalogue))
        if codes is None or known is None or wanted is None:
            return None
        return codes if known is wanted else translate(codes, lookup_ids(known, wanted))

    def _by_kind(self, table: np.ndarray, lists: Candidates) -> np.ndarray:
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

    def to_records(self) -> list[dict[str, Any]]:
        """One record of `group`, `user_group`, `category` and `offset` for each offset.

        Where they apply, it also has `segment`, `provider`, `item` and `by_position`. Offsets of 0
        for providers and items are left out.
        """
        records, blank = [], dict.fromkeys(["group", "user_group", "category"])
        for name, table in self.tables.items():
            key, names = "user_group", list(self.user_groups)
            is_shown = np.ones(table.shape, bool)
            if name in ("group", "exposure"):
                key, names = "group", list(self.groups)
            elif (ids := _ids(name, self.catalogue)) is not None:
                key, names, is_shown = name, as_text(ids).to_pylist(), table != 0
            for scope, category, code in np.argwhere(is_shown).tolist():
                record: dict[str, Any] = {**blank, key: names[code]}
                record |= {"category": self.categories[category]} if name == "category" else {}
                record |= {"segment": self.segments[scope - 1]} if scope else {}
                record |= {"by_position": True} if name == "exposure" else {}
                records.append(record | {"offset": float(table[scope, category, code])})
        return records


def _ids(table: str, catalogue: Catalogue | None) -> pl.Series | None:
    if catalogue is None or table not in ("provider", "item"):
        return None
    return catalogue.provider_ids if table == "provider" else catalogue.item_ids
