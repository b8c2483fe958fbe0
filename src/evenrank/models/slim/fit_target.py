"""Meeting an outcome target on all users' lists, by re-ranking pools that widen until it holds.

Each user's top-scoring items are the re-ranker's candidates. Its `PoolSearch` adds more for whoever
is short, from `pair_source`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.marketplace import Marketplace
from evenrank.data.non_answers import note_possible_non_answers
from evenrank.fairness.checks import Check
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.reranker.reranking import check_lists, concluded
from evenrank.models.reranker.result import Reranking
from evenrank.models.reranker.tallies import Tallies
from evenrank.models.reranker.widening.pairs import pair_keys
from evenrank.models.reranker.widening.search import BREADTHS, PoolSearch
from evenrank.models.slim.candidate_pool import CandidatePool
from evenrank.models.slim.correction import (
    Correction,
    cap_quotas,
    closed_items,
    is_about_items,
)
from evenrank.models.slim.fitted import FittedSlim
from evenrank.models.slim.pair_source import RecommenderSource, pool_candidates
from evenrank.models.slim.popular import bounds_item_groups
from evenrank.models.slim.top_k import TopKRecommender
from evenrank.models.slim.toplists import TopLists
from evenrank.models.slim.workers import Workers
from evenrank.runtime.progress import stage

# Candidates to add for each slot that is lacking, before the first solve.
_FIRST_BREADTH = 2


class TargetFit(NamedTuple):
    """What the model keeps, and the re-ranker's figures."""

    correction: Correction
    reranking: Reranking


class _Solved(NamedTuple):
    """A pool, the `lists` that the solver was given, and its choice from the pool."""

    pool: CandidatePool
    lists: Candidates
    reranking: Reranking


def check_market(market: Marketplace, target: Target) -> None:
    """Refuse a target that speaks of what the market lacks, before any long work.

    Also warns of groups that look like non-answers, such as "NA".
    """
    Tallies(market.with_all_named().as_one_list(np.zeros(1, int)), target)
    if market.item_groups and target.needs("group"):
        note_possible_non_answers(market.item_groups)
    if market.user_groups and target.needs("user_group"):
        note_possible_non_answers(market.user_groups)


def fit_correction(
    fitted: FittedSlim,
    best: TopLists,
    market: Marketplace,
    target: Target,
    *,
    is_pool_given: bool,
    seed: int,
    workers: Workers,
    intervals: MetricSettings | None = None,
) -> TargetFit:
    """Meet `target` on the lists of all users. A miss is a warning.

    Args:
        fitted: The model, `in_market` of `market`.
        best: Every user's top-scoring items, which the pools start from.
        is_pool_given: Whether the user chose their number. Equity alone then widens nothing.
        intervals: If given, the check of the offsets on held-out users gets intervals.
    """
    market = _needed(market, target)
    user_ids = fitted.problem.users
    search = PoolSearch(target=target, seed=seed, n_jobs=workers.n_jobs, list_ids=user_ids)
    source, is_beyond_limit = _first_source(fitted, best, market, search, workers)
    if (kept := _sparing_unscored(source, search)) is None:
        widens = is_about_items(target) or not is_pool_given
        first = search.attempt(source, is_unlimited=is_beyond_limit)
        found = search.run(first, BREADTHS if widens else ())
        kept = _Solved(found.source.pool, found.source.lists, found.reranking)
    reranking = concluded(kept.reranking, kept.lists, n_jobs=workers.n_jobs, intervals=intervals)
    pool, is_added = kept.pool, kept.pool.is_added
    reranking = reranking.in_own_scores(pool.scores.astype(float), pool.plain_top(target.k))
    lifted = pool.items[reranking.rows[is_added[reranking.rows]]]
    correction = Correction(
        offsets=reranking.offsets,
        pool=best.items.shape[1],
        market=market,
        lists=pool.choose(reranking.rows, reranking.ranks, target.k),
        satisfied=reranking.satisfied,
        checks=reranking.outcomes,
        unserved=reranking.unserved,
        lifted=np.sort(lifted) if is_about_items(target) or is_added.any() else None,
        is_relative=True,
    )
    return TargetFit(correction, reranking)


