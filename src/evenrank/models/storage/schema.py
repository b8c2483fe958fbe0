"""The base classes of the records, and the parts that several kinds of model share.

No verdict is read from a file. A check is stored as its figures and reasons, and its bound comes
from the target, so that `Check.verdict` judges it afresh.
"""

import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from evenrank.data.direction import is_named_like_risk
from evenrank.data.outcomes import GoodOutcome, OutcomeRole
from evenrank.errors import InputError
from evenrank.fairness.certificate import STEPS, Certificate
from evenrank.fairness.checks import Check
from evenrank.fairness.constraints import Job
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import check_confidence
from evenrank.metrics.record import METRICS
from evenrank.models.set_aside import SetAside
from evenrank.models.storage.arrays import ArrayReader, ArrayWriter
from evenrank.reasons import Reason
from evenrank.storage.migrations import Fields

_LARGEST_CERTIFIED_FIGURE = 2  # a ratio or a share is at most 1, and a gap at most 2


class Record(BaseModel):
    """A JSON object in a model file. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class ModelRecord(Record):
    """All the fields of one kind of model.

    `target` is in the shape of `Target.to_keywords`. It holds the model's columns too, so a role
    that is added to `Roles` is stored with no change here.
    """

    target: Fields | None

    @classmethod
    @abstractmethod
    def of(cls, state: Any, arrays: ArrayWriter) -> Self:
        """The record of a fitted state, whose arrays it adds to `arrays`."""

    @abstractmethod
    def restore(self, arrays: ArrayReader) -> object:
        """The fitted state. Raises InputError if the fields and arrays do not make one."""

    @classmethod
    def parse(cls, fields: Fields) -> Self:
        """Validate a file's fields, or raise InputError with the first fault.

        Reading is strict, so that "3" or true is no number. Building a record from a state is
        not, so that it takes NumPy's scalars.
        """
        try:
            return cls.model_validate(fields, strict=True)
        except ValidationError as error:
            fault = error.errors(include_url=False)[0]
            name = ".".join(map(str, fault["loc"]))
            raise InputError(f"its field {name!r} is not valid ({fault['msg']})") from None


def restore_target(keywords: Fields | None, job: Job) -> Target:
    """The target of a model that must have one, and whose `job` must be able to hold it."""
    if keywords is None:
        raise InputError("it has no target")
    target = Target.from_keywords(keywords).for_job(job)
    roles = target.roles
    is_in_doubt = roles.lower_is_better is None and is_named_like_risk(roles.score or "")
    if is_in_doubt and job in (Job.BATCH, Job.LIVE):
        # Only a release that always took the highest first can have saved such a re-ranker.
        return target.replace(lower_is_better=False)
    return target


# Numbers.


def _check_not_infinite(value: float) -> float:
    if math.isinf(value):
        raise ValueError("it is infinite")
    return value


Number = Annotated[float, AfterValidator(_check_not_infinite)]
Count = Annotated[int, Field(ge=0)]
PositiveCount = Annotated[int, Field(ge=1)]
# JSON has no NaN and no infinity, so a check's figure is null or text where it is not finite.
Figure = Number | Literal["inf", "-inf"] | None


def _to_figure(value: float) -> Figure:
    if math.isinf(value):
        return "inf" if value > 0 else "-inf"
    return None if math.isnan(value) else float(value)


def _from_figure(figure: Figure) -> float:
    return math.nan if figure is None else float(figure)


# Checks and certificates.


class ReasonRecord(Record):
    """A `Reason`: its code, and the values for its wording."""

    code: str
    values: Fields


def _to_reason_record(reason: Reason | None) -> ReasonRecord | None:
    return None if reason is None else ReasonRecord.model_validate(reason.to_dict())


def _from_reason_record(record: ReasonRecord | None) -> Reason | None:
    return None if record is None else Reason.from_dict(dict(record))


class CheckRecord(Record):
    """A `Check` without its bound."""

    metric: str
    value: Figure
    interval: Annotated[list[Figure], Field(min_length=2, max_length=2)] | None = None
    before: Figure = None
    group: str | None
    versus: str | None = None
    category: str | None
    attribute: str | None
    segment: str | None
    n: Count
    small: bool = False
    outside: Count | None = None
    fewest: Count | None = None
    undefined: ReasonRecord | None
    doubt: ReasonRecord | None
    failure: ReasonRecord | None = None
    remark: ReasonRecord | None = None

    @classmethod
    def of(cls, check: Check) -> Self:
        return cls(
            metric=check.metric,
            value=_to_figure(check.value),
            interval=None if check.interval is None else list(map(_to_figure, check.interval)),
            before=_to_figure(check.before),
            group=check.group,
            versus=check.versus,
            category=check.category,
            attribute=check.attribute,
            segment=check.segment,
            n=check.n,
            small=check.small,
            outside=check.outside,
            fewest=check.fewest,
            undefined=_to_reason_record(check.undefined),
            doubt=_to_reason_record(check.doubt),
            failure=_to_reason_record(check.failure),
            remark=_to_reason_record(check.remark),
        )

    def restore(self, target: Target) -> Check:
        """The check, under the bound that `target` sets on its metric."""
        bound = target.bound(self.metric, self.group) if self.metric in METRICS else None
        if bound is None:
            raise InputError("its results are not of its target")
        interval = None
        if self.interval is not None:
            interval = _from_figure(self.interval[0]), _from_figure(self.interval[1])
        return Check(
            metric=self.metric,
            bound=bound,
            value=_from_figure(self.value),
            interval=interval,
            before=_from_figure(self.before),
            group=self.group,
            versus=self.versus,
            category=self.category,
            attribute=self.attribute,
            segment=self.segment,
            n=self.n,
            small=self.small,
            outside=self.outside,
            fewest=self.fewest,
            undefined=_from_reason_record(self.undefined),
            doubt=_from_reason_record(self.doubt),
            failure=_from_reason_record(self.failure),
            remark=_from_reason_record(self.remark),
        )


def check_records(checks: Iterable[Check]) -> list[CheckRecord]:
    return [CheckRecord.of(check) for check in checks]


def restore_checks(records: Iterable[CheckRecord], target: Target) -> tuple[Check, ...]:
    return tuple(record.restore(target) for record in records)


class CertificateRecord(Record):
    """A `Certificate`. `floors` has the lower bounds that were tested, by metric of a ratio.

    Beside rows of unknown group, these can be above the target's.
    """

    confidence: Number
    checks: list[CheckRecord]
    k: PositiveCount
    by_row: bool
    size: PositiveCount
    tested: PositiveCount
    independent: PositiveCount
    step: Annotated[int, Field(ge=0, le=STEPS)]
    needed: PositiveCount | None
    floors: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}

    @classmethod
    def of(cls, certificate: Certificate) -> Self:
        return cls(
            confidence=certificate.confidence,
            checks=check_records(certificate.checks),
            k=certificate.k,
            by_row=certificate.by_row,
            size=certificate.size,
            tested=certificate.tested,
            independent=certificate.independent,
            step=certificate.step,
            needed=certificate.needed,
            floors={
                check.metric: check.bound.low
                for check in certificate.checks
                if check.bound and METRICS[check.metric].needs_pool
            },
        )

    def restore(self, target: Target) -> Certificate:
        """The certificate, which must have checks of each of the `target`'s metrics."""
        certified = {check.metric for check in self.checks}
        if not certified or certified != {bound.metric for bound in target.bounds}:
            raise InputError("its certificate is not of its target")
        checks = map(self._with_floor, restore_checks(self.checks, target))
        return Certificate(
            confidence=check_confidence(self.confidence),
            checks=tuple(map(_with_limits, checks)),
            k=self.k,
            by_row=self.by_row,
            size=self.size,
            tested=self.tested,
            independent=self.independent,
            step=self.step,
            needed=self.needed,
        )

    def _with_floor(self, check: Check) -> Check:
        assert check.bound is not None
        low = max(check.bound.low, self.floors.get(check.metric, -math.inf))
        return replace(check, bound=check.bound._replace(low=low))


