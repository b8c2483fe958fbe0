"""The columns that a fit read with decimal commas, and the check of later text in them.

A later `1.082` is refused there, and not read as 1082, since a program or a workbook that writes
numbers with decimal points gives the same text.
"""

from collections.abc import Collection, Iterable

import polars as pl

from evenrank.data.columns import plain_name
from evenrank.data.parsing.values import has_decimal_commas, refuse_unexplained_points


def comma_columns(columns: Iterable[pl.Series]) -> tuple[str, ...]:
    """The names of those columns that are text with decimal commas."""
    return tuple(column.name for column in columns if has_decimal_commas(column))


def columns_among(tables: Iterable[pl.DataFrame], names: Iterable[str]) -> list[pl.Series]:
    """The columns of these `names` in any of the tables."""
    if not (wanted := {*map(plain_name, names)}):
        return []
    return [column for table in tables for column in table if plain_name(column.name) in wanted]


def check_points(
    tables: Iterable[pl.DataFrame], fitted: Iterable[str], settled: Collection[str] = ()
) -> None:
    """Refuse an unclear point in the `fitted` columns, but for those that their file `settled`."""
    for column in columns_among(tables, fitted):
        if column.name not in settled:
            refuse_unexplained_points(column)
