"""A recommender's lists and scores as the tables that `audit` takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from evenrank.auditing.result import AuditResult
from evenrank.auditing.run import audit
from evenrank.auditing.wording import gap_source
from evenrank.data.categories import SEPARATOR
from evenrank.data.columns import ALIASES, plain_name
from evenrank.data.groups import Groups
from evenrank.data.interactions import Interactions
from evenrank.kernels.topk import entries
from evenrank.metrics.pairwise import CONSTRAINTS
from evenrank.models.slim.correction import Correction
from evenrank.models.slim.fitted import Fitted
from evenrank.models.slim.inspection import group_names
from evenrank.models.slim.lister import Lister
from evenrank.models.slim.toplists import TopLists

UNSEEN_PER_USER = 50
_GAPS = [f"{constraint}_gap" for constraint in CONSTRAINTS]
_PAIRWISE = {"pairwise_error", "user_pairwise_error", *_GAPS, *map(gap_source, _GAPS)}
_PERSON = "person"
_RESERVED = {_PERSON, *(alias for aliases in ALIASES.values() for alias in aliases)}


@dataclass(frozen=True, kw_only=True)
class Auditor:
    """Audits lists for the users and items of `data`. The titles name their attributes.

    A query is a user in a fold, numbered fold × users + user, and users are resampled whole.
    """

    data: Interactions
    k: int
    user_title: str = "user group"
    item_title: str = "item group"
    category_title: str = "category"
    protected: str | None = None
    seed: int = 0
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        """Refuse a mistyped group now, and not after the training."""
        if self.protected is not None:
            sides = self.data.user_groups, self.data.item_groups
            names = tuple(name for groups in sides if groups for name in groups.names)
            Groups(np.empty(0, np.int32), names).index(self.protected)

    def held_out(
        self,
        lists: Sequence[TopLists],
        test: Sequence[np.ndarray],
        baseline: Sequence[TopLists] | None = None,
        trained: np.ndarray | None = None,
    ) -> AuditResult:
        """Each fold's lists against the interactions that `test` marks for it.

        With a `baseline`, it is the full audit, which also has the groups' own histories: the
        interactions that `trained` marks.
        """
        data = self.data
        folds = np.repeat(np.arange(len(test)), [mask.sum() for mask in test])
        rows = np.concatenate([np.flatnonzero(mask) for mask in test])
        queries = folds * len(data.users) + data.user_codes[rows]
        result = self._audit(
            self._ranked(lists),
            len(lists),
            test=pl.DataFrame({"query": queries, "item": data.item_codes[rows]}),
            baseline=baseline and self._ranked(baseline),
            history=baseline and self._history(trained),
        )
        # Top-k lists do not show who was passed over; E@k speaks for the items instead.
        return _restricted(result, lambda metric: metric != "impact_ratio")

    def fitted_lists(
        self, fitted: Fitted, correction: Correction | None, client: Any
    ) -> AuditResult:
        """The lists that a model gives its own users; with a target, beside those without it."""
        size = self.k if correction is None else correction.pool
        pool = Lister.of(fitted).everyone(size, n_jobs=self.n_jobs, client=client)
        if correction is None:
            result = self._audit(self._ranked([pool]), 1, history=self._history())
            return _restricted(result, lambda metric: metric != "impact_ratio")
        before = pool.head(self.k) if self.data.item_groups is None else pool
        after = self._ranked([correction.lists])
        return self._audit(after, 1, baseline=self._ranked([before]), history=self._history())

    def pairwise(self, models: Sequence[Fitted], test: np.ndarray) -> AuditResult | None:
        """How often the first model scores an unseen item above a held-out one of the same user.

        The unseen items are drawn at random for each user. A second model is the baseline.
        """
        data, width = self.data, len(self.data.items)
        pairs = data.pairs
        users = np.repeat(np.unique(data.user_codes[test]).astype(np.int64), UNSEEN_PER_USER)
        drawn = users * width + np.random.default_rng(self.seed).integers(width, size=len(users))
        unseen = np.setdiff1d(drawn, pairs)
        if not len(unseen):
            return None
        rows = np.sort(np.concatenate([pairs[test], unseen]))
        users, items = np.divmod(rows, width)
        table = pl.DataFrame({"query": users, "item": items, "label": ~np.isin(rows, unseen)})
        scored = [
            table.with_columns(score=entries(model.left, model.right, width, users, items))
            for model in models
        ]
        baseline = scored[1] if len(scored) > 1 else None
        result = self._audit(scored[0], 1, baseline=baseline, with_categories=False)
        return _restricted(result, _PAIRWISE.__contains__)

    def _audit(
        self, table: pl.DataFrame, folds: int, *, with_categories: bool = True, **tables: Any
    ) -> AuditResult:
        data, user_count = self.data, len(self.data.users)
        user_title, item_title, category_title = self._titles
        people = np.tile(np.arange(user_count), folds)
        users: dict[str, Any] = {"user": np.arange(len(people)), _PERSON: people}
        items: dict[str, Any] = {"item": np.arange(len(data.items))}
        named: dict[str, Any] = {}
        if data.user_groups is not None:
            users[user_title] = group_names(data.user_groups, people)
            named["user_group"] = user_title
        if data.item_groups is not None:
            items[item_title] = group_names(data.item_groups, items["item"])
            named["group"] = item_title
        if with_categories and data.user_groups is not None and data.categories is not None:
            names = np.array(data.categories.names)
            cells = [SEPARATOR.join(names[kind]) for kind in data.categories.membership]
            items[category_title] = pl.Series(cells).gather(data.categories.codes)
            named["category"] = category_title
        return audit(
            table,
            k=self.k,
            users=pl.DataFrame(users),
            items=pl.DataFrame(items),
            person=_PERSON if folds > 1 else None,
            protected=self.protected,
            random_state=self.seed,
            n_jobs=self.n_jobs,
            **named,
            **tables,
        )

    @cached_property
    def _titles(self) -> list[str]:
        """The titles, changed only where one would be taken for another column."""
        titles, taken = [], set(_RESERVED)
        given = [self.user_title, self.item_title, self.category_title]
        for title, role in zip(given, ["user group", "item group", "category"], strict=True):
            titles.append(f"{title} ({role})" if plain_name(title) in taken else title)
            taken.add(plain_name(title))
        return titles

    def _ranked(self, folds: Sequence[TopLists]) -> pl.DataFrame:
        joined = TopLists.joined(folds)
        queries, places = joined.cells()
        items = joined.items[queries, places]
        return pl.DataFrame({"query": queries, "item": items, "rank": places + 1})

    def _history(self, rows: np.ndarray | None = None) -> pl.DataFrame | None:
        data = self.data if rows is None else self.data.take(rows)
        if data.categories is None or data.user_groups is None:
            return None
        rated = {} if data.ratings is None else {"rating": data.ratings}
        return pl.DataFrame({"query": data.user_codes, "item": data.item_codes, **rated})


def _restricted(result: AuditResult, wanted: Callable[[str], bool]) -> AuditResult:
    """Only the wanted metrics, and no hints about columns that these commands do not take."""
    return replace(
        result,
        findings=tuple(finding for finding in result.findings if wanted(finding.metric)),
        changes=tuple(finding for finding in result.changes if wanted(finding.metric)),
        baseline=result.baseline and _restricted(result.baseline, wanted),
        hints=(),
    )
