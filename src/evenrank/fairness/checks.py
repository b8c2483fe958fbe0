"""A figure held against a bound. Every verdict, of an audit or of a fit, is given here."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evenrank.errors import listing
from evenrank.fairness.target import Bound
from evenrank.metrics.record import METRICS, subject, within

PASS, FAIL, INCONCLUSIVE = "pass", "fail", "inconclusive"
SEVERITY = {FAIL: 0, INCONCLUSIVE: 1, PASS: 2, None: 3}
_ROUNDING = 1e-12

Identity = tuple[str | None, ...]


class _Fields(NamedTuple):
    metric: str
    group: str | None
    versus: str | None
    category: str | None
    value: float | None
    low: float | None
    high: float | None
    n: int
    verdict: str | None
    attribute: str | None
    small: bool
    note: str | None


class Finding(_Fields):
    """One figure as a flat record. A field is None where it does not apply or is undefined.

    Programs unpack its twelve fields, so the `segment` of a figure that has one stands beside them.
    """

    segment: str | None = None

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | ({} if self.segment is None else {"segment": self.segment})

    @property
    def identity(self) -> Identity:
        """What tells it from an audit's other findings, and pairs it with a baseline's."""
        segment = () if self.segment is None else (self.segment,)
        group = None if METRICS[self.metric].names_worst else self.group
        return self.metric, self.attribute, group, self.versus, self.category, *segment


@dataclass(frozen=True, kw_only=True)
class Check:
    """A `value`, NaN if undefined, and the `bound` on it, if any.

    Without an `interval` it speaks of the given lists alone. `undefined` says why it might have no
    value, a `doubt` why it cannot pass whatever its value, and a `failure` why it then fails.
    """

    metric: str
    bound: Bound | None
    value: float
    interval: tuple[float, float] | None = None
    group: str | None = None
    versus: str | None = None
    category: str | None = None
    attribute: str | None = None
    segment: str | None = None
    n: int = 0
    small: bool = False
    undefined: str | None = None
    doubt: str | None = None
    failure: str | None = None
    remark: str | None = None
    describe: Callable[[], str] | None = field(default=None, compare=False, repr=False)

    @property
    def verdict(self) -> str | None:
        """Pass if all that the figure could be meets the bound, and fail if none of it does."""
        if self.bound is None:
            return None
        if self.failure:
            return FAIL
        if math.isnan(self.value):
            return INCONCLUSIVE
        low, high = self.interval or (self.value, self.value)
        least, most = self.bound.low - _ROUNDING, self.bound.ceiling + _ROUNDING
        if high < least or low > most:
            return FAIL
        return PASS if least <= low and high <= most and not self.doubt else INCONCLUSIVE

    @property
    def note(self) -> str | None:
        if remark := self.failure or self.remark:
            return remark
        undefined = self.undefined or METRICS[self.metric].undefined
        if not math.isfinite(self.value):
            return undefined
        if self.doubt and self.verdict == INCONCLUSIVE:
            return self.doubt
        is_open = self.interval is not None and math.isinf(self.interval[1])
        return f"no upper bound: {undefined}" if is_open else None

    @property
    def finding(self) -> Finding:
        ends = self.interval if self.interval and not math.isnan(self.value) else [math.nan] * 2
        value, low, high = (float(x) if math.isfinite(x) else None for x in (self.value, *ends))
        whose = self.metric, self.group, self.versus, self.category
        rest: Any = self.n, self.verdict, self.attribute, self.small, self.note
        finding = Finding(*whose, value, low, high, *rest)
        if self.segment is not None:
            finding.segment = self.segment
        return finding

    @property
    def required(self) -> float | None:
        """The end of the bound that the value has to reach, or has overstepped."""
        if self.bound is None:
            return None
        is_over = self.bound.is_share and self.value > self.bound.high
        return self.bound.high if is_over else self.bound.required

    def record(self) -> dict[str, Any]:
        """An entry of a model's `checks_`."""
        return {**self.finding._asdict(), "required": self.required}


def overall_verdict(verdicts: Iterable[str | None]) -> str:
    """Fail if any does, and pass if some were judged and all pass."""
    judged = set(verdicts) - {None}
    return FAIL if FAIL in judged else PASS if judged == {PASS} else INCONCLUSIVE


def all_pass(checks: Iterable[Check]) -> bool:
    return all(check.verdict == PASS for check in checks)


def got_nothing(names: Sequence[str], are_ranked: bool) -> str:
    """Why groups that a table names, and no list holds, keep a check from passing."""
    lack = "no candidates" if are_ranked else "no lists"
    if len(names) == 1:
        return f"group {listing(names)} has {lack} and gets nothing"
    return f"groups {listing(names)} have {lack} and get nothing"


def name_of(finding: Finding, k: int | None) -> str:
    """Which figure it is, for the middle of a sentence."""
    whose = finding.attribute, finding.group, finding.category
    return subject(finding.metric, *whose, k) + within(finding.segment)


def against_bound(finding: Finding, bound: Bound, k: int | None) -> str:
    """A figure, its interval if it has one, and what was asked of it."""
    named = name_of(finding, k)
    if finding.value is None:
        return f"the {named} is undefined, as {finding.note}"
    low, high = finding.low, finding.high
    interval = "" if low is None or high is None else f" (interval {low:.3f} to {high:.3f})"
    but = f"; {finding.note}" if finding.note and finding.verdict == INCONCLUSIVE else ""
    return f"the {named} is {finding.value:.3f}{interval}, and needs to be {bound}{but}"


def badness(finding: Finding) -> float:
    """How far a figure is from its metric's best. An undefined one is furthest."""
    value, best = finding.value, METRICS[finding.metric].best
    if value is None or (value <= 0 and best != "low"):
        return math.inf
    if best == "high":
        # A reference's own ratio is 1 for certain, which says nothing of any group.
        return -math.inf if finding.low == finding.high == 1 else -math.log(value)
    return value if best == "low" else abs(math.log(value))


def concern(finding: Finding) -> tuple[int, bool, bool, bool, float]:
    """Sorts the finding that most deserves a mention first."""
    is_absent = finding.value is None and finding.small and not finding.n
    lesser = not is_absent, finding.small, finding.value is None
    return SEVERITY[finding.verdict], *lesser, -badness(finding)


def severity(check: Check) -> tuple[int, bool, bool, bool, float]:
    """As `concern`, but a share has no best value, and so is held against its own bound."""
    order, bound = concern(check.finding), check.bound
    if bound is None or not bound.is_share or math.isnan(check.value):
        return order
    return *order[:-1], bound.room(check.value)
