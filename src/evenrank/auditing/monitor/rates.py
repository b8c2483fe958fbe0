"""Watches the ratios, gaps and shares of one scope, from its windows to a `Track`.

Each bound is a set of linear inequalities on groups' rates. In each window, `excess.py` measures
how far each is broken, and `sequential.py` adds that to the evidence of a change. `RateWatch` holds
the state of both. This module drives them, and words what they found.
"""

import math
from collections.abc import Container, Iterator, Sequence

import numpy as np

from evenrank.auditing.monitor.blind_spots import Presence, check_title, doubt, unwatched
from evenrank.auditing.monitor.lapses import Lapses
from evenrank.auditing.monitor.policy import ComparedGroups
from evenrank.auditing.monitor.result import ALARM, NO_ALARM, NOT_WATCHED, Cause, WatchedCheck
from evenrank.auditing.monitor.scopes import Scope
from evenrank.auditing.monitor.track import ErrorBudget, Step, Track
from evenrank.auditing.monitor.unknown_groups import UnknownGroups
from evenrank.auditing.monitor.watch import Breach, CheckName, RateWatch, Tested
from evenrank.auditing.monitor.windows import MonitorWindow, WindowCutter
from evenrank.auditing.monitor.within_lists import GapsWithinLists
from evenrank.auditing.monitor.wording import FEW_OWNERS, unseen_slip
from evenrank.data.parsing.periods import period_text
from evenrank.errors import capitalised, listing
from evenrank.fairness.bound import SHARE_METRICS, Bound
from evenrank.fairness.judging import rank_gaps
from evenrank.fairness.target import Target
from evenrank.metrics.positions import why_gaps
from evenrank.metrics.record import METRICS, Key, subject
from evenrank.reasons import group_name, within


def watch_rates(
    scope: Scope,
    cutter: WindowCutter,
    target: Target,
    *,
    metrics: Sequence[str],
    named: Sequence[str],
    budget: ErrorBudget,
    horizon: int,
) -> Track:
    """Test the `metrics` after each window of the scope.

    Args:
        scope: All traffic, or a segment.
        cutter: The source of its windows.
        target: The bounds and the policy.
        metrics: Those to test, as far as the log allows them.
        named: Those that the user asked for by name. One that cannot be tested is a blind spot.
        budget: This test's part of the false-alarm rate.
        horizon: The number of periods for which to say what the traffic can reveal.
    """
    lists = scope.log.data.lists
    sides = filter(None, [lists.groups, lists.user_groups])
    attributes = [groups for side in sides for groups in side.attributes]
    compared = ComparedGroups(attributes, cutter.references, target.policy.min_group_share)
    watch = RateWatch(target, metrics, compared, budget.threshold, scope.name)
    presence, lapses = Presence(scope, compared), Lapses(scope)
    gaps, unknown = GapsWithinLists(scope, watch), UnknownGroups(scope, watch)
    track, latest = Track(initial_evidence=budget.evidence(0)), None
    for latest in cutter.windows(scope):
        readings = watch.add(latest)
        presence.add(latest)
        lapses.add(latest, watch)
        gaps.add(latest)
        unknown.add(latest)
        evidence = budget.evidence(watch.evidence.log_total)
        track.steps.append(Step(latest.span.last, evidence, watch.is_alarmed, readings))
    track.blind_spots += presence.sentences(watch)
    if latest is None:
        track.blind_spots.append(scope.too_few_sentence())
        return track
    k, hidden = latest.measurement.top, gaps.doubts() | unknown.doubts()
    track.blind_spots += [unseen_slip([check_title(each, k)], why) for each, why in hidden.items()]
    track.blind_spots += [*unwatched(watch, latest, named), *lapses.sentences(watch, latest)]
    track.blind_spots += [
        f"In {when}, a slip in the {check_title(check, k)} could go unseen, as {why}."
        for check, when, why in unknown.lapses(list(hidden))
    ]
    track.checks += _checks(watch, latest, round(horizon / scope.periods_a_window), hidden)
    track.causes += [_cause(breach, scope, target, k) for breach in watch.breaches.values()]
    track.notes += _notes(scope, compared, latest, target.policy.min_group_share)
    track.sensitivity = _sensitivity(track.checks, horizon, k)
    return track


def _checks(
    watch: RateWatch, latest: MonitorWindow, windows: int, doubted: Container[CheckName]
) -> Iterator[WatchedCheck]:
    """Each check's status, and the smallest breach that more `windows` would likely show."""
    for check, bounds in watch.bounds.items():
        inequalities = [
            tested for tested in watch.tested if tested.check == check and 0 < tested.error < np.inf
        ]
        if check in doubted or doubt(watch, check, latest):
            inequalities = []
        status = NO_ALARM if inequalities else NOT_WATCHED
        needs = (f"{group}: {bound}" if group else str(bound) for group, bound in bounds.items())
        yield WatchedCheck(
            metric=check.metric,
            attribute=check.attribute,
            status=ALARM if check in watch.breaches else status,
            needs="; ".join(needs),
            limits=tuple(end for bound in bounds.values() for end in _limits(bound)),
            reveals=_reveals(watch, check, inequalities, windows) if windows else None,
            segment=watch.segment,
        )


