"""Weeks, months and quarters that have no year, in a log that may run past New Year."""

import numpy as np
import polars as pl

from evenrank.data.ids import distinct_values
from evenrank.data.parsing.period_names import WEEKS, numbers_in_year
from evenrank.data.parsing.values import looks_numeric
from evenrank.data.runs import is_constant_within
from evenrank.data.sql.hints import derive_option, sql_name
from evenrank.errors import InputError, listing, log

# A column `year` with more values than this is likelier that of a film or a birth.
_MOST_YEARS = 5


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
    recur = len(runs) > len(periods)
    # A week at either end of the year has days of two years.
    is_in_one_year = (count != WEEKS) | ((numbers > 1) & (numbers < WEEKS))
    if years is not None and _have_several_years(codes, years, is_in_one_year):
        why = f"which are of several years, unless column {years.name!r} is about something else"
        raise _refusal(periods, f"{why} and should be renamed")
    if recur and over_new_year == 1 and _go_round(runs):
        raise _refusal(periods, "which come round again, as in a log of several years")
    if not recur and (np.diff(runs) < 0).any():
        for forward in (runs, runs[::-1]):
            first = int(forward[0])
            is_rotation = (np.diff(forward) % len(periods) == 1).all()
            if first and is_rotation and over_new_year <= steps[first - 1]:
                log.info("the periods in column %r pass New Year, as its rows show", periods.name)
                return first
    if steps.max() > max(over_new_year, count / 4):
        raise _refusal(periods, "whose order is unclear, as they may pass New Year")
    return 0


def _have_several_years(codes: np.ndarray, years: pl.Series, is_checked: np.ndarray) -> bool:
    """Whether a period that `is_checked` has rows of different `years`, if those date the rows."""
    year_codes, distinct = distinct_values(years)
    if len(distinct) > _MOST_YEARS and not years.is_sorted():
        return False
    rows = is_checked[codes] & years.is_not_null().to_numpy()
    return not is_constant_within(year_codes[rows], codes[rows])


def _go_round(runs: np.ndarray) -> bool:
    """Whether the `runs` of rows, each given by its period, go on past the end of a whole year.

    A log that is sorted by anything else first, such as by region, starts and ends with the year.
    """
    last = runs.max()
    return bool((np.diff(runs) % (last + 1) == 1).all() and (runs[0], runs[-1]) != (0, last))


def _refusal(periods: pl.Series, why: str) -> InputError:
    name = sql_name(periods.name)
    with_year = f"year * 100 + {name}" if looks_numeric(periods) else f"{name} || ' ' || year"
    return InputError(
        f"column {periods.name!r} has {listing(periods.to_list(), 4)}, {why}; give them with "
        f"their year, as by {derive_option(periods.name, with_year)}"
    )
