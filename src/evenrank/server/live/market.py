"""POST /catalogue and GET /shortfall, a thin layer over `models.live`.

Both run in a worker thread. A list waits for the totals' lock meanwhile, so a change is limited to
what takes some milliseconds.
"""

import asyncio
from collections.abc import Collection
from functools import partial
from typing import Annotated, Any

import polars as pl
from fastapi import FastAPI, Query
from fastapi.concurrency import run_in_threadpool

from evenrank.data.frames import to_series
from evenrank.data.sql.tables import feeding
from evenrank.errors import public_error
from evenrank.models.base import FittedState, Model, fitted_state
from evenrank.models.live.market.item_keys import item_keys, near_miss
from evenrank.models.live.market.model_items import update_model_items
from evenrank.models.live.market.shortfall import shortfall
from evenrank.models.live.market.updates import derived_rows, item_ids, update_catalogue
from evenrank.models.live.replicas import late_showings
from evenrank.models.live.settings import LiveSettings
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
        _refuse_misspelt_keys(rows, keys)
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
    names = item_keys(settings)
    keys: dict[str, object] = dict.fromkeys(names, schemas.Cell)
    if settings.target.capacity is not None:
        keys[settings.roles.capacity or "capacity"] = schemas.Capacity
    return keys | {names[0]: schemas.Id}


def _refuse_misspelt_keys(rows: list[dict[str, object]], keys: Collection[str]) -> None:
    """Refuse an item that lacks one of the `keys` in use, and has a `near_miss` of it."""
    for sent, place in {frozenset(row): place for place, row in enumerate(rows)}.items():
        if pair := near_miss([key for key in keys if key not in sent], sent.difference(keys)):
            raise public_error(
                f"items.{place} has no {pair[0]!r}, but has a key that is spelled much like it "
                "and is not read; correct that key, or leave it out"
            )
