"""An audit as a document: short in the terminal, and in full in the report."""

from evenrank.auditing.result import Audit
from evenrank.report.audit.appendix import appendix, data_section
from evenrank.report.audit.change import change_summary, change_tables
from evenrank.report.audit.details import attribute_sections
from evenrank.report.audit.summary import counts_line, terminal_summary, verdict_list
from evenrank.report.document import Bullets, Document, Heading, Verdict


def audit_document(result: Audit) -> Document:
    document = Document("Fairness audit", counts_line(result))
    add_audit(document, result)
    if result.hints:
        document.add(Heading("To learn more", 2), Bullets(result.hints))
    add_appendix(document, result)
    return document


def add_audit(document: Document, result: Audit, *, terminal: bool = True) -> None:
    """The verdicts and every figure. Without `terminal`, only the report shows them."""
    headline = Verdict(result.verdict, result.summary, headline=True)
    if terminal:
        document.add(headline, *terminal_summary(result), only="terminal")
    document.add(
        headline,
        *verdict_list(result),
        *attribute_sections(result),
        *change_tables(result),
        *data_section(result),
        only="report",
    )


def add_change(document: Document, result: Audit) -> None:
    """Each group before and after, in brief, for a result that has a baseline."""
    document.add(*change_summary(result))


def add_appendix(document: Document, *results: Audit) -> None:
    """How to read a verdict, and the definition of each metric in these results."""
    document.add(*appendix(results), only="report")
