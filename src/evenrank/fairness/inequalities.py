"""A bound as inequalities that are linear in rates, for the tests that are not intervals."""

from typing import NamedTuple

from evenrank.fairness.bound import Bound
from evenrank.metrics.record import METRICS, Key, MetricResult


class LinearInequality(NamedTuple):
    """One way for a cell to break a bound: own · rate + rival · rival's rate + constant > 0."""

    cell: Key
    own: float
    rival: float
    constant: float

    def value(self, rate: float, rival_rate: float) -> float:
        """The figure that these rates make: a ratio, a gap or a share."""
        if not self.rival:
            return rate
        return rate - rival_rate if self.own > 0 else rate / rival_rate

    def value_at(self, excess: float, rival_rate: float) -> float:
        """The figure at which the bound is broken by this much."""
        pull = self.rival * rival_rate if self.rival else 0
        return self.value((excess - self.constant - pull) / self.own, rival_rate)


def sides_of(cell: Key, bound: Bound | None) -> list[LinearInequality]:
    if bound is None:
        return []
    if bound.is_share:
        floor, ceiling = (
            LinearInequality(cell, -1, 0, bound.low),
            LinearInequality(cell, 1, 0, -bound.high),
        )
        return [floor] * (bound.low > 0) + [ceiling] * (bound.high < 1)
    if METRICS[bound.metric].best == "low":
        return [LinearInequality(cell, 1, -1, -bound.high)]
    return [LinearInequality(cell, -1, bound.low, 0)] * (bound.low > 0)


def compared_rates(figure: MetricResult) -> MetricResult:
    return figure.rates or figure.between or figure
