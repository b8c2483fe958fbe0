"""`judge`: measures `AuditData`, holds each figure to its bound, and gathers the result.

Every figure that has a threshold gets a verdict, under the target's bound or else the audit's
default. The checks are then parted into those that the target asks for, which decide the audit's
verdict, and the others, which are only shown.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import isinf

from evenrank.auditing.arguments import check_references
from evenrank.auditing.cautions import cautions
from evenrank.auditing.description import describe_data
from evenrank.auditing.leveling import leveled_down
from evenrank.auditing.notes import (
    caveats,
    hints,
    set_aside_in_segments,
    short_list_notes,
    target_notes,
)
from evenrank.auditing.pool_evidence import PoolEvidence
from evenrank.auditing.providers import describe_providers
from evenrank.auditing.result import Audit, CheckSummary
from evenrank.auditing.stated_target import (
    ExactAgreement,
    absent_categories,
    count_short_lists,
    skipped_attributes,
    without_pool,
)
from evenrank.auditing.undecided import with_undecided
from evenrank.auditing.unsegmented import with_unsegmented
from evenrank.data.audit_data import AuditData
from evenrank.data.groups import check_named_group
from evenrank.data.sql.dropped import filter_notes
from evenrank.fairness.checks import (
    INCONCLUSIVE,
    Check,
    all_pass,
    name_of,
    severity,
    withhold_passes,
)
from evenrank.fairness.judging import (
    check_figures,
    check_segments,
    is_asked,
    measure,
    measurement,
    unmeasured,
)
from evenrank.fairness.target import Target
from evenrank.metrics.clicks import stand_ins
from evenrank.metrics.measurement import Measurement, MetricSettings
from evenrank.metrics.record import METRICS, MetricResult
from evenrank.reasons import LISTS_LEFT_SHORT, SCORES_AGAINST_LABELS, within


def judge(
    audit_data: AuditData,
    target: Target,
    settings: MetricSettings,
    metrics: Iterable[str] = METRICS,
    *,
    is_stated: bool = False,
    evidence: PoolEvidence | None = None,
) -> Audit:
    """Audit some lists and, if there is one, their baseline.

    Args:
        audit_data: The lists, and what else is known of them.
        target: Its bounds decide the verdict.
        settings: How to measure.
        metrics: What to measure. Those that are `on_request` need the target to name them too.
        is_stated: Whether the user gave the target as `target=`, so that the result names it.
        evidence: What is known of the candidates. By default, the lists are taken for them.
    """
    evidence = evidence or PoolEvidence()
    stated, target = target if is_stated else None, evidence.narrowed(target)
    has_pool = evidence.usable_rows is not None
    check_named_group(settings.protected, audit_data.lists.user_groups, audit_data.lists.groups)
    check_references(target.policy.reference or (), audit_data.lists)
    m, with_defaults = measurement(audit_data, target, settings), target.for_audit()
    del audit_data  # `m` has a sorted copy, and a large table leaves no room for both.
    named = (*target.named_metrics, *stand_ins(m.lists))
    metrics = [name for name in metrics if name in named or not METRICS[name].on_request]
    figures = measure(m, metrics)
    data = describe_data(m)
    if evidence.dropped is not None:
        data["where"] = evidence.dropped
    doubts = cautions(m, with_defaults) if "impact_ratio" in metrics else []
    thresholds = with_defaults.replace(checks=target.policy.checks).thresholds()
    blank = Audit(
        data=data,
        settings=thresholds | {"k": m.top} | settings.to_dict(),
        target=stated,
        notes=(*chain(*doubts), *caveats(m, data), *target_notes(m, target, has_pool)),
        cautions=tuple(sentences[0] for sentences in doubts if sentences),
        hints=tuple(hints(m)),
    )
    judging = _Judging(blank, target, evidence)
    result = judging.result(m, figures)
    if m.audit_data.baseline is None:
        return result

    baseline = replace(m, lists=m.audit_data.baseline)
    old_figures = measure(baseline, metrics)
    pairs = _paired(figures, old_figures)
    changes = check_figures(baseline, [new.change_from(old) for new, old in pairs], target)
    sentences = (leveled_down(new, old, m.top, settings.confidence) for new, old in pairs)
    return replace(
        result,
        baseline=judging.result(baseline, old_figures),
        changes=tuple(change.finding for change in changes),
        leveled_down=tuple(filter(None, sentences)),
    )


@dataclass(frozen=True)
class _Judging:
    """What a system and its baseline share. `blank` is a result with no findings yet."""

    blank: Audit
    target: Target
    evidence: PoolEvidence

    def result(self, m: Measurement, figures: list[MetricResult]) -> Audit:
        """One system's result, from its figures."""
        target, is_stated = self.target, self.blank.target is not None
        checks = check_figures(m, figures, target.for_audit())
        checks += check_segments(m, checks, _in_segments(target))
        checks = with_unsegmented(m, checks, target)
        checks = with_undecided(m, checks, _in_segments(target))
        if m.lists.against_labels:
            checks = withhold_passes(checks, lambda check: SCORES_AGAINST_LABELS)
        agreement, fill_checks = None, []
        if is_stated and m.settings.exact and m.lists.has_top:
            agreement = ExactAgreement(m, target, self.evidence)
            checks = withhold_passes(checks, agreement.doubt)
            fill_checks = agreement.fill_checks()
        if self.evidence.is_hidden:
            checks = [without_pool(check) for check in checks]
        short_lists = count_short_lists(m, self.evidence)
        if short_lists and all_pass(fill_checks):  # One that fails has said it already.
            # Showing less, or nothing, is an easy way to meet any bound.
            checks = withhold_passes(
                checks, lambda check: LISTS_LEFT_SHORT if is_asked(check, target) else None
            )

        asked = [check for check in checks if is_asked(check, target)]
        others = [check for check in checks if not is_asked(check, target)]
        lacking = absent_categories(target, asked)
        if is_stated:
            lacking += skipped_attributes(m, asked)
        lacking += unmeasured(target, [*asked, *lacking])
        if self.evidence.is_hidden:  # Some ratios were not even measured.
            lacking = [without_pool(check) for check in lacking]
        asked += lacking
        if agreement is not None:
            others += filter(agreement.is_of_one_part, asked)
            asked = [check for check in asked if not agreement.is_of_one_part(check)]
            checks += fill_checks
            asked += fill_checks

        left_out, removed = filter_notes(self.evidence.dropped)
        omissions = (*short_list_notes(m, short_lists), *removed)
        other_summaries = _summaries(others, m)
        # Under the default thresholds, only the user's own narrowing leaves a check out.
        is_narrowed = target.every_metric and bool(other_summaries)
        return replace(
            self.blank,
            notes=(*omissions, *left_out, *self.blank.notes, *set_aside_in_segments(m, checks)),
            omissions=omissions,
            findings=tuple(check.finding for check in checks),
            asked=_summaries(asked, m),
            others=other_summaries,
            has_chosen_checks=is_stated or is_narrowed or target.policy.checks is not None,
            providers=describe_providers(m, target),
        )


