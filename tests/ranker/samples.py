"""Generated data for the ranker's tests."""

import numpy as np


def biased(seed, rows=1500, n_groups=2, n_queries=60, levels=3):
    """Shuffled queries. x0 understates the later groups' merit, and x1 to x3 hint at the group."""
    rng = np.random.default_rng(seed)
    groups, merit = rng.integers(0, n_groups, rows), rng.normal(size=rows)
    X = rng.normal(size=(rows, 6))
    X[:, 0] = merit + 0.5 * X[:, 0] - 1.5 * groups / (n_groups - 1)
    X[:, 1:4] += groups[:, None] == np.arange(1, 4)
    X[:, 4] += merit
    y = merit + 0.5 * rng.normal(size=rows)
    if levels:
        y = np.digitize(y, np.quantile(y, np.arange(1, levels) / levels))
    return {"X": X, "y": y, "query": rng.integers(0, n_queries, rows), "group": groups}


def as_arguments(table):
    """A Gaussian table as the arguments of `fit`."""
    return {
        "X": table["x0", "x1"],
        "y": table["label"],
        "query": table["query"],
        "group": table["group"],
    }
