"""`ListStream`: one request's lists a block at a time, and then whether they kept the target."""

import warnings
from collections.abc import Iterator

import numpy as np
import polars as pl

from evenrank.errors import TargetMissedWarning, note
from evenrank.models.reranker.outcomes import describe_misses
from evenrank.models.slim.batches import Batch
from evenrank.models.slim.judged import missed_by
from evenrank.models.slim.state import RecommenderState
from evenrank.models.slim.toplists import TopLists
from evenrank.models.slim.workers import Workers


class ListStream(Iterator[pl.DataFrame]):
    """The frames of `BalancedSLIM.recommend_batches`.

    A target is about all the users together, so the lists are judged only if the request has every
    known user. Any unknown users beside them count too.

    Attributes:
        missed: Once the stream has ended, whether those lists miss the target beyond chance.
    """

    def __init__(self, state: RecommenderState, batch: Batch, k: int, workers: Workers) -> None:
        self._state, self._batch, self._k, self._workers = state, batch, k, workers
        self._frames = batch.frames(self.blocks())
        self.missed = self._is_judged = False
        if state.correction is None or batch.are_new:
            return
        self._is_judged = np.count_nonzero(batch.rows >= 0) == len(state.fitted.problem.users)
        if not (self._is_judged or batch.recommender.is_exact(k)):
            note(
                f"the model was fitted to {state.correction.offsets.target}; with another k or a "
                "choice of items, its offsets still apply but the target may not hold"
            )

    def __next__(self) -> pl.DataFrame:
        return next(self._frames)

    def blocks(self) -> Iterator[TopLists]:
        """The lists as item codes. After the last block, a miss is warned of."""
        recommender, rows, k = self._batch.recommender, self._batch.rows, self._k
        are_stored = recommender.is_exact(k) and (rows >= 0).all()
        kept = []
        for block in recommender.blocks(rows, k, self._workers):
            if self._is_judged and not are_stored:
                kept.append(block)
            yield block
        if not self._is_judged:
            return
        assert self._state.correction is not None
        if not are_stored:
            misses = missed_by(recommender, rows, TopLists.joined(kept), k, self._workers.n_jobs)
        else:
            # These lists were solved for, so chance has no part in a miss.
            misses = () if self._state.correction.satisfied else self._state.checks
        if misses:
            self.missed = True
            message = f"these lists miss the model's target: {describe_misses(misses)}"
            warnings.warn(message, TargetMissedWarning, stacklevel=4)
