"""The HTTP application for a model of any kind."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse, PlainTextResponse, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from evenrank import __version__
from evenrank.errors import InputError
from evenrank.server import schemas
from evenrank.server.figures import without_values
from evenrank.server.guard import Guard
from evenrank.server.metrics import Meter, Metrics
from evenrank.server.routes import Served, add_model_route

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


def create_app(
    model: Any,
    *,
    token: str | None,
    hosts: Sequence[str] | None,
    checksum: str | None = None,
    metrics: Metrics | None = None,
    add_route: Callable[[FastAPI, Any], Served] = add_model_route,
) -> FastAPI:
    """A warm application. With `hosts`, it answers only requests addressed to one of them."""
    metrics = metrics or Metrics()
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
    served = add_route(app, model)
    info = schemas.ModelInfo(
        kind=served.kind, version=__version__, checksum=checksum, details=served.details
    )
    fields = {*schemas.RecommendRequest.model_fields, "candidates", *served.names}

    @app.get("/health")
    async def health() -> schemas.Health:
        """Answers only once the model is loaded and compiled."""
        return schemas.Health()

    @app.get("/model")
    async def model_info() -> schemas.ModelInfo:
        """What is being served."""
        return info

    @app.get("/checks")
    def checks() -> schemas.Checks:
        """Whether the target is met: by the answers so far if live, and else by the fit."""
        return served.checks()

    @app.get("/metrics", response_class=PlainTextResponse)
    def prometheus() -> Response:
        """Counts and gauges in Prometheus' text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.exception_handler(RequestValidationError)
    async def refuse_shape(_: Request, error: RequestValidationError) -> JSONResponse:
        return JSONResponse({"detail": _describe(error, fields)}, 422)

    @app.exception_handler(InputError)
    async def refuse_values(_: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": without_values(str(error), served.names)}, 422)

    app.add_middleware(Guard, token=token)
    if hosts is not None:
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    app.add_middleware(Meter, metrics=metrics)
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


def _declare_token(schema: dict[str, Any]) -> None:
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]
    schema["paths"]["/health"]["get"]["security"] = []
