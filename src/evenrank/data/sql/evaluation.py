"""Computes a parsed SQL expression over a frame, one Polars operation for each node.

Every row's value depends on that row alone, so a model gives a request what it gave in training.
"""

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial, reduce

import numpy as np
import polars as pl

from evenrank.data.columns import ID_NAMES, named_column, plain_name
from evenrank.data.parsing.values import refuse_row
from evenrank.data.roles import Roles
from evenrank.data.sql.cells import (
    are_dates,
    are_numbers,
    computed,
    folded,
    holds_times,
    is_missing,
    only_where,
    operand,
    plain,
    share_of_numbers,
    timezone,
    to_numbers,
    to_text,
    to_times,
    to_truth,
)
from evenrank.data.sql.hints import sql_name, sql_value
from evenrank.data.sql.syntax import ARITHMETIC, ORDERINGS, TIME_PARTS, Node
from evenrank.errors import InputError, UnusedValueWarning, listing, note, public_error
from evenrank.limits import MAX_SQL_TEXT, check_limit

_OPERATORS = {
    **{"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    **{"//": operator.floordiv, "%": operator.mod, "AND": operator.and_, "OR": operator.or_},
}
# The functions of numbers, with their names in Polars.
_OF_NUMBERS = {name: name.lower() for name in ("ABS", "FLOOR", "CEIL", "SQRT", "LOG10", "EXP")}
_OF_NUMBERS |= {"LN": "log", "POWER": "pow"}
# The functions of one text, and how many of their further arguments are text too.
_OF_TEXT = {
    **dict.fromkeys(["LOWER", "UPPER", "TRIM", "LENGTH", "LEFT", "RIGHT", "SUBSTR"], 0),
    **{"REPLACE": 2, "SPLIT_PART": 1},
}
_MICROSECONDS_A_DAY = 86_400e6
_ALL = pl.Series([True])


def evaluate(
    tree: Node, frame: pl.DataFrame, roles: Roles, *, is_sample: bool = False
) -> pl.Series:
    """An expression's value for each row of a frame.

    Args:
        tree: The expression.
        frame: It has all of `tree.columns`, in some spelling.
        roles: Gives the time zone, and the columns of ids, whose text is compared exactly.
        is_sample: Whether the rows are only some, such as a request, so that a value which they
            lack is no sign of a mistake.
    """
    with _evaluating(roles):
        values = _Evaluator(tree, frame, roles, is_sample).value(tree, _ALL)
    return _for_each_row(values.cast(pl.String) if values.dtype == pl.Null else values, frame)


def evaluate_condition(
    parts: Sequence[Node],
    frame: pl.DataFrame,
    roles: Roles,
    *,
    is_sample: bool = False,
) -> list[pl.Series]:
    """As `evaluate`, for the parts of an AND: whether each is true, false or null for each row."""
    tree = Node("AND", tuple(parts))
    with _evaluating(roles):
        truths = _Evaluator(tree, frame, roles, is_sample).truths(tree, _ALL)
    return [_for_each_row(truth, frame) for truth in truths]


@contextmanager
def _evaluating(roles: Roles) -> Iterator[None]:
    """Set the time zone for the block, and turn Polars' errors into refusals."""
    token = timezone.set(roles.timezone)
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise InputError(str(error).partition("\n")[0]) from None
    finally:
        timezone.reset(token)


def _for_each_row(values: pl.Series, frame: pl.DataFrame) -> pl.Series:
    return values if len(values) == frame.height else values.new_from_index(0, frame.height)


class _Evaluator:
    """Each method gives a node's values: one for each row, or a single one for all.

    `rows` marks the rows whose value matters. Others may hold what cannot be converted, as in
    `age <> 'unknown' AND age >= 40`.
    """

    def __init__(self, tree: Node, frame: pl.DataFrame, roles: Roles, is_sample: bool) -> None:
        self._frame, self._is_sample = frame, is_sample
        self._ids = ID_NAMES | {*map(plain_name, roles.ids)}
        self._columns: dict[str, pl.Series] = {}
        self._measured = {
            named_column(frame, str(part.value))
            for node in tree.walk()
            if node.kind in (*ORDERINGS, *ARITHMETIC) or any(map(_is_number, node.parts))
            for part in node.parts
            if part.kind == "column"
        }

    def value(self, node: Node, rows: pl.Series) -> pl.Series:
        kind = node.kind
        if kind == "column":
            name = named_column(self._frame, str(node.value))
            if name not in self._columns:
                self._columns[name] = plain(self._frame[name])
            return self._columns[name]
        if kind == "constant":
            return _constants([node])
        if kind in ("AND", "OR"):
            return reduce(partial(_compared, kind), self.truths(node, rows))
        if kind == "CASE":
            return self._case(node.parts, rows)
        first = self.value(node.parts[0], rows)
        if kind == "IN":
            return self._is_among(node.parts[0], first, _constants(node.parts[1:]), rows)
        others = [self.value(part, rows) for part in node.parts[1:]]
        if kind == "=":
            return self._equal(node, first, others[0], rows)
        if kind in ORDERINGS:
            return _compared(kind, *_comparable([first, *others], rows, is_ordered=True))
        if kind == "IS NULL":
            return self._is_null(first)
        if kind == "COALESCE":
            stated = [only_where(each, ~self._is_null(each)) for each in (first, *others)]
            return computed(pl.coalesce(map(operand, _alike(stated))), first.name)
        return _applied(node, [_within(values, rows) for values in (first, *others)])

    def truths(self, node: Node, rows: pl.Series) -> list[pl.Series]:
        """The operands of AND or OR. A row that one of them settles does not matter to the next."""
        truths = []
        for part in node.parts:
            truths.append(to_truth(_within(self.value(part, rows), rows)))
            rows = rows & truths[-1].ne_missing(node.kind == "OR")
        return truths

    def _case(self, parts: Sequence[Node], rows: pl.Series) -> pl.Series:
        conditions, results = [], []
        for condition, result in zip(parts[:-1:2], parts[1::2], strict=True):
            holds = to_truth(_within(self.value(condition, rows), rows)).fill_null(False)
            conditions.append(rows & holds)
            results.append(_within(self.value(result, rows & holds), rows & holds))
            rows = rows & ~holds
        *results, chosen = _alike([*results, _within(self.value(parts[-1], rows), rows)])
        name = next((each.name for each in (chosen, *results) if len(each) > 1), "CASE")
        for holds, values in zip(conditions, results, strict=True):
            choice = pl.when(operand(holds)).then(operand(values)).otherwise(operand(chosen))
            chosen = computed(choice, name)
        return chosen

    def _is_null(self, values: pl.Series) -> pl.Series:
        """Among numbers or dates, a word such as NA is null too. Among names it is a name."""
        missing = is_missing(values)
        if missing.sum() == values.null_count():
            return missing
        is_measure = values.name in self._measured or share_of_numbers(values) > 0.5
        return missing if is_measure or holds_times(values) else values.is_null()

    def _equal(self, node: Node, left: pl.Series, right: pl.Series, rows: pl.Series) -> pl.Series:
        first, second = node.parts
        if second.kind == "constant":
            return self._is_among(first, left, right, rows)
        if first.kind == "constant":
            return self._is_among(second, right, left, rows)
        if second.kind == "column" and left.dtype == pl.String:
            _refuse_value_as_name(left, str(second.value))
        if self._holds_ids(left) or self._holds_ids(right):
            return _compared("=", to_text(left), to_text(right))
        return _compared("=", *_comparable([left, right], rows, is_ordered=False))

    def _holds_ids(self, values: pl.Series) -> bool:
        return plain_name(values.name) in self._ids

    def _is_among(
        self, node: Node, values: pl.Series, constants: pl.Series, rows: pl.Series
    ) -> pl.Series:
        if constants.dtype == pl.Null:
            raise InputError("nothing equals NULL; write IS NULL or IS NOT NULL")
        if node.kind == "constant" and isinstance(node.value, str):
            raise InputError(
                f"{sql_value(node.value)} is text; a column's name goes in double quotes"
            )
        if values.dtype == constants.dtype == pl.String and not (
            holds_times(constants) and holds_times(values)
        ):
            return self._is_among_texts(values, constants, is_column=node.kind == "column")
        if (
            constants.dtype == pl.String
            and values.dtype.is_numeric()
            and not holds_times(constants)
        ):
            # A column may be numbers in a frame, and have a word such as 'unknown' in a file.
            is_number = are_numbers(constants)
            self._note_unmatched(values, constants.filter(~is_number))
            constants = to_numbers(constants.filter(is_number))
        values, constants = _comparable([values, constants], rows, is_ordered=False)
        return values.is_in(constants.implode())

    def _is_among_texts(
        self, text: pl.Series, constants: pl.Series, *, is_column: bool
    ) -> pl.Series:
        cells = text.unique().drop_nulls()
        keys, wanted = folded(cells), folded(constants)
        if self._holds_ids(text) and is_column:
            matches, is_used = cells.is_in(constants.implode()), constants.is_in(cells.implode())
        else:
            matches, is_used = keys.is_in(wanted.implode()), wanted.is_in(keys.implode())
        if not self._is_sample:
            unused = constants.filter(~is_used)
            _refuse_other_spellings(cells, keys, unused)
            self._note_unmatched(text, unused)
            if len(variants := cells.filter(matches & ~cells.is_in(constants.implode()))):
                note(f"in column {text.name!r}, this also matched {listing(variants.sort())}")
        return text.is_in(cells.filter(matches).implode())

    def _note_unmatched(self, values: pl.Series, constants: pl.Series) -> None:
        if len(constants) and not self._is_sample:
            held = listing(to_text(values.drop_nulls().unique(maintain_order=True).head(9)), 8)
            note(
                f"no cell of column {values.name!r} is {listing(constants)}; it has {held}",
                UnusedValueWarning,
            )


def _is_number(node: Node) -> bool:
    return node.kind == "constant" and isinstance(node.value, int | float)


def _constants(nodes: Sequence[Node]) -> pl.Series:
    """Constants of one type, named as the first is typed."""
    values = [node.value for node in nodes]
    kind: type[pl.DataType] | None = None
    if any(isinstance(value, float) for value in values):
        kind = pl.Float64
    elif any(isinstance(value, int) and abs(value) >= 2**63 for value in values):
        kind = pl.Int128
    return pl.Series(sql_value(values[0]), values, kind)


def _within(values: pl.Series, rows: pl.Series) -> pl.Series:
    """Text with null in the rows that do not matter. Other types convert without fail."""
    if values.dtype != pl.String or rows.all() or len(values) != len(rows):
        return values
    return only_where(values, rows)


def _compared(symbol: str, left: pl.Series, right: pl.Series) -> pl.Series:
    return computed(_OPERATORS[symbol](operand(left), operand(right)), left.name)


def _comparable(
    columns: Sequence[pl.Series], rows: pl.Series, *, is_ordered: bool
) -> list[pl.Series]:
    """The columns in one type: times if one holds them, else numbers, else folded text.

    Text is put in order as text only if no cell is a number, so a stray word is refused.
    """
    columns = [_within(values, rows) for values in columns]
    if any(map(holds_times, columns)):
        times = [to_times(values) for values in columns]
        # Beside a date, a time counts as its day: 31 January at noon is not after '2026-01-31'.
        is_by_day = any(values.dtype == pl.Date for values in times)
        return [values.dt.date() if is_by_day else values for values in times]
    if all(values.dtype in (pl.String, pl.Null) for values in columns):
        shares = [share_of_numbers(values) for values in columns]
        if not (max(shares) > 0 if is_ordered else min(shares) == 1):
            return [folded(to_text(values)) for values in columns]
    numbers = [_as_numbers(values) for values in columns]
    kind = pl.Float64 if any(values.dtype.is_float() for values in numbers) else pl.Int128
    is_alike = len({values.dtype for values in numbers}) == 1
    return numbers if is_alike else [values.cast(kind) for values in numbers]


def _as_numbers(values: pl.Series) -> pl.Series:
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
        if share_of_numbers(values) > 0:
            advice = f"TRY_CAST({sql_name(values.name)} AS DOUBLE) takes words for blanks"
        raise InputError(f"{error}. {advice}", public=error.public) from None


def _alike(results: Sequence[pl.Series]) -> list[pl.Series]:
    """The results of a CASE or a COALESCE in one type, which is text if no other fits them all."""
    kinds = {values.dtype for values in results} - {pl.Null}
    if len(kinds) <= 1:
        kind = next(iter(kinds), pl.Null)
        return [values.cast(kind) for values in results]
    is_worded = any(each.dtype == pl.String and each.name.startswith("'") for each in results)
    with suppress(InputError):
        if any(kind.is_temporal() for kind in kinds):
            return [to_times(values).cast(pl.Datetime("us")) for values in results]
        if not is_worded:
            return _comparable(results, _ALL, is_ordered=True)
    return [to_text(values) for values in results]


def _refuse_value_as_name(text: pl.Series, name: str) -> None:
    """Refuse `stage = "Hired"` in a table that has both such a stage and such a column."""
    if folded(text.unique()).is_in(folded(pl.Series([name])).implode()).any():
        raise InputError(
            f"{name!r} is both a column and a value of column {text.name!r}. Write "
            f"{sql_value(name)} for the value, or TRIM({sql_name(name)}) for the column"
        )


def _refuse_other_spellings(cells: pl.Series, keys: pl.Series, unused: pl.Series) -> None:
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


def _applied(node: Node, arguments: Sequence[pl.Series]) -> pl.Series:
    """The values of a function, or of an operator that needs nothing but its arguments."""
    kind, first = node.kind, arguments[0]
    if kind == "NOT":
        return ~to_truth(first)
    if kind == "IS TRUE":
        return to_truth(first).fill_null(False)
    if kind in ("CAST", "TRY_CAST"):
        return _cast(first, str(node.value), is_lenient=kind == "TRY_CAST")
    if kind in TIME_PARTS:
        times = to_times(first).cast(pl.Datetime("us"))
        part: pl.Series = getattr(times.dt, kind.lower())()
        return part.cast(pl.Int64)
    if kind in ("GREATEST", "LEAST"):
        extreme = pl.max_horizontal if kind == "GREATEST" else pl.min_horizontal
        comparable = _comparable(arguments, _ALL, is_ordered=True)
        return computed(extreme(map(operand, comparable)), first.name)
    if kind in ("LIKE", "~"):
        return _matching(node, to_text(first))
    if kind in ("||", "CONCAT"):
        return _joined([to_text(values) for values in arguments], skips_nulls=kind == "CONCAT")
    if kind in _OF_TEXT:
        return _of_text(node, to_text(first))
    if kind in ("+", "-") and any(map(holds_times, arguments)):
        return _shifted(kind, *arguments)
    return _of_numbers(node, [_as_numbers(values) for values in arguments])


def _of_numbers(node: Node, numbers: Sequence[pl.Series]) -> pl.Series:
    """In floats, so that 7 / 2 is 3.5 and nothing wraps round. What is undefined is null."""
    kind, name = node.kind, numbers[0].name
    if kind == "NEGATE":
        return -(numbers[0] if numbers[0].dtype.is_float() else numbers[0].cast(pl.Int128))
    if kind in ("%", "//") and all(values.dtype.is_integer() for values in numbers):
        return _compared(kind, numbers[0], numbers[1])
    floats = [values.cast(pl.Float64) for values in numbers]
    if kind in ("/", "//", "%"):
        return _divided(kind, *floats)
    left, *others = map(operand, floats)
    if kind == "ROUND":
        digits = _whole_constant(node, 1) if others else 0
        scale = 10.0 ** max(min(digits, 15), -15)
        whole = computed((left * scale).round(mode="half_away_from_zero"), name)
        return _divided("/", whole, pl.Series([scale]))
    if kind in _OF_NUMBERS:
        result = getattr(left, _OF_NUMBERS[kind])(*others)
    else:
        result = _OPERATORS[kind](left, others[0])
    return computed(result.fill_nan(None), name)


def _divided(symbol: str, left: pl.Series, right: pl.Series) -> pl.Series:
    """By NumPy, as Polars multiplies by a constant's reciprocal, so that 3 / 10 is not 0.3."""
    divisors = right.to_numpy()
    with np.errstate(all="ignore"):
        result = _OPERATORS[symbol](left.to_numpy(), divisors)
    return pl.Series(left.name, np.where(divisors == 0, np.nan, result), nan_to_null=True)


def _shifted(symbol: str, left: pl.Series, right: pl.Series) -> pl.Series:
    """A time plus or minus some days, or the days between two times."""
    start = to_times(left)
    micros = operand(start.cast(pl.Datetime("us")).to_physical())
    if symbol == "-" and holds_times(right):
        other = operand(to_times(right).cast(pl.Datetime("us")).to_physical())
        span = computed((micros - other).cast(pl.Float64), left.name)
        return _divided("/", span, pl.Series([_MICROSECONDS_A_DAY]))
    days = _as_numbers(right)
    if (is_far := days.cast(pl.Float64).abs() > 100_000).any():
        refuse_row(days, int(is_far.arg_true()[0]), "a time moves by 100,000 days at most")
    step = (operand(days) * _MICROSECONDS_A_DAY).cast(pl.Int64)
    moved = computed(_OPERATORS[symbol](micros, step).cast(pl.Datetime("us")), left.name)
    return moved.dt.date() if start.dtype == pl.Date and days.dtype.is_integer() else moved


def _cast(values: pl.Series, target: str, *, is_lenient: bool) -> pl.Series:
    if target == "TEXT":
        return to_text(values)
    is_time = target in ("DATE", "TIMESTAMP")
    if is_lenient and values.dtype == pl.String:
        values = only_where(values, are_dates(values) if is_time else are_numbers(values))
    if is_time:
        return to_times(values).cast(pl.Date if target == "DATE" else pl.Datetime("us"))
    if target == "BOOLEAN":
        return to_truth(values)
    return _as_numbers(values).cast(
        pl.Float64 if target == "DOUBLE" else pl.Int64, strict=not is_lenient
    )


def _matching(node: Node, text: pl.Series) -> pl.Series:
    """LIKE, which ignores case as = does, or a regular expression, which does not."""
    pattern = sql_value(_text_constant(node, 1))
    symbol = "ILIKE" if node.kind == "LIKE" else "~"
    return text.to_frame("cell").select(pl.sql_expr(f"cell {symbol} {pattern}")).to_series()


def _joined(texts: Sequence[pl.Series], *, skips_nulls: bool) -> pl.Series:
    _check_length(sum(_longest(text) for text in texts))
    joined = pl.concat_str(map(operand, texts), ignore_nulls=skips_nulls)
    return computed(joined, next((text.name for text in texts if len(text) > 1), "CONCAT"))


def _of_text(node: Node, text: pl.Series) -> pl.Series:
    """A function of one text and some constants, as Polars' SQL defines it."""
    texts = [_text_constant(node, at + 1) for at in range(_OF_TEXT[node.kind])]
    counts = [_whole_constant(node, at) for at in range(len(texts) + 1, len(node.parts))]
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
