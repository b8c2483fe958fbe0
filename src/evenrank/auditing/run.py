"""The audit of `AuditData`, wherever it came from."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

from evenrank.auditing.cautions import cautions
from evenrank.auditing.context import caveats, describe_data, hints, set_aside_in_segments
from evenrank.auditing.leveling import leveled_down
from evenrank.auditing.providers import describe_providers
from evenrank.auditing.result import Audit, CheckSummary
from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.groups import UNKNOWN, check_named_group, match_names
from evenrank.errors import InputError, listing, option
from evenrank.fairness.checks import INCONCLUSIVE, Check, name_of, severity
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
from evenrank.metrics.record import METRICS, MetricResult, within


def judge(
    evidence: AuditData, target: Target, settings: MetricSettings, metrics: Iterable[str] = METRICS
) -> Audit:
    """Measure `metrics`. The target's own bounds give the verdict, and the defaults the others'."""
    check_named_group(settings.protected, evidence.lists.user_groups, evidence.lists.groups)
    check_references(target.reference or (), evidence.lists)
    m, every_bound = measurement(evidence, target, settings), target.for_audit()
    evidence, named = m.evidence, (*target.named_metrics, *stand_ins(m.lists))
    metrics = [name for name in metrics if name in named or not METRICS[name].on_request]
    after = measure(m, metrics)
    data = describe_data(m)
    warnings = cautions(m, every_bound) if "impact_ratio" in metrics else []
    context = Audit(
        data=data,
        settings=every_bound.replace(checks=target.checks).thresholds()
        | {"k": m.top}
        | vars(settings),
        notes=(*chain(*warnings), *caveats(m, data)),
        caution=" ".join(kind[0] for kind in warnings if kind),
        hints=tuple(hints(m)),
    )
    del context.settings["n_jobs"]

    # The adjusted ratio is only a summary of the segments' own, so these are shown beside it.
    in_segments = target
    if "adjusted_impact_ratio" in (target.checks or ()):
        in_segments = target.replace(checks=(*target.named_metrics, "impact_ratio"))

    def judged(m: Measurement, figures: list[MetricResult]) -> Audit:
        checks = check_figures(m, figures, every_bound)
        checks += check_segments(m, checks, in_segments)
        findings = tuple(check.finding for check in checks)
        asked: list[Check] = []
        others: list[Check] = []
        for check in checks:
            (asked if is_asked(check, target) else others).append(check)
        asked += unmeasured(target, asked)
        return replace(
            context,
            notes=(*context.notes, *set_aside_in_segments(m, findings)),
            findings=findings,
            asked=_summaries(asked, m.top),
            others=_summaries(others, m.top),
            providers=describe_providers(m, target),
        )

    result = judged(m, after)
    if evidence.baseline is None:
        return result
    m = replace(m, lists=evidence.baseline)
    figures = measure(m, metrics)
    # A baseline with only ranks, or only the top of each list, lacks some of the figures.
    before = {own.identity: own for own in figures if METRICS[own.metric].of_lists}
    before = {key: own for key, own in before.items() if not METRICS[own.metric].is_test}
    paired = [(new, before[new.identity]) for new in after if new.identity in before]
    changes = check_figures(m, [new.change_from(old) for new, old in paired], target)
    sentences = (leveled_down(new, old, m.top, settings.confidence) for new, old in paired)
    return replace(
        result,
        baseline=judged(m, figures),
        changes=tuple(change.finding for change in changes),
        leveled_down=tuple(filter(None, sentences)),
    )


def check_references(names: Sequence[str], lists: Candidates) -> None:
    """Each has to be a group, and no attribute can have two."""
    for name in names:
        check_named_group(name, lists.user_groups, lists.groups, argument="reference")
    for side in filter(None, [lists.groups, lists.user_groups]):
        for groups in side.attributes:
            codes = set(match_names(names, groups.names).tolist()) - {UNKNOWN}
            if len(named := [groups.names[at] for at in sorted(codes)]) > 1:
                raise InputError(
                    f"{option('reference')} names {listing(named)}, which are all groups of "
                    f"{groups.attribute!r}; name one"
                )


def _summaries(checks: Sequence[Check], k: int | None) -> tuple[CheckSummary, ...]:
    gathered: dict[object, list[Check]] = {}
    for check in checks:
        if check.bound is not None:
            # Each group's share has a bound of its own.
            group = check.group if check.bound.is_share else None
            kind = check.category is None, check.segment is None
            key = check.metric, check.attribute, group, kind
            gathered.setdefault(key, []).append(check)
    return tuple(_summary(alike, k) for alike in gathered.values())


def _summary(checks: list[Check], k: int | None) -> CheckSummary:
    if checks[0].segment is not None:
        checks = sorted(checks, key=severity)
    findings, check = [check.finding for check in checks], min(checks, key=severity)
    worst = check.finding
    assert check.bound is not None
    named = name_of(worst, k)
    if check.failure:
        title = METRICS[check.metric].titled(k, mid_sentence=True)
        sentence = f"in the {title}{within(worst.segment)}, {check.failure}"
    elif check.describe is None or (worst.value is None and worst.low is None):
        sentence = f"the {named} is undefined, as {worst.note}"
    elif check.doubt and worst.verdict == INCONCLUSIVE:
        sentence = f"the {named} cannot pass, as {check.doubt}"
    else:
        sentence = check.describe() + within(worst.segment)
    return CheckSummary(worst, findings, check.bound[1:], sentence)
