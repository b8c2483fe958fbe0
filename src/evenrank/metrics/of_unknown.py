"""What those whose group is unknown could do to the impact ratios."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evenrank.data.groups import UNKNOWN, Groups
from evenrank.metrics.intervals import Estimate, ratio
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.record import OVERALL, MetricResult, metric
from evenrank.metrics.standing import group_sizes

MANY_UNKNOWN = 0.05
_TRAITS = {"of_decisions": {}, "table": "unknown"}


class _Unplaced(NamedTuple):
    """Each group's selected and size, and the unknown who were and were not selected."""

    ratios: MetricResult
    hits: np.ndarray
    trials: np.ndarray
    chosen: float
    rejected: float


def _with_many_unknown(m: Measurement) -> Iterator[tuple[Groups, MetricResult, float]]:
    for (groups, sizes), ratios in zip(
        m.shared(group_sizes), m.figures("impact_ratio"), strict=False
    ):
        if ratios.rates is not None and sizes[0] >= MANY_UNKNOWN * sizes.sum():
            yield groups, ratios, sizes[0]


def _unplaced(m: Measurement) -> list[_Unplaced]:
    found = []
    for groups, ratios, unknown in _with_many_unknown(m):
        hits = groups.totals(m.selected * m.people)
        found.append(_Unplaced(ratios, hits[1:], ratios.estimate.n, hits[0], unknown - hits[0]))
    return found


def _lowest_highest(hits: np.ndarray, trials: np.ndarray, rejected: float) -> float:
    """How far these groups' highest rate can be brought down by adding whole rejected people."""
    low, high = 0.0, np.max(hits / np.maximum(trials, 1e-300), initial=0)
    for _ in range(60 if high else 0):
        middle = (low + high) / 2
        needed = np.ceil(np.maximum(hits / middle - trials, 0)).sum()
        low, high = (low, middle) if needed <= np.ceil(rejected - 1e-9) else (middle, high)
    return high


@np.errstate(divide="ignore", invalid="ignore")
def _extremes(m: Measurement, is_greatest: bool) -> list[MetricResult]:
    figures = []
    for ratios, hits, trials, chosen, rejected in m.shared(_unplaced):
        assert ratios.bases is not None
        values = np.empty(len(hits))
        for code in range(len(hits)):
            rivals = ratios.bases & (np.arange(len(hits)) != code)
            if is_greatest:
                own = (hits[code] + chosen) / (trials[code] + chosen)
                best = _lowest_highest(hits[rivals], trials[rivals], rejected)
            else:
                own = hits[code] / (trials[code] + rejected)
                best = np.fmax.reduce(
                    (hits + chosen)[rivals] / (trials + chosen)[rivals], initial=0
                )
            values[code] = own / max(best, own if ratios.bases[code] else 0)
        figures.append(MetricResult(ratios.attribute, ratios.keys, Estimate.exact(values, trials)))
    return figures


_OVER = "that a group’s impact ratio could be, over every way to assign the unknown to the groups."


@metric("Least impact ratio", f"The lowest {_OVER}", **_TRAITS)
def least_impact_ratio(m: Measurement) -> list[MetricResult]:
    return _extremes(m, False)


@metric("Greatest impact ratio", f"The highest {_OVER}", **_TRAITS)
def greatest_impact_ratio(m: Measurement) -> list[MetricResult]:
    return _extremes(m, True)


@metric(
    "Unknown against known",
    "The selection rate of those whose group is unknown, over that of all the others.",
    undefined="nobody of a known group was selected",
    **_TRAITS,
)
def unknown_impact_ratio(m: Measurement) -> Iterator[MetricResult]:
    for groups, _, _ in _with_many_unknown(m):
        sides = Groups((groups.codes != UNKNOWN).astype(np.int32), ("unknown", "known"))
        rates = m.units.people.mean(m.selected, sides)
        yield MetricResult(groups.attribute, OVERALL, ratio(rates.take([0]), rates.take([1])))
