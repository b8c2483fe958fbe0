"""Where lists have added to shared totals, so that nobody has to search a million cells for it."""

import math
from typing import NamedTuple

import numpy as np

from evenrank.kernels.live.offsets import StreamRows
from evenrank.kernels.live.totals import UNSENT, ControllerParams, next_weight
from evenrank.models.live.names import grown
from evenrank.models.live.replicas.late_showings import LateShowings
from evenrank.models.live.totals import TABLES, Extent, Totals

# The tables with a cell for each provider. The others are small enough to be searched.
BY_PROVIDER = tuple(name for name, axes in TABLES.items() if axes[-1] == "provider")
_NO_CODES = np.zeros(0, np.int64)


class Footprint(NamedTuple):
    """What one list added to the totals.

    Attributes:
        cells, amounts: Parallel arrays, in which a cell may be repeated with its one amount.
        layout, era: Those of the `Totals` at the time.
    """

    cells: np.ndarray
    amounts: np.ndarray
    layout: np.ndarray
    era: int


class Marks:
    """A set of codes, to which an array is added in one step. At first it has them all."""

    def __init__(self) -> None:
        self._is_marked, self._has_all = np.zeros(0, bool), True

    def add(self, codes: np.ndarray, count: int) -> None:
        """Add some of the `count` codes in use. A negative one marks some other, harmlessly."""
        self._is_marked = grown(self._is_marked, max(count, 1), False)
        self._is_marked.put(codes, True, mode="clip")

    def take(self, count: int) -> np.ndarray:
        """Empty the set, and return what it had of the `count` codes in use, in order."""
        codes = np.flatnonzero(self._is_marked)
        self._is_marked[codes], had_all, self._has_all = False, self._has_all, False
        return np.arange(count) if had_all else codes[codes < count]


class Journal:
    """What `run_lists` notes of each list while the totals are shared. Calls hold its lock.

    Attributes:
        items, providers: Those that may have something unsent.
        shown: The codes that the latest sync took from `items`.
        offering: Likewise from `providers`.
        numbering: How often the codes have been compacted.
        spent: The items of which the list that is watched has spent a lease.
        late: The latest lists, in case another replica had changed a capacity before them.
    """

    def __init__(self) -> None:
        self.items, self.providers = Marks(), Marks()
        self.shown = self.offering = self.spent = _NO_CODES
        self.numbering, self._is_watching = 0, False
        self.late = LateShowings()
        self._before: Footprint | None = None
        self._room: Extent | None = None

    def note(
        self, totals: Totals, params: ControllerParams, rows: StreamRows, owners: np.ndarray
    ) -> None:
        """Mark the items and providers of rows that are about to be counted."""
        providers = rows.providers
        if len(rows.items):
            self.items.add(rows.items, len(owners))
            if len(providers) and len(owners):
                providers = np.concatenate([providers, owners.take(rows.items, mode="clip")])
        if len(providers):
            self.providers.add(providers, totals.room.provider)
        if self._is_watching and self._before is None:
            next_weight(totals.cells, totals.layout, totals.era, params)  # It may rescale them.
            cells = self._cells_in_reach(totals, providers[providers >= 0])
            amounts = totals.cells[UNSENT].take(cells)
            self._before = Footprint(cells, amounts, totals.layout, int(totals.era[0]))

    def renumber(self, items: np.ndarray, providers: np.ndarray) -> None:
        """Take the new code of each old one, which is -1 if it has none."""
        for marks, codes in (self.items, items), (self.providers, providers):
            marked = codes[marks.take(len(codes) - 1)]
            marks.add(marked[marked >= 0], len(codes))
        self.shown = self.offering = _NO_CODES
        self.numbering += 1

    def watch(self) -> None:
        """Begin to take the `footprint` of the next list."""
        self._is_watching, self._before, self.spent = True, None, _NO_CODES

    def footprint(self, totals: Totals) -> Footprint | None:
        """What the one list since `watch` has added, or None if there was none."""
        before, self._before, self._is_watching = self._before, None, False
        if before is None:
            return None
        added = totals.cells[UNSENT].take(before.cells) - before.amounts
        (changed,) = (added != 0).nonzero()
        return Footprint(before.cells[changed], added[changed], before.layout, before.era)

    def _cells_in_reach(self, totals: Totals, providers: np.ndarray) -> np.ndarray:
        """The cells that a list of these providers can add to, but for the controller's strain."""
        if totals.room != self._room:
            self._room, small, rows = totals.room, [], []
            for name, (first, _, names) in zip(TABLES, totals.layout.tolist(), strict=True):
                stop = first + math.prod(totals.room.shape(name))
                if name in BY_PROVIDER:
                    rows.append(np.arange(first, stop, max(names, 1)))
                elif not name.endswith("_strain"):
                    small.append(np.arange(first, stop))
            self._small_cells, self._row_starts = np.concatenate(small), np.concatenate(rows)
        if not len(providers):
            return self._small_cells
        return np.append(self._small_cells, self._row_starts[:, None] + providers)
