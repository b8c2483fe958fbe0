"""The checks of a live server's running totals, for /checks and /metrics."""

import math
import threading
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from evenrank import reasons
from evenrank.fairness.checks import FAIL, INCONCLUSIVE, PASS, Check
from evenrank.kernels.live.totals import ROWS
from evenrank.metrics.record import METRICS
from evenrank.models.live.judging.checks import judge_totals
from evenrank.models.live.judging.strays import strays
from evenrank.models.live.judging.verdict import LiveChecks
from evenrank.models.live.market.withheld_stock import CAUSES
from evenrank.models.live.roster import GROUP_AXES
from evenrank.models.live.snapshot import Snapshot
from evenrank.server import schemas
from evenrank.server.figures import FEWEST_TO_SHOW, public_check
from evenrank.server.live.doubts import doubt_of_all, doubts_by_metric
from evenrank.server.live.ledger import SharedTotals
from evenrank.server.live.stale_users import UserLookups
from evenrank.server.live.strays import suspects
from evenrank.server.strays import stray_gauge
from evenrank.server.turns import in_turns

_DECIMALS = 3


class _Published(NamedTuple):
    """The verdict after so many `lists`, and the groups that were then too `rare` to name."""

    lists: int
    judged: LiveChecks
    rare: set[str]


class RunningFigures(Collector):
    """The published view of the running totals, and their collector for Prometheus.

    The figures are rounded, and are renewed only every `FEWEST_TO_SHOW` requests. Otherwise two
    calls of /checks would show what the one request between them added.

    Attributes:
        lookups: Those in the table of users that is in use, if there is one.
    """

    def __init__(self, ledger: SharedTotals) -> None:
        self._ledger, self._lock = ledger, threading.Lock()
        self.lookups: UserLookups | None = None
        snapshot = ledger.state.snapshot(copies_items=False)
        self._shown = _Published(snapshot.lists, judge_totals(snapshot), _rare_groups(snapshot))
        self._roster, self._strays = snapshot.roster, 0

    def _current(self) -> _Published:
        """Judge the totals afresh, and give the figures that may be shown now."""
        ledger = self._ledger
        with self._lock:
            snapshot, shown = ledger.state.snapshot(copies_items=False), self._shown
            now = judge_totals(snapshot)
            # A pass that has ceased to hold cannot wait for the next step.
            has_slipped = bool(_unmet(now) - _unmet(shown.judged))
            has_new_roster, self._roster = snapshot.roster != self._roster, snapshot.roster
            self._strays = sum(len(strays(snapshot, axis)) for axis in GROUP_AXES)
            has_changed = has_new_roster or _leavers(now) != _leavers(shown.judged)
            if has_slipped or has_changed or abs(snapshot.lists - shown.lists) >= FEWEST_TO_SHOW:
                self._shown = shown = _Published(snapshot.lists, now, _rare_groups(snapshot))
        doubt, by_metric = doubt_of_all(ledger, snapshot.lists), doubts_by_metric(ledger)
        if self.lookups and self.lookups.is_stale:
            doubt = doubt or reasons.USERS_NOT_LISTED
        judged = shown.judged.with_tables(
            lambda table: table.with_doubt(by_metric.get(table.metric, doubt))
        )
        return shown._replace(judged=judged)

    def checks(self) -> schemas.Checks:
        """The answer to /checks."""
        ledger, (lists, judged, rare) = self._ledger, self._current()
        window, checks = ledger.state.settings.window, in_turns(chain.from_iterable(judged.tables))
        doubtful = set() if judged.is_met else self._doubtful_groups()
        return schemas.Checks(
            source="running",
            about="the lists that were answered, as they were served"
            + ("" if ledger.store else ", with no state kept from any earlier server")
            + (f", weighted toward the latest {window:,}" if window else ""),
            requests=lists,
            satisfied=judged.is_met,
            checks=[
                _explained(_published(check, is_hopeless, rare), check, lists, doubtful)
                for check, is_hopeless in zip(checks, judged.are_out_of_reach.tolist(), strict=True)
            ],
        )

    def _doubtful_groups(self) -> set[str]:
        """The names of those that /strays lists."""
        state = self._ledger.state
        found = suspects(state, state.snapshot(copies_items=False))
        return set(chain.from_iterable(found.values()))

    def collect(self) -> Iterator[Metric]:
        """The live metrics, which Prometheus' registry asks for at each scrape."""
        ledger, (lists, judged, _) = self._ledger, self._current()
        verdicts = judged.count_verdicts()
        by_verdict = GaugeMetricFamily(
            "evenrank_checks", "The target's checks.", labels=["metric", "verdict"]
        )
        for metric in sorted({table.metric for table in judged.tables}):
            for verdict in (PASS, FAIL, INCONCLUSIVE):
                by_verdict.add_metric([metric, verdict], verdicts[metric, verdict])
        yield by_verdict
        yield stray_gauge(self._strays)
        hopeless = int(judged.are_out_of_reach.sum())
        gauges: list[tuple[str, str, float | None]] = [
            ("target_met", "1 if the running totals pass every check.", judged.is_met),
            ("checks_out_of_reach", "Failed checks that steering did not mend.", hopeless),
            ("checked_requests", "The requests that the checks count.", lists),
        ]
        if ledger.state.params.floor:
            text = "Providers that were short of their floor when they left."
            gauges.append(("providers_left_short", text, _leavers(judged)))
        counters = [("retries", "Requests that got an earlier answer again.", ledger.repeated)]
        if ledger.store is not None:
            waiting = ledger.counted - ledger.stored
            gauges += [
                ("store_up", "1 if the last exchange with the store worked.", ledger.is_in_step),
                ("unstored_requests", "Requests that the store may not have yet.", waiting),
                ("replicas", "The replicas that last shared the store.", ledger.state.replicas),
            ]
            counters += [("store_errors", "Exchanges with the store that failed.", ledger.failures)]
        for name, text, value in gauges:
            yield GaugeMetricFamily(f"evenrank_{name}", text, float(value or 0))
        for name, text, count in counters:
            yield CounterMetricFamily(f"evenrank_{name}", text, count)
        if ledger.state.params.has_capacity:
            text = "Rows of items that were withheld, though they were said to have stock."
            counts = ledger.state.catalogue.capacities.withheld_rows.tolist()
            yield _by_cause("withheld_rows", text, dict(zip(CAUSES, counts, strict=True)))
        if ledger.state.settings.max_changed is not None:
            text = "Lists in which more rows were replaced than max_changed allows."
            yield _by_cause("lists_over_limit", text, ledger.state.lists_over_limit)
        yield from ledger.guard.metrics()


