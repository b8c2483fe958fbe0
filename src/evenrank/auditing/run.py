"""The audit of `Evidence`, wherever it came from."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from evenrank.auditing.context import caveats, describe_data, hints
from evenrank.auditing.leveling import leveled_down
from evenrank.auditing.result import Audit, CheckSummary
from evenrank.data.evidence import Evidence
from evenrank.data.groups import check_named_group
from evenrank.fairness.checks import INCONCLUSIVE, Check, concern
from evenrank.fairness.judging import check_figures, measure, unmeasured
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import Measurement, MetricSettings
from evenrank.metrics.record import METRICS, Figure, subject


def judge(
    evidence: Evidence, target: Target, settings: MetricSettings, metrics: Iterable[str] = METRICS
) -> Audit:
    """Measure `metrics`. The target's own bounds give the verdict, and the defaults the others'."""
    evidence = evidence.in_content_order()
    check_named_group(settings.protected, evidence.lists.user_groups, evidence.lists.groups)
    m, every_bound = Measurement.of(evidence, target.k, settings), target.for_audit()
    named = target.metrics or ()
    metrics = [name for name in metrics if name in named or not METRICS[name].on_request]
    after = measure(m, metrics)
    data = describe_data(m)
    context = Audit(
        data=data,
        settings=every_bound.thresholds() | vars(settings),
        notes=tuple(caveats(m, data)),
        hints=tuple(hints(m)),
    )
    del context.settings["n_jobs"]

    def judged(m: Measurement, figures: list[Figure]) -> Audit:
        checks = check_figures(m, figures, every_bound)
        findings = tuple(check.finding for check in checks)
        asked: list[Check] = []
        others: list[Check] = []
        for check in checks:
            (asked if target.asks_for(check.metric, check.category) else others).append(check)
        asked += unmeasured(target, asked)
        return replace(
            context, findings=findings, asked=_summaries(asked, m.k), others=_summaries(others, m.k)
        )

    result = judged(m, after)
    if evidence.baseline is None:
        return result
    m = replace(m, lists=evidence.baseline)
    figures = measure(m, metrics)
    # A baseline with only ranks, or only the top of each list, lacks some of the figures.
    before = {own.identity: own for own in figures if METRICS[own.metric].of_lists}
    paired = [(new, before[new.identity]) for new in after if new.identity in before]
    changes = check_figures(m, [new.change_from(old) for new, old in paired], target)
    sentences = (leveled_down(new, old, target.k, settings.confidence) for new, old in paired)
    return replace(
        result,
        baseline=judged(m, figures),
        changes=tuple(change.finding for change in changes),
        leveled_down=tuple(filter(None, sentences)),
    )


def _summaries(checks: Sequence[Check], k: int) -> tuple[CheckSummary, ...]:
    gathered: dict[object, list[Check]] = {}
    for check in checks:
        if check.bound is not None:
            key = check.metric, check.attribute, check.category is None
            gathered.setdefault(key, []).append(check)
    return tuple(_summary(alike, k) for alike in gathered.values())


def _summary(checks: list[Check], k: int) -> CheckSummary:
    findings = [check.finding for check in checks]
    worst = min(findings, key=concern)
    check = checks[findings.index(worst)]
    assert check.bound is not None
    named = subject(worst.metric, worst.attribute, worst.group, worst.category, k)
    if check.describe is None or (worst.value is None and worst.low is None):
        sentence = f"the {named} is undefined, as {worst.note}"
    elif check.doubt and worst.verdict == INCONCLUSIVE:
        sentence = f"the {named} cannot pass, as {check.doubt}"
    else:
        sentence = check.describe()
    return CheckSummary(worst, findings, check.bound[1:], sentence)
