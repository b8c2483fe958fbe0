"""Who a choice of lists leaves outside the target's limits, and which slots could go to them.

It knows no kind of constraint. It reads each tally block's limits and what counts toward its
tallies, and states a need by what the tallies are of:

- Item groups. The lists need items of a group that is under its lower limit, and of the other
  groups if one is over its upper limit. Under a ratio, those that trail are under.
- User groups, by category. The lists of a group that is under need items in the category, and
  those of one that is over need items outside it.
- Providers or items. One that is under needs slots in any list. The lists that hold one that is
  over need items that have room.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.groups import UNKNOWN, match_names
from evenrank.data.marketplace import Marketplace
from evenrank.data.runs import places_in_runs
from evenrank.fairness.target import Target
from evenrank.models.reranker.slots import Slots, gather
from evenrank.models.reranker.tallies import Tallies
from evenrank.models.reranker.tally_blocks import TallyBlock, TallyTotals
from evenrank.models.reranker.widening.needs import FloorNeed, ItemsNeed, Need, RatioNeed, RoomNeed

_ROUNDING = 1e-12


class _Standing(NamedTuple):
    """A block's tallies and the limits on them, each [segment, category, name].

    `per_slot` is what a slot adds to a tally: 1, or the mean weight of a position.
    """

    tallies: np.ndarray
    low: np.ndarray
    high: np.ndarray
    per_slot: float

    @classmethod
    def of(cls, block: TallyBlock, totals: TallyTotals) -> "_Standing":
        tallies, per_slot = block.of(totals.tallies), 1.0
        if block.constraint.by_position and totals.slots[0]:
            per_slot = totals.exposure[0] / totals.slots[0]
        if not block.is_ratio:
            low, high = block.limits(totals)
            return cls(tallies, low, high, per_slot)
        # A ratio has no fixed limits. These hold each rate against the highest and the lowest.
        sizes = block.compared_sizes
        is_compared = sizes > 0
        rates = np.where(is_compared, tallies, 0) / np.where(is_compared, sizes, 1)
        highest = rates.max(axis=2, keepdims=True)
        lowest = np.where(is_compared, rates, highest).min(axis=2, keepdims=True)
        ratio = max(block.bounds[0].low, _ROUNDING)
        high = np.where(is_compared, lowest / ratio * sizes, np.inf)
        return cls(tallies, ratio * highest * sizes, high, per_slot)

    @property
    def lack(self) -> np.ndarray:
        """The slots that each tally is under its lower limit by."""
        is_under = self.tallies < self.low * (1 - _ROUNDING)
        return self._in_slots(np.where(is_under, self.low - self.tallies, 0))

    @property
    def excess(self) -> np.ndarray:
        """The slots that each is over its upper limit by."""
        is_over = self.tallies > self.high * (1 + _ROUNDING)
        return self._in_slots(np.where(is_over, self.tallies - self.high, 0))

    def _in_slots(self, amounts: np.ndarray) -> np.ndarray:
        return np.ceil(amounts / self.per_slot).astype(np.int64)


@dataclass(frozen=True, kw_only=True)
class Shortage:
    """What one choice of lists lacks. List i is that of the market's user i.

    Attributes:
        market: All the items, with their attributes.
        is_open: bool[items], whether it may be added to a list.
        lists: The candidates that were chosen from.
        rows, ranks: The chosen ones among them, and their ranks from 1.
        for_equity: Whether to state the needs of equity too.
    """

    market: Marketplace
    is_open: np.ndarray
    target: Target
    lists: Candidates
    rows: np.ndarray
    ranks: np.ndarray
    seed: int
    for_equity: bool = True

    @cached_property
    def needs(self) -> list[Need]:
        """The needs of all the tallies that are outside their limits."""
        tallies, totals = self._counted
        found: list[Need] = []
        for block in tallies.blocks:
            if block.is_of_unknown or (block.table == "category" and not self.for_equity):
                continue
            standing = _Standing.of(block, totals)
            if not block.is_ratio and (unknown := tallies.unknown_beside(block)):
                # A ceiling has to hold among the items of known group.
                available = np.maximum(block.available(totals), 1)[:, None, None]
                known = np.maximum(1 - unknown.of(totals.tallies) / available, _ROUNDING)
                standing = standing._replace(high=standing.high * known)
            if block.table == "category":
                found += self._of_categories(block, standing)
            elif block.table in ("provider", "item"):
                owners = self._owners(block)
                found += self._of_floors(block, standing, owners)
                found += self._of_ceilings(block, standing, owners)
            elif block.is_ratio:
                found += self._of_item_ratio(block, standing)
            else:
                found += self._of_item_groups(block, standing)
        return [need for need in found if len(need.lists)]

    @property
    def width(self) -> int:
        """The length of a full list."""
        return min(self.target.k, len(self.market.items))

    @cached_property
    def is_spare(self) -> np.ndarray:
        """For each chosen row, whether it is among the weakest that its list may still give up.

        If the limit on changes leaves too few such rows, it will have to rise, and counts for
        nothing here.
        """
        return self._is_within_limit | (self._is_insider & self.is_beyond_limit)

    @cached_property
    def is_beyond_limit(self) -> bool:
        """Whether some need takes more slots than the limit on changes leaves to its lists."""
        if self.target.change_limit is None:
            return False
        queries = self.lists.queries[self.rows]
        spare = np.bincount(queries, self._is_within_limit, self.lists.n_queries)
        soft = (need for need in self.needs if not isinstance(need, RoomNeed))
        return any(need.lack.sum() > spare[need.lists].sum() for need in soft)

    @cached_property
    def _is_insider(self) -> np.ndarray:
        """For each chosen row, whether it is in its list's plain top k."""
        order, scores, draws, lengths = gather(self.lists, self.seed, self.target)
        is_insider = np.zeros(len(self.lists), bool)
        is_insider[order[Slots(lengths, self.target.k, 1).fill(scores, draws)]] = True
        return is_insider[self.rows]

    @cached_property
    def _is_within_limit(self) -> np.ndarray:
        limit, is_insider = self.target.change_limit, self._is_insider
        if limit is None:
            return is_insider | self._is_stand_in
        queries = self.lists.queries[self.rows]
        # In each list the changes come first, and then the insiders from the weakest.
        order = np.lexsort([self.lists.order[self.rows], is_insider, queries])
        places = np.empty(len(order), np.int64)
        places[order] = places_in_runs(queries[order])
        return (is_insider & (places < limit)) | self._is_stand_in

    @cached_property
    def _is_stand_in(self) -> np.ndarray:
        """For each chosen row, whether it is a change that any other row could be as well.

        Those are what a cap or a capacity let in. Any other change is one that the target needs.
        """
        if not any(constraint.is_hard for constraint in self.target.constraints):
            return np.zeros(len(self.rows), bool)
        tallies, totals = self._counted
        is_tight = np.zeros(tallies.count)
        for block in tallies.blocks:
            if not block.is_of_unknown:
                counts, low, _, per_slot = _Standing.of(block, totals)
                block.of(is_tight)[:] = (low > 0) & (counts - per_slot < low)
        return ~self._is_insider & ((tallies.membership @ is_tight)[tallies.cells[self.rows]] == 0)

    @cached_property
    def _counted(self) -> tuple[Tallies, TallyTotals]:
        tallies = Tallies(self.lists, self.target)
        return tallies, tallies.totals(self.rows, self.ranks)

    def _of_item_groups(self, block: TallyBlock, standing: _Standing) -> Iterator[Need]:
        members = self._owners(block) == np.arange(block.shape[2])[:, None]  # [name, item]
        groups = self.market.item_groups
        assert groups is not None
        has_group = groups.codes != UNKNOWN
        for segment, (lack, excess) in enumerate(
            zip(standing.lack[:, 0], standing.excess[:, 0], strict=True)
        ):
            lists = self._lists_in(block, segment)
            for group in np.flatnonzero(lack):
                yield ItemsNeed.of(lists, members[group], lack[group])
            if excess.any():
                is_over, has_ceiling = excess > 0, standing.high[segment, 0] < np.inf
                yield ItemsNeed.of(lists, has_group & ~members[is_over].any(axis=0), excess.sum())
                # Other groups that have a ceiling might have no room either.
                if (has_ceiling != is_over).any():
                    unbounded = has_group & ~members[has_ceiling].any(axis=0)
                    yield ItemsNeed.of(lists, unbounded, excess.sum())

    def _of_item_ratio(self, block: TallyBlock, standing: _Standing) -> Iterator[Need]:
        owners, sizes = self._owners(block), block.compared_sizes
        for segment, lack in enumerate(standing.lack[:, 0]):
            if lack.any():
                yield RatioNeed(self._lists_in(block, segment), owners, sizes[segment, 0], lack)

    def _of_categories(self, block: TallyBlock, standing: _Standing) -> Iterator[Need]:
        market = self.market
        categories, groups = market.categories, market.user_groups
        assert categories is not None and groups is not None
        segments = market.segments.codes if market.segments and block.segments[0] is not None else 0
        lack, excess = standing.lack, standing.excess
        # A part is a segment and a user group. The added row and column are for the unknown.
        n_segments, _, n_groups = block.shape
        parts = np.arange((n_segments + 1) * (n_groups + 1)).reshape(n_segments + 1, -1)
        parts = parts[segments, groups.codes]
        for category, column in enumerate(match_names(block.categories, categories.names)):
            within = categories.membership[categories.codes, column]
            for items, slots in [(within, lack), (~within, excess)]:
                by_part = np.pad(slots[:, category], (0, 1)).ravel()
                lists = np.flatnonzero(by_part[parts])
                yield ItemsNeed(lists, items, parts[lists], by_part)

    def _of_floors(
        self, block: TallyBlock, standing: _Standing, owners: np.ndarray
    ) -> Iterator[Need]:
        has_items = np.bincount(owners[self.is_open] + 1, minlength=block.shape[2] + 1)[1:] > 0
        for segment, lack in enumerate(standing.lack[:, 0] * has_items):
            lists, floors = self._lists_in(block, segment), np.ceil(standing.low[segment, 0])
            # If every slot goes toward a floor already, no candidate can lessen what is lacking.
            toward_floors = np.minimum(standing.tallies[segment, 0], floors).sum()
            if lack.any() and toward_floors < len(lists) * self.width:
                yield FloorNeed(lists, owners, floors.astype(np.int64), lack)

    def _of_ceilings(
        self, block: TallyBlock, standing: _Standing, owners: np.ndarray
    ) -> Iterator[Need]:
        lists = self.lists
        assert lists.items is not None
        for segment in range(block.shape[0]):
            if np.isinf(standing.high[segment, 0]).all() and not block.constraint.is_hard:
                continue
            # By item. One that counts toward no tally has no limit.
            room = np.append(standing.high[segment, 0] - standing.tallies[segment, 0], np.inf)
            room = room[owners]
            kept = self.rows[room[lists.items[self.rows]] >= 0]
            gaps = self.width - np.bincount(lists.queries[kept], minlength=lists.n_queries)
            counted = self._lists_in(block, segment)
            short = counted[gaps[counted] > 0]
            if (room > 0).any():
                yield RoomNeed(short, gaps[short], room)

    def _owners(self, block: TallyBlock) -> np.ndarray:
        """The name in the block that each item counts toward, or UNKNOWN; int[items]."""
        catalogue = self.market.as_one_list(np.zeros(1, np.int64))
        counted = block.constraint.tally(catalogue).contributions(np.arange(len(catalogue)))
        owners = np.full(len(catalogue), UNKNOWN, np.int32)
        owners[counted.rows] = counted.names
        return owners

    def _lists_in(self, block: TallyBlock, segment: int) -> np.ndarray:
        """The lists that count in one segment of a block."""
        segments = self.market.segments
        if segments is None or block.segments[0] is None:
            return np.arange(self.lists.n_queries)
        return np.flatnonzero(segments.codes == segment)
