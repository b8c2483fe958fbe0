"""Users' lists as two rectangular arrays."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class TopLists(NamedTuple):
    """Item codes int32[users, k], best first and -1 past a list's end, and their scores."""

    items: np.ndarray
    scores: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable["TopLists"]) -> "TopLists":
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    @classmethod
    def empty(cls, users: int, k: int) -> "TopLists":
        return cls(np.full((users, k), -1, np.int32), np.zeros((users, k), np.float32))

    def head(self, k: int) -> "TopLists":
        return TopLists(self.items[:, :k], self.scores[:, :k])

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The list and the position, from 0, of every entry, in reading order."""
        lists, places = np.nonzero(self.items >= 0)
        return lists, places
