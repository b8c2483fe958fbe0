"""Reading `Interactions` from a table, a MovieLens or RecBole data set, or a sparse matrix."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse

from evenrank.data.columns import (
    ALIASES,
    find_column,
    lookup_column,
    plain_name,
    require_column,
    usual_columns,
    with_fields,
)
from evenrank.data.entities import attach_columns
from evenrank.data.entity_reader import (
    AttributeLike,
    EntityReader,
    check_counted_from_zero,
    column_names,
    names_in,
    read_side,
    side_source,
)
from evenrank.data.favorable_ratings import (
    column_like,
    held_out_likings,
    likings_as_trained,
    no_ratings_error,
    read_likings,
)
from evenrank.data.feedback import is_feedback_name
from evenrank.data.frames import TableLike, frame_kind, is_column, is_frame
from evenrank.data.ids import as_text, encode_ids
from evenrank.data.interactions import Interactions, Repeats
from evenrank.data.judgements import relevant_rows
from evenrank.data.log_times import time_column, with_time_of_day
from evenrank.data.long_form import in_long_form, users_without_lists
from evenrank.data.non_answers import without_non_answers
from evenrank.data.outcomes import GoodOutcome
from evenrank.data.parsing.calendar_times import calendar_times, unix_times
from evenrank.data.parsing.large_numbers import ordered_times
from evenrank.data.parsing.values import looks_numeric
from evenrank.data.parsing.zones import Zone
from evenrank.data.ratings import (
    LARGEST_RATING,
    RATING_RULE,
    feedback_column,
    is_unrated,
    note_not_liked,
    rating_column,
    read_ratings,
)
from evenrank.data.readers.sources import read_matrix
from evenrank.data.readers.tables import read_table
from evenrank.data.rivals import guess_column
from evenrank.data.roles import Roles
from evenrank.data.sql.logs import LaterSides, kept_by_model, later_column, rewritten_history
from evenrank.data.sql.record import Rewriting
from evenrank.data.sql.tables import Rewriter
from evenrank.errors import InputError, about_file, listing, note, option

if TYPE_CHECKING:
    import pandas as pd


def read_interactions(
    source: TableLike | sparse.spmatrix | sparse.sparray | Interactions,
    roles: Roles | None = None,
    *,
    user_groups: AttributeLike | None = None,
    item_groups: AttributeLike | None = None,
    categories: AttributeLike | None = None,
    users: TableLike | None = None,
    items: TableLike | None = None,
    timed: bool | None = False,
    dated: bool | None = False,
    repeats: bool = False,
    test: TableLike | None = None,
    min_groups: int = 2,
    encoding: str | None = None,
    keep: Sequence[str] = (),
    trained: GoodOutcome | None = None,
    expressions: Roles | None = None,
) -> Interactions:
    """Read interactions as distinct (user, item) pairs, with their groups and categories.

    A repeated pair keeps its earliest time, and its highest rating at that time.

    Args:
        source: A table, a MovieLens folder or zip, or a sparse users-by-items matrix or its file.
        roles: The names of the user, item, rating and timestamp columns, and the `unknown` values.
        user_groups, item_groups, categories: In any form that `entity_reader.py` lists.
        users, items: Side tables, in which named columns are looked for too.
        timed: Whether to read the order of the rows' times. None reads it if there is one.
        dated: The same for dates, which a half-life needs.
        repeats: Whether to keep those test rows that repeat a training pair.
        test: Held-out rows. They get time 1 and the others time 0. Unrated ones count as liked.
        min_groups: The fewest groups of users to accept.
        encoding: That of text files.
        keep: Columns to keep in `Interactions.columns`, if the table has them.
        trained: For a history, how the model's own ratings were read under `favorable`.
        expressions: For a history, the model's own `derive` and `where`, and its log's columns.
    """
    if isinstance(source, Interactions):
        return source
    if isinstance(source, np.ndarray):
        raise InputError("give a matrix of users by items as scipy.sparse.csr_matrix(array)")
    roles = roles or Roles()
    attributes = [given for given in (user_groups, item_groups, categories) if given is not None]
    user_side = item_side = None
    rewriter = Rewriter.of(
        replace(roles, user_group=names_in([user_groups]), group=names_in([item_groups]))
    )
    if attributes or rewriter:  # Each side table is read only here, as it may be a pipe.
        users, items = side_source(users, source, "user"), side_source(items, source, "item")
        user_side = read_side(users, "user", encoding, roles.user, attributes=attributes)
        item_side = read_side(items, "item", encoding, roles.item, attributes=attributes)
    matrix: sparse.spmatrix | None = source if sparse.issparse(source) else read_matrix(source)
    if matrix is not None:
        if roles.where:
            raise InputError(f"a matrix has no columns for {option('where')} to read; give a table")
        if rewriter is not None:
            rewriter.has_ids = False
            user_side, item_side = rewriter.add_sides(user_side, item_side)
            if unmade := dict(roles.derive).keys() - rewriter.made_on_sides:
                raise InputError(
                    f"a matrix has no columns to derive {listing(sorted(unmade))} from"
                )
        if roles.favorable:
            raise no_ratings_error()
        if timed:
            raise InputError("a matrix holds no times to split by; use --split random")
        n_users, n_items = _checked_shape(matrix)
        check_counted_from_zero(user_side, "user", n_users, roles.user)
        check_counted_from_zero(item_side, "item", n_items, roles.item)
    # A test table may name other users and items, so beside one a matrix is read as a table.
    if matrix is not None and test is None:
        data = _from_matrix(matrix)
        user_ids = data.users.alias(roles.user or "user")
        item_ids = data.items.alias(roles.item or "item")
        user_reader = EntityReader("user", user_ids, user_side, is_matrix=True)
        item_reader = EntityReader("item", item_ids, item_side, is_matrix=True)
    else:
        fields = [*roles.column_names, *roles.sql_columns, *names_in(attributes), *keep]
        saved = read_table(source, encoding=encoding, ids=roles.ids, fields=fields)
        table = with_fields(in_long_form(saved, roles), fields)
        by_user, by_item, by_category = (
            column_names(given, table.columns, len(table))
            for given in (user_groups, item_groups, categories)
        )
        named = [*by_user, *by_item, *by_category]
        index = source.index if is_pandas_dataframe(source) and table is saved else None
        if table is not saved:
            user_side = users_without_lists(saved, roles, roles.sources_of(named), user_side)
        is_counted = None
        if expressions is not None and (expressions.where or expressions.derive):
            table, roles, is_counted = rewritten_history(table, expressions, roles)
            ids = table[require_column(table, "user", roles.user)]
            sides = LaterSides(expressions, Roles())
            user_side = sides.rewritten("user", user_side, ids, keeps_all=True)
        if expressions is not None and matrix is None:
            later_column(table, "item", roles.item, expressions.item)
        if rewriter is not None and matrix is None:
            rewriter.found_roles = "user", "item", "rating", "timestamp"
            rewriter.add_sides(user_side, item_side)
            n_rows, table = table.height, rewriter.kept(rewriter.derived(table))
            if table.height < n_rows:
                _refuse_values_by_row(attributes, n_rows, named, index)
            rewriter.check_made(named, table)
            user_side, item_side = rewriter.kept_side("user"), rewriter.kept_side("item")
        kept = [column for name in keep if (column := lookup_column(table, name))]
        held_out = None if test is None else _test_table(test, table, roles, fields, encoding)
        if rewriter is not None and held_out is not None:
            with about_file("the test table"):
                held_out = rewriter.derived(held_out, is_main=False)
                held_out = rewriter.kept_of_other(held_out, holds_candidates=False)
        data, table = _from_table(table, roles, [*named, *kept], timed, dated, held_out, trained)
        if kept:
            data = replace(data, columns=table[list({data.users.name, data.items.name, *kept})])
        category = next(iter(by_category), None)
        joined = replace(roles, user_group=by_user, group=by_item, category=category)
        table = attach_columns(table, named, joined, users=user_side, items=item_side)
        user_reader = EntityReader("user", data.users, user_side, table, data.user_codes, index)
        item_reader = EntityReader("item", data.items, item_side, table, data.item_codes, index)
        if is_counted is not None:
            data = data.take(is_counted)
        if test is not None and not repeats:
            data = _without_trained_pairs(data)
        data = _merge_repeats(replace(data, kind=frame_kind(source)))
    dropped = None if rewriter is None else rewriter.dropped
    data = replace(data, rewriting=Rewriting(kept_by_model(roles), dropped))
    if rewriter is not None:
        data = replace(data, sides={"user": user_side, "item": item_side})
    if data.ratings is not None:
        note_not_liked(data.ratings)
    of_users, of_items = without_non_answers(
        roles.unknown,
        user_reader.groups(user_groups, min_groups),
        item_reader.groups(item_groups),
        is_request=min_groups < 2,
    )
    return replace(
        data,
        user_groups=of_users,
        item_groups=of_items,
        categories=item_reader.categories(categories),
    )


def _refuse_values_by_row(
    attributes: Sequence[AttributeLike], n_rows: int, named: Sequence[str], index: "pd.Index | None"
) -> None:
    """Refuse an attribute with a value for each row of a table from which `where` took some."""
    reader = EntityReader("user", pl.Series("user", []), index=index)
    for given in attributes:
        is_by_row = is_column(given) and not is_frame(given) and len(given) == n_rows
        if is_by_row and not (reader.is_by_id(given) or column_names(given, named, n_rows)):
            raise InputError(
                f"{option('where')} leaves out some rows, so give groups and categories as "
                "columns' names or by id, and not as a value for each row"
            )


def _test_table(
    test: TableLike, table: pl.DataFrame, roles: Roles, fields: list[str], encoding: str | None
) -> pl.DataFrame:
    """The held-out rows in long form. Their ids may be in columns named as `table`'s are."""
    ids = [find_column(table, role, getattr(roles, role)) for role in ("user", "item")]
    held_out = read_table(test, encoding=encoding, ids=ids, fields=fields)
    return with_fields(in_long_form(held_out, roles), fields)


