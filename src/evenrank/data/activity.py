"""What each list's user has done before, from a table of past interactions."""

from typing import NamedTuple

import numpy as np

from evenrank.data.candidate_table import CandidateTable
from evenrank.data.frames import TableLike
from evenrank.data.id_spelling import check_spelt_alike
from evenrank.data.ids import lookup_ids
from evenrank.data.other_tables import read_other
from evenrank.data.users import QueriesOfUsers
from evenrank.errors import InputError, listing, note, plural


class History(NamedTuple):
    """Past interactions, matched to the lists of a table.

    Attributes:
        past: Their own table.
        users: [row of `past`], its user's code, or -1 for one who has no list.
        list_users: [list], its user's code.
    """

    past: CandidateTable
    users: np.ndarray
    list_users: np.ndarray

    @property
    def activity(self) -> np.ndarray:
        """[list], the number of items in its user's history, which may be 0."""
        counts = np.bincount(self.users + 1, minlength=self.list_users.max() + 2)
        return counts[self.list_users + 1]


def read_history(table: CandidateTable, history: TableLike | None) -> History | None:
    """The `history` of the users of a table's lists, if one is given."""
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
    queries = QueriesOfUsers.of(table)
    if queries is None or (users := queries.by_query(table.query_ids)) is None:
        users = np.arange(table.candidates.n_queries)
    # A user's history is read under one of their lists, and counts for them all.
    found = History(past, np.append(users, -1)[lists], users)
    if len(missing := np.flatnonzero(found.activity == 0)):
        examples = listing(table.query_ids.gather(missing[:3]))
        note(
            f"the history has nothing for the users of {len(missing):,} of "
            f"{plural(len(users), 'list')}, such as {examples}; they count as the least active"
        )
    return found
