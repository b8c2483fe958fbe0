"""The recommender as the source of pairs for widening.

It can find a user's best items within any set, and the pairs that cost an owner the least score,
without scoring every pair.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.marketplace import Marketplace
from evenrank.fairness.target import Target
from evenrank.kernels.offers import Quotas, cheapest_pairs
from evenrank.kernels.topk import Product, unseen_scores
from evenrank.models.reranker.slots import draws_for
from evenrank.models.reranker.small_groups import with_small_aside
from evenrank.models.reranker.widening.needs import (
    FloorNeed,
    ItemsNeed,
    RatioNeed,
    RoomNeed,
    best_of_each,
    dealt,
    in_turn,
)
from evenrank.models.reranker.widening.pairs import Pairs, pair_keys
from evenrank.models.reranker.widening.shortage import Shortage
from evenrank.models.slim.candidate_pool import CandidatePool
from evenrank.models.slim.correction import group_depths, is_about_items, item_ratios
from evenrank.models.slim.top_k import TopKRecommender
from evenrank.models.slim.workers import Workers
from evenrank.runtime.blocks import run_blocks

_BLOCKS = 16
# Every owner's cheapest pairs go to the same few users with flat scores, who cannot take them all.
_CHEAPEST_BREADTH = 8
# With no more (user, item) pairs than this, a miss is tried again with all of them.
_FEW_PAIRS = 100_000
_NO_PAIRS = Pairs(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))


def pool_candidates(
    pool: CandidatePool, recommender: TopKRecommender, target: Target
) -> Candidates:
    """All users' pools as the re-ranker's input, with the denominators of any ratio."""
    users = np.arange(len(pool.best.items))
    eligible = recommender.eligible(users) if item_ratios(target) else None
    lists = pool.as_candidates(recommender.market, users)
    is_added = pool.is_added if pool.is_added.any() else None
    return with_small_aside(replace(lists, eligible=eligible, is_added=is_added), target)


@dataclass(frozen=True, kw_only=True)
class RecommenderSource:
    """A `PairSource`. List i is that of user i.

    Attributes:
        pool: The candidates so far.
        recommender: Scores the pairs. It has the target's market, cap and closed items.
    """

    pool: CandidatePool
    recommender: TopKRecommender
    target: Target
    seed: int
    workers: Workers

    @cached_property
    def lists(self) -> Candidates:
        return pool_candidates(self.pool, self.recommender, self.target)

    @property
    def market(self) -> Marketplace:
        return self.recommender.market

    @property
    def is_open(self) -> np.ndarray:
        return self.recommender.item_order.places >= 0

    def widened(self, shortage: Shortage, breadth: int) -> "RecommenderSource":
        """With about `breadth` candidates for each slot that is lacking."""
        found: list[Pairs] = []
        depth = self.target.k * breadth // 2  # At first k: a list has no use for more.
        for need in shortage.needs:
            match need:
                case ItemsNeed():
                    found.append(self._best(need.lists, need.items, depth))
                case RatioNeed():
                    found += self._for_ratio(need, breadth)
                case FloorNeed():
                    found += self._for_floors(need, shortage, breadth, depth)
                case RoomNeed():
                    found += self._for_room(need, breadth)
        return self.plus(Pairs.joined(found)) if found else self

    def completed(self) -> "RecommenderSource":
        """In a small market, with every open item that each user has not seen."""
        n_items = len(self.market.items)
        if not is_about_items(self.target) or self._n_users * n_items > _FEW_PAIRS:
            return self
        every = replace(self.recommender, quotas=None).for_all_users(n_items, self.workers)
        return self.plus(CandidatePool.of(every).pairs)

    def deepened(self, breadth: int) -> "RecommenderSource":
        """With more for the users whom a cap or closed items leave too little choice."""
        pool, quotas, depth = self.pool, self.recommender.quotas, breadth * self.target.k
        is_open = self.is_open[pool.items]
        if quotas is None and is_open.all():
            return self
        lists, counted = pool.lists[is_open], None
        if quotas is not None:
            # Of a provider's items in one pool, only as many as the cap allows are usable.
            providers = quotas.owners[pool.items[is_open]] + 1  # 0 is for those without one.
            keys, counts = np.unique(pair_keys(lists, providers), return_counts=True)
            caps = np.append(depth, np.diff(quotas.starts))[keys & 0xFFFFFFFF]
            lists, counted = keys >> 32, np.minimum(counts, caps)
        usable = np.bincount(lists, counted, self._n_users)
        return self.plus(self._best(np.flatnonzero(usable < depth), None, depth))

    def plus(self, pairs: Pairs) -> "RecommenderSource":
        """With those of these pairs that the pool lacks."""
        return replace(self, pool=self.pool.plus(pairs))

    @property
    def _n_users(self) -> int:
        return len(self.pool.best.items)

    def _for_ratio(self, need: RatioNeed, breadth: int) -> Iterator[Pairs]:
        """Every user's best items of the groups that trail, as many as their sizes call for."""
        depths, is_under = group_depths(need.sizes, self.target.k, breadth), need.lack > 0
        if self.recommender.quotas is not None:  # The kernel holds one set of quotas.
            for group in np.flatnonzero(is_under):
                yield self._best(need.lists, need.owners == group, depths[group])
            return
        by_group = replace(self.recommender, quotas=Quotas.of(need.owners, depths))
        items = np.append(is_under, False)[need.owners]
        yield replace(self, recommender=by_group)._best(need.lists, items, depths[is_under].sum())

    def _for_floors(
        self, need: FloorNeed, shortage: Shortage, breadth: int, depth: int
    ) -> Iterator[Pairs]:
        """Pairs for the providers or items that are under, where they cost the least score."""
        users, owners, floors, lack = need
        is_short = lack > 0
        # `_cheapest` gives an owner one item for each user, which is not enough for these.
        for large in np.flatnonzero(is_short & (2 * floors > len(users))):
            yield self._best(users, owners == large, depth)

        slot_users, slot_scores = self._slots(shortage, users)
        if not len(slot_users):
            return
        # A user's cost is the score that they would give up: that of their weakest slot.
        user_costs = np.full(self._n_users, slot_scores[-1])
        np.minimum.at(user_costs, slot_users, slot_scores)
        # No slot will go for less than the last one that has to be given up.
        user_costs = np.maximum(user_costs, slot_scores[: lack.sum()].max())
        wanted = np.where(is_short, max(breadth, _CHEAPEST_BREADTH) * (floors + 1), 0)
        yield self._cheapest(users, user_costs, owners, np.minimum(wanted, len(users)))

        # Most of a long tail scores 0 for everyone, so it is also dealt to the weakest slots.
        turns = np.minimum(np.where(is_short, breadth * (lack + 1), 0), len(slot_users))
        takers = slot_users[: int(lack.sum() * (1 + breadth / 8)) + 1]
        yield self._dealt(
            in_turn(self.recommender.item_order.order, owners, turns), takers, breadth
        )

    def _for_room(self, need: RoomNeed, breadth: int) -> Iterator[Pairs]:
        """Each list's best items that have room."""
        yield self._best(need.lists, need.room > 0, breadth * self.target.k)
        # Those are much the same for everyone, so the room is also dealt out, by popularity.
        items = need.supply(self.recommender.item_order.order, breadth * int(need.gaps.sum()))
        yield self._dealt(items, np.repeat(need.lists, need.gaps), breadth)

    def _slots(self, shortage: Shortage, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The user and the score of each slot that these users may give up, the lowest first."""
        lists, width = shortage.lists, shortage.width
        scores, is_spare = np.zeros((self._n_users, width)), np.ones((self._n_users, width), bool)
        cells = lists.queries[shortage.rows], shortage.ranks - 1
        scores[cells] = np.maximum(lists.order[shortage.rows], 0)
        if self.target.change_limit is not None:
            is_spare[cells] = shortage.is_spare
        scores = scores[users].ravel()
        order = np.lexsort([draws_for(np.arange(len(scores)), self.seed), scores])
        order = order[is_spare[users].ravel()[order]]
        return users[order // width], scores[order]

    def _best(self, users: np.ndarray, items: np.ndarray | None, depth: int) -> Pairs:
        """Each user's `depth` top-scoring items, among those that the mask `items` marks."""
        if not len(users):
            return _NO_PAIRS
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
        parts, totals = [users[start::_BLOCKS] for start in range(_BLOCKS)], self.pool.totals
        found = run_blocks(
            _cheapest_block,
            (product, quotas),
            [(part, totals[part], user_costs[part]) for part in parts],
            n_jobs=self.workers.n_jobs,
            client=self.workers.client,
        )
        lists, items, gains = Pairs.joined(found)
        kept = best_of_each(owners[items], gains, wanted)
        return self._scored(lists[kept], items[kept])

    def _dealt(self, items: np.ndarray, takers: np.ndarray, breadth: int) -> Pairs:
        """The items, dealt evenly to the users `takers`, and differently at each breadth."""
        return self._scored(dealt(len(items), takers, breadth, self.seed), items)

    def _scored(self, users: np.ndarray, items: np.ndarray) -> Pairs:
        """These pairs with their scores, less those that their user has seen."""
        order = np.argsort(users, kind="stable")
        users, items = users[order], items[order].astype(np.int32)
        scores = unseen_scores(self.recommender.product, users, items)
        return Pairs(users, items, scores).take(scores >= 0)


def _cheapest_block(
    shared: tuple[Product, Quotas], block: tuple[np.ndarray, np.ndarray, np.ndarray]
) -> Pairs:
    """One block of `RecommenderSource._cheapest`. Its scores are relative, and less the costs."""
    product, quotas = shared
    users, totals, user_costs = block
    return Pairs._make(cheapest_pairs(product, users, totals, user_costs, quotas))
