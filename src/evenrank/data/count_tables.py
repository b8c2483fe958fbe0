"""Turning a table of counts, laid out for readers, into one with a plain row for each group.

Such a table names a group once for several rows, writes a dash for 0, hides small numbers and adds
totals. It may also have its groups across the columns, which is refused.
"""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl
import pyarrow.compute as pc

from evenrank.data.arrow_types import TEXT_TYPES
from evenrank.data.columns import lookup_column
from evenrank.data.counts import read_counts
from evenrank.data.demographics import attribute_of, category_of, sex_in
from evenrank.data.ids import as_text, distinct_text, distinct_values
from evenrank.data.names import name_key
from evenrank.data.parsing.values import looks_numeric, refuse_row
from evenrank.data.role_columns import columns_named
from evenrank.data.roles import Roles
from evenrank.data.sql.cells import is_missing, plain
from evenrank.data.sql.hints import sql_among, sql_name, where_option
from evenrank.data.totals import without_totals
from evenrank.errors import InputError, listing, note
from evenrank.kernels.sorting import dense_ranks

_DASH = re.compile(r"[-–—−]+")
_HIDDEN = re.compile(r"(n ?)?(<=?|≤|under|(less|fewer) than) ?\d+|[*†‡]+|suppressed|redacted")
# Publishers hide counts of up to 10. Hardly any hides some and shows others that are under 5.
_MOST_HIDDEN, _ALWAYS_HIDDEN = 10, 4
# Hidden people do not matter if they add at most this share to their group's number.
_HARMLESS_SHARE = 0.01


def plain_counts(
    frame: pl.DataFrame, roles: Roles, *, is_before_where: bool = False
) -> pl.DataFrame:
    """The table with merged cells filled in, dashes as 0, and no rows of totals.

    A mark that may hide a number is refused, and so are totals that do not add up. But if this
    `is_before_where`, which may leave out their rows, they stay for a second call to judge.
    """
    count, selected = (lookup_column(frame, name or "") for name in (roles.count, roles.selected))
    put_off = (InputError,) if is_before_where else ()
    with suppress(*put_off):
        _refuse_headings(frame, count)
    frame = _with_merged_cells_filled(frame, roles, [count, selected])
    with suppress(*put_off):
        frame = _with_dashes_as_zeros(frame, count, roles)
    # A derivation that replaces a column could rename the totals before `where` sees them.
    may_rename = is_before_where and any(lookup_column(frame, name) for name, _ in roles.derive)
    with suppress(*(() if may_rename else put_off)):
        frame = without_totals(frame, roles, can_filter=not may_rename)
    with suppress(*put_off):
        frame = _with_dashes_as_zeros(frame, selected, roles)
    return frame


def refuse_wide_table(frame: pl.DataFrame, roles: Roles, *, has_side_tables: bool) -> None:
    """Refuse a table with a column for each group, where the roles need a column of groups."""
    if not roles.group:
        return
    needed = [roles.count, roles.selected, *(() if has_side_tables else roles.group)]
    missing = [name for name in needed if name and not lookup_column(frame, name)]
    if missing:
        across = [name for name in frame.columns if _group_named_in(name)]
        cause = f"no column {missing[0]!r}; the table has {listing(frame.columns, 30)}. Its groups"
    else:
        across = [roles.count, roles.selected] if roles.count and roles.selected else []
        cause = "the groups"
    if len({*map(_group_named_in, across)} - {None}) > 1:
        raise InputError(
            f"{cause} seem to run across the columns, as {listing(across, 4)}; give a row for each "
            "group, with a column for its name, one for how many applied, and one for how many "
            "were selected"
        )


def _refuse_headings(frame: pl.DataFrame, count: str | None) -> None:
    """Refuse a row that has one cell and no count. It may head a section, or name a group."""
    if count is None or not frame[count].null_count():
        return
    n_cells = np.sum([column.is_not_null().to_numpy() for column in frame], axis=0)
    if (is_heading := frame[count].is_null().to_numpy() & (n_cells == 1)).any():
        row = int(is_heading.argmax())
        title = next(cell for cell in frame.row(row) if cell is not None)
        why = (
            f"that row holds only {listing([title])}. If it is a group, write its numbers; if it "
            "heads a section, leave out such rows with "
            f"{where_option(f'{sql_name(count)} IS NOT NULL')}"
        )
        refuse_row(frame[count], row, why)


def _group_named_in(header: str) -> str | None:
    ages = header if attribute_of(header) == "age" else None
    return sex_in(header) or category_of("race", header) or ages


