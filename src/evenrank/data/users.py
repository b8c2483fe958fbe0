"""The link between users and queries, for tables in which one user makes several queries.

It lets a table by user, such as a test table or a history, be joined to lists by query, and lets
one user's lists be resampled together.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow.compute as pc

from evenrank.data.candidate_table import CandidateTable
from evenrank.data.columns import find_column
from evenrank.data.frames import take_or_null
from evenrank.data.id_spelling import check_spelt_alike
from evenrank.data.ids import as_text, encode_ids, lookup_ids
from evenrank.data.runs import lay_out
from evenrank.errors import InputError


class QueriesOfUsers(NamedTuple):
    """The distinct (user, query) pairs, sorted by user, as positions in the two Series of ids."""

    users: np.ndarray
    queries: np.ndarray
    user_ids: pl.Series
    query_ids: pl.Series

    @classmethod
    def of(cls, table: CandidateTable) -> "QueriesOfUsers | None":
        """From a table of lists. None unless it has a column of users apart from its queries."""
        column = find_column(table.frame, "user", table.roles.user)
        if column in (None, table.roles.query, table.roles.item) or table.roles.query is None:
            return None
        return cls.of_column(table.frame[column], table.candidates.queries, table.query_ids)

    @classmethod
    def of_column(
        cls, users: pl.Series, queries: np.ndarray, query_ids: pl.Series
    ) -> "QueriesOfUsers | None":
        """From each row's user id and query code. None if no row has a user."""
        stated = users.is_not_null().to_numpy()
        if not stated.any():
            return None
        codes, ids = encode_ids(users.filter(stated))
        pairs = np.unique(codes.astype(np.int64) << 32 | queries[stated])
        return cls(pairs >> 32, pairs & 0xFFFFFFFF, ids, query_ids)

    def by_query(self, query_ids: pl.Series) -> np.ndarray | None:
        """A user code for each of `query_ids`; a query with no known user gets a code to itself.

        None unless some user makes several queries, and no query has two users.
        """
        if not len(self.user_ids) < len(self.queries) == len(np.unique(self.queries)):
            return None
        users = len(self.user_ids) + np.arange(len(query_ids))
        users[lookup_ids(query_ids, self.query_ids)[self.queries]] = self.users
        return users

    def users_of(self, queries: pl.Series) -> pl.Series:
        """The user id for each of these query ids, or null, for a table that has only queries.

        Without it, a side table of users would be joined on the query ids.
        """
        users = np.full(len(self.query_ids) + 1, -1)
        users[self.queries] = self.users
        return take_or_null(self.user_ids, users[lookup_ids(self.query_ids, queries)])

    def with_queries(
        self, frame: pl.DataFrame, user: str, name: str, *, once: bool
    ) -> pl.DataFrame:
        """Add a column of queries, called `name`, to a frame that has only the column `user`.

        Each row is repeated under every query of its user, or put `once` under the first. A user
        who made no query gets a placeholder query, which has no list.
        """
        encode_ids(frame[user])  # Refuses an empty cell, by its row.
        users = lookup_ids(self.user_ids, frame[user])
        if (users < 0).all():
            raise InputError(f"its column {user!r} shares no user with the audited table")
        check_spelt_alike(self.user_ids, frame[user], f"its column {user!r}")
        first, stop = (np.searchsorted(self.users, users, side) for side in ("left", "right"))
        counts = np.ones(len(users), int) if once else np.maximum(stop - first, 1)
        rows, places = lay_out(counts)
        pairs = first[rows] + places
        placeholders = pl.Series(as_text(frame[user].gather(rows))).str.replace(
            "^", "none of user "
        )
        known = as_text(self.query_ids.gather(self.queries[pairs]))
        queries = pc.if_else(users[rows] >= 0, known, as_text(placeholders))
        return pl.DataFrame([*(column.gather(rows) for column in frame), pl.Series(name, queries)])
