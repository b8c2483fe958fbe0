"""Converts a column for an SQL operation: to numbers, truth values or text.

Files give columns of text, so what a column holds is decided by how an expression uses it. Each
conversion keeps the column's name, for messages, and refuses a cell that does not fit.
"""

import polars as pl

from evenrank.data.arrow_types import TEXT_TYPES
from evenrank.data.ids import as_text
from evenrank.data.parsing.times import is_date
from evenrank.data.parsing.values import (
    COMMA_STYLE,
    POINT_STYLE,
    bare_numbers,
    refuse_row,
)
from evenrank.data.scores import numbers_or_masks
from evenrank.errors import InputError

# As many of a column's first values as are looked at, to tell whether it holds dates.
_SAMPLE = 20


def operand(values: pl.Series) -> pl.Expr:
    """A column as a Polars expression. One of a single cell stands for every row."""
    return pl.lit(values).first() if len(values) == 1 else pl.lit(values)


def computed(expression: pl.Expr, name: str = "") -> pl.Series:
    """The values of an expression over `operand`s."""
    return pl.select(expression).to_series().alias(name)


def only_where(values: pl.Series, is_kept: pl.Series) -> pl.Series:
    """The values, with null wherever `is_kept` is not true."""
    return computed(pl.when(operand(is_kept)).then(operand(values)), values.name)


def plain(column: pl.Series) -> pl.Series:
    """A user's column in one of the few types that expressions know, with null for a blank."""
    kind = column.dtype
    if kind.is_nested() or kind in (pl.Object, pl.Binary):
        raise InputError(f"column {column.name!r} holds {kind} values, not text, numbers or times")
    if kind in (*TEXT_TYPES, pl.Time):
        text = column.cast(pl.String)
        is_stated = text.str.strip_chars().str.len_bytes() > 0
        return text if is_stated.all() else only_where(text, is_stated)
    if kind == pl.Duration:
        return (column.dt.total_microseconds() / 86_400e6).alias(column.name)
    if kind.is_float() or kind.is_decimal():
        # By way of text, since the 32-bit 0.1 is not the 64-bit one.
        wide = column if kind == pl.Float64 else column.cast(pl.String).cast(pl.Float64)
        return wide.fill_nan(None)
    if kind.is_integer():
        return column.cast(pl.Int128 if kind in (pl.UInt64, pl.Int128) else pl.Int64)
    return column


def to_text(values: pl.Series) -> pl.Series:
    """The values as they would be typed: the float 7.0 is `7`."""
    return values if values.dtype == pl.String else pl.Series(values.name, as_text(values))


def to_numbers(values: pl.Series) -> pl.Series:
    """The values as the rest of evenrank reads numbers. Long integers lose no digit."""
    if values.dtype.is_numeric():
        return values
    if values.dtype.is_temporal():
        raise InputError(f"{values.name!r} holds times, so compare it with one, as '2026-01-31'")
    for kind in (pl.Int64, pl.Int128):
        whole = values.cast(kind, strict=False)
        if whole.null_count() == values.null_count():
            return whole
    return pl.Series(values.name, numbers_or_masks(values, allow_missing=True), nan_to_null=True)


def to_truth(values: pl.Series) -> pl.Series:
    """The values as booleans, from 1 and 0, yes and no, or true and false."""
    if values.dtype == pl.Boolean:
        return values
    numbers = to_numbers(values)
    if (is_other := (numbers != 0) & (numbers != 1)).any():
        refuse_row(values, int(is_other.arg_true()[0]), "true or false is needed", is_public=True)
    return numbers != 0


def is_missing(values: pl.Series) -> pl.Series:
    """Whether each cell is empty, or a word such as NA that stands for no number."""
    if values.dtype != pl.String:
        return values.is_null()
    distinct = values.unique().drop_nulls()
    words = distinct.filter(bare_numbers(distinct).is_null())
    return values.is_in(words.implode()).fill_null(True)


def share_of_numbers(values: pl.Series) -> float:
    """The share of the distinct values, other than missing ones, that are numbers. 0 if none."""
    if values.dtype != pl.String:
        return float(values.dtype.is_numeric() or values.dtype == pl.Boolean)
    distinct = values.unique()
    return int(are_numbers(distinct).sum()) / max(int((~is_missing(distinct)).sum()), 1)


def are_numbers(text: pl.Series) -> pl.Series:
    """Whether each cell is written as a number."""
    bare = bare_numbers(text).fill_null("")
    return bare.str.contains(f"{POINT_STYLE}|{COMMA_STYLE}") & bare.str.contains(r"^[^e]*\d")


def are_dates(text: pl.Series) -> pl.Series:
    """Whether each cell is written as a date, with or without a time."""
    shapes = text.str.replace(r"\d\d?:\d\d.*", "").str.strip_chars_end("T ")
    dates = [shape for shape in shapes.unique().drop_nulls() if is_date(shape)]
    return shapes.is_in(pl.Series(dates, dtype=pl.String).implode())


def holds_times(values: pl.Series) -> bool:
    """Whether the values are times, or text of which one of the first is a date."""
    if values.dtype != pl.String:
        return values.dtype.is_temporal()
    return any(map(is_date, values.drop_nulls().unique(maintain_order=True).head(_SAMPLE)))


def folded(text: pl.Series) -> pl.Series:
    """Keys that are equal for texts that differ only as the spellings of one group do.

    That is in case, spacing, Unicode form or a last full stop. `1.0` is also `1`.
    """
    distinct = text.unique().drop_nulls()
    keys = distinct.str.normalize("NFKC").str.to_lowercase().str.strip_chars()
    keys = keys.str.replace_all(r"\s+", " ").str.replace(r"([^ .,;:]) ?[.,;:]+$", "${1}")
    keys = keys.str.replace(r"^(-?\d+)\.0+$", "${1}")
    return text if keys.equals(distinct) else text.replace(distinct, keys)
