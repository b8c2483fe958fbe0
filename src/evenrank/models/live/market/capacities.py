"""Each item's capacity, and the stock that its showings count against.

A capacity is *listed* by a table of items or a model file, or *stated* by a candidate in a list.
It is the size of the item's current *stock*, which a restock or a new period replaces.
Once an update has given an item its stock, nothing that is listed or stated changes it.
"""

import time
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from evenrank.kernels.live import stock as columns
from evenrank.kernels.live.stock import HELD_TO, MARKS, PAID, PEAK, PRICE
from evenrank.kernels.live.totals import SENT, SHARED, UNSENT
from evenrank.metrics.market import capacity_used
from evenrank.models.live.copying import Copyable
from evenrank.models.live.names import grown

# A stated `limit`, its time `stamp` in microseconds (0 for none), and what was then `listed`.
_STATEMENT = np.dtype([("stamp", np.int64), ("limit", np.float64), ("listed", np.float64)])
# Of two records of an item's stock, the one that sorts higher holds. The first is all zeros.
#   number           It rises: by 1 after a 0, and to the time stamp of an update.
#   is_updated       Whether an update gave it.
#   turns            How often it was stated to be sold out, or came back. Odd means sold out.
#   is_counted_down  Whether a row has stated 1 when just that was left.
#   is_lowered       Whether a row has stated a lower positive capacity after it was shown.
#   size             The capacity that the update gave, or else that stood before the latest 0.
STOCK = np.dtype(
    [
        ("number", np.int64),
        ("is_updated", bool),
        ("turns", np.int64),
        ("is_counted_down", bool),
        ("is_lowered", bool),
        ("size", np.float64),
    ]
)
_EARLIEST_STAMP = 2**40
# Numba would take a shorter ledger for one that lies row by row, and compile again.
FEWEST_ITEMS = 2
_OF_ONE_STOCK = [column for column in range(columns.COLUMNS) if column != PEAK]


class Showings(NamedTuple):
    """Showings that other replicas have not been told of. The arrays are parallel.

    Attributes:
        items, stocks: Each item's code, and the number of the stock that it was shown from.
        period: The period in which they all were.
        limits: The capacity that each was last shown under.
        counts: How often each was shown.
    """

    items: np.ndarray
    stocks: np.ndarray
    period: int
    limits: np.ndarray
    counts: np.ndarray

    def renumbered(self, codes: np.ndarray) -> "Showings":
        """With the items' new `codes`, and without those that have -1."""
        items = codes[self.items]
        kept = items >= 0
        return Showings(
            items[kept], self.stocks[kept], self.period, self.limits[kept], self.counts[kept]
        )


