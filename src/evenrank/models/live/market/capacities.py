"""Each item's capacity, and when a change of it begins a new stock.

A capacity is *listed* by a table of items or a model file, or *stated* by a candidate in a list.
It is the size of the item's current *stock*, which a restock or a new period replaces.
Once an update has given an item its stock, nothing that is listed or stated changes it.
"""

import time
from collections.abc import Iterable

import numpy as np

from evenrank.kernels.live import stock as columns
from evenrank.kernels.live.stock import HELD_TO, MARKS
from evenrank.models.live.market.stock_ledger import STOCK, StockLedger, blank_ledger
from evenrank.models.live.names import grown

# A stated `limit`, its time `stamp` in microseconds (0 for none), and what was then `listed`.
_STATEMENT = np.dtype([("stamp", np.int64), ("limit", np.float64), ("listed", np.float64)])
_EARLIEST_STAMP = 2**40


class RunningCapacities(StockLedger):
    """The capacities, by item code, and the stocks that follow from them.

    `limits` depend only on what is listed and on each item's stock and latest statement, so a
    reload, a restart and every replica arrive at the same ones. An update's capacity holds over
    all others. A statement holds while the listed capacity is still the one that it overrode. If
    the listed one has changed, it is not known which is newer, and the lower of the two holds.

    Attributes:
        usual: The capacity of an item that has none listed: the target's number, or infinity.
        listed: float64[items], from tables and model files.
        statements: Each item's latest statement, as a `_STATEMENT`.
        withheld_rows: int64[causes], this process's rows of items that were withheld though they
            were said to have stock.
        causes_told: Those that `withheld_stock` has reported, each with the remedy that it named.
        restocked: As `revised`, the items whose entry in `stocks` has changed.
    """

    def __init__(self, usual: float, listed: np.ndarray, *, renews: bool = False) -> None:
        super().__init__(listed.copy(), renews=renews)
        self.usual, self.listed = usual, listed.copy()
        self.statements = np.zeros(len(listed), _STATEMENT)
        self.withheld_rows = np.zeros(columns.CAUSES, np.int64)
        self.causes_told: set[tuple[str, str]] = set()
        self.restocked: set[int] = set()

    def make_room(self, items: int) -> None:
        """Grow the arrays to at least this many items."""
        if items <= len(self.limits):
            return
        self.listed = grown(self.listed, items, self.usual)
        self.limits = grown(self.limits, items, self.usual)
        self.statements = grown(self.statements, items, 0)
        self._grow_to_limits()

    def resumed(self) -> "RunningCapacities":
        """A copy that no store knows: its limits count as listed, and its showings as unsent."""
        twin = RunningCapacities(self.usual, self.limits, renews=self.renews)
        twin._carry_on_from(self)
        return twin

    def take_listed(self, items: np.ndarray, limits: np.ndarray, *, is_latest: bool) -> None:
        """Set the listed capacities of some items.

        With `is_latest`, they also cancel earlier statements. That is so for a table that a caller
        gives, but not for a model file, which may be older than a request.
        """
        before = self.limits[items]
        self.listed[items] = limits
        if is_latest:
            self.statements[items] = 0
        self._resolve(items)
        is_updated = self.stocks["is_updated"][items]
        is_ignored = is_updated & (limits > 0) & (limits != before) & (self.shown(items) >= before)
        self.withheld_rows[columns.BY_UPDATE] += np.count_nonzero(is_ignored)
        self._follow_sell_outs(items[~is_updated], before[~is_updated])

    def take_stated(self, items: np.ndarray, limits: np.ndarray) -> None:
        """Record the capacities that a list states, where they are news.

        A positive one that is just what is left of the capacity in force is none.
        """
        differs = (self.limits[items] != limits) & ~self.stocks["is_updated"][items]
        if not differs.any():
            return
        items, limits = items[differs], limits[differs]
        is_what_is_left = (limits > 0) & (limits + self.shown(items) == self.limits[items])
        last = items[is_what_is_left & (limits == 1) & ~self.stocks["is_counted_down"][items]]
        if len(last):
            self.stocks["is_counted_down"][last] = True
            self._revise_stocks(last)
        items, limits = items[~is_what_is_left], limits[~is_what_is_left]
        before, latest = self.limits[items], self.statements[items]
        # A store may have the statement of a sell-out without the turn of its stock.
        was_emptied = (latest["stamp"] > 0) & (latest["limit"] == 0)
        self._mark_sold_out(items[was_emptied], latest["listed"][was_emptied])
        self._state(items, limits)
        is_lowered = (
            (limits > 0) & (limits < before) & np.isfinite(before) & (self.shown(items) > 0)
        )
        if len(lowered := items[is_lowered & ~self.stocks["is_lowered"][items]]):
            self.stocks["is_lowered"][lowered] = True
            self._revise_stocks(lowered)
        self._follow_sell_outs(items, before)

    def restock(self, items: np.ndarray, left: np.ndarray) -> None:
        """Take an update: give distinct items a new stock, with so many showings `left`."""
        self._state(items, left)
        self._open_stocks(items, self.statements["stamp"][items], left)

    def recover_stocks(self, items: np.ndarray, numbers: np.ndarray, limits: np.ndarray) -> None:
        """Give distinct items later stocks again, which a process opened and did not store."""
        self._state(items, limits)
        self._open_stocks(items, numbers, limits)

    def _open_stocks(self, items: np.ndarray, numbers: np.ndarray, sizes: np.ndarray) -> None:
        """Replace distinct items' stocks. Those whose numbers are time stamps are an update's."""
        stocks = np.zeros(len(items), STOCK)
        stocks["number"], stocks["is_updated"] = numbers, numbers >= _EARLIEST_STAMP
        stocks["size"] = sizes
        self._empty_ledger(items)
        self.stocks[items] = stocks
        self._revise_stocks(items)

    def take_updates(self, other: "RunningCapacities", items: np.ndarray) -> None:
        """Take the stocks that updates gave in a saved model. `items` maps its codes to these."""
        stocks = other.stocks[: len(items)]
        is_new = stocks["is_updated"] & (stocks["number"] > self.stocks["number"][items])
        self._open_stocks(items[is_new], stocks["number"][is_new], stocks["size"][is_new])

    def reset(self, items: np.ndarray) -> None:
        """Forget these items' capacities, stocks and showings."""
        self.listed[items] = self.limits[items] = self.usual
        self.statements[items], self.stocks[items] = 0, 0
        self.ledger[items] = blank_ledger(1)

    def take_shared(self, statements: Iterable[tuple[int, tuple[int, float, float]]]) -> np.ndarray:
        """Record items' statements from some replica. Returns the items for which they are news."""
        changed = []
        for item, statement in statements:
            if precedence(*statement) > precedence(*self.statements.item(item)):
                self.statements[item] = statement
                changed.append(item)
        self._resolve(items := np.array(changed, np.int64))
        return items

    def take_stocks(self, items: np.ndarray, stocks: np.ndarray) -> None:
        """Take distinct items' `STOCK`s from a replica or a file, unless later ones are known."""
        known = self.stocks[items]
        is_later, is_tied = np.zeros(len(items), bool), np.ones(len(items), bool)
        for field in STOCK.names or ():
            is_later |= is_tied & (stocks[field] > known[field])
            is_tied &= stocks[field] == known[field]
        self._empty_ledger(items[stocks["number"] > known["number"]])
        self.stocks[items[is_later]] = stocks[is_later]
        self._resolve(items[is_later])

    def _state(self, items: np.ndarray, limits: np.ndarray) -> None:
        statements = self.statements
        # Later than any that is known, even if another replica's clock is ahead.
        known = np.maximum(statements["stamp"][items], self.stocks["number"][items])
        statements["stamp"][items] = np.maximum(known + 1, time.time_ns() // 1000)
        statements["limit"][items] = limits
        statements["listed"][items] = self.listed[items]
        self._resolve(items)
        if self.revised is not None:
            self.revised.update(items.tolist())

    def _follow_sell_outs(self, items: np.ndarray, before: np.ndarray) -> None:
        """Mark the stocks that are now stated to be sold out, and revive or replace the reverse.

        The capacity that stood before the 0 revives its stock, as it may come from a stale cache,
        unless rows counted that stock down to its end. A new stock has the next number, so
        replicas that each see the change count in one stock.
        """
        limits = self.limits[items]
        self._mark_sold_out(items[limits == 0], before[limits == 0])
        filled = items[(limits > 0) & (self.stocks["turns"][items] % 2 == 1)]
        if len(filled := np.unique(filled)):
            stocks, limits = self.stocks[filled], self.limits[filled]
            has_ended = stocks["is_counted_down"] & (self.shown(filled) >= stocks["size"])
            is_new = has_ended | (limits != stocks["size"])
            self.stocks["turns"][filled[~is_new]] += 1
            self._revise_stocks(filled[~is_new])
            self._open_stocks(filled[is_new], stocks["number"][is_new] + 1, limits[is_new])

    def _mark_sold_out(self, items: np.ndarray, before: np.ndarray) -> None:
        """Turn those of these stocks that had a capacity `before`, or were shown, to sold out."""
        had_limit = np.isfinite(before) & (before > 0)
        is_turned = (had_limit | (self.shown(items) > 0)) & (self.stocks["turns"][items] % 2 == 0)
        if is_turned.any():
            # After a restart, only the showings tell what the capacity was.
            sizes = np.where(had_limit, before, self.ledger[items, HELD_TO])[is_turned]
            items = items[is_turned]
            self.stocks["turns"][items] += 1
            self.stocks["size"][items] = np.where(np.isfinite(sizes), sizes, 0)
            self._revise_stocks(items)

    def _revise_stocks(self, items: np.ndarray) -> None:
        """Call this for items whose entries in `stocks` this process has changed."""
        self._resolve(items)
        if self.revised is not None:
            self.restocked.update(items.tolist())

    def _resolve(self, items: np.ndarray) -> None:
        """Work out the `limits` of these items again, and their marks in the ledger."""
        latest, listed = self.statements.take(items), self.listed[items]
        lower = np.minimum(latest["limit"], listed)
        stated = np.where(latest["listed"] == listed, latest["limit"], lower)
        limits, stocks = np.where(latest["stamp"] > 0, stated, listed), self.stocks.take(items)
        self.limits[items] = np.where(stocks["is_updated"], stocks["size"], limits)
        is_resumed = (stocks["turns"] > 0) & (stocks["turns"] % 2 == 0) & (limits == stocks["size"])
        self.ledger[items, MARKS] = (
            columns.UPDATED * stocks["is_updated"]
            + columns.RESUMED * is_resumed
            + columns.COUNTED_DOWN * stocks["is_counted_down"]
            + columns.LOWERED * stocks["is_lowered"]
        )


def precedence(stamp: int, limit: float, listed: float) -> tuple[int, float, float]:
    """A sort key that is highest for the statement that holds: the latest, and then the lowest."""
    return stamp, -limit, listed