def check_stored_lists(best: TopLists, recommender: TopKRecommender) -> tuple[Check, ...]:
    """The target's checks on a recommender's stored lists, which were chosen from `best`."""
    correction = recommender.correction
    assert correction is not None
    target = correction.offsets.target
    recommender = replace(recommender, market=correction.market.with_all_named())
    lists = pool_candidates(CandidatePool.of(best), recommender, target)
    users, places = correction.lists.cells()
    by_pair = np.argsort(lists.pairs)
    chosen = pair_keys(users, correction.lists.items[users, places])
    rows = by_pair.take(np.searchsorted(lists.pairs[by_pair], chosen), mode="clip")
    return check_lists(lists, target, rows, places + 1)


def _first_source(
    fitted: FittedSlim,
    best: TopLists,
    market: Marketplace,
    search: PoolSearch,
    workers: Workers,
) -> tuple[RecommenderSource, bool]:
    """The pools for the first solve, and whether the limit on changes will have to rise.

    Under a target about items, they are widened for what the plain top k lacks, to save a solve
    that would likely miss.
    """
    target = search.target
    capped = replace(
        TopKRecommender.of(fitted),
        market=market.with_all_named(),
        quotas=cap_quotas(market, target),
    )
    source = RecommenderSource(
        pool=CandidatePool.of(best).relative(target.k, capped.audience_shares),
        recommender=capped.restricted(None, closed_items(market)),
        target=target,
        seed=search.seed,
        workers=workers,
    )
    if not is_about_items(target):
        return source, False
    with stage("Widening the pools"):
        shortage = search.shortage(source, source.pool.plain_top(target.k), for_equity=False)
        source = source.deepened(_FIRST_BREADTH).widened(shortage, _FIRST_BREADTH)
    return source, shortage.is_beyond_limit


def _sparing_unscored(source: RecommenderSource, search: PoolSearch) -> _Solved | None:
    """A choice in which users with no scores keep their popular lists, if it is satisfied.

    Those lists keep the target by themselves, as an unknown user's does. One that would change too
    many rows is left to the solver. So are all under a floor or a capacity, which need variety.
    """
    target, is_unscored = search.target, source.pool.best.scores[:, 0] <= 0
    needs_variety = any(found.table in ("provider", "item") for found in target.tallied)
    if needs_variety or not bounds_item_groups(target) or not is_unscored.any():
        return None
    users = np.flatnonzero(is_unscored)
    popular = source.recommender.even_lists(users, target.k, target)
    keeps = popular.keeps_limit(source.pool.best.head(target.k).take(users), target.change_limit)
    if not keeps.any():
        return None
    users, even = users[keeps], CandidatePool.of(popular.take(keeps))
    fixed = even.pairs._replace(lists=users[even.lists])
    source = source.plus(fixed)
    pool, lists = source.pool, source.lists
    is_fixed = np.isin(lists.pairs, pair_keys(fixed.lists, fixed.items))
    offered = np.flatnonzero(is_fixed | ~np.isin(pool.lists, users))
    narrowed = lists.take(offered)
    if not (solved := search.solved(narrowed)).satisfied:
        return None
    # The figures from before re-ranking need the rows that the solver was not given.
    after = offered[solved.rows], solved.ranks
    result = Reranking.of(Tallies(lists, target), solved.offsets, pool.plain_top(target.k), after)
    return _Solved(pool, narrowed, replace(result, fitted=True))


def _needed(market: Marketplace, target: Target) -> Marketplace:
    """The market without what the target does not use. Groups stay, to show how they fare."""
    if not target.needs("category"):
        market = replace(market, categories=None)
    if not target.needs("provider"):
        market = replace(market, providers=None)
    if not (target.needs("provider") or target.needs("item")):
        market = replace(market, catalogue=None)
    return market
