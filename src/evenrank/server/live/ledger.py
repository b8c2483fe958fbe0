"""A live server's totals: each request is counted once, and a thread syncs with the store."""

import os
import re
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path

from evenrank.errors import InputError, import_extra
from evenrank.kernels.live.totals import LISTS
from evenrank.models.live.market.compaction import compact_if_due
from evenrank.models.live.replicas.sharing import Replica
from evenrank.models.live.state import LiveState
from evenrank.server.leases.guard import CapacityGuard
from evenrank.server.leases.write_ahead import WriteAhead
from evenrank.server.live.double_counts import DoubleCounts
from evenrank.server.live.retries import Retries, Ticket
from evenrank.server.live.runs import RunMarks
from evenrank.server.log import reason, say
from evenrank.server.stores.in_file import FileStore
from evenrank.server.stores.protocol import STORED_ANSWERS, Store, TotalsDelta

_SECONDS_BETWEEN_SYNCS = 0.2
_SECONDS_BETWEEN_HEARTBEATS = 1
_SYNCS_TO_SETTLE = 30  # With fewer, replicas act on each other's news too late.
_LONGEST_STORED_ANSWER = 4096
_SECONDS_TO_STORE = 2


class SharedTotals:
    """A `LiveState`, kept in step with a store in the background.

    Args:
        state: The totals. Those that it already has are a saved model's, and only start a new
            store.
        place: A file's path or a Redis address. With None, the totals end with the process.

    Attributes:
        store: The open store, or None.
        is_in_step: Whether the last exchange with the store succeeded.
        guard: Keeps a capacity from being overspent by replicas, or through a kill.
        runs: Tells how many requests other processes may have left out of the store.
        counted: The requests that this process has counted.
        stored: How many of those the store is known to have.
        repeated: The retries that got an earlier answer, or whose count was taken back.
        failures: The exchanges that failed.
    """

    def __init__(self, state: LiveState, place: str | None) -> None:
        self.state, self.store, self.is_in_step = state, None, True
        self.counted = self.stored = self.repeated = self.failures = 0
        self._retries, self._sent, self.runs = Retries(), 0, RunMarks("")
        self._answers: deque[str] = deque(maxlen=STORED_ANSWERS)
        self.guard, self._double_counts = CapacityGuard(), DoubleCounts(state)
        if place is None:
            return
        self._replica, self._is_closing = Replica(state), False
        self._is_sending = True  # whether the store has a queued batch that it has not confirmed
        self._unread: dict[str, float] = {}  # totals from the store that are not yet applied
        self._wake, self._has_stopped = threading.Event(), threading.Event()
        # An event for each change that waits to be stored: not yet in a batch, and in the last one.
        self._waiting: list[threading.Event] = []
        self._in_batch: list[threading.Event] = []
        self._pace = 1  # After so many unsent requests, a sync does not wait for its interval.
        saved = TotalsDelta(state.snapshot(copies_items=False).lists, self._replica.changes())
        is_new = not os.path.exists(place)  # noqa: PTH110 (An address is no valid path.)
        # Lists from a model file count in a new store only, as every replica has that file.
        self.store = _open(place, state, saved if saved.requests else TotalsDelta(0, {}))
        if not saved.requests:
            self.store.add(saved)
        self.runs = RunMarks(self.store.replica)
        try:
            self._sync(self.store, refusing=InputError)
            if state.params.has_capacity:
                self.guard = self._open_guard(self.store, place, is_new)
        except BaseException:
            self.store.close()
            raise
        if self.is_in_step:  # So the store knows of this process before its first request.
            self._sync(self.store)
        self._thread = threading.Thread(
            target=self._keep_in_step, args=[self.store], name="evenrank-sync", daemon=True
        )
        self._thread.start()
        if self.store.is_shared:
            threading.Thread(target=self._beat, args=[self.store], daemon=True).start()

    @property
    def lacks_totals(self) -> bool:
        """Whether some of the store's totals were left out, as they would take too much memory."""
        return self.store is not None and self._replica.lacks_totals

    async def answer(self, ticket: Ticket | None, answer: Callable[[], str]) -> str:
        """As `once`, but it may wait a moment for a lease, and then calls `answer` again."""
        return await self.guard.answer(lambda: self.once(ticket, answer))

    def once(self, ticket: Ticket | None, answer: Callable[[], str]) -> str:
        """Call `answer`, which counts a list and returns its JSON, unless this is a retry."""
        with self.state.lock:
            if ticket and (earlier := self._retries.answer_to(ticket)) is not None:
                self.repeated += 1
                return earlier
            compact_if_due(self.state)
            is_watched = ticket and self.store and self.store.is_shared
            text, trace = self._double_counts.watch(answer) if is_watched else (answer(), None)
            self.counted += 1
            if ticket:
                self._retries.remember([record := ticket.record(text)])
                if self.store and len(text) <= _LONGEST_STORED_ANSWER:
                    self._answers.append(record)
                    self._double_counts.remember(record, trace)
            unsent = self.counted - self._sent
            if self.store and self.is_in_step and unsent >= min(self._pace, self.runs.pace):
                self._wake.set()
            return text

    def store_now(self) -> bool | None:
        """Wait briefly for the store to have all changes so far, and return whether it does.

        None if there is no store. The caller must not hold the state's lock.
        """
        if self.store is None:
            return None
        if not self.is_in_step:
            return False
        with self.state.lock:
            self._waiting.append(is_stored := threading.Event())
        self._wake.set()
        return is_stored.wait(_SECONDS_TO_STORE)

    def close(self) -> None:
        """Store what is left, and close the store. All requests must have ended."""
        if self.store is None or self._is_closing:
            return
        self._is_closing = True
        self._wake.set()
        self._thread.join()
        self._has_stopped.set()
        self._sync(self.store)
        if self.is_in_step:  # An earlier batch may have had to go first.
            self._sync(self.store)
        if self.is_in_step and self._double_counts.has_corrections:
            self._sync(self.store)
        if lost := self.counted - self.stored:
            say(f"warning: the totals in {self.store.name} may lack the last {lost:,} requests")
        elif not self.is_in_step:
            say(f"warning: {self.store.name} may lack the latest changes, such as to the catalogue")
        self.guard.close(is_stored=self.is_in_step and not lost)
        self.store.close()

    def _open_guard(self, store: Store, place: str, is_new: bool) -> CapacityGuard:
        """The guard for this kind of store, after the first exchange with it."""
        if not store.is_shared:
            if not self.is_in_step:
                raise InputError(f"cannot write {place}, which has to record the use of capacities")
            return WriteAhead(self.state, place, is_new=is_new)
        from evenrank.server.leases.keeper import LeaseKeeper

        keeper = LeaseKeeper(self.state, place)
        if self.is_in_step:
            keeper.confirm()
        keeper.start()
        return keeper

    def _keep_in_step(self, store: Store) -> None:
        """The background thread: sync at intervals, or sooner when `once` wakes it."""
        while not self._is_closing:
            self._wake.wait(_SECONDS_BETWEEN_SYNCS)
            self._wake.clear()
            self._sync(store)

    def _beat(self, store: Store) -> None:
        """Another thread, so that a replica busy with a large change still counts as running."""
        while not self._has_stopped.wait(_SECONDS_BETWEEN_HEARTBEATS):
            if self.is_in_step:
                store.keep_alive()

    def _sync(self, store: Store, refusing: type[Exception] | tuple[()] = ()) -> None:
        """Make one exchange. A failure is only logged, unless it is of a `refusing` type."""
        try:
            self._exchange(store)
        except refusing:
            raise
        except Exception as error:
            self.failures += 1
            if self.is_in_step:
                say(f"warning: cannot use {store.name}: {reason(error)}. Answering without it")
            self.is_in_step = False
        else:
            if not self.is_in_step:
                say(f"In step with {store.name} again")
            self.is_in_step = True

    def _exchange(self, store: Store) -> None:
        """Send this process's changes, and take in the store's totals and the others' answers."""
        replica = self._replica
        if not self._is_sending:
            # Under one lock, so that an answer is stored with the very totals that count it.
            with self.state.lock:
                replica.set_aside()
                answers = list(self._answers)
                requests, self._sent = self.counted - self._sent, self.counted
                self._answers.clear()
                self._in_batch, self._waiting = self._waiting, []
                self.guard.turn()
            changes = self._double_counts.corrected(replica.changes())
            changes |= self.runs.changes(requests, self._sent, is_last=self._is_closing)
            obsolete = replica.stale_keys() + self.runs.old_keys()
            store.add(TotalsDelta(requests, changes, answers, obsolete))
            self._is_sending = True
        update = store.exchange()
        amounts = self.runs.take(update)
        if update.forerunners:
            with self.state.lock:
                self.repeated += self._double_counts.take_back(update.forerunners)
        if update.is_complete:
            self._unread = dict.fromkeys(replica.shared(), 0.0)
        # The store tells of a change once, so one that is refused has to be offered again.
        self._unread.update(amounts)
        replica.receive(self._unread, has_changes=True)
        self._unread = {}
        self.guard.confirm()
        replica.replicas, self.stored, self._is_sending = update.replicas, self._sent, False
        with self.state.lock:
            self._retries.remember(update.answers)
            lists = int(self.state.totals.cells[:, LISTS].sum())
        self.runs.review(update, self.counted, lists)
        for is_stored in self._in_batch:
            is_stored.set()
        settings = self.state.settings
        horizon = min(settings.settle, settings.window or settings.settle)
        # A lone server already knows every request, so the regular interval is enough.
        is_alone = update.replicas == 1
        self._pace = 2**62 if is_alone else horizon // (_SYNCS_TO_SETTLE * update.replicas)


