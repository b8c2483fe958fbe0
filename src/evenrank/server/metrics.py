"""The server's Prometheus metrics. No label takes its value from a request."""

import time
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evenrank.server.uncounted import UncountedTraffic

_ROUTES = {
    *("/health", "/model", "/checks", "/metrics", "/shortfall", "/strays"),
    *("/recommend", "/score", "/rerank", "/catalogue", "/forget"),
}
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    """The registry and the metrics of one process. They keep counting across a reload.

    Attributes:
        uncounted: What a server that is not live knows of its traffic.
    """

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = Counter(
            "evenrank_requests", "Requests answered.", ["route", "status"], registry=self.registry
        )
        self.seconds = Histogram(
            "evenrank_request_seconds",
            "The time to answer a request.",
            ["route"],
            buckets=_SECONDS,
            registry=self.registry,
        )
        self.model = Info("evenrank_model", "The model being served.", registry=self.registry)
        self._reloads = Counter(
            "evenrank_reloads", "Reloads of the model.", ["outcome"], registry=self.registry
        )
        self._last_reload = Gauge(
            "evenrank_last_reload_ok", "0 if the last reload was refused.", registry=self.registry
        )
        self._last_reload.set(1)
        for outcome in ("ok", "refused"):  # A rate needs its series to start at 0.
            self._reloads.labels(outcome)
        self.uncounted = UncountedTraffic()
        self.registry.register(self.uncounted)

    def go_live(self, figures: Collector) -> None:
        """Report the running totals from now on, in place of the uncounted traffic."""
        self.registry.unregister(self.uncounted)
        self.registry.register(figures)

    def count_reload(self, *, ok: bool) -> None:
        """Record that a reload succeeded or was refused."""
        self._last_reload.set(ok)
        self._reloads.labels("ok" if ok else "refused").inc()


class Meter:
    """ASGI middleware that counts and times every answer, refusals too."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        # Finding a series by its labels takes longer than adding to it.
        self._requests = cache(metrics.requests.labels)
        self._seconds = cache(metrics.seconds.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()
        route = scope["path"] if scope["path"] in _ROUTES else "other"

        async def send_counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._requests(route, message["status"]).inc()
                self._seconds(route).observe(time.perf_counter() - start)
            await send(message)

        await self._app(scope, receive, send_counted)
