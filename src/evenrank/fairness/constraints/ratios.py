"""Constraints that hold the lowest group's rate to a part of the highest group's."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from math import inf, isnan, nan
from typing import ClassVar, Literal, Self

import numpy as np

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.errors import check_number
from evenrank.fairness.bound import Bound
from evenrank.fairness.checks import Check
from evenrank.fairness.constraints.base import (
    Figures,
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

    def _figures(self, counts: Counts) -> Figures:
        ratios = _Ratios(counts, are_ranked=self.compares == "group")
        return Figures(ratios.checks, ratios.values[..., None])


class _Ratios:
    """The lowest rate over the highest, in all segments and categories at once.

    Attributes:
        values: [segment, category], NaN where the ratio is undefined.
    """

    def __init__(self, counts: Counts, *, are_ranked: bool) -> None:
        self._counts, self._are_ranked = counts, are_ranked
        # The groups come first, since NumPy is slow to reduce along a short last axis.
        tallies = np.ascontiguousarray(counts.tallies.transpose(2, 0, 1))
        sizes, is_aside = np.empty(tallies.shape), np.empty(tallies.shape, bool)
        sizes.transpose(1, 2, 0)[:], is_aside.transpose(1, 2, 0)[:] = counts.sizes, counts.set_aside
        sizes[is_aside] = 0
        self._sizes, self._is_present = sizes, sizes != 0
        self._is_absent = ~(self._is_present | is_aside)
        self._rates = np.divide(tallies, sizes, np.full(sizes.shape, nan), where=self._is_present)
        self._lowest = np.fmin.reduce(self._rates, initial=inf)
        self._highest = np.fmax.reduce(self._rates, initial=0)
        is_defined = (self._is_present.sum(axis=0) > 1) & (self._highest > 0)
        self._among_present = self._lowest / np.where(is_defined, self._highest, nan)
        # A group that is known and has no rows got nothing, so the others' ratio cannot pass.
        self.values = np.where(self._is_absent.any(axis=0), nan, self._among_present)

    @cached_property
    def _details(self) -> list[list[list[float]]]:
        """[segment, category]: both ratios, the groups behind and ahead, and two sizes."""
        sizes, last = self._sizes, len(self._sizes) - 1
        behind = ahead = fewest = np.zeros(self.values.shape, int)
        if len(sizes):
            behind = (self._rates == self._lowest).argmax(axis=0)
            ahead = last - (self._rates == self._highest)[::-1].argmax(axis=0)
            fewest = np.take_along_axis(sizes, np.array([behind, ahead]), 0).min(axis=0)
        total = np.ascontiguousarray(sizes.transpose(1, 2, 0)).sum(axis=2)
        details = self.values, self._among_present, behind, ahead, fewest, total
        return np.stack(details, axis=2).tolist()

    def checks(self, blank: Check, segment: int, category: int) -> list[Check]:
        """The one check of a segment and a category."""
        counts, cell = self._counts, (slice(None), segment, category)
        value, among_present, behind, ahead, fewest, total = self._details[segment][category]
        if not isnan(among_present):
            check = replace(
                blank,
                value=value,
                n=int(total),
                undefined=reasons.NO_GROUP_SHOWN,
                group=counts.name(int(behind)),
                versus=counts.name(int(ahead)),
                fewest=int(fewest),
            )
        else:
            check = replace(blank, n=int(total), undefined=self._why_undefined(segment, category))
        if isnan(value) and self._is_absent[cell].any():
            absent = list(map(str, compress(counts.names, self._is_absent[cell])))
            reason = reasons.got_nothing(absent, self._are_ranked)
            if not isnan(among_present):
                reason = reasons.among_other_groups(reason, among_present)
            check = replace(check, group=absent[0], undefined=reason)
        return [check]

    def _why_undefined(self, segment: int, category: int) -> reasons.Reason:
        """Why even the groups that are present have no ratio."""
        if len(self._sizes) < 2:
            return reasons.NOT_TWO_GROUPS
        present = np.count_nonzero(self._is_present[:, segment, category])
        if present < 2 and self._counts.set_aside_at(segment, category).any():
            return reasons.TOO_FEW_LEFT
        return reasons.NO_GROUP_SHOWN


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
