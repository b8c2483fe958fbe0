"""`Estimate`: figures that carry their confidence bounds through ratios, differences and gaps.

Two figures are combined by the method of variance estimates recovery (MOVER): each keeps its own
skewed bounds, and their correlation comes from resamples that they share. So a paired comparison
is tight, and a count of zero or a tiny group still gives an honest interval. Several comparisons
share an error rate by Bonferroni's rule.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

Bounds = tuple[np.ndarray, np.ndarray]

# Beyond this many cells, pairs are bounded from the cells' own intervals, which is a little wider.
_MOST_CELLS_PAIRED = 32
_quiet = np.errstate(divide="ignore", invalid="ignore", over="ignore")


@dataclass(frozen=True)
class Estimate:
    """The values of some cells, with what is needed for their intervals.

    Attributes:
        value: float[cells], NaN where undefined.
        n: float[cells], the count behind each.
        replicates: float[cell, layer, resample], the values on resampled data.
        signs: [layers], whether each layer's covariance is added or subtracted.
        bounds: From alpha to (low, high), which miss a cell's true value with chance alpha.
        family: The number of comparisons that share the error rate.
    """

    value: np.ndarray
    n: np.ndarray
    replicates: np.ndarray
    signs: np.ndarray
    bounds: Callable[[float], Bounds]
    family: int

    @classmethod
    def exact(cls, value: ArrayLike, n: ArrayLike) -> "Estimate":
        """One or more cells that are facts about the given lists, and have no interval."""
        values = np.array(value, float, ndmin=1)
        replicates = np.zeros((len(values), 0, 0))
        return cls(values, np.atleast_1d(n), replicates, np.zeros(0), lambda _: (values,) * 2, 1)

    @property
    def is_exact(self) -> bool:
        """Whether it has no interval. Whatever is computed from exact estimates is exact too."""
        return not len(self.signs)

    @_quiet
    def interval(self, confidence: float) -> Bounds:
        """Bounds that hold for all cells at once. An open end is infinite."""
        if self.is_exact:
            return self.value, self.value
        low, high = self.bounds((1 - confidence) / self.family)
        low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
        return np.fmin(low, self.value), np.fmax(high, self.value)

    def take(self, cells: Sequence[int] | np.ndarray) -> "Estimate":
        """The estimate of these cells, in this order."""
        chosen = np.asarray(cells, dtype=np.intp)

        def bounds(alpha: float) -> Bounds:
            low, high = self.bounds(alpha)
            return low[chosen], high[chosen]

        value, n, replicates = self.value[chosen], self.n[chosen], self.replicates[chosen]
        return Estimate(value, n, replicates, self.signs, bounds, len(chosen))

    @_quiet
    def scaled(self, factor: float | np.ndarray) -> "Estimate":
        """Times a constant: one for all cells, or one for each."""

        def bounds(alpha: float) -> Bounds:
            low, high = self.bounds(alpha)
            return (
                np.where(np.less(factor, 0), high, low) * factor,
                np.where(np.less(factor, 0), low, high) * factor,
            )

        replicates = self.replicates * np.reshape(factor, (-1, 1, 1))
        return replace(self, value=self.value * factor, replicates=replicates, bounds=bounds)

    def plus(self, other: "Estimate") -> "Estimate":
        """The sum with another estimate, cell by cell."""
        return difference(self, other.scaled(-1))

    def shifted(self, by: float) -> "Estimate":
        """Plus a constant."""

        def bounds(alpha: float) -> Bounds:
            low, high = self.bounds(alpha)
            return low + by, high + by

        return replace(self, value=self.value + by, replicates=self.replicates + by, bounds=bounds)

    @_quiet
    def log(self) -> "Estimate":
        """The natural logarithm."""

        def bounds(alpha: float) -> Bounds:
            low, high = self.bounds(alpha)
            return np.log(low), np.log(high)

        logs = np.log(self.replicates)
        return replace(self, value=np.log(self.value), replicates=logs, bounds=bounds)

    @_quiet
    def deviations(self) -> np.ndarray:
        """Replicates less the value; 0 where a resample left the figure undefined."""
        deviations = self.replicates - self.value[:, None, None]
        return np.where(np.isfinite(deviations), deviations, 0)


def covariance_by_layer(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """float[cell, layer]: the covariance over resamples of two arrays of `Estimate.deviations`."""
    return np.einsum("clr,clr->cl", first, second) / first.shape[-1]


def _correlation(first: Estimate, second: Estimate) -> np.ndarray:
    """Each cell's correlation over the shared resamples; 0 where either figure does not vary."""

    def covariance(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return (covariance_by_layer(one, other) * first.signs).sum(axis=1)

    one, other = first.deviations(), second.deviations()
    variance, other_variance = covariance(one, one), covariance(other, other)
    correlation = covariance(one, other) / np.sqrt(variance * other_variance)
    return np.where(np.minimum(variance, other_variance) > 1e-26, np.clip(correlation, -1, 1), 0)


@_quiet
def difference(first: Estimate, second: Estimate) -> Estimate:
    """first − second, cell by cell."""
    if first.is_exact:
        return Estimate.exact(first.value - second.value, first.n)
    value, correlation = first.value - second.value, _correlation(first, second)

    def reach(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(one**2 + other**2 - 2 * correlation * one * other, 0))

    def bounds(alpha: float) -> Bounds:
        (low, high), (other_low, other_high) = first.bounds(alpha), second.bounds(alpha)
        return (
            value - reach(first.value - low, other_high - second.value),
            value + reach(high - first.value, second.value - other_low),
        )

    replicates = first.replicates - second.replicates
    return replace(first, value=value, replicates=replicates, bounds=bounds)


@_quiet
def ratio(first: Estimate, second: Estimate) -> Estimate:
    """first / second, cell by cell, for figures that are not negative."""
    correlation = _correlation(first, second)

    def least(top: np.ndarray, low: np.ndarray, base: np.ndarray, high: np.ndarray) -> np.ndarray:
        # The ratio at which the lower bound of top − ratio · base is 0: a quadratic's root.
        square, constant = high * (2 * base - high), low * (2 * top - low)
        linear = top * base - correlation * (top - low) * (high - base)
        radical = np.sqrt(np.maximum(linear**2 - square * constant, 0))
        # Each form of the root cancels catastrophically for one sign of `linear`.
        root = np.where(linear >= 0, constant / (linear + radical), (linear - radical) / square)
        return np.where((root > 0) & (low > 0), root, 0)

    @_quiet
    def bounds(alpha: float) -> Bounds:
        (low, high), (other_low, other_high) = first.bounds(alpha), second.bounds(alpha)
        return (
            least(first.value, low, second.value, other_high),
            1 / least(second.value, other_low, first.value, high),
        )

    replicates = first.replicates / second.replicates
    return replace(first, value=first.value / second.value, replicates=replicates, bounds=bounds)


@_quiet
def ratios_to_best(
    rates: Estimate, bases: np.ndarray, compared: np.ndarray
) -> tuple[Estimate, Estimate]:
    """Each rate over the highest rate among `bases`, with bounds that allow for that choice.

    Args:
        rates: The cells' rates.
        bases: bool[cells], those that can be the reference.
        compared: bool[cells], those that take part. With fewer than two defined, all is NaN.

    Returns:
        The ratios, whose upper bound is below 1 only for a cell that is shown to trail. Then, for
        each compared cell outside `bases`, the lowest compared rate over its own (NaN elsewhere).
    """
    each_pair = cache(_pair_bounds(rates, ratio, np.divide, 1, int(compared.sum())))
    is_other = compared & ~bases

    def bounds(alpha: float) -> Bounds:
        low, high = (side[:, bases] for side in each_pair(alpha))
        return np.nan_to_num(low).min(axis=1, initial=np.inf), np.fmin.reduce(
            high, axis=1, initial=np.inf
        )

    def bounds_of_lowest(alpha: float) -> Bounds:
        low, high = (side[compared] for side in each_pair(alpha))
        return np.nan_to_num(low).min(axis=0, initial=1), np.fmin.reduce(high, initial=1)

    def best(values: np.ndarray) -> np.ndarray:
        highest = np.fmax.reduce(values[bases], initial=-np.inf)
        return np.where(np.isfinite(values[compared]).sum(axis=0) >= 2, highest, np.nan)

    value, replicates = rates.value / best(rates.value), rates.replicates / best(rates.replicates)
    ratios = Estimate(value, rates.n, replicates, rates.signs, cache(bounds), 1)
    lowest = np.fmin.reduce(rates.value[compared], initial=np.inf) / rates.value
    return ratios, replace(
        ratios, value=np.where(is_other, lowest, np.nan), bounds=bounds_of_lowest
    )


@_quiet
def gap_to_best(rates: Estimate) -> Estimate:
    """The highest rate less each rate. A lower bound is above 0 only for a cell shown to trail."""
    each_pair = _pair_bounds(rates, difference, np.subtract, 0, len(rates.value))

    def bounds(alpha: float) -> Bounds:
        low, high = each_pair(alpha)
        return np.fmax.reduce(low, axis=0), high.max(axis=0)

    value = _highest(rates.value) - rates.value
    replicates = _highest(rates.replicates) - rates.replicates
    return Estimate(value, rates.n, replicates, rates.signs, cache(bounds), 1)


def largest(gaps: Estimate) -> Estimate:
    """The largest cell, from bounds that hold for all at once. An undefined cell leaves it open."""

    def bounds(alpha: float) -> Bounds:
        low, high = gaps.bounds(alpha / gaps.family)
        return np.fmax.reduce(low, keepdims=True), high.max(keepdims=True)

    value, replicates = np.fmax.reduce(gaps.value), np.fmax.reduce(gaps.replicates)
    return Estimate(value[None], gaps.n.sum()[None], replicates[None], gaps.signs, bounds, 1)


def _highest(values: np.ndarray) -> np.ndarray:
    """The highest defined cell, or NaN if there are not two to compare."""
    return np.where(np.isfinite(values).sum(axis=0) >= 2, np.fmax.reduce(values), np.nan)


def _pair_bounds(
    rates: Estimate,
    combine: Callable[[Estimate, Estimate], Estimate],
    operation: np.ufunc,
    same: float,
    compared: int,
) -> Callable[[float], Bounds]:
    """From alpha to bounds by [cell, other cell], which hold for all compared pairs at once.

    `combine` is `ratio` or `difference`, `operation` is the same for arrays, and `same` is what it
    gives for a cell and itself. `compared` is the number of cells that share the error rate.
    """
    size = len(rates.value)
    paired = size <= _MOST_CELLS_PAIRED
    first, second = np.indices((size, size)).reshape(2, -1) if paired else ([], [])
    pairs = combine(rates.take(first), rates.take(second))

    def bounds(alpha: float) -> Bounds:
        if paired:
            low, high = (
                side.reshape(size, size)
                for side in pairs.bounds(alpha / max(compared * (compared - 1) // 2, 1))
            )
        else:
            lows, highs = rates.bounds(alpha / max(compared, 1))
            low, high = operation.outer(lows, highs), operation.outer(highs, lows)
        np.fill_diagonal(low, same)
        np.fill_diagonal(high, same)
        return low, high

    return bounds
