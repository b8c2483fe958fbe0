"""Middleware that checks the token and the body's size, and hides the text of internal errors."""

import hashlib
import hmac
import logging
import traceback

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evenrank.server.schemas import MAX_BODY_BYTES

_TOO_LARGE = f"the request's body is over the limit of {MAX_BODY_BYTES:,} bytes"
_log = logging.getLogger("uvicorn.error")


class Guard:
    """ASGI middleware. Only /health goes without the token, so that probes need no secret."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = None if token is None else _digest(token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope)
        if refusal is None:
            try:
                return await self._app(scope, _counted(receive), send)
            except Exception as error:
                # An exception's own message may quote the request, so only its place is logged.
                stack = "".join(traceback.format_tb(error.__traceback__))
                _log.error("%s while answering a request\n%s", type(error).__name__, stack)
                refusal = JSONResponse({"detail": "internal error"}, 500)
        await refusal(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        """The 401 or 413 response that a request's headers call for, or None if it may proceed."""
        headers = Headers(scope=scope)
        if self._token is not None and scope["path"] != "/health":
            scheme, _, offered = headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(_digest(offered.strip()), self._token)
            if scheme.lower() != "bearer" or not matches:
                detail = {"detail": "send the server's token as 'Authorization: Bearer <token>'"}
                return JSONResponse(detail, 401, {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", "0")) > MAX_BODY_BYTES:
            return JSONResponse({"detail": _TOO_LARGE}, 413)
        return None


def _digest(token: str) -> bytes:
    """Digests have one length, so comparing them does not give away the token's."""
    return hashlib.sha256(token.encode()).digest()


def _counted(receive: Receive) -> Receive:
    """Wrap `receive` to enforce the size limit on a chunked body, which states no length."""
    received = 0

    async def receive_within_limit() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > MAX_BODY_BYTES:
            raise HTTPException(413, _TOO_LARGE)
        return message

    return receive_within_limit
