"""The checks of re-ranked lists in words, and as the records of `Reranker.outcomes_`."""

import math
from collections.abc import Sequence
from typing import NotRequired, TypedDict

from evenrank.fairness.checks import FAIL, PASS, Check, severity

_MOST_MISSES_NAMED = 5


class OutcomeRecord(TypedDict):
    """A check as plain values. An undefined figure is None."""

    metric: str
    category: str | None
    required: float | None
    before: float | None
    reached: float | None
    behind: str | None
    ahead: str | None
    missed: bool
    segment: NotRequired[str]
    outside: NotRequired[int]
    n: NotRequired[int]


def outcome_record(check: Check) -> OutcomeRecord:
    """An entry of `outcomes_`."""
    record = OutcomeRecord(
        metric=check.metric,
        category=check.category,
        required=check.required,
        before=check.before if math.isfinite(check.before) else None,
        reached=check.value if math.isfinite(check.value) else None,
        behind=check.group,
        ahead=check.versus,
        missed=is_missed(check),
    )
    if check.segment is not None:
        record["segment"] = check.segment
    if check.outside is not None:
        record["outside"], record["n"] = check.outside, check.n
    return record


def is_missed(check: Check) -> bool:
    """Whether it fails, or cannot be shown to pass."""
    return check.verdict != PASS


def distance_outside(check: Check) -> float:
    """How far the value is outside its bound; negative if it has room."""
    assert check.bound is not None
    is_upper_limit = check.required == check.bound.high != check.bound.low
    return check.value - check.bound.high if is_upper_limit else check.bound.low - check.value


def outcome_name(check: Check) -> str:
    """What tells it from a target's other checks, such as "equity of 'Drama' within 'north'"."""
    name = check.metric.replace("_", " ")
    whose = check.group if check.bound and check.bound.is_share else check.category
    if whose is not None:
        name += f" of {whose!r}"
    if check.segment is not None:
        name += f" within {check.segment!r}"
    return name


def describe_outcome(check: Check) -> str:
    """A clause with its value and what was required, or with why it cannot be judged."""
    assert check.bound is not None
    name = outcome_name(check)
    if math.isnan(check.value):
        return f"{name} is undefined, as {check.note}"
    if check.doubt and check.verdict != FAIL:
        return f"{name} cannot pass, as {check.doubt}"
    value = _value_text(check)
    if check.versus is not None:
        return (
            f"{name} is {value} ({check.group!r} against {check.versus!r}), "
            f"where {check.required:.6g} is required"
        )
    whose = "" if check.bound.is_share or check.group is None else f" for {check.group!r}"
    how_many = f" ({check.outside:,} of {check.n:,} miss it)" if check.outside else ""
    why = f": {check.remark}" if check.remark else ""
    return f"{name} is {value}{whose}, where {check.bound} is required{how_many}{why}"


def _value_text(check: Check) -> str:
    """Three digits of its value, or as many more as tell it from what is required."""
    for digits in range(3, 13 if check.verdict == FAIL else 7):
        text = f"{check.value:.{digits}g}"
        if text != f"{check.required:.{digits}g}" and "e+" not in text:
            break
    return text


def describe_misses(checks: Sequence[Check]) -> str:
    """The worst few of the checks that do not pass."""
    missed = sorted(filter(is_missed, checks), key=severity)
    clauses = [describe_outcome(check) for check in missed[:_MOST_MISSES_NAMED]]
    if len(missed) > _MOST_MISSES_NAMED:
        clauses.append(f"and {len(missed) - _MOST_MISSES_NAMED} more")
    return "; ".join(clauses)
