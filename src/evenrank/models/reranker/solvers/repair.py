"""The last step of a solve: an integer program on the few rows whose swaps cost least.

The multipliers' own choice is usually a few rows outside the bounds, or slightly costlier than need
be. This picks ever larger sets of rows to reconsider, and gives each to `RepairMILP` until the
result is good enough. A small problem is given to it whole.
"""

from collections.abc import Iterator

import numpy as np

from evenrank.kernels.rerank import nearest_swaps
from evenrank.models.reranker.solvers.bounds import SolverBounds
from evenrank.models.reranker.solvers.dual import Dual
from evenrank.models.reranker.solvers.milp import RepairMILP
from evenrank.models.reranker.solvers.problem import SelectionProblem

_SWAPS_PER_TALLY = (2, 8, 32, 128, 512)
_SMALL_ENOUGH_FOR_ALL_ROWS = 400
_MOST_VARIABLES_TO_POLISH = 1_200
_MOST_VARIABLES = 4_000
_MOST_TALLIES = 200
_SMALL_PROBLEM_LOSS_RATIO = 1.001


def is_small(problem: SelectionProblem) -> bool:
    """Whether an integer program can take all the rows at once."""
    tiers = problem.slots.lengths.max() if problem.by_position else 1
    return len(problem.scores) * tiers <= _SMALL_ENOUGH_FOR_ALL_ROWS


def repair(
    problem: SelectionProblem, dual: Dual, chosen: np.ndarray, max_loss_ratio: float
) -> np.ndarray:
    """Improve `chosen`, the row in each slot. The result may still miss the bounds.

    The loss is the score given up against `problem.best_total`. The search stops once the bounds
    hold and the loss is at most `max_loss_ratio` times the dual's lower bound on it, or when the
    integer program grows too large or is left unsolved. A small problem has its own, tighter ratio.
    """
    total, tallies = problem.add_up(chosen, problem.scores)
    bounds = dual.bounds.settling_for(tallies, where=dual.bounds.is_given_up)
    least_loss = dual.least_loss(problem)
    if is_small(problem):
        if (
            SolverBounds.of(problem).holds(tallies)
            and problem.best_total - total <= _SMALL_PROBLEM_LOSS_RATIO * least_loss
        ):
            return chosen
        # The multipliers only suggest that a bound is out of reach; a program on all rows can tell.
        for each in (SolverBounds.of(problem), bounds):
            found = RepairMILP(problem, each, chosen, np.arange(len(problem.scores))).cheapest()[0]
            if found is not None and _is_better(problem, each, found, chosen):
                return found
            if each.holds(tallies):
                break
        return chosen
    enough = problem.best_total - max_loss_ratio * least_loss
    if bounds.holds(tallies) and total >= enough:
        return chosen
    for free in _Swaps(problem, dual, chosen).growing(
        _worth_moving(bounds, tallies, dual.multipliers)
    ):
        program = RepairMILP(problem, bounds, chosen, free)
        if program.size > (_MOST_VARIABLES_TO_POLISH if bounds.holds(tallies) else _MOST_VARIABLES):
            break
        found, settled = program.cheapest()
        if found is not None and _is_better(problem, bounds, found, chosen):
            chosen, (total, tallies) = found, problem.add_up(found, problem.scores)
        if not settled or (bounds.holds(tallies) and total >= enough):
            break
    return chosen


def _is_better(
    problem: SelectionProblem, bounds: SolverBounds, new: np.ndarray, old: np.ndarray
) -> bool:
    """Whether `new` meets the bounds, and `old` either does not or has a lower score."""
    (total, tallies), (old_total, old_tallies) = (
        problem.add_up(chosen, problem.scores) for chosen in (new, old)
    )
    return bounds.holds(tallies) and (total > old_total + 1e-9 or not bounds.holds(old_tallies))


