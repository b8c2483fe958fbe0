"""Counts the pairs of rows that scores put in the wrong order, by the groups of the two rows.

`PairIndex` sorts a table by query and label once, and then counts under any scores: for the audit,
and at every step of a ranker's training. A short query's pairs are visited one by one. A long one
is sorted by score and swept, in O(n log n). Blocks of whole queries run in parallel.

A pair's *margin* is the better row's score less the worse row's. It is wrong if that is negative.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from evenrank.kernels import pairs as kernels
from evenrank.kernels import weighted_pairs as weighted
from evenrank.runtime.blocks import run_blocks, spans

Result = TypeVar("Result")
# From some rows of the caller's table to their scores and features.
Values = Callable[[np.ndarray | slice], tuple[np.ndarray, np.ndarray]]
_Listed = tuple[np.ndarray | slice, np.ndarray]

_BLOCK_ROWS = 32_768
# Above this many pairs a row, sorting a query is cheaper than visiting its pairs.
_DIRECT_PAIRS_PER_ROW = 48
# Up to this many, as where each list has one click, a list of the pairs is small and quickest.
_LISTED_PAIRS_PER_ROW = 3
_LISTS_IN_A_TASK = 32  # with fewer, threads lose more time to the GIL than they save


class PairCounts(NamedTuple):
    """Pairs, and those in the wrong order (a tie counts ½), by [..., better group, worse group].

    Both group axes have one more entry than there are groups: the last is the unknown group.
    """

    pairs: np.ndarray
    wrong: np.ndarray


class Window(NamedTuple):
    """One block's pairs, counted by whether their margin is under, or inside, a range [low, high].

    Attributes:
        rows: Where the block's rows are in the caller's table.
        groups: Their groups, with the unknown as the last code.
        below: [better group, worse group], the pairs with a margin under `low`.
        inside: The same for the pairs with a margin in the range.
        as_better: [row, partner's group], the pairs in the range in which the row is the better.
        as_worse: The same where it is the worse.
    """

    rows: np.ndarray | slice
    groups: np.ndarray
    below: np.ndarray
    inside: np.ndarray
    as_better: np.ndarray
    as_worse: np.ndarray


class _Block(NamedTuple):
    """Whole queries, sorted by query and label.

    `levels` ranks each row's label within its query, from 0. Query q has the rows from `starts[q]`
    to `starts[q + 1]`, and is swept if `is_long[q]`.
    """

    rows: np.ndarray | slice
    levels: np.ndarray
    groups: np.ndarray
    starts: np.ndarray
    is_long: np.ndarray


class PairIndex:
    """Every two rows of one query that have different labels.

    A count takes O(n log n) time for a query of n rows, and O(n) memory for each group.

    Args:
        queries: int[rows], in any order.
        labels: float[rows]. The row with the higher label is the better one.
        groups: int[rows], codes below `n_groups`, with −1 for unknown.
        n_groups: The number of known groups.
        n_jobs: The threads to count with.
        weights: For clicks, float[row, (as the better row, as the worse)]. Labels then play no
            part: every two rows of a query are a pair in both orders, which counts as the product
            of their weights.

    Attributes:
        size: The length of a group axis: `n_groups` + 1, with the unknown last.
        pairs: [better group, worse group], the number of pairs.
    """

    def __init__(
        self,
        queries: np.ndarray,
        labels: np.ndarray,
        groups: np.ndarray,
        n_groups: int,
        *,
        n_jobs: int | None = 1,
        weights: np.ndarray | None = None,
    ) -> None:
        self.n_rows = len(queries)
        self.size = n_groups + 1
        self._n_jobs = n_jobs
        self._weights = weights
        self._blocks = _cut_blocks(queries, labels, np.where(groups < 0, n_groups, groups), weights)
        self._listed: list[_Listed] | None = None
        # Under equal scores every pair is a tie.
        self.pairs = self.wrong_and_tied(np.zeros(self.n_rows))[1]

    def wrong_and_tied(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Wrong pairs (a tie counts ½) and tied pairs, by [better group, worse group]."""
        totals = np.zeros((2, self.size, self.size))
        if self._listed is not None:
            sums = self.sum_listed(lambda rows: (scores[rows], np.empty((0, 0))), 0, 0)
            totals += sums.T.reshape(totals.shape)
        else:
            for part in self.map_windows(scores, 0, 0, lambda ties: (ties.below, ties.inside)):
                totals += part
        return totals[0] + totals[1] / 2, totals[1]

    def count(self, scores: np.ndarray) -> PairCounts:
        """Counts pooled over all queries."""
        return PairCounts(self.pairs, self.wrong_and_tied(scores)[0])

    def count_by_unit(
        self, scores: np.ndarray, units: np.ndarray, n_units: int, *, split: bool = False
    ) -> PairCounts:
        """Counts by [unit, better group, worse group], to resample from.

        A pair goes to its better row's unit, such as its query. If `split`, half goes to each of
        its rows' units.
        """
        totals = np.zeros((2, 2 if split else 1, n_units * self.size, self.size))
        for block in self._blocks:
            cells = units[block.rows].astype(np.int64) * self.size + block.groups
            roles = self._count_rows(block, scores)
            for figure, role, partner in np.ndindex(*totals.shape[:2], self.size):
                np.add.at(totals[figure, role, :, partner], cells, roles[role][figure][:, partner])
        totals = totals.reshape(*totals.shape[:2], n_units, self.size, self.size)
        if split:
            return PairCounts(*(totals[:, 0] + totals[:, 1].swapaxes(-1, -2)) / 2)
        return PairCounts(*totals[:, 0])

    def map_windows(
        self, scores: np.ndarray, low: float, high: float, reduce: Callable[[Window], Result]
    ) -> Iterator[Result]:
        """Yield `reduce` of each block's pairs with low <= margin <= high, in a fixed order."""

        def reduce_block(shared: np.ndarray, block: _Block) -> Result:
            return reduce(self._window(block, shared, low, high))

        return run_blocks(reduce_block, scores, self._blocks, n_jobs=self._n_jobs)

    @property
    def has_few_pairs(self) -> bool:
        """Whether the pairs are few enough for `sum_listed`, which stores them all."""
        is_short = not any(block.is_long.any() for block in self._blocks)
        return (
            self._weights is None
            and is_short
            and self.pairs.sum() <= _LISTED_PAIRS_PER_ROW * self.n_rows
        )

    def sum_listed(self, values_of: Values, low: float, high: float) -> np.ndarray:
        """Sum over a stored list of the pairs. It is made on first use, and serves every count.

        Returns float[cell, 2 + features], where a cell is better group · size + worse group. The
        columns are the pairs with a margin under `low`, those from `low` to `high`, and the sum of
        the latter's differences in each feature.
        """
        if self._listed is None:
            self._listed = [(block.rows, _list_pairs(block, self.size)) for block in self._blocks]

        def sum_blocks(listed: list[_Listed], span: tuple[int, int]) -> np.ndarray:
            parts = []
            for rows, pairs in listed[slice(*span)]:
                scores, features = (np.require(x, np.float64, ["C", "W"]) for x in values_of(rows))
                parts.append(np.zeros((self.size**2, 2 + features.shape[1])))
                kernels.sum_listed(scores, features, pairs, float(low), float(high), parts[-1])
            return np.sum(parts, axis=0)

        tasks = spans(len(self._listed), _LISTS_IN_A_TASK)
        return sum(run_blocks(sum_blocks, self._listed, tasks, n_jobs=self._n_jobs), np.zeros(()))

    def _count_rows(self, block: _Block, scores: np.ndarray) -> tuple[PairCounts, PairCounts]:
        """Each row's pairs by [row, partner's group]: as the better row, and as the worse."""
        every, not_right, tied = (
            self._window(block, scores, low, high)
            for low, high in [(-np.inf, np.inf), (-np.inf, 0), (0, 0)]
        )
        return (
            PairCounts(every.as_better.astype(float), not_right.as_better - tied.as_better / 2),
            PairCounts(every.as_worse.astype(float), not_right.as_worse - tied.as_worse / 2),
        )

    def _window(self, block: _Block, scores: np.ndarray, low: float, high: float) -> Window:
        # Writable and contiguous, so that each kernel is compiled for one signature only.
        scores = np.require(scores[block.rows], np.float64, ["C", "W"])
        low, high = float(low), float(high)
        if self._weights is not None:
            weights = np.require(self._weights[block.rows], np.float64, ["C", "W"])
            return _weighted_window(block, scores, weights, low, high, self.size)
        below, inside = np.zeros((2, self.size, self.size), np.int64)
        as_better, as_worse = np.zeros((2, len(scores), self.size), np.int32)
        _, levels, groups, starts, is_long = block
        kernels.count_directly(
            scores, levels, groups, starts, is_long, low, high, below, inside, as_better, as_worse
        )
        for query in np.flatnonzero(block.is_long):
            rows = slice(block.starts[query], block.starts[query + 1])
            values, levels, groups = scores[rows], block.levels[rows], block.groups[rows]
            ascending = np.argsort(values)
            under, as_better[rows] = _sweep(values, levels, groups, ascending, low, high, self.size)
            # With the scores negated and the rows reversed, the better rows pass for worse ones.
            _, mirrored = _sweep(
                -values[::-1],
                levels[::-1].copy(),
                groups[::-1].copy(),
                len(values) - 1 - ascending[::-1],
                low,
                high,
                self.size,
            )
            as_worse[rows] = mirrored[::-1]
            below += under
            kernels.add_to_cells(as_better[rows], groups, inside)
        return Window(block.rows, block.groups, below, inside, as_better, as_worse)


def _weighted_window(
    block: _Block, scores: np.ndarray, weights: np.ndarray, low: float, high: float, size: int
) -> Window:
    """`PairIndex._window` for weighted pairs."""
    groups, below = block.groups, np.zeros((size, size))
    as_better, as_worse = np.zeros((2, len(scores), size))
    weighted.weigh_directly(
        scores, weights, groups, block.starts, block.is_long, low, high, below, as_better, as_worse
    )

    def partners(rows: np.ndarray, sign: int, limit: float, inclusive: bool) -> np.ndarray:
        """[row, partner's group]: pairs with a margin up to `limit`. Sign −1: as the worse row."""
        sums, side = np.zeros((len(rows), size)), int(sign > 0)
        weighted.weigh_by_sweep(
            sign * scores[rows], weights[rows, side], groups[rows], limit, inclusive, sums
        )
        return sums * weights[rows, 1 - side, None]

    for query in np.flatnonzero(block.is_long):
        start, stop = block.starts[query : query + 2]
        rising = start + np.argsort(scores[start:stop], kind="stable")
        for sign, sums in [(-1, as_worse), (1, as_better)]:
            rows = rising[::-sign]
            under = partners(rows, sign, low, False)
            sums[rows] = partners(rows, sign, high, True) - under
        below += _by_group(under, groups[rows])
    return Window(block.rows, groups, below, _by_group(as_better, groups), as_better, as_worse)


def _by_group(sums: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """From [row, partner's group] to [row's group, partner's group]."""
    return np.column_stack([np.bincount(groups, column, sums.shape[1]) for column in sums.T])


def _list_pairs(block: _Block, size: int) -> np.ndarray:
    """uint32[3, pairs]: each pair's better row, its worse row and its cell."""
    count = kernels.list_pairs(block.levels, block.starts, np.empty((3, 0), np.uint32))
    pairs = np.empty((3, count), np.uint32)
    kernels.list_pairs(block.levels, block.starts, pairs)
    pairs[2] = block.groups.take(pairs[0]) * size + block.groups.take(pairs[1])
    return pairs


def _sweep(
    scores: np.ndarray,
    levels: np.ndarray,
    groups: np.ndarray,
    ascending: np.ndarray,
    low: float,
    high: float,
    size: int,
) -> tuple[np.ndarray, np.ndarray]:
    """One long query's pairs under the window by cell, and inside it by [better row, group]."""
    descending = ascending[::-1]
    places, n_buckets = kernels.place_in_buckets(levels, groups)
    falling, places = scores.take(descending), places.take(descending, axis=0)
    below, counts = np.zeros((size, size), np.int64), np.zeros((len(scores), size), np.int32)
    if low > -np.inf:
        kernels.count_by_sweep(falling, places, n_buckets, low, False, counts)
        kernels.add_to_cells(counts, groups.take(descending), below)
        np.negative(counts, out=counts)
    kernels.count_by_sweep(falling, places, n_buckets, high, True, counts)
    positions = np.empty_like(ascending)
    positions[descending] = np.arange(len(scores))
    return below, counts.take(positions, axis=0)


def _cut_blocks(
    queries: np.ndarray, labels: np.ndarray, groups: np.ndarray, weights: np.ndarray | None
) -> list[_Block]:
    """Sort the rows by query and label, and cut them into blocks of whole queries."""
    if not len(queries):
        return []
    if weights is not None:
        labels = np.zeros(len(queries))
    same_query = queries[1:] == queries[:-1]
    order = None
    if (queries[1:] < queries[:-1]).any() or (same_query & (labels[1:] < labels[:-1])).any():
        order = np.lexsort((labels, queries))
        queries, labels, groups = queries[order], labels[order], groups[order]
        same_query = queries[1:] == queries[:-1]
    starts = np.flatnonzero(np.r_[True, ~same_query, True])
    sizes = np.diff(starts)
    opens_level = np.r_[True, ~same_query | (labels[1:] != labels[:-1])]
    levels = np.cumsum(opens_level) - 1
    level_sizes = np.diff(np.flatnonzero(np.r_[opens_level, True]))
    first_levels = levels[starts[:-1]]
    n_pairs = (sizes**2 - np.add.reduceat(level_sizes**2, first_levels)) // 2
    if weights is not None:
        can_lead = weights[slice(None) if order is None else order, 0] != 0
        n_pairs = sizes * np.add.reduceat(can_lead, starts[:-1], dtype=np.int64)
    is_long = n_pairs > _DIRECT_PAIRS_PER_ROW * sizes
    levels = (levels - np.repeat(first_levels, sizes)).astype(np.int32)
    groups = groups.astype(np.int32)

    cuts = np.unique(np.searchsorted(starts, np.r_[0 : len(queries) : _BLOCK_ROWS, len(queries)]))
    blocks = []
    for first, last in pairwise(cuts):
        span = slice(starts[first], starts[last])
        offsets = starts[first : last + 1] - span.start
        rows = span if order is None else order[span]
        blocks.append(_Block(rows, levels[span], groups[span], offsets, is_long[first:last]))
    return blocks
