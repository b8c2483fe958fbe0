"""The last few rows: which ones the offsets leave in doubt, and how many of them to reconsider."""

from collections.abc import Iterator

import numpy as np

from evenrank.kernels.rerank import nearest_swaps
from evenrank.models.reranker.dual import Dual
from evenrank.models.reranker.problem import Problem
from evenrank.models.reranker.programme import Programme
from evenrank.models.reranker.rates import Constraints

_SWAPS_PER_TALLY = (8, 32, 128, 512, 2048)
_SMALL_ENOUGH_FOR_ALL_ROWS = 400
_MOST_VARIABLES_TO_POLISH = 600
_MOST_VARIABLES = 30_000
_CLOSE_TO_BOUND = 1.05


def repair(problem: Problem, dual: Dual) -> np.ndarray | None:
    """The best choice of rows found that meets the dual's constraints, if any."""
    good_enough = _CLOSE_TO_BOUND * dual.least_loss(problem)
    best, best_loss = None, np.inf
    for programme in _growing_programmes(problem, dual, dual.constraints):
        little_to_gain = best is not None or dual.stuck.any()
        if little_to_gain and programme.size > _MOST_VARIABLES_TO_POLISH:
            break
        chosen, settled = programme.cheapest(dual.constraints.floors)
        if chosen is not None:
            total, tallies = problem.add_up(chosen, problem.scores)
            if problem.best_total - total < best_loss and dual.constraints.hold(tallies):
                best, best_loss = chosen, problem.best_total - total
        if best_loss <= good_enough or not settled:
            break
    return best


def approach(problem: Problem, dual: Dual, hopeless: np.ndarray) -> np.ndarray:
    """A choice near the dual's that misses the target least, at best only where `hopeless`."""
    constraints = problem.constraints(problem.ratios)
    programmes = _growing_programmes(problem, dual, constraints)
    programme = next(programmes)
    for larger in programmes:
        if larger.size > _MOST_VARIABLES_TO_POLISH:
            break
        programme = larger
    closest = programme.closest(hopeless)
    # Gives up no more score than it takes to come this close.
    reached = constraints.matrix @ problem.add_up(closest, problem.scores)[1]
    cheaper, _ = programme.cheapest(np.minimum(constraints.floors, reached))
    return closest if cheaper is None else cheaper


def _growing_programmes(
    problem: Problem, dual: Dual, constraints: Constraints
) -> Iterator[Programme]:
    """Programmes that free ever more rows: for each tally, its cheapest swaps up and down."""
    scores, slots, membership = dual.jittered(problem), problem.slots, problem.rates.membership
    chosen = problem.choose(scores, dual.offsets)
    levels = min(problem.target.k, slots.lengths.max()) if problem.target.by_position else 1
    if len(scores) * levels <= _SMALL_ENOUGH_FOR_ALL_ROWS:
        yield Programme(problem, constraints, chosen, np.arange(len(scores)))
        return
    values = scores + (membership @ dual.offsets)[problem.cells]
    weights = np.zeros(len(scores))
    weights[chosen] = problem.weights
    partners = np.full(len(scores), -1)
    nearest_swaps(slots.row_starts, slots.starts, chosen, weights, values, problem.cells, partners)
    rows = np.flatnonzero(partners >= 0)
    gains = weights[partners[rows]] - weights[rows]
    costs = gains * (values[partners[rows]] - values[rows])
    rising = problem.cells[np.where(gains > 0, rows, partners[rows])]
    falling = problem.cells[np.where(gains > 0, partners[rows], rows)]

    queues = []
    by_tally = membership.T.tocsr()
    for tally in np.unique(constraints.matrix.indices):
        counted = by_tally[[tally]].toarray()[0].astype(np.int8)
        change = counted[rising] - counted[falling]
        for direction in (1, -1):
            swaps = np.flatnonzero(change == direction)
            if len(swaps) > _SWAPS_PER_TALLY[-1]:
                cutoff = np.partition(costs[swaps], _SWAPS_PER_TALLY[-1])[_SWAPS_PER_TALLY[-1]]
                swaps = swaps[costs[swaps] <= cutoff]
            queues.append(rows[swaps[np.argsort(costs[swaps], kind="stable")]])
    for count in _SWAPS_PER_TALLY:
        swapping = np.concatenate([rows[:0], *(queue[:count] for queue in queues)])
        programme = Programme(
            problem, constraints, chosen, np.union1d(swapping, partners[swapping])
        )
        yield programme
        if 4 * programme.size > _MOST_VARIABLES or all(len(queue) <= count for queue in queues):
            return
