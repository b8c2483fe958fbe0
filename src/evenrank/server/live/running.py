"""The checks of a live server's running totals, for /checks and /metrics."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from evenrank import reasons
from evenrank.fairness.checks import FAIL, INCONCLUSIVE, PASS, Check, all_pass, withhold_passes
from evenrank.kernels.live.totals import ROWS
from evenrank.models.live.checks import judge_totals
from evenrank.models.live.roster import GROUP_AXES
from evenrank.models.live.snapshot import Snapshot
from evenrank.models.live.strays import strays
from evenrank.server import schemas
from evenrank.server.figures import FEWEST_TO_SHOW, public_check
from evenrank.server.live.doubts import doubt_of_all, doubts_by_metric
from evenrank.server.live.ledger import SharedTotals
from evenrank.server.live.stale_users import UserLookups
from evenrank.server.strays import stray_gauge

_DECIMALS = 3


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
        snapshot = ledger.state.snapshot()
        self._lists, self._judged = snapshot.lists, judge_totals(snapshot)
        self._rare, self._roster, self._strays = _rare_groups(snapshot), snapshot.roster, 0

    def checks(self) -> schemas.Checks:
        """The answer to /checks."""
        ledger = self._ledger
        with self._lock:
            snapshot = ledger.state.snapshot()
            now = judge_totals(snapshot)
            # A pass that has ceased to hold cannot wait for the next step.
            has_slipped = all_pass(self._judged.checks) and not all_pass(now.checks)
            has_new_roster, self._roster = snapshot.roster != self._roster, snapshot.roster
            self._strays = sum(len(strays(snapshot, axis)) for axis in GROUP_AXES)
            has_changed = has_new_roster or _leavers(now.checks) != _leavers(self._judged.checks)
            if has_slipped or has_changed or abs(snapshot.lists - self._lists) >= FEWEST_TO_SHOW:
                self._lists, self._judged = snapshot.lists, now
                self._rare = _rare_groups(snapshot)
            lists, (checks, out_of_reach), rare = self._lists, self._judged, self._rare
        hopeless = [check in out_of_reach for check in checks]
        doubt, by_metric = doubt_of_all(ledger, snapshot.lists), doubts_by_metric(ledger)
        if self.lookups and self.lookups.is_stale:
            doubt = doubt or reasons.USERS_NOT_LISTED
        if doubt or by_metric:
            checks = tuple(withhold_passes(checks, lambda each: by_metric.get(each.metric, doubt)))
        window = snapshot.settings.window
        return schemas.Checks(
            source="running",
            about="the lists that were answered, as they were served"
            + ("" if ledger.store else ", with no state kept from any earlier server")
            + (f", weighted toward the latest {window:,}" if window else ""),
            requests=lists,
            satisfied=all_pass(checks),
            checks=[
                _published(check, is_hopeless, rare)
                for check, is_hopeless in zip(checks, hopeless, strict=True)
            ],
        )

    def collect(self) -> Iterator[Metric]:
        """The live metrics, which Prometheus' registry asks for at each scrape."""
        ledger, published = self._ledger, self.checks()
        verdicts = Counter((check.metric, check.verdict) for check in published.checks)
        by_verdict = GaugeMetricFamily(
            "evenrank_checks", "The target's checks.", labels=["metric", "verdict"]
        )
        for metric in sorted({check.metric for check in published.checks}):
            for verdict in (PASS, FAIL, INCONCLUSIVE):
                by_verdict.add_metric([metric, verdict], verdicts[metric, verdict])
        yield by_verdict
        yield stray_gauge(self._strays)
        hopeless = sum(check.out_of_reach for check in published.checks)
        gauges: list[tuple[str, str, float | None]] = [
            ("target_met", "1 if the running totals pass every check.", published.satisfied),
            ("checks_out_of_reach", "Failed checks that steering did not mend.", hopeless),
            ("checked_requests", "The requests that the checks count.", published.requests),
        ]
        if ledger.state.params.floor:
            text = "Providers that were short of their floor when they left."
            gauges.append(("providers_left_short", text, _leavers(self._judged.checks)))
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
        yield from ledger.guard.metrics()


def _leavers(checks: Iterable[Check]) -> int:
    """The providers that left while short of a floor: the most of any scope."""
    return max((check.left_short for check in checks), default=0)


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
    public.value = public.value and round(public.value, _DECIMALS)
    public.n, public.out_of_reach = None, out_of_reach
    return public