def _open(place: str, state: LiveState, start: TotalsDelta) -> Store:
    """The store at `place`, which is a Redis address or else a file."""
    fingerprint = state.settings.fingerprint
    # Whatever looks like an address may hold a password, which an error about a file would show.
    if "://" not in place and not place.lower().startswith(("redis:", "rediss:")):
        if _may_be_address(place):
            raise InputError(
                "--state looks like a mistyped address. Write redis://[:PASSWORD@]HOST[:PORT], "
                "or put ./ before the name of a file"
            )
        return FileStore(place, fingerprint, start)
    import_extra("redis", "redis")
    from evenrank.server.stores.in_redis import RedisStore

    store = RedisStore(place, fingerprint, start)
    if policy := store.connection.evicting_policy():
        say(
            f"warning: {store.name} may evict the totals, as its maxmemory-policy is {policy}. "
            "Only a running replica can put them back, so set it to noeviction"
        )
    return store


def _may_be_address(place: str) -> bool:
    """Whether a name that is not a Redis address could be a mistyped one."""
    if place.startswith(("./", "../")):
        return False
    is_rooted = Path(place).is_absolute() and not place.startswith("//")
    # The first two characters of a full path may be a drive.
    signs = r"..:.*@|^/:" if is_rooted else r"[:@]|//|password="
    return re.search(signs, place, re.IGNORECASE) is not None
