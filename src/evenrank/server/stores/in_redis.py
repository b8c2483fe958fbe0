"""Running totals that several replicas share through Redis or Valkey.

Each call to the store runs `exchange.lua` atomically. The protocol counts every batch exactly once,
even if a reply is lost or the store loses data:

- Beside the totals, the store keeps how many of each replica's requests they include.
- It also keeps a *mark* for each replica, which every call renews. A write succeeds only if it
  presents the mark of that replica's previous call.
- After a lost reply, a restart of the store or a failover, the mark does not match, and the replica
  *joins* again. It reads all totals, restores its own copy if the store has lost some, and resends
  the batches that the store has not counted.
"""

import secrets
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import TypedDict

from evenrank.errors import EvenrankError
from evenrank.server.stores.protocol import (
    STORED_ANSWERS,
    StoreDownError,
    TotalsDelta,
    Update,
    counts_lists,
    other_target,
)
from evenrank.server.stores.redis_connection import RedisConnection

_KEYS = {
    name: f"evenrank:{name}"
    for name in ("about", "totals", "as_of", "marks", "replicas", "answers")
}
_COUNT_PREFIX = "requests of "
_SAVED_MODEL_COUNT = f"{_COUNT_PREFIX}the saved model"
_SECONDS_OF_SILENCE = 3
_BATCHES_KEPT = 100
_MOST_JOINS = 5
_NOTHING = TotalsDelta(0, {})


class _Reply(TypedDict):
    """What the script returns. Totals are text, since Redis's JSON would round them."""

    target: str
    requests: str
    replicas: int
    changed: dict[str, str]
    answers: list[str]


class _MarkLostError(Exception):
    """The store does not have this replica's last mark, so the replica has to join again."""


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
        self._fingerprint, self._start, self._requests = fingerprint, start, 0
        self._copy: dict[str, float] = {}  # the store's totals, as last seen
        self._obsolete: list[str] = []
        self._replica, self._exchanges = secrets.token_hex(8), 0
        self._mark: str | None = None
        # The latest batches, each with the number of this replica's requests up to its end.
        self._batches: deque[tuple[int, TotalsDelta]] = deque(maxlen=_BATCHES_KEPT)
        self._changed: set[str] | None = None  # keys changed since the last update; None is all
        self._answers: deque[str] = deque(maxlen=STORED_ANSWERS)
        self._replicas = 1

    def add(self, batch: TotalsDelta) -> None:
        self._obsolete += batch.obsolete
        for name in batch.obsolete:
            self._copy.pop(name, None)
        if batch.requests or batch.amounts:
            # Replicas ask for changes by the count of requests, so each change has to raise it.
            batch = batch._replace(requests=max(batch.requests, 1))
            before = self._batches[-1][0] if self._batches else 0
            self._batches.append((before + batch.requests, batch))

    def exchange(self) -> Update:
        for _ in range(_MOST_JOINS):
            with suppress(_MarkLostError):
                if self._mark is None:
                    self._join()
                self._send_uncounted()
                return self._update()
        raise StoreDownError("its totals keep being replaced")

    def close(self) -> None:
        with suppress(EvenrankError, _MarkLostError):
            if self._mark is not None:
                self._ask("leave", _NOTHING, since=-1)
        self.connection.close()

    def _join(self) -> None:
        """Read all the totals, after restoring any that the store has lost."""
        reply = self._ask("join", _NOTHING, since=-1)
        if (lost := self._lost(reply["changed"])) is not None:
            reply = self._ask("restore", lost, since=-1)
        self._copy, self._changed = {}, None
        self._take(reply)

    def _lost(self, held: Mapping[str, str]) -> TotalsDelta | None:
        """What has to be restored to a store that holds the totals `held`, or None if nothing."""
        mine, theirs, start = _request_counts(self._copy), _request_counts(held), self._start
        if not mine:
            saved = TotalsDelta(
                start.requests, {**start.amounts, _SAVED_MODEL_COUNT: start.requests}
            )
            is_unused = _SAVED_MODEL_COUNT not in theirs and not counts_lists(held)
            return saved if start.requests and is_unused else None
        # Only the fuller copy may replace another, or two replicas could take turns for ever.
        if mine.keys().isdisjoint(theirs) or sum(mine.values()) > sum(theirs.values()):
            return TotalsDelta(self._requests, self._copy)
        return None

    def _send_uncounted(self) -> None:
        """Send each batch that the store has not counted. With none, only ask what has changed."""
        count = _COUNT_PREFIX + self._replica
        counted = self._copy.get(count, 0)
        uncounted = [(end, batch) for end, batch in self._batches if end > counted]
        for end, batch in uncounted or [(0, _NOTHING)]:
            if batch.requests:
                amounts = {**batch.amounts, count: end - self._copy.get(count, 0)}
                batch = batch._replace(amounts=amounts)
            self._take(self._ask("add", batch, since=self._requests))
        self._obsolete = []

    def _ask(self, step: str, batch: TotalsDelta, *, since: int) -> _Reply:
        """Run one `step` of the script: "join", "restore" or "add".

        The reply has the totals that changed after the store had counted `since` requests.
        """
        self._exchanges += 1
        # If the reply is lost, the effect of this call is unknown, and the replica must join again.
        last_mark, self._mark = self._mark, None
        if step == "restore":
            last_mark = str(self._exchanges - 1)
        ask = {
            "step": step,
            "target": self._fingerprint,
            "replica": self._replica,
            "last_mark": last_mark,
            "mark": str(self._exchanges),
            "since": since,
            **batch._asdict(),
            "obsolete": self._obsolete,
            "counts": list(_request_counts(batch.amounts)),
            "most_answers": STORED_ANSWERS,
            "patience": _SECONDS_OF_SILENCE,
        }
        reply: _Reply | None = self.connection.run("exchange.lua", list(_KEYS.values()), ask)
        if reply is None:
            raise _MarkLostError
        if reply["target"] != self._fingerprint:
            raise other_target(self.name)
        return reply

    def _take(self, reply: _Reply) -> None:
        """Apply a reply to this replica's copy of the totals."""
        changed = {name: float(total) for name, total in reply["changed"].items()}
        self._copy |= changed
        self._requests, self._replicas = int(reply["requests"]), reply["replicas"]
        self._answers += reply["answers"]
        if self._changed is not None:
            self._changed.update(changed)
        self._mark = str(self._exchanges)

    def _update(self) -> Update:
        """What has changed since the last update, without the protocol's own request counts."""
        is_complete, answers = self._changed is None, list(self._answers)
        names = self._copy if self._changed is None else self._changed & self._copy.keys()
        amounts = {name: self._copy[name] for name in names if not name.startswith(_COUNT_PREFIX)}
        self._changed = set()
        self._answers.clear()
        return Update(amounts, answers, is_complete, self._replicas)


def _request_counts(totals: Mapping[str, str | float]) -> dict[str, float]:
    """The entries that say how many requests of each replica the totals include."""
    return {name: float(count) for name, count in totals.items() if name.startswith(_COUNT_PREFIX)}