def _from_table(
    table: pl.DataFrame,
    roles: Roles,
    attributes: list[str],
    timed: bool | None,
    dated: bool | None,
    held_out: pl.DataFrame | None,
    trained: GoodOutcome | None,
) -> tuple[Interactions, pl.DataFrame]:
    """One interaction for each row, not yet merged, and the table with any test rows below it."""
    user, item = _id_columns(table, roles)
    times, dates = _times_and_dates(table, roles, (user, item), attributes, timed, dated)
    rating, ratings, outcome = _ratings(table, roles, [user, item, *attributes], trained)
    if dates is not None and ratings is not None:
        dates = np.where(ratings > 0, dates, -np.inf)  # A returned item is no recent purchase.
    if held_out is not None:
        with about_file("the test table"):
            if outcome and (column := column_like(held_out, outcome, None)) is not None:
                held_out = held_out.filter(held_out_likings(column, roles)).drop(column.name)
                rating = "none"
            held_out, test_ratings = _test_rows(
                held_out, user, item, rating or roles.rating, attributes
            )
        times = np.repeat([0.0, 1.0], [table.height, held_out.height])
        if dates is not None:
            dates = np.append(dates, np.full(held_out.height, dates.max()))
        table = _stacked(table, held_out, [user, item, *attributes])
        if ratings is not None:
            if test_ratings is None:
                test_ratings = np.full(held_out.height, ratings.max())
            ratings = np.concatenate([ratings, test_ratings])
    user_codes, users = encode_ids(table[user])
    item_codes, items = encode_ids(table[item])
    data = Interactions(
        users=users,
        items=items,
        user_codes=user_codes,
        item_codes=item_codes,
        ratings=ratings,
        outcome=outcome,
        times=times,
        dates=dates,
        timezone=None if times is None and dates is None else roles.timezone,
    )
    return data, table


