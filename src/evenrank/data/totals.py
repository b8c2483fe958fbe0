"""Dropping the total and subtotal rows of a table of counts, which would count people twice."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import polars as pl

from evenrank.data.arrow_types import TEXT_TYPES
from evenrank.data.columns import lookup_column, named_column
from evenrank.data.counts import read_counts
from evenrank.data.frames import take_rows
from evenrank.data.ids import distinct_text
from evenrank.data.names import name_key
from evenrank.data.roles import Roles
from evenrank.data.sql.hints import sql_among, where_option
from evenrank.errors import InputError, note

_TOTAL = re.compile(r"^((grand.?|sub.?)?totals?|sum):?$|. (sub.?)?total:?$")
# "All" may be a real shift, and "Total Rewards" a department. Neither is a protected group.
_PERHAPS_TOTAL = re.compile(r"^(all(?! other)|overall|totals?)\b")


def without_totals(frame: pl.DataFrame, roles: Roles, *, can_filter: bool = True) -> pl.DataFrame:
    """The frame without its rows of totals.

    Rows are totals if a cell names them so, and their counts add up to a whole multiple of the
    other rows'. Rows that are plainly named as totals and do not add up are refused, with the
    `where` that leaves them out if that `can_filter` them.
    """
    texts = [column for column in frame if column.dtype in TEXT_TYPES]
    groups = {lookup_column(frame, name) for name in roles.sources_of(roles.group)}
    of_groups = [column for column in texts if column.name in groups]
    surely = _named(texts, _TOTAL, len(frame)) | _named(of_groups, _PERHAPS_TOTAL, len(frame))
    if not np.any(perhaps := surely | _named(texts, _PERHAPS_TOTAL, len(frame))):
        return frame
    counts = read_counts(frame, named_column(frame, str(roles.count)), roles)
    for is_total in filter(np.any, (perhaps, surely)):
        stated, others = counts[is_total].sum(), counts[~is_total].sum()
        if others and stated % others == 0 and not _repeats_a_row(_rows(frame, is_total)):
            rows = "one row" if is_total.sum() == 1 else f"{is_total.sum():,} rows"
            note(f"left out {rows} of totals, whose people the other rows count")
            return _rows(frame, ~is_total)
    if not np.any(surely):
        return frame
    advice = f", as with {_leaving_out(texts, groups, roles)}" if can_filter else ""
    raise InputError(
        f"the rows that are named as totals count {counts[surely].sum():,.0f} people, and the "
        f"others {counts[~surely].sum():,.0f}. If several tables are stacked, such as one by sex "
        "and one by race, audit each alone; if the totals hold people of no stated group, give "
        f"those a row with an empty group; otherwise remove the totals{advice}"
    )


def _leaving_out(texts: Iterable[pl.Series], groups: Collection[str | None], roles: Roles) -> str:
    """The job's `where`, made to leave out the rows that are plainly named as totals too."""
    conditions = [f"({roles.where})"] if roles.where else []
    for column in texts:
        patterns = [_TOTAL, _PERHAPS_TOTAL] if column.name in groups else [_TOTAL]
        is_total = np.any([_named([column], each, len(column)) for each in patterns], axis=0)
        if is_total.any():
            names = column.filter(is_total).unique(maintain_order=True)
            conditions.append(f"({sql_among(column.name, names)}) IS NOT TRUE")
    return where_option(" AND ".join(conditions))


def _named(columns: Iterable[pl.Series], pattern: re.Pattern[str], n_rows: int) -> np.ndarray:
    """bool[row], whether a cell matches, in a column in which not every cell does."""
    found = np.zeros(n_rows, bool)
    for rows, texts in map(distinct_text, columns):
        matches = np.array([bool(pattern.search(name_key(text))) for text in texts])
        if not matches.all():
            found |= matches[rows]
    return found


def _rows(frame: pl.DataFrame, kept: np.ndarray) -> pl.DataFrame:
    return take_rows(frame, np.flatnonzero(kept))


def _repeats_a_row(totals: pl.DataFrame) -> bool:
    """Whether two totals are equal rows, as when tables of the same people are stacked."""
    return len(set(map(repr, totals.iter_rows()))) < totals.height
