"""Listening on a socket until stopped."""

import socket
import sys
import warnings
from contextlib import suppress
from typing import Any

import uvicorn

from evenrank.errors import InputError
from evenrank.server.access import Access
from evenrank.server.app import create_app

_SECONDS_TO_FINISH = 10


def run_server(model: Any, access: Access, port: int) -> None:
    """Warm the model, and only then listen. Port 0 takes any free port."""
    # The library's notes quote the data that they are about, which here is people's requests.
    warnings.simplefilter("ignore")
    app = create_app(model, token=access.token, hosts=access.hosts)
    config = uvicorn.Config(
        app,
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
        print(f"Serving on http://{host}:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
        uvicorn.Server(config).run([listener])
