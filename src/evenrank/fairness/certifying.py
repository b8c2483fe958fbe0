"""Certifies a model for new lists, by fixed-sequence testing along a path of models.

The caller fits a model to a tightened target on half of the data, and blends it in steps with the
unconstrained model. `certify` tests these in order on the other half, stops at the first that
fails, and keeps the last that passed. To certify a model that breaks the target, the walk has to
pass the first such model, so the number of steps needs no correction.

It works for any target that bounds rates. `contrasts` has the test of one bound.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenrank import reasons
from evenrank.data.audit_data import AuditData
from evenrank.data.groups import Groups
from evenrank.data.names import name_key
from evenrank.data.truncation import Truncation
from evenrank.fairness.bound import Bound
from evenrank.fairness.certificate import Certificate
from evenrank.fairness.checks import PASS, Check, all_pass
from evenrank.fairness.constraints import PairwiseGaps
from evenrank.fairness.contrasts import FEWEST_UNITS, Limits, Rates, find_limits, side_test
from evenrank.fairness.halves import Halves
from evenrank.fairness.inequalities import LinearInequality, compared_rates
from evenrank.fairness.judging import unmeasured
from evenrank.fairness.target import Target
from evenrank.fairness.unknown_checks import with_unknown_groups
from evenrank.metrics.measurement import Measurement, MetricSettings, TargetParams
from evenrank.metrics.record import METRICS, OVERALL, MetricResult
from evenrank.metrics.segments import in_segment
from evenrank.metrics.unit_sums import SummedRates, summing_rows, summing_units
from evenrank.metrics.within_lists import POOLED_RATIOS, hidden_gap, strata_of_lists
from evenrank.reasons import Reason

# Beyond this many sums, units are dealt into buckets, which are independent as well.
_MOST_SUMS, _FEWEST_BUCKETS = 500_000, 1000
_LEAST_GROWTH = 1.25  # of the data, in the advice on how much a certificate would take


class _Tested(NamedTuple):
    """A check, and the limits behind its interval. Those are None if it could not be measured."""

    check: Check
    limits: Limits | None


def certify(
    path: Iterable[AuditData],
    halves: Halves,
    target: Target,
    confidence: float,
    *,
    fitted: Sequence[Check],
    doubt: Reason | None = None,
    n_jobs: int | None = None,
) -> Certificate:
    """The certificate of the last model on the path to pass, or else of the first.

    Args:
        path: `halves.testing` as each model orders it, from the strictest model to the loosest.
        halves: The split of the data.
        target: What is to be certified.
        confidence: The level of each one-sided test.
        fitted: The first model's checks on the other half, to estimate the data that is needed.
        doubt: A reason, which more data would not remove, why nothing can be certified.
        n_jobs: The threads that count pairs.
    """
    settings = MetricSettings(resamples=50, n_jobs=n_jobs)
    kept: list[_Tested] = []
    kept_step, is_hopeless = 0, False
    for step, audit_data in enumerate(path):
        m = _measurement(audit_data, halves, target, settings)
        tests = list(_test(m, halves.by_row, target, confidence))
        reason = doubt or _doubt(m, halves.by_row, target, confidence, tests)
        if reason:
            tests = [_Tested(replace(check, doubt=reason), limits) for check, limits in tests]
        passes = all_pass(test.check for test in tests)
        if passes or step == 0:
            kept, kept_step, is_hopeless = tests, step, bool(reason)
        if not passes:
            break
    failed = [test for test in kept if test.check.verdict != PASS]
    return Certificate(
        confidence=confidence,
        checks=tuple(test.check for test in kept),
        k=target.k,
        by_row=halves.by_row,
        size=halves.size,
        tested=len(halves.units),
        independent=int(halves.units.max()) + 1,
        step=kept_step,
        needed=None if is_hopeless else _needed(failed, fitted, target, halves.size, confidence),
    )


def _measurement(
    audit_data: AuditData, halves: Halves, target: Target, settings: MetricSettings
) -> Measurement:
    """A measurement whose rates keep their sums by independent unit."""
    lists = audit_data.lists
    cells = (len(lists.groups_or_unknown.names) + 1) ** 2
    codes = halves.units % max(_MOST_SUMS // cells, _FEWEST_BUCKETS)
    lists = replace(
        lists,
        users=None if halves.by_row else codes,  # In this field, they follow lists into a segment.
        # A ranker's gaps are also held for each crossed column alone.
        groups=lists.groups if target.find(PairwiseGaps) else _crossed_only(lists.groups),
        user_groups=_crossed_only(lists.user_groups),
    )
    units = summing_rows(lists, codes) if halves.by_row else summing_units(lists, codes)
    params = TargetParams(whole_pool=target.policy.whole_pool)
    return Measurement(replace(audit_data, lists=lists), lists, units, target.k, settings, params)


def _crossed_only(groups: Groups | None) -> Groups | None:
    """A fit's target is about the crossed groups, and not about each attribute alone."""
    return None if groups is None else replace(groups, parts=())


