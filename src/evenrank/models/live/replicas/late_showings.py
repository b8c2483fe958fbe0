"""Showings that a replica made after another had changed the capacity, and before it heard of that.

They were made under the earlier capacity or stock, and so would never be held to the new one.
"""

import time
from collections import Counter, deque
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evenrank.kernels.live.totals import UNSENT

if TYPE_CHECKING:
    from evenrank.models.live.state import LiveState

# A restock is in force this long after it was made. Replicas that are in step hear of it sooner.
SECONDS_TO_HEAR = 0.5
_LISTS_KEPT = 20_000


class _Shown(NamedTuple):
    """One list's time in microseconds, its period, and its items' keys and stocks' numbers."""

    stamp: int
    period: int
    keys: list[str]
    stocks: list[int]


class LateShowings:
    """One replica's latest lists. Every call holds the state's lock."""

    def __init__(self) -> None:
        self._lists: deque[_Shown] = deque(maxlen=_LISTS_KEPT)
        self._heard: dict[str, int] = {}  # by item, when this replica heard of its change

    def add(self, state: "LiveState", items: np.ndarray) -> None:
        """A list has shown these items by the capacities that were known, and stated none."""
        if len(items):
            capacities, keys = state.catalogue.capacities, state.items.keys
            stocks = capacities.stocks["number"][items].tolist()
            named = [keys[item] for item in items.tolist()]
            self._lists.append(_Shown(time.time_ns() // 1000, capacities.period, named, stocks))

    def hear(self, state: "LiveState", items: np.ndarray) -> None:
        """Another replica has changed the capacities of these items."""
        if self._lists:
            keys = map(state.items.keys.__getitem__, items.tolist())
            self._heard |= dict.fromkeys(keys, time.time_ns() // 1000)

    def judge(self, state: "LiveState") -> np.ndarray:
        """Hold the late showings to what was heard. Returns the codes of their items."""
        heard, self._heard = self._heard, {}
        if not heard:
            return np.zeros(0, np.int64)
        capacities, items = state.catalogue.capacities, state.items.find(list(heard))
        stamps, stocks = capacities.statements["stamp"][items], capacities.stocks["number"][items]
        in_force = stamps + (stamps == stocks) * round(1e6 * SECONDS_TO_HEAR)
        changes = dict(
            zip(heard, zip(in_force.tolist(), stocks.tolist(), strict=True), strict=True)
        )
        earliest, uncounted = int(in_force.min()), Counter[str]()
        for shown in takewhile(lambda each: each.stamp > earliest, reversed(self._lists)):
            for key, stock in zip(shown.keys, shown.stocks, strict=True):
                is_late = key in changes and changes[key][0] < shown.stamp <= heard[key]
                if is_late and shown.period == capacities.period:
                    uncounted[key] += stock != changes[key][1]
        late = state.items.find(list(uncounted))
        capacities.ledger[late, UNSENT] += list(uncounted.values())
        capacities.judge_showings(late)
        state.catalogue.refresh_offer(late)
        return late
