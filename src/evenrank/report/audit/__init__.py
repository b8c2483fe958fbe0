"""An audit as a document: short in the terminal, and in full in the report.

`audit_document` is the page of `evenrank audit`. Other commands put parts of an audit on their own
pages with the `add_*` functions.
"""

from collections.abc import Iterable

from evenrank.auditing.result import Audit
from evenrank.errors import plural
from evenrank.report.audit.appendix import appendix, data_section
from evenrank.report.audit.cells import View
from evenrank.report.audit.change import change_summary, change_tables
from evenrank.report.audit.details import attribute_sections
from evenrank.report.audit.market import market_section
from evenrank.report.audit.segments import segment_section
from evenrank.report.audit.summary import counts_line, shortfalls, terminal_summary, verdict_list
from evenrank.report.document import Block, Bullets, Document, Heading, Text, Verdict
from evenrank.report.propensities import propensity_section


def audit_document(result: Audit) -> Document:
    """The whole page: the verdicts, the figures, what more would add, and the definitions."""
    document = Document("Fairness audit", counts_line(result))
    add_audit(document, result)
    if result.hints:
        document.add(Heading("To learn more", 2), Bullets(result.hints))
    add_appendix(document, result)
    return document


def add_audit(document: Document, result: Audit, *, terminal: bool = True) -> None:
    """Add the headline, the verdicts and every figure. Without `terminal`, only to the report."""
    headline = Verdict(result.verdict, result.summary, headline=True)
    if terminal:
        document.add(headline, *terminal_summary(result), *_clicks(View(result)), only="terminal")
    document.add(headline, *verdict_list(result), *_details(View(result)), only="report")


def add_beside(document: Document, result: Audit, heading: str) -> None:
    """Add an audit's figures, with no verdicts, to a page that has its own headline."""
    summary = [] if result.baseline is None else list(change_summary(result))
    document.add(Heading(heading), *summary, only=None if summary else "report")
    if summary and (count := result.data["queries_without_list"]):
        users = plural(count, "user who has", "users who have")
        unlisted = f"The audit also counts the {users} no list, as shown nothing."
        document.add(Text(unlisted, quiet=True), only="terminal")  # The report has it as a note.
    document.add(Bullets(result.notes), only="report")
    add_details(document, result)


def add_details(document: Document, result: Audit) -> None:
    """Add what fails outside the user's target and, for the report, every figure."""
    document.add(*shortfalls(result))
    document.add(*_details(View(result, verdicts=False)), only="report")


def _details(view: View) -> list[Block]:
    return [
        *attribute_sections(view),
        *segment_section(view),
        *market_section(view),
        *_clicks(view),
        *change_tables(view.result),
        *data_section(view.result),
    ]


def _clicks(view: View) -> Iterable[Block]:
    described = view.result.data.get("propensities")
    return propensity_section(described, view.level) if described else ()


def add_appendix(document: Document, *results: Audit) -> None:
    """Add to the report how to read a verdict, and the definition of each metric in the results."""
    document.add(*appendix(results), only="report")
