"""Parses numbers in the forms that people write.

Text is rewritten by Arrow, because Polars' text functions hang in a forked process.
"""

import sys
from typing import NoReturn

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from evenrank.data.arrow_types import TEXT_TYPES
from evenrank.data.fields import refuse_records
from evenrank.data.parsing.thousands import MarkedCells, fits_both_ways
from evenrank.errors import WITHHELD, InputError, shortened

TRUTH = {
    **dict.fromkeys(["yes", "y", "true"], "1"),
    **dict.fromkeys(["no", "n", "false"], "0"),
}
# Cells are lower-cased first, so the last entry matches \N, the null of database dumps.
_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", ".", "\\n"]
_WORDS = {**TRUTH, **dict.fromkeys(_MISSING)}
_CURRENCIES = "$€£"
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_GAPS = _SPACES + "'’"  # Thousands separators other than the point and the comma.
# Arrow's own \s leaves out the no-break and thin spaces.
SPACE = f"[{_SPACES}]"
POINT_STYLE = r"^[+-]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?$"
COMMA_STYLE = r"^[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d+)?([eE][+-]?\d+)?$"
# A cell with no comma, or with a sign in front as English puts it.
_DOLLARS = r"^[^,]*$|^[^\w]*[$£]"
_UNCLEAR_POINT = "the point could mark thousands or decimals; write 1.250 as 1250 or as 1.2500"


def numbers(column: pl.Series, *, allow_missing: bool = False) -> np.ndarray:
    """Read a column as finite float64, [rows], with NaN for missing values if they are allowed.

    Text may use yes/no, TRUE/FALSE, a decimal comma, thousands marks, a currency sign or %.
    """
    values = _floats(column)
    _refuse_any(column, np.isinf(values) if allow_missing else ~np.isfinite(values))
    _refuse_unclear_points(column, values)
    return values


def whole_numbers(column: pl.Series, noun: str, *, allow_missing: bool = False) -> np.ndarray:
    """Like `numbers`, for whole numbers of at least 0. `noun`, such as "count", is for errors."""
    values = numbers(column, allow_missing=allow_missing)
    if (bad := (values < 0) | (values % 1 > 0)).any():
        refuse_row(column, int(bad.argmax()), f"a {noun} is a whole number of at least 0")
    if column.dtype == pl.String:
        is_unclear = pc.match_substring_regex(arrow_text(column), r"^\s*[1-9]\d{0,2}\.000\s*$")
        if (row := pc.index(is_unclear, True).as_py()) >= 0:
            refuse_row(column, row, f"the point could mark thousands; write the {noun} without it")
    return values


def measurements(column: pl.Series) -> np.ndarray:
    """Like `numbers`, for a feature.

    Missing values are NaN, and a number written beyond the largest float becomes that float.
    """
    values = _floats(column)
    if not column.dtype.is_numeric() and len(rows := np.flatnonzero(np.isinf(values))):
        # A cell with a digit overflowed. One without says "inf", and is refused.
        rows = rows[_matches(arrow_text(column).take(rows), r"\d")]
        values[rows] = np.copysign(sys.float_info.max, values[rows])
    _refuse_any(column, np.isinf(values))
    return values


def looks_numeric(column: pl.Series) -> bool:
    """Whether at least 90% of the values present are numbers, so that the rest are typos."""
    if column.dtype not in TEXT_TYPES:
        return column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)
    text = column.cast(pl.String)
    if text.cast(pl.Float64, strict=False).null_count() == text.null_count():
        return True
    bare = _bare(arrow_text(text)).drop_null()
    return bool(_matches(bare, f"{POINT_STYLE}|{COMMA_STYLE}").sum() >= 0.9 * len(bare))


def refuse_row(column: pl.Series, row: int, reason: str, *, is_public: bool = False) -> NoReturn:
    """Raise the error for one cell. Rows count from 1, below the header.

    `is_public` declares that the `reason` quotes no value, so that a server may send it.
    """
    value = column.slice(row, 1).to_list()[0]
    found = "no value" if value is None else repr(shortened(str(value), 60))
    start, end = f"column {column.name!r} has", f"in row {row + 1:,}: {reason}"
    public = f"{start} {found if value is None else WITHHELD} {end}"
    raise InputError(f"{start} {found} {end}", public=public if is_public else None)


def arrow_text(column: pl.Series) -> pa.Array:
    """A column as an Arrow array of large strings."""
    return column.cast(pl.String).to_arrow().cast(pa.large_string())


def bare_numbers(text: pl.Series) -> pl.Series:
    """Rewrite text as plain numerals, still as text. Points and commas are left as they are.

    Currency signs go, as do spaces and apostrophes between thousands. `5%` becomes `5e-2`, the
    accounting negatives `(5)` and `5-` become `-5`, and yes/no becomes 1/0. Words for a missing
    value become null.
    """
    return pl.Series(text.name, _bare(arrow_text(text)))


