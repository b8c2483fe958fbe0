"""Clustering the lists or rows that are not independent evidence.

Copies of a list, one search's impressions and one user's lists must stay on one side of a split,
and be resampled together, or held-out figures and intervals would look better than they are.
Clusters are the connected components of those links.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from evenrank.data.candidates import Candidates
from evenrank.data.features import row_keys
from evenrank.kernels.sorting import dense_ranks

# Equal lists are taken for copies if chance would give fewer than this many of their kind.
COINCIDENCES = 0.1
_HEAVY_SHARE = 0.1
_FEWEST_UNITS = 10


def are_enough(sizes: np.ndarray) -> bool:
    """Whether clusters of these sizes are enough to resample, by Kish's effective sample size.

    A few large clusters among many small ones count as few.
    """
    sizes = sizes.astype(float)
    return bool(sizes.sum() ** 2 >= _FEWEST_UNITS * (sizes**2).sum() > 0)


def list_copies(lists: Candidates, content: Sequence[np.ndarray]) -> np.ndarray:
    """[list], a dense code shared by copies of a list. `content` has the arrays to compare."""
    return _copies(lists.queries, row_keys(content))


def row_copies(content: Sequence[np.ndarray]) -> np.ndarray:
    """[row], a dense code shared by copies of a row: rows equal in all the arrays of `content`.

    As for lists, rows that could well be equal by chance are not copies.
    """
    size = len(content[0])
    parts = [row_keys([np.full(size, at), column]) for at, column in enumerate(content)]
    return _copies(np.tile(np.arange(size), len(parts)), np.concatenate(parts))


def joined(units: np.ndarray, *owners: np.ndarray | None) -> np.ndarray:
    """Merge the `units` that share an owner, and give each element its cluster's dense code.

    `units` and each of `owners` are codes for the same elements. Clusters are numbered in order of
    first appearance, so that correcting one cell of a table does not reshuffle a split.
    """
    for owner in owners:
        if owner is not None:
            size = int(units.max() + owner.max()) + 2
            links = coo_array((np.ones(len(units)), (units, units.max() + 1 + owner)), (size, size))
            units = connected_components(links, directed=False)[1][units]
    _, firsts, codes = np.unique(units, return_index=True, return_inverse=True)
    return dense_ranks([firsts])[codes]


def kept_together(lists: Candidates, content: Sequence[np.ndarray] = ()) -> np.ndarray:
    """[row], the cluster that a split must keep whole: copies, and a search's or a user's lists.

    Copies are found by `content`, if it is given. A search or a user that holds over a tenth of
    the rows would leave folds empty, so its lists are not merged.
    """
    present, queries = np.unique(lists.queries, return_inverse=True)
    units = _copies(queries, row_keys(content)) if content else np.arange(len(present))
    for owners in (lists.searches, lists.users):
        if owners is not None:
            wider = joined(units, owners[present])
            is_heavy = np.bincount(wider[queries]) > _HEAVY_SHARE * len(lists)
            units = dense_ranks([wider, np.where(is_heavy[wider], units, 0)])
    return joined(units)[queries]


def _copies(owners: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """[owner], a dense code shared by owners that are copies: they have the same parts.

    `parts` are uint64 hashes, and `owners` says whose each is. Short lists of few values are often
    equal by chance, and those are no copies. That chance is estimated as the product, over an
    owner's parts, of the share of other distinct owners that have the part.
    """
    sums = np.zeros(owners.max() + 1, np.uint64)
    np.add.at(sums, owners, parts)
    _, firsts, kinds = np.unique(sums, return_index=True, return_inverse=True)
    if len(firsts) == len(sums):
        return kinds
    shown = np.flatnonzero(firsts[kinds[owners]] == owners)
    pairs = np.sort(kinds[owners[shown]] << 32 | dense_ranks([parts[shown]]))
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]  # `np.unique` hashes, which takes far longer.
    holders, held = pairs >> 32, pairs & 0xFFFFFFFF
    with np.errstate(divide="ignore"):
        logs = np.log((np.bincount(held)[held] - 1) / len(firsts))
    is_copied = len(sums) * np.exp(np.bincount(holders, logs, len(firsts))) < COINCIDENCES
    return dense_ranks([kinds, np.where(is_copied[kinds], 0, np.arange(len(sums)))])
