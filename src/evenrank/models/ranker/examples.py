"""Labelled rows as the user gave them, checked, and then encoded for a solver."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from evenrank.data.candidate_table import lists_of
from evenrank.data.candidates import Candidates
from evenrank.data.clicks import searches_by_items
from evenrank.data.columns import named_column
from evenrank.data.features import (
    Feature,
    encode_features,
    feature_columns,
    row_keys,
    training_columns,
)
from evenrank.data.frames import is_frame, to_series
from evenrank.data.groups import Groups, encode_groups, group_columns, groups_per_owner
from evenrank.data.ids import as_text, encode_ids
from evenrank.data.non_answers import note_non_answers, note_unused
from evenrank.data.parsing.values import numbers
from evenrank.data.repeats import merge_repeats
from evenrank.data.users import QueriesOfUsers
from evenrank.errors import InputError, check_count
from evenrank.models.ranker.logs import LogColumns, with_labels
from evenrank.models.ranker.problem import Sample
from evenrank.models.ranker.rates import RateTable
from evenrank.models.ranker.watching import watched_columns, watched_groups

_NO_LOG = LogColumns()


def content_order(examples: Candidates) -> np.ndarray:
    """An order of the rows that depends on their values alone."""
    return np.argsort(row_keys([examples.queries, *content_columns(examples)]))


def content_columns(examples: Candidates) -> list[np.ndarray]:
    """All that a solver sees of each row but its query, as numbers."""
    return _with_roles(examples, _as_numbers(examples.features))


def _as_numbers(features: Sequence[pl.Series]) -> list[np.ndarray]:
    return [
        column.to_numpy() + 0.0
        if column.dtype.is_float()
        else encode_ids(pl.Series(as_text(column).fill_null("")))[0]
        for column in features
    ]


def _with_roles(examples: Candidates, features: Iterable[np.ndarray]) -> list[np.ndarray]:
    others = [examples.labels, examples.groups_or_unknown.codes, examples.attribute]
    others.append(None if examples.shown_at is None else np.isfinite(examples.shown_at))
    return [*features, *(values for values in others if values is not None)]


def read_examples(
    X: Any,
    y: Any,
    query: Any = None,
    group: Any = None,
    attribute: Any = None,
    user_group: Any = None,
    *,
    user: Any = None,
    watch: Any = None,
    log: LogColumns = _NO_LOG,
    unknown: Sequence[str] = (),
    like: Candidates | None = None,
) -> Candidates:
    """Check `fit`'s arguments. Held-out rows are read `like` the training set.

    Groups that come encoded have had the values in `unknown` taken out.
    """
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None")
    if like is None:
        columns = training_columns(X)
    else:
        columns = select_columns(X, [column.name for column in like.features], like.named_features)
    if not columns or not len(columns[0]):
        raise InputError("X has no rows" if columns else "X has no feature columns")
    n_rows = len(columns[0])
    column = partial(as_column, n_rows=n_rows)
    y = column(y, "y")
    watched, sides = watched_columns(watch), [group, user_group]
    for own in watched:
        _check_length("watch", len(own), n_rows)
    if unknown and like is None and not any(isinstance(own, Groups) for own in sides):
        stated = [part for own in sides if own is not None for part in group_columns(own)]
        note_unused(unknown, [*stated, *watched])
    groups = _groups(group, "group", n_rows, unknown)
    by_row = _groups(user_group, "user_group", n_rows, unknown)
    ids = {"query": user if query is None else query, "impression": log.impression}
    named = [column(own, role) for role, own in ids.items() if own is not None]
    queries, query_ids, searches = lists_of(named, n_rows)
    makers = None
    if user is not None and query is not None:
        makers = QueriesOfUsers.of_column(column(user, "user"), queries, query_ids)
    examples = Candidates(
        queries=queries,
        n_queries=len(query_ids),
        features=columns,
        named_features=is_frame(X),
        searches=searches,
        groups=groups,
        watched=tuple(watched_groups(own, unknown) for own in watched),
        users=makers.by_query(query_ids) if makers else None,
        user_groups=by_row and groups_per_owner(by_row, queries, query_ids, "query"),
        attribute=None if attribute is None else numbers(column(attribute, "attribute")),
    )
    examples = with_labels(examples, y, log, column, like)
    if examples.propensities and examples.items is None and examples.searches is None:
        # Rows with equal features are then the only sign that a search was shown again.
        alike = np.unique(row_keys(_as_numbers(columns)), return_inverse=True)[1]
        examples = replace(examples, searches=searches_by_items(replace(examples, items=alike)))
    return examples if like is None else _under_names_of(like, examples)


def no_pairs(role: str, examples: Candidates) -> InputError:
    cause = "no query holds two rows with different labels. Check the label and the query columns"
    if examples.propensities:
        cause = "the clicks are too few to weigh them, or the propensities too small"
    return InputError(f"the {role} data has no pairs: {cause}")


def without_repeats(examples: Candidates, has_lists: bool) -> Candidates:
    """In content order. An item that a list holds twice becomes one row, under its mean label."""
    rows = examples.take(content_order(examples))
    return replace(
        merge_repeats(rows)[1] if has_lists else rows, items=None, labels_are_rates=False
    )


def _groups(given: Any, role: str, n_rows: int, unknown: Sequence[str]) -> Groups | None:
    if given is None:
        return None
    groups = encode_groups(given, with_parts=True, unknown=unknown)
    _check_length(role, len(groups.codes), n_rows)
    if groups is not given:
        note_non_answers(groups)
    return replace(groups, parts=())


def _under_names_of(training: Candidates, held_out: Candidates) -> Candidates:
    """With the training set's groups first, and then any that it lacks."""
    changes: dict[str, Any] = {}
    for field, words in [
        ("groups", "groups"),
        ("user_groups", "user groups"),
        ("attribute", "an attribute"),
    ]:
        known, own = getattr(training, field), getattr(held_out, field)
        if known is not None and own is None:
            raise InputError(f"the validation set needs {words}, as the training set has")
        if isinstance(own, Groups):
            changes[field] = known and own.recode(known.including(own.names).names)
    return replace(held_out, **changes)


