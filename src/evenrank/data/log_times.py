"""Finding the column that says when each interaction of a log took place.

A log whose times go unseen is split at random, which trains on the future and flatters a model. So
beyond the usual names, any column of dates counts, unless it describes the user or the item.
"""

import re
from collections.abc import Collection

import polars as pl

from evenrank.data.column_names import is_period, mentions_time
from evenrank.data.columns import named_column, usual_columns
from evenrank.data.ids import distinct_text
from evenrank.data.parsing.periods import unix_seconds
from evenrank.data.parsing.values import looks_numeric
from evenrank.data.runs import is_constant_within
from evenrank.errors import InputError, listing, log, note, option

# One such date cannot be read by itself, though the whole column may settle its order.
_DAY_OR_MONTH_FIRST = re.compile(r"\s*\d\d?[-/]\d\d?[-/](\d{4}|\d\d)\b")
_SAMPLED_ROWS = 100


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
    if dated := next((column for column in usual if _holds_dates(table[column])), None):
        return dated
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


def _holds_dates(column: pl.Series) -> bool:
    """Whether its first cells are dates, or Unix times under a name that speaks of time."""
    cells = column.head(_SAMPLED_ROWS).drop_nulls()
    if cells.is_empty() or (looks_numeric(cells) and not mentions_time(column.name)):
        return False
    try:
        unix_seconds(cells[:1], "")
    except InputError:
        return bool(_DAY_OR_MONTH_FIRST.match(str(cells[0])))
    return True


def _describes(column: pl.Series, owners: pl.Series) -> bool:
    """Whether each user, or each item, has one value in it, as with a date of birth or release."""
    (values, _), (codes, names) = distinct_text(column), distinct_text(owners)
    return len(names) < len(codes) and is_constant_within(values, codes)
