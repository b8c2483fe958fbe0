"""Parses cells that hold a list: typed, or as the text that JSON or Python writes for one."""

import ast
import json
import re

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from evenrank.data.ids import as_text
from evenrank.data.parsing.values import refuse_row

_ELEMENT = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,'"\[\](){}]+""")
_LIST = re.compile(rf"\[\s*+(?:(?>{_ELEMENT.pattern})\s*+(?:,\s*+|(?=\])))*+\]")


def holds_lists(column: pl.Series, *, may_be_ids: bool = False) -> bool:
    """Whether a column's cells are lists.

    Text counts if any cell starts like `[1, 2]` or `['a', 'b']` and ends in a bracket, or if most
    cells are in brackets. If the column `may_be_ids`, those must also hold a comma or a space, as
    `[Untitled]` could be an id.
    """
    if column.dtype != pl.String:
        return column.dtype in (pl.List, pl.Array)
    text = as_text(column)
    if not pc.any(pc.starts_with(text, "[")).as_py():
        return False

    def share(pattern: str) -> float:
        return pc.mean(pc.match_substring_regex(text, f"(?s)^\\[{pattern}\\]$")).as_py()

    several = share(r"""(?:\d+|'[^']*'|"[^"]*")\s*,\s*[\d'"].*""")
    return several > 0 or share(r".+[,\s].+" if may_be_ids else ".*") > 0.5


def as_lists(column: pl.Series) -> pl.Series:
    """Convert a column to a Polars list column.

    A text column gives lists of strings, even of numbers, so that `1.10` is not `1.1`. Its null
    and empty cells give empty lists.
    """
    if column.dtype != pl.String:
        return column.arr.to_list() if column.dtype == pl.Array else column
    lists = []
    for row, cell in enumerate(column):
        try:
            lists.append(_elements(cell or "[]"))
        except (ValueError, SyntaxError):
            refuse_row(column, row, """a list such as [1, 2] or ["a", "b"] is needed""")
    return pl.Series(column.name, pa.array(lists, pa.list_(pa.string())))


def _elements(cell: str) -> list[bytes | None]:
    """The elements of a written list as UTF-8. Raises ValueError or SyntaxError if malformed."""
    written = _ELEMENT.findall(cell)
    if not _LIST.fullmatch(cell) or "..." in written:  # NumPy's mark for what it left out.
        raise ValueError(cell)
    # Encoding here makes a lone surrogate fail while its row is still known.
    return [
        None if element in ("None", "null") else _unquoted(element).encode() for element in written
    ]


def _unquoted(element: str) -> str:
    if element[0] not in "'\"":
        return element
    return json.loads(element) if element[0] == '"' else ast.literal_eval(element)


def list_lengths(lists: pl.Series) -> np.ndarray:
    """The number of elements in each cell, [rows]. A null has 0."""
    return lists.to_arrow().value_lengths().fill_null(0).to_numpy()
