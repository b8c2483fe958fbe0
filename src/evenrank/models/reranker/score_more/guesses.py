"""Guessing the user's model's scores, so that it is asked only for pairs that look cheap.

A score is taken to be `base[list] + spread[list] * (taste[list] @ weights[item])`. The spreads and
tastes come from the candidates: lists that were offered the same items have like tastes. The bases
and weights are fitted to the pairs that were scored so far. A poor guess costs score, but never
makes a result wrong, since every pair that is shown has the model's own score.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from evenrank.models.reranker.widening.pairs import Pairs
from evenrank.runtime.blocks import spans

_TASTES, _POWER_STEPS, _GRADIENT_STEPS = 32, 3, 6
_RIDGE = 0.3
# Until it is measured, a new pair is taken to score this many spreads below the low candidates.
_DEPTH = 3.0
# A list's own mean counts half when it rests on this many pairs.
_SHRINKAGE = 4
# No score counts as more than this many spreads from its list's usual ones.
_OUTLIER = 20.0
_PAIRS_AT_ONCE = 2**16


class Profiles(NamedTuple):
    """What the candidates tell of each list.

    Attributes:
        lowest: [lists], the score that a tenth of its candidates are under.
        spreads: [lists], the deviation of its scores, kept near the typical one and above 0.
        tastes: float32[lists, 1 + tastes], a 1 and then a vector of length 1.
    """

    lowest: np.ndarray
    spreads: np.ndarray
    tastes: np.ndarray

    @classmethod
    def of(cls, offered: Pairs, n_lists: int, n_items: int, seed: int) -> "Profiles":
        """From the candidates that are not masked."""
        lists, items, scores = offered
        sizes = np.maximum(np.bincount(lists, minlength=n_lists), 1)
        order = np.lexsort([scores, lists])
        starts = np.minimum(np.searchsorted(lists[order], np.arange(n_lists)), len(order) - sizes)
        # Quantiles, so that a few pinned rows change nothing.
        lowest, high = (scores[order[starts + (sizes - 1) * tenths // 10]] for tenths in (1, 9))
        spreads = (high - lowest) / 2.56  # As for a normal distribution.
        typical = np.median(spreads[spreads > 0]) if spreads.any() else scores.std() or 1.0
        spreads = np.clip(spreads, typical / 100, typical * 100)
        liking = 1 + np.clip((scores - lowest[lists]) / spreads[lists], 0, _OUTLIER)
        liking /= np.sqrt(np.bincount(items))[items]  # An item that all are offered tells little.
        matrix = sparse.csr_array((liking.astype(np.float32), (lists, items)), (n_lists, n_items))
        # A randomised SVD, as the leading directions are all that is needed.
        tastes = np.random.default_rng(seed).standard_normal((n_lists, _TASTES), np.float32)
        for _ in range(_POWER_STEPS):
            tastes = np.linalg.qr(matrix @ (matrix.T @ tastes))[0]
        tastes /= np.maximum(np.linalg.norm(tastes, axis=1, keepdims=True), 1e-12)
        return cls(lowest, spreads, np.pad(tastes, ((0, 0), (1, 0)), constant_values=1))


@dataclass(frozen=True)
class Guesses:
    """A fitted guess at any pair's score.

    Attributes:
        bases: [lists], the score of a typical new pair.
        weights: float32[items, 1 + tastes].
    """

    profiles: Profiles
    bases: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, profiles: Profiles, offered: Pairs, scored: Pairs, n_items: int) -> "Guesses":
        """From a sample of the candidates, and the new pairs that have a finite score."""
        bases = _bases(profiles, scored)
        lists, items, scores = Pairs.joined([offered, scored])
        lifts = np.clip((scores - bases[lists]) / profiles.spreads[lists], -_OUTLIER, _OUTLIER)
        return cls(profiles, bases, _ridge(profiles.tastes, lists, items, lifts, n_items))

    @property
    def promise(self) -> np.ndarray:
        """[items], higher for one that some list is likely to score highly."""
        return self.weights[:, 0] + np.linalg.norm(self.weights[:, 1:], axis=1)

    def scores(self, lists: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The guess for each pair."""
        lifts = _products(self.profiles.tastes, self.weights, lists, items)
        return self.bases[lists] + self.profiles.spreads[lists] * lifts


def _bases(profiles: Profiles, scored: Pairs) -> np.ndarray:
    """Each list's typical new score: a trend in what its candidates score, plus its own mean."""
    lowest, spreads, _ = profiles
    lists = scored.lists
    if len(lists) < 10:
        return lowest - _DEPTH * spreads
    # In spreads, so that lists with large scores do not decide the trend.
    depths = (scored.scores - lowest[lists]) / spreads[lists]
    depths = np.clip(depths, *np.quantile(depths, [0.02, 0.98]))
    traits = np.column_stack([spreads, np.ones(len(lowest)), lowest - np.median(lowest)])
    traits /= spreads[:, None]
    trend = traits @ np.linalg.lstsq(traits[lists], depths, rcond=None)[0]
    residuals = np.bincount(lists, depths - trend[lists], len(lowest))
    counts = np.bincount(lists, minlength=len(lowest))
    return lowest + spreads * (trend + residuals / (counts + _SHRINKAGE))


def _ridge(
    tastes: np.ndarray, lists: np.ndarray, items: np.ndarray, lifts: np.ndarray, n_items: int
) -> np.ndarray:
    """Every item's ridge regression of its lifts on its lists' tastes, by conjugate gradients."""

    def by_item(amounts: np.ndarray) -> np.ndarray:
        shape = n_items, len(tastes)
        return sparse.coo_array((amounts.astype(np.float32), (items, lists)), shape) @ tastes

    def dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", first, second)[:, None] + np.float32(1e-20)

    residual = direction = by_item(lifts)
    weights = np.zeros_like(residual)
    for _ in range(_GRADIENT_STEPS):
        curved = by_item(_products(tastes, direction, lists, items)) + _RIDGE * direction
        size = dots(residual, residual)
        step = size / dots(direction, curved)
        weights += step * direction
        residual = residual - step * curved
        direction = residual + dots(residual, residual) / size * direction
    return weights


def _products(
    tastes: np.ndarray, weights: np.ndarray, lists: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """Each pair's taste times its weights, a block at a time to bound the memory."""
    products = np.empty(len(lists), np.float32)
    for start, stop in spans(len(lists), _PAIRS_AT_ONCE):
        block = tastes[lists[start:stop]], weights[items[start:stop]]
        products[start:stop] = np.einsum("ij,ij->i", *block)
    return products
