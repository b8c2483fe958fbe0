"""An audit's verdicts: as sentences for the report, and as a few short tables for the terminal."""

from collections import Counter
from collections.abc import Iterator

from evenrank.auditing.description import AttributeCounts, GroupCount, who_was_decided_on
from evenrank.auditing.result import Audit, CheckSummary
from evenrank.errors import capitalised
from evenrank.fairness.checks import FAIL, INCONCLUSIVE, SEVERITY, Finding, name_of
from evenrank.metrics.record import METRICS
from evenrank.report.audit.cells import View, label, starred, worst_first
from evenrank.report.audit.change import accuracy_change
from evenrank.report.audit.market import market_summary
from evenrank.report.audit.segments import gap_tables, segment_table
from evenrank.report.document import (
    Block,
    Bullets,
    Heading,
    Table,
    Text,
    Verdict,
    cell_text,
    range_text,
)

_MOST_ROWS = 8  # of a table in the terminal


def counts_line(result: Audit) -> str:
    """A sentence with the numbers of candidates, lists and people."""
    data = result.data
    lists = "one list" if data["queries"] == 1 else f"{data['queries']:,} lists"
    if result.k is None:
        where = f" in {lists}" if data["queries"] > 1 else ""
        selected = f", {data['selected']:,} selected" if "selected" in data else ""
        return f"{who_was_decided_on(data)}{where}{selected}."
    people = f", {data['people']:,} people" if data["people"] else ""
    candidates = data.get("eligible", data["rows"])
    rows = "One candidate" if candidates == 1 else f"{candidates:,} candidates"
    return f"{rows} in {lists}{people}; top {result.k:,}."


def verdict_list(result: Audit) -> Iterator[Block]:
    """A sentence for each check, the gravest of each attribute first, and then the notes."""
    view, attributes = View(result), _checks_by_attribute(result)
    for attribute, checks in attributes.items():
        if len(attributes) > 1:
            yield Heading(_by(attribute), 2)
        said = None
        for check in sorted(checks, key=lambda check: SEVERITY[check.worst.verdict]):
            worst, sentence = check.worst, _sentence(check)
            doubt = worst.note if worst.verdict == INCONCLUSIVE and worst.high is not None else None
            if doubt and doubt == said:
                sentence = f"The {name_of(worst, view.k)} cannot pass, for the same reason."
            said = doubt
            yield Verdict(worst.verdict, sentence, detail=_small_print(view, check))
    yield from _closing_remarks(result)


def terminal_summary(result: Audit) -> Iterator[Block]:
    """All that the terminal shows below the headline."""
    view = View(result)
    overall = [
        f"{metric.titled(view.k)} {value:.3f}"
        for metric in view.metrics(None)
        if metric.column and (value := view.value(metric.name, None, None)) is not None
    ]
    if result.baseline is not None:
        yield from accuracy_change(result)
    elif overall:
        yield Text(f"{', '.join(overall)}.")
    for name, checks in _checks_by_attribute(result).items():
        yield _check_table(view, checks, _by(name))
    for attribute in result.data["attributes"]:
        yield _group_table(view, attribute)
        yield from _category_table(view, attribute)
    yield from segment_table(view, _MOST_ROWS)
    yield from gap_tables(view, _MOST_ROWS)
    yield from market_summary(view, _MOST_ROWS)
    yield from _closing_remarks(result)


def shortfalls(result: Audit) -> Iterator[Block]:
    """The checks that fail and are no part of the verdict."""
    if lines := [_sentence(check) for check in result.others if check.worst.verdict == FAIL]:
        whose = "their" if result.has_chosen_checks else "the audit’s default"
        if result.target is not None:
            whose = "the target’s or else the audit’s default"
        yield Text(f"These are no part of the verdict, and are beyond {whose} thresholds:")
        yield Bullets(lines)


def _closing_remarks(result: Audit) -> Iterator[Block]:
    """The baseline's verdict, what fails and was not chosen, and the notes not in the headline."""
    if result.baseline is not None:
        yield Text(f"The baseline’s verdict: {result.baseline.verdict}.")
        yield from map(Text, result.leveled_down)
    failing = list(shortfalls(result)) if result.has_chosen_checks else []
    notes = [line for line in result.notes if line not in result.notes_in_summary]
    yield from failing
    if failing and notes and result.target is not None:
        yield Text("About the data:")
    yield Bullets(notes)


def _checks_by_attribute(result: Audit) -> dict[str | None, list[CheckSummary]]:
    gathered: dict[str | None, list[CheckSummary]] = {}
    for check in result.asked if result.has_chosen_checks else result.checks():
        gathered.setdefault(check.worst.attribute, []).append(check)
    return gathered


