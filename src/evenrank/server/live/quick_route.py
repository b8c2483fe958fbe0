"""A route whose good requests skip FastAPI's general machinery, which costs more than a list."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.requests import ClientDisconnect


class QuickRoute(APIRoute):
    """For an async endpoint that takes one body, as `request`, and returns a Response."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        usual, body = super().get_route_handler(), self.endpoint.__annotations__["request"]

        async def handle(request: Request) -> Response:
            if request.headers.get("content-type", "").partition(";")[0] != "application/json":
                return await usual(request)
            try:
                parsed = body.model_validate_json(await request.body())
            except ValidationError:
                return await usual(request)  # It words the refusal as on every other route.
            except ClientDisconnect:
                return Response(status_code=400)
            return await self.endpoint(parsed)

        return handle
