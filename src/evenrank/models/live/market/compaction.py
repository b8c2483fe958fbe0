"""Freeing the codes of what `expiry` has forgotten. It changes no list and no check.

The others keep their order. All is built anew and then put in place, so a snapshot that shares the
old arrays stays true, and an interruption changes nothing.
"""

from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

import numpy as np

from evenrank.kernels.live.totals import UNSEEN
from evenrank.models.live.id_names import IdNames
from evenrank.models.live.market.ages import FORGOTTEN, UNDATED
from evenrank.models.live.market.catalogue import RunningCatalogue
from evenrank.models.live.market.expiry import holds_something
from evenrank.models.live.market.update_log import REMOVED
from evenrank.models.live.replicas.journal import BY_PROVIDER
from evenrank.models.live.state import LiveState
from evenrank.models.live.totals import TABLES, Totals

# By axis and by the part of the catalogue that has them, the arrays that codes index.
_ARRAYS = {
    "item": {
        "": ("owners", "listed_owners", "in_table"),
        "capacities": ("listed", "limits", "statements", "stocks", "ledger"),
        "offer": ("is_removed", "is_off"),
        "ages": ("sources",),
    },
    "provider": {
        "": ("provider_sizes", "unnamed"),
        "offer": ("withheld", "lacks_ids"),
        "dues": ("rates", "counts", "stamps"),
        "ages": ("fitted_sizes",),
    },
}


class NewCodes(NamedTuple):
    """For each old code the new one, or -1. The last entry is for the code -1."""

    items: np.ndarray
    providers: np.ndarray


def compact_if_due(state: LiveState) -> None:
    """Call this between calls, when no code is in hand. A `Replica` does it for shared totals."""
    if state.catalogue.ages.is_loose and not state.journal:
        with state.lock:
            compact(state)


def compact(state: LiveState) -> NewCodes:
    """Drop the codes that are forgotten, and have not come back. The caller holds the lock."""
    old, extent = state.catalogue, state.extent
    is_kept = {
        "item": (old.ages.seen["item"][: extent.item] != FORGOTTEN) | holds_something(state),
        "provider": (old.ages.seen["provider"][: extent.provider] != FORGOTTEN)
        | (old.provider_sizes[: extent.provider] >= 0),
    }
    kept = {axis: np.flatnonzero(marks) for axis, marks in is_kept.items()}
    new = NewCodes(
        *(np.append(np.where(marks, marks.cumsum() - 1, -1), -1) for marks in is_kept.values())
    )
    catalogue = _with_rows(old, kept)
    _renumber(catalogue, new)
    totals = Totals()
    extent = extent._replace(item=len(kept["item"]), provider=len(kept["provider"]))
    totals.make_room(extent)
    totals.era[:] = state.totals.era
    for name in TABLES:
        table = state.totals.table(name, state.extent)
        totals.table(name, extent)[:] = (
            table[..., kept["provider"]] if name in BY_PROVIDER else table
        )
    items = _with_names(state.items, is_kept["item"])
    providers = _with_names(state.providers, is_kept["provider"])
    if state.sides.items:
        state.sides.items.forget(
            [item for item in old.ages.forgotten if (item, REMOVED) not in old.updates]
        )
    state.take_codes(items, providers, catalogue, totals)
    return new


def _with_rows(old: RunningCatalogue, kept: dict[str, np.ndarray]) -> RunningCatalogue:
    """A copy with only these rows of its arrays, by axis."""
    catalogue = old.copy()
    for axis, parts in _ARRAYS.items():
        for part, names in parts.items():
            holder = getattr(catalogue, part) if part else catalogue
            for name in names:
                array, rows = getattr(holder, name), kept[axis]
                rows = rows[: rows.searchsorted(len(array))]
                setattr(holder, name, np.asfortranarray(array[rows]))
        catalogue.ages.seen[axis] = np.append(old.ages.seen[axis][kept[axis]], np.int32(UNDATED))
    for cell, marks in old.ages.omitted.items():
        catalogue.ages.omitted[cell] = np.append(marks[kept["item"]], False)
    if len(old.in_table) and not len(catalogue.in_table):  # An empty one means no table.
        catalogue.in_table = np.zeros(1, bool)
    catalogue.ages.forgotten, catalogue.ages.is_loose = (), False
    return catalogue


def _renumber(catalogue: RunningCatalogue, new: NewCodes) -> None:
    """Replace the codes that a catalogue has as values."""

    def among(codes: Iterable[int], by: np.ndarray) -> set[int]:
        return set(by[list(codes)].tolist()) - {-1}

    def pairs(old: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        return [(new.items.item(item), new.providers.item(owner)) for item, owner in old]

    for owners in catalogue.owners, catalogue.listed_owners:
        codes = new.providers[owners[owners >= 0]]
        owners[owners >= 0] = np.where(codes >= 0, codes, UNSEEN)
    catalogue.several = set(pairs(catalogue.several))
    catalogue.offer.touched = among(catalogue.offer.touched, new.providers)
    if catalogue.unshared_pairs:
        catalogue.unshared_pairs = pairs(catalogue.unshared_pairs)
    if catalogue.dues.unshared:
        catalogue.dues.unshared = among(catalogue.dues.unshared, new.providers)
    capacities = catalogue.capacities
    if capacities.revised:
        capacities.revised = among(capacities.revised, new.items)
    capacities.restocked = among(capacities.restocked, new.items)
    capacities.rejudged = among(capacities.rejudged, new.items)
    capacities.unsent = [showings.renumbered(new.items) for showings in capacities.unsent]


def _with_names(old: IdNames, is_kept: np.ndarray) -> IdNames:
    if is_kept.all():
        return old
    # Replicas may have passed the limit together.
    names = IdNames(old.what, len(old))
    names.codes(list(compress(old.names, is_kept.tolist())))
    names.limit, names.has_met_unknown = old.limit, old.has_met_unknown
    return names
