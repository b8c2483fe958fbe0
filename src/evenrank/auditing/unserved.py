"""Finds those who got nothing, and so have no row in the audited table."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from evenrank.auditing.matching import MatchedTables
from evenrank.data.candidate_table import CandidateTable
from evenrank.data.columns import lookup_column
from evenrank.data.entities import find_side_key
from evenrank.data.groups import Groups, encode_groups
from evenrank.data.ids import lookup_ids
from evenrank.data.roles import PLACES
from evenrank.data.users import QueriesOfUsers


def empty_lists(table: CandidateTable, rows: pl.DataFrame | None) -> dict[str, CandidateTable]:
    """The `rows` whose cell of items was empty, as one more table to join, under "empty".

    Each borrows an item so that it can be matched. It is no candidate, and only brings its list.
    """
    if rows is None or table.item_ids is None or not (table.roles.item and table.roles.query):
        return {}
    items = table.item_ids.gather(np.zeros(rows.height, int)).alias(table.roles.item)
    roles = table.roles.without(*PLACES, "label", "propensity", "selected", "cutoff", "count")
    return {"empty": table.reader.read(rows.hstack([items]), [], roles, is_rewritten=True)}


def unlisted_users(matched: MatchedTables, groups: Groups | None) -> dict[str, np.ndarray]:
    """By attribute of the lists' user `groups`: int[group], its users who are only in `users`.

    It is empty unless each list is a user's. A user who made no query asked for nothing.
    """
    table = matched.tables["table"]
    users, roles = table.reader.users, table.roles
    if users is None or groups is None or not roles.query or roles.impression:
        return {}
    if QueriesOfUsers.of(table) or not (key := find_side_key(users, "user", roles.query)):
        return {}
    is_unlisted = lookup_ids(matched.query_ids, users[key]) < 0
    if not is_unlisted.any():
        return {}

    def sizes(names: Sequence[str], in_lists: Groups) -> np.ndarray:
        columns = [found for name in names if (found := lookup_column(users, name))]
        if len(columns) < len(names):
            return np.zeros(len(in_lists.names), int)
        of_users = encode_groups(users[list(dict.fromkeys(columns))], min_groups=0)
        return of_users.recode(in_lists.names).take(is_unlisted).sizes

    found = {part.attribute: sizes([part.attribute], part) for part in groups.parts}
    return found | {groups.attribute: sizes(roles.user_group, groups)}
