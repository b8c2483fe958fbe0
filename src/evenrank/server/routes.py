"""The POST route of each kind of model, when it is served with fitted offsets.

Each route is called once as it is added, so that its kernels are compiled before any request.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool

from evenrank.data.candidate_table import TableReader
from evenrank.data.candidates import Candidates
from evenrank.data.frames import to_series
from evenrank.data.roles import ORDER, Roles
from evenrank.data.scores import mask_score
from evenrank.data.sql.record import EXPRESSIONS
from evenrank.errors import public_error
from evenrank.fairness.target import Target
from evenrank.models.base import FittedState, Model, fitted_state
from evenrank.models.reranker import Reranker
from evenrank.models.slim import BalancedSLIM
from evenrank.server import schemas
from evenrank.server.derived import CandidateSchema
from evenrank.server.figures import FEWEST_TO_SHOW, public_check, public_offsets
from evenrank.server.strays import add_stray_routes
from evenrank.server.uncounted import UncountedTraffic

if TYPE_CHECKING:
    from evenrank.models.ranker import FairRanker, FairRegressor

SEVERAL_LISTS = "a request holds one list, but these candidates are of several queries"
_WARMING_HISTORY = 20
_NO_LIMIT = 2**53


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


class CandidateKeys(NamedTuple):
    """The keys of a candidate in /rerank.

    Attributes:
        order: The key of its score, or `by_rank` of its rank.
        by_rank: Whether `order` is a rank.
        query: The key of its list's id.
        item: The key of its item's id.
        required: The type of each key that it must have.
        optional: The type of each key that it may have.
        mask: `by_rank`, the key of its score, of which only the infinity that masks counts.
        lower_is_better: Whether the lowest scores are best, so that plus infinity masks.
    """

    order: str
    by_rank: bool
    query: str
    item: str
    required: dict[str, object]
    optional: dict[str, object]
    mask: str | None
    lower_is_better: bool

    @classmethod
    def of(cls, roles: Roles, target: Target, *, by_rank: bool) -> "CandidateKeys":
        """The keys for a re-ranker of this target, on these columns."""
        order = (roles.rank or "rank") if by_rank else (roles.score or "score")
        query, item = roles.impression or roles.query or roles.user or "query", roles.item or "item"
        required: dict[str, object] = dict.fromkeys(roles.attributes, schemas.Cell)
        if roles.capacity is not None:
            required[roles.capacity] = schemas.Capacity
        if target.needs("item"):
            required[item] = schemas.Id
        score = schemas.LowScore if roles.lower_is_better else schemas.Score
        required[order] = schemas.Rank if by_rank else score
        optional: dict[str, object] = dict.fromkeys([query, item], schemas.Id | None)
        mask = (roles.score or "score") if by_rank else None
        if mask:
            optional[mask] = object  # Only one of its values is read, so no other is refused.
        return cls(
            order, by_rank, query, item, required, optional, mask, bool(roles.lower_is_better)
        )

    def with_optional(self, name: str, id_keys: Sequence[str]) -> "CandidateKeys":
        """With the key `name` optional, since it can be looked up by one of the `id_keys`."""
        required = dict(self.required)
        optional: dict[str, object] = dict.fromkeys(id_keys, schemas.Id | None)
        optional |= self.optional | {name: required.pop(name)}
        return self._replace(required=required, optional=optional)

    @property
    def names(self) -> list[str]:
        """All the keys."""
        return list(self.required | self.optional)

    def masked(self, rows: Sequence[schemas.Candidate]) -> list[bool]:
        """Whether each of these ranked candidates has the score that masks it."""
        mask = mask_score(self.lower_is_better)
        return [row.get(self.mask or "") == mask for row in rows]

    def schema(self, roles: Roles, comma_columns: Sequence[str]) -> CandidateSchema:
        """That of a request with such candidates, under the derivations of `roles`."""
        return CandidateSchema(
            roles, self.required, self.optional, schemas.ListRequest, comma_columns=comma_columns
        )

    def example(self) -> schemas.Candidate:
        """A candidate to compile the kernels with."""
        return dict.fromkeys(self.required, 1) | {self.item: "any"}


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
    schema = keys.schema(fitted.roles, fitted.comma_columns)
    body: Any = schema.body
    # A request has the fit's attributes, and only the one column that gave the fit its order.
    roles = fitted.roles.without("query", "impression", "user", "item", *ORDER, *EXPRESSIONS)
    roles = roles.overridden({"rank" if fitted.by_rank else "score": keys.order})
    if fitted.by_rank:  # Its scores only mask, and are passed on as 0 or minus infinity.
        roles = roles.without("lower_is_better")

    @app.post("/rerank")
    def rerank(request: body) -> schemas.Order:
        """Apply the offsets to one list. Query and item ids settle ties."""
        order, lists = order_of(schema.derived(request))
        traffic.has_answered = True
        traffic.note_groups(fitted, lists)
        return order

    def order_of(request: Any) -> tuple[schemas.Order, Candidates]:
        frame = _frame(request.candidates, [name for name in keys.names if name != keys.mask])
        if keys.mask and any(masked := keys.masked(request.candidates)):
            frame = frame.with_columns(
                pl.Series("score", [-math.inf if each else 0.0 for each in masked])
            )
        if roles.capacity is not None:
            # A table with no capacity at all is a mistake, but one such list is not.
            limits = frame[roles.capacity].cast(pl.Float64).fill_null(_NO_LIMIT)
            frame = frame.with_columns(limits)
        ids = {"query": keys.query, "item": keys.item}
        absent = {key for key in ids.values() if frame[key].null_count() == frame.height}
        sent = roles.overridden({role: key for role, key in ids.items() if key not in absent})
        table = TableReader(sent).read(frame.drop(absent - keys.required.keys()), ORDER)
        if table.candidates.n_queries > 1:
            raise public_error(SEVERAL_LISTS)
        lists = fitted.new_lists(table)
        chosen, _ = fitted.offsets.apply(lists, request.k)
        return schemas.Order(order=table.rows[chosen].tolist()), lists

    order_of(schema.finished(candidates=[keys.example()]))
    details: dict[str, object] = {
        "target": fitted.offsets.target.to_dict(),
        "columns": list(keys.required),
        "lower_is_better": keys.lower_is_better,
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
