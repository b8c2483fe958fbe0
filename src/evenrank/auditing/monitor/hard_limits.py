"""Capacities and caps. They are counted exactly, so one breach is an alarm, with no statistics.

Ties at the cut leave a count open. It is a breach only if it is over the limit in every order of
the tied rows, and a blind spot if it is in some. So is a slot whose provider or capacity is not
known, where it could be a breach.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.auditing.monitor.result import (
    ALARM,
    NO_ALARM,
    NOT_WATCHED,
    Cause,
    Reading,
    WatchedCheck,
)
from evenrank.auditing.monitor.scopes import Scope
from evenrank.auditing.monitor.slots import SlotCounter, earlier_totals
from evenrank.auditing.monitor.track import Step, Track
from evenrank.auditing.monitor.wording import periods_text, unseen_slip
from evenrank.data.groups import UNKNOWN
from evenrank.data.id_spelling import lookalike_codes
from evenrank.data.ids import id_text
from evenrank.errors import listing, option, plural
from evenrank.fairness.bound import Bound
from evenrank.fairness.constraints import Capacity, ProviderCap
from evenrank.fairness.constraints.capacity import broken_by_lookalikes
from evenrank.metrics.market import capacity_used
from evenrank.metrics.record import METRICS
from evenrank.reasons import LOOKALIKE_ITEMS, LOOKALIKE_PROVIDERS, group_name


class _Usage(NamedTuple):
    """A limit's metric after each entry: a list, with a provider or an item that is in its top k.

    Attributes:
        ids: The providers' or items' ids, under the name of their column.
        holders: int[entries], into `ids`.
        periods: int[entries], ascending.
        mean: float[entries], the metric as an audit gives it, averaged over the orders of ties.
        least: float[entries], its lowest value in any such order.
        most: float[entries], its highest.
        is_running: Whether it is a running total over the log, and not a figure of one list.
        describe: Words for the breach at an entry.
        unknown_periods: int[n], the period of each list that may hide a breach, for lack of a
            provider or a capacity.
        unknown_why: Words for that lack.
        is_blind_at_end: Whether that is so of every slot of the last period.
    """

    ids: pl.Series
    holders: np.ndarray
    periods: np.ndarray
    mean: np.ndarray
    least: np.ndarray
    most: np.ndarray
    is_running: bool
    describe: Callable[[int], str]
    unknown_periods: np.ndarray
    unknown_why: str
    is_blind_at_end: bool


def watch_capacity(scope: Scope, counter: SlotCounter, capacity: Capacity, k: int) -> Track:
    """Each item's lists since the start of the log, against its capacity."""
    data = scope.log.data
    items, ids, catalogue = data.lists.items, data.item_ids, data.lists.catalogue
    assert items is not None and ids is not None
    slots = counter.count(scope, items)
    holders = slots.counts.owners
    if catalogue is not None and catalogue.capacities is not None:
        limits = catalogue.capacities[holders]
    else:
        limits = np.full(len(holders), float(capacity.capacity))
    is_unknown = np.zeros(len(holders), bool)
    if "capacity" in scope.log.unlisted:
        is_unknown = scope.log.unlisted["capacity"][holders] & np.isinf(limits)
    unlisted = listing([id_text(ids, item) for item in np.unique(holders[is_unknown])], 4)
    why = (
        f"slots went to items that the table of items lacks ({unlisted}): bring "
        f"{option('items')} up to date"
    )
    if not is_unknown.any() and (lookalikes := lookalike_codes(ids)) is not None:
        of_items = np.full(len(ids), np.inf)
        of_items[holders] = limits
        totals = np.bincount(holders, slots.counts.most, len(ids))
        is_unknown = broken_by_lookalikes(lookalikes, totals, of_items)[holders]
        why = str(LOOKALIKE_ITEMS)
    periods = scope.periods[slots.lists]
    mean, least, most = (
        earlier_totals(holders, shown) + shown
        for shown in (slots.counts.mean, slots.counts.fewest, slots.counts.most)
    )

    def describe(entry: int) -> str:
        item = group_name(id_text(ids, holders[entry]), ids.name)
        return (
            f"{item} had by then been in the top {k} of {plural(round(least[entry]), 'list')}, and "
            f"its capacity is {limits[entry]:,.0f}"
        )

    usage = _Usage(
        ids=ids,
        holders=holders,
        periods=periods,
        mean=capacity_used(mean, limits),
        least=capacity_used(least, limits),
        most=capacity_used(most, limits),
        is_running=True,
        describe=describe,
        unknown_periods=periods[is_unknown],
        unknown_why=why,
        is_blind_at_end=_is_blind_at_end(scope, periods[is_unknown], periods[~is_unknown]),
    )
    return _track(scope, usage, capacity.bounds[0], k, if_empty="no slot is filled")


