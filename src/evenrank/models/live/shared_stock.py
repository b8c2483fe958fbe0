"""What replicas tell each other of stock: its showings, restocks, and the most that was used.

Showings are totals under the key `["stock", null, item, stock, period, limit]`, where `limit` is
the capacity that they were made under. So a late replica's showings go to the stock that they came
from, and a capacity that is lowered later says nothing about them. The keys of an item's current
stock and of the one before are kept, and older ones are deleted.

Version 0.1.0 wrote `["items", null, 0, 0, item]`. Those are showings of the first stock. They are
held once to the capacities then in force, which the key `["items_judged", null]` records.
"""

from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from evenrank.kernels.live.stock import HELD_TO, PEAK
from evenrank.kernels.live.totals import SENT, SHARED, UNSENT
from evenrank.models.live.capacities import STOCK, Showings
from evenrank.models.live.facts import Codes, Facts, Parts, Rank, is_stamp
from evenrank.models.live.state import LiveState

_JUDGED = "items_judged"
_UNDER_NO_KNOWN_LIMIT = -1.0


class Restocks(Facts):
    """`[item, number, is_emptied, replaced]`: an item's current stock, as a `capacities.STOCK`."""

    kind, n_parts = "restock", 4

    def __init__(self, state: LiveState) -> None:
        super().__init__(state)
        capacities = state.catalogue.capacities
        is_changed = (capacities.stocks["number"] > 0) | capacities.stocks["is_emptied"]
        capacities.restocked = set(np.flatnonzero(is_changed).tolist())

    def unsent(self) -> Iterable[Parts]:
        items, capacities = self.state.names["item"].keys, self.state.catalogue.capacities
        restocked, capacities.restocked = capacities.restocked, set()
        return [(items[at], *capacities.stocks[at].item()) for at in restocked]

    def is_sound(self, parts: Parts) -> bool:
        return is_stamp(parts[1]) and type(parts[2]) is bool and -1 <= parts[3] < np.inf

    def codes(self, parts: Parts) -> Codes:
        return (self.state.names["item"].code(parts[0]),)

    def apply(self, codes: Codes, parts: Parts) -> None:
        if codes[0] >= 0:
            stocks = np.array([tuple(parts[1:])], STOCK)
            self.state.catalogue.capacities.take_stocks(np.array(codes), stocks)
            self.state.catalogue.refresh_offer(np.array(codes))

    def rank(self, codes: Codes, parts: Parts) -> Rank | None:
        return codes, tuple(parts[1:])


class Peaks(Facts):
    """`[item, used]`: the most of a capacity that an item used, which outlasts its stock.

    There is one for each item that went over its capacity, and one for the highest of the others.
    """

    kind, n_parts = "peak", 2

    def __init__(self, state: LiveState) -> None:
        super().__init__(state)
        self._told: dict[int | None, float] = {}

    def unsent(self) -> Iterable[Parts]:
        peaks = self.state.catalogue.capacities.ledger[:, PEAK]
        if not (self.state.params.has_capacity and len(peaks)):
            return []
        highest, keys, facts = int(peaks.argmax()), self.state.names["item"].keys, []
        for item in np.flatnonzero(peaks > 1).tolist() if peaks[highest] > 1 else [highest]:
            if self._is_news(item, used := float(peaks[item])):
                facts.append((keys[item], used))
        return facts

    def is_sound(self, parts: Parts) -> bool:
        return bool(parts[1] >= 0)

    def codes(self, parts: Parts) -> Codes:
        return (self.state.names["item"].code(parts[0]),)

    def apply(self, codes: Codes, parts: Parts) -> None:
        if codes[0] >= 0:
            ledger = self.state.catalogue.capacities.ledger
            ledger[codes[0], PEAK] = max(ledger[codes[0], PEAK], parts[1])
            self._is_news(codes[0], parts[1])

    def rank(self, codes: Codes, parts: Parts) -> Rank | None:
        return codes if parts[1] > 1 else None, (parts[1],)

    def _is_news(self, item: int, used: float) -> bool:
        """Whether this is above what the store has, which it is then taken to have."""
        subject = item if used > 1 else None
        is_news = used > self._told.get(subject, 0)
        if is_news:
            self._told[subject] = used
        return is_news


class _Source(NamedTuple):
    """What the showings under one key were made from. Later stocks sort higher."""

    period: int
    stock: int
    limit: float


