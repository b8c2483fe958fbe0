"""Meeting a target on all users' lists, from pools that widen until it holds."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.marketplace import Marketplace
from evenrank.data.non_answers import note_non_answers
from evenrank.errors import note
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings
from evenrank.metrics.record import METRICS
from evenrank.models.reranker.checks import TallyCheck
from evenrank.models.reranker.reranking import check_lists, concluded, meet_target
from evenrank.models.reranker.result import Chosen, Reranking
from evenrank.models.reranker.small_groups import with_small_aside
from evenrank.models.reranker.tallies import Tallies
from evenrank.models.slim.candidate_pool import CandidatePool
from evenrank.models.slim.correction import (
    Correction,
    Pairs,
    cap_quotas,
    closed_items,
    whole_catalogue,
)
from evenrank.models.slim.fitted import FittedSlim
from evenrank.models.slim.top_k import TopKRecommender
from evenrank.models.slim.toplists import TopLists
from evenrank.models.slim.widening import Widener
from evenrank.runtime.progress import stage

# Offers for each slot that is lacking: before the first solve, and after each one that misses.
_FIRST_BREADTH, _BREADTHS = 2, (2, 8, 32)
# With no more pairs than this, a miss is tried again with all of them.
_FEW_PAIRS = 100_000


class Met(NamedTuple):
    """`added` has the pairs by which the pools were widened."""

    correction: Correction
    fix: Reranking
    added: Pairs


class _Attempt(NamedTuple):
    offers: CandidatePool
    lists: Candidates
    fix: Reranking

    @property
    def fault(self) -> tuple[bool, int, float]:
        missed = [own for own in self.fix.outcomes if own.missed]
        distance = sum(own.shortfall for own in missed if not math.isnan(own.value))
        return bool(missed), len(self.fix.unserved), distance


def check_market(market: Marketplace, target: Target) -> None:
    """Refuse a target that speaks of what the market lacks, before any long work."""
    target.check_given(
        user_group=market.user_groups, group=market.item_groups, category=market.categories
    )
    Tallies(whole_catalogue(market.with_all_named(), np.zeros(1, int)), target)
    if market.item_groups and target.is_on_groups:
        note_non_answers(market.item_groups)
    if market.user_groups and target.equity is not None:
        note_non_answers(market.user_groups)


def fit_correction(
    fitted: FittedSlim,
    best: TopLists,
    market: Marketplace,
    target: Target,
    *,
    is_pool_given: bool,
    seed: int,
    n_jobs: int | None,
    client: Any,
    intervals: MetricSettings | None = None,
) -> Met:
    """Meet `target` on the lists of all users, starting from each one's `best` items."""
    market = _needed(market, target)
    how = {"n_jobs": n_jobs, "client": client}
    kept = _search(fitted, best, market, target, is_pool_given, seed, how)
    fix = concluded(kept.fix, kept.lists, n_jobs=n_jobs, intervals=intervals)
    offers, is_added = kept.offers, kept.offers.is_added
    if is_added.any() and target.group_ratio is not None:
        _note_denominators(kept, target)
    lifted = offers.items[fix.rows[is_added[fix.rows]]]
    correction = Correction(
        offsets=fix.offsets,
        pool=best.items.shape[1],
        market=market,
        lists=offers.choose(fix.rows, fix.ranks, target.k),
        satisfied=fix.satisfied,
        checks=fix.outcomes,
        unserved=fix.unserved,
        lifted=np.sort(lifted) if target.market_metrics or is_added.any() else None,
    )
    return Met(
        correction, fix, (offers.lists[is_added], offers.items[is_added], offers.scores[is_added])
    )


