"""The last few rows: which ones the prices leave in doubt, and how many of them to reconsider."""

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
_EXACT = 1.001


def is_small(problem: SelectionProblem) -> bool:
    levels = problem.slots.lengths.max() if problem.by_position else 1
    return len(problem.scores) * levels <= _SMALL_ENOUGH_FOR_ALL_ROWS


def repair(problem: SelectionProblem, dual: Dual, chosen: np.ndarray, close: float) -> np.ndarray:
    """`chosen`, or a better choice near it, unless its loss is within `close` times the bound."""
    total, tallies = problem.add_up(chosen, problem.scores)
    goal = dual.goal.settling_for(tallies, where=dual.goal.is_given_up)
    least_loss = dual.least_loss(problem)
    if is_small(problem):
        if (
            SolverBounds.of(problem).holds(tallies)
            and problem.best_total - total <= _EXACT * least_loss
        ):
            return chosen
        # Prices only suggest that a goal is out of reach, and the whole programme can tell.
        for each in (SolverBounds.of(problem), goal):
            found = RepairMILP(problem, each, chosen, np.arange(len(problem.scores))).cheapest()[0]
            if found is not None and _is_better(problem, each, found, chosen):
                return found
            if each.holds(tallies):
                break
        return chosen
    enough = problem.best_total - close * least_loss
    if goal.holds(tallies) and total >= enough:
        return chosen
    for free in _Swaps(problem, dual, chosen).growing(_worth_moving(goal, tallies, dual.prices)):
        programme = RepairMILP(problem, goal, chosen, free)
        if programme.size > (_MOST_VARIABLES_TO_POLISH if goal.holds(tallies) else _MOST_VARIABLES):
            break
        found, settled = programme.cheapest()
        if found is not None and _is_better(problem, goal, found, chosen):
            chosen, (total, tallies) = found, problem.add_up(found, problem.scores)
        if not settled or (goal.holds(tallies) and total >= enough):
            break
    return chosen


def _is_better(
    problem: SelectionProblem, goal: SolverBounds, new: np.ndarray, old: np.ndarray
) -> bool:
    (total, tallies), (old_total, old_tallies) = (
        problem.add_up(own, problem.scores) for own in (new, old)
    )
    return goal.holds(tallies) and (total > old_total + 1e-9 or not goal.holds(old_tallies))


def _worth_moving(goal: SolverBounds, tallies: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """The tallies whose exchanges are offered: first those that miss, then those with a price."""
    concern = 4 * (goal.excess(tallies) != 0) + (prices != 0)
    for family in goal.families:
        concern[family.tallies] += 2 if family.holds(tallies) else 4
    return np.argsort(-concern, kind="stable")[: min(np.count_nonzero(concern), _MOST_TALLIES)]


class _Swaps:
    """Each row's nearest swap away from the prices' choice, and its cost net of the prices."""

    def __init__(self, problem: SelectionProblem, dual: Dual, current: np.ndarray) -> None:
        slots, cells, scores = problem.slots, problem.cells, problem.jittered(dual.jitter)
        chosen, values = problem.choose(scores, dual.prices), problem.values(scores, dual.prices)
        weights, held = np.zeros(len(values)), np.zeros(len(values))
        weights[chosen], held[current] = problem.weights, problem.weights
        self.moved = np.flatnonzero(weights != held)
        partners = np.full(len(values), -1)
        nearest_swaps(slots.row_starts, slots.starts, chosen, weights, values, cells, partners)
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
        counted = self.by_tally[[tally]].toarray()[0].astype(np.int8)
        change, most = counted[self.rising] - counted[self.falling], _SWAPS_PER_TALLY[-1]
        for direction in (1, -1):
            swaps = np.flatnonzero(change == direction)
            if len(swaps) > most:
                swaps = swaps[self.costs[swaps] <= np.partition(self.costs[swaps], most)[most]]
            yield swaps[np.argsort(self.costs[swaps], kind="stable")]
