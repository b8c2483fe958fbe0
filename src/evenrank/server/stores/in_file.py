"""One server's running totals in an SQLite file.

All totals are also held in memory. Each exchange writes those that changed, in one transaction.

SQLite does not notice a changed value, so the file has a *seal*: the sum of a checksum of each row.
A write updates it from the rows that it changes, and opening the file checks it against them all.
"""

import os
import secrets
import sqlite3
import zlib
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from evenrank.data.files import OWNER_ONLY, check_writable
from evenrank.errors import InputError
from evenrank.server.stores.protocol import (
    STORED_ANSWERS,
    StoreDownError,
    TotalsDelta,
    Update,
    counts_lists,
    other_target,
)

# Release 0.1.0 wrote files without a seal. It refuses the other id, and so cannot break one.
_UNSEALED_ID, _SEALED_ID = int.from_bytes(b"evrk"), int.from_bytes(b"evr2")
_TABLES = (
    "CREATE TABLE about (target TEXT NOT NULL)",
    "CREATE TABLE totals (name TEXT PRIMARY KEY, amount REAL NOT NULL) WITHOUT ROWID",
    "CREATE TABLE answers (place INTEGER PRIMARY KEY, answer TEXT NOT NULL)",
)
_SEAL_TABLE = "CREATE TABLE seal (checksum INTEGER NOT NULL)"


