"""The formulas of NDCG, precision and recall at k, averaged over the orders of tied rows.

`gains` is float[rows] and at least 0, and `relevant` is float[rows] from 0 to 1. Relevant rows
that are in no list count against their query. A query with nothing relevant gives NaN, unless
`Accuracy.counting` says that it is a miss.
"""

from typing import NamedTuple

import numpy as np

from evenrank.data.label_reach import Reach, label_reach
from evenrank.errors import InputError
from evenrank.metrics.positions import Placement

GAINS = ("linear", "exponential")
_HIGHEST_EXPONENT = 1000


def are_measurements(labels: np.ndarray) -> bool:
    """Whether labels below 0 are values on a scale, such as z-scores, and not marks of spam."""
    below = labels[labels < 0]
    return bool((below % 1).any() and np.mean(labels % 1 != 0) > 0.5)


def label_gains(labels: np.ndarray, gain: str = "linear") -> np.ndarray:
    """Each label's gain: the label, or 2^label − 1 if `gain` is "exponential".

    A grade below 0 counts as 0. Measurements on a scale are shifted up until the lowest is 0.
    """
    labels = labels - labels.min(initial=0) if are_measurements(labels) else np.maximum(labels, 0)
    if gain == "linear":
        return labels
    if labels.max(initial=0) > _HIGHEST_EXPONENT:
        raise InputError(f"a label of {labels.max():g} is too large for exponential gain")
    return np.exp2(labels) - 1


class Accuracy(NamedTuple):
    """An accuracy metric, broken down by row so that it can be resampled by row.

    Attributes:
        placement: The rows' places.
        credit: float[rows], which sums to the metric's value within each query.
        basis: float[rows], the weight of each row among those that the value is an average over.
        defined: bool[lists], whether the query has a value.
    """

    placement: Placement
    credit: np.ndarray
    basis: np.ndarray
    defined: np.ndarray

    def counting(self, reach: np.ndarray) -> "Accuracy":
        """With 0 for a list that has no hit, if its labels `reach` no further than its top."""
        return self._replace(defined=self.defined | (reach >= Reach.TOP))

    def per_query(self) -> np.ndarray:
        """float[lists]: the metric's value, or NaN where it is undefined."""
        return np.where(self.defined, np.minimum(self.placement.per_query(self.credit), 1), np.nan)


def ndcg(placement: Placement, gains: np.ndarray, k: int) -> Accuracy:
    """Σ gain / log2(1 + rank) over the top k, divided by the same for the best order."""
    relevant = gains > 0
    best = Placement(placement.queries[relevant], gains[relevant], placement.n_queries)
    ideal = best.per_query(best.exposure(k) * gains[relevant])
    exposure = placement.exposure(k)
    credit = exposure * gains / np.where(ideal > 0, ideal, 1)[placement.queries]
    return Accuracy(placement, credit, exposure, ideal > 0)


def precision(placement: Placement, relevant: np.ndarray, k: int) -> Accuracy:
    """Relevant rows in the top k, divided by k even where the list is shorter."""
    selected = placement.selected(k)
    return Accuracy(placement, selected * relevant / k, selected, placement.per_query(relevant) > 0)


def recall(placement: Placement, relevant: np.ndarray, k: int) -> Accuracy:
    """Relevant rows in the top k, divided by all of the query's relevant rows."""
    wanted = placement.per_query(relevant)
    credit = placement.selected(k) * relevant / np.where(wanted > 0, wanted, 1)[placement.queries]
    return Accuracy(placement, credit, relevant, wanted > 0)


def mean_ndcg(
    queries: np.ndarray,
    labels: np.ndarray,
    scores: np.ndarray,
    k: int,
    reach: np.ndarray | None = None,
) -> float:
    """NDCG@k over the queries (codes from 0), but for whole pools with nothing relevant.

    `reach` [query] says which those are; by default their sizes do. NaN if no query is left.
    """
    placement = Placement(queries, scores, int(queries.max(initial=0)) + 1)
    sizes = placement.pool_sizes
    reach = label_reach(sizes, k) if reach is None else reach[: len(sizes)]
    # A code with no rows is a list of another fold.
    values = ndcg(placement, label_gains(labels), k).counting(reach).per_query()[sizes > 0]
    values = values[~np.isnan(values)]
    return float(values.mean()) if len(values) else np.nan


def mean_dcg(queries: np.ndarray, gains: np.ndarray, scores: np.ndarray, k: int) -> float:
    """DCG@k over all the queries (codes from 0) that have rows."""
    placement = Placement(queries, scores, int(queries.max(initial=0)) + 1)
    return float(gains @ placement.exposure(k) / np.count_nonzero(placement.lengths))
