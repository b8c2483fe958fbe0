"""Exploding a table with a whole list of items in each cell into one row for each item.

Such a table has one row for each user, with cells like `[7, 8, 9]`. Other columns of lists of the
same lengths, such as scores, are exploded with it, and the remaining cells are repeated.
"""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from evenrank.data.arrow_types import series_of
from evenrank.data.column_names import is_id
from evenrank.data.columns import ALIASES, lookup_column, plain_name, usual_columns, with_fields
from evenrank.data.fields import column_listing, field_column, fields_of
from evenrank.data.ids import distinct_text
from evenrank.data.parsing.list_cells import as_lists, holds_lists, list_lengths
from evenrank.data.parsing.values import looks_numeric, numbers, refuse_row
from evenrank.data.roles import PLACES, Roles
from evenrank.data.runs import is_constant_within, lay_out
from evenrank.errors import InputError, listing, log, note, option

_LISTS_OF_ITEMS = (*(f"{name}s" for name in ALIASES["item"]), "recommendations")
_HIGHEST_GRADE = 10
# Given as the column of ranks, it says that the lists are stored best first.
_LIST_ORDER = "list_order"
_SEPARATED = r"^\{.*\}$|\w\s*[|,;]\s*\w"
_ORDER_NAMES = {*ALIASES["score"], *ALIASES["rank"], "position"}