def _ratings(
    table: pl.DataFrame, roles: Roles, taken: list[str], trained: GoodOutcome | None
) -> tuple[str | None, np.ndarray | None, GoodOutcome | None]:
    """The column of ratings, the ratings [row], and under `favorable` how they were read."""
    if trained and (column := column_like(table, trained, roles.rating)) is not None:
        return column.name, likings_as_trained(column, trained), trained
    if likings := read_likings(table, roles, taken):
        ratings, outcome = likings
        return outcome.column, ratings, outcome
    name = rating_column(table, roles.rating, taken)
    return name, None if name is None else read_ratings(table[name]), None


def _id_columns(table: pl.DataFrame, roles: Roles) -> tuple[str, str]:
    """The columns of users and of items."""
    user = require_column(table, "user", roles.user)
    item = require_column(table, "item", roles.item)
    named = roles.user, roles.item
    for role, name in zip(("user", "item"), named, strict=True):
        if name is None:  # This only tells the user of the guess, or refuses it.
            guess_column(
                table, role, [usual for usual in usual_columns(table, role) if usual not in named]
            )
    if user == item:
        raise InputError(f"column {user!r} cannot hold both the users and the items")
    return user, item


def _times_and_dates(
    table: pl.DataFrame,
    roles: Roles,
    ids: tuple[str, str],
    attributes: list[str],
    timed: bool | None,
    dated: bool | None,
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Each row's time, which only orders the rows, and its date in Unix seconds."""
    if timed is False and dated is False:
        unused = ["timestamp"] if roles.where or roles.derive else ["timestamp", "timezone"]
        for role in roles.only(unused).stated():
            note(f"{option(role)} serves only a half-life, tuning or a split by time")
        return None, None
    if (name := time_column(table, roles.timestamp, ids, attributes)) is None:
        if not (timed or dated):
            return None, None
        name = require_column(table, "timestamp")
    column = with_time_of_day(table, name)
    zone = None if roles.timezone is None else Zone.named(roles.timezone)
    try:
        times = None if timed is False else ordered_times(column, zone)
    except InputError as error:
        if timed or dated:
            raise
        raise InputError(
            f"{error}. A log with times is split by them: name the right column with "
            f"{option('timestamp')}, or evaluate with {option('split', 'random')}"
        ) from None
    if dated is False:
        return times, None
    try:
        dates = calendar_times(column, f"{option('half_life')} needs dates or Unix times")
        return times, unix_times(column, dates, zone)
    except InputError as error:
        if dated:
            raise
        note(f"{error}, so none is tried")
        return times, None


def _merge_repeats(data: Interactions) -> Interactions:
    """Sort the pairs and keep one row of each, with its highest rating and its last date.

    With times, only a pair's earliest rows count, and the rest go to `Interactions.later`, so that
    a split by time leaks no later rating into training.
    """
    pairs = data.pairs
    order = np.argsort(pairs)
    starts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    merged = data.take(order[starts])
    if len(merged) == len(data):
        return merged
    ratings = None if data.ratings is None else data.ratings[order]
    dates = None if data.dates is None else data.dates[order]
    is_later = np.zeros(len(order), bool)
    kept = "its highest rating and its earliest time"
    if data.times is not None:
        times = data.times[order]
        earliest = np.minimum.reduceat(times, starts)
        is_later = times > np.repeat(earliest, np.diff(starts, append=len(order)))
        later = Repeats(
            pairs=pairs[order][is_later],
            times=times[is_later],
            ratings=None if ratings is None else ratings[is_later],
            dates=None if dates is None else dates[is_later],
        )
        merged = replace(merged, times=earliest, later=later)
        if ratings is not None and is_later.any():
            kept = "its earliest time, and training sees no rating from after the split"
    elif dates is not None:
        kept = "its highest rating and its last date"
    note(
        f"merged {len(data) - len(merged):,} rows that repeat a user and an item; "
        f"each pair keeps {kept}"
    )

    def highest(values: np.ndarray | None) -> np.ndarray | None:
        if values is None:
            return None
        return np.maximum.reduceat(np.where(is_later, -np.inf, values), starts)

    return replace(merged, ratings=highest(ratings), dates=highest(dates))


def _test_rows(
    test: pl.DataFrame, user: str, item: str, rating: str | None, attributes: list[str]
) -> tuple[pl.DataFrame, np.ndarray | None]:
    """A test table under the training table's names for ids, and its ratings if it has any.

    Rows judged 0 or less are dropped, as they are not liked even if training has no ratings.
    """
    for role, name in (("user", user), ("item", item)):
        id_column = lookup_column(test, name) or require_column(test, role)
        encode_ids(test[id_column])  # A missing id is reported with its row in this table.
        test = test.rename({id_column: name})
    if is_unrated(test, rating):
        return test, None
    # Feedback is read below, as it is in training.
    numeric = None if rating and is_feedback_name(rating) else rating
    test = test.filter(relevant_rows(test, Roles(rating=numeric), ["label", "rating", "score"]))
    column = (rating and lookup_column(test, rating)) or find_column(test, "rating")
    # A label is on the scale of the training table's ratings only if those are labels too.
    if column is None and rating and plain_name(rating) in ALIASES["label"]:
        column = find_column(test, "label")
    if column is None:
        label = find_column(test, "label")
        is_judged = label is not None and looks_numeric(test[label])
        feedback = None if is_judged else feedback_column(test, [user, item, *attributes])
        return (test if feedback is None else test.filter(read_ratings(test[feedback]) > 0)), None
    ratings = read_ratings(test[column])
    return test.filter(ratings > 0), ratings[ratings > 0]


def _stacked(table: pl.DataFrame, test: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """`table` with the rows of `test` below it, which fill only the columns `names`.

    Those columns become text, in which the number 7.0 of one table is the `7` of the other.
    """
    shared = dict.fromkeys(filter(None, (lookup_column(table, name) for name in names)))
    above = table.with_columns(pl.Series(name, as_text(table[name])) for name in shared)
    found = {name: lookup_column(test, name) for name in shared}
    below = [pl.Series(name, as_text(test[column])) for name, column in found.items() if column]
    return pl.concat([above, pl.DataFrame(below)], how="diagonal")


def _without_trained_pairs(data: Interactions) -> Interactions:
    """Drop the test rows that repeat a training pair, so that their ratings teach nothing."""
    assert data.times is not None
    pairs, is_test = data.pairs, data.times > 0
    repeated = is_test & np.isin(pairs, pairs[~is_test])
    if repeated.any():
        note(f"left out {repeated.sum():,} test rows whose user and item are in the training data")
    return data.take(~repeated)


def _checked_shape(matrix: sparse.spmatrix) -> tuple[int, int]:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError("the matrix must be users by items, and hold real numbers")
    return matrix.shape


def _from_matrix(source: sparse.spmatrix) -> Interactions:
    """Ids are positions from 0. As in SciPy, repeated entries add up and a stored 0 is no entry."""
    matrix = sparse.csr_matrix(source, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not matrix.nnz:
        raise InputError("the matrix holds no interactions")
    rows = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
    if not (is_valid := np.abs(matrix.data) <= LARGEST_RATING).all():
        at = is_valid.argmin()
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
