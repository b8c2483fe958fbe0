"""The records that a re-ranker and a recommender with a target share: offsets and the unserved."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from evenrank.data.catalogue import Catalogue, ItemPairs
from evenrank.data.groups import UNKNOWN
from evenrank.data.ids import encode_ids
from evenrank.errors import InputError, check_count
from evenrank.fairness.target import Target
from evenrank.models.reranker.offsets import Offsets
from evenrank.models.reranker.unserved import CAUSES, Unserved
from evenrank.models.storage.arrays import ArrayReader, ArrayWriter
from evenrank.models.storage.schema import (
    Count,
    Number,
    Record,
    SetAsideRecord,
    restore_set_aside,
    set_aside_records,
)

# These keep sums of sizes within 64 bits.
LARGEST_PROVIDER, LARGEST_CATALOGUE = 2**40, 2**62


class OffsetsRecord(Record):
    """`Offsets` without their target.

    Arrays:
        offsets.<table>: Each table that the target calls for, in the shape of `Offsets.shapes`.
        offsets.unknown.<table>: Its entry in `Offsets.for_unknown`, if it has one.
        offsets.providers, offsets.sizes: With a table "provider", its ids and their item counts.
        offsets.sold_out.ids: The items that those counts leave out. Absent if there is none.
        offsets.sold_out.items, offsets.sold_out.providers: For each of those items and each of its
            providers, their places among the two lists of ids; -1 for no provider.
        offsets.pairs.*: The same three arrays for all of a re-ranker's items. A file may lack them.
        offsets.items: With a table "item", its ids. Items whose offset is 0 are left out.
    """

    groups: list[str]
    categories: list[str]
    user_groups: list[str]
    segments: list[str]
    jitter: Annotated[Number, Field(ge=0)]
    seed: Count
    catalogue_size: Count
    is_listed: bool
    set_aside: list[SetAsideRecord]
    independent_rows: Annotated[Number, Field(gt=0)] | None = None
    group_sizes: dict[str, Count] | None = None
    unplaced: Count | None = None
    max_changed: Count | None = None
    forced_changes: Count | None = None

    @classmethod
    def of(cls, offsets: Offsets, arrays: ArrayWriter) -> Self:
        catalogue = offsets.catalogue
        for name, table in offsets.tables.items():
            if name == "provider":
                arrays.add_ids("offsets.providers", catalogue.provider_ids)
                arrays.add("offsets.sizes", catalogue.provider_sizes)
                _add_pairs("offsets.sold_out", catalogue.sold_out, arrays)
                _add_pairs("offsets.pairs", catalogue.pairs, arrays)
            elif name == "item" and catalogue.item_ids is not None:
                nonzero = np.flatnonzero(table)
                arrays.add_ids("offsets.items", catalogue.item_ids.gather(nonzero))
                table = table[..., nonzero]
            arrays.add(f"offsets.{name}", table)
        for name, by_scope in offsets.for_unknown.items():
            arrays.add(f"offsets.unknown.{name}", by_scope)
        return cls(
            groups=list(offsets.groups),
            categories=list(offsets.categories),
            user_groups=list(offsets.user_groups),
            segments=list(offsets.segments),
            jitter=offsets.jitter,
            seed=offsets.seed,
            catalogue_size=catalogue.size,
            is_listed=catalogue.is_listed,
            set_aside=set_aside_records(offsets.set_aside),
            independent_rows=offsets.independent_rows,
            group_sizes=offsets.group_sizes or None,
            unplaced=catalogue.unplaced or None,
            max_changed=offsets.max_changed,
            forced_changes=offsets.forced_changes,
        )

    def restore(self, arrays: ArrayReader, target: Target) -> Offsets:
        offsets = Offsets(
            target=target,
            tables={},
            groups=tuple(self.groups),
            categories=tuple(self.categories),
            user_groups=tuple(self.user_groups),
            segments=tuple(self.segments),
            jitter=self.jitter,
            seed=self.seed,
            set_aside=restore_set_aside(self.set_aside),
            independent_rows=self.independent_rows,
            group_sizes=self.group_sizes or {},
            max_changed=self.max_changed,
            forced_changes=self.forced_changes,
        )
        # The target says which tables there are, and the catalogue how wide two of them are.
        offsets = replace(offsets, catalogue=self._catalogue(arrays, set(offsets.shapes())))
        for name, shape in offsets.shapes().items():
            offsets.tables[name] = arrays.array(f"offsets.{name}", np.float64, shape)
            if name in ("group", "exposure") and (key := f"offsets.unknown.{name}") in arrays:
                offsets.for_unknown[name] = arrays.array(key, np.float64, shape[:1])
        return offsets

    def _catalogue(self, arrays: ArrayReader, tables: set[str]) -> Catalogue:
        catalogue = Catalogue(size=0)
        if "provider" in tables:
            ids = arrays.ids("offsets.providers")
            sizes = arrays.array("offsets.sizes", np.int64, [len(ids)], 0, LARGEST_PROVIDER)
            sold_out = _restore_pairs("offsets.sold_out", arrays, len(ids))
            least = max(sizes.sum(), 0 if len(sold_out.providers) else 1)
            catalogue = Catalogue(
                size=check_count("size", self.catalogue_size, least, LARGEST_CATALOGUE),
                provider_ids=ids,
                provider_sizes=sizes,
                is_listed=self.is_listed,
                sold_out=sold_out,
                pairs=_restore_pairs("offsets.pairs", arrays, len(ids)),
                unplaced=self.unplaced or 0,
            )
            _check_pairs(catalogue.with_sold_out_counted())
        if "item" in tables:
            catalogue = replace(catalogue, item_ids=arrays.ids("offsets.items"))
        return catalogue


def _add_pairs(name: str, pairs: ItemPairs, arrays: ArrayWriter) -> None:
    if len(pairs.providers):
        codes, ids = encode_ids(pairs.item_ids)
        arrays.add_ids(f"{name}.ids", ids)
        arrays.add(f"{name}.items", codes.astype(np.int32))
        arrays.add(f"{name}.providers", pairs.providers)


def _restore_pairs(name: str, arrays: ArrayReader, n_providers: int) -> ItemPairs:
    if f"{name}.ids" not in arrays:
        return ItemPairs()
    ids = arrays.ids(f"{name}.ids")
    codes = arrays.array(f"{name}.items", np.int32, [None], 0, len(ids))
    providers = arrays.array(f"{name}.providers", np.int32, [len(codes)], UNKNOWN, n_providers)
    return ItemPairs(ids.gather(codes), providers)


def _check_pairs(catalogue: Catalogue) -> None:
    """Refuse pairs that are not those which the sizes count."""
    providers, sizes = catalogue.pairs.providers, catalogue.provider_sizes
    counts = np.bincount(providers[providers != UNKNOWN], minlength=len(sizes))
    if len(providers) and (len(providers) != catalogue.size or (counts != sizes).any()):
        raise InputError("its catalogue does not add up")


class UnservedRecord(Record):
    """An `Unserved`."""

    metric: str
    name: str
    category: str | None
    segment: str | None
    got: Number
    needed: Number | None
    cause: str

    def restore(self) -> Unserved:
        if self.cause not in CAUSES:
            raise InputError("it gives an unknown cause for a miss")
        return Unserved(
            metric=self.metric,
            name=self.name,
            category=self.category,
            segment=self.segment,
            got=self.got,
            needed=self.needed,
            cause=self.cause,
        )


def unserved_records(unserved: Iterable[Unserved]) -> list[UnservedRecord]:
    return [UnservedRecord.model_validate(entry, from_attributes=True) for entry in unserved]
