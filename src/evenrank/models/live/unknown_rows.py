"""Reads from the running totals what the rows of unknown group or provider got."""

from functools import lru_cache

import numpy as np
import polars as pl

from evenrank import reasons
from evenrank.data.catalogue import other_reading
from evenrank.data.groups import UNKNOWN
from evenrank.data.id_spelling import lookalike_codes
from evenrank.fairness.constraints import ProviderCap
from evenrank.fairness.constraints.capacity import broken_by_lookalikes
from evenrank.fairness.unknown_groups import Selection, UnknownRows
from evenrank.kernels.live import totals as cells
from evenrank.models.live.snapshot import Snapshot
from evenrank.models.live.totals import TRACE
from evenrank.reasons import Reason


def unknown_groups(snapshot: Snapshot, scopes: np.ndarray) -> list[UnknownRows] | None:
    """The rows of unknown group in each of these scopes. None if the target reads no group."""
    if not snapshot.settings.roles.group:
        return None
    totals = snapshot.recent("scopes")[..., 0]
    known = snapshot.recent("groups").sum(axis=2)
    # Capacities and caps can leave slots empty that the plain top k would have filled.
    places_a_slot = totals[0, cells.PLACES] / max(totals[0, cells.SLOTS], TRACE)
    # A fit tells how often an item recurs, and a table bounds the items. Else the lists tell.
    independent = snapshot.settings.independent_rows or snapshot.catalogue.grouped_items or np.inf
    blank_rows, blank_items = snapshot.recent("blanks")[0, :, 0].tolist()
    found = []
    for scope in scopes.tolist():
        every = totals[scope]
        unknown = every[: known.shape[1]] - known[scope]
        slots, exposure, rows = np.where(unknown > TRACE / 10, unknown, 0).tolist()
        now = Selection(rows, slots, known[scope, cells.ROWS], known[scope, cells.SLOTS])
        earlier = max(slots - every[cells.UNKNOWN_GAINED] + every[cells.UNKNOWN_LOST], 0)
        before = now._replace(
            unknown_chosen=earlier,
            known_chosen=max(every[cells.SLOTS] * places_a_slot - earlier, 0),
        )
        recurrence = min(rows, blank_rows) / max(blank_items, 1)
        tests, effect = len(scopes), max(now.rows / independent, recurrence, 1)
        has_inherited = snapshot.settings.counts_eligible and now.unknown_lead
        differ = now.differs(tests, effect) and (has_inherited or before.differs(tests, effect))
        found.append(UnknownRows(now, differ, (exposure, every[cells.EXPOSURE])))
    return found


def unknown_providers(snapshot: Snapshot, cap: ProviderCap, most_known: int) -> Reason | None:
    """Why a cap cannot pass, if some list's chosen rows of unknown provider could break it.

    Stored totals may hold such slots that were not counted list by list. Those are all taken to be
    in the most crowded list, in which a provider has `most_known` rows.
    """
    totals = snapshot.recent("scopes")[0, :, 0]
    counted = snapshot.recent("providers")[0].sum() + totals[cells.UNOWNED_SLOTS]
    uncounted = np.ceil(totals[cells.SLOTS] - counted - TRACE)
    is_open = cap.could_be_broken(np.array(most_known), uncounted, snapshot.extent.crowding - 1)
    if is_open or snapshot.tables["traffic"][0, cells.CAP_IN_DOUBT, 0]:
        return reasons.UNKNOWN_PROVIDERS
    if (meant := _providers_meant(tuple(snapshot.names["provider"]))) is None:
        return None
    # The totals do not tell who shared a list, so any who were chosen are taken to have.
    meant = meant[snapshot.tables["providers"][0, 0] > 0]
    is_unclear = (meant == UNKNOWN).any() or len(np.unique(meant)) < len(meant)
    has_room = snapshot.extent.crowding - 1 > cap.max_per_provider
    return reasons.LOOKALIKE_PROVIDERS if is_unclear and has_room else None


def lookalike_items(snapshot: Snapshot) -> Reason | None:
    """Why a capacity cannot pass, if it holds only while look-alike ids are different items."""
    if (meant := _items_meant(tuple(snapshot.names["item"]))) is None:
        return None
    is_open = broken_by_lookalikes(meant, *snapshot.catalogue.capacities.fullest(len(meant))).any()
    return reasons.LOOKALIKE_ITEMS if is_open else None


# The totals are judged after every call, and most calls bring no new id.
@lru_cache(maxsize=2)
def _providers_meant(names: tuple[str, ...]) -> np.ndarray | None:
    return other_reading(pl.Series("provider", names, pl.String))


@lru_cache(maxsize=2)
def _items_meant(names: tuple[str, ...]) -> np.ndarray | None:
    return lookalike_codes(pl.Series("item", names, pl.String))
