"""A system beside its baseline."""

from collections.abc import Iterator, Sequence

from evenrank.auditing.result import Audit
from evenrank.fairness.checks import Finding
from evenrank.metrics.record import METRICS
from evenrank.report.audit.cells import View, label, signed, worst_first
from evenrank.report.document import Block, Heading, Table, Text, range_text

_MOST_ROWS_A_METRIC = 20


def change_summary(result: Audit) -> Iterator[Block]:
    """The main figures before and after."""
    shown: list[Finding] = []
    changed, left_out = {each.identity for each in result.changes}, []
    for metric in (record for record in METRICS.values() if record.in_brief):
        findings = [each for each in result.select(metric.name) if _is_main(each)]
        findings = [each for each in findings if each.identity in changed]
        if (more := len(findings) - _MOST_ROWS_A_METRIC) > 0:
            left_out.append(f"{more:,} of {metric.titled(result.settings['k'], mid_sentence=True)}")
            findings = worst_first(findings)[:_MOST_ROWS_A_METRIC]
        shown += findings
    if shown:
        yield _table(View(result), shown, "")
    if left_out:
        yield Text(f"These are the worst rows. Left out: {', '.join(left_out)}.", quiet=True)
    yield from map(Text, result.leveled_down)


def accuracy_change(result: Audit) -> Iterator[Block]:
    changed = {each.identity for each in result.changes if each.attribute is None}
    if overall := [
        own for own in result.findings if own.identity in changed and METRICS[own.metric].column
    ]:
        yield _table(View(result), overall, "")


def _is_main(finding: Finding) -> bool:
    return finding.versus is None or finding.verdict is not None


def change_tables(result: Audit) -> Iterator[Block]:
    if result.baseline is None:
        return
    view, changed = View(result), {each.identity for each in result.changes}
    yield Heading("Change from the baseline")
    yield Text("Both systems were resampled together, so each interval is paired.", quiet=True)
    for attribute in dict.fromkeys(each.attribute for each in result.changes):
        findings = [
            each
            for each in result.findings
            if each.attribute == attribute
            and each.identity in changed
            and METRICS[each.metric].table != "tastes"
        ]
        yield _table(view, findings, "Overall" if attribute is None else f"By {attribute}")


def _table(view: View, findings: Sequence[Finding], caption: str) -> Table:
    changes = {change.identity: change for change in view.result.changes}
    rows, previous = [], None
    for finding in findings:
        change = changes[finding.identity]
        rows.append(
            [
                view.title(finding.metric) if finding.metric != previous else "",
                "worst" if METRICS[finding.metric].names_worst else label(finding),
                view.before_value(finding),
                finding.value,
                signed(change.value),
                range_text(change.low, change.high),
            ]
        )
        previous = finding.metric
    columns = ["Metric", "Group", "Before", "After", "Change", f"{view.level} interval"]
    return Table(columns, rows, caption)
