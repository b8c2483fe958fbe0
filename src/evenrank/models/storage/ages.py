"""The part of a live state's file that tells when its items and providers are to be forgotten."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from evenrank.kernels.live.totals import UNSEEN
from evenrank.models.live.market.ages import FORGOTTEN, ID_AXES, MODEL, TABLE, UPDATE, Departed
from evenrank.models.live.names import id_key
from evenrank.models.live.snapshot import Snapshot
from evenrank.models.storage.arrays import ArrayReader, ArrayWriter
from evenrank.models.storage.offsets import LARGEST_PROVIDER
from evenrank.models.storage.schema import Record

_Sums = Annotated[list[NonNegativeFloat], Field(min_length=3, max_length=3)]


class AgesRecord(Record):
    """The `Ages` of a catalogue.

    Arrays:
        ages.item, ages.provider: The round in which each was last a candidate.
        ages.sources: [items], what lists each.
        ages.omitted.provider, ages.omitted.capacity: [items], as in `Ages.omitted`.
        ages.fitted_sizes: [providers], the items that a fit counted for each.
    """

    round: PositiveInt
    relied_on: list[Literal["provider", "capacity"]]
    departed: dict[str, _Sums]

    @classmethod
    def of(cls, snapshot: Snapshot, arrays: ArrayWriter) -> Self:
        ages, extent = snapshot.catalogue.ages, snapshot.extent
        for axis in ID_AXES:
            arrays.add(f"ages.{axis}", ages.seen[axis][: getattr(extent, axis)])
        for cell, marks in ages.omitted.items():
            arrays.add(f"ages.omitted.{cell}", marks[: extent.item].astype(np.uint8))
        arrays.add("ages.sources", ages.sources[: extent.item])
        arrays.add("ages.fitted_sizes", ages.fitted_sizes[: extent.provider])
        departed = {scope: list(sums) for scope, sums in ages.departed.items()}
        fields = {"round": ages.round, "relied_on": sorted(ages.relied_on), "departed": departed}
        return cls.model_validate(fields)

    def restore(self, snapshot: Snapshot, arrays: ArrayReader) -> None:
        """Complete a snapshot's catalogue, which has room for its names."""
        ages, items, providers = snapshot.catalogue.ages, *_counts(snapshot)
        # A later round than the lists have reached would only put off the next sweep.
        ages.round, ages.relied_on = min(self.round, snapshot.lists + 1), frozenset(self.relied_on)
        ages.departed = {scope: Departed(*sums) for scope, sums in self.departed.items()}
        for axis, count in zip(ID_AXES, (items, providers), strict=True):
            seen = arrays.array(f"ages.{axis}", np.int32, [count], FORGOTTEN, ages.round + 1)
            ages.seen[axis][:count] = seen
            ages.is_loose |= bool((seen == FORGOTTEN).any())
        for cell, marks in ages.omitted.items():
            marks[:items] = arrays.array(f"ages.omitted.{cell}", np.uint8, [items], 0, 2)
        ages.sources[:items] = arrays.array("ages.sources", np.uint8, [items], 0, 2 * MODEL)
        ages.fitted_sizes[:providers] = arrays.array(
            "ages.fitted_sizes", np.int64, [providers], 0, LARGEST_PROVIDER
        )


def assume_ages(snapshot: Snapshot) -> None:
    """For a file that has none. Whatever a table or a fit may have listed is taken to be listed."""
    catalogue, items, providers = snapshot.catalogue, *_counts(snapshot)
    sources = catalogue.ages.sources[:items]
    sources[(catalogue.listed_owners[:items] != UNSEEN) | catalogue.has_listed_limits] = TABLE
    if updated := {statement.item for statement in catalogue.updates.statements()}:
        sources[[id_key(name) in updated for name in snapshot.names["item"]]] |= UPDATE
    if catalogue.has_listed_owners and (catalogue.listed_owners == UNSEEN).all():
        catalogue.ages.fitted_sizes[:providers] = catalogue.provider_sizes[:providers].clip(0)


def _counts(snapshot: Snapshot) -> tuple[int, int]:
    return snapshot.extent.item, snapshot.extent.provider
