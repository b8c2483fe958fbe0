"""A figure held against a bound. Every verdict, of an audit or of a fit, is given here."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evenrank.fairness.target import Bound
from evenrank.metrics.record import METRICS

PASS, FAIL, INCONCLUSIVE = "pass", "fail", "inconclusive"
SEVERITY = {FAIL: 0, INCONCLUSIVE: 1, PASS: 2, None: 3}
_ROUNDING = 1e-12

Identity = tuple[str | None, ...]


class Finding(NamedTuple):
    """One figure as a flat record. A field is None where it does not apply or is undefined."""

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

    @property
    def identity(self) -> Identity:
        """What tells it from an audit's other findings, and pairs it with a baseline's."""
        return self.metric, self.attribute, self.group, self.versus, self.category


@dataclass(frozen=True, kw_only=True)
class Check:
    """A `value`, NaN if undefined, and the `bound` on it, if any.

    Without an `interval` it speaks of the given lists alone. `undefined` says why it might have no
    value, and a `doubt` why it cannot pass whatever its value.
    """

    metric: str
    bound: Bound | None
    value: float
    interval: tuple[float, float] | None = None
    group: str | None = None
    versus: str | None = None
    category: str | None = None
    attribute: str | None = None
    n: int = 0
    small: bool = False
    undefined: str | None = None
    doubt: str | None = None
    describe: Callable[[], str] | None = field(default=None, compare=False, repr=False)

    @property
    def verdict(self) -> str | None:
        """Pass if all that the figure could be meets the bound, and fail if none of it does."""
        if self.bound is None:
            return None
        if math.isnan(self.value):
            return INCONCLUSIVE
        low, high = self.interval or (self.value, self.value)
        least, most = self.bound.low - _ROUNDING, self.bound.high + _ROUNDING
        if high < least or low > most:
            return FAIL
        return PASS if least <= low and high <= most and not self.doubt else INCONCLUSIVE

    @property
    def note(self) -> str | None:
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
        return Finding(*whose, value, low, high, *rest)


def overall_verdict(verdicts: Iterable[str | None]) -> str:
    """Fail if any does, and pass if some were judged and all pass."""
    judged = set(verdicts) - {None}
    return FAIL if FAIL in judged else PASS if judged == {PASS} else INCONCLUSIVE


def concern(finding: Finding) -> tuple[int, bool, bool, float]:
    """Sorts the finding that most deserves a mention first."""
    value, is_gap = finding.value, METRICS[finding.metric].best == "low"
    if value is None or (value <= 0 and not is_gap):
        distance = math.inf
    else:
        distance = value if is_gap else abs(math.log(value))
    return SEVERITY[finding.verdict], finding.small, value is None, -distance
