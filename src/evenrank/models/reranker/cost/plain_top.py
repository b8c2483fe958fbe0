"""`PlainTop`: the lists that a fix is measured against, with scores that can be averaged."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.fairness.target import Target
from evenrank.kernels.rerank import descend_by_gaps
from evenrank.models.reranker.cost.pins import drop_leaps, unpinned
from evenrank.models.reranker.slots import Slots, gather


class PlainTop(NamedTuple):
    """Each list's top k by score, with no cap.

    Masked and sold-out rows take no part, and nor do those that widening added. A row's *value*
    is its score less the lowest of its list. One that is pinned by a score such as ±1e9 has the
    value of the nearest that is not.

    Attributes:
        pool: The rows that take part, by list and then by score.
        sizes: [lists], their number.
        slots: The slots of the top k.
        rows: The row in each.
        values: [candidates], which is 0 for a row that takes no part.
        mean_values: [lists].
        leaders: [lists], the best row that is not pinned. For an empty list, row 0.
    """

    pool: np.ndarray
    sizes: np.ndarray
    slots: Slots
    rows: np.ndarray
    values: np.ndarray
    mean_values: np.ndarray
    leaders: np.ndarray

    @classmethod
    def of(
        cls, lists: Candidates, target: Target, seed: int, by_score: np.ndarray | None = None
    ) -> Self:
        """`by_score` has the rows on offer by list and then by score, if a fit has sorted them."""
        if by_score is None:
            order, scores, draws, sizes = gather(lists, seed, target)
            by_score = order[Slots(sizes, len(order), None).fill(scores, draws)]
        pool = by_score if lists.is_added is None else by_score[~lists.is_added[by_score]]
        queries = lists.queries if len(pool) == len(lists) else lists.queries[pool]
        sizes = np.bincount(queries, minlength=lists.n_queries)
        slots, is_filled = Slots(sizes, target.k, None), sizes > 0
        firsts = np.repeat(slots.row_starts[:-1], slots.lengths)
        top = firsts + slots.ranks - 1
        in_order = _values(_scores(lists).take(pool).astype(float, copy=False), slots)
        values, totals = np.zeros(len(lists)), np.zeros(lists.n_queries)
        values[pool] = in_order
        totals[is_filled] = np.add.reduceat(in_order, slots.row_starts[:-1][is_filled])
        # Rows that are pinned to the top have the value of the first that is not.
        n_best = np.add.reduceat(in_order[top] == in_order[firsts], slots.starts[:-1][is_filled])
        leaders = np.zeros(lists.n_queries, int)
        leaders[is_filled] = pool[slots.row_starts[:-1][is_filled] + n_best - 1]
        return cls(pool, sizes, slots, pool[top], values, totals / np.maximum(sizes, 1), leaders)

    def values_of(self, lists: Candidates, rows: np.ndarray, k: int) -> np.ndarray:
        """The values of some chosen `rows`, of which widening may have added some."""
        if lists.is_added is None:
            return self.values[rows]
        scores, queries = _scores(lists), lists.queries[rows]
        leaders, sizes = self.leaders[queries], self.sizes[queries]
        added = (self.values[leaders] + scores[rows] - scores[leaders]) * (sizes > 0)
        added = unpinned(added, self.values[leaders], self.values.max(initial=0))
        # To fill an empty slot is no loss.
        added = np.where(sizes < k, np.maximum(added, 0), added)
        return np.where(lists.is_added[rows], added, self.values[rows])

    def with_added_below(self, lists: Candidates) -> Candidates:
        """The `lists` for a solver that takes an added row only for its target's sake."""
        if lists.is_added is None:
            return lists
        scores, cuts = _scores(lists), np.full(lists.n_queries, np.inf)
        np.minimum.at(cuts, lists.queries[self.rows], scores[self.rows])
        below = np.minimum(scores, np.nextafter(cuts, -np.inf)[lists.queries])
        return replace(lists, fine_scores=np.where(lists.is_added, below, scores))


def _scores(lists: Candidates) -> np.ndarray:
    return lists.order if lists.fine_scores is None else lists.fine_scores


def _values(scores: np.ndarray, slots: Slots) -> np.ndarray:
    """For `scores` that fall within each list of the `slots`."""
    sizes = np.diff(slots.row_starts)
    starts, sizes = slots.row_starts[:-1][sizes > 0], sizes[sizes > 0]
    steps = np.zeros(len(scores))
    np.subtract(scores[:-1], scores[1:], out=steps[1:])
    steps[starts] = 0
    if drop_leaps(steps, starts):
        descend_by_gaps(slots.row_starts, steps)
        scores = steps
    return scores - np.repeat(scores[starts + sizes - 1], sizes)
