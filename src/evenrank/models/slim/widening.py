"""Pool widening: more candidates for whoever a target leaves outside its limits.

A user's top-scoring items seldom include a small provider's or a rare category's, and then no
re-ranking of them can meet the target. Like column generation in linear programming, widening adds
only the (user, item) pairs that are likely to help, and the solver is run again.

It knows no kind of constraint. It reads each tally block's limits and what counts toward its
tallies, and picks a method by what the tallies are of:

- Item groups. Every user gets their best items of a group that is under its lower limit, and of
  the other groups if one is over its upper limit. Under a ratio, those that trail are under.
- User groups, by category. A group that is under gets its users' best items in the category, and
  one that is over their best outside it.
- Providers or items. One that is under gets the pairs that cost the least score. The lists that
  hold one that is over get items that have room.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.groups import UNKNOWN, match_names
from evenrank.data.runs import lay_out
from evenrank.fairness.target import Target
from evenrank.kernels.offers import Quotas, cheapest_pairs
from evenrank.kernels.topk import Product, unseen_scores
from evenrank.models.reranker.slots import draws_for
from evenrank.models.reranker.tallies import Tallies
from evenrank.models.reranker.tally_blocks import TallyBlock, TallyTotals
from evenrank.models.slim.candidate_pool import CandidatePool, Pairs, pair_keys
from evenrank.models.slim.correction import group_depths, whole_catalogue
from evenrank.models.slim.top_k import TopKRecommender
from evenrank.models.slim.workers import Workers
from evenrank.runtime.blocks import run_blocks

_BLOCKS = 16
_ROUNDING = 1e-12
_NO_PAIRS = Pairs(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))


class _Standing(NamedTuple):
    """A block's tallies and the limits on them, each [segment, category, name]."""

    tallies: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, block: TallyBlock, totals: TallyTotals) -> "_Standing":
        tallies = block.of(totals.tallies)
        if not block.is_ratio:
            low, high = block.limits(totals)
            return cls(tallies, low, high)
        # A ratio has no fixed limits. These hold each rate against the highest and the lowest.
        sizes = block.compared_sizes
        is_compared = sizes > 0
        rates = np.where(is_compared, tallies, 0) / np.where(is_compared, sizes, 1)
        highest = rates.max(axis=2, keepdims=True)
        lowest = np.where(is_compared, rates, highest).min(axis=2, keepdims=True)
        ratio = max(block.bounds[0].low, _ROUNDING)
        high = np.where(is_compared, lowest / ratio * sizes, np.inf)
        return cls(tallies, ratio * highest * sizes, high)

    @property
    def is_under(self) -> np.ndarray:
        return self.tallies < self.low * (1 - _ROUNDING)

    @property
    def is_over(self) -> np.ndarray:
        return self.tallies > self.high * (1 + _ROUNDING)


