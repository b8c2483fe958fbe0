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
from evenrank.errors import note
from evenrank.fairness.checks import Check
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.reranker.outcomes import distance_outside, is_missed, outcome_name
from evenrank.models.reranker.reranking import check_lists, concluded, meet_target
from evenrank.models.reranker.result import Reranking
from evenrank.models.reranker.small_groups import with_small_aside
from evenrank.models.reranker.tallies import Tallies
from evenrank.models.slim.candidate_pool import CandidatePool, Pairs, pair_keys
from evenrank.models.slim.correction import Correction, cap_quotas, closed_items, whole_catalogue
from evenrank.models.slim.fitted import FittedSlim
from evenrank.models.slim.top_k import TopKRecommender
from evenrank.models.slim.toplists import TopLists
from evenrank.models.slim.widening import Widener, is_relative_to_pool
from evenrank.models.slim.workers import Workers
from evenrank.runtime.progress import stage

# Candidates to add for each slot that is lacking: before the first solve, and after each miss.
_FIRST_BREADTH, _BREADTHS = 2, (2, 8, 32)
# With no more (user, item) pairs than this, a miss is tried again with all of them.
_FEW_PAIRS = 100_000


class TargetFit(NamedTuple):
    """What the model keeps, the re-ranker's figures, and the candidates that widening added."""

    correction: Correction
    reranking: Reranking
    added: Pairs


class _Attempt(NamedTuple):
    """One solve: a pool, the same as the re-ranker's `lists`, and the result."""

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
        is_pool_given: Whether the user chose their number. Ratios alone then widen nothing.
        intervals: If given, the check of the offsets on held-out users gets intervals.
    """
    market = _needed(market, target)
    kept = _PoolSearch(fitted, market, target, seed, workers).run(best, is_pool_given)
    reranking = concluded(kept.reranking, kept.lists, n_jobs=workers.n_jobs, intervals=intervals)
    pool, is_added = kept.pool, kept.pool.is_added
    if is_added.any() and _has_pool_ratio(target):
        _note_denominators(kept, target)
    lifted = pool.items[reranking.rows[is_added[reranking.rows]]]
    correction = Correction(
        offsets=reranking.offsets,
        pool=best.items.shape[1],
        market=market,
        lists=pool.choose(reranking.rows, reranking.ranks, target.k),
        satisfied=reranking.satisfied,
        checks=reranking.outcomes,
        unserved=reranking.unserved,
        lifted=np.sort(lifted) if target.market_metrics or is_added.any() else None,
    )
    return TargetFit(correction, reranking, pool.pairs.take(is_added))


def check_stored_lists(best: TopLists, correction: Correction) -> tuple[Check, ...]:
    """The target's checks on a correction's lists, which were chosen from the items `best`."""
    market, target = correction.market.with_all_named(), correction.offsets.target
    lists = CandidatePool.of(best).as_candidates(market, np.arange(len(best.items)))
    users, places = correction.lists.cells()
    by_pair = np.argsort(lists.pairs)
    chosen = pair_keys(users, correction.lists.items[users, places])
    rows = by_pair.take(np.searchsorted(lists.pairs[by_pair], chosen), mode="clip")
    return check_lists(lists, target, rows, places + 1)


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
        pool = CandidatePool.of(best)
        is_market, has_pool_ratio = bool(self.target.market_metrics), _has_pool_ratio(self.target)
        if is_market:
            pool = self._widened_in_advance(pool, has_pool_ratio)
        kept = last = self._attempt(pool)
        if is_market or not is_pool_given:
            kept, last = self._retried(kept)
        is_small = len(self._users) * len(self.market.items) <= _FEW_PAIRS
        if is_market and is_small and not has_pool_ratio and not kept.reranking.satisfied:
            pool = last.pool.plus(self._all_pairs())
            if len(pool.items) > len(last.pool.items):
                kept = min(kept, self._attempt(pool), key=lambda attempt: attempt.fault)
        if has_pool_ratio:
            # Added candidates that no list took would lower their group's rate, and so could even
            # out a ratio by themselves.
            pool = kept.pool.trimmed(kept.reranking.rows)
            if len(pool.items) < len(kept.pool.items):
                kept = self._attempt(pool)
        return kept

    def _widened_in_advance(self, pool: CandidatePool, has_pool_ratio: bool) -> CandidatePool:
        """Widen for what the plain top k lacks, to save a solve that would likely miss."""
        with stage("Widening the pools"):
            top = np.flatnonzero(pool.places < self.target.k)
            lists = pool.as_candidates(self._recommender.market, self._users)
            widener = self._widener(lists, top, pool.places[top] + 1, _FIRST_BREADTH)
            pool = widener.deepened(pool)
            # A ratio's denominators stay as they are for as long as the target allows.
            return pool if has_pool_ratio else widener.widened(pool, for_ratios=False)

    def _retried(self, first: _Attempt) -> tuple[_Attempt, _Attempt]:
        """The best and the last attempt, after widening until it is met or twice gains nothing."""
        kept = last = first
        stalls = 0
        for breadth in _BREADTHS:
            if last.reranking.satisfied or stalls > 1:
                break
            with stage("Widening the pools"):
                rows, ranks = last.reranking.rows, last.reranking.ranks
                widener = self._widener(last.lists, rows, ranks, breadth)
                pool = widener.widened(last.pool, for_ratios=True)
            if len(pool.items) > len(last.pool.items):
                last = self._attempt(pool)
                if last.fault < kept.fault:
                    kept, stalls = last, 0
                else:
                    stalls += 1
        return kept, last

    def _attempt(self, pool: CandidatePool) -> _Attempt:
        candidates = pool.as_candidates(self._recommender.market, self._users)
        lists = with_small_aside(candidates, self.target)
        reranking = meet_target(
            lists,
            self.target,
            seed=self.seed,
            n_jobs=self.workers.n_jobs,
            list_ids=self.fitted.problem.users,
        )
        return _Attempt(pool, lists, reranking)

    def _widener(
        self, lists: Candidates, rows: np.ndarray, ranks: np.ndarray, breadth: int
    ) -> Widener:
        return Widener(
            recommender=self._recommender,
            target=self.target,
            lists=lists,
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


def _has_pool_ratio(target: Target) -> bool:
    return any(map(is_relative_to_pool, target.constraints))


def _needed(market: Marketplace, target: Target) -> Marketplace:
    """The market without what the target does not use. Groups stay, to show how they fare."""
    if not target.needs("category"):
        market = replace(market, categories=None)
    if not target.needs("provider"):
        market = replace(market, providers=None)
    if not (target.needs("provider") or target.needs("item")):
        market = replace(market, catalogue=None)
    return market


def _note_denominators(kept: _Attempt, target: Target) -> None:
    """Widening moves a ratio's denominators, either way, so give the ratio without it too."""
    is_added, tallies = kept.pool.is_added, Tallies(kept.lists, target)
    totals = tallies.totals(kept.reranking.rows, kept.reranking.ranks)
    unwidened = kept.lists.take(np.flatnonzero(~is_added))
    figures = []
    for block in tallies.blocks:
        if is_relative_to_pool(block.constraint) and block.segments[0] is None:
            counts = replace(block.counts(totals), sizes=block.constraint.tally(unwidened).sizes)
            for check in block.constraint.judge(counts):
                figures.append(f"the {outcome_name(check)} is {check.value:.3g}")
    note(
        f"the pools were widened by {np.count_nonzero(is_added):,} candidates, which count in a "
        f"ratio's denominators; over each user's {kept.pool.best.items.shape[1]:,} best items "
        f"alone, {' and '.join(figures)}"
    )
