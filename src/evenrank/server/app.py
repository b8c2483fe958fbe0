"""The FastAPI application: the routes that every model has, the refusals, and the middleware.

Clients log errors, so a refusal never repeats an id or a value. That holds by construction: the
message of an `InputError` is never sent, but only the `public` words that its raiser declared.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse, PlainTextResponse, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from evenrank import __version__
from evenrank.errors import InputError
from evenrank.models.base import FittedState, Model
from evenrank.server import schemas
from evenrank.server.guard import Guard
from evenrank.server.metrics import Meter, Metrics
from evenrank.server.routes import Served, add_model_route
from evenrank.server.turns import checks_as_json

# For an error that declares no public words.
UNDECLARED = "the model cannot use a value in this request; the details are withheld"
# Pydantic's faults that mean a limit. Of a union's many faults, these say the most.
_LIMITS = {"too_long", "string_too_long", "less_than_equal", "greater_than_equal"}
_REFUSALS: dict[int | str, dict[str, object]] = {
    status: {"model": schemas.Refusal, "description": description}
    for status, description in [
        (400, "The body cannot be read."),
        (401, "The token is missing or wrong."),
        (413, "The body is too large."),
        (422, "A value is wrong, or over a limit."),
    ]
}


def create_app(
    model: Model[FittedState],
    *,
    token: str | None,
    hosts: Sequence[str] | None,
    checksum: str | None = None,
    metrics: Metrics | None = None,
    add_route: Callable[[FastAPI], Served] | None = None,
) -> FastAPI:
    """Build the application for a model, with its kernels compiled.

    Args:
        model: What is served.
        token: The bearer token that clients must send, or None.
        hosts: The only Host headers that are answered, or None for any.
        checksum: That of the model's file, for /model.
        metrics: Where requests are counted; by default a new registry.
        add_route: Adds the POST route, in place of the model's usual one.
    """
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
    served = add_route(app) if add_route else add_model_route(app, model, metrics.uncounted)
    info = schemas.ModelInfo(
        kind=served.kind, version=__version__, checksum=checksum, details=served.details
    )
    requests = schemas.RecommendRequest, schemas.ForgetRequest, schemas.CatalogueRequest
    fields = {name for each in requests for name in each.model_fields}
    fields.update(["candidates", "items", "n", *served.names])

    @app.get("/health")
    async def health() -> schemas.Health:
        """Answers only once the model is loaded and compiled."""
        return schemas.Health()

    @app.get("/model")
    async def model_info() -> schemas.ModelInfo:
        """What is being served."""
        return info

    @app.get("/checks", response_model=schemas.Checks)
    def checks() -> Response:
        """Whether the target is met: by the answers so far if live, and else only by the fit."""
        return Response(checks_as_json(served.checks()), media_type="application/json")

    @app.get("/metrics", response_class=PlainTextResponse)
    def prometheus() -> Response:
        """Counts and gauges in Prometheus' text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.exception_handler(RequestValidationError)
    async def refuse_shape(_: Request, error: RequestValidationError) -> JSONResponse:
        return JSONResponse({"detail": _describe(error, fields)}, 422)

    @app.exception_handler(InputError)
    async def refuse_values(_: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": error.public or UNDECLARED}, 422)

    app.add_middleware(Guard, token=token)
    if hosts is not None:
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    app.add_middleware(Meter, metrics=metrics)
    if token is not None:
        _declare_token(app.openapi())
    return app


def _describe(error: RequestValidationError, fields: Collection[str]) -> str:
    """The words for a body that breaks its schema: one fault, and its place.

    Pydantic's words come from the schema, and not from the input. A step of the place is kept
    only if it is a position or one of the `fields`, since a key of `history` is an item's id.
    """
    if isinstance(error.body, bytes):
        return "send a JSON object, with the header 'Content-Type: application/json'"
    faults = error.errors()
    fault = next((fault for fault in faults if fault["type"] in _LIMITS), faults[0])
    if fault["type"] == "extra_forbidden":
        return "the body has a field that this route does not take; /openapi.json lists them"
    steps = [] if fault["type"] == "json_invalid" else fault["loc"][1:]
    place = ".".join(str(step) for step in steps if isinstance(step, int) or step in fields)
    advice = " (a limit of this server)" if "max_length" in fault.get("ctx", {}) else ""
    return f"{place or 'body'}: {fault['msg']}{advice}"


def _declare_token(schema: dict[str, Any]) -> None:
    """Say in the OpenAPI schema that every route but /health needs the bearer token."""
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]
    schema["paths"]["/health"]["get"]["security"] = []
