"""When each item and provider was last a candidate, and what else keeps it in the catalogue.

Time goes by *rounds* of so many lists, numbered from 1. `expiry` acts on these ages.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenrank.data.names import name_key
from evenrank.kernels.live.offsets import StreamRows
from evenrank.models.live.copying import Copyable
from evenrank.models.live.names import grown

# In place of a round. An undated name gets the round of the next sweep.
UNDATED, FORGOTTEN = 0, -1
# The bits of `Ages.sources`: the latest table of items or a fit's, an update, and a model's file.
TABLE, UPDATE, MODEL = 1, 2, 4
ID_AXES = ("item", "provider")
CELLS = ("provider", "capacity")


class Departed(NamedTuple):
    """The sums, in one scope, of the providers that have been forgotten.

    Attributes:
        slots, fair: Their slots, and those of which their floor was a part.
        short: How many of them left while short.
    """

    slots: float = 0.0
    fair: float = 0.0
    short: float = 0.0


class Ages(Copyable):
    """The ages of a `RunningCatalogue`, by its codes.

    Attributes:
        round: The round in which the last sweep was.
        seen: By axis, int32, the round in which each was last a candidate. The last entry is
            spare, and takes the code -1.
        sources: uint8[items], what lists each.
        fitted_sizes: int64[providers], the items that a fit counted for each, without their ids.
        omitted: By "provider" and "capacity", bool[items] and a spare entry, whether a row of this
            round has come without one.
        relied_on: Those of the two that, in the last round, rows left to what earlier rows said.
        departed: By a segment's key, and under "" for all lists. It is replaced, and never changed.
        forgotten: The keys of the items that were forgotten since the codes were compacted.
        is_loose: Whether any code has been forgotten since then.
    """

    def __init__(self) -> None:
        self.round, self.seen = 1, {axis: np.zeros(1, np.int32) for axis in ID_AXES}
        self.sources, self.fitted_sizes = np.zeros(0, np.uint8), np.zeros(0, np.int64)
        self.omitted = {cell: np.zeros(1, bool) for cell in CELLS}
        self.relied_on, self.is_loose = frozenset[str](), False
        self.departed: dict[str, Departed] = {}
        self.forgotten: tuple[str, ...] = ()

    def make_room(self, items: int, providers: int) -> None:
        """Grow the arrays to at least so many items and providers."""
        for axis, count in zip(ID_AXES, (items, providers), strict=True):
            self.seen[axis][-1] = UNDATED
            self.seen[axis] = grown(self.seen[axis], count + 1, UNDATED)
        for cell, marks in self.omitted.items():
            marks[-1] = False
            self.omitted[cell] = grown(marks, items + 1, False)
        self.sources = grown(self.sources, items, 0)
        self.fitted_sizes = grown(self.fitted_sizes, providers, 0)

    def list_only(self, items: np.ndarray, source: int) -> None:
        """Have a source list these items, and no longer those that it did."""
        self.sources &= ~np.uint8(source)
        self.sources[items] |= source

    def note(self, rows: StreamRows, span: slice, has_own_capacities: bool) -> None:
        """Date the candidates in a `span` of some rows."""
        items, providers, capacities = rows.items[span], rows.providers[span], rows.capacities[span]
        self.seen["provider"].put(providers, self.round)
        if not len(items):
            return
        self.seen["item"].put(items, self.round)
        if len(providers) and providers[providers.argmin()] < 0:
            self.omitted["provider"].put(items[providers < 0], True)
        if has_own_capacities:
            blank = items[np.isnan(capacities)] if len(capacities) else items
            self.omitted["capacity"].put(blank, True)

    def count_forgotten(self) -> int:
        """How many items still have a code, though they are forgotten."""
        return int(np.count_nonzero(self.seen["item"] == FORGOTTEN)) if self.is_loose else 0

    def departed_in(self, segments: Sequence[str]) -> np.ndarray | None:
        """[scope, field], the `Departed` of all lists and of each segment, or else None."""
        if not self.departed:
            return None
        return np.array([self.departed.get(key, Departed()) for key in _scope_keys(segments)])

    def add_departed(self, segments: Sequence[str], sums: np.ndarray) -> None:
        """Add to what `departed_in` gives."""
        if (before := self.departed_in(segments)) is not None:
            sums = sums + before
        totals = zip(_scope_keys(segments), map(Departed._make, sums.tolist()), strict=True)
        self.departed = self.departed | dict(totals)


def _scope_keys(segments: Sequence[str]) -> list[str]:
    return ["", *map(name_key, segments)]
