"""Assigns rows to periods, and puts the periods in the order of time.

A period is either each distinct value of a column, such as `2026-W09`, or a span of fixed length
into which the column's times are cut.
"""

from collections.abc import Callable
from datetime import datetime, timezone
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe

from evenrank.data.ids import distinct_text
from evenrank.data.names import name_key, one_as_text
from evenrank.data.parsing.calendar_times import calendar_times, check_zone_is_clear
from evenrank.data.parsing.new_year import earliest_period
from evenrank.data.parsing.period_names import count_missing, is_words, sort_keys
from evenrank.data.parsing.spans import Span
from evenrank.data.parsing.times import Times
from evenrank.data.parsing.values import refuse_row
from evenrank.data.parsing.zones import DAY, Zone
from evenrank.errors import InputError, listing, log, option

_Read = TypeVar("_Read")


class Periods(NamedTuple):
    """The periods of a table's rows.

    Attributes:
        codes: Each row's index into `values`, [rows].
        values: The periods, in the order of time.
        missing: How many periods with no row lie between neighbours, [periods − 1].
        times: Each row's time in Unix seconds, [rows], if the periods were cut by a `Span`.
        zone: The zone by whose clock they were cut. None for naive times, which need none.
    """

    codes: np.ndarray
    values: list[object]
    missing: np.ndarray
    times: np.ndarray | None = None
    zone: Zone | None = None

    def at_times_of(self, rows: np.ndarray) -> "Periods":
        """With each row in the period, and at the time, of the row that `rows` has for it."""
        assert self.times is not None
        kept, codes = np.unique(self.codes[rows], return_inverse=True)
        places = np.append(0, np.cumsum(self.missing + 1))[kept]
        values = [self.values[at] for at in kept.tolist()]
        return Periods(codes, values, np.diff(places) - 1, self.times[rows], self.zone)


def cut_periods(column: pl.Series, span: Span, zone: Zone | None, by: str = "every") -> Periods:
    """Cut a column of times into spans, each of which is named by the date or time of its start.

    Without a `zone`, the times' own is used. If they have several, all must give the same periods.
    `by` is the argument that gave the span.
    """
    rows, firsts = _distinct_cells(column)
    times = _for_each_value(partial(_times_to_cut, zone=zone, by=by), column, firsts)
    if zone is not None and times.are_naive.all() and (times.seconds % DAY).any():
        log.info(
            "the times in column %r have no zone, so they are cut as written, as those of %s",
            column.name,
            zone.name,
        )
    zones = [zone] if zone else times.own_zones()
    zone = next(iter(zones), None)
    cut = span.cut(times, zone)
    if any((span.cut(times, other).numbers != cut.numbers).any() for other in zones[1:]):
        raise InputError(
            f"column {column.name!r} has times at {listing([each.name for each in zones], 4)}, "
            f"whose periods differ; name the zone that counts with {option('timezone')}, such as "
            "UTC or America/New_York"
        )
    numbers, named, places = np.unique(cut.numbers, return_index=True, return_inverse=True)
    values, missing = span.names(cut, named), span.count_missing(numbers)
    return Periods(places[rows], values, missing, times.unix(zone)[rows], zone)


def _times_to_cut(column: pl.Series, zone: Zone | None, by: str) -> Times:
    why = f"{option(by)} needs dates or Unix times"
    why += "; without it, each value is a period" if by == "every" else ""
    times = calendar_times(column, why)
    if zone is None:
        check_zone_is_clear(column, times)
    return times


def named_periods(column: pl.Series, years: pl.Series | None) -> Periods:
    """Each distinct value as a period, in the user's spelling, refused if their order is unclear.

    `years` is the table's column `year`, if it has one.
    """
    codes, periods, are_words = distinct_periods(column)
    if are_words:
        _check_order_of_words(periods, codes)
    elif first := earliest_period(periods, codes, years):
        codes = (codes - first) % len(periods)
        periods = periods.gather(np.roll(np.arange(len(periods)), -first))
    return Periods(codes, periods.to_list(), count_missing(periods))


def distinct_periods(column: pl.Series) -> tuple[np.ndarray, pl.Series, bool]:
    """Each row's index among the distinct periods, those periods, and whether they are words.

    They are in the order of their numbers. Words have none, and stand as they first appear.
    """
    rows, firsts = _distinct_cells(column)
    cells = column.gather(firsts)
    if are_words := column.dtype in (pl.String, pl.Categorical) and all(map(is_words, cells)):
        seen: dict[str, int] = {}
        keys = np.array([seen.setdefault(name_key(text), len(seen)) for text in cells])
    else:
        keys = _for_each_value(sort_keys, column, firsts)
    _, spelled, places = np.unique(keys, return_index=True, return_inverse=True)
    return places[rows], cells.gather(spelled), are_words


def _distinct_cells(column: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each row's index among the distinct cells, and the first row of each. None may be blank."""
    rows, written = distinct_text(column)
    if blank := [at for at, text in enumerate(written) if not text.strip()]:
        refuse_row(column, int(np.isin(rows, blank).argmax()), "each row needs its period")
    firsts = np.empty(len(written), np.int64)
    firsts[rows[::-1]] = np.arange(len(rows))[::-1]
    return rows, firsts


def _check_order_of_words(periods: pl.Series, codes: np.ndarray) -> None:
    """The rows show the order if they come period by period, and were not sorted by the words."""
    if len(periods) < 2:
        return
    words = [name_key(value) for value in periods]
    if (np.diff(codes) < 0).any() or words == sorted(words):
        raise InputError(
            f"column {periods.name!r} has {listing(periods.to_list(), 4)}, whose order in time is "
            "unclear; write periods as numbers or dates"
        )
    log.info("the periods in column %r are in the order of the rows", periods.name)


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
        # An offset may be all that tells two midnights apart, when the clocks go back.
        is_day = value.time() == datetime.min.time() and not isinstance(value.tzinfo, timezone)
        return str(value.date()) if is_day else value.isoformat(" ")
    return one_as_text(value)


def _for_each_value(
    read: Callable[[pl.Series], _Read], column: pl.Series, firsts: np.ndarray
) -> _Read:
    """Apply `read` to each distinct value only. `firsts` holds the first row of each."""
    try:
        return read(column.gather(firsts))
    except InputError:
        read(column)  # Raises it again, with the row's number in the whole table.
        raise
