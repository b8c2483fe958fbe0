"""A column of scores, in which −inf masks a row: it is a candidate, and is never shown."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from evenrank.data.large_numbers import kept_apart
from evenrank.data.values import numbers
from evenrank.errors import InputError

_MINUS_INFINITY = r"(?i)^\s*[-−](inf|infinity|∞)\s*$"


def read_scores(column: pl.Series) -> np.ndarray:
    """Floats in exactly the order of the scores."""
    return kept_apart(column, numbers_or_masks(column))


def numbers_or_masks(column: pl.Series, *, allow_missing: bool = False) -> np.ndarray:
    """As `numbers`, but −inf is allowed."""
    try:
        return numbers(column, allow_missing=allow_missing)
    except InputError:
        if column.dtype.is_float():
            masked = column.to_numpy() == -np.inf
        elif column.dtype in (pl.String, pl.Categorical, pl.Enum):
            column = column.cast(pl.String)
            masked = column.str.contains(_MINUS_INFINITY).fill_null(False).to_numpy()
        else:
            raise
        if not masked.any():
            raise
    cells = column.to_arrow()
    filled = pl.Series(column.name, pc.if_else(masked, pa.scalar(0).cast(cells.type), cells))
    return np.where(masked, -np.inf, numbers(filled, allow_missing=allow_missing))


def masks_note(masked: np.ndarray) -> str:
    return (
        f"a score of -inf masks {np.count_nonzero(masked):,} of the rows: they are never shown, "
        "and count as candidates who were passed over"
    )
