"""The balance term, handled by the method of multipliers (an augmented Lagrangian).

A large `balance` makes coordinate descent crawl, since no single weight can move without
upsetting the groups' shares. So descent sees the quadratic term only at a mild strength, the
`stiffness`, and a Lagrange multiplier for each group, updated between steps, supplies the rest.

With excess_g = s_g − π_g·S, the optimum has multiplier_g = 2·balance·excess_g, and the term's
gradient for a weight in group g is multiplier_g − π·multipliers.
"""

import math
from typing import NamedTuple

import numpy as np

from evenrank.kernels.slim.lanes import entry_kernel, inner_kernel
from evenrank.kernels.slim.problem import Problem

SUMS, EXCESS, MULTIPLIERS, GRADIENT = range(4)  # The rows of the array behind a BalanceState.

_STIFFNESS = 0.15  # As a fraction of the members' curvature, ‖R_k‖² + l2.
_FLOAT32_RESOLUTION = 2e-7


class BalanceState(NamedTuple):
    """One predicted row's balance term. Each array is float64 [groups + 1], the unknown last.

    Attributes:
        sums: s_g, the total weight on each group.
        excess: s_g − π_g·S, as of the last update.
        multipliers: The Lagrange multipliers.
        gradient: The term's gradient, or its last change. Always 0 for the unknown group.
    """

    sums: np.ndarray
    excess: np.ndarray
    multipliers: np.ndarray
    gradient: np.ndarray


@inner_kernel
def view_balance(memory: np.ndarray) -> BalanceState:
    """View a [4, groups + 1] array as a BalanceState, without copying."""
    return BalanceState(memory[SUMS], memory[EXCESS], memory[MULTIPLIERS], memory[GRADIENT])


@entry_kernel
def stiffness_for(problem: Problem, members: np.ndarray) -> float:
    """The strength at which descent on `members` sees the balance term.

    It is `balance`, capped at 15% of the harmonic mean of the members' curvatures.
    """
    softness = 0.0
    for member in members:
        softness += problem.scales[member] * problem.scales[member]
    return min(problem.balance, _STIFFNESS * len(members) / softness)


@inner_kernel
def _grouped_weight(sums: np.ndarray) -> float:
    """S, the total weight on neighbours whose group is known."""
    total = 0.0
    for group in range(len(sums) - 1):
        total += sums[group]
    return total


@inner_kernel
def _centre(shares: np.ndarray, gradient: np.ndarray) -> None:
    """Subtract the share-weighted mean, which turns multipliers into the term's gradient."""
    mean = 0.0
    for group in range(len(shares)):
        mean += shares[group] * gradient[group]
    for group in range(len(shares)):
        gradient[group] -= mean


@inner_kernel
def update_multipliers(
    balance_state: BalanceState, shares: np.ndarray, balance: float, stiffness: float
) -> float:
    """Take one step of the method of multipliers, after the caller has refreshed `sums`.

    Leaves the change of the gradient in `gradient`. Returns the largest change of a multiplier,
    scaled so that it can be compared with a slope.
    """
    total, largest = _grouped_weight(balance_state.sums), 0.0
    for group in range(len(shares)):
        excess = balance_state.sums[group] - shares[group] * total
        # Descent has already applied this part of the change, through the stiffness.
        multiplier = balance_state.multipliers[group] + 2 * stiffness * (
            excess - balance_state.excess[group]
        )
        change = stiffness * (2 * excess - multiplier / balance)
        balance_state.excess[group] = excess
        balance_state.multipliers[group] = multiplier + change
        balance_state.gradient[group] = change
        largest = max(largest, abs(change))
    _centre(shares, balance_state.gradient)
    return largest * math.sqrt(_STIFFNESS / stiffness)


@inner_kernel
def rescaling_factors(balance_state: BalanceState, shares: np.ndarray, balance: float) -> None:
    """Overwrite `sums` with the factor on each group's weights that fits them to the multipliers.

    The last trace of imbalance is costly at a large `balance`, and descent is slow to remove it.
    """
    total = _grouped_weight(balance_state.sums)
    for group in range(len(shares)):
        wanted = max(0.0, shares[group] * total + balance_state.multipliers[group] / (2 * balance))
        balance_state.sums[group] = (
            wanted / balance_state.sums[group] if balance_state.sums[group] > 0 else 1.0
        )
    balance_state.sums[len(shares)] = 1.0


@inner_kernel
def evaluate_balance(
    balance_state: BalanceState, shares: np.ndarray, balance: float
) -> tuple[float, float]:
    """Set `excess` and the term's `gradient`. Returns the term's value, and the mismatch.

    The mismatch says, in the units of a slope, how far the multipliers are from their optimum.
    With d = √(2·balance)·‖excess − multipliers / (2·balance)‖, the objective can still fall by at
    most d²/2, just as one weight can lower it by slope²/2. The mismatch is d/10, which allows the
    multipliers as much error as a hundred weights.
    """
    total, term, squared = _grouped_weight(balance_state.sums), 0.0, 0.0
    for group in range(len(shares)):
        excess = balance_state.sums[group] - shares[group] * total
        balance_state.excess[group] = excess
        balance_state.gradient[group] = balance_state.multipliers[group]
        term += balance * excess * excess
        miss = excess - balance_state.multipliers[group] / (2 * balance)
        squared += miss * miss
    _centre(shares, balance_state.gradient)
    distance = max(0.0, math.sqrt(squared) - _FLOAT32_RESOLUTION * total)
    return term, math.sqrt(2 * balance) * distance / 10
