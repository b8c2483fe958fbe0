"""A connection to Redis or Valkey, which runs this package's Lua scripts."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from evenrank.errors import InputError
from evenrank.server.stores.protocol import StoreDownError
from evenrank.server.stores.redis_faults import lasting_fault, passing_fault, tls_mismatch

PASSWORD_VARIABLE = "EVENRANK_REDIS_PASSWORD"
KEY_PREFIX = "evenrank:"


class RedisConnection:
    """A client that connects when it is first used, and again after any failure.

    Any thread may use it. A setting that can never work raises `InputError`, and any other failure
    `StoreDownError`. Neither repeats the password.

    Args:
        url: The address, as `redis://[[USER]:PASSWORD@]HOST[:PORT][/NUMBER]`.
        timeout: The seconds to wait for a reply.

    Attributes:
        name: The address without the user and the password.
    """

    def __init__(self, url: str, timeout: float = 5) -> None:
        self._client, self.name = _client_for(url, timeout)
        self._scripts: dict[str, Any] = {}
        self._has_answered = False

    def run(self, script: str, keys: Sequence[str], ask: Mapping[str, object]) -> Any:
        """Run a script of this package atomically, with `ask` as JSON in its ARGV[1].

        Before its first run, each command that it calls is tried. A missing permission would
        otherwise show only on a rare path, and after part of a write.

        Returns:
            The script's reply, parsed as JSON, or None if it returned false.
        """
        with self._explained():
            reply = self._registered(script)(keys, [json.dumps(ask)])
        return None if reply is None else json.loads(reply)

    def run_and_wait(
        self,
        script: str,
        keys: Sequence[str],
        ask: Mapping[str, object],
        standbys: int,
        seconds: float,
    ) -> tuple[Any, int]:
        """As `run`, and in the same round trip wait for so many standbys to have its writes.

        Returns:
            The script's reply, and the number of standbys that confirmed within `seconds`.
        """
        if not standbys:
            return self.run(script, keys, ask), 0
        with self._explained():
            # WAIT covers only the writes of its own connection, which a pipeline keeps to.
            pipeline = self._client.pipeline(transaction=False)
            pipeline.evalsha(self._registered(script).sha, len(keys), *keys, json.dumps(ask))
            pipeline.wait(standbys, round(1000 * seconds))
            reply, confirmed = pipeline.execute(raise_on_error=False)
            if isinstance(reply, redis.exceptions.NoScriptError):
                return self.run(script, keys, ask), 0
            for result in reply, confirmed:
                if isinstance(result, Exception):
                    raise result
        return None if reply is None else json.loads(reply), confirmed

    def evicting_policy(self) -> str | None:
        """The server's maxmemory-policy, if it is known to evict keys that never expire."""
        try:
            memory: Any = self._client.info("memory")
        except redis.RedisError:  # Hosted servers may withhold INFO, and nothing else needs it.
            return None
        policy = str(memory.get("maxmemory_policy"))
        return policy if memory.get("maxmemory") and policy.startswith("allkeys") else None

    def close(self) -> None:
        self._client.connection_pool.disconnect()

    def _registered(self, script: str) -> Any:
        if script not in self._scripts:
            self._try_commands(_source(script))
            self._scripts[script] = self._client.register_script(_source(script))
        return self._scripts[script]

    def _try_commands(self, source: str) -> None:
        commands = sorted({*re.findall(r'redis\.call\("(\w+)"', source), "DEL"})
        probe = self._client.register_script(_source("probe.lua"))
        refused: Any = probe([f"{KEY_PREFIX}probe"], commands)
        if refused:
            raise InputError(
                f"{self.name} does not let this user's scripts run {b', '.join(refused).decode()}. "
                "Allow that in its ACL, and do not rename those commands"
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn the client's errors into evenrank's. Their own words can repeat a password."""
        pool = self._client.connection_pool
        try:
            yield
        except (redis.RedisError, OSError) as error:
            # After a failover the old primary still answers, but the address leads to the new one.
            pool.disconnect(inuse_connections=False)
            fault = lasting_fault(error)
            if not (fault or self._has_answered or isinstance(error, redis.ResponseError)):
                fault = tls_mismatch(pool.connection_kwargs, self.name.startswith("rediss:"))
            if fault:
                raise InputError(f"{self.name} {fault}") from None
            raise StoreDownError(passing_fault(error)) from None
        self._has_answered = True


@cache
def _source(script: str) -> str:
    return files(__package__).joinpath(script).read_text("utf-8")


def _client_for(url: str, timeout: float) -> tuple[redis.Redis, str]:
    """A client that has not connected yet, and its address without the user and the password."""
    try:
        parts = urlsplit(url)
        # An unescaped / ? or # in a password would move the rest of it into the address.
        if not parts.hostname or "@" in parts.path + parts.query + parts.fragment:
            raise ValueError
        int(parts.path.strip("/") or 0)  # The client would take any other path for database 0.
        client = redis.Redis.from_url(
            url,
            password=os.environ.get(PASSWORD_VARIABLE) or None,
            socket_connect_timeout=1,
            socket_timeout=timeout,
            retry=Retry(NoBackoff(), 0),
        )
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # It refuses an unknown option.
    except (ValueError, TypeError, redis.RedisError):
        raise InputError(
            "--state is not an address of the form redis://[[USER]:PASSWORD@]HOST[:PORT][/NUMBER]; "
            "percent-encode any / ? # or @ in the password"
        ) from None
    database = pool.connection_kwargs.get("db", 0)
    return client, f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/{database}"