def _with_limits(check: Check) -> Check:
    """A certificate's check, which must never pass on its value alone.

    So a limit that is missing leaves the interval open at that end.
    """
    low, high = check.interval or (math.nan, math.nan)
    if any(_LARGEST_CERTIFIED_FIGURE < abs(x) < math.inf for x in (check.value, low, high)):
        raise InputError("a figure of its certificate is out of range")
    interval = -math.inf if math.isnan(low) else low, math.inf if math.isnan(high) else high
    return replace(check, interval=interval)


# Groups that were set aside.


class FavorableRecord(Record):
    """The `GoodOutcome` of the labels or the ratings that a model was trained on."""

    column: str
    good: list[str]
    others: list[str]

    @classmethod
    def of(cls, outcome: GoodOutcome) -> Self:
        return cls(column=outcome.column, good=list(outcome.good), others=list(outcome.others))

    def restore(self, role: OutcomeRole) -> GoodOutcome:
        good, others = tuple(self.good), tuple(self.others)
        return GoodOutcome(role=role, column=self.column, good=good, others=others)


class SetAsideRecord(Record):
    """A `SetAside`."""

    role: Literal["group", "user_group"]
    group: str
    segment: str | None


def set_aside_records(set_aside: Iterable[SetAside]) -> list[SetAsideRecord]:
    return [SetAsideRecord.model_validate(entry._asdict()) for entry in set_aside]


def restore_set_aside(records: Iterable[SetAsideRecord]) -> tuple[SetAside, ...]:
    return tuple(SetAside(record.role, record.group, record.segment) for record in records)
