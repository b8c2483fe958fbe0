"""Dates and times as people write them."""

import numpy as np
import polars as pl

from evenrank.data.values import looks_numeric, numbers, refuse_row

_CLOCK = (
    r"(?i)(?:^|T|,?\s+(?:at\s+)?)(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:\.\d+)?))?\s*(?:(?P<half>[ap])\.?m\.?)?"
    r"\s*(?:Z|UTC|GMT)?\s*(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
)
_WEEKDAY = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s*"
_UNAMBIGUOUS = ["%Y %m %d", "%Y%m%d", "%d %B %Y", "%B %d %Y", "%Y %B %d"]


def timestamps(column: pl.Series) -> np.ndarray:
    """Times as float64 that sort as the times do: numbers as given, dates as Unix seconds."""
    if column.dtype in (pl.Date, pl.Datetime):
        return numbers(column.dt.epoch("us")) / 1e6
    if column.dtype != pl.String or looks_numeric(column):
        return numbers(column)
    return _days(column) * 86_400 + _seconds_of_day(column)


def _days(column: pl.Series) -> np.ndarray:
    written = column.str.replace(_CLOCK, " ").str.replace(_WEEKDAY, "").str.strip_chars()
    text = written.str.replace(r"(\d)(st|nd|rd|th)\b", "${1}").str.replace_all(r"[-/.,\s]+", " ")
    # A two-digit year comes last; 69 to 99 are in the 1900s, as in POSIX.
    text = text.str.replace(r"^(\w{1,2} \w+|[A-Za-z]+ \d+) (69|[7-9]\d)$", "${1} 19${2}")
    text = text.str.replace(r"^(\w{1,2} \w+|[A-Za-z]+ \d+) (\d\d)$", "${1} 20${2}")
    day_first, month_first = (_read_dates(text, form) for form in ("%d %m %Y", "%m %d %Y"))
    # Dates with dots put the day first everywhere.
    if written.str.contains(r"^\d+\.\s?\d+\.").any():
        month_first = day_first
    days = min(day_first, month_first, key=pl.Series.null_count)
    if days.null_count():
        refuse_row(column, days.is_null().arg_true()[0], "a date such as 2024-01-31 is needed")
    differ = day_first != month_first
    if day_first.null_count() == month_first.null_count() and differ.any():
        refuse_row(
            column,
            differ.arg_true()[0],
            "either the day or the month could come first; write dates as 2024-01-31",
        )
    return days.cast(pl.Float64).to_numpy()


def _read_dates(text: pl.Series, numeric_form: str) -> pl.Series:
    readings = [text.str.to_date(form, strict=False) for form in [numeric_form, *_UNAMBIGUOUS]]
    return pl.select(pl.coalesce(readings)).to_series()


def _seconds_of_day(column: pl.Series) -> np.ndarray:
    clock = column.str.extract_groups(_CLOCK).struct.unnest()
    hour, minute, second, zone_hour, zone_minute = (
        clock[part].cast(pl.Float64).fill_null(0).to_numpy()
        for part in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    half = clock["half"].str.to_lowercase().fill_null("").to_numpy()
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "p"))
    east = np.where(clock["sign"].fill_null("+").to_numpy() == "-", -1, 1)
    return (hour - east * zone_hour) * 3600 + (minute - east * zone_minute) * 60 + second
