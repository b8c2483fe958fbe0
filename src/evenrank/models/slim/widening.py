"""More offers for whoever falls short of a target, from the pairs that cost least."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.groups import match_names
from evenrank.data.runs import lay_out
from evenrank.fairness.target import Target
from evenrank.kernels.offers import Quotas, cheapest_pairs
from evenrank.kernels.topk import Product, unseen_scores
from evenrank.models.reranker.blocks import TallyBlock, TallyTotals
from evenrank.models.reranker.result import Chosen
from evenrank.models.reranker.slots import draws_for
from evenrank.models.reranker.tallies import Tallies
from evenrank.models.slim.candidate_pool import CandidatePool
from evenrank.models.slim.correction import Pairs
from evenrank.models.slim.top_k import TopKRecommender
from evenrank.runtime.blocks import run_blocks

_BLOCKS = 16
_ROUNDING = 1e-12


@dataclass(frozen=True, kw_only=True)
class Widener:
    """Finds pairs for those whom the `chosen` rows of some `lists` leave short.

    `breadth` is the number of offers for each slot that is lacking.
    """

    lister: TopKRecommender
    target: Target
    lists: Candidates
    chosen: Chosen
    breadth: int
    seed: int
    how: dict[str, Any]

    def widened(self, offers: CandidatePool, *, with_equity: bool) -> CandidatePool:
        """Impact and exposure ratios get nothing: more rows would only move their denominators."""
        tallies, found = Tallies(self.lists, self.target), list[Pairs]()
        counts = tallies.counts(*self.chosen)
        for layer in tallies.layers:
            if layer.table == "provider":
                found += self._for_floors(layer, counts)
            elif layer.table == "item":
                found += self._for_capacities(layer, counts)
            elif layer.bounds[0].is_share:
                found += self._for_shares(layer, counts)
            elif layer.table == "category" and with_equity:
                found += self._for_equity(layer, counts)
        return offers.plus(*map(np.concatenate, zip(*found, strict=True))) if found else offers

    def deepened(self, offers: CandidatePool) -> CandidatePool:
        """With more for the pools that a cap or closed items leave with little to choose from."""
        quotas, depth = self.lister.quotas, self.breadth * self.target.k
        is_open = self.lister.item_order.places[offers.items] >= 0
        if quotas is None and is_open.all():
            return offers
        lists, room = offers.lists[is_open], None
        if quotas is not None:
            keys = lists << 32 | (quotas.owners[offers.items[is_open]] + 1)
            keys, rows = np.unique(keys, return_counts=True)
            most = np.append(depth, np.diff(quotas.starts))[keys & 0xFFFFFFFF]
            lists, room = keys >> 32, np.minimum(rows, most)
        usable = np.bincount(lists, room, self.lists.n_queries)
        return offers.plus(*self._best(np.flatnonzero(usable < depth), None, depth))

    def _for_shares(self, layer: TallyBlock, counts: TallyTotals) -> Iterator[Pairs]:
        groups = self.lister.market.item_groups
        assert groups is not None
        tallies, (low, high) = layer.of(counts.tallies), layer.limits(counts)
        codes = match_names(list(layer.names), groups.names)
        members = groups.codes == codes[:, None]
        for segment in range(layer.shape[0]):
            users = self._users(layer, segment)
            for own in members[tallies[segment, 0] < low[segment, 0] * (1 - _ROUNDING)]:
                yield self._best(users, own)
            if (is_over := tallies[segment, 0] > high[segment, 0] * (1 + _ROUNDING)).any():
                # Rivals that have a ceiling of their own might have no room either.
                yield self._best(users, ~members[is_over].any(axis=0))
                yield self._best(users, ~members[high[segment, 0] < np.inf].any(axis=0))

    def _for_equity(self, layer: TallyBlock, counts: TallyTotals) -> Iterator[Pairs]:
        """A category for the user groups that get too little, and others for those ahead."""
        categories, groups = self.lister.market.categories, self.lister.market.user_groups
        assert categories is not None and groups is not None
        sizes = layer.compared_sizes
        rates = layer.of(counts.tallies) * ~layer.is_aside / np.maximum(sizes, 1)
        most = rates.max(axis=2, keepdims=True)
        least = np.where(sizes > 0, rates, np.inf).min(axis=2, keepdims=True)
        ratio = max(layer.bounds[0].low - _ROUNDING, _ROUNDING)
        segments = self.lister.market.segments
        scopes = segments.codes if segments and layer.segments[0] is not None else 0
        for at, column in enumerate(match_names(layer.categories, categories.names)):
            within = categories.membership[categories.codes, column]
            for items, marks in [(within, rates < ratio * most), (~within, ratio * rates > least)]:
                # The row and the column that are added are for the unknown.
                by_user = np.pad((marks & ~layer.is_aside)[:, at], (0, 1))[scopes, groups.codes]
                yield self._best(np.flatnonzero(by_user), items)

    def _for_floors(self, layer: TallyBlock, counts: TallyTotals) -> Iterator[Pairs]:
        providers, tallies = self.lister.market.providers, layer.of(counts.tallies)
        assert providers is not None
        is_open = self.lister.item_order.places >= 0
        has_items = np.bincount(providers[is_open] + 1, minlength=layer.shape[2] + 1)[1:] > 0
        for segment, floors in enumerate(layer.limits(counts)[0][:, 0].astype(np.int64)):
            lack = np.maximum(floors - tallies[segment, 0].astype(np.int64), 0) * has_items
            if not lack.any():
                continue
            users, wanted = self._users(layer, segment), self.breadth * (floors + 1) * (lack > 0)
            # One item for each user would not be enough for these.
            for large in np.flatnonzero((lack > 0) & (2 * floors > len(users))):
                yield self._best(users, providers == large)
            owners, costs = self._slots(users)
            prices = np.full(self.lists.n_queries, np.inf)
            np.minimum.at(prices, owners, costs)
            # No slot will go for less than the last one that has to be given up.
            prices = np.maximum(prices, costs[: lack.sum()].max())
            yield self._cheapest(users, prices, np.minimum(wanted, len(users)))
            turns = np.minimum(self.breadth * (lack + 1) * (lack > 0), len(owners))
            takers = owners[: int(lack.sum() * (1 + self.breadth / 8)) + 1]
            yield self._dealt(self._in_turn(providers, turns), takers)

    def _for_capacities(self, layer: TallyBlock, counts: TallyTotals) -> Iterator[Pairs]:
        """Items with room, for the lists that are short or that hold an item beyond its limit."""
        spare, lists, rows = layer.sizes - counts.tallies[layer.span], self.lists, self.chosen[0]
        assert lists.items is not None
        kept = rows[spare[lists.items[rows]] >= 0]
        gaps = self._width - np.bincount(lists.queries[kept], minlength=lists.n_queries)
        short = np.flatnonzero(gaps)
        if not len(short) or not (spare > 0).any():
            return
        yield self._best(short, spare > 0, self.breadth * self.target.k)
        # Those are much the same for everyone, so what is spare is also dealt out.
        order, total = self.lister.item_order.order, self.breadth * int(gaps.sum())
        units = np.clip(spare[order], 0, len(short)).astype(np.int64)
        units[np.cumsum(units) - units >= total] = 0
        yield self._dealt(np.resize(np.repeat(order, units), total), np.repeat(short, gaps[short]))

    @property
    def _width(self) -> int:
        return min(self.target.k, len(self.lister.market.items))

    def _users(self, layer: TallyBlock, segment: int) -> np.ndarray:
        segments = self.lister.market.segments
        if segments is None or layer.segments[0] is None:
            return np.arange(self.lists.n_queries)
        return np.flatnonzero(segments.codes == segment)

    def _slots(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whose each of these users' slots is, and the score in it, the lowest first."""
        rows, ranks = self.chosen
        costs = np.zeros((self.lists.n_queries, self._width))
        costs[self.lists.queries[rows], ranks - 1] = np.maximum(self.lists.order[rows], 0)
        costs = costs[users].ravel()
        order = np.lexsort([draws_for(np.arange(len(costs)), self.seed), costs])
        return users[order // self._width], costs[order]

    def _best(self, users: np.ndarray, items: np.ndarray | None, depth: int = 0) -> Pairs:
        """Each user's best of the marked items. A list has no use for more than k, at first."""
        if not len(users):
            return users, users, np.zeros(0, np.float32)
        lister = self.lister.restricted(None if items is None else np.flatnonzero(items), None)
        best = lister.of_users(users, depth or self.target.k * self.breadth // 2, **self.how)
        cells = best.cells()
        return users[cells[0]], best.items[cells], best.scores[cells]

    def _cheapest(self, users: np.ndarray, prices: np.ndarray, wanted: np.ndarray) -> Pairs:
        """For each provider, as many as `wanted` of the pairs that score most above the price."""
        providers = np.asarray(self.lister.market.providers)
        is_wanted = np.append(wanted, 0)[providers] > 0
        product = self.lister.restricted(np.flatnonzero(is_wanted), None).product
        # Each block keeps four times its share, which bounds the memory.
        quotas = Quotas.of(providers, np.minimum(wanted, wanted * 4 // _BLOCKS + 4))
        blocks = [(own, prices[own]) for own in (users[at::_BLOCKS] for at in range(_BLOCKS))]
        found = run_blocks(_cheapest_block, (product, quotas), blocks, **self.how)
        lists, items, gains = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort([-gains, providers[items]])
        owners = providers[items[order]]
        kept = order[np.arange(len(order)) - np.searchsorted(owners, owners) < wanted[owners]]
        return self._scored(lists[kept], items[kept])

    def _in_turn(self, providers: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """So many items of each provider: its most popular first, and then round again."""
        order = self.lister.item_order.order
        order = order[np.argsort(providers[order], kind="stable")]
        starts = np.searchsorted(providers[order], np.arange(len(turns) + 1))
        owners, steps = lay_out(turns)
        return order[starts[owners] + steps % np.diff(starts)[owners]]

    def _dealt(self, items: np.ndarray, takers: np.ndarray) -> Pairs:
        """The items, dealt evenly to the takers in an order that only the seed decides."""
        places = np.arange(-(-len(items) // len(takers)) * len(takers))
        shuffled = np.argsort(draws_for(places + (self.breadth << 40), self.seed), kind="stable")
        return self._scored(takers[shuffled[: len(items)] % len(takers)], items)

    def _scored(self, users: np.ndarray, items: np.ndarray) -> Pairs:
        order = np.argsort(users, kind="stable")
        users, items = users[order], items[order].astype(np.int32)
        scores = unseen_scores(self.lister.product, users, items)
        return users[scores >= 0], items[scores >= 0], scores[scores >= 0]


def _cheapest_block(shared: tuple[Product, Quotas], block: tuple[np.ndarray, np.ndarray]) -> Pairs:
    return cheapest_pairs(shared[0], *block, shared[1])
