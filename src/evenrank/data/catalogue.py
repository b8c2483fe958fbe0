"""All the items of a market, with who provides them and how many lists each can be in."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.data.groups import UNKNOWN
from evenrank.data.ids import as_text, encode_ids, lookup_ids, stack_ids
from evenrank.data.parsing.values import whole_numbers
from evenrank.errors import WITHHELD, InputError, note, option
from evenrank.limits import MAX_PROVIDERS, check_limit


@dataclass(frozen=True, kw_only=True)
class Catalogue:
    """`size` items, of which each of `provider_ids` has `provider_sizes`, as candidates or not.

    `Candidates.providers` index `provider_ids`, which come from the column `attribute`.
    `Candidates.items` index `item_ids` and `capacities`, where infinity is no limit.
    """

    size: int
    item_ids: pl.Series | None = None
    attribute: str | None = None
    provider_ids: pl.Series = field(default_factory=lambda: pl.Series("provider", [], pl.String))
    provider_sizes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    capacities: np.ndarray | None = None
    is_listed: bool = False  # by a table of items, and not only by the candidates
    distinct: int | None = None  # all the items that are known, each once, if that is not `size`

    @property
    def n_items(self) -> int:
        return self.size if self.distinct is None else self.distinct

    def shares(self, rule: str) -> np.ndarray:
        """Each provider's fair share of the slots."""
        if rule == "equal":
            return np.full(len(self.provider_ids), 1 / max(len(self.provider_ids), 1))
        return self.provider_sizes / self.size

    def limits(self, capacity: float | str) -> np.ndarray:
        """The number of lists that each item may be in, under a target's `capacity`."""
        if self.capacities is not None:
            return self.capacities
        return np.full(0 if self.item_ids is None else len(self.item_ids), float(capacity))

    def for_part(self, capacity: float | str | None, part: float) -> "Catalogue":
        """For that part of the lists, with as much of each capacity, rounded up."""
        if capacity is None:
            return self
        return replace(self, capacities=np.ceil(self.limits(capacity) * part))


class ItemColumns(NamedTuple):
    """Rows that speak of items: their codes into `ids`, and their cells, where a table has any."""

    codes: np.ndarray
    ids: pl.Series | None
    providers: pl.Series | None = None
    capacities: pl.Series | None = None


def read_catalogue(
    rows: ItemColumns, listed: ItemColumns | None = None
) -> tuple[Catalogue, np.ndarray | None]:
    """The catalogue of some `rows`, or of the table of items `listed`, and each row's provider."""
    capacities = None if rows.capacities is None else _capacities(rows, listed)
    items, n_listed = rows.codes.astype(np.int64), 0
    if listed is not None and listed.ids is not None and rows.ids is not None:
        n_listed, places = len(listed.ids), lookup_ids(listed.ids, rows.ids)
        items = np.where(places >= 0, places, n_listed + np.arange(len(places)))[rows.codes]
    is_offered = np.bincount(items) > 0
    unlisted = int(np.count_nonzero(is_offered[n_listed:]))
    if n_listed and unlisted:
        note(f"{unlisted:,} of the candidates' items are not in the table of items")
    plain = Catalogue(
        size=n_listed + unlisted, item_ids=rows.ids, capacities=capacities, is_listed=n_listed > 0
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
    """Providers are ids, so `007` is not `7`. An empty cell is unknown."""
    cells = stack_ids(columns) if columns[1:] else columns[0]
    if cells.dtype.is_float():
        cells = pl.Series(cells.name, as_text(cells))
    stated = np.flatnonzero(cells.is_not_null().to_numpy())
    codes = np.full(len(cells), UNKNOWN, np.int32)
    codes[stated], ids = encode_ids(cells.gather(stated) if cells.null_count() else cells)
    check_limit(f"providers in column {cells.name!r}", len(ids), MAX_PROVIDERS)
    if not ids.dtype.is_integer():
        is_named = np.array([bool(text.strip()) for text in as_text(ids).to_pylist()], bool)
        anew = np.append(np.where(is_named, np.cumsum(is_named) - 1, UNKNOWN), UNKNOWN)
        codes, ids = anew.astype(np.int32)[codes], ids.gather(np.flatnonzero(is_named))
        _note_lookalikes(ids, cells.name)
    return codes, ids


def _note_lookalikes(ids: pl.Series, column: str) -> None:
    first: dict[str, str] = {}
    for text in as_text(ids).to_pylist():
        if (other := first.setdefault(text.strip().casefold(), text)) != text:
            note(
                f"in column {column!r}, providers that differ only in case or outer spaces are "
                f"kept apart, such as {other!r} and {text!r}"
            )
            return


def _items_of_providers(
    items: np.ndarray, providers: np.ndarray, count: int, column: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How many items each provider has, each item's only provider, and whether it has any."""
    owner = np.full(items.max(initial=-1) + 1, UNKNOWN, np.int32)
    items, providers = items[providers != UNKNOWN], providers[providers != UNKNOWN]
    owner[items] = providers
    owned, differs = owner != UNKNOWN, owner[items] != providers
    others = np.unique(items[differs] << 32 | providers[differs])
    if len(others):
        shared = len(np.unique(others >> 32))
        note(f"{shared:,} items have more than one {column!r}, and count once for each")
    sizes = np.bincount(np.append(owner[owned], others & 0xFFFFFFFF), minlength=count)
    owner[others >> 32] = UNKNOWN
    return sizes, owner, owned


def stated_capacities(codes: np.ndarray, column: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """The codes of the rows that state a capacity, and what they state."""
    values = whole_numbers(column, "capacity", allow_missing=True)
    stated = np.flatnonzero(~np.isnan(values) & (codes >= 0))
    return codes[stated], values[stated]


def agreed_capacities(
    items: np.ndarray, values: np.ndarray, ids: pl.Series | Sequence[str], column: str
) -> np.ndarray:
    """The one capacity that is stated for each of the `ids`, or else infinity."""
    capacities = np.full(len(ids), np.inf)
    capacities[items] = values
    if len(torn := np.flatnonzero(capacities[items] != values)):
        item, both = items[torn[0]], f"{values[torn[0]]:g} and {capacities[items[torn[0]]]:g}"
        raise InputError(
            f"item {ids[int(item)]!r} has more than one {column!r}: {both}",
            public=f"item {WITHHELD} has more than one {column!r}",
        )
    return capacities


def _capacities(rows: ItemColumns, listed: ItemColumns | None) -> np.ndarray:
    """What either table says of each item. They may not disagree."""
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
