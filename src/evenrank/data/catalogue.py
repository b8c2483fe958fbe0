"""`Catalogue`: all the items of a market, with their providers and capacities.

A provider's fair share follows from the whole catalogue, and not only from the candidates, so a
provider with no candidate at all is still owed its floor. An item with a capacity of 0 is *sold
out*. It is not on offer, so it counts in no size, and a provider with no other is owed nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from evenrank.data.groups import UNKNOWN, translate
from evenrank.data.id_spelling import lookalike_codes
from evenrank.data.ids import as_text, encode_ids, lookup_ids, stack_ids
from evenrank.data.parsing.values import whole_numbers
from evenrank.data.unknown_values import PLACEHOLDER
from evenrank.errors import WITHHELD, InputError, note, option, plural
from evenrank.limits import MAX_PROVIDERS, check_limit


class ItemPairs(NamedTuple):
    """Some items of a catalogue, with an entry for each item and provider.

    Attributes:
        item_ids: [entry], the item.
        providers: int32[entry], its provider's code, or UNKNOWN.
    """

    item_ids: pl.Series = pl.Series("item", [], pl.String)
    providers: np.ndarray = np.zeros(0, np.int32)

    def sole_providers(self, item_ids: pl.Series) -> np.ndarray:
        """The provider of each of these items, or UNKNOWN if it has none or several."""
        items = lookup_ids(item_ids, self.item_ids)
        providers = np.full(len(item_ids) + 1, UNKNOWN, np.int32)  # The last is for other items.
        providers[items] = self.providers
        return np.where(
            np.bincount(items + 1, minlength=len(providers))[1:] == 1, providers[:-1], UNKNOWN
        )


@dataclass(frozen=True, kw_only=True)
class Catalogue:
    """The size of a market, its providers and its items' capacities.

    Attributes:
        size: The number of items on offer. One with several providers counts once for each.
        item_ids: The id of each code in `Candidates.items`.
        attribute: The name of the column of providers.
        provider_ids: The id of each code in `Candidates.providers`.
        provider_sizes: [provider], its number of items on offer, candidates or not.
        capacities: [item], the most lists that it may be in, with infinity for no limit.
        is_listed: Whether a table of items gave the catalogue, and not just the candidates.
        distinct: The number of known items on offer, each counted once. None if that is `size`.
        unlisted: [item], whether it lacks a capacity because the table of capacities lacks it.
        sold_out: If there are providers, the items that are not on offer.
        pairs: If there are providers, all the items, on offer or not. Empty if their ids are not
            known.
        unplaced: The items on offer that are only in a table with no column of providers.
        is_guessed: Whether a fit's sizes were lowered for sold-out items that it may not have had.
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
    sold_out: ItemPairs = field(default_factory=ItemPairs)
    pairs: ItemPairs = field(default_factory=ItemPairs)
    unplaced: int = 0
    is_guessed: bool = False

    @cached_property
    def lookalikes(self) -> np.ndarray | None:
        """The `other_reading` of the providers."""
        return other_reading(self.provider_ids)

    @property
    def n_items(self) -> int:
        """The number of distinct items on offer."""
        return self.size if self.distinct is None else self.distinct

    @property
    def has_offer(self) -> np.ndarray:
        """bool[provider], whether it has an item on offer. The others are owed nothing."""
        return self.provider_sizes > 0

    @property
    def n_sold_out_providers(self) -> int:
        """The number of providers with nothing on offer."""
        return int(np.count_nonzero(~self.has_offer))

    def is_sold_out(self, items: np.ndarray) -> np.ndarray:
        """For each of these codes in `item_ids`, whether its capacity is 0."""
        if self.capacities is None:
            return np.zeros(len(items), bool)
        return self.capacities[items] == 0

    def with_sold_out_counted(self) -> "Catalogue":
        """With the `sold_out` items in the sizes, for a caller who tracks what is on offer."""
        providers = self.sold_out.providers
        sizes = self.provider_sizes + _tally(providers, len(self.provider_sizes))
        return replace(self, size=self.size + len(providers), provider_sizes=sizes)

    def shares(self, rule: str) -> np.ndarray:
        """[provider], its fair share of the slots under the `rule` "equal" or "catalogue"."""
        if rule == "equal":
            return self.has_offer / max(np.count_nonzero(self.has_offer), 1)
        return self.provider_sizes / max(self.size, 1)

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
    # Renumber the items: first those of any table of items, then those that it lacks.
    items, n_listed, lacks_capacity = rows.codes.astype(np.int64), 0, None
    id_parts = [] if rows.ids is None else [rows.ids]
    sold_out = np.zeros(0, np.int64) if capacities is None else np.flatnonzero(capacities == 0)
    if listed is not None and listed.ids is not None and rows.ids is not None:
        n_listed, places = len(listed.ids), lookup_ids(listed.ids, rows.ids)
        numbers = np.where(places >= 0, places, n_listed + np.arange(len(places)))
        items, sold_out, id_parts = numbers[rows.codes], numbers[sold_out], [listed.ids, rows.ids]
        if capacities is not None and listed.capacities is not None:
            lacks_capacity = (places < 0) & np.isinf(capacities)
            codes, values = stated_capacities(listed.codes, listed.capacities)
            sold_out = np.append(sold_out, codes[values == 0])
    is_candidate = np.bincount(items, minlength=sum(map(len, id_parts))) > 0
    is_listed, is_on_offer = np.arange(len(is_candidate)) < n_listed, np.ones_like(is_candidate)
    is_on_offer[sold_out] = False
    if n_listed and (unlisted := np.count_nonzero(is_candidate[n_listed:])):
        note(f"{unlisted:,} of the candidates' items are not in the table of items")
    plain = Catalogue(
        size=int(np.count_nonzero((is_listed | is_candidate) & is_on_offer)),
        item_ids=rows.ids,
        capacities=capacities,
        is_listed=n_listed > 0,
        unlisted=lacks_capacity,
    )
    if rows.providers is None:
        return plain, None
    name, cells = rows.providers.name, [rows.providers]
    if n_listed and listed is not None and listed.providers is not None:
        cells, items = [*cells, listed.providers], np.concatenate([items, listed.codes])
    providers, ids = _encode_providers(cells)
    _note_lookalikes(ids, name)
    # Items whose provider no table could give would only shrink every provider's fair share.
    is_member = is_listed if len(cells) > 1 else is_candidate
    entry_items, entry_providers, owners = _ownership(items, providers, is_member, name)
    is_counted, pairs, left_out = is_on_offer[entry_items], ItemPairs(), ItemPairs()
    if id_parts:
        pairs = ItemPairs(stack_ids(id_parts).gather(entry_items), entry_providers)
    if len(gone := np.flatnonzero(~is_counted)):
        left_out = ItemPairs(pairs.item_ids.gather(gone), entry_providers[gone])
    catalogue = replace(
        plain,
        size=int(np.count_nonzero(is_counted)),
        distinct=plain.size,
        attribute=name,
        provider_ids=ids,
        provider_sizes=_tally(entry_providers[is_counted], len(ids)),
        is_listed=len(cells) > 1,
        sold_out=left_out,
        pairs=pairs,
        unplaced=int(np.count_nonzero(is_listed & is_on_offer & ~is_member)),
    )
    # An empty cell defers to the item's other rows, or it would escape its provider's cap.
    return catalogue, np.where(providers == UNKNOWN, owners[items], providers)[: len(rows.codes)]


