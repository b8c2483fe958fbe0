"""A bound, rewritten as inequalities that are linear in one or two rates.

A ratio a / b ≥ r becomes −a + r·b ≤ 0, a gap a − b ≤ t becomes a − b − t ≤ 0, and a share has one
for each of its ends. The mean and variance of a linear form follow from per-unit sums, so the
certificates and the monitor test these in place of an interval on the ratio.
"""

from typing import NamedTuple, TypeVar

import numpy as np

from evenrank.fairness.bound import Bound
from evenrank.metrics.record import METRICS, Key, MetricResult

Number = TypeVar("Number", float, np.ndarray)


class LinearInequality(NamedTuple):
    """One way to break a bound: slope · rate + rival · (a rival's rate) + constant > 0.

    The left side is the *excess*. `cell` says whose rate it is, and `rival` is 0 for a share.
    """

    cell: Key
    slope: float
    rival: float
    constant: float

    def value(self, rate: Number, rival_rate: Number) -> Number:
        """The figure that these rates make: a share, a gap or a ratio."""
        if not self.rival:
            return rate
        return rate - rival_rate if self.slope > 0 else rate / rival_rate

    def value_at(self, excess: Number, rival_rate: Number) -> Number:
        """The figure that would have this `excess`, given the rival's rate."""
        rest = excess - self.constant
        if self.rival:  # A share has no rival, whose rate may then be NaN.
            rest = rest - self.rival * rival_rate
        return self.value(rest / self.slope, rival_rate)


def sides_of(cell: Key, bound: Bound | None) -> list[LinearInequality]:
    """An inequality for each end of the bound that a figure could cross."""
    if bound is None:
        return []
    sides = []
    if bound.is_share:
        if bound.low > 0:
            sides.append(LinearInequality(cell, -1, 0, bound.low))
        if bound.high < 1:
            sides.append(LinearInequality(cell, 1, 0, -bound.high))
    elif METRICS[bound.metric].best == "low":
        sides.append(LinearInequality(cell, 1, -1, -bound.high))
    elif bound.low > 0:
        sides.append(LinearInequality(cell, -1, bound.low, 0))
    return sides


def compared_rates(figure: MetricResult) -> MetricResult:
    """The figure of the rates that a ratio or a gap compares. For a share, the figure itself."""
    return figure.rates or figure.between or figure
