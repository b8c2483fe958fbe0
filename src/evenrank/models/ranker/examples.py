"""Labelled rows as the user gave them, checked, and then encoded for a solver."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenrank.data.columns import named_column
from evenrank.data.features import (
    Feature,
    encode_features,
    feature_columns,
    row_keys,
    training_columns,
)
from evenrank.data.frames import is_frame, to_series
from evenrank.data.groups import UNKNOWN, Groups, encode_groups, match_names
from evenrank.data.ids import encode_ids
from evenrank.data.values import numbers
from evenrank.errors import InputError
from evenrank.models.ranker.problem import Sample
from evenrank.models.ranker.rates import RateTable


class Examples(NamedTuple):
    """Rows in the user's order. With no query they are one list; with no groups, all unknown."""

    columns: list[pl.Series]
    named: bool  # whether the columns' names are the user's
    labels: np.ndarray
    queries: np.ndarray
    groups: Groups
    attribute: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(
            [column.gather(rows) for column in self.columns],
            self.named,
            self.labels[rows],
            self.queries[rows],
            self.groups.take(rows),
            None if self.attribute is None else self.attribute[rows],
        )

    def content_order(self) -> np.ndarray:
        """An order of the rows that depends on their values alone."""
        values = [
            column.to_numpy() + 0.0
            if column.dtype.is_float()
            else encode_ids(column.cast(pl.String).fill_null(""))[0]
            for column in self.columns
        ]
        return np.argsort(self.keys([self.queries, *values]))

    def keys(self, features: Iterable[np.ndarray]) -> np.ndarray:
        """A hash of all that a solver sees of each row, given its features as numbers."""
        attribute = [] if self.attribute is None else [self.attribute]
        return row_keys([*features, self.labels, self.groups.codes, *attribute])


def read_examples(
    X: Any,
    y: Any,
    query: Any = None,
    groups: Any = None,
    attribute: Any = None,
    *,
    like: Examples | None = None,
) -> Examples:
    """Check `fit`'s arguments. Held-out rows are read `like` the training set."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None")
    if like is None:
        columns = training_columns(X)
    else:
        columns = select_columns(X, [column.name for column in like.columns], like.named)
    if not columns or not len(columns[0]):
        raise InputError("X has no rows" if columns else "X has no feature columns")
    n_rows = len(columns[0])
    labels = numbers(as_column(y, "y", n_rows))
    if groups is None:
        groups = Groups(np.full(n_rows, UNKNOWN, np.int32), ())
    else:
        groups = encode_groups(groups)
        _check_length("groups", len(groups.codes), n_rows)
    if attribute is not None:
        attribute = numbers(as_column(attribute, "attribute", n_rows))
    if like is not None:
        if like.groups.names and not groups.names:
            raise InputError("the validation set needs groups, as the training set has them")
        if like.attribute is not None and attribute is None:
            raise InputError("the validation set needs the attribute, as the training set has it")
        groups = groups.recode(_with_new_names(like.groups.names, groups.names))
    return Examples(columns, is_frame(X), labels, query_codes(query, n_rows), groups, attribute)


def _with_new_names(known: tuple[str, ...], found: tuple[str, ...]) -> tuple[str, ...]:
    """The training set's groups, if it has any, and then those that it lacks."""
    codes = match_names(found, known)
    return known and (*known, *(name for name, code in zip(found, codes, strict=True) if code < 0))


def select_columns(X: Any, names: Sequence[str], named: bool) -> list[pl.Series]:
    """A model's features: by name if X has names and so has the model, else by position."""
    columns = feature_columns(X)
    if is_frame(X) and (named or {*names} <= {column.name for column in columns}):
        frame = pl.DataFrame(columns)
        return [frame[named_column(frame, name)] for name in names]
    if len(columns) != len(names):
        raise InputError(f"X has {len(columns)} features, but the model takes {len(names)}")
    return columns


def query_codes(query: Any, n_rows: int) -> np.ndarray:
    if query is None:
        return np.zeros(n_rows, np.int32)
    return encode_ids(as_column(query, "query", n_rows))[0]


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
    examples: Examples, features: Sequence[Feature], constraints: Sequence[str], n_jobs: int
) -> Sample:
    """Sort by query, label and content, so that the given order of rows cannot change a sum."""
    matrix = encode_features(features, examples.columns)
    levels = np.unique(examples.labels, return_inverse=True)[1]
    places = examples.queries.astype(np.uint64) * np.uint64(levels.max() + 1)
    places += levels.astype(np.uint64)
    # One sort: the place in the high bits, and as much of the hash as fits below it.
    used = np.uint64(int(places.max()).bit_length() + 1)
    order = np.argsort((places << (np.uint64(64) - used)) | (examples.keys(matrix.T) >> used))
    matrix = matrix.take(order, axis=0)
    rows = examples._replace(columns=[]).take(order)
    table = RateTable(constraints, rows.queries, rows.labels, rows.groups, rows.attribute, n_jobs)
    return Sample(matrix, rows.labels, rows.queries, table)
