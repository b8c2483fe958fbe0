"""Several tables about the same lists, under one set of ids."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from evenrank.data.audit_data import Overlay
from evenrank.data.candidate_table import CandidateTable
from evenrank.data.columns import lookup_column
from evenrank.data.frames import take_or_null
from evenrank.data.ids import encode_ids, stack_ids
from evenrank.data.roles import PLACES
from evenrank.errors import InputError, listing, note, option


class MatchedTables:
    """Tables under one set of ids. Where they disagree, the earlier one is believed."""

    def __init__(self, tables: dict[str, CandidateTable]) -> None:
        self.tables = tables
        main, *others = tables.values()
        self.query_ids, self.item_ids = main.query_ids, main.item_ids
        parts = {name: table.candidates for name, table in tables.items()}
        self.aligned = all(other.frame is main.frame for other in others)
        if not self.aligned and main.item_ids is None and set(tables) == {"table", "baseline"}:
            _check_same_rows(main, tables["baseline"])
            self.aligned = True
        if not self.aligned:
            queries, self.query_ids = _shared_codes([own.query_ids for own in tables.values()])
            items, self.item_ids = _shared_codes([_item_ids(*entry) for entry in tables.items()])
            for at, (name, part) in enumerate(parts.items()):
                codes: Any = {"queries": queries[at][part.queries], "items": items[at][part.items]}
                parts[name] = replace(part, n_queries=len(self.query_ids), **codes)
        self.overlay = Overlay(parts, aligned=self.aligned)
        if not self.aligned:
            self._check_overlap()

    def column(self, name: str, of_items: bool) -> pl.Series:
        """A column on the shared rows. With `of_items`, rows that lack it take their item's."""
        holders = {
            table_name: table.frame[found]
            for table_name, table in self.tables.items()
            if (found := lookup_column(table.frame, name))
        }
        if not holders:
            return self.tables["table"].column(name)  # Says what is missing.
        if self.aligned:
            return next(iter(holders.values()))
        places, items = self.overlay.places, self.overlay.rows.items
        source = np.full(len(self.overlay.rows), -1)
        offset = sum(map(len, holders.values()))
        for table_name, values in reversed(holders.items()):
            offset -= len(values)
            stated = np.flatnonzero(values.is_not_null().to_numpy())
            source[places[table_name][stated]] = offset + stated
        covered = self.overlay.holds(*holders)
        if of_items and items is not None and not covered.all():
            of_item = np.full(items.max() + 1, -1)
            of_item[items[source >= 0]] = source[source >= 0]
            source = np.where(covered, source, of_item[items])
        return take_or_null(stack_ids(list(holders.values())), source)

    def covered(self, name: str) -> np.ndarray:
        """Whether each shared row is in a table that has this column."""
        tables = self.tables.items()
        return self.overlay.holds(*(key for key, own in tables if lookup_column(own.frame, name)))

    def _check_overlap(self) -> None:
        overlay, count = self.overlay, len(self.query_ids)
        held = {
            name: np.bincount(part.queries, minlength=count) > 0
            for name, part in overlay.parts.items()
        }
        for name, table in self.tables.items():
            if not (held[name] & held["table"]).any():
                audited = self.tables["table"].query_ids
                raise InputError(
                    f"the {name} table shares no query with the audited one: it has "
                    f"{listing(table.query_ids[:3])}, against {listing(audited[:3])}"
                )
            if name == "baseline" and (unshared := np.count_nonzero(held[name] != held["table"])):
                note(
                    f"{unshared:,} queries are in only one of the two systems' tables; the other "
                    "counts as giving them no list"
                )
            if name in ("pool", "test") and not overlay.holds("table")[overlay.places[name]].any():
                note(f"no listed item is in the {name} table; are the ids written the same way?")


def _item_ids(name: str, table: CandidateTable) -> pl.Series:
    if table.item_ids is None:
        raise InputError(
            f"tables are matched by query and item, and the {name.replace('table', 'audited')} "
            f"table has no item column among {listing(table.frame.columns)}; name it with "
            f"{option('item')}"
        )
    return table.item_ids


def _shared_codes(own_ids: list[pl.Series]) -> tuple[list[np.ndarray], pl.Series]:
    """For each table, its ids' codes in one list of ids."""
    codes, ids = encode_ids(stack_ids(own_ids))
    return np.split(codes, np.cumsum([len(own) for own in own_ids[:-1]])), ids


def _check_same_rows(main: CandidateTable, other: CandidateTable) -> None:
    """Without items, only their order can pair two tables' rows, so all else must agree."""

    def alike(name: str) -> bool:
        both = stack_ids([main.frame[name], other.frame[name]])
        return both[: main.frame.height].equals(both[main.frame.height :])

    shared = {*main.frame.columns} & {*other.frame.columns}
    stable = shared - {getattr(main.roles, part) for part in (*PLACES, "selected")}
    if not np.array_equal(main.candidates.queries, other.candidates.queries) or not all(
        alike(name) for name in stable if not main.frame[name].dtype.is_nested()
    ):
        raise InputError(
            "with no item column, the baseline must hold the same rows in the same order, "
            f"and differ only in score or rank; or name the item column with {option('item')}"
        )
