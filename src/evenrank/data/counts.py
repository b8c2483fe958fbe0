"""Reading a column of numbers of people, in which `1.250` may be 1,250 or a survey's weight."""

import re

import numpy as np
import polars as pl
import pyarrow.compute as pc

from evenrank.data.column_names import header_words
from evenrank.data.columns import lookup_column, plain_name
from evenrank.data.ids import as_text
from evenrank.data.parsing.thousands import MarkedCells, fits_both_ways, without_marks
from evenrank.data.parsing.values import looks_numeric, numbers, refuse_row, whole_numbers
from evenrank.data.roles import Roles
from evenrank.data.sql.hints import derive_option, sql_name
from evenrank.errors import InputError, option

_OF_PEOPLE = re.compile("applica|applied|candidates|people|persons|employees|headcount", re.I)
_OF_WEIGHTS = re.compile("weight|wgt|wt", re.I)
_OF_SHARES = re.compile(r"\b(rates?|ratio|share|percent(age)?|pct|proportion|fraction)\b")
# After a number, as in "Top 10%", the sign says who is counted.
_PERCENT = re.compile(r"(?<!\d)(?<!\d )%")
_SAMPLE_ROWS = 100


def read_counts(frame: pl.DataFrame, name: str, roles: Roles) -> np.ndarray:
    """float[row], the whole numbers in the column `name`, which is `roles`' count or selected.

    A point or a comma is read as a mark of thousands only if the table shows that it is one.
    """
    column = frame[name]
    _refuse_percentages(column, roles)
    if column.dtype == pl.String and (cells := MarkedCells.of(as_text(column))):
        # Whole numbers that were written with three decimals are left to `whole_numbers`.
        if cells.mark == "." and not len(cells.unmarked) and not (cells.marked % 1000).any():
            return whole_numbers(column, "count")
        if not (cells.show_thousands or _table_shows_thousands(frame, cells.mark, roles)):
            why = (
                "the point or comma could mark thousands or decimals. Write numbers of people "
                "without it; weights are no counts, and cannot be used"
            )
            refuse_row(column, cells.first_row, why)
        column = pl.Series(name, without_marks(as_text(column)))
    return whole_numbers(column, "count")


def _refuse_percentages(column: pl.Series, roles: Roles) -> None:
    """Whole percentages, and shares of 0 and 1, would pass for numbers of people."""
    is_marked = column.dtype == pl.String and pc.any(pc.ends_with(as_text(column), "%")).as_py()
    if is_marked or _OF_SHARES.search(header_words(column.name)) or _PERCENT.search(column.name):
        advice = option("derive")
        is_count = plain_name(column.name) == plain_name(str(roles.count))
        if not (is_marked or is_count) and looks_numeric(column):
            people = f"{sql_name(str(roles.count))} * {sql_name(column.name)}"
            if (numbers(column, allow_missing=True) > 1).any():
                people += " / 100"
            advice = derive_option("people", f"ROUND({people})")
        raise InputError(
            f"column {column.name!r} seems to hold rates or percentages, and numbers of people are "
            f"needed. Work them out, as with {advice}; if it does count people, rename it"
        )


def _table_shows_thousands(frame: pl.DataFrame, mark: str, roles: Roles) -> bool:
    """Whether the counts' header, the numbers selected or the table's decimals show it."""
    count, selected = (lookup_column(frame, name or "") for name in (roles.count, roles.selected))
    assert count is not None
    if _OF_WEIGHTS.search(count):
        return False
    if _OF_PEOPLE.search(count):
        return True
    if selected:
        totals, chosen = (_as_decimals(frame[name]) for name in (count, selected))
        of_totals = MarkedCells.of(as_text(frame[count]))
        if (chosen > totals).any() or (of_totals and of_totals.show_thousands):
            return True
    other_mark = "," if mark == "." else r"\."
    return _has_decimals(frame, other_mark) and not _has_decimals(frame, re.escape(mark))


def _as_decimals(column: pl.Series) -> np.ndarray:
    """float[row], with any mark taken for a decimal one, and NaN for what is then no number."""
    text = pl.Series(pc.replace_substring(as_text(column), ",", "."))
    return text.cast(pl.Float64, strict=False).to_numpy()


def _has_decimals(frame: pl.DataFrame, mark: str) -> bool:
    """Whether some column of text holds numbers in which this mark cannot be one of thousands."""
    number = rf"^-?\d+({mark}\d+)? ?%?$"
    for column in frame:
        if column.dtype == pl.String:
            text = as_text(column.head(_SAMPLE_ROWS))
            marked = text.filter(pc.match_substring_regex(text, mark))
            if pc.all(pc.match_substring_regex(text, number)).as_py() and not fits_both_ways(
                marked
            ):
                return True
    return False
