"""Turns findings into the labels, table cells and plot lines of a document."""

from collections.abc import Iterable

from evenrank.auditing.result import Audit, CheckSummary
from evenrank.fairness.checks import SEVERITY, Finding, Identity, badness
from evenrank.metrics.record import METRICS, Metric
from evenrank.report.document import Interval, cell_text, range_text


def starred(name: str, is_small: bool) -> str:
    """A group's name, with the star that marks a small group."""
    return f"{name} *" if is_small else name


def label(finding: Finding, *, with_category: bool = True, with_segment: bool = True) -> str:
    """Whose figure it is: its one or two groups, after any segment and category."""
    between = " / " if METRICS[finding.metric].best == "one" else " against "
    who = between.join(name for name in (finding.group, finding.versus) if name is not None)
    who = starred(who or "all", finding.small)
    if with_category and finding.category is not None:
        who = f"{finding.category}: {who}"
    if with_segment and finding.segment is not None:
        who = f"{finding.segment}: {who}"
    return who


def with_interval(finding: Finding | None) -> str:
    """A value and, in brackets, any interval. A dash if there is no value."""
    if finding is None or finding.value is None:
        return cell_text(None)
    if finding.low is None and finding.high is None:
        return cell_text(finding.value)
    return f"{cell_text(finding.value)} ({range_text(finding.low, finding.high)})"


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Sorted by verdict, and then by distance from the metric's best value."""
    return sorted(findings, key=lambda finding: (SEVERITY[finding.verdict], -badness(finding)))


def passing(check: CheckSummary) -> tuple[float, float]:
    """The range to shade in a plot. It goes on past 1 if a ratio to a reference does."""
    bound = check.bound
    is_exceeded = any((each.high or each.value or 0) > bound.high for each in check.findings)
    return bound.low, bound.ceiling if is_exceeded else bound.high


class View:
    """One result, indexed for the look-ups that a page makes.

    Attributes:
        result: The audit.
        k: Its k, or None for a table of decisions.
        level: The level of its intervals, such as "95%".
        checks: For each judged metric, one of its checks over all the lists, to give its bound.
    """

    def __init__(self, result: Audit, *, verdicts: bool = True) -> None:
        """Without `verdicts`, the lines of its plots get no badge and no colour."""
        self.result, self.k = result, result.k
        self.level = f"{100 * result.settings['confidence']:g}%"
        overall = [check for check in result.checks() if not check.worst.segment]
        self.checks = {check.worst.metric: check for check in overall}
        self._verdicts = verdicts
        self._unchosen: set[Identity] = set()
        if result.has_chosen_checks:
            self._unchosen = {each.identity for check in result.others for each in check.findings}
        self._findings = _by_identity(result.findings)
        self._before = _by_identity(result.baseline.findings if result.baseline else ())

    def title(self, metric: str) -> str:
        """A metric's name in the report."""
        return METRICS[metric].titled(self.k)

    def get(
        self, metric: str, attribute: str | None, group: str | None, category: str | None = None
    ) -> Finding | None:
        """The finding over all the lists for one group, or with no `group` for them all."""
        return self._findings.get((metric, attribute, group, None, category))

    def value(
        self, metric: str, attribute: str | None, group: str | None, category: str | None = None
    ) -> float | None:
        """The value of the finding that `get` gives."""
        finding = self.get(metric, attribute, group, category)
        return None if finding is None else finding.value

    def before_value(self, finding: Finding) -> float | None:
        """The same figure in the baseline."""
        before = self._before.get(finding.identity)
        return None if before is None else before.value

    def metrics(self, attribute: str | None) -> list[Metric]:
        """Those that were measured for an attribute, or overall. A market's are shown apart."""
        measured = {each.metric for each in self.result.findings if each.attribute == attribute}
        records = (record.worded(self.k) for name, record in METRICS.items() if name in measured)
        return [record for record in records if not record.of_market]

    def verdict(self, finding: Finding) -> str | None:
        """The verdict to show beside a finding. One that was not chosen has none."""
        is_shown = self._verdicts and finding.identity not in self._unchosen
        return finding.verdict if is_shown else None

    def requirement(self, check: CheckSummary) -> str:
        """Words for a plot's caption. A stated target does not need what it does not name."""
        result = self.result
        if result.target is None or any(
            asked.worst.metric == check.worst.metric for asked in result.asked
        ):
            return f"needs {check.bound}"
        return f"would need {check.bound}, if it were in the target"

    def line(self, finding: Finding, name: str, detail: str) -> Interval:
        """A finding as a line of an interval plot."""
        return Interval(
            label=name,
            detail=detail,
            value=finding.value,
            low=finding.low,
            high=finding.high,
            verdict=self.verdict(finding),
            before=self.before_value(finding),
        )

    @property
    def interval_heading(self) -> list[str]:
        """The heading of a table's column of intervals. An exact audit has no such column."""
        return [] if self.result.is_exact else [f"{self.level} interval"]

    def interval_cell(self, finding: Finding) -> list[str]:
        """A row's cell under `interval_heading`."""
        return [] if self.result.is_exact else [range_text(finding.low, finding.high)]

    @property
    def value_headings(self) -> list[str]:
        """The headings of a table's columns of values, of which a baseline makes two."""
        return ["Value"] if self.result.baseline is None else ["Before", "After"]

    def value_cells(self, finding: Finding) -> list[float | None]:
        """A row's cells under `value_headings`."""
        if self.result.baseline is None:
            return [finding.value]
        return [self.before_value(finding), finding.value]


def _by_identity(findings: Iterable[Finding]) -> dict[Identity, Finding]:
    return {finding.identity: finding for finding in findings}
