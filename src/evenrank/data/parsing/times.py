"""Parses dates and times in the forms that people write.

Text is taken apart by Arrow, because Polars' text functions hang in a forked process.
"""

import re
from contextlib import suppress
from datetime import date

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from evenrank.data.parsing.values import SPACE, arrow_text, looks_numeric, numbers, refuse_row

_CLOCK = (
    r"(?i)(?:^|T|,?\s+(?:at\s+)?)(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:\.\d+)?))?\s*(?:(?P<half>[ap])\.?m\.?)?"
    r"\s*(?:Z|UTC|GMT)?\s*(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
).replace(r"\s", SPACE)
DAY = 86_400  # seconds
_WIDEST_ZONE = 14 * 60  # minutes from UTC
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s*")
_MONTH_NAMES = [
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
]
MONTHS = {spelling: at for at, name in enumerate(_MONTH_NAMES, 1) for spelling in (name, name[:3])}
_EPOCH = date(1970, 1, 1)


def _form(fields: str) -> re.Pattern[str]:
    """Compile the pattern of a date from an order of fields, such as "DMY".

    Y is a year, M and D are numbers, and N is a month's name. Spaces between them are optional.
    """
    parts = {"Y": r"(?P<year>\d{4})", "M": r"(?P<month>\d\d?+)", "D": r"(?P<day>\d\d?+)"}
    return re.compile(" ?".join(parts.get(field, "(?P<month>[a-z]+)") for field in fields))


_UNAMBIGUOUS = [_form(fields) for fields in ("YMD", "DNY", "NDY", "YND")]
_DAY_FIRST, _MONTH_FIRST = _form("DMY"), _form("MDY")


def timestamps(column: pl.Series) -> np.ndarray:
    """Read a column as float64 times, [rows]: numbers as given, and dates as Unix seconds."""
    if column.dtype in (pl.Date, pl.Datetime):
        return numbers(column.cast(pl.Datetime("us")).to_physical()) / 1e6
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum) or looks_numeric(column):
        return numbers(column)
    text = arrow_text(column).fill_null("")
    seconds = _seconds_of_day(column, text)
    return _days(column, text) * DAY + seconds


def is_date(text: str) -> bool:
    """Whether a cell is a date in words or with separators, with or without a time of day."""
    written = _WEEKDAY.sub("", re.sub(_CLOCK, " ", text).strip().lower())
    return not written.isdecimal() and not np.isnan(_readings(written)).all()


def _days(column: pl.Series, text: pa.Array) -> np.ndarray:
    """Each row's date as days since 1970, [rows].

    The whole column is read day first or month first, whichever gives more valid dates. If both
    read every row, and they differ, the column is refused.
    """
    dates = pc.dictionary_encode(pc.replace_substring_regex(text, _CLOCK, " "))
    written = [_WEEKDAY.sub("", cell.strip().lower()) for cell in dates.dictionary.to_pylist()]
    rows, readings = dates.indices.to_numpy(), np.empty((2, len(written)))
    for at, cell in enumerate(written):
        readings[:, at] = both = _readings(cell)
        if np.isnan(both).all():
            row = int(np.argmax(rows == at))
            refuse_row(column, row, "a date such as 2024-01-31 is needed")
    day_first, month_first = readings[:, rows]
    # Dates with dots put the day first everywhere.
    if any(re.match(r"\d+\.\s?\d+\.", cell) for cell in written):
        month_first = day_first
    days = min(day_first, month_first, key=lambda reading: np.isnan(reading).sum())
    if (unread := np.isnan(days)).any():
        refuse_row(column, int(unread.argmax()), "a date such as 2024-01-31 is needed")
    if not np.isnan(day_first + month_first).any() and (differ := day_first != month_first).any():
        refuse_row(
            column,
            int(differ.argmax()),
            "either the day or the month could come first; write dates as 2024-01-31",
        )
    return days


def _readings(written: str) -> tuple[float, float]:
    """One date as days since 1970, read day first and read month first. NaN if it is no date."""
    text = re.sub(r"[-/.,\s]+", " ", re.sub(r"(\d)(st|nd|rd|th)\b", r"\1", written))
    # A two-digit year comes last; 69 to 99 are in the 1900s, as in POSIX.
    if short := re.fullmatch(r"(\w{1,2} \w+ |[a-z]+ \d+ |\d+[a-z]+)(\d\d)", text):
        text = f"{short[1]}{19 if int(short[2]) >= 69 else 20}{short[2]}"
    for form in _UNAMBIGUOUS:
        if not np.isnan(days := _read(text, form)):
            return days, days
    return _read(text, _DAY_FIRST), _read(text, _MONTH_FIRST)


def _read(text: str, form: re.Pattern[str]) -> float:
    if found := form.fullmatch(text):
        with suppress(ValueError):
            month = MONTHS.get(found["month"]) or int(found["month"])
            return (date(int(found["year"]), month, int(found["day"])) - _EPOCH).days
    return np.nan


def _seconds_of_day(column: pl.Series, text: pa.Array) -> np.ndarray:
    """Each row's seconds from midnight UTC of its date, [rows]. 0 where no time is written."""
    clock = pc.extract_regex(text, _CLOCK)
    part = {name: pc.struct_field(clock, name).fill_null("") for name in clock.type.names}
    hour, minute, second, zone_hour, zone_minute = (
        pc.ascii_lpad(part[name], 1, "0").cast(pa.float64()).to_numpy()
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    am, pm = (np.asarray(pc.equal(pc.ascii_lower(part["half"]), half)) for half in "ap")
    zone = np.where(pc.equal(part["sign"], "-"), -1, 1) * (zone_hour * 60 + zone_minute)
    ends_day = (hour == 24) & (minute == 0) & (second == 0)
    may_leap = (minute - zone) % 60 == 59
    faults = {
        "with AM or PM, the hour is from 1 to 12": ((am | pm) & (hour > 12)) | (pm & (hour == 0)),
        "the hour is from 0 to 23": (hour > 23) & ~ends_day,
        "minutes are from 0 to 59": minute > 59,
        "seconds are from 0 to 59": second >= 60 + may_leap,
        "a zone is from -14:00 to +14:00": (np.abs(zone) > _WIDEST_ZONE) | (zone_minute > 59),
    }
    if (bad := np.any(list(faults.values()), axis=0)).any():
        row = int(bad.argmax())
        rule = next(rule for rule, broken in faults.items() if broken[row])
        refuse_row(column, row, f"that is not a time; {rule}")
    hour = np.where(am | pm, hour % 12 + 12 * pm, hour)
    return hour * 3600 + (minute - zone) * 60 + second
