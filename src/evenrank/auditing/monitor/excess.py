"""How far each cell of a figure is beyond its bound in one look, in standard errors.

A bound is linear in rates: r · rival − own ≤ 0 for a ratio, own − rival − tolerance ≤ 0 for a gap,
and floor − own ≤ 0 for a share. Multiplied by the rates' denominators it is a polynomial in sums
over units, whose jackknife has no bias for up to two rates, however few units hold a group.
"""

from typing import NamedTuple

import numpy as np

from evenrank.fairness.bound import Bound
from evenrank.fairness.inequalities import LinearInequality, compared_rates, sides_of
from evenrank.fairness.target import Target
from evenrank.metrics.record import METRICS, Key, MetricResult
from evenrank.metrics.unit_sums import SummedRates

# A variance means little until this many units have held the cell, and this many should have hit.
_FEWEST_HOLDERS, _FEWEST_EVENTS = 20, 10
# Units that all agree show no spread, yet about three could be unlike them.
_UNSEEN_UNITS = 3
_MEMORY = 0.8  # the weight that a look keeps, after each later one, in what counts as recent
_NO_RIVAL = -1
_quiet = np.errstate(divide="ignore", invalid="ignore")


class Excess(NamedTuple):
    """One look's results for the `sides` that had enough data. `residuals` are by [unit, side]."""

    sides: list[LinearInequality]
    rivals: list[Key | None]
    z: np.ndarray
    variance: np.ndarray  # of z
    residuals: np.ndarray
    error: np.ndarray  # of a recent look, in the rates' units; infinite if this one lacks a cell
    rival_rates: np.ndarray


class _Totals:
    """Running sums for things that keep appearing."""

    def __init__(self, *shape: int) -> None:
        self.places: dict[object, int] = {}
        self.sums = np.zeros((*shape, 0))

    def find(self, keys: list) -> np.ndarray:
        places = np.array([self.places.setdefault(key, len(self.places)) for key in keys], int)
        if more := len(self.places) - self.sums.shape[-1]:
            self.sums = np.concatenate([self.sums, np.zeros((*self.sums.shape[:-1], more))], -1)
        return places

    def add(self, places: np.ndarray, sums: list, keep: float = 1) -> np.ndarray:
        self.sums[..., places] = updated = keep * self.sums[..., places] + np.array(sums)
        return updated


