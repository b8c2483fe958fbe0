"""How an audit's result shows itself in Python: at a prompt, in a notebook, or as a file."""

import io
from pathlib import Path

from evenrank.auditing.result import AuditResult
from evenrank.report.audit import audit_document
from evenrank.report.html import render_html, write_html
from evenrank.report.terminal import print_document


def as_text(result: AuditResult) -> str:
    text = io.StringIO()
    print_document(audit_document(result), text)
    return text.getvalue().rstrip()


def as_html(result: AuditResult) -> str:
    return render_html(audit_document(result), whole_page=False)


def save_report(result: AuditResult, path: str | Path) -> None:
    write_html(audit_document(result), path)
