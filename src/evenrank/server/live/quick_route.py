"""A FastAPI route class that parses valid JSON bodies directly.

FastAPI's general handling of a request takes longer than re-ranking one list does. It is used only
for requests that will be refused, so that they get the same errors as on every other route.
"""

from collections.abc import Callable, Coroutine

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.requests import ClientDisconnect


class QuickRoute(APIRoute):
    """A route for an async endpoint that takes one body, as `request`, and returns a Response."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[None, None, Response]]:
        usual, body = super().get_route_handler(), self.endpoint.__annotations__["request"]

        async def handle(request: Request) -> Response:
            if request.headers.get("content-type", "").partition(";")[0] != "application/json":
                return await usual(request)
            try:
                parsed = body.model_validate_json(await request.body())
            except ValidationError:
                return await usual(request)
            except ClientDisconnect:
                return Response(status_code=400)
            return await self.endpoint(parsed)

        return handle
