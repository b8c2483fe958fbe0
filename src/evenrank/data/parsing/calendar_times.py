"""Reads a column as times of the calendar, as cutting into periods and a half-life need them.

`times.py` parses dates. Here numbers are told apart too: Unix times, `20240131`, and the serial
dates of spreadsheets.
"""

import numpy as np
import polars as pl

from evenrank.data.parsing.times import (
    Times,
    holds_numbers,
    is_of_births,
    timestamps,
    written_times,
)
from evenrank.data.parsing.values import numbers, refuse_row
from evenrank.data.parsing.zones import DAY, YEARS_1_TO_9999, Zone
from evenrank.errors import option

_CLOCK = (24, 3600), (60, 60), (60, 1)  # of each part, how many there are, and its seconds
_SERIAL_OF_1970 = 25_569
_SERIALS_1990_TO_2069 = 32_874, 62_094
_SERIAL_OF_1910 = 3_654  # Above any year, which a column of births may hold instead.


def calendar_times(column: pl.Series, why: str) -> Times:
    """Read dates, or numbers that stand for them. `why` is the reason for refusing others."""
    times = _numbered_times(column, why) if holds_numbers(column) else written_times(column)
    if (far := (times.seconds < YEARS_1_TO_9999[0]) | (times.seconds >= YEARS_1_TO_9999[1])).any():
        refuse_row(column, int(far.argmax()), "that is no time in the years 1 to 9999")
    return times


def unix_times(column: pl.Series, times: Times, zone: Zone | None) -> np.ndarray:
    """The `times` of a column as Unix seconds, [rows]. Naive ones are in `zone`, or else in UTC."""
    if zone is None:
        check_zone_is_clear(column, times)
    return times.unix(zone)


def check_zone_is_clear(column: pl.Series, times: Times) -> None:
    """Refuse naive times among times that are not in UTC, as the naive ones could be in either."""
    if (are_naive := times.are_naive).any() and times.offsets[~are_naive].any():
        why = f"it has no zone, and other times have one; name its zone with {option('timezone')}"
        refuse_row(column, int(are_naive.argmax()), why)


def are_serial_dates(values: np.ndarray, *, of_births: bool = False) -> bool:
    """Whether all these numbers are days of our time, as a spreadsheet counts them from 1900."""
    first, stop = _SERIALS_1990_TO_2069
    return bool(((values >= (_SERIAL_OF_1910 if of_births else first)) & (values < stop)).all())


def _numbered_times(column: pl.Series, why: str) -> Times:
    values = numbers(column)
    if (compact := _compact_times(values, column.name)) is not None:
        return Times.naive(compact)
    if are_serial_dates(values, of_births=is_of_births(column)):
        # Spreadsheets keep milliseconds, so what is finer is the float's error.
        return Times.naive(np.round((values - _SERIAL_OF_1970) * DAY, 3))
    if (small := values < 1e8).any():
        refuse_row(column, int(small.argmax()), why)
    # Milliseconds, microseconds and nanoseconds are told by their size.
    return Times.in_zone(values / 1000.0 ** np.digitize(values, [1e11, 1e14, 1e17]), "UTC")


def _compact_times(values: np.ndarray, name: str) -> np.ndarray | None:
    """Read numbers such as 20240131 or 20240131173000 as Unix seconds. None for other numbers."""
    days, clock = values, list[np.ndarray]()
    while days.min() > 19e8 and len(clock) < len(_CLOCK):
        days, part = np.divmod(days, 100)
        clock.insert(0, part)
    if not ((days > 19e6) & (days < 22e6)).all():
        return None
    parts = list(zip(clock, _CLOCK, strict=False))
    if clock and not (
        np.isin(days // 100 % 100, range(1, 13)).all()
        and all(part.max() < most for part, (most, _) in parts)
    ):
        return None
    distinct, rows = np.unique(days, return_inverse=True)
    starts = timestamps(pl.Series(name, [_dashed(int(day)) for day in distinct]))
    return starts[rows] + sum(part * seconds for part, (_, seconds) in parts)


def _dashed(day: int) -> str:
    return f"{day // 10_000}-{day // 100 % 100}-{day % 100}"