def _test(m: Measurement, by_row: bool, target: Target, confidence: float) -> Iterator[_Tested]:
    """Test each of the target's bounds, over all the lists and within each segment."""
    parts: dict[str | None, Measurement | None] = {None: m}
    for code, name in enumerate(m.lists.segments.names if m.lists.segments else ()):
        if (part := in_segment(m, code)) is not None:
            part = replace(part, units=summing_units(part.lists, np.asarray(part.lists.users)))
        parts[name] = part
    metrics = dict.fromkeys(bound.metric for bound in target.bounds)
    for segment, part in parts.items():
        tests: list[_Tested] = []
        for metric in metrics:
            aside = _set_aside(m, metric, segment)
            for figure in part.figures(metric) if part else ():
                if figure.judged:
                    tests += _test_figure(figure, by_row, target, confidence, aside)
        lacking = unmeasured(target, [test.check for test in tests])
        for check, limits in [*tests, *(_Tested(check, None) for check in lacking)]:
            yield _Tested(replace(check, segment=segment), limits)


def _set_aside(m: Measurement, metric: str, segment: str | None) -> set[str]:
    """The groups that the fit set aside. They were found on all the data, not on this half."""
    groups = m.lists.user_groups if metric == "equity" else m.lists.groups
    return {name for scope, name in (groups.aside if groups else ()) if scope == segment}


def _test_figure(
    figure: MetricResult, by_row: bool, target: Target, confidence: float, aside: set[str]
) -> Iterator[_Tested]:
    """One test for a ratio or a gap, or one for each group's share."""
    compared = compared_rates(figure)
    if not isinstance(compared.estimate, SummedRates):
        return
    all_rates, keys = Rates.of(compared.estimate, by_row), compared.keys
    cells_by_group: dict[str | None, list[int]]
    if compared is figure:
        cells_by_group = {group: [cell] for cell, (group, _) in enumerate(keys)}
    else:
        cells_by_group = {None: [cell for cell, key in enumerate(keys) if aside.isdisjoint(key)]}
        if aside and len(cells_by_group[None]) < 2:
            return
    for group, cells in cells_by_group.items():
        bound = target.bound(figure.metric, group)
        if bound is None or not target.asks_for(figure.metric, figure.category, group):
            continue
        rates = all_rates.take(cells)
        limits, too_few = find_limits(rates, bound, confidence), None
        if limits.units < FEWEST_UNITS:
            rarest = keys[cells[int(rates.units.argmin())]]
            whose = [(name, figure.attribute) for name in rarest if name]
            units = math.floor(limits.units + 1e-9)
            too_few = reasons.too_few_units(whose, units, FEWEST_UNITS, by_row)
        check = Check(
            metric=figure.metric,
            bound=bound,
            value=limits.value,
            interval=(limits.low, limits.high),
            group=group,
            category=figure.category,
            attribute=figure.attribute,
            n=round(compared.estimate.n.sum()),
            undefined=too_few or reasons.NO_GROUP_SHOWN,
            doubt=figure.doubt or too_few,
        )
        yield _Tested(check, limits)


