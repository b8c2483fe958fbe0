"""Reasons to think that the pooled impact ratios do not tell the whole story.

There are two. Pooling can hide or make a gap (Simpson's paradox), which a comparison within each
segment or list shows. And people of unknown group may belong mostly to one group.
"""

from collections.abc import Iterator

import numpy as np

from evenrank.errors import option
from evenrank.fairness.target import Target
from evenrank.metrics.intervals import Estimate
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.of_segments import against
from evenrank.metrics.record import MetricResult
from evenrank.metrics.standing import taking_part
from evenrank.metrics.within_lists import LEAST_FACTOR
from evenrank.reasons import group_name


def cautions(m: Measurement, target: Target) -> list[list[str]]:
    """The sentences on pooling, and those on the unknown, with the gravest of each kind first.

    `target` has to bound the impact ratio, as `Target.for_audit` does.
    """
    bound = target.bound("impact_ratio")
    assert bound is not None
    on_pooling: list[str] = []
    if m.lists.segments is not None:
        on_pooling += _within_segments(m, bound.low, m.lists.segments.attribute)
    elif 1 < m.lists.n_queries < len(m.lists):
        on_pooling += _within_lists(m, bound.low)
    return [on_pooling, [sentence for _, sentence in sorted(_of_unknown(m))]]


def _within_segments(m: Measurement, threshold: float, column: str) -> Iterator[str]:
    pooled = {figure.attribute: figure for figure in m.figures("impact_ratio")}
    for adjusted in m.figures("adjusted_impact_ratio"):
        ratios = pooled[adjusted.attribute]
        if sentence := _disagreement(m, ratios, adjusted.estimate, threshold, column):
            yield f"{sentence}."


def _within_lists(m: Measurement, threshold: float) -> Iterator[str]:
    """Where no segments were named, each list is tried as one."""
    advice = f"to judge each kind of list by itself, give {option('by')}"
    for pooled, strata in against(m, m.lists.queries):
        if sentence := _disagreement(m, pooled, strata.ratio(), threshold, "list"):
            yield f"{sentence}; {advice}."


def _compared(m: Measurement, ratios: MetricResult) -> np.ndarray:
    """bool[cells]: the groups that take part, other than the reference."""
    return taking_part(m, ratios) & [group != ratios.reference for group, _ in ratios.keys]


def _names(ratios: MetricResult, cell: int) -> tuple[str, str]:
    """A cell's group and the reference, quoted for a sentence."""
    group = ratios.keys[cell][0]
    return group_name(group, ratios.attribute), group_name(ratios.reference, ratios.attribute)


@np.errstate(divide="ignore", invalid="ignore")
def _disagreement(
    m: Measurement, pooled: MetricResult, stratified: Estimate, threshold: float, stratum: str
) -> str | None:
    """On the group whose ratio within strata is furthest from its pooled one, if that matters.

    It does if the two lie on different sides of the threshold or of 1, and not by chance.
    """
    overall, within = pooled.estimate.value, stratified.value
    low, high = stratified.interval(m.confidence)
    edges = [threshold, 1, 1 / threshold if threshold else np.inf]
    distance = np.abs(np.log(within / overall))
    differs = (
        (np.digitize(overall, edges) != np.digitize(within, edges))
        & (distance > np.log(LEAST_FACTOR))
        & ((overall < low) | (overall > high))
        & _compared(m, pooled)
    )
    if not differs.any():
        return None
    cell = int(np.where(differs, distance, -1).argmax())
    group, other = _names(pooled, cell)
    if np.isinf(within[cell]):  # Stated the other way round, it is 0.
        group, other, within, overall = other, group, 1 / within, 1 / overall
    return (
        f"Within each {stratum} that has both, {group} is selected at {within[cell]:.2f} times the "
        f"rate of {other}, and pooled at {overall[cell]:.2f}: the difference comes from who "
        "applies where"
    )


def _of_unknown(m: Measurement) -> Iterator[tuple[float, str]]:
    """For each attribute, the lowest ratio that the unknown could hide, and a sentence on it."""
    pooled = {figure.attribute: figure for figure in m.figures("impact_ratio")}
    for lowest, highest, unknown in zip(
        m.figures("least_impact_ratio"),
        m.figures("greatest_impact_ratio"),
        m.figures("unknown_impact_ratio"),
        strict=True,
    ):
        ratios, against_known = pooled[lowest.attribute], unknown.estimate.value[0]
        values = np.where(taking_part(m, ratios), lowest.estimate.value, np.nan)
        if np.isnan(values).all() or not np.isfinite(against_known):
            continue
        cell = int(np.nanargmin(values))
        sentence = (
            f"Those whose {ratios.attribute} is unknown are selected at {against_known:.2f} times "
            "the rate of the others. Were their groups known, the impact ratio for "
            f"{group_name(ratios.keys[cell][0], ratios.attribute)} could be anywhere from "
            f"{values[cell]:.2f} to {highest.estimate.value[cell]:.2f}."
        )
        yield values[cell], sentence