def _in_segments(target: Target) -> Target:
    """The adjusted ratio only sums up the segments' impact ratios, so those are shown beside it."""
    if "adjusted_impact_ratio" in (target.policy.checks or ()):
        return target.replace(checks=(*target.named_metrics, "impact_ratio"))
    return target


def _paired(
    figures: Sequence[MetricResult], baseline: Sequence[MetricResult]
) -> list[tuple[MetricResult, MetricResult]]:
    """Each figure that can change, with the baseline's. One with only ranks or tops lacks some."""
    before = {
        figure.identity: figure
        for figure in baseline
        if METRICS[figure.metric].of_lists and not METRICS[figure.metric].is_test
    }
    return [(figure, before[figure.identity]) for figure in figures if figure.identity in before]


def _summaries(checks: Sequence[Check], m: Measurement) -> tuple[CheckSummary, ...]:
    """Gather the checks that have a bound by metric and attribute, with the segments' apart."""
    gathered: dict[object, list[Check]] = {}
    for check in checks:
        if check.bound is not None:
            group = check.group if check.bound.is_share else None  # Each share has its own bound.
            kind = check.category is None, check.segment is None
            gathered.setdefault((check.metric, check.attribute, group, kind), []).append(check)
    return tuple(_summary(alike, m) for alike in gathered.values())


def _summary(checks: list[Check], m: Measurement) -> CheckSummary:
    if checks[0].segment is not None:
        checks = sorted(checks, key=severity)
    worst = min(checks, key=severity)
    assert worst.bound is not None
    findings = [check.finding for check in checks]
    return CheckSummary(worst.finding, findings, worst.bound[1:], _sentence(worst, m))


def _sentence(check: Check, m: Measurement) -> str:
    """A clause that states the check's figure, or why it has none or cannot pass."""
    finding, metric = check.finding, METRICS[check.metric]
    if check.failure:
        title = metric.titled(m.top, mid_sentence=True)
        return f"in the {title}{within(check.segment)}, {check.failure}"
    # An infinite ratio has words of its own: one group is shown something and the other is not.
    is_infinite_ratio = m.settings.exact and isinf(check.value) and metric.best == "one"
    has_figure = finding.value is not None or finding.low is not None or is_infinite_ratio
    if check.describe is None or not has_figure:
        return f"the {name_of(finding, m.top)} is undefined, as {finding.note}"
    if check.doubt and finding.verdict == INCONCLUSIVE:
        return f"the {name_of(finding, m.top)} cannot pass, as {check.doubt}"
    return check.describe() + within(check.segment)
