"""(list, item) pairs with their scores, and their keys."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Pairs(NamedTuple):
    """(list, item) pairs with the model's score for each, as three arrays of one length."""

    lists: np.ndarray
    items: np.ndarray
    scores: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable["Pairs"]) -> "Pairs":
        """Concatenate one or more sets of pairs. Duplicates are kept."""
        lists, items, scores = zip(*parts, strict=True)
        return cls(np.concatenate(lists), np.concatenate(items), np.concatenate(scores))

    def take(self, rows: np.ndarray) -> "Pairs":
        """Some of the pairs, by mask or by index."""
        return Pairs(self.lists[rows], self.items[rows], self.scores[rows])


def pair_keys(lists: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Each (list, item) pair as one int64, as in `Candidates.pairs`."""
    return lists.astype(np.int64) << 32 | items


def are_among(keys: np.ndarray, held: np.ndarray) -> np.ndarray:
    """For each key, whether the sorted keys `held` have it."""
    if not len(held):
        return np.zeros(len(keys), bool)
    return held.take(np.searchsorted(held, keys), mode="clip") == keys
