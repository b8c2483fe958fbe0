"""Sorting rows by several keys, by packing the keys into one int64 for NumPy's vectorised sort.

It is several times as fast as `numpy.lexsort`, and unlike Polars' sort it works after a fork.
"""

from collections.abc import Iterable

import numpy as np

_LARGEST = 2**63 - 1


def sort_order(keys: Iterable[np.ndarray]) -> np.ndarray:
    """The indices [n] that sort rows by the first of `keys` (each [n]), then the second, and so on.

    The sort is ascending. Rows that agree in every key come in no particular order.
    """
    return np.argsort(_merge(keys))


def dense_ranks(keys: Iterable[np.ndarray]) -> np.ndarray:
    """Each row's rank [n] by `keys`, from 0 and with no gaps. Rows with equal keys share a rank."""
    return _ranks(_merge(keys))


def _merge(keys: Iterable[np.ndarray]) -> np.ndarray:
    """One int64 key that sorts as all `keys` do. It stops at a key known to have no ties."""
    merged = None
    for key in keys:
        if not len(key):
            return np.zeros(0, np.int64)
        is_small = key.dtype.kind in "iu" and int(key.max()) - int(key.min()) < 2**31
        codes = (key.astype(np.int64) - key.min().astype(np.int64)) if is_small else _ranks(key)
        size = int(codes.max()) + 1
        if merged is not None and (int(merged.max()) + 1) * size > _LARGEST:
            merged = _ranks(merged)
        merged = codes if merged is None else merged * size + codes
        if not is_small and size == len(key):
            break
    assert merged is not None
    return merged


def _ranks(key: np.ndarray) -> np.ndarray:
    """The dense ranks of one key."""
    order = np.argsort(key)
    ascending = key[order]
    ranks = np.zeros(len(key), np.int64)
    ranks[order[1:]] = np.cumsum(ascending[1:] != ascending[:-1])
    return ranks
