"""LambdaRank's gradients: a pairwise logistic loss, weighted by each swap's effect on NDCG."""

import numpy as np

from evenrank.runtime.jit import kernel

_LOWEST_EXPONENT = -300.0


@kernel(fastmath={"reassoc", "nsz"})
def add_pair_gradients(
    scores: np.ndarray,
    gains: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    discounts: np.ndarray,
    floor: float,
    slopes: np.ndarray,
    curvatures: np.ndarray,
) -> None:
    """Add each row's first and second derivative of Σ_pairs weight · log(1 + exp(−margin)).

    A pair's margin is the better row's score less the worse row's. Its weight is its list's weight,
    times the difference of its gains, times (`floor` + the difference of its discounts).

    Args:
        scores: [rows]. The current scores.
        gains: [rows]. The gains of the labels, ascending within each list.
        starts: [lists + 1]. Where each list begins.
        weights: [lists]. A list with 0 is skipped.
        discounts: [2 × longest list − 1]. The discount at every half position, since tied
            rows share the mean of their positions.
        floor: Keeps some weight on pairs whose discounts are equal.
        slopes: [rows]. The first derivatives, which are added to.
        curvatures: [rows]. The second derivatives, likewise.
    """
    longest = len(discounts) // 2 + 1
    odds, row_discounts = np.empty(longest), np.empty(longest)
    for index in range(len(weights)):
        rows = slice(starts[index], starts[index + 1])
        list_scores, gain, slope, curvature = (
            scores[rows],
            gains[rows],
            slopes[rows],
            curvatures[rows],
        )
        if not weights[index]:
            continue
        highest = list_scores.max()
        for row in range(len(list_scores)):
            half_places = -1
            for other in range(len(list_scores)):
                half_places += (list_scores[other] > list_scores[row]) + (
                    list_scores[other] >= list_scores[row]
                )
            row_discounts[row] = discounts[half_places]
            # One exponential for each row, where the plain formula takes one for each pair.
            odds[row] = np.exp(max(list_scores[row] - highest, _LOWEST_EXPONENT))
        n_worse = 0
        for better in range(1, len(list_scores)):
            if gain[better] != gain[better - 1]:
                n_worse = better
            its_gain, its_odds, its_discount = gain[better], odds[better], row_discounts[better]
            scale, total_slope, total_curvature = weights[index], 0.0, 0.0
            for worse in range(n_worse):
                wrong = odds[worse] / (odds[worse] + its_odds)
                weight = (
                    scale
                    * (its_gain - gain[worse])
                    * (floor + abs(its_discount - row_discounts[worse]))
                )
                pair_slope = weight * wrong
                slope[worse] += pair_slope
                curvature[worse] += pair_slope * (1 - wrong)
                total_slope += pair_slope
                total_curvature += pair_slope * (1 - wrong)
            slope[better] -= total_slope
            curvature[better] += total_curvature
