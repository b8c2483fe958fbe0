"""Stratified 2×2 tables: each group against a reference group, within segments or within lists.

It gives Mantel and Haenszel's combined ratio of rates, the Cochran–Mantel–Haenszel test, and
Kitagawa's split of a gap into a part within strata and a part between them.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from evenrank.data.groups import Groups
from evenrank.kernels.formulas import stratum_terms
from evenrank.metrics.intervals import Bounds, Estimate, ratio
from evenrank.metrics.resampling import DrawLayer, Resampler, Sums, binomial
from evenrank.metrics.significance import SMALLEST_P, TwoByTwo

# With fewer expected outcomes of either kind, a normal interval on the logarithm covers too seldom.
_FEWEST_OUTCOMES = 10
_quiet = np.errstate(divide="ignore", invalid="ignore")


class Cells(NamedTuple):
    """The first four arguments of `Strata`."""

    selected: np.ndarray
    people: np.ndarray
    groups: Groups
    strata: np.ndarray


class StratumSums(NamedTuple):
    """One side's sums over the strata that it shares with another. All are additive.

    Attributes:
        hits: Its selected, each weighted by the other side's share of the stratum.
        spread: Its part of the numerator of Greenland and Robins's variance.
        weight: The strata's weights, which are the same for both sides.
        squares: Each weight's square over this side's size, which gives its effective size.
    """

    hits: np.ndarray
    spread: np.ndarray
    weight: np.ndarray
    squares: np.ndarray


@_quiet
def combined_ratio(sums: StratumSums, base: StratumSums) -> Estimate:
    """Mantel and Haenszel's ratio of rates, with an interval for independent people.

    The interval is normal on the logarithm. With few outcomes, it is that of a ratio of two
    binomial rates at their effective sizes.
    """
    error = np.sqrt((sums.spread + base.spread) / (sums.hits * base.hits))
    size, base_size = sums.weight**2 / sums.squares, base.weight**2 / base.squares
    rate = binomial(size * sums.hits / sums.weight, size)
    base_rate = binomial(base_size * base.hits / base.weight, base_size)
    exact = ratio(rate, base_rate)
    fewest = np.min(
        [side.n * np.minimum(side.value, 1 - side.value) for side in (rate, base_rate)], axis=0
    )

    def bounds(alpha: float) -> Bounds:
        reach = np.exp(-ndtri(alpha / 2) * error)
        normal = exact.value / reach, exact.value * reach
        low, high = np.where(fewest >= _FEWEST_OUTCOMES, normal, exact.bounds(alpha))
        return low, high

    return replace(exact, bounds=bounds)


class Strata:
    """A 2×2 table for each stratum and each group that shares it with the reference.

    The methods return an entry for each group.

    Args:
        selected: float[rows], each row's chance or rate of selection.
        people: float[rows], how many people it counts for.
        groups: The rows' groups.
        strata: int[rows], each row's stratum, from 0.
        reference: The code of the reference group.

    Attributes:
        tables: The tables, as parallel arrays.
        codes: The group of each table.
    """

    def __init__(
        self,
        selected: np.ndarray,
        people: np.ndarray,
        groups: Groups,
        strata: np.ndarray,
        reference: int,
    ) -> None:
        self.selected, self.people, self.groups = selected, people, groups
        self.strata, self.reference = strata, reference
        width, self.n_strata = len(groups.names) + 1, int(strata.max()) + 1
        self._cell_of = strata.astype(np.int64) * width + groups.codes + 1
        if self.n_strata * width <= 2 * len(strata):
            cells = np.arange(self.n_strata * width)
        else:  # Most cells would be empty, so only those with rows are kept.
            cells, self._cell_of = np.unique(self._cell_of, return_inverse=True)
        self._stratum, codes = np.divmod(cells, width)
        hits = np.bincount(self._cell_of, selected * people, len(cells))
        trials = np.bincount(self._cell_of, people, len(cells))
        is_base = codes == reference + 1
        base_hits = np.bincount(self._stratum, hits * is_base)[self._stratum]
        base_trials = np.bincount(self._stratum, trials * is_base)[self._stratum]
        self._all, self._codes = TwoByTwo(hits, trials, base_hits, base_trials), codes
        self._kept = (codes > 0) & (trials > 0) & (base_trials > 0)
        self.tables = TwoByTwo(*(column[self._kept] for column in self._all))
        self.codes = codes[self._kept] - 1

    def against(self, reference: int, among: np.ndarray | None = None) -> "Strata":
        """The same strata, held against another group. `among` [group] marks those to keep."""
        selected, people, groups, strata = self.cells()
        if among is None:
            return Strata(selected, people, groups, strata, reference)
        kept = np.flatnonzero(np.append(among, False)[groups.codes] | (groups.codes == reference))
        return Strata(selected[kept], people[kept], groups.take(kept), strata[kept], reference)

    def cells(self) -> Cells:
        """The rows, merged into one for each stratum and group."""
        hits, trials = self._all[:2]
        groups = replace(self.groups, codes=self._codes - 1, parts=())
        return Cells(hits / np.where(trials, trials, 1), trials, groups, self._stratum)

    @_quiet
    def ratios_to(self, references: Sequence[int]) -> np.ndarray:
        """[reference, group]: `against(reference).ratio().value`, at a small part of its cost."""
        kept = np.flatnonzero((self._codes > 0) & (self._all.trials > 0))
        hits, trials, count = self._all.hits[kept], self._all.trials[kept], len(self.groups.names)
        codes, strata = self._codes[kept] - 1, self._stratum[kept]
        ratios = np.empty((len(references), count))
        for at, reference in enumerate(references):
            cells = np.flatnonzero(codes == reference)
            base_hits, base_trials = (
                np.bincount(strata[cells], each[cells], self.n_strata)[strata]
                for each in (hits, trials)
            )
            sizes = trials + base_trials
            above = np.bincount(codes, hits * base_trials / sizes, count)
            ratios[at] = above / np.bincount(codes, base_hits * trials / sizes, count)
        return ratios

    @_quiet
    def pooled_rates(self) -> np.ndarray:
        """Each group's rate over all the strata together."""
        size = len(self.groups.names) + 1
        hits, trials = (np.bincount(self._codes, each, size)[1:] for each in self._all[:2])
        return hits / trials

    def total(self, values: np.ndarray) -> np.ndarray:
        """Each group's sum over the strata that it shares with the reference."""
        return np.bincount(self.codes, values, len(self.groups.names))

    def ratio(self) -> Estimate:
        """Each group's `combined_ratio` to the reference."""
        hits, trials, base_hits, base_trials = self.tables
        sums = map(self.total, stratum_terms(hits, trials, base_hits, base_trials))
        base_sums = map(self.total, stratum_terms(base_hits, base_trials, hits, trials))
        combined = combined_ratio(StratumSums(*sums), StratumSums(*base_sums))
        return replace(combined, n=self.total(trials))

    @_quiet
    def resampled_ratio(self, resampler: Resampler) -> Estimate:
        """The same ratio, as one of two weighted rates whose units are resampled together."""
        tables, count = self._all, len(self.groups.names)
        # A group's row weighs the reference's share of its table, and the other way round.
        row_weights = np.where(self._kept, tables.base_trials / tables.size, 0)[self._cell_of]
        base_weights = np.zeros((self.n_strata, count))
        base_weights[self._stratum[self._kept], self.codes] = self.tables.trials / self.tables.size
        base_strata = np.where(self.groups.codes == self.reference, self.strata, -1)

        def of_groups(layer: DrawLayer, amounts: np.ndarray) -> np.ndarray:
            return layer.sums(amounts * row_weights, self.groups.codes, count)

        def of_reference(layer: DrawLayer, amounts: np.ndarray) -> np.ndarray:
            by_stratum = layer.sums(amounts, base_strata, self.n_strata)
            return np.einsum("us,sg->ug", by_stratum, base_weights)

        hits = self.selected * self.people
        rates, base_rates = (
            resampler.proportion(
                [Sums(sums(layer, hits), sums(layer, self.people)) for layer in resampler.layers]
            )
            for sums in (of_groups, of_reference)
        )
        return replace(ratio(rates, base_rates), n=self.total(self.tables.trials))

    @_quiet
    def p_values(self) -> np.ndarray:
        """Cochran, Mantel and Haenszel's test that the rates are equal in every stratum."""
        excess, variance = map(self.total, self.tables.excess())
        return np.maximum(2 * ndtr(-np.abs(excess) / np.sqrt(variance)), SMALLEST_P)

    @_quiet
    def gap_within(self) -> np.ndarray:
        """Kitagawa's part of the gap in rates: each stratum's gap, under their mean mix."""
        hits, trials, base_hits, base_trials = self.tables
        sizes = np.bincount(self._codes, self._all.trials, len(self.groups.names) + 1)[1:]
        mix = (trials / sizes[self.codes] + base_trials / sizes[self.reference]) / 2
        return self.total(mix * (hits / trials - base_hits / base_trials))

    @_quiet
    def overlap(self) -> np.ndarray:
        """The share of a group's and the reference's selected whose strata can compare the two."""
        chosen = self.tables.hits + self.tables.base_hits
        hits = np.bincount(self._codes, self._all.hits, len(self.groups.names) + 1)[1:]
        return self.total(chosen * (chosen < self.tables.size)) / (hits + hits[self.reference])

    @_quiet
    def unevenness(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A test of heterogeneity: whether some strata favour a group and others the reference.

        Returns the variance between strata over what chance would give, its z score, and the
        standard deviation between strata of the logarithm of their ratio of rates.
        """
        excess, variance = self.tables.excess()
        common = np.nan_to_num(self.total(excess) / self.total(variance))[self.codes]
        beyond = (excess - common * variance) ** 2 - variance
        total = self.total(beyond)
        # A few strata show no spread of their own, and chance gives their total a long tail.
        by_chance = total / np.sqrt(2 * self.total(variance**2))
        by_spread = total / np.sqrt(self.total(beyond**2))
        is_few = self.total(variance > 0) < 30
        # A table's excess is about its variance times its log odds ratio. Times the share who
        # were not selected, that is the log ratio of rates.
        rejected = 1 - (self.tables.hits + self.tables.base_hits) / self.tables.size
        deviation = np.sqrt(self.total(beyond * rejected**2) / self.total(variance**2))
        z = np.where(is_few, by_chance / 3, by_spread)
        return 1 + total / self.total(variance), z, deviation
