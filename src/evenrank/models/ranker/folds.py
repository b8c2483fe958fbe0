"""Splits training rows into folds, so that a booster is judged on rows that it did not fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.constants import golden

from evenrank.data.dependence import kept_together, row_copies
from evenrank.models.ranker.rates import RateTable

FOLDS = 5
# One fold is held out, and not each in turn, if there are this many rows and that fold has...
_ENOUGH_ROWS = 50_000
_ENOUGH_PAIRS = 2_000  # ...this many pairs for each rate
_ENOUGH_PLACES = 5_000  # ...and, under `min_impact`, this many top-k places for each group
_LONG_QUERY = 100


class FoldRows(NamedTuple):
    """For each booster, the indices of the rows that it fits and of those that it holds out."""

    fitted: list[np.ndarray]
    unseen: list[np.ndarray]

    @classmethod
    def of(cls, masks: list[np.ndarray]) -> "FoldRows":
        """From each booster's mask [row] of held-out rows."""
        return cls([np.flatnonzero(~mask) for mask in masks], list(map(np.flatnonzero, masks)))


def sampling_keys(table: RateTable, seed: int, features: Sequence[np.ndarray] = ()) -> np.ndarray:
    """A random key in [0, 1) for each row, such that any range of keys is a valid held-out sample.

    Dependent rows (see `kept_together`) share a key, so nothing leaks across a split. The exception
    is a query that holds much of the data. It is split by row, stratified by group and label, and
    only exact copies of a row stay together. Copies are recognised by their `features`, given as
    one array [row] for each term.
    """
    examples, random = table.examples, np.random.default_rng(seed)
    content = [*features, np.asarray(examples.labels)] if len(features) else []
    queries = kept_together(examples, content)
    sizes, n_rows = np.bincount(queries), len(queries)
    keys = ((random.permutation(len(sizes)) + 0.5) / len(sizes))[queries]
    is_long = sizes > max(n_rows / (2 * FOLDS), min(_LONG_QUERY, n_rows / 2))
    long = originals = np.flatnonzero(is_long[queries])
    if content and len(long):
        copies = row_copies([column[long] for column in content])
        originals = long[np.unique(copies, return_index=True)[1][copies]]
    rows = random.permutation(np.unique(originals))
    sort_columns = np.asarray(examples.labels), examples.groups_or_unknown.codes, queries
    # Multiples of the golden ratio are evenly spread over every run of consecutive rows.
    keys[rows[np.lexsort([column[rows] for column in sort_columns])]] = (
        np.arange(len(rows)) * golden % 1
    )
    keys[long] = keys[originals]
    return keys


def hold_out(
    table: RateTable, seed: int, features: Sequence[np.ndarray] = ()
) -> tuple[FoldRows, RateTable] | None:
    """Choose the folds: a single held-out fold for large data, and else cross-validation.

    Returns the split and the rate table of all held-out rows, or None if the rows are too few to
    leave a pair on both sides.
    """
    folds = (sampling_keys(table, seed, features) * FOLDS).astype(int)
    if len(folds) >= _ENOUGH_ROWS:
        split = FoldRows.of([folds == 0])
        unseen = table.of_parts(split.unseen)
        names = zip(unseen.names, table.names, strict=True)
        has_pairs = all(part.pairs >= _ENOUGH_PAIRS or not full.pairs for part, full in names)
        if has_pairs and not (unseen.top and unseen.top.fewest_places < _ENOUGH_PLACES):
            return split, unseen
    split = FoldRows.of([folds == fold for fold in np.unique(folds)])
    unseen = table.of_parts(split.unseen)
    return (split, unseen) if unseen.n_pairs and len(split.unseen) > 1 else None