class RunningCapacities(Copyable):
    """The capacities and their use, by item code.

    `limits` depend only on what is listed and on each item's stock and latest statement, so a
    reload, a restart and every replica arrive at the same ones. An update's capacity holds over
    all others. A statement holds while the listed capacity is still the one that it overrode. If
    the listed one has changed, it is not known which is newer, and the lower of the two holds.

    Attributes:
        usual: The capacity of an item that has none listed: the target's number, or infinity.
        renews: Whether every stock is replaced in each period.
        listed: float64[items], from tables and model files.
        statements: Each item's latest statement, as a `_STATEMENT`.
        limits: float64[items], the capacities in force.
        stocks: Each item's current stock, as a `STOCK`.
        ledger, pace: The showings and the prices, as `kernels.live.stock` lays them out.
        withheld_rows: int64[causes], this process's rows of items that were withheld though they
            were said to have stock.
        causes_told: Those that `withheld_stock` has reported, each with the remedy that it named.
        revised: The items with a statement that other replicas have not been told of. None if the
            totals are not shared.
        restocked: Likewise those whose entry in `stocks` has changed.
        rejudged: Likewise those whose earlier showings have been held to a capacity.
        unsent: Likewise the showings that have left the ledger.
    """

    def __init__(self, usual: float, listed: np.ndarray, *, renews: bool = False) -> None:
        self.usual, self.listed, self.limits = usual, listed.copy(), listed.copy()
        self.renews, self.statements = renews, np.zeros(len(listed), _STATEMENT)
        self.stocks = np.zeros(len(listed), STOCK)
        self.ledger = _blank_ledger(len(listed))
        self.pace = np.zeros(columns.PACE_SIZE)
        self.pace[[columns.PERIOD, columns.COUNTED]] = columns.NOT_STARTED, -1
        self.withheld_rows = np.zeros(columns.CAUSES, np.int64)
        self.causes_told: set[tuple[str, str]] = set()
        self.revised: set[int] | None = None
        self.restocked: set[int] = set()
        self.rejudged: set[int] = set()
        self.unsent: list[Showings] = []

    def make_room(self, items: int) -> None:
        """Grow the arrays to at least this many items."""
        if items <= len(self.limits):
            return
        self.listed = grown(self.listed, items, self.usual)
        self.limits = grown(self.limits, items, self.usual)
        self.statements = grown(self.statements, items, 0)
        more = len(self.limits) - len(self.stocks)
        self.stocks = np.append(self.stocks, np.zeros(more, STOCK))
        ledger = _blank_ledger(len(self.limits))
        _copy_columns(self.ledger, ledger, range(columns.COLUMNS))
        self.ledger = ledger

    def resumed(self) -> "RunningCapacities":
        """A copy that no store knows: its limits count as listed, and its showings as unsent."""
        twin = RunningCapacities(self.usual, self.limits, renews=self.renews)
        twin.stocks, twin.pace = self.stocks.copy(), self.pace.copy()
        _copy_columns(self.ledger, twin.ledger, range(UNSENT + 1, columns.COLUMNS))
        twin.ledger[:, UNSENT] = self.shown()
        return twin

    @property
    def period(self) -> int:
        """The number of the current period. It is 0 for capacities that do not renew."""
        return int(self.pace[columns.PERIOD]) if self.renews else 0

    def shown(self, items: np.ndarray | slice = slice(None)) -> np.ndarray:
        """float64[items], the showings of their current stock that this process knows of."""
        ledger = self.ledger
        shown: np.ndarray = ledger[items, SHARED] + ledger[items, SENT] + ledger[items, UNSENT]
        return shown

    def fullest(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These items' showings and capacities, as if each one's fullest stock were current."""
        held_to, peaks = self.ledger[items, HELD_TO], self.ledger[items, PEAK]
        limits = np.maximum(np.where(held_to > 0, held_to, self.limits[items]), 1)
        at_peak = np.round(peaks * np.where(np.isfinite(limits), limits, 0))
        return np.maximum(self.shown(items), at_peak), limits

    def is_on_offer(self, items: np.ndarray) -> np.ndarray:
        """bool[items], whether each has stock, now or in a later period, or is said to have.

        One that has used up a lowered capacity is not shown, but a floor still counts it, since
        that number may have been meant as what is left.
        """
        limits = self.limits[items]
        is_on_offer: np.ndarray = limits > 0
        if not self.renews:
            is_lowered = self.stocks["is_lowered"][items] | (limits < self.ledger[items, HELD_TO])
            is_on_offer &= (limits > self.shown(items)) | is_lowered
        return is_on_offer

    def is_sold_out(self, spent: np.ndarray) -> np.ndarray:
        """Of items with no stock left, whether a statement and not a showing took the last."""
        limits = self.limits[spent]
        is_sold_out: np.ndarray = (limits == 0) | (limits < self.ledger[spent, HELD_TO])
        return is_sold_out

    def stock_ids(self, items: np.ndarray) -> list[str]:
        """A name for each one's current stock, which all replicas share.

        The first is "", unless stocks renew. A later one sorts higher as text.
        """
        period = f"{self.period - int(columns.NOT_STARTED):016x}" if self.renews else ""
        numbers = self.stocks["number"][items].tolist()
        return [f"{period}{number:016x}" if number else period for number in numbers]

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
        self.ledger[items] = _blank_ledger(1)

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

    def judge_showings(self, items: np.ndarray) -> None:
        """Hold all showings of these items' stocks to the capacities that are now in force.

        This is for showings that were made while it was not known what their capacity was.
        """
        items = items[self.shown(items) > 0]
        limits = self.ledger[items, HELD_TO] = self.limits[items]
        used = capacity_used(self.shown(items), limits)
        self.ledger[items, PEAK] = np.maximum(self.ledger[items, PEAK], used)
        if self.revised is not None:
            self.rejudged.update(items.tolist())

    def renew(self, period: int) -> None:
        """Replace every stock, unless this period has already begun.

        An item starts at the mean price at which its last stock went, where what was left over
        counts as free. The price at the very end says little, as it falls to 0 to clear the stock.
        """
        if period <= self.period:
            return
        self.send_showings(np.flatnonzero(self.ledger[:, UNSENT]))
        old, pace = self.ledger, self.pace.copy()
        self.ledger = np.zeros_like(old)
        self.ledger[:, PEAK] = old[:, PEAK]
        self.ledger[:, MARKS] = old[:, MARKS].astype(np.int64) & ~columns.RESUMED
        unpriced = np.maximum(old[:, : UNSENT + 1].sum(1) - old[:, columns.PRICED_SHOWINGS], 0)
        paid = old[:, PAID] + np.maximum(old[:, PRICE], 0) * unpriced
        self.ledger[:, PRICE] = paid / np.maximum(np.maximum(self.limits, old[:, HELD_TO]), 1)
        pace[columns.EXPECTED :] = _usual_traffic(pace)
        pace[columns.ARRIVED : columns.EXPECTED] = 0
        pace[[columns.PERIOD, columns.PRESSURE, columns.BEGUN_AT]] = period, 0, 0
        self.pace = pace

    def send_showings(self, items: np.ndarray) -> None:
        """If the totals are shared, move these items' unsent showings to `unsent`."""
        items = items[self.ledger[items, UNSENT] > 0]
        if self.revised is not None and len(items):
            counts, limits = self.ledger[items, UNSENT], self.ledger[items, HELD_TO]
            stocks = self.stocks["number"][items]
            self.unsent.append(Showings(items, stocks, self.period, limits, counts))
            self.ledger[items, SENT] += counts
            self.ledger[items, UNSENT] = 0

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

    def _empty_ledger(self, items: np.ndarray) -> None:
        """Clear what the ledger has of these items' stocks, as they are being replaced."""
        self.send_showings(items)
        self.ledger[items[:, None], _OF_ONE_STOCK] = 0
        self.ledger[items, columns.PRICED_PRESSURE] = self.pace[columns.PRESSURE]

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


def _blank_ledger(items: int) -> np.ndarray:
    """It lies column by column, since checks and replicas scan one column of a million items."""
    ledger = np.zeros((items, columns.COLUMNS), order="F")
    ledger[:, PEAK] = columns.NEVER_SHOWN
    return ledger


def _copy_columns(ledger: np.ndarray, blank: np.ndarray, chosen: range) -> None:
    """Copy some columns into a blank ledger. Those of zeros take no memory, and are left so."""
    for column in chosen:
        if column == PEAK or ledger[:, column].any():
            blank[: len(ledger), column] = ledger[:, column]


def precedence(stamp: int, limit: float, listed: float) -> tuple[int, float, float]:
    """A sort key that is highest for the statement that holds: the latest, and then the lowest."""
    return stamp, -limit, listed


def _usual_traffic(pace: np.ndarray) -> np.ndarray:
    """float64[BINS], the lists to expect in each part of a span. Older spans count for less.

    The parts before this process saw its first list are taken to have had its mean traffic.
    """
    arrived, usual = pace[columns.ARRIVED : columns.EXPECTED], pace[columns.EXPECTED :]
    unseen = np.clip(pace[columns.BEGUN_AT] * columns.BINS - np.arange(columns.BINS), 0, 1)
    whole = arrived + unseen * arrived.sum() / max(columns.BINS - unseen.sum(), 1)
    return (whole + usual) / 2 if usual.any() and whole.any() else whole + usual
