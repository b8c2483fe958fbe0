"""A certificate's headline and section, for the pages of rankers, re-rankers and saved models."""

from evenrank.errors import capitalised
from evenrank.fairness.certificate import Certificate, limits_text, required_text
from evenrank.fairness.checks import INCONCLUSIVE, PASS, name_of, severity
from evenrank.report.document import Block, Bullets, Heading, Table, Text, Verdict

_MOST_ROWS = 20


def certificate_verdict(certificate: Certificate, lead: str = "The target is") -> Verdict:
    """The headline, which opens with `lead`. Not being certified is inconclusive, not a failure."""
    verdict = PASS if certificate.certified else INCONCLUSIVE
    return Verdict(verdict, f"{lead} {certificate.summary}.", headline=True)


def certificate_blocks(certificate: Certificate) -> list[Block]:
    """A table of the checks on the held-out half, the worst first, and what they assume."""
    checks = sorted(certificate.checks, key=severity)
    rows = [
        [
            capitalised(name_of(check.finding, certificate.k)),
            check.value,
            None if check.finding.value is None else limits_text(check),
            required_text(check),
            check.verdict,
        ]
        for check in checks[:_MOST_ROWS]
    ]
    limit = f"{100 * certificate.confidence:g}% limit"
    blocks: list[Block] = [
        Heading("Certificate"),
        Table(["Figure", "Held out", limit, "Required", "Verdict"], rows),
    ]
    if len(checks) > _MOST_ROWS:
        rest = f"These are the worst {_MOST_ROWS} of {len(checks):,} checks; the JSON has them all."
        blocks.append(Text(rest, quiet=True))
    return [*blocks, Text("A certificate assumes:"), Bullets(certificate.assumptions)]
