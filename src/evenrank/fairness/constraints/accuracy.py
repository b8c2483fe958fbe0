"""Constraints on how well each group is ranked. They are measured against relevance labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

from evenrank.errors import InputError, check_choice, check_number, in_a_row, option
from evenrank.fairness.bound import Bound
from evenrank.fairness.constraints.base import (
    NEEDS_LABELS,
    TIGHTENED_TOLERANCE,
    Constraint,
    Job,
    refused_by,
)
from evenrank.metrics.record import METRICS

_GAP_SUFFIX = "_gap"


@dataclass(frozen=True, kw_only=True)
class AccuracyRatio(Constraint):
    """Each user group's NDCG is at least `min_accuracy` times the highest group's."""

    min_accuracy: float

    thresholds = ("min_accuracy",)
    audit_default = 0.8
    refusals = NEEDS_LABELS | refused_by(
        Job.RANKER,
        because="NDCG is no sum over pairs, which a ranker is trained on; the pairwise constraint "
        "'user_group' evens out user groups' errors",
    )
    subject = "user group"

    def __post_init__(self) -> None:
        self._set("min_accuracy", check_number("min_accuracy", self.min_accuracy, 0, 1))

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("ndcg_ratio",)

    def bound(self, metric: str, group: str | None = None) -> Bound:
        return Bound(metric, self.min_accuracy, 1.0)

    def clauses(self, k: int) -> list[str]:
        return [f"an NDCG ratio of at least {self.min_accuracy:g}"]


@dataclass(frozen=True, kw_only=True)
class PairwiseGaps(Constraint):
    """Groups' rates of misordered pairs differ by at most `tolerance` (Narasimhan et al. 2020).

    `constraint` names the gaps, such as "cross_group". None stands for all that an audit measures
    unasked.
    """

    tolerance: float
    constraint: Sequence[str] | None = None

    thresholds = ("tolerance",)
    audit_default = 0.05
    refusals = NEEDS_LABELS

    def __post_init__(self) -> None:
        self._set("tolerance", check_number("tolerance", self.tolerance, 0, 2))
        if (given := self.constraint) is None:
            return
        names = given.split(",") if isinstance(given, str) else given
        if not isinstance(names, Collection):
            raise InputError(f"{option('constraint')} takes names, such as cross_group")
        valid = [metric.removesuffix(_GAP_SUFFIX) for metric in METRICS if self.applies_to(metric)]
        chosen = dict.fromkeys(check_choice("constraint", name, valid) for name in names)
        self._set("constraint", tuple(chosen) or None)

    @property
    def metrics(self) -> tuple[str, ...]:
        if self.constraint is not None:
            return tuple(name + _GAP_SUFFIX for name in self.constraint)
        gaps = filter(self.applies_to, METRICS)
        return tuple(metric for metric in gaps if not METRICS[metric].on_request)

    def bound(self, metric: str, group: str | None = None) -> Bound:
        return Bound(metric, 0, self.tolerance)

    def clauses(self, k: int) -> list[str]:
        if self.constraint is None:
            return [f"pairwise gaps of at most {self.tolerance:g}"]
        names = in_a_row(self.constraint, "and")
        article = "an" if names[0] in "aeio" else "a"
        return [f"{article} {names} gap of at most {self.tolerance:g}"]

    def asks_for(self, metric: str, category: str | None, every_metric: bool) -> bool:
        return self.constraint is None or metric in self.metrics

    def refusal(self, job: Job) -> str | None:
        if job is Job.RANKER and self.constraint is None:
            return f"the pairwise gaps pull against each other; choose with {option('constraint')}"
        return super().refusal(job)

    def tightened(self) -> Self:
        return replace(self, tolerance=TIGHTENED_TOLERANCE * self.tolerance)
