"""From the prices' choice to one within every bound, by exchanges of rows within lists.

A tally outside its bounds outbids its price by a little, and by twice as much in each sweep that
leaves it outside. So the cheapest exchanges are made first, and a conflict is settled by force.
"""

import numpy as np

from evenrank.kernels.swaps import make_swaps
from evenrank.models.reranker.solvers.dual import Dual
from evenrank.models.reranker.solvers.problem import SelectionProblem

_MOST_SWEEPS = 200
_SWEEPS_WITHOUT_PROGRESS = 40
# Over a tally's count, about the gap between the costs of its successive exchanges.
_FIRST_BID = 0.02
_FADING = (0.85, 0.6, 0.3)
_LAST_SWEEPS = 8
_MARGIN = 1e-10


def mend(problem: SelectionProblem, dual: Dual, chosen: np.ndarray) -> np.ndarray:
    """A choice near `chosen` within the goal's single bounds, or as near to them as was found."""
    goal, scores, size = dual.goal, problem.jittered(dual.jitter), np.abs(dual.prices)
    chosen, tallies = chosen.copy(), problem.add_up(chosen, scores)[1]
    bids, best, least, stale = _FIRST_BID / (tallies + 1), chosen, np.inf, 0
    for _ in range(_MOST_SWEEPS):
        excess = goal.excess(tallies)
        stale += 1
        if (shortfall := (goal.penalty * np.abs(excess)).sum()) < least:
            best, least, stale = chosen.copy(), shortfall, 0
        if not least or stale > _SWEEPS_WITHOUT_PROGRESS:
            break
        within = np.sign(dual.prices) * np.maximum(size - bids, 0)
        made = _sweep(problem, dual, chosen, scores, within, bids)
        tallies = problem.add_up(chosen, scores)[1]
        is_outside = goal.excess(tallies) != 0
        if not made and (bids >= goal.penalty)[is_outside].all():
            break
        bids = np.where(is_outside, np.minimum(bids * (2 if made else 4), goal.penalty), bids)
    for share in _FADING:
        _sweep(problem, dual, best, scores, share * dual.prices, goal.penalty)
    return tidy(problem, dual, best)


def tidy(problem: SelectionProblem, dual: Dual, chosen: np.ndarray) -> np.ndarray:
    """After every exchange that the bounds allow, and that gains score or restores its order."""
    chosen = chosen.copy()
    for _ in range(_LAST_SWEEPS):
        if not _sweep(problem, dual, chosen, problem.scores, 0 * dual.prices, dual.goal.penalty):
            break
    return chosen


def _sweep(
    problem: SelectionProblem,
    dual: Dual,
    chosen: np.ndarray,
    scores: np.ndarray,
    within: np.ndarray,
    bids: np.ndarray,
) -> int:
    goal, prices, slots = dual.goal, dual.prices, problem.slots
    # Sums of weights are rounded, and a sliver beyond a bound would cost next to nothing.
    margin = _MARGIN * problem.tallies.weighted
    low = goal.low * (1 + margin)
    below, above = np.maximum(prices, 0) + bids, np.minimum(prices, 0) - bids
    high, tallies = np.maximum(goal.high * (1 - margin), low), problem.add_up(chosen, scores)[1]
    worth = np.column_stack([tallies, margin, low, high, below, within, above, prices])
    lists = slots.row_starts, slots.starts, chosen, problem.weights, scores, problem.counting
    return make_swaps(*lists, *slots.cap.for_kernel(), worth)
