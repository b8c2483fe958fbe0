"""One server's running totals in an SQLite file.

All totals are also held in memory. Each exchange writes those that changed, in one transaction.
"""

import os
import sqlite3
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

_APPLICATION_ID = int.from_bytes(b"evrk")
_TABLES = (
    "CREATE TABLE about (target TEXT NOT NULL)",
    "CREATE TABLE totals (name TEXT PRIMARY KEY, amount REAL NOT NULL) WITHOUT ROWID",
    "CREATE TABLE answers (place INTEGER PRIMARY KEY, answer TEXT NOT NULL)",
)


class FileStore:
    """A `Store` that holds an exclusive lock on its file until it is closed or the process dies.

    Args:
        path: The file, which is created if it does not exist.
        fingerprint: That of the server's settings. A file with another one is refused.
        start: The totals of a saved live model. They are added only if the file has counted no
            list.
    """

    is_shared = False

    def __init__(self, path: str, fingerprint: str, start: TotalsDelta) -> None:
        check_writable(path)
        self.name = path
        self._totals: dict[str, float] = {}
        self._queue: list[TotalsDelta] = []
        # An absolute path, since SQLite treats names such as ":memory:" specially.
        self._path = Path(path).absolute()
        try:
            # SQLite would create it by the umask. It gives its journals the mode of the database.
            if not self._path.exists():
                self._path.touch(OWNER_ONLY)
            self._file = sqlite3.connect(self._path, timeout=0, check_same_thread=False)
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"cannot open {path}: {error}") from None
        try:
            self._at_opening: list[str] | None = self._open(fingerprint)
            self._opened = self._path.stat()
        except BaseException:
            self.close()
            raise
        if start.requests and not counts_lists(self._totals):
            self.add(start)

    def add(self, batch: TotalsDelta) -> None:
        if any(batch):
            self._queue.append(batch)
        for name, amount in batch.amounts.items():
            self._totals[name] = self._totals.get(name, 0.0) + amount
        for name in batch.obsolete:
            self._totals.pop(name, None)

    def exchange(self) -> Update:
        if not self._is_in_place():
            raise StoreDownError("it was deleted, moved or replaced")
        try:
            with self._file:
                changed = self._write()
        except sqlite3.Error as error:
            raise StoreDownError(str(error)) from None
        answers, self._at_opening, self._queue = self._at_opening, None, []
        if answers is None:
            return Update(changed)
        return Update(dict(self._totals), answers, is_complete=True)

    def close(self) -> None:
        self._file.close()

    def _is_in_place(self) -> bool:
        """Whether the path still leads to the open file. Writes to a deleted one are lost."""
        try:
            return os.path.samestat(self._opened, self._path.stat())
        except OSError:
            return False

    def _open(self, fingerprint: str) -> list[str]:
        """Lock the file, check its fingerprint and read its totals. Returns the stored answers."""
        file = self._file
        try:
            file.execute("PRAGMA locking_mode = EXCLUSIVE")
            with file:
                file.execute("BEGIN EXCLUSIVE")
                if not file.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                    self._create(fingerprint)
                if file.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                    raise sqlite3.DatabaseError("it is another program's database")
                (found,) = file.execute("SELECT target FROM about").fetchone()
                rows = file.execute("SELECT name, amount FROM totals")
                self._totals = {name: float(amount) for name, amount in rows}
                answers = file.execute("SELECT answer FROM answers ORDER BY place").fetchall()
        except (sqlite3.Error, TypeError, ValueError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise InputError(
                    f"another server is using {self.name}. Give each its own file, or share the "
                    "totals with --state redis://HOST"
                ) from None
            raise InputError(f"cannot read {self.name} as a server's state: {error}") from None
        if found != fingerprint:
            raise other_target(self.name)
        return [answer for (answer,) in answers]

    def _create(self, fingerprint: str) -> None:
        for statement in (f"PRAGMA application_id = {_APPLICATION_ID}", *_TABLES):
            self._file.execute(statement)
        self._file.execute("INSERT INTO about VALUES (?)", [fingerprint])

    def _write(self) -> dict[str, float]:
        """Write the queued batches, and return the totals that they changed.

        It writes totals and not increments, so a write that failed can safely be repeated.
        """
        file, oldest = self._file, "(SELECT max(place) FROM answers) - ?"
        changed: dict[str, float] = {}
        for batch in self._queue:
            changed |= {key: self._totals[key] for key in batch.amounts if key in self._totals}
            file.executemany("DELETE FROM totals WHERE name = ?", zip(batch.obsolete))
            file.executemany("INSERT INTO answers (answer) VALUES (?)", zip(batch.answers))
            file.execute(f"DELETE FROM answers WHERE place <= {oldest}", [STORED_ANSWERS])
        file.executemany("REPLACE INTO totals VALUES (?, ?)", changed.items())
        return changed
