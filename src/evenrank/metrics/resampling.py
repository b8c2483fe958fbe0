"""A seeded cluster bootstrap over per-unit sums, and the interval of a bounded mean.

Rows are summed by unit (a list, user or person) and by cell (usually a group), and the units are
resampled. A mean's resampled variance gives its effective sample size. Its interval is Clopper
and Pearson's at that size, widened by Student's t when few units hold the cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from evenrank.data.groups import Groups
from evenrank.kernels.resample import add_resampled, count_picks
from evenrank.metrics.intervals import Bounds, Estimate, covariance_by_layer

# More units than this are dealt at random into as many buckets, which are independent as well.
MOST_UNITS = 1000
_ROUNDING = 1e-12


class DrawLayer(NamedTuple):
    """One way to resample the rows.

    Attributes:
        units: int[rows], each row's unit.
        draws: float32[unit, resample], how many times each unit is drawn.
        sign: 1 if this layer's variance is added to the others', and −1 if it is subtracted.
        splits_lists: Whether the rows of one list can be in different units.
    """

    units: np.ndarray
    draws: np.ndarray
    sign: int
    splits_lists: bool

    def sums(self, amounts: np.ndarray, cells: np.ndarray | int, n_cells: int) -> np.ndarray:
        """float[unit, cell]: the sums of amounts[row]. Rows whose cell is −1 are left out."""
        slots = self.units * (n_cells + 1)
        slots += cells + 1
        sums = np.bincount(slots, amounts, len(self.draws) * (n_cells + 1))
        return sums.reshape(-1, n_cells + 1)[:, 1:]


class Cut(NamedTuple):
    """Corrects the bootstrap for a total that a cut-off fixes, such as the k places of a list.

    Drawing a row above the cut again pushes a row at the margin below it.

    Attributes:
        excess: float[rows], what each row takes beyond the average of its list.
        margin: float[rows], a weight that is high for the rows near the cut.
    """

    excess: np.ndarray
    margin: np.ndarray


def draw_layer(
    owners: np.ndarray,
    resamples: int,
    generator: np.random.Generator,
    *,
    sign: int = 1,
    splits_lists: bool = False,
) -> DrawLayer:
    """Draw the resamples of a layer in which each owner is a unit. `owners` is int[rows]."""
    present = np.flatnonzero(np.bincount(owners))
    size = min(len(present), MOST_UNITS)
    unit_of = np.zeros(present[-1] + 1, np.intp)
    unit_of[present] = generator.permutation(len(present)) % size
    draws = np.zeros((size, resamples), np.float32)
    count_picks(generator.integers(size, size=draws.shape, dtype=np.uint16), draws)
    return DrawLayer(unit_of[owners], draws, sign, splits_lists)


@dataclass(frozen=True)
class Resampler:
    """Computes means and shares with intervals. They share their draws, and so can be paired.

    Attributes:
        layers: The ways to resample, whose variances are combined.
        persons: int[rows]. If given, the rows of one person together weigh as one.
        counts: float[rows]. If given, a row weighs as that many.
        errors: float[position, resample], draws of the error in the logarithm of each estimated
            propensity.
    """

    layers: Sequence[DrawLayer]
    persons: np.ndarray | None = None
    counts: np.ndarray | None = None
    errors: np.ndarray | None = None

    def once(self, counted: np.ndarray) -> np.ndarray:
        """float[rows]: each row's weight, given which rows are `counted`. The others weigh 0."""
        if self.counts is not None:
            return counted * self.counts
        if self.persons is None:
            return counted.astype(np.float64)
        return counted / np.maximum(np.bincount(self.persons, counted), 1)[self.persons]

    def mean(
        self,
        values: np.ndarray,
        groups: Groups | None = None,
        *,
        weights: np.ndarray | None = None,
        top: float = 1.0,
        cut: Cut | None = None,
        drift: np.ndarray | None = None,
    ) -> Estimate:
        """Each group's mean, or the overall mean.

        Args:
            values: float[rows], from 0 to `top`. A row with NaN is left out.
            groups: The rows' groups. None gives one cell for all rows.
            weights: float[rows], for a weighted mean.
            top: The largest possible value, which bounds the interval.
            cut: The cut-off that produced the values, if any.
            drift: float[position, cell], the slope of the values' total in the logarithm of each
                estimated propensity.
        """
        cells, n_cells = (0, 1) if groups is None else (groups.codes, len(groups.names))
        counted = ~np.isnan(values)
        trials = self.once(counted)
        if cut is not None:
            pushed_out = self.layers[0].sums(cut.margin * trials, cells, n_cells).sum(axis=0)
            pushed_out /= cut.margin.sum() or 1
        if weights is not None:
            trials *= weights
        hits = np.where(counted, values, 0.0)
        hits *= trials
        sums = []
        for layer in self.layers:
            layer_hits = layer.sums(hits, cells, n_cells)
            moved = 0 if cut is None else layer.sums(cut.excess, 0, 1) * pushed_out
            sums.append(Sums(layer_hits / top, layer.sums(trials, cells, n_cells), moved / top))
        slopes = None if drift is None else Sums(drift / top, np.zeros_like(drift))
        return self.proportion(sums, drift=slopes).scaled(top)

    def share(self, amounts: np.ndarray, groups: Groups, *, of_all: bool = False) -> Estimate:
        """Each group's share of Σ amounts[row] over known groups, or over all rows if `of_all`."""
        sums = []
        for layer in self.layers:
            hits = layer.sums(amounts, groups.codes, len(groups.names))
            total = layer.sums(amounts, 0, 1) if of_all else hits.sum(axis=1, keepdims=True)
            sums.append(Sums(hits, np.broadcast_to(total, hits.shape)))
        return self.proportion(sums)

    @np.errstate(divide="ignore", invalid="ignore")
    def proportion(
        self, sums: Sequence["Sums"], *, of_pairs: bool = False, drift: "Sums | None" = None
    ) -> Estimate:
        """Σ hits / Σ trials of each cell, from each layer's sums.

        With `of_pairs`, a layer that splits lists has given half of each pair to each of its rows.
        Drawing a row again repeats its pairs in full, so that layer's deviations are doubled.
        `drift` has the slopes of both sums in the logarithm of each estimated propensity.
        """
        value, n = sums[0].quotients()
        is_mixed = np.minimum(value, 1 - value) > _ROUNDING
        replicates, units = [], []
        for layer, (hits, trials, moved) in zip(self.layers, sums, strict=True):
            stretch = 2 if of_pairs and layer.splits_lists else 1
            resampled = _totals(hits - moved * is_mixed, layer) / _totals(trials, layer)
            replicates.append(value[:, None] + stretch * (resampled - value[:, None]))
            # Kish's count, under which one unit that holds most of a cell is about one unit.
            units.append(n**2 / (trials**2).sum(axis=0) / stretch**2)
        if drift is not None and self.errors is not None:
            slopes = (drift.hits - value * drift.trials) / n
            replicates[0] += np.einsum("pc,pr->cr", slopes, self.errors)
        signs = np.array([layer.sign for layer in self.layers])
        whole_range = np.zeros_like(value), np.ones_like(value)
        stacked = np.stack(replicates, axis=1)
        estimate = Estimate(value, n, stacked, signs, lambda _: whole_range, len(value))
        fewest_units = np.min(units, axis=0)
        size = _effective_size(estimate, sums[0], fewest_units)

        @cache
        def bounds(alpha: float) -> Bounds:
            return _clopper_pearson(value, size, fewest_units - 1, alpha)

        return replace(estimate, bounds=bounds)


