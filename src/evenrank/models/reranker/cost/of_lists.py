"""What each list gave up: the rows that changed, and the score beside a random choice's."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.fairness.target import Target
from evenrank.models.reranker.cost.figures import CostTotals
from evenrank.models.reranker.cost.plain_top import PlainTop
from evenrank.models.reranker.slots import slot_weights
from evenrank.models.reranker.tallies import Chosen

# A gap under this share of the median gap is rounding, or noise that splits ties.
_NO_GAP = 1e-7


class ListCosts(NamedTuple):
    """Arrays with an entry for each list.

    Attributes:
        slots: The length of its plain top k, with no cap.
        kept: How many of those rows are still chosen.
        changed: The chosen rows that are not among them.
        given_up: The score of the plain top k less that of the chosen rows. An empty slot counts
            as the list's lowest score.
        gap: The score of the plain top k, less the mean over all choices of as many rows.
        top_score: Its best score that is not pinned.
        ndcg_before, ndcg_after: NaN where there is none.
        ndcg_weights: What those count for in a mean.
    """

    slots: np.ndarray
    kept: np.ndarray
    changed: np.ndarray
    given_up: np.ndarray
    gap: np.ndarray
    top_score: np.ndarray
    ndcg_before: np.ndarray
    ndcg_after: np.ndarray
    ndcg_weights: np.ndarray

    @classmethod
    def of(cls, lists: Candidates, plain: PlainTop, chosen: Chosen, target: Target) -> Self:
        """Measure the `chosen` rows. Scores are weighted by position if the target is."""
        (rows, ranks), is_chosen = chosen, np.zeros(len(lists), bool)
        is_chosen[rows] = True
        values = plain.values_of(lists, rows, target.k)

        def by_list(of_rows: np.ndarray, amounts: np.ndarray | None = None) -> np.ndarray:
            return np.bincount(lists.queries[of_rows], amounts, lists.n_queries)

        insiders, weights = plain.rows, slot_weights(plain.slots.ranks, target)
        best = by_list(insiders, weights * plain.values[insiders])
        gap = best - by_list(insiders, weights) * plain.mean_values
        if not target.by_position:
            gap[plain.sizes <= target.k] = 0
        if (gap > 0).any():
            gap[gap < _NO_GAP * np.median(gap[gap > 0])] = 0
        kept, unknown = by_list(insiders[is_chosen[insiders]]), np.full(lists.n_queries, np.nan)
        return cls(
            slots=plain.slots.lengths,
            kept=kept,
            changed=by_list(rows) - kept,
            given_up=best - by_list(rows, slot_weights(ranks, target) * values),
            gap=gap,
            top_score=lists.order[plain.leaders],
            ndcg_before=unknown,
            ndcg_after=unknown,
            ndcg_weights=np.ones(lists.n_queries),
        )

    @classmethod
    def joined(cls, parts: Sequence["ListCosts"]) -> Self:
        """The lists of one part after another."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def is_filled(self) -> np.ndarray:
        """bool[lists], whether each has a row before or after."""
        return (self.slots + self.changed) > 0

    def totals(self, among: np.ndarray | slice = slice(None)) -> CostTotals:
        """The cost to all the lists, or to those that `among` picks."""
        some = ListCosts(*(array[among] for array in self))
        gap = some.gap.sum()
        weights = some.ndcg_weights * (some.is_filled & ~np.isnan(some.ndcg_before))
        return CostTotals(
            lists=int(np.count_nonzero(some.is_filled)),
            slots=int(some.slots.sum()),
            rows_changed=int(some.changed.sum()),
            most_changed=int(some.changed.max(initial=0)),
            slots_emptied=int(np.maximum(some.slots - some.kept - some.changed, 0).sum()),
            lists_over_half=int(np.count_nonzero(2 * some.kept < some.slots)),
            loss=float(some.given_up.sum() / gap) if gap > 0 else None,
            ndcg_before=_mean(some.ndcg_before, weights),
            ndcg_after=_mean(some.ndcg_after, weights),
        )


def _mean(values: np.ndarray, weights: np.ndarray) -> float | None:
    return float(np.average(np.nan_to_num(values), weights=weights)) if weights.any() else None