def _by(attribute: str | None) -> str:
    return "Overall" if attribute is None else f"By {attribute}"


def _title(view: View, finding: Finding) -> str:
    title = view.title(finding.metric)
    return title if finding.segment is None else f"{title}, in segments"


def _sentence(check: CheckSummary) -> str:
    return f"{capitalised(check.sentence)}."


def _small_print(view: View, check: CheckSummary) -> str:
    worst = check.worst
    parts = [f"{_title(view, worst)}: {cell_text(worst.value)}"]
    if worst.low is not None or worst.high is not None:
        parts.append(f"{view.level} interval {range_text(worst.low, worst.high)}")
    parts.append(f"needs {check.bound}")
    if len(check.findings) > 2:
        tally = Counter(finding.verdict for finding in check.findings)
        parts.append(", ".join(f"{tally[name]} {name}" for name in SEVERITY if tally[name]))
    return " · ".join(parts)


def _check_table(view: View, checks: list[CheckSummary], heading: str) -> Table:
    rows = []
    for check in checks:
        worst = check.worst
        is_named = worst.group is not None or worst.category is not None
        who = label(worst) if is_named else worst.segment or ""
        figures = [*view.value_cells(worst), *view.interval_cell(worst)]
        rows.append([_title(view, worst), who, *figures, str(check.bound), worst.verdict])
    columns = [heading, "Worst", *view.value_headings, *view.interval_heading, "Needs", "Verdict"]
    return Table(columns, rows)


def _group_table(view: View, attribute: AttributeCounts) -> Table:
    """A row for each group, or for the worst few, with the metrics that have a `column`."""
    name, groups = attribute["name"], attribute["groups"]
    headings = {metric.name: metric.column for metric in view.metrics(name) if metric.column}
    if len(groups) > _MOST_ROWS:
        groups = _worst_groups(view, attribute)
    rows = []
    for group in groups:
        who = starred(group["name"], group["small"])
        if group["name"] in attribute["set_aside"]:
            who += " (set aside)"
        values = [view.value(metric, name, group["name"]) for metric in headings]
        rows.append([who, group["n"], *values])
    unit = "Users" if attribute["side"] == "users" else "Count"
    more = len(attribute["groups"]) - len(groups)
    first = f"{name}: worst {len(groups)}, {more:,} left out" if more else name
    return Table([first, unit, *(text.format(k=view.k) for text in headings.values())], rows)


def _worst_groups(view: View, attribute: AttributeCounts) -> list[GroupCount]:
    """By their judged figures, or by those in the table if none is judged."""
    findings = [
        finding
        for finding in view.result.findings
        if finding.attribute == attribute["name"] and finding.group
        if finding.segment is None and not METRICS[finding.metric].of_market
    ]
    judged = [finding for finding in findings if finding.verdict]
    ranked = worst_first(judged or (each for each in findings if METRICS[each.metric].column))
    groups = {group["name"]: group for group in attribute["groups"]}
    names = dict.fromkeys([*(str(finding.group) for finding in ranked), *groups])
    return [groups[name] for name in names][:_MOST_ROWS]


def _category_table(view: View, attribute: AttributeCounts) -> Iterator[Table]:
    """E@k of the worst categories, beside the same ratio in the users' histories."""
    name, result = attribute["name"], view.result
    equity = [each for each in result.select("equity", name) if each.category is not None]
    if attribute["side"] != "users" or len(equity) < 2:
        return
    shown = worst_first(equity)
    # Where only some categories count, those come first, and only they get a verdict.
    is_narrowed = result.target is not None or any(map(view.verdict, shown))
    if is_narrowed:
        shown.sort(key=lambda finding: view.verdict(finding) is None)
    shown = shown[:_MOST_ROWS]
    has_history = bool(result.select("profile_share", name))
    rows = []
    for finding in shown:
        row: list[object] = [label(finding), finding.value, *view.interval_cell(finding)]
        if has_history:
            row.append(_ratio_in_history(view, finding))
        rows.append([*row, view.verdict(finding) if is_narrowed else finding.verdict])
    more = len(equity) - len(shown)
    first = f"Worst {len(shown)}, {more:,} left out" if more else "Category"
    columns = [first, f"E@{view.k}", *view.interval_heading]
    if has_history:
        columns.append("In own history")
    yield Table([*columns, "Verdict"], rows)


def _ratio_in_history(view: View, equity: Finding) -> float | None:
    above = view.value("profile_share", equity.attribute, equity.group, equity.category)
    below = view.value("profile_share", equity.attribute, equity.versus, equity.category)
    return above / below if above is not None and below else None