class ExactCounter(Resampler):
    """For an exact audit: all rows are one unit, and a mean is a fact with no interval."""

    @classmethod
    def of(
        cls, n_rows: int, persons: np.ndarray | None = None, counts: np.ndarray | None = None
    ) -> "ExactCounter":
        return cls([_one_unit(n_rows, splits_lists=False)], persons, counts)

    def proportion(
        self, sums: Sequence["Sums"], *, of_pairs: bool = False, drift: "Sums | None" = None
    ) -> Estimate:
        return Estimate.exact(*sums[0].quotients())


class Independent(Resampler):
    """For people who are independent trials: a rate's interval is binomial, and needs no draws."""

    @classmethod
    def of(cls, n_rows: int, counts: np.ndarray | None) -> "Independent":
        return cls([_one_unit(n_rows, splits_lists=True)], None, counts)

    def proportion(
        self, sums: Sequence["Sums"], *, of_pairs: bool = False, drift: "Sums | None" = None
    ) -> Estimate:
        return binomial(sums[0].hits[0], sums[0].trials[0])


def _one_unit(n_rows: int, *, splits_lists: bool) -> DrawLayer:
    return DrawLayer(np.zeros(n_rows, np.intp), np.empty((1, 0)), 1, splits_lists)


@np.errstate(divide="ignore", invalid="ignore")
def binomial(hits: np.ndarray, trials: np.ndarray) -> Estimate:
    """Rates that are independent of one another, with Clopper and Pearson's intervals."""
    value = np.clip(hits / trials, 0, 1)

    @cache
    def bounds(alpha: float) -> Bounds:
        return _clopper_pearson(value, trials, np.inf, alpha)

    return Estimate(value, trials, value[:, None, None], np.ones(1), bounds, len(value))


