"""A user's scores as one sparse product, with recency folded in as one more term.

Without recency, scores are `links @ rows`. On the user side, `links` are a user's weights on other
users and `rows` are those users' likings. On the item side, `links` are the user's own likings and
`rows` are the transposed item weights.

With a half-life, a user's score s for an item becomes

    freshness[item] × s + trend[item] × (the sum of the user's freshness-scaled scores)

The second term is one more column of `links` and one more row of `rows`, so the top-k kernels need
not know about recency.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from evenrank.data.interactions import Interactions
from evenrank.data.parsing.zones import DAY
from evenrank.errors import InputError, note, option, plural

_FEW_RECENT = 30
# Likings are strays after a pause of so many half-lives that is so many times any usual one.
_STRAY_HALF_LIVES, _STRAY_PAUSES = 3, 5
_NEGLIGIBLE_SHARE = 1e-12  # Products of smaller ones underflow, which is slow.


def recent_counts(data: Interactions, min_rating: float | None, half_life: float) -> np.ndarray:
    """Each item's number of likings with exponential decay; float32[items].

    A liking that is `half_life` days older than the log's last one counts ½. Warns if the decayed
    total is so small that popularity rests on a handful of interactions.
    """
    if data.dates is None:
        raise InputError(f"{option('half_life')} needs a table with the time of each interaction")
    liked = data.liked(min_rating)
    dates = _without_strays(data.dates[liked], half_life)
    weights = 0.5 ** ((dates.max() - dates) / DAY / half_life)
    if weights.sum() < min(_FEW_RECENT, len(dates) / 2):
        last = np.datetime64(int(dates.max()), "s")
        note(
            f"at a half-life of {half_life:g} days, what is popular rests on the weight of "
            f"{weights.sum():.0f} interactions; the last is of {last}"
        )
    return np.bincount(data.item_codes[liked], weights, len(data.items)).astype(np.float32)


def _without_strays(dates: np.ndarray, half_life: float) -> np.ndarray:
    """The dates, with a few that lie long after all others moved back to the last of those.

    One mistyped year would otherwise set the clock, and leave every other liking with no weight.
    """
    stated = dates[np.isfinite(dates)]
    middle = len(stated) // 2
    if middle < 2:
        return dates
    later_half = np.sort(np.partition(stated, middle)[middle:])
    few = max(1, min(len(stated) // 20, max(_FEW_RECENT, len(stated) // 100)))
    pauses = np.diff(later_half)
    longest_before = np.append(0, np.maximum.accumulate(pauses)[:-1])
    is_long = pauses > np.maximum(
        _STRAY_HALF_LIVES * half_life * DAY, _STRAY_PAUSES * longest_before
    )
    is_long[:-few] = False
    if not is_long.any():
        return dates
    last = later_half[is_long.argmax()]
    days = [np.datetime64(int(time // DAY), "D") for time in (last, later_half[-1])]
    note(
        f"the log ends on {days[0]} but for {plural(int((dates > last).sum()), 'interaction')}, "
        f"up to {days[1]}; the half-life counts back from {days[0]}"
    )
    return np.minimum(dates, last)


@dataclass(frozen=True)
class Scoring:
    """The right factor of the score product, and the means to build the left one.

    Attributes:
        right: [neighbours, items]. With recency its columns are scaled by `freshness`, and
            `trend` is one more row. The other attributes are None without recency.
        freshness: float[items], the square root of the smoothed ratio of decayed to all likings.
        trend: float[items], each item's share of all decayed likings.
        totals: float[neighbours], the sum of each scaled row.
    """

    right: sparse.csr_matrix
    freshness: np.ndarray | None = None
    trend: np.ndarray | None = None
    totals: np.ndarray | None = None

    @classmethod
    def of(
        cls, rows: sparse.csr_matrix, counts: np.ndarray, recent: np.ndarray | None
    ) -> "Scoring":
        """From `rows` [neighbours, items], each item's likings, and any `recent_counts`."""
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
        """The left factor: `links` [users, neighbours], and with recency each user's total."""
        if self.totals is None:
            return links
        totals = sparse.csr_matrix((links @ self.totals)[:, None])
        return sparse.hstack([links, totals], "csr", np.float32)

    def left_row(self, neighbors: np.ndarray, links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One row of `left`, as its columns and values, without the cost of building a matrix."""
        if self.totals is None:
            return neighbors, links
        total = links @ self.totals[neighbors]
        return np.append(neighbors, len(self.totals)), np.append(links, total)
