"""How slots fall to providers and items, from counts. The audit and the re-ranker share these."""

import numpy as np

from evenrank.data.groups import UNKNOWN

_quiet = np.errstate(divide="ignore", invalid="ignore")


@_quiet
def served(slots: np.ndarray, shares: np.ndarray, total: float) -> np.ndarray:
    """Each provider's slots over its fair share of the `total`. Infinite if it is owed none."""
    return np.where(shares > 0, slots / (shares * total), np.inf)


def at_least(count: np.ndarray) -> np.ndarray:
    """Rounded up, but not for an error in the last bits."""
    return np.ceil(count * (1 - 1e-13))


def at_most(count: np.ndarray) -> np.ndarray:
    """Rounded down, but not for an error in the last bits."""
    return np.floor(count * (1 + 1e-13))


@_quiet
def capacity_used(slots: np.ndarray, capacities: np.ndarray) -> np.ndarray:
    """Each item's lists over its capacity. Infinite if it has none, and is shown."""
    return np.where(slots > 0, slots / capacities, 0)


def rows_of_providers(
    queries: np.ndarray, providers: np.ndarray, amounts: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair of a list and a known provider, with the number of its rows or their `amounts`."""
    known = providers != UNKNOWN
    pairs, places = np.unique(
        queries[known].astype(np.int64) << 32 | providers[known], return_inverse=True
    )
    counts = np.bincount(places, None if amounts is None else amounts[known], len(pairs))
    return pairs >> 32, pairs & 0xFFFFFFFF, counts
