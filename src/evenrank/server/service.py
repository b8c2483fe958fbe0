"""A model file as an application that can be swapped while it answers."""

import hashlib
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

from starlette.types import Receive, Scope, Send

from evenrank import __version__
from evenrank.data.files import PathLike
from evenrank.errors import InputError
from evenrank.models.loading import load
from evenrank.server.access import Access
from evenrank.server.app import create_app
from evenrank.server.log import reason, say
from evenrank.server.metrics import Metrics
from evenrank.server.routes import add_model_route

if TYPE_CHECKING:
    from evenrank.server.live.session import LiveSession

_LIVE_KIND = "live reranker"


class Options(NamedTuple):
    """The flags for live traffic. `state` is a file, or the address of a Redis server."""

    live: bool = False
    settle: int | None = None
    window: int | None = None
    state: str | None = None


class Service:
    """ASGI. A request stays with the application that it began on, so a reload drops none."""

    def __init__(self, path: PathLike, access: Access, options: Options) -> None:
        self._path, self._access, self._metrics = path, access, Metrics()
        model, checksum = _read(path)
        self._live = _live_session(model, options, self._metrics)
        try:
            self._adopt(model, checksum)
        except BaseException:
            self.close()
            raise

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    def reload(self) -> None:
        """Serve what the file now holds, once that is warm. If it cannot be, nothing changes."""
        try:
            model, checksum = _read(self._path)
            kinds = {model.kind, self._kind}
            if len(kinds) > 1 and not (self._live and kinds == {"reranker", _LIVE_KIND}):
                raise InputError(f"it holds a {model.kind}, and clients expect a {self._kind}")
            self._adopt(model, checksum)
        except Exception as error:
            self._metrics.count_reload(ok=False)
            say(f"error: did not reload {self._path}: {reason(error)}. The old model stays")
        else:
            self._metrics.count_reload(ok=True)
            say(f"Reloaded {self._path}, with the checksum {checksum}")

    def reload_on(self, signals: SimpleQueue[bool]) -> None:
        """Reload in the background for each signal that `hangups` passes on."""

        def watch() -> None:
            while signals.get():
                self.reload()

        threading.Thread(target=watch, name="evenrank-reload", daemon=True).start()

    def close(self) -> None:
        """Store what a live server has counted. Requests must have ended."""
        if self._live is not None:
            self._live.ledger.close()

    def _adopt(self, model: Any, checksum: str) -> None:
        self._app = create_app(
            model,
            token=self._access.token,
            hosts=self._access.hosts,
            checksum=checksum,
            metrics=self._metrics,
            add_route=add_model_route if self._live is None else self._live.add_route,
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


def _live_session(model: Any, options: Options, metrics: Metrics) -> "LiveSession | None":
    if options.live or model.kind == _LIVE_KIND:
        from evenrank.server.live.session import LiveSession

        return LiveSession(model, options.settle, options.window, options.state, metrics)
    if options != Options():
        raise InputError("--settle, --window and --state go with --live")
    return None


def _read(path: PathLike) -> tuple[Any, str]:
    """The model, and the checksum of the very bytes that it came from."""
    checksum, model = _checksum(path), load(path)
    if _checksum(path) != checksum:
        raise InputError(f"{path} changed while it was being read")
    return model, checksum


def _checksum(path: PathLike) -> str:
    with Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
