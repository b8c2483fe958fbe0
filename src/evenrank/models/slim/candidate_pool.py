"""The items that each list is chosen from, and their passage through the re-ranker."""

from typing import NamedTuple

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.marketplace import Marketplace
from evenrank.models.slim.toplists import TopLists

# Far below float32's resolution: it keeps tied items in the order that the model gave them.
_STEP_PER_PLACE = 1e-12


class CandidatePool(NamedTuple):
    """Distinct pairs of a list and an item: each user's `best`, and then any that were added."""

    best: TopLists
    lists: np.ndarray
    items: np.ndarray
    scores: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, best: TopLists) -> "CandidatePool":
        cells = best.cells()
        return cls(best, cells[0], best.items[cells], best.scores[cells], cells[1])

    @property
    def is_added(self) -> np.ndarray:
        return self.places == self.best.items.shape[1]

    @property
    def merits(self) -> np.ndarray:
        """The scores, with ties broken."""
        return self.scores - _STEP_PER_PLACE * self.places

    def plus(self, lists: np.ndarray, items: np.ndarray, scores: np.ndarray) -> "CandidatePool":
        """With those of these pairs that it lacks."""
        held = np.sort(np.append(self.lists.astype(np.int64) << 32 | self.items, -1))
        pairs, new = np.unique(lists.astype(np.int64) << 32 | items, return_index=True)
        new = new[held.take(np.searchsorted(held, pairs), mode="clip") != pairs]
        added = lists[new], items[new], scores[new], np.full(len(new), self.best.items.shape[1])
        joined = (
            np.append(old, own.astype(old.dtype)) for old, own in zip(self[1:], added, strict=True)
        )
        return CandidatePool(self.best, *joined)

    def trimmed(self, rows: np.ndarray) -> "CandidatePool":
        """With none of the added pairs but those among these rows."""
        is_kept = ~self.is_added
        is_kept[rows] = True
        return CandidatePool(self.best, *(own[is_kept] for own in self[1:]))

    def as_candidates(self, market: Marketplace, users: np.ndarray) -> Candidates:
        """`users` holds the code of each list's user."""
        rows = Candidates(
            queries=self.lists.astype(np.int32),
            n_queries=len(users),
            items=self.items,
            scores=self.merits,
            tie_keys=(users[self.lists].astype(np.int64) << 32) + self.items,
        )
        return market.describe(rows, users)

    def choose(self, rows: np.ndarray, ranks: np.ndarray, k: int) -> TopLists:
        """Lists of the `rows` of `as_candidates` that the re-ranker chose, at their `ranks`."""
        chosen = TopLists.empty(len(self.best.items), min(k, self.best.items.shape[1]))
        cells = self.lists[rows], ranks - 1
        chosen.items[cells], chosen.scores[cells] = self.items[rows], self.scores[rows]
        return chosen
