"""`Interactions`: who interacted with what, as codes. A recommender is trained on them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from evenrank.data.categories import Categories
from evenrank.data.groups import Groups
from evenrank.data.outcomes import GoodOutcome
from evenrank.data.ratings import rating_values
from evenrank.data.sql.record import Rewriting
from evenrank.errors import InputError, option


class Repeats(NamedTuple):
    """The rows that repeat a pair after its earliest time. `pairs` is as `Interactions.pairs`."""

    pairs: np.ndarray
    times: np.ndarray
    ratings: np.ndarray | None
    dates: np.ndarray | None


@dataclass(frozen=True, kw_only=True)
class Interactions:
    """Distinct (user, item) pairs, sorted by user and then item.

    Attributes:
        users: The id of each user code.
        items: The id of each item code.
        user_codes: [pair].
        item_codes: [pair].
        ratings: [pair], its highest rating. With `times`, the highest at its earliest time.
        outcome: Under `favorable`, which values became the rating 1. The others are 0.
        times: [pair], its earliest time. Times only put the pairs in order, for a split.
        dates: [pair], its last date in Unix seconds, for a half-life. With `times`, its first.
        timezone: The zone that the user named for times that have none.
        later: With `times`, the rows that came later. See `rated_until`.
        kind: The kind of frame to give results in: "polars" or "pandas".
        user_groups: [user].
        item_groups: [item].
        categories: [item].
        columns: Columns of the table that were asked to be kept, with each row's user and item.
        rewriting: The expressions that were applied, and the counts of the rows left out.
        sides: The side tables as those expressions left them, until the market has been read.
    """

    users: pl.Series
    items: pl.Series
    user_codes: np.ndarray
    item_codes: np.ndarray
    ratings: np.ndarray | None = None
    outcome: GoodOutcome | None = None
    times: np.ndarray | None = None
    dates: np.ndarray | None = None
    timezone: str | None = None
    later: Repeats | None = None
    kind: str = "polars"
    user_groups: Groups | None = None
    item_groups: Groups | None = None
    categories: Categories | None = None
    columns: pl.DataFrame | None = None
    rewriting: Rewriting = field(default_factory=Rewriting)
    sides: Mapping[str, pl.DataFrame | None] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.user_codes)

    @property
    def pairs(self) -> np.ndarray:
        """int64[pair], the user's code × the number of items + the item's code."""
        return self.user_codes.astype(np.int64) * len(self.items) + self.item_codes

    def take(self, rows: np.ndarray) -> "Interactions":
        """Some of the pairs, by mask or ascending index, among the same users and items."""
        return replace(
            self,
            user_codes=self.user_codes[rows],
            item_codes=self.item_codes[rows],
            ratings=None if self.ratings is None else self.ratings[rows],
            times=None if self.times is None else self.times[rows],
            later=None,
            dates=None if self.dates is None else self.dates[rows],
        )

    def rated_until(self, limits: np.ndarray | float = np.inf) -> "Interactions":
        """A copy in which each pair has the highest rating and last date that it had by a time.

        `limits` has that time for each pair, or one for all. Training then sees nothing from after
        a split.
        """
        if (later := self.later) is None:
            return self
        rows = np.searchsorted(self.pairs, later.pairs)
        is_known = later.times <= np.broadcast_to(limits, len(self))[rows]

        def highest(first: np.ndarray | None, repeated: np.ndarray | None) -> np.ndarray | None:
            if first is None or repeated is None:
                return first
            values = first.copy()
            np.maximum.at(values, rows[is_known], repeated[is_known])
            return values

        ratings, dates = highest(self.ratings, later.ratings), highest(self.dates, later.dates)
        return replace(self, later=None, ratings=ratings, dates=dates)

    def liked_again(self, limits: np.ndarray, min_rating: float | None) -> np.ndarray:
        """bool[pair], whether it was liked again after its time in `limits`."""
        again = np.zeros(len(self), bool)
        if (later := self.later) is not None:
            rows = np.searchsorted(self.pairs, later.pairs)
            is_liked = later.ratings is None or rating_values(later.ratings, False, min_rating) > 0
            again[rows[(later.times > limits[rows]) & is_liked]] = True
        return again

    def liked(self, min_rating: float | None) -> np.ndarray:
        """bool[pair], whether it is rated `min_rating` or more (by default above 0), or unrated."""
        if self.ratings is None:
            return np.ones(len(self), bool)
        return rating_values(self.ratings, False, min_rating) > 0

    def history(
        self, use_ratings: bool, min_rating: float | None, damp: bool = False
    ) -> sparse.csr_matrix:
        """The float32 matrix of users by items. A pair that was seen but not liked is a stored 0.

        A liked pair is 1, or its rating with `use_ratings`, or log2(1 + rating) with `damp`.
        """
        if self.ratings is None and (use_ratings or damp or min_rating is not None):
            raise InputError(
                f"{option('use_ratings')}, {option('damp')} and {option('min_rating')} need a "
                f"column of ratings; call it 'rating', or name it with {option('rating')}"
            )
        if self.outcome and (use_ratings or damp or min_rating is not None):
            raise InputError(
                f"{option('favorable')} makes each rating a yes or a no, so it cannot go with "
                f"{option('use_ratings')}, {option('damp')} or {option('min_rating')}"
            )
        ratings = np.ones(len(self), np.float32) if self.ratings is None else self.ratings
        values = rating_values(ratings, use_ratings, min_rating, damp)
        starts = np.searchsorted(self.user_codes, np.arange(len(self.users) + 1, dtype=np.int32))
        shape = len(self.users), len(self.items)
        return sparse.csr_matrix((values, self.item_codes, starts), shape=shape)
