"""Tables of users or of items beside a matrix, whose ids are its positions from 0."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from evenrank.data.columns import find_column, lookup_column
from evenrank.data.id_column import IdColumn
from evenrank.data.ids import lookup_ids
from evenrank.data.roles import Roles
from evenrank.data.sides import attach_columns
from evenrank.errors import InputError, option


def positions_with_columns(
    role: str, ids: pl.Series, wanted: Sequence[Any], side: pl.DataFrame | None, roles: Roles
) -> IdColumn:
    """The matrix's users or items, with the columns of their `side` table that `wanted` names."""
    # With no table, a longer list of text can only hold a value for each position.
    names = [
        name
        for given in wanted
        if side is not None or isinstance(given, str) or (isinstance(given, list) and not given[1:])
        for name in IdColumn.column_names(given, [] if side is None else side.columns, len(ids))
    ]
    if not names:
        return IdColumn(role, ids, positional=True)
    if side is None:
        raise InputError(
            f"a matrix has no column {names[0]!r}; give a table of {role}s, numbered from 0, with "
            f"{option(role + 's')}"
        )
    table = pl.DataFrame([ids.alias(getattr(roles, role) or role)])
    sides: dict[str, Any] = {f"{role}s": side}
    table = attach_columns(table, names, roles, **sides)
    return IdColumn(role, ids, table, np.arange(len(ids)), positional=True)


def check_counted_from_zero(side: pl.DataFrame | None, role: str, size: int, roles: Roles) -> None:
    """Matrix Market writes positions from 1, and a table that follows it would be off by one."""
    if side is None:
        return
    named = lookup_column(side, getattr(roles, role) or role)
    if key := named or find_column(side, role) or lookup_column(side, "id"):
        first, beyond = lookup_ids(side[key], pl.Series([0, size]))
        if first < 0 <= beyond:
            raise InputError(
                f"the matrix's {role}s are numbered from 0 to {size - 1}, but the table of {role}s "
                f"has {size} and no 0; number it from 0"
            )
