"""irspack's SLIM, the peer in the solver's benchmarks: `pip install irspack`."""

import numpy as np
from common import timed
from scipy import sparse

from evenrank import BalancedSLIM

THREADS = 2


def objective(predicted, weights, l1, l2):
    """SLIM's objective, in float64 so that both libraries are measured alike.

    `predicted` has a row for each predicted user or item, and `weights` is square, with as many
    rows.
    """
    predicted, weights = predicted.astype(np.float64), sparse.csr_matrix(weights, dtype=np.float64)
    total = l1 * weights.sum() + l2 * np.sum(weights.data**2) / 2
    for start in range(0, predicted.shape[0], 1000):
        rows = slice(start, start + 1000)
        total += np.sum((weights[rows] @ predicted - predicted[rows]).data ** 2) / 2
    return total


def race(matrix, side, l1, l2):
    """Fit both libraries to a users-by-items matrix. Ours runs before and after the peer."""
    from irspack import SLIMRecommender

    predicted = matrix if side == "users" else matrix.T.tocsr()
    model = BalancedSLIM(neighbors=side, l1=l1, l2=l2, n_jobs=THREADS)
    peer = SLIMRecommender(
        predicted.T.tocsr(),
        alpha=(l1 + l2) / predicted.shape[1],
        l1_ratio=l1 / (l1 + l2),
        n_threads=THREADS,
    )
    model.fit(matrix)  # Compiles, or loads the compiled kernels.
    times = [timed(lambda: model.fit(matrix))[0]]
    theirs, _ = timed(peer.learn)
    times += [timed(lambda: model.fit(matrix))[0] for _ in range(2)]
    ours = np.median(times)
    reached, expected = (objective(predicted, each, l1, l2) for each in (model.weights_, peer.W.T))
    print(
        f"{side}, l1 {l1}, l2 {l2}: {ours:.2f} s ({min(times):.2f} to {max(times):.2f}), "
        f"irspack {theirs:.1f} s, {theirs / ours:.1f} times as fast; objective {reached:,.2f}, "
        f"irspack's {expected:,.2f}, relative difference {reached / expected - 1:.1e}"
    )
