"""Leases in Redis or Valkey. Each call runs `stores/leases.lua` atomically.

For each stock, the store keeps what each replica has *taken*, and grants no more than the stock's
size in all. A replica states its own amount anew with each claim, so a lost reply does no harm, and
a killed replica's amount stays taken. Three things keep the amounts when Redis loses writes:

- A grant is used only once Redis's own standbys have confirmed it, by WAIT.
- Each replica has a copy of all records, which follows the store's log of changes.
- A store that is empty, on another server, or older than a caller has seen begins a new *epoch*.
  It grants nothing for a moment, and then not until each replica that it or they know of has
  restored its copy, or has been silent for too long.

A replica that is given up in that way is *missing* until it is back, and so is one that falls
silent when a standby leaves, since it may be leasing from that one.
"""

import json
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from evenrank.server.leases.records import Claim, Grants, Record
from evenrank.server.stores.protocol import StoreDownError
from evenrank.server.stores.redis_connection import KEY_PREFIX, RedisConnection

KEY = f"{KEY_PREFIX}leases"
# Long enough for a running replica to find an emptied store that a new replica has found first.
SECONDS_OF_GRACE = 1.5
SECONDS_OF_SILENCE = 3
_SECONDS_TO_CONFIRM = 0.1
_PAGE = 1000


class RedisLeases:
    """One replica's side of the protocol. Only one thread may call it at a time.

    Attributes:
        replica: The name under which it takes leases. No other process ever has it.
    """

    def __init__(self, connection: RedisConnection) -> None:
        self._connection, self.replica = connection, secrets.token_hex(6)
        self._copy: dict[str, Record] = {}
        self._epoch, self._since, self._calls, self._standbys = "", 0, 0, 0
        self._known: list[str] = []
        self._gone: Sequence[str] = ()
        self._missing: list[str] = []
        self._unreported: dict[str, Record] = {}

    def exchange(
        self, claims: Mapping[str, Claim], *, gone: Sequence[str] = (), is_leaving: bool = False
    ) -> Grants:
        """Make these claims, by item, and delete the records of the items that are `gone`.

        If it fails, it is not known whether the store has done so.
        """
        self._gone = gone
        for item in gone:
            self._copy.pop(item, None)
        reply = self._lease(claims, is_leaving) if self._epoch else {}
        if "since" not in reply:
            self._join()
            if "since" not in (reply := self._lease(claims, is_leaving)):
                raise StoreDownError("its leases keep being lost")
        self._since, self._known = reply["since"], list(reply["active"])
        self._missing = list(reply["missing"])
        self._copy |= reply["records"]
        records, self._unreported = self._unreported | reply["records"], {}
        is_confirmed = reply["confirmed"] >= reply["standbys"]
        amounts = reply["granted"] if is_confirmed else {}
        is_open = reply["is_open"] and is_confirmed
        return Grants(amounts, records, is_open, len(self._known), bool(self._missing))

    def close(self) -> None:
        self._connection.close()

    def _lease(self, claims: Mapping[str, Claim], is_leaving: bool) -> dict[str, Any]:
        """The reply lacks `since` if this replica has to join again."""
        return self._call(
            "lease", self._epoch, self._since, claims=claims, gone=self._gone, is_leaving=is_leaving
        )

    def _join(self) -> None:
        """Read all records. In a new epoch, put back what the store has lost."""
        first = page = self._call("read", self._epoch, self._since, cursor="0")
        epoch, records = first["epoch"], first["records"]
        while page["cursor"] != "0":
            page = self._call("read", epoch, first["version"], cursor=page["cursor"])
            records |= page["records"]
        copied = self._copy.items() if epoch != self._epoch else ()
        lost = [(item, record) for item, record in copied if record != records.get(item)]
        for start in range(0, len(lost), _PAGE):
            part = dict(lost[start : start + _PAGE])
            page = self._call("restore", epoch, first["version"], records=part)
            records |= page["records"]
        if page["epoch"] != epoch:
            raise StoreDownError("its leases keep being lost")
        self._copy, self._unreported = records, dict(records)
        self._epoch, self._since = epoch, first["version"]

    def _call(self, step: str, epoch: str, since: int, **details: object) -> dict[str, Any]:
        """Run one `step` of the script: "read", "restore" or "lease"."""
        self._calls += 1
        ask = details | {
            "step": step,
            "replica": self.replica,
            "call": self._calls,
            "epoch": epoch,
            "since": since,
            "has_copy": bool(self._epoch),
            "known": self._known,
            "missing": self._missing,
            "grace": SECONDS_OF_GRACE,
            "patience": SECONDS_OF_SILENCE,
        }
        standbys = self._standbys if step == "lease" else 0
        reply, confirmed = self._connection.run_and_wait(
            "leases.lua", [KEY], ask, standbys, _SECONDS_TO_CONFIRM
        )
        self._standbys = reply["standbys"]
        records = {item: json.loads(text) for item, text in reply["records"].items()}
        return dict(reply, records=records, confirmed=confirmed)
