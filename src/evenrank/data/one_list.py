"""Refusing to read a table with no query column as one list, if another id could be the query."""

import math

import numpy as np
import polars as pl

from evenrank.data import column_names
from evenrank.data.columns import ID_NAMES, plain_name, usual_columns
from evenrank.data.fields import unnamed_fields
from evenrank.data.ids import distinct_values
from evenrank.data.role_columns import columns_named
from evenrank.data.roles import Roles
from evenrank.errors import listing, option, public_error

# A call to a running re-ranker with more rows than this is not taken for one request.
LONGEST_REQUEST = 5000
_BEYOND_CHANCE = math.log(1e-9)


def check_one_list(
    frame: pl.DataFrame,
    named: Roles,
    found: Roles,
    ranks: np.ndarray | None = None,
    *,
    may_be_request: bool = False,
) -> None:
    """Refuse a table that has no query, if a column with no role could tell lists apart.

    Args:
        frame: The table.
        named: The columns that the user gave a role.
        found: The columns that are read.
        ranks: [row], the ranks or positions, if there are any. If none repeats, there is one list.
        may_be_request: Whether the table may be one request to a running re-ranker. An id that
            some of its items happen to share must not stop that.
    """
    ids = possible_list_ids(frame, named, found)
    if not ids or _are_distinct(ranks):
        return
    may_be_request &= frame.height <= LONGEST_REQUEST
    if fields := unnamed_fields(frame, _may_name_lists):
        frame = frame.hstack(fields)
    possible = [
        name for name in ids if _could_be_query(frame[name], may_be_request and not _is_list(name))
    ]
    if possible:
        raise public_error(
            f"found no query column, and {listing(possible, 3, longest=200)} could tell lists "
            f"apart; name it with {option('query')}. If all rows are one list, drop that column, "
            "or add a column 'query' with one value"
        )


def possible_list_ids(frame: pl.DataFrame, named: Roles, found: Roles) -> list[str]:
    """The columns and fields that `check_one_list` looks into, as their names alone decide."""
    if found.query or found.impression or not found.has_top:
        return []
    fields = unnamed_fields(frame, _may_name_lists)
    ids = [name for name in frame.columns if column_names.is_list(name) or _is_other_id(name)]
    ids += [field.name for field in fields if not column_names.is_item_trait(field.name)]
    ids += [name for name in usual_columns(frame, "item") if name not in ids]
    ids = [name for name in ids if name != found.item or column_names.is_list(name)]
    in_use = columns_named(frame, named) if ids else set()
    return [name for name in ids if name not in in_use]


def _may_name_lists(field: str) -> bool:
    return _is_list(field) or column_names.is_id(field) or plain_name(field) in ID_NAMES


def _is_list(name: str) -> bool:
    return column_names.is_list(name) or column_names.is_list(name.rpartition(".")[2])


def _is_other_id(name: str) -> bool:
    return column_names.is_id(name) and not column_names.is_item_trait(name)


def _are_distinct(ranks: np.ndarray | None) -> bool:
    return ranks is not None and bool(np.diff(np.sort(ranks[np.isfinite(ranks)])).all())


def _could_be_query(column: pl.Series, must_be_sorted: bool) -> bool:
    """Whether it would give several lists, most of whose rows have others to be ranked with."""
    codes, texts = distinct_values(column)
    sizes = np.bincount(codes)[[text != "" for text in texts]]
    if len(sizes) < 2 or 2 * sizes[sizes > 1].sum() <= len(codes):
        return False
    return not must_be_sorted or _stand_together(codes)


def _stand_together(codes: np.ndarray) -> bool:
    """Whether each id's rows are consecutive, which a random order would hardly ever give."""
    if (np.diff(codes) < 0).any():  # Codes go by first appearance.
        return False
    sizes = np.bincount(codes).tolist()
    such_orders = math.lgamma(len(sizes) + 1) + sum(math.lgamma(size + 1) for size in sizes)
    return such_orders - math.lgamma(len(codes) + 1) < _BEYOND_CHANCE