def _with_merged_cells_filled(
    frame: pl.DataFrame, roles: Roles, numbers: Sequence[str | None]
) -> pl.DataFrame:
    """Fill empty cells from above, if only that tells the rows apart.

    Merged cells are saved so. An empty cell may also be an unknown group, but a table of counts
    has one row for that, and not one in each block.
    """
    if not any(column.null_count() for column in frame if column.name not in numbers):
        return frame
    named = columns_named(frame, roles)
    labels = {
        column.name: distinct_values(column)[0]
        for column in frame
        if (column.name in named or not looks_numeric(column))
        and (column.name not in numbers or _is_outcome(column))
    }
    if not labels or _are_distinct(labels):
        return frame
    filled = {}
    for name in [name for name in labels if name not in numbers]:
        is_stated = frame[name].is_not_null().to_numpy()
        repeats_above = is_stated[1:] & (labels[name][1:] == labels[name][:-1])
        if is_stated.all() or not is_stated[0] or repeats_above.any():
            continue
        above = np.maximum.accumulate(np.where(is_stated, np.arange(frame.height), 0))
        labels[name], filled[name] = labels[name][above], frame[name].gather(above)
        if _are_distinct(labels):
            note(f"filled the empty cells of {listing(filled)} from above, as merged cells")
            return pl.DataFrame([filled.get(column.name, column) for column in frame])
    return frame


def _is_outcome(column: pl.Series) -> bool:
    """Whether it holds a decision on all of each row's people, and so tells rows apart."""
    texts = distinct_text(column)[1]
    return {*texts} <= {"0", "1"} or not any(re.search(r"\d", text) for text in texts)


def _are_distinct(labels: dict[str, np.ndarray]) -> bool:
    codes = dense_ranks(labels.values())
    return bool(codes.max() + 1 == len(codes))


def _with_dashes_as_zeros(frame: pl.DataFrame, name: str | None, roles: Roles) -> pl.DataFrame:
    """Read the dashes in a column of counts as 0, and refuse a mark that may hide a number."""
    if name is None or frame[name].dtype not in TEXT_TYPES:
        return frame
    column = frame[name]
    rows, texts = distinct_text(column)
    keys = [name_key(text) for text in texts]
    if (is_hidden := np.array([bool(_HIDDEN.fullmatch(key)) for key in keys])[rows]).any():
        _refuse_hidden(column, is_hidden, "that hides a small number")
    is_dash = np.array([bool(_DASH.fullmatch(key)) for key in keys])[rows]
    if not is_dash.any() or not any(key[:1].isdecimal() for key in keys):
        return frame
    zeros = pl.Series(name, pc.if_else(is_dash, "0", as_text(column)))
    frame = pl.DataFrame([zeros if each.name == name else each for each in frame])
    counts = read_counts(frame, name, roles)
    if (counts[~is_dash] == 0).any():
        _refuse_hidden(column, is_dash, "beside cells with 0, a dash may hide a small number")
    shows_small_counts = counts[~is_dash].min() <= _ALWAYS_HIDDEN
    if not shows_small_counts and (matters := _could_decide(frame, roles, counts, is_dash)).any():
        _refuse_hidden(column, matters, "a dash may be 0, or hide a small number")
    note(f"read the dashes in column {name!r} as 0")
    return frame


def _could_decide(
    frame: pl.DataFrame, roles: Roles, counts: np.ndarray, is_dash: np.ndarray
) -> np.ndarray:
    """bool[row], the dashes that could bring about a pass if they were wrongly read as 0.

    A group that has nothing but dashes gets no rate, or one of 0, and neither passes.
    """
    columns = [lookup_column(frame, name) for name in roles.group]
    if not columns or None in columns:
        return is_dash
    could_decide = np.zeros(len(counts), bool)
    for column in filter(None, columns):
        groups = distinct_text(frame[column])[0]
        shown, dashes = np.bincount(groups, counts), np.bincount(groups, is_dash)
        matters = _MOST_HIDDEN * dashes > _HARMLESS_SHARE * shown
        if not roles.favorable:  # The column may count the rejected.
            matters &= shown > 0
        could_decide |= is_dash & matters[groups]
    return could_decide


def _refuse_hidden(column: pl.Series, is_hidden: np.ndarray, cause: str) -> None:
    row = int(is_hidden.argmax())
    condition = sql_among(column.name, [column[row]], negated=True)
    if is_missing(plain(column))[row]:
        condition = f"{sql_name(column.name)} IS NOT NULL"
    known = where_option(condition)
    advice = f"write the number, which the verdict may rest on, or leave out such rows with {known}"
    refuse_row(column, row, f"{cause}; {advice}")
