"""Reading an audit's tables, each with whatever columns the side tables can add to it."""

import hashlib
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from evenrank.data.candidates import Candidates, read_candidates, user_column
from evenrank.data.columns import find_column, lookup_column
from evenrank.data.sides import attach_columns, read_side
from evenrank.data.tables import read_table
from evenrank.errors import InputError


@dataclass
class TableReader:
    """`roles` holds the column names that the user gave, and `wanted` those to look for."""

    roles: dict[str, str | None]
    wanted: list[str]
    encoding: str | None
    sides: dict[str, pl.DataFrame | None] = field(default_factory=dict)
    files: list[dict[str, str]] = field(default_factory=list)

    def add_side(self, role: str, source: Any) -> None:
        self.sides[f"{role}s"] = read_side(source, role, self.encoding)
        self._record(f"{role}s", source)

    def read(self, name: str, source: Any) -> Candidates:
        """Read the audited "table", or its "baseline", "pool", "test" or "history"."""
        try:
            table = source if isinstance(source, Candidates) else self._parse(name, source)
            self._record(name, source)
            return self._with_side_columns(table)
        except InputError as error:
            if name == "table":
                raise
            raise InputError(f"in the {name} table: {error}") from None

    def require(self, tables: list[Candidates]) -> None:
        """Refuse a wanted column that none of the tables has."""
        missing = [
            name
            for name in self.wanted
            if not any(lookup_column(table.frame, name) for table in tables)
        ]
        self._attach(tables[0], missing)

    def _parse(self, name: str, source: Any) -> Candidates:
        ids = [self.roles["query"], self.roles["item"]]
        frame = read_table(source, encoding=self.encoding, ids=ids)
        # Another table may call a column by its usual name where the audited one does not.
        roles: dict[str, Any] = {
            role: column
            for role, column in self.roles.items()
            if column is not None and (name == "table" or lookup_column(frame, column))
        }
        if name == "history":
            roles["label"] = find_column(frame, "rating")
        return read_candidates(frame, ordered=name in ("table", "baseline"), **roles)

    def _with_side_columns(self, table: Candidates) -> Candidates:
        sides = [side for side in self.sides.values() if side is not None]
        offered = [name for name in self.wanted if any(lookup_column(side, name) for side in sides)]
        return replace(table, frame=self._attach(table, offered))

    def _attach(self, table: Candidates, names: list[str]) -> pl.DataFrame:
        return attach_columns(
            table.frame,
            names,
            user=user_column(table.frame, table.columns),
            item=table.columns.get("item"),
            users=self.sides["users"],
            items=self.sides["items"],
        )

    def _record(self, name: str, source: Any) -> None:
        if isinstance(source, str | os.PathLike) and Path(source).is_file():
            with Path(source).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            self.files.append({"role": name, "name": Path(source).name, "sha256": digest})
