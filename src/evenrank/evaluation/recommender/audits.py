"""Auditing a recommender's lists and scores, by handing them to the audit as `AuditData`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenrank.auditing.result import Audit
from evenrank.auditing.run import judge
from evenrank.data.audit_data import AuditData, Overlay
from evenrank.data.candidates import Candidates
from evenrank.data.groups import check_named_group
from evenrank.data.interactions import Interactions
from evenrank.data.marketplace import Marketplace
from evenrank.fairness.constraints.base import LARGEST_COUNT
from evenrank.fairness.target import Target
from evenrank.kernels.topk import entries
from evenrank.metrics.measurement import Measurement, MetricSettings
from evenrank.metrics.of_accuracy import ndcg_by_list
from evenrank.metrics.of_pairs import PAIR_METRICS
from evenrank.metrics.record import METRICS
from evenrank.models.slim.fitted import FittedSlim
from evenrank.models.slim.state import RecommenderState
from evenrank.models.slim.top_k import TopKRecommender
from evenrank.models.slim.toplists import TopLists
from evenrank.models.slim.workers import Workers

UNSEEN_PER_USER = 50


@dataclass(frozen=True)
class Auditor:
    """Audits lists of length `k` for the users of `data` and the items of `market`.

    The folds of a cross-validation are audited together. A query is then a user in a fold, numbered
    fold × users + user, and the bootstrap resamples users, so that a user's folds stay together.
    """

    data: Interactions
    k: int
    settings: MetricSettings
    market: Marketplace

    def __post_init__(self) -> None:
        """Refuse a mistyped protected group before the training, and not after it."""
        check_named_group(self.settings.protected, self.data.user_groups, self.data.item_groups)

    def held_out(
        self,
        lists: Sequence[TopLists],
        eligible: Sequence[np.ndarray],
        relevant: Sequence[np.ndarray],
        baseline: Sequence[TopLists] | None = None,
        trained: np.ndarray | None = None,
        target: Target | None = None,
    ) -> Audit:
        """Audit each fold's `lists` against the interactions that its mask in `relevant` marks.

        `eligible` has each fold's `Candidates.eligible`, or nothing if the items have no groups.
        With a `baseline`'s lists, it is the full audit. That compares the two, judges any `target`,
        and describes the groups' histories: the interactions that the mask `trained` marks.
        """
        parts = {"table": _ranked(lists), "test": self._test(relevant)}
        sizes = np.concatenate(eligible) if eligible else None
        if baseline is None:
            return self._judge(self._audit_data(parts, sizes), METRICS)
        parts["baseline"] = _ranked(baseline)
        audit_data = self._audit_data(parts, sizes, self.data.take(np.asarray(trained)))
        return self._judge(audit_data, METRICS, _over_folds(target, len(relevant)))

    def ndcg(self, lists: Sequence[TopLists], relevant: Sequence[np.ndarray]) -> np.ndarray:
        """[folds × users], each list's NDCG in `held_out`, or NaN if nothing is relevant to it."""
        overlay = Overlay({"table": _ranked(lists), "test": self._test(relevant)})
        audit_data = overlay.audit_data(overlay.rows, self.k)
        return ndcg_by_list(Measurement.of(audit_data, self.k, MetricSettings(exact=True)))

    def fitted_lists(self, state: RecommenderState, workers: Workers) -> Audit:
        """Audit the lists that a model gives its known users; with a target, before and after."""
        correction = state.correction
        plain = replace(TopKRecommender.of(state.serving), market=self.market.with_all_named())
        best = plain.for_all_users(self.k, workers)
        parts, target = {"table": _ranked([best])}, None
        if correction is not None:
            parts = {"table": _ranked([correction.lists]), "baseline": parts["table"]}
            target = correction.offsets.target
        eligible = plain.eligible(np.arange(len(best.items)))
        return self._judge(self._audit_data(parts, eligible, self.data), METRICS, target)

    def drawn_pairs(self, relevant: np.ndarray) -> Candidates | None:
        """The rows of the pairwise audit, by negative sampling. None if there are no groups.

        Each user's `relevant` items have the label 1, and random items that they never touched 0.
        """
        data, width = self.data, len(self.data.items)
        pairs, generator = data.pairs, np.random.default_rng(self.settings.random_state)
        users = np.repeat(np.unique(data.user_codes[relevant]).astype(np.int64), UNSEEN_PER_USER)
        unseen = np.setdiff1d(users * width + generator.integers(width, size=len(users)), pairs)
        if not len(unseen) or (data.user_groups is None and data.item_groups is None):
            return None
        rows = np.sort(np.concatenate([pairs[relevant], unseen]))
        users, items = np.divmod(rows, width)
        labels = 1.0 - np.isin(rows, unseen)
        return Candidates(queries=users, n_queries=len(data.users), items=items, labels=labels)

    def pairwise(
        self, drawn: Candidates, scores: np.ndarray, baseline_scores: np.ndarray | None
    ) -> Audit:
        """Audit how often a model scores a drawn item above a held-out one, beside any baseline."""
        drawn = replace(self._described(drawn), providers=None, catalogue=None, segments=None)
        drawn = drawn.take_lists(np.bincount(drawn.queries, minlength=drawn.n_queries) > 0)
        baseline = None
        if baseline_scores is not None:
            baseline = drawn.with_scores(baseline_scores.astype(float))
        return self._judge(
            AuditData(drawn.with_scores(scores.astype(float)), baseline), PAIR_METRICS
        )

    def _test(self, relevant: Sequence[np.ndarray]) -> Candidates:
        """The interactions that each fold's mask marks."""
        data = self.data
        folds = np.repeat(np.arange(len(relevant)), [mask.sum() for mask in relevant])
        rows = np.concatenate([np.flatnonzero(mask) for mask in relevant])
        return Candidates(
            queries=folds * len(data.users) + data.user_codes[rows],
            n_queries=len(relevant) * len(data.users),
            items=data.item_codes[rows],
            labels=np.ones(len(rows)),
        )

    def _audit_data(
        self,
        parts: dict[str, Candidates],
        eligible: np.ndarray | None,
        past: Interactions | None = None,
    ) -> AuditData:
        """The `parts` of an `Overlay` with their attributes, and the `past` as the history."""
        overlay = Overlay(parts)
        rows = replace(self._described(overlay.rows), eligible=eligible)
        audit_data = overlay.audit_data(rows, self.k)
        if past is None or audit_data.lists.categories is None:
            return audit_data
        history = Candidates(
            queries=past.user_codes,
            n_queries=len(past.users),
            items=past.item_codes,
            labels=None if past.ratings is None else past.ratings.astype(float),
        )
        active = np.bincount(past.user_codes, minlength=len(past.users)) > 0
        return replace(audit_data, history=self._described(history).take_lists(active))

    def _described(self, rows: Candidates) -> Candidates:
        """Rows of one or more folds, with the market's attributes. Each fold has the capacities."""
        market, n_users = self.market.with_all_named(), len(self.data.users)
        folds, users = rows.n_queries // n_users, np.arange(rows.n_queries) % n_users
        if market.user_groups is None:
            market = replace(market, categories=None)
        if (catalogue := market.catalogue) and catalogue.capacities is not None:
            catalogue = replace(catalogue, capacities=catalogue.capacities * folds)
        rows = replace(market.describe(rows, users), catalogue=catalogue)
        return replace(rows, receivers=users if folds > 1 else None)

    def _judge(
        self, audit_data: AuditData, metrics: Iterable[str], target: Target | None = None
    ) -> Audit:
        """The audit without its hints, which are about columns that a recommender does not take."""
        target = target or Target(k=self.k).for_audit()
        return replace(judge(audit_data, target, self.settings, metrics), hints=())


def score_pairs(drawn: Candidates, model: FittedSlim) -> np.ndarray:
    """The model's score for each row of `Auditor.drawn_pairs`."""
    width = len(model.problem.items)
    return entries(model.left, model.right, width, drawn.queries, np.asarray(drawn.items))


def _over_folds(target: Target | None, folds: int) -> Target | None:
    """The target for all folds' lists together, each of which has the capacity anew."""
    if target is None or not isinstance(target.capacity, int):
        return target
    return target.replace(capacity=min(target.capacity * folds, LARGEST_COUNT))


def _ranked(folds: Sequence[TopLists]) -> Candidates:
    """The lists of one fold after another, as rows with ranks."""
    joined = TopLists.joined(folds)
    queries, places = joined.cells()
    items = joined.items[queries, places]
    return Candidates(queries=queries, n_queries=len(joined.items), items=items, ranks=places + 1.0)
