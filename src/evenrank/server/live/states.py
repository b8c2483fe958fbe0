"""From a saved model to a live state, with the groups and the catalogue that the model knows."""

from dataclasses import replace
from typing import Any

import numpy as np

from evenrank.data.catalogue import Catalogue
from evenrank.data.groups import translate
from evenrank.data.ids import as_text
from evenrank.data.marketplace import Marketplace
from evenrank.data.roles import Roles
from evenrank.errors import InputError
from evenrank.kernels.live.totals import NO_OWNER
from evenrank.models.base import fitted_state
from evenrank.models.live.catalogue import RunningCatalogue
from evenrank.models.live.settings import LiveSettings
from evenrank.models.live.snapshot import KIND
from evenrank.models.live.state import LiveState
from evenrank.models.reranker.offsets import Offsets


def new_state(model: Any, settle: int | None, window: int | None) -> LiveState:
    """With no totals, unless the model is a live one that has some."""
    if model.kind == KIND:
        snapshot = fitted_state(model).snapshot()
        settings = snapshot.settings
        if window not in (None, settings.window):
            raise InputError("a saved live re-ranker's totals go with its own --window")
        settle = settings.settle if settle is None else settle
        settings = LiveSettings.of(
            settings.target, settings.roles, settle, settings.window, settings.seed
        )
        return LiveState.resumed(replace(snapshot, settings=settings))
    offsets = _offsets(model)
    is_reranker = model.kind == "reranker"
    roles = fitted_state(model).roles if is_reranker else _roles(model)
    state = LiveState(LiveSettings.of(offsets.target, roles, settle, window, offsets.seed))
    take_in(state, model)
    return state


def take_in(state: LiveState, model: Any) -> None:
    """Learn what a model of the state's target knows. The totals stay."""
    with state.lock:
        if model.kind == KIND:
            return _take_in_saved(state, fitted_state(model))
        offsets = _offsets(model)
        state.take_in_fit(offsets, state.settings.roles)
        if model.kind == "recommender":
            _take_in_market(state, fitted_state(model).correction.market)
        elif offsets.target.provider_floor is not None:
            _take_in_providers(state, offsets.catalogue)


def _offsets(model: Any) -> Offsets:
    fitted = fitted_state(model)
    if model.kind == "reranker":
        return fitted.offsets
    if model.kind == "recommender" and fitted.correction is not None:
        return fitted.correction.offsets
    found = "recommender without one" if model.kind == "recommender" else model.kind
    raise InputError(f"--live needs a re-ranker or a recommender with a target, not a {found}")


def _roles(recommender: Any) -> Roles:
    market: Marketplace = fitted_state(recommender).correction.market
    sides = {"group": market.item_groups, "user_group": market.user_groups, "by": market.segments}
    named: Any = {role: own.attribute for role, own in sides.items() if own is not None}
    return Roles(category="category", provider="provider", **named)


def _start_anew(state: LiveState, listed: Catalogue) -> None:
    """Replace the catalogue, but keep the capacities and what is yet to be shared."""
    before, catalogue = state.catalogue, RunningCatalogue(state.settings.target.capacity)
    catalogue.capacities, catalogue.news = before.capacities, before.news
    catalogue.lacks_limits = before.lacks_limits
    catalogue.make_room(len(before.owners), len(before.provider_sizes))
    state.catalogue = catalogue
    state.start_from(listed)


def _take_in_providers(state: LiveState, listed: Catalogue) -> None:
    before = state.catalogue
    _start_anew(state, replace(listed, capacities=None))
    # The model has only sizes, so every pair that is known came from a request.
    for pair in before.pairs():
        state.catalogue.add(*pair)


def _take_in_market(state: LiveState, market: Marketplace) -> None:
    if (listed := market.catalogue) is None:
        return
    if state.settings.target.provider_floor is None:  # Only a floor has the file keep their sizes.
        listed = replace(listed, provider_sizes=np.ones(len(listed.provider_ids), np.int64))
    _start_anew(state, replace(listed, is_listed=True))  # No request brings another item.
    if state.settings.roles.provider and market.providers is not None:
        items = state.encode("item", as_text(market.items).to_pylist()).codes
        providers = state.encode("provider", as_text(listed.provider_ids).to_pylist()).codes
        owners = translate(market.providers, providers)
        state.catalogue.owners[items] = np.where(owners < 0, NO_OWNER, owners)


def _take_in_saved(state: LiveState, saved: LiveState) -> None:
    codes = {axis: state.encode(axis, own.names).codes for axis, own in saved.names.items()}
    items, known, own = codes["item"], saved.catalogue, state.catalogue
    own.take_owners(known, items, codes["provider"])
    limits = known.limits[: len(items)]
    is_limited = np.isfinite(limits)
    own.capacities.take_listed(items[is_limited], limits[is_limited], is_latest=False)
    own.lacks_limits |= known.lacks_limits
