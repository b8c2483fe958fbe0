"""Parses dates and times in the forms that people write.

Text is taken apart by Arrow, because Polars' text functions hang in a forked process.
"""

import re
from contextlib import suppress
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from evenrank.data.arrow_types import TEXT_TYPES
from evenrank.data.column_names import header_words
from evenrank.data.parsing.values import SPACE, arrow_text, looks_numeric, numbers, refuse_row
from evenrank.data.parsing.zones import DAY, Zone, zones_shown
from evenrank.data.zone_names import checked_zone
from evenrank.errors import InputError

# Apache puts a colon before the hour, and Python's logging a comma before the milliseconds.
# JavaScript, Java and Go add the zone's name to an offset.
_CLOCK = (
    r"(?i)(?:^|[T:]|,?\s+(?:at\s+)?)(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?:(?P<half>[ap])\.?m\b\.?)?"
    r"\s*(?P<utc>Z|UTC|GMT)?\s*"
    r"(?:(?P<sign>[+-])(?P<zone_hour>\d\d|\d\b):?(?P<zone_minute>\d\d)?"
    r"(?:\s*(?:\([\w ]+\)|\[[\w/+-]+\]|[a-z]{2,5}$))?)?"
).replace(r"\s", SPACE)
_BASIC_ISO = r"^(\d{8})T(\d\d)(\d\d)"
_ZONE_ABBREVIATION = re.compile(r":\d\d\S*\s(?:[AP]M\s)?(?!GMT)([A-Z]{1,4}T)\b")
_ZONE_NAME = r"\s(?P<zone>[A-Z][A-Za-z]+/[\w/+-]+)$"
_NEEDS_DATE = "a date such as 2024-01-31 is needed"
_WIDEST_ZONE = 14 * 60  # minutes from UTC
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s*")
_MONTH_NAMES = [
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
]
MONTHS = {spelling: at for at, name in enumerate(_MONTH_NAMES, 1) for spelling in (name, name[:3])}
MONTHS["sept"] = 9
_EPOCH = date(1970, 1, 1)
# Years of two digits up to this one are in the 2000s, as in POSIX, unless they are of births.
_LAST_SHORT_YEAR = 68
_YEARS_AHEAD = 10  # A short year that is further ahead than this may as well be a century earlier.
_OF_BIRTHS = re.compile(r"birth|\b(dob|d o b|born|bday)\b")


def _form(fields: str) -> re.Pattern[str]:
    """Compile the pattern of a date from an order of fields, such as "DMY".

    Y is a year, M and D are numbers, and N is a month's name. Spaces between them are optional.
    """
    parts = {"Y": r"(?P<year>\d{4})", "M": r"(?P<month>\d\d?+)", "D": r"(?P<day>\d\d?+)"}
    return re.compile(" ?".join(parts.get(field, "(?P<month>[a-z]+)") for field in fields))


_UNAMBIGUOUS = [_form(fields) for fields in ("YMD", "DNY", "NDY", "YND")]
_DAY_FIRST, _MONTH_FIRST = _form("DMY"), _form("MDY")


class Times(NamedTuple):
    """A column's times, with what it says of their zone.

    Attributes:
        seconds: Unix seconds, [rows]. A *naive* time, which has no zone, counts as one in UTC.
        offsets: The seconds ahead of UTC at which each was written, [rows]. NaN if it is naive.
        zone: The zone that a typed column has, whose `offsets` are then 0.
    """

    seconds: np.ndarray
    offsets: np.ndarray
    zone: str | None = None

    @classmethod
    def naive(cls, seconds: np.ndarray) -> "Times":
        """These readings of a clock, in no zone."""
        return cls(seconds, np.full(len(seconds), np.nan))

    @classmethod
    def in_zone(cls, seconds: np.ndarray, zone: str) -> "Times":
        """These Unix times, which are shown in that zone."""
        return cls(seconds, np.zeros(len(seconds)), zone)

    @property
    def are_naive(self) -> np.ndarray:
        """bool[rows]."""
        return np.isnan(self.offsets)

    def own_zones(self) -> list[Zone]:
        """The zones that the times are in. There is none if all are naive."""
        if self.zone is not None:
            return [Zone.named(self.zone)]
        has_offset = ~self.are_naive
        return zones_shown(self.seconds[has_offset], self.offsets[has_offset])

    def unix(self, zone: Zone | None) -> np.ndarray:
        """Unix seconds, [rows], with naive times read as those of `zone`, or else of UTC."""
        if zone is None or not (are_naive := self.are_naive).any():
            return self.seconds
        return np.where(are_naive, zone.unix_times(self.seconds), self.seconds)


def timestamps(column: pl.Series) -> np.ndarray:
    """Read a column as float64 times, [rows]: numbers as given, and dates as Unix seconds."""
    return numbers(column) if holds_numbers(column) else written_times(column).seconds


def holds_numbers(column: pl.Series) -> bool:
    """Whether a column of times has to be read as numbers, being neither dates nor their text."""
    if column.dtype in TEXT_TYPES:
        return looks_numeric(column)
    return column.dtype not in (pl.Date, pl.Datetime)


def written_times(column: pl.Series) -> Times:
    """Read typed dates and times, or their text."""
    if column.dtype in (pl.Date, pl.Datetime):
        seconds = numbers(column.cast(pl.Datetime("us")).to_physical()) / 1e6
        zone = getattr(column.dtype, "time_zone", None)
        return Times.naive(seconds) if zone is None else Times.in_zone(seconds, zone)
    text = arrow_text(column).fill_null("")
    with suppress(pa.ArrowInvalid):  # Arrow reads naive ISO 8601, and is much the quicker.
        return Times.naive(text.cast(pa.timestamp("us")).cast(pa.int64()).to_numpy() / 1e6)
    if pc.any(pc.match_substring_regex(text, _BASIC_ISO)).as_py():
        text = pc.replace_substring_regex(text, _BASIC_ISO + r"(\d\d)", r"\1T\2:\3:\4")
        text = pc.replace_substring_regex(text, _BASIC_ISO, r"\1T\2:\3")
    if pc.any(pc.match_substring_regex(text, _ZONE_NAME)).as_py():
        return _in_named_zones(column, text)
    return _times_of(column, text)


