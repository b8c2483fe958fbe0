"""Generate the synthetic ranking data of the pairwise-fairness paper's notebook (see `run`).

Each row has two features, drawn from one of four Gaussians according to its label and its group.
The draws are made in the notebook's order, so its seed gives its very rows.
"""

import numpy as np
import polars as pl

NOTEBOOK_SEED = 121212
_NEGATIVES = 9
_MINORITY_SHARE = 0.1
# The mean and the variance of the features, for group 0 and for group 1.
_POSITIVE_GAUSSIANS = [((1.0, 0.0), 1.0), ((-1.5, 0.75), 0.5)]
_NEGATIVE_GAUSSIANS = [((-1.0, -1.0), 1.0), ((-2.0, -1.0), 1.0)]


def gaussian_ranking(*query_counts: int, seed: int = NOTEBOOK_SEED) -> list[pl.DataFrame]:
    """Draw one table for each of `query_counts`, in turn from one random stream.

    `gaussian_ranking(500, 500)` gives the notebook's training and test sets.

    Returns:
        Tables with the columns query, label, group, x0 and x1. Each query has one positive row and
        then nine negative ones. About a tenth of the rows are in group 1, and the rest in group 0.
    """
    # The notebook draws from NumPy's legacy generator.
    stream = np.random.RandomState(seed)
    return [_draw_table(stream, count) for count in query_counts]


def _draw_table(stream: np.random.RandomState, n_queries: int) -> pl.DataFrame:
    positives = _draw_rows(stream, n_queries, _POSITIVE_GAUSSIANS)
    negatives = _draw_rows(stream, n_queries * _NEGATIVES, _NEGATIVE_GAUSSIANS)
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
    stream: np.random.RandomState, count: int, gaussians: list[tuple[tuple[float, float], float]]
) -> np.ndarray:
    """A (count, 3) array of group, x0 and x1.

    As in the notebook, features are drawn from both groups' `gaussians` for every row, and those of
    the row's group are kept.
    """
    in_minority = stream.rand(count) <= _MINORITY_SHARE
    majority, minority = (
        stream.multivariate_normal(mean, variance * np.eye(2), count)
        for mean, variance in gaussians
    )
    return np.column_stack([in_minority, np.where(in_minority[:, None], minority, majority)])
