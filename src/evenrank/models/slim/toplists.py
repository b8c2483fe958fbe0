"""Many users' ranked lists, as two rectangular arrays."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class TopLists(NamedTuple):
    """One ranked list in each row.

    Attributes:
        items: Item codes, int32[users, k], best first. A short list is padded with -1.
        scores: The items' scores, float32[users, k].
    """

    items: np.ndarray
    scores: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable["TopLists"]) -> "TopLists":
        """Stack the lists of several blocks of users, which must have the same k."""
        items, scores = zip(*parts, strict=True)
        return cls(np.concatenate(items), np.concatenate(scores))

    @classmethod
    def empty(cls, users: int, k: int) -> "TopLists":
        """Lists that hold only padding."""
        return cls(np.full((users, k), -1, np.int32), np.zeros((users, k), np.float32))

    def head(self, k: int) -> "TopLists":
        """The first k entries of each list."""
        return TopLists(self.items[:, :k], self.scores[:, :k])

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the position (from 0) of each entry that is not padding, row by row."""
        lists, places = np.nonzero(self.items >= 0)
        return lists, places
