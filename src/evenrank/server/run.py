"""Running the server: bind the socket and hand it to Uvicorn, until a signal stops it."""

import socket
import warnings
from contextlib import closing, suppress

import uvicorn

from evenrank.data.files import PathLike
from evenrank.errors import InputError
from evenrank.server.access import Access
from evenrank.server.log import say
from evenrank.server.service import Service, hangups
from evenrank.server.source import Options

_SECONDS_TO_FINISH = 10


class _Server(uvicorn.Server):
    """A Uvicorn server that stores the running totals before the process ends."""

    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        # After this, Uvicorn raises the signal again, and SIGTERM ends the process at once.
        self._service.close()


def run_server(path: PathLike | None, access: Access, port: int, options: Options) -> None:
    """Load and compile the model, and only then listen until stopped. Port 0 takes a free port.

    `path` is the model's file. It may be None if `options` has a target to serve live.
    """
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
        service.say_defaults()
        _Server(config, service).run([listener])
