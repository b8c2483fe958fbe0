"""Forgetting the items and providers that have left or faded, which bounds a stream's memory.

Before the first list of each round, a *sweep* resets some of them to what a new name starts with.
It goes by the lists alone, and so not by how they were cut into calls. Their codes stay valid for
the rest of the call, and `compaction` frees them afterwards.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evenrank.kernels.live.stock import NEVER_SHOWN, PEAK
from evenrank.kernels.live.totals import LISTS, UNSEEN
from evenrank.models.live.lookalikes import Lookalikes
from evenrank.models.live.market.ages import FORGOTTEN, MODEL, TABLE, UNDATED, UPDATE
from evenrank.models.live.market.dues import standing
from evenrank.models.live.replicas.journal import BY_PROVIDER

if TYPE_CHECKING:
    from evenrank.models.live.state import LiveState

# A round has so many lists, or so many windows if that is more.
LISTS_A_ROUND, WINDOWS_A_ROUND = 10_000, 5
# So many of those that could go are kept all the same, the latest first.
SPARE_ITEMS, SPARE_PROVIDERS = 50_000, 10_000
# Forgetting takes time in proportion to all that is held, so it waits for one in so many.
_BATCH = 8
# Under a window, a million providers with fewer slots than this have less than a trace together.
_NO_SLOTS = 1e-7
_NO_CODES = np.zeros(0, np.int64)


class Swept(NamedTuple):
    """The codes of the items that only left their providers, and of all that was forgotten."""

    faded: np.ndarray = _NO_CODES
    items: np.ndarray = _NO_CODES
    providers: np.ndarray = _NO_CODES


def round_of_next(state: "LiveState") -> tuple[int, int]:
    """The round of the next list, and how many lists that round has left."""
    length = max(LISTS_A_ROUND, WINDOWS_A_ROUND * (state.settings.window or 0))
    rounds, lists = divmod(int(sum(state.totals.cells[:, LISTS].tolist())), length)
    return rounds + 1, length - lists


def sweep(state: "LiveState", now: int) -> Swept:
    """Begin the round `now`, and forget what has been no candidate in the whole of the last."""
    ages = state.catalogue.ages
    for seen in ages.seen.values():
        # A replica that was cut off has missed what the others saw meanwhile.
        seen[seen > UNDATED] += now - 1 - ages.round
    ages.round = now
    if state.keeps_ids:
        return Swept()
    state.settle_dues()
    ages.relied_on = frozenset(
        cell
        for cell, is_stated in _stated_by_rows(state).items()
        if (is_stated & ages.omitted[cell][: len(is_stated)]).any()
    )
    for marks in ages.omitted.values():
        marks[:] = False
    seen = _dated(state, "item", holds_something(state))
    is_idle = (seen > UNDATED) & (seen < now - 1) & (ages.sources[: len(seen)] & TABLE == 0)
    faded = items = _NO_CODES
    if is_idle.any():
        has_left, is_spare, can_fade = _standing_of_items(state)
        is_free = ~_is_counted_by_fit(state, seen)
        faded = np.flatnonzero(is_idle & can_fade & is_free)
        is_old = _is_beyond(state, "item", has_left) | _is_beyond(state, "item", is_spare)
        items = _in_a_batch(is_idle & is_old & is_free, seen)
        state.catalogue.drop_owners(faded)
        items = _forget_items(state, items)
    seen = _dated(state, "provider", state.catalogue.provider_sizes[: len(state.providers)] >= 0)
    is_old = _is_beyond(state, "provider", _have_gone(state)) & (seen < now - 1)
    return Swept(faded, items, _forget_providers(state, _in_a_batch(is_old, seen)))


def follow(state: "LiveState", named: Mapping[str, np.ndarray], faded: np.ndarray) -> Swept:
    """Do as another replica's sweep did to these codes, by axis, as far as it is safe here too."""
    if state.keeps_ids:
        return Swept()
    has_left, is_spare, can_fade = _standing_of_items(state)
    faded, items, providers = faded[can_fade[faded]], named["item"], named["provider"]
    state.catalogue.drop_owners(faded)
    items = _forget_items(state, items[(has_left | is_spare)[items]])
    return Swept(faded, items, _forget_providers(state, providers[_have_gone(state)[providers]]))


def holds_something(state: "LiveState") -> np.ndarray:
    """bool[items], whether anything is known of each but its id."""
    catalogue, held = state.catalogue, slice(len(state.items))
    is_known: np.ndarray = (catalogue.owners[held] != UNSEEN) | (catalogue.ages.sources[held] > 0)
    if state.params.has_capacity:
        capacities = catalogue.capacities
        is_known |= (capacities.limits[held] != capacities.usual) | (capacities.shown(held) > 0)
        is_known |= capacities.ledger[held, PEAK] != NEVER_SHOWN
        is_known |= (capacities.stocks["number"][held] > 0) | (capacities.stocks["turns"][held] > 0)
    return is_known