class FigureHistory:
    """What the looks so far have shown of one figure."""

    def __init__(self, figure: MetricResult, target: Target) -> None:
        self.target, self._is_gap = target, METRICS[figure.metric].best == "low"
        rates = compared_rates(figure)
        self.rates_metric, estimate = rates.metric, rates.estimate
        assert isinstance(estimate, SummedRates)
        terms = len(estimate.terms)
        self._counts, self._recent = _Totals(6, terms), _Totals(3, terms)
        self._spread, self._recent_spread = _Totals(2), _Totals(3)
        self._looks: list[tuple[int, list[Key], np.ndarray]] = []
        self.waiting: list[Key] = []  # the cells that have had too little data
        # The units of the latest look that held each cell, and those that had any hit.
        self.holders: dict[Key, int] = {}
        self.hitters = 0

    @_quiet
    def add(self, look: int, figure: MetricResult) -> Excess:
        rates = compared_rates(figure)
        assert isinstance(rates.estimate, SummedRates)
        keys = list(rates.keys)
        # By [term, unit, cell].
        hits, trials, scale, _ = map(np.array, zip(*rates.estimate.terms, strict=True))
        trials = trials * np.isfinite(scale)[:, None]
        amounts = hits * np.nan_to_num(scale)[:, None]
        self._looks.append((look, keys, np.array([amounts.sum(axis=1), trials.sum(axis=1)])))
        self.holders = dict(zip(keys, (trials > 0).sum(axis=1).min(axis=0).tolist(), strict=True))
        self.hitters = int((hits > 1e-9).any(axis=(0, 2)).sum())

        bounds = [self.target.bound(figure.metric, key[0]) for key in keys]
        is_ready, usual_trials = self._count(keys, hits, trials, bounds)
        self.waiting = [
            key
            for key, bound, ready in zip(keys, bounds, is_ready, strict=True)
            if bound and not ready
        ]
        recent_rates, standing = self._standing(keys, amounts, trials)
        rivals = _rivals(figure, keys, standing, is_ready, trials.sum(axis=1).min(axis=0))
        found = [
            (side, cell, rivals[cell] if side.rival else cell)
            for cell in np.flatnonzero(is_ready)
            for side in sides_of(keys[cell], bounds[cell])
            if not side.rival or rivals[cell] != _NO_RIVAL
        ]
        sides = [side for side, _, _ in found]
        own, rival = (np.array([each[at] for each in found], int) for at in (1, 2))
        factors = np.array([side[1:] for side in sides]).reshape(-1, 3).T
        amounts, trials = (each / usual_trials[:, None] for each in (amounts, trials))
        terms = [(factors[0] * x[:, own], n[:, own]) for x, n in zip(amounts, trials, strict=True)]
        if factors[1].any():
            terms += [
                (factors[1] * x[:, rival], n[:, rival])
                for x, n in zip(amounts, trials, strict=True)
            ]
        values, weight = _pseudovalues(terms, factors[2])
        size = np.fmax(np.fmax(recent_rates[own], recent_rates[rival]), abs(factors[2]))
        z, variance, residuals, error = self._standardised(sides, values, weight, size)
        names = [keys[at] if side.rival else None for side, _, at in found]
        return Excess(sides, names, z, variance, residuals, error, recent_rates[rival])

    @_quiet
    def rate_since(self, look: int, key: Key | None) -> float:
        """A cell's rate over that look and all later ones."""
        held = [
            sums[..., keys.index(key)]
            for at, keys, sums in self._looks
            if at >= look and key in keys
        ]
        if not held:
            return np.nan
        amounts, trials = np.sum(held, axis=0)
        return float((amounts / trials).sum())

    def _count(
        self, keys: list[Key], hits: np.ndarray, trials: np.ndarray, bounds: list[Bound | None]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Whether each cell has had enough data, and its mean trials in a unit."""
        places = self._counts.find(keys)
        is_born = (self._counts.sums[1][:, places] > 0) | trials.any(axis=1)
        held = [hits, trials, trials > 0, hits > 1e-9, trials - hits > 1e-9]
        sums = [*(own.sum(axis=1) for own in held), is_born * hits.shape[1]]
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
        """Recent rates, and how surely each cell was ahead before this look."""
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
        sides: list[LinearInequality],
        values: np.ndarray,
        weight: np.ndarray,
        size: np.ndarray,
    ) -> tuple[np.ndarray, ...]:
        units, mean = len(values), values.mean(axis=0)
        residuals = values - mean
        squares, ones = (residuals**2).sum(axis=0), np.ones(len(sides))
        total, freedom = self._spread.add(self._spread.find(sides), [squares, (units - 1) * ones])
        usual = (total + _UNSEEN_UNITS * size**2) / freedom / units
        current = squares / (units - 1) / units
        # A third of the squares seen and two thirds of those expected allow for skewed sums.
        variance = np.maximum(current, (current + 2 * usual) / 3)
        places = self._recent_spread.find(sides)
        recent, weights, looks = self._recent_spread.add(places, [variance, weight, ones], _MEMORY)
        varies = usual > 1e-24
        return (
            np.where(varies, mean / np.sqrt(usual), 0),
            np.where(varies, variance / usual, 0),
            np.where(squares > 1e-24, residuals / np.sqrt(squares), 0),
            np.where(weight > 0, np.sqrt(recent * looks) / weights, np.inf),
        )


def _rivals(
    figure: MetricResult,
    keys: list[Key],
    standing: np.ndarray,
    is_ready: np.ndarray,
    sizes: np.ndarray,
) -> np.ndarray:
    """For each cell, the other one that was best before this look, or else the largest.

    The bound holds against every other cell, so any choice is valid that ignores this look's hits.
    """
    order = np.lexsort([-sizes, -np.nan_to_num(standing, nan=-np.inf), sizes == 0])
    order = order[is_ready[order]].tolist()
    pairs = {frozenset(key) for key in figure.keys} if figure.between else None

    def may_meet(cell: int, other: int) -> bool:
        return other != cell and (pairs is None or {keys[cell][0], keys[other][0]} in pairs)

    return np.array(
        [next((at for at in order if may_meet(cell, at)), _NO_RIVAL) for cell in range(len(keys))]
    )


def _pseudovalues(
    terms: list[tuple[np.ndarray, np.ndarray]], constant: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The jackknife, by [unit, side], of (Σ x̄ / n̄ + constant) · Π n̄; and that product."""
    units = len(terms[0][0])

    def means(values: np.ndarray) -> np.ndarray:
        total = values.sum(axis=0, keepdims=True)
        return np.concatenate([total / units, (total - values) / (units - 1)])

    excess, product = constant, np.ones((1, len(constant)))
    for amounts, trials in terms:
        sizes = means(trials)
        excess, product = excess * sizes + means(amounts) * product, product * sizes
    return units * excess[0] - (units - 1) * excess[1:], product[0]
