"""Relative scores, by which every user's list weighs the same when a target is met.

A user with a short history has small scores. A solver that maximises the sum of all scores would
take the slots of such users first, and leave the heavy users' lists as they were.
"""

from typing import NamedTuple, Self

import numpy as np

from evenrank.models.slim.toplists import TopLists


class RelativeScale(NamedTuple):
    """Turns the model's scores into parts of the total of their own list's top k.

    Where fewer than k items score above 0, popular items fill the list, and their slots would look
    free. So in such a *thin* list, the items that score 0 carry on from its weakest score, in
    proportion to their popularity. No list's order changes.

    Attributes:
        totals: float[lists], the total of each top k, with any such items. It is above 0.
        weakest: float[lists], the most that such an item counts as. 0 unless the list is thin.
        leading: float[lists], the popularity at which it counts as that.
        popularity: float[items].
    """

    totals: np.ndarray
    weakest: np.ndarray
    leading: np.ndarray
    popularity: np.ndarray

    @classmethod
    def of(cls, best: TopLists, k: int, popularity: np.ndarray) -> Self:
        """From each user's top-scoring items, best first."""
        items, scores = best.head(k)
        totals = scores.sum(axis=1, dtype=float)
        if scores.size and scores[:, -1].all():
            return cls(totals, np.zeros(len(totals)), np.ones(len(totals)), popularity)
        fillers = np.where((scores == 0) & (items >= 0), popularity[items], 0).astype(float)
        leading = fillers.max(axis=1, initial=0)
        weakest = scores.min(axis=1, where=scores > 0, initial=np.inf).astype(float)
        weakest = np.where(np.isinf(weakest), 1.0, weakest) * (leading > 0)
        leading[leading == 0] = 1
        totals += weakest * fillers.sum(axis=1) / leading
        totals[totals == 0] = 1
        return cls(totals, weakest, leading, popularity)

    def scores(self, lists: np.ndarray, items: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The relative scores of (list, item) pairs that have these `scores`; float[pairs]."""
        if self.weakest.any():
            parts = np.minimum(self.popularity[items] / self.leading[lists], 1)
            scores = np.where(scores > 0, scores, self.weakest[lists] * parts)
        return scores / self.totals[lists]
