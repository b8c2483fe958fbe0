"""Which column orders a table that is audited under a target, or exactly.

A target's columns describe the candidates: `score = "prediction"` says what to re-rank by. The
re-ranker's output keeps that column beside its new `rank`, so the same target would order the
output as it was before re-ranking. This module tells such a table from one of candidates. Where it
cannot, and the two orders differ, it refuses.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from evenrank.data.candidate_rows import lists_of
from evenrank.data.columns import find_column, lookup_column
from evenrank.data.parsing.values import numbers
from evenrank.data.rivals import run_against
from evenrank.data.roles import Roles
from evenrank.data.scores import oriented_scores
from evenrank.errors import InputError, log, option

_WRITTEN = "rank"  # the column that evenrank adds to the lists that it writes
_PRECEDENCE = ("position", "rank", "score")  # Of the roles that are named, the first decides.


@dataclass(frozen=True)
class OrderRule:
    """What a call says that bears on the order of its lists.

    Attributes:
        keywords: The roles that the call names itself, and does not take from its target.
        k: The longest list that the re-ranker would have written for the target.
        has_pool: Whether the candidates are in another table, so that this one holds the lists.
    """

    keywords: frozenset[str]
    k: int
    has_pool: bool

    def roles_for(self, frame: pl.DataFrame, roles: Roles) -> Roles:
        """`roles`, with the score, rank and position by which to read `frame`."""
        written = lookup_column(frame, _WRITTEN)
        if written in {lookup_column(frame, name) for name in roles.attributes}:
            written = None  # It is a group, such as a military rank.
        # Beside a propensity, a position weighs the clicks and orders nothing.
        places = _PRECEDENCE[1:] if roles.weighs_clicks else _PRECEDENCE
        roles = self._without_unused(frame, roles, places, has_rank=written is not None)
        role = next((name for name in places if getattr(roles, name)), None)
        if role is None or written is None or not roles.has_top:
            return roles
        column = find_column(frame, role, getattr(roles, role))
        assert column is not None
        if column == written or (role in self.keywords and role != "score"):
            return roles
        if (lists := _WrittenLists.of(frame, roles, written)) is None:
            return roles

        is_output = (
            self.has_pool
            or lists.ranks.max() <= self.k
            or lookup_column(frame, f"original_{_WRITTEN}") is not None
        )
        is_turned = role == "score" and roles.lower_is_better
        values = oriented_scores(frame[column], is_turned, allow_missing=True)
        if lists.agree_with(role, values):
            # The ranks also say how tied rows were ordered.
            is_usable = is_output and role != "position"
            return roles.overridden({"rank": written}) if is_usable else roles
        offer = ""
        if role == "score" and run_against(lists.ranks, values[lists.rows], lists.queries):
            is_output = False
            if roles.lower_is_better is None:
                offer = f". If its lowest is best, give {option('lower_is_better', True)}"
        if role in self.keywords and not is_output:
            return roles
        if role in self.keywords or role == "position" or not is_output:
            is_given = role in self.keywords
            other_way = f"drop column {written!r}" if is_given else f"name it with {option(role)}"
            raise InputError(
                f"columns {column!r} and {written!r} order the lists differently. If they were "
                f"re-ranked, give {option('rank', written)}; to order them by {column!r}, "
                f"{other_way}{offer}"
            )
        log.info(
            "ordered the lists by %r, as re-ranking writes them, and not by %r", written, column
        )
        return roles.overridden({"rank": written})

    def _without_unused(
        self, frame: pl.DataFrame, roles: Roles, places: tuple[str, ...], *, has_rank: bool
    ) -> Roles:
        """Drop the target's places that a keyword overrides, or that this table does without."""
        given = [index for index, name in enumerate(places) if name in self.keywords]
        unused = list(places[: given[0]]) if given else []
        if given or has_rank or roles.selected:
            unused += [
                name
                for name in places
                if name not in self.keywords
                and not lookup_column(frame, getattr(roles, name) or "")
            ]
        return roles.without(*unused)


@dataclass(frozen=True)
class _WrittenLists:
    """A table's lists, in the order of its column "rank".

    Attributes:
        rows: Its row numbers, sorted by list and then by rank.
        ranks: The ranks of those rows.
        queries: Their lists.
    """

    rows: np.ndarray
    ranks: np.ndarray
    queries: np.ndarray

    @classmethod
    def of(cls, frame: pl.DataFrame, roles: Roles, column: str) -> "_WrittenLists | None":
        """None if evenrank did not write the column: a cell is no number, or all are alike."""
        try:
            ranks = numbers(frame[column])
        except InputError:
            return None
        if not len(ranks):
            return None
        query = find_column(frame, "query", roles.query or roles.user)
        impression = find_column(frame, "impression", roles.impression)
        ids = [frame[name] for name in (query, impression) if name]
        queries = lists_of(ids, frame.height).queries
        if ranks.min() == ranks.max() and queries.max() + 1 < len(queries):
            return None
        rows = np.lexsort([ranks, queries])
        return cls(rows, ranks[rows], queries[rows])

    def agree_with(self, role: str, values: np.ndarray) -> bool:
        """Whether a column of scores, ranks or positions puts no row elsewhere than these ranks."""
        values = values[self.rows]
        if role == "position":  # Positions keep their gaps, so the same order is not enough.
            return bool(np.array_equal(values, self.ranks))
        order = values if role == "score" else -values
        is_lower = (np.diff(self.queries) == 0) & (np.diff(self.ranks) > 0)
        return not (is_lower & (order[1:] > order[:-1])).any()