def _by_cause(name: str, text: str, counts: dict[str, int]) -> CounterMetricFamily:
    """A counter with the help `text`, from its value for each cause."""
    counter = CounterMetricFamily(f"evenrank_{name}", text, labels=["cause"])
    for cause, count in counts.items():
        counter.add_metric([cause], count)
    return counter


def _unmet(judged: LiveChecks) -> set[str]:
    """The metrics of which some check does not pass."""
    return {table.metric for table in judged.tables if not table.all_pass}


def _leavers(judged: LiveChecks) -> int:
    """The providers that left while short of a floor: the most of any scope."""
    floors = [table for table in judged.tables if table.metric == "provider_floor"]
    return max((check.left_short for check in chain.from_iterable(floors)), default=0)


def _rare_groups(snapshot: Snapshot) -> set[str]:
    """The groups with too few members to be named.

    Under a window, that includes a group with a total of 0, which may be one person who has faded.
    """
    sizes = {
        "group": snapshot.recent("groups")[0, ROWS],
        "user_group": snapshot.recent("users")[0, 0],
    }
    return {
        name
        for axis, by_code in sizes.items()
        for name, size in zip(snapshot.names[axis], by_code.tolist(), strict=False)
        if size < FEWEST_TO_SHOW and (size or snapshot.settings.window)
    }


def _published(check: Check, out_of_reach: bool, rare: set[str]) -> schemas.PublicCheck:
    """A check's public form, rounded and without its count."""
    public = public_check(check, rare)
    public.value = public.value and _rounded(check)
    public.n, public.out_of_reach = None, out_of_reach
    return public


def _rounded(check: Check) -> float:
    """Its value to the nearest step, or else away from a bound that it would then seem to meet."""
    nearest, scale = round(check.value, _DECIMALS), 10**_DECIMALS
    if check.verdict != FAIL or replace(check, value=nearest).verdict == FAIL:
        return nearest
    away = math.floor if nearest > check.value else math.ceil
    return away(check.value * scale) / scale


def _explained(
    public: schemas.PublicCheck, check: Check, lists: int, doubtful: set[str]
) -> schemas.PublicCheck:
    """With a note that says when figures come, or that one of its groups is `doubtful`."""
    if not lists:
        public.note = str(reasons.no_figures_yet(FEWEST_TO_SHOW))
    elif check.verdict != PASS and {check.group, check.versus} & doubtful:
        has_pointer = check.reason is check.doubt is not None and not public.small
        if not (has_pointer or METRICS[check.metric].names_worst):
            public.note = "; ".join(filter(None, [public.note, str(reasons.SEE_STRAYS)]))
    return public
