"""Ratings: finding their column, checking them, and turning them into a recommender's inputs."""

from collections.abc import Collection

import numpy as np
import polars as pl

from evenrank.data.columns import named_column, plain_name, usual_columns
from evenrank.data.parsing.values import looks_numeric, numbers, refuse_row
from evenrank.data.rivals import guess_column
from evenrank.errors import note, option

# Products of two ratings are summed in float32.
LARGEST_RATING = 1e9
# The share of the sum of squares above which the largest 1% of the ratings get a warning.
_LOPSIDED = 0.2
RATING_RULE = f"a rating must be a number from {-LARGEST_RATING:,.0f} to {LARGEST_RATING:,.0f}"


def rating_column(table: pl.DataFrame, name: str | None, taken: Collection[str] = ()) -> str | None:
    """The column of ratings: the one named, else one with a usual name, else numeric labels.

    A column of labels is not used if it is `taken` by another role.
    """
    if name is not None:
        return named_column(table, name)
    if usual := list(usual_columns(table, "rating")):
        return guess_column(table, "rating", usual)
    others = set(map(plain_name, taken))
    labels = [
        label
        for label in usual_columns(table, "label")
        if plain_name(label) not in others and table[label].null_count() < table.height
    ]
    numeric = [label for label in labels if looks_numeric(table[label])]
    if labels and not numeric:
        note(
            f"column {labels[0]!r} holds no numbers, so every row counts as liked; if some are "
            f"not, give a column of 1 and 0 as {option('rating')}"
        )
    return guess_column(table, "rating", numeric)


def read_ratings(column: pl.Series) -> np.ndarray:
    """The checked ratings, as float32."""
    ratings = numbers(column)
    if (bad := np.abs(ratings) > LARGEST_RATING).any():
        refuse_row(column, int(bad.argmax()), RATING_RULE)
    return ratings.astype(np.float32)


def rating_values(
    ratings: np.ndarray, use_ratings: bool, min_rating: float | None, damp: bool = False
) -> np.ndarray:
    """The float32 entries of the interaction matrix: 0 unless liked, and never negative.

    A liked rating gives 1, or itself with `use_ratings`, or log2(1 + rating) with `damp`.
    """
    liked = ratings > 0 if min_rating is None else ratings >= np.float32(min_rating)
    if damp:
        return np.log1p(np.where(liked, ratings, np.float32(0))) / np.log(np.float32(2))
    return np.where(liked, ratings, np.float32(0)) if use_ratings else liked.astype(np.float32)


def note_counts(values: np.ndarray) -> None:
    """Warn if the largest 1% of the values would dominate the squared error, as play counts do."""
    top = len(values) // 100
    squares = np.partition(np.square(values, dtype=float), -top)
    if top and squares[-top:].sum() > _LOPSIDED * squares.sum():
        note(
            "the ratings look like counts: the largest 1% have much of the say in the fit, "
            f"which can spoil the lists; give {option('damp', True)}, or leave out "
            f"{option('use_ratings')}"
        )


def note_not_liked(ratings: np.ndarray) -> None:
    """Warn that ratings of 0 or less count as seen but not liked."""
    if count := np.count_nonzero(ratings <= 0):
        rated = "a rating of 0 or less" if ratings.min() < 0 else "the rating 0"
        note(f"{count:,} interactions have {rated}, which by default means seen but not liked")
