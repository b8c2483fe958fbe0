"""Metrics of missing group labels: how far they could move the impact ratios.

The extremes are worst-case bounds, over every way to assign the unknown to the groups. They are
measured only for an attribute that is unknown for at least 5% of the people.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from evenrank.data.groups import UNKNOWN, Groups
from evenrank.metrics.intervals import Estimate, ratio
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.of_groups import rates_by_list
from evenrank.metrics.record import OVERALL, MetricResult, metric
from evenrank.metrics.standing import group_sizes
from evenrank.metrics.unknown_extremes import greatest_ratios, least_ratios

_MANY_UNKNOWN = 0.05


class _Outcomes(NamedTuple):
    """One attribute's impact `ratios`, and the counts behind them.

    `hits` and `trials` are each group's selected and its size. `chosen` and `rejected` are the
    people of unknown group who were and were not selected.
    """

    ratios: MetricResult
    hits: np.ndarray
    trials: np.ndarray
    chosen: float
    rejected: float


def _with_many_unknown(m: Measurement) -> Iterator[tuple[Groups, MetricResult, float]]:
    """Each such attribute's groups, its impact ratios and its number of unknown."""
    for (groups, sizes), ratios in zip(
        m.shared(group_sizes), m.figures("impact_ratio"), strict=False
    ):
        if ratios.rates is not None and sizes[0] >= _MANY_UNKNOWN * sizes.sum():
            yield groups, ratios, sizes[0]


def _outcomes(m: Measurement) -> list[_Outcomes]:
    found = []
    for groups, ratios, unknown in _with_many_unknown(m):
        hits = groups.totals(m.selected * m.people)
        found.append(_Outcomes(ratios, hits[1:], ratios.estimate.n, hits[0], unknown - hits[0]))
    return found


def _extremes(m: Measurement, extreme: Callable[..., np.ndarray]) -> Iterator[MetricResult]:
    for ratios, hits, trials, chosen, rejected in m.shared(_outcomes):
        values = extreme(hits, trials, ratios.bases, chosen, rejected)
        yield MetricResult(ratios.attribute, ratios.keys, Estimate.exact(values, trials))


_OVER = "that a group’s impact ratio could be, over every way to assign the unknown to the groups."


@metric("Least impact ratio", f"The lowest {_OVER}", of_decisions={}, table="unknown")
def least_impact_ratio(m: Measurement) -> Iterator[MetricResult]:
    return _extremes(m, least_ratios)


@metric("Greatest impact ratio", f"The highest {_OVER}", of_decisions={}, table="unknown")
def greatest_impact_ratio(m: Measurement) -> Iterator[MetricResult]:
    return _extremes(m, greatest_ratios)


@metric(
    "Unknown against known",
    "The selection rate of those whose group is unknown, over that of all the others.",
    undefined="nobody of a known group was selected",
    of_decisions={},
    table="unknown",
)
def unknown_impact_ratio(m: Measurement) -> Iterator[MetricResult]:
    for groups, _, _ in _with_many_unknown(m):
        sides = Groups((groups.codes != UNKNOWN).astype(np.int32), ("unknown", "known"))
        if (eligible := m.lists.eligible) is None:
            rates = m.units.people.mean(m.selected, sides)
        else:
            trials = np.column_stack([eligible[:, 0], eligible[:, 1:].sum(axis=1)])
            rates = rates_by_list(m, m.selected, sides, trials)
        yield MetricResult(groups.attribute, OVERALL, ratio(rates.take([0]), rates.take([1])))
