"""Each item's current capacity, from two sources that can disagree.

A capacity is *listed* by a table of items or a model file, or *stated* by a candidate in a list.
"""

import copy
import time

import numpy as np

from evenrank.models.live.names import grown

# A stated `limit`, its time `stamp` in microseconds (0 for none), and what was then `listed`.
_STATEMENT = np.dtype([("stamp", np.int64), ("limit", np.float64), ("listed", np.float64)])


class RunningCapacities:
    """The capacities, by item code.

    `limits` depend only on what is listed and on each item's latest statement, so a reload, a
    restart and every replica arrive at the same ones. A statement holds while the listed capacity
    is still the one that it overrode. If the listed one has changed, it is not known which is
    newer, and the lower of the two holds.

    Attributes:
        usual: The capacity of an item that has none listed: the target's number, or infinity.
        listed: float64[items], from tables and model files.
        statements: Each item's latest statement, as a `_STATEMENT`.
        limits: float64[items], the capacities in force.
        revised: The items with a statement that other replicas have not been told of. None if the
            totals are not shared.
    """

    def __init__(self, usual: float, listed: np.ndarray) -> None:
        self.usual, self.listed, self.limits = usual, listed.copy(), listed.copy()
        self.statements = np.zeros(len(listed), _STATEMENT)
        self.revised: set[int] | None = None

    def make_room(self, items: int) -> None:
        """Grow the arrays to at least this many items."""
        self.listed = grown(self.listed, items, self.usual)
        self.limits = grown(self.limits, items, self.usual)
        self.statements = grown(self.statements, items, 0)

    def __copy__(self) -> "RunningCapacities":
        twin = RunningCapacities(self.usual, np.zeros(0))
        vars(twin).update({name: copy.copy(value) for name, value in vars(self).items()})
        return twin

    def take_listed(self, items: np.ndarray, limits: np.ndarray, *, is_latest: bool) -> None:
        """Set the listed capacities of some items.

        With `is_latest`, they also cancel earlier statements. That is so for a table that a caller
        gives, but not for a model file, which may be older than a request.
        """
        self.listed[items] = limits
        if is_latest:
            self.statements[items] = 0
        self._resolve(items)

    def take_stated(self, items: np.ndarray, limits: np.ndarray) -> None:
        """Record the capacities that a list states, where they differ from those in force."""
        is_changed = self.limits[items] != limits
        items, statements = items[is_changed], self.statements
        # Later than any that is known, even if another replica's clock is ahead.
        now = time.time_ns() // 1000
        statements["stamp"][items] = np.maximum(statements["stamp"][items] + 1, now)
        statements["limit"][items] = limits[is_changed]
        statements["listed"][items] = self.listed[items]
        self._resolve(items)
        if self.revised is not None:
            self.revised.update(items.tolist())

    def take_shared(self, item: int, statement: tuple[int, float, float]) -> None:
        """Record a statement that some replica received, unless a later one is known."""
        if precedence(*statement) > precedence(*self.statements[item].item()):
            self.statements[item] = statement
            self._resolve(np.array([item]))

    def _resolve(self, items: np.ndarray) -> None:
        """Work out the `limits` of these items again."""
        latest, listed = self.statements[items], self.listed[items]
        lower = np.minimum(latest["limit"], listed)
        stated = np.where(latest["listed"] == listed, latest["limit"], lower)
        self.limits[items] = np.where(latest["stamp"] > 0, stated, listed)


def precedence(stamp: int, limit: float, listed: float) -> tuple[int, float, float]:
    """A sort key that is highest for the statement that holds: the latest, and then the lowest."""
    return stamp, -limit, listed
