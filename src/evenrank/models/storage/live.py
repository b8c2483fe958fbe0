"""The saved state of a live re-ranker: its settings, its running totals and its catalogue."""

from dataclasses import replace
from typing import Self

import numpy as np
import polars as pl
from pydantic import PositiveFloat

from evenrank.data.names import text_key
from evenrank.data.unknown_values import keeping
from evenrank.errors import InputError
from evenrank.fairness.constraints import Job
from evenrank.kernels.live.totals import CAP_IN_DOUBT, MANY_OWNERS, UNKNOWN_GAINED, UNSEEN
from evenrank.models.live.market.catalogue import RunningCatalogue
from evenrank.models.live.market.compaction import compact_if_due
from evenrank.models.live.roster import Roster
from evenrank.models.live.settings import LiveSettings
from evenrank.models.live.snapshot import AXES, SPELLED_AXES, Snapshot, extent_of
from evenrank.models.live.state import LiveState
from evenrank.models.live.totals import FADING, PAIR_TABLES, TABLES, Extent
from evenrank.models.storage.ages import AgesRecord, assume_ages
from evenrank.models.storage.arrays import ArrayReader, ArrayWriter
from evenrank.models.storage.live_market import add_market, restore_market
from evenrank.models.storage.offsets import LARGEST_CATALOGUE, LARGEST_PROVIDER
from evenrank.models.storage.roster import RosterRecord
from evenrank.models.storage.schema import (
    Count,
    ModelRecord,
    Record,
    restore_target,
)
from evenrank.models.storage.stock import add_capacities, read_capacities

_LARGEST_TOTAL = 2**53  # past this, a float no longer counts by ones
# Not every file has the later kinds of these tables.
_FEWEST_KINDS = {"traffic": CAP_IN_DOUBT, "scopes": UNKNOWN_GAINED}
# Nor has every file these tables. They then count from the next list.
_OPTIONAL_TABLES = (
    "plain",
    "against_rest",
    *PAIR_TABLES,
    "short",
    "eligible",
    "blanks",
    "accrued",
    "settled",
    "passing",
)


class CatalogueRecord(Record):
    """A `RunningCatalogue`.

    Arrays:
        owners, listed_owners: [items], each item's provider.
        several: [pairs, 2], an item and a provider, for each provider of an item that has several.
        limits, stock.*: The capacities, as in `stock`.
        provider_sizes, unnamed: [providers], their item counts, and how many of those have no id.
        in_table: [the first items], 1 for those that a table of capacities had. A file may lack it.
    """

    size: Count
    has_listed_owners: bool
    has_listed_limits: bool
    is_listed: bool
    fit_had_limits: bool
    has_shown_unlisted: bool = False
    grouped_items: Count = 0
    has_ranks: bool = False
    cut_length: Count = 0
    table_lacks_owners: bool = False
    unplaced_in_fit: Count = 0

    @classmethod
    def of(cls, catalogue: RunningCatalogue, extent: Extent, arrays: ArrayWriter) -> Self:
        arrays.add("owners", catalogue.owners[: extent.item])
        arrays.add("listed_owners", catalogue.listed_owners[: extent.item])
        arrays.add("several", np.array(sorted(catalogue.several), np.int64).reshape(-1, 2))
        add_capacities(catalogue.capacities, extent.item, arrays)
        arrays.add("provider_sizes", catalogue.provider_sizes[: extent.provider])
        arrays.add("unnamed", catalogue.unnamed[: extent.provider])
        if len(catalogue.in_table):
            arrays.add("in_table", catalogue.in_table.astype(np.uint8))
        return cls(
            size=catalogue.size,
            has_listed_owners=catalogue.has_listed_owners,
            has_listed_limits=catalogue.has_listed_limits,
            is_listed=catalogue.is_listed,
            fit_had_limits=catalogue.fit_had_limits,
            has_shown_unlisted=catalogue.has_shown_unlisted,
            grouped_items=catalogue.grouped_items,
            has_ranks=catalogue.has_ranks,
            cut_length=catalogue.cut_length,
            table_lacks_owners=catalogue.table_lacks_owners,
            unplaced_in_fit=catalogue.unplaced_in_fit,
        )

    def restore(
        self, arrays: ArrayReader, capacity: int | str | None, extent: Extent
    ) -> RunningCatalogue:
        items, providers = extent.item, extent.provider
        owners = arrays.array("owners", np.int32, [items], UNSEEN, providers)
        listed_owners = arrays.array("listed_owners", np.int32, [items], UNSEEN, providers)
        several = arrays.array("several", np.int64, [None, 2], 0)
        sizes = arrays.array("provider_sizes", np.int64, [providers], -1, LARGEST_PROVIDER)
        unnamed = arrays.array("unnamed", np.int64, [providers], 0, LARGEST_PROVIDER)
        if (several >= [items, providers]).any() or (owners[several[:, 0]] != MANY_OWNERS).any():
            raise InputError("its items' providers do not agree")
        named = np.bincount(np.append(owners[owners >= 0], several[:, 1]), minlength=providers)
        owned = named + unnamed
        if (
            owned != np.maximum(sizes, 0)
        ).any() or not owned.sum() <= self.size < LARGEST_CATALOGUE:
            raise InputError("its catalogue does not add up")

        catalogue = RunningCatalogue(capacity)
        catalogue.owners, catalogue.listed_owners = owners.copy(), listed_owners.copy()
        catalogue.several = {(item, provider) for item, provider in several.tolist()}
        catalogue.provider_sizes, catalogue.unnamed = sizes, unnamed
        catalogue.size, catalogue.n_providers = self.size, int(np.count_nonzero(sizes >= 0))
        catalogue.capacities = read_capacities(arrays, capacity, items)
        catalogue.has_listed_owners = self.has_listed_owners
        catalogue.has_listed_limits = self.has_listed_limits
        catalogue.is_listed, catalogue.fit_had_limits = self.is_listed, self.fit_had_limits
        catalogue.has_shown_unlisted = self.has_shown_unlisted
        if "in_table" in arrays:
            catalogue.in_table = arrays.array("in_table", np.uint8, [None], 0, 2).astype(bool)
        catalogue.grouped_items = self.grouped_items
        catalogue.table_lacks_owners = self.table_lacks_owners
        catalogue.unplaced_in_fit = self.unplaced_in_fit
        catalogue.has_ranks, catalogue.cut_length = self.has_ranks, self.cut_length
        return catalogue


