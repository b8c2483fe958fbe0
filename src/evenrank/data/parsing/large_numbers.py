"""Keeps the order of numbers that have more digits than a float, such as times in nanoseconds.

Past 2**53, different integers round to the same float64. The rounding error of each cell is
recovered from the column, and values that only rounding tied are moved to neighbouring floats.
"""

from decimal import Decimal

import numpy as np
import polars as pl

from evenrank.data.parsing.calendar_times import unix_times
from evenrank.data.parsing.times import holds_numbers, written_times
from evenrank.data.parsing.values import bare_numbers, numbers
from evenrank.data.parsing.zones import Zone
from evenrank.kernels.sorting import dense_ranks, sort_order

# From here on, floats skip whole numbers.
_LARGE = 2.0**53
_SIGN = np.int64(-(2**63))


def kept_apart(column: pl.Series, values: np.ndarray) -> np.ndarray:
    """Break the ties among a column's float `values` [rows] that are due to rounding alone."""
    lost = _lost_in_rounding(column, values)
    return values if lost is None else _untied(values, lost)


def centered_by_list(
    column: pl.Series, values: np.ndarray, queries: np.ndarray
) -> np.ndarray | None:
    """Subtract each list's median from large integers, so that gaps within a list are exact.

    Args:
        column: The numbers as they were given.
        values: Their nearest floats, [rows].
        queries: Each row's list, [rows].

    Returns:
        The centred values, [rows], or None if the column has no large integers.
    """
    if (lost := _lost_in_rounding(column, values)) is None:
        return None
    # Take the median of the distinct values, so that a filler in most rows does not become it.
    rows = sort_order([queries, values, lost])
    steps = [key[rows][1:] != key[rows][:-1] for key in (queries, values, lost)]
    distinct = rows[np.append(True, np.logical_or.reduce(steps))]
    counts = np.bincount(queries[distinct])
    middle = distinct[(np.cumsum(counts) - counts + counts // 2)[queries]]
    centered = (values - values[middle]) + (lost - lost[middle])
    return _untied(centered, dense_ranks([values, lost]), queries)


def ordered_times(column: pl.Series, zone: Zone | None = None) -> np.ndarray:
    """Floats, [rows], that sort as these times do, to the nanosecond. Naive ones are in `zone`."""
    if holds_numbers(column):
        return kept_apart(column, numbers(column))
    times = unix_times(column, written_times(column), zone)
    if column.dtype == pl.Datetime:
        ticks = column.to_physical()
        return kept_apart(ticks, ticks.to_numpy().astype(float))
    if column.dtype == pl.String and column.str.contains(r":\d\d[.,]\d{7}").any():
        written = column.str.extract(r":\d\d([.,]\d+)").str.replace(",", ".")
        fractions = written.cast(pl.Float64).fill_null(0).to_numpy()
        return _untied(times, (fractions - times % 1 + 0.5) % 1)
    return times


def has_large(values: np.ndarray) -> bool:
    """Whether any finite value is 2**53 or more in size, where floats start to skip integers."""
    if values.min(initial=0) > -_LARGE and values.max(initial=0) < _LARGE:
        return False
    return bool(_are_large(values).any())


def _are_large(values: np.ndarray) -> np.ndarray:
    return np.isfinite(values) & (np.abs(values) >= _LARGE)


def _lost_in_rounding(column: pl.Series, values: np.ndarray) -> np.ndarray | None:
    """Each cell's exact value minus its float, [rows].

    None unless some large number is written out digit by digit.
    """
    if column.dtype.is_float() or not has_large(values):
        return None
    rows = np.flatnonzero(_are_large(values))
    cells, lost = column.gather(rows), np.zeros(len(values))
    if not cells.dtype.is_integer():
        cells = cells.cast(pl.String)
    for kind in (pl.Int64, pl.UInt64):
        if not (whole := cells.cast(kind, strict=False)).null_count():
            high, low = np.divmod(whole.to_numpy(), 2**32)
            lost[rows] = (high * 2.0**32 - values[rows]) + low
            return lost
    text = bare_numbers(cells.cast(pl.String))
    # Several marks with three digits after each are thousands separators.
    marked = text.str.contains(r"^[+-]?\d{1,3}([.,]\d{3}){2}").to_numpy()
    plain = np.flatnonzero(text.str.contains(r"^[+-]?[\d.,]+$").to_numpy())
    for at, cell in zip(plain, text.gather(plain), strict=True):
        digits = cell.replace(cell.lstrip("+-0123456789")[0], "") if marked[at] else cell
        lost[rows[at]] = Decimal(digits.replace(",", ".")) - Decimal(values[rows[at]])
    return lost if len(plain) else None


def _untied(values: np.ndarray, finer: np.ndarray, queries: np.ndarray | None = None) -> np.ndarray:
    """Raise finite `values` by the fewest float steps that put ties in the order of `finer`.

    With `queries`, only ties within a list are broken. All arrays have shape [rows].
    """
    rows = np.flatnonzero(np.isfinite(values))
    lists = np.zeros(len(rows), np.int32) if queries is None else queries[rows]
    order = sort_order([lists, values[rows], finer[rows]])
    rows, lists = rows[order], lists[order]
    ascending, untied = values[rows], values.copy()
    same_list, same_value = lists[1:] == lists[:-1], ascending[1:] == ascending[:-1]
    differ = finer[rows][1:] != finer[rows][:-1]
    steps = np.append(0, np.cumsum(differ | ~same_value))
    for query in np.unique(lists[1:][same_list & same_value & differ]):
        span = slice(*np.searchsorted(lists, [query, query + 1]))
        places = _counted(ascending[span].view(np.int64))
        raised = np.maximum.accumulate(places - steps[span]) + steps[span]
        untied[rows[span]] = _counted(raised).view(np.float64)
    return untied


def _counted(bits: np.ndarray) -> np.ndarray:
    """Convert a float's bits to its signed count of floats from zero. The same call undoes it."""
    return np.where(bits < 0, _SIGN - bits, bits)
