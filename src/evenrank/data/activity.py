"""How active each list's user has been, from a table of past interactions."""

import numpy as np

from evenrank.data.candidate_table import CandidateTable
from evenrank.data.frames import TableLike
from evenrank.data.id_spelling import check_spelt_alike
from evenrank.data.ids import lookup_ids
from evenrank.data.other_tables import read_other
from evenrank.data.users import QueriesOfUsers
from evenrank.errors import InputError, listing


def read_activity(table: CandidateTable, history: TableLike | None) -> np.ndarray | None:
    """[lists of `table`], the number of items in its user's `history`, which may be 0.

    None without a history.
    """
    if history is None:
        return None
    past = read_other(table, "history", history)
    check_spelt_alike(table.query_ids, past.query_ids, "the history table")
    lists = lookup_ids(table.query_ids, past.query_ids)[past.candidates.queries]
    if (lists < 0).all():
        raise InputError(
            f"the history shares no user with the lists: it has {listing(past.query_ids[:3])}, "
            f"against {listing(table.query_ids[:3])}"
        )
    counts = np.bincount(lists[lists >= 0], minlength=table.candidates.n_queries)
    queries = QueriesOfUsers.of(table)
    if queries is None or (users := queries.by_query(table.query_ids)) is None:
        return counts
    # A user's history is read under one of their lists, and counts for them all.
    return np.bincount(users, counts)[users].astype(int)
