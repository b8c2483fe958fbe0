"""The live POST /rerank."""

from typing import Any

from fastapi import FastAPI, Response
from pydantic_core import to_json

from evenrank.models.live.lists.one_list import answer_request
from evenrank.models.live.market.withheld_stock import untold_causes
from evenrank.models.live.state import LiveState
from evenrank.server import schemas
from evenrank.server.candidates import CandidateKeys
from evenrank.server.derived import CandidateSchema
from evenrank.server.live.ledger import SharedTotals
from evenrank.server.live.quick_route import QuickRoute
from evenrank.server.live.retries import Ticket
from evenrank.server.live.side_columns import SideColumns
from evenrank.server.log import say


def add_rerank(
    app: FastAPI,
    ledger: SharedTotals,
    keys: CandidateKeys,
    schema: CandidateSchema,
    sides: SideColumns,
) -> None:
    """Add the route, for candidates with these `keys`. Columns in `sides` may be left out."""
    body: Any = schema.body

    async def rerank(request: body) -> Response:
        """Choose from one list, steering by the running totals, which it then moves."""

        def answer() -> str:
            # Not for a retry, which keeps its answer even if a reload has dropped one of its items.
            rows = schema.derived(request).candidates
            columns, state = keys.columns(rows), ledger.state
            with state.lock:
                sides.fill(rows, columns, state.sides)
                order = answer_request(state, keys.of_list, columns, request.k)
                withheld = untold_causes(state.catalogue.capacities, "POST /catalogue")
            for message in withheld:
                say(f"warning: {message}")
            return to_json({"order": order.tolist()}).decode()

        text = await ledger.answer(Ticket.of(request), answer)
        return Response(text, media_type="application/json")

    app.router.add_api_route(
        "/rerank",
        rerank,
        methods=["POST"],
        response_model=schemas.Order,
        route_class_override=QuickRoute,
    )


def compile_for(trial: LiveState, keys: CandidateKeys) -> None:
    """Compile what such candidates can need, on a state whose totals do not matter."""
    # New names, then known ones, and then a tie.
    for rows in ([keys.example()], [keys.example()], [keys.example(), keys.example("other")]):
        answer_request(trial, keys.of_list, keys.columns(rows))