def with_decimal_points(text: pl.Series) -> pl.Series:
    """Rewrite `1.234,5` as `1234.5`."""
    return pl.Series(text.name, _with_points(arrow_text(text)))


def _floats(column: pl.Series) -> np.ndarray:
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        parsed = column.cast(pl.Float64)
    elif column.dtype in TEXT_TYPES:
        parsed = _parse(column.cast(pl.String))
    else:
        refuse_records(column)
        raise InputError(f"column {column.name!r} holds {column.dtype} values, not numbers")
    return parsed.to_numpy(writable=True)


def _refuse_any(column: pl.Series, bad: np.ndarray) -> None:
    if bad.any():
        refuse_row(column, int(bad.argmax()), "a finite number is needed", is_public=True)


def refuse_possible_thousands(column: pl.Series, is_possible: np.ndarray) -> None:
    """Refuse a cell such as `1.250` in the rows where 1250 `is_possible`, bool[rows].

    Any other cell may show that the point is a decimal one, as `0.25` does.
    """
    if not is_possible.any() or not _marks_in(text := arrow_text(column), "."):
        return
    # The first rows rule out most columns.
    if all(_matches(_bare(rows), COMMA_STYLE).all() for rows in (text[:100], text)):
        has_point = pc.match_substring_regex(_bare(text), r"^[+-]?\d+\.\d{3}$").fill_null(False)
        if (is_unclear := is_possible & np.asarray(has_point)).any():
            refuse_row(column, int(is_unclear.argmax()), _UNCLEAR_POINT, is_public=True)


def has_decimal_commas(column: pl.Series) -> bool:
    """Whether the column is text in which more cells need a decimal comma than a decimal point."""
    if column.dtype not in TEXT_TYPES:
        return False
    if column.cast(pl.String).cast(pl.Float64, strict=False).null_count() == column.null_count():
        return False
    if not _marks_in(text := arrow_text(column), ".,"):
        return False
    text = _bare(text)
    return bool(_matches(text, COMMA_STYLE).sum() > _matches(text, POINT_STYLE).sum())


def refuse_unexplained_points(column: pl.Series) -> None:
    """Refuse text such as `1.250`, unless some cell of the column fits only one decimal mark."""
    if column.dtype not in TEXT_TYPES or not _marks_in(text := arrow_text(column), "."):
        return
    text = _bare(text)
    as_point, as_comma = _matches(text, POINT_STYLE), _matches(text, COMMA_STYLE)
    is_unclear = as_comma & np.asarray(pc.match_substring(text, ".").fill_null(False))
    if is_unclear.any() and np.array_equal(as_point, as_comma):
        why = f"the model was fitted to decimal commas here, so {_UNCLEAR_POINT}"
        refuse_row(column, int(is_unclear.argmax()), why, is_public=True)


def _refuse_unclear_points(column: pl.Series, values: np.ndarray) -> None:
    """Refuse a column such as 850, 990, 1.200, whose order depends on what the point means."""
    # The first rows rule out most columns, and a lack of fractions nearly all the rest.
    if column.dtype != pl.String or not fits_both_ways(arrow_text(column.head(100))):
        return
    cells = MarkedCells.of(arrow_text(column)) if np.any(values > np.floor(values)) else None
    if cells and cells.lie_apart:
        why = (
            "beside the other numbers, the point could mark thousands; write thousands with no "
            "mark, or decimals with as many digits in every cell"
        )
        refuse_row(column, cells.first_row, why, is_public=True)


def _parse(column: pl.Series) -> pl.Series:
    """Parse text as floats, with the decimal mark, point or comma, that fits more cells.

    A column with commas that fits both throughout, as `1,234` does, is refused as ambiguous,
    unless each comma is in an amount such as `$1,234`.
    """
    parsed = column.cast(pl.Float64, strict=False)
    if parsed.null_count() == column.null_count():
        return parsed
    text = _bare(arrow_text(column))
    fits = _matches(text, POINT_STYLE)
    by_comma = False
    if _marks_in(text, ",") or not fits.all():
        as_comma = _matches(text, COMMA_STYLE)
        if fits.all() and as_comma.all() and not _matches(arrow_text(column), _DOLLARS).all():
            refuse_row(
                column,
                pc.index(pc.match_substring(text, ","), True).as_py(),
                "the comma could mark thousands or decimals; save the numbers without commas",
                is_public=True,
            )
        if by_comma := as_comma.sum() > fits.sum():
            fits = as_comma
    elif _marks_in(text, ".") and _may_have_thousands_points(arrow_text(column), text):
        refuse_possible_thousands(column, np.ones(len(column), bool))
    plain = _with_points(text) if by_comma else _replace(text, ",", "")
    parsed = pl.Series(plain).cast(pl.Float64, strict=False)
    bad = ~fits | (parsed.is_null().to_numpy() & np.asarray(text.is_valid()))
    if bad.any():
        reason = "a finite number, written like the rest, is needed"
        refuse_row(column, int(bad.argmax()), reason, is_public=True)
    return parsed


