"""The leases that one replica holds: which items it may show, and what it asks the store for."""

import math
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from evenrank.kernels.live.offsets import LEASED, TO_LEASE, WITHOUT_LEASE
from evenrank.models.live.names import grown
from evenrank.models.live.state import LiveState
from evenrank.server.leases.records import STOCKS_KEPT, Claim, Grants, Record

# A replica holds one part in so many of what is free. An outage spends that, and a kill wastes it.
RESERVE_PARTS = 32
# A lease is topped up at half, and that half has to outlast a failover, which takes over 3 s.
_SECONDS_OF_DEMAND = 10
_SECONDS_UNTIL_IDLE = 60
_SECONDS_TO_COLLECT = 0.25  # for a request to spend what it waited for
_MOST_HELD_AHEAD = 20_000
_REVIEWED_AT_ONCE = 250
_LARGEST_STOCK = 10**13  # Redis's JSON keeps 14 digits.


class LeaseNeeded(Exception):
    """A list was not counted, and should be asked for again after the next exchange."""


@dataclass(slots=True)
class _Lease:
    """This replica's part of one stock.

    Attributes:
        stock: The stock's id.
        spent, held: The showings that it has made, and those that it may still make.
        others: What all others have taken, as last heard.
        needed: The requests that wait for it.
        demand: Its showings, fading over `_SECONDS_OF_DEMAND`, as of `spent_at`.
        offered_at, needed_at: When it last was a candidate, and when a request last waited.
    """

    stock: str
    spent: int
    others: float
    offered_at: float
    held: int = 0
    needed: int = 0
    demand: float = 0.0
    spent_at: float = -math.inf
    needed_at: float = -math.inf

    def demand_at(self, now: float) -> float:
        return self.demand * math.exp((self.spent_at - now) / _SECONDS_OF_DEMAND)


