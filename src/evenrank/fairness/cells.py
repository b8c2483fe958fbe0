"""Turns an audit's figures into checks, one for each cell.

A check gets the target's bound, the cell's interval, and any reason that comes from its groups:
a group is absent, small or set aside, or the reference is not the group with the highest rate.
"""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from evenrank import reasons
from evenrank.data.small_groups import is_flagged
from evenrank.fairness.bound import Bound
from evenrank.fairness.checks import FAIL, PASS, Check
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.record import METRICS, Key, MetricResult
from evenrank.metrics.standing import group_sizes, set_aside, taking_part
from evenrank.reasons import Reason


class _GroupFacts(NamedTuple):
    """Each (attribute, group) that is flagged as `small`, set `aside`, or `absent` and why."""

    small: set[Key]
    aside: set[Key]
    absent: dict[Key, Reason]


class _Objection(NamedTuple):
    """What keeps a cell from passing, or makes it fail, though its own ratio may be in bounds."""

    doubt: Reason | None = None
    failure: Reason | None = None


def cell_checks(m: Measurement, figures: Iterable[MetricResult], target: Target) -> list[Check]:
    """A check for each cell of each figure. It has a bound if the target has one for it."""
    facts = _group_facts(m)
    return [check for figure in figures for check in _checks_of(m, figure, target, facts)]


def _group_facts(m: Measurement) -> _GroupFacts:
    facts = _GroupFacts(set(), m.shared(set_aside), {})
    for place, (groups, sizes) in enumerate(m.shared(group_sizes)):
        total = sizes.sum()
        for name, size in zip(groups.names, sizes[1:].tolist(), strict=True):
            key = groups.attribute, name
            if is_flagged(size, total):
                facts.small.add(key)
            if not size and key not in facts.aside:
                reason = reasons.got_nothing([name], are_ranked=place < len(m.groups))
                facts.absent[key] = reason if m.segment is None else reasons.there(reason)
    return facts


def _checks_of(
    m: Measurement, figure: MetricResult, target: Target, facts: _GroupFacts
) -> Iterator[Check]:
    estimate, record = figure.estimate, METRICS[figure.metric].worded(m.top)
    intervals = None
    if not estimate.is_exact:
        intervals = np.transpose(estimate.interval(m.confidence)).tolist()
    # A provider is not judged as a group, even if the column of providers also gives the groups.
    attribute = None if record.of_market else figure.attribute
    absent = {group: why for (column, group), why in facts.absent.items() if column == attribute}
    any_absent = next(iter(absent.values()), None)
    undefined = figure.undefined or reasons.by_definition(record.undefined)
    figure_doubt = figure.doubt or m.truncation.doubt(record, "audit")
    objections = _reference_objections(m, figure, target.bound(figure.metric))
    for cell, (group, versus) in enumerate(figure.keys):
        keys = {(attribute, group), (attribute, versus)}
        bound = target.bound(figure.metric, group) if figure.judged else None
        objection, remark = objections.get(cell, _Objection()), None
        # The user asked for a share by its group's name, whatever that group's size.
        if bound and not bound.is_share and keys & facts.aside:
            bound, objection, remark = None, _Objection(), reasons.SET_ASIDE
        absence = any_absent
        if m.settings.exact and bound and bound.is_share:
            # A counted share is vacuous only if its own group is in none of the lists.
            absence = absent.get(group) if m.segment is None else None
        yield Check(
            metric=figure.metric,
            bound=bound,
            value=float(estimate.value[cell]),
            interval=None if intervals is None else tuple(intervals[cell]),
            group=group,
            versus=versus,
            category=figure.category,
            attribute=figure.attribute,
            segment=m.segment.name if m.segment else None,
            n=round(estimate.n[cell]),
            small=bool(keys & facts.small),
            undefined=absent.get(group) or absent.get(versus) or undefined,
            doubt=absence or figure_doubt or _open_ties(figure, cell, bound) or objection.doubt,
            failure=objection.failure,
            remark=remark,
            describe=partial(figure.sentence, cell, m.top),
        )


def _open_ties(figure: MetricResult, cell: int, bound: Bound | None) -> Reason | None:
    """A doubt unless the cell meets its bound under every order of the tied rows."""
    if figure.tie_range is None or bound is None:
        return None
    low, high = (float(end[cell]) for end in figure.tie_range)
    in_any_order = Check(metric=figure.metric, bound=bound, value=low, interval=(low, high))
    return None if in_any_order.verdict == PASS else reasons.OPEN_TIES


def _reference_objections(
    m: Measurement, figure: MetricResult, bound: Bound | None
) -> dict[int, _Objection]:
    """By cell, the objections that come of a group whose rate may be above the reference's.

    Ratios to such a reference can all be within the bound while two groups are far apart.
    """
    if figure.reference is None or bound is None or not figure.judged:
        return {}
    ratios = np.where(taking_part(m, figure), figure.estimate.value, np.nan)
    groups = [(group, figure.attribute) for group, _ in figure.keys]
    best, worst = int(np.nanargmax(ratios)), int(np.nanargmin(ratios))
    if figure.leads is None:  # The user named the reference.
        if bound.low * ratios[best] <= 1 + 1e-12:
            return {}
        at = figure.keys.index((figure.reference, None))
        doubt = reasons.reference_is_behind(groups[at], groups[best], 1 / ratios[best])
        return {at: _Objection(doubt)}
    objections: dict[int, _Objection] = {}
    if not (rivals := np.flatnonzero(~np.isnan(figure.leads.value)).tolist()):
        return objections
    # With `bases`, the rivals are the groups too small to be the reference. Without, the figure is
    # the adjusted ratio, whose reference was chosen on the pooled rates.
    rivals_are_small = figure.bases is not None
    lows, highs = figure.leads.interval(m.confidence)
    for cell in rivals:
        lowest = figure.leads.value[cell]
        size = round(figure.estimate.n[cell]) if rivals_are_small else None
        interval = lows[cell], highs[cell]
        verdict = Check(metric=figure.metric, bound=bound, value=lowest, interval=interval).verdict
        if verdict == FAIL:
            # Within segments, the group that trails need not be the lowest against the reference.
            is_known = rivals_are_small or math.isclose(lowest * ratios[cell], ratios[worst])
            trailing = groups[worst] if is_known else None
            failure = reasons.shown_to_trail(trailing, lowest, groups[cell], size)
            objections[cell] = _Objection(failure=failure)
        elif verdict != PASS and math.isfinite(lowest):
            objections[cell] = _Objection(reasons.could_trail(bound.low, groups[cell], size))
    if rivals_are_small and ratios[best] > 1:
        size, ratio = round(figure.estimate.n[best]), ratios[worst] / ratios[best]
        doubt = reasons.small_group_is_highest(groups[best], size, groups[worst], ratio)
        for cell in range(len(groups)):
            objections[cell] = objections.get(cell, _Objection())._replace(doubt=doubt)
    return objections
