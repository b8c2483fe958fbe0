"""An outcome target on a recommender's lists: the re-ranker's offsets, and the exact lists."""

from dataclasses import dataclass

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.categories import Categories
from evenrank.errors import check_count
from evenrank.fairness.checks import Check
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.reranker.offsets import Offsets
from evenrank.models.reranker.reranking import check_lists, rerank
from evenrank.models.reranker.result import Reranking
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
    return max(100, 10 * k) if pool is None else check_count("pool", pool, k)


def fit_correction(
    problem: SlimProblem,
    pool: TopLists,
    target: Target,
    categories: Categories | None,
    *,
    seed: int,
    n_jobs: int | None,
    intervals: MetricSettings | None = None,
) -> tuple[Correction, Reranking]:
    """Meet `target` on the lists of all users, choosing from each one's `pool`."""
    categories = None if target.equity is None else categories
    candidates = _everyones_candidates(problem, pool, categories)
    fix = rerank(candidates, target, seed=seed, n_jobs=n_jobs, intervals=intervals)
    lists = pool.choose(fix.rows, fix.ranks, target.k)
    return Correction(fix.offsets, pool.items.shape[1], categories, lists, fix.satisfied), fix


def recheck(problem: SlimProblem, pool: TopLists, correction: Correction) -> tuple[Check, ...]:
    """The checks of a correction's lists, which were chosen from this `pool`."""
    lists = _everyones_candidates(problem, pool, correction.categories)
    target, (users, places) = correction.offsets.target, correction.lists.cells()
    by_pair = np.argsort(lists.pairs)
    chosen = users.astype(np.int64) << 32 | correction.lists.items[users, places]
    rows = by_pair.take(np.searchsorted(lists.pairs[by_pair], chosen), mode="clip")
    return check_lists(lists, target, rows, places + 1)


def _everyones_candidates(
    problem: SlimProblem, pool: TopLists, categories: Categories | None
) -> Candidates:
    sides = (own and own.with_all_named() for own in (problem.user_groups, problem.item_groups))
    return pool.as_candidates(np.arange(len(pool.items)), next(sides), next(sides), categories)
