"""Refuses to join sheets of which one sums up the others, as a year does its quarters."""

import shlex
from collections.abc import Mapping

import numpy as np
import polars as pl

from evenrank.data.columns import lookup_column
from evenrank.errors import InputError, in_python, option


def refuse_summary_sheet(sheets: Mapping[str, pl.DataFrame], count: str | None) -> None:
    """Raise an InputError if one of these tables, with equal columns, holds half of everything.

    In tables with a column `count`, that is half of its sum and of another column's. In others it
    is a copy of each of the other sheets' rows.
    """
    first = next(iter(sheets.values()))
    tables = [table[first.columns] for table in sheets.values()]
    if counted := lookup_column(first, count or ""):
        sums = np.array([[_sum_of_counts(column) for column in table] for table in tables], float)
        is_half = (2 * sums == sums.sum(0)) & (sums > 0)
        is_summary = is_half[:, first.columns.index(counted)] & (is_half.sum(1) > 1)
    else:
        n_rows = sum(map(len, tables))
        is_summary = np.array(
            [2 * len(table) == n_rows and _copies_the_rest(table, tables) for table in tables]
        )
    if is_summary.any():
        name = list(sheets)[is_summary.argmax()]
        alone = option("sheet", name) if in_python() else f"{option('sheet')} {shlex.quote(name)}"
        raise InputError(
            f"sheet {name!r} adds up the other sheets, so that everyone would count twice; read it "
            f"alone with {alone}, or give a pattern that leaves it out"
        )


def _sum_of_counts(column: pl.Series) -> float:
    """Of the cells that are whole numbers, with or without marks of thousands."""
    digits = column.str.replace_all(r"[\s,.](\d{3})", "$1")
    return float(digits.cast(pl.UInt32, strict=False).cast(pl.Float64).sum())


def _copies_the_rest(table: pl.DataFrame, tables: list[pl.DataFrame]) -> bool:
    rest = pl.concat([other for other in tables if other is not table])
    return table.sort(table.columns).equals(rest.sort(table.columns))
