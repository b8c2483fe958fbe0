"""The HTTP application for a model of any kind."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse

from evenrank import __version__
from evenrank.errors import InputError
from evenrank.server import schemas
from evenrank.server.guard import Guard
from evenrank.server.routes import add_model_route

_QUOTED = re.compile(r"""(?<!\w)(['"])(?:\\.|(?!\1)[^\\])*\1""")
_LIMITS = {"too_long", "string_too_long", "less_than_equal", "greater_than_equal"}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": schemas.Refusal, "description": description}
    for status, description in [
        (400, "The body cannot be read."),
        (401, "The token is missing or wrong."),
        (413, "The body is too large."),
        (422, "A value is wrong, or over a limit."),
    ]
}


def create_app(model: Any, *, token: str | None, hosts: Sequence[str] | None) -> FastAPI:
    """A warm application. With `hosts`, it answers only requests addressed to one of them."""
    app = FastAPI(
        title="evenrank",
        version=__version__,
        # The browsable pages would load scripts from other sites.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses=_REFUSALS,
        # Its logs would record what a refused request held.
        telemetry={"logs": False, "tracing": False, "metrics": False, "auto_configure": False},
    )
    served = add_model_route(app, model)
    info = schemas.ModelInfo(kind=served.kind, version=__version__, details=served.details)
    fields = {*schemas.RecommendRequest.model_fields, "candidates", *served.names}

    @app.get("/health")
    async def health() -> schemas.Health:
        """Answers only once the model is loaded and compiled."""
        return schemas.Health()

    @app.get("/model")
    async def model_info() -> schemas.ModelInfo:
        """What is being served."""
        return info

    @app.exception_handler(RequestValidationError)
    async def refuse_shape(_: Request, error: RequestValidationError) -> JSONResponse:
        return JSONResponse({"detail": _describe(error, fields)}, 422)

    @app.exception_handler(InputError)
    async def refuse_values(_: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": _without_values(str(error), served.names)}, 422)

    app.add_middleware(Guard, token=token)
    if hosts is not None:
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    if token is not None:
        _declare_token(app.openapi())
    return app


def _describe(error: RequestValidationError, fields: Collection[str]) -> str:
    """One fault and its place. Clients log errors, so neither a value nor a key is repeated."""
    if isinstance(error.body, bytes):
        return "send a JSON object, with the header 'Content-Type: application/json'"
    faults = error.errors()
    fault = next((fault for fault in faults if fault["type"] in _LIMITS), faults[0])
    if fault["type"] == "extra_forbidden":
        return "the body has a field that this route does not take; /openapi.json lists them"
    steps = [] if fault["type"] == "json_invalid" else fault["loc"][1:]
    place = ".".join(str(step) for step in steps if isinstance(step, int) or step in fields)
    advice = " (a limit of this server)" if "max_length" in fault.get("ctx", {}) else ""
    return f"{place or 'body'}: {fault['msg'].removeprefix('Value error, ')}{advice}"


def _without_values(message: str, names: Collection[str]) -> str:
    """The library quotes the values that it refuses. Only the model's own names are kept."""
    kept = {repr(name) for name in names}
    return _QUOTED.sub(lambda quoted: quoted[0] if quoted[0] in kept else "(withheld)", message)


def _declare_token(schema: dict[str, Any]) -> None:
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]
    schema["paths"]["/health"]["get"]["security"] = []
