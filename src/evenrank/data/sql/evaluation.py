"""Computes a parsed SQL expression over a frame, one Polars operation for each node.

No operation mixes rows, so a model gives a request what it gave in training. Only the reading of a
column of text looks at all its cells, as it does for any role.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce

import polars as pl

from evenrank.data.columns import ID_NAMES, named_column, plain_name
from evenrank.data.parsing.values import refuse_row
from evenrank.data.roles import Roles
from evenrank.data.sql.cells import (
    are_numbers,
    computed,
    folded,
    holds_times,
    is_missing,
    only_where,
    operand,
    plain,
    share_of_numbers,
    to_numbers,
    to_text,
    to_truth,
)
from evenrank.data.sql.doubts import (
    as_people,
    check_pattern,
    note_unmatched,
    refuse_other_spellings,
    refuse_other_units,
    refuse_value_as_name,
)
from evenrank.data.sql.functions import applied, matching
from evenrank.data.sql.hints import sql_name, sql_value
from evenrank.data.sql.operands import alike, combined, comparable, equal
from evenrank.data.sql.tree import ARITHMETIC, ORDERINGS, Node
from evenrank.errors import InputError, listing, note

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
    with _refusing():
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
    with _refusing():
        truths = _Evaluator(tree, frame, roles, is_sample).truths(tree, _ALL)
    return [_for_each_row(truth, frame) for truth in truths]


@contextmanager
def _refusing() -> Iterator[None]:
    """Turn Polars' errors into refusals."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise InputError(str(error).partition("\n")[0]) from None


def _for_each_row(values: pl.Series, frame: pl.DataFrame) -> pl.Series:
    return values if len(values) == frame.height else values.new_from_index(0, frame.height)


