"""The candidates that each user's list is chosen from, and their conversion for the re-ranker."""

from typing import NamedTuple

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.marketplace import Marketplace
from evenrank.models.reranker.widening.pairs import Pairs, are_among, pair_keys
from evenrank.models.slim.relative_scores import RelativeScale
from evenrank.models.slim.toplists import TopLists

# Far below float32's resolution: it keeps tied items in the order that the model gave them.
_STEP_PER_PLACE = 1e-12


class CandidatePool(NamedTuple):
    """Distinct (list, item) pairs: each user's top-scoring items, then any that widening added.

    Attributes:
        best: The top-scoring items that the pool started from, [lists, pool size].
        lists, items, scores: One entry for each candidate.
        places: Each candidate's position in `best`, from 0. An added one has the pool size.
        scale: What makes the scores relative for a re-ranker. None leaves them the model's own.
    """

    best: TopLists
    lists: np.ndarray
    items: np.ndarray
    scores: np.ndarray
    places: np.ndarray
    scale: RelativeScale | None = None

    @classmethod
    def of(cls, best: TopLists) -> "CandidatePool":
        """The pool that holds just these lists."""
        lists, places = best.cells()
        return cls(best, lists, best.items[lists, places], best.scores[lists, places], places)

    def relative(self, k: int, popularity: np.ndarray) -> "CandidatePool":
        """The pool with a `scale`, by which each list's top k weighs the same."""
        return self._replace(scale=RelativeScale.of(self.best, k, popularity))

    @property
    def totals(self) -> np.ndarray:
        """What each list's scores are divided by; float[lists]."""
        return np.ones(len(self.best.items)) if self.scale is None else self.scale.totals

    @property
    def scaled_scores(self) -> np.ndarray:
        """The scores on the scale that offsets are added to."""
        if self.scale is None:
            return self.scores
        return self.scale.scores(self.lists, self.items, self.scores)

    @property
    def pairs(self) -> Pairs:
        """Every candidate."""
        return Pairs(self.lists, self.items, self.scores)

    @property
    def is_added(self) -> np.ndarray:
        """Which candidates came from widening; bool[candidates]."""
        return self.places == self.best.items.shape[1]

    @property
    def effective_scores(self) -> np.ndarray:
        """The `scaled_scores` as float64, with ties broken by position in `best`."""
        return self.scaled_scores - _STEP_PER_PLACE * self.places

    def plain_top(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The candidates that are in their list's top k by score, and their ranks from 1."""
        top = np.flatnonzero(self.places < min(k, self.best.items.shape[1]))
        return top, self.places[top] + 1

    def plus(self, pairs: Pairs) -> "CandidatePool":
        """The pool with those of `pairs` that it does not hold yet, appended once each."""
        held = np.sort(pair_keys(self.lists, self.items))
        keys, first = np.unique(pair_keys(pairs.lists, pairs.items), return_index=True)
        new = pairs.take(first[~are_among(keys, held)])
        places = np.full(len(new.items), self.best.items.shape[1], self.places.dtype)
        return CandidatePool(
            self.best,
            np.append(self.lists, new.lists.astype(self.lists.dtype)),
            np.append(self.items, new.items.astype(self.items.dtype)),
            np.append(self.scores, new.scores.astype(self.scores.dtype)),
            np.append(self.places, places),
            self.scale,
        )

    def as_candidates(self, market: Marketplace, users: np.ndarray) -> Candidates:
        """The re-ranker's input, with a row for each candidate and the market's attributes.

        `users` holds the user code of each list; int[lists].
        """
        rows = Candidates(
            queries=self.lists.astype(np.int32),
            n_queries=len(users),
            items=self.items,
            scores=self.effective_scores,
            # By user and not by list, so that a user's ties fall the same way in any batch.
            tie_keys=(users[self.lists].astype(np.int64) << 32) + self.items,
        )
        return market.describe(rows, users)

    def choose(self, rows: np.ndarray, ranks: np.ndarray, k: int) -> TopLists:
        """The re-ranker's output as lists: candidates `rows` at `ranks`, which count from 1."""
        chosen = TopLists.empty(len(self.best.items), min(k, self.best.items.shape[1]))
        cells = self.lists[rows], ranks - 1
        chosen.items[cells] = self.items[rows]
        chosen.scores[cells] = self.scores[rows]
        return chosen
