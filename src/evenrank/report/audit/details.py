"""The report's section for each attribute: interval plots, tables and the pairwise heat map."""

from collections.abc import Iterator, Sequence
from typing import Any

from evenrank.auditing.figures import Finding
from evenrank.auditing.result import AuditResult
from evenrank.metrics.pairwise import CONSTRAINTS
from evenrank.report.audit.cells import View, label, needs, with_interval
from evenrank.report.document import Block, Heading, HeatMap, Interval, IntervalPlot, Table, Text

_RATIOS = ["impact_ratio", "scoring_impact_ratio", "exposure_ratio"]
_RATES = ["selection_rate", "scoring_rate", "skew"]
_EXPOSURES = ["top_exposure", "exposure", "exposure_per_label"]
_ACCURACIES = ["ndcg", "precision", "recall", "coverage"]
_SHORTFALLS = ["ndcg_gap", "precision_gap", "recall_gap", "user_pairwise_error"]
_TASTES = ["category_count", "profile_share", "mean_rating"]


def attribute_sections(result: AuditResult) -> Iterator[Block]:
    view = View(result)
    for attribute in result.data["attributes"]:
        yield from (_ranked if attribute["side"] == "ranked" else _receivers)(view, attribute)
    overall = [view.get(metric, None, None) for metric in [*_ACCURACIES, "pairwise_error"]]
    rows = [[view.title(each.metric), with_interval(each), each.n] for each in overall if each]
    if len(rows) > 1:
        yield Heading("Accuracy over all lists")
        yield Table(["Metric", f"Value ({view.level} interval)", "Lists or pairs"], rows)


def _key(view: View) -> Text:
    before = " A hollow dot is the baseline." if view.result.baseline else ""
    return Text(
        f"A dot is the measured value and its line the {view.level} interval. The shaded range, "
        f"up to the dashed line, passes.{before}",
        quiet=True,
    )


def _ranked(view: View, attribute: dict[str, Any]) -> Iterator[Block]:
    name = attribute["name"]
    yield Heading(f"Who is ranked, by {name}")
    yield _key(view)
    for metric in view.has(_RATIOS, name):
        yield from _ratio_plot(view, metric, name)
    yield from _by_group(view, attribute, _RATES)
    yield from _by_group(view, attribute, _EXPOSURES)
    if divergence := view.get("ndkl", name, None):
        yield Text(f"NDKL, the top’s distance from the pool’s mix: {with_interval(divergence)}.")
    equity = [each for each in view.result.select("equity", name) if each.category is None]
    rates = equity and view.get("selection_rate", name, equity[0].group)
    # Where each item is one row, equity would only repeat the selection rates.
    if equity and not (rates and rates.n == equity[0].n and equity[0].verdict is None):
        yield _equity_plot(view, equity, "places per item")
    yield from _pairwise(view, attribute)


def _ratio_plot(view: View, metric: str, name: str) -> Iterator[Block]:
    findings, band = view.result.select(metric, name), view.bands[metric]
    lines = [view.line(each, label(each), f"n = {each.n:,}") for each in findings]
    if all(each.value is None for each in findings):
        yield Text(f"{view.title(metric)} is undefined: {findings[0].note}.")
    else:
        yield IntervalPlot(f"{view.title(metric)}: needs {needs(metric, band)}", lines, band)


def _by_group(view: View, attribute: dict[str, Any], metrics: Sequence[str]) -> Iterator[Block]:
    name = attribute["name"]
    shown = view.has(metrics, name)
    rows = [
        [
            group["name"] + " *" * group["small"],
            *(with_interval(view.get(metric, name, group["name"])) for metric in shown),
        ]
        for group in attribute["groups"]
    ]
    if shown:
        yield Table([name, *map(view.title, shown)], rows)


def _equity_plot(view: View, findings: list[Finding], what: str) -> IntervalPlot:
    ordered = sorted(findings, key=lambda each: (each.value is None, each.value))
    lines = [
        view.line(each, label(each), "")
        if each.category is None
        else view.line(each, each.category, _pair_or_reason(each))
        for each in ordered
    ]
    band = view.bands["equity"] if findings[0].verdict else None
    rule = f": needs {needs('equity', band)}" if band else ""
    return IntervalPlot(f"{view.title('equity')}, {what}{rule}", lines, band, log_scale=True)


def _pair_or_reason(finding: Finding) -> str:
    pair = label(finding, with_category=False)
    return pair if finding.value is not None else f"{pair}: {finding.note}"


def _pairwise(view: View, attribute: dict[str, Any]) -> Iterator[Block]:
    name, names = attribute["name"], [group["name"] for group in attribute["groups"]]
    errors = {
        (each.group, each.versus): each for each in view.result.select("pairwise_error", name)
    }
    if not errors:
        return

    def cell(better: str, worse: str | None) -> Interval:
        return view.line(errors[better, worse], "", f"{errors[better, worse].n:,} pairs")

    yield Heading("Mistakes between pairs", 2)
    yield HeatMap(
        "Pairwise error: how often the worse row is ranked above the better",
        "Better row",
        "Worse row",
        names,
        [*names, "anyone"],
        [[cell(better, worse) for worse in [*names, None]] for better in names],
    )
    gaps = [view.result.find(f"{constraint}_gap", attribute=name) for constraint in CONSTRAINTS]
    lines = [view.line(gap, view.title(gap.metric), gap.note or "") for gap in gaps]
    band = view.bands[gaps[0].metric]
    yield IntervalPlot(f"Gaps between groups: each needs {needs('_gap', band)}", lines, band)


def _receivers(view: View, attribute: dict[str, Any]) -> Iterator[Block]:
    name = attribute["name"]
    equity = [each for each in view.result.select("equity", name) if each.category is not None]
    yield Heading(f"Who receives the lists, by {name}")
    if equity or view.has(["ndcg_ratio"], name):
        yield _key(view)
    if view.has(["ndcg_ratio"], name):
        yield from _ratio_plot(view, "ndcg_ratio", name)
    yield from _by_group(view, attribute, _ACCURACIES)
    yield from _by_group(view, attribute, _SHORTFALLS)
    if not equity:
        return
    yield Heading("Who is shown what", 2)
    yield _equity_plot(view, equity, "by category")
    shown = view.has(_TASTES, name)
    rows = [
        [
            count.category,
            label(count, with_category=False),
            *(
                with_interval(view.get(metric, name, count.group, count.category))
                for metric in shown
            ),
        ]
        for count in view.result.select("category_count", name)
    ]
    yield Table(["Category", name, *map(view.title, shown)], rows)
