"""Each item's capacity, from what a table or a model lists and what the lists have stated."""

import copy
import time

import numpy as np

from evenrank.models.live.names import grown

# When a list stated a `limit`, in microseconds or 0 for never, and what was `listed` at that time.
_STATEMENT = np.dtype([("stamp", np.int64), ("limit", np.float64), ("listed", np.float64)])


class RunningCapacities:
    """`limits` follow from what is `listed` and from each item's latest statement alone.

    So a reload, a restart and every replica come to the same ones. A statement stands while the
    listed capacity is the one that it overruled. Otherwise nobody knows which of the two is later,
    and the lower holds. While `revised` is a set, it gathers the items with a new statement.
    """

    def __init__(self, usual: float, listed: np.ndarray) -> None:
        self.usual, self.listed, self.limits = usual, listed.copy(), listed.copy()
        self.statements = np.zeros(len(listed), _STATEMENT)
        self.revised: set[int] | None = None

    def make_room(self, items: int) -> None:
        self.listed = grown(self.listed, items, self.usual)
        self.limits = grown(self.limits, items, self.usual)
        self.statements = grown(self.statements, items, 0)

    def __copy__(self) -> "RunningCapacities":
        twin = RunningCapacities(self.usual, np.zeros(0))
        vars(twin).update({name: copy.copy(own) for name, own in vars(self).items()})
        return twin

    def take_listed(self, items: np.ndarray, limits: np.ndarray, *, is_latest: bool) -> None:
        """A table that a caller gives `is_latest`. A model's file may be older than a request."""
        self.listed[items] = limits
        if is_latest:
            self.statements[items] = 0
        self._resolve(items)

    def take_stated(self, items: np.ndarray, limits: np.ndarray) -> None:
        """What a list says now."""
        is_changed = self.limits[items] != limits
        items, own = items[is_changed], self.statements
        # Later than any that is known, even if another replica's clock is ahead.
        own["stamp"][items] = np.maximum(own["stamp"][items] + 1, time.time_ns() // 1000)
        own["limit"][items], own["listed"][items] = limits[is_changed], self.listed[items]
        self._resolve(items)
        if self.revised is not None:
            self.revised.update(items.tolist())

    def take_shared(self, item: int, statement: tuple[int, float, float]) -> None:
        """What a list said to any replica."""
        if precedence(*statement) > precedence(*self.statements[item].item()):
            self.statements[item] = statement
            self._resolve(np.array([item]))

    def _resolve(self, items: np.ndarray) -> None:
        own, listed = self.statements[items], self.listed[items]
        stated = np.where(own["listed"] == listed, own["limit"], np.minimum(own["limit"], listed))
        self.limits[items] = np.where(own["stamp"] > 0, stated, listed)


def precedence(stamp: int, limit: float, listed: float) -> tuple[int, float, float]:
    """Highest for the statement that stands: the latest, and of two at one time the lower."""
    return stamp, -limit, listed
