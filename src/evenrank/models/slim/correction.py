"""An outcome target on a recommender's lists: the re-ranker's offsets, and the exact lists."""

from dataclasses import dataclass

import numpy as np

from evenrank.data.categories import Categories
from evenrank.errors import check_count
from evenrank.fairness.target import Target
from evenrank.models.reranker.offsets import Offsets
from evenrank.models.reranker.reranking import Reranking, rerank
from evenrank.models.slim.fitted import SlimProblem
from evenrank.models.slim.toplists import TopLists


@dataclass(frozen=True)
class Correction:
    """Offsets that re-rank each user's `pool` best items.

    Offsets are shrunk to suit new lists, so alone they come only near the target. `lists` holds the
    known users' lists as repaired, which meet it exactly. `categories` is by item.
    """

    offsets: Offsets
    pool: int
    categories: Categories | None
    lists: TopLists
    satisfied: bool


def pool_size(pool: int | None, k: int) -> int:
    """How many of each user's best items a target may choose among."""
    return max(100, 10 * k) if pool is None else check_count("pool (--pool)", pool, k)


def fit_correction(
    problem: SlimProblem,
    pool: TopLists,
    target: Target,
    categories: Categories | None,
    *,
    seed: int,
    n_jobs: int | None,
) -> tuple[Correction, Reranking]:
    """Meet `target` on the lists of all users, choosing from each one's `pool`."""
    users = np.arange(len(pool.items))
    categories = None if target.equity is None else categories
    candidates = pool.as_candidates(users, problem.user_groups, problem.item_groups, categories)
    fix = rerank(candidates, target, seed=seed, n_jobs=n_jobs)
    lists = pool.choose(fix.rows, fix.ranks, target.k)
    return Correction(fix.offsets, pool.items.shape[1], categories, lists, fix.satisfied), fix
