"""Gives users' past interactions their groups and categories, to show beside E@k."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.auditing.matching import MatchedTables
from evenrank.data.candidate_table import CandidateTable
from evenrank.data.candidates import Candidates
from evenrank.data.categories import encode_categories
from evenrank.data.columns import lookup_column
from evenrank.data.frames import take_or_null
from evenrank.data.groups import Groups, encode_groups, groups_per_owner
from evenrank.data.id_spelling import check_spelt_alike
from evenrank.data.ids import lookup_ids
from evenrank.errors import InputError, listing, note, option


def describe_history(
    history: CandidateTable, matched: MatchedTables, lists: Candidates
) -> Candidates:
    """The history's rows, with user groups and categories.

    Each comes from the history's own column if it has one, and else from the audited `lists`.
    """
    past, roles, audited = history.candidates, history.roles, lists.user_groups
    assert audited is not None and roles.category is not None
    check_spelt_alike(matched.query_ids, history.query_ids, "the history table")
    list_of_user = lookup_ids(matched.query_ids, history.query_ids)

    def groups_of_users(names: Sequence[str], in_lists: Groups) -> Groups:
        columns = [found for name in names if (found := lookup_column(history.frame, name))]
        if len(columns) < len(names):
            if (list_of_user < 0).all():
                raise InputError(
                    f"the history has no column {listing(names)}, and shares no user with the "
                    f"lists: it has {listing(history.query_ids[:3])}, against "
                    f"{listing(matched.query_ids[:3])}"
                )
            return in_lists.take(list_of_user)
        by_row = encode_groups(history.frame[columns], min_groups=0).recode(in_lists.names)
        by_user = groups_per_owner(by_row, past.queries, history.query_ids, "user")
        return replace(by_user, attribute=in_lists.attribute)

    crossed = groups_of_users(roles.user_group, audited)
    parts = tuple(groups_of_users([part.attribute], part) for part in audited.parts)
    if lookup_column(history.frame, roles.category):
        categories = encode_categories(history.column(roles.category))
    else:
        by_item = encode_categories(_cells_by_item(history, matched, roles.category))
        categories = by_item.take(np.asarray(past.items))
    return replace(past, user_groups=replace(crossed, parts=parts), categories=categories)


def _cells_by_item(history: CandidateTable, matched: MatchedTables, name: str) -> pl.Series:
    """For each item of the history, its cell of column `name` in the other tables, or null."""
    if history.item_ids is None or matched.item_ids is None:
        raise InputError(f"the history needs a column {name!r}, or items that the lists have too")
    check_spelt_alike(matched.item_ids, history.item_ids, "the history table")
    column = matched.column(name, True)
    stated = np.flatnonzero(column.is_not_null().to_numpy())
    # The extra last entry answers for items that no other table has, whose code is −1.
    row_of_item = np.full(len(matched.item_ids) + 1, -1)
    row_of_item[np.asarray(matched.overlay.rows.items)[stated]] = stated
    rows = row_of_item[lookup_ids(matched.item_ids, history.item_ids)]
    if (rows < 0).any():
        note(
            f"{(rows < 0).sum():,} items of the history have no known {name!r}, so profile shares "
            f"are too low; give a table of items with {option('items')}"
        )
    return take_or_null(column, rows)
