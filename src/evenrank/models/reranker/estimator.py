"""`Reranker`: fit offsets to a table of candidates, and apply them to others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from evenrank.data.candidate_table import CandidateTable, TableReader
from evenrank.data.readers.sources import with_header
from evenrank.data.roles import ORDER, Roles
from evenrank.errors import check_count, note
from evenrank.fairness.checks import all_pass
from evenrank.fairness.target import Target
from evenrank.keywords import RerankKeywords
from evenrank.models.base import fitted_state, one_of
from evenrank.models.certified import Certifiable
from evenrank.models.reranker.certifying import certifiable
from evenrank.models.reranker.fitted import FittedReranker
from evenrank.models.reranker.result import Reranking

STATED = ["k", *(n for n in RerankKeywords.__annotations__ if n != "only_categories")]
if TYPE_CHECKING:
    from evenrank.models.live import LiveReranker


class Reranker(Certifiable[FittedReranker]):
    """Chooses each list's top `k` so that a target holds over all lists, at the least cost.

    `min_impact` and `min_exposure` bound every group's rate over the highest group's. `equity`
    keeps E@k from 1 / (1 + equity) to 1 + equity, for `only_categories` (also called
    `categories`) or else for all of them. `min_share` and `max_share` bound groups' shares of the
    slots, or with `share_of="exposure"` of their position weights. `provider_floor` gives each
    provider that part of its share of the catalogue, or of an equal one (`provider_shares`). An
    item is in at most `capacity` lists, which may name a column, and a list has at most
    `max_per_provider` items of one provider. All targets combine.
    Groups under `min_group_share` are named in `set_aside_`, and take no part in a ratio.
    `whole_pool` says that lists of about k rows were not cut short, and lets their ratios pass.
    With `confidence`, such as 0.95, the offsets are to be certified for new lists: see `certified_`
    and `queries_needed_`. `random_state` settles ties and picks the lists that are held out.

    Fitting sets `satisfied_`, `checks_`, `outcomes_`, `unserved_`, `held_out_` and `offsets_`. A
    re-ranker needs people's groups when it decides, which the law forbids in some places.

    >>> import polars as pl
    >>> rows = {"query": [1, 1, 2, 2], "sex": ["f", "m"] * 2, "score": [0.2, 0.9, 0.6, 0.7]}
    >>> Reranker(k=1, min_impact=0.9).fit_transform(pl.DataFrame(rows), group="sex").rows()
    [(1, 'm', 0.9, 1), (2, 'f', 0.6, 1)]
    """

    kind = "reranker"

    def __init__(
        self,
        k: int = 10,
        *,
        min_impact: float | None = None,
        min_exposure: float | None = None,
        equity: float | None = None,
        categories: Sequence[str] | None = None,
        only_categories: Sequence[str] | None = None,
        min_share: Mapping[Any, float] | None = None,
        max_share: Mapping[Any, float] | None = None,
        share_of: str = "slots",
        provider_floor: float | None = None,
        provider_shares: str = "catalogue",
        capacity: int | str | None = None,
        max_per_provider: int | None = None,
        min_group_share: float | None = None,
        whole_pool: bool = False,
        confidence: float | None = None,
        n_jobs: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.k = k
        self.min_impact = min_impact
        self.min_exposure = min_exposure
        self.equity = equity
        self.categories = categories
        self.only_categories = only_categories
        self.min_share = min_share
        self.max_share = max_share
        self.share_of = share_of
        self.provider_floor = provider_floor
        self.provider_shares = provider_shares
        self.capacity = capacity
        self.max_per_provider = max_per_provider
        self.min_group_share = min_group_share
        self.whole_pool = whole_pool
        self.confidence = confidence
        self.n_jobs = n_jobs
        self.random_state = random_state
        _ = self.target, check_count("random_state", random_state, 0)
        if confidence is not None:
            certifiable(self.target, confidence)

    @property
    def target(self) -> Target:
        """The target that the arguments state."""
        stated = {name: getattr(self, name) for name in STATED}
        chosen = one_of(only_categories=self.only_categories, categories=self.categories)
        return Target.of_lists(categories=chosen, **stated)

    @target.setter
    def target(self, target: Target) -> None:
        stated = {name: getattr(target, name) for name in STATED}
        self.set_params(only_categories=target.categories, categories=None, **stated)

    def fit(
        self,
        candidates: Any,
        *,
        group: str | Sequence[str] = (),
        user_group: str | Sequence[str] = (),
        category: str | None = None,
        provider: str | None = None,
        by: str | Sequence[str] = (),
        unknown: Any = (),
        users: Any = None,
        items: Any = None,
        query: str | None = None,
        user: str | None = None,
        item: str | None = None,
        score: str | None = None,
        rank: str | None = None,
        columns: str | Sequence[str] | None = None,
    ) -> Self:
        """Fit the offsets to a frame or file with one row for each candidate of each query.

        `group`, `user_group`, `category` and `provider` name the columns that the target speaks of,
        and `by` the segments within which it must also hold; a list crosses columns. They may be in
        the side tables `users` and `items`, and `items` is the catalogue. `query`, `user`, `item`,
        `score` and `rank` name columns that go by other names, and `columns` those of a file with
        no header. The values in `unknown`, such as "Declined", name no group, here or in new lists.
        """
        named: Any = {"group": group, "user_group": user_group, "category": category}
        named |= {"provider": provider, "by": by, "unknown": unknown}
        named |= {"query": query, "user": user, "item": item, "score": score, "rank": rank}
        self._fit(with_header(candidates, columns), users, items, **named)
        return self

    def fit_transform(
        self,
        candidates: Any,
        *,
        group: str | Sequence[str] = (),
        user_group: str | Sequence[str] = (),
        category: str | None = None,
        provider: str | None = None,
        by: str | Sequence[str] = (),
        unknown: Any = (),
        users: Any = None,
        items: Any = None,
        query: str | None = None,
        user: str | None = None,
        item: str | None = None,
        score: str | None = None,
        rank: str | None = None,
        columns: str | Sequence[str] | None = None,
    ) -> Any:
        """Fit as `fit` does, and return at most k rows of each list, with a column `rank`."""
        named: Any = {"group": group, "user_group": user_group, "category": category}
        named |= {"provider": provider, "by": by, "unknown": unknown}
        named |= {"query": query, "user": user, "item": item, "score": score, "rank": rank}
        table, result = self._fit(with_header(candidates, columns), users, items, **named)
        return table.ranked(result.rows, result.ranks)

    def transform(
        self,
        candidates: Any,
        *,
        users: Any = None,
        items: Any = None,
        columns: str | Sequence[str] | None = None,
    ) -> Any:
        """Each list's top k by score plus offset. No list has any effect on another.

        It warns if a batch of 100 or more chosen rows misses the target.
        """
        state = fitted_state(self)
        table = TableReader(state.roles, users, items).read(with_header(candidates, columns), ORDER)
        return table.ranked(*state.choose(table, self.n_jobs))

    def live(
        self,
        settle: int | None = None,
        *,
        window: int | None = None,
        group: str | Sequence[str] = (),
        user_group: str | Sequence[str] = (),
        category: str | None = None,
        provider: str | None = None,
        by: str | Sequence[str] = (),
        unknown: Any = (),
        users: Any = None,
        items: Any = None,
        query: str | None = None,
        user: str | None = None,
        item: str | None = None,
        score: str | None = None,
        rank: str | None = None,
        columns: str | Sequence[str] | None = None,
    ) -> "LiveReranker":
        """A re-ranker that holds this target on lists as they come, by feedback. It needs no fit.

        The totals are to meet the target from list `settle` on: by default 1,000, or the `window`.
        With a window of W lists, each new list multiplies the totals by 1 − 1/W. Columns and side
        tables are named as in `fit`. A fitted re-ranker supplies the columns that are not named,
        its groups and `unknown` values, and without `items` its providers. A certificate is about
        fixed offsets, so it does not carry over. It takes no `min_group_share`.

        >>> import polars as pl
        >>> live = Reranker(k=1, min_impact=0.9).live(settle=2, group="sex")
        >>> rows = pl.DataFrame({"sex": ["f", "m"], "score": [0.2, 0.9]})
        >>> [live.transform(rows)["sex"].item() for _ in range(2)], live.satisfied_
        (['m', 'f'], True)
        """
        from evenrank.models.live import LiveReranker
        from evenrank.models.live.settings import LiveSettings
        from evenrank.models.live.state import LiveState

        named: Any = {"group": group, "user_group": user_group, "category": category}
        named |= {"provider": provider, "by": by, "unknown": unknown}
        named |= {"query": query, "user": user, "item": item, "score": score, "rank": rank}
        roles, fitted, target = Roles(**named), self._state, self.target
        if self.confidence is not None:
            note("live re-ranking moves its offsets, so confidence= plays no part in it")
        if fitted is not None:
            named["unknown"] = (*fitted.roles.unknown, *roles.unknown)
            roles = replace(fitted.roles, **{name: own for name, own in named.items() if own})
        state = LiveState(LiveSettings.of(target, roles, settle, window, self.random_state))
        if fitted is not None:
            state.take_in_fit(fitted.offsets, fitted.roles)
            if items is None and roles.provider == fitted.roles.provider:
                state.start_from(replace(fitted.offsets.catalogue, capacities=None))
        return LiveReranker(state, users, items, columns)

    def _fit(
        self, source: Any, users: Any, items: Any, **named: Any
    ) -> tuple[CandidateTable, Reranking]:
        target = self.target
        roles = Roles(**named, capacity=target.capacity_column)
        table = TableReader(roles, users, items).read(source, ORDER)
        state, result = FittedReranker.fit(
            table, target, self.random_state, self.n_jobs, self.confidence
        )
        self._adopt(state)
        return table, result

    def _adopt(self, state: FittedReranker) -> Self:
        self._state, self.offsets_ = state, state.offsets.to_records()
        self.satisfied_ = all_pass(state.checks)
        self.outcomes_ = [check.to_dict() for check in state.outcomes]
        self.unserved_ = [each._asdict() for each in state.unserved]
        self.set_aside_ = [each._asdict() for each in state.offsets.set_aside]
        self.held_out_ = [check.to_dict() for check in state.held_out]
        return self

    @classmethod
    def _from_state(cls, state: FittedReranker) -> Self:
        model = cls(equity=0, random_state=state.offsets.seed)
        model.target = state.offsets.target
        model.confidence = state.certificate.confidence if state.certificate else None
        return model._adopt(state)
