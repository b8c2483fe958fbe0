"""`Ledger`: each list's cost with what is known of its user, which adds up to a `Cost`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.groups import UNKNOWN, Groups
from evenrank.data.ids import as_text
from evenrank.fairness.target import Target
from evenrank.models.reranker.cost.figures import (
    Cost,
    FifthCost,
    GroupCost,
    PartCost,
    ProviderChange,
)
from evenrank.models.reranker.cost.of_lists import ListCosts
from evenrank.models.reranker.cost.plain_top import PlainTop
from evenrank.models.reranker.tallies import Chosen

_FIFTHS, _MOST_PROVIDERS = 5, 5


class Providers(NamedTuple):
    """Each candidate's provider, as a position in `ids` or UNKNOWN."""

    codes: np.ndarray
    ids: pl.Series

    @classmethod
    def of(cls, lists: Candidates) -> Self | None:
        """Those of the lists, if they have any."""
        if lists.providers is None or lists.catalogue is None:
            return None
        return cls(lists.providers, lists.catalogue.provider_ids)

    def slots(self, rows: np.ndarray) -> np.ndarray:
        """[providers], how many of these rows each has."""
        return np.bincount(self.codes[rows] + 1, minlength=len(self.ids) + 1)[1:]


class SolvedPart(NamedTuple):
    """One constraint of a target, with the rows that it would choose by itself."""

    name: str
    satisfied: bool
    chosen: Chosen
    costs: ListCosts


