"""Tables of a system's figures beside its baseline's, with the change and its paired interval."""

from collections.abc import Iterator, Sequence

from evenrank.auditing.result import Audit
from evenrank.fairness.checks import Finding
from evenrank.metrics.record import METRICS
from evenrank.report.audit.cells import View, label, worst_first
from evenrank.report.document import Block, Heading, Table, Text, cell_text

_MOST_ROWS_A_METRIC = 20


def change_summary(result: Audit) -> Iterator[Block]:
    """The main figures before and after: those of the metrics that are `in_brief`."""
    compared = _compared(result)
    shown: list[Finding] = []
    left_out = []
    for metric in (record for record in METRICS.values() if record.in_brief):
        # A figure of two groups is shown only if it is judged, as there are many such pairs.
        findings = [
            finding
            for finding in compared
            if finding.metric == metric.name and (finding.versus is None or finding.verdict)
        ]
        if (more := len(findings) - _MOST_ROWS_A_METRIC) > 0:
            left_out.append(f"{more:,} of {metric.titled(result.k, mid_sentence=True)}")
            findings = worst_first(findings)[:_MOST_ROWS_A_METRIC]
        shown += findings
    if shown:
        yield _table(View(result), shown)
    if left_out:
        yield Text(f"These are the worst rows. Left out: {', '.join(left_out)}.", quiet=True)
    yield from map(Text, result.leveled_down)


def accuracy_change(result: Audit) -> Iterator[Block]:
    """The overall figures that the terminal shows, such as NDCG, before and after."""
    overall = [
        finding
        for finding in _compared(result)
        if finding.attribute is None and METRICS[finding.metric].column
    ]
    if overall:
        yield _table(View(result), overall)


def change_tables(result: Audit) -> Iterator[Block]:
    """For the report: every figure before and after, with a table for each attribute."""
    if result.baseline is None:
        return
    view, compared = View(result), _compared(result)
    yield Heading("Change from the baseline")
    if not result.is_exact:
        yield Text("Both systems were resampled together, so each interval is paired.", quiet=True)
    for attribute in dict.fromkeys(change.attribute for change in result.changes):
        findings = [
            finding
            for finding in compared
            if finding.attribute == attribute and METRICS[finding.metric].table != "tastes"
        ]
        yield _table(view, findings, "Overall" if attribute is None else f"By {attribute}")


def _compared(result: Audit) -> list[Finding]:
    """The findings that have a change from the baseline. None is of a segment."""
    changed = {change.identity for change in result.changes}
    return [finding for finding in result.findings if finding.identity in changed]


def _table(view: View, findings: Sequence[Finding], caption: str = "") -> Table:
    changes = {change.identity: change for change in view.result.changes}
    rows, previous = [], None
    for finding in findings:
        change = changes[finding.identity]
        title = view.title(finding.metric) if finding.metric != previous else ""
        who = "worst" if METRICS[finding.metric].names_worst else label(finding)
        values = view.value_cells(finding)
        rows.append([title, who, *values, _signed(change.value), *view.interval_cell(change)])
        previous = finding.metric
    columns = ["Metric", "Group", *view.value_headings, "Change", *view.interval_heading]
    return Table(columns, rows, caption)


def _signed(value: float | None) -> str:
    return cell_text(value) if not value or value < 0 else f"+{cell_text(value)}"
