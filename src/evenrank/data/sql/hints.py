"""Writes expressions for messages, ready to paste into Python or a shell. Imports nothing heavy."""

import re
import shlex
from collections.abc import Iterable

from evenrank.data.names import one_as_text
from evenrank.data.sql.tree import KEYWORDS
from evenrank.errors import in_python


def sql_name(column: str) -> str:
    """A column's name, in double quotes if it needs them."""
    if re.fullmatch(r"[A-Za-z_]\w*", column) and column.upper() not in KEYWORDS:
        return column
    return '"' + column.replace('"', '""') + '"'


def sql_value(value: object) -> str:
    """A cell as a constant: text in single quotes, and a number as it is."""
    if isinstance(value, int | float):
        return one_as_text(value).upper()
    return "'" + str(value).replace("'", "''") + "'"


def sql_among(column: str, values: Iterable[object], *, negated: bool = False) -> str:
    """The condition that a column holds one of these values or, if `negated`, none of them."""
    constants = [sql_value(value) for value in values]
    if len(constants) == 1:
        return f"{sql_name(column)} {'<>' if negated else '='} {constants[0]}"
    return f"{sql_name(column)} {'NOT IN' if negated else 'IN'} ({', '.join(constants)})"


def where_option(condition: str) -> str:
    """The argument `where`, as its user would type it."""
    return f"where={condition!r}" if in_python() else f"--where {_shell_word(condition)}"


def derive_option(name: str, expression: str) -> str:
    """The argument `derive` with one column, as its user would type it."""
    if in_python():
        return f"derive={ ({name: expression})!r}"
    return f"--derive {_shell_word(f'{name}={expression}')}"


def _shell_word(text: str) -> str:
    """Double quotes read best around SQL, but a shell expands some signs within them."""
    if "'" not in text or re.search(r"[$`\\!]", text):
        return shlex.quote(text)
    return '"' + text.replace('"', '\\"') + '"'


def bands_option(column: str, cut: float = 40) -> str:
    """The argument `derive` that cuts a column of numbers in two, and leaves its blanks blank."""
    name, limit = sql_name(column), sql_value(cut)
    return derive_option(
        "band", f"CASE WHEN {name} >= {limit} THEN 'high' WHEN {name} < {limit} THEN 'low' END"
    )
