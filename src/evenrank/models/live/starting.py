"""From a fitted or saved model to a live state.

`new_state` builds one. `take_in` teaches a running state the groups and the catalogue of a model
that has the same target, as when a server reloads or a recommender has been refitted.
"""

from dataclasses import replace

import numpy as np

from evenrank.data.catalogue import Catalogue, ItemPairs
from evenrank.data.groups import Groups, translate
from evenrank.data.ids import as_list_of_text
from evenrank.data.marketplace import Marketplace
from evenrank.data.roles import Roles
from evenrank.data.unknown_values import keeping
from evenrank.errors import InputError
from evenrank.fairness.constraints import ProviderFloor
from evenrank.fairness.target import Target
from evenrank.kernels.live.totals import MANY_OWNERS
from evenrank.models.base import FittedState, Model, fitted_state
from evenrank.models.live.market.ages import MODEL, TABLE
from evenrank.models.live.market.catalogue import RunningCatalogue
from evenrank.models.live.market.updates import keep_updates, take_fitted_items, take_sold_out
from evenrank.models.live.roster import Roster
from evenrank.models.live.settings import LiveSettings
from evenrank.models.live.state import LiveState
from evenrank.models.reranker.fitted import FittedReranker
from evenrank.models.reranker.solvers.unknown_room import tightest_ratio
from evenrank.models.slim.correction import Correction, item_ratios
from evenrank.models.slim.state import RecommenderState


def new_state(
    model: Model[FittedState],
    settle: int | None,
    window: int | None,
    capacity_every: int | str | None = None,
) -> LiveState:
    """A state for the model's target. It has no totals, unless it is a copy of a live model's."""
    source = _source(model)
    if isinstance(source, LiveState):
        return _copy_of(source, settle, window, capacity_every)
    roles = _market_roles(source.market) if isinstance(source, Correction) else source.roles
    offsets = source.offsets
    if capacity_every is not None and not roles.timezone:
        roles = roles.overridden({"timezone": offsets.target.roles.timezone})
    target = offsets.target.with_roles(roles)
    settings = LiveSettings.of(target, settle, window, offsets.seed, capacity_every)
    if isinstance(source, Correction):
        settings = replace(
            settings,
            source_columns=_source_columns(offsets.target),
            counts_eligible=bool(item_ratios(target)),
            aims=_aims(source),
        )
    else:
        settings = settings.reading_as(source)
    state = LiveState(settings.limited_as(offsets))
    state.keeps_ids = isinstance(source, Correction)
    take_in(state, model)
    return state


def take_in(state: LiveState, model: Model[FittedState]) -> None:
    """Learn the groups and the catalogue of a model of the state's target. The totals stay."""
    source = _source(model)
    with state.lock:
        # The model says afresh which groups are real, so one that it dropped can be forgotten.
        state.roster = Roster(forgotten=state.roster.forgotten)
        state.accept_groups("group", list(state.settings.target.shares), "target")
        if isinstance(source, LiveState):
            _take_in_live(state, source)
            keep_updates(state)
            return
        state.take_in_fit(source.offsets, state.settings.roles)
        if isinstance(source, Correction):
            _take_in_market(state, source.market)
            # No request brings a group, so any other is an earlier fit's, and no stray.
            state.roster = replace(state.roster, fitted_axes=frozenset())
        elif source.offsets.target.find(ProviderFloor):
            _take_in_providers(state, source.offsets.catalogue)
        keep_updates(state)


def _source(model: Model[FittedState]) -> LiveState | FittedReranker | Correction:
    """The part of a model that has its target. A model with none is refused."""
    fitted = fitted_state(model)
    if isinstance(fitted, LiveState | FittedReranker):
        return fitted
    if isinstance(fitted, RecommenderState) and fitted.correction is not None:
        return fitted.correction
    found = "recommender without one" if isinstance(fitted, RecommenderState) else model.kind
    raise InputError(f"--live needs a re-ranker or a recommender with a target, not a {found}")


def _copy_of(
    saved: LiveState, settle: int | None, window: int | None, capacity_every: int | str | None
) -> LiveState:
    """A copy, perhaps with another `settle`. Its totals go with their window and their periods."""
    before = saved.settings
    if window not in (None, before.window):
        raise InputError("a saved live re-ranker's totals go with its own --window")
    settle = before.settle if settle is None else settle
    every = before.capacity_every if capacity_every is None else capacity_every
    settings = LiveSettings.of(before.target, settle, before.window, before.seed, every)
    if settings.fingerprint != before.fingerprint:
        raise InputError("a saved live re-ranker's totals go with its own --capacity-every")
    settings = replace(
        settings,
        source_columns=before.source_columns,
        counts_eligible=before.counts_eligible,
        independent_rows=before.independent_rows,
        max_changed=before.max_changed,
    ).reading_as(before)
    with saved.lock:  # `resumed` copies the items, so the snapshot need not.
        return LiveState.resumed(replace(saved.snapshot(copies_items=False), settings=settings))


