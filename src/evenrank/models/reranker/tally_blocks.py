"""The layout of a re-ranker's tallies: one flat vector, cut into a block for each constraint.

A tally is what one group, provider or item gets from the chosen rows. The solvers see only the
vector and bounds on it. A block knows which entries are whose, and turns them into `Counts`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.data.ids import id_text
from evenrank.fairness.bound import Bound
from evenrank.fairness.constraints import TalliedConstraint
from evenrank.fairness.constraints.base import OffsetTable
from evenrank.fairness.counts import Counts


class TallyTotals(NamedTuple):
    """What some chosen rows add up to.

    Attributes:
        tallies: [tallies], the flat vector.
        slots: [1 + segments], the number of chosen rows: overall, and then in each segment.
        exposure: The same, with each row weighted by its position.
    """

    tallies: np.ndarray
    slots: np.ndarray
    exposure: np.ndarray


@dataclass(frozen=True, kw_only=True)
class TallyBlock:
    """One constraint's tallies, either over all the lists or within each segment.

    They are laid out as [segment, category, name], from the entry `first` of the flat vector. A
    block that `is_retest` counts only the complete lists. One that `is_of_unknown` counts the rows
    of unknown group beside another, for the solvers alone. The other fields are those of `Counts`.
    """

    constraint: TalliedConstraint
    first: int
    names: Sequence[str] | pl.Series
    sizes: np.ndarray
    attribute: str | None
    segments: Sequence[str | None]
    categories: Sequence[str | None]
    set_aside: np.ndarray | bool
    is_retest: bool = False
    is_of_unknown: bool = False

    @property
    def table(self) -> OffsetTable:
        """The table of offsets that steers these tallies."""
        return self.constraint.table

    @property
    def bounds(self) -> tuple[Bound, ...]:
        """One for each name, or one for all."""
        return self.constraint.bounds

    @property
    def metric(self) -> str:
        return self.constraint.metric

    @property
    def is_ratio(self) -> bool:
        return self.constraint.is_ratio

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.segments), len(self.categories), len(self.names)

    @property
    def is_aside(self) -> np.ndarray:
        """Of its `shape`: whether each tally is of a group that takes no part in the ratio."""
        return np.broadcast_to(self.set_aside, self.shape)

    @property
    def compared_sizes(self) -> np.ndarray:
        """Of its `shape`: each tally's size, or 0 if it takes no part."""
        return np.where(self.is_aside, 0, self.sizes)

    @property
    def span(self) -> slice:
        """Its entries in the flat vector."""
        return slice(self.first, self.first + math.prod(self.shape))

    @property
    def scope(self) -> slice:
        """Its rows in an array that has all the lists first, and then each segment."""
        return slice(0, 1) if self.segments[0] is None else slice(1, None)

    def of(self, by_tally: np.ndarray) -> np.ndarray:
        """A view, in its `shape`, of its entries in an array that has one for each tally."""
        return by_tally[self.span].reshape(self.shape)

    def name(self, code: int) -> str:
        """The name at a place on the last axis."""
        return id_text(self.names, code) if isinstance(self.names, pl.Series) else self.names[code]

    def available(self, totals: TallyTotals) -> np.ndarray:
        """[segment], all the slots there, or all the exposure if positions count."""
        return (totals.exposure if self.constraint.by_position else totals.slots)[self.scope]

    def limits(self, totals: TallyTotals) -> tuple[np.ndarray, np.ndarray]:
        """The least and the most that each tally may be, unless the constraint is a ratio."""
        sizes = np.broadcast_to(self.sizes, self.shape)
        return self.constraint.limits(sizes, self.available(totals)[:, None, None])

    def counts(self, totals: TallyTotals) -> Counts:
        """Its part of the totals, for its constraint to judge."""
        return Counts(
            names=self.names,
            tallies=self.of(totals.tallies),
            sizes=self.sizes,
            slots=totals.slots[self.scope],
            exposure=totals.exposure[self.scope],
            attribute=self.attribute,
            segments=self.segments,
            categories=self.categories,
            set_aside=self.set_aside,
        )
