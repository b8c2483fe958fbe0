"""Reading the attributes of users and items, in every form that the API takes, as `Entities`.

An attribute such as `user_group=` or `provider=` can be given in three ways:

- by name, as a column of the interactions or of a side table (`users=`, `items=`);
- by id, as a mapping, a pandas Series, or a frame or file with a column of ids;
- by position, as an array with a value for each row of the interactions, or else for each id.
"""

import os
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeVar, Union

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series

from evenrank.data.categories import Categories
from evenrank.data.columns import find_column, lookup_column, named_column, plain_name
from evenrank.data.entities import Entities, EntityKind, find_side_key, side_key
from evenrank.data.fields import column_listing
from evenrank.data.frames import TableLike, is_column, is_frame, to_polars, to_series
from evenrank.data.groups import UNKNOWN, Groups, group_columns, groups_named_in, tuple_columns
from evenrank.data.id_spelling import check_spelt_alike
from evenrank.data.ids import encode_ids, lookup_ids
from evenrank.data.readers.movielens import is_movielens, read_movielens
from evenrank.data.readers.sources import is_path, recbole_sides
from evenrank.data.readers.tables import read_table
from evenrank.data.roles import ROLE_BY_NAME
from evenrank.errors import InputError, listing, note, option

if TYPE_CHECKING:
    import pandas as pd

# What a user may pass as an attribute of users or items; see the module's docstring.
AttributeLike: TypeAlias = Union[
    TableLike, Mapping[Hashable, object], Sequence[object], np.ndarray, pl.Series, "pd.Series"
]
# A longer list of text is taken for values, and not for the names of columns to cross.
_MOST_CROSSED = 8
# A filter is taken to keep at least one of this many rows.
_SPARSEST = 20
# What pandas and Polars call a column of row numbers, as `plain_name` gives it.
_ROW_NUMBERS = ("", "index", "idx", "level0", "unnamed0", "row", "rownr", "rownumber")
_Given = TypeVar("_Given")


def side_source(given: _Given | None, main: object, kind: EntityKind) -> _Given | Path | None:
    """The side table that was `given`, or else the one that comes with the `main` source.

    MovieLens folders and RecBole's `.inter` files bring their own tables of users and items.
    """
    if given is not None or not is_path(main):
        return given
    return Path(main) if is_movielens(main) else recbole_sides(main).get(kind)


def read_side(
    source: TableLike | None,
    kind: EntityKind,
    encoding: str | None = None,
    *ids: str | None,
    attributes: Iterable[object] = (),
    converted: set[str] | None = None,
) -> pl.DataFrame | None:
    """Read a side table of users or items. A MovieLens or RecBole data set gives its own.

    The columns `ids` hold ids, and so are never parsed as numbers. Those `attributes` that are
    dotted names of fields, or lists of such, become columns. `converted` is as for `read_table`.
    """
    if source is None:
        return None
    if is_path(source) and is_movielens(source):
        return read_movielens(source, f"{kind}s", encoding)
    if beside := recbole_sides(source):
        source = beside.get(kind)
    if source is None:
        return None
    fields = names_in(attributes)
    return read_table(
        source, encoding=encoding, ids=[*ids, "id"], fields=fields, converted=converted
    )


def names_in(attributes: Iterable[object]) -> list[str]:
    """The columns that these arguments name. An argument that holds values names none."""
    return [name for given in attributes for name in column_names(given, (), n_rows=0)]


def check_counted_from_zero(
    side: pl.DataFrame | None, kind: EntityKind, size: int, key: str | None = None
) -> None:
    """Refuse a side table that numbers a matrix's `size` users or items from 1.

    Matrix Market writes positions from 1, and a table that follows it would be off by one.
    `key` is the user's name for the column of ids.
    """
    if side is None or (column := find_side_key(side, kind, key or kind)) is None:
        return
    first, beyond = lookup_ids(side[column], pl.Series([0, size]))
    if first < 0 <= beyond:
        raise InputError(
            f"the matrix's {kind}s are numbered from 0 to {size - 1}, but the table of {kind}s "
            f"has {size} and no 0; number it from 0"
        )


def column_names(given: object, columns: Collection[str], n_rows: int) -> list[str]:
    """The columns that `given` names, or none if it holds values.

    A list with a text for each of the `n_rows` holds values, unless they are all `columns`.
    """
    if isinstance(given, str):
        return [given]
    if not isinstance(given, list | tuple) or not all(isinstance(name, str) for name in given):
        return []
    if len(given) == n_rows:
        return list(given) if set(given) <= set(columns) else []
    return list(dict.fromkeys(given)) if len(given) <= _MOST_CROSSED else []


