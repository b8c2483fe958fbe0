"""The ASGI entry point, which swaps in a new application when SIGHUP asks for a reload."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING

from starlette.types import Receive, Scope, Send

from evenrank import __version__
from evenrank.data.files import PathLike
from evenrank.errors import InputError
from evenrank.server.access import Access
from evenrank.server.app import create_app
from evenrank.server.log import reason, say
from evenrank.server.metrics import Metrics
from evenrank.server.source import Options, Source, read_source

if TYPE_CHECKING:
    from evenrank.server.live.session import LiveSession

_LIVE_KIND = "live reranker"


class Service:
    """Passes each request to the application of the model that is loaded at that moment.

    A request stays with the application that it began on, so a reload drops none. The metrics
    and a live server's totals belong to the service, and so outlast a reload.

    Args:
        path: The model's file. None if `options` has a target to serve live.
        access: Who is answered.
        options: The flags for live traffic.
    """

    def __init__(self, path: PathLike | None, access: Access, options: Options) -> None:
        self._path, self._access, self._options, self._metrics = path, access, options, Metrics()
        source = read_source(path, options)
        self._live = _live_session(source, options, self._metrics)
        try:
            self._adopt(source)
        except BaseException:
            self.close()
            raise

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    def reload(self) -> None:
        """Read all the files again, and serve them once compiled. On failure, nothing changes."""
        name = self._path or self._options.target
        try:
            source = read_source(self._path, self._options)
            kind = source.model.kind
            # A live server answers the same route from a fitted re-ranker and from a live one.
            is_same_route = self._live and {kind, self._kind} == {"reranker", _LIVE_KIND}
            if kind != self._kind and not is_same_route:
                raise InputError(f"it holds a {kind}, and clients expect a {self._kind}")
            self._adopt(source)
        except Exception as error:
            self._metrics.count_reload(ok=False)
            say(f"error: did not reload {name}: {reason(error)}. The old model stays")
        else:
            self._metrics.count_reload(ok=True)
            say(f"Reloaded {name}, with the checksum {source.checksum}")

    def reload_on(self, signals: SimpleQueue[bool]) -> None:
        """Reload in the background for each signal that `hangups` passes on."""

        def watch() -> None:
            while signals.get():
                self.reload()

        threading.Thread(target=watch, name="evenrank-reload", daemon=True).start()

    def close(self) -> None:
        """Store what a live server has counted. All requests must have ended."""
        if self._live is not None:
            self._live.ledger.close()

    def _adopt(self, source: Source) -> None:
        """Build and compile the application for a source, and then switch to it."""
        model, checksum = source.model, source.checksum or ""
        self._app = create_app(
            model,
            token=self._access.token,
            hosts=self._access.hosts,
            checksum=checksum,
            metrics=self._metrics,
            add_route=None if self._live is None else partial(self._live.add_route, source=source),
        )
        self._kind = model.kind
        self._metrics.model.info({"kind": model.kind, "checksum": checksum, "version": __version__})


@contextmanager
def hangups() -> Iterator[SimpleQueue[bool]]:
    """A queue that gets True for each SIGHUP, and False after the block."""
    signals: SimpleQueue[bool] = SimpleQueue()  # Unlike an Event, it is safe in a signal handler.
    can_hang_up = hasattr(signal, "SIGHUP")
    before = signal.signal(signal.SIGHUP, lambda *_: signals.put(True)) if can_hang_up else None
    try:
        yield signals
    finally:
        signals.put(False)
        if can_hang_up:
            signal.signal(signal.SIGHUP, before)


def _live_session(source: Source, options: Options, metrics: Metrics) -> "LiveSession | None":
    """The running totals, if this server is live. A server that is not never imports them."""
    if options.live or source.model.kind == _LIVE_KIND:
        from evenrank.server.live.session import LiveSession

        return LiveSession(source, options, metrics)
    if options != Options():
        raise InputError("--settle, --window, --state and --whole-pool go with --live")
    return None
