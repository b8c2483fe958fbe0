"""Several tables about the same queries, laid over one another row by row."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from evenrank.data.candidates import Candidates
from evenrank.data.columns import lookup_column
from evenrank.data.frames import take_or_null
from evenrank.data.ids import as_text, encode_ids
from evenrank.errors import InputError, listing, note


class Overlay:
    """One row for each (query, item) of any table. `places[name]` maps a table's rows to them.

    The first table is the audited one. Where tables disagree, the earlier one is believed.
    """

    def __init__(self, tables: dict[str, Candidates]) -> None:
        self.tables = tables
        main, *others = tables.values()
        unmatchable = main.items is None and set(tables) == {"table", "baseline"}
        if unmatchable or all(other.frame is main.frame for other in others):
            _check_same_rows(main, others)
            self.size, self.queries, self.query_ids = len(main.rows), main.queries, main.query_ids
            self.items, self.item_ids = main.items, main.item_ids
            self.places = dict.fromkeys(tables, np.arange(self.size))
            return
        queries, self.query_ids = _shared_codes(
            [(table.queries, table.query_ids) for table in tables.values()]
        )
        items, self.item_ids = _shared_codes([_items(*entry) for entry in tables.items()])
        pairs, places = np.unique(queries.astype(np.int64) << 32 | items, return_inverse=True)
        self.size = len(pairs)
        self.queries, self.items = (pairs >> 32).astype(np.int32), pairs.astype(np.int32)
        ends = np.cumsum([len(table.rows) for table in tables.values()])
        self.places = dict(zip(tables, np.split(places, ends[:-1]), strict=True))
        self._check_overlap()

    def spread(self, name: str, values: np.ndarray, fill: float) -> np.ndarray:
        """One table's values on the shared rows."""
        spread = np.full(self.size, fill, dtype=values.dtype)
        spread[self.places[name]] = values
        return spread

    def first_given(
        self, names: Sequence[str], pick: Callable[[Candidates], np.ndarray | None]
    ) -> np.ndarray | None:
        """Each row's value in the first of these tables to have one, else NaN."""
        merged = None
        for name in reversed(names):
            values = pick(self.tables[name])
            if values is not None:
                merged = np.full(self.size, np.nan) if merged is None else merged
                merged[self.places[name]] = values
        return merged

    def column(self, name: str, *, of_items: bool) -> pl.Series:
        """A column on the shared rows. With `of_items`, rows that lack it take their item's."""
        holders = {
            table_name: table.frame[found]
            for table_name, table in self.tables.items()
            if (found := lookup_column(table.frame, name))
        }
        first = next(iter(holders.values()))
        if self.queries is self.tables["table"].queries:
            return first
        source = np.full(self.size, -1)
        covered = np.zeros(self.size, bool)
        offset = sum(map(len, holders.values()))
        for table_name, values in reversed(holders.items()):
            offset -= len(values)
            stated = np.flatnonzero(values.is_not_null().to_numpy())
            source[self.places[table_name][stated]] = offset + stated
            covered[self.places[table_name]] = True
        if of_items and self.items is not None and not covered.all():
            of_item = np.full(self.items.max() + 1, -1)
            of_item[self.items[source >= 0]] = source[source >= 0]
            source = np.where(covered, source, of_item[self.items])
        return take_or_null(_stack(list(holders.values())), source)

    def _check_overlap(self) -> None:
        main = self.tables["table"]
        audited = self._queries_of("table")
        for name, table in self.tables.items():
            held = self._queries_of(name)
            if not (held & audited).any():
                raise InputError(
                    f"the {name} table shares no query with the audited one: it has "
                    f"{listing(table.query_ids[:3])}, against {listing(main.query_ids[:3])}"
                )
            if name == "baseline" and (held != audited).any():
                note(
                    f"{(held != audited).sum():,} queries are in only one of the two systems' "
                    "tables; the other counts as giving them no list"
                )
            in_main = self.spread("table", np.ones(len(main.rows), bool), False)
            if name in ("pool", "test") and not in_main[self.places[name]].any():
                note(f"no listed item is in the {name} table; are the ids written the same way?")

    def _queries_of(self, name: str) -> np.ndarray:
        return np.bincount(self.queries[self.places[name]], minlength=len(self.query_ids)) > 0


def _items(name: str, table: Candidates) -> tuple[np.ndarray, pl.Series]:
    if table.items is None or table.item_ids is None:
        raise InputError(
            f"tables are matched by query and item, and the {name.replace('table', 'audited')} "
            f"table has no item column among {listing(table.frame.columns)}; name it with --item"
        )
    return table.items, table.item_ids


def _stack(parts: list[pl.Series]) -> pl.Series:
    """One Series, as text unless the types agree, so that the number 7 meets the text `7`."""
    name = parts[0].name
    if len({part.dtype for part in parts}) > 1 or parts[0].dtype in (pl.Categorical, pl.Enum):
        parts = [pl.Series(name, as_text(part)) for part in parts]
    # Arrow joins them, because Polars' own concat hangs in a forked process.
    return pl.Series(name, pa.concat_arrays([part.to_arrow() for part in parts]))


def _shared_codes(coded: list[tuple[np.ndarray, pl.Series]]) -> tuple[np.ndarray, pl.Series]:
    """All tables' codes end to end, under one list of ids."""
    recoded, ids = encode_ids(_stack([own_ids for _, own_ids in coded]))
    starts = np.cumsum([0, *(len(own_ids) for _, own_ids in coded)])
    parts = [recoded[start + codes] for start, (codes, _) in zip(starts, coded, strict=False)]
    return np.concatenate(parts), ids


def _check_same_rows(main: Candidates, others: list[Candidates]) -> None:
    """Without items, only their order can pair two tables' rows, so all else must agree."""
    for other in others:
        if other.frame is main.frame:
            continue
        ordering = {main.columns.get("score"), main.columns.get("rank")}
        shared = set(main.frame.columns) & set(other.frame.columns) - ordering
        stable = [name for name in shared if not main.frame[name].dtype.is_nested()]
        if not np.array_equal(main.queries, other.queries) or not all(
            _alike(main.frame[name], other.frame[name]) for name in stable
        ):
            raise InputError(
                "with no item column, the baseline must hold the same rows in the same order, "
                "and differ only in score or rank; or name the item column with --item"
            )


def _alike(first: pl.Series, second: pl.Series) -> bool:
    both = _stack([first, second])
    return both[: len(first)].equals(both[len(first) :])
