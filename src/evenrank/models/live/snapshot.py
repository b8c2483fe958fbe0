"""A copy of a live state, which can be judged or saved while the state goes on answering."""

import math
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from evenrank.data.names import name_key
from evenrank.kernels.live.totals import LISTS
from evenrank.models.live.market.catalogue import RunningCatalogue
from evenrank.models.live.roster import Roster
from evenrank.models.live.settings import LiveSettings
from evenrank.models.live.totals import FADING, PAIR_TABLES, TABLES, Extent

KIND = "live reranker"
# The axes along which a stream brings new names, in the order of the fields of `Extent`.
AXES = ("segment", "group", "user_group", "category", "provider", "item")
# Those on which a name has several spellings. The others hold ids.
SPELLED_AXES = AXES[:4]


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """A `LiveState` at one moment.

    Attributes:
        settings: The state's settings.
        names: The names along each of the `AXES`, in the order of their codes.
        tables: Each of `totals.TABLES`, as [scope, kind, name]. Those that fade are in the
            weights of the `era`; `recent` rescales them.
        era: Under a window, the era that those weights belong to. Else 0.
        catalogue: A copy of the catalogue, or a `glimpse` of it.
        roster: Which groups are real, and which were forgotten.
    """

    settings: LiveSettings
    names: dict[str, Sequence[str]]
    tables: Mapping[str, np.ndarray]
    era: int
    catalogue: RunningCatalogue
    roster: Roster = field(default_factory=Roster)

    @cached_property
    def lists(self) -> int:
        """How many lists have been counted, without any decay."""
        return int(self.tables["traffic"][0, LISTS, 0])

    @cached_property
    def extent(self) -> Extent:
        """The length of each axis of the tables."""
        return extent_of(self.names, self.tables["crowding"].shape[-1])

    @cached_property
    def latest_weight(self) -> float:
        """What the latest list counts for in the tables that fade."""
        if self.settings.window is None:
            return 1.0
        params = self.settings.controller_params()
        return math.exp((self.lists - 1 - self.era * params.era_length) * params.fading)

    def recent(self, table: str) -> np.ndarray:
        """A table, scaled so that the latest list has the weight 1. It may not be a copy."""
        has_faded = self.settings.window is not None and table in FADING
        return self.tables[table] / self.latest_weight if has_faded else self.tables[table]

    def with_spellings_merged(self, axis: str) -> "Snapshot":
        """With the totals of names such as `woman` and `woman.` added up, under the first."""
        spellings: dict[str, list[int]] = {}
        for code, name in enumerate(self.names[axis]):
            spellings.setdefault(name_key(name), []).append(code)
        if len(spellings) == len(self.names[axis]):
            return self
        along, merged = axis, list(spellings.values())
        names = [self.names[axis][codes[0]] for codes in merged]
        if axis == "segment":
            along, merged = "scope", [[0], *([1 + code for code in codes] for codes in merged)]
        tables = dict(self.tables)
        for name, axes in TABLES.items():
            if along in axes:
                at = axes.index(along)
                sums = [tables[name].take(codes, at).sum(at) for codes in merged]
                tables[name] = np.stack(sums, at)
        if axis == "group":  # Files with such spellings have no totals of pairs.
            extent = self.extent._replace(group=len(names))
            tables |= {name: np.zeros(extent.shape(name)) for name in PAIR_TABLES}
        return replace(self, names=self.names | {axis: names}, tables=tables)


def extent_of(names: Mapping[str, Sized], crowding: int) -> Extent:
    """The extent for these names along each of the `AXES`, and this length of "crowding"."""
    segments, *others = (len(names[axis]) for axis in AXES)
    return Extent(1 + segments, *others)._replace(crowding=crowding)
