"""Cuts times into spans of a fixed length, by the clock of a zone."""

import re
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

import numpy as np

from evenrank.data.parsing.times import Times
from evenrank.data.parsing.zones import DAY, HOUR, Zone
from evenrank.errors import InputError, option

_SECONDS = {"s": 1, "m": 60, "h": HOUR, "d": DAY, "w": 7 * DAY}
_MONTHS_IN = {"mo": 1, "q": 3, "y": 12}
_UNITS = {"second": "s", "min": "m", "minute": "m", "hour": "h", "day": "d", "week": "w"}
_UNITS |= {"month": "mo", "quarter": "q", "year": "y"}
_FIRST_MONDAY = 4 * DAY


class SpanCut(NamedTuple):
    """The spans that hold some times.

    Attributes:
        numbers: int[times], each time's span. Spans that follow one another differ by 1.
        starts: int[times], what the clock showed when that span began, in seconds since 1970.
        offsets: float[times], how far that clock was then ahead of UTC, in seconds.
    """

    numbers: np.ndarray
    starts: np.ndarray
    offsets: np.ndarray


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

    def cut(self, times: Times, zone: Zone | None) -> SpanCut:
        """Cut by the clock of `zone`, or of UTC, so that a day may have 23 or 25 hours.

        Spans are counted from a fixed day, not from the log's first, so no row moves another's.
        """
        unix = times.unix(zone)
        offsets = np.zeros(len(unix)) if zone is None else zone.offsets(unix)
        readings = np.floor(unix + offsets).astype(np.int64)
        if self.months:
            months = readings.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
            firsts = (months - months % self.months).astype("datetime64[M]")
            starts = firsts.astype("datetime64[s]").astype(np.int64)
            return SpanCut(months // self.months, starts, offsets)
        starts = readings - (readings - _FIRST_MONDAY) % self.seconds
        counted = starts - offsets.astype(np.int64) if self._can_repeat else starts
        return SpanCut((counted - _FIRST_MONDAY) // self.seconds, starts, offsets)

    def count_missing(self, numbers: np.ndarray) -> np.ndarray:
        """int[spans − 1], how many lie between the spans with these ascending `numbers`.

        Those that are empty in every week or on every day, such as weekends, are not missed.
        """
        for cycle in (7 * DAY, DAY):
            length, rest = divmod(cycle, self.seconds or cycle)
            if not rest and numbers[-1] - numbers[0] >= 2 * length:
                used = np.unique(numbers % length)
                places = numbers // length * len(used) + np.searchsorted(used, numbers % length)
                return np.diff(places) - 1
        return np.diff(numbers) - 1

    def names(self, cut: SpanCut, rows: np.ndarray) -> list[object]:
        """The date or time at which the spans of these rows begin."""
        unit = "datetime64[s]" if self.seconds % DAY else "datetime64[D]"
        starts = cut.starts[rows].astype("datetime64[s]").astype(unit).tolist()
        if not (self._can_repeat and cut.offsets.any()):
            return list(starts)
        return [
            datetime.replace(start, tzinfo=timezone(timedelta(seconds=offset)))
            for start, offset in zip(starts, cut.offsets[rows].tolist(), strict=True)
        ]

    @property
    def _can_repeat(self) -> bool:
        """Whether whole spans come twice when the clocks go back, told apart by their offsets."""
        return bool(self.seconds) and HOUR % self.seconds == 0
