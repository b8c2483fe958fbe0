"""`Reranker`: fit offsets to a table of candidates, and apply them to others."""

from collections.abc import Sequence
from typing import Any, Self

from evenrank.data.candidate_table import CandidateTable, TableReader
from evenrank.data.files import PathLike
from evenrank.data.readers.sources import with_header
from evenrank.data.roles import ORDER, Roles
from evenrank.errors import check_count
from evenrank.fairness.checks import all_pass
from evenrank.fairness.target import Target
from evenrank.models.base import Estimator, fitted_state, one_of
from evenrank.models.file import Stored
from evenrank.models.reranker.fitted import FittedReranker
from evenrank.models.reranker.reranking import Reranking


class Reranker(Estimator[FittedReranker]):
    """Chooses each list's top `k` so that a target holds over all lists, at the least cost.

    `min_impact` and `min_exposure` bound every group's rate over the highest group's. `equity`
    keeps E@k from 1 / (1 + equity) to 1 + equity, for `only_categories` (also called
    `categories`) or else for all of them.
    `whole_pool` says that lists of about k rows were not cut short, and lets their ratios pass.
    `random_state` settles ties and picks the lists that are held out.

    Fitting sets `satisfied_`, `checks_`, `outcomes_`, `held_out_` and `offsets_`. A re-ranker needs
    people's groups when it decides, which the law forbids in some places and domains.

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
        whole_pool: bool = False,
        n_jobs: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.k = k
        self.min_impact = min_impact
        self.min_exposure = min_exposure
        self.equity = equity
        self.categories = categories
        self.only_categories = only_categories
        self.whole_pool = whole_pool
        self.n_jobs = n_jobs
        self.random_state = random_state
        _ = self.target, check_count("random_state", random_state, 0)

    @property
    def target(self) -> Target:
        """The target that the arguments state."""
        stated = {
            name: getattr(self, name) for name in ("k", "min_impact", "min_exposure", "equity")
        }
        chosen = one_of(only_categories=self.only_categories, categories=self.categories)
        return Target.of_lists(categories=chosen, whole_pool=bool(self.whole_pool), **stated)

    @target.setter
    def target(self, target: Target) -> None:
        stated = {"whole_pool": False} | target.to_dict()
        self.set_params(only_categories=stated.pop("categories"), categories=None, **stated)

    def fit(
        self,
        candidates: Any,
        *,
        group: str | Sequence[str] = (),
        user_group: str | Sequence[str] = (),
        category: str | None = None,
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

        `group`, `user_group` and `category` name the columns that the target speaks of; a list
        crosses groups. They may be in the side tables `users` and `items`. `query`, `user`, `item`,
        `score` and `rank` name columns that go by other names, and `columns` those of a file with
        no header.
        """
        named: Any = {"group": group, "user_group": user_group, "category": category}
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

    def save(self, path: PathLike) -> None:
        """Write the offsets and what they reached. The file holds no candidate's id or score."""
        fitted_state(self).save(path)

    def _fit(
        self, source: Any, users: Any, items: Any, **named: Any
    ) -> tuple[CandidateTable, Reranking]:
        table = TableReader(Roles(**named), users, items).read(source, ORDER)
        state, result = FittedReranker.fit(table, self.target, self.random_state, self.n_jobs)
        self._adopt(state)
        return table, result

    def _adopt(self, state: FittedReranker) -> Self:
        self._state, self.offsets_ = state, state.offsets.to_records()
        self.satisfied_ = all_pass(state.checks)
        self.outcomes_ = [check.to_dict() for check in state.checks]
        self.held_out_ = [check.to_dict() for check in state.held_out]
        return self

    @classmethod
    def _from_stored(cls, stored: Stored) -> Self:
        state = FittedReranker.from_stored(stored)
        model = cls(equity=0, random_state=state.offsets.seed)
        model.target = state.offsets.target
        return model._adopt(state)
