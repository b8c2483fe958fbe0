"""The tree of an expression, and the words that it may use."""

from collections.abc import Iterator
from dataclasses import dataclass, field

# Any other word is the name of a column or a function.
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

Constant = str | int | float | bool | None


@dataclass(frozen=True)
class Node:
    """One operation of an expression.

    Attributes:
        kind: "column", "constant", or an operator or function in upper case.
        parts: Its operands. A CASE has a condition and a result for each WHEN, then the ELSE.
        value: A column's name, a constant's value, or the type of a CAST.
        depth: The levels of operations in it.
        size: The operations in it. An operand that stands twice counts twice.
    """

    kind: str
    parts: tuple["Node", ...] = ()
    value: Constant = None
    depth: int = field(default=0, compare=False)
    size: int = field(default=0, compare=False)

    def walk(self) -> Iterator["Node"]:
        """This node and all below it."""
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def columns(self) -> list[str]:
        """The columns that it reads, as they were typed."""
        return list(dict.fromkeys(str(node.value) for node in self.walk() if node.kind == "column"))
