"""The bootstrap's inner loops: the totals of many resamples at once.

A *unit* is what is drawn with replacement, such as a query. A *cell* is one quantity to total.
"""

import numpy as np

from evenrank.runtime.jit import kernel


@kernel()
def count_picks(picks: np.ndarray, draws: np.ndarray) -> None:
    """Add to `draws` [units, resamples] how often each unit is in `picks` [picks, resamples]."""
    for pick in range(picks.shape[0]):
        for resample in range(picks.shape[1]):
            draws[picks[pick, resample], resample] += 1


@kernel()
def add_resampled(sums: np.ndarray, draws: np.ndarray, totals: np.ndarray) -> None:
    """Add sumsᵀ @ draws to `totals` [cells, resamples].

    `sums` is [units, cells], and `draws` is [units, resamples]. The order of additions is fixed,
    so the result's bits do not depend on a BLAS library or its threads.
    """
    for cell in range(sums.shape[1]):
        total = totals[cell]
        for unit in range(sums.shape[0]):
            amount = sums[unit, cell]
            if amount != 0:
                drawn = draws[unit]
                for resample in range(len(drawn)):
                    total[resample] += amount * drawn[resample]
