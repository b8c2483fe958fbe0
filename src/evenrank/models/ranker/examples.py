"""Labelled rows as the user gave them, checked, and then encoded for a solver."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.columns import named_column
from evenrank.data.features import (
    Feature,
    encode_features,
    feature_columns,
    row_keys,
    training_columns,
)
from evenrank.data.frames import is_frame, to_series
from evenrank.data.groups import encode_groups
from evenrank.data.ids import encode_ids
from evenrank.data.values import numbers
from evenrank.errors import InputError
from evenrank.models.ranker.problem import Sample
from evenrank.models.ranker.rates import RateTable


def content_order(examples: Candidates) -> np.ndarray:
    """An order of the rows that depends on their values alone."""
    values = [
        column.to_numpy() + 0.0
        if column.dtype.is_float()
        else encode_ids(column.cast(pl.String).fill_null(""))[0]
        for column in examples.features
    ]
    return np.argsort(_keys(examples, [examples.queries, *values]))


def _keys(examples: Candidates, features: Iterable[np.ndarray]) -> np.ndarray:
    """A hash of all that a solver sees of each row, given its features as numbers."""
    others = [examples.labels, examples.groups_or_unknown.codes, examples.attribute]
    return row_keys([*features, *(values for values in others if values is not None)])


def read_examples(
    X: Any,
    y: Any,
    query: Any = None,
    groups: Any = None,
    attribute: Any = None,
    *,
    like: Candidates | None = None,
) -> Candidates:
    """Check `fit`'s arguments. Held-out rows are read `like` the training set."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None")
    if like is None:
        columns = training_columns(X)
    else:
        columns = select_columns(X, [column.name for column in like.features], like.named_features)
    if not columns or not len(columns[0]):
        raise InputError("X has no rows" if columns else "X has no feature columns")
    n_rows = len(columns[0])
    labels = numbers(as_column(y, "y", n_rows))
    if groups is not None:
        groups = encode_groups(groups)
        _check_length("groups", len(groups.codes), n_rows)
    if attribute is not None:
        attribute = numbers(as_column(attribute, "attribute", n_rows))
    if like is not None:
        if like.groups and not groups:
            raise InputError("the validation set needs groups, as the training set has them")
        if like.attribute is not None and attribute is None:
            raise InputError("the validation set needs the attribute, as the training set has it")
        groups = like.groups and groups.recode(like.groups.including(groups.names).names)
    queries = query_codes(query, n_rows)
    return Candidates(
        queries=queries,
        n_queries=int(queries.max()) + 1,
        features=columns,
        named_features=is_frame(X),
        labels=labels,
        groups=groups,
        attribute=attribute,
    )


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
    examples: Candidates, features: Sequence[Feature], constraints: Sequence[str], n_jobs: int
) -> Sample:
    """Sort by query, label and content, so that the given order of rows cannot change a sum."""
    matrix = encode_features(features, examples.features)
    levels = np.unique(np.asarray(examples.labels), return_inverse=True)[1]
    places = examples.queries.astype(np.uint64) * np.uint64(levels.max() + 1)
    places += levels.astype(np.uint64)
    # One sort: the place in the high bits, and as much of the hash as fits below it.
    used = np.uint64(int(places.max()).bit_length() + 1)
    order = np.argsort((places << (np.uint64(64) - used)) | (_keys(examples, matrix.T) >> used))
    matrix = matrix.take(order, axis=0)
    rows = replace(examples, features=()).take(order)
    return Sample(
        matrix, np.asarray(rows.labels), rows.queries, RateTable(constraints, rows, n_jobs)
    )
