"""`Reranker`: fit offsets to a table of candidates, and apply them to others."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import compress
from typing import Any

import numpy as np

from evenrank.data.files import PathLike
from evenrank.data.groups import UNKNOWN, match_names
from evenrank.errors import InputError, check_count, listing, note
from evenrank.models.file import Stored, save_model
from evenrank.models.reranker.fix import Fix, apply_offsets, fix_lists, note_shortfall
from evenrank.models.reranker.lists import Lists
from evenrank.models.reranker.offsets import Offsets
from evenrank.models.reranker.table import Columns, Table
from evenrank.models.reranker.target import Target


class Reranker:
    """Chooses each list's top `k` so that a target holds over all lists, at the least cost.

    `min_impact` and `min_exposure` bound every group's rate over the highest group's. `equity`
    keeps E@k from 1 / (1 + equity) to 1 + equity, for `categories` or else for all of them.
    `random_state` settles ties and picks the lists that are held out.

    Fitting sets `satisfied_`, `outcomes_`, `held_out_` and `offsets_`. A re-ranker needs people's
    groups when it decides, which the law forbids in some places and domains.
    """

    def __init__(
        self,
        k: int = 10,
        *,
        min_impact: float | None = None,
        min_exposure: float | None = None,
        equity: float | None = None,
        categories: Sequence[str] | None = None,
        n_jobs: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.target = Target(
            k=k,
            min_impact=min_impact,
            min_exposure=min_exposure,
            equity=equity,
            categories=categories,
        )
        self.n_jobs = n_jobs
        self.random_state = check_count("random_state (--seed)", random_state, 0)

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
        item: str | None = None,
        score: str | None = None,
        rank: str | None = None,
    ) -> "Reranker":
        """Fit the offsets to a frame or file. `users` and `items` are side tables.

        `group`, `user_group` and `category` name the columns that the target speaks of; a list
        crosses groups. `query`, `item`, `score` and `rank` name columns that go by other names.
        """
        columns = Columns(group, user_group, category, query, item, score, rank)
        self._fit_table(Table(candidates, columns, users=users, items=items))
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
        item: str | None = None,
        score: str | None = None,
        rank: str | None = None,
    ) -> Any:
        """Fit as `fit` does, and return the chosen rows, which meet the target exactly."""
        columns = Columns(group, user_group, category, query, item, score, rank)
        table = Table(candidates, columns, users=users, items=items)
        fix = self._fit_table(table)
        return table.ranked(fix.rows, fix.ranks)

    def transform(self, candidates: Any, *, users: Any = None, items: Any = None) -> Any:
        """Each list's top k by score plus offset. No list has any effect on another."""
        table = Table(candidates, self._fitted_columns(), users=users, items=items)
        return table.ranked(*self._choose(table))

    def save(self, path: PathLike) -> None:
        """Write the offsets and what they reached. The file holds no candidate's id or score."""
        columns = self._fitted_columns()
        fields, arrays = self._offsets.to_stored()
        fields |= {
            **asdict(columns),
            "by_rank": self._by_rank,
            "satisfied": self.satisfied_,
            "outcomes": self.outcomes_,
            "held_out": self.held_out_,
        }
        save_model(path, "reranker", fields, arrays)

    @property
    def offsets_(self) -> list[dict[str, Any]]:
        """Records of `group`, `user_group`, `category` and `offset`, in the scores' units."""
        return self._offsets.to_records()

    def __repr__(self) -> str:
        given = {name: value for name, value in asdict(self.target).items() if value is not None}
        return f"Reranker({', '.join(f'{name}={value!r}' for name, value in given.items())})"

    def _fit_table(self, table: Table) -> Fix:
        by_rank = table.goes_by_rank()
        columns = _needed(table.columns, self.target)
        lists = table.lists(columns, by_rank=by_rank, min_groups=2, seed=self.random_state)
        _note_unknown(lists, "no group")
        fix = fix_lists(lists, self.target, seed=self.random_state, n_jobs=self.n_jobs)
        self._columns, self._by_rank, self._offsets = columns, by_rank, fix.offsets
        self.satisfied_ = fix.satisfied
        self.outcomes_ = [outcome.to_dict() for outcome in fix.outcomes]
        self.held_out_ = [outcome.to_dict() for outcome in fix.held_out]
        return replace(fix, from_ranks=by_rank)

    def _choose(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        return self._offsets.apply(self._new_lists(table), n_jobs=self.n_jobs)

    def _apply_table(self, table: Table) -> Fix:
        fix = apply_offsets(self._new_lists(table), self._offsets, self.n_jobs)
        note_shortfall(fix)
        return replace(fix, from_ranks=self._by_rank)

    def _new_lists(self, table: Table) -> Lists:
        columns, offsets = _needed(table.columns, self.target), self._offsets
        lists = table.lists(columns, by_rank=self._by_rank, min_groups=0, seed=offsets.seed)
        lists = replace(
            lists,
            groups=lists.groups and lists.groups.recode(offsets.groups),
            user_groups=lists.user_groups and lists.user_groups.recode(offsets.user_groups),
        )
        _note_unknown(lists, "no group, or one that was not seen in fitting")
        if lists.categories is not None and self.target.categories is None:
            names = lists.categories.names
            if unseen := list(compress(names, match_names(names, offsets.categories) == UNKNOWN)):
                note(f"categories that were not seen in fitting get no offset: {listing(unseen)}")
        return lists

    def _fitted_columns(self) -> Columns:
        if not hasattr(self, "_columns"):
            raise InputError("this Reranker has no offsets yet: call fit first")
        return self._columns

    @classmethod
    def _from_stored(cls, stored: Stored) -> "Reranker":
        offsets = Offsets.from_stored(stored)
        model = cls(**asdict(offsets.target), random_state=offsets.seed)
        single = ["category", "query", "item", "score", "rank"]
        columns = Columns(
            group=stored.names("group"),
            user_group=stored.names("user_group"),
            **{role: stored.field(role, str, None) for role in single},
        )
        model._offsets, model._columns = offsets, columns
        model._by_rank = stored.field("by_rank", bool)
        model.satisfied_ = stored.field("satisfied", bool)
        model.outcomes_ = stored.field("outcomes", list)
        model.held_out_ = stored.field("held_out", list)
        return model


def _needed(columns: Columns, target: Target) -> Columns:
    """Without the attributes that the target does not use, so that new lists need not have them."""
    if target.group_ratio is None:
        columns = replace(columns, group=())
    if target.equity is None:
        columns = replace(columns, user_group=(), category=None)
    return columns


def _note_unknown(lists: Lists, lacking: str) -> None:
    for groups, units in [(lists.groups, "rows"), (lists.user_groups, "users")]:
        if groups is not None and (count := np.count_nonzero(groups.codes == UNKNOWN)):
            note(f"{count:,} {units} have {lacking}: they get no offset and count in no rate")