def in_fitted_catalogue(batch: Catalogue, fitted: Catalogue) -> tuple[Catalogue, np.ndarray]:
    """The catalogue of a `batch` with no table of items, completed by the `fitted` one.

    The batch's capacities say what has sold out or been restocked since. Also returns the new code
    of each of the batch's providers.
    """
    codes, n_fitted = lookup_ids(fitted.provider_ids, batch.provider_ids), len(fitted.provider_ids)
    new = np.flatnonzero(codes < 0)
    codes[new] = n_fitted + np.arange(len(new))
    provider_ids = stack_ids([fitted.provider_ids, batch.provider_ids.gather(new)])
    sold_out = batch.sold_out._replace(providers=translate(batch.sold_out.providers, codes))
    if len(fitted.pairs.providers) and len(batch.pairs.providers):
        owners = _owners_on_offer(batch, fitted, codes)
        sizes, size, is_guessed = _tally(owners, len(provider_ids)), len(owners), False
    else:
        sizes, size, is_guessed = _guessed_sizes(batch, fitted, codes)
    catalogue = replace(
        batch,
        is_listed=fitted.is_listed,
        unplaced=batch.unplaced or fitted.unplaced,
        is_guessed=is_guessed,
        size=size,
        provider_ids=provider_ids,
        provider_sizes=sizes,
        sold_out=sold_out,
        pairs=ItemPairs(),
    )
    return catalogue, codes


def _owners_on_offer(batch: Catalogue, fitted: Catalogue, codes: np.ndarray) -> np.ndarray:
    """The provider of each distinct pair of either catalogue that is on offer, or UNKNOWN.

    `codes` has the new code of each of the batch's providers.
    """
    batch_items, batch_ids = encode_ids(batch.pairs.item_ids)
    fitted_items = lookup_ids(batch_ids, fitted.pairs.item_ids)
    is_shared = fitted_items >= 0
    is_unchanged = ~is_shared & ~_is_among(fitted.pairs.item_ids, fitted.sold_out.item_ids)
    items = np.append(batch_items, fitted_items[is_shared]).astype(np.int64)
    owners = np.append(translate(batch.pairs.providers, codes), fitted.pairs.providers[is_shared])
    is_owned = np.bincount(items[owners >= 0], minlength=len(batch_ids)) > 0
    is_counted = ~_is_among(batch_ids, batch.sold_out.item_ids)[items]
    is_counted &= (owners >= 0) | ~is_owned[items]
    pairs = np.sort(items[is_counted] << 32 | owners[is_counted] + 1)
    distinct = pairs[np.diff(pairs, prepend=-1) > 0]
    return np.append(fitted.pairs.providers[is_unchanged], (distinct & 0xFFFFFFFF) - 1)


