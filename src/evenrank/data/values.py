"""Numbers as people write them."""

from typing import NoReturn

import numpy as np
import polars as pl

from evenrank.errors import InputError

_TRUTH = {
    **dict.fromkeys(["yes", "y", "true"], "1"),
    **dict.fromkeys(["no", "n", "false"], "0"),
}
_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", ".", "\\n"]
POINT_STYLE = r"^[+-]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?$"
COMMA_STYLE = r"^[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d+)?([eE][+-]?\d+)?$"


def numbers(column: pl.Series, *, allow_missing: bool = False) -> np.ndarray:
    """A column as finite float64, with NaN for missing values if they are allowed.

    Text may use yes/no, TRUE/FALSE, a decimal comma, thousands marks, a currency sign or %.
    """
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        parsed = column.cast(pl.Float64)
    elif column.dtype in (pl.String, pl.Categorical, pl.Enum):
        parsed = _parse(column.cast(pl.String))
    else:
        raise InputError(f"column {column.name!r} holds {column.dtype} values, not numbers")
    values = parsed.to_numpy(writable=True)
    bad = np.isinf(values) if allow_missing else ~np.isfinite(values)
    if bad.any():
        refuse_row(column, int(bad.argmax()), "a finite number is needed")
    return values


def looks_numeric(column: pl.Series) -> bool:
    """Whether most of the values that are present are numbers, so that the rest are slips."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)
    text = column.cast(pl.String)
    if text.cast(pl.Float64, strict=False).null_count() == text.null_count():
        return True
    text = bare_numbers(text).drop_nulls()
    numeric = text.str.contains(POINT_STYLE) | text.str.contains(COMMA_STYLE)
    return numeric.sum() >= 0.9 * len(text)


def refuse_row(column: pl.Series, row: int, reason: str) -> NoReturn:
    """Raise the error for one cell. Rows count from 1, below the header."""
    value = column[row]
    found = "no value" if value is None else repr(str(value)[:60])
    raise InputError(f"column {column.name!r} has {found} in row {row + 1:,}: {reason}")


def bare_numbers(text: pl.Series) -> pl.Series:
    """Text without what decorates a number; words for a missing value become null."""
    text = text.str.strip_chars().str.to_lowercase()
    text = text.replace({**_TRUTH, **dict.fromkeys(_MISSING)})
    text = text.str.replace_all(r"(\d)[\s'’](\d{3})", "${1}${2}")
    text = text.str.replace_all(r"\s*[$€£]\s*", "").str.replace("−", "-", literal=True)
    return text.str.replace(r"^\((.+)\)$|^([\d.,]+)-$", "-${1}${2}").str.replace(r"\s*%$", "e-2")


def with_decimal_points(text: pl.Series) -> pl.Series:
    """`1.234,5` as `1234.5`."""
    return text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)


def _parse(column: pl.Series) -> pl.Series:
    parsed = column.cast(pl.Float64, strict=False)
    if parsed.null_count() == column.null_count():
        return parsed
    text = bare_numbers(column)
    as_point, as_comma = text.str.contains(POINT_STYLE), text.str.contains(COMMA_STYLE)
    has_comma = text.str.contains(",", literal=True)
    if has_comma.any() and as_point.all() and as_comma.all():
        refuse_row(
            column,
            has_comma.arg_true()[0],
            "the comma could mark thousands or decimals; save the numbers without commas",
        )
    if as_comma.sum() > as_point.sum():
        fits, plain = as_comma, with_decimal_points(text)
    else:
        fits, plain = as_point, text.str.replace_all(",", "", literal=True)
    parsed = plain.cast(pl.Float64, strict=False)
    bad = text.is_not_null() & (~fits | parsed.is_null())
    if bad.any():
        refuse_row(column, bad.arg_true()[0], "a finite number, written like the rest, is needed")
    return parsed
