"""A recommender's lists and scores as `AuditData`, and their audits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from evenrank.auditing.result import Audit
from evenrank.auditing.run import judge
from evenrank.data.audit_data import AuditData, Overlay
from evenrank.data.candidates import Candidates
from evenrank.data.groups import check_named_group
from evenrank.data.interactions import Interactions
from evenrank.data.marketplace import Marketplace
from evenrank.fairness.target import Target
from evenrank.kernels.topk import entries
from evenrank.metrics.measurement import MetricSettings
from evenrank.metrics.of_pairs import PAIR_METRICS
from evenrank.metrics.record import METRICS
from evenrank.models.base import fitted_state
from evenrank.models.slim import BalancedSLIM
from evenrank.models.slim.fitted import FittedSlim
from evenrank.models.slim.top_k import TopKRecommender
from evenrank.models.slim.toplists import TopLists

UNSEEN_PER_USER = 50
# Top-k lists do not show who was passed over; E@k speaks for the items instead.
_OF_TOP_LISTS = [name for name in METRICS if name != "impact_ratio"]


@dataclass(frozen=True)
class Auditor:
    """Audits lists for the users and items of `data`.

    A query is a user in a fold, numbered fold × users + user, and users are resampled whole.
    `given` is the market, if more is known of it than the data holds.
    """

    data: Interactions
    k: int
    settings: MetricSettings
    given: Marketplace | None = None

    def __post_init__(self) -> None:
        """Refuse a mistyped group now, and not after the training."""
        check_named_group(self.settings.protected, self.data.user_groups, self.data.item_groups)

    @cached_property
    def market(self) -> Marketplace:
        return self.given or Marketplace.of(self.data)

    def held_out(
        self,
        lists: Sequence[TopLists],
        test: Sequence[np.ndarray],
        baseline: Sequence[TopLists] | None = None,
        trained: np.ndarray | None = None,
        target: Target | None = None,
    ) -> Audit:
        """Each fold's lists against the interactions that `test` marks for it.

        With a `baseline`, it is the full audit, which also has the groups' own histories: the
        interactions that `trained` marks.
        """
        data = self.data
        folds = np.repeat(np.arange(len(test)), [mask.sum() for mask in test])
        rows = np.concatenate([np.flatnonzero(mask) for mask in test])
        wanted = Candidates(
            queries=folds * len(data.users) + data.user_codes[rows],
            n_queries=len(test) * len(data.users),
            items=data.item_codes[rows],
            labels=np.ones(len(rows)),
        )
        parts = {"table": _ranked(lists), "test": wanted}
        if baseline is None:
            return self._judge(self._evidence(parts), _OF_TOP_LISTS)
        evidence = self._evidence(
            parts | {"baseline": _ranked(baseline)}, data.take(np.asarray(trained))
        )
        return self._judge(evidence, _OF_TOP_LISTS, _over_folds(target, len(test)))

    def fitted_lists(self, model: BalancedSLIM, client: Any) -> Audit:
        """The lists that a model gives its own users; with a target, beside those without it."""
        state = fitted_state(model)
        correction = state.correction
        size = self.k if correction is None else correction.pool
        pool = TopKRecommender.of(state.serving).everyone(
            size, n_jobs=self.settings.n_jobs, client=client
        )
        if correction is None:
            return self._judge(self._evidence({"table": _ranked([pool])}, self.data), _OF_TOP_LISTS)
        before = pool.head(self.k) if self.data.item_groups is None else pool
        parts = {"table": _ranked([correction.lists]), "baseline": _ranked([before])}
        if state.added is not None and before is pool and len(state.added[0]):
            queries, items, _ = state.added
            parts["pool"] = Candidates(queries=queries, n_queries=len(pool.items), items=items)
        return self._judge(self._evidence(parts, self.data), METRICS, correction.offsets.target)

    def drawn_pairs(self, test: np.ndarray) -> Candidates | None:
        """Each user's held-out items, labelled 1, among unseen ones that are drawn at random."""
        data, width = self.data, len(self.data.items)
        pairs, generator = data.pairs, np.random.default_rng(self.settings.random_state)
        users = np.repeat(np.unique(data.user_codes[test]).astype(np.int64), UNSEEN_PER_USER)
        unseen = np.setdiff1d(users * width + generator.integers(width, size=len(users)), pairs)
        if not len(unseen) or (data.user_groups is None and data.item_groups is None):
            return None
        rows = np.sort(np.concatenate([pairs[test], unseen]))
        users, items = np.divmod(rows, width)
        labels = 1.0 - np.isin(rows, unseen)
        return Candidates(queries=users, n_queries=len(data.users), items=items, labels=labels)

    def pairwise(self, drawn: Candidates, *scores: np.ndarray | None) -> Audit:
        """How often a model puts an unseen item above a held-out one, beside any second model."""
        drawn = replace(self._described(drawn), providers=None, catalogue=None, segments=None)
        drawn = drawn.take_lists(np.bincount(drawn.queries, minlength=drawn.n_queries) > 0)
        lists, *baseline = (
            drawn.with_scores(own.astype(float)) for own in scores if own is not None
        )
        return self._judge(AuditData(lists, next(iter(baseline), None)), PAIR_METRICS)

    def _evidence(
        self, parts: dict[str, Candidates], past: Interactions | None = None
    ) -> AuditData:
        overlay = Overlay(parts)
        evidence = overlay.evidence(self._described(overlay.rows), self.k)
        if past is None or evidence.lists.categories is None:
            return evidence
        ratings = None if past.ratings is None else past.ratings.astype(float)
        history = Candidates(
            queries=past.user_codes,
            n_queries=len(past.users),
            items=past.item_codes,
            labels=ratings,
        )
        active = np.bincount(past.user_codes, minlength=len(past.users)) > 0
        return replace(evidence, history=self._described(history).take_lists(active))

    def _described(self, rows: Candidates) -> Candidates:
        market, users = self.market.with_all_named(), len(self.data.users)
        folds, people = rows.n_queries // users, np.arange(rows.n_queries) % users
        if market.user_groups is None:
            market = replace(market, categories=None)
        if (catalogue := market.catalogue) and catalogue.capacities is not None:
            catalogue = replace(catalogue, capacities=catalogue.capacities * folds)
        rows = replace(market.describe(rows, people), catalogue=catalogue)
        return replace(rows, receivers=people if folds > 1 else None)

    def _judge(
        self, evidence: AuditData, metrics: Iterable[str], target: Target | None = None
    ) -> Audit:
        """With no hints, which are about columns that these commands do not take."""
        target = target or Target(k=self.k).for_audit()
        return replace(judge(evidence, target, self.settings, metrics), hints=())


def _over_folds(target: Target | None, folds: int) -> Target | None:
    """All folds' lists are audited together, and each fold has the capacity anew."""
    if target is None or not isinstance(target.capacity, int):
        return target
    return target.replace(capacity=min(target.capacity * folds, 2**31 - 1))


def _ranked(folds: Sequence[TopLists]) -> Candidates:
    joined = TopLists.joined(folds)
    queries, places = joined.cells()
    items = joined.items[queries, places]
    return Candidates(queries=queries, n_queries=len(joined.items), items=items, ranks=places + 1.0)


def score_pairs(drawn: Candidates, model: FittedSlim) -> np.ndarray:
    width = len(model.problem.items)
    return entries(model.left, model.right, width, drawn.queries, np.asarray(drawn.items))
