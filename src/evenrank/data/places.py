"""Places that a table would be misread without: an unnamed `position`, and a rank for not shown."""

from collections.abc import Collection

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.columns import lookup_column
from evenrank.data.parsing.values import numbers
from evenrank.data.role_columns import columns_named
from evenrank.data.roles import Roles
from evenrank.errors import InputError, option, public_error
from evenrank.kernels.sorting import dense_ranks, sort_order

# Places are hardly ever shared within a list, and the codes of job titles often are.
_MOST_SHARED = 0.1
# The lowest rank marks rows as not shown if it has so many ties, and this many times all others'.
_FEWEST_MARKED, _TIMES_OTHER_TIES = 10, 3


def unnamed_positions(
    frame: pl.DataFrame, lists: Candidates, taken: Collection[str | None]
) -> np.ndarray | None:
    """[row], the places in a column `position` that is not `taken`; infinite if not shown.

    None if there is no such column, or it holds something else, such as job titles.
    """
    column = lookup_column(frame, "position")
    if column is None or column in taken:
        return None
    try:
        places = np.nan_to_num(numbers(frame[column], allow_missing=True), nan=np.inf)
    except InputError:
        return None
    if _marks_unshown(places, lists.queries):
        places = np.where(places == places.min(), np.inf, places)
    is_shown = np.isfinite(places)
    shown, queries = places[is_shown], lists.queries[is_shown]
    if not len(shown) or shown.min() < 0 or (shown != np.floor(shown)).any():
        return None
    have_tops = 2 * len(np.unique(queries[shown <= 1])) > np.count_nonzero(np.bincount(queries))
    return places if have_tops and _ties(shown, queries) <= _MOST_SHARED * len(shown) else None


def check_unnamed_positions(
    frame: pl.DataFrame, lists: Candidates, named: Roles, found: Roles
) -> None:
    """Refuse to order lists by a guessed score, if they seem to have been shown in another order.

    `named` has the columns that the user gave a role, and `found` those that were read.
    """
    if lists.scores is None or not lists.has_top or named.score or found.rank or found.position:
        return
    places = unnamed_positions(frame, lists, columns_named(frame, named))
    if places is None:
        return
    rows = np.flatnonzero(lists.scores > -np.inf)
    rows = rows[sort_order([lists.queries[rows], places[rows], -lists.scores[rows]])]
    if ((np.diff(lists.queries[rows]) == 0) & (np.diff(lists.scores[rows]) > 0)).any():
        column = lookup_column(frame, "position")
        raise public_error(
            f"columns {column!r} and {found.score!r} put the rows in different orders; to judge "
            f"the lists as they were shown, give {option('position', column)} (or "
            f"{option('rank')}, if it counts from 0), and to judge the scores, give "
            f"{option('score', found.score)}"
        )


def check_unshown_ranks(lists: Candidates, found: Roles) -> None:
    """Refuse a rank such as 0 or −1 that seems to mean not shown, since it would come first."""
    if lists.ranks is not None and lists.has_top and _marks_unshown(lists.ranks, lists.queries):
        raise public_error(
            f"many rows of a list share a rank under 1 in column {found.rank!r}, which would put "
            "them first; if they were not shown, leave those cells empty, and if they tie for the "
            "top, number the ranks from 1"
        )


def _marks_unshown(ranks: np.ndarray, queries: np.ndarray) -> bool:
    """Whether the rows of a list pile up at one rank under 1, beside others that count from there.

    True ties for the top are followed by a gap, as in 0, 0, 2, or come with ties further down.
    """
    lowest = ranks.min(initial=np.inf)
    if lowest > 0:
        return False
    is_lowest = ranks == lowest
    piles = np.bincount(queries, is_lowest)
    if np.maximum(piles - 1, 0).sum() < _FEWEST_MARKED:
        return False
    is_other = ~is_lowest & np.isfinite(ranks)
    has_first = np.bincount(queries, is_other & (ranks <= 1)) > 0
    marked = np.maximum(piles[has_first] - 1, 0).sum()
    return bool(
        marked >= _FEWEST_MARKED
        and ranks[is_other].min() >= 0
        and marked > _TIMES_OTHER_TIES * _ties(ranks[is_other], queries[is_other])
    )


def _ties(places: np.ndarray, queries: np.ndarray) -> int:
    """The number of rows whose place an earlier row of their list has."""
    return len(places) - int(dense_ranks([queries, places]).max()) - 1
