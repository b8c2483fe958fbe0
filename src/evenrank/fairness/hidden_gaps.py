"""Withholds the pass of a ratio over all the lists, if the lists one by one show a gap."""

from collections.abc import Iterable

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.fairness.checks import PASS, Check, withhold_passes
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.positions import position_weights
from evenrank.metrics.record import MetricResult
from evenrank.metrics.standing import named_reference, taking_part
from evenrank.metrics.strata import Strata
from evenrank.metrics.within_lists import (
    LEAST_FACTOR,
    POOLED_RATIOS,
    Gap,
    has_strata,
    hidden_gap,
    opposed_gap,
    strata_of_lists,
)
from evenrank.reasons import Reason


def with_hidden_gaps(m: Measurement, checks: list[Check]) -> list[Check]:
    """The checks, with a doubt on the passing ratio of a group that trails within lists."""
    bounds = {
        check.metric: check.bound
        for check in checks
        if check.metric in POOLED_RATIOS and check.bound and check.verdict == PASS
    }
    doubts: dict[tuple[str | None, ...], Reason] = {}
    for metric, bound in bounds.items():
        for ratios, strata in zip(m.figures(metric), strata_of_lists(m, metric), strict=False):
            if ratios.reference is not None and (gap := _gap(m, ratios, strata, bound.low)):
                doubts[metric, ratios.attribute, ratios.keys[gap.group][0]] = gap.doubt
    return withhold_passes(
        checks, lambda check: doubts.get((check.metric, check.attribute, check.group))
    )


def with_gaps_in_chosen(
    checks: Iterable[Check], lists: Candidates, rows: np.ndarray, ranks: np.ndarray
) -> list[Check]:
    """The same for a fit's checks of the chosen `rows` at these `ranks`, as an exact audit does."""
    groups, segments = lists.groups, lists.segments

    def doubt_of(check: Check) -> Reason | None:
        if not (check.metric in POOLED_RATIOS and check.bound and groups and has_strata(lists)):
            return None
        amounts, is_inside = np.zeros(len(lists)), np.ones(len(lists), bool)
        amounts[rows] = position_weights(ranks) if check.metric == "exposure_ratio" else 1
        if segments and check.segment is not None:
            is_inside = segments.codes == segments.names.index(check.segment)
        strata = Strata(amounts, is_inside, groups, lists.queries, 0)
        compared = ~groups.are_aside(check.segment)
        least = bound_for_counts(check, bool(segments))
        gap = hidden_gap(strata, compared, least, is_counted=True)
        return None if gap is None else gap.doubt

    return withhold_passes(checks, doubt_of)


def bound_for_counts(check: Check, has_segments: bool) -> float:
    """The bound within lists, for a fit's check of a ratio."""
    assert check.bound is not None
    return _for_counts(check.bound.low, has_segments and check.segment is None)


def _for_counts(least: float, spans_segments: bool) -> float:
    """The bound within lists. A fit may leave every segment on it, and so all the lists too."""
    return least / LEAST_FACTOR if spans_segments else least


def _gap(m: Measurement, ratios: MetricResult, strata: Strata, least: float) -> Gap | None:
    compared, base = taking_part(m, ratios), ratios.keys.index((ratios.reference, None))
    gap = hidden_gap(
        strata,
        compared,
        _for_counts(least, m.lists.segments is not None) if m.settings.exact else least,
        claimed=ratios.estimate.value,
        reference=base if named_reference(m, ratios.attribute) else None,
        is_counted=m.settings.exact,
    )
    if gap is None and ratios.metric == "impact_ratio" and _should_lean_one_way(m):
        return opposed_gap(strata.against(base), compared, least)
    return gap


def _should_lean_one_way(m: Measurement) -> bool:
    """Whether lists that lean both ways are news: they are of people, and no segments part them.

    Lists of recurring items lean with each user's taste. An exact audit only counts.
    """
    if m.settings.exact or m.lists.segments is not None:
        return False
    return m.whole.shared(_are_of_people)


def _are_of_people(m: Measurement) -> bool:
    lists = m.lists
    if not lists.has_top or lists.items is None or lists.persons is not None:
        return True
    return bool(2 * np.count_nonzero(np.bincount(lists.items)) > len(lists))
