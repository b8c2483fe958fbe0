"""The list for a user who has no scores: the most popular items that keep a target by themselves.

All unknown users get the same list, so no other list can make up for it. It is filled from the top.
Each place goes to the most popular item that leaves the rest of the list able to meet the target's
shares and its ratios between groups of items. Where no whole count fits, it is within a slot.
"""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenrank.data.groups import match_names
from evenrank.data.marketplace import Marketplace
from evenrank.data.small_groups import is_set_aside
from evenrank.fairness.constraints import GroupShares, ProviderCap, TalliedConstraint
from evenrank.fairness.target import Target
from evenrank.metrics.market import at_least, at_most
from evenrank.metrics.positions import discounts

_DIGITS = 9  # Costs that agree to this many decimals are tied.


def bounds_item_groups(target: Target) -> bool:
    """Whether it has a share, or a ratio between groups of items."""
    return any(map(_is_of_item_groups, target.tallied))


def _is_of_item_groups(constraint: TalliedConstraint) -> bool:
    return "group" in constraint.roles


class _Band(NamedTuple):
    """What one constraint leaves open to a single list.

    Attributes:
        weights: [place], what each counts for.
        low, high: [1 + group], the least and the most that each may get. Entry 0 is UNKNOWN's.
    """

    weights: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def faults(self, groups: list[int], has_items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """After places went to `groups`, two arrays [1 + group].

        The first is how far the list must end outside the band if the next place goes to that
        group, and the second what the group lacks.
        """
        place = len(groups)
        weight, rest = self.weights[place], self.weights[place + 1 :].sum()
        got = np.bincount(np.array(groups, int), self.weights[:place], len(self.low))
        lack = np.maximum(self.low - got, 0) * has_items
        under = np.maximum(lack.sum() - np.minimum(lack, weight) - rest, 0)
        return under + np.maximum(got + weight - self.high, 0), lack


@dataclass(frozen=True)
class PopularItems:
    """The items that one user could be shown, and the target that their list has to keep.

    Attributes:
        order: The item codes, the most popular first.
        market: It has the items' groups.
    """

    order: np.ndarray
    market: Marketplace
    target: Target

    def even_list(self, k: int) -> np.ndarray:
        """The item codes of a list of at most k, which a cap on providers may shorten."""
        queues = [iter(places) for places in self._places_by_group()]
        bands, cap = self._bands(min(k, len(self.order))), self.target.find(ProviderCap)
        end, providers = len(self.order), self.market.providers if cap else None
        heads = np.array([next(queue, end) for queue in queues])
        places: list[int] = []
        groups: list[int] = []
        used: Counter[int] = Counter()

        def is_capped(place: int) -> bool:
            if cap is None or providers is None or place == end:
                return False
            provider = providers[self.order[place]]
            return provider >= 0 and used[provider] >= cap.max_per_provider

        while len(places) < k and (has_items := heads < end).any():
            fault, lack = np.sum([band.faults(groups, has_items) for band in bands], axis=0)
            fault = np.where(has_items, fault.round(_DIGITS), np.inf)
            # If every choice misses, the one who lacks most comes first.
            group = int(np.lexsort([heads, -lack * (fault > 0), fault])[0])
            places.append(int(heads[group]))
            groups.append(group)
            if providers is not None:
                used[providers[self.order[heads[group]]]] += 1
            heads[group] = next(queues[group], end)
            for other in range(len(heads)) if cap else ():
                while is_capped(heads[other]):
                    heads[other] = next(queues[other], end)
        chosen = np.array(places if self.target.by_position else sorted(places), int)
        return self.order[chosen].astype(np.int32)

    def leaders(self, k: int) -> np.ndarray:
        """The codes of each group's k most popular items."""
        return self.order[np.concatenate([places[:k] for places in self._places_by_group()])]

    def _places_by_group(self) -> list[np.ndarray]:
        """For UNKNOWN and then each group, its items' places in `order`."""
        groups = self.market.item_groups
        assert groups is not None
        codes = groups.codes[self.order]
        places = np.argsort(codes.astype(np.int16), kind="stable")  # 16-bit keys are radix-sorted.
        return np.split(places, np.searchsorted(codes[places], np.arange(len(groups.names))))

    def _bands(self, length: int) -> list[_Band]:
        groups, bands = self.market.item_groups, []
        assert groups is not None
        sizes = np.bincount(groups.codes[self.order] + 1, minlength=len(groups.names) + 1)
        for constraint in filter(_is_of_item_groups, self.target.tallied):
            weights = discounts(length) if constraint.by_position else np.ones(length)
            low, high = np.zeros(len(sizes)), np.ones(len(sizes))
            if isinstance(constraint, GroupShares):
                codes = 1 + match_names(list(constraint.by_group), groups.names)
                for code, bound in zip(codes, constraint.bounds, strict=True):
                    if code:
                        low[code], high[code] = bound.low, bound.high
                if high.min() < 1:  # An item of unknown group could be of the one with a ceiling.
                    high[0] = 0
            elif ratio := constraint.bounds[0].low:
                # Rates that are all within √ratio of the mean rate keep the ratio.
                is_aside = is_set_aside(sizes[1:], self.target.policy.min_group_share)
                codes = 1 + np.flatnonzero(~is_aside)
                fair = sizes[codes] / max(sizes.sum(), 1)
                low[codes], high[codes] = fair * np.sqrt(ratio), fair / np.sqrt(ratio)
                # The popular items of unknown group must not inherit the slots that this frees.
                high[0] = sizes[0] / max(sizes.sum(), 1)
            low, high = low * weights.sum(), high * weights.sum()
            if not constraint.by_position:
                least, most, nearest = at_least(low), at_most(high), np.round((low + high) / 2)
                low, high = (np.where(least > most, nearest, end) for end in (least, most))
            bands.append(_Band(weights, low, high))
        return bands