def _doubt(
    m: Measurement, by_row: bool, target: Target, confidence: float, tests: list[_Tested]
) -> Reason | None:
    """Why a model may only seem fair: its lists are truncated, or its scores are mere noise."""
    for bound in target.bounds:
        if doubt := m.truncation.doubt(METRICS[bound.metric], "rerank"):
            return doubt
    if not all_pass(test.check for test in tests):
        return None
    checks = with_unknown_groups(m, [test.check for test in tests if test.check.segment is None])
    if doubt := next((check.doubt for check in checks if check.doubt), None):
        return doubt
    if doubt := _doubt_in_complete_lists(m, target, confidence):
        return doubt
    if doubt := _doubt_within_lists(m, target):
        return doubt
    if errors := m.figures("pairwise_error"):
        overall = errors[0].estimate
        assert isinstance(overall, SummedRates)
        above_chance = LinearInequality(OVERALL[0], 1, 0, -0.5)
        test = side_test(Rates.of(overall, by_row), above_chance, confidence)
        if not (test.excess + test.reach).item() < 0:
            return reasons.NO_BETTER_THAN_CHANCE
    return None


def _doubt_within_lists(m: Measurement, target: Target) -> Reason | None:
    """Why a ratio that passes over all the lists does not within them."""
    for bound in target.bounds:
        for strata in strata_of_lists(m, bound.metric) if bound.metric in POOLED_RATIOS else ():
            if gap := hidden_gap(strata, ~strata.groups.are_aside(None), bound.low):
                return gap.doubt
    return None


def _doubt_in_complete_lists(m: Measurement, target: Target, confidence: float) -> Reason | None:
    """Why a ratio that passes over all the lists does not without the suspect ones."""
    doubts = {
        bound.metric: doubt
        for bound in target.bounds
        if (doubt := m.truncation.doubt(METRICS[bound.metric], "rerank", passes_retest=False))
    }
    if not doubts:
        return None
    lists = m.lists.take_lists(m.truncation.complete)
    data = AuditData(lists, pool=Truncation.of(lists, m.k, vouched=True))
    units = summing_units(lists, np.asarray(lists.users))
    complete = Measurement(data, lists, units, m.k, m.settings, m.params)
    checks = (test.check for test in _test(complete, False, target, confidence))
    missed = (check.metric for check in checks if check.verdict != PASS)
    return next((doubts[metric] for metric in missed if metric in doubts), None)


def _needed(
    failed: list[_Tested], fitted: Sequence[Check], target: Target, size: int, confidence: float
) -> int | None:
    """The size at which the `failed` tests would likely pass, rounded up to two digits.

    None if none failed, or if more data would not help.
    """
    if not failed:
        return None
    reached = {_key(check): check.value for check in fitted}
    tightened, growth = target.tightened(), 0.0
    for check, limits in failed:
        if limits is None:
            if check.segment is None:
                return None
            # The half has no list of this segment, or too few to give a figure.
            growth = max(growth, 2 * FEWEST_UNITS)
            continue
        bound, aim = check.bound, tightened.bound(check.metric, check.group)
        assert bound is not None and aim is not None
        planned = min(_room(bound, aim.low), _room(bound, aim.high))
        margin = _room(bound, reached.get(_key(check), math.nan))
        if not margin > 0:
            # A fit to a handful of lists shows little of what is within reach.
            if not planned > 0 or (margin <= 0 and limits.units >= FEWEST_UNITS):
                return None
            margin = planned
        drift = margin - _room(bound, check.value)
        growth = max(growth, _LEAST_GROWTH, limits.growth(margin, drift, confidence))
    grain = 10 ** max(math.floor(math.log10(growth * size)) - 1, 0)
    return math.ceil(growth * size / grain) * grain


def _key(check: Check) -> tuple[str | None, ...]:
    """What pairs a held-out check with the fitted check of the same bound."""
    group = name_key(check.group) if check.bound and check.bound.is_share else None
    return check.metric, check.category, check.segment, group


def _room(bound: Bound, value: float) -> float:
    """How far a value is inside the ends of a bound that can be crossed. Negative if outside."""
    above, below = value - bound.low, bound.high - value
    if not bound.is_share:
        return below if METRICS[bound.metric].best == "low" else above
    if not bound.low:
        return below
    return above if bound.high == 1 else min(above, below)
