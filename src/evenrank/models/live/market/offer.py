"""Which items are on offer, and how many of each provider's are not.

An item is on offer unless it was removed or has no stock, by `RunningCapacities.is_on_offer`. Only
a floor needs the counts, so they are first made when `dues` asks for them.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from evenrank.kernels.live.offsets import StreamRows
from evenrank.models.live.copying import Copyable
from evenrank.models.live.names import grown

if TYPE_CHECKING:
    from evenrank.models.live.market.catalogue import RunningCatalogue


class Offer(Copyable):
    """The part of a `RunningCatalogue` that is not on offer. Arrays are indexed by its codes.

    Attributes:
        is_removed: bool[items], whether an update has removed each.
        n_removed: How many are.
        is_off: bool[items], whether each is counted in `withheld`.
        withheld: int64[providers], each one's items that are not on offer.
        n_withheld: All such items, counted as the catalogue's size counts them.
        lacks_ids: bool[providers], whether it became known by a row with no item id.
        touched: The providers whose items on offer may have changed since `take_changed`.
        is_stale: Whether everything has to be counted again.
    """

    def __init__(self) -> None:
        self.is_removed, self.is_off = np.zeros(0, bool), np.zeros(0, bool)
        self.withheld, self.lacks_ids = np.zeros(0, np.int64), np.zeros(0, bool)
        self.n_removed = self.n_withheld = 0
        self.touched: set[int] = set()
        self.is_stale = True

    def make_room(self, items: int, providers: int) -> None:
        """Grow the arrays to at least so many items and providers."""
        self.is_removed = grown(self.is_removed, items, False)
        self.is_off = grown(self.is_off, items, False)
        self.withheld = grown(self.withheld, providers, 0)
        self.lacks_ids = grown(self.lacks_ids, providers, False)

    def touch(self, providers: Iterable[int]) -> None:
        """Note that these providers' items have changed. -1 is ignored."""
        if not self.is_stale:
            self.touched.update(providers)

    def set_removed(self, items: np.ndarray, is_removed: np.ndarray) -> None:
        """Remove distinct items, or bring them back. The caller then calls `refresh`."""
        self.n_removed += int(is_removed.sum()) - int(self.is_removed[items].sum())
        self.is_removed[items] = is_removed

    def mask_removed(self, rows: StreamRows, first: int, stop: int) -> None:
        """Set the score of each removed item in lists `first` to `stop` to -inf."""
        if len(rows.items):
            span = slice(rows.starts[first], rows.starts[stop])
            items = rows.items[span]
            rows.scores[span][self.is_removed[items] & (items >= 0)] = -np.inf

    def refresh(self, catalogue: "RunningCatalogue", items: np.ndarray) -> None:
        """Find out again whether these items are on offer. They may repeat."""
        if not self.is_stale:
            is_changed = self.is_off[items] != self._lacking(catalogue, items)
            if is_changed.any():
                self.flip(catalogue, np.unique(items[is_changed]))

    def flip(self, catalogue: "RunningCatalogue", items: np.ndarray) -> None:
        """Count distinct items as off offer if they were on it, and the other way round."""
        self.is_off[items] ^= True
        owned, providers = catalogue.pairs_of(items)
        steps = np.where(self.is_off[owned], 1, -1)
        np.add.at(self.withheld, providers[providers >= 0], steps[providers >= 0])
        self.n_withheld += int(steps.sum())
        self.touch(providers.tolist())

    def take_changed(self, catalogue: "RunningCatalogue") -> np.ndarray:
        """The providers whose counts may have changed since the last call, with those made true."""
        if not self.is_stale:
            providers = np.fromiter(self.touched - {-1}, np.int64)
            self.touched = set()
            return providers
        self.is_off[:], self.withheld[:], self.n_withheld = False, 0, 0
        is_off = self._lacking(catalogue, np.arange(len(self.is_off)))
        self.flip(catalogue, np.flatnonzero(is_off))
        self.touched, self.is_stale = set(), False
        return np.arange(len(self.withheld))

    def _lacking(self, catalogue: "RunningCatalogue", items: np.ndarray) -> np.ndarray:
        """bool[items], whether each is removed or has no stock."""
        return self.is_removed[items] | ~catalogue.capacities.is_on_offer(items)
