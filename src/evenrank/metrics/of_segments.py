"""Metrics that tell a gap within segments from one that comes of who applies where.

They guard against Simpson's paradox. Each group is compared with the reference in every segment,
and the comparisons are combined by Mantel and Haenszel's weights. `strata` has the formulas.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from evenrank import reasons
from evenrank.metrics import ties
from evenrank.metrics.intervals import Bounds, Estimate
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.record import MetricResult, metric
from evenrank.metrics.standing import named_reference, taking_part
from evenrank.metrics.strata import Strata

_LEAST_OVERLAP = 0.5  # of the selected, who have to be in segments that can compare the groups


def against(m: Measurement, codes: np.ndarray) -> Iterator[tuple[MetricResult, Strata]]:
    """For each attribute: its pooled impact ratios, and its strata against their reference.

    `codes` has each row's stratum, from 0. A recommender's lists have none, since all of them draw
    on one catalogue.
    """
    if m.lists.eligible is not None:
        return
    for groups, ratios in zip(m.groups, m.figures("impact_ratio"), strict=False):
        if ratios.reference is not None:
            reference = groups.names.index(ratios.reference)
            yield ratios, Strata(m.selected, m.people, groups, codes, reference)


def _by_segment(m: Measurement) -> list[tuple[MetricResult, Strata]]:
    """`against` by segment. Rows with no segment form one more, or a blank could hide who lost."""
    return [] if m.lists.segments is None else list(against(m, m.lists.segments.codes + 1))


def _pinned(ratios: Estimate, reference: int, family: int) -> Estimate:
    """The ratios with the reference's own fixed at exactly 1, and infinite ones left undefined."""
    is_reference = np.arange(len(ratios.value)) == reference
    value = np.where(np.isfinite(ratios.value), ratios.value, np.nan)

    def bounds(alpha: float) -> Bounds:
        low, high = np.where(is_reference, 1, ratios.bounds(alpha))
        return low, high

    return replace(ratios, value=np.where(is_reference, 1, value), bounds=bounds, family=family)


@np.errstate(divide="ignore", invalid="ignore")
def _leads(ratios: Estimate, compared: np.ndarray, strata: Strata, independent: bool) -> Estimate:
    """For each group, the lowest ratio of any other group to it. NaN for the reference.

    Two groups are compared through the reference and also directly, since they may meet where it
    has nobody. The direct intervals assume that people are `independent`. If they are not, those
    intervals can withhold a pass, but cannot make a check fail.
    """
    others = compared[:, None] & ~np.eye(len(compared), dtype=bool)
    rivals = [at for at in np.flatnonzero(compared).tolist() if at != strata.reference]
    direct = {at: strata.against(at).ratio() for at in rivals if len(rivals) > 1}

    def lowest(values: np.ndarray) -> np.ndarray:
        return np.where(others & ~np.isnan(values)[:, None], values[:, None], np.inf).min(axis=0)

    def lowest_direct(read: Callable[[Estimate], np.ndarray]) -> np.ndarray:
        found = np.full(len(compared), np.nan)
        for at, to_it in direct.items():
            met = [rival for rival in rivals if rival != at and not np.isnan(to_it.value[rival])]
            found[at] = np.fmin.reduce(read(to_it)[met], initial=np.nan)
        return found

    def bounds(alpha: float) -> Bounds:
        (low, high), each = ratios.bounds(alpha), alpha / max(len(rivals) - 1, 1)
        top = lowest_direct(lambda to_it: to_it.bounds(each)[1]) if independent else np.nan
        bottom = lowest_direct(lambda to_it: to_it.bounds(alpha)[0])
        return np.fmin(lowest(low) / high, bottom), np.fmin(lowest(high) / low, top)

    value = np.fmin(lowest(ratios.value) / ratios.value, lowest_direct(lambda to_it: to_it.value))
    value[~compared | (np.arange(len(value)) == strata.reference)] = np.nan
    return replace(ratios, value=value, bounds=bounds)


