"""Finds the lists that are snapshots of one search, as in a daily export with new query ids.

They hold the same items with the same outcomes, though a column such as the search's age differs.
Lists that rank one catalogue, or that number their items from 0, are independent all the same.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.dependence import COINCIDENCES, joined
from evenrank.data.features import row_keys
from evenrank.kernels.sorting import dense_ranks

# An item in over this share of the lists is a catalogue's or a place, and identifies no search.
_COMMON_SHARE = 0.5
# The least correlation of an item's outcomes between lists with the same items.
_LEAST_AGREEMENT = 0.75


def with_snapshots(lists: Candidates, items: np.ndarray | None) -> Candidates:
    """The lists, with the snapshots of a search marked in `searches`.

    `items` [row] say what is ranked. The outcomes are the labels, or else the order. A click log
    has its own rule, in `data.searches`.
    """
    if items is None or lists.propensities or lists.n_queries < 2:
        return lists
    outcomes = lists.order if lists.labels is None else lists.labels
    found = snapshots(lists.queries, lists.n_queries, items, outcomes)
    return lists if found is None else replace(lists, searches=joined(found, lists.searches))


def row_columns(queries: np.ndarray, columns: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The `columns`, each [row], that vary within some list, and so describe what is ranked."""
    member = np.zeros(queries.max() + 1, np.intp)
    member[queries] = np.arange(len(queries))
    peers = member[queries]
    return [each for each in columns if not np.array_equal(each, each[peers], equal_nan=True)]


def snapshots(
    queries: np.ndarray, n_lists: int, items: np.ndarray, outcomes: np.ndarray
) -> np.ndarray | None:
    """[list], a code shared by the snapshots of one search. None if there are none.

    The arrays go by row. `items` are codes, hashes or values that are equal for one item.
    """
    keys = items if items.dtype == np.uint64 else row_keys([items])
    hashes = np.zeros(n_lists, np.uint64)
    np.add.at(hashes, queries, keys)
    _, sets, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    if counts.max() == 1:
        return None
    codes = dense_ranks([keys]).astype(np.int64)
    pairs, pair_of_row = np.unique(queries.astype(np.int64) << 32 | codes, return_inverse=True)
    holders, held = pairs >> 32, pairs & 0xFFFFFFFF
    shares = np.bincount(held)[held] / n_lists
    # A list's chance of holding a given set is about the product of its items' shares.
    by_chance = n_lists * np.exp(np.bincount(holders, np.log(shares), n_lists))
    has_common = np.bincount(holders, shares > _COMMON_SHARE, n_lists) > 0
    recurs = (counts[sets] > 1) & (by_chance < COINCIDENCES) & ~has_common
    kept = recurs[holders]
    if not kept.any():
        return None
    residuals = np.bincount(pair_of_row, _centred(queries, outcomes))[kept]
    cells = dense_ranks([sets[holders[kept]], held[kept]])
    in_others = (np.bincount(cells, residuals)[cells] - residuals) / (counts[sets] - 1)[
        holders[kept]
    ]
    if residuals @ in_others < _LEAST_AGREEMENT * (residuals @ residuals):
        return None
    return np.where(recurs, sets, n_lists + np.arange(n_lists))


def _centred(queries: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """[row], the rank of its outcome among all, less its list's mean of those."""
    _, levels, counts = np.unique(outcomes, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[levels]
    return ranks - np.bincount(queries, ranks)[queries] / np.bincount(queries)[queries]
