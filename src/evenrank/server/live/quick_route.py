"""A FastAPI route class that parses valid JSON bodies directly.

FastAPI's general handling of a request takes longer than re-ranking one list does. It is used only
for requests that will be refused, so that they get the same errors as on every other route.
"""

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send


class QuickRoute(APIRoute):
    """A POST to an async endpoint that takes one body, as `request`, and returns a Response."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, body = Request(scope, receive), self.endpoint.__annotations__["request"]
        media_type = request.headers.get("content-type", "").partition(";")[0]
        if scope["method"] != "POST" or media_type != "application/json":
            return await super().handle(scope, receive, send)

        async def receive_again() -> Message:
            return {"type": "http.request", "body": await request.body()}

        try:
            parsed = body.model_validate_json(await request.body())
        except ValidationError:
            return await super().handle(scope, receive_again, send)
        except ClientDisconnect:
            return await Response(status_code=400)(scope, receive, send)
        response = await self.endpoint(parsed)
        await response(scope, receive, send)
