"""One list that comes as plain values, such as a request's, and the same list as a table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenrank.data.frames import to_series
from evenrank.data.parsing.large_numbers import has_large
from evenrank.data.roles import Roles
from evenrank.data.sql.record import EXPRESSIONS

# By name, a cell for each row. A column that a list does not have is left out.
Columns = Mapping[str, Sequence[Any] | np.ndarray]


class ListKeys(NamedTuple):
    """The names of a list's columns of ids and of its order. One that is None is never read.

    Attributes:
        query, item, score, rank: The columns in those roles.
        mask: Where only ranks are read, a column of scores whose worst infinity masks a row.
    """

    query: str | None
    item: str | None
    score: str | None
    rank: str | None
    mask: str | None = None

    def roles_for(self, columns: Columns, roles: Roles) -> Roles:
        """A model's `roles` for the table of these `columns`, in which all is derived already."""
        absent = [role for role in ("score", "rank") if getattr(self, role) not in columns]
        if "score" in absent and self.mask not in columns:
            absent.append("lower_is_better")
        ids = {"query": self.query, "item": self.item}
        roles = roles.without("query", "impression", "user", "item", *absent, *EXPRESSIONS)
        return roles.overridden({role: name for role, name in ids.items() if name in columns})

    def frame(self, columns: Columns) -> pl.DataFrame:
        """The columns as a table."""
        ordering = filter(None, (self.score, self.rank))
        numbers = {name: plain_numbers(columns[name]) for name in ordering if name in columns}
        return pl.DataFrame(
            [
                to_series(cells if numbers.get(name) is None else numbers[name], name)
                for name, cells in columns.items()
            ]
        )


def plain_numbers(cells: Sequence[Any] | np.ndarray) -> np.ndarray | None:
    """The cells as integers if all are, or else as floats. None if some are neither.

    It is also None for integers that fit no one type, which a table keeps exact as text.
    """
    numbers = np.asarray(cells)
    if numbers.dtype.kind not in "fiu" or numbers.ndim != 1:
        return None
    is_rounded = numbers.dtype.kind == "f" and type(cells[0]) is int and has_large(numbers)
    return None if is_rounded and float not in map(type, cells) else numbers
