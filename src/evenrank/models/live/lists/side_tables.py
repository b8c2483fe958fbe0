"""A live model's side tables, in which a list's attributes are looked up by id.

A table is indexed once, when it is first needed. After that, a look-up or a change of some items
takes time in proportion to those alone. A capacity is found blank, as the catalogue has it.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from enum import Enum

import numpy as np
import polars as pl
import pyarrow.compute as pc

from evenrank.data.candidate_table import TableReader
from evenrank.data.categories import category_text
from evenrank.data.columns import lookup_column
from evenrank.data.entities import EntityKind, side_key
from evenrank.data.groups import UNKNOWN
from evenrank.data.ids import as_list_of_text, as_text, distinct_text, encode_ids
from evenrank.data.names import name_key
from evenrank.data.roles import Roles
from evenrank.errors import InputError
from evenrank.models.live.id_names import IdNames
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
        self._indexes: dict[str, tuple[IdNames, np.ndarray]] = {}
        self._cells: dict[tuple[str, str], np.ndarray] = {}

    def has(self, name: str) -> bool:
        """Whether an attribute can be looked up here."""
        return name in self.changes or lookup_column(self.frame, name) is not None

    def key(self, main_key: str) -> str:
        """The column of ids that matches a list's column `main_key`."""
        return side_key(self.frame, self.kind, main_key)

    def look_up(self, key: str, names: Iterable[str], ids: list[str]) -> dict[str, list[Found]]:
        """By attribute, the cell of each of `ids`, which are `id_key`s of the column `key`."""
        codes, columns = self.index(key)[0].find(ids), {}
        for name in names:
            found, changes = self._by_code(key, name)[codes].tolist(), self.changes.get(name)
            columns[name] = list(map(changes.get, ids, found)) if changes else found
        return columns

    def prepare(self, key: str, names: Iterable[str]) -> None:
        """Index these attributes now, so that no list has to wait for it."""
        for name in names:
            self._by_code(key, name)

    def refuse_ambiguous(self, key: str, name: str) -> None:
        """Refuse the table if it gives some id several values of an attribute."""
        if (is_ambiguous := self._by_code(key, name) == NoCell.AMBIGUOUS).any():
            listed = self.index(key)[0].names[int(is_ambiguous.argmax())]
            raise InputError(f"{self.kind} {listed!r} has more than one {name!r}")

    def change(self, key: str, cells: ItemCells, names: Sequence[str]) -> None:
        """Take these cells of the attributes `names`. A new id is blank in those that it lacks."""
        are_new = (self.index(key)[0].find(list(cells)) == UNKNOWN).tolist()
        for name in names:
            changes = self.changes.setdefault(name, {})
            for (item, stated), is_new in zip(cells.items(), are_new, strict=True):
                if name in stated:
                    changes[item] = stated[name]
                elif is_new:
                    changes.setdefault(item, None)

    def forget(self, ids: Collection[str]) -> None:
        """Drop the cells that have been stated for these ids."""
        for changes in self.changes.values():
            for key in changes.keys() & ids:
                del changes[key]

    def index(self, key: str) -> tuple[IdNames, np.ndarray]:
        """The ids in a column, and each row's code among them. A missing id is refused."""
        if key not in self._indexes:
            if (column := self.frame[key]).has_nulls():
                encode_ids(column)  # This raises the usual error.
            ids = IdNames(f"{self.kind}s", len(column))
            self._indexes[key] = ids, ids.column_codes(column)
        return self._indexes[key]

    def _by_code(self, key: str, name: str) -> np.ndarray:
        """The attribute of each id, and then UNLISTED. A blank defers to the id's other rows."""
        if (cells := self._cells.get((key, name))) is not None:
            return cells
        ids, codes = self.index(key)
        cells = np.full(len(ids) + 1, None, object)
        if column := name != self._roles.capacity and lookup_column(self.frame, name):
            rows, texts = _texts(self.frame[column], name, self._roles)
            is_stated = np.array(list(map(bool, texts)), bool)[rows] & (codes != UNKNOWN)
            codes, rows = codes[is_stated], rows[is_stated]
            last = np.zeros(len(cells), int)
            last[codes] = rows
            cells[codes] = texts[last[codes]]
            meaning = id_key if name == self._roles.provider else name_key
            for row in np.flatnonzero(last[codes] != rows).tolist():
                if meaning(texts[rows[row]]) != meaning(texts[last[codes[row]]]):
                    cells[codes[row]] = NoCell.AMBIGUOUS
        cells[UNKNOWN] = NoCell.UNLISTED
        self._cells[key, name] = cells
        return cells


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

    def item_cells(self, rows: pl.DataFrame) -> dict[str, dict[str, str]]:
        """What some rows of a table of items state, once derived. Changes nothing."""
        roles = self._roles
        derived = TableReader(roles, items=rows, reads_requests=True).items
        assert derived is not None
        table = SideTable("item", derived, roles)
        key = table.key(roles.item or "item")
        items = list(dict.fromkeys(id_keys(derived[key])))
        cells: dict[str, dict[str, str]] = {item: {} for item in items}
        for name, found in table.look_up(key, filter(table.has, looked_up(roles)), items).items():
            for item, cell in zip(items, found, strict=True):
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


def _texts(column: pl.Series, name: str, roles: Roles) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among a column's distinct cells, and those as an array of text."""
    if name == roles.category:
        column = category_text(column)
    if column.dtype.is_nested():
        raise InputError(f"column {column.name!r} of a side table must hold one name in each row")
    rows, texts = distinct_text(column)
    return rows, np.array(texts, object)
