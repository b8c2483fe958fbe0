"""A recommender's ratings under `favorable`: 1 for the values that it names, and 0 for the rest."""

from collections.abc import Collection, Iterable

import numpy as np
import polars as pl

from evenrank.data.columns import (
    ALIASES,
    find_column,
    lookup_column,
    named_column,
    plain_name,
    usual_columns,
)
from evenrank.data.feedback import is_feedback_name
from evenrank.data.outcomes import GoodOutcome, found_in, outcome_key, outcome_values, read_outcome
from evenrank.data.ratings import is_unrated
from evenrank.data.rivals import guess_column
from evenrank.data.roles import Roles
from evenrank.errors import InputError, listing, note, option


def read_likings(
    table: pl.DataFrame, roles: Roles, taken: Collection[str]
) -> tuple[np.ndarray, GoodOutcome] | None:
    """float32[row], the ratings of a training log, and how they were read.

    None without `favorable`, or without a column for it. Those that are `taken` have other roles.
    """
    name = _outcome_column(table, roles.rating, taken) if roles.favorable else None
    if name is None:
        return None
    liked, outcome = read_outcome(outcome_values(table[name]), roles.favorable, "rating")
    return liked.astype(np.float32), outcome


def _outcome_column(table: pl.DataFrame, named: str | None, taken: Collection[str]) -> str | None:
    """The named column, else one of ratings, else of labels, else the only one of feedback."""
    if named is not None:
        return None if is_unrated(table, named) else named_column(table, named)
    others = set(map(plain_name, taken))
    for role in ("rating", "label"):
        if usual := [name for name in usual_columns(table, role) if plain_name(name) not in others]:
            return guess_column(table, "rating", usual)
    free = [name for name in table.columns if plain_name(name) not in others]
    if len(feedback := list(filter(is_feedback_name, free))) > 1:
        raise InputError(
            f"{option('favorable')} could be about each of {listing(feedback)}; name one with "
            f"{option('rating')}"
        )
    if feedback:
        note(f"took column {feedback[0]!r} for the rating")
    return next(iter(feedback), None)


def column_like(table: pl.DataFrame, trained: GoodOutcome, named: str | None) -> pl.Series | None:
    """In a test table or a history, the column that holds what the training log's ratings did."""
    if named is not None:
        return None if is_unrated(table, named) else table[named_column(table, named)]
    name = lookup_column(table, trained.column)
    if name is None and plain_name(trained.column) in ALIASES["rating"]:
        name = find_column(table, "rating")
    return None if name is None else table[name]


def held_out_likings(column: pl.Series, roles: Roles) -> np.ndarray:
    """bool[row], for a test table, which need have only one of the favorable values."""
    favorable = found_in(column, roles.favorable)
    return read_outcome(outcome_values(column), favorable, "rating")[0] > 0


def likings_as_trained(column: pl.Series, trained: GoodOutcome) -> np.ndarray:
    """float32[row], the ratings of a history, which may be too short to hold any good value.

    So it is a value that training did not see that shows a history to be coded in another way.
    """
    values = outcome_values(column)
    good, others = values.keys_of(trained.good), values.keys_of(trained.others)
    unseen = {*values.keys} - good - others
    if unseen := unseen if others else unseen & {""}:
        start = "a rating is none of the values that the model was trained on"
        raise InputError(
            f"{start}: {listing(values.spelt(unseen))} is neither good, as {listing(trained.good)} "
            "is, nor one of the others",
            public=start,
        )
    return values.among(good).astype(np.float32)


def is_like_trained(ratings: Iterable[object], trained: GoodOutcome) -> bool:
    """Whether a request's ratings are values of the training log, and not likings above 0.

    A model that was trained on words takes numbers too, since a server's ratings are numbers.
    """
    has_numbers = any(
        outcome_key(value)[-1:].isdecimal() for value in trained.good + trained.others
    )
    return has_numbers or any(isinstance(rating, str) for rating in ratings)


def are_about_ratings(roles: Roles) -> bool:
    """Whether a target's `favorable` is, and not about the decisions or labels of other tables."""
    return bool(roles.favorable) and not (roles.selected or roles.label)


def check_trained_under(roles: Roles, trained: GoodOutcome | None) -> None:
    """Refuse a target whose good ratings are not those that the model has already learnt from."""
    if not are_about_ratings(roles):
        return
    named = set(map(outcome_key, roles.favorable))
    good, others = (trained.good, trained.others) if trained else ((), ())
    is_alike = {*map(outcome_key, good)} <= named and named.isdisjoint(map(outcome_key, others))
    if not (trained and is_alike):
        raise InputError(
            f"the target's favorable names {listing(roles.favorable)} as the good ratings, and the "
            f"model was not trained so. Give {option('favorable')} to fit, or name the target's "
            "label if it is about that"
        )


def no_ratings_error() -> InputError:
    """For a call that gives `favorable`, on interactions with no column of ratings."""
    return InputError(
        f"{option('favorable')} names the good values of a table's ratings, and none were found; "
        f"name their column with {option('rating')}"
    )
