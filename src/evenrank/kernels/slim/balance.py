"""The balance term, through multipliers.

A large `balance` makes coordinate descent crawl, since no single weight can move without
upsetting the shares. So descent sees the term only at a mild `stiffness`, and a price for each
group, corrected between steps, does the rest. With excess_g = s_g − π_g·S, the optimum has
price = 2·balance·excess, and the term's gradient in group g is price_g − π·price.
"""

import math
from typing import NamedTuple

import numpy as np

from evenrank.kernels.slim.lanes import entry_kernel, inner_kernel
from evenrank.kernels.slim.problem import Problem

SUMS, EXCESS, PRICES, PULL = range(4)  # The rows of a ledger's memory.

_STIFFNESS = 0.15  # As a part of the members' own curvature.
_FLOAT32_RESOLUTION = 2e-7


class Ledger(NamedTuple):
    """One target's balance. Each array has an entry for each group, and a last for the unknown."""

    sums: np.ndarray  # s_g
    excess: np.ndarray
    prices: np.ndarray
    pull: np.ndarray  # The term's gradient, or a change in it; always 0 for the unknown.


@inner_kernel
def ledger_in(memory: np.ndarray) -> Ledger:
    """View a (4, groups + 1) array as a ledger."""
    return Ledger(memory[SUMS], memory[EXCESS], memory[PRICES], memory[PULL])


@entry_kernel
def stiffness_for(problem: Problem, members: np.ndarray) -> float:
    """As much of the balance term as descent can bear."""
    softness = 0.0
    for member in members:
        softness += problem.scales[member] * problem.scales[member]
    return min(problem.balance, _STIFFNESS * len(members) / softness)


@inner_kernel
def _grouped_weight(sums: np.ndarray) -> float:
    total = 0.0
    for group in range(len(sums) - 1):
        total += sums[group]
    return total


@inner_kernel
def _centre(shares: np.ndarray, pull: np.ndarray) -> None:
    mean = 0.0
    for group in range(len(shares)):
        mean += shares[group] * pull[group]
    for group in range(len(shares)):
        pull[group] -= mean


@inner_kernel
def reprice(ledger: Ledger, shares: np.ndarray, balance: float, stiffness: float) -> float:
    """Correct the prices for new `sums`. Sets `pull` to the change, and returns it as a slope."""
    total, largest = _grouped_weight(ledger.sums), 0.0
    for group in range(len(shares)):
        excess = ledger.sums[group] - shares[group] * total
        # Descent has already felt this part, through the stiffness.
        price = ledger.prices[group] + 2 * stiffness * (excess - ledger.excess[group])
        change = stiffness * (2 * excess - price / balance)
        ledger.excess[group] = excess
        ledger.prices[group] = price + change
        ledger.pull[group] = change
        largest = max(largest, abs(change))
    _centre(shares, ledger.pull)
    return largest * math.sqrt(_STIFFNESS / stiffness)


@inner_kernel
def settling_factors(ledger: Ledger, shares: np.ndarray, balance: float) -> None:
    """Replace `sums` by the factor on each group's weights that makes them agree with the prices.

    The last trace of imbalance is dear at a large balance, and descent would be slow to remove it.
    """
    total = _grouped_weight(ledger.sums)
    for group in range(len(shares)):
        wanted = max(0.0, shares[group] * total + ledger.prices[group] / (2 * balance))
        ledger.sums[group] = wanted / ledger.sums[group] if ledger.sums[group] > 0 else 1.0
    ledger.sums[len(shares)] = 1.0


@inner_kernel
def review(ledger: Ledger, shares: np.ndarray, balance: float) -> tuple[float, float]:
    """Set `pull` to the term's gradient. Returns the term, and the mismatch of the prices.

    Half the square of √(2·balance)·‖excess − price / (2·balance)‖ bounds what the objective can
    gain, as that of a slope does for one weight. The mismatch is a tenth of it, which allows the
    prices as much as a hundred weights.
    """
    total, term, squared = _grouped_weight(ledger.sums), 0.0, 0.0
    for group in range(len(shares)):
        excess = ledger.sums[group] - shares[group] * total
        ledger.excess[group] = excess
        ledger.pull[group] = ledger.prices[group]
        term += balance * excess * excess
        miss = excess - ledger.prices[group] / (2 * balance)
        squared += miss * miss
    _centre(shares, ledger.pull)
    distance = max(0.0, math.sqrt(squared) - _FLOAT32_RESOLUTION * total)
    return term, math.sqrt(2 * balance) * distance / 10
