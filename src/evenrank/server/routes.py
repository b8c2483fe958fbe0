"""The one route that each kind of model adds. Each is called once here, to compile its kernels."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool

from evenrank.data.candidate_table import TableReader
from evenrank.data.frames import to_series
from evenrank.data.roles import ORDER
from evenrank.errors import InputError
from evenrank.models.base import fitted_state
from evenrank.models.reranker import Reranker
from evenrank.models.slim import BalancedSLIM
from evenrank.server import schemas

_WARMING_HISTORY = 20


class Served(NamedTuple):
    """`details` go into /model. `names` are the model's own words, which an error may quote."""

    kind: str
    details: dict[str, Any]
    names: Sequence[str]


def add_model_route(app: FastAPI, model: Any) -> Served:
    """Add the route for this kind of model, warm."""
    if isinstance(model, BalancedSLIM):
        return _add_recommend(app, model)
    return _add_rerank(app, model) if isinstance(model, Reranker) else _add_score(app, model)


def _add_recommend(app: FastAPI, model: BalancedSLIM) -> Served:
    @app.post("/recommend")
    async def recommend(request: schemas.RecommendRequest) -> schemas.Recommendations:
        """The best unseen items for a known user, or for a history."""
        if request.history is None:
            # Quicker than handing it to a thread.
            top = model.top_items(**vars(request))
        else:
            top = await run_in_threadpool(model.top_items, **vars(request))
        return schemas.Recommendations(**top._asdict())

    history = model.items_.head(_WARMING_HISTORY).to_list()
    model.top_items(model.users_[0], schemas.MAX_K)
    model.top_items(history=history)
    model.top_items(history=history, barred=history)
    problem = fitted_state(model).fitted.problem
    groups = problem.user_groups
    names = () if groups is None else groups.names
    details = {
        "settings": asdict(problem.settings),
        "users": len(model.users_),
        "items": len(model.items_),
        "user_groups": names,
        "target": model.target_ and model.target_.to_dict(),
        "satisfied": model.satisfied_,
    }
    return Served("recommender", details, names)


def _add_score(app: FastAPI, model: Any) -> Served:
    features = [feature.name for feature in fitted_state(model).features]
    body: Any = schemas.candidates_request(dict.fromkeys(features, schemas.Cell), {})

    @app.post("/score")
    def score(request: body) -> schemas.Scores:
        """Score one list of candidates, and rank it. Use null for a missing feature."""
        scores = model.predict(_frame(request, features))
        order = np.argsort(-scores, kind="stable")
        return schemas.Scores(scores=scores.tolist(), order=order.tolist())

    score(body(candidates=[dict.fromkeys(features)]))
    parameters = fitted_state(model).parameters.items()
    details = {
        "settings": {name: value for name, value in parameters if name != "n_jobs"},
        "columns": features,
        "gaps": model.gaps_,
        "satisfied": model.satisfied_,
    }
    return Served(model.kind, details, features)


def _add_rerank(app: FastAPI, model: Reranker) -> Served:
    state = fitted_state(model)
    fitted, role = state.roles, "rank" if state.by_rank else "score"
    merit = getattr(fitted, role) or role
    ids = {"query": fitted.query or fitted.user or "query", "item": fitted.item or "item"}
    kind: Any = schemas.Rank if state.by_rank else schemas.Score
    required = dict.fromkeys(fitted.attributes, schemas.Cell) | {merit: kind}
    body: Any = schemas.candidates_request(required, dict.fromkeys(ids.values(), schemas.Id | None))

    @app.post("/rerank")
    def rerank(request: body) -> schemas.Order:
        """Apply the offsets to one list. Query and item ids are optional, and settle ties."""
        frame = _frame(request, [*required, *ids.values()])
        absent = [name for name in ids.values() if frame[name].null_count() == frame.height]
        named: dict[str, Any] = {key: None if name in absent else name for key, name in ids.items()}
        columns = replace(
            fitted, **{"user": None, "score": None, "rank": None, role: merit, **named}
        )
        table = TableReader(columns).read(frame.drop(set(absent) - set(required)), ORDER)
        if table.candidates.n_queries > 1:
            raise InputError(
                "a request holds one list, but these candidates are of several queries"
            )
        chosen, _ = state.offsets.apply(state.new_lists(table))
        return schemas.Order(order=table.rows[chosen].tolist())

    rerank(body(candidates=[dict.fromkeys(required) | {merit: 1, ids["item"]: "any"}]))
    details = {
        "target": state.offsets.target.to_dict(),
        "columns": list(required),
        "offsets": model.offsets_,
        "satisfied": model.satisfied_,
    }
    return Served("reranker", details, [*required, *ids.values()])


def _frame(request: Any, names: Sequence[str]) -> pl.DataFrame:
    rows = request.model_dump(by_alias=True)["candidates"]
    return pl.DataFrame(
        [to_series([row[name] for row in rows], name) for name in dict.fromkeys(names)]
    )
