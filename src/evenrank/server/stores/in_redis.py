"""Running totals that several replicas share through Redis or Valkey.

Each call to the store runs a step of `exchange.lua` atomically, on at most a page of totals. The
protocol counts every batch exactly once, even if a reply is lost or the store loses data:

- Beside the totals, the store keeps how many of each replica's requests they include.
- It also keeps a *mark* for each replica, which every call renews. A write succeeds only if it
  presents the mark of that replica's previous call.
- After a lost reply, a restart of the store or a failover, the mark does not match, and the replica
  *joins* again. It reads all totals, restores its own copy if the store has lost some, and resends
  the batches that the store has not counted.
- Two copies may each have requests that the other lacks. The fuller one stays, and the store notes
  what the other *once had*. That much is lacking, until its replica has sent it again.
- A store whose keys contradict each other is *damaged*, as after an eviction. Nobody reads or adds
  to it until a replica with a copy has restored it.
"""

import secrets
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count, islice
from typing import Any

from evenrank.errors import EvenrankError, InputError
from evenrank.server.stores.protocol import (
    ID_LENGTH,
    STORED_ANSWERS,
    StoreDownError,
    TotalsDelta,
    Update,
    counts_lists,
    other_target,
)
from evenrank.server.stores.redis_connection import KEY_PREFIX, RedisConnection

_KEYS = [
    KEY_PREFIX + name
    for name in ("about", "totals", "as_of", "marks", "replicas", "answers", "authors", "staged")
]
_COUNT_PREFIX = "requests of "
_ONCE_HAD = "once had "  # then a count, a space, and the key that had it
_SAVED_MODEL_COUNT = f"{_COUNT_PREFIX}the saved model"
_PAGE = 4_000  # Lua can pass a command no more than 8,000 arguments.
_SECONDS_OF_SILENCE = 3
_SECONDS_OF_A_MARK = 3_600
_SECONDS_OF_A_LOCK = 10
_SECONDS_BETWEEN_LOOKS = 0.1
_BATCHES_KEPT = 100
_MOST_JOINS = 5
_NOTHING = TotalsDelta(0, {})


class _MarkLostError(Exception):
    """The store does not have this replica's last mark, so the replica has to join again."""


class _DamagedError(InputError):
    """The store has lost some of its keys."""


class _BeingRestoredError(StoreDownError):
    """Another replica holds the lock."""