def _dated(state: "LiveState", axis: str, is_known: np.ndarray) -> np.ndarray:
    """The round of each name. One that came otherwise than as a candidate counts as just seen."""
    catalogue = state.catalogue
    seen = catalogue.ages.seen[axis][: len(is_known)]
    is_new = is_known & (seen <= UNDATED)
    if axis == "provider":
        is_new |= catalogue.provider_sizes[: len(seen)] > 0
    if state.journal:  # A store's key may bring a name alone, and no table is half answered.
        is_new |= seen == UNDATED
    seen[is_new] = np.maximum(seen[is_new], catalogue.ages.round - 1)
    return seen


def _standing_of_items(state: "LiveState") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Three bool[items]: those that have left, others on which nothing depends, and may fade."""
    catalogue, params, held = state.catalogue, state.params, slice(len(state.items))
    ages, sources = catalogue.ages, catalogue.ages.sources[held]
    is_unlisted, has_left = sources & (TABLE | UPDATE) == 0, catalogue.offer.is_removed[held].copy()
    is_owned, has_stated = catalogue.owners[held] != UNSEEN, _stated_by_rows(state)
    is_restated = is_unlisted & ~(("provider" in ages.relied_on) & has_stated["provider"])
    can_fade = is_restated & is_owned & ~catalogue.offer.is_off[held]
    can_fade &= bool(params.floor and params.fading)
    is_spare = is_restated & (can_fade | ~is_owned | (not params.floor))
    may_go = sources & (TABLE | MODEL) == 0
    if params.has_capacity:
        capacities = catalogue.capacities
        is_restated &= ~(("capacity" in ages.relied_on) & has_stated["capacity"])
        has_left |= is_restated & (capacities.limits[held] == 0)
        is_spare &= is_restated & (capacities.shown(held) == 0)
        may_go &= ~_is_evidence(state)
    return has_left & may_go, is_spare & ~has_left & may_go, can_fade


def _stated_by_rows(state: "LiveState") -> dict[str, np.ndarray]:
    """By "provider" and "capacity", bool[items] for those that have one from rows alone."""
    catalogue, held = state.catalogue, slice(len(state.items))
    is_unlisted = catalogue.ages.sources[held] & (TABLE | UPDATE) == 0
    return {
        "provider": is_unlisted & (catalogue.owners[held] >= 0),
        "capacity": is_unlisted & (catalogue.limits[held] != catalogue.capacities.usual),
    }


def _is_evidence(state: "LiveState") -> np.ndarray:
    """bool[items], those that fail `capacity_used`, or put it in doubt."""
    catalogue = state.catalogue
    peaks = catalogue.capacities.ledger[: len(state.items), PEAK]
    is_evidence: np.ndarray = peaks > 1
    if catalogue.has_shown_unlisted or catalogue.fit_had_limits:
        is_evidence |= peaks == 0  # Shown with no limit.
    return is_evidence


def _used_lookalikes(alike: Lookalikes, is_used: np.ndarray) -> np.ndarray:
    """The codes of the ids that were chosen, as was a look-alike. They can put a check in doubt."""
    is_among = is_used[alike.codes]
    kinds = alike.kinds[is_among]
    codes: np.ndarray = alike.codes[is_among][np.bincount(kinds)[kinds] > 1]
    return codes


def _is_counted_by_fit(state: "LiveState", seen: np.ndarray) -> np.ndarray:
    """bool[items], each provider's latest items, as many as a fit counted for it.

    They stand for the fit's, which a restart or a reload would else put on offer again.
    """
    is_counted, sizes = np.zeros(len(seen), bool), state.catalogue.ages.fitted_sizes
    if sizes.any():
        items, providers = state.catalogue.pairs()
        is_pair = (items >= 0) & (providers >= 0)
        items, providers = items[is_pair], providers[is_pair].astype(np.int64)
        places = (providers << 32) - seen[items]
        ordered = np.sort(places)
        later = ordered.searchsorted(places) - ordered.searchsorted((providers << 32) - 2**31)
        is_counted[items[later < sizes[providers]]] = True
    return is_counted


def _is_beyond(state: "LiveState", axis: str, is_among: np.ndarray) -> np.ndarray:
    """Marks those of a set that were last seen earlier than the spare ones of it."""
    seen = state.catalogue.ages.seen[axis][: len(is_among)]
    spare = SPARE_ITEMS if axis == "item" else SPARE_PROVIDERS
    is_among = is_among & (seen > UNDATED)
    if len(rounds := seen[is_among]) <= spare:
        return np.zeros(len(seen), bool)
    oldest = np.partition(rounds, -spare)[-spare]
    is_beyond: np.ndarray = is_among & (seen < oldest)
    if state.journal:  # A start gives one round to all that a store has, so its stamps decide.
        tied = np.flatnonzero(is_among & (seen == oldest))
        order = np.argsort(_stamps(state, axis, tied), kind="stable")
        is_beyond[tied[order[: np.count_nonzero(rounds >= oldest) - spare]]] = True
    return is_beyond


def _stamps(state: "LiveState", axis: str, codes: np.ndarray) -> np.ndarray:
    """The time of the latest change to each of these names, or 0."""
    catalogue, keys = state.catalogue, state.items.keys
    if axis == "provider":
        return catalogue.dues.stamps.take(codes)
    stamps = catalogue.capacities.statements["stamp"].take(codes)
    removed = np.flatnonzero(catalogue.offer.is_removed[codes])
    stamps[removed] = [catalogue.updates.removed_at(keys[at]) for at in codes[removed].tolist()]
    return stamps


def _in_a_batch(is_chosen: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The chosen codes, or none while they are too few to be worth it."""
    codes = np.flatnonzero(is_chosen)
    return codes if _BATCH * len(codes) >= np.count_nonzero(seen > UNDATED) else _NO_CODES


