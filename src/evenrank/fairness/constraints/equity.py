"""Equity: user groups are shown each category about equally often (E@k, Burke et al. 2018)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.data.groups import UNKNOWN, match_names
from evenrank.data.names import name_key
from evenrank.errors import InputError, check_number, listing, option
from evenrank.fairness.bound import Bound
from evenrank.fairness.constraints.base import (
    NEEDS_WHOLE_SELECTION,
    TIGHTENED_TOLERANCE,
    Contributions,
    OffsetTable,
    Tally,
)
from evenrank.fairness.constraints.ratios import RatioConstraint
from evenrank.fairness.unknown_groups import too_many_unknown


@dataclass(frozen=True, kw_only=True)
class Equity(RatioConstraint):
    """E@k lies from 1 / (1 + `equity`) to 1 + `equity`, in `only_categories` or else in all.

    E@k is one user group's rows of a category in a top k, per list, over another group's.
    """

    equity: float
    only_categories: Sequence[str] | None = None

    thresholds = ("equity",)
    audit_default = 0.25
    roles = ("user_group", "category")
    missing_roles = "an equity target needs {user_group} and {category}"
    refusals = NEEDS_WHOLE_SELECTION
    subject = "user group"
    compares = "user_group"
    needs_whole_lists = True

    def __post_init__(self) -> None:
        self._set("equity", check_number("equity", self.equity))
        if self.only_categories is not None:
            self._set("only_categories", _checked_categories(self.only_categories))

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("equity",)

    @property
    def table(self) -> OffsetTable:
        return "category"

    @property
    def axis(self) -> None:
        """A sweep measures equity on held-out lists, over the categories."""
        return None

    def bound(self, metric: str, group: str | None = None) -> Bound:
        return Bound(metric, 1 / (1 + self.equity), 1 + self.equity)

    def clauses(self, k: int) -> list[str]:
        return [f"E@{k} within {100 * self.equity:g}% of parity"]

    def asks_for(self, metric: str, category: str | None, every_metric: bool) -> bool:
        if category is None:  # That is E@k of the items' groups, which only an audit measures.
            return every_metric and self.only_categories is None
        chosen = self.only_categories
        return chosen is None or name_key(category) in map(name_key, chosen)

    def absent_among(self, names: Sequence[str]) -> list[str]:
        """Those of `only_categories` that are not among these `names` of categories."""
        wanted = self.only_categories or ()
        return list(compress(wanted, match_names(wanted, names) == UNKNOWN))

    def chosen_among(self, names: Sequence[str]) -> np.ndarray:
        """The sorted places of its categories in `names`. One that is not there is refused."""
        if not names:
            raise InputError("no candidate has a category, so there is no E@k to even out")
        if missing := self.absent_among(names):
            raise InputError(f"no candidate is in {listing(missing)}; found {listing(names, 30)}")
        return np.unique(match_names(self.only_categories or names, names))

    def tally(self, lists: Candidates) -> Tally:
        user_groups, categories = lists.user_groups, lists.categories
        assert user_groups is not None and categories is not None
        chosen = self.chosen_among(categories.names)

        def contributions(rows: np.ndarray) -> Contributions:
            receivers = user_groups.codes[lists.queries[rows]]
            membership = categories.membership[:, chosen][categories.codes[rows]]
            counted, category = np.nonzero(membership & (receivers != UNKNOWN)[:, None])
            return Contributions(counted, category, receivers[counted])

        return Tally(
            user_groups.names,
            user_groups.sizes,
            contributions,
            user_groups.attribute,
            categories=tuple(categories.names[place] for place in chosen),
            set_aside=user_groups.are_aside(None),
        )

    def doubt(self, lists: Candidates, rows: np.ndarray, k: int) -> reasons.Reason | None:
        if (categories := lists.categories) is None:
            return None
        has_category = categories.membership.sum(axis=1)[categories.codes[rows]] > 0
        return self.blanks_doubt(len(categories.names), has_category.sum(), len(rows))

    def blanks_doubt(self, categories: int, known: float, slots: float) -> reasons.Reason | None:
        """Why E@k cannot pass if only `known` of the `slots` went to items with a category.

        A column of one category is a flag, whose empty cells say no. So they do to a user who has
        named the categories.
        """
        is_flag = categories < 2 or self.only_categories is not None
        if is_flag or not too_many_unknown(slots - known, slots):
            return None
        return reasons.MOSTLY_NO_CATEGORY

    def tightened(self) -> Self:
        return replace(self, equity=TIGHTENED_TOLERANCE * self.equity)


def _checked_categories(given: object) -> tuple[str, ...] | None:
    """One category or several, as distinct names. An empty list chooses all."""
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if isinstance(given, Mapping) or any(isinstance(name, list | Mapping) for name in names):
        raise InputError(f"{option('only_categories')} takes a category's name, or a list of them")
    return tuple(dict.fromkeys(map(str, names))) or None
