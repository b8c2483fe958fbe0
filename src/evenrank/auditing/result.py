"""What an audit returns."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import polars as pl

from evenrank.auditing.figures import FAIL, INCONCLUSIVE, PASS, Finding
from evenrank.auditing.settings import Band
from evenrank.auditing.wording import describe, subject_of
from evenrank.data.frames import to_kind
from evenrank.errors import InputError, listing

SEVERITY = {FAIL: 0, INCONCLUSIVE: 1, PASS: 2, None: 3}
_NUMBERS = {"value": pl.Float64, "low": pl.Float64, "high": pl.Float64, "n": pl.Int64}
_SCHEMA: dict[str, Any] = {**dict.fromkeys(Finding._fields, pl.String), **_NUMBERS, "small": bool}
_COMPARISON = ["baseline", "change", "change_low", "change_high"]


class Check(NamedTuple):
    """One judged metric of one attribute. Its `worst` finding gives its verdict."""

    worst: Finding
    findings: list[Finding]
    band: Band
    sentence: str


@dataclass(frozen=True, repr=False)
class AuditResult:
    """Findings with their intervals and verdicts, and what they were computed from.

    With a baseline, `baseline` is that system's own result, `changes` holds each figure less the
    baseline's with a paired interval, and `leveled_down` names gaps that closed at nobody's gain.
    """

    findings: tuple[Finding, ...]
    data: dict[str, Any]
    settings: dict[str, Any]
    notes: tuple[str, ...]
    hints: tuple[str, ...]
    baseline: "AuditResult | None" = None
    changes: tuple[Finding, ...] = ()
    leveled_down: tuple[str, ...] = ()
    _bands: dict[str, Band] = field(default_factory=dict)
    _frame_kind: str = "polars"

    @property
    def verdict(self) -> str:
        """`fail` if any finding fails, `pass` if some were judged and all pass."""
        verdicts = {finding.verdict for finding in self.findings} - {None}
        return FAIL if FAIL in verdicts else PASS if verdicts == {PASS} else INCONCLUSIVE

    @property
    def summary(self) -> str:
        """The verdict in a sentence or two."""
        checks = self.checks()
        if not checks:
            return "Nothing could be judged: the table allows no comparison of groups."
        alike = [check for check in checks if check.worst.verdict == self.verdict]
        count = f"{len(alike)} of {len(checks)} check{'s' * (len(checks) > 1)}"
        worst, sentence = alike[0].worst, alike[0].sentence
        if self.verdict == PASS:
            subject = f"All {len(checks)} checks pass" if len(checks) > 1 else "The check passes"
            return f"{subject}: every group is shown to be within the thresholds."
        if self.verdict == FAIL:
            return f"{count} fail{'s' * (len(alike) == 1)}: {sentence}."
        if worst.value is not None and worst.low is not None and worst.high is not None:
            subject = subject_of(worst, self.settings["k"])
            sentence = f"the {subject} could be anywhere from {worst.low:.2f} to {worst.high:.2f}"
        return f"Nothing fails, but the data cannot settle {count}: {sentence}."

    def checks(self) -> list[Check]:
        """The judged findings, gathered by metric and attribute."""
        gathered: dict[tuple[str, str | None, bool], list[Finding]] = {}
        for finding in self.findings:
            if finding.verdict is not None:
                key = finding.metric, finding.attribute, finding.category is None
                gathered.setdefault(key, []).append(finding)
        checks = []
        for (metric, _, _), findings in gathered.items():
            worst = min(findings, key=concern)
            peers = [each for each in self.findings if each.attribute == worst.attribute]
            sentence = describe(worst, peers, self.settings["k"])
            checks.append(Check(worst, findings, self._bands[metric], sentence))
        return checks

    def select(self, metric: str, attribute: str | None = None) -> list[Finding]:
        """All findings of a metric, or those of one attribute."""
        return [
            finding
            for finding in self.findings
            if finding.metric == metric and attribute in (None, finding.attribute)
        ]

    def find(
        self,
        metric: str,
        group: str | None = None,
        versus: str | None = None,
        category: str | None = None,
        attribute: str | None = None,
    ) -> Finding:
        """The one finding with these fields. No group means the overall figure."""
        offered = self.select(metric, attribute)
        found = [each for each in offered if each[1:4] == (group, versus, category)]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"name the attribute: {listing(each.attribute for each in found)}")
        known = [each[1:4] for each in offered] or {each.metric: None for each in self.findings}
        raise InputError(f"no finding {metric!r} for {(group, versus, category)}: {listing(known)}")

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `evenrank audit --json` prints them."""
        baseline = self.baseline and {
            "verdict": self.baseline.verdict,
            "findings": _records(self.baseline.findings),
            "changes": _records(self.changes),
            "leveled_down": list(self.leveled_down),
        }
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "findings": _records(self.findings),
            "baseline": baseline,
            "notes": list(self.notes),
            "hints": list(self.hints),
            "data": self.data,
            "settings": self.settings,
        }

    def to_frame(self) -> Any:
        """One row a finding, in the kind of frame that was audited.

        With a baseline it has the columns baseline, change, change_low and change_high too.
        """
        rows, schema = list(map(tuple, self.findings)), _SCHEMA
        if self.baseline is not None:
            before = {each.identity: each.value for each in self.baseline.findings}
            changes = {each.identity: (each.value, each.low, each.high) for each in self.changes}
            rows = [
                (*each, before.get(each.identity), *changes.get(each.identity, [None] * 3))
                for each in self.findings
            ]
            schema = schema | dict.fromkeys(_COMPARISON, pl.Float64)
        return to_kind(pl.DataFrame(rows, schema, orient="row"), self._frame_kind)

    def save_report(self, path: str | Path) -> None:
        """Write the HTML report."""
        _display().save_report(self, path)

    def _repr_html_(self) -> str:
        return str(_display().as_html(self))

    def __repr__(self) -> str:
        return str(_display().as_text(self))


def _display() -> ModuleType:
    # The one import against the layers: a result must be able to display itself.
    from evenrank.report import display

    return display


def concern(finding: Finding) -> tuple[int, bool, bool, float]:
    """Sorts the finding that most deserves a mention first."""
    value = finding.value
    if value is None or (value == 0 and not finding.metric.endswith("_gap")):
        distance = math.inf
    else:
        distance = value if finding.metric.endswith("_gap") else abs(math.log(value))
    return SEVERITY[finding.verdict], finding.small, value is None, -distance


def _records(findings: Iterable[Finding]) -> list[dict[str, Any]]:
    return [finding._asdict() for finding in findings]
