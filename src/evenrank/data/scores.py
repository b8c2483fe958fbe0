"""Reading scores. A score of −inf masks its row: it is a candidate, but is never shown."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from evenrank.data.ids import as_text
from evenrank.data.parsing.large_numbers import kept_apart
from evenrank.data.parsing.values import numbers
from evenrank.errors import InputError

_MINUS_INFINITY = r"(?i)^[\s\pZ]*[-−](inf|infinity|∞)[\s\pZ]*$"


def read_scores(column: pl.Series) -> np.ndarray:
    """The scores as floats, in exactly their order even if they have more digits than a float."""
    return kept_apart(column, numbers_or_masks(column))


def numbers_or_masks(column: pl.Series, *, allow_missing: bool = False) -> np.ndarray:
    """Parse a column as `parsing.values.numbers` does, but accept −inf."""
    try:
        return numbers(column, allow_missing=allow_missing)
    except InputError:
        if not (masked := masks_in(column)).any():
            raise
    column = column if column.dtype.is_float() else column.cast(pl.String)
    cells = column.to_arrow()
    filled = pl.Series(column.name, pc.if_else(masked, pa.scalar(0).cast(cells.type), cells))
    return np.where(masked, -np.inf, numbers(filled, allow_missing=allow_missing))


def masks_in(column: pl.Series) -> np.ndarray:
    """bool[row], whether the cell is −inf, as a float or as text."""
    if column.dtype.is_float():
        return column.to_numpy() == -np.inf
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return np.zeros(len(column), bool)
    return np.asarray(pc.match_substring_regex(as_text(column), _MINUS_INFINITY).fill_null(False))


def masks_note(masked: np.ndarray) -> str:
    """The remark that reports make on masked rows."""
    return (
        f"a score of -inf masks {np.count_nonzero(masked):,} of the rows: they are never shown, "
        "and count as candidates who were passed over"
    )