def select_columns(X: Any, names: Sequence[str], named: bool) -> list[pl.Series]:
    """A model's features: by name if X has names and so has the model, else by position."""
    columns = feature_columns(X)
    if is_frame(X) and (named or {*names} <= {column.name for column in columns}):
        frame = pl.DataFrame(columns)
        return [frame[named_column(frame, name)] for name in names]
    if len(columns) != len(names):
        raise InputError(f"X has {len(columns)} features, but the model takes {len(names)}")
    return columns


def query_codes(query: Any, n_rows: int) -> tuple[np.ndarray, pl.Series]:
    return lists_of([] if query is None else [as_column(query, "query", n_rows)], n_rows)[:2]


def as_column(values: Any, role: str, n_rows: int) -> pl.Series:
    """One value for each row, under its own name if it has one."""
    if hasattr(values, "__array__") and not hasattr(values, "shape"):
        values = np.asarray(values)
    if getattr(values, "shape", ())[1:] == (1,):
        values = np.asarray(values)[:, 0]
    column = to_series(values, str(getattr(values, "name", None) or role))
    _check_length(role, len(column), n_rows)
    return column


def _check_length(role: str, found: int, n_rows: int) -> None:
    if found != n_rows:
        raise InputError(f"X has {n_rows:,} rows but {role} has {found:,}; give one for each row")


def encode_sample(
    examples: Candidates,
    features: Sequence[Feature],
    constraints: Sequence[str],
    n_jobs: int,
    are_new: bool,
    k: int | None = None,
) -> Sample:
    """Sort by query, label and content, so that the given order of rows cannot change a sum."""
    matrix = encode_features(features, examples.features, are_new=are_new)
    levels = _levels(np.asarray(examples.labels))
    places = (examples.queries * (levels.max() + np.int64(1)) + levels).view(np.uint64)
    # One sort: the place in the high bits, and as much of the hash as fits below it.
    used = np.uint64(int(places.max()).bit_length() + 1)
    keys = row_keys(_with_roles(examples, matrix.T))
    keys >>= used
    keys |= np.left_shift(places, np.uint64(64) - used, out=places)
    order = np.argsort(keys)
    matrix = matrix.take(order, axis=0)
    rows = replace(examples, features=(), watched=()).take(order)
    table = RateTable(constraints, rows, n_jobs, k)
    return Sample(matrix, np.asarray(rows.labels), rows.queries, table)


def _levels(labels: np.ndarray) -> np.ndarray:
    """Codes in the labels' order. Grades are their own, which saves a sort."""
    lowest, highest = labels.min(), labels.max()
    if lowest > -(2**31) and highest < min(lowest + 2**16, 2**31):
        grades = labels.astype(np.int64)
        if (grades == labels).all():
            return grades - int(lowest)
    return np.unique(labels, return_inverse=True)[1]


def list_length(k: int | None, examples: Candidates, parts: int = 1) -> int:
    """The k of an audit: as given, or 10, or a tenth of each of a single list's `parts`."""
    if k is not None:
        return check_count("k", k, 1, 2**31 - 1)
    return 10 if np.ptp(examples.queries) else max(10, len(examples) // (10 * parts))
