"""Looking up, by id, the columns that a live /rerank request leaves to --users and --items."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.data.columns import find_column, lookup_column
from evenrank.data.entities import Entities, EntityKind, side_key
from evenrank.data.ids import as_text
from evenrank.data.names import one_as_text
from evenrank.data.roles import Roles
from evenrank.errors import InputError, public_error
from evenrank.models.live.names import id_key
from evenrank.server.schemas import Candidate


class SideColumn(NamedTuple):
    """A column of a side table, ready for look-ups.

    Attributes:
        name: Its key in a candidate.
        id_keys: The keys that may hold the id to look up. The first that a candidate has is used.
        values: Its value by `id_key` of an id. An id that is not listed has no value.
    """

    name: str
    id_keys: tuple[str, ...]
    values: dict[str, object]

    def fill(self, rows: Sequence[Candidate]) -> None:
        """Add this column to each candidate that lacks it. One that sends null keeps that."""
        for place, row in enumerate(rows):
            if self.name in row:
                continue
            found = next((row[key] for key in self.id_keys if row.get(key) is not None), None)
            if found is None:
                raise public_error(
                    f"candidates.{place} needs {self.name!r}, or {self.id_keys[0]!r} to look it up"
                )
            row[self.name] = self.values.get(id_key(one_as_text(found)))


def side_columns(
    roles: Roles, users: pl.DataFrame | None, items: pl.DataFrame | None
) -> list[SideColumn]:
    """The attributes among `roles` that the side tables have. As in a join, users come first."""
    found: list[SideColumn] = []
    if items is not None:
        found += _columns_of(items, "item", (roles.item or "item",), roles)
    if users is not None:
        user, query = roles.user or "user", roles.query or "query"
        is_by_query = lookup_column(users, query) and not find_column(users, "user", roles.user)
        found += _columns_of(users, "user", (query,) if is_by_query else (user, query), roles)
    return list({column.name: column for column in found}.values())


def _columns_of(
    table: pl.DataFrame, kind: EntityKind, id_keys: tuple[str, ...], roles: Roles
) -> Iterator[SideColumn]:
    keys = table[side_key(table, kind, id_keys[0])]
    for name in roles.attributes:
        if (column := lookup_column(table, name)) is None:
            continue
        if name == roles.capacity and kind == "item":
            # The catalogue has these. Stating one again would undo a request's change to it.
            yield SideColumn(name, id_keys, {})
            continue
        entities = Entities.from_rows(kind, keys, [table[column]])
        # If an id has several values, as an item with two providers does, requests must say which.
        with suppress(InputError):
            (cells,) = entities.values(np.arange(len(entities.ids)))
            is_plain = cells.dtype.is_nested() or name == roles.capacity
            values = cells.to_list() if is_plain else as_text(cells).to_pylist()
            ids = map(id_key, as_text(entities.ids).to_pylist())
            yield SideColumn(name, id_keys, dict(zip(ids, values, strict=True)))
