"""Where rows stand in their lists, and what each place is worth.

Ties are not broken: a row's figure is its mean over every order of the rows that it ties with.
Two rows that tie for the last place of a top k are each half selected.
"""

from functools import cached_property

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.kernels.sorting import sort_order
from evenrank.limits import MAX_POSITION
from evenrank.reasons import MOVED_UP, RANK_GAPS, Reason


def position_weights(positions: np.ndarray) -> np.ndarray:
    """The exposure of each position, counted from 1: 1 / log₂(1 + position), as in DCG."""
    return 1 / np.log2(1 + positions)


def discounts(length: int) -> np.ndarray:
    """The weights of positions 1 to `length`."""
    return position_weights(np.arange(1, length + 1))


class Placement:
    """The places of all rows in their lists, with ties.

    Args:
        queries: int[rows], codes below `n_queries`.
        scores: float[rows]. Higher comes first, and −inf marks a row that is in no list.
        n_queries: The number of lists.
        positional: Whether a score is minus the row's position, so that gaps stay open. A run of
            ties then begins at that position.

    Attributes:
        order: The numbers of the listed rows, by query and then by falling score.
        first: Along `order`, the first place of the row's run of ties, counted from 0.
        last: Along `order`, the place after the end of that run.
        lengths: int[lists], the listed rows of each.
        is_part: Whether these are parts of longer lists, whose other rows hold the places between.
    """

    is_part = False

    def __init__(
        self, queries: np.ndarray, scores: np.ndarray, n_queries: int, positional: bool = False
    ) -> None:
        self.queries, self.n_queries, self.positional = queries, n_queries, positional
        self.order = _listed_in_order(queries, scores)
        ordered_queries, ordered_scores = queries[self.order], scores[self.order]
        self.lengths = np.bincount(ordered_queries, minlength=n_queries)
        starts_run = np.ones(len(self.order), dtype=bool)
        starts_run[1:] = ordered_queries[1:] != ordered_queries[:-1]
        starts_run[1:] |= ordered_scores[1:] != ordered_scores[:-1]
        run_starts = np.flatnonzero(starts_run)
        run_sizes = np.diff(run_starts, append=len(self.order))
        first = run_starts - self.starts[ordered_queries[run_starts]]
        self.first = np.repeat(first.astype(np.int32), run_sizes)
        self.last = np.repeat((first + run_sizes).astype(np.int32), run_sizes)
        if positional:
            shift = (-ordered_scores - 1).astype(np.int32) - self.first
            self.first, self.last = self.first + shift, self.last + shift

    def part(self, rows: np.ndarray, queries: np.ndarray, n_queries: int) -> "Placement":
        """That of some `rows`, which keep their places. `queries` numbers their lists anew."""
        places = self._place_in_order[rows]
        listed = np.flatnonzero(places >= 0)
        part = object.__new__(Placement)
        part.queries, part.n_queries = queries, n_queries
        part.positional = part.is_part = True
        part.order = listed[np.argsort(places[listed])]
        part.first, part.last = self.first[places[part.order]], self.last[places[part.order]]
        part.lengths = np.bincount(queries[listed], minlength=n_queries)
        return part

    @cached_property
    def _place_in_order(self) -> np.ndarray:
        places = np.full(len(self.queries), -1)
        places[self.order] = np.arange(len(self.order))
        return places

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each query begins in `order`."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def pool_sizes(self) -> np.ndarray:
        """Each query's candidates, listed or not."""
        return np.bincount(self.queries, minlength=self.n_queries)

    @cached_property
    def longest(self) -> int:
        """The last place that any row holds, counted from 1."""
        return int(self.last.max(initial=0))

    def selected(self, k: int) -> np.ndarray:
        """Each row's chance of being in the top k: 0 or 1, unless a tie lies across the cut."""
        return self._average(np.ones(min(k, self.longest)))

    def places(self, k: int) -> np.ndarray:
        """The number of rows in each query's top k."""
        return self.per_query(self.selected(k)) if self.positional else np.minimum(self.lengths, k)

    def near_cut(self, k: int) -> np.ndarray:
        """Each row's chance of being within about k / 2 places of the top k's end."""
        return self.selected(k + k // 2 + 1) - self.selected(k // 2)

    def exposure(self, k: int) -> np.ndarray:
        """Each row's 1 / log2(1 + rank), and 0 below rank k."""
        return self._average(discounts(min(k, self.longest)))

    def per_query(self, values: np.ndarray) -> np.ndarray:
        """Sum values[row] within each query."""
        return np.bincount(self.queries, values, self.n_queries)

    def centered(self, values: np.ndarray) -> np.ndarray:
        """values[row] less the mean of its query."""
        return values - (self.per_query(values) / np.maximum(self.pool_sizes, 1))[self.queries]

    def _average(self, place_weights: np.ndarray) -> np.ndarray:
        """float[rows]: the mean weight of the places in each row's run of ties, or 0."""
        running = np.concatenate([[0.0], np.cumsum(place_weights)])
        held = running.take(self.last, mode="clip") - running.take(self.first, mode="clip")
        weights = np.zeros(len(self.queries))
        weights[self.order] = held / (self.last - self.first)
        return weights


def ranks_as_positions(lists: Candidates, k: int) -> np.ndarray | None:
    """The ranks read as positions from 1, if that reading differs from taking them as an order.

    It differs if the ranks have gaps, so that closing them moves some row of a top k up. Ranks may
    count from 0 or 1. Returns None if there are no such gaps, or the ranks cannot be places.
    """
    if lists.positions is not None or lists.ranks is None or (lowest := lists.ranks.min()) < 0:
        return None
    queries, positions = lists.queries, np.floor(lists.ranks) + (lowest < 1)
    # A list with k rows at the first k positions has no other row in its top k.
    is_high = positions <= k
    rows = np.flatnonzero(is_high | (np.bincount(queries, is_high) < k)[queries])
    top = Placement(queries[rows], -lists.ranks[rows], lists.n_queries)
    if not ((positions[rows][top.order] > top.last) & (top.first < k)).any():
        return None
    listed = lists.ranks[np.isfinite(lists.ranks)]
    # Prices, ranks in steps of 10, and ranks over the whole table are no places in a list.
    is_global = lists.n_queries > 2 and len(np.unique(listed)) == len(listed)
    if not lists.is_filtered and (
        is_global
        or (2 * listed % 1).any()
        or np.gcd.reduce(np.minimum(listed, 2**53).astype(int)) >= 10
    ):
        return None
    return np.where(np.isinf(positions), np.inf, np.minimum(positions, MAX_POSITION))


def why_gaps(lists: Candidates) -> Reason:
    """The doubt about lists for which `ranks_as_positions` gives a second reading."""
    return MOVED_UP if lists.is_filtered else RANK_GAPS


def _listed_in_order(queries: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The numbers of the listed rows, by query and falling score. Sorted input skips the sort."""
    listed = np.flatnonzero(scores > -np.inf)
    queries, scores = queries[listed], scores[listed]
    falls = (queries[1:] == queries[:-1]) & (scores[1:] <= scores[:-1])
    if np.all(falls | (queries[1:] > queries[:-1])):
        return listed
    return listed[sort_order([queries, -scores])]