def _search(
    fitted: FittedSlim,
    best: TopLists,
    market: Marketplace,
    target: Target,
    is_pool_given: bool,
    seed: int,
    how: dict[str, Any],
) -> _Attempt:
    """The first pools that allow the target, or else the narrowest that came nearest."""
    named, users = market.with_all_named(), np.arange(len(best.items))
    lister = replace(
        TopKRecommender.of(fitted), market=named, quotas=cap_quotas(market, target.max_per_provider)
    ).restricted(None, closed_items(market))
    n_jobs = how["n_jobs"]

    def attempt(offers: CandidatePool) -> _Attempt:
        lists = with_small_aside(offers.as_candidates(named, users), target)
        ids = fitted.problem.users
        return _Attempt(
            offers, lists, meet_target(lists, target, seed=seed, n_jobs=n_jobs, list_ids=ids)
        )

    def widener(lists: Candidates, chosen: Chosen, breadth: int) -> Widener:
        state: Any = {"lists": lists, "chosen": chosen, "breadth": breadth, "seed": seed}
        return Widener(lister=lister, target=target, how=how, **state)

    offers, is_market = CandidatePool.of(best), bool(target.market_metrics)
    if is_market:
        with stage("Widening the pools"):
            top = np.flatnonzero(offers.places < target.k)
            lists = offers.as_candidates(named, users)
            first = widener(lists, (top, offers.places[top] + 1), _FIRST_BREADTH)
            offers = first.deepened(offers)
            # A ratio's denominators stay as they are for as long as the target allows.
            if target.group_ratio is None:
                offers = first.widened(offers, with_equity=False)
    kept = last = attempt(offers)
    stalls = 0
    for breadth in _BREADTHS if is_market or not is_pool_given else ():
        if last.fix.satisfied or stalls > 1:
            break
        with stage("Widening the pools"):
            again = widener(last.lists, (last.fix.rows, last.fix.ranks), breadth)
            offers = again.widened(last.offers, with_equity=True)
        if len(offers.items) > len(last.offers.items):
            last = attempt(offers)
            kept, stalls = (last, 0) if last.fault < kept.fault else (kept, stalls + 1)
    is_few = len(users) * len(market.items) <= _FEW_PAIRS
    if is_market and is_few and target.group_ratio is None and not kept.fix.satisfied:
        every = CandidatePool.of(
            replace(lister, quotas=None).of_users(users, len(market.items), **how)
        )
        offers = last.offers.plus(every.lists, every.items, every.scores)
        if len(offers.items) > len(last.offers.items):
            kept = min(kept, attempt(offers), key=lambda own: own.fault)
    if target.group_ratio is not None:
        # Offers that no list took would lower their group's rate, and could even out a ratio alone.
        offers = kept.offers.trimmed(kept.fix.rows)
        kept = attempt(offers) if len(offers.items) < len(kept.offers.items) else kept
    return kept


def recheck(pool: TopLists, correction: Correction) -> tuple[TallyCheck, ...]:
    """The checks that an older file lacks. Its lists were chosen from this `pool`."""
    market, target = correction.market.with_all_named(), correction.offsets.target
    lists = CandidatePool.of(pool).as_candidates(market, np.arange(len(pool.items)))
    users, places = correction.lists.cells()
    by_pair = np.argsort(lists.pairs)
    chosen = users.astype(np.int64) << 32 | correction.lists.items[users, places]
    rows = by_pair.take(np.searchsorted(lists.pairs[by_pair], chosen), mode="clip")
    return check_lists(lists, target, rows, places + 1)


def _needed(market: Marketplace, target: Target) -> Marketplace:
    """Without what the target does not use. Groups stay, to show how they fare."""
    if target.equity is None:
        market = replace(market, categories=None)
    if not target.is_on_providers:
        market = replace(market, providers=None)
    uses_catalogue = target.is_on_providers or target.capacity is not None
    return market if uses_catalogue else replace(market, catalogue=None)


def _note_denominators(kept: _Attempt, target: Target) -> None:
    """A wider pool moves a ratio's denominators, either way, so the narrower one's is given too."""
    is_added, chosen = kept.offers.is_added, (kept.fix.rows, kept.fix.ranks)
    tallies, groups = Tallies(kept.lists, target), kept.lists.groups_or_unknown
    counts, sizes = tallies.counts(*chosen), groups.take(~is_added).sizes
    figures = [
        f"the {check.name} is {check.value:.3g}"
        for layer in tallies.layers
        if METRICS[layer.metric].needs_pool and layer.segments[0] is None
        for check in replace(layer, sizes=sizes).checks(counts, counts)
    ]
    note(
        f"the pools were widened by {np.count_nonzero(is_added):,} candidates, which count in a "
        f"ratio's denominators; over each user's {kept.offers.best.items.shape[1]:,} best items "
        f"alone, {' and '.join(figures)}"
    )
