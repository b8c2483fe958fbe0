"""`Check`, a figure held against a bound, and `Finding`, its flat public form.

Every verdict, of an audit, a fit, a certificate or a live server, comes from `Check.verdict`.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NotRequired, TypedDict

from evenrank import reasons
from evenrank.fairness.bound import Bound
from evenrank.metrics.record import METRICS, subject
from evenrank.reasons import Reason, within

PASS, FAIL, INCONCLUSIVE = "pass", "fail", "inconclusive"
VERDICTS = FAIL, INCONCLUSIVE, PASS
SEVERITY = {FAIL: 0, INCONCLUSIVE: 1, PASS: 2, None: 3}  # sorts the worst verdict first
_ROUNDING = 1e-12

Identity = tuple[str | None, ...]
SortKey = tuple[int, bool, bool, bool, float]


class FindingRecord(TypedDict):
    """A finding as JSON gives it. Only a finding about one segment has the key `segment`."""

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
    segment: NotRequired[str]


@dataclass(frozen=True, slots=True)
class Finding:
    """One figure of an audit. A field is None where it does not apply or is undefined.

    Attributes:
        metric: The metric's name, such as "impact_ratio".
        group: The group that the figure is about; for a limit, the provider or item that is worst.
        versus: The second group, for a figure about two.
        category: The category of items, for a figure about one.
        value: The figure.
        low: The lower end of its confidence interval.
        high: The upper end of its confidence interval.
        n: The rows, lists or pairs that it rests on.
        verdict: "pass", "fail" or "inconclusive". None if no bound applies.
        attribute: The column that the groups come from.
        small: Whether one of its groups is under 2% of the data.
        note: Why it is undefined, cannot pass or fails, where its value does not show that.
        segment: The segment that it is about. None for all the lists.

    Example:
        >>> import polars as pl
        >>> from evenrank import audit
        >>> hired = [1, 1, 0, 1, 0, 0, 0, 0] * 25
        >>> table = pl.DataFrame({"sex": ["f", "m"] * 100, "hired": hired})
        >>> finding = audit(table, group="sex", selected="hired").find("impact_ratio", "f")
        >>> finding.value, finding.n, finding.attribute
        (0.5, 100, 'sex')
    """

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
    segment: str | None = None

    @property
    def identity(self) -> Identity:
        """What tells it from an audit's other findings, and pairs it with a baseline's.

        Returns:
            (metric, attribute, group, versus, category), and then the segment if it has one.
        """
        return _identity(self)

    def to_dict(self) -> FindingRecord:
        """The finding as `evenrank audit --json` prints it.

        Returns:
            Its fields by name. `segment` is left out if it is None.

        Example:
            >>> import polars as pl
            >>> from evenrank import audit
            >>> hired = [1, 1, 0, 1, 0, 0, 0, 0] * 25
            >>> table = pl.DataFrame({"sex": ["f", "m"] * 100, "hired": hired})
            >>> finding = audit(table, group="sex", selected="hired").find("impact_ratio", "f")
            >>> finding.to_dict()["value"]
            0.5
        """
        record = FindingRecord(
            metric=self.metric,
            group=self.group,
            versus=self.versus,
            category=self.category,
            value=self.value,
            low=self.low,
            high=self.high,
            n=self.n,
            verdict=self.verdict,
            attribute=self.attribute,
            small=self.small,
            note=self.note,
        )
        if self.segment is not None:
            record["segment"] = self.segment
        return record


@dataclass(frozen=True, kw_only=True)
class Check:
    """A metric's value in one cell, and the bound on it.

    Attributes:
        metric: The metric's name in the registry.
        bound: The range that the value has to lie in. None for a figure that is only reported.
        value: The figure. NaN if it is undefined.
        interval: Its confidence interval. Without one, the check is about the given lists alone.
        group: Whom the figure is about. For a counted ratio, the group with the lowest rate.
        versus: The second group. For a counted ratio, the group with the highest rate.
        category: The category of items, for equity.
        attribute: The column that the groups or providers come from.
        segment: The segment that it is about. None for all the lists.
        n: The rows, lists, pairs, providers or items that it rests on.
        small: Whether one of its groups is flagged as small.
        before: The same figure before re-ranking. NaN if there is none.
        outside: For a limit, how many of the `n` providers, items or lists break it.
        left_short: For a live floor, how many more providers were short of it when they left.
        fewest: For a counted ratio, the size of the smaller of `group` and `versus`.
        undefined: The reason to give if the value is not finite. The default is the metric's own.
        doubt: Why it cannot pass, whatever its value. It can still fail.
        failure: Why it fails, whatever its value.
        remark: A note that does not bear on the verdict.
        describe: Gives a sentence that states the value, in the metric's own words.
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
    before: float = math.nan
    outside: int | None = None
    left_short: int = 0
    fewest: int | None = None
    undefined: Reason | None = None
    doubt: Reason | None = None
    failure: Reason | None = None
    remark: Reason | None = None
    describe: Callable[[], str] | None = field(default=None, compare=False, repr=False)

    @property
    def verdict(self) -> str | None:
        """Pass if the whole interval meets the bound, fail if none of it does, else inconclusive.

        None if there is no bound. A doubt turns a pass into inconclusive.
        """
        if self.bound is None:
            return None
        if self.failure:
            return FAIL
        if math.isnan(self.value):
            return INCONCLUSIVE
        low, high = self.interval or (self.value, self.value)
        verdict: str = VERDICTS[place_in_verdicts(self.bound, low, high)]
        return INCONCLUSIVE if verdict == PASS and self.doubt else verdict

    @property
    def reason(self) -> Reason | None:
        """The one reason that a reader needs, of those that it carries. None if none applies."""
        if stated := self.failure or self.remark:
            return stated
        if not math.isfinite(self.value):
            return self._why_undefined()
        if self.doubt and self.verdict == INCONCLUSIVE:
            return self.doubt
        if self.interval is not None and math.isinf(self.interval[1]):
            return reasons.no_upper_bound(self._why_undefined())
        return reasons.left_short(self.left_short) if self.left_short else None

    def _why_undefined(self) -> Reason:
        return self.undefined or reasons.by_definition(METRICS[self.metric].undefined)

    @property
    def note(self) -> str | None:
        """The words of its `reason`."""
        reason = self.reason
        return None if reason is None else str(reason)

    @property
    def identity(self) -> Identity:
        """The same as its finding's."""
        return _identity(self)

    @property
    def finding(self) -> Finding:
        """Its flat form, with None for each figure that is not finite."""
        low = high = math.nan
        if self.interval and not math.isnan(self.value):
            low, high = self.interval
        return Finding(
            metric=self.metric,
            group=self.group,
            versus=self.versus,
            category=self.category,
            value=_if_finite(self.value),
            low=_if_finite(low),
            high=_if_finite(high),
            n=self.n,
            verdict=self.verdict,
            attribute=self.attribute,
            small=self.small,
            note=self.note,
            segment=self.segment,
        )

    @property
    def required(self) -> float | None:
        """The end of the bound that the value has to reach, or has overstepped."""
        if self.bound is None:
            return None
        is_over = self.bound.is_share and self.value > self.bound.high
        return self.bound.high if is_over else self.bound.required

    def record(self) -> dict[str, Any]:
        """An entry of a model's `checks_`: its finding, `required` and any `left_short`."""
        record = {**self.finding.to_dict(), "required": self.required}
        return record | {"left_short": self.left_short} if self.left_short else record