def _may_have_thousands_points(written: pa.Array, bare: pa.Array) -> bool:
    """Whether these are euros, which are often written so, or amounts such as $850 and $1.200."""
    if not _marks_in(written, "$£") or not fits_both_ways(bare[:100]):
        return bool(_marks_in(written, "€"))
    return bool((cells := MarkedCells.of(bare)) and cells.lie_apart)


def _bare(text: pa.Array) -> pa.Array:
    """`bare_numbers` on Arrow text. Patterns are slow, so each runs only if its marks occur."""
    text = pc.ascii_lower(pc.utf8_trim_whitespace(text))
    words = pc.index_in(text, pa.array(list(_WORDS), text.type))
    if words.null_count < len(words):
        text = pc.if_else(words.is_null(), text, pa.array(_WORDS.values(), text.type).take(words))
    text = _without_thousands_gaps(_replace(_without_currencies(text), "−", "-"))
    if _marks_in(text, "(") or (_marks_in(text, "-") and pc.any(pc.ends_with(text, "-")).as_py()):
        negative = pc.match_substring_regex(text, r"^\([^()]+\)$|^[\d.,]+-$")
        inside = pc.if_else(
            pc.ends_with(text, "-"), pc.ascii_rtrim(text, "-"), pc.ascii_trim(text, "()")
        )
        text = pc.if_else(negative, pc.utf8_replace_slice(inside, 0, 0, "-"), text)
    if _marks_in(text, "%"):
        digits = pc.utf8_rtrim_whitespace(pc.utf8_slice_codeunits(text, 0, -1))
        suffix, joint = (pa.scalar(part, text.type) for part in ("e-2", ""))
        hundredths = pc.binary_join_element_wise(digits, suffix, joint)
        text = pc.if_else(pc.ends_with(text, "%"), hundredths, text)
    return text


def _without_currencies(text: pa.Array) -> pa.Array:
    """Remove currency signs and the spaces around them."""
    if not _marks_in(text, _CURRENCIES):
        return text
    text = pc.utf8_trim(text, _CURRENCIES + _SPACES)
    for sign in _marks_in(text, _CURRENCIES):
        for space in _marks_in(text, _SPACES):
            text = pc.replace_substring(text, sign + space, sign)
        spaced = f"{SPACE}+[{sign}]{SPACE}*|[{sign}]{SPACE}+"
        if _marks_in(text, _SPACES) and pc.any(pc.match_substring_regex(text, spaced)).as_py():
            text = pc.replace_substring_regex(text, spaced, "")
        text = pc.replace_substring(text, sign, "")
    return text


def _without_thousands_gaps(text: pa.Array) -> pa.Array:
    """Rewrite `1 234 567` and `1'234'567` as `1234567`."""
    if not (gaps := _marks_in(text, _GAPS)):
        return text
    plain = text
    for gap in gaps:
        plain = pc.replace_substring(plain, gap, "")
    # A gap has a digit before it and three after it, or else stands before a percent sign.
    grouped = rf"^[^{_GAPS}]*\d([{_GAPS}]\d{{3,}})+[^{_GAPS}]*([{_SPACES}]+%\)?)?$"
    return pc.if_else(pc.match_substring_regex(text, grouped), plain, text)


def _with_points(text: pa.Array) -> pa.Array:
    return _replace(_replace(text, ".", ""), ",", ".")


def _replace(text: pa.Array, old: str, new: str) -> pa.Array:
    return pc.replace_substring(text, old, new) if _marks_in(text, old) else text


def _marks_in(text: pa.Array, marks: str) -> list[str]:
    """The characters of `marks` that occur in some value, by a scan of the array's raw bytes."""
    _, offsets, content = text.buffers()
    if not len(text) or content is None:
        return []
    start, stop = np.frombuffer(offsets, np.int64)[[text.offset, text.offset + len(text)]]
    written = content[start:stop].to_pybytes()
    # A search for one byte is many times as fast as one for several.
    return [
        mark
        for mark in marks
        if all(byte in written for byte in mark.encode()[::-1]) and mark.encode() in written
    ]


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    """Whether each value matches the pattern, [rows]. A missing value does."""
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(True))
