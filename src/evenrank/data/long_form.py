"""Lists held as one row for each user, with the items in one cell."""

import ast

import numpy as np
import polars as pl

from evenrank.data.columns import ALIASES, lookup_column, plain_name, usual_columns
from evenrank.data.frames import to_series
from evenrank.data.ids import one_as_text
from evenrank.data.roles import Roles
from evenrank.data.values import refuse_row
from evenrank.errors import InputError, note

_LISTS_OF_ITEMS = (*(f"{name}s" for name in ALIASES["item"]), "recommendations")
_ORDER = "score", "rank", "position"
_BY_ITEM = (*_ORDER, "label", "rating", "timestamp")


def in_long_form(frame: pl.DataFrame, roles: Roles) -> pl.DataFrame:
    """A row for each item, with a `rank` unless the lists state an order. Other frames stay."""
    name = _column_of_lists(frame, roles)
    if name is None:
        return frame
    lists = {name: _as_lists(frame[name])}
    lengths = _lengths(lists[name])
    parallel = [own for part in _BY_ITEM for own in _columns_for(frame, roles, part)]
    parallel += filter(None, (lookup_column(frame, own) for own in roles.group))
    for other in parallel:
        if _holds_lists(frame[other]):
            lists[other] = _as_lists(frame[other])
            if (unequal := _lengths(lists[other]) != lengths).any():
                refuse_row(frame[other], int(unequal.argmax()), f"{name!r} has another length")
    if not lengths.any():
        raise InputError(f"every list in column {name!r} is empty")
    if empty := np.count_nonzero(lengths == 0):
        note(f"{empty:,} rows have an empty list in column {name!r}, and so are in no figure")
    rows = np.repeat(np.arange(frame.height), lengths)
    columns = []
    for column in frame:
        if column.name not in lists:
            columns.append(column.gather(rows))
            continue
        cells = pl.Series(column.name, lists[column.name].to_arrow().flatten())
        if cells.dtype == pl.Struct:
            columns += cells.struct.unnest().get_columns()
        else:
            is_usual = (
                column.name == name and not roles.item and not [*usual_columns(frame, "item")]
            )
            columns.append(cells.alias("item") if is_usual else cells)
    if len({column.name for column in columns}) < len(columns):
        raise InputError(f"the records in column {name!r} repeat the name of another column")
    long = pl.DataFrame(columns)
    if any(_columns_for(long, roles, part) for part in _ORDER):
        return long
    ranks = np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows] + 1
    return long.hstack([pl.Series("rank", ranks)])


def _columns_for(frame: pl.DataFrame, roles: Roles, part: str) -> list[str]:
    named = getattr(roles, part)
    return list(
        filter(None, [lookup_column(frame, named)] if named else usual_columns(frame, part))
    )


def _column_of_lists(frame: pl.DataFrame, roles: Roles) -> str | None:
    if own := _columns_for(frame, roles, "item"):
        return own[0] if _holds_lists(frame[own[0]]) else None
    name = next((own for own in frame.columns if plain_name(own) in _LISTS_OF_ITEMS), None)
    if name is None or not _holds_lists(frame[name]):
        return None
    # With one score for a row, the row is what is ranked, and its list only describes it.
    judged = [own for part in (*_ORDER, "label") for own in _columns_for(frame, roles, part)]
    return name if all(_holds_lists(frame[own]) for own in judged) else None


def _holds_lists(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype in (pl.List, pl.Array)
    if not (column[:100].str.starts_with("[").any() and column.str.contains(r"^\[.*\]$").all()):
        return False
    # An id may stand in brackets, but a column of lists has some that are longer than one.
    return column.str.contains(r"^\[.+[, ].+\]$").any()


def _as_lists(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column.arr.to_list() if column.dtype == pl.Array else column
    lists = []
    for row, cell in enumerate(column):
        try:
            values = ast.literal_eval(cell or "[]")
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            values = None
        # Python joins NumPy's `['a' 'b']` into one text, and takes its `...` for a value.
        is_flat = isinstance(values, list) and all(type(own) in (int, float, str) for own in values)
        if not is_flat or "' '" in (cell or ""):
            refuse_row(column, row, """a list such as [1, 2] or ["a", "b"] is needed""")
        lists.append([one_as_text(own) for own in values])
    return to_series(lists, column.name)


def _lengths(lists: pl.Series) -> np.ndarray:
    return lists.to_arrow().value_lengths().fill_null(0).to_numpy()
