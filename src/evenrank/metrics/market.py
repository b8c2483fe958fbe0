"""Formulas for provider floors, capacities and caps, which the audit and the re-ranker share.

They take counts of slots, the places in the lists' top k. Each caller does its own counting.
"""

import numpy as np

from evenrank.data.groups import UNKNOWN

_MANY_UNOWNED = 0.05  # of the catalogue
_quiet = np.errstate(divide="ignore", invalid="ignore")


@_quiet
def served(slots: np.ndarray, shares: np.ndarray, total: float) -> np.ndarray:
    """Each provider's slots over its fair share of the `total`. Infinite if it is owed none."""
    return np.where(shares > 0, slots / (shares * total), np.inf)


def unowned_fall_short(slots: np.ndarray, shares: np.ndarray, total: float, floor: float) -> bool:
    """Whether many items have no provider, and together get less than the `floor` of their share.

    Whoever owns them may then be short. The arguments are as for `served`.
    """
    share = 1 - shares.sum()
    return bool(share >= _MANY_UNOWNED and total - slots.sum() < floor * share * total - 1e-6)


def at_least(count: np.ndarray) -> np.ndarray:
    """The smallest whole number that reaches `count`, forgiving a rounding error in `count`."""
    return np.ceil(count * (1 - 1e-13))


def at_most(count: np.ndarray) -> np.ndarray:
    """The largest whole number within `count`, forgiving a rounding error in `count`."""
    return np.floor(count * (1 + 1e-13))


@_quiet
def capacity_used(slots: np.ndarray, capacities: np.ndarray) -> np.ndarray:
    """Each item's slots over its capacity. Infinite if it is shown with a capacity of 0."""
    return np.where(slots > 0, slots / capacities, 0)


def rows_of_providers(
    queries: np.ndarray, providers: np.ndarray, amounts: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Group rows by list and provider. All arguments go by row; unknown providers are left out.

    Returns three arrays, with an entry for each such pair that occurs: the list, the provider,
    and the number of its rows or the sum of their `amounts`.
    """
    known = providers != UNKNOWN
    pairs, places = np.unique(
        queries[known].astype(np.int64) << 32 | providers[known], return_inverse=True
    )
    counts = np.bincount(places, None if amounts is None else amounts[known], len(pairs))
    return pairs >> 32, pairs & 0xFFFFFFFF, counts
