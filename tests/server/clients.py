"""Clients of an application in this process, and of `evenrank serve` in another."""

import subprocess
import sys
from contextlib import contextmanager
from threading import Timer

import httpx
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from evenrank.server.app import create_app

PATIENCE = 180  # seconds, enough to compile the kernels on a busy machine


def client_of(model, token=None):
    return TestClient(create_app(model, token=token, hosts=None))


def sample(client, name, **labels):
    """One value of /metrics, or None."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (own for family in families for own in family.samples)
    return next((own.value for own in samples if (own.name, own.labels) == (name, labels)), None)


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
