"""Which rows of a test table with no label are relevant."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np
import polars as pl

from evenrank.data.columns import find_column
from evenrank.data.roles import Roles
from evenrank.data.scores import numbers_or_masks
from evenrank.errors import InputError, listing, note, option


def relevant_rows(test: pl.DataFrame, roles: Roles, parts: Collection[str]) -> np.ndarray:
    """All but those at 0 or less in the first of these parts that the table has."""
    roles = roles.optional_in(test, *parts)
    for part in parts:
        if column := find_column(test, part, getattr(roles, part)):
            rejected = _not_above_zero(test[column])
            if count := np.count_nonzero(rejected):
                note(f"{count:,} test rows whose {column!r} is 0 or less count as not relevant")
            return ~rejected
    return np.ones(test.height, bool)


def note_unread_judgements(test: pl.DataFrame, taken: Collection[str | None]) -> None:
    """Point out a column that looks like labels, in a table whose every row counts as relevant."""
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
    """All false unless the column holds numbers, of at `most` so many values."""
    with suppress(InputError):
        values = numbers_or_masks(column, allow_missing=True)
        if np.isinf(most) or len(np.unique(values)) <= most:
            return values <= 0
    return np.zeros(len(column), bool)
