"""Totals that replicas share through Redis or Valkey.

Beside the totals, the store keeps how many of each replica's requests they hold, and a mark that
each exchange renews. A write goes through only on the mark that its replica last saw. So after a
lost reply, a restart of the store or a failover, the replica has to join again: it reads all, puts
back its own copy if the store has lost some, and sends the batches that the store does not count.
"""

import json
import os
import secrets
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from evenrank.errors import InputError
from evenrank.server.stores.protocol import (
    STORED_ANSWERS,
    StoreDownError,
    TotalsDelta,
    Update,
    counts_lists,
    other_target,
)

_KEYS = {
    name: f"evenrank:{name}"
    for name in ("about", "totals", "as_of", "marks", "replicas", "answers")
}
PASSWORD_VARIABLE = "EVENRANK_REDIS_PASSWORD"
_COUNT = "requests of "
_SAVED = f"{_COUNT}the saved model"
_SECONDS_OF_SILENCE = 3
_BATCHES_KEPT = 100
_MOST_JOINS = 5
_NOTHING = TotalsDelta(0, {})


class _MarkLostError(Exception):
    """The store is not as this replica last saw it."""


class RedisStore:
    """One replica's side. A store that counts no lists gets `start`."""

    is_shared = True

    def __init__(self, url: str, target: str, start: TotalsDelta) -> None:
        self._client, self.name = _connect(url)
        self._script = self._client.register_script(
            files(__package__).joinpath("exchange.lua").read_text("utf-8")
        )
        self._target, self._start, self._requests = target, start, 0
        self._copy: dict[str, float] = {}
        self._obsolete: list[str] = []
        self._replica, self._exchanges = secrets.token_hex(8), 0
        self._mark: str | None = None
        # Each with the count of this replica's requests up to its end.
        self._batches: deque[tuple[int, TotalsDelta]] = deque(maxlen=_BATCHES_KEPT)
        self._changed: set[str] | None = None  # since the last update; None is everything
        self._answers: deque[str] = deque(maxlen=STORED_ANSWERS)
        self._replicas = 1

    def add(self, batch: TotalsDelta) -> None:
        self._obsolete += batch.obsolete
        for name in batch.obsolete:
            self._copy.pop(name, None)
        if batch.requests or batch.amounts:
            # The store's clock has to move with every change.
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
        with suppress(redis.RedisError), self._client as client:
            if self._mark is not None:
                client.zrem(_KEYS["replicas"], self._replica)
                client.hdel(_KEYS["marks"], self._replica)

    def _join(self) -> None:
        reply = self._ask("join", _NOTHING, since=-1)
        if (lost := self._lost(reply["changed"])) is not None:
            reply = self._ask("restore", lost, since=-1)
        self._copy, self._changed = {}, None
        self._take(reply)

    def _lost(self, held: Mapping[str, Any]) -> TotalsDelta | None:
        """What to put into a store that has these totals, if anything."""
        mine, theirs, start = _counts(self._copy), _counts(held), self._start
        if not mine:
            saved = TotalsDelta(start.requests, {**start.amounts, _SAVED: start.requests})
            is_unused = _SAVED not in theirs and not counts_lists(held)
            return saved if start.requests and is_unused else None
        # Only the fuller copy may replace another, or two replicas could take turns for ever.
        if mine.keys().isdisjoint(theirs) or sum(mine.values()) > sum(theirs.values()):
            return TotalsDelta(self._requests, self._copy)
        return None

    def _send_uncounted(self) -> None:
        count = _COUNT + self._replica
        counted = self._copy.get(count, 0)
        for end, batch in [own for own in self._batches if own[0] > counted] or [(0, _NOTHING)]:
            if batch.requests:
                amounts = {**batch.amounts, count: end - self._copy.get(count, 0)}
                batch = batch._replace(amounts=amounts)
            self._take(self._ask("add", batch, since=self._requests))
        self._obsolete = []

    def _ask(self, step: str, batch: TotalsDelta, *, since: int) -> dict[str, Any]:
        self._exchanges += 1
        # Until its reply has been taken in, nobody knows what this call did.
        last_mark, self._mark = self._mark, None
        if step == "restore":
            last_mark = str(self._exchanges - 1)
        ask = {
            "step": step,
            "target": self._target,
            "replica": self._replica,
            "last_mark": last_mark,
            "mark": str(self._exchanges),
            "since": since,
            **batch._asdict(),
            "obsolete": self._obsolete,
            "counts": list(_counts(batch.amounts)),
            "most_answers": STORED_ANSWERS,
            "patience": _SECONDS_OF_SILENCE,
        }
        try:
            text = self._script(list(_KEYS.values()), [json.dumps(ask)])
        except (redis.AuthenticationError, redis.exceptions.NoPermissionError):
            raise InputError(f"{self.name} refused the user name or the password") from None
        except redis.RedisError as error:
            # Its message can repeat a command, and with it a password.
            raise StoreDownError(type(error).__name__) from None
        if text is None:
            raise _MarkLostError
        reply = json.loads(text)
        if reply["target"] != self._target:
            raise other_target(self.name)
        return reply

    def _take(self, reply: dict[str, Any]) -> None:
        changed = {name: float(own) for name, own in reply["changed"].items()}
        self._copy |= changed
        self._requests, self._replicas = int(reply["requests"]), reply["replicas"]
        self._answers += reply["answers"]
        if self._changed is not None:
            self._changed.update(changed)
        self._mark = str(self._exchanges)

    def _update(self) -> Update:
        is_whole, answers = self._changed is None, list(self._answers)
        names = self._copy if self._changed is None else self._changed & self._copy.keys()
        amounts = {name: self._copy[name] for name in names if not name.startswith(_COUNT)}
        self._changed = set()
        self._answers.clear()
        return Update(amounts, answers, is_whole, self._replicas)


def _counts(totals: Mapping[str, Any]) -> dict[str, float]:
    return {name: float(own) for name, own in totals.items() if name.startswith(_COUNT)}


def _connect(url: str) -> tuple[redis.Redis, str]:
    """A client that has not dialled yet, and its address without the user and the password."""
    try:
        parts = urlsplit(url)
        database = parts.path.strip("/")
        # An unescaped / ? or # in a password would move the rest of it into the address.
        if not parts.hostname or "@" in parts.path + parts.query + parts.fragment:
            raise ValueError
        name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/{int(database or 0)}"
        client = redis.Redis.from_url(
            url,
            password=os.environ.get(PASSWORD_VARIABLE) or None,
            socket_connect_timeout=1,
            socket_timeout=5,
            retry=Retry(NoBackoff(), 0),
        )
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # It refuses an unknown option.
    except (ValueError, TypeError, redis.RedisError):
        raise InputError(
            "--state is not an address of the form redis://[[USER]:PASSWORD@]HOST[:PORT][/NUMBER]; "
            "percent-encode any / ? # or @ in the password"
        ) from None
    return client, name
