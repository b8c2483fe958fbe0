"""The summary of a bias audit under Local Law 144, as a document.

The summary is what an employer publishes. evenrank's own verdict is no part of it, so it follows on
a page of its own.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from evenrank.auditing.filing.categories import TITLES
from evenrank.auditing.filing.request import EXCLUDABLE_SHARE, FIELDS
from evenrank.auditing.filing.summary import Filing
from evenrank.auditing.filing.tables import FiledTable, Row
from evenrank.auditing.outcome_words import selecting_scores, selecting_values
from evenrank.auditing.result import Audit
from evenrank.data.scores import good_end
from evenrank.report.audit.appendix import dropped_table, provenance
from evenrank.report.audit.summary import verdict_list
from evenrank.report.document import (
    Block,
    Bullets,
    Document,
    Field,
    Form,
    Heading,
    Table,
    Text,
    Verdict,
)

_FOUR_FIFTHS = 0.8
_LONG_FIELDS = {"data_source", "test_data", "justification"}
_HEADINGS = {"selection": "Selection rates", "scoring": "Scoring rates"}
_RATE_TITLES = {"selection": "Selection rate", "scoring": "Scoring rate"}
_COLUMNS = {
    "selection": ["Applicants", "Selected", _RATE_TITLES["selection"], "Impact ratio"],
    "scoring": ["Applicants", "{side} median", _RATE_TITLES["scoring"], "Impact ratio"],
}
_STANDING = (
    "The law asks for a bias audit by an independent auditor. This page lays out figures for that "
    "auditor, and is not itself an audit or legal advice. The law sets no pass mark for a ratio."
)


def filing_document(result: Audit, filing: Filing) -> Document:
    """The form, the tables of each kind and segment, the excluded categories, and the verdict."""
    document = Document(
        "Summary of a bias audit", "New York City Local Law 144 of 2021, and 6 RCNY 5-300 to 5-303"
    )
    headline = Verdict(result.verdict, result.summary, headline=True)
    document.add(headline, Heading(document.title), only="terminal")
    document.add(
        Text(_STANDING), _form(filing, [name for name in FIELDS if name != "justification"])
    )
    document.add(Heading("Who was assessed"), *_assessed(result, filing))
    sections = groupby(filing["tables"], lambda table: (table["segment"], table["kind"]))
    for (segment, kind), tables in sections:
        where = "" if segment is None else f", {result.data['segments']['name']}: {segment}"
        document.add(Heading(_HEADINGS[kind] + where), *_section(result, list(tables)))
    document.add(Heading("Excluded categories"), *_excluded(filing))
    judged = "ratio" if result.is_exact else "ratio’s interval"
    document.add(
        Heading("Not part of the summary: evenrank’s verdict", new_page=True),
        Text(
            f"The verdict holds each {judged} against a threshold of "
            f"{result.settings['min_impact']:g}. It says nothing of whether the law is met."
        ),
    )
    document.add(headline, only="report").add(*verdict_list(result))
    if filing["hints"]:
        document.add(Heading("Before you publish", 2), Bullets(filing["hints"]))
    return document.add(Heading("Data and settings", 2), provenance(result), only="report")


def _form(filing: Filing, names: Sequence[str]) -> Form:
    texts = filing["fields"]
    return Form([Field(FIELDS[name], texts[name], name in _LONG_FIELDS) for name in names])


def _assessed(result: Audit, filing: Filing) -> Iterator[Block]:
    given = {TITLES[part]: name for part, name in filing["columns"].items() if name}
    yield Text(
        f"The data holds {filing['people']:,} applicants. The {' or '.join(given)} of "
        f"{filing['unknown']:,} of them is unknown, and each table leaves out those whom it cannot "
        "place. The categories come from "
        + " and ".join(f"column “{name}” for {title}" for title, name in given.items())
        + "."
    )
    notes = list(filing["notes"])
    if segments := result.data.get("segments"):
        notes.append(
            f"The tables of all applicants are followed by those of each {segments['name']}."
        )
        if segments["unknown"]:
            notes[-1] += f" The {segments['unknown']:,} who have none are only in the first."
    derived = result.settings.get("derive", {})
    notes += [f"Column “{name}” is derived as: {sql}" for name, sql in derived.items()]
    if zone := result.settings.get("timezone"):
        notes.append(f"Dates and times are those of {zone}.")
    yield Bullets(notes)
    yield from dropped_table(result)


def _section(result: Audit, tables: Sequence[FiledTable]) -> Iterator[Block]:
    """The tables of one kind and one segment, after a paragraph that defines their figures."""
    first = tables[0]
    if first["kind"] == "scoring":
        median = "undefined" if first["median"] is None else f"{first['median']:,.10g}"
        whose = "all applicants" if first["segment"] is None else "these applicants"
        lead = (
            f"The median score of {whose}, the unknown included, is {median}. A scoring rate is "
            f"the share of a category who score {_good_side(result)} it. "
            + good_end(bool(result.settings.get("lower_is_better")))
        )
    else:
        lead = f"An applicant counts as selected {_selection(result)}."
    highest = "An impact ratio is a category’s rate over the highest in its table"
    if any(row["excluded"] for table in tables for row in table["rows"]):
        highest += " that is not excluded"
    yield Text(f"{lead} {highest}.")
    thresholds = [_FOUR_FIFTHS, result.settings["min_impact"]]
    for table in tables:
        titles = [TITLES[part] for part in table["by"]]
        rows = [
            [*row["category"], row["n"], _count(row), _rate(row), _ratio(row, thresholds)]
            for row in table["rows"]
        ]
        note = f"Left out, as their {' or '.join(titles)} is unknown: {table['unknown']:,}."
        if table["undefined"]:
            note += f" There are no ratios, as {table['undefined']}."
        caption = f"By {' and '.join(titles)}"
        if len(titles) > 1:
            caption += " (intersectional)"
        side = _good_side(result).capitalize()
        figures = [title.format(side=side) for title in _COLUMNS[table["kind"]]]
        yield Table([*map(str.capitalize, titles), *figures], rows, caption, note)


def _good_side(result: Audit) -> str:
    return "below" if result.settings.get("lower_is_better") else "above"


def _selection(result: Audit) -> str:
    if result.settings.get("cutoff") is not None:
        return f"with {selecting_scores(result.settings)}"
    if result.k is not None:
        return f"if they are in the top {result.k:,} of their list"
    return selecting_values(result.data["outcomes"][0])


def _excluded(filing: Filing) -> Iterator[Block]:
    rows = [
        [
            ": ".join(filter(None, [table["segment"], ", ".join(row["category"])])),
            _RATE_TITLES[table["kind"]],
            row["n"],
            _rate(row),
        ]
        for table in filing["tables"]
        for row in table["rows"]
        if row["excluded"]
    ]
    if not rows:
        yield Text("No category was excluded from the impact ratios.")
    else:
        yield Text(
            f"Each of these is under {EXCLUDABLE_SHARE:.0%} of the applicants in its table, and "
            "was excluded from the impact ratios."
        )
        yield Table(["Category", "Measure", "Applicants", "Rate"], rows)
    if rows or filing["fields"]["justification"]:
        yield _form(filing, ["justification"])


def _count(row: Row) -> str | int | None:
    count = row["count"]
    return f"{count:,.2f}" if isinstance(count, float) else count


def _rate(row: Row) -> str | None:
    """With two significant digits at least, so that a rare selection does not read as none."""
    if (rate := row["rate"]) is None:
        return None
    decimals = max(1, -1 - math.floor(math.log10(rate))) if rate else 1
    return f"{rate:.{decimals}%}"


def _ratio(row: Row, thresholds: Sequence[float]) -> str | None:
    """With as many digits as keep it on its own side of each threshold."""
    if (ratio := row["ratio"]) is None:
        return "– (excluded)" if row["excluded"] else None
    digits, exact = 3, round(ratio, 10)
    while any(exact < edge <= round(exact, digits) for edge in thresholds):
        digits += 1
    return f"{exact:.{digits}f}"
