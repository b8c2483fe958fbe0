"""Matches an audit's tables by their query and item ids, and reads a column from any of them."""

from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow.compute as pc

from evenrank.data.audit_data import Overlay
from evenrank.data.candidate_table import CandidateTable
from evenrank.data.columns import lookup_column
from evenrank.data.fields import column_listing
from evenrank.data.frames import take_or_null
from evenrank.data.id_spelling import check_spelt_alike
from evenrank.data.ids import as_text, encode_ids, stack_ids
from evenrank.data.reread_output import added_rows
from evenrank.data.roles import PLACES
from evenrank.data.truncation import with_cuts
from evenrank.errors import InputError, listing, note, option


class MatchedTables:
    """The outer join of the audited "table" with any "baseline", "pool" and "test".

    Where the tables disagree on a cell, the earlier one is believed.

    Attributes:
        tables: The tables, by name, with the audited one first.
        query_ids: The id of each list of the join, by its code.
        item_ids: The id of each item, by its code, if there is an item column.
        aligned: Whether all tables hold the same rows in the same order, and need no matching.
        overlay: The joined rows, and where each table's rows are among them.
    """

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
            queries, self.query_ids = _shared_codes([table.query_ids for table in tables.values()])
            item_ids = [_item_ids(name, table) for name, table in tables.items()]
            items, self.item_ids = _shared_codes(item_ids)
            for index, (name, part) in enumerate(parts.items()):
                parts[name] = replace(
                    part,
                    n_queries=len(self.query_ids),
                    queries=queries[index][part.queries],
                    items=items[index][part.items],
                )
        self.overlay = Overlay(parts, aligned=self.aligned)
        if not self.aligned:
            self._check_overlap()

    def column(self, name: str, of_items: bool) -> pl.Series:
        """Each joined row's cell of a column, or null.

        With `of_items`, a row whose tables all lack the column takes the cell of another row with
        the same item.
        """
        holders = {
            table_name: table.frame[found]
            for table_name, table in self.tables.items()
            if (found := lookup_column(table.frame, name))
        }
        if not holders:
            return self.tables["table"].column(name)  # From a side table, or else it raises.
        if self.aligned:
            return next(iter(holders.values()))
        places, items = self.overlay.places, self.overlay.rows.items
        # Each row's place in the stacked columns. Earlier tables are written last, and so win.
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
        """bool[joined rows], whether each is in a table that has this column."""
        holders = [key for key, table in self.tables.items() if lookup_column(table.frame, name)]
        return self.overlay.holds(*holders)

    def cut_at(self, name: str, k: int) -> np.ndarray:
        """[joined lists], the rank at which one table may have cut each short, or 0."""
        table, joined = self.tables[name], np.zeros(self.overlay.rows.n_queries, int)
        lists = with_cuts(table.candidates, k, table.frame, table.roles.attributes)
        if lists.cut_at is not None:
            joined[self.overlay.parts[name].queries] = lists.cut_at[lists.queries]
        return joined

    def sizes(self, name: str) -> np.ndarray:
        """[joined lists], the rows that one table has of each."""
        part = self.overlay.parts[name]
        return np.bincount(part.queries, minlength=part.n_queries)

    def _check_overlap(self) -> None:
        """Tables that share few ids have most likely spelt them differently."""
        overlay, count = self.overlay, len(self.query_ids)
        held = {
            name: np.bincount(part.queries, minlength=count) > 0
            for name, part in overlay.parts.items()
        }
        for name, table in self.tables.items():
            if name == "empty":  # These are the audited table's own lists.
                continue
            if not (held[name] & held["table"]).any():
                audited = self.tables["table"].query_ids
                raise InputError(
                    f"the {name} table shares no query with the audited one: it has "
                    f"{listing(table.query_ids[:3])}, against {listing(audited[:3])}"
                )
            if table is (main := self.tables["table"]):
                continue
            check_spelt_alike(main.query_ids, table.query_ids, f"the {name} table")
            check_spelt_alike(_item_ids("table", main), _item_ids(name, table), f"the {name} table")
            if name == "baseline" and (unshared := np.count_nonzero(held[name] != held["table"])):
                note(
                    f"{unshared:,} queries are in only one of the two systems' tables; the other "
                    "counts as giving them no list"
                )
            if not overlay.holds("table")[overlay.places[name]].any():
                _check_disjoint(main, name, table)


def _check_disjoint(main: CandidateTable, name: str, other: CandidateTable) -> None:
    """Refuse a table that shares no row with the audited one, unless it may well share none.

    Beside decisions, a pool may hold only the rejected. Two systems may agree on no row, and a
    system may get no hit, but their ids are then of one kind.
    """
    if added_rows(main.frame).all():  # `score_more` supplied every listed row.
        return
    ours, theirs = _item_ids("table", main), _item_ids(name, other)
    is_pool = name == "pool" and main.roles.has_top
    if is_pool or {_share_of_numbers(ours), _share_of_numbers(theirs)} == {0, 1}:
        remedy = "give all the candidates, the listed ones too, with" if is_pool else "give it with"
        raise InputError(
            f"no listed item is in the {name} table: it has {listing(theirs[:3])}, against "
            f"{listing(ours[:3])}; {remedy} the ids written the same way"
        )
    if name == "test":
        note("no listed item is in the test table, so no list has a hit")


def _share_of_numbers(ids: pl.Series) -> float:
    return float(pc.mean(pc.ascii_is_decimal(as_text(ids))).as_py())


def _item_ids(name: str, table: CandidateTable) -> pl.Series:
    if table.item_ids is None:
        which = "audited" if name == "table" else name
        raise InputError(
            f"tables are matched by query and item, and the {which} table has no item column among "
            f"{column_listing(table.frame)}; name it with {option('item')}"
        )
    return table.item_ids


def _shared_codes(ids_by_table: list[pl.Series]) -> tuple[list[np.ndarray], pl.Series]:
    """For each table the shared code of each of its ids, and all the ids by their shared code."""
    codes, all_ids = encode_ids(stack_ids(ids_by_table))
    return np.split(codes, np.cumsum([len(ids) for ids in ids_by_table[:-1]])), all_ids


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
