"""Assigns rows to periods, and puts the periods in the order of time.

A period is either each distinct value of a column, such as `2026-W09`, or a span of fixed length
into which the column's times are cut.
"""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe

from evenrank.data.ids import distinct_text
from evenrank.data.names import name_key, one_as_text
from evenrank.data.parsing.times import DAY, MONTHS, timestamps
from evenrank.data.parsing.values import looks_numeric, numbers, refuse_row
from evenrank.errors import InputError, listing, log, option

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": DAY, "w": 7 * DAY}
_MONTHS_IN = {"mo": 1, "q": 3, "y": 12}
_UNITS = {"second": "s", "min": "m", "minute": "m", "hour": "h", "day": "d", "week": "w"}
_UNITS |= {"month": "mo", "quarter": "q", "year": "y"}
_FIRST_MONDAY = 4 * DAY
_CLOCK = (24, 3600), (60, 60), (60, 1)  # of each part, how many there are, and its seconds
_YEARS_1_TO_9999 = -62_135_596_800, 253_402_300_800
_FIELD = re.compile(r"\d+|[^\W\d_]+")
_RANGE = re.compile(r"(\d{4}-\d\d-\d\d)\s*(?:/|-|–|to)\s*\d{4}-\d\d-\d\d")  # as pandas names weeks
_ORDINAL = re.compile(r"(?<=\d)(st|nd|rd|th)\b")


class Periods(NamedTuple):
    """The periods of a table's rows.

    Attributes:
        codes: Each row's index into `values`, [rows].
        values: The periods, in the order of time.
        times: Each row's time in Unix seconds, [rows], if the periods were cut by a `Span`.
        are_words: Whether the values are words with no order, and so stand as they first appear.
    """

    codes: np.ndarray
    values: list[object]
    times: np.ndarray | None = None
    are_words: bool = False

    def check_order(self, name: str) -> None:
        """Refuse periods in words, unless the rows of the column `name` show their order.

        They do if they come period by period, and were not just sorted by those words.
        """
        if not self.are_words or len(self.values) < 2:
            return
        words = [name_key(value) for value in self.values]
        if (np.diff(self.codes) < 0).any() or words == sorted(words):
            raise InputError(
                f"column {name!r} has {listing(self.values, 4)}, whose order in time is unclear; "
                "write periods as numbers or dates"
            )
        log.info("the periods in column %r are in the order of the rows", name)


class Span(NamedTuple):
    """The length of a period, in seconds or in calendar months. The other of the two is 0."""

    seconds: int
    months: int

    @classmethod
    def of(cls, every: object) -> "Span":
        """Parse a length such as "30m", "1d", "2 weeks" or "1q"."""
        found = re.fullmatch(r"([1-9]\d{0,3})? ?([a-zA-Z]+)", str(every).strip())
        # To pandas 1M is a month, and to Polars 1m is a minute.
        if isinstance(every, str) and found and found[2] != "M":
            count, word = int(found[1] or 1), found[2].lower()
            unit = _UNITS.get(word.removesuffix("s"), word)
            if unit in _SECONDS | _MONTHS_IN:
                return cls(count * _SECONDS.get(unit, 0), count * _MONTHS_IN.get(unit, 0))
        raise InputError(
            f"{option('every')} takes a span such as 30m, 6h, 1d, 1w, 1mo, 1q or 1y, not {every!r}"
        )

    def starts(self, times: np.ndarray) -> np.ndarray:
        """The start of the period that holds each time. Both are in Unix seconds, [rows].

        Periods are counted from a fixed day, not from the log's first, so no row moves another's
        period.
        """
        whole = np.floor(times).astype(np.int64)
        if self.seconds:
            return whole - (whole - _FIRST_MONDAY) % self.seconds
        months = whole.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
        firsts = (months - months % self.months).astype("datetime64[M]")
        return firsts.astype("datetime64[s]").astype(np.int64)


def read_periods(column: pl.Series, span: Span | None) -> Periods:
    """Read a column as periods.

    Without a `span`, each distinct value is a period, and keeps the user's spelling. With one, a
    period's value is the date or time of its start.
    """
    rows, written = distinct_text(column)
    if blank := [at for at, text in enumerate(written) if not text.strip()]:
        refuse_row(column, int(np.isin(rows, blank).argmax()), "each row needs its period")
    firsts = np.empty(len(written), np.int64)
    firsts[rows[::-1]] = np.arange(len(rows))[::-1]
    if span is not None:
        why = f"{option('every')} needs dates or Unix times; without it, each value is a period"
        times = _for_each_value(lambda cells: unix_seconds(cells, why), column, firsts)
        starts, places = np.unique(span.starts(times), return_inverse=True)
        unit = "datetime64[s]" if span.seconds % DAY else "datetime64[D]"
        values = starts.astype("datetime64[s]").astype(unit).tolist()
        return Periods(places[rows], values, times[rows])
    if are_words := column.dtype in (pl.String, pl.Categorical) and all(map(_is_words, written)):
        seen: dict[str, int] = {}
        keys = np.array([seen.setdefault(name_key(text), len(seen)) for text in written])
    else:
        keys = _for_each_value(_sort_keys, column, firsts)
    _, spelled, places = np.unique(keys, return_index=True, return_inverse=True)
    return Periods(places[rows], column.gather(firsts[spelled]).to_list(), are_words=are_words)


