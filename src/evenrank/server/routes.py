"""The POST route of each kind of model, when it is served with fitted offsets.

Each route is called once as it is added, so that its kernels are compiled before any request.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool

from evenrank.data.candidates import Candidates
from evenrank.data.frames import to_series
from evenrank.data.roles import ORDER
from evenrank.models.base import FittedState, Model, fitted_state
from evenrank.models.reranker import Reranker
from evenrank.models.slim import BalancedSLIM
from evenrank.server import schemas
from evenrank.server.candidates import CandidateKeys
from evenrank.server.derived import CandidateSchema
from evenrank.server.figures import FEWEST_TO_SHOW, public_check, public_offsets
from evenrank.server.strays import add_stray_routes
from evenrank.server.uncounted import UncountedTraffic

if TYPE_CHECKING:
    from evenrank.models.ranker import FairRanker, FairRegressor

_WARMING_HISTORY = 20


class Served(NamedTuple):
    """What the application needs to know of the route that was added.

    Attributes:
        kind: The kind of model, for /model.
        details: Its settings, for /model.
        names: The keys of a request that come from the model, and that an error may so name.
        checks: Gives the answer to /checks.
    """

    kind: str
    details: dict[str, object]
    names: Sequence[str]
    checks: Callable[[], schemas.Checks]


def add_model_route(app: FastAPI, model: Model[FittedState], traffic: UncountedTraffic) -> Served:
    """Add the route for this kind of model, and compile what it needs. It reports to `traffic`."""
    if isinstance(model, BalancedSLIM):
        return _add_recommend(app, model, traffic)
    if isinstance(model, Reranker):
        return _add_rerank(app, model, traffic)
    # Only here, since the rankers import scikit-learn.
    from evenrank.models.ranker import FairRanker, FairRegressor

    assert isinstance(model, FairRanker | FairRegressor)
    return _add_score(app, model, traffic)


def _add_recommend(app: FastAPI, model: BalancedSLIM, traffic: UncountedTraffic) -> Served:
    def top_items(request: schemas.RecommendRequest) -> schemas.Recommendations:
        top = model.top_items(
            request.user,
            k=request.k,
            history=request.history,
            group=request.group,
            allowed=request.allowed,
            barred=request.barred,
            unknown=request.unknown,
        )
        traffic.has_answered = True
        return schemas.Recommendations.of(top)

    @app.post("/recommend")
    async def recommend(request: schemas.RecommendRequest) -> schemas.Recommendations:
        """The best unseen items for a known user, for a history, or for both together."""
        if request.history is None:
            # A known user's list takes less time than handing the work to a thread does.
            return top_items(request)
        return await run_in_threadpool(top_items, request)

    checks = partial(traffic.checks, fitted_state(model).checks)
    return Served("recommender", warm_recommender(model), (), checks)


def warm_recommender(model: BalancedSLIM) -> dict[str, object]:
    """Compile the kernels that any request to a recommender can need. Returns its details."""
    history = model.items_.head(_WARMING_HISTORY).to_list()
    model.top_items(model.users_[0], schemas.MAX_K)
    model.top_items(history=history)
    model.top_items(history=history, barred=history)
    problem = fitted_state(model).fitted.problem
    groups = problem.user_groups
    large = [] if groups is None else list(compress(groups.names, groups.sizes >= FEWEST_TO_SHOW))
    return {
        "settings": asdict(problem.settings),
        "users": len(model.users_),
        "items": len(model.items_),
        "user_groups": large,
        "target": model.target_ and model.target_.to_dict(),
        "satisfied": model.satisfied_,
    }


def _add_score(
    app: FastAPI, model: "FairRanker | FairRegressor", traffic: UncountedTraffic
) -> Served:
    fitted = fitted_state(model)
    features = [feature.name for feature in fitted.features]
    schema = CandidateSchema(
        fitted.target.roles,
        dict.fromkeys(features, schemas.Cell),
        {},
        comma_columns=fitted.comma_columns,
    )
    body: Any = schema.body

    @app.post("/score")
    def score(request: body) -> schemas.Scores:
        """Score one list of candidates, and rank it. Use null for a missing feature."""
        scores = scores_of(schema.derived(request).candidates)
        traffic.has_answered = True
        return scores

    def scores_of(rows: Sequence[schemas.Candidate]) -> schemas.Scores:
        # One request may well lack a feature, so it is not checked as a table is.
        frame = _frame(rows, features)
        one_list = np.zeros(frame.height, np.int32)
        scores = fitted.predict(frame.get_columns(), one_list, model.n_jobs, are_new=False)
        return schemas.Scores(scores=scores.tolist(), order=fitted.order(scores).tolist())

    scores_of([dict.fromkeys(features)])
    parameters = fitted.parameters.items()
    details: dict[str, object] = {
        "settings": {name: value for name, value in parameters if name != "n_jobs"},
        "columns": features,
        "gaps": model.gaps_,
        "gap_bounds": model.gap_bounds_,
        "impact_bound": model.impact_bound_,
        "verdict": fitted_state(model).verdict,
        "satisfied": model.satisfied_,
    }
    names = [*features, *schema.sources]
    checks = partial(traffic.checks, fitted.checks)
    return Served(model.kind, details | schema.details, names, checks)


def _add_rerank(app: FastAPI, model: Reranker, traffic: UncountedTraffic) -> Served:
    fitted = fitted_state(model)
    keys = CandidateKeys.of(fitted.roles, fitted.offsets.target, by_rank=fitted.by_rank)
    schema = keys.schema(fitted.comma_columns)
    body: Any = schema.body

    @app.post("/rerank")
    def rerank(request: body) -> schemas.Order:
        """Apply the offsets to one list. Query and item ids settle ties."""
        order, lists = order_of(schema.derived(request))
        traffic.has_answered = True
        traffic.note_groups(fitted, lists)
        return order

    def order_of(request: Any) -> tuple[schemas.Order, Candidates]:
        columns = keys.columns(request.candidates)
        reader = fitted.reader(keys.of_list.roles_for(columns, fitted.roles))
        reader.fitted_commas = ()  # The schema has checked those, as they were sent.
        table = reader.read(keys.of_list.frame(columns), ORDER)
        lists = fitted.new_lists(table)
        chosen, _ = fitted.offsets.apply(lists, request.k)
        return schemas.Order(order=table.rows[chosen].tolist()), lists

    order_of(schema.finished(candidates=[keys.example()]))
    details: dict[str, object] = {
        "target": fitted.offsets.target.to_dict(),
        "columns": list(keys.required),
        "lower_is_better": bool(fitted.roles.lower_is_better),
        "offsets": public_offsets(fitted),
        "held_out": [public_check(check).model_dump() for check in fitted.held_out],
        "satisfied": model.satisfied_,
    }
    names = [*keys.names, *schema.sources]
    add_stray_routes(app, traffic)
    traffic.take_fit(fitted)
    checks = partial(traffic.checks, fitted.checks)
    return Served("reranker", details | schema.details, names, checks)


def _frame(rows: Sequence[schemas.Candidate], names: Sequence[str]) -> pl.DataFrame:
    """The candidates as a table of these columns, with null for a key that one lacks."""
    return pl.DataFrame(
        [to_series([row.get(name) for row in rows], name) for name in dict.fromkeys(names)]
    )