def _times_of(column: pl.Series, text: pa.Array) -> Times:
    seconds, offsets = _seconds_of_day(column, text)
    return Times(_days(column, text) * DAY + seconds, offsets)


def _in_named_zones(column: pl.Series, text: pa.Array) -> Times:
    """Read times that end in a zone's name, as Trino writes them. An offset before it decides."""
    times = _times_of(column, pc.replace_substring_regex(text, _ZONE_NAME, ""))
    names = pc.struct_field(pc.extract_regex(text, _ZONE_NAME), "zone")
    for name in pc.unique(names).drop_null().to_pylist():
        rows = np.asarray(pc.equal(names, name).fill_null(False)) & times.are_naive
        try:
            zone = Zone.named(checked_zone(name))
        except InputError:
            why = "that zone is unknown; write an offset, as -05:00"
            refuse_row(column, pc.index(names, name).as_py(), why, is_public=True)
        unix = zone.unix_times(times.seconds[rows])
        times.seconds[rows], times.offsets[rows] = unix, zone.offsets(unix)
    return times


def is_date(text: str) -> bool:
    """Whether a cell is a date in words or with separators, with or without a time of day."""
    written = _bare_date(re.sub(_CLOCK, " ", re.sub(_ZONE_NAME, "", text)))
    return not written.isdecimal() and not np.isnan(_readings(written)).all()


def is_time_of_day(text: str) -> bool:
    """Whether a cell is a time of day alone."""
    return bool(re.fullmatch(_CLOCK, text))


def is_of_births(column: pl.Series) -> bool:
    """Whether a column is named for dates of birth, which lie in the past."""
    return bool(_OF_BIRTHS.search(header_words(column.name)))


def _bare_date(text: str) -> str:
    """A date in lower case, without its weekday or the brackets that Apache puts round it."""
    return _WEEKDAY.sub("", text.strip().strip("[ ]").lower())


def _days(column: pl.Series, text: pa.Array) -> np.ndarray:
    """Each row's date as days since 1970, [rows].

    The whole column is read day first or month first, whichever gives more valid dates. If both
    read every row, and they differ, the column is refused.
    """
    dates = pc.dictionary_encode(pc.replace_substring_regex(text, _CLOCK, " "))
    written = [_bare_date(cell) for cell in dates.dictionary.to_pylist()]
    rows, readings = dates.indices.to_numpy(), np.empty((2, len(written)))
    this_year = date.today().year
    last_short_year = this_year % 100 if is_of_births(column) else _LAST_SHORT_YEAR
    horizon = (date(this_year + _YEARS_AHEAD, 12, 31) - _EPOCH).days
    for at, cell in enumerate(written):
        readings[:, at] = both = _readings(cell, last_short_year)
        if any(day > horizon for day in both) and not re.search(r"\d{4}", cell):
            why = (
                "a year of two digits could be in either century; write it with four. A column "
                "that is named for births, such as birth_date, is read as the past"
            )
            refuse_row(column, int(np.argmax(rows == at)), why)
        if np.isnan(both).all():
            row = int(np.argmax(rows == at))
            if found := _ZONE_ABBREVIATION.search(text[row].as_py()):
                why = f"abbreviations such as {found[1]} are ambiguous; write an offset, as -05:00"
                refuse_row(column, row, why)
            refuse_row(column, row, _NEEDS_DATE, is_public=True)
    day_first, month_first = readings[:, rows]
    # Dates with dots put the day first everywhere.
    if any(re.match(r"\d+\.\s?\d+\.", cell) for cell in written):
        month_first = day_first
    days = min(day_first, month_first, key=lambda reading: np.isnan(reading).sum())
    if (unread := np.isnan(days)).any():
        refuse_row(column, int(unread.argmax()), _NEEDS_DATE, is_public=True)
    if not np.isnan(day_first + month_first).any() and (differ := day_first != month_first).any():
        refuse_row(
            column,
            int(differ.argmax()),
            "either the day or the month could come first; write dates as 2024-01-31",
            is_public=True,
        )
    return days


def _readings(written: str, last_short_year: int = _LAST_SHORT_YEAR) -> tuple[float, float]:
    """One date as days since 1970, read day first and read month first. NaN if it is no date."""
    text = re.sub(r"[-/.,\s]+", " ", re.sub(r"(\d)(st|nd|rd|th)\b", r"\1", written))
    # A two-digit year comes last.
    if short := re.fullmatch(r"(\w{1,2} \w+ |[a-z]+ \d+ |\d+[a-z]+)(\d\d)", text):
        text = f"{short[1]}{19 if int(short[2]) > last_short_year else 20}{short[2]}"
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


def _seconds_of_day(column: pl.Series, text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Each row's seconds from midnight UTC of its date, or 0 if it has no time, and its offset."""
    clock = pc.extract_regex(text, _CLOCK)
    part = {name: pc.struct_field(clock, name).fill_null("") for name in clock.type.names}
    part["second"] = pc.replace_substring(part["second"], ",", ".")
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
    is_naive = np.asarray(pc.and_(pc.equal(part["utc"], ""), pc.equal(part["sign"], "")))
    return hour * 3600 + (minute - zone) * 60 + second, np.where(is_naive, np.nan, zone * 60)
