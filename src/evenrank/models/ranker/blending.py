"""The sequence of models that a certificate tests, from the fairest to the most accurate."""

from collections.abc import Iterator

import numpy as np

from evenrank.fairness.certificate import STEPS
from evenrank.models.ranker.problem import Sample
from evenrank.models.ranker.scorer import Forest, Scorer


class Blends:
    """Convex combinations of two models' standardised scores, in `STEPS` equal steps.

    Step 0 is `first`, and step `STEPS` is `last`. Neither may be a mixture. Their scores are
    standardised on the `fitted` rows.
    """

    def __init__(self, first: Scorer, last: Scorer, fitted: Sample) -> None:
        self._ends = first, last
        spreads = [
            _spread(scorer.scores(fitted.features, 0), fitted.queries) for scorer in self._ends
        ]
        self._spreads = np.array(spreads)

    def scores(self, features: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each step's scores [row]. If both ends are one model, there is only one step."""
        first, last = (scorer.scores(features, 0) for scorer in self._ends)
        for step in range(1 if self._ends[0] is self._ends[1] else STEPS + 1):
            weights = self._weights(step)
            yield weights[0] * first + weights[1] * last

    def scorer(self, step: int) -> Scorer:
        """The blend at `step` as a single model, which can be saved."""
        if step in (0, STEPS):
            return self._ends[step // STEPS]
        weights = self._weights(step)
        coefficients = weights @ np.vstack([scorer.coefficients for scorer in self._ends])
        forest = _weighted_forest(_used_trees(self._ends[0]), _used_trees(self._ends[1]), weights)
        return Scorer(np.ones(1), coefficients[None], np.array([len(forest.roots)]), forest)

    def _weights(self, step: int) -> np.ndarray:
        """The two models' weights. The spread is interpolated, so a regression keeps its units."""
        shares = np.array([STEPS - step, step]) / STEPS
        return shares * (shares @ self._spreads) / self._spreads


def _spread(scores: np.ndarray, queries: np.ndarray) -> float:
    """The within-query standard deviation, since only differences within a list order its rows."""
    means = np.bincount(queries, scores) / np.maximum(np.bincount(queries), 1)
    return float(np.std(scores - means[queries])) or 1.0


def _used_trees(scorer: Scorer) -> Forest:
    """A single model's forest, without the trees after its last."""
    roots, *nodes = scorer.forest
    used = int(scorer.n_trees[0])
    end = roots[used] if used < len(roots) else None
    return Forest(roots[:used], *(array[:end] for array in nodes))


def _weighted_forest(first: Forest, last: Forest, weights: np.ndarray) -> Forest:
    """One forest that scores as the weighted sum of two.

    If boosting continued from `last` to `first`, the trees that they share are stored once.
    """
    size = len(last.columns)
    scales = np.full(len(first.columns), weights[0])
    arrays = zip(first, last, strict=True)
    if all(np.array_equal(grown[: len(start)], start) for grown, start in arrays):
        joined = first
        scales[:size] += weights[1]
    else:
        moved = last._replace(roots=last.roots + len(scales), children=last.children + len(scales))
        joined = Forest(*map(np.concatenate, zip(first, moved, strict=True)))
        scales = np.append(scales, np.full(size, weights[1]))
    return joined._replace(values=joined.values * np.where(joined.columns < 0, scales, 1))
