"""Parses one SQL expression into a tree. Imports nothing heavy.

Polars' own parser is not used, for two reasons. It accepts subqueries, which can read files. And
it gives no tree, while a column of text has to be converted according to what it is compared with.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, NoReturn

from evenrank.errors import InputError, option
from evenrank.limits import (
    MAX_SQL_CHARACTERS,
    MAX_SQL_DEPTH,
    MAX_SQL_OPERATIONS,
    MAX_SQL_TEXT,
    check_limit,
)

KEYWORDS = frozenset(
    {"AND", "OR", "NOT", "IS", "IN", "BETWEEN", "LIKE", "ILIKE", "NULL", "TRUE", "FALSE", "AS"}
    | {"CASE", "WHEN", "THEN", "ELSE", "END", "DISTINCT", "FROM", "SELECT", "OVER"}
)
TIME_PARTS = "YEAR", "QUARTER", "MONTH", "DAY", "HOUR"
ORDERINGS = "<", "<=", ">", ">="
ARITHMETIC = "+", "-", "*", "/", "//", "%"
# The fewest and the most arguments of each function.
FUNCTIONS = {
    **dict.fromkeys(["ABS", "FLOOR", "CEIL", "SQRT", "LN", "LOG10", "EXP"], (1, 1)),
    **dict.fromkeys(["LOWER", "UPPER", "TRIM", "LENGTH", "DATE", *TIME_PARTS], (1, 1)),
    **dict.fromkeys(["POWER", "LEFT", "RIGHT", "NULLIF"], (2, 2)),
    **dict.fromkeys(["REPLACE", "SPLIT_PART", "IF"], (3, 3)),
    **dict.fromkeys(["COALESCE", "CONCAT", "GREATEST", "LEAST"], (1, 50)),
    "ROUND": (1, 2),
    "SUBSTR": (2, 3),
}
_SYNONYMS = {
    **{"CEILING": "CEIL", "POW": "POWER", "SUBSTRING": "SUBSTR", "IFNULL": "COALESCE"},
    **{"==": "=", "!=": "<>", "ILIKE": "LIKE"},
}
_TYPES = {
    **dict.fromkeys(["INT", "INTEGER", "BIGINT"], "INTEGER"),
    **dict.fromkeys(["DOUBLE", "FLOAT", "REAL", "NUMERIC"], "DOUBLE"),
    **dict.fromkeys(["TEXT", "VARCHAR", "STRING"], "TEXT"),
    **{"BOOLEAN": "BOOLEAN", "DATE": "DATE", "TIMESTAMP": "TIMESTAMP"},
}
# How tightly each operator binds.
_NOT, _COMPARISON, _SIGN = 3, 4, 8
_BINDING = {
    **{"OR": 1, "AND": 2, "||": 5, "+": 6, "-": 6, "*": 7, "/": 7, "//": 7, "%": 7, "::": 9},
    **dict.fromkeys(["=", "<>", *ORDERINGS, "~", "IS", "IN", "BETWEEN", "LIKE"], _COMPARISON),
    "NOT": _COMPARISON,
}
_TOKEN = re.compile(
    r"""(?P<space>\s+|--[^\n]*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?!\w))
    |(?P<word>\w+(?:\.\w+)*)
    |(?P<text>'(?:[^']|'')*+')
    |(?P<name>"(?:[^"]|"")++"|`[^`]+`)
    |(?P<sign><>|<=|>=|!=|==|\|\||//|::|.)""",
    re.VERBOSE | re.DOTALL,
)

Constant = str | int | float | bool | None


@dataclass(frozen=True)
class Node:
    """One operation of an expression.

    Attributes:
        kind: "column", "constant", or an operator or function in upper case.
        parts: Its operands. A CASE has a condition and a result for each WHEN, then the ELSE.
        value: A column's name, a constant's value, or the type of a CAST.
        depth: The levels of operations in it.
    """

    kind: str
    parts: tuple["Node", ...] = ()
    value: Constant = None
    depth: int = field(default=0, compare=False)

    def walk(self) -> Iterator["Node"]:
        """This node and all below it."""
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def columns(self) -> list[str]:
        """The columns that it reads, as they were typed."""
        return list(dict.fromkeys(str(node.value) for node in self.walk() if node.kind == "column"))


@lru_cache(maxsize=256)
def parse(sql: str) -> Node:
    """The tree of an expression, or an InputError that says where it goes wrong."""
    check_limit("characters in an expression", len(sql), MAX_SQL_CHARACTERS)
    parser = _Parser(sql)
    tree = parser.expression()
    parser.expect("")
    return tree


