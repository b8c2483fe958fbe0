"""What replicas tell each other of stock: its showings, restocks, and the most that was used.

Showings are totals under the key `["stock", null, item, stock, period, limit]`, where `limit` is
the capacity that they were made under. So a late replica's showings go to the stock that they came
from, and a capacity that is lowered later says nothing about them. The keys of an item's current
stock and of the one before are kept, and older ones are deleted.

Version 0.1.0 wrote `["items", null, 0, 0, item]`. Those are showings of the first stock. They are
held once to the capacities then in force, which the key `["items_judged", null]` records.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

import numpy as np

from evenrank.kernels.live.stock import HELD_TO, PEAK
from evenrank.kernels.live.totals import SENT, SHARED, UNSENT
from evenrank.models.live.market.stock_ledger import STOCK, Showings
from evenrank.models.live.replicas.facts import AboutItems, Codes, Parts, Rank, is_stamp
from evenrank.models.live.state import LiveState

_JUDGED = "items_judged"
_UNDER_NO_KNOWN_LIMIT = -1.0


class Restocks(AboutItems):
    """`[item, *stock]`: an item's current stock, in the fields of `capacities.STOCK`."""

    kind, n_parts = "restock", 7

    def __init__(self, state: LiveState) -> None:
        super().__init__(state)
        capacities = state.catalogue.capacities
        is_changed = capacities.stocks != np.zeros(1, STOCK)
        capacities.restocked = set(np.flatnonzero(is_changed).tolist())

    def unsent(self) -> Iterable[Parts]:
        items, capacities = self.state.names["item"].keys, self.state.catalogue.capacities
        restocked, capacities.restocked = capacities.restocked, set()
        return [(items[at], *capacities.stocks[at].item()) for at in restocked]

    def is_sound(self, parts: Parts) -> bool:
        _, number, is_updated, turns, is_counted_down, is_lowered, size = parts
        has_flags = all(type(flag) is bool for flag in (is_updated, is_counted_down, is_lowered))
        return is_stamp(number) and is_stamp(turns) and has_flags and 0 <= size < np.inf

    def apply(self, codes: Sequence[Codes], facts: Sequence[Parts]) -> None:
        pairs = zip(codes, facts, strict=True)
        latest = dict(sorted((item, tuple(parts[1:])) for (item,), parts in pairs if item >= 0))
        items, stocks = np.array(list(latest), np.int64), np.array(list(latest.values()), STOCK)
        self.state.catalogue.capacities.take_stocks(items, stocks)
        self.state.catalogue.refresh_offer(items)

    def rank(self, codes: Codes, parts: Parts) -> Rank | None:
        return parts[0], tuple(parts[1:])


class Peaks(AboutItems):
    """`[item, used]`: the most of a capacity that an item used, which outlasts its stock.

    There is one for each item that went over its capacity, and one for the highest of the others.
    """

    kind, n_parts = "peak", 2

    def __init__(self, state: LiveState) -> None:
        super().__init__(state)
        self._told: dict[str | None, float] = {}

    def unsent(self) -> Iterable[Parts]:
        assert self.state.journal is not None
        capacities = self.state.catalogue.capacities
        rejudged, capacities.rejudged = np.fromiter(capacities.rejudged, np.int64), set()
        items = np.append(self.state.journal.shown, rejudged)
        peaks = capacities.ledger[items, PEAK]
        if not (self.state.params.has_capacity and len(peaks)):
            return []
        highest, keys, facts = int(peaks.argmax()), self.state.names["item"].keys, []
        for at in np.flatnonzero(peaks > 1).tolist() if peaks[highest] > 1 else [highest]:
            if self._is_news(item := keys[items[at]], used := float(peaks[at])):
                facts.append((item, used))
        return facts

    def is_sound(self, parts: Parts) -> bool:
        return bool(parts[1] >= 0)

    def apply(self, codes: Sequence[Codes], facts: Sequence[Parts]) -> None:
        ledger = self.state.catalogue.capacities.ledger
        for (code,), (item, used) in zip(codes, facts, strict=True):
            if code >= 0:
                ledger[code, PEAK] = max(ledger[code, PEAK], used)
                self._is_news(item, used)

    def rank(self, codes: Codes, parts: Parts) -> Rank | None:
        return parts[0] if parts[1] > 1 else None, (parts[1],)

    def _is_news(self, item: str, used: float) -> bool:
        """Whether this is above what the store has, which it is then taken to have."""
        subject = item if used > 1 else None
        is_news = used > self._told.get(subject, 0)
        if is_news:
            self._told[subject] = used
        return is_news


# What the showings under one key were made from: the period, the stock and the limit. Later stocks
# sort higher. The garbage collector leaves a million plain tuples alone, but not named ones.
_Source = tuple[int, int, float]


