"""A live model's side tables, in which a list's attributes are looked up by id.

A table is indexed once, when it is first needed. After that, a look-up or a change of some items
takes time in proportion to those alone. A capacity is found blank, as the catalogue has it.
"""

from collections.abc import Hashable, Mapping, Sequence
from enum import Enum
from itertools import repeat

import numpy as np
import polars as pl
import pyarrow.compute as pc

from evenrank.data.candidate_table import TableReader
from evenrank.data.categories import category_text
from evenrank.data.columns import lookup_column
from evenrank.data.entities import EntityKind, side_key
from evenrank.data.ids import as_list_of_text, as_text, encode_ids
from evenrank.data.names import name_key
from evenrank.data.roles import Roles
from evenrank.errors import InputError
from evenrank.models.live.names import id_key

# By the `id_key` of an item, the text of each attribute that is stated for it.
ItemCells = Mapping[str, Mapping[str, str]]


class NoCell(Enum):
    """Why a look-up found neither a value nor a blank."""

    UNLISTED = "the table lacks the id"
    AMBIGUOUS = "the id's rows state different values"


Found = str | NoCell | None


class SideTable:
    """One table of users or items.

    Attributes:
        frame: The table as it was given, with its derived columns.
        changes: By attribute and then by id, the cells that have been stated since.
    """

    def __init__(self, kind: EntityKind, frame: pl.DataFrame, roles: Roles) -> None:
        self.kind, self.frame, self._roles = kind, frame, roles
        self.changes: dict[str, dict[str, str | None]] = {}
        self._rows: dict[str, dict[str, int]] = {}
        self._cells: dict[tuple[str, str], list[Found]] = {}

    def has(self, name: str) -> bool:
        """Whether an attribute can be looked up here."""
        return name in self.changes or lookup_column(self.frame, name) is not None

    def key(self, main_key: str) -> str:
        """The column of ids that matches a list's column `main_key`."""
        return side_key(self.frame, self.kind, main_key)

    def look_up(self, key: str, name: str, ids: Sequence[str]) -> list[Found]:
        """The attribute `name` of each of `ids`, which are `id_key`s of the column `key`."""
        rows = map(self._rows_by_id(key).get, ids, repeat(-1))
        found = list(map(self.cells(key, name).__getitem__, rows))
        if changes := self.changes.get(name):
            return list(map(changes.get, ids, found))
        return found

    def cells(self, key: str, name: str) -> list[Found]:
        """Each row's attribute, and then UNLISTED. An id's last row speaks for all its rows."""
        if (cells := self._cells.get((key, name))) is None:
            rows, height = self._rows_by_id(key), self.frame.height
            column = name != self._roles.capacity and lookup_column(self.frame, name)
            cells = [
                *(_texts(self.frame[column], name, self._roles) if column else [None] * height)
            ]
            if len(rows) < height:
                self._merge_rows(cells, key, name)
            self._cells[key, name] = cells = [*cells, NoCell.UNLISTED]
        return cells

    def change(self, key: str, cells: ItemCells, names: Sequence[str]) -> None:
        """Take these cells of the attributes `names`. A new id is blank in those that it lacks."""
        rows = self._rows_by_id(key)
        for name in names:
            changes = self.changes.setdefault(name, {})
            for item, stated in cells.items():
                if name in stated:
                    changes[item] = stated[name]
                elif item not in rows:
                    changes.setdefault(item, None)

    def _rows_by_id(self, key: str) -> dict[str, int]:
        if key not in self._rows:
            ids = id_keys(self.frame[key])
            self._rows[key] = dict(zip(ids, range(len(ids)), strict=True))
        return self._rows[key]

    def _merge_rows(self, cells: list[Found], key: str, name: str) -> None:
        """Give each id's last row the value on which its rows agree. A blank defers to others."""
        meaning = id_key if name == self._roles.provider else name_key
        lasts = np.array(list(map(self._rows[key].get, id_keys(self.frame[key]))))
        for row in np.flatnonzero(lasts != np.arange(len(lasts)))[::-1].tolist():
            earlier, later = cells[row], cells[lasts[row]]
            if not later:
                cells[lasts[row]] = earlier
            elif earlier and isinstance(later, str) and meaning(later) != meaning(str(earlier)):
                cells[lasts[row]] = NoCell.AMBIGUOUS


