"""Capacities that renew, on replicas that share a real Redis."""

import json
import time

from server.clients import live_service, order_of

from evenrank import Reranker


def until(ledgers, condition):
    """Have the replicas sync until the condition holds for each."""
    deadline = time.monotonic() + 30
    while not all(map(condition, ledgers)):
        assert time.monotonic() < deadline
        for ledger in ledgers:
            ledger._wake.set()
        time.sleep(0.005)


def periods_of(totals):
    return [key[4] for key in map(json.loads, totals) if key[0] == "stock"]


def test_replicas_share_each_period_and_drop_the_keys_of_old_ones(tmp_path, redis_server):
    model, options = Reranker(k=1, capacity=2).live(capacity_every=4), {"state": redis_server.url}
    with (
        live_service(model, tmp_path, **options) as (first, one),
        live_service(model, tmp_path, **options) as (second, other),
    ):
        ledgers, shown = [first._live.ledger, second._live.ledger], []

        def has_every_list(ledger):
            return ledger.state.snapshot().lists == len(shown)

        for period in range(4):
            client = (one, other)[period % 2]
            for _ in range(4):
                shown.append(len(order_of(client, [{"item": "seat", "score": 1}])))
            until(ledgers, has_every_list)
        assert shown == [1, 1, 0, 0] * 4
        assert ledgers[0].state.checks[0].value == 1
        until(ledgers, lambda ledger: periods_of(ledger._replica.shared()) == [3])
