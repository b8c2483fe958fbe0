"""The gradient of the Lagrangian, loss + multipliers · rates, with respect to each row's score.

This is the objective that our trees and `FairObjective` hand to a booster. A rate is a step
function of the scores, so it is differentiated through a surrogate: a linear ramp for a pair's
order, and a logistic curve for reaching the top k.
"""

import numpy as np

from evenrank.models.ranker.losses import ClickLoss, Gradients, Loss, RankingLoss, SquaredLoss
from evenrank.models.ranker.multipliers import Multipliers
from evenrank.models.ranker.rates import ERROR, RateTable

_LEAST_CURVATURE = 0.01


class Lagrangian:
    """The Lagrangian on the rows of `table`, which are sorted by query and label.

    The loss is squared error if `regression_labels` [row] are given, and else LambdaRank's.
    """

    def __init__(
        self, table: RateTable, seed: int, regression_labels: np.ndarray | None = None
    ) -> None:
        self._table = table
        rows = table.examples
        self._loss: Loss
        if regression_labels is not None:
            self._loss = SquaredLoss(regression_labels)
        elif rows.propensities:
            self._loss = ClickLoss(rows, seed, table.n_jobs)
        else:
            self._loss = RankingLoss(rows.queries, np.asarray(rows.labels), seed, table.n_jobs)

    def gradients(self, scores: np.ndarray, multipliers: Multipliers) -> Gradients:
        """The first and second derivatives at `scores` [row].

        They are scaled so that a typical row weighs about 1, as boosters' defaults assume.
        """
        table = self._table
        slopes, curvatures = self._loss.gradients(scores)
        width = self._loss.ramp_width(scores)
        if (loss_weight := multipliers.of_robust[ERROR]) < 1:
            # The loss stands in for the overall error, and hinges for the other robust rates.
            others = multipliers.of_robust.copy()
            others[ERROR] = 0
            slope, weight = table.row_slopes(scores, others / 2, -np.inf, width)
            slopes = loss_weight * slopes + slope
            curvatures = loss_weight * curvatures + weight
        if multipliers.of_rates.any():
            per_margin = multipliers.of_rates / (2 * width)
            slope, weight = table.row_slopes(scores, per_margin, -width, width)
            slopes, curvatures = slopes + slope, curvatures + weight / width
        if table.top and (of_top_k := multipliers.of_rates[table.top_k_slice]).any():
            slope = table.top.soften(scores, width).slopes(of_top_k)
            slopes, curvatures = slopes + slope, curvatures + np.abs(slope) / width
        return Gradients(len(scores) * slopes, len(scores) * curvatures + _LEAST_CURVATURE)
