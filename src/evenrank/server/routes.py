"""The one route that each kind of model adds. Each is called once here, to compile its kernels."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool

from evenrank.data.candidate_table import TableReader
from evenrank.data.frames import to_series
from evenrank.data.roles import ORDER, Roles
from evenrank.errors import InputError
from evenrank.fairness.checks import all_pass
from evenrank.fairness.target import Target
from evenrank.models.base import fitted_state
from evenrank.models.reranker import Reranker
from evenrank.models.slim import BalancedSLIM
from evenrank.server import schemas
from evenrank.server.figures import public_check, public_offsets

SEVERAL_LISTS = "a request holds one list, but these candidates are of several queries"
_WARMING_HISTORY = 20
_NO_LIMIT = 2**53
_FITTED = "the data that the model was fitted to, and not the requests that it has answered"


class Served(NamedTuple):
    """`details` go into /model. `names` are the model's own words, which an error may quote."""

    kind: str
    details: dict[str, Any]
    names: Sequence[str]
    checks: Callable[[], schemas.Checks]


class ListColumns(NamedTuple):
    """The keys of a candidate in /rerank: its `merit`, its `ids` by role, and each one's type."""

    merit: str
    by_rank: bool
    ids: dict[str, str]
    required: dict[str, Any]

    @classmethod
    def of(cls, roles: Roles, target: Target, *, by_rank: bool) -> "ListColumns":
        merit = (roles.rank or "rank") if by_rank else (roles.score or "score")
        ids = {"query": roles.query or roles.user or "query", "item": roles.item or "item"}
        required: dict[str, Any] = dict.fromkeys(roles.attributes, schemas.Cell)
        if roles.capacity is not None:
            required[roles.capacity] = schemas.Capacity
        if target.capacity is not None:
            required[ids["item"]] = schemas.Id
        return cls(
            merit, by_rank, ids, required | {merit: schemas.Rank if by_rank else schemas.Score}
        )

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.required, *self.ids.values()]))

    def request(self) -> Any:
        optional = dict.fromkeys(self.ids.values(), schemas.Id | None)
        return schemas.candidates_request(self.required, optional, schemas.ListRequest)

    def example(self) -> dict[str, Any]:
        """A candidate to compile the kernels with."""
        return dict.fromkeys(self.required, 1) | {self.ids["item"]: "any"}


def add_model_route(app: FastAPI, model: Any) -> Served:
    """Add the route for this kind of model, warm."""
    if isinstance(model, BalancedSLIM):
        return _add_recommend(app, model)
    return _add_rerank(app, model) if isinstance(model, Reranker) else _add_score(app, model)


def _add_recommend(app: FastAPI, model: BalancedSLIM) -> Served:
    @app.post("/recommend")
    async def recommend(request: schemas.RecommendRequest) -> schemas.Recommendations:
        """The best unseen items for a known user, for a history, or for both together."""
        asked = {name: value for name, value in vars(request).items() if name != "request_id"}
        if request.history is None:
            # Quicker than handing it to a thread.
            top = model.top_items(**asked)
        else:
            top = await run_in_threadpool(model.top_items, **asked)
        return schemas.Recommendations(**top._asdict())

    return warm_recommender(model)


def warm_recommender(model: BalancedSLIM) -> Served:
    """Compile what a request can need, and describe the model."""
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
    return Served("recommender", details, names, lambda: _fitted_checks(model))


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
    return Served(model.kind, details, features, lambda: _fitted_checks(model))


def _add_rerank(app: FastAPI, model: Reranker) -> Served:
    state = fitted_state(model)
    fitted, role = state.roles, "rank" if state.by_rank else "score"
    keys = ListColumns.of(fitted, state.offsets.target, by_rank=state.by_rank)
    body: Any = keys.request()

    @app.post("/rerank")
    def rerank(request: body) -> schemas.Order:
        """Apply the offsets to one list. Query and item ids settle ties."""
        frame, ids = _frame(request, keys.names), keys.ids
        if fitted.capacity is not None:
            # A table with no capacity at all is a mistake, but one such list is not.
            limits = frame[fitted.capacity].cast(pl.Float64).fill_null(_NO_LIMIT)
            frame = frame.with_columns(limits)
        absent = [name for name in ids.values() if frame[name].null_count() == frame.height]
        named: dict[str, Any] = {key: None if name in absent else name for key, name in ids.items()}
        columns = replace(
            fitted, **{"user": None, "score": None, "rank": None, role: keys.merit, **named}
        )
        table = TableReader(columns).read(frame.drop(set(absent) - set(keys.required)), ORDER)
        if table.candidates.n_queries > 1:
            raise InputError(SEVERAL_LISTS)
        chosen, _ = state.offsets.apply(state.new_lists(table), request.k)
        return schemas.Order(order=table.rows[chosen].tolist())

    rerank(body(candidates=[keys.example()]))
    details = {
        "target": state.offsets.target.to_dict(),
        "columns": list(keys.required),
        "offsets": public_offsets(model.offsets_),
        "satisfied": model.satisfied_,
    }
    return Served("reranker", details, keys.names, lambda: _fitted_checks(model))


def _fitted_checks(model: Any) -> schemas.Checks:
    checks = fitted_state(model).checks
    return schemas.Checks(
        source="fitted",
        about=_FITTED,
        requests=None,
        satisfied=all_pass(checks) if checks else None,
        checks=[schemas.PublicCheck(**public_check(check)) for check in checks],
    )


def _frame(request: Any, names: Sequence[str]) -> pl.DataFrame:
    rows = request.candidates
    return pl.DataFrame(
        [to_series([row.get(name) for row in rows], name) for name in dict.fromkeys(names)]
    )
