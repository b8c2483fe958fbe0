"""Columns that live in a table of users or of items."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evenrank.data.columns import find_column, lookup_column, require_column
from evenrank.data.frames import take_or_null
from evenrank.data.groups import name_key
from evenrank.data.ids import distinct_text, encode_ids, lookup_ids
from evenrank.data.readers.movielens import is_movielens, read_movielens
from evenrank.data.readers.sources import recbole_sides
from evenrank.data.readers.tables import read_table
from evenrank.data.roles import Roles
from evenrank.errors import InputError, listing, option


def bundled_side(source: object, role: str) -> Path | None:
    """Where a MovieLens or RecBole data set keeps its table of each `role`, or None."""
    if not isinstance(source, str | os.PathLike):
        return None
    return Path(source) if is_movielens(source) else recbole_sides(source).get(role)


def read_side(
    source: Any, role: str, encoding: str | None = None, *ids: str | None
) -> pl.DataFrame | None:
    """The table of each `role` ("user" or "item"), or that of a source which `has_sides`.

    The columns `ids` keep their spelling.
    """
    if source is None:
        return None
    if is_movielens(source):
        return read_movielens(source, f"{role}s")
    if (beside := recbole_sides(source)) and (source := beside.get(role)) is None:
        return None
    return read_table(source, encoding=encoding, ids=[*ids, "id"])


def attach_columns(
    frame: pl.DataFrame,
    names: Sequence[str],
    roles: Roles | None = None,
    *,
    users: Any = None,
    items: Any = None,
    encoding: str | None = None,
    must_match: bool = True,
) -> pl.DataFrame:
    """`frame` with each named column that it lacks brought in by id; null for an unlisted id."""
    wanted = [name for name in dict.fromkeys(names) if lookup_column(frame, name) is None]
    available, roles = list(frame.columns), roles or Roles()
    for role, source, key_name in (("user", users, roles.user), ("item", items, roles.item)):
        side = read_side(source, role, encoding, key_name) if wanted else None
        if side is None:
            continue
        available += side.columns
        found = {name: column for name in wanted if (column := lookup_column(side, name))}
        if found:
            keys = frame[_main_key(frame, side, role, roles)]
            side_keys = side[side_key(side, role, keys.name)]
            frame = frame.with_columns(
                _by_id(side[column], side_keys, keys, role, must_match)
                for column in set(found.values())
            )
            wanted = [name for name in wanted if name not in found]
    if wanted:
        raise InputError(
            f"no column {listing(wanted)}; found {listing(dict.fromkeys(available), 30)}. "
            f"A table of users or items can be given with {option('users')} or {option('items')}"
        )
    return frame


def _main_key(frame: pl.DataFrame, side: pl.DataFrame, role: str, roles: Roles) -> str:
    if role == "user":
        user, query = (
            find_column(frame, "user", roles.user),
            find_column(frame, "query", roles.query),
        )
        is_by_query = query and lookup_column(side, query) and not find_column(side, "user")
        if user and (lookup_column(side, user) or not is_by_query):
            return user
        return require_column(frame, "query", roles.query)
    return require_column(frame, role, roles.item)


def side_key(side: pl.DataFrame, role: str, main_key: str) -> str:
    key = lookup_column(side, main_key) or find_column(side, role) or lookup_column(side, "id")
    if key is None:
        raise InputError(
            f"the table of {role}s has no column {main_key!r}: {listing(side.columns)}"
        )
    return key


def _by_id(
    values: pl.Series, side_keys: pl.Series, keys: pl.Series, role: str, must_match: bool
) -> pl.Series:
    owners, ids = encode_ids(side_keys)
    stated = np.flatnonzero(values.is_not_null().to_numpy())
    # The last place holds the -1 that an unlisted id finds.
    row_of = np.full(len(ids) + 1, -1)
    row_of[owners[stated]] = stated
    if len(ids) < len(owners):
        cells, spellings = distinct_text(values)
        meanings = np.unique([name_key(text) for text in spellings], return_inverse=True)[1][cells]
        torn = stated[meanings[stated] != meanings[row_of[owners[stated]]]]
        if len(torn):
            both = listing(values.gather([torn[0], row_of[owners[torn[0]]]]))
            owner = side_keys[int(torn[0])]
            raise InputError(f"{role} {owner!r} has more than one {values.name!r}: {both}")
    positions = lookup_ids(ids, keys)
    if must_match and (positions < 0).all():
        raise InputError(
            f"no id in the table of {role}s ({listing(ids[:3])}, ...) matches one in column "
            f"{keys.name!r} ({listing(keys[:3])}, ...)"
        )
    return take_or_null(values, row_of[positions])