class SharedShowings:
    """One replica's part in sharing the showings. Every call holds the state's lock."""

    kinds = ("stock", "items", _JUDGED)

    def __init__(self, state: LiveState) -> None:
        self._state = state
        self._items: dict[str, int] = {}
        self._sources: dict[int, dict[str, _Source]] = {}
        self._sent: list[Showings] = []
        self._period: int | None = None
        self._is_judged = self._has_judged = False
        self._stale: list[str] = []

    @staticmethod
    def is_sound(kind: str, parts: Parts) -> bool:
        """Whether a replica could have written a key with these parts after its era."""
        if kind == "stock":
            _, stock, period, limit = parts
            return is_stamp(stock) and type(period) is int and limit >= 0
        return not parts if kind == _JUDGED else len(parts) == 3 and parts[:2] == [0, 0]

    def code(self, kind: str, parts: Parts) -> int:
        """The code of a key's item, or -1."""
        if kind == _JUDGED:
            return -1
        return self._state.names["item"].code(parts[0 if kind == "stock" else 2])

    def unsent(self) -> list[tuple[Parts, float]]:
        """The parts of each key to add to, and the amount. They then count as sent."""
        capacities, keys = self._state.catalogue.capacities, self._state.names["item"].keys
        if self._state.params.has_capacity:
            capacities.send_showings(np.flatnonzero(capacities.ledger[:, UNSENT]))
        self._sent, capacities.unsent = capacities.unsent, []
        amounts: list[tuple[Parts, float]] = [([_JUDGED, None], 1.0)] * self._has_judged
        self._has_judged = False
        for items, stocks, period, limits, counts in self._sent:
            columns = items.tolist(), stocks.tolist(), limits.tolist(), counts.tolist()
            for item, stock, limit, count in zip(*columns, strict=True):
                amounts.append((["stock", None, keys[item], stock, period, limit], count))
        return amounts

    def learn(self, key: str, item: int, kind: str, parts: Parts) -> None:
        """Index a key that is new to this replica."""
        self._is_judged |= kind == _JUDGED
        if item >= 0:
            is_first = kind == "items"
            source = (0, 0, _UNDER_NO_KNOWN_LIMIT) if is_first else (parts[2], parts[1], parts[3])
            self._items[key] = item
            self._sources.setdefault(item, {})[key] = _Source(*source)

    def receive(self, totals: Mapping[str, float], updated: Iterable[str], is_sent: bool) -> None:
        """Bring the ledger up to the store's `totals`. With `is_sent`, they have the last sent."""
        self._state.renew_stock()
        capacities = self._state.catalogue.capacities
        changed = {self._items[key] for key in updated if key in self._items}
        if capacities.period != self._period:
            changed, self._period = set(self._sources), capacities.period
        sent, self._sent = (self._sent, []) if is_sent else ([], self._sent)
        unjudged = [item for item in changed if self._count(item, totals)]
        for showings in sent:
            self._confirm(showings)
        self._state.catalogue.refresh_offer(np.fromiter(changed, np.int64))
        if unjudged and not self._is_judged:
            capacities.judge_showings(np.array(unjudged))
            self._is_judged = self._has_judged = True

    def stale_keys(self) -> list[str]:
        """Forget the keys of old stocks, and return them for deletion."""
        stale, self._stale = self._stale, []
        for key in stale:
            if (item := self._items.pop(key, None)) is not None:
                del self._sources[item][key]
                if not self._sources[item]:
                    del self._sources[item]
        return stale

    def _count(self, item: int, totals: Mapping[str, float]) -> bool:
        """Write an item's shared showings, judge them, and mark its old keys as stale.

        Returns whether some of its showings were made under no known capacity.
        """
        capacities, by_stock = self._state.catalogue.capacities, self._by_stock(item, totals)
        latest = max(stock for _, stock in by_stock)
        if latest > capacities.stocks["number"][item]:
            capacities.take_stocks(np.array([item]), np.array([(latest, False, -1)], STOCK))
        current = capacities.period, int(capacities.stocks["number"][item])
        row, limit = capacities.ledger[item], float(capacities.limits[item])
        row[PEAK] = max(row[PEAK], *map(_least_peak, by_stock.values()))
        by_limit = by_stock.get(current, {})
        row[SHARED] = shown = sum(by_limit.values())
        if by_limit and not row[UNSENT]:
            row[HELD_TO] = limit if limit in by_limit and shown <= limit else max(shown, *by_limit)
        # The stock before stays for a while, so that late showings are judged with the rest of it.
        earlier = [each for each in by_stock if (current[0] - 1, 0) <= each < current]
        oldest = max(earlier, default=current)
        self._stale += [key for key, source in self._sources[item].items() if source[:2] < oldest]
        return _UNDER_NO_KNOWN_LIMIT in by_limit

    def _by_stock(
        self, item: int, totals: Mapping[str, float]
    ) -> dict[tuple[int, int], dict[float, float]]:
        """An item's showings by period and stock, and then by the capacity that they were under."""
        by_stock: dict[tuple[int, int], dict[float, float]] = {}
        for key, (period, stock, limit) in self._sources[item].items():
            by_limit = by_stock.setdefault((period, stock), {})
            by_limit[limit] = by_limit.get(limit, 0) + totals[key]
        return by_stock

    def _confirm(self, showings: Showings) -> None:
        """The store has these showings, and so tells how many of their stock came before them."""
        capacities = self._state.catalogue.capacities
        if showings.period != capacities.period:
            return
        is_current = showings.stocks == capacities.stocks["number"][showings.items]
        items, ledger = showings.items[is_current], capacities.ledger
        ledger[items, SENT] -= showings.counts[is_current]
        items = items[showings.limits[is_current] == capacities.limits[items]]
        items = items[capacities.limits[items] > 0]
        used = ledger[items, SHARED] / capacities.limits[items]
        ledger[items, PEAK] = np.maximum(ledger[items, PEAK], used)


def _least_peak(by_limit: Mapping[float, float]) -> float:
    """The most of a capacity that one stock's showings used, in the order that is kindest to them.

    That order is by rising capacity, since the keys do not say which capacity came first.
    """
    limits = sorted(by_limit)
    totals = accumulate(by_limit[limit] for limit in limits)
    return max(
        0.0 if limit < 0 or not total else total / limit if limit else np.inf
        for limit, total in zip(limits, totals, strict=True)
    )
