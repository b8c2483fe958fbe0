"""`Catalogue`: all the items of a market, with their providers and capacities.

A provider's fair share follows from the whole catalogue, and not only from the candidates, so a
provider with no candidate at all is still owed its floor.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow.compute as pc

from evenrank.data.groups import UNKNOWN, translate
from evenrank.data.id_spelling import lookalike_codes
from evenrank.data.ids import as_text, encode_ids, lookup_ids, stack_ids
from evenrank.data.parsing.values import whole_numbers
from evenrank.data.unknown_values import PLACEHOLDER
from evenrank.errors import WITHHELD, InputError, note, option
from evenrank.limits import MAX_PROVIDERS, check_limit


@dataclass(frozen=True, kw_only=True)
class Catalogue:
    """The size of a market, its providers and its items' capacities.

    Attributes:
        size: The number of items. One with several providers counts once for each.
        item_ids: The id of each code in `Candidates.items`.
        attribute: The name of the column of providers.
        provider_ids: The id of each code in `Candidates.providers`.
        provider_sizes: [provider], its number of items, whether they are candidates or not.
        capacities: [item], the most lists that it may be in, with infinity for no limit.
        is_listed: Whether a table of items gave the catalogue, and not just the candidates.
        distinct: The number of known items, each counted once. None if that is `size`.
        unlisted: [item], whether it lacks a capacity because the table of capacities lacks it.
    """

    size: int
    item_ids: pl.Series | None = None
    attribute: str | None = None
    provider_ids: pl.Series = field(default_factory=lambda: pl.Series("provider", [], pl.String))
    provider_sizes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    capacities: np.ndarray | None = None
    is_listed: bool = False
    distinct: int | None = None
    unlisted: np.ndarray | None = None

    @cached_property
    def lookalikes(self) -> np.ndarray | None:
        """The `other_reading` of the providers."""
        return other_reading(self.provider_ids)

    @property
    def n_items(self) -> int:
        """The number of distinct items."""
        return self.size if self.distinct is None else self.distinct

    def shares(self, rule: str) -> np.ndarray:
        """[provider], its fair share of the slots under the `rule` "equal" or "catalogue"."""
        if rule == "equal":
            return np.full(len(self.provider_ids), 1 / max(len(self.provider_ids), 1))
        return self.provider_sizes / self.size

    def limits(self, capacity: float | str) -> np.ndarray:
        """[item], the most lists that it may be in: from its column, or else `capacity`."""
        if self.capacities is not None:
            return self.capacities
        return np.full(0 if self.item_ids is None else len(self.item_ids), float(capacity))

    def for_part(self, capacity: float | str | None, part: float) -> "Catalogue":
        """The catalogue for the fraction `part` of the lists: capacities scaled, rounded up."""
        if capacity is None:
            return self
        return replace(self, capacities=np.ceil(self.limits(capacity) * part))


class ItemColumns(NamedTuple):
    """Rows that describe items, as `read_catalogue` takes them.

    Attributes:
        codes: [row], its item's position in `ids`.
        ids: The distinct items. None if there is no item column, and each row is an item.
        providers: [row], the cells of the column of providers, if there is one.
        capacities: [row], the same for capacities.
    """

    codes: np.ndarray
    ids: pl.Series | None
    providers: pl.Series | None = None
    capacities: pl.Series | None = None


def read_catalogue(
    rows: ItemColumns, listed: ItemColumns | None = None
) -> tuple[Catalogue, np.ndarray | None]:
    """Build the catalogue from the candidates' `rows` and any table of items, `listed`.

    Returns it with each candidate's provider code, or with None if the rows name no providers.
    """
    capacities = None if rows.capacities is None else _capacities(rows, listed)
    items, n_listed, lacks_capacity = rows.codes.astype(np.int64), 0, None
    if listed is not None and listed.ids is not None and rows.ids is not None:
        # Renumber the items: first those of the table of items, then those that it lacks.
        n_listed, places = len(listed.ids), lookup_ids(listed.ids, rows.ids)
        items = np.where(places >= 0, places, n_listed + np.arange(len(places)))[rows.codes]
        if capacities is not None and listed.capacities is not None:
            lacks_capacity = (places < 0) & np.isinf(capacities)
    is_offered = np.bincount(items) > 0
    unlisted = int(np.count_nonzero(is_offered[n_listed:]))
    if n_listed and unlisted:
        note(f"{unlisted:,} of the candidates' items are not in the table of items")
    plain = Catalogue(
        size=n_listed + unlisted,
        item_ids=rows.ids,
        capacities=capacities,
        is_listed=n_listed > 0,
        unlisted=lacks_capacity,
    )
    if rows.providers is None:
        return plain, None
    name, cells, size = rows.providers.name, [rows.providers], n_listed
    if n_listed and listed is not None and listed.providers is not None:
        cells, items = [*cells, listed.providers], np.concatenate([items, listed.codes])
    else:
        # Items whose provider no table could give would only shrink every provider's fair share.
        n_listed, size = 0, int(np.count_nonzero(is_offered))
    providers, ids = _encode_providers(cells)
    _note_lookalikes(ids, name)
    sizes, owners, has_owner = _items_of_providers(items, providers, len(ids), name)
    if unowned := size - int(np.count_nonzero(has_owner[: n_listed or None])):
        note(f"{unowned:,} of {size:,} items have no {name!r}, and count toward no provider")
    catalogue = replace(
        plain,
        size=unowned + int(sizes.sum()),
        distinct=plain.size,
        attribute=name,
        provider_ids=ids,
        provider_sizes=sizes,
        is_listed=n_listed > 0,
    )
    # An empty cell defers to the item's other rows, or it would escape its provider's cap.
    return catalogue, np.where(providers == UNKNOWN, owners[items], providers)[: len(rows.codes)]


def _encode_providers(columns: list[pl.Series]) -> tuple[np.ndarray, pl.Series]:
    """The code of each cell of the columns, laid end to end, and the providers' ids.

    Providers are ids, so `007` is not `7`. A blank cell is UNKNOWN.
    """
    cells = stack_ids(columns) if len(columns) > 1 else columns[0]
    if cells.dtype.is_float():
        cells = pl.Series(cells.name, as_text(cells))
    stated = np.flatnonzero(cells.is_not_null().to_numpy())
    codes = np.full(len(cells), UNKNOWN, np.int32)
    codes[stated], ids = encode_ids(cells.gather(stated) if cells.null_count() else cells)
    check_limit(f"providers in column {cells.name!r}", len(ids), MAX_PROVIDERS)
    if not ids.dtype.is_integer():
        is_named = np.array([bool(text.strip()) for text in as_text(ids).to_pylist()], bool)
        codes = translate(codes, np.where(is_named, np.cumsum(is_named) - 1, UNKNOWN))
        ids = ids.gather(np.flatnonzero(is_named))
    return codes, ids


def other_reading(ids: pl.Series) -> np.ndarray | None:
    """[provider], who else its id could mean. None if every id can only mean itself.

    That is the first provider with a look-alike id, or UNKNOWN for a placeholder such as `N/A`.
    """
    if ids.dtype.is_integer():
        return None
    codes = lookalike_codes(ids)
    is_placeholder = np.asarray(pc.match_substring_regex(as_text(ids), PLACEHOLDER), bool)
    if not is_placeholder.any():
        return codes
    return np.where(is_placeholder, UNKNOWN, np.arange(len(ids)) if codes is None else codes)


def _note_lookalikes(ids: pl.Series, column: str) -> None:
    if (codes := lookalike_codes(ids)) is not None:
        later = int((codes != np.arange(len(ids))).argmax())
        note(
            f"in column {column!r}, providers that differ only in case, outer spaces, zeros or "
            f"curly marks are kept apart, such as {ids[int(codes[later])]!r} and {ids[later]!r}"
        )


def _items_of_providers(
    items: np.ndarray, providers: np.ndarray, count: int, column: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From rows of (item, provider) codes, which may repeat or give an item several providers.

    Returns each provider's number of items, each item's provider (UNKNOWN unless it has exactly
    one), and whether each item has any provider.
    """
    owner = np.full(items.max(initial=-1) + 1, UNKNOWN, np.int32)
    items, providers = items[providers != UNKNOWN], providers[providers != UNKNOWN]
    owner[items] = providers
    owned, differs = owner != UNKNOWN, owner[items] != providers
    # The further (item, provider) pairs of items that have several providers.
    others = np.unique(items[differs] << 32 | providers[differs])
    if len(others):
        shared = len(np.unique(others >> 32))
        note(f"{shared:,} items have more than one {column!r}, and count once for each")
    sizes = np.bincount(np.append(owner[owned], others & 0xFFFFFFFF), minlength=count)
    owner[others >> 32] = UNKNOWN
    return sizes, owner, owned


