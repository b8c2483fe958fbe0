"""Which rows `where` keeps: by their own cells, or in a further table by the main one's ids."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenrank.data.columns import find_column, lookup_column
from evenrank.data.ids import encode_ids, lookup_ids
from evenrank.data.role_columns import without_absent
from evenrank.data.roles import Roles
from evenrank.data.sql.cells import is_missing, plain
from evenrank.data.sql.hints import sql_name, where_option
from evenrank.data.sql.tree import Node
from evenrank.errors import InputError, listing, plural


@dataclass(frozen=True)
class Filtered:
    """What `where` did to a table.

    Attributes:
        frame: All its rows, with the derived columns.
        parts: The outermost parts of the condition.
        holds: For each of those: bool[row], whether it is true.
        is_kept: bool[row], whether all parts are.
    """

    frame: pl.DataFrame
    parts: Sequence[Node]
    holds: list[np.ndarray]
    is_kept: np.ndarray

    @classmethod
    def of(
        cls,
        frame: pl.DataFrame,
        parts: Sequence[Node],
        truths: Sequence[pl.Series],
        is_kept: np.ndarray,
    ) -> "Filtered":
        """From the parts' values. One is null only in a row that another part leaves out."""
        return cls(frame, parts, [truth.fill_null(True).to_numpy() for truth in truths], is_kept)


def all_hold(
    where: str | None,
    truths: Sequence[pl.Series],
    frame: pl.DataFrame,
    columns: Sequence[str],
    *,
    allow_none: bool = False,
) -> np.ndarray:
    """bool[row], whether all parts of `where` are true. Rows for which that is null are refused."""
    holds = pl.repeat(True, frame.height, eager=True)
    for truth in truths:
        holds = holds & truth
    if holds.null_count():
        raise _null_error(str(where), holds.is_null(), frame, columns)
    if not (holds.any() or allow_none):
        raise InputError("no row meets the condition")
    return holds.to_numpy()


def _null_error(
    where: str, is_null: pl.Series, frame: pl.DataFrame, columns: Sequence[str]
) -> InputError:
    found = dict.fromkeys(str(lookup_column(frame, name)) for name in columns)
    blank = [name for name in found if is_missing(plain(frame[name]).filter(is_null)).any()]
    # With several columns, a blank in one must not keep a row that another rules out.
    keeping = f"({where}) IS NULL OR ({where})"
    if blank and len(found) == 1:
        keeping = f"{sql_name(blank[0])} IS NULL OR {where}"
    cause = f", as {listing(blank)} has no value there" if blank else ""
    return InputError(
        f"the condition is neither true nor false for {plural(int(is_null.sum()), 'row')}, "
        f"such as row {is_null.arg_true()[0] + 1:,}{cause}. To keep them, give "
        f"{where_option(keeping)}; to leave them out, "
        f"{where_option(f'({where}) IS TRUE')}"
    )


def as_in_main(frame: pl.DataFrame, filtered: Filtered, part: int, roles: Roles) -> pl.Series:
    """Whether a part of the condition held for each row's ids in the main table, or null."""
    main, holds = filtered.frame, filtered.holds[part]
    truth = pl.repeat(None, frame.height, dtype=pl.Boolean, eager=True)
    for keys in (["user"], ["query"], ["query", "item"], ["user", "item"]):
        # That every list passes does not show that the part is about whole lists.
        if len(keys) == 1 and holds.all():
            continue
        if (codes := _shared_keys(main, frame, keys, roles)) is None:
            continue
        ours, theirs = codes
        size = int(max(ours.max(), theirs.max())) + 1
        n_true, n_rows = np.bincount(ours, holds, size), np.bincount(ours, minlength=size)
        if np.all((n_true == 0) | (n_true == n_rows)):
            is_known = pl.Series(n_rows[theirs] > 0)
            found = pl.select(pl.when(is_known).then(pl.Series(n_true[theirs] > 0)))
            truth = truth.fill_null(found.to_series())
    return truth


def _shared_keys(
    main: pl.DataFrame, other: pl.DataFrame, keys: Sequence[str], roles: Roles
) -> tuple[np.ndarray, np.ndarray] | None:
    """Codes for the rows of both tables, equal where these ids are. None if one lacks an id."""
    codes = np.zeros(main.height + other.height, np.int64)
    for role in keys:
        ours, theirs = (_id_column(frame, role, roles) for frame in (main, other))
        if ours is None or theirs is None:
            return None
        ids = encode_ids(ours.drop_nulls())[1]
        places = np.append(lookup_ids(ids, ours), lookup_ids(ids, theirs))
        places[main.height :][places[main.height :] < 0] = len(ids)
        codes = np.unique(codes * (len(ids) + 2) + places + 1, return_inverse=True)[1]
    return codes[: main.height], codes[main.height :]


def _id_column(frame: pl.DataFrame, role: str, roles: Roles) -> pl.Series | None:
    roles = without_absent(frame, roles, "query", "user", "item")
    name = find_column(
        frame, role, getattr(roles, role) or (roles.user if role == "query" else None)
    )
    return frame[name] if name else None
