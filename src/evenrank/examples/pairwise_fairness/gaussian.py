"""The synthetic ranking data of the pairwise-fairness notebook."""

import numpy as np
import polars as pl

NOTEBOOK_SEED = 121212
_NEGATIVES = 9
_MINORITY_SHARE = 0.1
# The mean and the variance of the features, for group 0 and for group 1.
_POSITIVE_CLOUDS = [((1.0, 0.0), 1.0), ((-1.5, 0.75), 0.5)]
_NEGATIVE_CLOUDS = [((-1.0, -1.0), 1.0), ((-2.0, -1.0), 1.0)]


def gaussian_ranking(*query_counts: int, seed: int = NOTEBOOK_SEED) -> list[pl.DataFrame]:
    """One table of query, label, group, x0 and x1 for each count, drawn in turn from one stream.

    A query is one positive and nine negatives. `gaussian_ranking(500, 500)` gives the notebook's
    train and test sets.
    """
    # The notebook draws from NumPy's legacy generator.
    stream = np.random.RandomState(seed)
    return [_draw_table(stream, count) for count in query_counts]


def _draw_table(stream: np.random.RandomState, n_queries: int) -> pl.DataFrame:
    positives = _draw_rows(stream, n_queries, _POSITIVE_CLOUDS)
    negatives = _draw_rows(stream, n_queries * _NEGATIVES, _NEGATIVE_CLOUDS)
    rows = np.hstack([positives[:, None], negatives.reshape(n_queries, _NEGATIVES, 3)])
    group, x0, x1 = rows.reshape(-1, 3).T
    return pl.DataFrame(
        {
            "query": np.arange(n_queries).repeat(1 + _NEGATIVES),
            "label": np.tile([1] + [0] * _NEGATIVES, n_queries),
            "group": group.astype(np.int64),
            "x0": x0,
            "x1": x1,
        }
    )


def _draw_rows(
    stream: np.random.RandomState, count: int, clouds: list[tuple[tuple[float, float], float]]
) -> np.ndarray:
    """Rows of (group, x0, x1). Both groups' features are drawn for every row, and one is kept."""
    in_minority = stream.rand(count) <= _MINORITY_SHARE
    majority, minority = (
        stream.multivariate_normal(mean, variance * np.eye(2), count) for mean, variance in clouds
    )
    return np.column_stack([in_minority, np.where(in_minority[:, None], minority, majority)])
