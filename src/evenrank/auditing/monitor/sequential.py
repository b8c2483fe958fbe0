"""Evidence that some bound has been broken since some look, which may be read after every look.

It is a weighted sum of exp(λ · Σz − λ² · Var(Σz) / 2) over the sides, the looks at which a slip
could have begun, and a few sizes λ of slip. The weights add up to 1, and each is fixed when its
sum begins. While every bound holds, such a sum ever reaches 20 with a chance of at most 1 in 20
(Ville's inequality).
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from evenrank.auditing.monitor.windows import MonitorWindow
from evenrank.metrics.resampling import MOST_UNITS

SLIPS = 2.0 ** np.arange(-3, 2)[:, None, None]
POWER = 0.8
# Half of the weight goes to slips that begin within this many looks, and the rest lasts for ever.
_HALF_SPENT = 100
# Older sums are thinned out, so that a look's cost grows only with the logarithm of their number.
_KEPT = 64


def _unspent(looks: np.ndarray | int) -> np.ndarray:
    return np.asarray(_HALF_SPENT / (_HALF_SPENT + looks))


def log_sum(logs: np.ndarray, axis: int | None = None) -> np.ndarray:
    """SciPy's `logsumexp` costs more than all the rest of a look."""
    top = np.maximum(logs.max(axis=axis, keepdims=True, initial=-np.inf), -1e300)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis)


def _log_gain(z: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return log_sum(SLIPS * z - SLIPS**2 * variance / 2, 0) - np.log(len(SLIPS))


class RunningEvidence:
    """Sums by [start, side]. Sides are numbered from 0 as they appear."""

    def __init__(self) -> None:
        self._tested = 0  # the looks that had anything to test
        self._starts = np.zeros((2, 0), int)  # among all looks, and among those
        self._overlaps = np.zeros(0)
        self._sums: np.ndarray = np.zeros((3, 0, 0))  # weight, Σz, Σ variance
        self._logs = np.zeros((0, 0))
        self._shares: np.ndarray = np.zeros(0)
        self._by_unit: np.ndarray = np.zeros((MOST_UNITS, 0), np.float32)
        self._agreement: np.ndarray = np.zeros((2, 0))
        self._births = np.zeros(0, int)
        self._recent_overlaps = np.zeros(0)

    def add(
        self,
        look: MonitorWindow,
        sides: np.ndarray,
        shares: np.ndarray,
        z: np.ndarray,
        variance: np.ndarray,
        residuals: np.ndarray,
    ) -> None:
        """`shares` divides among these `sides` the weight of a slip that begins with this look."""
        self._make_room(int(sides.max()) + 1)
        self._begin(len(look.overlaps))
        self._shares[:] = 0
        self._shares[sides] = shares
        weights, totals, variances = self._sums
        weights[-1] = self._shares * (_unspent(self._tested) - _unspent(self._tested + 1))
        totals[:, sides] += z
        variances[:, sides] += variance
        self._tested += 1
        self._meet_owners(look, sides, residuals)
        lengths = len(look.overlaps) + 1 - self._starts[0]
        inflation = 1 + np.outer(self._overlaps / lengths, self._persistence)
        with np.errstate(divide="ignore"):
            self._logs = np.log(weights) + _log_gain(totals, variances * inflation)

    @property
    def log_total(self) -> float:
        return float(np.logaddexp(log_sum(self._logs), np.log(_unspent(self._tested))))

    @property
    def log_by_side(self) -> np.ndarray:
        return log_sum(self._logs, 0)

    def likeliest_start(self, side: int) -> int:
        return int(self._starts[0, self._logs[:, side].argmax()])

    def visible_slip(self, side: int, looks: int, threshold: float) -> float:
        """The mean z that, from the next look on, raises an alarm within `looks` at `POWER`."""
        lengths = np.arange(looks, 0, -1)[:, None]
        overlap = self._recent_overlaps[-looks:].mean() if len(self._recent_overlaps) else 0
        variances = lengths * (1 + self._persistence[side] * overlap * (lengths - 1))
        weights = -np.diff(_unspent(self._tested + np.arange(looks + 1))) * self._shares[side]

        def shortfall(z: float) -> float:
            gains = _log_gain(z * lengths, variances)[:, 0]
            return float(log_sum(gains + np.log(weights)) - np.log(threshold))

        by_chance = ndtri(POWER) * np.sqrt(variances[0, 0]) / looks
        return float(brentq(shortfall, 0, 1e3) + by_chance)

    @property
    def _persistence(self) -> np.ndarray:
        """The correlation of z between two looks that have the same owners."""
        products, overlaps = self._agreement
        return np.clip(products / np.maximum(overlaps, 1e-12), 0, 1)

    def _meet_owners(self, look: MonitorWindow, sides: np.ndarray, residuals: np.ndarray) -> None:
        self._recent_overlaps = look.overlaps
        if look.units is None:
            return
        cells = np.ix_(look.units, sides)
        if look.overlaps.any():
            since = np.append(np.cumsum(look.overlaps[::-1])[::-1], 0)
            self._overlaps += 2 * since[self._starts[0]]
            # Only the looks since a side appeared have left residuals to agree with.
            self._agreement[0, sides] += (self._by_unit[cells] * residuals).sum(axis=0)
            self._agreement[1, sides] += since[self._births[sides]]
        self._by_unit[cells] += residuals

    def _make_room(self, sides: int) -> None:
        if (more := sides - len(self._shares)) > 0:
            self._sums, self._shares, self._by_unit, self._agreement = (
                np.concatenate([own, np.zeros((*own.shape[:-1], more), own.dtype)], axis=-1)
                for own in (self._sums, self._shares, self._by_unit, self._agreement)
            )

    def _begin(self, look: int) -> None:
        numbers = self._starts[1]
        kept = (numbers == 0) | (self._tested - numbers < _KEPT * (numbers & -numbers))
        self._starts = np.column_stack([self._starts[:, kept], [look, self._tested]])
        self._overlaps = np.append(self._overlaps[kept], 0)
        fresh = np.zeros((3, 1, len(self._shares)))
        self._sums = np.concatenate([self._sums[:, kept], fresh], axis=1)
        self._births = np.append(
            self._births, [look] * (len(self._shares) - len(self._births))
        ).astype(int)
