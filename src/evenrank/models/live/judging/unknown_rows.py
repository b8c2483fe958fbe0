"""Reads from the running totals what the rows of unknown group or provider got."""

from dataclasses import replace

import numpy as np

from evenrank import reasons
from evenrank.fairness.check_table import CheckTable
from evenrank.fairness.checks import FAIL, Check
from evenrank.fairness.constraints import ProviderCap
from evenrank.fairness.constraints.capacity import broken_by_lookalikes
from evenrank.fairness.unknown_groups import Selection, UnknownRows
from evenrank.kernels.live import totals as cells
from evenrank.models.live.id_names import lookalikes_among
from evenrank.models.live.market.ages import TABLE, Departed
from evenrank.models.live.market.dues import ROUNDING
from evenrank.models.live.snapshot import Snapshot
from evenrank.models.live.totals import TRACE
from evenrank.reasons import Reason


def unknown_groups(snapshot: Snapshot, scopes: np.ndarray) -> list[UnknownRows] | None:
    """The rows of unknown group in each of these scopes. None if there are none."""
    if not snapshot.settings.roles.group:
        return None
    totals = snapshot.recent("scopes")[..., 0]
    known = snapshot.recent("groups").sum(axis=2)
    unknown = (totals[:, : known.shape[1]] - known)[scopes]
    if not np.count_nonzero(is_counted := unknown > TRACE / 10):
        return None
    # Capacities and caps can leave slots empty that the plain top k would have filled.
    places_a_slot = totals[0, cells.PLACES] / max(totals[0, cells.SLOTS], TRACE)
    # A fit tells how often an item recurs, and a table bounds the items. Else the lists tell.
    independent = snapshot.settings.independent_rows or snapshot.catalogue.grouped_items or np.inf
    blank_rows, blank_items = snapshot.recent("blanks")[0, :, 0].tolist()
    found = []
    for scope, amounts in zip(scopes.tolist(), np.where(is_counted, unknown, 0), strict=True):
        every, (slots, exposure, rows) = totals[scope], amounts.tolist()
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
    counted += snapshot.catalogue.ages.departed.get("", Departed()).slots
    uncounted = np.ceil(totals[cells.SLOTS] - counted - TRACE)
    is_open = cap.could_be_broken(np.array(most_known), uncounted, snapshot.extent.crowding - 1)
    if is_open or snapshot.tables["traffic"][0, cells.CAP_IN_DOUBT, 0]:
        return reasons.UNKNOWN_PROVIDERS
    if snapshot.extent.crowding - 1 <= cap.max_per_provider:
        return None
    # The totals do not tell who shared a list, so any who were chosen are taken to have.
    alike, slots = lookalikes_among(snapshot.names["provider"]), snapshot.tables["providers"][0, 0]
    chosen = np.bincount(alike.kinds[slots[alike.codes] > 0])
    is_unclear = np.count_nonzero(slots[alike.placeholders]) or np.count_nonzero(chosen > 1)
    return reasons.LOOKALIKE_PROVIDERS if is_unclear else None


def unplaced_items(snapshot: Snapshot) -> Reason | None:
    """Why a floor cannot pass, while a table lists items on offer whose provider nothing gave."""
    catalogue, held = snapshot.catalogue, slice(snapshot.extent.item)
    count = catalogue.unplaced_in_fit
    if catalogue.table_lacks_owners:
        is_listed = catalogue.ages.sources[held] & TABLE > 0
        items = np.flatnonzero(is_listed & (catalogue.owners[held] == cells.UNSEEN))
        items = items[~catalogue.offer.is_removed[items]]
        on_offer = np.count_nonzero(catalogue.capacities.is_on_offer(items))
        # A fit has counted its unnamed items, so as many of these may be those.
        count = max(count, int(on_offer - catalogue.unnamed.sum()))
    return reasons.unplaced_items(snapshot.settings.roles.provider, count) if count else None


def guessed_dues(snapshot: Snapshot, got: np.ndarray, fair: np.ndarray) -> Reason | None:
    """Why a floor cannot pass, if the catalogue has changed and a fit kept no ids to tell how.

    An update may or may not be of an item that the fit counted. And an item that sold out may have
    been a new one, which matters only if its provider falls short of what the fit's would earn.
    `got` and `fair` are as in `Standing`.
    """
    catalogue, params = snapshot.catalogue, snapshot.settings.controller_params()
    counted = catalogue.ages.fitted_sizes[: got.shape[1]]
    if not counted.any() or (catalogue.listed_owners >= 0).any():
        return None
    is_guessed = catalogue.unnamed[: len(counted)] < counted
    rates = np.minimum(counted, 1) if params.has_equal_shares else counted
    earned = snapshot.recent("accrued")[:, 0] * rates * (1 - ROUNDING)
    could_be_short = is_guessed & (fair < earned) & (got < params.floor * earned)
    return reasons.GUESSED_DUES if catalogue.updates or could_be_short.any() else None


def with_lookalike_remarks(floors: CheckTable, snapshot: Snapshot) -> CheckTable:
    """The checks of a floor. One that fails for an id such as "ann " beside "ann" says so."""

    def check(at: int) -> Check:
        built, names = floors.check(at), snapshot.names["provider"]
        if built.verdict != FAIL:
            return built
        is_alike = any(names[code] == built.group for code in lookalikes_among(names).codes)
        return replace(built, remark=reasons.LOOKALIKE_IS_SHORT) if is_alike else built

    return CheckTable(floors.metric, floors.verdicts, check)


def lookalike_items(snapshot: Snapshot) -> Reason | None:
    """Why a capacity cannot pass, if it holds only while look-alike ids are different items."""
    alike = lookalikes_among(snapshot.names["item"])
    if not len(alike.codes):
        return None
    is_open = broken_by_lookalikes(alike.kinds, *snapshot.catalogue.capacities.fullest(alike.codes))
    return reasons.LOOKALIKE_ITEMS if is_open.any() else None
