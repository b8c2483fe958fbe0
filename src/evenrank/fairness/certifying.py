"""From a path of models to a certificate, for any target that bounds rates.

The models are tested in a fixed order, on lists that played no part in making them, and the walk
ends at the first that fails. To certify one that breaks the target, it has to pass the first such
one, so the number of steps needs no correction.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from evenrank.data.audit_data import AuditData
from evenrank.data.groups import name_key
from evenrank.fairness.bound import Bound
from evenrank.fairness.certificate import Certificate
from evenrank.fairness.checks import PASS, Check, all_pass
from evenrank.fairness.contrasts import FEWEST_HOLDERS, Limits, Rates, find_limits, side_test
from evenrank.fairness.halves import Halves
from evenrank.fairness.inequalities import LinearInequality, compared_rates
from evenrank.fairness.judging import cut_doubt, unmeasured
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import Measurement, MetricSettings
from evenrank.metrics.record import METRICS, OVERALL, MetricResult, group_name
from evenrank.metrics.segments import in_segment
from evenrank.metrics.unit_sums import SummedRates, summing_rows, summing_units

_CENTRE_SHARE, _CENTRE_RATIO = 0.1, 0.995
_SHARE_MARGIN = 0.25  # of the distance from a share's bound to 0 or 1, whichever is nearer
# Beyond this many sums, units are dealt into buckets, which are independent as well.
_MOST_SUMS, _FEWEST_BUCKETS = 500_000, 1000
_LEAST_GROWTH = 1.25
_NO_BETTER = "the model is not shown to order pairs better than chance, which is no solution"


class _Tested(NamedTuple):
    check: Check
    limits: Limits | None


def centre_of(target: Target) -> Target:
    """The stricter target that the path starts from, which leaves room for chance."""
    changes: dict[str, Any] = {}
    for name in ("tolerance", "equity", "min_impact", "min_exposure"):
        if (limit := getattr(target, name)) is not None:
            is_ratio = name.startswith("min_")
            changes[name] = (
                max(_CENTRE_RATIO, (1 + limit) / 2) if is_ratio else _CENTRE_SHARE * limit
            )
    if shares := target.shares:
        spare = (1 - sum(bound.low for bound in shares.values())) / (2 * len(shares))
        changes |= {"min_share": {}, "max_share": {}}
        for group, (_, low, high) in shares.items():
            rise, fall = (
                min(_SHARE_MARGIN * min(end, 1 - end), (1 - _CENTRE_SHARE) * (high - low) / 2)
                for end in (low, high)
            )
            changes["min_share"][group] = low + min(rise, spare)
            changes["max_share"][group] = high - fall
    return target.tightened()


def certify(
    path: Iterable[AuditData],
    halves: Halves,
    target: Target,
    confidence: float,
    *,
    fitted: Sequence[Check],
    doubt: str | None = None,
    n_jobs: int | None = None,
) -> Certificate:
    """The certificate of the last model to pass, or else of the first.

    `path` has `halves.testing` as each model orders it, from the centre of the target on. `fitted`
    are the first model's figures on the other half. A `doubt` is a reason, which more data would
    not remove, why nothing can be certified.
    """
    settings = MetricSettings(resamples=50, n_jobs=n_jobs)
    kept: list[_Tested] = []
    step = 0
    for place, evidence in enumerate(path):
        m = _measurement(evidence, halves, target.k, settings)
        tested = list(_test(m, halves.by_row, target, confidence))
        reason = doubt or _doubt(m, halves.by_row, target, confidence, tested)
        if reason:
            tested = [own._replace(check=replace(own.check, doubt=reason)) for own in tested]
        passes = all_pass(own.check for own in tested)
        if passes or not place:
            kept, step, is_void = tested, place, bool(reason)
        if not passes:
            break
    failed = [own for own in kept if own.check.verdict != PASS]
    return Certificate(
        confidence=confidence,
        checks=tuple(own.check for own in kept),
        k=target.k,
        by_row=halves.by_row,
        size=halves.size,
        tested=len(halves.units),
        independent=int(halves.units.max()) + 1,
        step=step,
        needed=None if is_void else _needed(failed, fitted, target, halves.size, confidence),
    )


def _measurement(
    evidence: AuditData, halves: Halves, k: int, settings: MetricSettings
) -> Measurement:
    lists = evidence.lists
    cells = (len(lists.groups_or_unknown.names) + 1) ** 2
    codes = halves.units % max(_MOST_SUMS // cells, _FEWEST_BUCKETS)
    # The target is about the crossed groups. As `users`, the codes follow lists into a segment.
    sides: Any = {
        name: own and replace(own, parts=())
        for name, own in [("groups", lists.groups), ("user_groups", lists.user_groups)]
    }
    lists = replace(lists, users=None if halves.by_row else codes, **sides)
    units = summing_rows(lists, codes) if halves.by_row else summing_units(lists, codes)
    return Measurement(replace(evidence, lists=lists), lists, units, k, settings)


def _test(m: Measurement, by_row: bool, target: Target, confidence: float) -> Iterator[_Tested]:
    parts: dict[str | None, Measurement | None] = {None: m}
    for code, name in enumerate(m.lists.segments.names if m.lists.segments else ()):
        if (part := in_segment(m, code)) is not None:
            part = replace(part, units=summing_units(part.lists, np.asarray(part.lists.users)))
        parts[name] = part
    for segment, part in parts.items():
        found = [
            own
            for metric in dict.fromkeys(bound.metric for bound in target.bounds if part)
            for figure in (part.figures(metric) if part else ())
            if figure.judged
            for own in _test_figure(figure, by_row, target, confidence, _aside(m, metric, segment))
        ]
        found += [_Tested(own, None) for own in unmeasured(target, [own.check for own in found])]
        yield from (own._replace(check=replace(own.check, segment=segment)) for own in found)


def _aside(m: Measurement, metric: str, segment: str | None) -> set[str]:
    groups = m.lists.user_groups if metric == "equity" else m.lists.groups
    return {name for scope, name in (groups.aside if groups else ()) if scope == segment}


def _test_figure(
    figure: MetricResult, by_row: bool, target: Target, confidence: float, aside: set[str]
) -> Iterator[_Tested]:
    compared = compared_rates(figure)
    if not isinstance(compared.estimate, SummedRates):
        return
    rates, keys = Rates.of(compared.estimate, by_row), compared.keys
    cells = [cell for cell, key in enumerate(keys) if aside.isdisjoint(key)]
    families = [(None, rates.take(*cells), [keys[cell] for cell in cells])]
    if aside and len(cells) < 2:
        families = []
    if compared is figure:  # Each share has a bound of its own.
        families = [(key[0], rates.take(cell), [key]) for cell, key in enumerate(keys)]  # type: ignore[misc]
    for group, own, names in families:
        bound = target.bound(figure.metric, group)
        if bound is None or not target.asks_for(figure.metric, figure.category, group):
            continue
        limits, rarest = find_limits(own, bound, confidence), names[int(own.holders.argmin())]
        whose = " over ".join(group_name(name, figure.attribute) for name in rarest if name)
        few = None
        if limits.holders < FEWEST_HOLDERS:
            few = (
                f"the rate of {whose} rests on the weight of {math.floor(limits.holders + 1e-9)} "
                f"{'rows' if by_row else 'queries'}, and a test needs {FEWEST_HOLDERS}"
            )
        check = Check(
            metric=figure.metric,
            bound=bound,
            value=limits.value,
            interval=(limits.low, limits.high),
            group=group,
            category=figure.category,
            attribute=figure.attribute,
            n=round(compared.estimate.n.sum()),
            undefined=few or "no group is shown any",
            doubt=figure.doubt or few,
        )
        yield _Tested(check, limits)


def _doubt(
    m: Measurement, by_row: bool, target: Target, confidence: float, tested: list[_Tested]
) -> str | None:
    """Lists that hide who lost look even, and so do scores that are mere noise."""
    needs_pool = any(METRICS[bound.metric].needs_pool for bound in target.bounds)
    if needs_pool and not target.whole_pool and (cut := cut_doubt(m.pool)):
        return cut
    if not all_pass(own.check for own in tested):
        return None
    for figure in m.figures("pairwise_error")[:1]:
        assert isinstance(figure.estimate, SummedRates)
        below_chance = LinearInequality(OVERALL[0], 1, 0, -0.5)
        excess, reach, *_ = side_test(Rates.of(figure.estimate, by_row), below_chance, confidence)
        if not (excess + reach).item() < 0:
            return _NO_BETTER
    return None


def _needed(
    failed: list[_Tested], fitted: Sequence[Check], target: Target, size: int, confidence: float
) -> int | None:
    """The size at which all would be likely to pass, rounded up to two digits."""
    reached, centre, growth = {_key(own): own.value for own in fitted}, centre_of(target), 0.0
    for check, limits in failed:
        if limits is None:
            if check.segment is None:
                return None
            # The half has no list of this segment, or too few to give a figure.
            growth = max(growth, 2 * FEWEST_HOLDERS)
            continue
        bound, aim = check.bound, centre.bound(check.metric, check.group)
        assert bound is not None and aim is not None
        planned = min(_room(bound, aim.low), _room(bound, aim.high))
        margin = _room(bound, reached.get(_key(check), math.nan))
        if not margin > 0:
            # A fit to a handful of lists shows little of what is within reach.
            if not planned > 0 or (margin <= 0 and limits.holders >= FEWEST_HOLDERS):
                return None
            margin = planned
        drift = margin - _room(bound, check.value)
        growth = max(growth, _LEAST_GROWTH, limits.growth(margin, drift, confidence))
    if not failed:
        return None
    grain = 10 ** max(math.floor(math.log10(growth * size)) - 1, 0)
    return math.ceil(growth * size / grain) * grain


def _key(check: Check) -> tuple[str | None, ...]:
    group = name_key(check.group) if check.bound and check.bound.is_share else None
    return check.metric, check.category, check.segment, group


def _room(bound: Bound, value: float) -> float:
    """How far a value is inside the ends of a bound that can be crossed."""
    if not bound.is_share:
        return bound.high - value if METRICS[bound.metric].best == "low" else value - bound.low
    above, below = value - bound.low, bound.high - value
    return below if not bound.low else above if bound.high == 1 else min(above, below)