class SharedShowings:
    """One replica's part in sharing the showings. Every call holds the state's lock."""

    kinds = ("stock", "items", _JUDGED)

    def __init__(self, state: LiveState) -> None:
        assert state.journal is not None
        self._state, self._journal = state, state.journal
        self._changed: set[int] = set()  # the items whose ledger is behind the store
        self._counted: list[np.ndarray] = []  # those that no longer are, since the last `receive`
        self._unjudged: list[int] = []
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

    @property
    def backlog(self) -> int:
        """How many items have yet to be counted."""
        return len(self._changed)

    def codes(self, kind: str, keys: Sequence[Parts]) -> list[int]:
        """The code of the item in each key of one kind, or -1."""
        if kind == _JUDGED:
            return [-1] * len(keys)
        ids = [parts[0 if kind == "stock" else 2] for parts in keys]
        return list(self._state.items.codes(ids).tolist())

    def unsent(self) -> list[tuple[Parts, float]]:
        """The parts of each key to add to, and the amount. They then count as sent."""
        capacities, keys = self._state.catalogue.capacities, self._state.names["item"].keys
        if self._state.params.has_capacity:
            capacities.send_showings(self._journal.shown)
        self._sent, capacities.unsent = capacities.unsent, []
        amounts: list[tuple[Parts, float]] = [([_JUDGED, None], 1.0)] * self._has_judged
        self._has_judged = False
        for showings in self._sent:
            amounts += zip(parts_of_keys(showings, keys), showings.counts.tolist(), strict=True)
        return amounts

    def learn(self, kind: str, keys: list[str], items: list[int], parts: list[Parts]) -> None:
        """Index keys of one kind that are new to this replica."""
        self._is_judged |= kind == _JUDGED
        for key, item, on in zip(keys, items, parts, strict=True):
            if item >= 0:
                source = (0, 0, _UNDER_NO_KNOWN_LIMIT) if kind == "items" else (on[2], on[1], on[3])
                self._items[key] = item
                self._sources.setdefault(item, {})[key] = source

    def note(self, updated: Iterable[str]) -> None:
        """Put the items of any of these keys, and all in a new period, in the `backlog`."""
        self._state.renew_stock()
        self._changed.update(self._items[key] for key in updated if key in self._items)
        if (period := self._state.catalogue.capacities.period) != self._period:
            self._changed, self._period = set(self._sources), period

    def count(self, totals: Mapping[str, float], most: int) -> None:
        """Bring so many items of the `backlog` up to the store's `totals`."""
        items = [self._changed.pop() for _ in range(min(most, self.backlog))]
        self._counted.append(np.array(items, np.int64))
        others = self._count_plain([item for item in items if item in self._sources], totals)
        self._unjudged += [item for item in others if self._count(item, totals)]

    def receive(self, totals: Mapping[str, float], is_sent: bool) -> None:
        """Bring the ledger up to the store's `totals`. With `is_sent`, they have the last sent."""
        self.count(totals, self.backlog)
        sent, self._sent = (self._sent, []) if is_sent else ([], self._sent)
        for showings in sent:
            self._confirm(showings)
            self._counted.append(showings.items)
        counted, self._counted = np.concatenate(self._counted), []
        self._state.catalogue.refresh_offer(counted)
        self._journal.items.add(counted, len(self._state.items))  # Their peaks may have risen.
        unjudged, self._unjudged = self._unjudged, []
        if unjudged and not self._is_judged:
            self._state.catalogue.capacities.judge_showings(np.array(unjudged))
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

    def renumber(self, codes: list[int]) -> list[str]:
        """Take the items' new `codes`. Returns the keys of those that have -1, for deletion.

        It is called between syncs, and needs no lock.
        """
        stale = [key for key, item in self._items.items() if codes[item] < 0]
        self._items = {key: codes[item] for key, item in self._items.items() if codes[item] >= 0}
        self._sources = {codes[item]: sources for item, sources in self._sources.items()}
        self._sources.pop(-1, None)
        return stale

    def _count_plain(self, items: list[int], totals: Mapping[str, float]) -> list[int]:
        """`_count` at once those with one key, of the current stock. Returns the other items."""
        capacities = self._state.catalogue.capacities
        plain, others, period = list[float](), [], capacities.period
        for item, stock in zip(items, capacities.stocks["number"][items].tolist(), strict=True):
            sources = self._sources[item]
            its_period, its_stock, limit = sources[key := next(iter(sources))]
            if len(sources) > 1 or its_period != period or its_stock != stock or limit <= 0:
                others.append(item)
            else:
                plain += item, totals[key], limit
        if plain:
            codes, shown, limits = np.array(plain, float).reshape(-1, 3).T
            ledger = capacities.ledger
            rows = codes.astype(np.int64)
            ledger[rows, SHARED] = shown
            ledger[rows, PEAK] = np.maximum(ledger[rows, PEAK], shown / limits)
            held_to = np.maximum(shown, limits)
            ledger[rows, HELD_TO] = np.where(ledger[rows, UNSENT], ledger[rows, HELD_TO], held_to)
        return others

    def _count(self, item: int, totals: Mapping[str, float]) -> bool:
        """Write an item's shared showings, judge them, and mark its old keys as stale.

        Returns whether some of its showings were made under no known capacity.
        """
        capacities, by_stock = self._state.catalogue.capacities, self._by_stock(item, totals)
        latest = max(stock for _, stock in by_stock)
        if latest > capacities.stocks["number"][item]:
            capacities.take_stocks(np.array([item]), np.array([(latest, 0, 0, 0, 0, 0)], STOCK))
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


def parts_of_keys(showings: Showings, ids: Sequence[str]) -> list[Parts]:
    """The parts of the key of each item's showings. `ids` has the items' keys by code."""
    columns = showings.items.tolist(), showings.stocks.tolist(), showings.limits.tolist()
    return [
        ("stock", None, ids[item], stock, showings.period, limit)
        for item, stock, limit in zip(*columns, strict=True)
    ]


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