class LeaseBook:
    """The `StockGate` of a replica. The caller of each method holds the state's lock.

    Args:
        state: The totals.
        replica: This replica's name in the records.
        clock: Gives the time in seconds.

    Attributes:
        knows_totals: Whether the shared totals have been read. Until then nothing is shown, since
            any item may have a capacity, or a later stock, that this replica has not heard of.
        is_granting: Whether the store can be expected to grant a lease promptly.
        may_wait: Whether the list at hand may raise `LeaseNeeded`.
        is_running_low: Whether an exchange should come soon, to lease ahead.
        forgotten: The items whose records the store has yet to delete.
        lacking: The lists that went without an item for want of a lease.
    """

    def __init__(
        self, state: LiveState, replica: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._state, self._replica, self._clock = state, replica, clock
        self.knows_totals = self.is_granting = self.may_wait = self.is_running_low = False
        self.lacking, self._replicas, self._is_second_try = 0, 1, False
        # All by an item's key, since replicas give out their own codes.
        self._records: dict[str, Record] = {}
        self._leases: dict[str, _Lease] = {}
        self._holding: dict[str, None] = {}  # longest since its review first
        self.forgotten: list[str] = []
        self._to_review: set[str] = set()
        self._offered: set[str] = set()
        self._unconfirmed: set[str] = set()  # The store may have another amount than ours.
        self._allowances = np.zeros(0, np.int8)

    @property
    def held(self) -> int:
        """The showings that are leased and not yet spent."""
        return sum(self._leases[key].held for key in self._holding)

    def allowances(self, items: np.ndarray) -> np.ndarray:
        # The first try bars nothing, so that it shows whether a lease was lacking.
        self._allowances = grown(self._allowances, len(self._state.items), WITHOUT_LEASE)
        self._allowances[items] = np.where(self._is_held(items), LEASED, TO_LEASE)
        if self._is_second_try:
            self._allowances[items[self._is_barred(items, self.may_wait)]] = WITHOUT_LEASE
        return self._allowances

    def lack(self, items: np.ndarray) -> None:
        missing = items[self._allowances[items] == TO_LEASE]
        if self._is_barred(missing, self.may_wait).any():
            self._is_second_try = True
            return
        self._is_second_try, now = False, self._clock()
        for key, stock, _ in self._stocks(missing):
            lease = self._lease(key, stock, now)
            lease.needed, lease.needed_at = lease.needed + 1, now
            self._to_review.add(key)
        raise LeaseNeeded

    def spend(self, items: np.ndarray) -> None:
        self.lacking += self._is_second_try
        self._is_second_try, now = False, self._clock()
        for key, _, limit in self._stocks(items):
            if limit < math.inf:
                lease = self._leases[key]
                lease.held, lease.spent = lease.held - 1, lease.spent + 1
                lease.demand, lease.spent_at = lease.demand_at(now) + 1, now
                self._to_review.add(key)
                self.is_running_low |= 2 * lease.held < self._share(key, lease, limit, now)

    def refund(self, items: np.ndarray) -> None:
        for key, stock, _ in self._stocks(items):
            if (lease := self._leases.get(key)) and lease.stock == stock and lease.spent:
                lease.held, lease.spent = lease.held + 1, lease.spent - 1
                self._to_review.add(key)

    def is_leased(self, items: np.ndarray) -> np.ndarray:
        stocks = self._stocks(items)
        return np.array([sum(self._taken(key, stock)) > 0 for key, stock, _ in stocks], bool)

    def forget(self, keys: Sequence[str]) -> None:
        for key in keys:
            if self._records.pop(key, None) is not None:
                self.forgotten.append(key)
            self._leases.pop(key, None)
            self._holding.pop(key, None)

    def barred(self, items: np.ndarray) -> np.ndarray:
        return self._is_barred(items, may_wait=True)

    def claims(self, *, is_routine: bool, is_leaving: bool = False) -> dict[str, Claim]:
        """What to say to the store. Whatever it gives back is no longer held from now on.

        Args:
            is_routine: Also look at some of the recent candidates, and of the leases held.
            is_leaving: Give everything back.
        """
        due, self._to_review, self.is_running_low = self._to_review, set(), False
        if is_leaving:
            due.update(self._holding)
        elif is_routine:
            due.update(islice(self._holding, _REVIEWED_AT_ONCE))
            if len(self._holding) < _MOST_HELD_AHEAD:
                due.update(islice(self._offered, _REVIEWED_AT_ONCE))
            self._offered -= due
        if not self.knows_totals:
            return {}
        items = self._state.items.find(list(due | self._unconfirmed))
        items, claims, now = items[items >= 0], {}, self._clock()
        showings = self._state.catalogue.capacities.shown(items).tolist()
        for (key, stock, limit), shown in zip(self._stocks(items), showings, strict=True):
            lease = self._lease(key, stock, now)
            needed, lease.needed = max(lease.needed - lease.held, 0), 0
            share = 0 if is_leaving else self._share(key, lease, limit, now)
            if now < lease.needed_at + _SECONDS_TO_COLLECT and not is_leaving:
                if lease.held > share:
                    self._to_review.add(key)
            elif lease.held > share and (lease.held > 2 * share or _free(lease, limit) < share):
                lease.held = share
                self._unconfirmed.add(key)
            ahead = share - lease.held if 2 * lease.held <= share else 0
            if needed or ahead or key in self._unconfirmed:
                claims[key] = Claim(
                    stock=stock,
                    limit=int(min(limit, _LARGEST_STOCK)),
                    shown=int(shown),
                    taken=lease.spent + lease.held,
                    needed=needed,
                    ahead=ahead,
                )
            self._file(key, lease)
        self._unconfirmed = set(claims)
        return claims

    def take(self, claims: Mapping[str, Claim], grants: Grants) -> None:
        """Take the store's reply to the latest `claims`."""
        self._replicas, self._unconfirmed = max(grants.replicas, 1), set()
        self._records |= grants.records
        for key in grants.records.keys() & self._leases.keys():
            lease = self._leases[key]
            if key in claims and claims[key]["stock"] == lease.stock:
                lease.held += grants.amounts.get(key, 0)
                self._file(key, lease)
            recorded, lease.others = self._taken(key, lease.stock)
            if recorded != lease.spent + lease.held and lease.others < math.inf:
                self._unconfirmed.add(key)
            if lease.held:
                self._to_review.add(key)

    def _share(self, key: str, lease: _Lease, limit: float, now: float) -> int:
        """How many showings to hold ahead. An item's last one is always left to the first comer."""
        left = min(limit, _LARGEST_STOCK) - lease.others - lease.spent
        if left < 2 or limit == math.inf or now > lease.offered_at + _SECONDS_UNTIL_IDLE:
            return 0
        demand = min(lease.demand_at(now), left / (2 * self._replicas))
        return max(self._reserve(key, left), int(demand))

    def _reserve(self, key: str, left: float) -> int:
        """Its part of what is left. That is rounded by lot, so that small stocks have one too."""
        lot = zlib.crc32((key + self._replica).encode()) * 0x9E3779B1 % 2**32 / 2**32
        return int(left / RESERVE_PARTS + lot)

    def _is_held(self, items: np.ndarray) -> np.ndarray:
        """bool[items], for those that can be shown at once. They are noted as candidates."""
        now, is_held = self._clock(), []
        for key, stock, limit in self._stocks(items):
            lease = self._leases.get(key)
            if lease is not None:
                lease.offered_at = now
            if limit == math.inf:
                is_held.append(self.knows_totals)
            elif lease is not None and lease.held and lease.stock == stock:
                # The capacity may have been lowered since the grant.
                is_held.append(lease.others + lease.spent < limit)
            else:
                is_held.append(False)
                if (
                    limit > 1
                    and len(self._offered) < _MOST_HELD_AHEAD
                    and self._reserve(key, limit)
                ):
                    self._offered.add(key)
        return np.array(is_held, bool)

    def _is_barred(self, items: np.ndarray, may_wait: bool) -> np.ndarray:
        """bool[items], for those that are neither held nor to be had from the store in time."""
        is_barred = ~self._is_held(items)
        if may_wait and self.is_granting and self.knows_totals:
            is_barred[is_barred] = [
                sum(self._taken(key, stock)) >= limit
                for key, stock, limit in self._stocks(items[is_barred])
            ]
        return is_barred

    def _stocks(self, items: np.ndarray) -> Iterator[tuple[str, str, float]]:
        """Each item's key, and the id and the size of its current stock."""
        capacities, keys = self._state.catalogue.capacities, self._state.items.keys
        stocks, limits = capacities.stock_ids(items), capacities.limits[items].tolist()
        return zip(map(keys.__getitem__, items.tolist()), stocks, limits, strict=True)

    def _taken(self, key: str, stock: str) -> tuple[int, float]:
        """What this replica and all others have taken of a stock, by the store's records."""
        record = self._records.get(key)
        if record is None:
            return 0, 0
        if stock not in record:
            is_retired = len(record) >= STOCKS_KEPT and stock < min(record)
            return 0, math.inf if is_retired else 0
        taken = record[stock].get(self._replica, 0)
        return taken, sum(record[stock].values()) - taken

    def _lease(self, key: str, stock: str, now: float) -> _Lease:
        """The lease on an item's current stock. One on an earlier stock is dropped."""
        lease = self._leases.get(key)
        if lease is None or lease.stock != stock:
            offered_at = now if lease is None else lease.offered_at
            lease = self._leases[key] = _Lease(stock, *self._taken(key, stock), offered_at)
        return lease

    def _file(self, key: str, lease: _Lease) -> None:
        """Put a lease last in line for review, if any of it is held."""
        self._holding.pop(key, None)
        if lease.held:
            self._holding[key] = None


def _free(lease: _Lease, limit: float) -> float:
    """What nobody has taken of a stock, as last heard."""
    return limit - lease.others - lease.spent - lease.held
