"""How far a table of lists shows who was passed over."""

from typing import NamedTuple

import numpy as np

from evenrank.data.candidates import Candidates

_LEAST_SHARE = 0.1


class Pool(NamedTuple):
    """A list is `contested` if some candidate has no chance of its top k, even by a tie.

    Any other list could be a top k whose losers were left out. The shares are of the rows in
    contested lists and in lists longer than k, and of the places in the top k that are uncontested.
    """

    contested: np.ndarray
    contested_share: float
    long_share: float
    uncontested_places: float
    uncontested_lists: int

    @classmethod
    def of(cls, lists: Candidates, k: int) -> "Pool":
        queries, order, count = lists.queries, lists.order, lists.n_queries
        last = np.full(count, np.inf)
        np.minimum.at(last, queries, order)
        sizes, ahead = (np.bincount(queries, own, count) for own in (None, order > last[queries]))
        is_listed = (ahead > 0) | np.isfinite(last)
        beyond = last < -k if lists.positions is not None else (ahead >= k) | (last == -np.inf)
        contested, rows = beyond & is_listed, max(sizes[is_listed].sum(), 1)
        places = np.minimum(np.where(last == -np.inf, ahead, sizes), k)
        return cls(
            contested,
            sizes[contested].sum() / rows,
            sizes[is_listed & (sizes > k)].sum() / rows,
            places[~contested].sum() / max(places.sum(), 1),
            int(np.count_nonzero(is_listed & ~contested)),
        )

    @property
    def is_shown(self) -> bool:
        """Whether ratios of rates can be believed. A stray long list is not enough."""
        return self.contested_share > _LEAST_SHARE

    @property
    def has_rates(self) -> bool:
        """Whether they can be computed, as they also can where most lists end in a tie."""
        return self.is_shown or self.long_share > 0.5