class LiveRecord(ModelRecord):
    """A `LiveState`, as one consistent `Snapshot` of it.

    Arrays:
        names.<axis>: The names of the segments, groups, items and so on that have been seen.
        totals.<table>: Each table of running totals, in the shape of `Extent.shape`.
    """

    settle: int
    window: int | None
    seed: int
    era: int
    catalogue: CatalogueRecord
    source_columns: dict[str, str] | None = None
    counts_eligible: bool = False
    independent_rows: PositiveFloat | None = None
    comma_columns: list[str] | None = None
    roster: RosterRecord | None = None
    has_spaced_categories: bool = False
    by_rank: bool | None = None
    capacity_every: int | str | None = None
    ages: AgesRecord | None = None
    max_changed: Count | None = None

    @classmethod
    def of(cls, state: LiveState, arrays: ArrayWriter) -> Self:
        compact_if_due(state)
        snapshot = state.snapshot()
        settings = snapshot.settings
        for axis, names in snapshot.names.items():
            arrays.add_ids(f"names.{axis}", pl.Series(names[:], dtype=pl.String))
        for name, table in snapshot.tables.items():
            arrays.add(f"totals.{name}", table)
        add_market(snapshot, arrays)
        return cls(
            target=settings.target.to_keywords(),
            settle=settings.settle,
            window=settings.window,
            seed=settings.seed,
            era=snapshot.era,
            catalogue=CatalogueRecord.of(snapshot.catalogue, snapshot.extent, arrays),
            source_columns=dict(settings.source_columns) or None,
            roster=RosterRecord.of(snapshot.roster),
            counts_eligible=settings.counts_eligible,
            independent_rows=settings.independent_rows,
            comma_columns=list(settings.comma_columns) or None,
            has_spaced_categories=settings.has_spaced_categories,
            by_rank=settings.by_rank,
            capacity_every=settings.capacity_every,
            ages=AgesRecord.of(snapshot, arrays),
            max_changed=settings.max_changed,
        )

    def restore(self, arrays: ArrayReader) -> LiveState:
        target = restore_target(self.target, Job.LIVE)
        names = {axis: arrays.ids(f"names.{axis}").cast(pl.String).to_list() for axis in AXES}
        unknown = keeping([*names["group"], *names["user_group"]], target.roles.unknown)
        target = target.with_roles(target.roles.overridden({"unknown": unknown}))
        settings = LiveSettings.of(target, self.settle, self.window, self.seed, self.capacity_every)
        settings = replace(
            settings,
            source_columns=self.source_columns or {},
            counts_eligible=self.counts_eligible,
            independent_rows=self.independent_rows,
            comma_columns=tuple(self.comma_columns or ()),
            has_spaced_categories=self.has_spaced_categories,
            by_rank=self.by_rank,
            max_changed=self.max_changed,
        )
        crowding = arrays.array("totals.crowding", np.float64, [1, 1, None])
        extent = extent_of(names, max(crowding.shape[-1], 1))
        snapshot = Snapshot(
            settings=settings,
            names=dict(names),
            tables={name: _totals(arrays, name, extent) for name in TABLES},
            era=self.era,
            roster=self.roster.restore() if self.roster else Roster(),
            catalogue=self.catalogue.restore(arrays, target.capacity, extent),
        )
        restore_market(snapshot, arrays)
        if self.ages:
            self.ages.restore(snapshot, arrays)
        else:
            assume_ages(snapshot)
        # The era is that of the last list or of the next. Without a window it stays 0.
        lists = snapshot.lists if settings.window else 0
        era_length = settings.controller_params().era_length
        if self.era not in (max(lists - 1, 0) // era_length, lists // era_length):
            raise InputError("its window is not at its latest list")
        for axis in SPELLED_AXES:
            if len(set(map(text_key, names[axis]))) == len(names[axis]):  # Or else it is damaged.
                snapshot = snapshot.with_spellings_merged(axis)
        return LiveState.resumed(snapshot)


def _totals(arrays: ArrayReader, name: str, extent: Extent) -> np.ndarray:
    if name in _OPTIONAL_TABLES and f"totals.{name}" not in arrays:
        return np.zeros(extent.shape(name))
    # Replicas that relieve one strain at once can take it below zero.
    low = -_LARGEST_TOTAL if "strain" in name else -np.inf if name == "settled" else 0
    # Under a window, later lists are weighted up, so such tables outgrow any count.
    high = np.inf if name in FADING else _LARGEST_TOTAL
    scopes, kinds, names = extent.shape(name)
    if name not in _FEWEST_KINDS:
        return arrays.array(f"totals.{name}", np.float64, [scopes, kinds, names], low, high)
    table = arrays.array(f"totals.{name}", np.float64, [scopes, None, names], low, high)
    if not _FEWEST_KINDS[name] <= table.shape[1] <= kinds:
        raise InputError(f"its totals {name!r} have the wrong shape")
    return np.pad(table, [(0, 0), (0, kinds - table.shape[1]), (0, 0)])
