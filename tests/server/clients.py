"""Clients of an application in this process, and of `evenrank serve` in another."""

import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, contextmanager
from threading import Timer
from unittest.mock import patch

import httpx
import numpy as np
from anyio.from_thread import start_blocking_portal
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from evenrank.server.access import Access
from evenrank.server.app import create_app
from evenrank.server.live.ledger import SharedTotals
from evenrank.server.service import Service
from evenrank.server.source import Options

PATIENCE = 180  # seconds, enough to compile the kernels on a busy machine


def client_of(model, token=None):
    return TestClient(create_app(model, token=token, hosts=None))


def live_service(model, folder, **options):
    model.save(folder / "model")
    return service_of(folder / "model", **{"live": True} | options)


@contextmanager
def service_of(path, **options):
    service = Service(path, Access("", None, None), Options(**options))
    client = TestClient(service)
    # One event loop for all requests, without the lifespan events that the server does not use.
    with closing(service), start_blocking_portal() as client.portal:
        yield service, client


def unhurried_ledger(state, place):
    """A server's totals, which after their start are exchanged only by `exchange_all`."""
    with patch.object(SharedTotals, "_keep_in_step"):
        return SharedTotals(state, place)


def exchange_all(*ledgers):
    """Often enough for each to have heard all, and what the others made of that."""
    for ledger in ledgers * 4:
        ledger._sync(ledger.store)


def hiring(count, gap=1, seed=0):
    """Lists of ten candidates, whose scores favour men."""
    rng = np.random.default_rng(seed)
    is_woman = rng.random((count, 10)) < 0.4
    scores, genders = rng.normal(size=(count, 10)) - gap * is_woman, ["male", "female"]
    return [
        [{"score": score, "gender": genders[woman]} for score, woman in zip(*rows, strict=True)]
        for rows in zip(scores.tolist(), is_woman.tolist(), strict=True)
    ]


def order_of(client, rows, **fields):
    return client.post("/rerank", json={"candidates": rows, **fields}).json()["order"]


def impact_ratio(lists, orders):
    offered = Counter(row["gender"] for rows in lists for row in rows)
    pairs = zip(lists, orders, strict=True)
    chosen = Counter(rows[at]["gender"] for rows, order in pairs for at in order)
    rates = [chosen[gender] / count for gender, count in offered.items()]
    return min(rates) / max(rates)


def wait_for(client, name, value):
    """Until a gauge has this value."""
    deadline = time.monotonic() + PATIENCE
    while (seen := sample(client, name)) != value:
        assert time.monotonic() < deadline, f"{name} is {seen}, and not {value}"
        time.sleep(0.02)


def sample(client, name, **labels):
    """One value of /metrics, or None."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (entry for family in families for entry in family.samples)
    return next(
        (entry.value for entry in samples if (entry.name, entry.labels) == (name, labels)), None
    )


@contextmanager
def serving(*arguments):
    """A real server, whose log is its `stdout`, and a client of it."""
    command = [sys.executable, "-m", "evenrank", "serve", *arguments, "--port", "0"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **output) as process:
        watchdog = Timer(PATIENCE, process.kill)
        watchdog.start()
        try:
            announcement = process.stdout.readline()
            assert announcement.startswith("Serving on http://127.0.0.1:"), announcement
            address = announcement.split()[-1]
            with httpx.Client(base_url=address, trust_env=False, timeout=PATIENCE) as client:
                yield process, client
        finally:
            watchdog.cancel()
            process.kill()
