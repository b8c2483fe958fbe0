"""Reasons to think that the pooled impact ratios do not tell the whole story."""

from collections.abc import Iterable, Iterator

import numpy as np

from evenrank.errors import option
from evenrank.fairness.target import Target
from evenrank.metrics.intervals import Estimate
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.of_segments import against
from evenrank.metrics.record import MetricResult, group_name
from evenrank.metrics.standing import taking_part

_LEAST_FACTOR = 1.1  # between two ratios, for their difference to be worth a sentence
_UNEVEN, _UNEVEN_Z = 1.5, 3.5


def cautions(m: Measurement, target: Target) -> list[list[str]]:
    """Sentences on like with like, and on the unknown. Each kind has its gravest first."""
    assert target.min_impact is not None
    within: Iterable[str] = ()
    if m.lists.segments is not None:
        within = _within_segments(m, target.min_impact, m.lists.segments.attribute)
    elif 1 < m.lists.n_queries < len(m.lists):
        within = _within_lists(m, target.min_impact)
    return [list(within), [sentence for _, sentence in sorted(_of_unknown(m))]]


def _within_segments(m: Measurement, least: float, name: str) -> Iterator[str]:
    pooled = {own.attribute: own for own in m.figures("impact_ratio")}
    for adjusted in m.figures("adjusted_impact_ratio"):
        if said := _disagreement(m, pooled[adjusted.attribute], adjusted.estimate, least, name):
            yield f"{said}."


def _within_lists(m: Measurement, least: float) -> Iterator[str]:
    advice = f"to judge each kind of list by itself, give {option('by')}"
    for pooled, strata in against(m, m.lists.queries):
        if said := _disagreement(m, pooled, strata.ratio(), least, "list"):
            yield f"{said}; {advice}."
            continue
        spread, z = strata.unevenness()
        is_uneven = (spread > _UNEVEN) & (z > _UNEVEN_Z) & (pooled.estimate.value >= least)
        if len(cells := np.flatnonzero(is_uneven & _others(m, pooled))):
            one, other = (
                group_name(own, pooled.attribute)
                for own in (pooled.keys[cells[0]][0], pooled.reference)
            )
            yield (
                f"Within lists, some favour {one} and others {other} by more than chance would, "
                f"which cancels when they are pooled; {advice}."
            )


def _others(m: Measurement, ratios: MetricResult) -> np.ndarray:
    return taking_part(m, ratios) & [group != ratios.reference for group, _ in ratios.keys]


@np.errstate(divide="ignore", invalid="ignore")
def _disagreement(
    m: Measurement, pooled: MetricResult, within: Estimate, least: float, where: str
) -> str | None:
    """Where the two lie on different sides of a threshold or of 1, and not by chance."""
    outside, inside = pooled.estimate.value, within.value
    low, high = within.interval(m.confidence)
    edges = [least, 1, 1 / least if least else np.inf]
    distance = np.abs(np.log(inside / outside))
    differs = (np.digitize(outside, edges) != np.digitize(inside, edges)) & (
        distance > np.log(_LEAST_FACTOR)
    )
    if not (differs := differs & ((outside < low) | (outside > high)) & _others(m, pooled)).any():
        return None
    cell = int(np.where(differs, distance, -1).argmax())
    one, other = (
        group_name(own, pooled.attribute) for own in (pooled.keys[cell][0], pooled.reference)
    )
    if np.isinf(inside[cell]):
        one, other, inside, outside = other, one, 1 / inside, 1 / outside
    return (
        f"Within each {where} that has both, {one} is selected at {inside[cell]:.2f} times the "
        f"rate of {other}, and pooled at {outside[cell]:.2f}: the difference comes from who "
        "applies where"
    )


def _of_unknown(m: Measurement) -> Iterator[tuple[float, str]]:
    """For each attribute, the lowest ratio that the unknown could hide, and a sentence on it."""
    pooled = {own.attribute: own for own in m.figures("impact_ratio")}
    names = "least_impact_ratio", "greatest_impact_ratio", "unknown_impact_ratio"
    for lowest, highest, unknown in zip(*map(m.figures, names), strict=True):
        ratios = pooled[lowest.attribute]
        values = np.where(taking_part(m, ratios), lowest.estimate.value, np.nan)
        if np.isnan(values).all() or not np.isfinite(against_known := unknown.estimate.value[0]):
            continue
        cell = int(np.nanargmin(values))
        sentence = (
            f"Those whose {ratios.attribute} is unknown are selected at {against_known:.2f} times "
            "the rate of the others. Were their groups known, the impact ratio for "
            f"{group_name(ratios.keys[cell][0], ratios.attribute)} could be anywhere from "
            f"{values[cell]:.2f} to {highest.estimate.value[cell]:.2f}."
        )
        yield values[cell], sentence
