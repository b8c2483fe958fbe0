"""The live POST /rerank.

A request's values go straight to `LiveState.answer`, since building a table would take far longer
than the choice does. So this module applies the table reader's rules itself: one query, an id for
every row or for none, the best row of a repeated item, and one user group for a list.
"""

import math
from collections.abc import Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np
from fastapi import FastAPI, Response
from pydantic_core import to_json

from evenrank.data.names import name_key
from evenrank.data.scores import turned
from evenrank.data.unknown_values import UnknownValues
from evenrank.errors import public_error
from evenrank.models.live.names import id_key
from evenrank.models.live.state import LiveState
from evenrank.server import schemas
from evenrank.server.derived import CandidateSchema
from evenrank.server.live.ledger import SharedTotals
from evenrank.server.live.quick_route import QuickRoute
from evenrank.server.live.retries import Ticket
from evenrank.server.live.side_columns import Rows, SideColumns
from evenrank.server.routes import SEVERAL_LISTS, CandidateKeys

_LARGE = 2**32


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
            sides.fill(rows)
            return order_of(ledger.state, keys, rows, request.k)

        return Response(ledger.once(Ticket.of(request), answer), media_type="application/json")

    app.router.add_api_route(
        "/rerank",
        rerank,
        methods=["POST"],
        response_model=schemas.Order,
        route_class_override=QuickRoute,
    )


def order_of(state: LiveState, keys: CandidateKeys, rows: Rows, k: int | None) -> str:
    """Choose from one list and count it. Returns the response, as JSON."""
    roles = state.settings.roles
    queries, items = _ids(rows, keys.query), _ids(rows, keys.item)
    if queries and len(set(map(str, set(queries)))) > 1:
        raise public_error(SEVERAL_LISTS)
    values = list(map(itemgetter(keys.order), rows))
    scores = _as_scores(values, lower_is_better=keys.by_rank or keys.lower_is_better)
    if keys.mask:
        scores[keys.masked(rows)] = -np.inf
    kept = _best_of_repeats(scores, items) if items else None
    if items and kept is not None:
        scores, rows, items = scores[kept], [rows[at] for at in kept], [items[at] for at in kept]
    chosen = state.answer(
        scores,
        k=k,
        group=_cells(rows, roles.group),
        user_group=_user_group(_cells(rows, roles.user_group) or (), roles.unknown),
        category=_cells(rows, [roles.category]),
        segment=_cells(rows, roles.by),
        provider=_cells(rows, [roles.provider]),
        capacity=_cells(rows, [roles.capacity]),
        item=items,
    )
    order = chosen if kept is None else kept[chosen]
    return to_json({"order": order.tolist()}).decode()


def _cells(rows: Rows, columns: Sequence[str | None]) -> list[object] | None:
    """Each row's value, or a tuple of them if columns are crossed. None if there is no column."""
    return list(map(itemgetter(*columns), rows)) if columns and columns[0] is not None else None


def _ids(rows: Rows, column: str) -> list[object] | None:
    """Each row's id, or None if no row has one. A list in which only some do is refused."""
    ids = list(map(dict.get, rows, repeat(column)))
    distinct = set(ids)
    if None in distinct and len(distinct) > 1:
        raise public_error(f"column {column!r} has no id in row {ids.index(None) + 1:,}")
    return None if None in distinct else ids


def _as_scores(values: list[float], *, lower_is_better: bool) -> np.ndarray:
    """float64[rows], higher for better, from scores or ranks."""
    try:
        # Only gaps within a list matter, and those of large whole numbers would be rounded away.
        if _LARGE < abs(top := min(values) if lower_is_better else max(values)) < math.inf:
            values = [value - top for value in values]
        scores = np.array(values, np.float64)
    except OverflowError:
        raise public_error("a score or a rank is too large") from None
    return turned(scores, lower_is_better)


def _best_of_repeats(scores: np.ndarray, items: Sequence[object]) -> np.ndarray | None:
    """The sorted places of each item's best row, or None if the list holds no item twice."""
    if set(map(type, items)) != {int}:
        texts = list(map(str, items))
        items = texts if "".join(texts).isascii() else list(map(id_key, texts))
    if len(set(items)) == len(items):
        return None
    best = {items[row]: row for row in np.argsort(-scores, kind="stable")[::-1].tolist()}
    return np.sort(list(best.values()))


def _user_group(cells: Sequence[object], unknown: Sequence[str]) -> object:
    """The one user group that the rows state. An empty or `unknown` cell defers to the others."""
    if len(distinct := dict.fromkeys(cells)) == 1:
        return cells[0]
    stated, unknown_values = {}, UnknownValues(unknown)
    for cell in distinct:
        parts = cell if isinstance(cell, tuple) else (cell,)
        key = tuple("" if part is None else name_key(part) for part in parts)
        if all(part and part not in unknown_values for part in key):
            stated[key] = cell
    if len(stated) > 1:
        raise public_error("a list goes to one user, but its candidates state several user groups")
    return next(iter(stated.values()), None)
