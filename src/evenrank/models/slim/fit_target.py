"""Meeting an outcome target on all users' lists, by re-ranking pools that widen until it holds.

Each user's top-scoring items are the re-ranker's candidates. If its solver misses the target,
`widening` adds candidates for whoever is short and the solver runs again, a few times at most. The
attempt that came nearest is kept.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.marketplace import Marketplace
from evenrank.data.non_answers import note_possible_non_answers
from evenrank.fairness.checks import Check
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.reranker.outcomes import distance_outside, is_missed
from evenrank.models.reranker.reranking import check_lists, concluded, meet_target
from evenrank.models.reranker.result import Reranking
from evenrank.models.reranker.small_groups import with_small_aside
from evenrank.models.reranker.tallies import Tallies
from evenrank.models.slim.candidate_pool import CandidatePool, Pairs, pair_keys
from evenrank.models.slim.correction import (
    Correction,
    cap_quotas,
    closed_items,
    is_about_items,
    item_ratios,
    whole_catalogue,
)
from evenrank.models.slim.fitted import FittedSlim
from evenrank.models.slim.popular import bounds_item_groups
from evenrank.models.slim.top_k import TopKRecommender
from evenrank.models.slim.toplists import TopLists
from evenrank.models.slim.widening import Widener
from evenrank.models.slim.workers import Workers
from evenrank.runtime.progress import stage

# Candidates to add for each slot that is lacking: before the first solve, and after each miss.
_FIRST_BREADTH, _BREADTHS = 2, (2, 8, 32)
# With no more (user, item) pairs than this, a miss is tried again with all of them.
_FEW_PAIRS = 100_000


class TargetFit(NamedTuple):
    """What the model keeps, and the re-ranker's figures."""

    correction: Correction
    reranking: Reranking


class _Attempt(NamedTuple):
    """One solve: a pool, the `lists` that the solver was given, and its choice from the pool."""

    pool: CandidatePool
    lists: Candidates
    reranking: Reranking

    @property
    def fault(self) -> tuple[bool, int, float]:
        """Less is better: whether it missed, how many it left unserved, and by how much."""
        missed = [check for check in self.reranking.outcomes if is_missed(check)]
        distance = sum(distance_outside(check) for check in missed if not math.isnan(check.value))
        return bool(missed), len(self.reranking.unserved), distance


def check_market(market: Marketplace, target: Target) -> None:
    """Refuse a target that speaks of what the market lacks, before any long work.

    Also warns of groups that look like non-answers, such as "NA".
    """
    Tallies(whole_catalogue(market.with_all_named(), np.zeros(1, int)), target)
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
    kept = _PoolSearch(fitted, market, target, seed, workers).run(best, is_pool_given)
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
    lists = _candidates(CandidatePool.of(best), recommender, target)
    users, places = correction.lists.cells()
    by_pair = np.argsort(lists.pairs)
    chosen = pair_keys(users, correction.lists.items[users, places])
    rows = by_pair.take(np.searchsorted(lists.pairs[by_pair], chosen), mode="clip")
    return check_lists(lists, target, rows, places + 1)


def _candidates(pool: CandidatePool, recommender: TopKRecommender, target: Target) -> Candidates:
    """All users' pools as the re-ranker's input, with the denominators of any ratio."""
    users = np.arange(len(pool.best.items))
    eligible = recommender.eligible(users) if item_ratios(target) else None
    lists = replace(pool.as_candidates(recommender.market, users), eligible=eligible)
    return with_small_aside(lists, target)


