"""The sections on segments: the checks within each, and the two parts of a gap in selection rates.

A gap is split into the part that remains within segments, and the part that comes from which
segments each group applies to.
"""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evenrank.auditing.result import CheckSummary
from evenrank.errors import shortened
from evenrank.fairness.checks import SEVERITY, Finding
from evenrank.metrics.record import METRICS
from evenrank.report.audit.cells import View, label, passing
from evenrank.report.document import Block, Heading, IntervalPlot, Plot, Table, Text
from evenrank.report.plots import COLORS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LINES, _MOST_BARS = 20, 8


def segment_section(view: View) -> Iterator[Block]:
    """For the report: the parts of the gaps, and a plot of the segments for each check."""
    yield from _gap_section(view)
    if not (checks := _segment_checks(view.result.checks())):
        return
    segments = view.result.data["segments"]
    yield Heading(f"Within each {segments['name']}")
    lead = "Each segment’s worst figure, worst first."
    if not view.result.is_exact:
        count = len(segments["parts"])
        lead += f" The intervals hold at {view.level} for all {count:,} segments at once."
    yield Text(lead, quiet=True)
    for check in checks:
        yield _segment_plot(view, check)


def segment_table(view: View, most: int) -> Iterator[Table]:
    """For the terminal: at `most` so many segments, each with a check of its gravest verdict."""
    result = view.result
    checks = _segment_checks(result.checks() if result.target is None else list(result.asked))
    findings = [finding for check in checks for finding in _worst_by_segment(check.findings)]
    findings.sort(key=lambda finding: SEVERITY[finding.verdict])
    if not (worst := _worst_by_segment(findings)):
        return
    rows = [
        [
            finding.segment,
            view.title(finding.metric),
            _whose(finding),
            finding.value,
            *view.interval_cell(finding),
            finding.verdict,
        ]
        for finding in worst[:most]
    ]
    first = result.data["segments"]["name"]
    if more := len(worst) - len(rows):
        first += f": worst {len(rows)}, {more:,} left out"
    yield Table([first, "Check", "Worst", "Value", *view.interval_heading, "Verdict"], rows)


def _segment_checks(checks: list[CheckSummary]) -> list[CheckSummary]:
    return [check for check in checks if check.worst.segment is not None]


def _worst_by_segment(worst_first: list[Finding]) -> list[Finding]:
    """The first finding of each segment."""
    worst: dict[str | None, Finding] = {}
    for finding in worst_first:
        worst.setdefault(finding.segment, finding)
    return list(worst.values())


def _whose(finding: Finding) -> str:
    return "" if finding.group is None else label(finding, with_segment=False)


def _segment_plot(view: View, check: CheckSummary) -> IntervalPlot:
    worst, metric = _worst_by_segment(check.findings), METRICS[check.worst.metric]
    lines = [
        view.line(each, str(each.segment), ": ".join(filter(None, [_whose(each), each.note])))
        for each in worst[:_MOST_LINES]
    ]
    caption = f"{view.title(metric.name)} by {check.worst.attribute}: needs {check.bound}"
    if more := len(worst) - len(lines):
        caption += f" (worst {len(lines)}, {more:,} left out)"
    low, high = passing(check)
    if metric.of_market and metric.best == "high":  # A floor has no upper end to draw.
        high = min(high, 1.0)
    return IntervalPlot(caption, lines, (low, high), log_scale=metric.best == "one")


class _Gap(NamedTuple):
    """A group's selection rate less the reference's, as the sum of its two parts."""

    group: str
    within: float
    between: float


def _widest_gaps(view: View, attribute: str) -> list[_Gap]:
    """The gaps of all groups but the reference, widest first."""
    gaps = []
    for within in view.result.select("gap_within_segments", attribute):
        between = view.value("gap_between_segments", attribute, within.group)
        if within.value is not None and between is not None and (within.value or between):
            gaps.append(_Gap(str(within.group), within.value, between))
    return sorted(gaps, key=lambda gap: -abs(gap.within) - abs(gap.between))


def gap_tables(view: View, most: int) -> Iterator[Table]:
    """For each attribute, the parts of at `most` so many gaps. Decisions also get a p-value."""
    has_test = view.k is None
    for attribute in view.result.data["attributes"]:
        name = attribute["name"]
        if not (gaps := _widest_gaps(view, name)):
            continue
        rows = []
        for gap in gaps[:most]:
            parts = gap.within + gap.between, gap.within, gap.between
            row: list[object] = [gap.group, *(f"{100 * part:+.1f}" for part in parts)]
            if has_test:
                row.append(view.value("adjusted_p_value", name, gap.group))
            rows.append(row)
        more = len(gaps) - len(rows)
        first = f"{name}: widest {len(rows)}, {more:,} left out" if more else name
        within = f"Within each {view.result.data['segments']['name']}"
        columns = [first, "Gap", within, "Who applies where"]
        if has_test:
            columns.append("Adjusted p-value")
        yield Table(columns, rows, "Selection rate less the reference’s, in percentage points")


def _gap_section(view: View) -> Iterator[Block]:
    if not (tables := list(gap_tables(view, _MOST_LINES))):
        return
    name = view.result.data["segments"]["name"]
    yield Heading("Where the gap comes from")
    yield Text(
        f"A gap in selection rates has two parts. One would remain if the groups applied to each "
        f"{name} alike. The other comes of their applying to segments that select at different "
        "rates, which may or may not be fair in itself.",
        quiet=True,
    )
    for attribute in view.result.data["attributes"]:
        if gaps := _widest_gaps(view, attribute["name"])[:_MOST_BARS]:
            draw = partial(_draw_gaps, gaps, shortened(f"Within each {name}", 40))
            size = 7.0, 1.2 + 0.75 * len(gaps)
            yield Plot(draw, f"The widest gaps by {attribute['name']}", size)
    yield from tables


def _draw_gaps(gaps: list[_Gap], within_label: str, figure: "Figure") -> None:
    axes, places = figure.subplots(), np.arange(len(gaps))
    within = np.array([gap.within for gap in gaps])
    between = np.array([gap.between for gap in gaps])
    bars = [
        ("Whole gap", within + between, COLORS[-1]),
        (within_label, within, COLORS[0]),
        ("Who applies where", between, COLORS[1]),
    ]
    for step, (name, values, color) in enumerate(bars):
        drawn = axes.barh(places + 0.27 * (step - 1), 100 * values, 0.25, label=name, color=color)
        axes.bar_label(drawn, fmt="%+.1f", padding=3, fontsize=8)
    axes.axvline(0, color=COLORS[-1], linewidth=0.8)
    axes.set_yticks(places, [shortened(gap.group, 40) for gap in gaps])
    axes.set_xlabel("Selection rate less the reference’s (percentage points)")
    axes.use_sticky_edges = False
    axes.margins(x=0.12)
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=3)
