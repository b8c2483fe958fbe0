"""The least and the greatest impact ratios, over every way to assign the unknown to the groups.

`hits` and `trials` [group] are each group's selected and its size, and `bases` [group] marks those
that can be the reference. `chosen` and `rejected` count the people of unknown group.
"""

import numpy as np


@np.errstate(divide="ignore", invalid="ignore")
def least_ratios(
    hits: np.ndarray,
    trials: np.ndarray,
    bases: np.ndarray,
    chosen: float,
    rejected: float,
    amount: float | None = None,
) -> np.ndarray:
    """[group]: it gets the rejected, and the chosen go to whichever rival they lift highest.

    If `hits` are of exposure, `amount` is that of the chosen.
    """
    lifted = (hits + (chosen if amount is None else amount)) / (trials + chosen)
    lifted = np.where(bases, np.fmax(np.fmax(lifted, hits / trials), 0), 0)
    second, first = np.sort(np.append(lifted, 0))[-2:]
    best_rivals = np.where(np.arange(len(hits)) == lifted.argmax(), second, first)
    rates = hits / (trials + rejected)
    return rates / np.fmax(best_rivals, np.where(bases, rates, 0))


@np.errstate(divide="ignore", invalid="ignore")
def greatest_ratios(
    hits: np.ndarray, trials: np.ndarray, bases: np.ndarray, chosen: float, rejected: float
) -> np.ndarray:
    """[group]: it gets all the chosen, and its rivals get the rejected."""
    values = np.empty(len(hits))
    for code, rate in enumerate((hits + chosen) / (trials + chosen)):
        rivals = bases & (np.arange(len(hits)) != code)
        best = _lowest_highest(hits[rivals], trials[rivals], rejected)
        values[code] = rate / max(best, rate if bases[code] else 0)
    return values


def _lowest_highest(hits: np.ndarray, trials: np.ndarray, rejected: float) -> float:
    """How low these groups' highest rate can get by sharing out rejected people. By bisection."""
    low, high = 0.0, np.max(hits / np.maximum(trials, 1e-300), initial=0)
    if not high:
        return high
    for _ in range(60):
        middle = (low + high) / 2
        needed = np.ceil(np.maximum(hits / middle - trials, 0)).sum()
        low, high = (low, middle) if needed <= np.ceil(rejected - 1e-9) else (middle, high)
    return high
