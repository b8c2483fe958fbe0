"""What updates have said of items, which no table of items or model undoes."""

import time
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple, Self

# In place of a column's name, for the statement that an item is removed or is not.
REMOVED = ""
_SPARE_ENTRIES = 1000

# For REMOVED a flag, for the column of providers their ids, and for any other column its cell.
Value = bool | tuple[str, ...] | str


class Statement(NamedTuple):
    """One cell of an update. `item` is an `id_key`, and `stamp` the time in microseconds.

    A statement from a saved file has the stamp 0, so that any in a store outranks it.
    """

    item: str
    column: str
    stamp: int
    value: Value

    @property
    def precedence(self) -> tuple[int, str]:
        """A sort key that is highest for the statement that holds."""
        return self.stamp, repr(self.value)


class UpdateLog:
    """The latest statement about each item and column. Capacities are kept apart, with the stock.

    Every call to a live model may copy its catalogue, so a copy of this shares the entries, which
    are only ever appended. `statements` still gives what held when it was made.

    Attributes:
        unshared: The statements that other replicas have not been told of. None if there are none.
    """

    def __init__(self, statements: Iterable[Statement] = ()) -> None:
        self._latest: dict[tuple[str, str], Statement] = {}
        self._entries: list[Statement] = []
        self._length = 0
        self.unshared: list[Statement] | None = None
        self.record(list(statements))

    def __bool__(self) -> bool:
        return self._length > 0

    def __contains__(self, subject: tuple[str, str | None]) -> bool:
        """Whether something has been said of this item and column."""
        return subject in self._latest

    def statements(self) -> list[Statement]:
        """Those that hold."""
        return list({entry[:2]: entry for entry in self._entries[: self._length]}.values())

    def resumed(self) -> Self:
        """A copy that shares nothing, and that no store knows."""
        return type(self)(entry._replace(stamp=0) for entry in self.statements())

    def removed_at(self, item: str) -> int:
        """The stamp of the statement that an item is removed or is not, or 0 if there is none."""
        statement = self._latest.get((item, REMOVED))
        return statement.stamp if statement else 0

    def without(self, items: Container[str]) -> Self:
        """A copy that has nothing about these items."""
        twin = type(self)()
        twin._latest = {on: entry for on, entry in self._latest.items() if on[0] not in items}
        twin._entries, twin._length = list(twin._latest.values()), len(twin._latest)
        twin.unshared = self.unshared
        return twin

    def stamped(self, cells: Iterable[tuple[str, str, Value]]) -> list[Statement]:
        """Statements of these items, columns and values, each later than any that is known."""
        now, statements = time.time_ns() // 1000, []
        for item, column, value in cells:
            known = self._latest.get((item, column))
            stamp = max(now, known.stamp + 1) if known else now
            statements.append(Statement(item, column, stamp, value))
        return statements

    def is_news(self, statement: Statement) -> bool:
        """Whether it outranks what is known."""
        known = self._latest.get(statement[:2])
        return known is None or statement.precedence > known.precedence

    def record(self, statements: list[Statement]) -> None:
        """Let these replace the earlier ones."""
        self._latest |= {statement[:2]: statement for statement in statements}
        self._entries += statements
        if len(self._entries) > 2 * len(self._latest) + _SPARE_ENTRIES:
            self._entries = list(self._latest.values())
        self._length = len(self._entries)


def looked_up_cells(statements: Iterable[Statement]) -> dict[str, dict[str, str]]:
    """What these statements give lists to look up, as `SideTables.take_item_cells` takes it."""
    cells: dict[str, dict[str, str]] = {}
    for item, column, _, value in statements:
        stated = cells.setdefault(item, {})
        if isinstance(value, tuple):  # Of an item with several providers, a list has to name one.
            stated[column] = value[0] if len(value) == 1 else ""
        elif isinstance(value, str):
            stated[column] = value
    return cells


def groups_on_offer(
    statements: Sequence[Statement], columns: Sequence[str]
) -> list[tuple[str, ...]]:
    """The groups, by their parts in `columns`, that these give to items which are not removed."""
    if not columns:
        return []
    removed = {statement.item for statement in statements if statement.value is True}
    rows = (row for item, row in looked_up_cells(statements).items() if item not in removed)
    groups = {tuple(row.get(name, "") for name in columns) for row in rows}
    return sorted(filter(all, groups))