def _forget_items(state: "LiveState", items: np.ndarray) -> np.ndarray:
    """Reset these items, but for any that a lease or the check still needs. Returns the others."""
    catalogue, keys = state.catalogue, state.items.keys
    ages, capacities = catalogue.ages, catalogue.capacities
    if state.gate and len(items):
        has_left = catalogue.offer.is_removed[items] | (capacities.limits[items] == 0)
        items = items[has_left | ~state.gate.is_leased(items)]
    peaks = capacities.ledger[: len(keys), PEAK]
    if state.params.has_capacity and len(items):
        alike = _used_lookalikes(state.items.known().lookalikes(), peaks >= 0)
        items = items[~np.isin(items, alike)]
    if not len(items):
        return items
    if peaks[items].max() > np.delete(peaks, items).max(initial=NEVER_SHOWN):
        fullest = items[peaks[items] == peaks[items].max()].tolist()
        items = items[items != min(fullest, key=keys.__getitem__)]
    catalogue.drop_owners(items)
    catalogue.offer.set_removed(items, np.zeros(len(items), bool))
    catalogue.in_table[items[items < len(catalogue.in_table)]] = False
    capacities.reset(items)
    catalogue.refresh_offer(items)
    forgotten = tuple(map(keys.__getitem__, items.tolist()))
    if ages.sources[items].any():
        catalogue.updates = catalogue.updates.without(set(forgotten))
    ages.seen["item"][items], ages.sources[items] = FORGOTTEN, 0
    ages.forgotten, ages.is_loose = ages.forgotten + forgotten, True
    if state.gate:
        state.gate.forget(forgotten)
    return items


def _have_gone(state: "LiveState") -> np.ndarray:
    """bool[providers], those that have no item, and whose totals a sum can stand in for."""
    catalogue, params, held = state.catalogue, state.params, slice(len(state.providers))
    have_gone: np.ndarray = catalogue.provider_sizes[held] <= 0
    if not have_gone.any():
        return have_gone
    state.settle_dues()
    have_gone &= (catalogue.ages.fitted_sizes[held] == 0) & (catalogue.dues.rates[held] == 0)
    have_gone[catalogue.listed_owners[catalogue.listed_owners >= 0]] = False
    snapshot = state.snapshot(copies_items=False)
    slots = snapshot.recent("providers")[0, 0]
    if params.fading:
        have_gone &= slots < _NO_SLOTS
    if params.floor:
        _, fair, has_left, faded = standing(snapshot.recent, catalogue.dues, params)
        have_gone &= faded[0] < _NO_SLOTS
        have_gone &= ~fair.any(axis=0) | (has_left & (not params.fading))
    if params.cap:
        alike = state.providers.known().lookalikes()
        have_gone[_used_lookalikes(alike, slots > 0)] = have_gone[alike.placeholders] = False
    return have_gone


def _forget_providers(state: "LiveState", providers: np.ndarray) -> np.ndarray:
    """Reset these providers, and add their totals to `Ages.departed`. Returns them."""
    if not len(providers):
        return providers
    catalogue, params, ages = state.catalogue, state.params, state.catalogue.ages
    if not params.fading:
        snapshot = state.snapshot(copies_items=False)
        slots = snapshot.recent("providers")[:, 0, providers]
        fair = np.zeros(slots.shape)
        if params.floor:
            fair = standing(snapshot.recent, catalogue.dues, params).fair[:, providers]
        is_short = slots < params.floor * fair * (1 - 1e-13)
        ages.add_departed(snapshot.names["segment"], np.stack([slots, fair, is_short]).sum(2).T)
    for name in BY_PROVIDER:
        state.totals.table(name)[..., providers] = 0
    catalogue.n_providers -= int(np.count_nonzero(catalogue.provider_sizes[providers] == 0))
    catalogue.provider_sizes[providers], catalogue.offer.lacks_ids[providers] = -1, False
    ages.seen["provider"][providers], ages.is_loose = FORGOTTEN, True
    return providers
