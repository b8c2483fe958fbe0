"""From a table or a sparse matrix to `Interactions`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from evenrank.data.columns import (
    ALIASES,
    find_column,
    lookup_column,
    plain_name,
    require_column,
    usual_columns,
)
from evenrank.data.frames import frame_kind
from evenrank.data.groups import groups_named_in
from evenrank.data.id_column import IdColumn
from evenrank.data.ids import as_text, encode_ids
from evenrank.data.interactions import HIGHEST, Interactions, Repeats
from evenrank.data.judgements import relevant_rows
from evenrank.data.long_form import in_long_form, users_without_lists
from evenrank.data.matrix_sides import check_counted_from_zero, positions_with_columns
from evenrank.data.non_answers import without_non_answers
from evenrank.data.parsing.large_numbers import ordered_times
from evenrank.data.parsing.periods import unix_seconds
from evenrank.data.ratings import (
    LARGEST_RATING,
    RATING_RULE,
    note_not_liked,
    rating_column,
    read_ratings,
)
from evenrank.data.readers.sources import has_sides, read_matrix
from evenrank.data.readers.tables import read_table
from evenrank.data.role_columns import guess_column
from evenrank.data.roles import Roles
from evenrank.data.sides import attach_columns, read_side
from evenrank.errors import InputError, about_file, note, option


def read_interactions(
    source: Any,
    roles: Roles | None = None,
    *,
    user_groups: Any = None,
    item_groups: Any = None,
    categories: Any = None,
    users: Any = None,
    items: Any = None,
    timed: bool | None = False,
    dated: bool | None = False,
    repeats: bool = False,
    test: Any = None,
    min_groups: int = 2,
    encoding: str | None = None,
    keep: Sequence[str] = (),
) -> Interactions:
    """Read a table, a MovieLens folder or zip, or a sparse users-by-items matrix or its file.

    A repeated pair keeps its earliest time, and its highest rating at that time. Groups and
    categories take the forms that `IdColumn` lists; a named column may be in the side table `users`
    or `items`. Times are read if `timed`, and dates if `dated`; None reads them if there are any.
    Rows of a `test` table are added with time 1, after the others' 0; unrated ones count as liked,
    and those that repeat a pair only with `repeats`. Those of the columns `keep` that the table has
    are kept as they are.
    """
    if isinstance(source, Interactions):
        return source
    if isinstance(source, np.ndarray):
        raise InputError("give a matrix of users by items as scipy.sparse.csr_matrix(array)")
    roles = roles or Roles()
    wanted = {"user": [user_groups], "item": [item_groups, categories]}
    forms = [given for own in wanted.values() for given in own]
    own_sides = source if has_sides(source) else None
    # Each is read once, as it may be a pipe.
    sides = {
        role: read_side(own_sides if side is None else side, role, encoding, getattr(roles, role))
        if any(given is not None for given in forms)
        else None
        for role, side in [("user", users), ("item", items)]
    }
    matrix = source if sparse.issparse(source) else read_matrix(source)
    if matrix is not None:
        if timed:
            raise InputError("a matrix holds no times to split by; use --split random")
        for role, size in zip(sides, matrix.shape, strict=False):
            check_counted_from_zero(sides[role], role, size, roles)
    # A test table may name other users and items, so beside one a matrix is read as a table.
    if matrix is not None and test is None:
        data = _from_matrix(matrix)
        by_user, by_item = (
            positions_with_columns(role, ids, wanted[role], sides[role], roles)
            for role, ids in [("user", data.users), ("item", data.items)]
        )
    else:
        saved = read_table(source, encoding=encoding, ids=roles.ids)
        table = in_long_form(saved, roles)
        named = [
            name
            for given in forms
            for name in IdColumn.column_names(given, table.columns, table.height)
        ]
        kept = [column for name in keep if (column := lookup_column(table, name))]
        index = source.index if frame_kind(source) == "pandas" and table is saved else None
        if table is not saved:
            sides["user"] = users_without_lists(saved, roles, named, sides["user"])
        data, table = _from_table(table, roles, [*named, *kept], timed, dated, test, encoding)
        if kept:
            data = replace(data, columns=table[list({data.users.name, data.items.name, *kept})])
        table = attach_columns(table, named, roles, users=sides["user"], items=sides["item"])
        by_user = IdColumn("user", data.users, table, data.user_codes, index)
        by_item = IdColumn("item", data.items, table, data.item_codes, index)
        data = replace(data, kind=frame_kind(source))
        data = _merge_repeats(data if test is None or repeats else _without_trained_pairs(data))
    if data.ratings is not None:
        note_not_liked(data.ratings)
    found = {
        "user": by_user.groups(user_groups, min_groups=min_groups),
        "item": by_item.groups(item_groups),
    }
    for owners, given in [(by_user, user_groups), (by_item, item_groups)]:
        role, own = owners.role, owners.table
        names = [] if own is None else IdColumn.column_names(given, own.columns, own.height)
        if names and (groups := found[role]):
            found[role] = groups.with_absent(groups_named_in([sides[role]], names))
    user_groups, item_groups = without_non_answers(roles.unknown, *found.values())
    return replace(
        data,
        user_groups=user_groups,
        item_groups=item_groups,
        categories=by_item.categories(categories),
    )


def _from_table(
    table: pl.DataFrame,
    roles: Roles,
    named: list[str],
    timed: bool | None,
    dated: bool | None,
    test: Any,
    encoding: str | None,
) -> tuple[Interactions, pl.DataFrame]:
    """One interaction for each row, and the table with any test rows below it."""
    user, item = (require_column(table, part, getattr(roles, part)) for part in ("user", "item"))
    for part in ("user", "item"):
        if getattr(roles, part) is None:
            usual = usual_columns(table, part)
            guess_column(part, [own for own in usual if own not in (roles.user, roles.item)])
    if user == item:
        raise InputError(f"column {user!r} cannot hold both the users and the items")
    times, dates = _moments(table, roles, timed, dated)
    rated = rating_column(table, roles.rating, [user, item, *named])
    ratings = None if rated is None else read_ratings(table[rated])
    if dates is not None and ratings is not None:
        dates = np.where(ratings > 0, dates, -np.inf)  # A return makes no purchase recent.
    if test is not None:
        later = in_long_form(read_table(test, encoding=encoding, ids=[user, item]), roles)
        with about_file("the test table"):
            later, added = _test_rows(later, user, item, rated)
        times = np.repeat([0.0, 1.0], [table.height, later.height])
        dates = None if dates is None else np.append(dates, np.full(later.height, dates.max()))
        table = _stacked(table, later, [user, item, *named])
        if ratings is not None:
            added = np.full(later.height, ratings.max()) if added is None else added
            ratings = np.concatenate([ratings, added])
    (user_codes, users), (item_codes, items) = map(encode_ids, (table[user], table[item]))
    data = Interactions(
        users=users,
        items=items,
        user_codes=user_codes,
        item_codes=item_codes,
        ratings=ratings,
        times=times,
        dates=dates,
    )
    return data, table


def _moments(
    table: pl.DataFrame, roles: Roles, timed: bool | None, dated: bool | None
) -> tuple[np.ndarray | None, np.ndarray | None]:
    if timed is False and dated is False:
        if roles.timestamp:
            note(f"{option('timestamp')} serves only a half-life, tuning or a split by time")
        return None, None
    find = require_column if timed or dated else find_column
    if not (name := find(table, "timestamp", roles.timestamp)):
        return None, None
    times, dates = None if timed is False else ordered_times(table[name]), None
    try:
        if dated is not False:
            dates = unix_seconds(table[name], f"{option('half_life')} needs dates or Unix times")
    except InputError as error:
        if dated:
            raise
        note(f"{error}, so none is tried")
    return times, dates


def _merge_repeats(data: Interactions) -> Interactions:
    """Sort the pairs, and keep one of each, with its highest rating and its earliest time."""
    pairs = data.pairs
    order = np.argsort(pairs)
    firsts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    merged = data.take(order[firsts])
    if len(merged) == len(data):
        return merged
    kept, is_later = "its highest rating and its earliest time", np.zeros(len(order), bool)
    values = {name: own[order] for name in HIGHEST if (own := getattr(data, name)) is not None}
    if data.times is not None:
        times = data.times[order]
        merged = replace(merged, times=(earliest := np.minimum.reduceat(times, firsts)))
        is_later = times > np.repeat(earliest, np.diff(firsts, append=len(order)))
        of_later = {name: values[name][is_later] if name in values else None for name in HIGHEST}
        merged = replace(merged, later=Repeats(pairs[order][is_later], times[is_later], **of_later))
        if data.ratings is not None and is_later.any():
            kept = "its earliest time, and training sees no rating from after the split"
    elif data.dates is not None:
        kept = "its highest rating and its last date"
    note(
        f"merged {len(data) - len(merged):,} rows that repeat a user and an item; "
        f"each pair keeps {kept}"
    )
    highest: dict[str, Any] = {
        name: np.maximum.reduceat(np.where(is_later, -np.inf, own), firsts)
        for name, own in values.items()
    }
    return replace(merged, **highest)


def _test_rows(
    later: pl.DataFrame, user: str, item: str, rating: str | None
) -> tuple[pl.DataFrame, np.ndarray | None]:
    """A test table under the training table's names for ids, and its ratings if it has any.

    Rows judged 0 or less go, since they are not liked even if the training table has no ratings.
    """
    for role, name in (("user", user), ("item", item)):
        own = lookup_column(later, name) or require_column(later, role)
        encode_ids(later[own])  # A missing id is reported with its row in this table.
        later = later.rename({own: name})
    later = later.filter(relevant_rows(later, Roles(rating=rating), ["label", "rating", "score"]))
    column = (rating and lookup_column(later, rating)) or find_column(later, "rating")
    # A label is on the scale of the training table's ratings only if those are labels too.
    if column is None and rating and plain_name(rating) in ALIASES["label"]:
        column = find_column(later, "label")
    if column is None:
        return later, None
    ratings = read_ratings(later[column])
    return later.filter(ratings > 0), ratings[ratings > 0]


def _stacked(table: pl.DataFrame, later: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """`table` with the rows of `later` below it, which fill only the named columns.

    These become text, in which the number 7.0 of one table is the `7` of the other.
    """
    own = dict.fromkeys(filter(None, (lookup_column(table, name) for name in names)))
    above = table.with_columns(pl.Series(name, as_text(table[name])) for name in own)
    found = {name: lookup_column(later, name) for name in own}
    below = [pl.Series(name, as_text(later[column])) for name, column in found.items() if column]
    return pl.concat([above, pl.DataFrame(below)], how="diagonal")


def _without_trained_pairs(data: Interactions) -> Interactions:
    """Drop the test rows that repeat a training pair, so that their ratings teach nothing."""
    assert data.times is not None
    pairs, is_test = data.pairs, data.times > 0
    repeated = is_test & np.isin(pairs, pairs[~is_test])
    if repeated.any():
        note(f"left out {repeated.sum():,} test rows whose user and item are in the training data")
    return data.take(~repeated)


def _from_matrix(source: Any) -> Interactions:
    """As in SciPy, repeated entries add up and a stored zero is no entry."""
    if source.ndim != 2 or source.dtype.kind not in "biuf":
        raise InputError("the matrix must be users by items, and hold real numbers")
    matrix = sparse.csr_matrix(source, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not matrix.nnz:
        raise InputError("the matrix holds no interactions")
    rows = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
    if not (fine := np.abs(matrix.data) <= LARGEST_RATING).all():
        at = fine.argmin()
        raise InputError(
            f"the matrix has {matrix.data[at]} in row {rows[at]}, column {matrix.indices[at]}: "
            + RATING_RULE
        )
    return Interactions(
        users=pl.Series("user", np.arange(matrix.shape[0])),
        items=pl.Series("item", np.arange(matrix.shape[1])),
        user_codes=rows,
        item_codes=matrix.indices.astype(np.int32),
        ratings=matrix.data.astype(np.float32),
    )
