"""The accuracy losses of boosting: squared error, and LambdaRank on labels or on clicks.

All take rows that are sorted by query and then by label.
"""

from typing import NamedTuple, Protocol

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.kernels.ranking_loss import add_pair_gradients
from evenrank.metrics.positions import position_weights
from evenrank.runtime.blocks import run_blocks, spans

_LONGEST_LIST = 128  # a longer query is split, since the loss is quadratic in a list's length
_BLOCK_LISTS = 2_048
_FLOOR = 0.05  # the weight of a pair whose swap would not move NDCG, so that all pairs count
# By half positions, because tied rows share their mean position.
_DISCOUNTS = position_weights(1 + np.arange(2 * _LONGEST_LIST) / 2)


class Gradients(NamedTuple):
    """The gradient [row] and the Hessian's diagonal [row], with respect to the scores."""

    slopes: np.ndarray
    curvatures: np.ndarray


class Loss(Protocol):
    """A loss. It is a mean over pairs or rows, so its scale does not depend on their number."""

    def gradients(self, scores: np.ndarray) -> Gradients:
        """The derivatives at `scores` [row]."""

    def ramp_width(self, scores: np.ndarray) -> float:
        """The half-width, in units of score, of the ramp that smooths a pair's 0/1 error."""


class SquaredLoss:
    """Mean squared error against `labels` [row]."""

    def __init__(self, labels: np.ndarray) -> None:
        self._labels = labels

    def gradients(self, scores: np.ndarray) -> Gradients:
        weight = 2 / len(scores)
        return Gradients(weight * (scores - self._labels), np.full(len(scores), weight))

    def ramp_width(self, scores: np.ndarray) -> float:
        return 0.5 * float(scores.std()) or 1.0


class RankingLoss:
    """LambdaRank: a logistic loss on pairs, each weighted by how much its swap would change NDCG.

    A row's gain is the rank of its label among the distinct labels.

    A long query is split at random into short lists, stratified by label and anew at each call.
    The loss then takes linear time, and its "top" is a share of the query and not a few rows.

    If `weighted`, the labels are inverse-propensity-weighted clicks. They are then their own gains,
    and no list is divided by its ideal DCG, because only what is linear in such labels is unbiased.
    """

    def __init__(
        self,
        queries: np.ndarray,
        labels: np.ndarray,
        seed: int,
        n_jobs: int,
        weighted: bool = False,
    ) -> None:
        self._random, self._n_jobs = np.random.default_rng(seed), n_jobs
        gains = labels if weighted else np.unique(labels, return_inverse=True)[1]
        self._gains = gains.astype(float)
        bounds = np.flatnonzero(np.r_[True, queries[1:] != queries[:-1], True])
        sizes = np.diff(bounds)
        n_lists = -(-sizes // _LONGEST_LIST)
        query, rows = np.repeat(np.arange(len(sizes)), sizes), np.arange(len(queries))
        # From its best label down, a query falls into tiers with one row for each of its short
        # lists. A row's seat is its place in its tier, and so the short list that it starts in.
        tier, seat = np.divmod(bounds[query + 1] - 1 - rows, n_lists[query])
        lists = (np.cumsum(n_lists) - n_lists)[query] + seat
        self._starts = np.r_[0, np.cumsum(np.bincount(lists))]
        self._tiers = None  # For each slot of the short lists: its tier's top row, seat and width.
        if len(self._starts) > len(bounds):
            tops = rows + seat
            widths = np.minimum(n_lists[query], tops - bounds[query] + 1)
            self._tiers = np.stack([tops, seat, widths])[:, np.argsort(lists, kind="stable")]
        above_worst = self._gains - self._gains[bounds[query]]
        ideal = np.bincount(query, above_worst * position_weights(1 + tier)) / n_lists
        scales = 1.0 if weighted else np.where(ideal > 0, ideal, 1)
        self._weights = np.repeat((ideal > 0) / scales, n_lists)
        # Scale the pairs' weights to a sum of 1. At margins near 0, each pair gives a quarter of
        # its weight to each of two curvatures, so one call measures that sum.
        self._weights /= 2 * self.gradients(rows * 1e-12).curvatures.sum() or 1

    def gradients(self, scores: np.ndarray) -> Gradients:
        rows = self._deal()
        dealt, gains, totals = scores[rows], self._gains[rows], np.zeros((2, len(scores)))

        def add(_: None, span: tuple[int, int]) -> None:
            first, stop = span
            starts, weights = self._starts[first : stop + 1], self._weights[first:stop]
            add_pair_gradients(
                dealt, gains, starts, weights, _DISCOUNTS, _FLOOR, totals[0], totals[1]
            )

        list(run_blocks(add, None, spans(len(self._weights), _BLOCK_LISTS), n_jobs=self._n_jobs))
        if self._tiers is not None:
            totals[:, rows] = totals.copy()
        return Gradients(totals[0], totals[1])

    def ramp_width(self, scores: np.ndarray) -> float:
        return 1.0

    def _deal(self) -> np.ndarray | slice:
        """The row for each slot of the short lists, with every tier rotated at random."""
        if self._tiers is None:
            return slice(None)
        tops, seats, widths = self._tiers
        turns = self._random.integers(2**31, size=len(tops))[tops]
        return tops - (seats + turns) % widths


class ClickLoss:
    """`RankingLoss` on the shown rows of a click log. Unshown rows are not known to be worse."""

    def __init__(self, log: Candidates, seed: int, n_jobs: int) -> None:
        self._rows = np.flatnonzero(np.isfinite(np.asarray(log.shown_at)))
        self._loss = None
        if len(self._rows):
            queries, clicks = log.queries[self._rows], np.asarray(log.labels)[self._rows]
            self._loss = RankingLoss(queries, clicks, seed, n_jobs, weighted=True)

    def gradients(self, scores: np.ndarray) -> Gradients:
        totals = np.zeros((2, len(scores)))
        if self._loss:
            totals[:, self._rows] = self._loss.gradients(scores[self._rows])
        return Gradients(totals[0], totals[1])

    def ramp_width(self, scores: np.ndarray) -> float:
        return 1.0
