"""An audit's tables as arrays, in an order that does not depend on the order of their rows."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.auditing.matching import Overlay
from evenrank.data.candidates import Candidates
from evenrank.data.categories import Categories, encode_categories
from evenrank.data.groups import CROSSED, UNKNOWN, Groups, encode_groups, groups_per_owner
from evenrank.data.ids import encode_ids
from evenrank.errors import note
from evenrank.kernels.sorting import sort_order
from evenrank.metrics.accuracy import label_gains


class Columns(NamedTuple):
    """The columns that an audit was asked about."""

    groups: list[str]
    user_groups: list[str]
    category: str | None
    person: str | None


class System(NamedTuple):
    """`order` is higher for a better place and −inf outside the lists."""

    order: np.ndarray
    scores: np.ndarray | None


class Relevance(NamedTuple):
    """Each candidate's gain, and the relevant test items that were not even candidates."""

    gains: np.ndarray
    missed_queries: np.ndarray
    missed_gains: np.ndarray
    from_test: bool


@dataclass(frozen=True)
class Evidence:
    """Arrays over the pool of candidates; `user_groups` and `receivers` are over the queries.

    `systems` holds the audited system and then any baseline. `item_counts` holds each group's
    distinct items, where those are not simply its rows. A person column gives `receivers` if it
    names who gets each list, and `persons` if it names who is ranked.
    """

    queries: np.ndarray
    n_queries: int
    systems: list[System]
    has_pool: bool
    may_be_cut: bool
    labels: np.ndarray | None
    relevance: Relevance | None
    groups: dict[str, Groups]
    item_counts: dict[str, np.ndarray]
    user_groups: dict[str, Groups]
    categories: Categories | None
    persons: np.ndarray | None
    receivers: np.ndarray | None

    def is_complete(self, system: System) -> bool:
        """Whether it places every candidate. A baseline does so only if the audited system does."""
        return all(each.order.min() > -np.inf for each in (system, self.systems[0]))

    def digest(self) -> str:
        """SHA-256 of the audited values, whatever the file's format or the order of its rows."""
        named: list[Groups | Categories | None]
        named = [*self.groups.values(), *self.user_groups.values(), self.categories]
        arrays = [self.queries, self.labels, self.persons, self.receivers, *(self.relevance or ())]
        arrays += [values for system in self.systems for values in system]
        arrays += [part.codes for part in named if part is not None]
        digest = hashlib.sha256(repr([part.names for part in named if part is not None]).encode())
        for values in arrays:
            if values is not None:
                kind = "<f8" if np.asarray(values).dtype.kind == "f" else "<i4"
                digest.update(np.add(values, 0).astype(kind).data)  # Adding 0 turns −0 into 0.
        return digest.hexdigest()


def gather_evidence(overlay: Overlay, columns: Columns, k: int, gain: str) -> Evidence:
    tables = overlay.tables
    ranking: list[str] = [name for name in ("table", "baseline") if name in tables]
    pooled = [name for name in tables if name != "test"]
    in_pool = np.zeros(overlay.size, bool)
    for name in pooled:
        in_pool[overlay.places[name]] = True
    orders = [overlay.spread(name, tables[name].order, -np.inf) for name in ranking]
    scores = _scores(overlay, ranking)
    labels = _labels(overlay, pooled, in_pool)
    groups = dict(_attributes(overlay, columns.groups, of_items=True))
    categories = None
    if columns.category is not None:
        categories = encode_categories(overlay.column(columns.category, of_items=True))
    persons, receivers = _persons(overlay, columns.person, in_pool, groups)

    coded: list[Groups | Categories | None] = [*groups.values(), categories]
    content = [*(-order for order in orders[1:]), labels, persons]
    content += [*(part.codes for part in coded if part is not None), *scores]
    ties = content if overlay.items is None else [overlay.items]
    rows = sort_order(key for key in [overlay.queries, -orders[0], *ties] if key is not None)
    rows = rows[in_pool[rows]]

    gains = _gains(overlay, labels, gain)
    relevance = None
    if gains is not None:
        missed = ~in_pool & (gains > 0)
        relevance = Relevance(gains[rows], overlay.queries[missed], gains[missed], "test" in tables)
    counted = in_pool if gains is None or "test" not in tables else gains > 0
    return Evidence(
        queries=overlay.queries[rows],
        n_queries=len(overlay.query_ids),
        systems=[
            System(order[rows], None if own is None else own[rows])
            for order, own in zip(orders, scores, strict=True)
        ],
        has_pool=_shows_who_was_passed_over(overlay, pooled, orders[0], k),
        may_be_cut=pooled == ["table"] and _looks_cut(tables["table"]),
        labels=None if labels is None else labels[rows],
        relevance=relevance,
        groups={name: groups[name].take(rows) for name in groups},
        item_counts=_item_counts(overlay, groups, counted),
        user_groups={
            name: groups_per_owner(by_row, overlay.queries, overlay.query_ids, "user")
            for name, by_row in _attributes(overlay, columns.user_groups, of_items=False)
        },
        categories=None if categories is None else categories.take(rows),
        persons=None if persons is None else persons[rows],
        receivers=receivers,
    )


