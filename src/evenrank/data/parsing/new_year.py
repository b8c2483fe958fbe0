"""Weeks, months and quarters that have no year, in a log that may run past New Year."""

import numpy as np
import polars as pl

from evenrank.data.parsing.period_names import numbers_in_year
from evenrank.data.parsing.values import looks_numeric
from evenrank.data.sql.hints import derive_option, sql_name
from evenrank.errors import InputError, listing, log


def earliest_period(periods: pl.Series, codes: np.ndarray, years: pl.Series | None) -> int:
    """The index of the period with which the log begins. Those below it are of the next year.

    Args:
        periods: The distinct periods, in the order of their numbers.
        codes: Each row's index into them, [rows].
        years: The log's column `year`, if it has one.

    Raises:
        InputError: If the log seems to pass New Year, and its rows do not show where it begins.
    """
    if len(periods) < 2 or (in_year := numbers_in_year(periods)) is None:
        return 0
    numbers, count = in_year
    steps, over_new_year = np.diff(numbers), max(count - numbers[-1] + numbers[0], 1)
    runs = codes[np.append(True, np.diff(codes) != 0)]
    if len(runs) > len(periods):
        if _are_merged(runs, years, is_whole_year=over_new_year == 1):
            raise _refusal(periods, "which come round again, as in a log of several years")
    elif (np.diff(runs) < 0).any():
        for forward in (runs, runs[::-1]):
            first = int(forward[0])
            is_rotation = (np.diff(forward) % len(periods) == 1).all()
            if first and is_rotation and over_new_year <= steps[first - 1]:
                log.info("the periods in column %r pass New Year, as its rows show", periods.name)
                return first
    if steps.max() > max(over_new_year, count / 4):
        raise _refusal(periods, "whose order is unclear, as they may pass New Year")
    return 0


def _are_merged(runs: np.ndarray, years: pl.Series | None, *, is_whole_year: bool) -> bool:
    """Whether periods that recur among the rows are of different years.

    `runs` has the period of each run of rows. A log that is sorted by anything else first, such as
    by region, goes through the whole series each time, and through its years more than once.
    """
    if years is not None and years.n_unique() > 1 and years.is_sorted():
        ascending = np.diff(runs) > 0
        return bool(np.count_nonzero(~ascending) < years.n_unique())
    last = runs.max()
    goes_round = is_whole_year and (np.diff(runs) % (last + 1) == 1).all()
    return bool(goes_round and (runs[0], runs[-1]) != (0, last))


def _refusal(periods: pl.Series, why: str) -> InputError:
    name = sql_name(periods.name)
    with_year = f"year * 100 + {name}" if looks_numeric(periods) else f"{name} || ' ' || year"
    return InputError(
        f"column {periods.name!r} has {listing(periods.to_list(), 4)}, {why}; give them with "
        f"their year, as by {derive_option(periods.name, with_year)}"
    )
