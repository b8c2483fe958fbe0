"""Formulas for what the top of each list holds: NDKL of its groups, and its totals by category.

NDKL is the normalised discounted Kullback–Leibler divergence between the mix of groups in each
prefix of a list and the mix in its pool of candidates.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import xlogy

from evenrank.data.categories import Categories
from evenrank.data.groups import UNKNOWN, Groups
from evenrank.kernels.divergence import discounted_divergence
from evenrank.kernels.sorting import sort_order
from evenrank.metrics.positions import Placement, discounts, position_weights


def chance_of_selection(placement: Placement, k: int) -> np.ndarray:
    """float[rows]: each row's chance of the top k if its list's places were drawn by lot."""
    return (placement.places(k) / np.maximum(placement.pool_sizes, 1))[placement.queries]


def ndkl(placement: Placement, groups: Groups, k: int) -> np.ndarray:
    """Each query's Σ KL(mix of the top i ‖ mix of the pool) / log2(1 + i) over i ≤ k, normalised.

    The divisor is Σ 1 / log2(1 + i). The unknown count as a group. NaN for a query with no list.
    """
    size = len(groups.names) + 1
    codes = (groups.codes % size).astype(np.int32)
    weights = discounts(min(k, placement.longest))
    divergence = np.zeros(placement.n_queries)
    discounted_divergence(
        codes[placement.order],
        placement.last,
        np.append(placement.starts, len(placement.order)),
        codes[np.argsort(placement.queries, kind="stable")],
        np.append(0, np.cumsum(placement.pool_sizes)),
        weights,
        np.zeros((3, size), np.int64),
        np.zeros(len(weights) + 1),
        divergence,
    )
    divisors = np.append(np.nan, np.cumsum(weights)).take(placement.lengths, mode="clip")
    return np.maximum(divergence, 0) / divisors


def ndkl_ceiling(placement: Placement, groups: Groups) -> float:
    """The highest NDKL that any of these lists could have: if it held only its rarest group."""
    rarest = 0.5
    for code in range(UNKNOWN, len(groups.names)):
        counts = np.bincount(placement.queries[groups.codes == code], minlength=placement.n_queries)
        held = counts > 0
        rarest = (counts[held] / placement.pool_sizes[held]).min(initial=rarest)
    return -np.log(rarest)


def ndkl_influence(
    placement: Placement, groups: Groups, k: int, generator: np.random.Generator
) -> np.ndarray:
    """float[rows]: each row's jackknife influence, its query's NDKL less the NDKL without it.

    Without a row, each prefix that held it takes in the next row instead. That change is exact,
    for one random order of the ties; the change in the pool's mix is taken to first order.
    """
    near_top = placement.first <= k
    rows = placement.order[near_top]
    ties = generator.random(len(rows))
    rows = rows[sort_order([placement.queries[rows], placement.first[near_top], ties])]
    queries, codes = placement.queries[rows], groups.codes[rows]
    starts, ends = (np.searchsorted(queries, queries, side) for side in ("left", "right"))
    sizes = np.arange(len(rows)) - starts + 1

    def sum_before(values: np.ndarray, stops: np.ndarray) -> np.ndarray:
        return np.append(0, np.cumsum(values))[stops]

    def sum_from_here(values: np.ndarray) -> np.ndarray:
        return sum_before(values, ends) - sum_before(values, starts + sizes - 1)

    # The prefix that ends at a row adds weight · Σ count · log(count / pool share), over groups.
    weights = (sizes <= k) * position_weights(sizes)
    weights /= np.bincount(queries, weights)[queries] * sizes
    reach = sum_from_here(weights)
    weights_above = np.where(sizes > 1, np.roll(weights, 1), 0)
    influence, row_steps = np.zeros(len(placement.queries)), np.zeros(len(rows))
    for code in np.unique(codes):
        in_pool, in_top = groups.codes == code, codes == code
        pooled = np.maximum(placement.per_query(in_pool), 1)
        counts = np.maximum(np.cumsum(in_top) - sum_before(in_top, starts), 1)
        steps = xlogy(counts, counts) - xlogy(counts - 1, counts - 1)
        steps -= np.log(pooled[queries] / placement.pool_sizes[queries])
        row_steps[in_top] = steps[in_top]
        terms = weights_above * steps
        influence[rows[in_top]] += (sum_from_here(terms) - terms)[in_top]
        top_shares = np.bincount(queries, reach * in_top, placement.n_queries)
        influence[in_pool] -= (top_shares / pooled)[placement.queries[in_pool]]
    terms = weights_above * row_steps
    influence[rows] -= sum_from_here(terms) - terms
    return placement.centered(influence)


def category_totals(
    owners: np.ndarray, n_owners: int, categories: Categories, amounts: np.ndarray
) -> Iterator[np.ndarray]:
    """For each category in turn, float[owners]: Σ amounts[row] over each owner's rows in it."""
    rows = np.flatnonzero(amounts)
    owners, cells, amounts = owners[rows], categories.codes[rows], amounts[rows]
    for is_member in categories.membership.T:
        yield np.bincount(owners, amounts * is_member[cells], n_owners)