@dataclass(frozen=True)
class _PoolSearch:
    """Alternates between solving and widening."""

    fitted: FittedSlim
    market: Marketplace
    target: Target
    seed: int
    workers: Workers

    def run(self, best: TopLists, is_pool_given: bool) -> _Attempt:
        """The first attempt that meets the target, or else the narrowest that came nearest."""
        pool = CandidatePool.of(best).relative(self.target.k, self._recommender.audience_shares)
        is_of_items = is_about_items(self.target)
        if is_of_items:
            pool = self._widened_in_advance(pool)
        if (with_even_lists := self._sparing_unscored(pool)) is not None:
            return with_even_lists
        kept = last = self._attempt(pool)
        if is_of_items or not is_pool_given:
            kept, last = self._retried(kept)
        is_small = len(self._users) * len(self.market.items) <= _FEW_PAIRS
        if is_of_items and is_small and not kept.reranking.satisfied:
            pool = last.pool.plus(self._all_pairs())
            if len(pool.items) > len(last.pool.items):
                kept = min(kept, self._attempt(pool), key=lambda attempt: attempt.fault)
        return kept

    def _widened_in_advance(self, pool: CandidatePool) -> CandidatePool:
        """Widen for what the plain top k lacks, to save a solve that would likely miss."""
        with stage("Widening the pools"):
            lists = _candidates(pool, self._recommender, self.target)
            widener = self._widener(pool, lists, *pool.plain_top(self.target.k), _FIRST_BREADTH)
            return widener.widened(widener.deepened(pool), for_equity=False)

    def _sparing_unscored(self, pool: CandidatePool) -> _Attempt | None:
        """An attempt in which users with no scores keep their popular lists, if it is satisfied.

        Their slots cost no score, so the solver would otherwise fill them with whatever is short.
        A floor or a capacity needs lists that differ, and so leaves those slots to the solver.
        """
        target, is_unscored = self.target, pool.best.scores[:, 0] <= 0
        needs_variety = any(found.table in ("provider", "item") for found in target.tallied)
        if needs_variety or not bounds_item_groups(target) or not is_unscored.any():
            return None
        users = np.flatnonzero(is_unscored)
        even = CandidatePool.of(self._recommender.even_lists(users, target.k, target))
        fixed = even.pairs._replace(lists=users[even.lists])
        pool = pool.plus(fixed)
        lists = _candidates(pool, self._recommender, target)
        is_fixed = np.isin(lists.pairs, pair_keys(fixed.lists, fixed.items))
        offered = np.flatnonzero(is_fixed | ~is_unscored[pool.lists])
        narrowed = lists.take(offered)
        if not (solved := self._solved(narrowed)).satisfied:
            return None
        # The figures from before re-ranking need the rows that the solver was not given.
        after = offered[solved.rows], solved.ranks
        result = Reranking.of(
            Tallies(lists, target), solved.offsets, pool.plain_top(self.target.k), after
        )
        return _Attempt(pool, narrowed, replace(result, fitted=True))

    def _retried(self, first: _Attempt) -> tuple[_Attempt, _Attempt]:
        """The best and the last attempt, after widening until it is met or twice gains nothing."""
        kept = last = first
        stalls = 0
        for breadth in _BREADTHS:
            if last.reranking.satisfied or stalls > 1:
                break
            with stage("Widening the pools"):
                rows, ranks = last.reranking.rows, last.reranking.ranks
                widener = self._widener(last.pool, last.lists, rows, ranks, breadth)
                pool = widener.widened(last.pool, for_equity=True)
            if len(pool.items) > len(last.pool.items):
                last = self._attempt(pool)
                if last.fault < kept.fault:
                    kept, stalls = last, 0
                else:
                    stalls += 1
        return kept, last

    def _attempt(self, pool: CandidatePool) -> _Attempt:
        lists = _candidates(pool, self._recommender, self.target)
        return _Attempt(pool, lists, self._solved(lists))

    def _solved(self, lists: Candidates) -> Reranking:
        return meet_target(
            lists,
            self.target,
            seed=self.seed,
            n_jobs=self.workers.n_jobs,
            list_ids=self.fitted.problem.users,
        )

    def _widener(
        self,
        pool: CandidatePool,
        lists: Candidates,
        rows: np.ndarray,
        ranks: np.ndarray,
        breadth: int,
    ) -> Widener:
        return Widener(
            recommender=self._recommender,
            target=self.target,
            lists=lists,
            totals=pool.totals,
            rows=rows,
            ranks=ranks,
            breadth=breadth,
            seed=self.seed,
            workers=self.workers,
        )

    def _all_pairs(self) -> Pairs:
        """Every user with every open item that they have not seen."""
        uncapped = replace(self._recommender, quotas=None)
        return CandidatePool.of(uncapped.for_all_users(len(self.market.items), self.workers)).pairs

    @cached_property
    def _users(self) -> np.ndarray:
        return np.arange(len(self.fitted.problem.users))

    @cached_property
    def _recommender(self) -> TopKRecommender:
        """Scores with no offsets, under the target's cap and without its closed items."""
        capped = replace(
            TopKRecommender.of(self.fitted),
            market=self.market.with_all_named(),
            quotas=cap_quotas(self.market, self.target),
        )
        return capped.restricted(None, closed_items(self.market))


def _needed(market: Marketplace, target: Target) -> Marketplace:
    """The market without what the target does not use. Groups stay, to show how they fare."""
    if not target.needs("category"):
        market = replace(market, categories=None)
    if not target.needs("provider"):
        market = replace(market, providers=None)
    if not (target.needs("provider") or target.needs("item")):
        market = replace(market, catalogue=None)
    return market
