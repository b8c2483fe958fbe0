"""A ranker's predictions, from a linear model or a forest of regression trees.

Equal rows get bit-identical scores wherever they stand in the input, so ties stay ties. `features`
is [rows, columns], and `scores` [rows] is added to.
"""

import numpy as np

from evenrank.runtime.jit import kernel

_TILE_ROWS = 128
_SMALL_TREE = 64  # nodes


@kernel()
def add_products(features: np.ndarray, weights: np.ndarray, scores: np.ndarray) -> None:
    """Add `features @ weights` to `scores`. BLAS would round a row differently by its position."""
    # A loop over a few columns costs more than its sums, unless the compiler knows their number.
    if len(weights) == 2:
        _add_columns(features, weights, 2, scores)
    elif len(weights) == 3:
        _add_columns(features, weights, 3, scores)
    elif len(weights) == 4:
        _add_columns(features, weights, 4, scores)
    else:
        _add_columns(features, weights, len(weights), scores)


@kernel(inline="always")
def _add_columns(features: np.ndarray, weights: np.ndarray, count: int, scores: np.ndarray) -> None:
    for row in range(len(scores)):
        total = scores[row]
        for column in range(count):
            total += features[row, column] * weights[column]
        scores[row] = total


@kernel()
def add_trees(
    features: np.ndarray,
    roots: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    children: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add to each row's score the value of the leaf that it reaches in each tree.

    `roots` [trees] has each tree's first node, and `columns`, `values` and `children` are [nodes].
    A node with columns[node] < 0 is a leaf worth values[node]. From any other, a row goes to
    children[node] if its feature is at most values[node], and else to children[node] + 1.
    """
    tile, places = np.empty((features.shape[1], _TILE_ROWS)), np.empty(_TILE_ROWS, np.int64)
    for start in range(0, len(scores), _TILE_ROWS):
        size = min(_TILE_ROWS, len(scores) - start)
        for row in range(size):
            for column in range(len(tile)):
                tile[column, row] = features[start + row, column]
        for root in roots:
            places[:size] = root
            # Testing every row at each of a few splits beats walking, whose turns the processor
            # cannot foresee. Rows then walk whatever is left of a large tree.
            node, last = root, root
            while node <= min(last, root + _SMALL_TREE):
                if columns[node] >= 0:
                    line, threshold, left = tile[columns[node]], values[node], children[node]
                    last = max(last, left + 1)
                    for row in range(size):
                        child = left + (line[row] > threshold)
                        places[row] = child if places[row] == node else places[row]
                node += 1
            for row in range(size):
                node = places[row]
                while columns[node] >= 0:
                    node = children[node] + (tile[columns[node], row] > values[node])
                scores[start + row] += values[node]


@kernel()
def add_contributions(
    features: np.ndarray,
    roots: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    children: np.ndarray,
    contributions: np.ndarray,
) -> None:
    """Attribute the trees' scores to features, by Saabas's method. Trees are as in `add_trees`.

    A node's mean is the mean leaf value of the given rows that pass through it. Each split on a
    row's path adds the change of that mean to `contributions` [rows, columns], at its column.
    """
    sums, counts = np.zeros(len(columns)), np.zeros(len(columns))
    parents, leaves = np.zeros(len(columns), np.int64), np.zeros(len(features), np.int64)
    for root in roots:
        for row in range(len(features)):
            node = root
            while columns[node] >= 0:
                child = children[node] + (features[row, columns[node]] > values[node])
                parents[child], node = node, child
            leaves[row] = node
            while True:
                sums[node] += values[leaves[row]]
                counts[node] += 1
                if node == root:
                    break
                node = parents[node]
        for row in range(len(features)):
            node = leaves[row]
            while node != root:
                parent = parents[node]
                step = sums[node] / counts[node] - sums[parent] / counts[parent]
                contributions[row, columns[parent]] += step
                node = parent
