"""Groups and categories of the users or the items of a table of interactions."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import pyarrow.compute as pc
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series

from evenrank.data.categories import Categories, encode_categories
from evenrank.data.columns import find_column, lookup_column, named_column
from evenrank.data.frames import is_column, is_frame, take_or_null, to_polars, to_series
from evenrank.data.groups import UNKNOWN, Groups, encode_groups, groups_per_owner, tuple_columns
from evenrank.data.ids import as_text, encode_ids, lookup_ids
from evenrank.data.readers.tables import read_table
from evenrank.errors import InputError, listing, note, option

# A longer list of text holds values, not the names of columns.
_MOST_CROSSED = 8


@dataclass(frozen=True)
class IdColumn:
    """The distinct `ids` of one `role`, and the `table` in whose rows `codes` finds them.

    A value for each owner can be given as the name of a column of the table; by id, in a mapping,
    a pandas Series or a table; or as an array with an entry for each row of the table. Without a
    table, an array has an entry for each id. `index` is the table's pandas index, if it had one.
    `positional` ids are those of a matrix, and then a pandas Series is read as an array.
    """

    role: str
    ids: pl.Series
    table: pl.DataFrame | None = None
    codes: np.ndarray | None = None
    index: Any = None
    positional: bool = False

    @staticmethod
    def column_names(given: Any, columns: Sequence[str], n_rows: int) -> list[str]:
        """The columns that `given` names, if that is what it does."""
        if isinstance(given, str):
            return [given]
        if not isinstance(given, list | tuple) or not all(isinstance(n, str) for n in given):
            return []
        if len(given) == n_rows:
            return list(given) if set(given) <= set(columns) else []
        return list(dict.fromkeys(given)) if len(given) <= _MOST_CROSSED else []

    def groups(self, given: Any, *, min_groups: int = 2) -> Groups | None:
        """The group of each id. Several columns are crossed."""
        if given is None:
            return None
        if self._is_by_id(given):
            groups = self.groups_by_id(given, min_groups)
        else:
            values, owners = self._values_and_owners(given)
            stated = encode_groups(values, min_groups=min_groups)
            groups = groups_per_owner(stated, owners, self.ids, self.role)
        if unknown := np.count_nonzero(groups.codes == UNKNOWN):
            note(f"{unknown:,} of {len(self.ids):,} {self.role}s have no group; kept as unknown")
        return groups

    def categories(self, given: Any) -> Categories | None:
        """The categories of each id: all that any of its rows give."""
        if given is None or isinstance(given, Categories):
            return given
        values: Any
        if self._is_by_id(given):
            listed, values = self._ids_and_values(given)
            owners = lookup_ids(self.ids, listed)
        else:
            values, owners = self._values_and_owners(given)
        if is_frame(values):
            if values.shape[1] != 1:
                raise InputError(f"give one column of categories, not {listing(values.columns)}")
            values = to_polars(values).to_series()
        cells = encode_categories(values)
        kinds = len(cells.membership)
        pairs = np.unique((owners.astype(np.int64) * kinds + cells.codes)[owners >= 0])
        bits = np.packbits(cells.membership, axis=1)
        merged = np.zeros((len(self.ids), bits.shape[1]), np.uint8)
        np.bitwise_or.at(merged, pairs // kinds, bits[pairs % kinds])
        if not merged.any():
            raise InputError(
                f"found no category for any {self.role}, such as {listing(self.ids[:3])}"
            )
        distinct, codes = np.unique(merged, axis=0, return_inverse=True)
        membership = np.unpackbits(distinct, axis=1, count=len(cells.names)).astype(bool)
        return Categories(codes.astype(np.int32), membership, cells.names)

    def stated(self, given: Any, name: str) -> tuple[pl.Series, pl.Series]:
        """The distinct ids that `given` lists, among its own or not, and the one value of each."""
        if self._is_by_id(given):
            listed, values = self._ids_and_values(given, name)
        else:
            cells, owners = self._values_and_owners(given, option(name))
            listed = self.ids.gather(owners)
            values = to_polars(cells) if is_frame(cells) else pl.DataFrame([to_series(cells, name)])
        if values.width != 1:
            raise InputError(f"give one column as {option(name)}, not {listing(values.columns)}")
        column, (codes, ids) = values.to_series(), encode_ids(listed)
        column, text = column.alias(column.name or name), as_text(column)
        kinds = np.asarray(text.fill_null("").dictionary_encode().indices)
        rows = np.flatnonzero(np.asarray(pc.utf8_length(text).fill_null(0)))
        row_of = np.full(len(ids), -1)
        row_of[codes[rows]] = rows
        if len(torn := rows[kinds[rows] != kinds[row_of[codes[rows]]]]):
            both = listing(column.gather([torn[0], row_of[codes[torn[0]]]]))
            owner = listed[int(torn[0])]
            raise InputError(f"{self.role} {owner!r} has more than one {column.name!r}: {both}")
        return ids, take_or_null(column, row_of)

    def _key(self, table: pl.DataFrame) -> str | None:
        """The column of ids, under a usual name or the interactions' own."""
        return find_column(table, self.role) or lookup_column(table, self.ids.name)

    def _is_by_id(self, given: Any) -> bool:
        if isinstance(given, Mapping | os.PathLike):
            return True
        if is_frame(given) and self._key(to_polars(given[:1])) is not None:
            return True
        if self.positional or not (is_pandas_series(given) or is_pandas_dataframe(given)):
            return False
        # A column of the interactions themselves shares their index.
        return self.index is None or not given.index.equals(self.index)

    def groups_by_id(self, given: Any, min_groups: int) -> Groups:
        """`groups` for a form that is by id, with no note of those who have none."""
        listed, values = self._ids_and_values(given)
        codes, distinct = encode_ids(listed)
        by_row = encode_groups(values, min_groups=min_groups)
        stated = groups_per_owner(by_row, codes, distinct, self.role)
        groups = stated.take(lookup_ids(distinct, self.ids)).without_empty()
        examples = f"ids such as {listing(self.ids[:3])}; listed: {listing(distinct[:3])}"
        groups.check_enough(min_groups, f"the data's {self.role}s ({examples})")
        return groups.with_absent(stated.names)

    def _ids_and_values(self, given: Any, name: str = "group") -> tuple[pl.Series, pl.DataFrame]:
        role = self.role
        if isinstance(given, Mapping):
            listed, values = to_series(list(given), role), list(given.values())
            # An id may map to a tuple of groups or a list of categories, so the keys decide.
            if values and all(map(is_column, values)) and lookup_ids(self.ids, listed).max() < 0:
                raise InputError(
                    f"a dict must map each {role}'s id to its group or categories, but its keys "
                    f"({listing(given, 3)}) are not ids such as {listing(self.ids[:3])}. If it is "
                    f"a dict of columns, give it as a frame with a column {role!r}"
                )
            columns = tuple_columns(values) or [to_series(values, name)]
            return listed, pl.DataFrame(columns)
        if is_pandas_series(given):
            return self._index_ids(given.index), pl.DataFrame([to_series(given)])
        table = read_table(given, ids=[self.ids.name])
        key = self._key(table)
        if key is not None:
            return table[key], pl.DataFrame([column for column in table if column.name != key])
        if is_pandas_dataframe(given) and given.index.name is not None:
            return self._index_ids(given.index), table
        raise InputError(f"the table of {role}s has no {role} column: {listing(table.columns)}")

    def _index_ids(self, index: Any) -> pl.Series:
        """A pandas index as ids, unless it seems only to number a frame's rows."""
        role, listed = self.role, to_series(index, self.role)
        if index.name is not None or not listed.dtype.is_integer():
            return listed
        advice = f"index it by id, as in frame.set_index({role!r})[column]"
        # A column of the frame that the interactions were cut from.
        mistaken = self.table is not None and len(listed) >= self.table.height > len(self.ids)
        counts_rows = np.array_equal(listed.to_numpy(), np.arange(len(listed)))
        if counts_rows and lookup_ids(self.ids, listed[:1]).min(initial=0) < 0:
            mistaken |= bool((lookup_ids(listed, self.ids) < 0).any())
            if not mistaken:
                note(
                    f"took the Series' index, 0, 1, 2, ..., for {role} ids; if it is not, {advice}"
                )
        if mistaken:
            raise InputError(
                f"the Series' index seems to hold row numbers, not {role} ids; {advice}. "
                f"If it does hold ids, say so with .rename_axis({role!r})"
            )
        return listed

    def _values_and_owners(
        self, given: Any, what: str = "groups or categories"
    ) -> tuple[Any, np.ndarray]:
        owners = np.arange(len(self.ids)) if self.codes is None else self.codes
        if self.table is not None and (
            names := self.column_names(given, self.table.columns, self.table.height)
        ):
            columns = dict.fromkeys(named_column(self.table, name) for name in names)
            return pl.DataFrame([self.table[column] for column in columns]), owners
        if isinstance(given, str) or not hasattr(given, "__len__") or len(given) != len(owners):
            each = self.role if self.table is None else "row of the interactions"
            raise InputError(
                f"give the {self.role}s' {what} by id, as a mapping, a pandas Series "
                f"or a frame with a column {self.role!r}, or as an array of {len(owners):,} "
                f"values, one for each {each}"
            )
        return given, owners
