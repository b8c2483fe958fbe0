"""Capacities across four `evenrank serve` replicas, on a Redis primary with a standby.

python benchmarks/live_replicas.py paced [SECONDS IN A PERIOD] [LISTS IN A PERIOD] [SEED]
python benchmarks/live_replicas.py catalogue [LISTS] [SEED]
python benchmarks/live_replicas.py outage [SEED]

`paced` renews 500 capacities in each of four periods. Midway through the third it kills a replica
and the primary, whose standby lacks the last half second. `catalogue` compares the lists with one
process's, on 100,000 items with a capacity of 1 or 3. `outage` stops the store, and counts the
slots that are still filled. All figures are of the answers that the clients got, and the exit
status is 1 if an item went over its capacity. They need redis-server on the PATH.
"""

import http.client
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import polars as pl
from common import describe_machine
from prometheus_client.parser import text_string_to_metric_families
from redis_failover import RedisPair
from server_live import ask, evenrank

from evenrank import Reranker
from evenrank.models.base import fitted_state

REPLICAS, CLIENTS, K, POOL = 4, 4, 10, 100
ONE_LIST = {"query": 0, "item": np.arange(POOL), "score": np.arange(POOL) / POOL}


class Market:
    """Lists of `POOL` items: `items` and `scores` are [lists, POOL]. All like some items more."""

    def __init__(self, lists, size, seed):
        rng = np.random.default_rng(int(seed))
        self.items = np.array([rng.choice(size, POOL, replace=False) for _ in range(lists)])
        self.scores = rng.normal(size=size)[self.items] + rng.normal(size=self.items.shape)
        self.scores, self.size = self.scores.round(4), size

    def body(self, turn):
        rows = zip(self.items[turn].tolist(), self.scores[turn].tolist(), strict=True)
        return json.dumps({"candidates": [{"item": item, "score": score} for item, score in rows]})

    def showings(self, orders):
        shown = [item for turn, order in orders.items() for item in self.items[turn, order]]
        return np.bincount(shown, minlength=self.size)

    def loss(self, orders):
        """The score lost against the plain top k. An empty slot scores as a list's worst row."""
        best = np.sort(self.scores[list(orders)])[:, -K:].sum()
        return best - sum(
            self.scores[turn, order].sum() + (K - len(order)) * self.scores[turn].min()
            for turn, order in orders.items()
        )

    def least_loss(self, turns, capacity):
        table = pl.DataFrame({"query": np.repeat(turns, POOL), "item": self.items[turns].ravel()})
        table = table.with_columns(score=self.scores[turns].ravel())
        chosen = Reranker(K, capacity=capacity).fit_transform(table)
        assert len(chosen) == K * len(turns)
        return np.sort(self.scores[turns])[:, -K:].sum() - chosen["score"].sum()


class Fleet(ExitStack):
    """The replicas and their store."""

    def __init__(self, capacity, *options):
        super().__init__()
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.store = self.enter_context(RedisPair(folder))
        Reranker(K, capacity=capacity).fit(pl.DataFrame(ONE_LIST)).save(folder / "model")
        command = folder / "model", "--state", self.store.url, *options
        servers = [self.enter_context(evenrank(*command)) for _ in range(REPLICAS)]
        self._processes = {port: process for process, port in servers}
        self.ports = list(self._processes)
        self._doomed, self.seconds = self.ports[0], []

    def kill_one(self):
        self._processes[self._doomed].kill()

    def send(self, market, turns, times=None, until=np.inf, clients=CLIENTS):
        """Each list's answer, by turn. It is sent at its time, unless that falls after `until`."""
        orders, schedule = {}, zip(turns, [0] * len(turns) if times is None else times, strict=True)

        def client(_):
            connections = {port: _connection(port) for port in self.ports}
            for turn, moment in schedule:
                body = market.body(turn)
                time.sleep(max(moment - time.time(), 0))
                while turn not in orders and (start := time.time()) < until:
                    ports = self.ports
                    port = ports[turn % len(ports)]
                    try:
                        orders[turn] = ask(connections[port], "/rerank", body)["order"]
                        self.seconds.append(time.time() - start)
                    except (OSError, http.client.HTTPException):
                        connections[port].close()  # A server also ends one that has been idle.
                        if self._processes[port].poll() is not None:
                            assert port == self._doomed, "a replica ended without being killed"
                            self.ports = [each for each in ports if each != port]
            for connection in connections.values():
                connection.close()

        with ThreadPoolExecutor(clients) as threads:
            list(threads.map(client, range(clients)))
        return orders

    def total(self, metric):
        """A figure of /metrics, added over the replicas that are running."""
        total = 0
        for port in self.ports:
            with closing(_connection(port)) as connection:
                connection.request("GET", "/metrics")
                families = text_string_to_metric_families(connection.getresponse().read().decode())
            total += sum(f.samples[0].value for f in families if f.name == f"evenrank_{metric}")
        return total


