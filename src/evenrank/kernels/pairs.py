"""Counts of correctly and wrongly ordered pairs by group, for pairwise accuracy and its gradients.

A *pair* is two rows of one query with different labels: a better row and a worse row. Its *margin*
is the better row's score less the worse row's. Everything follows from one count: for each row, its
partners in each group whose margin lies in a *window* [low, high]. The window [0, 0] gives the
wrong and the tied pairs. A wider one gives the value and the gradient of a hinge or a ramp loss,
which are linear inside it.

Short queries are counted pair by pair, and long ones by a sweep in O(n log n).

Unless stated, rows are sorted by query and then by ascending label, and query q has the rows
`starts[q]:starts[q + 1]`. `levels` [rows] numbers each query's distinct labels from 0.
"""

import numpy as np

from evenrank.runtime.jit import kernel

_WORD_BITS = 64
_BUCKET, _SLOT, _FIRST, _GROUP = range(4)  # the columns of `places`


@kernel()
def count_directly(
    scores: np.ndarray,
    levels: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
    is_long: np.ndarray,
    low: float,
    high: float,
    below: np.ndarray,
    inside: np.ndarray,
    as_better: np.ndarray,
    as_worse: np.ndarray,
) -> None:
    """Count the pairs of each query that is not marked in `is_long` [queries], one by one.

    `below` and `inside` are [better group, worse group], and get the pairs under the window and in
    it. `as_better` and `as_worse` are [rows, partner's group], and get the pairs in the window in
    which the row has that role. All four are added to.
    """
    for query in range(len(is_long)):
        if is_long[query]:
            continue
        start = starts[query]
        level_start = start
        for better in range(start + 1, starts[query + 1]):
            if levels[better] != levels[better - 1]:
                level_start = better
            score, group = scores[better], groups[better]
            for worse in range(start, level_start):
                margin = score - scores[worse]
                if margin > high:
                    continue
                if margin < low:
                    below[group, groups[worse]] += 1
                else:
                    inside[group, groups[worse]] += 1
                    as_better[better, groups[worse]] += 1
                    as_worse[worse, group] += 1


@kernel()
def list_pairs(levels: np.ndarray, starts: np.ndarray, pairs: np.ndarray) -> int:
    """Write each pair's better row to `pairs[0]` and its worse row to `pairs[1]`, while they fit.

    Returns the number of all pairs, so a first call with no room tells how much is needed.
    """
    count = 0
    for query in range(len(starts) - 1):
        start = level_start = starts[query]
        for better in range(start + 1, starts[query + 1]):
            if levels[better] != levels[better - 1]:
                level_start = better
            for worse in range(start, level_start):
                if count < pairs.shape[1]:
                    pairs[0, count], pairs[1, count] = better, worse
                count += 1
    return count


@kernel()
def sum_listed(
    scores: np.ndarray,
    features: np.ndarray,
    pairs: np.ndarray,
    low: float,
    high: float,
    sums: np.ndarray,
) -> None:
    """Add listed pairs to `sums` [cells, 2 + columns], where a cell is a pair of groups.

    Column 0 counts the pairs under the window, and column 1 those in it. The rest sum, over the
    pairs in it, the better row's `features` [rows, columns] less the worse row's.

    `pairs` is unsigned [3, pairs]: the better row, the worse row and the cell. The processor cannot
    predict whether a pair is in the window, so pairs are filtered without branches.
    """
    better, worse, cells = pairs[0], pairs[1], pairs[2]
    kept, n_kept, n_inside = np.empty(len(cells), np.uint32), 0, 0
    for pair in range(len(cells)):
        kept[n_kept] = pair
        n_kept += scores[better[pair]] - scores[worse[pair]] <= high
    for at in range(n_kept):
        kept_pair = kept[at]
        is_inside = scores[better[kept_pair]] - scores[worse[kept_pair]] >= low
        sums[cells[kept_pair], np.uint32(is_inside)] += 1
        kept[n_inside] = kept_pair
        n_inside += is_inside
    for kept_pair in kept[:n_inside]:
        cell, first, second = cells[kept_pair], better[kept_pair], worse[kept_pair]
        for column in range(features.shape[1]):
            sums[cell, 2 + column] += features[first, column] - features[second, column]


