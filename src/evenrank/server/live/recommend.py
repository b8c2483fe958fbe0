"""A live `/recommend`: running totals, and not the fitted offsets, choose from a user's pool."""

from typing import Any, NamedTuple

import numpy as np
from fastapi import FastAPI, Response
from fastapi.concurrency import run_in_threadpool

from evenrank.data.groups import UNKNOWN, Groups, translate
from evenrank.data.ids import as_text
from evenrank.models.base import fitted_state
from evenrank.models.live.state import Coded, LiveState
from evenrank.models.slim import BalancedSLIM
from evenrank.models.slim.candidate_pool import CandidatePool
from evenrank.models.slim.top_k import UNKNOWN_USER
from evenrank.server import schemas
from evenrank.server.live.ledger import SharedTotals
from evenrank.server.live.retries import Ticket


class UserPool(NamedTuple):
    """What one list is chosen from, and the names of its user's group and segment."""

    offers: CandidatePool
    k: int
    user_group: str | None
    segment: str | None
    fallback: bool


class LiveRecommender:
    """Finding a `pool` takes the time and changes nothing. Its `answer` moves the totals."""

    def __init__(self, model: BalancedSLIM, state: LiveState) -> None:
        self._state, self._fitted = state, fitted_state(model)
        market, roles = self._fitted.recommender.market, state.settings.roles
        self._ids = market.items.to_list()
        self._by_item: dict[str, Coded] = {}
        if roles.group and (groups := market.item_groups):
            coder, codes = state.encode("group", groups.names)
            self._by_item["group"] = Coded(coder, translate(groups.codes, codes))
        if roles.category and (categories := market.categories):
            names = np.array(categories.names, object)
            kinds = state.encode("category", [tuple(names[row]) for row in categories.membership])
            self._by_item["category"] = kinds.take(categories.codes)
        if roles.provider or state.settings.target.capacity:
            self._by_item["item"] = state.encode("item", as_text(market.items).to_pylist())

    def pool(self, request: schemas.RecommendRequest) -> UserPool:
        ids, correction = self._fitted.ids, self._fitted.correction
        assert correction is not None
        k, strict = request.k or correction.offsets.target.k, request.unknown == "error"
        lister = self._fitted.recommender
        lister = lister.restricted(ids.item_codes(request.allowed), ids.item_codes(request.barred))
        if self._state.settings.target.capacity:
            # Or a pool would fill up with items that can no longer be shown.
            lister = lister.restricted(None, self._full_items())
        lister, row = ids.resolve(lister, request.user, request.history, request.group, strict)
        offers, market = lister.pool_of(row, k), lister.market
        names = _name(market.user_groups, row), _name(market.segments, row)
        return UserPool(offers, k, *names, row == UNKNOWN_USER)

    def answer(self, pool: UserPool) -> str:
        offers, chosen = pool.offers, np.zeros(0, np.int64)
        if len(offers.items):
            known: Any = {role: own.take(offers.items) for role, own in self._by_item.items()}
            chosen = self._state.answer(
                offers.effective_scores,
                k=pool.k,
                user_group=pool.user_group,
                segment=pool.segment,
                **known,
            )
        return schemas.Recommendations(
            items=[self._ids[code] for code in offers.items[chosen].tolist()],
            scores=offers.scores[chosen].tolist(),
            fallback=pool.fallback,
        ).model_dump_json()

    def _full_items(self) -> np.ndarray:
        state, items = self._state, self._by_item["item"].codes
        with state.lock:
            shown = state.totals.table("items").sum(axis=0)[0, 0]
            return np.flatnonzero(shown[items] >= state.catalogue.limits[items])


def add_recommend(app: FastAPI, ledger: SharedTotals, model: BalancedSLIM) -> None:
    live = LiveRecommender(model, ledger.state)

    @app.post("/recommend", response_model=schemas.Recommendations)
    async def recommend(request: schemas.RecommendRequest) -> Response:
        """Choose among the best unseen items by the running totals, which it then moves."""
        is_quick = request.history is None
        pool = live.pool(request) if is_quick else await run_in_threadpool(live.pool, request)
        answer = ledger.once(Ticket.of(request), lambda: live.answer(pool))
        return Response(answer, media_type="application/json")


def _name(groups: Groups | None, row: int) -> str | None:
    if groups is None or row == UNKNOWN_USER or groups.codes[row] == UNKNOWN:
        return None
    return groups.names[groups.codes[row]]
