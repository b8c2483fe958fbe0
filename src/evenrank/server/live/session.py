"""One run of a live server, whose totals outlast each model that it is given."""

from typing import Any

from fastapi import FastAPI

from evenrank.errors import InputError
from evenrank.models.base import fitted_state
from evenrank.models.live.state import LiveState
from evenrank.server import schemas
from evenrank.server.live.ledger import SharedTotals
from evenrank.server.live.recommend import LiveRecommender, add_recommend
from evenrank.server.live.rerank import add_rerank, order_of
from evenrank.server.live.running import RunningFigures
from evenrank.server.live.states import new_state, take_in
from evenrank.server.metrics import Metrics
from evenrank.server.routes import ListColumns, Served, warm_recommender


class LiveSession:
    """`place` is where the totals are stored, if anywhere."""

    def __init__(
        self,
        model: Any,
        settle: int | None,
        window: int | None,
        place: str | None,
        metrics: Metrics,
    ) -> None:
        self._timing = settle, window
        self.ledger = SharedTotals(new_state(model, *self._timing), place)
        self._figures = RunningFigures(self.ledger)
        metrics.registry.register(self._figures)

    def add_route(self, app: FastAPI, model: Any) -> Served:
        """The model is tried on totals of its own first, so that a bad one changes nothing."""
        trial, state = new_state(model, *self._timing), self.ledger.state
        settings = trial.settings
        if settings.fingerprint != state.settings.fingerprint:
            raise InputError(
                "the running totals are of another target, or of other columns or another window"
            )
        if model.kind == "recommender":
            served = _warm_recommender(model, trial)
            self._move_to(model, trial)
            add_recommend(app, self.ledger, model)
        else:
            keys = _columns(model, trial)
            order_of(trial, keys, [keys.example()], None)
            details = {"target": settings.target.to_dict(), "columns": list(keys.required)}
            served = Served("reranker", details, keys.names, self._figures.checks)
            self._move_to(model, trial)
            add_rerank(app, self.ledger, keys)
        # Whether the fit met the target says nothing of these lists.
        live = {"satisfied": None, "live": {"settle": settings.settle, "window": settings.window}}
        return served._replace(details=served.details | live, checks=self._figures.checks)

    def _move_to(self, model: Any, trial: LiveState) -> None:
        state = self.ledger.state
        with state.lock:
            take_in(state, model)
            state.settings, state.law = trial.settings, trial.law


def _warm_recommender(model: Any, state: LiveState) -> Served:
    live = LiveRecommender(model, state)
    asked: list[dict[str, Any]] = [{"user": str(model.users_[0])}, {"history": []}]
    for request in map(schemas.RecommendRequest.model_validate, asked):
        live.answer(live.pool(request))
    return warm_recommender(model)


def _columns(model: Any, state: LiveState) -> ListColumns:
    roles, target = state.settings.roles, state.settings.target
    is_fitted = model.kind == "reranker"
    by_rank = fitted_state(model).by_rank if is_fitted else bool(roles.rank and not roles.score)
    return ListColumns.of(roles, target, by_rank=by_rank)