def _shows_who_was_passed_over(
    overlay: Overlay, pooled: list[str], order: np.ndarray, k: int
) -> bool:
    """By a query of more than k rows, or a list that leaves out one of its candidates.

    The rows that only a baseline's top k holds do not count: they are no fair sample of the pool.
    """
    if any(np.bincount(overlay.tables[name].queries).max() > k for name in pooled):
        return True
    offered = np.concatenate([overlay.places[name] for name in pooled if name != "baseline"])
    left_out = offered[order[offered] == -np.inf]
    return bool(np.isin(overlay.queries[left_out], overlay.queries[order > -np.inf]).any())


def _looks_cut(table: Candidates) -> bool:
    """Whether it has the shape of a recommender's output: ranked lists, most of one length."""
    if table.ranks is None or len(table.query_ids) == 1 or np.isinf(table.ranks).any():
        return False
    sizes = np.bincount(table.queries)
    return bool(np.mean(sizes == sizes.max()) > 0.5)


def attribute_columns(names: list[str]) -> list[list[str]]:
    """Each column alone, and then all of them crossed."""
    return [[name] for name in names] + ([names] if len(names) > 1 else [])


def _attributes(
    overlay: Overlay, names: list[str], *, of_items: bool
) -> Iterator[tuple[str, Groups]]:
    columns = {name: overlay.column(name, of_items=of_items).alias(name) for name in names}
    for parts in attribute_columns(names):
        yield CROSSED.join(parts), encode_groups(pl.DataFrame([columns[name] for name in parts]))


def _scores(overlay: Overlay, ranking: list[str]) -> list[np.ndarray | None]:
    given = [(name, overlay.tables[name].scores) for name in ranking]
    return [None if own is None else overlay.spread(name, own, np.nan) for name, own in given]


def _labels(overlay: Overlay, pooled: list[str], in_pool: np.ndarray) -> np.ndarray | None:
    labels = overlay.first_given(pooled, lambda table: table.labels)
    if labels is None:
        return None
    unlabelled = np.isnan(labels)
    if (unlabelled & in_pool).any():
        note(f"{(unlabelled & in_pool).sum():,} candidates have no label, and count as irrelevant")
    labels[unlabelled] = min(np.nanmin(labels), 0)
    return labels


def _gains(overlay: Overlay, labels: np.ndarray | None, gain: str) -> np.ndarray | None:
    test: Candidates | None = overlay.tables.get("test")
    if test is None:
        return None if labels is None else label_gains(labels, gain)
    gains = np.ones(len(test.rows)) if test.labels is None else label_gains(test.labels, gain)
    return overlay.spread("test", gains, 0)


def _persons(
    overlay: Overlay, name: str | None, in_pool: np.ndarray, groups: dict[str, Groups]
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Codes for each row if the people are ranked, else codes for each query."""
    if name is None:
        return None, None
    column = overlay.column(name, of_items=False)
    stated = column.is_not_null().to_numpy()
    if len(overlay.tables) == 1 or not stated.any():
        encode_ids(column)  # Names the first empty cell.
    codes, ids = encode_ids(column.filter(stated))
    # Someone who is not named is taken for a new person.
    receivers = len(ids) + np.arange(len(overlay.query_ids))
    receivers[overlay.queries[stated]] = codes
    if np.array_equal(receivers[overlay.queries[stated]], codes) and len(overlay.query_ids) > 1:
        return None, receivers
    persons = np.zeros(overlay.size, np.int32)
    persons[in_pool], ids = encode_ids(overlay.column(name, of_items=True).filter(in_pool))
    for by_row in groups.values():
        groups_per_owner(by_row.take(in_pool), persons[in_pool], ids, "person")
    return persons, None


def _item_counts(
    overlay: Overlay, groups: dict[str, Groups], counted: np.ndarray
) -> dict[str, np.ndarray]:
    if overlay.items is None or overlay.item_ids is None:
        return {}
    if len(overlay.item_ids) == overlay.size and "test" not in overlay.tables:
        return {}
    counts = {}
    for name, coded in groups.items():
        known = counted & (coded.codes != UNKNOWN)
        pairs = np.sort(coded.codes[known].astype(np.int64) << 32 | overlay.items[known])
        distinct = pairs[np.diff(pairs, prepend=-1) != 0]
        counts[name] = np.bincount(distinct >> 32, minlength=len(coded.names))
    return counts
