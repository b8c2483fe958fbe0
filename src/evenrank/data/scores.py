"""Reading scores, and turning them round where lower is better, so that higher always is.

The worst infinity masks its row: it is a candidate, but is never shown. That is −inf, or +inf where
lower is better. The other infinity is an error.
"""

from typing import TypeVar

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from evenrank.data.arrow_types import TEXT_TYPES
from evenrank.data.ids import as_text
from evenrank.data.parsing.large_numbers import kept_apart
from evenrank.data.parsing.values import numbers, refuse_row
from evenrank.errors import InputError

Scores = TypeVar("Scores", float, np.ndarray)

_MINUS_INFINITY = r"(?i)^[\s\pZ]*[-−](inf|infinity|∞)[\s\pZ]*$"
_PLUS_INFINITY = r"(?i)^[\s\pZ]*\+?(inf|infinity|∞)[\s\pZ]*$"


def turned(scores: Scores, lower_is_better: bool | None) -> Scores:
    """The user's scores as ones of which higher is better, or those back as the user's."""
    return 0 - scores if lower_is_better else scores  # Unlike a minus sign, this gives no −0.


def read_scores(column: pl.Series, lower_is_better: bool | None = None) -> np.ndarray:
    """As `oriented_scores`, in exactly their order even if they have more digits than a float."""
    return turned(kept_apart(column, numbers_or_masks(column, lower_is_better)), lower_is_better)


def oriented_scores(
    column: pl.Series, lower_is_better: bool | None, *, allow_missing: bool = False
) -> np.ndarray:
    """The scores as floats of which higher is better, with −inf for a masked row."""
    values = numbers_or_masks(column, lower_is_better, allow_missing=allow_missing)
    return turned(values, lower_is_better)


def numbers_or_masks(
    column: pl.Series, lower_is_better: bool | None = None, *, allow_missing: bool = False
) -> np.ndarray:
    """Parse a column as `parsing.values.numbers` does, but accept the infinity that masks."""
    try:
        return numbers(column, allow_missing=allow_missing)
    except InputError:
        if lower_is_better and (is_best := masks_in(column)).any():
            why = "where lower is better, a row is masked by inf, and not by -inf"
            refuse_row(column, int(is_best.argmax()), why, is_public=True)
        if not (masked := masks_in(column, lower_is_better)).any():
            raise
    column = column if column.dtype.is_float() else column.cast(pl.String)
    cells = column.to_arrow()
    filled = pl.Series(column.name, pc.if_else(masked, pa.scalar(0).cast(cells.type), cells))
    values = numbers(filled, allow_missing=allow_missing)
    return np.where(masked, mask_score(lower_is_better), values)


def mask_score(lower_is_better: bool | None) -> float:
    """The score by which the user masks a row."""
    return turned(-np.inf, lower_is_better)


def masks_in(column: pl.Series, lower_is_better: bool | None = None) -> np.ndarray:
    """bool[row], whether the cell is the `mask_score`, as a float or as text."""
    if column.dtype.is_float():
        return column.to_numpy() == mask_score(lower_is_better)
    if column.dtype not in TEXT_TYPES:
        return np.zeros(len(column), bool)
    pattern = _PLUS_INFINITY if lower_is_better else _MINUS_INFINITY
    return np.asarray(pc.match_substring_regex(as_text(column), pattern).fill_null(False))


def good_end(lower_is_better: bool | None) -> str:
    """The sentence by which a headline says which end of the scores was counted as good."""
    return f"The {'lowest' if lower_is_better else 'highest'} scores count as best."


def masks_note(masked: np.ndarray, lower_is_better: bool) -> str:
    """The remark that reports make on masked rows."""
    return (
        f"a score of {mask_score(lower_is_better)} masks {np.count_nonzero(masked):,} of the rows: "
        "they are never shown, and count as candidates who were passed over"
    )
