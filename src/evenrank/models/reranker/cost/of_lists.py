"""What each list gave up: the rows that changed, and the score beside a random choice's."""

from dataclasses import dataclass

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.fairness.target import Target
from evenrank.kernels.rerank import descend_by_gaps
from evenrank.models.reranker.cost.totals import Cost
from evenrank.models.reranker.slots import Slots, gather, slot_weights
from evenrank.models.reranker.tallies import Chosen

# A step between neighbouring scores leads to a pinned row if it is this large, both in typical
# ranges and in the scores' own units. By the first test alone, real scores would look pinned
# beside ties that a little noise has split.
_PINNED = 100
# In typical steps near the cut. A larger step is no part of a typical range.
_LEAP = 1_000
# A gap under this share of the mean gap is such noise, or rounding.
_NO_GAP = 1e-7


@dataclass(frozen=True, kw_only=True)
class ListCosts:
    """Arrays with an entry for each list.

    Attributes:
        slots: The length of its plain top k, with no cap.
        kept: How many of those rows are still chosen.
        changed: The chosen rows that are not among them.
        given_up: The score of the plain top k less that of the chosen rows. An empty slot counts
            as the list's lowest score.
        gap: The score of the plain top k, less the mean over all choices of as many rows.
    """

    slots: np.ndarray
    kept: np.ndarray
    changed: np.ndarray
    given_up: np.ndarray
    gap: np.ndarray

    @classmethod
    def of(cls, lists: Candidates, chosen: Chosen, target: Target, seed: int) -> "ListCosts":
        """Measure the `chosen` rows. Scores are weighted by position if the target is.

        Rows that widening added are no part of the plain top k, nor of the random one.
        """
        (rows, ranks), n_lists = chosen, lists.n_queries
        order, scores, draws, lengths = gather(lists, seed, target)
        is_chosen = np.zeros(len(lists), bool)
        is_chosen[rows] = True
        is_own = slice(None) if lists.is_added is None else ~lists.is_added[order]
        values = np.zeros(len(lists))
        if lists.is_added is None:
            values[order] = _above_lowest(scores, draws, lengths, target.k)
        else:
            counts = is_own | is_chosen[order]
            lengths = np.bincount(lists.queries[order[counts]], minlength=n_lists)
            values[order[counts]] = _above_lowest(scores[counts], draws[counts], lengths, target.k)
            order, scores, draws = order[is_own], scores[is_own], draws[is_own]
            lengths = np.bincount(lists.queries[order], minlength=n_lists)

        def by_list(of_rows: np.ndarray, amounts: np.ndarray | None = None) -> np.ndarray:
            return np.bincount(lists.queries[of_rows], amounts, n_lists)

        top = Slots(lengths, target.k, None)
        insiders, weights = order[top.fill(scores, draws)], slot_weights(top.ranks, target)
        best = by_list(insiders, weights * values[insiders])
        mean = by_list(order, values[order]) / np.maximum(lengths, 1)
        gap = best - by_list(insiders, weights) * mean
        if not target.by_position:
            gap[lengths <= target.k] = 0
        kept = by_list(insiders[is_chosen[insiders]])
        return cls(
            slots=top.lengths,
            kept=kept,
            changed=by_list(rows) - kept,
            given_up=best - by_list(rows, slot_weights(ranks, target) * values[rows]),
            gap=gap * (gap > _NO_GAP * gap.sum() / max(n_lists, 1)),
        )

    def total(self, among: np.ndarray | slice = slice(None)) -> Cost:
        """The cost to all the lists, or to those that `among` picks."""
        slots, changed, gap = self.slots[among], self.changed[among], self.gap[among].sum()
        return Cost(
            lists=int(np.count_nonzero(slots + changed)),
            slots=int(slots.sum()),
            rows_changed=int(changed.sum()),
            most_changed=int(changed.max(initial=0)),
            lists_over_half=int(np.count_nonzero(2 * self.kept[among] < slots)),
            loss=float(self.given_up[among].sum() / gap) if gap > 0 else None,
        )


def _above_lowest(scores: np.ndarray, draws: np.ndarray, lengths: np.ndarray, k: int) -> np.ndarray:
    """Each score less the lowest of its list. List l is the next `lengths[l]` rows.

    A row that is pinned by a score such as ±1e9 counts as the nearest one that is not.
    """
    sizes = lengths[lengths > 0]
    starts = np.cumsum(sizes) - sizes
    values = scores - np.repeat(np.minimum.reduceat(scores, starts), sizes)
    if values.max(initial=0) <= _PINNED:
        return values
    whole = Slots(sizes, len(scores), None)
    by_score = whole.fill(scores, draws)
    steps = -np.diff(scores[by_score], prepend=0)
    steps[starts] = 0
    near_cut = steps[(steps > 0) & (whole.ranks <= 2 * k + 1)]
    if not len(near_cut):
        return values
    ranges = np.add.reduceat(steps * (steps < _LEAP * _lower_median(near_cut)), starts)
    steps[steps > _PINNED * max(_lower_median(ranges[ranges > 0]), 1)] = 0
    descend_by_gaps(whole.row_starts, steps)
    values[by_score] = steps - np.repeat(steps[starts + sizes - 1], sizes)
    return values


def _lower_median(values: np.ndarray) -> float:
    """Never the mean of an ordinary value and a leap."""
    return float(np.quantile(values, 0.5, method="lower"))
