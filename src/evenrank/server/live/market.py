"""POST /catalogue and GET /shortfall, a thin layer over `models.live`.

Both run in a worker thread. A list waits for the totals' lock meanwhile, so a change is limited to
what takes some milliseconds.
"""

import asyncio
from functools import partial
from typing import Annotated, Any

import polars as pl
from fastapi import FastAPI, Query
from fastapi.concurrency import run_in_threadpool

from evenrank.data.frames import to_series
from evenrank.data.sql.tables import feeding
from evenrank.errors import public_error
from evenrank.models.base import FittedState, Model, fitted_state
from evenrank.models.live import late_showings
from evenrank.models.live.model_items import update_model_items
from evenrank.models.live.settings import LiveSettings
from evenrank.models.live.shortfall import shortfall
from evenrank.models.live.updates import derived_rows, item_ids, update_catalogue
from evenrank.models.slim import BalancedSLIM
from evenrank.server import schemas
from evenrank.server.live.ledger import SharedTotals
from evenrank.server.live.old_ids import refuse_old_item_ids


def add_market_routes(app: FastAPI, ledger: SharedTotals, model: Model[FittedState]) -> list[str]:
    """Add both routes for a live `model`. Returns the keys that an item may have."""
    state = ledger.state
    item, keys = state.settings.roles.item or "item", _item_keys(state.settings)
    is_derived = bool(feeding(state.settings.roles, [item]).derive)
    body: Any = schemas.catalogue_request({} if is_derived else {item: schemas.Id}, keys)
    update = partial(update_catalogue, state)
    if isinstance(model, BalancedSLIM):
        update = partial(update_model_items, fitted_state(model), state)

    def change(request: body) -> schemas.CatalogueChange:
        rows = request.items
        for place, row in enumerate(rows):
            if not str(row.get(item)).strip():
                raise public_error(f"items.{place} needs an id")
        sent = [key for key in keys if any(key in row for row in rows)]
        frame = pl.DataFrame([to_series([row.get(key) for row in rows], key) for key in sent])
        if is_derived:
            ids = item_ids(state, derived_rows(state, frame)).to_list() if rows else []
            refuse_old_item_ids(state, [*ids, *request.remove])
        update(frame if rows else None, request.remove)
        return schemas.CatalogueChange(stored=ledger.store_now(), columns=sent)

    @app.post("/catalogue")
    async def catalogue(request: body) -> schemas.CatalogueChange:
        """Add, change, restock and remove items. A capacity is what is left from now on."""
        answer = await run_in_threadpool(change, request)
        if state.replicas > 1:  # So that "from now on" is true of the others too.
            await asyncio.sleep(late_showings.SECONDS_TO_HEAR)
        return answer

    @app.get("/shortfall", response_model_exclude_unset=True)
    def providers_to_fetch(
        n: Annotated[int, Query(ge=0, le=schemas.MAX_PROVIDERS_NAMED)] = 20,
    ) -> schemas.Shortfalls:
        """The providers that lag behind their floor, whose items a retriever should fetch."""
        return schemas.Shortfalls.model_validate({"providers": shortfall(state, n)})

    return list(keys)


def _item_keys(settings: LiveSettings) -> dict[str, object]:
    """The type of each key that an item in /catalogue may have."""
    roles, item = settings.roles, settings.roles.item or "item"
    cells = [name for name in roles.attributes if name not in roles.user_group]
    sources = [*feeding(roles, [item, *cells]).sql_columns, *settings.source_columns.values()]
    keys: dict[str, object] = dict.fromkeys([item, *cells, *sources], schemas.Cell)
    if settings.target.capacity is not None:
        keys[roles.capacity or "capacity"] = schemas.Capacity
    return keys | {item: schemas.Id}
