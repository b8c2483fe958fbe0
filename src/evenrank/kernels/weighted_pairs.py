"""The sums of `kernels.pairs` for weighted pairs, such as clicks under inverse propensities.

Every two rows of a query form a pair, in both orders. Its weight is a product: one factor from the
row taken as the better, and one from the row taken as the worse. Margins and windows are as in
`kernels.pairs`.
"""

import numpy as np

from evenrank.runtime.jit import kernel


@kernel()
def weigh_directly(
    scores: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
    is_long: np.ndarray,
    low: float,
    high: float,
    below: np.ndarray,
    as_better: np.ndarray,
    as_worse: np.ndarray,
) -> None:
    """As `pairs.count_directly`, adding each pair's weight in place of 1.

    `weights` [rows, 2] has each row's factor as the better row, and as the worse.
    """
    for query in range(len(is_long)):
        if is_long[query]:
            continue
        for better in range(starts[query], starts[query + 1]):
            better_weight, group = weights[better, 0], groups[better]
            if better_weight == 0:
                continue
            for worse in range(starts[query], starts[query + 1]):
                margin = scores[better] - scores[worse]
                if worse == better or margin > high:
                    continue
                weight = better_weight * weights[worse, 1]
                if margin < low:
                    below[group, groups[worse]] += weight
                else:
                    as_better[better, groups[worse]] += weight
                    as_worse[worse, group] += weight


@kernel()
def weigh_by_sweep(
    scores: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    limit: float,
    inclusive: bool,
    sums: np.ndarray,
) -> None:
    """For one query, add to `sums` [rows, groups] the `weights` [rows] of each row's partners.

    A partner is any other row whose margin is under `limit`, or equal to it if `inclusive`. Rows
    must come by descending score, so that partners only ever join a running sum: O(n × groups).
    """
    running, joined = np.zeros(sums.shape[1]), 0
    for row in range(len(scores)):
        while joined < len(scores):
            margin = scores[row] - scores[joined]
            if margin > limit or (margin == limit and not inclusive):
                break
            running[groups[joined]] += weights[joined]
            joined += 1
        for group in range(len(running)):
            sums[row, group] += running[group]
        if row < joined:
            sums[row, groups[row]] -= weights[row]