def _connection(port):
    return http.client.HTTPConnection("127.0.0.1", port)


def _filled(orders):
    return sum(map(len, orders.values())) / (K * len(orders))


def paced(seconds=30, lists=3000, seed=0):
    seconds, lists, capacity, is_held = int(seconds), int(lists), int(lists) // 30, True
    market = Market(4 * lists, 500, seed)
    print("| Period | Lists | Most showings | Slots filled | Unused | Waited | Loss |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    with (
        Fleet(capacity, "--capacity-every", f"{seconds}s") as fleet,
        ThreadPoolExecutor() as faults,
    ):
        # Spans are counted from the first Monday of 1970.
        start, answers = time.time() + seconds - (time.time() - 4 * 86400) % seconds, []
        for period in range(4):
            # None is sent at the very end, so that each answer's period is certain.
            begins, ends = start + period * seconds, start + (period + 1) * seconds
            if period == 2:
                fault = faults.submit(_fail_at, fleet, begins + seconds / 2)
            before, turns = fleet.total("lease_waits"), range(period * lists, (period + 1) * lists)
            orders = fleet.send(market, turns, np.linspace(begins, ends - 2.5, lists), ends - 2)
            assert time.time() < ends, "this machine needs a longer period"
            waited = (fleet.total("lease_waits") - before) / len(orders)
            answers.append((orders, "" if period == 2 else f"{waited:.0%}"))
        fault.result()
    for period, (orders, waited) in enumerate(answers):
        shown, turns = market.showings(orders), sorted(orders)
        is_held &= shown.max() <= capacity
        # Of the items that the plain top k would have shown at least twice as often as allowed.
        plain = {turn: np.argsort(-market.scores[turn])[:K] for turn in turns}
        unused = 1 - shown[market.showings(plain) >= 2 * capacity].mean() / capacity
        loss = market.loss(orders) / market.least_loss(turns, capacity)
        name = f"{period + 1}{', with the kill and the failover' if period == 2 else ''}"
        cells = f"{shown.max()} of {capacity} | {_filled(orders):.2%} | {unused:.1%} | {waited}"
        print(f"| {name} | {len(orders):,} | {cells} | {loss:.2f} |")
    return is_held


def _fail_at(fleet, moment):
    time.sleep(moment - time.time())
    fleet.store.fail_over(0.5, meanwhile=fleet.kill_one)


def catalogue(lists=3000, seed=0):
    market, turns, is_held = Market(int(lists), 100_000, seed), range(int(lists)), True
    print(
        "| Capacity | Most showings | Slots filled | Same items | Waited | Median, 99th centile |"
    )
    print("| --- | --- | --- | --- | --- | --- |")
    for capacity in (1, 3):
        state = fitted_state(Reranker(K, capacity=capacity).live())
        alone = [state.answer(market.scores[at], item=market.items[at]).tolist() for at in turns]
        with Fleet(capacity) as fleet:
            orders = fleet.send(market, turns, clients=1)
            waited = fleet.total("lease_waits") / len(turns)
        most = market.showings(orders).max()
        is_held &= most <= capacity
        same = sum(len({*orders[at]} & {*alone[at]}) for at in turns) / sum(map(len, alone))
        times = ", ".join(
            f"{1e3 * each:.1f} ms" for each in np.quantile(fleet.seconds, [0.5, 0.99])
        )
        print(
            f"| {capacity} | {most} | {_filled(orders):.2%} | {same:.2%} | {waited:.0%} | {times} |"
        )
    return is_held


def outage(seed=0):
    is_held = True
    print("| Items | Capacity | Leased, of what is left | Filled in 100, 1,000 lists | Slowest |")
    print("| --- | --- | --- | --- | --- |")
    for size, capacity in [(500, 1000), (500, 100), (100_000, 3), (100_000, 1)]:
        market = Market(2000, size, seed)
        with Fleet(capacity) as fleet:
            orders = fleet.send(market, range(1000), time.time() + np.arange(1000) / 100)
            leased = fleet.total("leased_showings") / (size * capacity - K * 1000)
            fleet.store.front.is_flowing.clear()
            fleet.seconds.clear()
            early = fleet.send(market, range(1000, 1100), clients=1)
            late = early | fleet.send(market, range(1100, 2000), clients=1)
        is_held &= market.showings(orders | late).max() <= capacity
        cells = f"{_filled(early):.0%}, {_filled(late):.0%} | {1e3 * max(fleet.seconds):.0f} ms"
        print(f"| {size:,} | {capacity:,} | {leased:.1%} | {cells} |", flush=True)
    return is_held


if __name__ == "__main__":
    job = {"paced": paced, "catalogue": catalogue, "outage": outage}.get("".join(sys.argv[1:2]))
    if job is None:
        sys.exit(__doc__)
    print(describe_machine(), flush=True)
    sys.exit(not job(*sys.argv[2:]))
