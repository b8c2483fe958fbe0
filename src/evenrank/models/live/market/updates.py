"""Changing the catalogue of a running state: items that come, change, are restocked or leave."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import polars as pl

from evenrank.data.candidate_table import TableReader
from evenrank.data.catalogue import Catalogue, agreed_capacities, stated_capacities
from evenrank.data.columns import lookup_column
from evenrank.data.entities import side_key
from evenrank.data.files import refuse_path_as_id
from evenrank.data.frames import TableLike, is_frame
from evenrank.data.groups import groups_named_in, translate
from evenrank.data.ids import as_list_of_text
from evenrank.data.parsing.values import refuse_row
from evenrank.data.readers.tables import read_table
from evenrank.errors import WITHHELD, InputError, listing, note, option, public_error
from evenrank.kernels.live.totals import NO_OWNER, UNSEEN
from evenrank.models.live.market.ages import MODEL, TABLE, UNDATED, UPDATE
from evenrank.models.live.market.compaction import compact_if_due
from evenrank.models.live.market.update_log import (
    REMOVED,
    Statement,
    Value,
    groups_on_offer,
    looked_up_cells,
)
from evenrank.models.live.state import NO_CODES, NO_NUMBERS, LiveState
from evenrank.models.slim.single import id_collection

# All that can be refused is refused before anything changes. Only an update of more statements
# than this lasts long enough to be interrupted, and is worth a copy of the state to go back to.
_MOST_UNGUARDED = 10_000
_NO_IDS = bool, np.bool_, list, tuple

Cell = tuple[str, str, Value]


def update_catalogue(
    state: LiveState, items: pl.DataFrame | None, remove: Sequence[object]
) -> None:
    """Put `items` on offer with what their rows state, and take the ids in `remove` off it.

    Args:
        items: Rows of a table of items, before `derive`. An empty cell, or a column that is left
            out, keeps what is known. A capacity is what is left from now on.
        remove: Item ids. One that is not known is barred too, in case it comes.
    """
    compact_if_due(state)
    with state.lock, state.new_names():
        n_known = len(state.items)
        removed = state.items.codes(list(remove))
        if removed.min(initial=0) < 0:
            raise public_error("an item to remove needs an id")
        keys = state.items.keys
        cells: list[Cell] = [(keys[code], REMOVED, True) for code in {*removed.tolist()}]
        stocked, left = NO_CODES, NO_NUMBERS
        if items is not None and items.height:
            rows = derived_rows(state, items)
            codes = _item_codes(state, rows, removed)
            cells += _cells(state, items, rows, codes)
            stocked, left = _restocks(state, rows, codes)
        state.make_room()
        _note_unknown(state, removed, n_known)
        statements = state.catalogue.updates.stamped(cells)
        with state.all_or_nothing() if len(cells) > _MOST_UNGUARDED else nullcontext():
            catalogue = state.catalogue
            catalogue.capacities.restock(stocked, left)
            catalogue.refresh_offer(stocked)
            apply_statements(state, statements)
            state.settle_dues()
            catalogue.updates.record(statements)
        if catalogue.updates.unshared is not None:
            catalogue.updates.unshared += statements


def read_rows(state: LiveState, source: TableLike | None) -> pl.DataFrame | None:
    """A user's rows of a table of items, or None if there are none."""
    if source is None:
        return None
    roles = state.settings.roles
    ids = [roles.item, roles.provider, "id"]
    rows = read_table(source, ids=ids, fields=roles.attributes, allow_empty=True)
    return rows if rows.height else None


def ids_to_remove(state: LiveState, given: Any) -> list[object]:
    """Item ids from one id, any collection of them, or a frame or path of a table that has them."""
    if is_frame(given) or isinstance(given, os.PathLike | pl.LazyFrame):
        rows = read_rows(state, given)
        return [] if rows is None else list(item_ids(state, rows))
    refuse_path_as_id(given, lambda text: state.items.find([text])[0] >= 0)
    ids = [] if given is None else id_collection(given)
    # Each of these would be read as some other ids, and leave the items on offer.
    if isinstance(ids, Mapping) or any(isinstance(id_, _NO_IDS) for id_ in ids):
        raise InputError(
            f"{option('remove')} takes ids or a table of them, not a dict, a mask or nested lists"
        )
    return list(ids)


def derived_rows(state: LiveState, items: pl.DataFrame) -> pl.DataFrame:
    """Rows of a table of items, with their derived columns."""
    rows = TableReader(state.settings.roles, items=items, reads_requests=True).items
    assert rows is not None
    return rows


def item_ids(state: LiveState, rows: pl.DataFrame) -> pl.Series:
    """The column of ids among rows of a table of items."""
    return rows[side_key(rows, "item", state.settings.roles.item or "item")]


def capacity_column(state: LiveState, rows: pl.DataFrame) -> str | None:
    """The column of capacities among an update's rows, if they have one."""
    named = state.settings.roles.capacity
    column, usual = lookup_column(rows, named or "capacity"), lookup_column(rows, "capacity")
    if usual and not column:
        raise public_error(
            f"the target reads capacities from {named!r}, and these items have only a column "
            "'capacity'; rename it to restock them, or leave it out"
        )
    return column


def keep_updates(state: LiveState) -> None:
    """After a table or a model has been taken in, say again what updates have said."""
    apply_statements(state, state.catalogue.updates.statements(), are_new=False)
    state.catalogue.offer.is_stale = True
    state.settle_dues()


