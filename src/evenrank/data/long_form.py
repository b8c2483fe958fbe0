"""Exploding a table with a whole list of items in each cell into one row for each item.

Such a table has one row for each user, with cells like `[7, 8, 9]`. Other columns of lists of the
same lengths, such as scores, are exploded with it, and the remaining cells are repeated.
"""

import numpy as np
import polars as pl

from evenrank.data.columns import ALIASES, lookup_column, plain_name, usual_columns
from evenrank.data.ids import distinct_text
from evenrank.data.parsing.list_cells import as_lists, holds_lists, list_lengths
from evenrank.data.parsing.values import looks_numeric, numbers, refuse_row
from evenrank.data.roles import PLACES, Roles
from evenrank.data.runs import lay_out
from evenrank.errors import InputError, log, note, option

_LISTS_OF_ITEMS = (*(f"{name}s" for name in ALIASES["item"]), "recommendations")
_HIGHEST_GRADE = 10


def in_long_form(frame: pl.DataFrame, roles: Roles) -> pl.DataFrame:
    """The frame with a row for each item, or `frame` itself if it holds no lists of items.

    A `rank` is added from the order within the cells, unless some column could give the order.
    """
    name = _column_of_lists(frame, roles)
    if name is None:
        return frame
    lists = {
        column.name: as_lists(column)
        for column in frame
        if column.name == name or holds_lists(column)
    }
    lengths = list_lengths(lists[name])
    if not lengths.any():
        raise InputError(f"every list in column {name!r} is empty")
    if empty := np.count_nonzero(lengths == 0):
        note(f"{empty:,} rows have an empty list in column {name!r}")
    needed = _columns_for(frame, roles, *PLACES, "label", "rating", "timestamp")
    rows, places = lay_out(lengths)
    columns, by_item = [], []
    for column in frame:
        cell_lists = lists.get(column.name)
        if cell_lists is not None and np.array_equal(list_lengths(cell_lists), lengths):
            is_plural = column.name == name and not _columns_for(frame, roles, "item")
            cells = pl.Series(
                "item" if is_plural else cell_lists.name, cell_lists.to_arrow().flatten()
            )
            fields = cells.struct.unnest().get_columns() if cells.dtype == pl.Struct else [cells]
            columns += fields
            by_item += fields
        elif cell_lists is not None and column.name in needed:
            row = int((list_lengths(cell_lists) != lengths).argmax())
            refuse_row(column, row, f"{name!r} has another length")
        else:
            columns.append(column.gather(rows))
    if len({column.name for column in columns}) < len(columns):
        raise InputError(f"the records in column {name!r} repeat the name of another column")
    long = pl.DataFrame(columns)
    _refuse_items_as_labels(pl.DataFrame(by_item), roles)
    if _columns_for(long, roles, *PLACES) or _may_hold_an_order(pl.DataFrame(by_item), roles):
        return long
    log.info("took the order within column %r for the rank", name)
    return long.hstack([pl.Series("rank", places + 1)])


def rows_of_empty_lists(frame: pl.DataFrame, roles: Roles) -> pl.DataFrame | None:
    """The rows that `in_long_form` drops, without their columns of lists. None if it drops none."""
    name = _column_of_lists(frame, roles)
    if name is None or not len(rows := np.flatnonzero(list_lengths(as_lists(frame[name])) == 0)):
        return None
    single = [column for column in frame if column.name != name and not holds_lists(column)]
    return pl.DataFrame([column.gather(rows) for column in single])


def users_without_lists(
    frame: pl.DataFrame, roles: Roles, names: list[str], users: pl.DataFrame | None
) -> pl.DataFrame | None:
    """The side table of users to use once `frame` is exploded, which drops its empty lists.

    Users who got nothing must keep their attributes `names`. If there is no side table, the
    frame's rows become one. If there is one and it lacks such an attribute, that is refused.
    """
    name = _column_of_lists(frame, roles)
    if name is None or list_lengths(as_lists(frame[name])).all():
        return users
    single = pl.DataFrame(
        [column for column in frame if column.name != name and not holds_lists(column)]
    )
    stated = [attribute for attribute in names if lookup_column(single, attribute)]
    if users is None:
        return single if stated else None
    if lost := [attribute for attribute in stated if not lookup_column(users, attribute)]:
        raise InputError(
            f"users with an empty list would lose their {lost[0]!r}; put that column in the table "
            f"of {option('users')} too"
        )
    return users


def _columns_for(frame: pl.DataFrame, roles: Roles, *parts: str) -> list[str]:
    """The frame's columns that may play these roles: the one named, or all with a usual name."""
    found: list[str | None] = []
    for part in parts:
        named = getattr(roles, part)
        found += [lookup_column(frame, named)] if named else usual_columns(frame, part)
    return list(filter(None, found))


def _column_of_lists(frame: pl.DataFrame, roles: Roles) -> str | None:
    """The column whose cells are lists of items, if there is one."""
    items = _columns_for(frame, roles, "item")
    plural = (column for column in frame.columns if plain_name(column) in _LISTS_OF_ITEMS)
    name = items[0] if items else next(plural, None)
    if name is None or not holds_lists(frame[name], may_be_ids=bool(items)):
        return None
    if items and frame[name].dtype != pl.String:
        return name
    # With one score for a row, the row is what is ranked, and its brackets only describe it.
    if not all(
        holds_lists(frame[column]) for column in _columns_for(frame, roles, *PLACES, "label")
    ):
        return None
    owners = _columns_for(frame, roles, "query", "user")
    is_one_each = any(len(distinct_text(frame[owner])[1]) == frame.height for owner in owners)
    return name if items or is_one_each else None


def _may_hold_an_order(by_item: pl.DataFrame, roles: Roles) -> bool:
    """Whether an exploded column of numbers has no role, and so may be a score by another name."""
    others = _columns_for(by_item, roles, "item", "label", "timestamp")
    others += filter(None, (lookup_column(by_item, name) for name in roles.attributes))
    return any(looks_numeric(column) for column in by_item if column.name not in others)


def _refuse_items_as_labels(by_item: pl.DataFrame, roles: Roles) -> None:
    """Refuse guessed labels that look like item ids.

    Evaluation code often calls each user's held-out items `label` or `relevant`.
    """
    for name in () if roles.label else usual_columns(by_item, "label"):
        if not looks_numeric(by_item[name]) or numbers(by_item[name]).max() > _HIGHEST_GRADE:
            raise InputError(
                f"the lists in column {name!r} look like items and not labels. Give relevant items "
                f"as a table of their own with {option('test')}; if they are labels, say so with "
                f"{option('label')}"
            )
