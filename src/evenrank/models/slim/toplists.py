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

    def take(self, users: np.ndarray) -> "TopLists":
        """Some of the lists, by mask or by index."""
        return TopLists(self.items[users], self.scores[users])

    def is_outside(self, other: "TopLists") -> np.ndarray:
        """Which entries are items that the same user's `other` list lacks; bool[users, k]."""
        starts = np.arange(len(self.items), dtype=np.int64)[:, None] << 32
        return (self.items >= 0) & ~np.isin(starts + self.items, starts + other.items)

    def keeps_limit(self, plain: "TopLists", max_changed: int | None) -> np.ndarray:
        """Whether each list has at most so many items that its `plain` one lacks; bool[users]."""
        return self.is_outside(plain).sum(axis=1) <= (
            np.inf if max_changed is None else max_changed
        )

    def followed_by(self, other: "TopLists") -> "TopLists":
        """Each list, and then those entries of the `other` one that it lacks."""
        items = np.hstack([self.items, np.where(other.is_outside(self), other.items, -1)])
        scores = np.hstack([self.scores, other.scores]) * (items >= 0)
        rows, order = np.arange(len(items))[:, None], np.argsort(items < 0, kind="stable")
        return TopLists(items[rows, order], scores[rows, order])

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the position (from 0) of each entry that is not padding, row by row."""
        lists, places = np.nonzero(self.items >= 0)
        return lists, places
