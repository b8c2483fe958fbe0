"""Encodes rows as a solver's `Sample`, in an order that depends on their content alone.

Floating-point sums and random folds depend on the order of the rows. Sorting by a hash of each
row's values makes a fit give the same bits however the user's table was ordered.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.features import Feature, encode_features, row_keys
from evenrank.data.ids import as_text, encode_ids
from evenrank.models.ranker.problem import Sample
from evenrank.models.ranker.settings import RankerSettings


def encode_sample(
    examples: Candidates, features: Sequence[Feature], settings: RankerSettings, *, are_new: bool
) -> Sample:
    """Encode the rows by `features`, and sort them by query, label and content.

    If they `are_new`, the user is warned of values that the encoding was not learnt on, and a
    large sample that has lost a feature is refused, as no model is there yet to do without it.
    """
    matrix = encode_features(features, examples.features, are_new=are_new, matters=lambda _: True)
    levels = _label_levels(np.asarray(examples.labels))
    places = (examples.queries * (levels.max() + np.int64(1)) + levels).view(np.uint64)
    # One sort does for all: query and label go in the high bits, and what fits of the hash below.
    used = np.uint64(int(places.max()).bit_length() + 1)
    keys = row_keys(_with_roles(examples, matrix.T))
    keys >>= used
    keys |= np.left_shift(places, np.uint64(64) - used, out=places)
    order = np.argsort(keys)
    matrix = matrix.take(order, axis=0)
    rows = replace(examples, features=(), watched=()).take(order)
    return Sample(matrix, np.asarray(rows.labels), rows.queries, settings.rate_table(rows))


def content_order(examples: Candidates) -> np.ndarray:
    """A permutation of the rows that depends on their values alone."""
    return np.argsort(row_keys([examples.queries, *content_columns(examples)]))


def content_columns(examples: Candidates) -> list[np.ndarray]:
    """All that a solver sees of a row but its query, as numeric arrays [row]."""
    return _with_roles(examples, as_numbers(examples.features))


def as_numbers(features: Sequence[pl.Series]) -> list[np.ndarray]:
    """Each column as an array [row] that is equal where its values are, for hashing."""
    return [
        column.to_numpy() + 0.0  # This turns −0.0, whose bits differ, into 0.0.
        if column.dtype.is_float()
        else encode_ids(pl.Series(as_text(column).fill_null("")))[0]
        for column in features
    ]


def _with_roles(examples: Candidates, features: Iterable[np.ndarray]) -> list[np.ndarray]:
    """The features, followed by the label, group, attribute and whether the row was shown."""
    others = [examples.labels, examples.groups_or_unknown.codes, examples.attribute]
    others.append(None if examples.shown_at is None else np.isfinite(examples.shown_at))
    return [*features, *(values for values in others if values is not None)]


def _label_levels(labels: np.ndarray) -> np.ndarray:
    """Integers from 0 in the labels' order. Small whole labels need no sort for that."""
    lowest, highest = labels.min(), labels.max()
    if lowest > -(2**31) and highest < min(lowest + 2**16, 2**31):
        grades = labels.astype(np.int64)
        if (grades == labels).all():
            return grades - int(lowest)
    return np.unique(labels, return_inverse=True)[1]