def in_long_form(frame: pl.DataFrame, roles: Roles, *, needs_order: bool = False) -> pl.DataFrame:
    """The frame with a row for each item, or `frame` itself if it holds no lists of items.

    A `rank` is added from the order within the cells, unless some column or field could give the
    order. A caller that `needs_order` then gets a refusal, which names those.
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
    nested = fields_of(frame)
    # Records that the user reaches into by dotted names stay whole, so those names go on working.
    kept_whole = {nested[each].path[0] for each in lists if each in nested} - {name}
    for column in frame:
        cell_lists = lists.get(column.name)
        if column.name in kept_whole or column.dtype == pl.Struct:
            columns.append(_exploded_in_place(column, lengths, rows))
        elif cell_lists is not None and np.array_equal(list_lengths(cell_lists), lengths):
            is_plural = column.name == name and not _columns_for(frame, roles, "item")
            cells = series_of(
                "item" if is_plural else cell_lists.name, cell_lists.to_arrow().flatten()
            )
            fields = [cells]
            if cells.dtype == pl.Struct:
                is_named_item = column.name == name and bool(roles.item)
                fields = _fields_as_columns(cells, frame, is_named_item=is_named_item)
            columns += fields
            by_item += fields
        elif cell_lists is not None and column.name in needed:
            row = int((list_lengths(cell_lists) != lengths).argmax())
            why = "give a value for each of its items, such as 1 or 0 for a click, and no ids"
            refuse_row(column, row, f"{name!r} has another length; {why}")
        else:
            columns.append(column.gather(rows))
    if len({column.name for column in columns}) < len(columns):
        raise InputError(
            f"the records in column {name!r} repeat the name of another column; name their field "
            f"of ids with {option('item')}, and others likewise: {column_listing(frame[[name]])}"
        )
    long = with_fields(pl.DataFrame(columns), roles.column_names)
    _refuse_items_as_labels(pl.DataFrame(by_item), roles)
    if plain_name(roles.rank or "") == plain_name(_LIST_ORDER):
        is_present = lookup_column(long, _LIST_ORDER)
        return long if is_present else long.hstack([pl.Series(_LIST_ORDER, places + 1)])
    if _columns_for(long, roles, *PLACES):
        return long
    if rivals := _possible_orders(long, by_item, rows, roles):
        if needs_order and not _is_ordered_otherwise(roles):
            raise InputError(
                f"found no score or rank column for the lists in {name!r}, but "
                f"{listing(rivals, 5, longest=200)} could order them; name the one that does with "
                f"{option('score')} or {option('rank')}. If they are stored best first, give "
                f"{option('rank', _LIST_ORDER)}"
            )
        return long
    if _has_order_beside(name, nested):
        return long
    log.info("took the order within column %r for the rank", name)
    return long.hstack([pl.Series("rank", places + 1)])


def _exploded_in_place(column: pl.Series, lengths: np.ndarray, rows: np.ndarray) -> pl.Series:
    """A cell for each of `rows`. Lists of these `lengths`, at any depth, give one element each."""
    if column.dtype == pl.Struct and column.struct.fields:
        fields = [_exploded_in_place(field, lengths, rows) for field in column.struct.unnest()]
        return pl.DataFrame(fields).to_struct(column.name)
    is_list = column.dtype in (pl.List, pl.Array)
    if is_list and np.array_equal(list_lengths(as_lists(column)), lengths):
        return series_of(column.name, column.to_arrow().flatten())
    return column.gather(rows)


def _has_order_beside(name: str, fields: Collection[str]) -> bool:
    """Whether the items are a field, and a field beside it is named like a score or a rank."""
    records = name.rpartition(".")[0]
    beside = [field.removeprefix(f"{records}.") for field in fields if field.startswith(records)]
    return name in fields and not _ORDER_NAMES.isdisjoint(map(plain_name, beside))


def _fields_as_columns(
    records: pl.Series, frame: pl.DataFrame, *, is_named_item: bool
) -> list[pl.Series]:
    """A column for each field that is not in `frame` under its dotted name already.

    If the user named the records as the items, their field of ids takes their name.
    """
    fields = records.struct.unnest()
    new_names = {}
    if is_named_item:
        ids = list(usual_columns(fields, "item"))
        if not ids and (plain_id := lookup_column(fields, "id")):
            ids = [plain_id]
        if len(ids) != 1:
            raise InputError(
                f"column {records.name!r} holds lists of records; name their field of ids with "
                f"{option('item')}: {column_listing(records.to_frame())}"
            )
        new_names[ids[0]] = records.name
    return [
        field.alias(new_names.get(field.name, field.name))
        for field in fields
        if field.name in new_names or f"{records.name}.{field.name}" not in frame.columns
    ]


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
        if named:
            found.append(lookup_column(frame, named))
        else:  # A column of lists of items may be called `ranking`.
            item = lookup_column(frame, roles.item or "")
            found += [name for name in usual_columns(frame, part) if name != item]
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


def _possible_orders(
    long: pl.DataFrame, by_item: list[pl.Series], lists: np.ndarray, roles: Roles
) -> list[str]:
    """The items' columns and fields of numbers with no role, which may be scores by another name.

    `by_item` has the columns that were exploded, and `lists` [row] the list that a row came from.
    """
    named = [*roles.attributes, *roles.ids, *filter(None, [roles.selected])]
    others = _columns_for(long, roles, "item", "label", "timestamp")
    others += filter(None, (lookup_column(long, name) for name in named))
    fields = [
        field_column(long, field) for field in fields_of(long).values() if not field.has_fields
    ]
    exploded = {column.name for column in by_item}
    return list(
        dict.fromkeys(
            column.name
            for column in (*by_item, *fields)
            if column.name not in others
            and not is_id(column.name)
            and column.dtype != pl.Boolean
            and looks_numeric(column)
            and (column.name in exploded or not is_constant_within(distinct_text(column)[0], lists))
        )
    )


def _is_ordered_otherwise(roles: Roles) -> bool:
    """Whether the lists need no order, or the user has named or derived one."""
    is_derived = any(plain_name(name) in _ORDER_NAMES for name, _ in roles.derive)
    return not roles.has_top or is_derived or any(getattr(roles, part) for part in PLACES)


def list_form_hint(frame: pl.DataFrame, roles: Roles) -> str:
    """The end of a message about a missing order, if the items look like lists such as `a|b|c`."""
    plural = [column for column in frame.columns if plain_name(column) in _LISTS_OF_ITEMS]
    for name in _columns_for(frame, roles, "item") or plural:
        cells = frame[name].head(100).to_list() if frame[name].dtype == pl.String else []
        if 2 * sum(bool(re.search(_SEPARATED, cell or "")) for cell in cells) > len(cells):
            return f". If column {name!r} holds whole lists, save each in brackets, as [a, b, c]"
    return ""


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
