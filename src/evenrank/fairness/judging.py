"""Judges lists against a target with the audit's metrics: it measures them, and makes the checks.

`check_target` does all of it. The audit calls the steps one by one, as it also reports the figures
that the target does not ask for. `cells` makes the checks of one figure. This module adds those
within segments, those of metrics that could not be measured, and the second readings: where a
table can be read in two ways, a check passes only if it does in both.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenrank import reasons
from evenrank.data.audit_data import AuditData
from evenrank.data.names import name_key
from evenrank.data.truncation import Truncation
from evenrank.fairness.accuracy_readings import with_accuracy_doubts, with_missing_labels
from evenrank.fairness.bound import Bound
from evenrank.fairness.cells import cell_checks
from evenrank.fairness.checks import PASS, Check, withhold_passes
from evenrank.fairness.constraints import ProviderFloor
from evenrank.fairness.hidden_gaps import with_hidden_gaps
from evenrank.fairness.kept_gaps import with_kept_gaps
from evenrank.fairness.target import Target
from evenrank.fairness.unknown_checks import with_unknown_groups, with_unknown_items
from evenrank.metrics.measurement import Measurement, MetricSettings, TargetParams
from evenrank.metrics.positions import ranks_as_positions, why_gaps
from evenrank.metrics.record import METRICS, MetricResult
from evenrank.metrics.segments import in_segment
from evenrank.reasons import Reason

# The metrics that count who is in the top k, and would count decisions if the table had them.
_OF_SELECTION = ("impact_ratio", "adjusted_impact_ratio")
_BESIDE_IMPACT_RATIO = ("selection_rate", "z_score", "p_value")
_WHY_UNMEASURED = {
    "adjusted_impact_ratio": reasons.NEEDS_SEGMENTS,
    "qualified_impact_ratio": reasons.NEEDS_LABELS,
}


def check_target(
    audit_data: AuditData, target: Target, settings: MetricSettings
) -> tuple[Check, ...]:
    """The checks that the target asks for and no others, overall and within each segment."""
    m = measurement(audit_data, target, settings)
    metrics = dict.fromkeys(bound.metric for bound in target.bounds)
    checks = check_figures(m, measure(m, metrics), target)
    checks += check_segments(m, checks, target)
    checks = [check for check in checks if is_asked(check, target)]
    return (*checks, *unmeasured(target, checks))


def target_params(target: Target) -> TargetParams:
    """The part of a target that the metrics need."""
    params = TargetParams(
        capacity=target.capacity,
        reference=target.policy.reference or (),
        min_group_share=target.policy.min_group_share,
        whole_pool=target.policy.whole_pool,
    )
    floor = target.find(ProviderFloor)
    return params if floor is None else replace(params, provider_shares=floor.provider_shares)


def measurement(audit_data: AuditData, target: Target, settings: MetricSettings) -> Measurement:
    """The lists, ready to measure. They are sorted, so that their order moves no interval."""
    return Measurement.of(audit_data.in_content_order(), target.k, settings, target_params(target))


def is_asked(check: Check, target: Target) -> bool:
    """Whether the check is part of the verdict on this target."""
    return target.asks_for(check.metric, check.category, check.group)


def measure(m: Measurement, metrics: Iterable[str]) -> list[MetricResult]:
    """The figures of these metrics, in their order."""
    # Pairs come last and need the most memory, so they are counted before anything else is held.
    measured = {name: m.figures(name) for name in reversed(list(metrics))}
    return [figure for figures in reversed(measured.values()) for figure in figures]


def check_figures(m: Measurement, figures: Iterable[MetricResult], target: Target) -> list[Check]:
    """A check for each cell of these figures. A pass has to survive any second reading."""
    checks = with_missing_labels(m, with_hidden_gaps(m, cell_checks(m, figures, target)))
    checks = with_unknown_items(m, with_unknown_groups(m, checks), target)
    if not m.lists.has_top:
        return checks
    if m.whole.shared(scores_are_decisions):
        doubt = reasons.SCORES_ARE_DECISIONS
        checks = [
            replace(check, doubt=doubt) if check.metric in _OF_SELECTION else check
            for check in checks
        ]
    checks = with_accuracy_doubts(m, checks, target)
    for find_reading in (_without_suspect_lists, _with_ranks_as_positions):
        passed = {check.metric for check in checks if check.verdict == PASS}
        if passed and (reading := find_reading(m, [name for name in METRICS if name in passed])):
            checks = _upheld_by(reading, checks, target)
    return with_kept_gaps(m, checks)


def check_segments(m: Measurement, overall: Iterable[Check], target: Target) -> list[Check]:
    """Within each segment, the checks of the `overall` figures that the target asks for.

    A figure that a segment cannot give gets an undefined check, so that it cannot pass. An impact
    ratio comes with its selection rates and their tests, which have no bound.
    """
    wanted = {
        (check.metric, check.attribute): check
        for check in overall
        if check.bound is not None and is_asked(check, target) and METRICS[check.metric].by_segment
    }
    if m.lists.segments is None or not wanted:
        return []
    judged = dict.fromkeys(metric for metric, _ in wanted)
    beside = _BESIDE_IMPACT_RATIO if "impact_ratio" in judged else ()
    checks = []
    for code, name in enumerate(m.lists.segments.names):
        found, why = [], reasons.EMPTY_SEGMENT
        if (part := in_segment(m, code)) is not None:
            figures = [figure for figure in measure(part, [*beside, *judged]) if figure.judged]
            found = check_figures(part, figures, target)
            found = [check for check in found if check.metric in beside or is_asked(check, target)]
            splits_lists = part.lists.has_top and part.placement.is_part
            why = reasons.LISTS_SPAN_SEGMENTS if splits_lists else reasons.NOT_IN_SEGMENT
        measured = {(check.metric, check.attribute) for check in found}
        checks += found
        checks += _all_set_aside(name, [check for check in found if check.metric in judged], target)
        checks += [
            _undefined_in(name, like, why) for key, like in wanted.items() if key not in measured
        ]
    return checks


def _all_set_aside(segment: str, checks: list[Check], target: Target) -> Iterator[Check]:
    """An undefined check where each of a metric's figures involves a group that is set aside."""
    by_figure: dict[tuple[str, str | None], list[Check]] = {}
    for check in checks:
        by_figure.setdefault((check.metric, check.attribute), []).append(check)
    for (metric, attribute), alike in by_figure.items():
        if all(check.remark == reasons.SET_ASIDE for check in alike):
            for category in dict.fromkeys(check.category for check in alike):
                yield Check(
                    metric=metric,
                    bound=target.bound(metric),
                    value=np.nan,
                    category=category,
                    attribute=attribute,
                    segment=segment,
                    undefined=reasons.TOO_FEW_LEFT,
                )