@dataclass(frozen=True, kw_only=True)
class Ledger:
    """What a fix took from each list and each provider.

    Attributes:
        costs: Of each list.
        user_groups: [list].
        activity: [list], the number of items in its user's history.
        provider_ids: The providers, if any are known.
        provider_slots: [2, providers], their slots before and after.
        parts: The target's constraints, if they were solved one by one.
        max_changed, raised_from: As in `Cost`.
        has_hard_limits: Whether the target has a cap or capacities, which come before that limit.
        lists_forced: The lists that those took over it, if others may be over it too.
    """

    costs: ListCosts
    user_groups: Groups | None = None
    activity: np.ndarray | None = None
    provider_ids: pl.Series | None = None
    provider_slots: np.ndarray | None = None
    parts: tuple[SolvedPart, ...] = ()
    max_changed: int | None = None
    raised_from: int | None = None
    has_hard_limits: bool = False
    lists_forced: int | None = None

    @classmethod
    def of(
        cls,
        lists: Candidates,
        plain: PlainTop,
        chosen: Chosen,
        target: Target,
        activity: np.ndarray | None = None,
        providers: Providers | None = None,
    ) -> Self:
        """Measure the `chosen` rows. `providers` stands in for the lists' own."""
        costs = ListCosts.of(lists, plain, chosen, target)
        ledger = cls(
            costs=costs,
            user_groups=lists.user_groups,
            activity=activity,
            has_hard_limits=any(constraint.is_hard for constraint in target.constraints),
        )
        if (providers := providers or Providers.of(lists)) is None:
            return ledger
        slots = np.array([providers.slots(plain.rows), providers.slots(chosen[0])])
        return replace(ledger, provider_ids=providers.ids, provider_slots=slots)

    @classmethod
    def of_folds(cls, folds: Sequence["Ledger"], before: np.ndarray, after: np.ndarray) -> "Ledger":
        """The same users' lists in one fold after another, under the widest of their limits.

        `before` and `after` have each list's NDCG. In their means, each user counts once.
        """
        counted = np.count_nonzero(~np.isnan(before).reshape(len(folds), -1), axis=0)
        weights = np.tile(1 / np.maximum(counted, 1), len(folds))
        costs = ListCosts.joined([fold.costs for fold in folds])
        widest = max(
            folds, key=lambda fold: np.inf if fold.max_changed is None else fold.max_changed
        )
        groups, slots = widest.user_groups, [fold.provider_slots for fold in folds]
        activities = [fold.activity for fold in folds if fold.activity is not None]
        return replace(
            widest,
            costs=costs._replace(ndcg_before=before, ndcg_after=after, ndcg_weights=weights),
            user_groups=groups and replace(groups, codes=np.tile(groups.codes, len(folds))),
            activity=np.concatenate(activities) if activities else None,
            provider_slots=None if widest.provider_ids is None else np.sum(np.array(slots), 0),
            parts=(),
        )

    def with_ndcg(
        self, before: np.ndarray, after: np.ndarray, of_part: Callable[[Chosen], np.ndarray]
    ) -> Self:
        """With each list's NDCG. `of_part` gives that of other rows, for the parts."""

        def measured(part: SolvedPart) -> SolvedPart:
            ndcg = after if part.costs is self.costs else of_part(part.chosen)
            return part._replace(costs=part.costs._replace(ndcg_before=before, ndcg_after=ndcg))

        costs = self.costs._replace(ndcg_before=before, ndcg_after=after)
        return replace(self, costs=costs, parts=tuple(map(measured, self.parts)))

    @cached_property
    def cost(self) -> Cost:
        """All that it adds up to."""
        costs, limit, activity = self.costs, self.max_changed, self.activity
        is_over = limit is not None and self.has_hard_limits and costs.changed > limit
        forced = int(np.count_nonzero(is_over)) if self.lists_forced is None else self.lists_forced
        return Cost(
            **vars(costs.totals()),
            max_changed=limit,
            raised_from=self.raised_from,
            lists_over_limit=forced,
            parts=[
                PartCost(**vars(part.costs.totals()), part=part.name, satisfied=part.satisfied)
                for part in self.parts
            ],
            by_user_group=self._by_user_group(),
            by_activity=[] if activity is None else self._by_fifth(activity),
            by_top_score=self._by_fifth(costs.top_score) if activity is None else [],
            gaining_providers=self._providers(sign=1),
            losing_providers=self._providers(sign=-1),
        )

    def _by_user_group(self) -> list[GroupCost]:
        if (groups := self.user_groups) is None:
            return []
        filled = np.flatnonzero(self.costs.is_filled)
        codes = np.where(groups.codes == UNKNOWN, len(groups.names), groups.codes)
        by_group = filled[np.argsort(codes[filled], kind="stable")]
        present, starts = np.unique(codes[by_group], return_index=True)
        names = [*groups.names, None]
        return [
            GroupCost(**vars(self.costs.totals(lists)), group=names[code])
            for code, lists in zip(present, np.split(by_group, starts)[1:], strict=True)
        ]

    def _by_fifth(self, values: np.ndarray) -> list[FifthCost]:
        """Lists with equal `values` stay together, so a fifth may be larger, or missing."""
        filled = np.flatnonzero(self.costs.is_filled)
        _, places, counts = np.unique(values[filled], return_inverse=True, return_counts=True)
        doubled_middles = 2 * np.cumsum(counts) - counts
        if len(filled) < _FIFTHS or len(counts) == 1:
            return []
        of_value = 1 + _FIFTHS * doubled_middles // (2 * len(filled))
        # However many have no history, they are the least active.
        of_value[[0, -1]] = 1, _FIFTHS
        fifths = of_value[places]
        return [
            FifthCost(**vars(self.costs.totals(filled[fifths == fifth])), fifth=int(fifth))
            for fifth in np.unique(fifths)
        ]

    def _providers(self, sign: int) -> list[ProviderChange]:
        """Those that gain most slots, or with a `sign` of −1 that lose most. Ties go by id."""
        if self.provider_ids is None or self.provider_slots is None:
            return []
        before, after = self.provider_slots
        gains = sign * (after - before)
        least = np.sort(gains)[-_MOST_PROVIDERS:].min(initial=np.iinfo(gains.dtype).max)
        codes = np.flatnonzero(gains >= max(least, 1))
        names = as_text(self.provider_ids.gather(codes)).to_pylist()
        ranked = sorted(zip(-gains[codes], names, codes, strict=True))[:_MOST_PROVIDERS]
        return [
            ProviderChange(provider=name, before=int(before[code]), after=int(after[code]))
            for _, name, code in ranked
        ]
