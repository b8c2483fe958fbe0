"""A merge sort for the rows of one list, which takes a single pass if they are sorted already."""

import numpy as np

from evenrank.kernels.live.totals import inner, leaf

_RUN = 16


@leaf
def _is_ahead(row: int, other: int, values: np.ndarray, draws: np.ndarray) -> bool:
    return values[row] > values[other] or (
        values[row] == values[other] and draws[row] > draws[other]
    )


@inner
def in_order(values: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """The indices that sort `values` [n] from the highest down. The higher of `draws` wins a tie.

    Runs of 16 are sorted by insertion, and then merged bottom-up.
    """
    size, width = len(values), _RUN
    order, left = np.empty(size, np.int64), np.empty(size, np.int64)
    for row in range(size):
        at = row
        while at % _RUN and _is_ahead(row, order[at - 1], values, draws):
            order[at], at = order[at - 1], at - 1
        order[at] = row
    while width < size:
        for middle in range(width, size, 2 * width):
            if not _is_ahead(order[middle], order[middle - 1], values, draws):
                continue
            first, stop, taken, right = middle - width, min(middle + width, size), 0, middle
            for at in range(width):
                left[at] = order[first + at]
            while taken < width:
                at = first + taken + right - middle
                if right < stop and _is_ahead(order[right], left[taken], values, draws):
                    order[at], right = order[right], right + 1
                else:
                    order[at], taken = left[taken], taken + 1
        width *= 2
    return order