def _undefined_in(segment: str, like: Check, why: Reason) -> Check:
    return Check(
        metric=like.metric,
        bound=like.bound,
        value=np.nan,
        group=like.group if like.bound and like.bound.is_share else None,
        attribute=like.attribute,
        segment=segment,
        undefined=why,
    )


def unmeasured(target: Target, checks: list[Check]) -> list[Check]:
    """An undefined check for each metric or share that the target names and `checks` lack."""
    judged = [check for check in checks if check.bound is not None and check.segment is None]
    measured = {check.metric for check in judged}
    shares = {name_key(check.group) for check in judged if check.bound and check.bound.is_share}
    lacking: list[tuple[Bound, str | None]] = [
        (bound, None)
        for name in target.named_metrics
        if name not in measured and (bound := target.bound(name))
    ]
    lacking += [
        (bound, group) for group, bound in target.shares.items() if name_key(group) not in shares
    ]
    return [
        Check(
            metric=bound.metric,
            bound=bound,
            value=np.nan,
            group=group,
            undefined=_WHY_UNMEASURED.get(bound.metric, reasons.NOT_MEASURABLE),
        )
        for bound, group in lacking
    ]


def scores_are_decisions(m: Measurement) -> bool:
    """Whether the lists are ordered by scores of 0 and 1, and the top k is not those with 1."""
    scores = m.lists.scores
    if scores is None or m.lists.order is not scores or not m.groups:
        return False
    is_binary = (scores.min(), scores.max()) == (0, 1) and not (scores % 1).any()
    return is_binary and not np.array_equal(scores, m.selected)


def rank_gaps(m: Measurement) -> np.ndarray | None:
    """The ranks as positions, if they have gaps in the top k, and else None."""
    return ranks_as_positions(m.lists, m.k)


class _Reading(NamedTuple):
    """Another way to read the table.

    `doubts` has the reason for each metric that it bears on. `lists` is None if nothing is left.
    """

    lists: Measurement | None
    doubts: dict[str, Reason]


def _upheld_by(reading: _Reading, checks: list[Check], target: Target) -> list[Check]:
    """The checks, with a doubt on each that passes here and not in the other reading."""
    other, doubts = reading
    again = cell_checks(other, measure(other, doubts), target) if other else []
    upheld = {check.identity for check in again if check.verdict == PASS}
    return withhold_passes(
        checks, lambda check: None if check.identity in upheld else doubts.get(check.metric)
    )


def _without_suspect_lists(m: Measurement, passed: list[str]) -> _Reading | None:
    doubts = {
        name: doubt
        for name in passed
        if (doubt := m.truncation.doubt(METRICS[name], "audit", passes_retest=False))
    }
    return _Reading(_read_again(m, _complete_lists), doubts) if doubts else None


def _complete_lists(m: Measurement) -> Measurement | None:
    complete = m.lists.take_lists(m.truncation.complete)
    if not (complete.order > -np.inf).any():
        return None
    audit_data = AuditData(complete, pool=Truncation.of(complete, m.k, vouched=True))
    return Measurement.of(audit_data, m.k, m.settings, m.params)


def _with_ranks_as_positions(m: Measurement, passed: list[str]) -> _Reading | None:
    if m.whole.shared(rank_gaps) is None:
        return None
    return _Reading(_read_again(m, _at_their_ranks), dict.fromkeys(passed, why_gaps(m.lists)))


def _at_their_ranks(m: Measurement) -> Measurement:
    lists = replace(m.lists, positions=m.shared(rank_gaps))
    return replace(m, lists=lists, audit_data=replace(m.audit_data, lists=lists))


def _read_again(
    m: Measurement, read: Callable[[Measurement], Measurement | None]
) -> Measurement | None:
    """`read(m)`. A segment's places depend on all the lists, so those are read again first."""
    if m.segment is None:
        return read(m)
    other = m.segment.whole.shared(read)
    return None if other is None else in_segment(other, m.segment.code)