def _is_words(text: str) -> bool:
    """Whether a period's name has no number and no month."""
    return not any(map(_is_number, _FIELD.findall(name_key(text))))


def in_stated_order(column: pl.Series, source: object) -> pl.Series:
    """Restore the order of an ordered pandas categorical in `source`, which reading dropped."""
    if not is_pandas_dataframe(source) or column.dtype != pl.String:
        return column
    kind = source.dtypes.get(column.name)
    if not getattr(kind, "ordered", False):
        return column
    return column.cast(pl.Enum([str(name) for name in kind.categories]))


def period_text(value: object) -> str:
    """A period's value as it is shown. A time at midnight is shown as its date."""
    if isinstance(value, datetime):
        is_day = value.time() == datetime.min.time()
        return str(value.date()) if is_day else value.isoformat(" ")
    return one_as_text(value)


def _for_each_value(
    read: Callable[[pl.Series], np.ndarray], column: pl.Series, firsts: np.ndarray
) -> np.ndarray:
    """Apply `read` to each distinct value only. `firsts` holds the first row of each."""
    try:
        return read(column.gather(firsts))
    except InputError:
        read(column)  # Raises it again, with the row's number in the whole table.
        raise


def unix_seconds(column: pl.Series, why: str) -> np.ndarray:
    """Read dates or Unix times as Unix seconds, [rows].

    `why` is the reason in the error for numbers that are neither.
    """
    times = timestamps(column)
    if column.dtype not in (pl.Date, pl.Datetime) and looks_numeric(column):
        if (compact := _compact_times(times, column.name)) is not None:
            return compact
        if (small := times < 1e8).any():
            refuse_row(column, int(small.argmax()), why)
        # Milliseconds, microseconds and nanoseconds are told by their size.
        times = times / 1000.0 ** np.digitize(times, [1e11, 1e14, 1e17])
    if (far := (times < _YEARS_1_TO_9999[0]) | (times >= _YEARS_1_TO_9999[1])).any():
        refuse_row(column, int(far.argmax()), "that is no time in the years 1 to 9999")
    return times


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


def _sort_keys(column: pl.Series) -> np.ndarray:
    """Numbers, [rows], that sort as the periods do, and are equal for spellings of one period."""
    if column.dtype.is_temporal() or column.dtype.is_integer() or column.dtype == pl.Enum:
        return column.to_physical().to_numpy()
    if column.dtype not in (pl.String, pl.Categorical):
        return numbers(column)
    rows, written = distinct_text(column)
    range_starts = [found[1] for text in written if (found := _RANGE.fullmatch(text))]
    if len(range_starts) == len(written):
        return timestamps(pl.Series(column.name, range_starts))[rows]
    # As a number, 2026.10 would come before 2026.9, and be the same as 2026.1.
    is_dotted = all(re.fullmatch(r"\d{4}\.\d\d?|\d\d?\.\d{4}", text) for text in written)
    if looks_numeric(column) and not is_dotted:
        return numbers(column)
    fields = [_FIELD.findall(_ORDINAL.sub("", name_key(text))) for text in written]
    if any(map(_is_date, fields)):
        return timestamps(column)
    keys = _keys_of_names(column.name, written, fields)
    places = {key: place for place, key in enumerate(sorted(set(keys)))}
    return np.array([places[key] for key in keys])[rows]


def _is_date(fields: Sequence[str]) -> bool:
    return sum(field.isdecimal() or field in MONTHS for field in fields) > 2 and "w" not in fields


def _keys_of_names(name: str, written: list[str], fields: list[list[str]]) -> list[tuple[int, ...]]:
    """Sort keys for names such as week 9, 2026-W9, Q1 2026 or March 2026.

    A key is a name's numbers, the year first. `fields` holds the words and numbers of each name.
    """
    numbers_by_name = [
        [MONTHS.get(field) or int(field) for field in name_fields if _is_number(field)]
        for name_fields in fields
    ]
    # Names can be ordered only if they have the same words, and equally many numbers.
    forms = [
        (len(found), [field for field in name_fields if not _is_number(field)])
        for found, name_fields in zip(numbers_by_name, fields, strict=True)
    ]
    advice = "write periods as numbers, or with the year first, as in 2026-W09 or 2026-03"
    for text, form, found in zip(written, forms, numbers_by_name, strict=True):
        if form != forms[0]:
            both = listing([written[0], text])
            raise InputError(f"column {name!r} has {both}, which have no order; {advice}")
        if len(found) > 1 and max(found) < 1000:
            raise InputError(f"column {name!r} has {text!r}, whose year is unclear; {advice}")
    return [tuple(sorted(found, key=lambda number: number < 1000)) for found in numbers_by_name]


def _is_number(field: str) -> bool:
    """Whether a field is digits or a month's name."""
    return field.isdecimal() or field in MONTHS
