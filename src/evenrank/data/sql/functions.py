"""The functions of expressions, and the operators that need nothing but their arguments."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from evenrank.data.parsing.values import refuse_row
from evenrank.data.sql.cells import (
    are_dates,
    are_numbers,
    computed,
    holds_times,
    is_missing,
    only_where,
    operand,
    plain,
    to_text,
    to_truth,
)
from evenrank.data.sql.clocks import Clock, on_one_clock
from evenrank.data.sql.hints import sql_value
from evenrank.data.sql.operands import OPERATORS, as_numbers, combined, ranked_alike
from evenrank.data.sql.tree import TIME_PARTS, Node
from evenrank.errors import public_error
from evenrank.limits import MAX_SQL_TEXT, check_limit

# The functions of numbers, with their names in Polars.
_OF_NUMBERS = {name: name.lower() for name in ("ABS", "FLOOR", "CEIL", "SQRT", "LOG10", "EXP")}
_OF_NUMBERS |= {"LN": "log", "POWER": "pow"}
# The functions of one text, and how many of their further arguments are text too.
_OF_TEXT = {
    **dict.fromkeys(["LOWER", "UPPER", "TRIM", "LENGTH", "LEFT", "RIGHT", "SUBSTR"], 0),
    **{"REPLACE": 2, "SPLIT_PART": 1},
}
_MICROSECONDS_A_DAY = 86_400e6


def applied(node: Node, arguments: Sequence[pl.Series], timezone: str | None) -> pl.Series:
    """The values of a node, from those of its parts."""
    kind, first = node.kind, arguments[0]
    if kind == "NOT":
        return ~to_truth(first)
    if kind == "IS TRUE":
        return to_truth(first).fill_null(False)
    if kind in ("CAST", "TRY_CAST"):
        return _cast(first, str(node.value), timezone, is_lenient=kind == "TRY_CAST")
    if kind in TIME_PARTS:
        times = Clock.of(first, timezone).readings.cast(pl.Datetime("us"))
        part: pl.Series = getattr(times.dt, kind.lower())()
        return part.cast(pl.Int64)
    if kind in ("GREATEST", "LEAST"):
        extreme = pl.max_horizontal if kind == "GREATEST" else pl.min_horizontal
        return computed(extreme(map(operand, ranked_alike(arguments, timezone))), first.name)
    if kind in ("||", "CONCAT"):
        return _joined([to_text(values) for values in arguments], skips_nulls=kind == "CONCAT")
    if kind in _OF_TEXT:
        return _of_text(node, to_text(first))
    if kind in ("+", "-") and any(map(holds_times, arguments)):
        return _shifted(kind, first, arguments[1], timezone)
    return _of_numbers(node, [as_numbers(values) for values in arguments])


def _of_numbers(node: Node, numbers: Sequence[pl.Series]) -> pl.Series:
    """In floats, so that 7 / 2 is 3.5 and nothing wraps round. What is undefined is null."""
    kind, name = node.kind, numbers[0].name
    if kind == "NEGATE":
        return combined("*", numbers[0], pl.Series([-1]))
    if kind in ("%", "//") and all(values.dtype.is_integer() for values in numbers):
        # Polars rounds a quotient down, and SQL toward 0.
        dividend, divisor = map(operand, numbers)
        sign = dividend.sign() if kind == "%" else dividend.sign() * divisor.sign()
        return computed(sign * OPERATORS[kind](dividend.abs(), divisor.abs()), name)
    floats = [values.cast(pl.Float64) for values in numbers]
    if kind in ("/", "//", "%"):
        return _divided(kind, *floats)
    left, *others = map(operand, floats)
    if kind == "ROUND":
        digits = _whole_constant(node, 1) if others else 0
        scale = 10.0 ** max(min(digits, 15), -15)
        whole = computed((left * scale).round(mode="half_away_from_zero"), name)
        return _divided("/", whole, pl.Series([scale]))
    if kind in ("LN", "LOG10"):
        left = pl.when(left > 0).then(left)
    if kind in _OF_NUMBERS:
        result = getattr(left, _OF_NUMBERS[kind])(*others)
    else:
        result = OPERATORS[kind](left, others[0])
    return computed(result.fill_nan(None), name)


def _divided(symbol: str, left: pl.Series, right: pl.Series) -> pl.Series:
    """By NumPy, as Polars multiplies by a constant's reciprocal, so that 3 / 10 is not 0.3."""
    dividends, divisors = left.to_numpy(), right.to_numpy()
    with np.errstate(all="ignore"):
        result = np.fmod(dividends, divisors) if symbol == "%" else dividends / divisors
    if symbol == "//":
        result = np.trunc(result)
    return pl.Series(left.name, np.where(divisors == 0, np.nan, result), nan_to_null=True)


