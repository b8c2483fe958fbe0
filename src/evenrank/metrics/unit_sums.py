"""Rates that keep each unit's hits and trials, for the tests of certificates and of the monitor.

Measured with `summing_units`, every metric gives its usual values as `SummedRates`. Nothing is
resampled, and there are no intervals: the caller builds its own test from the sums.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.metrics.intervals import Estimate
from evenrank.metrics.resampling import DrawLayer, Resampler, Sums
from evenrank.metrics.units import Units


class Term(NamedTuple):
    """A rate for each cell: scale · Σ hits / Σ trials.

    Attributes:
        hits: float[unit, cell].
        trials: float[unit, cell].
        scale: float[cell].
        spread: float[source, cell], how far each source of error in the estimated propensities
            moves the quotient.
    """

    hits: np.ndarray
    trials: np.ndarray
    scale: np.ndarray
    spread: np.ndarray


@dataclass(frozen=True)
class SummedRates(Estimate):
    """An estimate whose value in each cell is the sum of its `terms`."""

    terms: tuple[Term, ...] = ()

    def scaled(self, factor: float | np.ndarray) -> "SummedRates":
        terms = tuple(term._replace(scale=term.scale * factor) for term in self.terms)
        return replace(self, value=self.value * factor, terms=terms)

    def plus(self, other: Estimate) -> "SummedRates":
        assert isinstance(other, SummedRates)
        return replace(self, value=self.value + other.value, terms=self.terms + other.terms)


class _Summer(Resampler):
    """A resampler with one layer and no draws, whose proportions are `SummedRates`."""

    @np.errstate(divide="ignore", invalid="ignore")
    def proportion(
        self, sums: Sequence[Sums], *, of_pairs: bool = False, drift: Sums | None = None
    ) -> SummedRates:
        ((hits, trials, moved),) = sums
        value, n = sums[0].quotients()
        spread = np.zeros((0, len(n)))
        if drift is not None and self.errors is not None:
            spread = self.errors.T @ ((drift.hits - value * drift.trials) / n)
        # What is moved adds up to nothing: it only tells how a cut-off follows the sample.
        term = Term(hits - moved * ((value > 0) & (value < 1)), trials, np.ones(len(n)), spread)
        unknown = np.full(len(n), np.nan)
        replicates, signs = unknown[:, None, None], np.ones(1)
        return SummedRates(
            value, n, replicates, signs, lambda _: (unknown, unknown), len(n), (term,)
        )


def summing_units(lists: Candidates, units: np.ndarray) -> Units:
    """Units that sum by list. `units` is int[lists], each list's unit as a dense code."""
    by_list = DrawLayer(units.astype(np.intp), np.empty((units.max() + 1, 0), np.float32), 1, False)
    by_row = by_list._replace(units=by_list.units[lists.queries])
    errors = lists.propensities.spread if lists.propensities else None
    rows = _Summer([by_row], lists.counted_once, errors=errors)
    return Units(rows, _Summer([by_list], lists.receivers, errors=errors), "lists")


def summing_rows(lists: Candidates, units: np.ndarray) -> Units:
    """Units for the pairs of one list. `units` is int[rows]. A row gets half of each pair."""
    by_row = DrawLayer(units.astype(np.intp), np.empty((units.max() + 1, 0), np.float32), 1, True)
    errors = lists.propensities.spread if lists.propensities else None
    return Units(_Summer([by_row], errors=errors), _Summer([]), "rows")
