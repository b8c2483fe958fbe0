"""Sums over the pairs of a query, without building the pairs of a long one.

A pair is a better row and a worse row of one query, and its margin is the better row's score less
the worse row's. Everything follows from one count: for each row, its partners in each group whose
margin lies in a window. The window [0, 0] gives wrong and tied pairs; a wider one gives the value
and the gradient of a hinge or a ramp, which are linear inside it.

Rows are sorted by query and then by label. `levels` numbers a query's distinct labels from 0.
"""

import numpy as np

from evenrank.kernels.jit import kernel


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
    """Visit every pair of the short queries.

    Adds pairs with margin < low to below[better group, worse group]. Adds those with
    low <= margin <= high to `inside` likewise, and to as_better and as_worse[row, partner's group].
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
def count_by_sweep(
    scores: np.ndarray,
    levels: np.ndarray,
    groups: np.ndarray,
    descending: np.ndarray,
    n_levels: int,
    limit: float,
    inclusive: bool,
    counts: np.ndarray,
) -> None:
    """Add to counts[row, group] the worse rows of one query whose margin is under `limit`.

    Going down the scores, partners only ever join, so a Fenwick tree over the levels holds them:
    O(n log n). Negated scores with reversed levels count the better rows instead.
    """
    n_groups = counts.shape[1]
    tree = np.zeros((n_levels + 1, n_groups), np.int32)
    joined = 0
    for row in descending:
        while joined < len(descending):
            partner = descending[joined]
            margin = scores[row] - scores[partner]
            if margin > limit or (margin == limit and not inclusive):
                break
            node = levels[partner] + 1
            while node <= n_levels:
                tree[node, groups[partner]] += 1
                node += node & -node
            joined += 1
        node = levels[row] + 0
        while node > 0:
            for group in range(n_groups):
                counts[row, group] += tree[node, group]
            node -= node & -node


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
    """Add the better row's features less the worse row's to cells[better group, worse group, :]."""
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
    """Give each row the derivative of Σ weights[cell]·margin, and its pairs' Σ |weights[cell]|."""
    for row in range(len(groups)):
        group = groups[row]
        for partner in range(as_better.shape[1]):
            up = as_better[row, partner] * weights[group, partner]
            down = as_worse[row, partner] * weights[partner, group]
            slopes[row] += up - down
            masses[row] += abs(up) + abs(down)