def _shifted(symbol: str, left: pl.Series, right: pl.Series, timezone: str | None) -> pl.Series:
    """A time plus or minus some days, or the days between two times."""
    if symbol == "+" and not holds_times(left):
        left, right = right, left
    if is_missing(right).all():  # Nothing tells whether the result would be a time or a number.
        return pl.Series(left.name, [None])
    if symbol == "-" and holds_times(right):
        times = on_one_clock([left, right], timezone)
        span = combined("-", *(_in_microseconds(each) for each in times)).cast(pl.Float64)
        return _divided("/", span, pl.Series([_MICROSECONDS_A_DAY]))
    days = as_numbers(right)
    if (is_far := days.cast(pl.Float64).abs() > 100_000).any():
        refuse_row(days, int(is_far.arg_true()[0]), "a time moves by 100,000 days at most")
    step = (operand(days) * _MICROSECONDS_A_DAY).cast(pl.Int64)
    start, offsets = Clock.of(left, None)
    micros = OPERATORS[symbol](operand(_in_microseconds(start)), step)
    moved = computed(micros.cast(pl.Datetime("us")), left.name)
    if start.dtype == pl.Date and (days % 1 == 0).all():
        return moved.dt.date()
    return Clock(moved, np.broadcast_to(offsets, len(moved))).written()


def _in_microseconds(times: pl.Series) -> pl.Series:
    return (times.cast(pl.Datetime("us")) if times.dtype == pl.Date else times).to_physical()


def _cast(values: pl.Series, target: str, timezone: str | None, *, is_lenient: bool) -> pl.Series:
    if target == "TEXT":
        return to_text(values)
    is_time = target in ("DATE", "TIMESTAMP")
    if is_lenient and values.dtype == pl.String:
        values = only_where(values, are_dates(values) if is_time else are_numbers(values))
    if target == "DATE":
        return Clock.of(values, timezone).readings.cast(pl.Date)
    if target == "TIMESTAMP":
        readings, offsets = Clock.of(values, None)
        return Clock(readings.cast(pl.Datetime("us")), offsets).written()
    if target == "BOOLEAN":
        flags = as_numbers(values)
        return to_truth(only_where(flags, (flags == 0) | (flags == 1)) if is_lenient else flags)
    return as_numbers(values).cast(
        pl.Float64 if target == "DOUBLE" else pl.Int64, strict=not is_lenient
    )


def matching(node: Node, text: pl.Series, symbol: str) -> pl.Series:
    """Whether each cell matches a node's pattern, by Polars' LIKE, ILIKE or ~."""
    pattern = sql_value(_text_constant(node, 1))
    return text.to_frame("cell").select(pl.sql_expr(f"cell {symbol} {pattern}")).to_series()


def _joined(texts: Sequence[pl.Series], *, skips_nulls: bool) -> pl.Series:
    _check_length(sum(_longest(text) for text in texts))
    joined = pl.concat_str(map(operand, texts), ignore_nulls=skips_nulls)
    return computed(joined, next((text.name for text in texts if len(text) > 1), "CONCAT"))


def _of_text(node: Node, text: pl.Series) -> pl.Series:
    """A function of one text and some constants, as Polars' SQL defines it."""
    texts = [_text_constant(node, at + 1) for at in range(_OF_TEXT[node.kind])]
    counts = [_whole_constant(node, at) for at in range(len(texts) + 1, len(node.parts))]
    if node.kind == "SUBSTR" and counts[0] < 1:  # Databases disagree on what that means.
        raise public_error("SUBSTR counts from 1; for the end of a text, use RIGHT")
    if node.kind == "REPLACE" and (growth := len(texts[1].encode()) - len(texts[0].encode())) > 0:
        added = text.str.count_matches(texts[0], literal=True).cast(pl.Int64) * growth
        _check_length(int((text.str.len_bytes() + added).fill_null(0).to_numpy().max(initial=0)))
    call = f"{node.kind}({', '.join(['cell', *map(sql_value, [*texts, *counts])])})"
    result = text.to_frame("cell").select(pl.sql_expr(call)).to_series().alias(text.name)
    return plain(result)


def _longest(text: pl.Series) -> int:
    return int(text.str.len_bytes().fill_null(0).to_numpy().max(initial=0))


def _check_length(n_bytes: int) -> None:
    check_limit("bytes in a text that an expression builds", n_bytes, MAX_SQL_TEXT)


def _text_constant(node: Node, at: int) -> str:
    part = node.parts[at]
    if part.kind != "constant" or not isinstance(part.value, str):
        raise public_error(f"argument {at + 1} of {node.kind} is some text in single quotes")
    return part.value


def _whole_constant(node: Node, at: int) -> int:
    part = node.parts[at]
    if part.kind != "constant" or type(part.value) is not int or abs(part.value) > MAX_SQL_TEXT:
        raise public_error(
            f"argument {at + 1} of {node.kind} is a whole number of at most {MAX_SQL_TEXT:,}"
        )
    return part.value
