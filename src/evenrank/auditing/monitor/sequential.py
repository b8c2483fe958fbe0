"""An e-process for a change point: evidence that some bound has been broken since some window.

It is a weighted sum of exp(λ · Σz − λ² · Var(Σz) / 2), where z is an inequality's excess in one
window, in standard errors. The sum runs over the inequalities, the windows at which a slip could
have begun, and a few sizes λ of slip. The weights add up to 1, and each is fixed when its sum
begins. While every bound holds, the total ever reaches 20 with a chance of at most 1 in 20 (Ville's
inequality), so it may be read after every window.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from evenrank.auditing.monitor.units import WindowUnits
from evenrank.metrics.resampling import MOST_UNITS

SLIP_SIZES = 2.0 ** np.arange(-3, 2)[:, None, None]
POWER = 0.8
# Half of the weight goes to slips that begin within this many windows, and the rest lasts for ever.
_HALF_SPENT = 100
# The latest starts are all kept. Older ones are thinned out, so that a window's cost grows only
# with the logarithm of their number.
_STARTS_KEPT = 64


def _unspent(windows: np.ndarray | int) -> np.ndarray:
    """The weight that is left for later starts, after so many windows were tested."""
    return np.asarray(_HALF_SPENT / (_HALF_SPENT + windows))


def log_sum(logs: np.ndarray, axis: int | None = None) -> np.ndarray:
    """log Σ exp. SciPy's `logsumexp` would cost more than all the rest of a window."""
    top = np.maximum(logs.max(axis=axis, keepdims=True, initial=-np.inf), -1e300)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis)


def _log_e_value(z: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """For sums of z and their variances, both [start, inequality]: the mean over slip sizes."""
    return log_sum(SLIP_SIZES * z - SLIP_SIZES**2 * variance / 2, 0) - np.log(len(SLIP_SIZES))


class RunningEvidence:
    """The e-process of one scope. Inequalities are numbered from 0 as they appear."""

    def __init__(self) -> None:
        self._tested = 0  # the windows that had anything to test
        # [2, start]: each start's number among all windows, and among those that were tested.
        self._starts = np.zeros((2, 0), int)
        # [start]: the overlaps of owners, summed over all ordered pairs of windows since.
        self._overlaps = np.zeros(0)
        self._latest_overlaps = np.zeros(0)
        # [3, start, inequality]: the weight, Σz and Σ variance.
        self._sums: np.ndarray = np.zeros((3, 0, 0))
        # [start, inequality]: the logarithm of each term of the total.
        self._logs = np.zeros((0, 0))
        # [inequality]: its part of the latest start's weight, and the window of its first test.
        self._shares: np.ndarray = np.zeros(0)
        self._first_windows = np.zeros(0, int)
        # [unit, inequality]: the residuals of all earlier windows, summed.
        self._residuals: np.ndarray = np.zeros((MOST_UNITS, 0), np.float32)
        # [2, inequality]: the products of two windows' residuals, and those windows' overlaps.
        self._agreement: np.ndarray = np.zeros((2, 0))

    def add(
        self,
        units: WindowUnits,
        tested: np.ndarray,
        shares: np.ndarray,
        z: np.ndarray,
        variance: np.ndarray,
        residuals: np.ndarray,
    ) -> None:
        """Take in the next window.

        Args:
            units: The window's units.
            tested: int[n], the inequalities that it tested.
            shares: float[n], their parts of the weight of a slip that begins with it.
            z: float[n], their excesses.
            variance: float[n], that of each z.
            residuals: float[unit, n], with columns of unit length.
        """
        window = len(units.overlaps)
        self._make_room(int(tested.max()) + 1, window)
        self._add_start(window)
        self._shares[:] = 0
        self._shares[tested] = shares
        weights, totals, variances = self._sums
        weights[-1] = self._shares * (_unspent(self._tested) - _unspent(self._tested + 1))
        totals[:, tested] += z
        variances[:, tested] += variance
        self._tested += 1
        self._follow_owners(units, tested, residuals)
        lengths = window + 1 - self._starts[0]
        inflation = 1 + np.outer(self._overlaps / lengths, self._persistence)
        with np.errstate(divide="ignore"):
            self._logs = np.log(weights) + _log_e_value(totals, variances * inflation)

    @property
    def log_total(self) -> float:
        """The logarithm of the e-value. Weight that is not yet given out counts as it is."""
        return float(np.logaddexp(log_sum(self._logs), np.log(_unspent(self._tested))))

    @property
    def log_by_inequality(self) -> np.ndarray:
        return log_sum(self._logs, 0)

    def likeliest_start(self, inequality: int) -> int:
        """The window at which a slip in this inequality most likely began."""
        return int(self._starts[0, self._logs[:, inequality].argmax()])

    def visible_slip(self, inequality: int, windows: int, threshold: float) -> float:
        """The mean z that, from the next window on, raises an alarm within `windows` at `POWER`."""
        lengths = np.arange(windows, 0, -1)[:, None]
        overlap = self._latest_overlaps[-windows:].mean() if len(self._latest_overlaps) else 0
        variances = lengths * (1 + self._persistence[inequality] * overlap * (lengths - 1))
        spent = -np.diff(_unspent(self._tested + np.arange(windows + 1)))
        weights = spent * self._shares[inequality]

        def above_threshold(z: float) -> float:
            logs = _log_e_value(z * lengths, variances)[:, 0]
            return float(log_sum(logs + np.log(weights)) - np.log(threshold))

        by_chance = ndtri(POWER) * np.sqrt(variances[0, 0]) / windows
        return float(brentq(above_threshold, 0, 1e3) + by_chance)

    @property
    def _persistence(self) -> np.ndarray:
        """[inequality]: the correlation of z between two windows that have the same owners."""
        products, overlaps = self._agreement
        return np.clip(products / np.maximum(overlaps, 1e-12), 0, 1)

    def _follow_owners(self, units: WindowUnits, tested: np.ndarray, residuals: np.ndarray) -> None:
        """Learn how far each unit's residuals agree with those that it had in earlier windows."""
        self._latest_overlaps = units.overlaps
        if units.numbers is None:
            return
        cells = np.ix_(units.numbers, tested)
        if units.overlaps.any():
            since = np.append(np.cumsum(units.overlaps[::-1])[::-1], 0)
            self._overlaps += 2 * since[self._starts[0]]
            # Only the windows since an inequality appeared have left residuals to agree with.
            self._agreement[0, tested] += (self._residuals[cells] * residuals).sum(axis=0)
            self._agreement[1, tested] += since[self._first_windows[tested]]
        self._residuals[cells] += residuals

    def _make_room(self, inequalities: int, window: int) -> None:
        if (more := inequalities - len(self._shares)) <= 0:
            return
        self._sums, self._shares, self._residuals, self._agreement = (
            np.concatenate([array, np.zeros((*array.shape[:-1], more), array.dtype)], axis=-1)
            for array in (self._sums, self._shares, self._residuals, self._agreement)
        )
        self._first_windows = np.append(self._first_windows, np.full(more, window))

    def _add_start(self, window: int) -> None:
        numbers = self._starts[1]
        # A start lives in proportion to the largest power of two that divides its number.
        kept = (numbers == 0) | (self._tested - numbers < _STARTS_KEPT * (numbers & -numbers))
        self._starts = np.column_stack([self._starts[:, kept], [window, self._tested]])
        self._overlaps = np.append(self._overlaps[kept], 0)
        empty = np.zeros((3, 1, len(self._shares)))
        self._sums = np.concatenate([self._sums[:, kept], empty], axis=1)
