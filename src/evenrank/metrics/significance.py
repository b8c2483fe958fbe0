"""Tests of whether two selection rates differ: the pooled z test and Fisher's exact test."""

import math
from typing import NamedTuple

import numpy as np

# Distances from the mean, in standard deviations. Beyond the first, a table's probability is below
# any float. Beyond the second, it adds no digit to a p-value.
_VANISHING, _NEGLIGIBLE = 40, 9
SMALLEST_P = 1e-300  # A p-value is never 0, even where a float cannot hold it.


class TwoByTwo(NamedTuple):
    """Arrays of 2×2 tables: a group's selected and its size, and the same for a base group."""

    hits: np.ndarray
    trials: np.ndarray
    base_hits: np.ndarray
    base_trials: np.ndarray

    @property
    def size(self) -> np.ndarray:
        return self.trials + self.base_trials

    @np.errstate(divide="ignore", invalid="ignore")
    def excess(self) -> tuple[np.ndarray, np.ndarray]:
        """The group's selected less what chance would give it, and that number's variance."""
        size, chosen = self.size, self.hits + self.base_hits
        variance = self.trials * self.base_trials * chosen * (size - chosen) / size**2 / (size - 1)
        return self.hits - self.trials * chosen / size, np.where(size > 1, variance, 0)


@np.errstate(divide="ignore", invalid="ignore")
def pooled_z(tables: TwoByTwo) -> np.ndarray:
    """The difference of the two rates, in standard errors under one common rate."""
    excess, variance = tables.excess()
    return excess / np.sqrt(variance * (tables.size - 1) / tables.size)


def fisher_p(hits: int, trials: int, base_hits: int, base_trials: int) -> float:
    """Fisher's two-sided p-value: the total chance of the tables no likelier than this one.

    Only the tables near enough to matter are summed, so large counts stay quick. NaN if either
    group is empty.
    """
    if not (trials and base_trials):
        return math.nan
    size, chosen = trials + base_trials, hits + base_hits
    mean = trials * chosen / size
    deviation = math.sqrt(mean * base_trials * (size - chosen) / size**2) + 5
    reach = min(2 * abs(hits - mean) + _NEGLIGIBLE * deviation, _VANISHING * deviation)
    first = max(0, chosen - base_trials, math.floor(mean - reach))
    last = min(trials, chosen, math.ceil(mean + reach))
    if not first <= hits <= last:
        return SMALLEST_P
    # Ratios of neighbouring chances stay precise where logarithms of factorials would not.
    count = np.arange(first, last, dtype=float)
    steps = (trials - count) * (chosen - count) / ((count + 1) * (base_trials - chosen + count + 1))
    logs = np.append(0, np.cumsum(np.log(steps)))
    chances = np.exp(logs - logs.max())
    tail = chances[logs <= logs[hits - first] + 1e-7].sum()
    return float(np.clip(tail / chances.sum(), SMALLEST_P, 1))