def _limits(bound: Bound) -> list[float]:
    """The ends that a reading can cross. Equity is read with the trailing group first."""
    if bound.is_share:
        return [end for end in (bound.low, bound.high) if 0 < end < 1]
    return [bound.required]


def _reveals(
    watch: RateWatch, check: CheckName, inequalities: Sequence[Tested], windows: int
) -> float | None:
    """The smallest breach that would likely raise an alarm in time, as a value of the metric.

    It is that of the inequality which is hardest to test, and None if no possible value would do.
    """
    furthest, found = 0.0, None
    for tested in inequalities:
        inequality = tested.inequality
        is_ratio = inequality.slope < 0 and inequality.rival != 0  # Both are coefficients.
        if is_ratio and tested.rival_rate <= 0:
            continue  # No group can fall behind one that gets nothing.
        excess = tested.error * watch.evidence.visible_slip(tested.number, windows, watch.threshold)
        value = inequality.value_at(excess, tested.rival_rate)
        if (distance := abs(value - inequality.value_at(0, tested.rival_rate))) > furthest:
            furthest, found = distance, value
    most = 2 if check.metric == "symmetric_gap" else 1  # That gap adds up two errors.
    return found if found is not None and 0 <= found <= most else None


def _cause(breach: Breach, scope: Scope, target: Target, k: int | None) -> Cause:
    """A breach in words: since when, for whom, and how far beyond its bound."""
    tested, inequality = breach.tested, breach.tested.inequality
    (metric, attribute), (group, versus) = tested.check, inequality.cell
    since = scope.log.periods[scope.windows[breach.since].first]
    period = scope.log.periods[scope.windows[breach.window].last]
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(inequality.value(np.float64(breach.rate), breach.rival_rate))

    def whose(key: Key) -> str:
        return " against ".join(group_name(name, attribute) for name in key if name is not None)

    if tested.rival is None:  # a share
        who = f"for {whose(inequality.cell)}"
    elif inequality.slope > 0:  # a gap between two rates
        rates = METRICS[breach.rates_metric].titled(k, mid_sentence=True)
        who = (
            f"({rates} {breach.rate:.1%} for {whose(inequality.cell)}, and "
            f"{breach.rival_rate:.1%} for {whose(tested.rival)})"
        )
        versus = versus or tested.rival[0]
    else:  # a ratio
        who, versus = f"for {whose(inequality.cell)} against {whose(tested.rival)}", tested.rival[0]
    title = subject(metric, attribute, None, tested.category, k) + within(scope.name)
    when = "in that period" if since == period else f"from period {period_text(since)} on"
    figure = f"{value:.3f}" if math.isfinite(value) else "beyond its bound"
    return Cause(
        period=period,
        since=since,
        metric=metric,
        attribute=attribute,
        group=group,
        versus=versus,
        category=tested.category,
        value=value if math.isfinite(value) else None,
        sentence=f"{when}, the {title} was {figure} {who}, and needs to be "
        f"{target.bound(metric, group)}",
        segment=scope.name,
    )


def _sensitivity(checks: Sequence[WatchedCheck], horizon: int, k: int | None) -> str | None:
    """Of the first check that is still quiet, or else of the first that can reveal anything."""
    quiet = [check for check in checks if check.status == NO_ALARM]
    revealing = [check for check in checks if check.reveals is not None]
    if not (quiet or revealing):
        return None
    check = (quiet or revealing)[0]
    title = check_title(CheckName(check.metric, check.attribute), k)
    in_time = f"within {horizon:,} periods"
    if check.reveals is None:
        return (
            f"At this traffic, even the largest slip in the {title} may raise no alarm {in_time}, "
            "if it befalls the group that is hardest to measure."
        )
    move = "a rise" if METRICS[check.metric].best == "low" else "a fall"
    if check.metric in SHARE_METRICS.values():
        move = "a move"
    return (
        f"At this traffic, {move} of the {title} to {check.reveals:.2f} would raise an alarm "
        f"{in_time} at least 4 times in 5. A smaller slip takes longer."
    )


def _notes(
    scope: Scope, compared: ComparedGroups, latest: MonitorWindow, min_share: float | None
) -> Iterator[str]:
    for attribute, names in compared.set_aside.items():
        if names and min_share:
            yield (
                f"Set aside, as under {100 * min_share:g}% of those whose {attribute} is known: "
                f"{listing(names)}."
            )
    if latest.units.numbers is None and not latest.span.by_people:
        yield FEW_OWNERS
    if scope.segment is not None:
        return
    for attribute, name in compared.references.items():
        yield f"Ratios by {attribute} are against {name!r}, as asked, and not against the highest."
    if latest.span.by_people and scope.owners.any():
        yield "There are too few openings to compare, so an alarm speaks of these openings only."
    if latest.measurement.lists.has_top and rank_gaps(latest.measurement) is not None:
        yield f"{capitalised(str(why_gaps(latest.measurement.lists)))}."