@contextmanager
def about_expression(name: str | None) -> Iterator[None]:
    """In any InputError that the block raises, name the derived column, or else `where`."""
    try:
        yield
    except InputError as error:
        what = option("where").rstrip("=") if name is None else f"the derived column {name[:60]!r}"
        public = error.public and f"in {what}: {error.public}"
        raise InputError(f"in {what}: {error}", public=public) from None


class _Token(NamedTuple):
    """`symbol` is a keyword or a sign in its standard spelling, and else None."""

    kind: str
    text: str
    start: int
    symbol: str | None


def _tokens(sql: str) -> Iterator[_Token]:
    for found in _TOKEN.finditer(sql):
        kind, upper = str(found.lastgroup), found[0].upper()
        if kind == "sign" or (kind == "word" and upper in KEYWORDS):
            yield _Token("symbol", found[0], found.start(), _SYNONYMS.get(upper, upper))
        elif kind != "space":
            yield _Token(kind, found[0], found.start(), None)
    yield _Token("symbol", "", len(sql), "")


class _Parser:
    """A precedence-climbing parser. Each method reads one construct and returns its node."""

    def __init__(self, sql: str) -> None:
        self._tokens = list(_tokens(sql))[::-1]
        self._depth = self._operations = 0

    @property
    def _next(self) -> _Token:
        return self._tokens[-1]

    def _accept(self, symbol: str) -> bool:
        if is_next := self._next.symbol == symbol:
            self._tokens.pop()
        return is_next

    def expect(self, symbol: str) -> None:
        if not self._accept(symbol):
            self._refuse(symbol or "an operator or the end")

    def _refuse(self, expected: str) -> NoReturn:
        token = self._next
        if token.symbol in ("SELECT", "OVER", ";"):
            raise InputError(f"an expression reads one row at a time, so it has no {token.text!r}")
        if token.symbol in ("'", '"', "`"):
            raise InputError(f"the quote at character {token.start + 1} is never closed")
        found = f"{token.text[:60]!r} at character {token.start + 1}" if token.text else "the end"
        raise InputError(
            f"expected {expected}, and found {found}. Text goes in 'single quotes', and a column's "
            'name may go in "double quotes"'
        )

    def _node(self, kind: str, *parts: Node, value: Constant = None) -> Node:
        self._operations += 1
        check_limit("operations in an expression", self._operations, MAX_SQL_OPERATIONS)
        depth = 1 + max(part.depth for part in parts)
        check_limit("levels in an expression", depth, MAX_SQL_DEPTH)
        return Node(kind, parts, value, depth)

    def _repeated(self, operand: Node) -> Node:
        """An operand that stands in the tree once more, and so counts toward the limit again."""
        self._operations += sum(1 for node in operand.walk() if node.parts)
        return operand

    def expression(self, binding: int = 0) -> Node:
        """Read operands for as long as their operators bind more tightly than `binding`."""
        self._depth += 1
        check_limit("levels in an expression", self._depth, MAX_SQL_DEPTH)
        left = self._operand()
        while _BINDING.get(symbol := self._next.symbol or "", 0) > binding:
            self._tokens.pop()
            left = self._operation(symbol, left)
        self._depth -= 1
        return left

    def _operation(self, symbol: str, left: Node) -> Node:
        if symbol == "::":
            return self._node("CAST", left, value=self._type())
        if symbol == "IS":
            is_negated = self._accept("NOT")
            test = self._test(left)
            return self._node("NOT", test) if is_negated else test
        if symbol == "NOT":
            if self._next.symbol not in ("IN", "BETWEEN", "LIKE"):
                self._refuse("IN, BETWEEN or LIKE")
            return self._node("NOT", self._operation(str(self._tokens.pop().symbol), left))
        if symbol == "IN":
            return self._one_of(left, self._arguments())
        right = self.expression(_BINDING[symbol])
        if symbol == "BETWEEN":
            self.expect("AND")
            upper = self._node("<=", self._repeated(left), self.expression(_COMPARISON))
            return self._node("AND", self._node(">=", left, right), upper)
        if symbol == "<>":
            return self._node("NOT", self._node("=", left, right))
        if symbol in ("AND", "OR") and left.kind == symbol:
            return self._node(symbol, *left.parts, right)
        return self._node(symbol, left, right)

    def _one_of(self, left: Node, choices: list[Node]) -> Node:
        """`IN`. Constants of one type make one operation, however many they are."""
        is_constant = all(choice.kind == "constant" for choice in choices)
        types = {type(choice.value) for choice in choices}
        if is_constant and (types in ({str}, {int}) or types <= {int, float}):
            return self._node("IN", left, *choices)
        return self._node("OR", *(self._node("=", self._repeated(left), each) for each in choices))

    def _test(self, left: Node) -> Node:
        """What follows IS or IS NOT."""
        if self._accept("NULL"):
            return self._node("IS NULL", left)
        if self._accept("TRUE"):
            return self._node("IS TRUE", left)
        if self._accept("FALSE"):
            return self._node("IS TRUE", self._node("NOT", left))
        if not (self._accept("DISTINCT") and self._accept("FROM")):
            self._refuse("NULL, TRUE, FALSE or DISTINCT FROM")
        right = self.expression(_COMPARISON)
        blanks = (self._node("IS NULL", self._repeated(side)) for side in (left, right))
        equal = self._node("IS TRUE", self._node("=", left, right))
        return self._node("NOT", self._node("OR", equal, self._node("AND", *blanks)))

    def _operand(self) -> Node:
        if self._accept("("):
            inner = self.expression()
            self.expect(")")
            return inner
        if self._accept("NOT"):
            return self._node("NOT", self.expression(_NOT))
        if self._accept("-"):
            inner = self.expression(_SIGN)
            if inner.kind == "constant" and isinstance(inner.value, int | float):
                return Node("constant", value=-inner.value)
            return self._node("NEGATE", inner)
        if self._accept("CASE"):
            return self._case()
        for symbol, value in (("NULL", None), ("TRUE", True), ("FALSE", False)):
            if self._accept(symbol):
                return Node("constant", value=value)
        if self._next.kind == "symbol":
            self._refuse("a column or a value")
        kind, text, _, _ = self._tokens.pop()
        if kind == "word":
            return self._named(text)
        if kind == "number":
            is_exact = text.isdecimal() and len(text) <= 38  # The digits of a 128-bit integer.
            return Node("constant", value=int(text) if is_exact else float(text))
        inside = text[1:-1].replace(text[0] * 2, text[0])
        check_limit("characters between quotes", len(inside), MAX_SQL_TEXT)
        return Node("constant" if kind == "text" else "column", value=inside)

    def _named(self, word: str) -> Node:
        """A function, a constant such as DATE '2026-01-31', or a column."""
        upper = word.upper()
        if self._next.symbol == "(":
            return self._call(_SYNONYMS.get(upper, upper))
        if upper in ("DATE", "TIMESTAMP") and self._next.kind == "text":
            return self._operand()
        while self._next.kind == "word":  # A name with spaces needs no quotes.
            word += f" {self._tokens.pop().text}"
        return Node("column", value=word)

    def _call(self, name: str) -> Node:
        if name in ("CAST", "TRY_CAST"):
            self.expect("(")
            inner = self.expression()
            self.expect("AS")
            cast = self._node(name, inner, value=self._type())
            self.expect(")")
            return cast
        if name == "EXTRACT":
            self.expect("(")
            if (part := self._next.text.upper()) not in TIME_PARTS:
                self._refuse(f"one of {', '.join(TIME_PARTS)}")
            self._tokens.pop()
            self.expect("FROM")
            extracted = self._node(part, self.expression())
            self.expect(")")
            return extracted
        if name not in FUNCTIONS:
            raise InputError(
                f"there is no function {name[:60]}. An expression reads one row at a time, with "
                f"CASE, CAST, TRY_CAST, EXTRACT, {', '.join(sorted(FUNCTIONS))}"
            )
        arguments, (fewest, most) = self._arguments(), FUNCTIONS[name]
        if not fewest <= len(arguments) <= most:
            counts = fewest if fewest == most else f"{fewest} to {most}"
            raise InputError(f"the arguments of {name} number {counts}, not {len(arguments)}")
        if name == "NULLIF":
            value = self._repeated(arguments[0])
            return self._node("CASE", self._node("=", *arguments), Node("constant"), value)
        if name == "DATE":
            return self._node("CAST", *arguments, value="DATE")
        return self._node("CASE" if name == "IF" else name, *arguments)

    def _arguments(self) -> list[Node]:
        self.expect("(")
        arguments = [self.expression()]
        while self._accept(","):
            arguments.append(self.expression())
        self.expect(")")
        return arguments

    def _case(self) -> Node:
        subject = None if self._next.symbol == "WHEN" else self.expression()
        parts: list[Node] = []
        while not parts or self._next.symbol == "WHEN":
            self.expect("WHEN")
            test = self.expression()
            parts.append(self._node("=", self._repeated(subject), test) if subject else test)
            self.expect("THEN")
            parts.append(self.expression())
        otherwise = self.expression() if self._accept("ELSE") else Node("constant")
        self.expect("END")
        return self._node("CASE", *parts, otherwise)

    def _type(self) -> str:
        if self._next.text.upper() not in _TYPES:
            self._refuse("INTEGER, DOUBLE, TEXT, BOOLEAN, DATE or TIMESTAMP")
        return _TYPES[self._tokens.pop().text.upper()]
