"""Turns sqlglot's tree into ours. Whatever is not named here is refused."""

import re
from collections.abc import Sequence
from typing import Any, NoReturn

from sqlglot import ErrorLevel, exp

from evenrank.data.sql.parser import CALL
from evenrank.data.sql.tree import FUNCTIONS, TIME_PARTS, Constant, Node
from evenrank.errors import InputError
from evenrank.limits import MAX_SQL_DEPTH, MAX_SQL_OPERATIONS, MAX_SQL_TEXT, check_limit

_OPERATORS: dict[type, str] = {
    **{exp.EQ: "=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="},
    **{exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.IntDiv: "//", exp.Mod: "%"},
    **{exp.DPipe: "||", exp.Like: "LIKE", exp.ILike: "ILIKE", exp.RegexpLike: "~"},
}
_SYNONYMS = {"CEILING": "CEIL", "POW": "POWER", "SUBSTRING": "SUBSTR", "IFNULL": "COALESCE"}
_TYPES = {
    **dict.fromkeys(["INT", "BIGINT"], "INTEGER"),
    **dict.fromkeys(["DOUBLE", "FLOAT", "DECIMAL"], "DOUBLE"),
    **dict.fromkeys(["TIMESTAMP", "TIMESTAMPNTZ", "DATETIME"], "TIMESTAMP"),
    **{"TEXT": "TEXT", "VARCHAR": "TEXT", "BOOLEAN": "BOOLEAN", "DATE": "DATE"},
}
_TESTS = exp.Predicate, exp.RegexpLike
_COMPARISONS = exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE
_NULL = Node("constant")


def translated(tree: Any) -> Node:
    """Our node for one of sqlglot's."""
    _check_grouping(tree)
    _check_not_date(tree)
    node = _operation(tree)
    return _node("NOT", node) if tree.args.get("negate") else node


def _operation(tree: Any) -> Node:
    if kind := _OPERATORS.get(type(tree)):
        return _node(kind, *_sides(tree))
    match tree:
        case exp.Paren():
            return translated(tree.this)
        case exp.Column() | exp.Dot():
            return Node("column", value=_checked_text(_name(tree)))
        case exp.Literal():
            return Node("constant", value=_constant(tree))
        case exp.Boolean():
            return Node("constant", value=tree.this)
        case exp.Null():
            return _NULL
        case exp.And() | exp.Or():
            return _chain(tree.key.upper(), [translated(part) for part in tree.flatten(False)])
        case exp.Not():
            return _node("NOT", translated(tree.this))
        case exp.Neg():
            return _negated(translated(tree.this))
        case exp.NEQ():
            return _node("NOT", _node("=", *_sides(tree)))
        case exp.NullSafeEQ():
            return _same(*_sides(tree))
        case exp.NullSafeNEQ():
            return _node("NOT", _same(*_sides(tree)))
        case exp.Is(expression=exp.Null()):
            return _node("IS NULL", translated(tree.this))
        case exp.Is(expression=exp.Boolean(this=truth)):
            value = translated(tree.this)
            return _node("IS TRUE", value if truth else _node("NOT", value))
        case exp.Between():
            value, low, high = (translated(tree.args[key]) for key in ("this", "low", "high"))
            return _node("AND", _node(">=", value, low), _node("<=", value, high))
        case exp.In() if tree.expressions:
            return _one_of(translated(tree.this), [translated(each) for each in tree.expressions])
        case exp.Case():
            return _case(tree)
        case exp.Cast():
            return _cast(tree)
        case exp.Extract() if tree.name.upper() in TIME_PARTS:
            return _node(tree.name.upper(), translated(tree.expression))
        case exp.BitwiseNot():
            _refuse(tree, "is no SQL for a negation; write NOT")
        case exp.Anonymous():
            return _call(tree.name.removeprefix(CALL), tree.expressions)
    _refuse(tree, "is not among the operations that an expression can have")


def _refuse(tree: Any, fault: str) -> NoReturn:
    sql = tree.sql(unsupported_level=ErrorLevel.IGNORE, normalize_functions=False)
    raise InputError(f"{sql.replace(CALL, '')[:80]} {fault}")


def _check_grouping(tree: Any) -> None:
    """Refuse `18 <= age < 40`, which SQL takes for `(18 <= age) < 40`, and so for true.

    Also refuse `a > b IS TRUE` and `a + b % 2` if this release of sqlglot has grouped them wrongly.
    """
    if isinstance(tree, _COMPARISONS) and isinstance(tree.this, _COMPARISONS):
        _refuse(tree, "is two comparisons; join them with AND")
    if isinstance(tree, _TESTS):
        right = tree.expression
        is_doubtful = isinstance(right.this if isinstance(right, exp.Not) else right, _TESTS)
    elif isinstance(tree, exp.Mod):
        is_doubtful = isinstance(tree.this, exp.Add | exp.Sub)
        is_doubtful |= type(tree.expression) in _OPERATORS
    else:
        return
    if is_doubtful:
        _refuse(tree, "needs brackets, to show what comes first")


