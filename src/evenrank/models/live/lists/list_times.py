"""The times of a table's lists, for capacities that renew in each span of time.

A log goes by its own times. Only a single list with no time is taken to come now, since the clock
would put a whole log into one period.
"""

import time

import numpy as np
import polars as pl

from evenrank.data.candidate_table import CandidateTable
from evenrank.data.columns import ALIASES, lookup_column
from evenrank.data.log_times import with_time_of_day
from evenrank.data.parsing.periods import cut_periods
from evenrank.errors import InputError, option, shortened
from evenrank.kernels.live.totals import LISTS
from evenrank.models.live.settings import LiveSettings
from evenrank.models.live.state import LiveState

_DAY = 86_400
_MONTH = 31 * _DAY


def list_moments(
    state: LiveState, table: CandidateTable, order: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """`StreamRows.moments`, for the table's rows in this `order`. Empty if no time is read."""
    renewal = state.settings.renewal
    if renewal is None or renewal.span is None:
        return np.zeros((0, 2))
    column = time_column(state.settings, table, is_log=len(starts) > 2)
    if column is None:
        return np.zeros((0, 2))
    periods = cut_periods(column, renewal.span, renewal.zone, "capacity_every")
    assert periods.times is not None
    firsts, codes = order[starts[:-1]], periods.codes[order]
    is_torn = codes != np.repeat(codes[starts[:-1]], np.diff(starts))
    if is_torn.any():
        raise InputError(
            f"a list has rows in two periods of {option('capacity_every')}, one of them at "
            f"{_time(column, order[is_torn.argmax()])}. Give each list its own query id, or name "
            f"the column of the lists' times with {option('period')}"
        )
    moments = renewal.moments(periods.times[firsts], periods.zone)
    steps = np.diff(moments[:, 0], prepend=state.catalogue.capacities.period)
    # A simulation may run on into the future, but a leap there would shut out all true times.
    length = renewal.span.seconds + renewal.span.months * _MONTH
    is_leap = (steps - 1) * float(length) > _MONTH
    is_leap &= periods.times[firsts] > time.time() + _DAY
    is_leap[0] &= state.totals.cells[:, LISTS].any()
    if is_leap.any():
        raise InputError(
            f"the list at {_time(column, firsts[is_leap.argmax()])} lies in the future, and over a "
            "month after the list before it, so no list of an earlier time could follow. Correct "
            "its time, or start afresh to simulate that period"
        )
    if (is_late := steps < 0).any():
        raise InputError(
            f"the list at {_time(column, firsts[is_late.argmax()])} comes after a list of a later "
            f"period of {option('capacity_every')}, when its own stock is gone. Sort the lists by "
            "time. If an earlier list was dated too late, load totals that were saved before it, "
            "or start afresh and give the stock that is left"
        )
    return moments


def time_column(settings: LiveSettings, table: CandidateTable, *, is_log: bool) -> pl.Series | None:
    """The column that the target names as its period or time, or else one with a usual name.

    A log that has none is refused.
    """
    roles = settings.target.roles
    if named := roles.period or roles.timestamp:
        column = table.column(named, False)
        return with_time_of_day(table.frame, column.name) if column.name in table.frame else column
    # A column "time" beside a column "date" may have only the time of day.
    for usual in sorted(ALIASES["timestamp"], key=lambda name: name == "time"):
        if found := lookup_column(table.frame, usual):
            return with_time_of_day(table.frame, found)
    if is_log:
        raise InputError(
            f"capacities renew {settings.renewal}, so a log of lists needs their times. Name that "
            f"column with {option('period')}, or give {option('capacity_every')} a number of lists"
        )
    return None


def _time(column: pl.Series, row: int) -> str:
    return f"{column.name!r} {shortened(str(column[int(row)]), 40)}"