class SideTables:
    """The tables of users and of items, either of which may be None.

    Attributes:
        saved: By kind, the tables before `derive`, as a `TableReader` takes them.
    """

    def __init__(self, roles: Roles) -> None:
        self._roles = roles
        self.saved: dict[EntityKind, pl.DataFrame] = {}
        self.users: SideTable | None = None
        self.items: SideTable | None = None

    @property
    def layout(self) -> Hashable:
        """Stays equal for as long as the same attributes are looked up in the same tables."""
        return self.users, self.items, tuple(self.items.changes) if self.items else ()

    def with_tables(self, reader: TableReader) -> "SideTables":
        """With the reader's tables. One that it shares with these keeps its index and changes."""
        sides, roles = SideTables(reader.roles), reader.roles
        sides.saved, sides.users, sides.items = dict(reader.saved_sides), self.users, self.items
        if sides.saved.get("user") is not self.saved.get("user"):
            sides.users = None if reader.users is None else SideTable("user", reader.users, roles)
        if sides.saved.get("item") is not self.saved.get("item"):
            sides.items = None if reader.items is None else SideTable("item", reader.items, roles)
        return sides

    def update_items(self, rows: pl.DataFrame) -> None:
        """Have later lists look up these rows of a table of items. A blank keeps what is known."""
        self.take_item_cells(self.item_cells(rows))

    def item_cells(self, rows: pl.DataFrame) -> dict[str, dict[str, str]]:
        """What some rows of a table of items state, once derived. Changes nothing."""
        roles = self._roles
        derived = TableReader(roles, items=rows, reads_requests=True).items
        assert derived is not None
        table = SideTable("item", derived, roles)
        key = table.key(roles.item or "item")
        items = list(dict.fromkeys(id_keys(derived[key])))
        cells: dict[str, dict[str, str]] = {item: {} for item in items}
        for name in filter(table.has, looked_up(roles)):
            for item, cell in zip(items, table.look_up(key, name, items), strict=True):
                if cell is NoCell.AMBIGUOUS and name != roles.provider:
                    raise InputError(
                        f"item {item!r} has more than one {name!r}",
                        public=f"an item has more than one {name!r}",
                    )
                if cell:  # Of an item with several providers, a list has to name one.
                    cells[item][name] = cell if isinstance(cell, str) else ""
        return cells

    def take_item_cells(self, cells: ItemCells) -> None:
        """Apply what `item_cells` gave, here or on another replica."""
        roles, table = self._roles, self._of_items()
        stated = {roles.capacity, *(name for row in cells.values() for name in row)}
        names = [name for name in roles.attributes if name in stated or table.has(name)]
        if cells and names:
            table.change(table.key(roles.item or "item"), cells, names)

    def _of_items(self) -> SideTable:
        """The table of items, which is empty if none was given."""
        if self.items is None:
            ids = pl.Series("id", [], pl.String)
            self.items = SideTable("item", ids.to_frame(), self._roles)
        return self.items


def looked_up(roles: Roles) -> list[str]:
    """The attributes that a list may leave to the side tables."""
    return [name for name in dict.fromkeys(roles.attributes) if name != roles.capacity]


def id_keys(ids: pl.Series) -> list[str]:
    """The `id_key` of each row's id. A missing id is refused."""
    texts = as_text(ids)
    if texts.null_count:
        encode_ids(ids)  # This raises the usual error.
    is_plain = pc.and_(pc.string_is_ascii(texts), pc.invert(pc.ascii_is_space(texts)))
    keys = as_list_of_text(ids)
    return keys if pc.all(is_plain).as_py() else list(map(id_key, keys))


def _texts(column: pl.Series, name: str, roles: Roles) -> list[str | None]:
    """A column's cells as text, in which equal ones are one object."""
    if name == roles.category:
        column = category_text(column)
    if column.dtype.is_nested():
        raise InputError(f"column {column.name!r} of a side table must hold one name in each row")
    encoded = as_text(column).dictionary_encode(null_encoding="encode")
    return np.array(encoded.dictionary.to_pylist(), object)[encoded.indices.to_numpy()].tolist()
