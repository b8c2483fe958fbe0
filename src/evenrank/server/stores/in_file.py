"""One server's totals in an SQLite file, which gives atomic writes of only what changed."""

import os
import sqlite3
from pathlib import Path

from evenrank.data.files import check_writable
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
    """Holds the file's lock until it is closed, or the process dies.

    A file that counts no lists gets `start`.
    """

    is_shared = False

    def __init__(self, path: str, target: str, start: TotalsDelta) -> None:
        check_writable(path)
        self.name = path
        self._totals: dict[str, float] = {}
        self._queue: list[TotalsDelta] = []
        # An absolute path, since SQLite gives some names a meaning of their own.
        self._path = Path(path).absolute()
        try:
            self._file = sqlite3.connect(self._path, timeout=0, check_same_thread=False)
        except sqlite3.Error as error:
            raise InputError(f"cannot open {path}: {error}") from None
        try:
            self._at_opening: list[str] | None = self._open(target)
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
        return Update(dict(self._totals), answers, is_whole=True)

    def close(self) -> None:
        self._file.close()

    def _is_in_place(self) -> bool:
        """Writes to a deleted file succeed, and are lost when it is closed."""
        try:
            return os.path.samestat(self._opened, self._path.stat())
        except OSError:
            return False

    def _open(self, target: str) -> list[str]:
        """Lock the file and read its totals. Gives its answers."""
        file = self._file
        try:
            file.execute("PRAGMA locking_mode = EXCLUSIVE")
            with file:
                file.execute("BEGIN EXCLUSIVE")
                if not file.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                    self._create(target)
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
        if found != target:
            raise other_target(self.name)
        return [answer for (answer,) in answers]

    def _create(self, target: str) -> None:
        for statement in (f"PRAGMA application_id = {_APPLICATION_ID}", *_TABLES):
            self._file.execute(statement)
        self._file.execute("INSERT INTO about VALUES (?)", [target])

    def _write(self) -> dict[str, float]:
        """Whole totals and not additions, so that a write which failed can simply be repeated."""
        file, oldest = self._file, "(SELECT max(place) FROM answers) - ?"
        changed: dict[str, float] = {}
        for batch in self._queue:
            changed |= {own: self._totals[own] for own in batch.amounts if own in self._totals}
            file.executemany("DELETE FROM totals WHERE name = ?", zip(batch.obsolete))
            file.executemany("INSERT INTO answers (answer) VALUES (?)", zip(batch.answers))
            file.execute(f"DELETE FROM answers WHERE place <= {oldest}", [STORED_ANSWERS])
        file.executemany("REPLACE INTO totals VALUES (?, ?)", changed.items())
        return changed