def stated_capacities(codes: np.ndarray, column: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """The item codes and the capacities of those rows that state one, leaving out code -1."""
    values = whole_numbers(column, "capacity", allow_missing=True)
    stated = np.flatnonzero(~np.isnan(values) & (codes >= 0))
    return codes[stated], values[stated]


def agreed_capacities(
    items: np.ndarray, values: np.ndarray, ids: pl.Series | Sequence[str], column: str
) -> np.ndarray:
    """The capacity of each of `ids`, or infinity if none is stated. Two that differ are refused.

    `items` and `values` are as `stated_capacities` gives them, and `column` is named in the error.
    """
    capacities = np.full(len(ids), np.inf)
    capacities[items] = values
    if len(conflicts := np.flatnonzero(capacities[items] != values)):
        item = items[conflicts[0]]
        both = f"{values[conflicts[0]]:g} and {capacities[item]:g}"
        raise InputError(
            f"item {ids[int(item)]!r} has more than one {column!r}: {both}",
            public=f"item {WITHHELD} has more than one {column!r}",
        )
    return capacities


def _capacities(rows: ItemColumns, listed: ItemColumns | None) -> np.ndarray:
    """Each candidate item's capacity, from either table. The two may not disagree."""
    if rows.ids is None:
        raise InputError(f"a capacity is an item's, so name the item column with {option('item')}")
    column = rows.capacities
    assert column is not None
    stated = [stated_capacities(rows.codes, column)]
    if listed is not None and listed.ids is not None and listed.capacities is not None:
        codes = lookup_ids(rows.ids, listed.ids)[listed.codes]
        stated.append(stated_capacities(codes, listed.capacities))
    items, values = map(np.concatenate, zip(*stated, strict=True))
    if not len(items):
        raise InputError(f"column {column.name!r} holds no capacity")
    capacities = agreed_capacities(items, values, rows.ids, column.name)
    if unlimited := np.count_nonzero(np.isinf(capacities[np.unique(rows.codes)])):
        note(f"{unlimited:,} items have nothing in column {column.name!r}, and so no limit")
    return capacities
