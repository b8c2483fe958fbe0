"""Judging a recommender's finished lists: those of a request for all users, or of a model file."""

from dataclasses import replace

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.fairness.chance import misses_beyond_chance
from evenrank.fairness.checks import Check, all_pass
from evenrank.fairness.target import Target
from evenrank.models.reranker.reranking import check_lists
from evenrank.models.reranker.small_groups import set_aside_in, with_small_aside
from evenrank.models.slim.correction import Correction, item_ratios
from evenrank.models.slim.top_k import TopKRecommender
from evenrank.models.slim.toplists import TopLists


def missed_by(
    recommender: TopKRecommender, rows: np.ndarray, shown: TopLists, k: int, n_jobs: int | None
) -> tuple[Check, ...]:
    """The checks of the recommender's target that the lists of its `rows` miss beyond chance."""
    assert recommender.correction is not None
    target = recommender.correction.offsets.target.replace(k=k)
    lists, chosen, ranks = _as_candidates(recommender, rows, shown, target)
    counted = check_lists(lists, target, chosen, ranks)
    # A ratio of item groups has no value if a filter shuts one out, and that is no chance.
    metrics = {ratio.metric for ratio in item_ratios(target)}
    shut_out = [check for check in counted if check.metric in metrics and np.isnan(check.value)]
    rest = [check for check in counted if check.metric not in metrics or not np.isnan(check.value)]
    return (*shut_out, *misses_beyond_chance(lists, chosen, ranks, target, rest, n_jobs))


def with_ratios_recounted(recommender: TopKRecommender) -> Correction:
    """The recommender's correction, with its ratios between groups of items counted afresh.

    A model file may have ratios over each user's top-scoring items, which flatter its lists.
    """
    correction = recommender.correction
    assert correction is not None
    ratios = item_ratios(correction.offsets.target)
    target = correction.offsets.target.with_constraints(ratios)
    users = np.arange(len(correction.lists.items))
    lists, chosen, ranks = _as_candidates(recommender, users, correction.lists, target)
    counted = check_lists(lists, target, chosen, ranks)
    metrics = {ratio.metric for ratio in ratios}
    stored = [check for check in correction.checks or () if check.metric in metrics]
    if len(stored) == len(counted) and np.allclose(
        [check.value for check in stored], [check.value for check in counted], equal_nan=True
    ):
        return correction
    checks, satisfied = correction.checks, correction.satisfied and all_pass(counted)
    if checks is not None:
        # The file does not have the lists from before re-ranking.
        recounted = [replace(check, before=np.nan) for check in counted]
        checks = (*recounted, *(check for check in checks if check.metric not in metrics))
        satisfied = all_pass(checks)
    of_users = [aside for aside in correction.offsets.set_aside if aside.role != "group"]
    return replace(
        correction,
        offsets=replace(correction.offsets, set_aside=(*set_aside_in(lists), *of_users)),
        satisfied=satisfied,
        checks=checks,
        unserved=tuple(entry for entry in correction.unserved if entry.metric not in metrics),
    )


def _as_candidates(
    recommender: TopKRecommender, rows: np.ndarray, shown: TopLists, target: Target
) -> tuple[Candidates, np.ndarray, np.ndarray]:
    """The shown items as candidates, with the numbers and the ranks of them all."""
    recommender = replace(recommender, market=recommender.market.with_all_named())
    queries, places = shown.cells()
    lists = Candidates(
        queries=queries.astype(np.int32),
        n_queries=len(rows),
        items=shown.items[queries, places],
        ranks=places + 1.0,
        eligible=recommender.eligible(rows) if item_ratios(target) else None,
    )
    lists = with_small_aside(recommender.market.describe(lists, rows), target)
    return lists, np.arange(len(lists)), places + 1
