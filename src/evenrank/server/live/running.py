"""The running figures, as /checks and /metrics tell them."""

import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from evenrank.fairness.checks import FAIL, INCONCLUSIVE, PASS, Check, all_pass
from evenrank.kernels.live.totals import ROWS
from evenrank.models.live.checks import standing
from evenrank.models.live.snapshot import Snapshot
from evenrank.server import schemas
from evenrank.server.figures import FEWEST_TO_SHOW, public_check
from evenrank.server.live.ledger import SharedTotals

_DECIMALS = 3
_OUT_OF_STEP = "the store is out of reach, so other replicas’ latest requests are not counted"


class RunningFigures(Collector):
    """They move in steps and are rounded, so that two looks do not show what one request added."""

    def __init__(self, ledger: SharedTotals) -> None:
        self._ledger, self._lock = ledger, threading.Lock()
        snapshot = ledger.state.snapshot()
        self._lists, self._standing = snapshot.lists, standing(snapshot)
        self._rare = _rare_groups(snapshot)

    def checks(self) -> schemas.Checks:
        ledger = self._ledger
        with self._lock:
            snapshot = ledger.state.snapshot()
            now = standing(snapshot)
            # A pass that has ceased to hold cannot wait for the next step.
            has_slipped = all_pass(self._standing.checks) and not all_pass(now.checks)
            if has_slipped or abs(snapshot.lists - self._lists) >= FEWEST_TO_SHOW:
                self._lists, self._standing = snapshot.lists, now
                self._rare = _rare_groups(snapshot)
            lists, (checks, out_of_reach), rare = self._lists, self._standing, self._rare
        hopeless = [check in out_of_reach for check in checks]
        if ledger.store and ledger.store.is_shared and not ledger.is_in_step:
            checks = tuple(replace(own, doubt=own.doubt or _OUT_OF_STEP) for own in checks)
        window = snapshot.settings.window
        return schemas.Checks(
            source="running",
            about="the lists that were answered, as they were served"
            + (f", weighted toward the latest {window:,}" if window else ""),
            requests=lists,
            satisfied=all_pass(checks),
            checks=[_told(*own, rare) for own in zip(checks, hopeless, strict=True)],
        )

    def collect(self) -> Iterator[Metric]:
        ledger, told = self._ledger, self.checks()
        verdicts = Counter((own.metric, own.verdict) for own in told.checks)
        by_verdict = GaugeMetricFamily(
            "evenrank_checks", "The target's checks.", labels=["metric", "verdict"]
        )
        for metric in sorted({own.metric for own in told.checks}):
            for verdict in (PASS, FAIL, INCONCLUSIVE):
                by_verdict.add_metric([metric, verdict], verdicts[metric, verdict])
        yield by_verdict
        hopeless = sum(own.out_of_reach for own in told.checks)
        gauges: list[tuple[str, str, float | None]] = [
            ("target_met", "1 if the running totals pass every check.", told.satisfied),
            ("checks_out_of_reach", "Failed checks that steering did not mend.", hopeless),
            ("checked_requests", "The requests that the checks count.", told.requests),
        ]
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


def _rare_groups(snapshot: Snapshot) -> set[str]:
    """Under a window, a group that counts for nothing may be one person who has faded."""
    sizes = {
        "group": snapshot.recent("groups")[0, ROWS],
        "user_group": snapshot.recent("users")[0, 0],
    }
    return {
        name
        for axis, own in sizes.items()
        for name, size in zip(snapshot.names[axis], own.tolist(), strict=False)
        if size < FEWEST_TO_SHOW and (size or snapshot.settings.window)
    }


def _told(check: Check, out_of_reach: bool, rare: set[str]) -> schemas.PublicCheck:
    record = public_check(check, rare)
    record.update(value=record["value"] and round(record["value"], _DECIMALS), n=None)
    return schemas.PublicCheck(**record, out_of_reach=out_of_reach)
