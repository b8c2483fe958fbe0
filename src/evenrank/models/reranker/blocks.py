"""Every target in one form: rates, each a tally of chosen rows over a size, and bounds on them.

A ratio bounds the lowest rate of a family against the highest. Other targets bound each rate.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.data.ids import id_text
from evenrank.fairness.bound import Bound
from evenrank.fairness.checks import got_nothing
from evenrank.metrics.market import at_least, at_most, capacity_used, served
from evenrank.metrics.standing import TOO_FEW_LEFT
from evenrank.models.reranker.checks import TallyCheck

_RATIOS = ("impact_ratio", "exposure_ratio", "equity")


class TallyTotals(NamedTuple):
    """Every tally, and the `slots` and `exposure` of all rows: overall, and then by segment."""

    tallies: np.ndarray
    slots: np.ndarray
    exposure: np.ndarray


@dataclass(frozen=True, kw_only=True)
class TallyBlock:
    """The tallies of one metric, laid out as [segment, category, name] from tally `first` on.

    A layer is for all rows or for each segment. `table` names the offsets that serve it, and
    `bounds` has one for each name, or one for all. `sizes` are the denominators of a ratio's rates,
    the items' capacities, or else each name's part of all slots. `aside` marks the groups that
    take no part in a ratio, by [segment, 1, name].
    """

    table: str
    bounds: tuple[Bound, ...]
    names: Sequence[str] | pl.Series
    sizes: np.ndarray
    attribute: str | None = None
    segments: Sequence[str | None] = (None,)
    categories: Sequence[str | None] = (None,)
    first: int = 0
    aside: np.ndarray | None = None

    @property
    def metric(self) -> str:
        return self.bounds[0].metric

    @property
    def is_ratio(self) -> bool:
        return self.metric in _RATIOS

    @property
    def is_weighted(self) -> bool:
        return self.table == "exposure"

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.segments), len(self.categories), len(self.names)

    @property
    def is_aside(self) -> np.ndarray:
        return np.broadcast_to(False if self.aside is None else self.aside, self.shape)

    @property
    def compared_sizes(self) -> np.ndarray:
        """Each tally's size, or 0 if it takes no part."""
        return np.where(self.is_aside, 0, self.sizes)

    @property
    def span(self) -> slice:
        return slice(self.first, self.first + math.prod(self.shape))

    @property
    def scope(self) -> slice:
        """Its rows in an array that has all the data first, and then each segment."""
        return slice(0, 1) if self.segments[0] is None else slice(1, None)

    def of(self, by_tally: np.ndarray) -> np.ndarray:
        """A view of its own entries."""
        return by_tally[self.span].reshape(self.shape)

    def name(self, code: int) -> str:
        return id_text(self.names, code) if isinstance(self.names, pl.Series) else self.names[code]

    def totals(self, counts: TallyTotals) -> np.ndarray:
        """The slots or the exposure of each of its segments."""
        return (counts.exposure if self.is_weighted else counts.slots)[self.scope]

    def limits(self, counts: TallyTotals) -> tuple[np.ndarray, np.ndarray]:
        """The least and the most of each tally, for a layer that is no ratio."""
        sizes = np.broadcast_to(self.sizes, self.shape)
        if self.table == "item":
            return np.zeros(self.shape), sizes
        sizes = sizes * self.totals(counts)[:, None, None]
        lows, highs = np.array([bound[1:] for bound in self.bounds]).T
        low, high = lows * sizes, np.where(highs < 1, np.minimum(highs, 1) * sizes, np.inf)
        return (low, high) if self.is_weighted else (at_least(low), at_most(high))

    def checks(self, before: TallyTotals, after: TallyTotals) -> Iterator[TallyCheck]:
        for old, new in zip(self._checks(before), self._checks(after), strict=True):
            yield replace(new, before=old.value)

    def _checks(self, counts: TallyTotals) -> Iterator[TallyCheck]:
        tallies, sizes = self.of(counts.tallies), self.compared_sizes
        for segment, category in np.ndindex(self.shape[:2]):
            blank = TallyCheck(
                metric=self.metric,
                bound=self.bounds[0],
                value=math.nan,
                before=math.nan,
                attribute=self.attribute,
                segment=self.segments[segment],
                category=self.categories[category],
                undefined="no group is shown any" if self.is_ratio else "no list holds a row",
            )
            own = tallies[segment, category], sizes[segment, category]
            if self.is_ratio:
                yield self._ratio(blank, *own, self.is_aside[segment, category])
                continue
            total = float(self.totals(counts)[segment])
            if not self.bounds[0].is_share:
                yield self._worst(blank, *own, total)
                continue
            n = int(counts.slots[self.scope][segment])
            for name, bound, tally in zip(self.names, self.bounds, own[0], strict=True):
                share = float(tally / total) if total else math.nan
                yield replace(blank, bound=bound, group=name, value=share, n=n)

    def _ratio(
        self, check: TallyCheck, tallies: np.ndarray, sizes: np.ndarray, is_aside: np.ndarray
    ) -> TallyCheck:
        present = np.flatnonzero(sizes)
        rates, check = tallies[present] / sizes[present], replace(check, n=int(sizes.sum()))
        if len(rates) > 1 and rates.any():
            ends = present[np.argsort(rates, kind="stable")[[0, -1]]]
            behind, ahead = map(self.name, ends)
            ratio, fewest = float(rates.min() / rates.max()), int(sizes[ends].min())
            check = replace(check, value=ratio, group=behind, versus=ahead, fewest=fewest)
        elif len(sizes) < 2:
            check = replace(check, undefined="there are not two groups to compare")
        elif is_aside.any() and len(rates) < 2:
            check = replace(check, undefined=TOO_FEW_LEFT)
        if absent := list(compress(self.names, (sizes == 0) & ~is_aside)):
            why = got_nothing(absent, check.category is None)
            if not math.isnan(check.value):
                why += f"; among the other groups it is {check.value:.6g}"
            return replace(check, value=math.nan, group=absent[0], undefined=why)
        return check

    def _worst(
        self, check: TallyCheck, tallies: np.ndarray, sizes: np.ndarray, total: float
    ) -> TallyCheck:
        if not (total and len(tallies)):
            return replace(check, undefined="no item has a provider") if total else check
        if self.table == "item":
            rates, outside = capacity_used(tallies, sizes), tallies > sizes
            worst = int(rates.argmax())
        else:
            rates = served(tallies, sizes, total)
            outside = tallies < at_least(self.bounds[0].low * sizes * total)
            worst = int(rates.argmin())
        named = {"group": self.name(worst), "n": len(rates), "outside": int(outside.sum())}
        return replace(check, value=float(rates[worst]), **named)  # type: ignore[arg-type]