class FileStore:
    """A `Store` that holds an exclusive lock on its file until it is closed or the process dies.

    Args:
        path: The file, which is created if it does not exist. A damaged one is refused.
        fingerprint: That of the server's settings. A file with another one is refused.
        start: The totals of a saved live model. They are added only if the file has counted no
            list.
    """

    is_shared = False

    def __init__(self, path: str, fingerprint: str, start: TotalsDelta) -> None:
        check_writable(path)
        self.name, self.replica, self._is_starting = path, secrets.token_hex(8), True
        # What the file holds.
        self._totals: dict[str, float] = {}
        self._answers: deque[tuple[int, str]] = deque()
        self._seal = 0
        # What it is to hold. A total of None is to be deleted.
        self._new_totals: dict[str, float | None] = {}
        self._new_answers: deque[str] = deque(maxlen=STORED_ANSWERS)
        # An absolute path, since SQLite treats names such as ":memory:" specially.
        self._path = Path(path).absolute()
        try:
            # SQLite would create it by the umask. It gives its journals the mode of the database.
            if is_new := not self._path.exists():
                self._path.touch(OWNER_ONLY)
            self._file = sqlite3.connect(self._path, timeout=0, check_same_thread=False)
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"cannot open {path}: {error}") from None
        try:
            self._open(fingerprint, is_new)
            self._opened = self._path.stat()
        except BaseException:
            self.close()
            with suppress(OSError):
                if is_new and not self._path.stat().st_size:
                    self._path.unlink()
            raise
        if start.requests and not counts_lists(self._totals):
            self.add(start)

    def add(self, batch: TotalsDelta) -> None:
        new = self._new_totals
        for name, amount in batch.amounts.items():
            new[name] = (new.get(name, self._totals.get(name)) or 0.0) + amount
        new |= dict.fromkeys(batch.obsolete)
        self._new_answers += batch.answers

    def exchange(self) -> Update:
        if not self._is_in_place():
            raise StoreDownError("it was deleted, moved or replaced")
        try:
            changed = self._write() if self._new_totals or self._new_answers else {}
        except sqlite3.Error as error:
            raise StoreDownError(str(error)) from None
        if not self._is_starting:
            return Update(changed)
        self._is_starting = False
        return Update(dict(self._totals), [answer for _, answer in self._answers], is_complete=True)

    def keep_alive(self) -> None:
        """Nothing, since the lock shows that the server is running."""

    def close(self) -> None:
        self._file.close()

    def _is_in_place(self) -> bool:
        """Whether the path still leads to the open file. Writes to a deleted one are lost."""
        try:
            return os.path.samestat(self._opened, self._path.stat())
        except OSError:
            return False

    def _open(self, fingerprint: str, is_new: bool) -> None:
        """Lock the file, read it, check its seal and its fingerprint, and seal it if need be."""
        file = self._file
        try:
            file.execute("PRAGMA locking_mode = EXCLUSIVE")
            with file:
                file.execute("BEGIN EXCLUSIVE")
                if is_new and not self._path.stat().st_size:
                    for statement in (f"PRAGMA application_id = {_UNSEALED_ID}", *_TABLES):
                        file.execute(statement)
                    file.execute("INSERT INTO about VALUES (?)", [fingerprint])
                is_sealed = self._check_layout()
                if self._read(is_sealed) != fingerprint:
                    raise other_target(self.name)
                if not is_sealed:
                    file.execute(f"PRAGMA application_id = {_SEALED_ID}")
                    file.execute(_SEAL_TABLE)
                    file.execute("INSERT INTO seal VALUES (?)", [self._seal])
                # A file that can only be read is refused now, and not at the first request.
                file.execute("UPDATE seal SET checksum = ?", [self._seal])
        except InputError:
            raise
        except (sqlite3.Error, TypeError, ValueError, MemoryError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise InputError(
                    f"another server is using {self.name}. Give each its own file, or share the "
                    "totals with --state redis://HOST"
                ) from None
            # Other errors quote the damaged text, which may hold ids.
            is_plain = type(error) is sqlite3.DatabaseError or hasattr(error, "sqlite_errorcode")
            raise InputError(
                f"cannot read {self.name} as a server's state: "
                f"{error if is_plain else 'it is damaged'}. Put a backup in its place, or give a "
                "new --state to count from nothing"
            ) from None

    def _check_layout(self) -> bool:
        """Refuse a file with other tables or broken pages. Returns whether it has a seal."""
        file = self._file
        (application,) = file.execute("PRAGMA application_id").fetchone()
        if application not in (_UNSEALED_ID, _SEALED_ID):
            is_empty = not self._path.stat().st_size
            raise sqlite3.DatabaseError(
                "it is empty" if is_empty else "it is damaged, or another program's database"
            )
        tables = {*_TABLES, _SEAL_TABLE} if application == _SEALED_ID else {*_TABLES}
        if {text for (text,) in file.execute("SELECT sql FROM sqlite_master")} != tables:
            raise sqlite3.DatabaseError("it is damaged, in its list of tables")
        if file.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("it is damaged, in the layout of its pages")
        return bool(application == _SEALED_ID)

    def _read(self, is_sealed: bool) -> str:
        """Read the totals and the answers, and check any seal. Returns the fingerprint."""
        file = self._file
        (about,) = file.execute("SELECT target FROM about")
        rows = file.execute("SELECT name, amount FROM totals")
        self._totals = {name: float(amount) for name, amount in rows}
        self._answers += file.execute("SELECT place, answer FROM answers ORDER BY place")
        self._seal = _checksum([about, *self._answers]) + _checksum(self._totals.items())
        if is_sealed and file.execute("SELECT checksum FROM seal").fetchall() != [(self._seal,)]:
            raise sqlite3.DatabaseError("it is damaged, as its checksum shows")
        return str(about[0])

    def _write(self) -> dict[str, float]:
        """Write what is new, and return the totals that changed. A failure changes nothing."""
        totals, answers, new = self._totals, self._answers, self._new_totals
        changed = {name: total for name, total in new.items() if total is not None}
        deleted = new.keys() - changed.keys()
        added = list(enumerate(self._new_answers, answers[-1][0] + 1 if answers else 1))
        dropped = [answers[at] for at in range(len(answers) + len(added) - STORED_ANSWERS)]
        replaced = ((name, totals[name]) for name in new if name in totals)
        seal = self._seal + _checksum([*changed.items(), *added]) - _checksum([*replaced, *dropped])
        with self._file as file:
            file.executemany("REPLACE INTO totals VALUES (?, ?)", changed.items())
            file.executemany("DELETE FROM totals WHERE name = ?", zip(deleted))
            file.executemany("INSERT INTO answers VALUES (?, ?)", added)
            file.executemany("DELETE FROM answers WHERE place = ?", (row[:1] for row in dropped))
            file.execute("UPDATE seal SET checksum = ?", [seal])
        totals |= changed
        for name in deleted:
            totals.pop(name, None)
        for _ in dropped:
            answers.popleft()
        answers += added
        self._seal, self._new_totals = seal, {}
        self._new_answers.clear()
        return changed


def _checksum(rows: Iterable[tuple[object, ...]]) -> int:
    """The sum of each row's CRC. `ascii` is exact, and the same in every version of Python."""
    return sum(map(zlib.crc32, map(str.encode, map(ascii, rows))))
