"""Middleware that checks the token and the body's size, and hides the text of internal errors."""

import hashlib
import hmac
import logging
import traceback

from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evenrank.server.schemas import MAX_BODY_BYTES

_TOO_LARGE = f"the request's body is over the limit of {MAX_BODY_BYTES:,} bytes"
_log = logging.getLogger("uvicorn.error")


class Guard:
    """ASGI middleware. Only /health goes without the token, so that probes need no secret."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = RequestBodyLimitMiddleware(app, MAX_BODY_BYTES)
        self._token = None if token is None else _digest(token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope)
        if refusal is None:
            try:
                return await self._app(scope, receive, _naming_the_limit(scope, receive, send))
            except Exception as error:
                # An exception's own message may quote the request, so only its place is logged.
                stack = "".join(traceback.format_tb(error.__traceback__))
                _log.error("%s while answering a request\n%s", type(error).__name__, stack)
                refusal = JSONResponse({"detail": "internal error"}, 500)
        await refusal(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        """The 401 response that a request's headers call for, or None if it may proceed."""
        headers = Headers(scope=scope)
        if self._token is not None and scope["path"] != "/health":
            scheme, _, offered = headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(_digest(offered.strip()), self._token)
            if scheme.lower() != "bearer" or not matches:
                detail = {"detail": "send the server's token as 'Authorization: Bearer <token>'"}
                return JSONResponse(detail, 401, {"WWW-Authenticate": "Bearer"})
        return None


def _digest(token: str) -> bytes:
    """Digests have one length, so comparing them does not give away the token's."""
    return hashlib.sha256(token.encode()).digest()


def _naming_the_limit(scope: Scope, receive: Receive, send: Send) -> Send:
    """Wrap `send`, so that Starlette's bare 413 goes out as JSON that names the limit."""
    is_replaced = False

    async def send_named(message: Message) -> None:
        nonlocal is_replaced
        if message.get("status") == 413:
            is_replaced = True
            await JSONResponse({"detail": _TOO_LARGE}, 413)(scope, receive, send)
        elif not is_replaced:
            await send(message)

    return send_named
