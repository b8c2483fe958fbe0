"""Periods in the order of time: from their names, or from times cut into equal spans."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenrank.data.frames import frame_kind
from evenrank.data.groups import name_key
from evenrank.data.ids import distinct_text, one_as_text
from evenrank.data.parsing.times import DAY, MONTHS, timestamps
from evenrank.data.parsing.values import looks_numeric, numbers, refuse_row
from evenrank.errors import InputError, listing, note, option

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
    """Each row's place among `values`, which are in order. With a span, also its exact time."""

    codes: np.ndarray
    values: list[Any]
    times: np.ndarray | None = None


class Span(NamedTuple):
    """The length of a period. One of the two is 0."""

    seconds: int
    months: int

    @classmethod
    def of(cls, every: object) -> "Span":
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
        """Counted from a fixed day and not from the log's first, so that no row moves another."""
        whole = np.floor(times).astype(np.int64)
        if self.seconds:
            return whole - (whole - _FIRST_MONDAY) % self.seconds
        months = whole.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
        firsts = (months - months % self.months).astype("datetime64[M]")
        return firsts.astype("datetime64[s]").astype(np.int64)


def read_periods(column: pl.Series, span: Span | None) -> Periods:
    """A period keeps the user's own value. With a `span`, it is the date or time of its start."""
    rows, written = distinct_text(column)
    if blank := [at for at, text in enumerate(written) if not text.strip()]:
        refuse_row(column, int(np.isin(rows, blank).argmax()), "each row needs its period")
    firsts = np.empty(len(written), np.int64)
    firsts[rows[::-1]] = np.arange(len(rows))[::-1]
    if span is not None:
        why = f"{option('every')} needs dates or Unix times; without it, each value is a period"
        times = _for_each_value(lambda own: unix_seconds(own, why), column, firsts)
        starts, places = np.unique(span.starts(times), return_inverse=True)
        unit = "datetime64[s]" if span.seconds % DAY else "datetime64[D]"
        values = starts.astype("datetime64[s]").astype(unit).tolist()
        return Periods(places[rows], values, times[rows])
    keys = _for_each_value(_sort_keys, column, firsts)
    _, spelled, places = np.unique(keys, return_index=True, return_inverse=True)
    return Periods(places[rows], column.gather(firsts[spelled]).to_list())


def in_stated_order(column: pl.Series, source: Any) -> pl.Series:
    """With the order of an ordered pandas categorical, which reading the frame has dropped."""
    if frame_kind(source) != "pandas" or column.dtype != pl.String:
        return column
    kind = source.dtypes.get(column.name)
    if not getattr(kind, "ordered", False):
        return column
    return column.cast(pl.Enum([str(name) for name in kind.categories]))


def period_text(value: object) -> str:
    if isinstance(value, datetime):
        is_day = value.time() == datetime.min.time()
        return str(value.date()) if is_day else value.isoformat(" ")
    return one_as_text(value)


def _for_each_value(read: Any, column: pl.Series, firsts: np.ndarray) -> np.ndarray:
    try:
        return read(column.gather(firsts))
    except InputError:
        read(column)  # Raises it again, with the row's number in the whole table.
        raise


def unix_seconds(column: pl.Series, why: str) -> np.ndarray:
    """Of dates or Unix times. `why` goes with the refusal of numbers that are neither."""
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
    """The Unix seconds of numbers such as 20240131, which hours, minutes and seconds may follow."""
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
    starts = timestamps(pl.Series(name, [_dashed(int(own)) for own in distinct]))
    return starts[rows] + sum(part * seconds for part, (_, seconds) in parts)


def _dashed(day: int) -> str:
    return f"{day // 10_000}-{day // 100 % 100}-{day % 100}"


def _sort_keys(column: pl.Series) -> np.ndarray:
    if column.dtype.is_temporal() or column.dtype.is_integer() or column.dtype == pl.Enum:
        return column.to_physical().to_numpy()
    if column.dtype not in (pl.String, pl.Categorical):
        return numbers(column)
    rows, written = distinct_text(column)
    if all(ranges := [_RANGE.fullmatch(text) for text in written]):
        return timestamps(pl.Series(column.name, [own and own[1] for own in ranges]))[rows]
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
    return sum(own.isdecimal() or own in MONTHS for own in fields) > 2 and "w" not in fields


def _keys_of_names(name: str, written: list[str], fields: list[list[str]]) -> list[Any]:
    """For names such as week 9, 2026-W9, Q1 2026 or March 2026: their numbers, the year first."""
    counts = [[MONTHS.get(own) or int(own) for own in each if _counts(own)] for each in fields]
    if not any(counts):
        note(f"the periods in column {name!r} hold no number, so they are in alphabetical order")
        return [name_key(text) for text in written]
    forms = [
        (len(own), [word for word in each if not _counts(word)])
        for own, each in zip(counts, fields, strict=True)
    ]
    advice = "write periods as numbers, or with the year first, as in 2026-W09 or 2026-03"
    for text, form, own in zip(written, forms, counts, strict=True):
        if form != forms[0]:
            both = listing([written[0], text])
            raise InputError(f"column {name!r} has {both}, which have no order; {advice}")
        if len(own) > 1 and max(own) < 1000:
            raise InputError(f"column {name!r} has {text!r}, whose year is unclear; {advice}")
    return [tuple(sorted(own, key=lambda count: count < 1000)) for own in counts]


def _counts(field: str) -> bool:
    return field.isdecimal() or field in MONTHS
