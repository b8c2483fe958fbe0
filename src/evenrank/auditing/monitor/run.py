"""The monitoring of a `Log`."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from evenrank.auditing.monitor.blind_spots import Presence, doubt, unwatched
from evenrank.auditing.monitor.lapses import Lapses
from evenrank.auditing.monitor.reading import Log
from evenrank.auditing.monitor.result import (
    ALARM,
    NO_ALARM,
    NOT_WATCHED,
    Monitoring,
    PeriodRecord,
    WatchedCheck,
)
from evenrank.auditing.monitor.watch import CheckName, Tested, Watch, limits
from evenrank.auditing.monitor.windows import FEWEST_LISTS, MonitorWindow, cut_looks
from evenrank.auditing.monitor.wording import cause, sensitivity
from evenrank.data.groups import UNKNOWN
from evenrank.data.parsing.periods import period_text
from evenrank.data.propensities import ESTIMATE
from evenrank.errors import InputError, capitalised, listing, option
from evenrank.fairness.judging import rank_gaps, rank_gaps_doubt
from evenrank.fairness.target import THRESHOLDS, Target
from evenrank.metrics.clicks import click_caveats, stand_ins
from evenrank.metrics.measurement import MetricSettings
from evenrank.metrics.record import METRICS

HORIZON = 12
_NOT_IN_LOGS = ("continuous_gap", "adjusted_impact_ratio", "qualified_impact_ratio")
_MOST_LOG_EVIDENCE = math.log(1e100)


def chosen_metrics(target: Target) -> list[str]:
    """Those named, or else all that an audit would judge. A stated share is always watched."""
    offered = [name for name, own in METRICS.items() if own.threshold in THRESHOLDS]
    offered = [name for name in offered if name not in _NOT_IN_LOGS]
    if target.checks is None:
        return [name for name in offered if not METRICS[name].on_request] + [*target.market_metrics]
    if lacking := [name for name in target.checks if name in _NOT_IN_LOGS]:
        raise InputError(f"a monitor cannot watch {lacking[0]}; choose from {listing(offered)}")
    return [name for name in offered if name in target.checks] + [*target.market_metrics]


def watch_log(
    log: Log, target: Target, settings: MetricSettings, skip_last: bool = False
) -> Monitoring:
    count = len(log.periods) - skip_last
    metrics = chosen_metrics(target)
    if target.checks is None:
        metrics += stand_ins(log.evidence.lists)
    watch = Watch(target, metrics, 1 / (1 - settings.confidence))
    presence, sizes = Presence(log), np.bincount(log.period_of).tolist()
    lapses = Lapses(log.periods)
    records: list[PeriodRecord] = []
    spans: list[tuple[int, int]] = []
    latest = None

    def wait_until(stop: int) -> None:
        evidence, alarm = records[-1][2:4] if records else (1.0, False)
        for at in range(len(records), stop):
            records.append(PeriodRecord(log.periods[at], sizes[at], evidence, alarm, ()))

    for latest in cut_looks(log, count, target.k, settings, list(target.shares)):
        wait_until(latest.last)
        readings = watch.add(latest)
        presence.add(latest)
        lapses.add(latest, watch)
        spans.append((latest.first, latest.last))
        evidence = math.exp(min(watch.evidence.log_total, _MOST_LOG_EVIDENCE))
        period = log.periods[latest.last], sizes[latest.last]
        records.append(PeriodRecord(*period, evidence, watch.is_alarmed, readings))
    wait_until(count)

    # Small periods are taken together, so the horizon holds fewer looks than periods.
    recent = spans[-HORIZON:]
    periods_a_look = (recent[-1][1] + 1 - recent[0][0]) / len(recent) if recent else 1
    looks = max(1, round(HORIZON / periods_a_look))
    horizon = round(looks * periods_a_look)
    watched = tuple(_checks(watch, latest, looks))
    named = watch.metrics if target.checks is not None else target.market_metrics
    return Monitoring(
        periods=tuple(records),
        checks=watched,
        causes=tuple(
            cause(own, target, log.periods[spans[own.since][0]], log.periods[spans[own.look][1]])
            for own in watch.breaches.values()
        ),
        blind_spots=(
            *presence.gaps(latest),
            *unwatched(watch, latest, named, sum(sizes[:count])),
            *lapses.sentences(watch, latest),
        ),
        sensitivity=sensitivity(watched, horizon, target.k),
        horizon=horizon,
        notes=tuple(_notes(log, records, latest, skip_last)),
        settings=target.thresholds()
        | {name: getattr(settings, name) for name in ("protected", "gain", "confidence")},
    )


def _checks(watch: Watch, latest: MonitorWindow | None, looks: int) -> Iterator[WatchedCheck]:
    for check, bounds in watch.bounds.items():
        assert latest is not None
        tested = [own for own in watch.tested if own.check == check and 0 < own.error < math.inf]
        if doubt(check.metric, latest):
            tested = []
        status = ALARM if check in watch.breaches else NO_ALARM if tested else NOT_WATCHED
        needs = "; ".join(f"{group}: " * bool(group) + str(own) for group, own in bounds.items())
        ends = tuple(end for own in bounds.values() for end in limits(own))
        yield WatchedCheck(*check, status, needs, ends, _reveals(watch, check, tested, looks))


def _reveals(watch: Watch, check: CheckName, tested: Sequence[Tested], looks: int) -> float | None:
    """The value for the side that has to move furthest beyond its bound."""
    furthest, found = 0.0, None
    for own in tested:
        if own.side.own < 0 and own.side.rival and own.rival_rate <= 0:
            continue  # No group can fall behind one that gets nothing.
        excess = own.error * watch.evidence.visible_slip(own.number, looks, watch.threshold)
        value, bound = (own.side.value_at(by, own.rival_rate) for by in (excess, 0))
        if abs(value - bound) > furthest:
            furthest, found = abs(value - bound), value
    most = 2 if check.metric == "symmetric_gap" else 1
    return found if found is not None and 0 <= found <= most else None


def _notes(
    log: Log, records: Sequence[PeriodRecord], latest: MonitorWindow | None, skip_last: bool
) -> Iterator[str]:
    last = period_text(log.periods[-1])
    if skip_last:
        yield f"The last period, {last}, is left out as unfinished."
    elif records[-1].readings:
        yield (
            f"The last period, {last}, is taken as complete. If it is still running, what is said "
            f"of it can change: leave it out with {option('skip_last', True)}."
        )
    if latest is None:
        return
    if any(own.lists < FEWEST_LISTS for own in records):
        yield f"A period is measured together with later ones until they hold {FEWEST_LISTS} lists."
    lists = log.evidence.lists
    for side, unit in [(lists.groups, "rows"), (lists.user_groups, "lists")]:
        if side and (unknown := np.count_nonzero(side.codes == UNKNOWN)):
            yield f"The {side.attribute} of {unknown:,} of the {unit} is unknown."
    if latest.units is None:
        yield "A few users or queries have most of the lists, so an alarm speaks of them only."
    if lists.persons is not None:
        yield "People recur among those ranked, so an alarm speaks of these people only."
    yield from click_caveats(lists)
    if lists.propensities is not None:
        yield "Each click counts as one over the chance that its row was seen."
        if lists.propensities.source == ESTIMATE:
            yield (
                "Those chances are estimated from the whole log, so earlier periods' figures move "
                f"as it grows. To fix them, give {option('propensity')} as a list."
            )
    if rank_gaps(latest.m) is not None:
        yield f"{capitalised(rank_gaps_doubt())}."
