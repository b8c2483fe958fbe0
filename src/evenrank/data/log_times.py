"""Finding the columns that say when each row of a log took place.

A log whose times go unseen is split at random, which trains on the future and flatters a model. So
beyond the usual names, any column of dates counts, unless it describes the user or the item.
"""

import re
from collections.abc import Collection

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from evenrank.data.column_names import is_period, mentions_time
from evenrank.data.columns import lookup_column, named_column, plain_name, usual_columns
from evenrank.data.ids import distinct_text
from evenrank.data.parsing.calendar_times import are_serial_dates, calendar_times
from evenrank.data.parsing.times import is_time_of_day, written_times
from evenrank.data.parsing.values import arrow_text, looks_numeric, numbers
from evenrank.data.parsing.zones import DAY
from evenrank.data.runs import is_constant_within
from evenrank.errors import InputError, listing, log, note, option

# One such date cannot be read by itself, though the whole column may settle its order.
_DAY_OR_MONTH_FIRST = re.compile(r"\s*\d\d?[-/]\d\d?[-/](\d{4}|\d\d)\b")
_SAMPLED_ROWS = 100
# The dates that spreadsheets and pandas put before a time of day that has none.
_DAY_ZERO = r"^(1899-12-3[01]|1900-01-01)[ T]"


def time_column(
    table: pl.DataFrame, name: str | None, ids: Collection[str], taken: Collection[str]
) -> str | None:
    """The column of times: the one named, else one with a usual name, else one of dates.

    Args:
        table: The interactions.
        name: The user's name for the column, if any.
        ids: The columns of users and of items.
        taken: The columns that play other roles.
    """
    if name is not None:
        return named_column(table, name)
    usual = list(usual_columns(table, "timestamp"))
    # Beside a `date`, a `time` may be the time of day or a duration.
    if dated := [column for column in usual if _holds_dates(table[column])]:
        # Seconds since midnight can look like a spreadsheet's dates, so other dates come first.
        return min(dated, key=lambda column: _holds_serial_dates(table[column][:1]))
    others = [
        column.name
        for column in table
        if column.name not in (*ids, *taken)
        and (_holds_dates(column) or (column.dtype.is_numeric() and is_period(column.name)))
        and not any(_describes(column, table[owner]) for owner in ids)
    ]
    if any(_holds_dates(table[column]) for column in others):
        others = [column for column in others if _holds_dates(table[column])]
    if others[1:]:
        note(
            f"took column {others[0]!r} for the times, and not {listing(others[1:])}; name the "
            f"right one with {option('timestamp')}"
        )
    elif others:
        log.info("took column %r for the times", others[0])
    return next(iter([*others, *usual]), None)


def with_time_of_day(table: pl.DataFrame, name: str) -> pl.Series:
    """The column `name`, joined with the `Time` beside it if it has dates that lack one.

    The time of day that goes with `order_date` may also be `order_time`.
    """
    rivals = plain_name(name).replace("date", "time"), "time"
    found = [column for rival in rivals if (column := lookup_column(table, rival))]
    clock = next((table[column] for column in found if _holds_times_of_day(table[column])), None)
    if clock is None or clock.name == name:
        return table[name]
    clocks = pc.replace_substring_regex(arrow_text(clock), _DAY_ZERO, "").fill_null("")
    try:
        dates = calendar_times(table[name], "")
        days = pa.array((dates.seconds // DAY).astype(np.int32), pa.date32()).cast(clocks.type)
        joined = pl.Series(
            name, pc.binary_join_element_wise(days, clocks, pa.scalar(" ", days.type))
        )
        written_times(joined)
    except InputError:  # The caller reports a bad date. A time such as 75:30 is a duration.
        return table[name]
    if (dates.seconds % DAY).any():
        return table[name]
    log.info("took the time of day from column %r", clock.name)
    return joined


def _holds_times_of_day(column: pl.Series) -> bool:
    if column.dtype not in (pl.String, pl.Categorical, pl.Time, pl.Datetime):
        return False
    first = arrow_text(column.head(_SAMPLED_ROWS).drop_nulls()[:1]).to_pylist()
    return any(is_time_of_day(re.sub(_DAY_ZERO, "", cell)) for cell in first)


def _holds_serial_dates(column: pl.Series) -> bool:
    try:
        return looks_numeric(column.head(_SAMPLED_ROWS)) and are_serial_dates(
            numbers(column.drop_nulls())
        )
    except InputError:
        return False


def _holds_dates(column: pl.Series) -> bool:
    """Whether its first cells are dates, or numbers for them under a name that speaks of time."""
    cells = column.head(_SAMPLED_ROWS).drop_nulls()
    if cells.is_empty() or (looks_numeric(cells) and not mentions_time(column.name)):
        return False
    if _holds_times_of_day(cells):
        return False
    if _holds_serial_dates(cells[:1]):  # One duration can look like such a date.
        return _holds_serial_dates(column)
    try:
        calendar_times(cells[:1], "")
    except InputError:
        return bool(_DAY_OR_MONTH_FIRST.match(str(cells[0])))
    return True


def _describes(column: pl.Series, owners: pl.Series) -> bool:
    """Whether each user, or each item, has one value in it, as with a date of birth or release."""
    (values, _), (codes, names) = distinct_text(column), distinct_text(owners)
    return len(names) < len(codes) and is_constant_within(values, codes)
