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
from evenrank.server.modes import LIVE_KIND
from evenrank.server.source import Options, Source, read_source

if TYPE_CHECKING:
    from evenrank.server.live.session import LiveSession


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
        self._live: LiveSession | None = None
        self._adopt(read_source(path, options))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    def reload(self) -> None:
        """Read all the files again, and serve them once compiled. On failure, nothing changes."""
        name = self._path or self._options.target
        try:
            was_live = self._live is not None
            options = self._options._replace(live=True) if was_live else self._options
            source = read_source(self._path, options)
            kind = source.model.kind
            # The same route is answered from a fitted re-ranker and from a live one.
            is_same_route = {kind, self._kind} == {"reranker", LIVE_KIND}
            if kind != self._kind and not is_same_route:
                raise InputError(f"it holds a {kind}, and clients expect a {self._kind}")
            self._adopt(source)
        except Exception as error:
            self._metrics.count_reload(ok=False)
            say(f"error: did not reload {name}: {reason(error)}. The old model stays")
        else:
            self._metrics.count_reload(ok=True)
            say(f"Reloaded {name}, with the checksum {source.checksum}")
            if not was_live:
                self.say_defaults()

    def say_defaults(self) -> None:
        """Log where the totals are kept, if no flag has named the place."""
        if self._live is not None and (place := self._live.default_state):
            say(f"The target has a capacity or a floor, so its running totals are kept in {place}")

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
        model, checksum, live = source.model, source.checksum or "", self._live
        if live is None and source.is_live:
            # A server that is not live never imports the running totals.
            from evenrank.server.live.session import LiveSession

            live = LiveSession(source, self._options, self._path or self._options.target)
        try:
            self._app = create_app(
                model,
                token=self._access.token,
                hosts=self._access.hosts,
                checksum=checksum,
                metrics=self._metrics,
                add_route=None if live is None else partial(live.add_route, source=source),
            )
        except BaseException:
            if live is not None and self._live is None:
                live.ledger.close()
            raise
        if live is not None and self._live is None:
            self._live = live
            self._metrics.go_live(live.figures)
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
