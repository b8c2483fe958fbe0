"""Generate interactions with taste clusters, and power laws of popularity and activity."""

import numpy as np
import polars as pl
from scipy import sparse

from evenrank import audit

CLUSTERS = 20
IN_TASTE = 0.6  # The share of a user's draws that come from their own cluster of items.


def generate(users, items, interactions, seed=0):
    """A binary users-by-items matrix with `interactions` entries, and a group for each user.

    Popularity is Zipf's law with a flattened head, and activity is a Pareto law. At MovieLens 1M's
    size the most popular item reaches over 40% of the users, as it does there. Group 1 holds about
    30% of the users, from 10% to 50% by cluster.
    """
    rng = np.random.default_rng(seed)
    popularity = rng.permutation(1 / (np.arange(items) + 30.0))
    genre = np.arange(items) % CLUSTERS
    taste = rng.integers(CLUSTERS, size=users)
    counts = _activity(rng, users, items, interactions)
    rows = [None] * users
    for cluster in range(CLUSTERS):
        in_cluster = popularity * (genre == cluster)
        chances = (
            IN_TASTE * in_cluster / in_cluster.sum()
            + (1 - IN_TASTE) * popularity / popularity.sum()
        )
        cumulative = np.cumsum(chances)
        for user in np.flatnonzero(taste == cluster):
            rows[user] = _distinct_draws(rng, cumulative, counts[user])
    parts = np.ones(interactions, np.float32), np.concatenate(rows), np.append(0, counts.cumsum())
    groups = rng.random(users) < np.linspace(0.1, 0.5, CLUSTERS)[taste]
    return sparse.csr_matrix(parts, shape=(users, items)), groups.astype(np.int32)


def hold_out(matrix, count, seed=0):
    """Move `count` random entries to a test matrix."""
    train = matrix.copy()
    train.data[np.random.default_rng(seed).choice(matrix.nnz, count, replace=False)] = 0
    train.eliminate_zeros()
    return train, matrix - train


def ndcg_at_10(model, test):
    """For a model that was fitted to a matrix, against a matrix of held-out interactions."""
    relevant = pl.DataFrame(dict(zip(("user", "item"), test.nonzero(), strict=True)))
    return audit(model.recommend(k=10), test=relevant, k=10).find("ndcg").value


def _activity(rng, users, items, interactions):
    """Counts that sum to `interactions`: at least an eighth of the mean, at most half the items."""
    mean = interactions / users
    spread = rng.pareto(2.5, users)
    counts = np.minimum(mean / 8 + spread / spread.mean() * mean * 7 / 8, items / 2).astype(int)
    return counts + rng.multinomial(interactions - counts.sum(), np.full(users, 1 / users))


def _distinct_draws(rng, cumulative, count):
    """`count` distinct items, sorted, sampled by the `cumulative` probabilities."""
    draws = np.empty(0, np.int32)
    while True:
        more = np.searchsorted(cumulative, rng.random(2 * count + len(draws)) * cumulative[-1])
        draws = np.concatenate([draws, more.astype(np.int32)])
        _, firsts = np.unique(draws, return_index=True)
        if len(firsts) >= count:
            return np.sort(draws[np.sort(firsts)[:count]])
