"""Deciding which rows of a test table are relevant, when it has no column of labels.

Every row is, unless a rating or score marks it as 0 or less.
"""

from collections.abc import Collection
from contextlib import suppress

import numpy as np
import polars as pl

from evenrank.data.columns import find_column
from evenrank.data.role_columns import without_absent
from evenrank.data.roles import Roles
from evenrank.data.scores import numbers_or_masks
from evenrank.errors import InputError, listing, note, option


def relevant_rows(test: pl.DataFrame, roles: Roles, parts: Collection[str]) -> np.ndarray:
    """bool[row], false where the first of the roles `parts` that the table has is 0 or less."""
    roles = without_absent(test, roles, *parts)
    for part in parts:
        if column := find_column(test, part, getattr(roles, part)):
            rejected = _not_above_zero(test[column])
            if count := np.count_nonzero(rejected):
                note(f"{count:,} test rows whose {column!r} is 0 or less count as not relevant")
            return ~rejected
    return np.ones(test.height, bool)


def note_unread_judgements(test: pl.DataFrame, taken: Collection[str | None]) -> None:
    """Warn of a column, other than those `taken`, that looks like labels and is not being read."""
    alike = [
        column.name
        for column in test
        if column.name not in taken and _not_above_zero(column.head(10_000), most=10).any()
    ]
    if alike:
        note(
            f"every row of the test table counts as relevant; if {listing(alike, 3)} says which "
            f"are, name it with {option('label')}"
        )


def _not_above_zero(column: pl.Series, most: float = np.inf) -> np.ndarray:
    """bool[row], whether it is 0 or less. All false for text, or over `most` distinct values."""
    with suppress(InputError):
        values = numbers_or_masks(column, allow_missing=True)
        if np.isinf(most) or len(np.unique(values)) <= most:
            return values <= 0
    return np.zeros(len(column), bool)