def _worth_moving(bounds: SolverBounds, tallies: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    """The indices of the tallies whose swaps are offered, the most urgent first.

    A missed bound weighs most, then being part of a ratio that holds, then having a multiplier.
    """
    concern = 4 * (bounds.excess(tallies) != 0) + (multipliers != 0)
    for ratio_bound in bounds.ratio_bounds:
        concern[ratio_bound.tallies] += 2 if ratio_bound.holds(tallies) else 4
    return np.argsort(-concern, kind="stable")[: min(np.count_nonzero(concern), _MOST_TALLIES)]


def _partners(
    problem: SelectionProblem, chosen: np.ndarray, weights: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """[rows], each one's partner as in `nearest_swaps`, within the limit on changes."""
    slots, limit = problem.slots, problem.slots.limit

    def among(marks: np.ndarray) -> np.ndarray:
        found, lists = np.full(len(values), -1), (slots.row_starts, slots.starts)
        nearest_swaps(*lists, chosen, weights, values, problem.cells, marks, found)
        return found

    partners = among(np.ones(len(values), bool))
    if not limit.is_set:
        return partners
    is_spent = (limit.spare(problem.list_of_row, chosen) <= 0)[problem.list_of_row]
    is_original = limit.is_insider == (weights > 0)
    is_barred = is_spent & is_original & is_original[partners]
    is_barred &= limit.is_insider != limit.is_insider[partners]
    alike = np.maximum(among(limit.is_insider), among(~limit.is_insider))
    return np.where(is_barred, alike, partners)


class _Swaps:
    """Each row's nearest swap away from the multipliers' choice, with its reduced cost.

    Swap i exchanges `rows[i]` and `partners[i]`. It moves position weight from the cell
    `falling[i]` to the cell `rising[i]`, and loses `costs[i]` of score, multipliers included.
    `moved` are the rows that the `current` choice has already placed differently.
    """

    def __init__(self, problem: SelectionProblem, dual: Dual, current: np.ndarray) -> None:
        cells, scores = problem.cells, problem.jittered(dual.jitter)
        chosen, values = (
            problem.choose(scores, dual.multipliers),
            problem.values(scores, dual.multipliers),
        )
        weights, held = np.zeros(len(values)), np.zeros(len(values))
        weights[chosen], held[current] = problem.weights, problem.weights
        self.moved = np.flatnonzero(weights != held)
        partners = _partners(problem, chosen, weights, values)
        rows = np.flatnonzero(partners >= 0)
        self.rows, self.partners = rows, partners[rows]
        gains = weights[self.partners] - weights[rows]
        self.costs = gains * (values[self.partners] - values[rows])
        self.rising = cells[np.where(gains > 0, rows, self.partners)]
        self.falling = cells[np.where(gains > 0, self.partners, rows)]
        self.by_tally = problem.tallies.membership.T.tocsr()

    def growing(self, tallies: np.ndarray) -> Iterator[np.ndarray]:
        """Ever larger sets of rows: those already moved, and each tally's cheapest swaps."""
        if len(self.moved) > _MOST_VARIABLES:
            return
        queues = [queue for tally in tallies for queue in self._queues(tally)]
        for count in _SWAPS_PER_TALLY if queues else ():
            swaps = np.concatenate([queue[:count] for queue in queues])
            yield np.unique(np.concatenate([self.rows[swaps], self.partners[swaps], self.moved]))
            if all(len(queue) <= count for queue in queues):
                return

    def _queues(self, tally: int) -> Iterator[np.ndarray]:
        """The swaps that raise a tally, then those that lower it, each cheapest first."""
        counted = self.by_tally[[tally]].toarray()[0].astype(np.int8)
        change, most = counted[self.rising] - counted[self.falling], _SWAPS_PER_TALLY[-1]
        for direction in (1, -1):
            swaps = np.flatnonzero(change == direction)
            if len(swaps) > most:
                swaps = swaps[self.costs[swaps] <= np.partition(self.costs[swaps], most)[most]]
            yield swaps[np.argsort(self.costs[swaps], kind="stable")]
