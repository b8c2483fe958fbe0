"""Users' lists as two rectangular arrays, and their passage through the re-ranker."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.categories import Categories
from evenrank.data.groups import Groups

# Far below float32's resolution: it keeps tied items in the order that the model gave them.
_STEP_PER_PLACE = 1e-12


class TopLists(NamedTuple):
    """Item codes int32[users, k], best first and -1 past a list's end, and their scores."""

    items: np.ndarray
    scores: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable["TopLists"]) -> "TopLists":
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def head(self, k: int) -> "TopLists":
        return TopLists(self.items[:, :k], self.scores[:, :k])

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The list and the position, from 0, of every entry, in reading order."""
        lists, places = np.nonzero(self.items >= 0)
        return lists, places

    def as_candidates(
        self,
        users: np.ndarray,
        user_groups: Groups | None,
        item_groups: Groups | None,
        categories: Categories | None,
    ) -> Candidates:
        """The entries as candidates. `users` holds the code of each list's user."""
        lists, places = self.cells()
        items = self.items[lists, places]
        return Candidates(
            queries=lists.astype(np.int32),
            n_queries=len(self.items),
            items=items,
            scores=self.scores[lists, places] - _STEP_PER_PLACE * places,
            tie_keys=(users[lists].astype(np.int64) << 32) + items,
            groups=None if item_groups is None else item_groups.take(items),
            user_groups=None if user_groups is None else user_groups.take(users),
            categories=None if categories is None else categories.take(items),
        )

    def choose(self, rows: np.ndarray, ranks: np.ndarray, k: int) -> "TopLists":
        """Lists of the `rows` of `as_candidates` that the re-ranker chose, at their `ranks`."""
        shape = len(self.items), min(k, self.items.shape[1])
        chosen = TopLists(np.full(shape, -1, np.int32), np.zeros(shape, np.float32))
        lists, places = (axis[rows] for axis in self.cells())
        chosen.items[lists, ranks - 1] = self.items[lists, places]
        chosen.scores[lists, ranks - 1] = self.scores[lists, places]
        return chosen
