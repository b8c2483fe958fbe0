"""Ordering the predicted rows so that similar ones are adjacent, by spherical k-means.

The sparse path solves 32 adjacent rows together. Similar rows have similar neighbours, so its
screen can skip more candidates. Only speed depends on this order.
"""

import numpy as np
from scipy import sparse

from evenrank.kernels.slim.problem import Problem
from evenrank.runtime.blocks import spans

_CLUSTERS = 64
_PASSES = 3
_ROWS_AT_ONCE = 65_536


def order_by_cluster(problem: Problem) -> np.ndarray:
    """A permutation of the candidates that sorts them by cluster, and is stable within each."""
    count, matrix = len(problem.squares), problem.matrix()
    seeds = np.unique(np.linspace(0, count // 2, _CLUSTERS).astype(np.intp))
    centres, labels = matrix[seeds], np.zeros(count, np.intp)
    inverse_norms = (problem.squares**-0.5).astype(np.float32)
    for later_passes in reversed(range(_PASSES)):
        directions = centres.T.toarray(order="C")
        directions /= np.sqrt(np.square(directions).sum(axis=0)) + 1e-30
        for start, stop in spans(count, _ROWS_AT_ONCE):
            labels[start:stop] = (matrix[start:stop] @ directions).argmax(axis=1)
        if later_passes:
            members = inverse_norms, (labels, np.arange(count))
            centres = sparse.csr_matrix(members, shape=(len(seeds), count)) @ matrix
    return np.argsort(labels, kind="stable")
