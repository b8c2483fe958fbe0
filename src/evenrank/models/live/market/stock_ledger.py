"""The showings of each item's current stock, and their renewal in each period."""

from typing import NamedTuple

import numpy as np

from evenrank.kernels.live import stock as columns
from evenrank.kernels.live.stock import HELD_TO, MARKS, PAID, PEAK, PRICE
from evenrank.kernels.live.totals import SENT, SHARED, UNSENT
from evenrank.metrics.market import capacity_used
from evenrank.models.live.copying import Copyable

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


class StockLedger(Copyable):
    """The stocks and their use, by item code. `RunningCapacities` says how large they are.

    Attributes:
        renews: Whether every stock is replaced in each period.
        limits: float64[items], the capacities in force.
        stocks: Each item's current stock, as a `STOCK`.
        ledger, pace: The showings and the prices, as `kernels.live.stock` lays them out.
        revised: The items with a statement that other replicas have not been told of. None if the
            totals are not shared.
        rejudged: Likewise those whose earlier showings have been held to a capacity.
        unsent: Likewise the showings that have left the ledger.
    """

    def __init__(self, limits: np.ndarray, *, renews: bool) -> None:
        self.limits, self.renews = limits, renews
        self.stocks, self.ledger = np.zeros(len(limits), STOCK), blank_ledger(len(limits))
        self.pace = np.zeros(columns.PACE_SIZE)
        self.pace[[columns.PERIOD, columns.COUNTED]] = columns.NOT_STARTED, -1
        self.revised: set[int] | None = None
        self.rejudged: set[int] = set()
        self.unsent: list[Showings] = []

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

    def _empty_ledger(self, items: np.ndarray) -> None:
        """Clear what the ledger has of these items' stocks, as they are being replaced."""
        self.send_showings(items)
        self.ledger[items[:, None], _OF_ONE_STOCK] = 0
        self.ledger[items, columns.PRICED_PRESSURE] = self.pace[columns.PRESSURE]

    def _grow_to_limits(self) -> None:
        """Make the other arrays as long as `limits`."""
        more = len(self.limits) - len(self.stocks)
        self.stocks = np.append(self.stocks, np.zeros(more, STOCK))
        ledger = blank_ledger(len(self.limits))
        _copy_columns(self.ledger, ledger, range(columns.COLUMNS))
        self.ledger = ledger

    def _carry_on_from(self, other: "StockLedger") -> None:
        """Fill a blank ledger with another's stocks, whose showings all count as unsent."""
        self.stocks, self.pace = other.stocks.copy(), other.pace.copy()
        _copy_columns(other.ledger, self.ledger, range(UNSENT + 1, columns.COLUMNS))
        self.ledger[:, UNSENT] = other.shown()


def blank_ledger(items: int) -> np.ndarray:
    """It lies column by column, since checks and replicas scan one column of a million items."""
    ledger = np.zeros((items, columns.COLUMNS), order="F")
    ledger[:, PEAK] = columns.NEVER_SHOWN
    return ledger


def _copy_columns(ledger: np.ndarray, blank: np.ndarray, chosen: range) -> None:
    """Copy some columns into a blank ledger. Those of zeros take no memory, and are left so."""
    for column in chosen:
        if column == PEAK or ledger[:, column].any():
            blank[: len(ledger), column] = ledger[:, column]


def _usual_traffic(pace: np.ndarray) -> np.ndarray:
    """float64[BINS], the lists to expect in each part of a span. Older spans count for less.

    The parts before this process saw its first list are taken to have had its mean traffic.
    """
    arrived, usual = pace[columns.ARRIVED : columns.EXPECTED], pace[columns.EXPECTED :]
    unseen = np.clip(pace[columns.BEGUN_AT] * columns.BINS - np.arange(columns.BINS), 0, 1)
    whole = arrived + unseen * arrived.sum() / max(columns.BINS - unseen.sum(), 1)
    return (whole + usual) / 2 if usual.any() and whole.any() else whole + usual