def _lowest_under_ties(m: Measurement, strata: Strata, bases: np.ndarray) -> np.ndarray:
    """Each group's lowest adjusted ratio to any of the `bases`, if that one wins every tie."""
    groups, weights = strata.groups, ties.place_weights(m, by_position=False)
    least, most = ties.row_extremes(m.placement, weights, groups.codes, m.people)
    lowest = np.full(len(bases), np.nan)
    for base in np.flatnonzero(bases).tolist():
        selected = np.where(groups.codes == base, most, least)
        lowest = np.fmin(
            lowest, Strata(selected, m.people, groups, strata.strata, base).ratio().value
        )
    return lowest


@metric(
    "Adjusted impact ratio",
    "A group’s selection rate over that of the impact ratio’s reference, compared within each "
    "segment and then combined by Mantel and Haenszel’s weights. Opposite gaps cancel.",
    undefined="the group shares no segment in which someone of the reference was selected",
    threshold="min_impact",
    sentence="within segments, {group} is selected at {value:.2f} times the rate of "
    "{highest_group}",
    needs_pool=True,
    column="Adjusted",
    of_decisions={},
    by_segment=False,
    table=None,
)
def adjusted_impact_ratio(m: Measurement) -> Iterator[MetricResult]:
    for pooled, strata in m.shared(_by_segment):
        compared, units = taking_part(m, pooled), m.units
        ratios = strata.ratio() if units.are_independent else strata.resampled_ratio(units.rows)
        is_named = named_reference(m, pooled.attribute) is not None
        ratios = _pinned(ratios, strata.reference, int(compared.sum()) - 1)
        others = compared & (np.arange(len(compared)) != strata.reference)
        doubt = pooled.doubt
        if (strata.overlap()[others] < _LEAST_OVERLAP).any():
            doubt = reasons.LITTLE_OVERLAP
        # Without a named reference, the bound has to hold between any two groups.
        leads = None if is_named else _leads(ratios, compared, strata, units.are_independent)
        tie_range = None
        if m.shared(ties.has_open_ties):
            lowest = _lowest_under_ties(m, strata, compared & ~others if is_named else compared)
            tie_range = np.fmin(lowest, ratios.value), ratios.value
        yield replace(
            pooled,
            estimate=ratios,
            leads=leads,
            bases=None,
            doubt=doubt,
            tie_range=tie_range,
            rates=replace(pooled, estimate=ratios),
        )


def _described(pooled: MetricResult, values: np.ndarray) -> MetricResult:
    """A figure with no interval, over the same cells as `pooled`."""
    return MetricResult(pooled.attribute, pooled.keys, Estimate.exact(values, pooled.estimate.n))


@metric(
    "Adjusted p-value",
    "Cochran, Mantel and Haenszel’s test, two-sided and with no continuity correction, that a "
    "group and the reference have equal rates in every segment.",
    undefined="it is the reference, or no segment compares the two",
    is_test=True,
    of_decisions={},
    by_segment=False,
    table=None,
)
def adjusted_p_value(m: Measurement) -> Iterator[MetricResult]:
    if m.lists.has_top:  # The rows of a list compete for its places, so they are not independent.
        return
    for pooled, strata in m.shared(_by_segment):
        values = strata.p_values()
        values[strata.reference] = np.nan
        yield _described(pooled, values)


@metric(
    "Gap within segments",
    "The part of a group’s selection rate less the reference’s that remains when both apply to the "
    "segments alike: each segment’s gap, weighted by the mean of the two groups’ shares in it.",
    of_decisions={},
    by_segment=False,
    table=None,
)
def gap_within_segments(m: Measurement) -> Iterator[MetricResult]:
    for pooled, strata in m.shared(_by_segment):
        yield _described(pooled, strata.gap_within())


@metric(
    "Gap between segments",
    "The rest of that difference, which comes from who applies where.",
    of_decisions={},
    by_segment=False,
    table=None,
)
def gap_between_segments(m: Measurement) -> Iterator[MetricResult]:
    for pooled, strata in m.shared(_by_segment):
        assert pooled.rates is not None
        rates = pooled.rates.estimate.value
        yield _described(pooled, rates - rates[strata.reference] - strata.gap_within())