def take_fitted_items(state: LiveState, listed: Catalogue) -> None:
    """Once a fit's sizes are in the catalogue, take its items as those of a table of items."""
    ids, providers = listed.pairs
    # A catalogue with more items than a state can hold is still served, by its sizes alone.
    if (
        0 < len(ids) < state.items.limit
        and state.settings.roles.provider
        and len(listed.provider_ids)
    ):
        items = state.items.column_codes(ids)
        owners = translate(providers, state.providers.column_codes(listed.provider_ids))
        state.make_room()
        catalogue, is_named = state.catalogue, items >= 0
        items, owners = items[is_named], owners[is_named]
        catalogue.owners[items[owners < 0]] = NO_OWNER  # The size has these already.
        catalogue.take_table(items, owners)
        catalogue.ages.list_only(items, TABLE)
    take_sold_out(state, listed)
    state.catalogue.ages.fitted_sizes[:] = state.catalogue.unnamed


def take_sold_out(state: LiveState, listed: Catalogue) -> None:
    """Name the items that had a capacity of 0 in a fit, once its sizes count them."""
    ids, providers = listed.sold_out
    if len(ids) and state.params.has_capacity:
        items, is_owned = state.items.column_codes(ids), providers >= 0
        owners = state.providers.column_codes(listed.provider_ids.gather(providers[is_owned]))
        state.make_room()
        state.catalogue.add_all(items[is_owned], owners)
        state.catalogue.ages.list_only(items, MODEL)
        state.catalogue.capacities.take_listed(items, np.zeros(len(items)), is_latest=False)


def apply_statements(
    state: LiveState, statements: Sequence[Statement], *, are_new: bool = True
) -> None:
    """Change the catalogue and the look-ups. No two statements are of one item and column."""
    if not statements:
        return
    catalogue = state.catalogue
    is_removed = {item: value for item, _, _, value in statements if isinstance(value, bool)}
    pairs = [
        (item, provider)
        for item, _, _, value in statements
        if isinstance(value, tuple)
        for provider in value
    ]
    flagged = state.items.codes(list(is_removed))
    owned = state.items.codes([item for item, _ in pairs])
    providers = state.providers.codes([provider for _, provider in pairs])
    state.make_room()
    state.sides.take_item_cells(looked_up_cells(statements))
    if groups := groups_on_offer(statements, state.settings.roles.group):
        state.accept_groups("group", groups, "update")
    catalogue.move(owned, providers)
    catalogue.offer.set_removed(flagged, np.array(list(is_removed.values()), bool))
    catalogue.refresh_offer(flagged)
    catalogue.ages.sources[flagged] |= UPDATE
    if are_new:
        catalogue.ages.seen["item"][flagged] = UNDATED


def _item_codes(state: LiveState, rows: pl.DataFrame, removed: np.ndarray) -> np.ndarray:
    """The code of each row's item, which may not be among the `removed`."""
    ids = item_ids(state, rows)
    codes = state.items.column_codes(ids)
    if codes.min() < 0:
        refuse_row(ids, int(codes.argmin()), "an item needs an id")
    if both := {*codes.tolist()} & {*removed.tolist()}:
        fault = "is both among the items and among those to remove"
        raise InputError(
            f"item {state.items.names[min(both)]!r} {fault}", public=f"item {WITHHELD} {fault}"
        )
    return codes


def _cells(
    state: LiveState, items: pl.DataFrame, rows: pl.DataFrame, codes: np.ndarray
) -> Iterator[Cell]:
    """What some `items` state, apart from capacities. `rows` are the same, with derived columns."""
    roles, keys = state.settings.roles, state.items.keys
    for item, stated in state.sides.item_cells(items).items():
        yield item, REMOVED, False
        yield from ((item, name, cell) for name, cell in stated.items() if name != roles.provider)
    state.names["group"].codes(tuple(groups_named_in([rows], roles.group, roles.unknown)))
    if roles.provider and (column := lookup_column(rows, roles.provider)):
        providers = state.providers.codes(as_list_of_text(rows[column]))
        owners: dict[int, list[str]] = {}
        for code, provider in sorted({*zip(codes.tolist(), providers.tolist(), strict=True)}):
            if provider >= 0:
                owners.setdefault(code, []).append(state.providers.names[provider])
        yield from ((keys[code], roles.provider, tuple(ids)) for code, ids in owners.items())


def _restocks(
    state: LiveState, rows: pl.DataFrame, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct items for which the rows state a capacity, and those capacities."""
    column = capacity_column(state, rows)
    if column is None:
        return NO_CODES, NO_NUMBERS
    if not state.params.has_capacity:
        note(f"column {column!r} is not used, as the target has no {option('capacity')}")
        return NO_CODES, NO_NUMBERS
    codes, values = stated_capacities(codes, rows[column])
    items, places = np.unique(codes, return_inverse=True)
    ids = [state.items.names[code] for code in items.tolist()]
    return items, agreed_capacities(places, values, ids, column)


def _note_unknown(state: LiveState, removed: np.ndarray, n_known: int) -> None:
    """Warn of removed items that the catalogue lacks. It had `n_known` items before the update."""
    catalogue, strangers = state.catalogue, removed[removed >= n_known]
    unplaced = np.count_nonzero(catalogue.owners[removed] == UNSEEN)
    # A fit that kept no ids knows how many items each provider has, but not which.
    if unplaced and state.params.floor and catalogue.unnamed.any():
        note(
            f"{unplaced:,} of the removed items have been in no list, so it is not known whose "
            f"they are, and their providers are still owed for them; {option('items')} would tell"
        )
    elif len(strangers) and (catalogue.knows_owners or catalogue.has_listed_limits):
        ids = listing(state.items.names[code] for code in strangers.tolist())
        note(f"the catalogue has no items {ids}; they are barred if they come")
