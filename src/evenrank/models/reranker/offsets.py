"""Fitted offsets: the small model that re-ranks new lists, each on its own."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.groups import UNKNOWN, match_names
from evenrank.errors import check_count, check_number
from evenrank.fairness.target import Target
from evenrank.models.file import Stored
from evenrank.models.reranker.slots import Slots, gather


@dataclass(frozen=True, kw_only=True)
class Offsets:
    """What is added to a row's score before its list is cut at k, in the scores' own units.

    A row gets `by_group[group]`, plus `by_category[category, user group]` for each of its
    categories, plus a draw from [0, `jitter`). A name that was not seen in fitting gets nothing.
    """

    target: Target
    groups: tuple[str, ...]
    by_group: np.ndarray
    categories: tuple[str, ...]
    user_groups: tuple[str, ...]
    by_category: np.ndarray
    jitter: float
    seed: int

    def apply(
        self, lists: Candidates, k: int | None = None, n_jobs: int | None = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """The chosen rows, by list and then by rank, and their ranks from 1."""
        order, scores, draws, lengths = gather(lists, self.seed)
        k = self.target.k if k is None else min(check_count("k", k), len(order))
        slots = Slots(lengths, k, n_jobs)
        chosen = slots.fill(scores + self.jitter * draws + self._of_rows(lists).take(order), draws)
        if not self.target.by_position:
            chosen = slots.in_score_order(chosen, scores, draws)
        return order[chosen], slots.ranks()

    def _of_rows(self, lists: Candidates) -> np.ndarray:
        # Each table gains a last entry of zero, which the code -1 of an unknown name selects.
        offsets = np.zeros(len(lists))
        if lists.groups is not None:
            offsets += np.append(self.by_group, 0)[lists.groups.recode(self.groups).codes]
        if lists.user_groups is not None and lists.categories is not None:
            membership = lists.categories.membership
            by_kind = np.zeros((len(membership), len(self.user_groups) + 1))
            columns = match_names(self.categories, lists.categories.names)
            for column, of_category in zip(columns, self.by_category, strict=True):
                if column != UNKNOWN:
                    by_kind[membership[:, column], :-1] += of_category
            receivers = lists.user_groups.recode(self.user_groups).codes
            offsets += by_kind[lists.categories.codes, receivers[lists.queries]]
        return offsets

    def to_records(self) -> list[dict[str, Any]]:
        """One record of `group`, `user_group`, `category` and `offset` for each offset."""
        blank = dict.fromkeys(["group", "user_group", "category"])
        of_groups = [
            {**blank, "group": name, "offset": float(offset)}
            for name, offset in zip(self.groups, self.by_group, strict=True)
        ]
        return of_groups + [
            {**blank, "user_group": name, "category": category, "offset": float(offset)}
            for category, row in zip(self.categories, self.by_category, strict=True)
            for name, offset in zip(self.user_groups, row, strict=True)
        ]

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Fields and arrays for a model file, under names that another model's will not have."""
        fields = {
            **self.target.to_dict(),
            "fitted_categories": self.categories,
            "groups": self.groups,
            "user_groups": self.user_groups,
            "jitter": self.jitter,
            "seed": self.seed,
        }
        arrays = {"offsets.by_group": self.by_group, "offsets.by_category": self.by_category}
        return {"offsets": fields}, arrays

    @classmethod
    def from_stored(cls, stored: Stored) -> "Offsets":
        """Read and check what `to_stored` gave."""
        stored = replace(stored, fields=stored.field("offsets", dict))
        groups, user_groups = stored.names("groups"), stored.names("user_groups")
        categories = stored.names("fitted_categories")
        bounds = ["min_impact", "min_exposure", "equity"]
        return cls(
            target=Target.of_lists(
                k=stored.field("k", int),
                whole_pool=bool(stored.field("whole_pool", bool, None)),
                categories=stored.field("categories", list, None),
                **{name: stored.field(name, float, None) for name in bounds},
            ),
            groups=groups,
            by_group=stored.array("offsets.by_group", np.float64, [len(groups)]),
            categories=categories,
            user_groups=user_groups,
            by_category=stored.array(
                "offsets.by_category", np.float64, [len(categories), len(user_groups)]
            ),
            jitter=check_number("jitter", stored.field("jitter", float)),
            seed=check_count("seed", stored.field("seed", int), 0),
        )
