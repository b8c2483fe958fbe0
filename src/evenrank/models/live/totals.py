"""The running totals: one array of cells, which grows as a stream brings new names."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from evenrank.kernels.live.totals import JUST_UNDER, SCALE_BINS, SCALES, UNSENT, WITHOUT_ID

# The axes of each table, in the order of the kernels' constants. A number is a fixed length.
TABLES: dict[str, tuple[str | int, str | int, str | int]] = {
    "traffic": (1, WITHOUT_ID + 1, 1),
    "crowding": (1, 1, "count"),
    "items": (1, 1, "item"),
    "offers": (1, 1, "provider"),
    "group_strain": ("scope", 2, "group"),
    "category_strain": ("scope", "category", "user_group"),
    "scales": (1, 2, SCALE_BINS),
    "scopes": ("scope", JUST_UNDER + 1, 1),
    "groups": ("scope", 3, "group"),
    "users": ("scope", 1, "user_group"),
    "offered": (1, 1, "category"),
    "shown": ("scope", "category", "user_group"),
    "providers": ("scope", 1, "provider"),
}
FADING = tuple(TABLES)[SCALES:]


class Extent(NamedTuple):
    """The length of each axis that grows. `count` is for the rows of one provider in a list."""

    scope: int = 1
    group: int = 0
    user_group: int = 0
    category: int = 0
    provider: int = 0
    item: int = 0
    count: int = 1  # type: ignore[assignment]

    def shape(self, table: str) -> tuple[int, ...]:
        return tuple(own if isinstance(own, int) else getattr(self, own) for own in TABLES[table])

    @property
    def tallies(self) -> int:
        by_scope = self.group + self.category * self.user_group + self.provider
        return self.scope * by_scope + self.item


class Totals:
    """`cells` and `layout` are as in `kernels.live.totals`, with `room` for more names."""

    def __init__(self) -> None:
        self.era = np.zeros(1, np.int64)
        self._lay_out(Extent())

    def _lay_out(self, room: Extent) -> None:
        shapes = [room.shape(table) for table in TABLES]
        firsts = np.cumsum([0, *map(math.prod, shapes)])
        strides = [(kinds * names, names) for _, kinds, names in shapes]
        self.cells = np.zeros((UNSENT + 1, firsts[-1]))
        self.room, self.layout = room, np.column_stack([firsts[:-1], strides]).astype(np.int64)

    def table(self, name: str, extent: Extent | None = None) -> np.ndarray:
        """A view of [plane, scope, kind, name]."""
        shape, first = self.room.shape(name), self.layout[list(TABLES).index(name), 0]
        whole = self.cells[:, first : first + math.prod(shape)].reshape(len(self.cells), *shape)
        return whole[:, *map(slice, (extent or self.room).shape(name))]

    def make_room(self, extent: Extent) -> None:
        if all(needed <= room for needed, room in zip(extent, self.room, strict=True)):
            return
        old, tables = self.room, {name: self.table(name) for name in TABLES}
        pairs = zip(extent, old, strict=True)
        self._lay_out(
            Extent(*(own if new <= own else max(new, own * 3 // 2) for new, own in pairs))
        )
        for name, table in tables.items():
            self.table(name, old)[:] = table

    def summed(self, extent: Extent) -> dict[str, np.ndarray]:
        """A copy of each table, as far as this process knows it."""
        return {name: self.table(name, extent).sum(axis=0) for name in TABLES}

    def restore(self, tables: Mapping[str, np.ndarray], extent: Extent, era: int) -> None:
        self.make_room(extent)
        self.era[0] = era
        for name, table in tables.items():
            self.table(name, extent)[UNSENT] = table
