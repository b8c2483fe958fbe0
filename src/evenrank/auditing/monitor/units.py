"""The independent units of each window, from whose sums the variance of a rate is estimated.

A unit is normally an *owner*: a user, or else a query id, with all its lists in the window. In a
log of decisions with few openings it is a person. Beyond `MOST_UNITS`, several share a unit, as in
an audit.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from evenrank.auditing.monitor.scopes import Scope
from evenrank.data.candidates import Candidates
from evenrank.data.dependence import are_enough, joined
from evenrank.metrics.record import METRICS, MetricResult
from evenrank.metrics.resampling import MOST_UNITS
from evenrank.metrics.unit_sums import SummedRates, summing_rows, summing_units
from evenrank.metrics.units import Units


class WindowUnits(NamedTuple):
    """How one window is divided into units.

    Attributes:
        summing: What makes the audit's metrics keep each unit's sums.
        numbers: int[units], each unit's number, which is the same in every window. None if the
            units cannot be followed from one window to the next.
        overlaps: float[earlier windows], how far each had the same owners, from 0 to 1.
    """

    summing: Units
    numbers: np.ndarray | None
    overlaps: np.ndarray


class UnitSums(NamedTuple):
    """A figure's rates as sums: a cell's rate is Σ over terms of scale · Σ hits / Σ trials.

    Attributes:
        hits: float[term, unit, cell].
        trials: float[term, unit, cell].
        scale: float[term, cell]. NaN where a cell has no rate.
    """

    hits: np.ndarray
    trials: np.ndarray
    scale: np.ndarray


class _Recurrence:
    """The cosine similarity between windows' counts of lists (or rows) by owner."""

    def __init__(self, windows: np.ndarray, owners: np.ndarray, n_windows: int) -> None:
        shape = n_windows + 1, owners.max(initial=0) + 1
        self._counts = csr_array((np.ones(len(windows)), (windows, owners)), shape)
        lengths = np.sqrt(self._counts.power(2).sum(axis=1))
        self._counts.data /= np.repeat(lengths, np.diff(self._counts.indptr))
        self._by_owner = self._counts.T.tocsr()
        self._recurs = np.diff(self._by_owner.indptr).max(initial=0) > 1

    def overlaps(self, window: int) -> np.ndarray:
        """float[window], its similarity to each earlier one."""
        if not self._recurs:
            return np.zeros(window)
        return (self._counts[window : window + 1] @ self._by_owner).toarray()[0, :window]


class UnitChooser:
    """Divides the windows of one scope into units."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        ends = [window.last for window in scope.windows]
        window_of_list = np.searchsorted(ends, scope.periods)
        self._owners = _Recurrence(window_of_list, scope.owners, len(ends))
        candidates = scope.log.data.lists
        if candidates.has_top or candidates.persons is None:
            return
        windows = window_of_list[scope.places_of(scope.rows)]
        persons = candidates.persons[scope.rows]
        order = np.lexsort([persons, windows])
        numbers = joined(persons[order])
        self._persons = _Recurrence(windows[order], numbers, len(ends))
        # Drawn by lot, since ids may be sorted by outcome, and units of an even mix would hide
        # the variance.
        self._person_codes, firsts = np.unique(persons[order], return_index=True)
        lots = np.random.default_rng(0).integers(MOST_UNITS, size=len(firsts))
        self._person_units = lots[numbers[firsts]]

    def by_list(self, window: int, lists: Candidates) -> WindowUnits:
        """Units of whole lists."""
        owners = self._scope.owners[self._scope.windows[window].lists] % MOST_UNITS
        numbers, codes, sizes = np.unique(owners, return_inverse=True, return_counts=True)
        if are_enough(sizes):
            summing = _weighted(summing_units(lists, codes), lists)
            return WindowUnits(summing, numbers, self._owners.overlaps(window))
        # A few owners have most of the lists, so each list stands in for one.
        summing = _weighted(summing_units(lists, np.arange(len(owners)) % MOST_UNITS), lists)
        return WindowUnits(summing, None, np.zeros(window))

    def by_person(self, window: int, people: Candidates, rows: np.ndarray) -> WindowUnits:
        """Units of people. `rows` has the numbers of the window's rows among the log's."""
        persons = self._scope.log.data.lists.persons
        if persons is not None:
            units = self._person_units[np.searchsorted(self._person_codes, persons[rows])]
            numbers, codes, sizes = np.unique(units, return_inverse=True, return_counts=True)
            if are_enough(sizes):
                summing = _weighted(summing_rows(people, codes), people)
                return WindowUnits(summing, numbers, self._persons.overlaps(window))
        if people.counts is None:
            # The rows are sorted by outcome, so they too are dealt by lot.
            codes = np.random.default_rng(window).permutation(len(people)) % MOST_UNITS
        else:
            codes = np.zeros(len(people), np.intp)  # `unit_sums` deals the people of these rows.
        return WindowUnits(_weighted(summing_rows(people, codes), people), None, np.zeros(window))


def _weighted(units: Units, lists: Candidates) -> Units:
    """With each row weighted by its count, and the rows of one person together as one."""
    if lists.has_top:
        return units
    return units._replace(rows=replace(units.rows, persons=lists.counted_once, counts=lists.counts))


def unit_sums(rates: MetricResult, lists: Candidates, window: int, by_people: bool) -> UnitSums:
    """The sums behind rates that were measured on a window's `lists` with its `summing`."""
    assert isinstance(rates.estimate, SummedRates)
    terms = rates.estimate.terms
    sums = UnitSums(
        hits=np.array([term.hits for term in terms]),
        trials=np.array([term.trials for term in terms]),
        scale=np.array([term.scale for term in terms]),
    )
    if not by_people:
        return sums
    if METRICS[rates.metric].best == "low":
        return _with_whole_pairs(sums)
    if lists.counts is None:
        return sums
    return _dealt(sums, min(int(lists.counts.sum()), MOST_UNITS), window)


def _with_whole_pairs(sums: UnitSums) -> UnitSums:
    """Double each unit's deviation from the rate, and keep the totals.

    Each person was given half of each of their pairs, but leaving one out removes the whole pairs.
    """
    totals = sums.trials.sum(axis=1, keepdims=True)
    rates = sums.hits.sum(axis=1, keepdims=True) / np.where(totals > 0, totals, 1)
    return sums._replace(hits=2 * sums.hits - rates * sums.trials)


def _dealt(sums: UnitSums, n_units: int, window: int) -> UnitSums:
    """Deal the people of a table of counts into units by lot, without a row for each."""
    hits, trials = (np.rint(values[:, 0]).astype(np.int64) for values in (sums.hits, sums.trials))
    generator, chances = np.random.default_rng(window), np.full(n_units, 1 / n_units)
    dealt_hits, dealt_misses = (
        generator.multinomial(people, chances).swapaxes(1, 2).astype(float)
        for people in (hits, trials - hits)
    )
    return sums._replace(hits=dealt_hits, trials=dealt_hits + dealt_misses)
