"""How far each cell of a figure is beyond its bound in one window, in standard errors.

A *cell* is one rate of a figure, such as a group's selection rate. A bound is linear in rates:

    ratio   r · rival's rate − cell's rate ≤ 0
    gap     cell's rate − rival's rate − tolerance ≤ 0
    share   floor − cell's rate ≤ 0

The left side is the *excess*. Multiplied by the rates' denominators it is a polynomial in sums over
units, whose jackknife has no bias for up to two rates, however few units hold a group.
"""

from collections.abc import Hashable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from evenrank.auditing.monitor.units import UnitSums
from evenrank.fairness.bound import Bound
from evenrank.fairness.inequalities import LinearInequality, compared_rates, sides_of
from evenrank.fairness.target import Target
from evenrank.metrics.record import METRICS, Key, MetricResult

# A variance means little until this many units have held the cell, and this many should have hit.
_FEWEST_HOLDERS, _FEWEST_EVENTS = 20, 10
# Units that all agree show no spread, yet about three could be unlike them.
_UNSEEN_UNITS = 3
_MEMORY = 0.8  # the weight that a window keeps, after each later one, in what counts as recent
_NO_RIVAL = -1
_quiet = np.errstate(divide="ignore", invalid="ignore")


class Excess(NamedTuple):
    """One window's results for the n inequalities of a figure that had enough data.

    Attributes:
        inequalities: Those that were tested.
        rivals: For each, the cell that it compares with, or None for a share.
        z: float[n], the excess over its usual standard error.
        variance: float[n], that of z.
        residuals: float[unit, n], each unit's part in the excess, in columns of unit length.
        error: float[n], the standard error of a recent window, in the rates' units. It is infinite
            if this window lacks a cell.
        rival_rates: float[n], the rival's recent rate.
    """

    inequalities: list[LinearInequality]
    rivals: list[Key | None]
    z: np.ndarray
    variance: np.ndarray
    residuals: np.ndarray
    error: np.ndarray
    rival_rates: np.ndarray


class _RunningSums:
    """Sums of a fixed shape for each key, along a last axis that grows as keys appear."""

    def __init__(self, *shape: int) -> None:
        self.places: dict[Hashable, int] = {}
        self.sums = np.zeros((*shape, 0))

    def find(self, keys: Sequence[Hashable]) -> np.ndarray:
        """The keys' places on the last axis."""
        places = np.array([self.places.setdefault(key, len(self.places)) for key in keys], int)
        if more := len(self.places) - self.sums.shape[-1]:
            self.sums = np.concatenate([self.sums, np.zeros((*self.sums.shape[:-1], more))], -1)
        return places

    def add(self, places: np.ndarray, sums: list[np.ndarray], keep: float = 1) -> np.ndarray:
        """Add `sums` to `keep` times the old ones, and return the result."""
        self.sums[..., places] = updated = keep * self.sums[..., places] + np.array(sums)
        return updated


