"""Findings as the labels, cells and plot lines of a document."""

from collections.abc import Iterable

from evenrank.auditing.result import Audit, CheckSummary
from evenrank.fairness.bound import Bound
from evenrank.fairness.checks import SEVERITY, Finding, Identity, badness
from evenrank.metrics.record import METRICS, Metric
from evenrank.report.document import Interval, cell_text, range_text


def label(finding: Finding, *, with_category: bool = True) -> str:
    """Whose figure it is. A star marks a small group."""
    between = " / " if METRICS[finding.metric].best == "one" else " against "
    who = between.join(name for name in (finding.group, finding.versus) if name is not None)
    who = (who or "all") + " *" * finding.small
    if with_category and finding.category is not None:
        who = f"{finding.category}: {who}"
    return who if finding.segment is None else f"{finding.segment}: {who}"


def with_interval(finding: Finding | None) -> str:
    if finding is None or finding.value is None:
        return cell_text(None)
    if finding.low is None and finding.high is None:
        return cell_text(finding.value)
    return f"{cell_text(finding.value)} ({range_text(finding.low, finding.high)})"


def signed(value: float | None) -> str:
    return cell_text(value) if not value or value < 0 else f"+{cell_text(value)}"


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: (SEVERITY[each.verdict], -badness(each)))


def needs(check: CheckSummary) -> str:
    return str(Bound(check.worst.metric, *check.band))


def passing(check: CheckSummary) -> tuple[float, float]:
    """The range to shade in a plot."""
    bound = Bound(check.worst.metric, *check.band)
    is_open = any((own.high or own.value or 0) > bound.high for own in check.findings)
    return bound.low, bound.ceiling if is_open else bound.high


class View:
    """One result, indexed for the look-ups that a page makes."""

    def __init__(self, result: Audit, *, verdicts: bool = True) -> None:
        self.verdicts = verdicts
        self.result, self.k = result, result.settings["k"]
        self.level = f"{100 * result.settings['confidence']:g}%"
        self.checks = {own.worst.metric: own for own in result.checks() if not own.worst.segment}
        self._unchosen = {
            own.worst.metric for own in result.others if result.settings.get("checks")
        }
        self._findings = _index(result.findings)
        self._before = _index(result.baseline.findings if result.baseline else ())

    def title(self, metric: str) -> str:
        return METRICS[metric].titled(self.k)

    def get(
        self, metric: str, attribute: str | None, group: str | None, category: str | None = None
    ) -> Finding | None:
        return self._findings.get((metric, attribute, group, None, category))

    def value(
        self, metric: str, attribute: str | None, group: str | None, category: str | None = None
    ) -> float | None:
        finding = self.get(metric, attribute, group, category)
        return finding and finding.value

    def metrics(self, attribute: str | None) -> list[Metric]:
        """Those that were measured for an attribute, or overall. A market's are shown apart."""
        measured = {each.metric for each in self.result.findings if each.attribute == attribute}
        records = (own.worded(self.k) for name, own in METRICS.items() if name in measured)
        return [own for own in records if not own.of_market]

    def before_value(self, finding: Finding) -> float | None:
        before = self._before.get(finding.identity)
        return before and before.value

    def line(self, finding: Finding, name: str, detail: str) -> Interval:
        bounds = finding.value, finding.low, finding.high
        return Interval(
            name,
            detail,
            *bounds,
            finding.verdict if self.verdicts and finding.metric not in self._unchosen else None,
            self.before_value(finding),
        )


def _index(findings: Iterable[Finding]) -> dict[Identity, Finding]:
    return {finding.identity: finding for finding in findings}
