"""Ratings: finding their column, checking them, and turning them into a recommender's inputs."""

from collections.abc import Collection

import numpy as np
import polars as pl

from evenrank.data.columns import lookup_column, named_column, plain_name, usual_columns
from evenrank.data.feedback import (
    feedback_ratings,
    has_few_words,
    is_click_time,
    is_feedback_name,
    is_zero_one_target,
    speaks_against,
)
from evenrank.data.labels import check_outcome_name
from evenrank.data.parsing.values import looks_numeric, numbers, refuse_row
from evenrank.data.rivals import guess_column, rivals_error
from evenrank.errors import note, option

# Products of two ratings are summed in float32.
LARGEST_RATING = 1e9
# The share of the sum of squares above which the largest 1% of the ratings get a warning.
_LOPSIDED = 0.2
RATING_RULE = f"a rating must be a number from {-LARGEST_RATING:,.0f} to {LARGEST_RATING:,.0f}"


def rating_column(table: pl.DataFrame, name: str | None, taken: Collection[str] = ()) -> str | None:
    """The column of ratings: the one named, else one with a usual name, else labels or feedback.

    Labels and feedback are not used if they are `taken` by another role. The name "none" says that
    every row is a liking.
    """
    if is_unrated(table, name):
        return None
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
    if numeric := [label for label in labels if looks_numeric(table[label])]:
        return guess_column(table, "rating", numeric)
    return feedback_column(table, taken)


def is_unrated(table: pl.DataFrame, name: str | None) -> bool:
    """Whether the user's `name` for the ratings says that there are none."""
    return name is not None and plain_name(name) == "none" and not lookup_column(table, name)


def feedback_column(table: pl.DataFrame, taken: Collection[str]) -> str | None:
    """A column, not `taken`, that marks some rows as not liked: by its name, or else by its words.

    Raises:
        InputError: If two such columns disagree.
    """
    others, labels = set(map(plain_name, taken)), list(usual_columns(table, "label"))
    free = [
        column
        for column in table
        if plain_name(column.name) not in others and column.null_count() < table.height
    ]
    found = [
        column
        for column in free
        if (
            (is_feedback_name(column.name) or column.name in labels)
            and (looks_numeric(column) or has_few_words(column))
        )
        or _is_hint(column)
    ]
    likings = {column.name: feedback_ratings(column) > 0 for column in found}
    if any(not liked.all() for name, liked in likings.items() if not _is_hint(table[name])):
        likings = {name: liked for name, liked in likings.items() if not _is_hint(table[name])}
    if all(liked.all() for liked in likings.values()):
        found = list(filter(speaks_against, free))
        likings = {column.name: feedback_ratings(column) > 0 for column in found}
    names = [name for name, liked in likings.items() if not liked.all()]
    for other in names[1:]:
        if not np.array_equal(likings[names[0]], likings[other]):
            raise rivals_error("rating", names[0], other, "call different rows liked")
    if names:
        note(
            f"took column {names[0]!r} for the rating; if every row is a liking, say "
            f"{option('rating', 'none')}"
        )
    return names[0] if names else None


def _is_hint(column: pl.Series) -> bool:
    """Whether it tells what was liked, unless a column that is named for that does."""
    return is_click_time(column) or is_zero_one_target(column)


def read_ratings(column: pl.Series) -> np.ndarray:
    """The checked ratings, as float32. Feedback such as `clicked`, or in words, gives them too."""
    is_numeric = looks_numeric(column)
    is_feedback = is_feedback_name(column.name) if is_numeric else has_few_words(column)
    if is_numeric and not is_feedback:  # Feedback such as `skipped` is turned round.
        check_outcome_name(column, "rating")
    ratings = feedback_ratings(column) if is_feedback or is_click_time(column) else numbers(column)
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
