"""Top-k lists from a trained recommender, as arrays of codes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evenrank.data.groups import Groups
from evenrank.kernels.topk import ItemOrder, SparseRows, top_k
from evenrank.models.slim.correction import Correction
from evenrank.models.slim.fitted import FittedSlim
from evenrank.models.slim.toplists import TopLists
from evenrank.runtime.blocks import run_blocks, spans

UNKNOWN_USER = -1
_USERS_PER_BLOCK = 512


@dataclass(frozen=True)
class Lister:
    """All that is needed to make lists, and so what a worker is sent.

    A user is a row of `left`, `seen` and `user_groups`. The row UNKNOWN_USER gets the most
    popular items, scored by the share of users who liked them.
    """

    left: SparseRows
    right: SparseRows
    seen: SparseRows
    item_order: ItemOrder
    audience_shares: np.ndarray
    user_groups: Groups | None
    item_groups: Groups | None
    correction: Correction | None
    exact_lists: TopLists | None

    @classmethod
    def of(cls, fitted: FittedSlim, correction: Correction | None = None) -> "Lister":
        """For the users that the model was trained on."""
        problem = fitted.problem
        return cls(
            fitted.left,
            fitted.right,
            fitted.seen,
            fitted.item_order,
            problem.audience_shares,
            problem.user_groups,
            problem.item_groups,
            correction,
            None if correction is None else correction.lists,
        )

    def for_newcomers(self, left: SparseRows, seen: SparseRows, groups: Groups | None) -> "Lister":
        return replace(self, left=left, seen=seen, user_groups=groups, exact_lists=None)

    def without_scores(self) -> "Lister":
        """Nothing scores, so each user gets the most popular items that they have not seen."""
        return replace(self, left=self.left._replace(starts=np.zeros_like(self.left.starts)))

    def restricted(self, allowed: np.ndarray | None, barred: np.ndarray | None) -> "Lister":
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
        width = min(k, len(self.item_order.order))
        known = rows >= 0
        if known.all():
            return self._known_lists(rows, k)
        popular = self.item_order.order[:width].astype(np.int32)
        items = np.tile(popular, (len(rows), 1))
        scores = self.audience_shares[items]
        if known.any():
            items[known], scores[known] = self._known_lists(rows[known], k)
        return TopLists(items, scores)

    def _known_lists(self, rows: np.ndarray, k: int) -> TopLists:
        if self.exact_lists is not None and self.is_exact(k):
            return TopLists(self.exact_lists.items[rows], self.exact_lists.scores[rows])
        correction = self.correction
        width = min(
            k if correction is None else max(k, correction.pool), len(self.item_order.order)
        )
        best = TopLists(*top_k(self.left, self.right, self.seen, self.item_order, rows, width))
        if correction is None or not (best.items >= 0).any():
            return best.head(k)
        candidates = best.as_candidates(
            rows, self.user_groups, self.item_groups, correction.categories
        )
        return best.choose(*correction.offsets.apply(candidates, k=min(k, width)), k)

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
        rows = np.arange(len(self.seen.starts) - 1)
        return TopLists.joined(self.blocks(rows, k, n_jobs=n_jobs, client=client))


def _list_block(lister: Lister, task: tuple[np.ndarray, int]) -> TopLists:
    return lister.lists(*task)