@dataclass(frozen=True)
class EntityReader:
    """Reads attributes for the users, or for the items, of a recommender's data.

    Attributes:
        kind: Whether they are users or items.
        ids: Their distinct ids, under the name of the data's column of ids.
        side: Their side table, if there is one.
        interactions: The table of interactions, while it is at hand. Named columns are then read
            from it, so it must have been joined with the side tables.
        codes: [row of `interactions`], the position of the row's user or item in `ids`.
        index: The pandas index of the interactions, if they had one.
        is_matrix: Whether the ids are a matrix's positions. A pandas Series is then an array.
    """

    kind: EntityKind
    ids: pl.Series
    side: pl.DataFrame | None = None
    interactions: pl.DataFrame | None = None
    codes: np.ndarray | None = None
    index: "pd.Index | None" = None
    is_matrix: bool = False

    def read(self, given: AttributeLike | None, role: str) -> Entities | None:
        """The attribute that was `given` for a role such as "provider", or None if none was."""
        if given is None:
            return None
        if names := self._names(given):
            return self._from_columns(names)
        if self.is_by_id(given):
            return self._from_ids(given, role)
        return self._from_array(given, role)

    def groups(self, given: AttributeLike | None, min_groups: int = 2) -> Groups | None:
        """The group of each id, with a warning of those who have none. Columns are crossed."""
        if (entities := self.read(given, "group")) is None:
            return None
        groups = entities.groups(self.ids, min_groups)
        if unknown := np.count_nonzero(groups.codes == UNKNOWN):
            note(f"{unknown:,} of {len(self.ids):,} {self.kind}s have no group; kept as unknown")
        if self.interactions is None and not self.is_matrix:
            return groups
        # The join left out those with no interactions, and with them perhaps whole groups.
        names = self._names(given)
        return groups.with_absent(groups_named_in([self.side], names)) if names else groups

    def categories(self, given: AttributeLike | None) -> Categories | None:
        """The categories of each id."""
        entities = self.read(given, "category")
        return None if entities is None else entities.categories(self.ids)

    def single(self, given: AttributeLike | None, role: str) -> Entities | None:
        """An attribute of one column, such as providers. It may list further ids than `ids`."""
        if (entities := self.read(given, role)) is None:
            return None
        if len(entities.attributes) != 1:
            names = listing(column.name for column in entities.attributes)
            raise InputError(f"give one column as {option(role)}, not {names}")
        self._check_overlap(entities.ids, option(role))
        return entities

    def side_keys(self) -> pl.Series | None:
        """The side table's column of ids, if there is a side table."""
        if self.side is None:
            return None
        keys = self.side[side_key(self.side, self.kind, self.ids.name)]
        self._check_overlap(keys, f"the table of {self.kind}s")
        return keys

    def _names(self, given: object) -> list[str]:
        if self.interactions is not None:
            return column_names(given, self.interactions.columns, self.interactions.height)
        names = column_names(given, () if self.side is None else self.side.columns, len(self.ids))
        # Beside a matrix alone, a list of several texts can only be meant as an array.
        return [] if self.is_matrix and self.side is None and len(names) > 1 else names

    def _from_columns(self, names: list[str]) -> Entities:
        kind, table = self.kind, self.interactions
        if table is not None:
            found = dict.fromkeys(named_column(table, name) for name in names)
            return self._aligned([table[column] for column in found])
        side, keys = self.side, self.side_keys()
        if side is None or keys is None:
            if self.is_matrix:
                raise InputError(
                    f"a matrix has no column {names[0]!r}; give a table of {kind}s, numbered from "
                    f"0, with {option(kind + 's')}"
                )
            raise InputError(
                f"give the table that has the column {listing(names)} with {option(kind + 's')}"
            )
        columns = {}
        for name in names:
            if (column := lookup_column(side, name)) is None:
                raise InputError(
                    f"no column {name!r} in the table of {kind}s; found {column_listing(side)}"
                )
            columns[column] = side[column]
        entities = Entities.from_rows(kind, keys, list(columns.values()))
        if self.is_matrix:  # Joined as a table of interactions is, which leaves further ids out.
            return self._aligned(entities.values(entities.positions(self.ids)))
        return entities

    def is_by_id(self, given: AttributeLike) -> bool:
        """Whether the values carry their ids, and so do not follow the order of any rows."""
        if isinstance(given, Mapping | os.PathLike):
            return True
        if is_frame(given) and self._key(to_polars(given[:1])) is not None:
            return True
        if not self.is_matrix and (is_pandas_series(given) or is_pandas_dataframe(given)):
            # A column of the interactions themselves shares their index.
            return self.index is None or not given.index.equals(self.index)
        return False

    def _key(self, table: pl.DataFrame) -> str | None:
        """A table's column of ids: under a usual name, or that of the interactions' column."""
        return find_column(table, self.kind) or lookup_column(table, self.ids.name)

    def _from_ids(self, given: AttributeLike, role: str) -> Entities:
        kind = self.kind
        if isinstance(given, Mapping):
            return self._from_mapping(given, role)
        if is_pandas_series(given):
            column = to_series(given, str(given.name or role))
            return Entities.from_rows(kind, self._index_ids(given.index), [column])
        table = read_table(given, ids=[self.ids.name])
        if (key := self._key(table)) is not None:
            columns = [column for column in table if column.name != key]
            return Entities.from_rows(kind, table[key], columns)
        if is_pandas_dataframe(given) and given.index.name is not None:
            return Entities.from_rows(kind, self._index_ids(given.index), table.get_columns())
        raise InputError(f"the table of {kind}s has no {kind} column: {column_listing(table)}")

    def _from_mapping(self, given: Mapping[Hashable, object], role: str) -> Entities:
        kind = self.kind
        keys, values = to_series(list(given), kind), list(given.values())
        # An id may map to a tuple of groups or a list of categories, so only the keys can tell
        # this from a dict of columns.
        if values and all(map(is_column, values)) and lookup_ids(self.ids, keys).max() < 0:
            raise InputError(
                f"a dict must map each {kind}'s id to its group or categories, but its keys "
                f"({listing(given, 3)}) are not ids such as {listing(self.ids[:3])}. If it is "
                f"a dict of columns, give it as a frame with a column {kind!r}"
            )
        return Entities.from_rows(kind, keys, tuple_columns(values) or [to_series(values, role)])

    def _index_ids(self, index: "pd.Index") -> pl.Series:
        """A pandas index as ids. It is refused if its name and its integers may number rows."""
        kind, listed = self.kind, to_series(index, self.kind)
        name = plain_name(str(index.name or ""))
        is_unnamed = name in _ROW_NUMBERS and name != plain_name(self.ids.name)
        if is_unnamed and listed.dtype.is_integer() and self._may_number_rows(listed):
            raise InputError(
                f"the Series' index may hold row numbers, and not {kind} ids; index it by id, as "
                f"in frame.set_index({kind!r})[column]. If it does hold ids, say so with "
                f".rename_axis({kind!r})"
            )
        return listed

    def _may_number_rows(self, index: pl.Series) -> bool:
        """Whether these integers could be a frame's row numbers, even if sorted or filtered.

        Ids are told from those by being too far apart, or by covering the data's ids without
        being a count from 0.
        """
        numbers = index.to_numpy()
        if not len(numbers) or not 0 <= numbers.min() <= numbers.max() < _SPARSEST * len(numbers):
            return False
        if (lookup_ids(encode_ids(index)[1], self.ids) < 0).any():
            return True
        is_zero_an_id = lookup_ids(self.ids, pl.Series([0]))[0] >= 0
        return numbers.min() == 0 and (numbers.max() < len(numbers) or not is_zero_an_id)

    def _from_array(self, given: object, role: str) -> Entities:
        size = len(self.ids if self.codes is None else self.codes)
        if not is_column(given) or len(given) != size:
            what = "groups or categories" if role in ("group", "category") else option(role)
            each = self.kind if self.interactions is None else "row of the interactions"
            raise InputError(
                f"give the {self.kind}s' {what} by id, as a mapping, a pandas Series or a frame "
                f"with a column {self.kind!r}, or as an array of {size:,} values, one for each "
                f"{each}"
            )
        if ROLE_BY_NAME[role].several or is_frame(given):
            return self._aligned(group_columns(given))
        return self._aligned([to_series(given, role)])

    def _aligned(self, columns: list[pl.Series]) -> Entities:
        """From columns with a cell for each row of the interactions, or else for each id."""
        codes = np.arange(len(self.ids)) if self.codes is None else self.codes
        return Entities(self.kind, self.ids, codes, columns)

    def _check_overlap(self, keys: pl.Series, where: str) -> None:
        if (lookup_ids(self.ids, keys) < 0).all():
            raise InputError(
                f"no id in {where} ({listing(keys[:3])}, ...) matches one of the interactions' "
                f"{self.kind}s ({listing(self.ids[:3])}, ...)"
            )
        check_spelt_alike(self.ids, keys, where)
