"""Counts the top-k slots of each owner (a provider or an item), over every order of tied rows.

Where a tie lies across the cut, an owner's slots are hypergeometric. So the mean, the extremes and
the chance of none are all exact. The Gini coefficient and Lorenz curve of the slots are here too.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from evenrank.data.groups import UNKNOWN
from evenrank.metrics.market import rows_of_providers
from evenrank.metrics.positions import Placement


class SlotCounts(NamedTuple):
    """Parallel arrays: an owner's code, and its mean, fewest and most slots.

    `log_none` is the logarithm of its chance of getting no slot.
    """

    owners: np.ndarray
    mean: np.ndarray
    fewest: np.ndarray
    most: np.ndarray
    log_none: np.ndarray

    def in_all(self, count: int) -> "SlotCounts":
        """Summed over the lists, whose ties fall independently, for owners 0 to `count` − 1."""
        sums = (np.bincount(self.owners, column, count).astype(float) for column in self[1:])
        return SlotCounts(np.arange(count), *sums)

    def take(self, is_kept: np.ndarray) -> "SlotCounts":
        """The entries that a mask marks."""
        return SlotCounts(*(column[is_kept] for column in self))

    @property
    def shown(self) -> float:
        """The mean number of owners that get a slot."""
        return float(-np.expm1(self.log_none).sum())


def slots_by_list(placement: Placement, k: int, owners: np.ndarray) -> SlotCounts:
    """An entry for each list and each owner that can be in its top k. `owners` is int[rows]."""
    near = (placement.first < k) & (owners[placement.order] != UNKNOWN)
    rows, first, last = placement.order[near], placement.first[near], placement.last[near]
    queries, is_tied = placement.queries[rows], last > k
    # A list has at most one run of ties across its cut: `rivals` rows for `places` places.
    rivals, places = np.ones(placement.n_queries), np.zeros(placement.n_queries)
    rivals[queries[is_tied]] = (last - first)[is_tied]
    places[queries[is_tied]] = k - first[is_tied]
    lists, whose, sure = rows_of_providers(queries, owners[rows])
    tied = np.zeros(len(lists))
    if is_tied.any():
        tied = rows_of_providers(queries, owners[rows], is_tied)[2]
    sure = sure - tied
    rivals, places = rivals[lists], places[lists]
    fewest = sure + np.maximum(places - (rivals - tied), 0)
    log_none, is_open = np.full(len(lists), -np.inf), fewest == 0
    every, others, drawn = rivals[is_open], (rivals - tied)[is_open], places[is_open]
    log_none[is_open] = _log_ways(others, drawn) - _log_ways(every, drawn)
    mean = sure + tied * places / rivals
    return SlotCounts(whose, mean, fewest, sure + np.minimum(tied, places), log_none)


def _log_ways(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The logarithm of the number of ways to fill `places` in order from `rows`."""
    return gammaln(rows + 1) - gammaln(rows - places + 1)


def gini(amounts: np.ndarray) -> float:
    """The Gini coefficient, Σ |xᵢ − xⱼ| / (2 n Σ x). NaN if there is nothing to share."""
    count, total = len(amounts), amounts.sum()
    if not total:
        return np.nan
    weights = 2 * np.arange(count) - count + 1
    return max(float((weights * np.sort(amounts)).sum() / (count * total)), 0.0)


def lorenz(amounts: np.ndarray, most_points: int = 200) -> tuple[np.ndarray, np.ndarray]:
    """Points of the Lorenz curve: shares of the owners, poorest first, and of what they hold."""
    held = np.append(0, np.cumsum(np.sort(amounts)))
    points = np.unique(np.linspace(0, len(amounts), most_points + 1).round().astype(int))
    return points / len(amounts), held[points] / held[-1]
