"""Retries that two replicas answered before either knew of the other's answer.

The store tells the replica that was second, and that one takes its count back. If the two answers
differ, either may have been shown. Both lists then stay in the totals, as one request.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from evenrank.models.live.market.stock_ledger import Showings
from evenrank.models.live.replicas.journal import Footprint
from evenrank.models.live.replicas.shared_keys import LISTS_KEY, amounts_by_key, as_key
from evenrank.models.live.replicas.shared_stock import parts_of_keys
from evenrank.models.live.roster import Roster
from evenrank.models.live.state import LiveState
from evenrank.server.stores.protocol import ID_LENGTH, STORED_ANSWERS


class Trace(NamedTuple):
    """What one request added to the totals, and took from stock."""

    footprint: Footprint
    roster: Roster
    showings: Showings | None
    numbering: int  # as in the `Journal`


class DoubleCounts:
    """The traces of this replica's latest requests with an id.

    `corrected` is for the thread that syncs, and other calls hold the state's lock.
    """

    def __init__(self, state: LiveState) -> None:
        self._state = state
        self._latest: OrderedDict[str, tuple[str, Trace]] = OrderedDict()
        self._excess: dict[str, float] = {}

    @property
    def has_corrections(self) -> bool:
        """Whether anything has been taken back since the last batch."""
        return bool(self._excess)

    def watch(self, answer: Callable[[], str]) -> tuple[str, Trace | None]:
        """Call `answer`, and return its text and its trace, or None if it counted no list."""
        journal = self._state.journal
        assert journal is not None
        journal.watch()
        try:
            text = answer()
        finally:
            footprint = journal.footprint(self._state.totals)
        showings = self._showings(journal.spent) if len(journal.spent) else None
        if footprint is None:
            return text, None
        return text, Trace(footprint, self._state.roster, showings, journal.numbering)

    def remember(self, record: str, trace: Trace | None) -> None:
        """Keep the trace of the request with this `Ticket.record`."""
        if trace is not None:
            self._latest[record[:ID_LENGTH]] = record, trace
        if len(self._latest) > STORED_ANSWERS:
            self._latest.popitem(last=False)

    def take_back(self, forerunners: Iterable[str]) -> int:
        """Undo the requests that repeated these records of others. Returns how many did."""
        count, journal = 0, self._state.journal
        assert journal is not None
        for first in forerunners:
            record, trace = self._latest.pop(first[:ID_LENGTH], ("", None))
            # An id that was used again for other content is of another request.
            if trace is None or not record.startswith(first[: 2 * ID_LENGTH]):
                continue
            count += 1
            # Once the codes have been compacted, a trace no longer says what to take back.
            if record != first or trace.numbering != journal.numbering:
                self._add_excess({LISTS_KEY: 1})
                continue
            self._add_excess(amounts_by_key(self._state, trace.footprint, trace.roster))
            if trace.showings is not None:
                self._refund(trace.showings)
        return count

    def corrected(self, amounts: Mapping[str, float]) -> dict[str, float]:
        """The amounts of a batch, less what has been taken back since the last one."""
        excess, self._excess = self._excess, {}
        return {**amounts, **{key: amounts.get(key, 0) - by for key, by in excess.items()}}

    def _add_excess(self, amounts: Mapping[str, float]) -> None:
        for key, amount in amounts.items():
            self._excess[key] = self._excess.get(key, 0) + amount

    def _showings(self, items: np.ndarray) -> Showings:
        """One of each item, from its current stock."""
        capacities = self._state.catalogue.capacities
        stocks, limits = capacities.stocks["number"][items], capacities.limits[items]
        return Showings(items, stocks, capacities.period, limits, np.ones(len(items)))

    def _refund(self, shown: Showings) -> None:
        """Give back the showings of the items whose stock and capacity are still the same."""
        now = self._showings(shown.items)
        is_same = (now.stocks == shown.stocks) & (now.limits == shown.limits)
        refunded = self._showings(shown.items[is_same & (now.period == shown.period)])
        keys = map(as_key, parts_of_keys(refunded, self._state.items.keys))
        self._add_excess(dict.fromkeys(keys, 1))
        if self._state.gate:
            self._state.gate.refund(refunded.items)
