"""Sorting by several keys, on NumPy's vectorised sort of one 64-bit key.

It is several times as fast as `numpy.lexsort`, and unlike Polars' sort it survives a fork.
"""

from collections.abc import Iterable

import numpy as np

_LARGEST = 2**63 - 1


def sort_order(keys: Iterable[np.ndarray]) -> np.ndarray:
    """Row numbers in ascending order of the first key, then the second, and so on."""
    return np.argsort(_merge(keys))


def dense_ranks(keys: Iterable[np.ndarray]) -> np.ndarray:
    """Codes from 0 in that order, equal for rows that agree in every key."""
    return _ranks(_merge(keys))


def _merge(keys: Iterable[np.ndarray]) -> np.ndarray:
    """One integer key that sorts as all of them do. Keys past the deciding one are not read."""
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
    order = np.argsort(key)
    ascending = key[order]
    ranks = np.zeros(len(key), np.int64)
    ranks[order[1:]] = np.cumsum(ascending[1:] != ascending[:-1])
    return ranks
