"""The cells of pairs that were added to a user's table, and the output that holds them."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from evenrank.data.candidate_table import CandidateTable, with_ranks
from evenrank.data.columns import lookup_column, usual_columns
from evenrank.data.entities import Entities, side_key
from evenrank.data.frames import Frame
from evenrank.data.ids import as_text, distinct_values, extend_ids, stack_ids
from evenrank.data.reread_output import ADDED
from evenrank.data.runs import is_constant_within
from evenrank.data.scores import turned
from evenrank.data.showings import signs_of_visits
from evenrank.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


class AddedRows:
    """Makes rows for (list, item) pairs that a table lacks. It needs a table of items.

    Attributes:
        item_ids: The table's items under their own codes, and then the others that are listed.
    """

    def __init__(self, table: CandidateTable) -> None:
        assert table.item_ids is not None and table.reader.items is not None
        self.table, self._main, self._roles = table, table.reader.main, table.roles
        listed = table.reader.items
        self._item_key = side_key(listed, "item", table.item_ids.name)
        table_ids, keys = table.item_ids, listed[self._item_key]
        if table_ids.dtype.is_integer() and keys.dtype.is_integer():
            # A type that was narrowed to fit the candidates may not hold the other ids.
            is_narrow = keys.cast(table_ids.dtype, strict=False).null_count() > keys.null_count()
            table_ids = (
                table_ids.cast(pl.Int64)
                if is_narrow and table_ids.dtype != pl.UInt64
                else table_ids
            )
        self.item_ids = extend_ids(table_ids, keys)
        self._first_rows = np.zeros(table.candidates.n_queries, np.int64)
        self._first_rows[table.candidates.queries[::-1]] = table.rows[::-1]

    def of_items(self, items: pl.DataFrame, name: str) -> pl.Series | None:
        """Each item's cell in a column of a table of items, or None if it has no such column."""
        if (column := lookup_column(items, name)) is None:
            return None
        entities = Entities.from_rows("item", items[self._item_key], [items[column]])
        return entities.values(entities.positions(self.item_ids))[0]

    def cells(self, lists: np.ndarray, items: np.ndarray, scores: np.ndarray) -> pl.DataFrame:
        """The pairs' rows, with those of the table's columns that are known for them."""
        found = {name: self._main[name].gather(self._first_rows[lists]) for name in self.of_lists}
        found |= {name: cells.gather(items) for name, cells in self.of_each_item.items()}
        found[str(self._roles.item)] = self.item_ids.gather(items)
        found[str(self._roles.score)] = pl.Series(turned(scores, self._roles.lower_is_better))
        return pl.DataFrame([_fitted(cells, self._main[name]) for name, cells in found.items()])

    def ranked(self, rows: np.ndarray, ranks: np.ndarray, added: pl.DataFrame) -> Frame:
        """As `CandidateTable.ranked`, with a column that marks the added rows.

        Those are the `rows` beyond the table's own, and `added` has their `cells`.
        """
        table, is_added = self.table, rows >= len(self.table.rows)
        names = table.names_beside_rank()
        kept = with_ranks(table.source, table.rows[rows[~is_added]], ranks[~is_added], names)
        places = np.argsort(np.argsort(is_added, kind="stable"))
        cells = {
            new: added.get_column(str(old), default=pl.Series([None] * added.height))
            for old, new in names.items()
            if old != ADDED
        }
        if isinstance(kept, pl.DataFrame):
            columns = [_stacked(kept[name], cells[name]).gather(places) for name in cells]
            return pl.DataFrame([*columns, pl.Series(ADDED, is_added), pl.Series("rank", ranks)])
        stacked = {name: _stacked_pandas(kept[name], cells[name]).take(places) for name in cells}
        frame = type(kept)({name: each.reset_index(drop=True) for name, each in stacked.items()})
        return frame.assign(**{ADDED: is_added, "rank": ranks})

    @cached_property
    def of_lists(self) -> list[str]:
        """The table's columns that describe a list, and so hold for any row that it gains."""
        roles, main, users = self._roles, self._main, self.table.reader.users
        lists = self.table.candidates
        assert lists.items is not None

        def goes_by(name: str, owners: np.ndarray) -> bool:
            return is_constant_within(distinct_values(main[name])[0][self.table.rows], owners)

        named = self._sources([str(roles.query), *roles.user_group])
        maybe = [
            *usual_columns(main, "user"),
            *self._sources(filter(None, [roles.user, *roles.by])),
        ]
        # With these left empty, a list would be read back as two visits.
        visits, times = signs_of_visits(main, roles)
        listed = self.table.reader.saved_sides["item"]
        maybe += [name for name in visits + times if not lookup_column(listed, name)]
        # One that goes by item too may be the items', however constant it happens to be in a list.
        others = self._sources([*roles.sql_columns, *([] if users is None else users.columns)])
        if len(lists) > lists.n_queries:  # In lists of one row, any column is constant.
            maybe += [name for name in others if not goes_by(name, lists.items)]
        return list(dict.fromkeys(named + [name for name in maybe if goes_by(name, lists.queries)]))

    @cached_property
    def of_each_item(self) -> dict[str, pl.Series]:
        """Each item's cell, for those of the table's columns that repeat the table of items."""
        roles, saved = self._roles, self.table.reader.saved_sides["item"]
        named = self.table.reader.roles
        needed = self._sources(named.attributes)
        found = {}
        for name in self._main.columns:
            if name in (*self.of_lists, roles.item, roles.score, roles.rank):
                continue
            with suppress(*(() if name in needed else (InputError,))):
                cells = self.of_items(saved, name)
                if cells is not None and (name in needed or self._repeats(name, cells)):
                    found[name] = cells
        return found

    def _repeats(self, name: str, by_item: pl.Series) -> bool:
        """Whether a column has its items' cells. A label or one user's own price does not."""
        column = self._main[name].gather(self.table.rows)
        listed = _fitted(by_item, column).gather(np.asarray(self.table.candidates.items))
        is_stated = column.is_not_null()
        column, listed = column.filter(is_stated), listed.filter(is_stated)
        if column.dtype.is_nested() or column.dtype == pl.Object:
            return column.equals(listed)
        return bool(len(column)) and as_text(column).equals(as_text(listed))

    def _sources(self, names: Iterable[str]) -> list[str]:
        """The table's own columns among these, and among those that they are derived from."""
        found = (lookup_column(self._main, name) for name in self._roles.sources_of(names))
        return [name for name in found if name]


