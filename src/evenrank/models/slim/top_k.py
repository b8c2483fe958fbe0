"""Top-k lists from a trained recommender, as arrays of item codes.

Ids are handled by the callers: `single` for one user, and `batches` for many.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenrank.data.groups import Groups
from evenrank.data.marketplace import Marketplace
from evenrank.data.runs import lay_out
from evenrank.fairness.target import Target
from evenrank.kernels.offers import Quotas, top_k_within
from evenrank.kernels.topk import ItemOrder, Product, SparseRows, top_k
from evenrank.models.reranker.widening.pairs import Pairs
from evenrank.models.slim.candidate_pool import CandidatePool
from evenrank.models.slim.correction import Correction, closed_items, group_depths, item_ratios
from evenrank.models.slim.fitted import FittedSlim
from evenrank.models.slim.popular import PopularItems, bounds_item_groups
from evenrank.models.slim.relative_scores import RelativeScale
from evenrank.models.slim.toplists import TopLists
from evenrank.models.slim.workers import Workers
from evenrank.runtime.blocks import run_blocks, spans

UNKNOWN_USER = -1
_USERS_PER_BLOCK = 512
_NO_HISTORY = SparseRows.stacked([(np.zeros(0), np.zeros(0))])


@dataclass(frozen=True)
class TopKRecommender:
    """All that is needed to make lists, and so what a Dask worker is sent.

    A user is a row number, which indexes `left`, `seen` and the `market`'s users. The row
    UNKNOWN_USER gets the most popular items. It is immutable: a request that has a new history or
    a restriction on items makes a cheap copy.

    Attributes:
        left, right: The factors of the scores, `left @ right`.
        seen: The items that each user must not be offered.
        item_order: The items on offer, in the order that breaks ties.
        audience_shares: float32[items], the popularity that scores an unknown user's list.
        market: The groups, categories, providers and segments that offsets depend on.
        correction: The offsets of an outcome target, which re-rank every list.
        exact_lists: The stored lists that meet that target. None in any copy that they do not fit.
        quotas: The most items that each provider may have in one list.
    """

    left: SparseRows
    right: SparseRows
    seen: SparseRows
    item_order: ItemOrder
    audience_shares: np.ndarray
    market: Marketplace
    correction: Correction | None = None
    exact_lists: TopLists | None = None
    quotas: Quotas | None = None

    @classmethod
    def of(cls, fitted: FittedSlim, correction: Correction | None = None) -> "TopKRecommender":
        """For the known users. With a correction, `fitted` must be `in_market` of its market."""
        plain = cls(
            left=fitted.left,
            right=fitted.right,
            seen=fitted.seen,
            item_order=fitted.item_order,
            audience_shares=fitted.problem.audience_shares,
            market=fitted.problem.market,
        )
        if correction is None:
            return plain
        return replace(
            plain.restricted(None, closed_items(correction.market)),
            market=correction.market,
            correction=correction,
            exact_lists=correction.lists,
            quotas=correction.quotas,
        )

    @property
    def product(self) -> Product:
        """The arrays that the top-k kernels take."""
        return self.left, self.right, self.seen, self.item_order

    def for_newcomers(
        self, left: SparseRows, seen: SparseRows, groups: Groups | None, user: int = UNKNOWN_USER
    ) -> "TopKRecommender":
        """A copy whose users are the rows of this `left`, `seen` and `groups`.

        They are in no segment, unless the one row is a new history of a known `user`.
        """
        segments = None
        if user != UNKNOWN_USER and self.market.segments:
            segments = self.market.segments.take(np.array([user]))
        if groups and self.market.user_groups:
            groups = groups.recode(self.market.user_groups.names)
        market = replace(self.market, user_groups=groups, segments=segments)
        return replace(self, left=left, seen=seen, market=market, exact_lists=None)

    def by_popularity(self) -> "TopKRecommender":
        """The popularity baseline: all scores are 0, so `item_order` ranks the unseen items."""
        return replace(self, left=self.left._replace(starts=np.zeros_like(self.left.starts)))

    def restricted(
        self, allowed: np.ndarray | None, barred: np.ndarray | None
    ) -> "TopKRecommender":
        """A copy that offers only the `allowed` item codes and no `barred` one; -1 is ignored."""
        if allowed is None and (barred is None or not (barred >= 0).any()):
            return self
        item_count = len(self.item_order.places)
        offered = np.full(item_count + 1, allowed is None)  # The last entry absorbs code -1.
        if allowed is not None:
            offered[allowed] = True
        if barred is not None:
            offered[barred] = False
        item_order = ItemOrder.of(self.item_order.order[offered[self.item_order.order]], item_count)
        return replace(self, item_order=item_order, exact_lists=None)

    def is_exact(self, k: int) -> bool:
        """Whether lists of this length are the stored ones, which meet the outcome target."""
        return (
            self.correction is not None
            and self.exact_lists is not None
            and k == self.correction.offsets.target.k
        )

    def lists(self, rows: np.ndarray, k: int) -> TopLists:
        """The top k of each user in `rows`, on this thread; [rows, min(k, items on offer)]."""
        known = rows >= 0
        if known.all():
            return self._known_lists(rows, k)
        items = np.tile(self._popular(k), (len(rows), 1))
        scores = self.audience_shares[items] * (items >= 0)
        if known.any():
            items[known], scores[known] = self._known_lists(rows[known], k)
        return TopLists(items, scores)

    def blocks(self, rows: np.ndarray, k: int, workers: Workers) -> Iterator[TopLists]:
        """`lists` in parallel, yielded in order a block at a time. No rows give one empty block."""
        tasks = [(rows[start:stop], k) for start, stop in spans(len(rows) or 1, _USERS_PER_BLOCK)]
        # Counting the cores takes longer than making one list.
        n_jobs = workers.n_jobs if len(tasks) > 1 else 1
        return run_blocks(
            _list_block, self, tasks, n_jobs=n_jobs, client=workers.client, progress="Recommending"
        )

    def for_users(self, rows: np.ndarray, k: int, workers: Workers) -> TopLists:
        """`lists` in parallel, as one result."""
        return TopLists.joined(self.blocks(rows, k, workers))

    def for_all_users(self, k: int, workers: Workers) -> TopLists:
        """The top k of every user."""
        return self.for_users(np.arange(len(self.seen.starts) - 1), k, workers)

    def pool_of(self, row: int, k: int) -> CandidatePool:
        """One user's candidates for a list of k, before any offsets. It needs a correction.

        Live recommending chooses among them by its running totals.
        """
        assert self.correction is not None
        rows = np.array([row])
        if row != UNKNOWN_USER:
            return self._pool(self.correction, rows, k)
        plain = replace(self, correction=None, exact_lists=None)
        pool = self._scaled(plain.lists(rows, max(k, self.correction.pool)), k)
        if not self._evens_popular:
            return pool
        items = self._usual_leaders if k == self._target.k else self._leaders(k)
        return pool.plus(Pairs(np.zeros(len(items), int), items, self.audience_shares[items]))

    def fills(self, items: np.ndarray, k: int) -> bool:
        """Whether these distinct item codes are enough for a list of k, under any cap."""
        if self.quotas is None:
            return len(items) >= k
        owners, counts = np.unique(self.quotas.owners[items], return_counts=True)
        caps = np.append(np.diff(self.quotas.starts), k)  # The last is for items with no owner.
        return bool(np.minimum(counts, caps[owners]).sum() >= k)

    def eligible(self, rows: np.ndarray) -> np.ndarray | None:
        """How many items of each group each user could be shown, as in `Candidates.eligible`.

        Those are the items on offer that the user has not seen. None if the items have no groups.
        """
        if self.market.item_groups is None:
            return None
        columns, offered = self._offered_by_group
        starts, width = self.seen.starts, len(offered) + 1
        lists, steps = lay_out(np.where(rows >= 0, starts[rows + 1] - starts[rows], 0))
        cells = lists * width + columns[self.seen.columns[starts[rows][lists] + steps]]
        return offered - np.bincount(cells, minlength=len(rows) * width).reshape(-1, width)[:, :-1]

    def even_lists(self, rows: np.ndarray, k: int, target: Target) -> TopLists:
        """For each of these users, the most popular unseen items that keep the `target`."""
        lists, order = TopLists.empty(len(rows), self._width(k)), self.item_order.order
        by_history: dict[bytes, np.ndarray] = {}
        for place, row in enumerate(rows):
            seen = self.seen.columns[self.seen.starts[row] : self.seen.starts[row + 1]]
            if (items := by_history.get(seen.tobytes())) is None:
                unseen = PopularItems(order[~np.isin(order, seen)], self.market, target)
                items = by_history[seen.tobytes()] = unseen.even_list(k)
            lists.items[place, : len(items)] = items
        return lists

    @cached_property
    def _offered_by_group(self) -> tuple[np.ndarray, np.ndarray]:
        """Each item's column in `eligible`, or one past the last, and the items in each column."""
        groups = self.market.item_groups
        assert groups is not None
        width = len(groups.names) + 1
        columns = np.where(self.item_order.places >= 0, groups.codes + 1, width).astype(np.int32)
        columns[closed_items(self.market)] = width
        return columns, np.bincount(columns, minlength=width + 1)[:-1]

    @property
    def _target(self) -> Target:
        assert self.correction is not None
        return self.correction.offsets.target

    @cached_property
    def _evens_popular(self) -> bool:
        """Whether a list of popular items has a target on groups of items to keep."""
        return self.correction is not None and bounds_item_groups(self._target)

    @cached_property
    def _usual_popular(self) -> np.ndarray:
        return self._even_popular(self._target.k)

    @cached_property
    def _usual_leaders(self) -> np.ndarray:
        return self._leaders(self._target.k)

    def _leaders(self, k: int) -> np.ndarray:
        return PopularItems(self.item_order.order, self.market, self._target).leaders(k)

    def _even_popular(self, k: int) -> np.ndarray:
        items = PopularItems(self.item_order.order, self.market, self._target).even_list(k)
        return np.pad(items, (0, self._width(k) - len(items)), constant_values=-1)

    def _popular(self, k: int) -> np.ndarray:
        """The item codes of an unknown user's list, under any target."""
        if self._evens_popular:
            return self._usual_popular if k == self._target.k else self._even_popular(k)
        if self.correction is None and self.quotas is None:
            return self.item_order.order[:k].astype(np.int32)
        shares, scale = self.audience_shares, 1.0
        if self.correction is not None and not self.correction.is_relative:
            # Offsets are in units of the known users' scores, so popularity is scaled to those.
            length = min(self.correction.offsets.target.k, len(shares))
            scale = self.correction.mean_score / np.partition(shares, -length)[-length:].mean() or 1
        # One user, whose only neighbour's row holds every item's popularity.
        stranger = self.for_newcomers(
            SparseRows.stacked([(np.zeros(1), np.full(1, scale))]), _NO_HISTORY, None
        )
        stranger = replace(stranger, right=SparseRows.stacked([(np.arange(len(shares)), shares)]))
        return stranger._known_lists(np.zeros(1, np.int64), k).items[0]

    def _known_lists(self, rows: np.ndarray, k: int) -> TopLists:
        """The stored lists if they apply, else the top scores, re-ranked by any offsets."""
        width = self._width(k)
        if self.exact_lists is not None and self.is_exact(k):
            stored = self.exact_lists
            return TopLists(stored.items[rows, :width], stored.scores[rows, :width])
        if self.correction is None:
            return self._best(rows, k)
        pool = self._pool(self.correction, rows, k)
        if not len(pool.items):
            return pool.best.head(k)
        candidates = pool.as_candidates(self.market, rows)
        chosen, ranks = self.correction.offsets.apply(candidates, k=width)
        lists = pool.choose(chosen, ranks, width)
        if self._evens_popular and len(unscored := np.flatnonzero(pool.best.scores[:, 0] <= 0)):
            even = self.even_lists(rows[unscored], k, self._target)
            limit = self.correction.offsets.change_limit_at(width)
            keeps = even.keeps_limit(pool.best.head(k).take(unscored), limit)
            lists.items[unscored[keeps]], lists.scores[unscored[keeps]] = even.take(keeps)
        return lists

    def _pool(self, correction: Correction, rows: np.ndarray, k: int) -> CandidatePool:
        """These users' best items, widened if the fit's pools could be."""
        best = self._best(rows, max(k, correction.pool))
        if self.quotas is not None and correction.is_relative and correction.offsets.tables:
            # As in the fit, a list's scale and its changes go by its top k without the cap.
            best = TopLists(*top_k(*self.product, rows, self._width(k))).followed_by(best)
        pool = self._scaled(best, k)
        if correction.lifted is None or not len(pool.items):
            return pool
        if (ratios := item_ratios(self._target)) and self.quotas is None:
            pool = pool.plus(self._best_of_each_group(rows, self._width(k)))
            if len(ratios) == len(self._target.constraints):
                return pool
        width = self._width(k)
        return pool.plus(
            correction.boosted_pairs(self.product, self.market, rows, pool.totals, width)
        )

    def _scaled(self, best: TopLists, k: int) -> CandidatePool:
        """A pool for lists of k, on the scale that the offsets were fitted to."""
        assert self.correction is not None
        pool = CandidatePool.of(best)
        if not self.correction.is_relative:
            return pool
        scale = RelativeScale.of(best, k, self.audience_shares)
        # The mean of the top k is as in the fit, so the offsets take about as large a part of it.
        width = max(best.items.shape[1], 1)
        totals = scale.totals * (min(self._target.k, width) / min(k, width))
        return pool._replace(scale=scale._replace(totals=totals))

    def _best_of_each_group(self, rows: np.ndarray, k: int) -> Pairs:
        """The candidates that a fit adds for a ratio, without which its offsets fall short."""
        columns, offered = self._offered_by_group
        # The first quota is for items of no group, and the last for those that are not on offer.
        depths = np.concatenate([[1], group_depths(offered[1:], k), [1]])
        width = self._width(int(depths.sum()))
        best = top_k_within(self.product, rows, width, Quotas.of(columns, depths))
        return CandidatePool.of(TopLists(*best)).pairs

    def _best(self, rows: np.ndarray, k: int) -> TopLists:
        """The top k by score alone, within any cap on providers."""
        if self.quotas is None:
            items, scores = top_k(*self.product, rows, self._width(k))
        else:
            items, scores = top_k_within(self.product, rows, self._width(k), self.quotas)
        return TopLists(items, scores)

    def _width(self, k: int) -> int:
        return min(k, len(self.item_order.order))


def _list_block(recommender: TopKRecommender, task: tuple[np.ndarray, int]) -> TopLists:
    rows, k = task
    return recommender.lists(rows, k)
