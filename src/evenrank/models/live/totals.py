"""The storage of the running totals: one flat array, re-laid as the stream brings new names.

The array holds all the `TABLES` one after another, so that the kernel takes a single argument.
Each table is [scope, kind, name], where scope 0 is all traffic and scope s + 1 is segment s.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from evenrank.kernels.live.totals import (
    DATED_SHORT,
    MOST_PAIRED,
    SCALE_BINS,
    SCALES,
    SHARED,
    TERMS,
    UNOWNED_SLOTS,
    UNSENT,
)

# One for each term of a ratio within lists, in the kernels' order.
PAIR_TABLES = (
    "pair_slots",
    "pair_exposure",
    "pair_slot_spread",
    "pair_exposure_spread",
    "pair_weight",
    "pair_squares",
)

# The axes of each table, in the order of the kernels' constants. A number is a fixed length.
# The tables' names are part of stored keys and of model files, so they cannot change.
TABLES: dict[str, tuple[str | int, str | int, str | int]] = {
    # Lists, slots wanted and filled, lists left short, candidates with no item id, and lists in
    # which rows of unknown provider could break the cap. Then those that "short" has counted.
    "traffic": (1, DATED_SHORT + 1, 1),
    # A histogram of lists, by the most rows that one provider has in them.
    "crowding": (1, 1, "crowding"),
    # Each provider's candidates that had no item id, and so count as one item each.
    "offers": (1, 1, "provider"),
    # How long a ratio has stayed broken without gaining ground: see `kernels.live.multipliers`.
    "group_strain": ("scope", 2, "group"),
    "category_strain": ("scope", "category", "user_group"),
    # A histogram of the lists' ranges of scores, which gives the unit of the offsets.
    "scales": (1, 2, SCALE_BINS),
    # Slots, exposure and candidates, the signs that lists were truncated, and the unknown's slots.
    "scopes": ("scope", UNOWNED_SLOTS + 1, 1),
    # Each group's slots, exposure and candidates.
    "groups": ("scope", 3, "group"),
    # Each user group's lists.
    "users": ("scope", 1, "user_group"),
    # Each category's candidates.
    "offered": (1, 1, "category"),
    # The slots of each category in the lists of each user group.
    "shown": ("scope", "category", "user_group"),
    # Each provider's slots.
    "providers": ("scope", 1, "provider"),
    # What the providers are due: see `dues`.
    "accrued": ("scope", 1, 1),
    "settled": ("scope", 1, "provider"),
    "passing": ("scope", 1, "provider"),
    # As "groups", for the top k by score. It and the next are counted only under a ratio.
    "plain": ("scope", 3, "group"),
    # The sums for a ratio within lists: see `kernels.live.by_group`.
    "against_rest": ("scope", 2 * TERMS, "group"),
    **dict.fromkeys(PAIR_TABLES, ("scope", "paired", "paired")),
    # Under a window and a capacity, the lists left short and their empty slots.
    "short": (1, 2, 1),
    # A recommender's slots in the lists for which "groups" has all that could have been shown.
    # The kernel knows neither this table nor the next.
    "eligible": (1, 1, 1),
    # The rows of unknown group whose item was looked at, and how many of those items were new.
    "blanks": (1, 2, 1),
}
# The tables in which, under a window, older lists count for less.
FADING = tuple(TABLES)[SCALES:]
# Under a window, a total below this counts as 0. It is about one row or list from a window ago.
TRACE = 1 / 3


class Extent(NamedTuple):
    """The length of each axis that can grow.

    `scope` is 1 + the number of segments. `crowding` is 1 + the longest list under a provider cap,
    and else 1. The others are the numbers of names seen.
    """

    scope: int = 1
    group: int = 0
    user_group: int = 0
    category: int = 0
    provider: int = 0
    item: int = 0
    crowding: int = 1

    @property
    def paired(self) -> int:
        """The number of groups, from the first, that are compared with each other within lists."""
        return min(self.group, MOST_PAIRED)

    def shape(self, table: str) -> tuple[int, ...]:
        """The [scope, kind, name] shape of one of the `TABLES`."""
        return tuple(
            axis if isinstance(axis, int) else getattr(self, axis) for axis in TABLES[table]
        )

    @property
    def tallies(self) -> int:
        """The number of tallies that are steered, for the limit on a state's size."""
        by_scope = self.group + self.category * self.user_group + self.provider
        return self.scope * by_scope + self.item


class Totals:
    """All the running totals.

    Attributes:
        cells: float64[3, cells]. A total is the sum of three planes: what the replicas share, what
            this one has sent to them, and what it has not yet sent.
        layout: int64[tables, 3]. Each table's first cell, and its strides for a scope and a kind.
        spans: Each table's first cell and its allocated shape, by name.
        room: The extent that is allocated, which may exceed the one in use.
        era: int64[1]. Under a window, list weights grow within an era and restart at 1 in the next.
    """

    def __init__(self) -> None:
        self.era = np.zeros(1, np.int64)
        self._lay_out(Extent())

    def _lay_out(self, room: Extent) -> None:
        """Allocate zeros for this much room."""
        shapes = [room.shape(table) for table in TABLES]
        firsts = np.cumsum([0, *map(math.prod, shapes)])
        strides = [(kinds * names, names) for _, kinds, names in shapes]
        self.cells = np.zeros((UNSENT + 1, firsts[-1]))
        self.spans = dict(zip(TABLES, zip(firsts.tolist(), shapes, strict=False), strict=True))
        self.room, self.layout = room, np.column_stack([firsts[:-1], strides]).astype(np.int64)

    def table(self, name: str, extent: Extent | None = None) -> np.ndarray:
        """A view [plane, scope, kind, name] of one table, cut to `extent` if that is given."""
        first, shape = self.spans[name]
        table = self.cells[:, first : first + math.prod(shape)].reshape(len(self.cells), *shape)
        return table if extent is None else table[:, *map(slice, extent.shape(name))]

    def make_room(self, extent: Extent) -> None:
        """Grow to at least `extent`. An axis grows by half at least, so that this is rare."""
        if all(needed <= room for needed, room in zip(extent, self.room, strict=True)):
            return
        old, tables = self.room, {name: self.table(name) for name in TABLES}
        lengths = [
            room if needed <= room else max(needed, room * 3 // 2)
            for needed, room in zip(extent, old, strict=True)
        ]
        self._lay_out(Extent(*lengths))
        for name, table in tables.items():
            self.table(name, old)[:] = table

    def summed(self, extent: Extent) -> "SummedTables":
        """A copy of each table [scope, kind, name], with its planes added up."""
        return SummedTables(self, extent)

    def restore(self, tables: Mapping[str, np.ndarray], extent: Extent, era: int) -> None:
        """Take tables that `summed` gave, as totals that have not been sent to any replica."""
        self.make_room(extent)
        self.era[0] = era
        for name, table in tables.items():
            self.table(name, extent)[SHARED if name == "settled" else UNSENT] = table


class SummedTables(Mapping[str, np.ndarray]):
    """What `Totals.summed` gives. A table is cut out of the sum only when it is asked for."""

    def __init__(self, totals: Totals, extent: Extent) -> None:
        self._cells, self._spans, self._extent = totals.cells.sum(axis=0), totals.spans, extent
        self._tables: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(TABLES)

    def __iter__(self) -> Iterator[str]:
        return iter(TABLES)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._tables:
            first, shape = self._spans[name]
            table = self._cells[first : first + math.prod(shape)].reshape(shape)
            self._tables[name] = np.ascontiguousarray(table[*map(slice, self._extent.shape(name))])
        return self._tables[name]
