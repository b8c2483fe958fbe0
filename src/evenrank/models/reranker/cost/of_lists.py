"""What each list gave up: the rows that changed, and the score beside a random choice's."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.fairness.target import Target
from evenrank.models.reranker.cost.figures import Totals
from evenrank.models.reranker.cost.pinned import above_lowest
from evenrank.models.reranker.slots import Slots, gather, slot_weights
from evenrank.models.reranker.tallies import Chosen

# A gap under this share of the mean gap is rounding, or noise that splits ties.
_NO_GAP = 1e-7


class PlainTop(NamedTuple):
    """What a fix is measured against: each list's top k by score, with no cap.

    Masked and sold-out rows take no part, and nor do those that widening added.

    Attributes:
        pool: The rows that take part, list after list.
        sizes: [lists], their number.
        slots: The slots of the top k.
        rows: The row in each.
        values: [candidates], each score in the `pool` less the lowest of its list, or else 0.
    """

    pool: np.ndarray
    sizes: np.ndarray
    slots: Slots
    rows: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, lists: Candidates, target: Target, seed: int) -> Self:
        pool, scores, draws, sizes = gather(lists, seed, target)
        if lists.is_added is not None:
            is_own = ~lists.is_added[pool]
            pool, scores, draws = pool[is_own], scores[is_own], draws[is_own]
            sizes = np.bincount(lists.queries[pool], minlength=lists.n_queries)
        slots, values = Slots(sizes, target.k, None), np.zeros(len(lists))
        values[pool] = above_lowest(scores, sizes, target.k)
        return cls(pool, sizes, slots, pool[slots.fill(scores, draws)], values)

    def values_beside(self, lists: Candidates, chosen: np.ndarray) -> np.ndarray:
        """As `values`, of the `pool` together with any `chosen` rows that widening added."""
        if lists.is_added is None or not (is_added := lists.is_added[chosen]).any():
            return self.values
        rows = np.append(self.pool, chosen[is_added])
        rows = rows[np.argsort(lists.queries[rows], kind="stable")]
        scores = lists.order if lists.fine_scores is None else lists.fine_scores
        sizes, values = np.bincount(lists.queries[rows]), np.zeros(len(lists))
        values[rows] = above_lowest(scores[rows].astype(float), sizes, self.slots.lengths.max())
        return values

    def top_scores(self, lists: Candidates) -> np.ndarray:
        """[lists], each one's best score that is not pinned, or inf for an empty list."""
        values, tops = self.values[self.rows], np.full(lists.n_queries, np.inf)
        # A pinned row has the value of the best one that is not.
        best = self.rows[values == values[np.arange(len(values)) - self.slots.ranks + 1]]
        np.minimum.at(tops, lists.queries[best], lists.order[best])
        return tops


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
        values = plain.values_beside(lists, rows)

        def by_list(of_rows: np.ndarray, amounts: np.ndarray | None = None) -> np.ndarray:
            return np.bincount(lists.queries[of_rows], amounts, lists.n_queries)

        insiders, weights = plain.rows, slot_weights(plain.slots.ranks, target)
        best = by_list(insiders, weights * values[insiders])
        mean = by_list(plain.pool, values[plain.pool]) / np.maximum(plain.sizes, 1)
        gap = best - by_list(insiders, weights) * mean
        if not target.by_position:
            gap[plain.sizes <= target.k] = 0
        kept, unknown = by_list(insiders[is_chosen[insiders]]), np.full(lists.n_queries, np.nan)
        return cls(
            slots=plain.slots.lengths,
            kept=kept,
            changed=by_list(rows) - kept,
            given_up=best - by_list(rows, slot_weights(ranks, target) * values[rows]),
            gap=gap * (gap > _NO_GAP * gap.sum() / max(lists.n_queries, 1)),
            top_score=plain.top_scores(lists),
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

    def totals(self, among: np.ndarray | slice = slice(None)) -> Totals:
        """The cost to all the lists, or to those that `among` picks."""
        some = ListCosts(*(array[among] for array in self))
        gap = some.gap.sum()
        weights = some.ndcg_weights * (some.is_filled & ~np.isnan(some.ndcg_before))
        return Totals(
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
