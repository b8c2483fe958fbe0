"""One-sided confidence limits for a certificate, by t tests on jackknifed per-unit sums.

A bound holds if each of its contrasts does: an inequality of `inequalities`, for one cell and one
rival. This is an intersection–union test, so each contrast is tested at the full level, with no
correction for their number. A unit is a held-out query, or all those of one user.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from evenrank.fairness.bound import Bound
from evenrank.fairness.inequalities import LinearInequality, sides_of
from evenrank.metrics.record import METRICS
from evenrank.metrics.unit_sums import SummedRates

FEWEST_UNITS = 20  # With fewer behind a rate, its variance means little.
_POWER = 0.9
_quiet = np.errstate(divide="ignore", invalid="ignore")


class Rates(NamedTuple):
    """The rates of some cells, with their jackknife influences.

    Attributes:
        values: float[cells].
        influences: float[unit, cell], how far leaving out a unit moves each rate. The sources of
            error in estimated propensities are further rows.
        units: float[cells], Kish's effective number of units behind each rate. It is near 1 if one
            unit holds most of the cell.
    """

    values: np.ndarray
    influences: np.ndarray
    units: np.ndarray

    @classmethod
    @_quiet
    def of(cls, estimate: SummedRates, by_row: bool) -> "Rates":
        """From per-unit sums. `by_row` says that the units are the rows of a single list."""
        # A row was given half of each of its pairs, and leaving it out removes them in full.
        factor = 2 if by_row else 1
        influences, units = [], []
        for hits, trials, scale, spread in estimate.terms:
            total = trials.sum(axis=0)
            residuals = hits - hits.sum(axis=0) / total * trials
            of_units = scale * factor * residuals / (total - factor * trials)
            influences.append(np.vstack([of_units, scale * spread]))
            units.append(np.nan_to_num(total**2 / ((factor * trials) ** 2).sum(axis=0)))
        summed = np.nan_to_num(np.sum(influences, axis=0), posinf=0, neginf=0)
        return cls(estimate.value, summed, np.min(units, axis=0))

    def take(self, cells: Sequence[int]) -> "Rates":
        """Those of some cells."""
        at = list(cells)
        return Rates(self.values[at], self.influences[:, at], self.units[at])


class Limits(NamedTuple):
    """A share, a gap or a lowest ratio, with its one-sided confidence limits.

    Attributes:
        value: The figure on the held-out data.
        low: Its lower limit, or the least possible value if the bound has no lower end.
        high: Its upper limit, or the greatest possible value.
        error: The largest standard error among its contrasts, in the figure's own scale.
        floor: The most that units unlike all those seen could add to a contrast, in that scale.
        units: The fewest effective units behind any of its rates.
        contrasts: The number of contrasts that were tested.
    """

    value: float
    low: float
    high: float
    error: float
    floor: float
    units: float
    contrasts: int

    def growth(self, margin: float, drift: float, confidence: float) -> float:
        """How many times this much data would pass with 90% power.

        Args:
            margin: How far inside the bound the model was fitted.
            drift: How much of that margin the held-out figure lost. Both halves have their error.
                A drift beyond that, as trees can have, is taken to shrink as an error does.
            confidence: The level of the test.
        """
        spread = math.sqrt(2) * ndtri(1 - (1 - _POWER) / max(self.contrasts, 2)) * self.error
        reach = ndtri(confidence) * self.error + np.fmax(spread, drift)
        for_units = 1.5 * FEWEST_UNITS / max(self.units, 0.5)
        needs = np.array([(reach / margin) ** 2, 2 * self.floor / margin, for_units])
        return float(needs[np.isfinite(needs)].max())


class ContrastTest(NamedTuple):
    """One inequality's test, with each field as float[cell, rival].

    It holds where `excess` + `reach` is below 0. `reach` is the distance to the upper confidence
    limit, `error` the standard error, and `floor` the least that `reach` can be.
    """

    excess: np.ndarray
    reach: np.ndarray
    error: np.ndarray
    floor: np.ndarray


@_quiet
def find_limits(rates: Rates, bound: Bound, confidence: float) -> Limits:
    """The figure of these rates, with limits that meet the bound just if all contrasts pass."""
    values, is_gap = rates.values, METRICS[bound.metric].best == "low"
    value = np.ptp(values) if is_gap else values.min() / (1 if bound.is_share else values.max())
    low, high = 0.0, 0.0 if is_gap else 1.0
    errors, floors = [0.0], [0.0]
    sides = sides_of((None, None), bound)
    for side in sides:
        test = side_test(rates, side, confidence)
        ends = side.value_at(test.excess + test.reach, values)
        counted = ~np.eye(len(values), dtype=bool) if side.rival else np.eye(1, dtype=bool)
        if side.slope > 0:
            high = float(np.fmax.reduce(ends[counted]))
        else:
            low = max(float(np.fmin.reduce(ends[counted])), 0.0)
        scale = 1 if is_gap or bound.is_share else np.add.outer(values, values) / 2
        errors.append(np.fmax.reduce((test.error / scale)[counted]))
        floors.append(np.fmax.reduce((test.floor / scale)[counted]))
    return Limits(
        value=float(value),
        low=low,
        high=min(high, 2.0 if is_gap else 1.0),
        error=float(np.nanmax(errors)),
        floor=float(np.nanmax(floors)),
        units=float(rates.units.min()),
        contrasts=len(sides) * max(len(values) * (len(values) - 1), 1),
    )


@_quiet
def side_test(rates: Rates, side: LinearInequality, confidence: float) -> ContrastTest:
    """Test one inequality for every cell against every rival.

    A plain t test passes too often where events are rare, as few are seen just when their variance
    seems small. So the variance grows with the distance, as in Wilson's interval, by the size of a
    typical jump. And however alike the units are, the population may hold some that are not, which
    sets a floor like the rule of three.
    """
    values, moves, units = rates
    a, b = side.slope, side.rival
    squares, cubes = (moves**2).sum(axis=0), (moves**3).sum(axis=0)
    products, mixed = moves.T @ moves, (moves**2).T @ moves
    variance = np.maximum(np.add.outer(a * a * squares, b * b * squares) + 2 * a * b * products, 0)
    skew = np.add.outer(a**3 * cubes, b**3 * cubes) + 3 * a * b * (a * mixed + b * mixed.T)
    jump = np.where(variance > 1e-24, np.maximum(skew / variance, 0), 0)
    fewest = np.minimum.outer(units, units)
    t = stdtrit(np.maximum(fewest - 1, 1), confidence)
    reach = t * (t * jump / 2 + np.sqrt((t * jump / 2) ** 2 + variance))
    # In an unlike unit a rate is off by all of its range, or for a ratio, one group takes all.
    span = 1 if side.constant or a > 0 else np.add.outer(values, values)
    floor = -math.log(1 - confidence) / fewest * span
    excess = np.add.outer(a * values, b * values) + side.constant
    return ContrastTest(excess, np.maximum(reach, floor), np.sqrt(variance), floor)
