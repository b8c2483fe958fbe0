"""Scores as one sparse product, with recency as one more term of it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from evenrank.data.interactions import Interactions
from evenrank.data.parsing.times import DAY
from evenrank.errors import InputError, note, option

_FEW_RECENT = 30
_NEGLIGIBLE_SHARE = 1e-12  # Products of smaller ones underflow, which is slow.


def recent_counts(data: Interactions, min_rating: float | None, half_life: float) -> np.ndarray:
    """Each item's likings, of which one that is `half_life` days older than the last counts ½."""
    if data.dates is None:
        raise InputError(f"{option('half_life')} needs a table with the time of each interaction")
    liked = data.liked(min_rating)
    dates = data.dates[liked]
    weights = 0.5 ** ((dates.max() - dates) / DAY / half_life)
    if weights.sum() < min(_FEW_RECENT, len(dates) / 2):
        last = np.datetime64(int(dates.max()), "s")
        note(
            f"at a half-life of {half_life:g} days, what is popular rests on the weight of "
            f"{weights.sum():.0f} interactions; the last is of {last}"
        )
    return np.bincount(data.item_codes[liked], weights, len(data.items)).astype(np.float32)


@dataclass(frozen=True)
class Scoring:
    """A user's scores are their row of `left` times `right`, which has a row for each neighbour.

    With recency, each item is scaled by its `freshness`, and a last row has the items' shares of
    the `trend`. A user weighs that by the total of their other scores, from each row's `totals`.
    """

    right: sparse.csr_matrix
    freshness: np.ndarray | None = None
    trend: np.ndarray | None = None
    totals: np.ndarray | None = None

    @classmethod
    def of(
        cls, rows: sparse.csr_matrix, counts: np.ndarray, recent: np.ndarray | None
    ) -> "Scoring":
        """`rows` is neighbours by items. The items have `counts` likings, weighing `recent`."""
        if recent is None:
            return cls(rows)
        total = recent.sum(dtype=float)
        freshness = np.sqrt((recent + total / counts.sum()) / (counts + 1))
        trend = np.where(recent > _NEGLIGIBLE_SHARE * total, recent / total, 0)
        values = (rows.data * freshness[rows.indices]).astype(np.float32)
        scaled = sparse.csr_matrix((values, rows.indices, rows.indptr), rows.shape)
        right = sparse.vstack([scaled, sparse.csr_matrix(trend[None])], "csr", np.float32)
        return cls(right, freshness, trend, scaled @ np.ones(len(counts)))

    def left(self, links: sparse.csr_matrix) -> sparse.csr_matrix:
        """For users with these weights on the neighbours' rows."""
        if self.totals is None:
            return links
        totals = sparse.csr_matrix((links @ self.totals)[:, None])
        return sparse.hstack([links, totals], "csr", np.float32)

    def left_row(self, neighbors: np.ndarray, links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One row of `left`, as its columns and values, without the cost of a matrix."""
        if self.totals is None:
            return neighbors, links
        total = links @ self.totals[neighbors]
        return np.append(neighbors, len(self.totals)), np.append(links, total)