@kernel()
def place_in_buckets(levels: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, int]:
    """Cut one query's rows into buckets for `count_by_sweep`. Returns `places`, and their number.

    A bucket holds whole levels, which all start within its first 64 slots. `places` is int32
    [rows, 4]: the row's bucket, its slot in the bucket, its level's first slot, and its group.
    """
    places = np.empty((len(levels), 4), np.int32)
    bucket, bucket_start, level_start = 0, 0, 0
    for row in range(len(levels)):
        if row and levels[row] != levels[row - 1]:
            level_start = row
            if row - bucket_start >= _WORD_BITS:
                bucket, bucket_start = bucket + 1, row
        places[row, _BUCKET], places[row, _GROUP] = bucket, groups[row]
        places[row, _SLOT], places[row, _FIRST] = row - bucket_start, level_start - bucket_start
    return places, bucket + 1


@kernel()
def count_by_sweep(
    scores: np.ndarray,
    places: np.ndarray,
    n_buckets: int,
    limit: float,
    inclusive: bool,
    counts: np.ndarray,
) -> None:
    """For one query, add to `counts` [rows, groups] the worse rows with a margin under `limit`.

    With `inclusive`, a margin equal to `limit` counts too. `scores` and `places` must come by
    descending score, so that partners only ever join. A Fenwick tree counts them by bucket, and a
    64-bit word marks them within one: O(n log n). A tree over the levels themselves would be 64
    times as large for real-valued labels, and most of its time would go to cache misses.
    """
    n_groups = counts.shape[1]
    tree = np.zeros((n_buckets + 1, n_groups), np.int32)
    words = np.zeros((n_buckets, n_groups), np.int64)
    joined = 0
    for row in range(len(scores)):
        while joined < len(scores):
            margin = scores[row] - scores[joined]
            if margin > limit or (margin == limit and not inclusive):
                break
            bucket, group = places[joined, _BUCKET], places[joined, _GROUP]
            # A later slot is in the bucket's top level, which is no one's worse row there.
            if places[joined, _SLOT] < _WORD_BITS:
                words[bucket, group] |= 1 << places[joined, _SLOT]
            node = bucket + 1
            while node <= n_buckets:
                tree[node, group] += 1
                node += node & -node
            joined += 1
        bucket, worse_slots = places[row, _BUCKET], ~(-1 << places[row, _FIRST])
        for group in range(n_groups):
            count, node = _count_bits(words[bucket, group] & worse_slots), bucket + 0
            while node > 0:
                count += tree[node, group]
                node -= node & -node
            counts[row, group] += count


@kernel(inline="always")
def _count_bits(word: int) -> int:
    """The set bits of a word that is not negative, summed in twos, in fours and then by bytes."""
    word -= (word >> 1) & 0x5555555555555555
    word = (word & 0x3333333333333333) + ((word >> 2) & 0x3333333333333333)
    word = (word + (word >> 4)) & 0x0F0F0F0F0F0F0F0F
    word += word >> 8
    word += word >> 16
    return (word + (word >> 32)) & 0x7F


@kernel()
def add_to_cells(counts: np.ndarray, groups: np.ndarray, cells: np.ndarray) -> None:
    """Add counts[row, partner's group] to cells[row's group, partner's group]."""
    for row in range(len(groups)):
        for partner in range(counts.shape[1]):
            cells[groups[row], partner] += counts[row, partner]


@kernel()
def sum_differences(
    as_better: np.ndarray,
    as_worse: np.ndarray,
    groups: np.ndarray,
    features: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Sum the better row's features less the worse row's, over the pairs in the window.

    `as_better` and `as_worse` are as from `count_directly`, and `features` is [rows, columns]. The
    sums are added to `cells` [better group, worse group, columns].
    """
    for row in range(len(groups)):
        group = groups[row]
        for partner in range(as_better.shape[1]):
            wins, losses = as_better[row, partner], as_worse[row, partner]
            if wins:
                for column in range(features.shape[1]):
                    cells[group, partner, column] += wins * features[row, column]
            if losses:
                for column in range(features.shape[1]):
                    cells[partner, group, column] -= losses * features[row, column]


@kernel()
def weigh_rows(
    as_better: np.ndarray,
    as_worse: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    slopes: np.ndarray,
    masses: np.ndarray,
) -> None:
    """Differentiate Σ weights[better group, worse group] · margin, over the pairs in the window.

    Adds the derivative by each row's score to `slopes` [rows], and the sum of its pairs' absolute
    weights to `masses` [rows].
    """
    for row in range(len(groups)):
        group = groups[row]
        for partner in range(as_better.shape[1]):
            up = as_better[row, partner] * weights[group, partner]
            down = as_worse[row, partner] * weights[partner, group]
            slopes[row] += up - down
            masses[row] += abs(up) + abs(down)