def _check_not_date(tree: Any) -> None:
    """Refuse `2026-04-01`, which would be 2021."""
    is_chain = isinstance(tree, exp.Sub | exp.Div) and type(tree.this) is type(tree)
    parts = (tree.left.left, tree.left.right, tree.right) if is_chain else ()
    if parts and all(isinstance(part, exp.Literal) and part.is_int for part in parts):
        written = _OPERATORS[type(tree)].join(part.name for part in parts)
        if re.fullmatch(r"\d{4}\D\d\d?\D\d\d?|\d\d?\D\d\d?\D\d{4}", written):
            raise InputError(f"{written} is arithmetic; a date goes in quotes, as '2026-01-31'")


def _node(kind: str, *parts: Node, value: Constant = None) -> Node:
    depth = 1 + max(part.depth for part in parts)
    size = (len(parts) - 1 if kind in ("AND", "OR") else 1) + sum(part.size for part in parts)
    check_limit("levels in an expression", depth, MAX_SQL_DEPTH)
    check_limit("operations in an expression", size, MAX_SQL_OPERATIONS)
    return Node(kind, parts, value, depth, size)


def _sides(tree: Any) -> tuple[Node, Node]:
    return translated(tree.this), translated(tree.expression)


def _name(tree: Any) -> str:
    """A column's name, which has dots if it is a field's."""
    if isinstance(tree, exp.Identifier) and tree.name:
        return str(tree.name)
    if isinstance(tree, exp.Column):
        return ".".join(map(_name, tree.parts))
    if isinstance(tree, exp.Dot):
        return f"{_name(tree.this)}.{_name(tree.expression)}"
    _refuse(tree, "is no name of a column")


def _checked_text(text: str) -> str:
    check_limit("characters between quotes", len(text), MAX_SQL_TEXT)
    return text


def _constant(tree: exp.Literal) -> Constant:
    text = tree.name
    if tree.is_string:
        return _checked_text(text)
    try:
        is_exact = text.isdecimal() and len(text) <= 38  # The digits of a 128-bit integer.
        return int(text) if is_exact else float(text)
    except ValueError:
        _refuse(tree, "is no number")


def _negated(operand: Node) -> Node:
    if operand.kind == "constant" and isinstance(operand.value, int | float):
        return Node("constant", value=-operand.value)
    return _node("NEGATE", operand)


def _chain(kind: str, operands: Sequence[Node]) -> Node:
    """One AND or OR, however its operands were bracketed."""
    levels = (each.parts if each.kind == kind else [each] for each in operands)
    return _node(kind, *(part for level in levels for part in level))


def _same(left: Node, right: Node) -> Node:
    """IS NOT DISTINCT FROM."""
    are_null = _node("AND", _node("IS NULL", left), _node("IS NULL", right))
    return _node("OR", _node("IS TRUE", _node("=", left, right)), are_null)


def _one_of(value: Node, choices: Sequence[Node]) -> Node:
    """IN. Constants of one type make one operation, however many they are."""
    is_constant = all(choice.kind == "constant" for choice in choices)
    types = {type(choice.value) for choice in choices}
    if is_constant and (types == {str} or types <= {int, float}):
        return _node("IN", value, *choices)
    return _node("OR", *(_node("=", value, choice) for choice in choices))


def _case(tree: exp.Case) -> Node:
    subject = translated(tree.this) if tree.this else None
    parts = []
    for branch in tree.args["ifs"]:
        test = translated(branch.this)
        parts += [_node("=", subject, test) if subject else test, translated(branch.args["true"])]
    otherwise = tree.args.get("default")
    return _node("CASE", *parts, translated(otherwise) if otherwise else _NULL)


def _cast(tree: exp.Cast) -> Node:
    target = _TYPES.get(tree.to.this.name)
    if target is None:
        _refuse(tree, "needs the type INTEGER, DOUBLE, TEXT, BOOLEAN, DATE or TIMESTAMP")
    kind = "TRY_CAST" if isinstance(tree, exp.TryCast) else "CAST"
    return _node(kind, translated(tree.this), value=target)


def _call(name: str, given: Sequence[Any]) -> Node:
    name = _SYNONYMS.get(name, name)
    if name not in FUNCTIONS:
        raise InputError(
            f"there is no function {name[:60]}. An expression reads one row at a time, with "
            f"CASE, CAST, TRY_CAST, EXTRACT, {', '.join(sorted(FUNCTIONS))}"
        )
    arguments, (fewest, most) = [translated(each) for each in given], FUNCTIONS[name]
    if not fewest <= len(arguments) <= most:
        counts = fewest if fewest == most else f"{fewest} to {most}"
        raise InputError(f"the arguments of {name} number {counts}, not {len(arguments)}")
    if name == "NULLIF":
        return _node("CASE", _node("=", *arguments), _NULL, arguments[0])
    if name == "DATE":
        return _node("CAST", *arguments, value="DATE")
    return _node("CASE" if name == "IF" else name, *arguments)
