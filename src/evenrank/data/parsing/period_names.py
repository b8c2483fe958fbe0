"""Puts periods in order by their names, such as `2026-W09`, and counts the steps between them."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from evenrank.data.column_names import header_words
from evenrank.data.ids import distinct_text
from evenrank.data.names import name_key
from evenrank.data.parsing.calendar_times import calendar_times
from evenrank.data.parsing.times import MONTHS, timestamps
from evenrank.data.parsing.values import looks_numeric, numbers
from evenrank.data.parsing.zones import DAY
from evenrank.errors import InputError, listing

_FIELD = re.compile(r"\d+|[^\W\d_]+")
_RANGE = re.compile(r"(\d{4}-\d\d-\d\d)\s*(?:/|-|–|to)\s*\d{4}-\d\d-\d\d")  # as pandas names weeks
_ORDINAL = re.compile(r"(?<=\d)(st|nd|rd|th)\b")
_WITH_YEAR = re.compile(r"((?:19|20)\d\d)([0-5]\d)")  # as in 202609
_SHORT_YEAR = re.compile(r"([a-z]+)(?:-| ?')(\d\d)")  # as in Oct-25
WEEKS, _MONTHS, _QUARTERS = 52, 12, 4
_IN_A_YEAR = {
    **dict.fromkeys(["week", "weeks", "wk", "w", "kw", "cw", "isoweek", "weeknum"], WEEKS),
    **dict.fromkeys(["month", "months", "mo", "m", *MONTHS], _MONTHS),
    **dict.fromkeys(["quarter", "qtr", "q"], _QUARTERS),
}
# How far, in steps, a time may lie from its place in a regular series.
_JITTER = 0.05


def is_words(text: str) -> bool:
    """Whether a period's name has no number and no month."""
    return not any(map(_is_number, _FIELD.findall(name_key(text))))


def sort_keys(column: pl.Series) -> np.ndarray:
    """Numbers, [rows], that sort as the periods do, and are equal for spellings of one period."""
    if column.dtype.is_temporal() or column.dtype.is_integer() or column.dtype == pl.Enum:
        return column.to_physical().to_numpy()
    if column.dtype not in (pl.String, pl.Categorical):
        return numbers(column)
    rows, written = distinct_text(column)
    range_starts = [days[1] for text in written if (days := _RANGE.fullmatch(text))]
    if len(range_starts) == len(written):
        return timestamps(pl.Series(column.name, range_starts))[rows]
    # As a number, 2026.10 would come before 2026.9, and be the same as 2026.1.
    is_dotted = all(re.fullmatch(r"\d{4}\.\d\d?|\d\d?\.\d{4}", text) for text in written)
    if looks_numeric(column) and not is_dotted:
        return numbers(column)
    fields = list(map(_fields, _with_whole_years(written)))
    if any(map(_is_date, fields)):
        return timestamps(column)
    keys = _keys_of_names(column.name, written, fields)
    places = {key: place for place, key in enumerate(sorted(set(keys)))}
    return np.array([places[key] for key in keys])[rows]


def numbers_in_year(periods: pl.Series) -> tuple[np.ndarray, int] | None:
    """If periods are weeks, months or quarters with no year: their numbers, and a year's count."""
    if (numbered := _numbered(periods)) is None or numbered.shape[1] != 1:
        return None
    found = numbered[:, 0]
    count = _in_a_year(periods) or {_MONTHS: _MONTHS, WEEKS: WEEKS, 53: WEEKS}.get(found.max(), 0)
    return (found, count) if count and found.max() <= count + (count == WEEKS) else None


def count_missing(periods: pl.Series) -> np.ndarray:
    """int[periods − 1], how many are absent between neighbours, which are in the order of time.

    All are 0 unless the periods mostly follow one another at one distance.
    """
    steps = _steps(periods) if len(periods) > 2 else None
    if steps is not None and (usual := steps.min()) > 0:
        counts = np.round(steps / usual)
        if np.abs(steps / usual - counts).max() <= _JITTER and (counts == 1).mean() >= 0.5:
            return counts.astype(np.int64) - 1
    return np.zeros(len(periods) - 1, np.int64)


def _steps(periods: pl.Series) -> np.ndarray | None:
    """The distances between neighbouring periods, in any unit. None if they have none."""
    if periods.dtype == pl.Enum:
        return np.diff(sort_keys(periods).astype(np.int64))
    with suppress(InputError):
        written = distinct_text(periods)[1]
        starts = [days[1] for text in written if (days := _RANGE.fullmatch(text))]
        times = calendar_times(pl.Series(starts) if starts else periods, "")
        zone = next(iter(times.own_zones()), None)
        return _date_steps(times.seconds + (zone.offsets(times.seconds) if zone else 0))
    if (numbered := _numbered(periods)) is None or numbered.shape[1] > 2:
        return None
    found = numbered[:, -1]
    years = np.diff(numbered[:, 0]) if numbered.shape[1] == 2 else np.diff(found) < 0
    count = _in_a_year(periods) or found.max()
    over_new_year = np.maximum(count - found[:-1], 0) + np.maximum(found[1:], 1)
    return np.where(years, over_new_year + (years - 1) * count, np.diff(found))


def _date_steps(readings: np.ndarray) -> np.ndarray:
    """In months if there is one date a month, in working days if none is at a weekend."""
    days = (readings // DAY).astype(np.int64).astype("datetime64[D]")
    if np.diff(readings).min() >= 27 * DAY and (np.diff(days).astype(np.int64) % 7).any():
        return np.diff(days.astype("datetime64[M]")).astype(np.int64)
    if (np.diff(days) > np.timedelta64(0, "D")).all() and np.is_busday(days).all():
        return np.busday_count(days[:-1], days[1:])
    return np.diff(readings)


def _numbered(periods: pl.Series) -> np.ndarray | None:
    """int[periods, numbers]: the numbers in each name, the year first. None for other periods."""
    if periods.dtype.is_temporal() or periods.dtype == pl.Enum:
        return None
    written = _with_whole_years(distinct_text(periods)[1])
    if any(text.startswith("-") or (len(text) > 18 and text.isdecimal()) for text in written):
        return None
    if all(map(_WITH_YEAR.fullmatch, written)):
        written = [_WITH_YEAR.sub(r"\1-\2", text) for text in written]
    with suppress(InputError, OverflowError):
        keys = np.array(
            _keys_of_names(periods.name, written, list(map(_fields, written))), np.int64
        )
        return keys if keys.size else None
    return None


def _with_whole_years(written: list[str]) -> list[str]:
    """Rewrite `Oct-25` as `2025-10`, if none is then over a quarter from the next, as days are."""
    matches = [_SHORT_YEAR.fullmatch(name_key(text)) for text in written]
    dates = [(int(each[2]), MONTHS[each[1]]) for each in matches if each and each[1] in MONTHS]
    steps = np.diff(np.unique([_MONTHS * year + month for year, month in dates]))
    if len(dates) < len(written) or not len(steps) or steps.max() > _MONTHS / _QUARTERS:
        return written
    return [f"{2000 + year}-{month:02}" for year, month in dates]


def _in_a_year(periods: pl.Series) -> int | None:
    """How many of these periods a year has, by the words in them or in the column's name."""
    words = [*_fields(str(periods[0])), *header_words(periods.name).split()]
    if "day" in words:  # as in `day_of_month`
        return None
    return next((_IN_A_YEAR[word] for word in words if word in _IN_A_YEAR), None)


def _fields(text: str) -> list[str]:
    """The words and numbers of a period's name."""
    return _FIELD.findall(_ORDINAL.sub("", name_key(text)))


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
