"""Deciding which rows of a test table are relevant, when it has no column of labels.

Every row is, unless a rating or score marks it as 0 or less, or one column of feedback says
otherwise. Where other columns could say which are, those readings are kept beside the first.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.data.columns import find_column
from evenrank.data.feedback import is_feedback_name, is_in_words, liked_rows
from evenrank.data.ids import distinct_text, distinct_values
from evenrank.data.role_columns import without_absent
from evenrank.data.roles import Roles
from evenrank.data.scores import numbers_or_masks
from evenrank.errors import InputError, note, option

_MOST_GRADES = 10
_SAMPLE = 10_000  # rows, which tell a column of many values from one of grades
# A column is an attribute of users or items once it is the same in this many of their repeats.
_FEWEST_REPEATS = 30


class Relevance(NamedTuple):
    """bool[row] in the likeliest reading, and in each other one by the column that gives it.

    The `rivals` have the key None for the reading in which every row is relevant.
    """

    relevant: np.ndarray
    rivals: dict[str | None, np.ndarray]


def read_relevance(
    test: pl.DataFrame, roles: Roles, ids: Sequence[str], taken: Collection[str | None]
) -> Relevance:
    """The readings of a test table. `ids` are its users and items; those `taken` have a role."""
    rated = relevant_rows(test, roles, ["rating", "score"])
    free = [column for column in test if column.name not in (*ids, *taken)]
    feedback = _readings(
        [each for each in free if is_feedback_name(each.name) or is_in_words(each)]
    )
    if not rated.all():
        return Relevance(rated, feedback)
    if len(feedback) == 1:
        ((name, liked),) = feedback.items()
        note(
            f"took column {name!r} for which rows of the test table are relevant; to settle it, "
            f"give {option('label')}"
        )
        return Relevance(liked, {None: rated})
    if feedback:
        return Relevance(rated, feedback)
    flags = _readings([column for column in free if _has_few_values(column)])
    owners = [distinct_text(test[name])[0] for name in ids] if flags else []
    rivals = {
        name: liked
        for name, liked in flags.items()
        if not any(_is_attribute(liked, codes) for codes in owners)
    }
    return Relevance(rated, rivals)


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


def _readings(columns: Sequence[pl.Series]) -> dict[str | None, np.ndarray]:
    return {column.name: liked for column in columns if (liked := liked_rows(column)) is not None}


def _has_few_values(column: pl.Series) -> bool:
    return len(distinct_values(column.head(_SAMPLE))[1]) <= _MOST_GRADES


def _is_attribute(flags: np.ndarray, owners: np.ndarray) -> bool:
    """Whether bool[row] never varies for one of the `owners`, so that it describes them."""
    sizes, flagged = np.bincount(owners), np.bincount(owners, flags)
    if ((flagged > 0) & (flagged < sizes)).any():
        return False
    return bool(
        min(np.sum(sizes[side] - 1) for side in (flagged > 0, flagged == 0)) >= _FEWEST_REPEATS
    )


def _not_above_zero(column: pl.Series) -> np.ndarray:
    """bool[row], whether it is 0 or less. All false for text."""
    with suppress(InputError):
        return numbers_or_masks(column, allow_missing=True) <= 0
    return np.zeros(len(column), bool)
