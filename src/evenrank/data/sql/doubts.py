"""Refuses, or points out, an expression that is valid but unlikely to mean what it says."""

from dataclasses import replace

import polars as pl

from evenrank.data.columns import plain_name
from evenrank.data.counts import read_counts
from evenrank.data.ids import as_text
from evenrank.data.parsing.thousands import MarkedCells
from evenrank.data.parsing.values import refuse_row
from evenrank.data.roles import Roles
from evenrank.data.sql.cells import are_numbers, folded, is_missing, only_where, to_numbers, to_text
from evenrank.data.sql.hints import sql_name, sql_value
from evenrank.errors import InputError, UnusedValueWarning, listing, note

# Beside cells such as 35%, nobody writes so large a number for a fraction.
_PLAINLY_PERCENT = 5


def refuse_value_as_name(text: pl.Series, name: str) -> None:
    """Refuse `stage = "Hired"` in a table that has both such a stage and such a column."""
    if folded(text.unique()).is_in(folded(pl.Series([name])).implode()).any():
        raise InputError(
            f"{name!r} is both a column and a value of column {text.name!r}. Write "
            f"{sql_value(name)} for the value, or TRIM({sql_name(name)}) for the column"
        )


def refuse_other_spellings(cells: pl.Series, keys: pl.Series, unused: pl.Series) -> None:
    """Refuse a constant that no cell equals, if one does but for an id's case or leading zeros."""
    if unused.is_empty():
        return
    bare, wanted = (each.str.strip_chars_start("0") for each in (keys, folded(unused)))
    if len(near := cells.filter(bare.is_in(wanted.implode()))):
        typed = unused.filter(wanted.is_in(bare.implode()))
        raise InputError(
            f"column {cells.name!r} has {listing(near.sort(), 3)} and not {listing(typed, 3)}; "
            "write the value as the column does"
        )


def note_unmatched(values: pl.Series, wanted: str) -> None:
    """Warn that no cell is what the words `wanted` say."""
    held = listing(to_text(values.drop_nulls().unique(maintain_order=True).head(9)), 8)
    note(f"no cell of column {values.name!r} is {wanted}; it has {held}", UnusedValueWarning)


def check_pattern(text: pl.Series, pattern: str, matches: pl.Series, exactly: pl.Series) -> None:
    """Check a pattern that `matches` some cells, of which some also do `exactly`, in its case.

    Databases disagree on whether `LIKE '%Male'` takes in 'Female'.
    """
    if not matches.any():
        note_unmatched(text, f"like {pattern!r}")
    elif exactly.any():
        known, others = (text.filter(each).unique() for each in (exactly, matches & ~exactly))
        if len(new := others.filter(~folded(others).is_in(folded(known).implode()))):
            raise InputError(
                f"in column {text.name!r}, {sql_value(pattern)} matches {listing(new.sort(), 3)} "
                "only if case is ignored. Write ILIKE to ignore it, or else list the values with IN"
            )


def refuse_other_units(column: pl.Series, constants: pl.Series, *, is_sample: bool) -> None:
    """Refuse 43 beside cells such as 35%, which is 0.35, and '43%' beside cells such as 35."""
    if constants.dtype == pl.String and not are_numbers(constants).any():
        return
    is_percent = _has_percent(column)
    if column.dtype.is_temporal() or is_percent == _has_percent(constants):
        return
    cells, limits = _numbers_among(column), _numbers_among(constants)
    if cells.is_empty():
        return
    low, high = (float(each) for each in cells.sort().gather([0, -1]))
    for limit in limits:
        if not is_percent:
            if high >= _PLAINLY_PERCENT and not is_sample:
                raise InputError(
                    f"a percentage is read as a fraction, here {limit:g}, and column "
                    f"{column.name!r} runs from {low:g} to {high:g}; leave out the % sign"
                )
        elif limit >= _PLAINLY_PERCENT or (not is_sample and low <= limit / 100 <= high < limit):
            raise InputError(
                f"column {column.name!r} has percentages, of which 35% is 0.35; for {limit:g} "
                f"write '{limit:g}%' or '{100 * limit:g}%', with the quotes"
            )


def as_people(frame: pl.DataFrame, text: pl.Series, roles: Roles) -> pl.Series:
    """A column of text, read as counts are if one comes from it: its `1.200` is not 1.2."""
    counted = roles.sources_of(filter(None, [roles.count, roles.selected])) if roles.count else []
    if plain_name(text.name) not in map(plain_name, counted):
        return text
    text = only_where(text, ~is_missing(text))
    if not (cells := MarkedCells.of(as_text(text))):
        return text
    filled = frame.with_columns(text.fill_null("0"))
    try:
        people = read_counts(filled, text.name, replace(roles, count=text.name, selected=None))
    except InputError:
        name = sql_name(text.name)
        why = (
            f"the mark could be one of thousands or of decimals. Read REPLACE({name}, "
            f"'{cells.mark}', '') for thousands, or REPLACE({name}, ',', '.') for decimals"
        )
        refuse_row(text, cells.first_row, why)
    return pl.Series(text.name, people).set(text.is_null(), None)


def _has_percent(values: pl.Series) -> bool:
    if values.dtype != pl.String:
        return False
    marked = values.filter(values.str.contains("%", literal=True))
    return len(marked) > 0 and are_numbers(marked.unique()).any()


def _numbers_among(values: pl.Series) -> pl.Series:
    distinct = values.unique().drop_nulls()
    if distinct.dtype == pl.String:
        distinct = distinct.filter(are_numbers(distinct))
    return to_numbers(distinct).cast(pl.Float64).drop_nulls()
