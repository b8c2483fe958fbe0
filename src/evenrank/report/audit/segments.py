"""The checks within segments, worst first."""

from collections.abc import Iterator

from evenrank.auditing.result import CheckSummary
from evenrank.fairness.checks import SEVERITY, Finding
from evenrank.metrics.record import METRICS
from evenrank.report.audit.cells import View, label, needs
from evenrank.report.document import Block, Heading, IntervalPlot, Table, Text, range_text

_MOST_LINES = 20


def _checks(view: View) -> list[CheckSummary]:
    return [check for check in view.result.checks() if check.worst.segment is not None]


def _worst_of_each(check: CheckSummary) -> list[Finding]:
    """Each segment's worst finding. They already come worst first."""
    worst: dict[str | None, Finding] = {}
    for finding in check.findings:
        worst.setdefault(finding.segment, finding)
    return list(worst.values())


def _whose(finding: Finding) -> str:
    # A copy is a plain finding, with no segment to repeat.
    return "" if finding.group is None else label(Finding(*finding))


def segment_table(view: View, most: int) -> Iterator[Table]:
    """A row for each segment: the first of the checks that have its gravest verdict."""
    worst: dict[str | None, Finding] = {}
    every = (finding for check in _checks(view) for finding in _worst_of_each(check))
    for finding in sorted(every, key=lambda each: SEVERITY[each.verdict]):
        worst.setdefault(finding.segment, finding)
    if not worst:
        return
    rows = [
        [
            name,
            view.title(own.metric),
            _whose(own),
            own.value,
            range_text(own.low, own.high),
            own.verdict,
        ]
        for name, own in list(worst.items())[:most]
    ]
    first = view.result.data["segments"]["name"]
    if more := len(worst) - len(rows):
        first += f": worst {len(rows)}, {more:,} left out"
    yield Table([first, "Check", "Worst", "Value", f"{view.level} interval", "Verdict"], rows)


def segment_section(view: View) -> Iterator[Block]:
    if not (checks := _checks(view)):
        return
    segments = view.result.data["segments"]
    yield Heading(f"Within each {segments['name']}")
    yield Text(
        f"Each segment’s worst figure, worst first. The intervals hold at {view.level} for all "
        f"{len(segments['parts']):,} segments at once.",
        quiet=True,
    )
    for check in checks:
        worst, record = _worst_of_each(check), METRICS[check.worst.metric]
        lines = [
            view.line(own, str(own.segment), ": ".join(filter(None, [_whose(own), own.note])))
            for own in worst[:_MOST_LINES]
        ]
        caption = f"{view.title(record.name)} by {check.worst.attribute}: needs {needs(check)}"
        if more := len(worst) - len(lines):
            caption += f" (worst {len(lines)}, {more:,} left out)"
        low, high = check.band
        # A floor has no upper end to draw.
        high = min(high, 1.0) if record.of_market else high
        yield IntervalPlot(caption, lines, (low, high), log_scale=record.best == "one")
