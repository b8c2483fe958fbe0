"""One-sided t tests of a bound, from each independent unit's hits and trials.

A bound is a set of contrasts, each linear in one or two rates. It holds only if all of them do, so
each is tested at the full level, with no correction for their number.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from evenrank.fairness.bound import Bound
from evenrank.fairness.inequalities import LinearInequality, sides_of
from evenrank.metrics.record import METRICS
from evenrank.metrics.unit_sums import SummedRates

FEWEST_HOLDERS = 20  # with fewer units behind a rate, its variance means little
_POWER = 0.9
_quiet = np.errstate(divide="ignore", invalid="ignore")


class Rates(NamedTuple):
    """Some cells' `values`, and how far leaving out a unit moves them, by [unit, cell].

    `holders` is Kish's count of the units behind each: one that holds most of a cell is about one.
    """

    values: np.ndarray
    influences: np.ndarray
    holders: np.ndarray

    @classmethod
    @_quiet
    def of(cls, estimate: SummedRates, by_row: bool) -> "Rates":
        """A row was given half of each of its pairs, and leaving it out takes them whole."""
        influences, holders, whole = [], [], 2 if by_row else 1
        for hits, trials, scale, spread in estimate.terms:
            total = trials.sum(axis=0)
            residuals = hits - hits.sum(axis=0) / total * trials
            of_units = scale * whole * residuals / (total - whole * trials)
            influences.append(np.vstack([of_units, scale * spread]))
            holders.append(np.nan_to_num(total**2 / ((whole * trials) ** 2).sum(axis=0)))
        summed = np.nan_to_num(np.sum(influences, axis=0), posinf=0, neginf=0)
        return cls(estimate.value, summed, np.min(holders, axis=0))

    def take(self, *cells: int) -> "Rates":
        at = list(cells)
        return Rates(self.values[at], self.influences[:, at], self.holders[at])


class Limits(NamedTuple):
    """A figure, and the limits that it is within at some confidence, in its own units.

    `error` is the largest standard error among its `contrasts`, and `floor` the most that units
    unlike all those seen could add to one.
    """

    value: float
    low: float
    high: float
    error: float
    floor: float
    holders: float
    contrasts: int

    def growth(self, margin: float, drift: float, confidence: float) -> float:
        """How many times the data would give a model fitted `margin` inside the bound 90% power.

        Both halves have their error. If the figure has drifted further than that from its fitted
        value, as that of trees can, the drift is taken to shrink as an error does.
        """
        spread = math.sqrt(2) * ndtri(1 - (1 - _POWER) / max(self.contrasts, 2)) * self.error
        reach = ndtri(confidence) * self.error + np.fmax(spread, drift)
        for_holders = 1.5 * FEWEST_HOLDERS / max(self.holders, 0.5)
        needs = np.array([(reach / margin) ** 2, 2 * self.floor / margin, for_holders])
        return float(needs[np.isfinite(needs)].max())


@_quiet
def find_limits(rates: Rates, bound: Bound, confidence: float) -> Limits:
    """The limits meet the bound if and only if each of its contrasts passes its test."""
    values, is_gap = rates.values, METRICS[bound.metric].best == "low"
    value = np.ptp(values) if is_gap else values.min() / (1 if bound.is_share else values.max())
    low, high, errors, floors = 0.0, 0.0 if is_gap else 1.0, [0.0], [0.0]
    sides = sides_of((None, None), bound)
    for side in sides:
        excess, reach, error, floor = side_test(rates, side, confidence)
        ends = np.asarray(side.value_at(excess + reach, values))  # type: ignore[arg-type]
        counted = ~np.eye(len(values), dtype=bool) if side.rival else np.eye(1, dtype=bool)
        if side.own > 0:
            high = float(np.fmax.reduce(ends[counted]))
        else:
            low = max(float(np.fmin.reduce(ends[counted])), 0.0)
        unit = 1 if is_gap or bound.is_share else np.add.outer(values, values) / 2
        errors.append(np.fmax.reduce((error / unit)[counted]))
        floors.append(np.fmax.reduce((floor / unit)[counted]))
    contrasts = len(sides) * max(len(values) * (len(values) - 1), 1)
    worst = float(np.nanmax(errors)), float(np.nanmax(floors)), float(rates.holders.min())
    return Limits(float(value), low, min(high, 2.0 if is_gap else 1.0), *worst, contrasts)


@_quiet
def side_test(rates: Rates, side: LinearInequality, confidence: float) -> tuple[np.ndarray, ...]:
    """By [cell, rival]: a contrast, how far above that it could be, its standard error, its floor.

    A t test alone passes too often where events are rare, as few are seen just when their variance
    seems small. So the variance grows with the distance, as in Wilson's interval, by the size of a
    typical jump; and however alike the units are, the unseen may hold some that are not.
    """
    values, moves, holders = rates
    a, b = side.own, side.rival
    squares, cubes = (moves**2).sum(axis=0), (moves**3).sum(axis=0)
    products, mixed = moves.T @ moves, (moves**2).T @ moves
    variance = np.maximum(np.add.outer(a * a * squares, b * b * squares) + 2 * a * b * products, 0)
    skew = np.add.outer(a**3 * cubes, b**3 * cubes) + 3 * a * b * (a * mixed + b * mixed.T)
    jump = np.where(variance > 1e-24, np.maximum(skew / variance, 0), 0)
    fewest = np.minimum.outer(holders, holders)
    t = stdtrit(np.maximum(fewest - 1, 1), confidence)
    reach = t * (t * jump / 2 + np.sqrt((t * jump / 2) ** 2 + variance))
    # In an unlike unit a rate is off by all of its range, or for a ratio, one group takes all.
    span = 1 if side.constant or a > 0 else np.add.outer(values, values)
    floor = -math.log(1 - confidence) / fewest * span
    excess = np.add.outer(a * values, b * values) + side.constant
    return excess, np.maximum(reach, floor), np.sqrt(variance), floor
