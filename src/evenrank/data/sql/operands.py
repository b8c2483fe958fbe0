"""Brings the operands of an operator to one type, and combines them."""

import operator
from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from evenrank.data.parsing.values import refuse_row
from evenrank.data.sql.cells import (
    are_numbers,
    computed,
    folded,
    holds_times,
    is_missing,
    only_where,
    operand,
    share_of_numbers,
    to_numbers,
    to_text,
)
from evenrank.data.sql.clocks import on_one_clock
from evenrank.data.sql.hints import sql_name
from evenrank.errors import InputError

OPERATORS = {
    **{"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    **{"//": operator.floordiv, "%": operator.mod, "AND": operator.and_, "OR": operator.or_},
}


def combined(symbol: str, left: pl.Series, right: pl.Series) -> pl.Series:
    """An operator's values, for operands that are already of one type."""
    return computed(OPERATORS[symbol](operand(left), operand(right)), left.name)


def comparable(
    columns: Sequence[pl.Series], timezone: str | None, *, is_ordered: bool
) -> list[pl.Series]:
    """The columns in one type: times if one holds them, else numbers, else folded text.

    Text is put in order as text only if no cell is a number, so a stray word is refused.
    """
    if any(map(holds_times, columns)):
        times = on_one_clock(columns, timezone)
        # Beside a date, a time counts as its day: 31 January at noon is not after '2026-01-31'.
        is_by_day = any(values.dtype == pl.Date for values in times)
        return [values.dt.date() if is_by_day else values for values in times]
    if all(values.dtype in (pl.String, pl.Null) for values in columns):
        shares = [share_of_numbers(values) for values in columns]
        if not is_ordered and min(shares) < 1:
            return [folded(to_text(values)) for values in columns]
        if max(shares) == 0 and not all(is_missing(values).all() for values in columns):
            return [_in_order_as_text(to_text(values)) for values in columns]
    return _in_one_type([as_numbers(values) for values in columns])


def equal(left: pl.Series, right: pl.Series, timezone: str | None) -> pl.Series:
    """Whether the cells are equal. Two numbers are compared as such, even among words."""
    sides = comparable([left, right], timezone, is_ordered=False)
    as_read = combined("=", *sides)
    if sides[0].dtype != pl.String:
        return as_read
    numbers = [to_numbers(only_where(text, are_numbers(text))) for text in sides]
    by_value = combined("=", *_in_one_type(numbers))
    return computed(pl.coalesce(operand(by_value), operand(as_read)), left.name)


def ranked_alike(columns: Sequence[pl.Series], timezone: str | None) -> list[pl.Series]:
    """The columns as times if one holds them, with no hour lost, and else as numbers."""
    if not any(map(holds_times, columns)):
        return _in_one_type([as_numbers(values) for values in columns])
    times = on_one_clock(columns, timezone)
    if len({values.dtype for values in times}) == 1:
        return times
    return [values.cast(pl.Datetime("us")) for values in times]


def alike(results: Sequence[pl.Series], timezone: str | None) -> list[pl.Series]:
    """The results of a CASE or a COALESCE in one type, which is text if no other fits them all."""
    kinds = {values.dtype for values in results} - {pl.Null}
    if len(kinds) <= 1:
        kind = next(iter(kinds), pl.Null)
        return [values.cast(kind) for values in results]
    is_worded = any(each.dtype == pl.String and each.name.startswith("'") for each in results)
    # Only text can hold times of several zones.
    is_zoned = any(getattr(kind, "time_zone", None) for kind in kinds)
    if not is_zoned and (not is_worded or any(kind.is_temporal() for kind in kinds)):
        with suppress(InputError):
            return ranked_alike(results, timezone)
    return [to_text(values) for values in results]


def as_numbers(values: pl.Series) -> pl.Series:
    """As `to_numbers`, with advice on how to mend the expression."""
    try:
        return to_numbers(values)
    except InputError as error:
        if values.dtype != pl.String:
            raise
        advice = "To compare it as text, put the other side in single quotes"
        if values.name.startswith("'"):
            raise InputError(
                f"{values.name} is no number; a column's name goes in double quotes"
            ) from None
        name, cells = sql_name(values.name), values.unique()
        words = cells.filter(~are_numbers(cells) & ~is_missing(cells))
        if words.is_empty():
            advice = f"REPLACE({name}, ',', '') takes its commas for marks of thousands"
            if not cells.str.contains(",", literal=True).any():
                advice = f"REPLACE({name}, '.', '') takes its points for marks of thousands"
        elif words.str.contains(r"\d").any():  # Bands such as 25-34 are no blanks.
            advice = f"To pick among such values, list them as text, as in {name} IN ('a', 'b')"
        elif share_of_numbers(values) > 0:
            advice = f"TRY_CAST({name} AS DOUBLE) takes words for blanks"
        raise InputError(f"{error}. {advice}", public=error.public) from None


def _in_order_as_text(text: pl.Series) -> pl.Series:
    """Folded text. Times of day that would sort wrongly, as 9:30 does after 10:00, are refused."""
    keys = folded(text)
    if (is_clock := keys.str.contains(r"^\d:\d\d|:\d\d ?[ap]\.?m$")).any():
        why = "times of day are put in order as text, so they need the form 09:30 or 21:30"
        refuse_row(text, int(is_clock.arg_true()[0]), why, is_public=True)
    return keys


def _in_one_type(numbers: list[pl.Series]) -> list[pl.Series]:
    if len({values.dtype for values in numbers}) == 1:
        return numbers
    kind = pl.Float64 if any(values.dtype.is_float() for values in numbers) else pl.Int128
    return [values.cast(kind) for values in numbers]
