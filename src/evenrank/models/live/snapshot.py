"""A live state at one moment, to be judged or saved while lists go on being answered."""

import math
from dataclasses import dataclass

import numpy as np

from evenrank.kernels.live.totals import LISTS
from evenrank.models.live.catalogue import RunningCatalogue
from evenrank.models.live.settings import LiveSettings
from evenrank.models.live.totals import FADING, Extent

KIND = "live reranker"
AXES = ("segment", "group", "user_group", "category", "provider", "item")


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """`names` are by axis, and `tables` that fade are weighted as in their `era`."""

    settings: LiveSettings
    names: dict[str, list[str]]
    tables: dict[str, np.ndarray]
    era: int
    catalogue: RunningCatalogue

    @property
    def lists(self) -> int:
        return int(self.tables["traffic"][0, LISTS, 0])

    @property
    def extent(self) -> Extent:
        return extent_of(self.names, self.tables["crowding"].shape[-1])

    def recent(self, table: str) -> np.ndarray:
        """A table in which the latest list counts 1."""
        law = self.settings.law()
        age = self.lists - 1 - self.era * law.era_length
        return self.tables[table] / (math.exp(age * law.fading) if table in FADING else 1)


def extent_of(names: dict[str, list[str]], counts: int) -> Extent:
    segments, *others = (len(names[axis]) for axis in AXES)
    return Extent(1 + segments, *others, counts)  # type: ignore[call-arg]
