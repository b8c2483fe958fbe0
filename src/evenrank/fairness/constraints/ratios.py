"""Constraints that hold the lowest group's rate to a part of the highest group's."""

from dataclasses import dataclass, replace
from itertools import compress
from math import isnan, nan
from typing import ClassVar, Literal, Self

import numpy as np

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.errors import check_number
from evenrank.fairness.bound import Bound
from evenrank.fairness.checks import Check
from evenrank.fairness.constraints.base import (
    Job,
    OffsetTable,
    SweepAxis,
    TalliedConstraint,
    Tally,
    by_codes,
    refused_by,
)
from evenrank.fairness.counts import Counts

NEEDS_GROUP = "this target needs the group of what is ranked: {group}"
_TIGHTENED_RATIO = 0.995


@dataclass(frozen=True, kw_only=True)
class RatioConstraint(TalliedConstraint):
    """Bounds min(rates) / max(rates), where a group's rate is its tally over its size."""

    is_ratio = True
    # The role whose groups are compared.
    compares: ClassVar[Literal["group", "user_group"]] = "group"

    def _checks(self, blank: Check, counts: Counts, segment: int, category: int) -> list[Check]:
        tallies, set_aside = (
            counts.tallies[segment, category],
            counts.set_aside_at(segment, category),
        )
        sizes = np.where(set_aside, 0, counts.sizes_at(segment, category))
        present = np.flatnonzero(sizes)
        rates = tallies[present] / sizes[present]
        check = replace(blank, n=int(sizes.sum()), undefined=reasons.NO_GROUP_SHOWN)
        if len(rates) > 1 and rates.any():
            behind, ahead = present[np.argsort(rates, kind="stable")[[0, -1]]]
            check = replace(
                check,
                value=float(rates.min() / rates.max()),
                group=counts.name(behind),
                versus=counts.name(ahead),
                fewest=int(min(sizes[behind], sizes[ahead])),
            )
        elif len(sizes) < 2:
            check = replace(check, undefined=reasons.NOT_TWO_GROUPS)
        elif set_aside.any() and len(rates) < 2:
            check = replace(check, undefined=reasons.TOO_FEW_LEFT)
        # A group that is known and has no rows got nothing, so the others' ratio cannot pass.
        if absent := list(map(str, compress(counts.names, (sizes == 0) & ~set_aside))):
            reason = reasons.got_nothing(absent, self.compares == "group")
            if not isnan(check.value):
                reason = reasons.among_other_groups(reason, check.value)
            check = replace(check, value=nan, group=absent[0], undefined=reason)
        return [check]


def tally_by_group(lists: Candidates) -> Tally:
    """Each group's chosen rows, against its candidates."""
    groups = lists.groups
    assert groups is not None
    return Tally(
        groups.names,
        lists.group_totals[1:],
        by_codes(groups.codes),
        groups.attribute,
        set_aside=groups.are_aside(None),
    )


def _tightened(ratio: float) -> float:
    return max(_TIGHTENED_RATIO, (1 + ratio) / 2)


@dataclass(frozen=True, kw_only=True)
class ImpactRatio(RatioConstraint):
    """Each group's selection rate is at least `min_impact` times the highest group's."""

    min_impact: float

    thresholds = ("min_impact",)
    audit_default = 0.8  # the four-fifths rule
    roles = ("group",)
    missing_roles = NEEDS_GROUP

    def __post_init__(self) -> None:
        self._set("min_impact", check_number("min_impact", self.min_impact, 0, 1))

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("impact_ratio",)

    @property
    def table(self) -> OffsetTable:
        return "group"

    @property
    def axis(self) -> SweepAxis:
        return SweepAxis("Lowest impact ratio", self.metric, higher_is_better=True)

    def bound(self, metric: str, group: str | None = None) -> Bound:
        return Bound(metric, self.min_impact, 1.0)

    def clauses(self, k: int) -> list[str]:
        return [f"an impact ratio of at least {self.min_impact:g}"]

    def tally(self, lists: Candidates) -> Tally:
        return tally_by_group(lists)

    def tightened(self) -> Self:
        return replace(self, min_impact=_tightened(self.min_impact))


@dataclass(frozen=True, kw_only=True)
class ExposureRatio(RatioConstraint):
    """As `ImpactRatio`, with each chosen row weighted by its position."""

    min_exposure: float

    thresholds = ("min_exposure",)
    audit_default = 0.8
    roles = ("group",)
    missing_roles = NEEDS_GROUP
    refusals = refused_by(
        Job.RANKER,
        because="a ranker is trained on which rows reach the top k and on pairs of rows, and "
        "neither fixes a row's position; re-rank the ranker's scores to meet it",
    )

    def __post_init__(self) -> None:
        self._set("min_exposure", check_number("min_exposure", self.min_exposure, 0, 1))

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("exposure_ratio",)

    @property
    def table(self) -> OffsetTable:
        return "exposure"

    @property
    def by_position(self) -> bool:
        return True

    @property
    def axis(self) -> SweepAxis:
        return SweepAxis("Lowest exposure ratio", self.metric, higher_is_better=True)

    def bound(self, metric: str, group: str | None = None) -> Bound:
        return Bound(metric, self.min_exposure, 1.0)

    def clauses(self, k: int) -> list[str]:
        return [f"an exposure ratio of at least {self.min_exposure:g}"]

    def tally(self, lists: Candidates) -> Tally:
        return tally_by_group(lists)

    def tightened(self) -> Self:
        return replace(self, min_exposure=_tightened(self.min_exposure))
