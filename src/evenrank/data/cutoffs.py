"""Who is selected by a cutoff on the scores, and the refusal of one that is unfit or missing."""

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.parsing.values import refuse_row
from evenrank.data.roles import Roles
from evenrank.data.scores import oriented_scores, turned
from evenrank.data.sql.hints import sql_name, where_option
from evenrank.errors import InputError, note, option

# A cutoff that is this many times every score, or this small a part of it, is in other units.
_OTHER_SCALE = 5
# On a scale from 0 to 100, at least this share of the scores is over 1.
_OVER_ONE = 0.9


def selected_by_cutoff(column: pl.Series, roles: Roles) -> np.ndarray:
    """bool[row], whether the score is the cutoff or better. Refuses a cutoff in other units."""
    scores = oriented_scores(column, roles.lower_is_better)
    selected = reaches_cutoff(scores, column, roles)
    if len(unmasked := scores[scores > -np.inf]):
        own_scores = turned(unmasked, roles.lower_is_better)
        low, high = own_scores.min(), own_scores.max()
        _check_units(column, low, high, roles)
        _check_fraction(column, own_scores, roles)
        if not selected.any():
            note(f"nobody reaches the cutoff {roles.cutoff}, as {_span(column, low, high)}")
    return selected


def reaches_cutoff(scores: np.ndarray, column: pl.Series, roles: Roles) -> np.ndarray:
    """bool[row], from the `oriented_scores` of a column, compared in that column's precision.

    A float32 score of 0.7 would otherwise lie just under the cutoff 0.7.
    """
    cutoff = roles.cutoff_number
    assert cutoff is not None
    if column.dtype.is_float():
        with np.errstate(over="ignore"):
            cutoff = float(column.head(0).to_numpy().dtype.type(cutoff))
    return scores >= turned(cutoff, roles.lower_is_better)


def refuse_tied_top(lists: Candidates, k: int) -> None:
    """Refuse a default k for one list of graded scores, if far more than k share the best one.

    That top would be the best grade alone, which can pass where the real cutoff fails.
    """
    scores = lists.scores
    if scores is None or not lists.has_top or lists.n_queries > 1 or lists.order is not scores:
        return
    n_best = np.count_nonzero(scores == scores.max())
    if n_best > 2 * k and len(np.unique(scores)) > 2:
        raise InputError(
            f"the table is one list in which {n_best:,} rows share the best score, so the default "
            f"top {k} says little of who is selected; give the score that selects with "
            f"{option('cutoff')}, or the number of places with {option('k')}"
        )


def refuse_blank_scores(column: pl.Series) -> None:
    """Where scores decide on people, refuse an empty cell, with the filter that leaves it out."""
    if column.null_count():
        scored = where_option(f"{sql_name(column.name)} IS NOT NULL")
        why = f"everyone needs a score; leave out those who have none with {scored}"
        refuse_row(column, int(column.is_null().to_numpy().argmax()), why)


def _check_units(column: pl.Series, low: float, high: float, roles: Roles) -> None:
    """`low` and `high` are the ends of the user's own scores."""
    cutoff, span = roles.cutoff_number, _span(column, low, high)
    assert cutoff is not None
    size, largest = abs(cutoff), max(abs(low), abs(high))
    if isinstance(roles.cutoff, str) and largest > 1 and not _has_percentages(column):
        raise InputError(
            f"the cutoff {roles.cutoff} is {cutoff:g}, but {span} with no % sign; give "
            f"{option('cutoff')} as the scores are written"
        )
    if low <= cutoff <= high or not cutoff or (size <= 1 and largest <= 1):
        return
    smallest = 0 if low <= 0 <= high else min(abs(low), abs(high))
    is_too_large = size > largest and (largest <= 1 or size >= _OTHER_SCALE * largest)
    is_too_small = size < smallest and (size < 1 <= smallest or _OTHER_SCALE * size <= smallest)
    if is_too_large or is_too_small:
        side = "above" if cutoff > high else "below"
        advice = f"give {option('cutoff')} in the scores' units"
        if is_too_large and low <= cutoff / 100 <= high:
            advice = f"for a percentage, give {option('cutoff', f'{cutoff:g}%')}"
        raise InputError(f"the cutoff {cutoff:g} is {side} every score, as {span}; {advice}")


def _check_fraction(column: pl.Series, scores: np.ndarray, roles: Roles) -> None:
    """Refuse a cutoff such as 0.7 for scores out of 100, even if a few of them are 0."""
    cutoff, low, high = roles.cutoff_number, scores.min(), scores.max()
    assert cutoff is not None
    is_out_of_100 = low >= 0 and 10 < high <= 100 and np.mean(scores > 1) >= _OVER_ONE
    if 0 < cutoff < 1 and is_out_of_100 and not _has_percentages(column):
        raise InputError(
            f"the cutoff {cutoff:g} is below nearly every score, as {_span(column, low, high)}; "
            f"give {option('cutoff')} in the scores' units. If it is meant, make the decision "
            f"with {option('derive')} and name it with {option('selected')}"
        )


def _span(column: pl.Series, low: float, high: float) -> str:
    return f"column {column.name!r} runs from {low:g} to {high:g}"


def _has_percentages(column: pl.Series) -> bool:
    return not column.dtype.is_numeric() and "%" in str(column[0])
