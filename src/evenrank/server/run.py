"""Listening on a socket until stopped."""

import socket
import warnings
from contextlib import closing, suppress
from typing import cast

import uvicorn

from evenrank.data.files import PathLike
from evenrank.errors import InputError
from evenrank.server.access import Access
from evenrank.server.log import say
from evenrank.server.service import Options, Service, hangups

_SECONDS_TO_FINISH = 10


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        # Uvicorn now raises the signal again, and SIGTERM then ends the process on the spot.
        cast(Service, self.config.app).close()


def run_server(path: PathLike, access: Access, port: int, options: Options) -> None:
    """Warm the model, and only then listen. Port 0 takes any free port."""
    # The library's notes quote the data that they are about, which here is people's requests.
    warnings.simplefilter("ignore")
    with hangups() as signals, closing(Service(path, access, options)) as service:
        service.reload_on(signals)
        _listen(service, access, port)


def _listen(service: Service, access: Access, port: int) -> None:
    config = uvicorn.Config(
        service,
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    is_ipv6 = ":" in access.address
    try:
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        listener = socket.create_server((access.address, port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {access.address!r}, port {port}: {error.strerror}. "
            "Choose another --host or --port"
        ) from None
    with listener, suppress(KeyboardInterrupt):
        # Connections inherit this. Without it, each answer waits 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host = f"[{access.address}]" if is_ipv6 else access.address
        say(f"Serving on http://{host}:{listener.getsockname()[1]}")
        _Server(config).run([listener])