class FigureHistory:
    """What the windows so far have shown of one figure.

    Attributes:
        rates_metric: The metric of the rates that the figure compares.
        waiting: The cells that have had too little data to be tested.
        holders: By cell, the units of the latest window that held it.
        hitters: The units of the latest window that had a hit in any cell.
    """

    def __init__(self, figure: MetricResult, target: Target, n_terms: int) -> None:
        self._is_gap = METRICS[figure.metric].best == "low"
        # Every window asks for the same few.
        self._bound_of = cache(partial(target.bound, figure.metric))
        self._inequalities_of = cache(sides_of)
        self.rates_metric = compared_rates(figure).metric
        self._n_terms, self._recent = n_terms, _RunningSums(3, n_terms)
        self.forget_units()
        # Each window's number, its cells, and their totals as float[(amounts, trials), term, cell].
        self._windows: list[tuple[int, list[Key], np.ndarray]] = []
        self.waiting: list[Key] = []
        self.holders: dict[Key, int] = {}
        self.hitters = 0

    def forget_units(self) -> None:
        """Start the units' usual size and spread anew, as units of another kind follow."""
        self._counts = _RunningSums(6, self._n_terms)
        self._spread, self._recent_spread = _RunningSums(2), _RunningSums(3)

    @_quiet
    def add(
        self,
        window: int,
        figure: MetricResult,
        sums: UnitSums,
        compared: np.ndarray,
        reference: str | None,
    ) -> Excess:
        """Test the figure in the next window.

        Args:
            window: The window's number.
            figure: The figure, as measured there.
            sums: The sums behind the rates that it compares.
            compared: bool[cells], which of those take part.
            reference: The group that all others are held against, if the user named one.
        """
        keys = list(compared_rates(figure).keys)
        hits, trials = sums.hits, sums.trials * np.isfinite(sums.scale)[:, None]
        amounts = hits * np.nan_to_num(sums.scale)[:, None]
        self._windows.append((window, keys, np.array([amounts.sum(axis=1), trials.sum(axis=1)])))
        self.holders = dict(zip(keys, (trials > 0).sum(axis=1).min(axis=0).tolist(), strict=True))
        self.hitters = int((hits > 1e-9).any(axis=(0, 2)).sum())

        bounds = [self._bound_of(key[0]) for key in keys]
        is_ready, usual_trials = self._count(keys, hits, trials, bounds)
        self.waiting = [
            key
            for key, bound, is_waiting in zip(keys, bounds, compared & ~is_ready, strict=True)
            if bound and is_waiting
        ]
        if reference is not None and (reference, None) not in keys:
            self.waiting.append((reference, None))
        is_ready &= compared
        recent_rates, standing = self._standing(keys, amounts, trials)
        may_rival = is_ready
        if reference is not None:
            may_rival = is_ready & np.array([key[0] == reference for key in keys])
        rival_of = _rivals(figure, keys, standing, may_rival, trials.sum(axis=1).min(axis=0))
        found = [
            (inequality, cell)
            for cell in np.flatnonzero(is_ready)
            for inequality in self._inequalities_of(keys[cell], bounds[cell])
            if not inequality.rival or rival_of[cell] != _NO_RIVAL
        ]
        inequalities = [inequality for inequality, _ in found]
        cells = np.array([cell for _, cell in found], int)
        cell_factors, rival_factors, constants = (
            np.array([inequality[1:] for inequality in inequalities]).reshape(-1, 3).T
        )
        rivals = np.where(rival_factors != 0, rival_of[cells], cells)

        amounts, trials = amounts / usual_trials[:, None], trials / usual_trials[:, None]
        terms = list(zip(cell_factors * amounts[..., cells], trials[..., cells], strict=True))
        if rival_factors.any():
            terms += zip(rival_factors * amounts[..., rivals], trials[..., rivals], strict=True)
        values, weight = _pseudovalues(terms, constants)
        size = np.fmax(np.fmax(recent_rates[cells], recent_rates[rivals]), abs(constants))
        z, variance, residuals, error = self._standardised(inequalities, values, weight, size)
        rival_keys = [
            keys[rival] if inequality.rival else None
            for inequality, rival in zip(inequalities, rivals, strict=True)
        ]
        return Excess(inequalities, rival_keys, z, variance, residuals, error, recent_rates[rivals])

    @_quiet
    def rate_since(self, window: int, key: Key | None) -> float:
        """A cell's rate over that window and all later ones."""
        held = [
            totals[..., keys.index(key)]
            for number, keys, totals in self._windows
            if number >= window and key in keys
        ]
        if not held:
            return np.nan
        amounts, trials = np.sum(held, axis=0)
        return float((amounts / trials).sum())

    def _count(
        self, keys: list[Key], hits: np.ndarray, trials: np.ndarray, bounds: list[Bound | None]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Whether each cell has had enough data, and its mean trials in a unit, [term, cell]."""
        places = self._counts.find(keys)
        has_appeared = (self._counts.sums[1][:, places] > 0) | trials.any(axis=1)
        by_unit = [hits, trials, trials > 0, hits > 1e-9, trials - hits > 1e-9]
        sums = [*(values.sum(axis=1) for values in by_unit), has_appeared * hits.shape[1]]
        hit, tried, holders, hitters, missers, units = self._counts.add(places, sums)
        is_ready = holders >= _FEWEST_HOLDERS
        for events, bearers in [(hit, hitters), (tried - hit, missers)]:
            # The events that a cell would have had at the others' rate: it may have had none.
            total = events.sum(axis=1, keepdims=True)
            rate = total / tried.sum(axis=1, keepdims=True)
            if events is hit and any(bound and bound.is_share for bound in bounds):
                rate = np.array([bound.required if bound else 0 for bound in bounds])
            clump = np.fmin(total / bearers.sum(axis=1, keepdims=True), tried / holders)
            expected = np.fmax(bearers, tried * rate / clump)
            # A gap can be watched while nothing is wrong, but a ratio of 0 to 0 cannot.
            may_lack = events is not hit or self._is_gap
            is_ready &= (expected >= _FEWEST_EVENTS) | (may_lack & (rate < 1e-9))
        return is_ready.all(axis=0), tried / units

    def _standing(
        self, keys: list[Key], amounts: np.ndarray, trials: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's recent rate, and how surely it was ahead before this window.

        The latter is its rate less one standard error, with the sign turned for a gap's errors.
        """
        places = self._recent.find(keys)
        total, tried, squares = self._recent.sums[..., places]
        sign = -1 if self._is_gap else 1
        standing = sign * (total / tried).sum(axis=0) - np.sqrt((squares / tried**2).sum(axis=0))
        sums = [amounts.sum(axis=1), trials.sum(axis=1)]
        rates = np.nan_to_num((_MEMORY * total + sums[0]) / (_MEMORY * tried + sums[1]))
        sums.append(((amounts - rates[:, None] * trials) ** 2).sum(axis=1))
        self._recent.add(places, sums, _MEMORY)
        return rates.sum(axis=0), standing

    def _standardised(
        self,
        inequalities: list[LinearInequality],
        values: np.ndarray,
        weight: np.ndarray,
        size: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The z, variance, residuals and error of an `Excess`.

        Args:
            inequalities: The n that are tested.
            values: float[unit, n], their pseudovalues.
            weight: float[n], the product of denominators by which each excess was multiplied.
            size: float[n], about how far a unit that is unlike all those seen could lie.
        """
        units, mean = len(values), values.mean(axis=0)
        residuals = values - mean
        squares, ones = (residuals**2).sum(axis=0), np.ones(len(inequalities))
        places = self._spread.find(inequalities)
        total, freedom = self._spread.add(places, [squares, (units - 1) * ones])
        usual = (total + _UNSEEN_UNITS * size**2) / freedom / units
        current = squares / (units - 1) / units
        # A third of the squares seen and two thirds of those expected allow for skewed sums.
        variance = np.maximum(current, (current + 2 * usual) / 3)
        places = self._recent_spread.find(inequalities)
        recent, weights, count = self._recent_spread.add(places, [variance, weight, ones], _MEMORY)
        varies = usual > 1e-24
        return (
            np.where(varies, mean / np.sqrt(usual), 0),
            np.where(varies, variance / usual, 0),
            np.where(squares > 1e-24, residuals / np.sqrt(squares), 0),
            np.where(weight > 0, np.sqrt(recent * count) / weights, np.inf),
        )


def _rivals(
    figure: MetricResult,
    keys: list[Key],
    standing: np.ndarray,
    may_rival: np.ndarray,
    sizes: np.ndarray,
) -> np.ndarray:
    """int[cells]: for each, the other one that was best before this window, or else the largest.

    The bound holds against every cell that `may_rival`, so any choice among those is valid that
    ignores this window's hits.
    """
    order = np.lexsort([-sizes, -np.nan_to_num(standing, nan=-np.inf), sizes == 0])
    best_first = order[may_rival[order]].tolist()
    pairs = {frozenset(key) for key in figure.keys} if figure.between else None

    def rival_of(cell: int) -> int:
        for other in best_first:
            if other != cell and (pairs is None or {keys[cell][0], keys[other][0]} in pairs):
                return other
        return _NO_RIVAL

    return np.array([rival_of(cell) for cell in range(len(keys))])


def _pseudovalues(
    terms: list[tuple[np.ndarray, np.ndarray]], constant: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The jackknife's pseudovalues of (Σ x̄ / n̄ + constant) · Π n̄, and that product.

    Each term is a pair (x, n) of float[unit, inequality], which is also the pseudovalues' shape.
    """
    units = len(terms[0][0])

    def means(values: np.ndarray) -> np.ndarray:
        """The mean of all units, and then the mean without each."""
        total = values.sum(axis=0, keepdims=True)
        return np.concatenate([total / units, (total - values) / (units - 1)])

    excess, product = constant, np.ones((1, len(constant)))
    for amounts, trials in terms:
        sizes = means(trials)
        excess, product = excess * sizes + means(amounts) * product, product * sizes
    return units * excess[0] - (units - 1) * excess[1:], product[0]