def watch_cap(scope: Scope, counter: SlotCounter, cap: ProviderCap, k: int) -> Track:
    """Each provider's rows in the top k of each list, against the cap."""
    providers, catalogue = scope.log.data.lists.providers, scope.log.data.lists.catalogue
    assert providers is not None and catalogue is not None and catalogue.attribute is not None
    slots, bound = counter.count(scope, providers), cap.bounds[0]
    ids, counts = catalogue.provider_ids.alias(catalogue.attribute), slots.counts
    unowned = counter.count(scope, np.where(providers == UNKNOWN, 0, UNKNOWN))
    most_known = np.zeros(len(scope.lists))
    np.maximum.at(most_known, slots.lists, counts.most)
    is_open = cap.could_be_broken(most_known[unowned.lists], unowned.counts.most, k)
    periods = scope.periods[slots.lists]
    unknown_periods = scope.periods[unowned.lists[is_open]]
    why = (
        f"rows of unknown {ids.name} could have broken it: give each item's {ids.name}, in the "
        f"log or with {option('items')}"
    )
    if catalogue.lookalikes is not None and not len(unknown_periods):
        times = np.rint(counts.most).astype(int)
        queries, owners = np.repeat(slots.lists, times), np.repeat(counts.owners, times)
        unknown_periods = scope.periods[cap.broken_by_lookalikes(catalogue, queries, owners, k)]
        why = str(LOOKALIKE_PROVIDERS)

    def describe(entry: int) -> str:
        provider = group_name(id_text(ids, counts.owners[entry]), ids.name)
        name = scope.log.list_names[int(scope.lists[slots.lists[entry]])]
        return (
            f"{provider} had {counts.fewest[entry]:,.0f} of the top {k} of list “{name}”, and may "
            f"have at most {bound.high:,.0f}"
        )

    usage = _Usage(
        ids=ids,
        holders=counts.owners,
        periods=periods,
        mean=counts.mean,
        least=counts.fewest,
        most=counts.most,
        is_running=False,
        describe=describe,
        unknown_periods=unknown_periods,
        unknown_why=why,
        is_blind_at_end=_is_blind_at_end(scope, unknown_periods, periods),
    )
    return _track(scope, usage, bound, k, if_empty=METRICS[bound.metric].undefined)


def _is_blind_at_end(scope: Scope, unknown_periods: np.ndarray, known_periods: np.ndarray) -> bool:
    last = scope.periods.max(initial=-1)
    return last in unknown_periods and last not in known_periods


def _track(scope: Scope, usage: _Usage, bound: Bound, k: int, if_empty: str) -> Track:
    metric, attribute, periods = bound.metric, usage.ids.name, scope.log.periods
    title = METRICS[metric].titled(k, mid_sentence=True)
    breaches = np.flatnonzero(usage.least > bound.high)
    track = Track(steps=_steps(scope, usage, metric, usage.periods[breaches]))
    status = NO_ALARM
    if len(breaches):
        status, period = ALARM, usage.periods[breaches[0]]
        first = breaches[usage.periods[breaches] == period]
        worst = int(first[np.lexsort([first, usage.least[first]])[-1]])
        track.causes.append(
            Cause(
                period=periods[period],
                since=periods[0 if usage.is_running else period],
                metric=metric,
                attribute=attribute,
                group=id_text(usage.ids, usage.holders[worst]),
                versus=None,
                category=None,
                value=_finite(usage.least[worst]),
                sentence=usage.describe(worst),
            )
        )
    elif not len(usage.holders):
        status = NOT_WATCHED
        track.blind_spots.append(unseen_slip([title], if_empty))
    elif len(open_periods := usage.periods[usage.most > bound.high]):
        when = _when(scope, open_periods)
        track.blind_spots.append(
            f"In {when}, whether the {title} kept its limit depends on how the ties at the cut "
            "were broken: give each list a strict order."
        )
    if len(usage.holders) and len(usage.unknown_periods):
        track.blind_spots.append(
            f"In {_when(scope, usage.unknown_periods)}, a breach of the limit on the {title} could "
            f"go unseen, as {usage.unknown_why}."
        )
    if status == NO_ALARM and usage.is_blind_at_end:
        status = NOT_WATCHED
    track.checks.append(WatchedCheck(metric, attribute, status, str(bound), (bound.high,), None))
    if status == NO_ALARM:
        track.sensitivity = "One breach of a capacity or a cap raises an alarm at once."
    return track


def _when(scope: Scope, periods: np.ndarray) -> str:
    spans = [(period, period) for period in np.unique(periods).tolist()]
    return periods_text(spans, scope.log.periods)


def _steps(scope: Scope, usage: _Usage, metric: str, breached: np.ndarray) -> list[Step]:
    """A step for each period. `breached` has the period of each breach, ascending."""
    by_value = np.lexsort([-usage.holders, usage.mean, usage.periods])
    worst_entries = dict(zip(usage.periods[by_value].tolist(), by_value.tolist(), strict=True))
    breached_periods = set(breached.tolist())
    steps: list[Step] = []
    worst, alarm = None, False
    for period in np.unique(scope.periods).tolist():
        if not usage.is_running:
            worst, alarm = None, False
        entry = worst_entries.get(period)
        if worst is None or (entry is not None and usage.mean[entry] > usage.mean[worst]):
            worst = entry
        alarm = alarm or period in breached_periods
        holder = None if worst is None else id_text(usage.ids, usage.holders[worst])
        value = None if worst is None else _finite(usage.mean[worst])
        reading = Reading(metric, usage.ids.name, holder, None, None, value)
        steps.append(Step(period, 0.0, alarm, (reading,)))
    return steps


def _finite(value: float) -> float | None:
    """An item with a capacity of 0 that is shown has used infinitely much of it."""
    return float(value) if np.isfinite(value) else None
