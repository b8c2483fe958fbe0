"""The part of a live state's file that is about a changing catalogue: updates, and dues.

Arrays, all of which a file may lack:
    catalogue.rates: [providers], as in `Dues`.
    catalogue.lacks_ids: [providers], as in `Offer`.
    updates.item, updates.column, updates.value: [cells], the statements of updates. An item with
        several providers has a cell for each. A removal has no column.
"""

import numpy as np
import polars as pl

from evenrank.errors import InputError
from evenrank.models.live.market.dues import fair_slots_of_all_lists
from evenrank.models.live.market.update_log import REMOVED, Statement, UpdateLog, Value
from evenrank.models.live.names import id_key
from evenrank.models.live.snapshot import Snapshot
from evenrank.models.storage.arrays import ArrayReader, ArrayWriter
from evenrank.models.storage.offsets import LARGEST_PROVIDER

_PARTS = ("item", "column", "value")
_FLAGS = {"removed": True, "on offer": False}


def add_market(snapshot: Snapshot, arrays: ArrayWriter) -> None:
    """Add these arrays for a snapshot."""
    catalogue, providers = snapshot.catalogue, snapshot.extent.provider
    if snapshot.settings.controller_params().floor:
        arrays.add("catalogue.rates", catalogue.dues.rates[:providers])
        arrays.add("catalogue.lacks_ids", catalogue.offer.lacks_ids[:providers].astype(np.uint8))
    cells = [
        (item, column, text)
        for item, column, _, value in catalogue.updates.statements()
        for text in _texts(value)
    ]
    for part, texts in zip(_PARTS, zip(*cells, strict=True), strict=False):
        _add_texts(arrays, f"updates.{part}", texts)


def restore_market(snapshot: Snapshot, arrays: ArrayReader) -> None:
    """Complete the catalogue and the tables of a snapshot that has been read without them."""
    catalogue, extent, tables = snapshot.catalogue, snapshot.extent, snapshot.tables
    params, providers = snapshot.settings.controller_params(), extent.provider
    catalogue.make_room(extent.item, providers)
    if "catalogue.rates" in arrays:
        rates = arrays.array("catalogue.rates", np.int64, [providers], 0, LARGEST_PROVIDER)
        catalogue.dues.set_rates(np.arange(providers), rates)
        lacks_ids = arrays.array("catalogue.lacks_ids", np.uint8, [providers], 0, 2)
        catalogue.offer.lacks_ids[:providers] = lacks_ids
    elif params.floor:
        tables["settled"][:] = fair_slots_of_all_lists(
            tables.__getitem__, catalogue, params.has_equal_shares
        )
        catalogue.offer.lacks_ids[:providers] = tables["offers"][0, 0] > 0
    if "updates.item.codes" in arrays:
        catalogue.updates = UpdateLog(_statements(arrays, snapshot.settings.roles.provider))
        _mark_removed(snapshot)


def _mark_removed(snapshot: Snapshot) -> None:
    removed = {
        entry.item for entry in snapshot.catalogue.updates.statements() if entry.value is True
    }
    is_removed = np.array([id_key(name) in removed for name in snapshot.names["item"]], bool)
    snapshot.catalogue.offer.set_removed(np.arange(len(is_removed)), is_removed)


def _texts(value: Value) -> tuple[str, ...]:
    if isinstance(value, bool):
        return tuple(text for text, flag in _FLAGS.items() if flag == value)
    return (value,) if isinstance(value, str) else value


def _add_texts(arrays: ArrayWriter, name: str, texts: tuple[str, ...]) -> None:
    codes = {text: code for code, text in enumerate(dict.fromkeys(texts))}
    arrays.add_ids(f"{name}.texts", pl.Series(list(codes), dtype=pl.String))
    arrays.add(f"{name}.codes", np.fromiter(map(codes.__getitem__, texts), np.int64))


def _read_texts(arrays: ArrayReader, name: str, count: int | None) -> list[str]:
    texts = arrays.ids(f"{name}.texts").cast(pl.String)
    return texts.gather(arrays.array(f"{name}.codes", np.int64, [count], 0, len(texts))).to_list()


def _statements(arrays: ArrayReader, provider_column: str | None) -> list[Statement]:
    items = _read_texts(arrays, "updates.item", None)
    columns, texts = (_read_texts(arrays, f"updates.{part}", len(items)) for part in _PARTS[1:])
    values: dict[tuple[str, str], Value] = {}
    providers: dict[tuple[str, str], list[str]] = {}
    for item, column, text in zip(items, columns, texts, strict=True):
        is_flag = column == REMOVED
        if not item.strip() or (is_flag and text not in _FLAGS):
            raise InputError("its updates of the catalogue are damaged")
        if column == provider_column:
            providers.setdefault((item, column), []).append(text)
        else:
            values[item, column] = _FLAGS[text] if is_flag else text
    values |= {subject: tuple(ids) for subject, ids in providers.items()}
    return [Statement(*subject, 0, value) for subject, value in values.items()]
