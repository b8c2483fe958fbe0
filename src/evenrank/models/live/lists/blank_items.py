"""Tells how often the items of unknown group recur in a stream, where no fit or table says so.

An item that is blank in a thousand rows is one piece of evidence about the blanks, and not a
thousand. The ids stay in memory, and only the number of new ones joins the totals. So each replica
and each restart counts an item anew, which errs toward doubt.
"""

from collections.abc import Collection

from evenrank.data.names import one_as_text
from evenrank.models.live.copying import Copyable

# With more items than this, chance alone seldom makes the blanks differ plainly.
_MOST_IDS = 20_000


class BlankItems(Copyable):
    """The ids of the items that have come with no group."""

    def __init__(self) -> None:
        self._ids: set[object] = set()
        self._period, self._are_items = 0, True

    def count_new(self, blank: Collection[object], known: Collection[object], period: int) -> int:
        """How many of some rows of unknown group tell something new.

        Args:
            blank: The item of each of those rows.
            known: The items of the other rows. If an id comes both with and without a group, the
                groups are not the items', and every row is new.
            period: The ids are forgotten when it changes, as their count fades under a window.
        """
        if period != self._period or len(self._ids) > _MOST_IDS:
            self._ids, self._period = set(), period
        if not self._are_items:
            return len(blank)
        before = len(self._ids)
        self._ids.update(map(one_as_text, blank))
        self._are_items = not self._ids or self._ids.isdisjoint(map(one_as_text, known))
        return len(self._ids) - before if self._are_items else len(blank)
