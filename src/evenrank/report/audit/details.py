"""The report's section for each attribute: interval plots, tables and the pairwise heat map.

A metric's entry in the registry and the shape of its findings decide where it goes, so a new
metric needs no code here. A judged figure of each group gets a plot, any other a column in the
table that its entry names, and the judged figures of a whole attribute share one plot of gaps.
"""

from collections.abc import Iterator

from evenrank.auditing.description import AttributeCounts
from evenrank.fairness.bound import SHARE_METRICS
from evenrank.fairness.checks import Finding
from evenrank.report.audit.cells import View, label, passing, starred, with_interval
from evenrank.report.document import Block, Heading, HeatMap, Interval, IntervalPlot, Table, Text


def attribute_sections(view: View) -> Iterator[Block]:
    """A section for each attribute, and one for the figures that are about no group."""
    for attribute in view.result.data["attributes"]:
        yield from _section(view, attribute)
    overall = [view.get(metric.name, None, None) for metric in view.metrics(None)]
    rows = [[view.title(each.metric), with_interval(each), each.n] for each in overall if each]
    if len(rows) > 1:
        value = "Value" if view.result.is_exact else f"Value ({view.level} interval)"
        yield Heading("Accuracy over all lists")
        yield Table(["Metric", value, "Lists or pairs"], rows)


def _section(view: View, attribute: AttributeCounts) -> Iterator[Block]:
    name, groups = attribute["name"], attribute["groups"]
    metrics = view.metrics(name)
    who = "is ranked" if attribute["side"] == "ranked" else "receives the lists"
    yield Heading(f"Who {'is selected' if 'selected' in view.result.data else who}, by {name}")
    if any(metric.name in view.checks for metric in metrics):
        yield _legend(view)
    tables: dict[str, list[str]] = {}
    gaps = []
    for metric in metrics:
        is_by_group = view.get(metric.name, name, groups[0]["name"]) is not None
        of_attribute = view.get(metric.name, name, None)
        if metric.name in SHARE_METRICS.values():
            yield from _share_plots(view, metric.name, name)
            tables.setdefault(metric.table or "", []).append(metric.name)
        elif is_by_group and any(each.verdict for each in view.result.select(metric.name, name)):
            yield _judged_plot(view, metric.name, name)
        elif is_by_group and metric.table:
            tables.setdefault(metric.table, []).append(metric.name)
        elif of_attribute and not of_attribute.verdict:
            yield Text(f"{view.title(metric.name)}: {with_interval(of_attribute)}.")
        if of_attribute and of_attribute.verdict:
            gaps.append(of_attribute)
    for columns in tables.values():
        rows = [
            [
                starred(group["name"], group["small"]),
                *(with_interval(view.get(metric, name, group["name"])) for metric in columns),
            ]
            for group in groups
        ]
        yield Table([name, *map(view.title, columns)], rows)
    yield from _who_is_shown_what(view, name)
    yield from _pairwise(view, attribute)
    yield from _gap_plots(view, gaps)


def _legend(view: View) -> Text:
    result = view.result
    words = f"A dot is the measured value and its line the {view.level} interval."
    if result.is_exact:
        words = "A dot is the counted value."
    words += " The shaded range, up to the dashed line, passes."
    if result.baseline:
        words += " A hollow dot is the baseline."
    if result.target is not None:
        words += " A figure with no badge is no part of the target."
    return Text(words, quiet=True)


def _judged_plot(view: View, metric: str, attribute: str) -> Block:
    findings, check = view.result.select(metric, attribute), view.checks[metric]
    if all(finding.value is None for finding in findings):
        return Text(f"{view.title(metric)} is undefined: {findings[0].note}.")
    lines = [view.line(finding, label(finding), _size(finding)) for finding in findings]
    return IntervalPlot(f"{view.title(metric)}: {view.requirement(check)}", lines, passing(check))


def _size(finding: Finding) -> str:
    if not finding.n:
        return finding.note or ""
    return f"n = {finding.n:,}" if finding.verdict else f"n = {finding.n:,}, set aside"


def _share_plots(view: View, metric: str, attribute: str) -> Iterator[Block]:
    """A plot for each group whose share is bounded, as each has its own bound."""
    for check in view.result.checks():
        share = check.worst
        if (share.metric, share.attribute, share.segment) == (metric, attribute, None):
            line = view.line(share, label(share), share.note or "")
            yield IntervalPlot(f"{view.title(metric)}: needs {check.bound}", [line], check.band)


def _gap_plots(view: View, gaps: list[Finding]) -> Iterator[Block]:
    """One plot for all the gaps that have the same bound."""
    for band in dict.fromkeys(view.checks[gap.metric].band for gap in gaps):
        alike = [gap for gap in gaps if view.checks[gap.metric].band == band]
        lines = [view.line(gap, view.title(gap.metric), gap.note or "") for gap in alike]
        chosen = next((gap for gap in alike if view.verdict(gap)), alike[0])
        requirement = view.requirement(view.checks[chosen.metric])
        yield IntervalPlot(f"Gaps between groups: each {requirement}", lines, band)


def _who_is_shown_what(view: View, attribute: str) -> Iterator[Block]:
    """E@k: of the groups of items, or of user groups by category with the counts behind it."""
    findings = view.result.select("equity", attribute)
    if of_items := [finding for finding in findings if finding.category is None]:
        first = of_items[0]
        rates = view.get("selection_rate", attribute, first.group)
        # Where each item is one row, equity would only repeat the selection rates.
        if not (rates and rates.n == first.n and first.verdict is None):
            yield _equity_plot(view, of_items, "places per item")
    if not (by_category := [finding for finding in findings if finding.category is not None]):
        return
    yield Heading("Who is shown what", 2)
    yield _equity_plot(view, by_category, "by category")
    columns = [metric.name for metric in view.metrics(attribute) if metric.table == "tastes"]
    rows = [
        [
            count.category,
            label(count, with_category=False),
            *(
                with_interval(view.get(metric, attribute, count.group, count.category))
                for metric in columns
            ),
        ]
        for count in view.result.select("category_count", attribute)
    ]
    yield Table(["Category", attribute, *map(view.title, columns)], rows)


def _equity_plot(view: View, findings: list[Finding], what: str) -> IntervalPlot:
    lines = []
    for finding in sorted(findings, key=lambda each: (each.value is None, each.value)):
        groups = label(finding, with_category=False)
        if finding.category is None:
            lines.append(view.line(finding, groups, ""))
        else:
            detail = groups if finding.value is not None else f"{groups}: {finding.note}"
            lines.append(view.line(finding, finding.category, detail))
    caption, band = f"{view.title('equity')}, {what}", None
    if any(finding.verdict for finding in findings):
        check = view.checks["equity"]
        caption, band = f"{caption}: {view.requirement(check)}", check.band
    return IntervalPlot(caption, lines, band, log_scale=True)


def _pairwise(view: View, attribute: AttributeCounts) -> Iterator[Block]:
    findings = view.result.select("pairwise_error", attribute["name"])
    if not (errors := {(finding.group, finding.versus): finding for finding in findings}):
        return
    names = [group["name"] for group in attribute["groups"]]

    def cell(better: str, worse: str | None) -> Interval:
        return view.line(errors[better, worse], "", f"{errors[better, worse].n:,} pairs")

    yield Heading("Mistakes between pairs", 2)
    yield HeatMap(
        caption="Pairwise error: how often the worse row is ranked above the better",
        row_title="Better row",
        column_title="Worse row",
        row_names=names,
        column_names=[*names, "anyone"],
        cells=[[cell(better, worse) for worse in [*names, None]] for better in names],
    )