def _fitted(cells: pl.Series, column: pl.Series) -> pl.Series:
    """The cells under the column's name, and with its type if that can hold them."""
    cells = cells.alias(column.name)
    with suppress(pl.exceptions.PolarsError, InputError):
        cast = cells.cast(column.dtype)
        is_rounded = cells.dtype.is_float() and not column.dtype.is_integer()
        if is_rounded or cells.dtype == column.dtype or as_text(cast).equals(as_text(cells)):
            return cast
    return cells


def _stacked(column: pl.Series, added: pl.Series) -> pl.Series:
    """A column's own cells and then the added ones, in its own type if they allow."""
    if added.null_count() == len(added):
        return column.extend_constant(None, len(added))
    if (added := _fitted(added, column)).dtype == column.dtype:
        return column.clone().append(added)
    if column.dtype.is_numeric() and added.dtype.is_numeric():
        wider = pl.Float64 if column.dtype.is_float() or added.dtype.is_float() else pl.Int64
        return column.cast(wider).append(added.cast(wider))
    return stack_ids([column, added])


def _stacked_pandas(column: "pd.Series", added: pl.Series) -> "pd.Series":
    """As `_stacked`. Categories grow, and integers and flags get the type that can be empty."""
    import pandas as pd

    if not len(added):
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        values = pd.Index(added.drop_nulls().unique(maintain_order=True).to_list())
        column = column.cat.add_categories(values[~values.isin(column.cat.categories)])
    elif isinstance(column.dtype, np.dtype) and column.dtype.kind in "iub" and added.null_count():
        column = column.convert_dtypes()
    try:
        cells = pd.Series(added.to_list(), dtype=column.dtype)
    except (TypeError, ValueError, OverflowError):
        cells = pd.Series(added.to_list())
    return pd.concat([column, cells])
