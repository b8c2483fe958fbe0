"""What the top of each list holds: groups against the pool, and categories."""

from collections.abc import Iterator

import numpy as np

from evenrank.data.categories import Categories
from evenrank.data.groups import Groups
from evenrank.kernels.divergence import discounted_divergence
from evenrank.metrics.positions import Placement, discounts


def chance_of_selection(placement: Placement, k: int) -> np.ndarray:
    """Each row's chance of the top k if its query's places were drawn by lot from the pool."""
    pool_sizes = np.bincount(placement.queries, minlength=placement.n_queries)
    return (np.minimum(placement.lengths, k) / np.maximum(pool_sizes, 1))[placement.queries]


def ndkl(placement: Placement, groups: Groups, k: int) -> np.ndarray:
    """Each query's Σ KL(mix of the top i ‖ mix of the pool) / log2(1 + i) over i ≤ k, normalised.

    The divisor is Σ 1 / log2(1 + i). The unknown count as a group. NaN for a query with no list.
    """
    size = len(groups.names) + 1
    codes = (groups.codes % size).astype(np.int32)
    weights = discounts(min(k, placement.longest))
    pool_sizes = np.bincount(placement.queries, minlength=placement.n_queries)
    divergence = np.zeros(placement.n_queries)
    discounted_divergence(
        codes[placement.order],
        placement.last,
        np.append(placement.starts, len(placement.order)),
        codes[np.argsort(placement.queries, kind="stable")],
        np.append(0, np.cumsum(pool_sizes)),
        weights,
        np.zeros((3, size), np.int64),
        np.zeros(len(weights) + 1),
        divergence,
    )
    divisors = np.append(np.nan, np.cumsum(weights)).take(placement.lengths, mode="clip")
    return np.maximum(divergence, 0) / divisors


def category_totals(
    owners: np.ndarray, n_owners: int, categories: Categories, amounts: np.ndarray
) -> Iterator[np.ndarray]:
    """For each category in turn, each owner's sum of amounts[row] over its rows of that kind."""
    rows = np.flatnonzero(amounts)
    owners, cells, amounts = owners[rows], categories.codes[rows], amounts[rows]
    for is_member in categories.membership.T:
        yield np.bincount(owners, amounts * is_member[cells], n_owners)