def place_in_verdicts(bound: Bound, low: Any, high: Any) -> Any:
    """The verdict on an interval that is in no doubt. Its ends are numbers, or arrays of them."""
    least, most = bound.low - _ROUNDING, bound.ceiling + _ROUNDING
    is_inside, is_outside = (least <= low) & (high <= most), (high < least) | (low > most)
    return (1 + is_inside) * (1 - is_outside)


def _identity(figure: Check | Finding) -> Identity:
    # Who fares worst can differ between two systems whose figures are to be paired.
    group = None if METRICS[figure.metric].names_worst else figure.group
    overall = figure.metric, figure.attribute, group, figure.versus, figure.category
    return overall if figure.segment is None else (*overall, figure.segment)


def _if_finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def overall_verdict(verdicts: Iterable[str | None]) -> str:
    """Fail if any fails, pass if some were judged and all of those pass, else inconclusive."""
    judged = set(verdicts) - {None}
    if FAIL in judged:
        return FAIL
    return PASS if judged == {PASS} else INCONCLUSIVE


def all_pass(checks: Iterable[Check]) -> bool:
    """Whether every check passes. True if there are none."""
    return all(check.verdict == PASS for check in checks)


def withhold_passes(
    checks: Iterable[Check], doubt_of: Callable[[Check], Reason | None]
) -> list[Check]:
    """The checks, with any doubt that `doubt_of` gives for one that passes. It sees no other."""
    return [
        replace(check, doubt=doubt)
        if check.verdict == PASS and (doubt := doubt_of(check))
        else check
        for check in checks
    ]


def name_of(finding: Finding, k: int | None) -> str:
    """Which figure it is, for the middle of a sentence. `k` is None for a table of decisions."""
    name = subject(finding.metric, finding.attribute, finding.group, finding.category, k)
    return name + within(finding.segment)


def against_bound(finding: Finding, bound: Bound, k: int | None) -> str:
    """A clause that gives a figure, its interval if it has one, and what was asked of it."""
    name = name_of(finding, k)
    if finding.value is None:
        return f"the {name} is undefined, as {finding.note}"
    low, high = finding.low, finding.high
    interval = "" if low is None or high is None else f" (interval {low:.3f} to {high:.3f})"
    but = f"; {finding.note}" if finding.note and finding.verdict == INCONCLUSIVE else ""
    return f"the {name} is {finding.value:.3f}{interval}, and needs to be {bound}{but}"


def badness(finding: Finding) -> float:
    """How far a figure is from its metric's best value; a log for ratios. Infinite if undefined."""
    value, best = finding.value, METRICS[finding.metric].best
    if value is None or (value <= 0 and best != "low"):
        return math.inf
    if best == "high":
        # A reference's own ratio is 1 for certain, which says nothing of any group.
        return -math.inf if finding.low == finding.high == 1 else -math.log(value)
    return value if best == "low" else abs(math.log(value))


def concern(finding: Finding) -> SortKey:
    """A sort key that puts first the finding that most deserves a mention.

    It orders by verdict. Within one, absent groups come first, small groups after large ones and
    undefined figures after defined ones. The worst value decides the rest.
    """
    is_undefined = finding.value is None
    is_absent = is_undefined and finding.small and not finding.n
    return SEVERITY[finding.verdict], not is_absent, finding.small, is_undefined, -badness(finding)


def severity(check: Check) -> SortKey:
    """`concern` for a check. A share has no best value, so its room within its bound decides."""
    order, bound = concern(check.finding), check.bound
    if bound is None or not bound.is_share or math.isnan(check.value):
        return order
    return *order[:-1], bound.room(check.value)