def _market_roles(market: Marketplace) -> Roles:
    """Names for a recommender's attributes, which are not read from any table here.

    The fingerprint hashes them, so the stand-ins "category" and "provider" cannot change.
    """

    def column(groups: Groups | None) -> list[str]:
        return [groups.attribute] if groups is not None and groups.attribute is not None else []

    sides = filter(None, [market.item_groups, market.user_groups])
    return Roles(
        unknown=keeping(name for groups in sides for name in (*groups.names, *groups.absent)),
        category="category",
        provider="provider",
        group=column(market.item_groups),
        user_group=column(market.user_groups),
        by=column(market.segments),
    )


def _aims(correction: Correction) -> dict[str, float]:
    """The ratios that a fit reached beyond its target, to make up for items of unknown group."""
    offsets, aims = correction.offsets, {}
    reached = {check.metric: check.value for check in correction.checks or () if not check.segment}
    for ratio in item_ratios(offsets.target):
        least, value = ratio.bounds[0].low, reached.get(ratio.metric, 0.0)
        if np.any(offsets.for_unknown.get(ratio.table, 0)) and value > least:
            aims[ratio.metric] = min(value, tightest_ratio(least))
    return aims


def _source_columns(target: Target) -> dict[str, str]:
    """The real columns behind the stand-ins. Attributes that were given as values have none."""
    named = {"category": target.roles.category, "provider": target.roles.provider}
    return {role: column for role, column in named.items() if column and target.needs(role)}


def _replace_catalogue(state: LiveState, listed: Catalogue) -> None:
    """Start again from a model's providers. Capacities, dues, updates and unshared pairs stay."""
    before, catalogue = state.catalogue, RunningCatalogue(state.settings.target.capacity)
    catalogue.capacities, catalogue.unshared_pairs = before.capacities, before.unshared_pairs
    catalogue.offer, catalogue.dues, catalogue.updates = before.offer, before.dues, before.updates
    catalogue.ages, catalogue.fit_had_limits = before.ages, before.fit_had_limits
    catalogue.has_shown_unlisted = before.has_shown_unlisted
    catalogue.make_room(len(before.owners), len(before.provider_sizes))
    state.catalogue = catalogue
    state.start_from(listed.with_sold_out_counted())


def _take_in_providers(state: LiveState, listed: Catalogue) -> None:
    """Take a fitted re-ranker's providers and items, in place of an earlier fit's, as at a start.

    The pairs that only requests have brought are kept.
    """
    before = state.catalogue
    items, providers = before.pairs()
    fitted = before.listed_owners[items]
    is_fitted = (items >= 0) & (before.ages.sources[items] & TABLE > 0)
    is_fitted &= (providers < 0) | (fitted == providers) | (fitted == MANY_OWNERS)
    _replace_catalogue(state, replace(listed, capacities=None))
    state.catalogue.ages.list_only(items[:0], TABLE)
    take_fitted_items(state, listed)
    state.catalogue.add_all(items[~is_fitted], providers[~is_fitted])


def _take_in_market(state: LiveState, market: Marketplace) -> None:
    """Take a recommender's catalogue. It is complete, since no request can bring another item."""
    if (listed := market.catalogue) is None:
        return
    if not state.settings.target.find(ProviderFloor):  # A file keeps the sizes only for a floor.
        sizes = np.ones(len(listed.provider_ids), np.int64)
        listed = replace(listed, provider_sizes=sizes, sold_out=ItemPairs())
    _replace_catalogue(state, replace(listed, is_listed=True))
    if state.settings.roles.provider and market.providers is not None:
        items = state.encode("item", as_list_of_text(market.items)).codes
        providers = state.encode("provider", as_list_of_text(listed.provider_ids)).codes
        state.catalogue.name_items(items, translate(market.providers, providers))
        take_sold_out(state, listed)


def _take_in_live(state: LiveState, other: LiveState) -> None:
    """Merge in another state's names, providers and capacities, but not its totals."""
    state.sides = other.sides
    codes = {axis: state.encode(axis, coder.known()).codes for axis, coder in other.names.items()}
    state.roster = replace(other.roster, forgotten=state.roster.forgotten)
    items, catalogue = codes["item"], state.catalogue
    catalogue.take_owners(other.catalogue, items, codes["provider"])
    ages = other.catalogue.ages
    catalogue.ages.list_only(items, MODEL)
    catalogue.ages.list_only(items[ages.sources[: len(items)] & TABLE > 0], TABLE)
    catalogue.ages.fitted_sizes[codes["provider"]] = ages.fitted_sizes[: len(codes["provider"])]
    limits = other.catalogue.limits[: len(items)]
    is_limited = np.isfinite(limits)
    catalogue.capacities.take_updates(other.catalogue.capacities, items)
    catalogue.capacities.take_listed(items[is_limited], limits[is_limited], is_latest=False)
    lacks_ids = other.catalogue.offer.lacks_ids[: len(codes["provider"])]
    catalogue.offer.lacks_ids[codes["provider"][lacks_ids]] = True
    updates = catalogue.updates
    updates.record(list(filter(updates.is_news, other.catalogue.updates.resumed().statements())))
    catalogue.fit_had_limits |= other.catalogue.fit_had_limits
    if (in_table := other.catalogue.in_table[: len(items)]).any():
        catalogue.in_table = np.bincount(items[: len(in_table)][in_table]) > 0
    catalogue.grouped_items = max(catalogue.grouped_items, other.catalogue.grouped_items)
