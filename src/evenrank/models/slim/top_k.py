"""Top-k lists from a trained recommender, as arrays of codes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evenrank.data.groups import Groups
from evenrank.data.marketplace import Marketplace
from evenrank.kernels.offers import Quotas, top_k_within
from evenrank.kernels.topk import ItemOrder, Product, SparseRows, top_k
from evenrank.models.slim.candidate_pool import CandidatePool
from evenrank.models.slim.correction import Correction, closed_items
from evenrank.models.slim.fitted import FittedSlim
from evenrank.models.slim.toplists import TopLists
from evenrank.runtime.blocks import run_blocks, spans

UNKNOWN_USER = -1
_USERS_PER_BLOCK = 512
_NO_HISTORY = SparseRows.stacked([(np.zeros(0), np.zeros(0))])


@dataclass(frozen=True)
class TopKRecommender:
    """All that is needed to make lists, and so what a worker is sent.

    A user is a row of `left`, `seen` and the `market`'s users. The row UNKNOWN_USER gets the most
    popular items, scored by the share of users who liked them. `quotas` cap every list, and a
    `correction` moves every one.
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
        """For the users that the model was trained on. It must be in the correction's market."""
        scoring = fitted.left, fitted.right, fitted.seen, fitted.item_order
        plain = cls(*scoring, fitted.problem.audience_shares, fitted.problem.market)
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
        return self.left, self.right, self.seen, self.item_order

    def for_newcomers(
        self, left: SparseRows, seen: SparseRows, groups: Groups | None, user: int = UNKNOWN_USER
    ) -> "TopKRecommender":
        """They are in no segment, unless they are one `user` whom the model knows."""
        segments = self.market.segments if user != UNKNOWN_USER else None
        segments = segments and segments.take(np.array([user]))
        if groups and self.market.user_groups:
            groups = groups.recode(self.market.user_groups.names)
        market = replace(self.market, user_groups=groups, segments=segments)
        return replace(self, left=left, seen=seen, market=market, exact_lists=None)

    def without_scores(self) -> "TopKRecommender":
        """Nothing scores, so each user gets the most popular items that they have not seen."""
        return replace(self, left=self.left._replace(starts=np.zeros_like(self.left.starts)))

    def restricted(
        self, allowed: np.ndarray | None, barred: np.ndarray | None
    ) -> "TopKRecommender":
        """Offer only the `allowed` item codes, and none of the `barred`; -1 is ignored."""
        if allowed is None and (barred is None or not (barred >= 0).any()):
            return self
        item_count = len(self.item_order.places)
        offered = np.full(item_count + 1, allowed is None)
        if allowed is not None:
            offered[allowed] = True
        if barred is not None:
            offered[barred] = False
        item_order = ItemOrder.of(self.item_order.order[offered[self.item_order.order]], item_count)
        return replace(self, item_order=item_order, exact_lists=None)

    def is_exact(self, k: int) -> bool:
        """Whether lists of this length are the very ones that were fitted to an outcome target."""
        return (
            self.correction is not None
            and self.exact_lists is not None
            and k == self.correction.offsets.target.k
        )

    def lists(self, rows: np.ndarray, k: int) -> TopLists:
        """The top k of each of `rows`."""
        known = rows >= 0
        if known.all():
            return self._known_lists(rows, k)
        items = np.tile(self._popular(k), (len(rows), 1))
        scores = self.audience_shares[items] * (items >= 0)
        if known.any():
            items[known], scores[known] = self._known_lists(rows[known], k)
        return TopLists(items, scores)

    def _popular(self, k: int) -> np.ndarray:
        """Offsets are in units of the known users' scores, so popularity is brought to those."""
        if self.correction is None and self.quotas is None:
            return self.item_order.order[:k].astype(np.int32)
        shares, scale = self.audience_shares, 1.0
        if self.correction is not None:
            length = min(self.correction.offsets.target.k, len(shares))
            scale = self.correction.mean_score / np.partition(shares, -length)[-length:].mean() or 1
        stranger = self.for_newcomers(
            SparseRows.stacked([(np.zeros(1), np.full(1, scale))]), _NO_HISTORY, None
        )
        stranger = replace(stranger, right=SparseRows.stacked([(np.arange(len(shares)), shares)]))
        return stranger._known_lists(np.zeros(1, np.int64), k).items[0]

    def _known_lists(self, rows: np.ndarray, k: int) -> TopLists:
        width, correction = min(k, len(self.item_order.order)), self.correction
        if self.exact_lists is not None and self.is_exact(k):
            return TopLists(*(own[rows, :width] for own in self.exact_lists))
        if correction is None:
            return self._best(rows, k)
        offers = CandidatePool.of(self._best(rows, max(k, correction.pool)))
        if not len(offers.items):
            return offers.best.head(k)
        if correction.lifted is not None:
            offers = offers.plus(*correction.favoured(self.product, self.market, rows, width))
        candidates = offers.as_candidates(self.market, rows)
        return offers.choose(*correction.offsets.apply(candidates, k=width), k)

    def _best(self, rows: np.ndarray, k: int) -> TopLists:
        width = min(k, len(self.item_order.order))
        if self.quotas is None:
            return TopLists(*top_k(*self.product, rows, width))
        return TopLists(*top_k_within(self.product, rows, width, self.quotas))

    def blocks(
        self, rows: np.ndarray, k: int, *, n_jobs: int | None, client: Any
    ) -> Iterator[TopLists]:
        """The lists of `rows`, a block at a time. No rows still give one, empty, block."""
        tasks = [(rows[slice(*span)], k) for span in spans(max(len(rows), 1), _USERS_PER_BLOCK)]
        n_jobs = n_jobs if len(tasks) > 1 else 1  # Counting the cores takes longer than one list.
        return run_blocks(
            _list_block, self, tasks, n_jobs=n_jobs, client=client, progress="Recommending"
        )

    def everyone(self, k: int, *, n_jobs: int | None, client: Any) -> TopLists:
        """The lists of all users at once."""
        return self.of_users(np.arange(len(self.seen.starts) - 1), k, n_jobs=n_jobs, client=client)

    def of_users(self, rows: np.ndarray, k: int, *, n_jobs: int | None, client: Any) -> TopLists:
        """The lists of `rows` at once."""
        return TopLists.joined(self.blocks(rows, k, n_jobs=n_jobs, client=client))


def _list_block(lister: TopKRecommender, task: tuple[np.ndarray, int]) -> TopLists:
    return lister.lists(*task)
