"""Time zones over arrays: between Unix times and what a zone's clock shows.

A clock's reading is held as the Unix time at which a clock in UTC would show the same.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial
from typing import NamedTuple
from zoneinfo import ZoneInfoNotFoundError

import numpy as np

from evenrank.data.zone_names import offset_name, zone_rules
from evenrank.errors import InputError

HOUR, DAY = 3600, 86_400  # seconds
YEARS_1_TO_9999 = -62_135_596_800, 253_402_300_800
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# No zone changes its clocks twice within this time.
_SHORTEST_SEASON = 7 * DAY


class Zone(NamedTuple):
    """A time zone.

    Attributes:
        name: As reports give it.
        offsets: From Unix times, [rows], to the seconds by which its clock is then ahead of UTC.
    """

    name: str
    offsets: Callable[[np.ndarray], np.ndarray]

    @classmethod
    def named(cls, name: str) -> "Zone":
        """An IANA zone, or a fixed offset such as `+05:30`."""
        try:
            return cls(name, partial(_offsets, zone_rules(name)))
        except ZoneInfoNotFoundError:
            raise InputError(f"the time zone {name!r} is unknown here; install tzdata") from None

    def unix_times(self, readings: np.ndarray) -> np.ndarray:
        """When its clock showed these readings, [rows].

        As in Python, a reading that a change of the clocks repeats or skips has the earlier offset.
        """
        before, after = self.offsets(readings - DAY), self.offsets(readings + DAY)
        is_after = (self.offsets(readings - before) != before) & (
            self.offsets(readings - after) == after
        )
        return readings - np.where(is_after, after, before)


def zones_shown(times: np.ndarray, offsets: np.ndarray) -> list[Zone]:
    """The zones in which Unix `times` were written with these `offsets`, both [rows].

    Offsets that follow one another as summer and winter time do are one zone. Otherwise each
    offset is a zone, and the commonest comes first.
    """
    distinct, counts = np.unique(offsets, return_counts=True)
    if len(distinct) > 1 and np.ptp(distinct) <= HOUR:
        order = np.lexsort([offsets, times])
        times, offsets = times[order], offsets[order]
        steps = np.flatnonzero(np.diff(offsets))
        changes = (times[steps] + times[steps + 1]) / 2
        if (times[steps] < changes).all() and (np.diff(changes) >= _SHORTEST_SEASON).all():
            by_season = offsets[np.append(0, steps + 1)]
            name = " and ".join(map(offset_name, distinct))
            return [Zone(name, lambda moments: by_season[np.searchsorted(changes, moments)])]
    by_use = distinct[np.argsort(-counts, kind="stable")]
    return [Zone.named(offset_name(offset) if offset else "UTC") for offset in by_use]


def _offsets(rules: tzinfo, times: np.ndarray) -> np.ndarray:
    """The rules are asked once for each day, and for each minute only on a day of change."""
    if (fixed := rules.utcoffset(None)) is not None:
        return np.full(len(times), fixed.total_seconds())
    days, day_of_row = np.unique(times // DAY * DAY, return_inverse=True)
    at_start, at_end = _looked_up(rules, days), _looked_up(rules, days + DAY)
    offsets, is_changing = at_start[day_of_row], (at_start != at_end)[day_of_row]
    minutes, minute_of_row = np.unique(times[is_changing] // 60 * 60, return_inverse=True)
    offsets[is_changing] = _looked_up(rules, minutes)[minute_of_row]
    return offsets


def _looked_up(rules: tzinfo, times: np.ndarray) -> np.ndarray:
    in_range = np.clip(times, YEARS_1_TO_9999[0] + DAY, YEARS_1_TO_9999[1] - DAY)
    local = ((_EPOCH + timedelta(seconds=time)).astimezone(rules) for time in in_range.tolist())
    return np.array([(moment.utcoffset() or timedelta()).total_seconds() for moment in local])