class Sums(NamedTuple):
    """One layer's sums, each float[unit, cell].

    `moved` are the hits that a unit takes from the others when it is drawn again; see `Cut`.
    """

    hits: np.ndarray
    trials: np.ndarray
    moved: np.ndarray | float = 0.0

    @np.errstate(divide="ignore", invalid="ignore")
    def quotients(self) -> tuple[np.ndarray, np.ndarray]:
        """For each cell: Σ hits / Σ trials, or NaN if there are no trials, and Σ trials."""
        n = np.maximum(self.trials.sum(axis=0), 0)  # A few weighted pairs can total under 0.
        return np.where(n > 0, np.clip(self.hits.sum(axis=0) / n, 0, 1), np.nan), n


def _totals(sums: np.ndarray, layer: DrawLayer) -> np.ndarray:
    """float[cell, resample]: the totals of sums[unit, cell] under each resample."""
    totals = np.zeros((sums.shape[1], layer.draws.shape[1]))
    add_resampled(np.array(sums, np.float64, order="C"), layer.draws, totals)
    return totals


def _effective_size(estimate: Estimate, sums: Sums, units: np.ndarray) -> np.ndarray:
    """The number of independent trials that would give each proportion its resampled variance."""
    value, n, deviations = estimate.value, estimate.n, estimate.deviations()
    by_layer = covariance_by_layer(deviations, deviations)
    variance = np.maximum(
        (by_layer * estimate.signs).sum(axis=1), by_layer[:, estimate.signs > 0].max(axis=1)
    )
    size = np.minimum(
        value * (1 - value) / variance * (units - 1) / units, np.maximum(n, units) ** 2
    )
    # Resampling shows no spread when all units agree, yet about 3 in `units` could be unlike them.
    size = np.where(variance < 1e-26, np.maximum(units, units**2 / 4), size)
    # With no hits (or no misses), one unseen unit could hold as many as any unit of any cell does.
    for is_extreme, events in [
        (value <= _ROUNDING, sums.hits),
        (1 - value <= _ROUNDING, sums.trials - sums.hits),
    ]:
        clump = events.max() if events.max() > 1e-9 else np.inf
        unseen = np.maximum(units, n / clump)
        # Weighted pairs can put a rate beyond its range, and the resamples then show how far.
        size = np.where(is_extreme, np.fmin(unseen, 1 / np.sqrt(variance)), size)
    return size


def _clopper_pearson(
    value: np.ndarray, size: np.ndarray, freedom: np.ndarray | float, alpha: float
) -> Bounds:
    """The interval at `size` trials, shrunk by (z / t)² for few degrees of `freedom`."""
    tail = alpha / 2
    size = size * (ndtri(tail) / stdtrit(np.maximum(freedom, 0.5), tail)) ** 2
    hits, misses = value * size, (1 - value) * size
    usable = (freedom >= 0.5) & (size > 0)
    low = np.where(usable & (hits > 1e-3), betaincinv(hits, misses + 1, tail), 0)
    high = np.where(usable & (misses > 1e-3), betaincinv(hits + 1, misses, 1 - tail), 1)
    return np.minimum(low, value), np.maximum(high, value)
