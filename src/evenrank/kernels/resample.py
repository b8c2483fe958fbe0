"""Totals of many resamples at once."""

import numpy as np

from evenrank.runtime.jit import kernel


@kernel()
def count_picks(picks: np.ndarray, draws: np.ndarray) -> None:
    """draws[unit, resample] += the number of times that picks[:, resample] holds the unit."""
    for pick in range(picks.shape[0]):
        for resample in range(picks.shape[1]):
            draws[picks[pick, resample], resample] += 1


@kernel()
def add_resampled(sums: np.ndarray, draws: np.ndarray, totals: np.ndarray) -> None:
    """totals[cell, resample] += Σ_unit sums[unit, cell] · draws[unit, resample].

    A matrix product in one fixed order, so its bits do not depend on a BLAS or its threads.
    """
    for cell in range(sums.shape[1]):
        total = totals[cell]
        for unit in range(sums.shape[0]):
            amount = sums[unit, cell]
            if amount != 0:
                drawn = draws[unit]
                for resample in range(len(drawn)):
                    total[resample] += amount * drawn[resample]
