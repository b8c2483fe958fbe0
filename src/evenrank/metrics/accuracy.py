"""Accuracy of each query's top k, averaged over the orders of tied rows.

`gains` has one value of at least 0 for each row, and a row is relevant if its gain is above 0.
Relevant rows that are in no list count against it. A query with nothing relevant gives NaN.
"""

import numpy as np

from evenrank.errors import InputError
from evenrank.metrics.positions import Placement

GAINS = ("linear", "exponential")
_HIGHEST_EXPONENT = 1000


def label_gains(labels: np.ndarray, gain: str = "linear") -> np.ndarray:
    """The label, or 2^label − 1. If any label is negative, all are first raised to start at 0."""
    labels = labels - labels.min(initial=0)
    if gain == "linear":
        return labels
    if labels.max(initial=0) > _HIGHEST_EXPONENT:
        raise InputError(f"a label of {labels.max():g} is too large for exponential gain")
    return np.exp2(labels) - 1


def ndcg(placement: Placement, gains: np.ndarray, k: int) -> np.ndarray:
    """Σ gain / log2(1 + rank) over the top k, divided by the same for the best order."""
    relevant = gains > 0
    best = Placement(placement.queries[relevant], gains[relevant], placement.n_queries)
    ideal = best.per_query(best.exposure(k) * gains[relevant])
    reached = placement.per_query(placement.exposure(k) * gains)
    return np.minimum(_divide(reached, ideal, ideal > 0), 1)


def precision(placement: Placement, gains: np.ndarray, k: int) -> np.ndarray:
    """Relevant rows in the top k, divided by k even where the list is shorter."""
    hits, relevant = _hits(placement, gains, k)
    return _divide(hits, k, relevant > 0)


def recall(placement: Placement, gains: np.ndarray, k: int) -> np.ndarray:
    """Relevant rows in the top k, divided by all of the query's relevant rows."""
    hits, relevant = _hits(placement, gains, k)
    return _divide(hits, relevant, relevant > 0)


def mean_ndcg(queries: np.ndarray, labels: np.ndarray, scores: np.ndarray, k: int) -> float:
    """NDCG@k over the queries (codes from 0) that have something relevant; NaN if none has."""
    placement = Placement(queries, scores, int(queries.max(initial=0)) + 1)
    values = ndcg(placement, label_gains(labels), k)
    values = values[~np.isnan(values)]
    return float(values.mean()) if len(values) else np.nan


def _hits(placement: Placement, gains: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    relevant = gains > 0
    return placement.per_query(placement.selected(k) * relevant), placement.per_query(relevant)


def _divide(above: np.ndarray, below: np.ndarray | int, defined: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.full(len(above), np.nan), where=defined)
