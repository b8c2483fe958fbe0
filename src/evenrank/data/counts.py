"""Reading a column of numbers of people, in which `1.250` may be 1,250 or a survey's weight."""

import re

import numpy as np
import polars as pl
import pyarrow.compute as pc

from evenrank.data.column_names import header_words
from evenrank.data.columns import lookup_column, plain_name
from evenrank.data.ids import as_text
from evenrank.data.outcome_names import is_bad_outcome
from evenrank.data.parsing.thousands import MarkedCells, fits_both_ways, without_marks
from evenrank.data.parsing.values import SPACE, looks_numeric, numbers, refuse_row, whole_numbers
from evenrank.data.roles import Roles
from evenrank.data.sql.hints import derive_option, sql_name
from evenrank.errors import InputError, option

_OF_PEOPLE = re.compile("applica|applied|candidates|people|persons|employees|headcount", re.I)
_OF_WEIGHTS = re.compile("weight|wgt|wt", re.I)
_OF_SHARES = re.compile(r"\b(rates?|ratio|share|percent(age)?|pct|proportion|fraction)\b")
# After a number, as in "Top 10%", the sign says who is counted.
_PERCENT = re.compile(r"(?<!\d)(?<!\d )%")
# A count with a footnote's mark, or with its share, as in `240 (20%)`.
_ANNOTATED = rf"^(.*\d){SPACE}*([*†‡⁰¹²³⁴-⁹]+|\([\d.,]+{SPACE}*%\))$"
# These have no point or comma, and so say nothing of what one means.
_UNMARKED_THOUSANDS = rf"^(\d{{4,}}|\d{{1,3}}({SPACE}\d{{3}})+)$"
_SAMPLE_ROWS = 100


def read_counts(frame: pl.DataFrame, name: str, roles: Roles) -> np.ndarray:
    """float[row], the whole numbers in the column `name`, which is `roles`' count or selected.

    A point or a comma is read as a mark of thousands only if the table shows that it is one.
    """
    column = frame[name]
    text = as_text(column) if column.dtype == pl.String else None
    has_shares = text is not None and pc.any(pc.ends_with(text, "%)")).as_py()
    if not has_shares:  # A header such as `n (%)` is then about them.
        _refuse_percentages(column, roles)
    if text is None:
        return whole_numbers(column, "count")
    text = pc.replace_substring_regex(text, _ANNOTATED, r"\1")
    column, is_plain = pl.Series(name, text), pc.match_substring_regex(text, _UNMARKED_THOUSANDS)
    if cells := MarkedCells.of(pc.if_else(is_plain, None, text)):
        # Whole numbers that were written with three decimals are left to `whole_numbers`.
        if cells.mark == "." and not len(cells.unmarked) and not (cells.marked % 1000).any():
            return whole_numbers(column, "count")
        if not (cells.show_thousands or _table_shows_thousands(frame, cells.mark, roles)):
            why = (
                "the point or comma could mark thousands or decimals. Write numbers of people "
                "without it; weights are no counts, and cannot be used"
            )
            refuse_row(column, cells.first_row, why)
        column = pl.Series(name, without_marks(text))
    return whole_numbers(column, "count")


def _refuse_percentages(column: pl.Series, roles: Roles) -> None:
    """Whole percentages, and shares of 0 and 1, would pass for numbers of people."""
    is_marked = column.dtype == pl.String and pc.any(pc.ends_with(as_text(column), "%")).as_py()
    if is_marked or _OF_SHARES.search(header_words(column.name)) or _PERCENT.search(column.name):
        advice = option("derive")
        is_count = plain_name(column.name) == plain_name(str(roles.count))
        if not is_count and looks_numeric(column):
            people = f"{sql_name(str(roles.count))} * {sql_name(column.name)}"
            if not is_marked and (numbers(column, allow_missing=True) > 1).any():
                people += " / 100"
            # The new name has to be as plain about a bad outcome as the old one.
            new = "n_rejected" if is_bad_outcome(column.name) else "n_selected"
            advice = derive_option(new, f"ROUND({people})")
            advice += f", and give {option('selected', new)} instead"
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