def _guessed_sizes(
    batch: Catalogue, fitted: Catalogue, codes: np.ndarray
) -> tuple[np.ndarray, int, bool]:
    """Each provider's items on offer, and all items, where one catalogue has no ids of its items.

    Any item of a provider that the fit knows is taken to be one that it counted. Also returns
    whether that has lowered a size.
    """
    is_newly_gone = ~_is_among(batch.sold_out.item_ids, fitted.sold_out.item_ids)
    gone, back = translate(batch.sold_out.providers[is_newly_gone], codes), np.zeros(0, np.int32)
    if batch.item_ids is not None and len(fitted.sold_out.providers):
        on_offer = np.flatnonzero(~batch.is_sold_out(np.arange(len(batch.item_ids))))
        is_back = _is_among(fitted.sold_out.item_ids, batch.item_ids.gather(on_offer))
        back = fitted.sold_out.providers[is_back]
    # The last place, which UNKNOWN indexes, is for the items of no provider.
    unowned, new = fitted.size - fitted.provider_sizes.sum(), codes >= len(fitted.provider_ids)
    sizes = np.concatenate([fitted.provider_sizes, np.zeros_like(codes[new]), [unowned]])
    np.add.at(sizes, back, 1)
    np.subtract.at(sizes, gone, 1)
    # Where the fit's count no longer holds, a provider has at least what the batch offers.
    is_recounted = (sizes[codes] <= 0) | np.isin(codes, gone)
    sizes[codes] = np.maximum(sizes[codes], batch.provider_sizes * is_recounted)
    sizes = np.maximum(sizes, 0)
    return sizes[:-1], int(sizes.sum()), bool((gone < len(fitted.provider_ids)).any())


def sold_out_sentence(providers: int) -> str:
    """What a job says of so many providers with nothing on offer, without a full stop."""
    counted = plural(providers, "provider is", "providers are")
    return f"{counted} left out and owed nothing, having only items with a capacity of 0"


def _is_among(ids: pl.Series, others: pl.Series) -> np.ndarray:
    """For each of `ids`, whether `others` has it."""
    return lookup_ids(others, ids) >= 0


def _tally(providers: np.ndarray, count: int) -> np.ndarray:
    """[provider], how often each of `count` codes occurs. UNKNOWN is left out."""
    return np.bincount(providers + 1, minlength=count + 1)[1:]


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
    is_placeholder = are_placeholders(as_text(ids))
    if not is_placeholder.any():
        return codes
    return np.where(is_placeholder, UNKNOWN, np.arange(len(ids)) if codes is None else codes)


def are_placeholders(ids: pa.Array) -> np.ndarray:
    """bool[ids], whether each is a text such as `N/A`, which may stand for an unknown one."""
    return np.asarray(pc.match_substring_regex(ids, PLACEHOLDER), bool)


def _note_lookalikes(ids: pl.Series, column: str) -> None:
    if (codes := lookalike_codes(ids)) is not None:
        later = int((codes != np.arange(len(ids))).argmax())
        note(
            f"in column {column!r}, providers that differ only in case, outer spaces, zeros or "
            f"curly marks are kept apart, such as {ids[int(codes[later])]!r} and {ids[later]!r}"
        )


def _ownership(
    items: np.ndarray, providers: np.ndarray, is_member: np.ndarray, column: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From rows of (item, provider) codes, which may repeat or give an item several providers.

    Returns the items and the providers of the distinct pairs, in which an item with no provider
    has UNKNOWN if `is_member` marks it. Then each item's provider, or UNKNOWN unless it has
    exactly one.
    """
    owner = np.full(len(is_member), UNKNOWN, np.int32)
    items, providers = items[providers != UNKNOWN], providers[providers != UNKNOWN]
    owner[items] = providers
    differs = owner[items] != providers
    # The further (item, provider) pairs of items that have several providers.
    others = np.unique(items[differs] << 32 | providers[differs])
    if len(others):
        shared = len(np.unique(others >> 32))
        note(f"{shared:,} items have more than one {column!r}, and count once for each")
    if unowned := np.count_nonzero(is_member & (owner == UNKNOWN)):
        size = np.count_nonzero(is_member)
        note(f"{unowned:,} of {size:,} items have no {column!r}, and count toward no provider")
    counted = np.flatnonzero(is_member | (owner != UNKNOWN))
    pair_providers = np.append(owner[counted], others & 0xFFFFFFFF).astype(np.int32)
    owner[others >> 32] = UNKNOWN
    return np.append(counted, others >> 32), pair_providers, owner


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
