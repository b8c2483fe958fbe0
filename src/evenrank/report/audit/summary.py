"""The verdicts of an audit, and the little else that a terminal shows."""

from collections.abc import Iterator
from typing import Any

from evenrank.auditing.result import SEVERITY, AuditResult, Check
from evenrank.report.audit.cells import View, label, needs
from evenrank.report.document import Block, Bullets, Table, Text, Verdict, range_text

_MOST_GROUPS = 12
_GROUP_COLUMNS = {
    "ranked": {
        "selection_rate": "In top {k}",
        "impact_ratio": "Impact ratio",
        "top_exposure": "Exposure",
        "pairwise_error": "Pairwise error",
    },
    "users": {"ndcg": "NDCG@{k}", "precision": "Precision", "recall": "Recall"},
}


def counts_line(result: AuditResult) -> str:
    data = result.data
    lists = "one list" if data["queries"] == 1 else f"{data['queries']:,} lists"
    people = f", {data['people']:,} people" if data["people"] else ""
    return f"{data['rows']:,} rows in {lists}{people}; top {result.settings['k']:,}."


def baseline_blocks(result: AuditResult) -> Iterator[Block]:
    if result.baseline is not None:
        yield Text(f"The baseline’s verdict: {result.baseline.verdict}.")
        yield from map(Text, result.leveled_down)


def verdict_list(result: AuditResult) -> Iterator[Block]:
    """A sentence for each check, the gravest first."""
    view = View(result)
    for check in sorted(result.checks(), key=lambda check: SEVERITY[check.worst.verdict]):
        worst = check.worst
        interval = range_text(worst.low, worst.high)
        known = worst.low is not None or worst.high is not None
        detail = f"{view.title(worst.metric)} by {worst.attribute}"
        detail += f" · {view.level} interval {interval}" * known
        detail += f" · needs {needs(worst.metric, check.band)}"
        if len(check.findings) > 2 and worst.verdict == "fail":
            failed = sum(finding.verdict == "fail" for finding in check.findings)
            detail += f" · {failed} of {len(check.findings)} fail"
        sentence = f"{check.sentence[0].upper()}{check.sentence[1:]}."
        yield Verdict(worst.verdict, sentence, detail=detail)
    yield from baseline_blocks(result)
    yield Bullets(result.notes)


def terminal_summary(result: AuditResult) -> Iterator[Block]:
    view, checks = View(result), result.checks()
    overall = [
        f"{view.title(metric)} {value:.3f}"
        for metric in ("ndcg", "precision", "recall", "pairwise_error")
        if (value := view.value(metric, None, None)) is not None
    ]
    yield Text(" ".join([counts_line(result), *([", ".join(overall) + "."] if overall else [])]))
    for attribute in dict.fromkeys(check.worst.attribute for check in checks):
        own = [check for check in checks if check.worst.attribute == attribute]
        yield _check_table(view, own, f"By {attribute}")
    for attribute in result.data["attributes"]:
        yield _group_table(view, attribute)
    yield from baseline_blocks(result)
    yield Bullets(result.notes)


def _check_table(view: View, checks: list[Check], heading: str) -> Table:
    compared = view.result.baseline is not None
    values = ["Before", "After"] if compared else ["Value"]
    rows = [
        [
            view.title(worst.metric),
            label(worst) if worst.group is not None else "",
            *([view.before_value(worst)] if compared else []),
            worst.value,
            range_text(worst.low, worst.high),
            needs(worst.metric, band),
            worst.verdict,
        ]
        for worst, _, band, _ in checks
    ]
    return Table([heading, "Worst", *values, f"{view.level} interval", "Needs", "Verdict"], rows)


def _group_table(view: View, attribute: dict[str, Any]) -> Table:
    name, headings = attribute["name"], _GROUP_COLUMNS[attribute["side"]]
    metrics = view.has(list(headings), name)
    largest = sorted(attribute["groups"], key=lambda group: -group["n"])[:_MOST_GROUPS]
    rows = [
        [
            group["name"] + " *" * group["small"],
            group["n"],
            *(view.value(metric, name, group["name"]) for metric in metrics),
        ]
        for group in attribute["groups"]
        if group in largest
    ]
    hidden = len(attribute["groups"]) - len(rows)
    caption = f"The {len(rows)} largest groups; the report has {hidden} more" if hidden else ""
    unit = "Users" if attribute["side"] == "users" else "Count"
    columns = [name, unit, *(headings[metric].format(k=view.k) for metric in metrics)]
    return Table(columns, rows, caption)
