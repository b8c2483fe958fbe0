"""Slow and plain versions of what the rankers compute."""

import numpy as np


def all_pairs(queries, labels):
    """The better and the worse row of every pair."""
    queries, labels = np.asarray(queries), np.asarray(labels)
    return np.nonzero((queries[:, None] == queries) & (labels[:, None] > labels))


def wrongness(scores, better, worse):
    return (1 - np.sign(scores[better] - scores[worse])) / 2


def plain_rates(name, queries, labels, groups, scores, penalty=wrongness):
    """A constraint's rates from its definition. For "continuous", `groups` is the attribute."""
    queries, groups = np.asarray(queries), np.asarray(groups)
    codes = range(int(groups.max()) + 1)
    mixed = [(i, j) for i in codes for j in codes if i != j]
    if name == "parity":
        better, worse = np.nonzero(queries[:, None] == queries)
    else:
        better, worse = all_pairs(queries, labels)
    wrong, up, down = penalty(scores, better, worse), groups[better], groups[worse]
    if name == "marginal":
        return [wrong[up == i].mean() for i in codes]
    if name in ("in_group", "user_group"):
        return [wrong[(up == i) & (down == i)].mean() for i in codes]
    if name == "symmetric":
        return [wrong[up == i].mean() + wrong[down == i].mean() for i in codes]
    if name == "continuous":
        return [wrong[up > down].mean(), wrong[up < down].mean()]
    return [wrong[(up == i) & (down == j)].mean() for i, j in mixed]


def sweep_the_plane(table):
    """The error and the gaps of every distinct linear ranker of the Gaussian data.

    As a direction turns, each pair becomes wrong at one angle and right again half a turn later.
    """
    features = table["x0", "x1"].to_numpy().reshape(-1, 10, 2)
    groups = table["group"].to_numpy().reshape(-1, 10)
    differences = (features[:, :1] - features[:, 1:]).reshape(-1, 2)
    cells = np.eye(4)[(2 * groups[:, :1] + groups[:, 1:]).ravel()]
    angles = np.arctan2(differences[:, 1], differences[:, 0])
    turns = np.argsort(np.r_[angles + np.pi / 2, angles - np.pi / 2] % (2 * np.pi))
    wrong = (differences[:, 0] < 0) @ cells + np.vstack([cells, -cells])[turns].cumsum(axis=0)

    def rate(*columns):
        return wrong[:, columns].sum(axis=1) / cells[:, columns].sum()

    return rate(0, 1, 2, 3), {
        "marginal": abs(rate(0, 1) - rate(2, 3)),
        "cross_group": abs(rate(1) - rate(2)),
        "in_group": abs(rate(0) - rate(3)),
    }
