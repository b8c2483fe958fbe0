"""Checks the calls that a user's training loop makes to `FairObjective`, and counts its rounds.

LightGBM and XGBoost give a custom objective only the scores and their dataset. Whether the rows are
the objective's, and which round this is, have to be worked out from those.
"""

from collections.abc import Sequence
from typing import Protocol, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from evenrank.data.candidates import Candidates
from evenrank.data.outcomes import GoodOutcome
from evenrank.errors import InputError, listing

_SAME_ORDER = "give the model and the objective the same rows in the same order"


class BoosterDataset(Protocol):
    """What `lightgbm.Dataset` and `xgboost.DMatrix` have in common."""

    def get_label(self) -> ArrayLike | None: ...

    def get_group(self) -> ArrayLike | None: ...

    def get_weight(self) -> ArrayLike | None: ...


def is_dataset(data: object) -> TypeGuard[BoosterDataset]:
    """Whether an objective's second argument is a booster's dataset, and not an array."""
    return hasattr(data, "get_label")


def as_scores(given: object, n_rows: int) -> np.ndarray:
    """Check that `given` is `n_rows` finite numbers, and return them as floats of 32 or 64 bits."""
    try:
        scores = np.asarray(given)
        scores = scores if scores.dtype == np.float32 else scores.astype(float, copy=False)
    except (RuntimeError, TypeError, ValueError):
        raise InputError(
            "scores must be numbers; detach a tensor, and bring it to the CPU"
        ) from None
    if scores.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(
            f"the objective needs a score for each of {n_rows:,} rows, not an array of shape "
            f"{scores.shape}. Each fold of a cross-validation needs an objective of its own"
        )
    if not np.isfinite(scores).all():
        row = np.flatnonzero(~np.isfinite(scores))[0]
        raise InputError(f"the score of row {row} is not finite; lower the learning rate")
    return scores.ravel()


def check_labels(labels: ArrayLike | None, y: np.ndarray, outcomes: Sequence[GoodOutcome]) -> None:
    """Refuse a model whose `labels` are not `y`, at the 32 bits that both libraries keep.

    A model that was given no labels has None or zeros, and passes. `outcomes` says how `y` was
    read, if it is not as the user wrote it.
    """
    theirs, ours = np.asarray(labels, np.float32).ravel(), np.asarray(y, np.float32).ravel()
    if labels is not None and theirs.any() and not np.array_equal(theirs, ours):
        coding = "".join(
            f", with the label 1 where y is {listing(outcome.good)} and 0 elsewhere"
            for outcome in outcomes
        )
        raise InputError(f"the model's labels are not the objective's y: {_SAME_ORDER}{coding}")


def check_queries(query_sizes: ArrayLike | None, examples: Candidates) -> None:
    """Refuse a model whose queries, given as lengths of runs of rows, are not the objective's."""
    if query_sizes is None or not np.size(query_sizes):
        return
    sizes = np.asarray(query_sizes, int)
    firsts = examples.queries[np.cumsum(sizes[sizes > 0]) - 1]
    is_contiguous = np.array_equal(firsts.repeat(sizes[sizes > 0]), examples.queries)
    if not is_contiguous or len(firsts) != examples.n_queries:
        raise InputError(f"the dataset's queries are not the objective's query=: {_SAME_ORDER}")


def refuse_weights(weights: ArrayLike | None) -> None:
    """Refuse row weights that differ. Neither library applies them to a custom gradient."""
    if weights is not None and np.size(weights) and np.ptp(np.asarray(weights)):
        raise InputError(
            "the objective weighs no rows, so it would ignore the model's row or class weights; "
            "leave them out. For clicks, give the objective propensity="
        )


class RoundCounter:
    """Infers the number of boosting rounds behind the scores that an objective is called with.

    Counting calls would not do: a user may call twice with the same scores, go back to an earlier
    model, or start a new training. So each call's scores are fingerprinted by two random
    projections, and scores that were seen before keep their number.
    """

    def __init__(self, n_rows: int) -> None:
        self._directions = np.random.default_rng(0).standard_normal((2, n_rows), np.float32)
        self._fingerprints: list[np.ndarray] = []
        self._source: tuple[int, float] | None = None

    def count(self, scores: np.ndarray, data: object) -> int:
        """The rounds behind `scores` [row], which is 0 when a training starts or restarts.

        `data` is the booster's second argument, or None in a hand-written loop.
        """
        fingerprint = self._fingerprint(scores)
        rounding = max(np.finfo(scores.dtype).eps, 1e-13) * np.sqrt(np.square(scores).sum())
        same = np.flatnonzero(
            (abs(np.reshape(self._fingerprints, (-1, 2)) - fingerprint) <= rounding).all(1)
        )
        count, is_constant = len(self._fingerprints), not np.ptp(scores)
        if data is not None and self._is_new(data):
            count = 0
        elif len(same) and same[-1] == count - 1:
            # A round changed nothing. XGBoost, whose scores have 32 bits, keeps its tree.
            # LightGBM drops it, unless it is the model's first.
            is_kept = scores.dtype == np.float32 or (count == 1 and is_constant)
            if data is None or not is_kept:
                count -= 1
        elif len(same) or is_constant:
            count = 0 if is_constant else int(same[0])
        self._fingerprints[count:] = [fingerprint]
        return count

    def _is_new(self, data: object) -> bool:
        """Whether the dataset changed, or the initial scores by which LightGBM resumes a model."""
        start = data.get_init_score() if hasattr(data, "get_init_score") else None
        identity = id(data) if is_dataset(data) else 0
        known, self._source = self._source, (identity, 0 if start is None else np.sum(start))
        return bool(known != self._source)

    def _fingerprint(self, scores: np.ndarray) -> np.ndarray:
        return np.einsum("ij,j->i", self._directions, scores, dtype=float)
