"""The Lagrange multipliers of boosting, which are updated once a round from the exact 0/1 rates.

The update is a proportional-integral controller. The integral part is plain dual ascent. The
proportional part reacts to the present violation, which damps the oscillation of dual ascent.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from evenrank.models.ranker.problem import TrainingProblem

# Gaps are steered to half the tolerance, so that they settle inside it and not around its edge.
TOLERANCE_SHARE = 0.5
# An impact ratio costs accuracy all the way to 1, so it is held just inside its bound.
_RATIO_TOLERANCE_SHARE = 0.95
_GAP_PER_RATIO = 0.3  # about the pairwise gap that goes with a unit of impact ratio
_INTEGRAL_STEP = 1.0
_PROPORTIONAL_STEP = 10.0
_ROBUST_STEP = 1.0
# How fast a model responds to a multiplier is unknown. So the gain starts small, grows while a
# violation lasts, and shrinks when the violation changes sign.
_FIRST_GAIN, _GROWTH, _SHRINKAGE = 0.05, 1.2, 0.5


class Multipliers:
    """A weight for each rate of a problem, in the order of `RateTable.names`.

    Attributes:
        of_rates: The constraints' multipliers [rate]. They sum to zero within each constraint:
            positive for a rate that is too high, negative for one that is too low.
        of_robust: The weights [rate] of a robust loss. They sum to one, and exponentiated gradient
            moves them toward whichever robust rate has been the largest.
    """

    def __init__(self, problem: TrainingProblem) -> None:
        self._problem, self._gain = problem, _FIRST_GAIN
        self._regret = np.zeros(len(problem.robust_rates))
        n_rates = len(problem.train.table.names)
        self._violation, self._integral = np.zeros(n_rates), np.zeros(n_rates)
        self.of_rates, self.of_robust = np.zeros(n_rates), np.zeros(n_rates)
        self.of_robust[problem.robust_rates] = softmax(self._regret)

    def update(self, rates: np.ndarray) -> None:
        """Take one step, given the latest model's `rates` [rate] on the judging sample."""
        rates = rates.copy()
        for family in self._problem.ratio_families:
            rates[family] *= _GAP_PER_RATIO / (rates[family].max() or 1)
        violation = self._soft_threshold(rates, 1)
        if violation.any():
            has_turned = violation @ self._violation < 0
            self._gain = min(self._gain * (_SHRINKAGE if has_turned else _GROWTH), 1)
            self._violation = violation
        step, lead = self._gain * _INTEGRAL_STEP, self._gain * _PROPORTIONAL_STEP
        self._integral = self._soft_threshold(self._integral + step * rates, step)
        self.of_rates = self._soft_threshold(self._integral + lead * rates, lead)
        self._regret += _ROBUST_STEP * rates[self._problem.robust_rates]
        self.of_robust[self._problem.robust_rates] = softmax(self._regret)

    def _soft_threshold(self, values: np.ndarray, step: float) -> np.ndarray:
        """The proximal step: in each family, remove the spread that `step` × the target allows."""
        problem, shrunk = self._problem, np.zeros_like(values)
        for family in problem.gap_families:
            width = step * TOLERANCE_SHARE * problem.tolerance
            shrunk[family] = _outside_band(values[family], width)
        allowed = _GAP_PER_RATIO * (1 - problem.least_ratio(_RATIO_TOLERANCE_SHARE))
        for family in problem.ratio_families:
            shrunk[family] = _outside_band(values[family], step * allowed)
        return shrunk


def _outside_band(values: np.ndarray, width: float) -> np.ndarray:
    """Each value's signed distance from a band, which is placed so that these sum to zero."""

    def outside(centre: float) -> np.ndarray:
        return values - np.clip(values, centre - width / 2, centre + width / 2)

    return outside(brentq(lambda centre: outside(centre).sum(), values.min() - 1, values.max() + 1))
