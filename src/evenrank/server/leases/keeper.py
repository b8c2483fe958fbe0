"""The thread that keeps a replica's leases, and the short wait of a request that lacks one."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from itertools import compress

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from evenrank.errors import InputError
from evenrank.models.live.state import LiveState
from evenrank.server.leases import in_redis
from evenrank.server.leases.book import LeaseBook, LeaseNeeded
from evenrank.server.leases.guard import CapacityGuard
from evenrank.server.log import reason, say
from evenrank.server.stores.redis_connection import RedisConnection

LONGEST_WAIT = 0.1  # seconds, for one request in all
_MOST_WAITS = 4  # A further one is needed only if another replica has just taken an item.
_SECONDS_BETWEEN_REVIEWS = 0.2
_MOST_DELETED = 2000  # records, in one exchange
_SECONDS_TO_REPLY = 1  # After a failover, a replica has to be back before it is given up.


class LeaseKeeper(CapacityGuard):
    """Leases for one state, from the Redis at `url`. It becomes the state's gate.

    Attributes:
        book: The leases.
        waited: The requests that waited for one.
    """

    def __init__(self, state: LiveState, url: str) -> None:
        connection = RedisConnection(url, _SECONDS_TO_REPLY)
        self._state, self._name, self._store = (
            state,
            connection.name,
            in_redis.RedisLeases(connection),
        )
        self.book = state.gate = LeaseBook(state, self._store.replica)
        self.waited, self._is_closing, self._is_up, self._is_open = 0, False, True, False
        self._waiting: list[Future[None]] = []
        self._asked_at, self._reviewed_at = math.inf, -math.inf
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="evenrank-leases", daemon=True)

    def start(self) -> None:
        """Begin to lease. A new store opens after a moment, and that is waited for here."""
        deadline = time.monotonic() + in_redis.SECONDS_OF_GRACE + in_redis.SECONDS_OF_SILENCE
        self._sync(refusing=InputError)
        while self._is_up and not self.book.is_granting and time.monotonic() < deadline:
            time.sleep(0.02)
            self._sync()
        self._thread.start()

    async def answer(self, once: Callable[[], str]) -> str:
        """Call `once`, which counts a list, and again after each exchange that it has to wait for.

        Other requests are answered meanwhile. In the end it makes do with the leases at hand.
        """
        deadline, waits = time.monotonic() + LONGEST_WAIT, 0
        while True:
            with self._state.lock:
                now = time.monotonic()
                self.book.is_granting &= now < self._asked_at + LONGEST_WAIT
                self.book.may_wait = waits < _MOST_WAITS and now < deadline
                try:
                    return once()
                except LeaseNeeded:
                    exchanged: Future[None] = Future()
                    self._waiting.append(exchanged)
                finally:
                    self.book.may_wait = False
                    if self._waiting or (self.book.is_running_low and self.book.is_granting):
                        self._wake.set()
            self.waited += not waits
            waits += 1
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(exchanged), deadline - time.monotonic())

    def confirm(self) -> None:
        self.book.knows_totals = True

    def metrics(self) -> Iterator[Metric]:
        with self._state.lock:
            book, held = self.book, self.book.held
        is_up = book.is_granting and book.knows_totals
        yield GaugeMetricFamily("evenrank_leasing", "1 if leases are granted promptly.", is_up)
        yield GaugeMetricFamily("evenrank_leased_showings", "Leased and not yet spent.", held)
        for name, text, count in [
            ("lease_waits", "Requests that waited for a lease.", self.waited),
            ("lists_lacking_leases", "Lists that lost an item for want of one.", book.lacking),
        ]:
            yield CounterMetricFamily(f"evenrank_{name}", text, count)

    def close(self, *, is_stored: bool) -> None:
        """Give back all that is unspent."""
        self._is_closing = True
        if self._thread.is_alive():
            self._wake.set()
            self._thread.join()
            self._sync(is_leaving=True)
        self._store.close()

    def _keep(self) -> None:
        while not self._is_closing:
            # Requests do not wait after a slow exchange, so the next must soon show if that lasts.
            was_slow = self._is_open and not self.book.is_granting
            self._wake.wait(0 if was_slow else _SECONDS_BETWEEN_REVIEWS)
            self._wake.clear()
            self._sync()

    def _sync(
        self, refusing: type[Exception] | tuple[()] = (), *, is_leaving: bool = False
    ) -> None:
        """Make one exchange. A failure is only logged, unless it is of a `refusing` type."""
        with self._state.lock:
            waiting, self._waiting = self._waiting, []
        try:
            self._exchange(is_leaving)
        except refusing:
            raise
        except Exception as error:
            if self._is_up:
                say(
                    f"warning: cannot lease from {self._name}: {reason(error)}. "
                    "Showing only what is leased already"
                )
            with self._state.lock:
                self._is_up = self._is_open = self.book.is_granting = False
        for exchanged in waiting:
            if exchanged.set_running_or_notify_cancel():
                exchanged.set_result(None)

    def _exchange(self, is_leaving: bool) -> None:
        with self._state.lock:
            now = time.monotonic()
            is_routine = self._is_open and now >= self._reviewed_at + _SECONDS_BETWEEN_REVIEWS
            claims = self.book.claims(is_routine=is_routine, is_leaving=is_leaving)
            self._reviewed_at = now if is_routine else self._reviewed_at
            self._asked_at = time.monotonic()
            # An item that has come back meanwhile may have a lease again.
            due, self.book.forgotten = (
                self.book.forgotten[:_MOST_DELETED],
                self.book.forgotten[_MOST_DELETED:],
            )
            gone = list(compress(due, self._state.items.find(due) < 0))
            if self.book.forgotten:
                self._wake.set()
        grants = self._store.exchange(claims, gone=gone, is_leaving=is_leaving)
        is_prompt = time.monotonic() < self._asked_at + LONGEST_WAIT
        with self._state.lock:
            self.book.take(claims, grants)
            self.may_have_lost_leases = grants.has_missing
            self._is_up, self._is_open, self._asked_at = True, grants.is_open, math.inf
            self.book.is_granting = grants.is_open and is_prompt
