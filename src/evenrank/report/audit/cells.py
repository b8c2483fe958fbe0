"""Findings as the labels, cells and plot lines of a document."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from evenrank.auditing.figures import Finding, Identity
from evenrank.auditing.result import AuditResult
from evenrank.auditing.settings import Band
from evenrank.auditing.wording import title
from evenrank.report.document import Interval, cell_text, range_text


def label(finding: Finding, *, with_category: bool = True) -> str:
    """Whose figure it is. A star marks a small group."""
    between = " / " if finding.metric == "equity" else " against "
    who = between.join(name for name in (finding.group, finding.versus) if name is not None)
    who = (who or "all") + " *" * finding.small
    return f"{finding.category}: {who}" if with_category and finding.category is not None else who


def with_interval(finding: Finding | None) -> str:
    if finding is None or finding.value is None:
        return cell_text(None)
    return f"{cell_text(finding.value)} ({range_text(finding.low, finding.high)})"


def signed(value: float | None) -> str:
    return cell_text(value) if not value or value < 0 else f"+{cell_text(value)}"


def needs(metric: str, band: Band) -> str:
    if metric == "equity":
        return f"{band[0]:.3g} to {band[1]:.3g}"
    return f"at most {band[1]:g}" if metric.endswith("_gap") else f"at least {band[0]:g}"


class View:
    """One result, indexed for the look-ups that a page makes."""

    def __init__(self, result: AuditResult) -> None:
        self.result, self.k = result, result.settings["k"]
        self.level = f"{100 * result.settings['confidence']:g}%"
        self.bands = {check.worst.metric: check.band for check in result.checks()}
        self._findings = _index(result.findings)

    @cached_property
    def _before(self) -> dict[Identity, Finding]:
        return _index(self.result.baseline.findings if self.result.baseline else ())

    def title(self, metric: str) -> str:
        return title(metric, self.k)

    def get(
        self, metric: str, attribute: str | None, group: str | None, category: str | None = None
    ) -> Finding | None:
        return self._findings.get((metric, attribute, group, None, category))

    def value(
        self, metric: str, attribute: str | None, group: str | None, category: str | None = None
    ) -> float | None:
        finding = self.get(metric, attribute, group, category)
        return finding and finding.value

    def has(self, metrics: Sequence[str], attribute: str | None) -> list[str]:
        return [metric for metric in metrics if self.result.select(metric, attribute)]

    def before(self, finding: Finding) -> Finding | None:
        return self._before.get(finding.identity)

    def before_value(self, finding: Finding) -> float | None:
        before = self.before(finding)
        return before and before.value

    def line(self, finding: Finding, name: str, detail: str) -> Interval:
        bounds = finding.value, finding.low, finding.high
        return Interval(name, detail, *bounds, finding.verdict, self.before_value(finding))


def _index(findings: Iterable[Finding]) -> dict[Identity, Finding]:
    return {finding.identity: finding for finding in findings}
