"""Who is selected by a cutoff on the scores, and the refusal of one that is in other units."""

import numpy as np
import polars as pl

from evenrank.data.roles import Roles
from evenrank.data.scores import oriented_scores
from evenrank.errors import InputError, note, option

# A cutoff that is this many times every score, or this small a part of it, is in other units.
_OTHER_SCALE = 5


def selected_by_cutoff(column: pl.Series, roles: Roles) -> np.ndarray:
    """bool[row], whether the score is the cutoff or better. Refuses a cutoff in other units."""
    scores = oriented_scores(column, roles.lower_is_better)
    selected = reaches_cutoff(scores, column, roles)
    if len(unmasked := scores[scores > -np.inf]):
        ends = unmasked.min(), unmasked.max()
        low, high = sorted(0 - end if roles.lower_is_better else end for end in ends)
        _check_units(column, low, high, roles)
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
    return scores >= (-cutoff if roles.lower_is_better else cutoff)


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


def _span(column: pl.Series, low: float, high: float) -> str:
    return f"column {column.name!r} runs from {low:g} to {high:g}"


def _has_percentages(column: pl.Series) -> bool:
    return not column.dtype.is_numeric() and "%" in str(column[0])
