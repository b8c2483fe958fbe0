"""Local search: from the multipliers' choice to one within every single bound, by swaps in lists.

A sweep goes through the lists, and makes each swap of two rows that gains, counting both the score
and what the tallies are worth. A tally outside its bounds is worth its multiplier plus a small
*bid*, which doubles with each sweep that leaves it outside. So the cheapest swaps are made first,
and a conflict between bounds is settled by their penalties.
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
    """The row in each slot: near `chosen`, and within the single bounds or as near as was found."""
    bounds, scores, size = dual.bounds, problem.jittered(dual.jitter), np.abs(dual.multipliers)
    chosen, tallies = chosen.copy(), problem.add_up(chosen, scores)[1]
    bids, best, least, stale = _FIRST_BID / (tallies + 1), chosen, np.inf, 0
    for _ in range(_MOST_SWEEPS):
        excess = bounds.excess(tallies)
        stale += 1
        if (shortfall := (bounds.penalty * np.abs(excess)).sum()) < least:
            best, least, stale = chosen.copy(), shortfall, 0
        if not least or stale > _SWEEPS_WITHOUT_PROGRESS:
            break
        within = np.sign(dual.multipliers) * np.maximum(size - bids, 0)
        made = _sweep(problem, dual, chosen, scores, within, bids)
        tallies = problem.add_up(chosen, scores)[1]
        is_outside = bounds.excess(tallies) != 0
        if not made and (bids >= bounds.penalty)[is_outside].all():
            break
        bids = np.where(is_outside, np.minimum(bids * (2 if made else 4), bounds.penalty), bids)
    for share in _FADING:
        _sweep(problem, dual, best, scores, share * dual.multipliers, bounds.penalty)
    return tidy(problem, dual, best)


def tidy(problem: SelectionProblem, dual: Dual, chosen: np.ndarray) -> np.ndarray:
    """`chosen` after every swap within the bounds that gains score or restores its order."""
    chosen = chosen.copy()
    for _ in range(_LAST_SWEEPS):
        if not _sweep(
            problem, dual, chosen, problem.scores, 0 * dual.multipliers, dual.bounds.penalty
        ):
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
    """One pass of swaps, which changes `chosen` in place and returns their number.

    A unit of a tally is worth `within` inside its bounds, and its multiplier plus its bid outside.
    """
    bounds, multipliers, slots = dual.bounds, dual.multipliers, problem.slots
    # Sums of weights are rounded, and a sliver beyond a bound would cost next to nothing.
    margin = _MARGIN * problem.tallies.weighted
    low = bounds.low * (1 + margin)
    below, above = np.maximum(multipliers, 0) + bids, np.minimum(multipliers, 0) - bids
    high, tallies = np.maximum(bounds.high * (1 - margin), low), problem.add_up(chosen, scores)[1]
    worth = np.column_stack([tallies, margin, low, high, below, within, above, multipliers])
    lists = slots.row_starts, slots.starts, chosen, problem.weights, scores, problem.counting
    return make_swaps(*lists, *slots.cap.for_kernel(), *slots.limit, worth)