@dataclass(frozen=True, kw_only=True)
class Widener:
    """Finds candidates that would mend one choice of lists. List i is that of user i.

    Attributes:
        recommender: Scores the pairs. It has the target's market, cap and closed items.
        lists: The candidates that were chosen from.
        totals: float[lists], what the model's scores were divided by to give those of `lists`.
        rows, ranks: The chosen ones among them, and their ranks from 1.
        breadth: The number of candidates to add for each slot that is lacking.
    """

    recommender: TopKRecommender
    target: Target
    lists: Candidates
    totals: np.ndarray
    rows: np.ndarray
    ranks: np.ndarray
    breadth: int
    seed: int
    workers: Workers

    def widened(self, pool: CandidatePool, *, for_equity: bool) -> CandidatePool:
        """The pool with candidates for each tally outside its limits; equity's only if asked."""
        tallies = Tallies(self.lists, self.target)
        totals = tallies.totals(self.rows, self.ranks)
        found: list[Pairs] = []
        for block in tallies.blocks:
            if block.is_of_unknown or (block.table == "category" and not for_equity):
                continue
            standing = _Standing.of(block, totals)
            if not block.is_ratio and (unknown := tallies.unknown_beside(block)):
                # A ceiling has to hold among the items of known group.
                available = np.maximum(block.available(totals), 1)[:, None, None]
                known = np.maximum(1 - unknown.of(totals.tallies) / available, _ROUNDING)
                standing = standing._replace(high=standing.high * known)
            if block.table == "category":
                found += self._for_categories(block, standing)
            elif block.table in ("provider", "item"):
                owners = self._owners(block)
                found += self._for_floors(block, standing, owners)
                found += self._for_ceilings(block, standing, owners)
            elif block.is_ratio:
                found += self._for_item_ratio(block, standing)
            else:
                found += self._for_item_groups(block, standing)
        return pool.plus(Pairs.joined(found)) if found else pool

    def deepened(self, pool: CandidatePool) -> CandidatePool:
        """The pool with more for the users whom a cap or closed items leave too little choice."""
        quotas, depth = self.recommender.quotas, self.breadth * self.target.k
        is_open = self.recommender.item_order.places[pool.items] >= 0
        if quotas is None and is_open.all():
            return pool
        lists, counted = pool.lists[is_open], None
        if quotas is not None:
            # Of a provider's items in one pool, only as many as the cap allows are usable.
            providers = quotas.owners[pool.items[is_open]] + 1  # 0 is for those without one.
            keys, counts = np.unique(pair_keys(lists, providers), return_counts=True)
            caps = np.append(depth, np.diff(quotas.starts))[keys & 0xFFFFFFFF]
            lists, counted = keys >> 32, np.minimum(counts, caps)
        usable = np.bincount(lists, counted, self.lists.n_queries)
        return pool.plus(self._best(np.flatnonzero(usable < depth), None, depth))

    def _for_item_groups(self, block: TallyBlock, standing: _Standing) -> Iterator[Pairs]:
        """Every user's best items of a group that is under, and of others if one is over."""
        members = self._owners(block) == np.arange(block.shape[2])[:, None]  # [name, item]
        groups = self.recommender.market.item_groups
        assert groups is not None
        has_group = groups.codes != UNKNOWN
        for segment in range(block.shape[0]):
            users = self._users(block, segment)
            for items in members[standing.is_under[segment, 0]]:
                yield self._best(users, items)
            if (is_over := standing.is_over[segment, 0]).any():
                yield self._best(users, has_group & ~members[is_over].any(axis=0))
                # Other groups that have a ceiling might have no room either.
                has_ceiling = standing.high[segment, 0] < np.inf
                yield self._best(users, has_group & ~members[has_ceiling].any(axis=0))

    def _for_item_ratio(self, block: TallyBlock, standing: _Standing) -> Iterator[Pairs]:
        """Every user's best items of the groups that trail, as many as their sizes call for."""
        owners = self._owners(block)
        for segment in range(block.shape[0]):
            users, is_under = self._users(block, segment), standing.is_under[segment, 0]
            if not is_under.any():
                continue
            depths = group_depths(block.compared_sizes[segment, 0], self.target.k, self.breadth)
            if self.recommender.quotas is not None:  # The kernel holds one set of quotas.
                for group in np.flatnonzero(is_under):
                    yield self._best(users, owners == group, depths[group])
                continue
            by_group = replace(self.recommender, quotas=Quotas.of(owners, depths))
            items = np.append(is_under, False)[owners]
            yield replace(self, recommender=by_group)._best(users, items, depths[is_under].sum())

    def _for_categories(self, block: TallyBlock, standing: _Standing) -> Iterator[Pairs]:
        """A category's items for the user groups that are under, and others for those over."""
        market = self.recommender.market
        categories, groups = market.categories, market.user_groups
        assert categories is not None and groups is not None
        segments = market.segments.codes if market.segments and block.segments[0] is not None else 0
        is_under, is_over = standing.is_under, standing.is_over
        for category, column in enumerate(match_names(block.categories, categories.names)):
            within = categories.membership[categories.codes, column]
            for items, marks in [(within, is_under), (~within, is_over)]:
                # The added row and column are for users of unknown segment or group.
                by_user = np.pad(marks[:, category], (0, 1))[segments, groups.codes]
                yield self._best(np.flatnonzero(by_user), items)

    def _for_floors(
        self, block: TallyBlock, standing: _Standing, owners: np.ndarray
    ) -> Iterator[Pairs]:
        """Pairs for the providers or items that are under, where they cost the least score."""
        is_open = self.recommender.item_order.places >= 0
        has_items = np.bincount(owners[is_open] + 1, minlength=block.shape[2] + 1)[1:] > 0
        for segment in range(block.shape[0]):
            is_short = standing.is_under[segment, 0] & has_items
            if not is_short.any():
                continue
            floors = np.ceil(standing.low[segment, 0]).astype(np.int64)
            lack = np.where(is_short, floors - standing.tallies[segment, 0].astype(np.int64), 0)
            users = self._users(block, segment)
            # `_cheapest` gives an owner one item for each user, which is not enough for these.
            for large in np.flatnonzero(is_short & (2 * floors > len(users))):
                yield self._best(users, owners == large)

            # A user's cost is the score that they would give up: that of their weakest slot.
            slot_users, slot_scores = self._slots(users)
            user_costs = np.full(self.lists.n_queries, np.inf)
            np.minimum.at(user_costs, slot_users, slot_scores)
            # No slot will go for less than the last one that has to be given up.
            user_costs = np.maximum(user_costs, slot_scores[: lack.sum()].max())
            wanted = np.where(is_short, self.breadth * (floors + 1), 0)
            yield self._cheapest(users, user_costs, owners, np.minimum(wanted, len(users)))

            # Most of a long tail scores 0 for everyone, so it is also dealt to the weakest slots.
            turns = np.minimum(np.where(is_short, self.breadth * (lack + 1), 0), len(slot_users))
            takers = slot_users[: int(lack.sum() * (1 + self.breadth / 8)) + 1]
            yield self._dealt(self._in_turn(owners, turns), takers)

    def _for_ceilings(
        self, block: TallyBlock, standing: _Standing, owners: np.ndarray
    ) -> Iterator[Pairs]:
        """Items with room, for the lists that are short or hold one whose owner is over."""
        lists, order = self.lists, self.recommender.item_order.order
        assert lists.items is not None
        for segment in range(block.shape[0]):
            if np.isinf(standing.high[segment, 0]).all() and not block.constraint.is_hard:
                continue
            # By item. One that counts toward no tally has no limit.
            room = np.append(standing.high[segment, 0] - standing.tallies[segment, 0], np.inf)
            room = room[owners]
            kept = self.rows[room[lists.items[self.rows]] >= 0]
            gaps = self._width - np.bincount(lists.queries[kept], minlength=lists.n_queries)
            users = self._users(block, segment)
            short = users[gaps[users] > 0]
            if not len(short) or not (room > 0).any():
                continue
            yield self._best(short, room > 0, self.breadth * self.target.k)
            # Those are much the same for everyone, so the room is also dealt out, by popularity.
            total = self.breadth * int(gaps[short].sum())
            copies = np.clip(room[order], 0, len(short)).astype(np.int64)
            copies[np.cumsum(copies) - copies >= total] = 0
            items = np.resize(np.repeat(order, copies), total)
            yield self._dealt(items, np.repeat(short, gaps[short]))

    @property
    def _width(self) -> int:
        """The length of a full list."""
        return min(self.target.k, len(self.recommender.market.items))

    def _owners(self, block: TallyBlock) -> np.ndarray:
        """The name in the block that each item counts toward, or UNKNOWN; int[items]."""
        catalogue = whole_catalogue(self.recommender.market, np.zeros(1, np.int64))
        counted = block.constraint.tally(catalogue).contributions(np.arange(len(catalogue)))
        owners = np.full(len(catalogue), UNKNOWN, np.int32)
        owners[counted.rows] = counted.names
        return owners

    def _users(self, block: TallyBlock, segment: int) -> np.ndarray:
        """The users whose lists count in one segment of a block."""
        segments = self.recommender.market.segments
        if segments is None or block.segments[0] is None:
            return np.arange(self.lists.n_queries)
        return np.flatnonzero(segments.codes == segment)

    def _slots(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The user and the score of each of these users' slots, the lowest score first."""
        scores = np.zeros((self.lists.n_queries, self._width))
        cells = self.lists.queries[self.rows], self.ranks - 1
        scores[cells] = np.maximum(self.lists.order[self.rows], 0)
        scores = scores[users].ravel()
        order = np.lexsort([draws_for(np.arange(len(scores)), self.seed), scores])
        return users[order // self._width], scores[order]

    def _best(self, users: np.ndarray, items: np.ndarray | None, depth: int | None = None) -> Pairs:
        """Each user's `depth` top-scoring items, among those that the mask `items` marks."""
        if not len(users):
            return _NO_PAIRS
        if depth is None:
            depth = self.target.k * self.breadth // 2  # At first k: a list has no use for more.
        allowed = None if items is None else np.flatnonzero(items)
        best = self.recommender.restricted(allowed, None).for_users(users, depth, self.workers)
        rows, places = best.cells()
        return Pairs(users[rows], best.items[rows, places], best.scores[rows, places])

    def _cheapest(
        self, users: np.ndarray, user_costs: np.ndarray, owners: np.ndarray, wanted: np.ndarray
    ) -> Pairs:
        """For each owner, the `wanted` number of pairs whose relative score best beats the cost."""
        is_wanted = np.append(wanted, 0)[owners] > 0
        product = self.recommender.restricted(np.flatnonzero(is_wanted), None).product
        # Each block of users keeps four times its share, which bounds the memory.
        quotas = Quotas.of(owners, np.minimum(wanted, wanted * 4 // _BLOCKS + 4))
        parts = [users[start::_BLOCKS] for start in range(_BLOCKS)]
        found = run_blocks(
            _cheapest_block,
            (product, quotas),
            [(part, self.totals[part], user_costs[part]) for part in parts],
            n_jobs=self.workers.n_jobs,
            client=self.workers.client,
        )
        lists, items, gains = Pairs.joined(found)
        order = np.lexsort([-gains, owners[items]])
        sorted_owners = owners[items[order]]
        place_in_owner = np.arange(len(order)) - np.searchsorted(sorted_owners, sorted_owners)
        kept = order[place_in_owner < wanted[sorted_owners]]
        return self._scored(lists[kept], items[kept])

    def _in_turn(self, owners: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """`turns[owner]` items of each owner, cycling through them from the most popular."""
        order = self.recommender.item_order.order
        order = order[np.argsort(owners[order], kind="stable")]
        starts = np.searchsorted(owners[order], np.arange(len(turns) + 1))
        owner, step = lay_out(turns)
        return order[starts[owner] + step % np.diff(starts)[owner]]

    def _dealt(self, items: np.ndarray, takers: np.ndarray) -> Pairs:
        """The items, dealt evenly to the users `takers` in an order that the seed decides."""
        rounds = -(-len(items) // len(takers))
        places = np.arange(rounds * len(takers))
        # The breadth is in the key, so that each attempt deals differently.
        shuffled = np.argsort(draws_for(places + (self.breadth << 40), self.seed), kind="stable")
        return self._scored(takers[shuffled[: len(items)] % len(takers)], items)

    def _scored(self, users: np.ndarray, items: np.ndarray) -> Pairs:
        """These pairs with their scores, less those that their user has seen."""
        order = np.argsort(users, kind="stable")
        users, items = users[order], items[order].astype(np.int32)
        scores = unseen_scores(self.recommender.product, users, items)
        return Pairs(users, items, scores).take(scores >= 0)


def _cheapest_block(
    shared: tuple[Product, Quotas], block: tuple[np.ndarray, np.ndarray, np.ndarray]
) -> Pairs:
    """One block of `Widener._cheapest`. Its scores are relative, and less the costs."""
    product, quotas = shared
    users, totals, user_costs = block
    return Pairs._make(cheapest_pairs(product, users, totals, user_costs, quotas))