class RedisStore:
    """One replica's connection to the shared `Store`.

    Args:
        url: The address, as `redis://[[USER]:PASSWORD@]HOST[:PORT][/NUMBER]`.
        fingerprint: That of the server's settings. A store with another one is refused.
        start: The totals of a saved live model. They are added only if the store has counted no
            list.
    """

    is_shared = True

    def __init__(self, url: str, fingerprint: str, start: TotalsDelta) -> None:
        self.connection = RedisConnection(url)
        self.name = self.connection.name
        self._fingerprint, self._start, self.replica = fingerprint, start, secrets.token_hex(8)
        self._is_starting, self._has_joined = True, False
        # The store's totals and its count of requests, as they were at one moment.
        self._copy: dict[str, float] = {}
        self._clock, self._running = 0, list[str]()
        self._once_had: dict[str, int] = {}  # by the key of a count
        self._unsent_notes: dict[str, float] = {}
        self._serials, self._mark, self._lock = map(str, count()), "", ""
        # The pages of the latest batches, each with this replica's requests up to its end.
        self._batches: deque[list[tuple[int, TotalsDelta]]] = deque(maxlen=_BATCHES_KEPT)
        self._queued = 0
        self._obsolete: list[str] = []
        self._ids: deque[str] = deque(maxlen=STORED_ANSWERS)  # not yet looked up among the others'
        # For the next update. None is all keys.
        self._changed: set[str] | None = None
        self._answers: deque[str] = deque(maxlen=STORED_ANSWERS)
        self._forerunners: list[str] = []

    def add(self, batch: TotalsDelta) -> None:
        self._obsolete += batch.obsolete
        self._ids.extend(answer[:ID_LENGTH] for answer in batch.answers)
        if not (batch.requests or batch.amounts):
            return
        # Replicas ask for changes by the count of requests, so each page has to raise it.
        *pages, last = (TotalsDelta(1, amounts) for amounts in _pages(batch.amounts))
        pages.append(TotalsDelta(max(batch.requests, 1), last.amounts, batch.answers))
        self._batches.append([])
        for page in pages:
            self._queued += page.requests
            self._batches[-1].append((self._queued, page))

    def exchange(self) -> Update:
        is_starting, self._is_starting = self._is_starting, False
        # A replica that starts gives those that are running the time to restore the store.
        deadline = time.monotonic() + _SECONDS_OF_SILENCE
        while True:
            try:
                return self._exchange()
            except (_DamagedError, _BeingRestoredError) as error:
                is_in_hand = isinstance(error, _BeingRestoredError)
                if not (is_starting and (is_in_hand or time.monotonic() < deadline)):
                    raise
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def keep_alive(self) -> None:
        with suppress(EvenrankError):
            self._ask("beat")

    def close(self) -> None:
        with suppress(EvenrankError):
            if self._mark:
                self._ask("leave")
        self.connection.close()

    def _exchange(self) -> Update:
        is_damaged = False
        for _ in range(_MOST_JOINS):
            try:
                if is_damaged:
                    is_damaged = False
                    self._restore(None)
                if not self._mark:
                    self._join()
                self._send_uncounted()
                return self._update()
            except _MarkLostError:
                self._mark = ""
            except _DamagedError:
                self._mark, is_damaged = "", True
                if not self._has_joined:
                    raise
        raise StoreDownError("its totals keep being lost or replaced")

    def _join(self) -> None:
        """Read all the totals, and restore any that the store has lost."""
        try:
            held, clock = self._read("join", since=-1)
            if self._to_restore(held) is not None:
                self._restore(held, clock)
                raise _MarkLostError
        except BaseException:
            self._mark = ""
            raise
        self._unsent_notes |= _notes_of_surplus(self._copy, held)
        # Each page sets this replica's count, and so would hide batches too old to be sent again.
        first_end, first = self._batches[0][0] if self._batches else (0, _NOTHING)
        if (gap := first_end - first.requests - int(held.get(self._count, 0))) > 0:
            self._unsent_notes[f"{_ONCE_HAD}{gap} {self._count} before {first_end}"] = 1
        self._copy, self._clock, self._changed, self._has_joined = held, clock, None, True

    def _to_restore(self, held: Mapping[str, float]) -> list[Mapping[str, float]] | None:
        """The totals whose sum is to replace those `held` by the store, or None if those stay."""
        mine, theirs, start = _request_counts(self._copy), _request_counts(held), self._start
        if not mine:
            is_unused = _SAVED_MODEL_COUNT not in theirs and not counts_lists(held)
            saved = [start.amounts, {_SAVED_MODEL_COUNT: start.requests}]
            return [held, *saved] if start.requests and is_unused else None
        # Totals can be added only if no replica is in both.
        if mine.keys().isdisjoint(theirs):
            return [self._copy, held]
        # Only the fuller copy may replace another, or two replicas could take turns for ever.
        is_fuller = sum(mine.values()) > sum(theirs.values())
        return [self._copy, _notes_of_surplus(held, self._copy)] if is_fuller else None

    def _restore(self, held: dict[str, float] | None, clock: int = 0) -> None:
        """Replace the store's totals, which were `held` at `clock`, or are damaged if None."""
        self._lock = next(self._serials)
        try:
            self._ask("lock", is_damaged=held is None)
            # Redis has no empty hash, and totals without one would look lost.
            parts: list[Mapping[str, float]] | None = [self._copy or {self._count: 0}]
            if held is not None:
                parts = self._to_restore(held | self._read("add", since=clock)[0])
            if parts is None:
                self._ask("unlock")
                return
            for page in _pages(_summed(parts)):
                self._ask("stage", amounts=page)
            self._ask("swap", clock=self._clock)
        finally:
            self._lock = ""

    @property
    def _count(self) -> str:
        """The key of this replica's count of requests."""
        return _COUNT_PREFIX + self.replica

    def _send_uncounted(self) -> None:
        """Send each page that the store has not counted. With none, only ask what has changed."""
        if self._unsent_notes:
            for notes in _pages(self._unsent_notes):
                self._send(TotalsDelta(1, notes), is_last=False)
            self._unsent_notes = {}
        counted = self._copy.get(self._count, 0)
        uncounted = [entry for pages in self._batches for entry in pages if entry[0] > counted]
        for end, page in uncounted or [(self._queued, _NOTHING)]:
            if page.requests:
                amounts = {**page.amounts, self._count: end - self._copy.get(self._count, 0)}
                page = page._replace(amounts=amounts)
            self._send(page, is_last=end == self._queued)
        while self._obsolete:
            self._send(_NOTHING, is_last=True)

    def _send(self, page: TotalsDelta, *, is_last: bool) -> None:
        """Write a page, and bring the copy up to date. Deletions and look-ups follow all totals."""
        obsolete, ids = (self._obsolete[:_PAGE], list(self._ids)) if is_last else ([], [])
        write = page._replace(obsolete=obsolete)._asdict()
        changed, self._clock = self._read("add", since=self._clock, ids=ids, **write)
        self._copy |= changed
        if self._changed is not None:
            self._changed.update(changed)
        for name in obsolete:
            self._copy.pop(name, None)
        del self._obsolete[: len(obsolete)]

    def _read(self, step: str, *, since: int, **write: object) -> tuple[dict[str, float], int]:
        """Run "join" or "add", and read to the end of the totals that changed after `since`.

        Returns:
            Those totals, and the store's count of requests.
        """
        changed: dict[str, float] = {}
        mark = next(self._serials)
        # If this call is lost, the old mark still holds. If only its reply is, it does not.
        reply = self._ask(step, since=since, mark=mark, **write)
        if write.get("ids"):
            self._forerunners += reply["forerunners"]
            self._ids.clear()
        try:
            while True:
                self._mark = mark
                changed.update(zip(reply["names"], map(float, reply["totals"]), strict=True))
                if "after" not in reply:
                    break
                mark = next(self._serials)
                reply = self._ask("add", since=since, mark=mark, after=reply["after"])
        except BaseException as error:
            self._mark = ""  # The copy does not show what was written.
            if isinstance(error, ValueError) and not isinstance(error, EvenrankError):
                raise InputError("the shared totals are damaged: one is not a number") from None
            raise
        self._running = reply["running"]
        self._answers += reply["answers"]
        return changed, int(reply["requests"])

    def _ask(self, step: str, **arguments: object) -> dict[str, Any]:
        """Run one step of the script. Any outcome but "done" is raised, or mended."""
        ask = {
            "step": step,
            "target": self._fingerprint,
            "replica": self.replica,
            "last_mark": self._mark,
            "lock": self._lock,
            **_NOTHING._asdict(),
            "ids": (),
            "scan": "0",
            "page": _PAGE,
            "id_length": ID_LENGTH,
            "most_answers": STORED_ANSWERS,
            "patience": _SECONDS_OF_SILENCE,
            "mark_seconds": _SECONDS_OF_A_MARK,
            "lock_milliseconds": 1000 * _SECONDS_OF_A_LOCK,
        } | arguments
        reply: dict[str, Any] = self.connection.run("exchange.lua", _KEYS, ask)
        while reply["outcome"] == "dating":
            reply = self.connection.run("exchange.lua", _KEYS, ask | {"scan": reply["scan"]})
        match reply["outcome"]:
            case "other target":
                raise other_target(self.name)
            case "mark lost":
                raise _MarkLostError
            case "being restored":
                raise _BeingRestoredError("another replica is restoring its totals")
            case "damaged":
                raise _DamagedError(
                    f"{self.name} has lost some of its keys, as by eviction, and no running "
                    "replica has put them back. Restore a backup, or delete all keys evenrank:* "
                    "to count from nothing, also against capacities"
                )
        return reply

    def _update(self) -> Update:
        """What has changed since the last update, without the protocol's own request counts."""
        copy, changed = self._copy, self._changed
        names = copy if changed is None else filter(copy.__contains__, changed)
        amounts = {name: copy[name] for name in names if not name.startswith(_COUNT_PREFIX)}
        for note in [name for name in amounts if name.startswith(_ONCE_HAD)]:
            del amounts[note]
            count, _, name = note.removeprefix(_ONCE_HAD).partition(" ")
            self._once_had[name] = max(self._once_had.get(name, 0), int(count))
        lacking = sum(max(had - copy.get(name, 0), 0) for name, had in self._once_had.items())
        answers, forerunners = list(self._answers), self._forerunners
        self._changed, self._forerunners = set(), []
        self._answers.clear()
        return Update(amounts, answers, changed is None, self._running, forerunners, int(lacking))


def _request_counts(totals: Mapping[str, float]) -> dict[str, float]:
    """The entries that say how many requests of each replica the totals include."""
    return {name: total for name, total in totals.items() if name.startswith(_COUNT_PREFIX)}


def _notes_of_surplus(dropped: Mapping[str, float], kept: Mapping[str, float]) -> dict[str, float]:
    """The keys that say which requests the `dropped` totals had, and those that are `kept` lack."""
    counts = _request_counts(dropped).items()
    notes = [f"{_ONCE_HAD}{had:.0f} {name}" for name, had in counts if had > kept.get(name, 0)]
    earlier = [name for name in dropped if name.startswith(_ONCE_HAD) and name not in kept]
    return dict.fromkeys(notes + earlier, 1)


def _summed(parts: list[Mapping[str, float]]) -> dict[str, float]:
    totals = dict(parts[0])
    for part in parts[1:]:
        totals |= {name: totals.get(name, 0) + amount for name, amount in part.items()}
    return totals


def _pages(amounts: Mapping[str, float]) -> Iterator[dict[str, float]]:
    """The amounts in their order, as at least one page."""
    entries = iter(amounts.items())
    for _ in range(0, len(amounts) or 1, _PAGE):
        yield dict(islice(entries, _PAGE))