class _Evaluator:
    """Each method gives a node's values: one for each row, or a single one for all.

    `rows` marks the rows whose value matters. Others may hold what cannot be converted, as in
    `age <> 'unknown' AND age >= 40`.
    """

    def __init__(self, tree: Node, frame: pl.DataFrame, roles: Roles, is_sample: bool) -> None:
        self._frame, self._is_sample, self._zone = frame, is_sample, roles.timezone
        self._roles = roles
        self._ids = ID_NAMES | {*map(plain_name, roles.ids)}
        self._columns: dict[str, pl.Series] = {}
        self._measured: set[str] = set()
        self._worded: set[str] = set()
        for node in tree.walk():
            names = [named_column(frame, str(n.value)) for n in node.parts if n.kind == "column"]
            constants = {type(part.value) for part in node.parts if part.kind == "constant"}
            if node.kind in (*ORDERINGS, *ARITHMETIC) or constants & {int, float, bool}:
                self._measured.update(names)
            elif str in constants:
                self._worded.update(names)

    def value(self, node: Node, rows: pl.Series) -> pl.Series:
        kind = node.kind
        if kind == "column":
            return self._column(str(node.value))
        if kind == "constant":
            return _constants([node])
        if kind in ("AND", "OR"):
            return reduce(partial(combined, kind), self.truths(node, rows))
        if kind == "CASE":
            return self._case(node.parts, rows)
        if kind == "IS NULL" and node.parts[0].kind == "column":
            column = self._frame[named_column(self._frame, str(node.parts[0].value))]
            if column.dtype.is_nested():  # Nothing else can be asked of a record or a list.
                return column.is_null()
        if kind in ("=", "IN", *ORDERINGS):
            self._check_units(node)
        first = self.value(node.parts[0], rows)
        if kind in ("LIKE", "ILIKE", "~"):
            return self._matching(node, to_text(first))
        if kind == "IN":
            return self._is_among(node.parts[0], first, _constants(node.parts[1:]), rows)
        others = [self.value(part, rows) for part in node.parts[1:]]
        if kind == "=":
            return self._equal(node, first, others[0], rows)
        if kind in ORDERINGS:
            sides = [_within(values, rows) for values in (first, *others)]
            return combined(kind, *comparable(sides, self._zone, is_ordered=True))
        if kind == "IS NULL":
            return self._is_null(first)
        if kind == "COALESCE":
            stated = [only_where(each, ~self._is_null(each)) for each in (first, *others)]
            return computed(pl.coalesce(map(operand, alike(stated, self._zone))), first.name)
        arguments = [_within(values, rows) for values in (first, *others)]
        if kind in ARITHMETIC:
            arguments = list(map(self._in_arithmetic, node.parts, arguments))
        return applied(node, arguments, self._zone)

    def truths(self, node: Node, rows: pl.Series) -> list[pl.Series]:
        """The operands of AND or OR. A row that one of them settles does not matter to the next."""
        truths = []
        for part in node.parts:
            truths.append(to_truth(_within(self.value(part, rows), rows)))
            rows = rows & truths[-1].ne_missing(node.kind == "OR")
        return truths

    def _column(self, typed: str) -> pl.Series:
        name = named_column(self._frame, typed)
        if name not in self._columns:
            self._columns[name] = plain(self._frame[name])
        return self._columns[name]

    def _in_arithmetic(self, node: Node, values: pl.Series) -> pl.Series:
        is_text = node.kind == "column" and values.dtype == pl.String
        return as_people(self._frame, values, self._roles) if is_text else values

    def _check_units(self, comparison: Node) -> None:
        """Check the constants that a column is compared with, even through a CAST or a COALESCE."""
        constants = [part for part in comparison.parts if part.kind == "constant"]
        for part in comparison.parts if constants else ():
            inner = part.parts[0] if part.kind in ("CAST", "TRY_CAST", "COALESCE") else part
            if inner.kind == "column":
                column = self._column(str(inner.value))
                refuse_other_units(column, _constants(constants), is_sample=self._is_sample)

    def _matching(self, node: Node, text: pl.Series) -> pl.Series:
        """LIKE ignores case, as = does. A regular expression does not."""
        matches = matching(node, text, "~" if node.kind == "~" else "ILIKE")
        if not self._is_sample:
            check_pattern(text, str(node.parts[1].value), matches, matching(node, text, node.kind))
        return matches

    def _case(self, parts: Sequence[Node], rows: pl.Series) -> pl.Series:
        conditions, results = [], []
        for condition, result in zip(parts[:-1:2], parts[1::2], strict=True):
            holds = to_truth(_within(self.value(condition, rows), rows)).fill_null(False)
            conditions.append(rows & holds)
            results.append(_within(self.value(result, rows & holds), rows & holds))
            rows = rows & ~holds
        results.append(_within(self.value(parts[-1], rows), rows))
        *results, chosen = alike(results, self._zone)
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
        if values.name in self._measured or share_of_numbers(values) > 0.5 or holds_times(values):
            return missing
        if missing.all() and values.name in self._columns.keys() - self._worded:
            name = sql_name(values.name)
            why = (
                "with no other value beside it, that could be a name or a blank. For a blank, send "
                f"null or read TRY_CAST({name} AS DOUBLE); for a name, test {name} = ''"
            )
            refuse_row(values, int(values.is_not_null().arg_true()[0]), why, is_public=True)
        return values.is_null()

    def _equal(self, node: Node, left: pl.Series, right: pl.Series, rows: pl.Series) -> pl.Series:
        first, second = node.parts
        if second.kind == "constant":
            return self._is_among(first, left, right, rows)
        if first.kind == "constant":
            return self._is_among(second, right, left, rows)
        if second.kind == "column" and left.dtype == pl.String:
            refuse_value_as_name(left, str(second.value))
        if self._holds_ids(left) or self._holds_ids(right):
            return combined("=", to_text(left), to_text(right))
        return equal(_within(left, rows), _within(right, rows), self._zone)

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
        if constants.dtype == pl.String and (is_blank := constants.str.strip_chars() == "").any():
            # A blank cell has been read as null, and `status = ''` is plainly about those.
            is_stated = self._is_among(node, values, constants.filter(~is_blank), rows)
            return is_stated | plain(values).is_null()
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
        values, constants = comparable(
            [_within(values, rows), constants], self._zone, is_ordered=False
        )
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
            refuse_other_spellings(cells, keys, unused)
            self._note_unmatched(text, unused)
            if len(variants := cells.filter(matches & ~cells.is_in(constants.implode()))):
                note(f"in column {text.name!r}, this also matched {listing(variants.sort())}")
        return text.is_in(cells.filter(matches).implode())

    def _note_unmatched(self, values: pl.Series, constants: pl.Series) -> None:
        if len(constants) and not self._is_sample:
            note_unmatched(values, listing(constants))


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
