"""The one rule for what a list with no relevant row means: nothing to find, or nothing found.

If the labels cover the list's whole pool, there was nothing to find, and accuracy leaves the list
out. If they cover only the rows that were shown, the system missed, and the list scores 0.
"""

from enum import IntEnum

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.truncation import LONGEST_CUT, common_cut, is_spike

# With no more than this share of the lists longer than k, the table is one of top lists.
_FEW_POOLS = 0.1


class Reach(IntEnum):
    """What one list's labels cover. From `TOP` on, its relevant items are unknown."""

    POOL = 0  # all its candidates
    SHORT_POOL = 1  # at most k rows, in a table whose other lists are pools
    TOP = 2  # its first rows, unless the user vouches that those are all
    PART = 3  # no row, or only the first few of its known candidates


def labelled_rows(lists: Candidates) -> np.ndarray:
    """int[list], its rows with a label, but for masked ones that may be padding."""
    if lists.labels is None:
        return np.zeros(lists.n_queries, int)
    queries = lists.queries
    if lists.masked is not None and not masks_candidates(lists).any():
        queries = queries[~lists.masked]
    return np.bincount(queries, minlength=lists.n_queries)


def masks_candidates(lists: Candidates) -> np.ndarray:
    """bool[list], whether it has masked rows that are no padding, as some such row is relevant."""
    if lists.masked is None or lists.labels is None or not (lists.labels[lists.masked] > 0).any():
        return np.zeros(lists.n_queries, bool)
    return np.bincount(lists.queries[lists.masked], minlength=lists.n_queries) > 0


def label_reach(
    sizes: np.ndarray,
    k: int,
    *,
    cut_at: np.ndarray | None = None,
    is_pool: np.ndarray | bool = False,
    lacks_labels: np.ndarray | bool = False,
) -> np.ndarray:
    """int8[list], each one's `Reach`.

    Args:
        sizes: int[list], its labelled rows, in the table that has the most of them.
        k: The number of places that count.
        cut_at: As `Candidates.cut_at`.
        is_pool: bool[list], whether it is known to hold all its candidates.
        lacks_labels: bool[list], whether some of its candidates have no label.
    """
    at_k, *beside = (int(np.count_nonzero(sizes == size)) for size in (k, k + 1, k - 1 or k + 1))
    has_few_pools = np.count_nonzero(sizes > k) <= _FEW_POOLS * np.count_nonzero(sizes)
    short = Reach.TOP if has_few_pools or is_spike(at_k, max(beside)) else Reach.SHORT_POOL
    is_cut = cut_at > 0 if cut_at is not None and common_cut(cut_at, sizes) else False
    reach = np.select(
        [(sizes == 0) | (lacks_labels & (sizes <= LONGEST_CUT * k)), is_pool, is_cut, sizes > k],
        [Reach.PART, Reach.POOL, Reach.TOP, Reach.POOL],
        short,
    )
    return reach.astype(np.int8)


def reach_of(lists: Candidates, k: int, *, vouched: bool = False) -> np.ndarray:
    """The `label_reach` that some lists carry, or else that of their own rows.

    With `vouched`, the user says that each list holds all its candidates.
    """
    reach = lists.label_reach
    if reach is None:
        reach = label_reach(
            labelled_rows(lists), k, cut_at=lists.cut_at, is_pool=masks_candidates(lists)
        )
    return np.where(reach < Reach.PART, Reach.POOL, reach) if vouched else reach
