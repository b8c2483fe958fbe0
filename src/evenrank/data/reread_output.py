"""Reading tables that evenrank itself wrote, when a user passes them back with the same flags."""

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.columns import lookup_column
from evenrank.data.ids import distinct_values
from evenrank.data.rivals import run_against
from evenrank.data.role_columns import is_query_name
from evenrank.data.roles import Roles
from evenrank.errors import log, note, option

# The columns that follow the user and the item in a recommender's output.
_BESIDE_IDS = {"rank", "score", "fallback"}
# The column that marks the rows of a re-ranker's output that were no candidates.
ADDED = "from_score_more"


def under_given_names(frame: pl.DataFrame, user: str | None, item: str | None) -> pl.DataFrame:
    """Rename the `user` and `item` of a recommender's output to the names that the user gave.

    The output has those two names, whatever the training table called them. Other tables are
    left as they are, so that a mistyped name is still refused.
    """
    # A live recommender numbers its lists in a first column, if a user has several.
    columns = frame.columns[1:] if frame.columns[:1] == ["query"] else frame.columns
    rest = {name.replace("original_", "") for name in columns[2:]}
    if columns[:2] != ["user", "item"] or not {"rank", "score"} <= rest <= _BESIDE_IDS:
        return frame
    for role, given in (("user", user), ("item", item)):
        if given and not lookup_column(frame, given):
            log.info("took column %r of the lists for %r", role, given)
            frame = pl.DataFrame(
                [each.alias(given) if each.name == role else each for each in frame]
            )
    return frame


def is_as_written(frame: pl.DataFrame, lists: Candidates, found: Roles) -> bool:
    """Whether the ranks stand as evenrank writes them, beside scores that they need not follow.

    Each list's rows are then in the order of a column `rank`. The re-ranker puts that after the
    old score, and the recommender after a user and an item.
    """
    if found.rank != "rank" or found.score is None or lists.ranks is None:
        return False
    at = frame.columns.index("rank")
    if found.score not in frame.columns[:at] and (at < 2 or is_query_name(frame.columns[at - 2])):
        return False
    rows = np.argsort(lists.queries, kind="stable")
    queries, ranks = lists.queries[rows], lists.ranks[rows]
    return not ((queries[1:] == queries[:-1]) & (ranks[1:] < ranks[:-1])).any()


def added_rows(frame: pl.DataFrame) -> np.ndarray:
    """bool[row], whether the table marks it as `ADDED`, as it was written or read from text."""
    if ADDED not in frame.columns:
        return np.zeros(frame.height, bool)
    codes, texts = distinct_values(frame[ADDED])
    return np.array([text.lower() in ("true", "1") for text in texts])[codes]


def added_without_label(frame: pl.DataFrame, label: str) -> np.ndarray:
    """bool[row], whether it is marked as `ADDED` and its `label` is empty, as it was written."""
    if not (is_added := added_rows(frame)).any():
        return is_added
    codes, texts = distinct_values(frame[label])
    return is_added & np.array([not text for text in texts])[codes]


def is_recommender_output(frame: pl.DataFrame) -> bool:
    """Whether a table has just a recommender's columns, whatever its ids are called."""
    ids = 3 if frame.columns[:1] == ["query"] else 2
    rest = {name.replace("original_", "") for name in frame.columns[ids:]}
    return {"rank", "score"} <= rest <= _BESIDE_IDS


def note_unused_rank(frame: pl.DataFrame, lists: Candidates, found: Roles) -> None:
    """Warn if the re-ranker's output is being read in its old order.

    That output ends in a new column `rank`, and keeps the column that ordered it before.
    """
    named = found.position or found.rank or found.score
    if could_be_unused_rank(frame, found) and is_reordered(
        frame["rank"], lists.order, lists.queries
    ):
        note(
            f"lists are ordered by {named!r}, and column 'rank' orders them otherwise; if they "
            f"were re-ranked, give {option('rank', 'rank')}"
        )


def could_be_unused_rank(frame: pl.DataFrame, found: Roles) -> bool:
    """Whether the table ends in a column `rank`, and is ordered by another."""
    named = found.position or found.rank or found.score
    return frame.columns[-1] == "rank" and named not in (None, "rank")


def is_reordered(column: pl.Series, order: np.ndarray, queries: np.ndarray) -> bool:
    """Whether a column of ranks could be a re-ranker's, and departs from the lists' `order`."""
    ranks = column.cast(pl.Float64, strict=False).to_numpy()
    by_rank = np.lexsort([-order, ranks, queries])
    ranked, lists = order[by_rank], queries[by_rank]
    departs = ((ranked[1:] > ranked[:-1]) & (lists[1:] == lists[:-1])).any()
    return bool(departs) and not run_against(ranks, order, queries)
