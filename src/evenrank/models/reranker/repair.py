"""The last few rows: which ones the offsets leave in doubt, and how many of them to reconsider."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from evenrank.kernels.rerank import nearest_swaps
from evenrank.models.reranker.dual import Dual, solve_dual
from evenrank.models.reranker.problem import SelectionProblem
from evenrank.models.reranker.programme import Programme
from evenrank.models.reranker.tallies import Constraints

_SWAPS_PER_TALLY = (8, 32, 128, 512, 2048)
_SMALL_ENOUGH_FOR_ALL_ROWS = 400
_MOST_VARIABLES_TO_POLISH = 600
_MOST_VARIABLES = 30_000
_CLOSE_TO_BOUND = 1.05
_MOST_TALLIES_AT_ONCE = 60
_TRIES_FOR_ONE_FAMILY = 3
_FEW_GROUPS = 3
_SHARES_OF_LEEWAY = (0.01, 0.05, 0.1, 0.2, 0.4, 0.8)


def repair(problem: SelectionProblem, dual: Dual) -> np.ndarray | None:
    """The best choice of rows found that meets the dual's constraints, if any."""
    good_enough = _CLOSE_TO_BOUND * dual.least_loss(problem)
    best, best_loss = _by_aiming_higher(problem, dual)
    if best_loss <= good_enough:
        return best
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


def _by_aiming_higher(problem: SelectionProblem, dual: Dual) -> tuple[np.ndarray | None, float]:
    """The offsets' own choice for a stricter target, and its loss, if that meets the real one.

    For the exposure of many groups this costs little score, and the programme can take minutes.
    """
    is_hard = problem.target.by_position and len(problem.tallies.sizes) > _FEW_GROUPS
    if is_hard and not _is_small(problem) and not dual.stuck.any():
        for share in _SHARES_OF_LEEWAY:
            stricter = solve_dual(problem, dual.ratios + share * (1 - dual.ratios))
            chosen = problem.choose(stricter.jittered(problem), stricter.offsets)
            total, tallies = problem.add_up(chosen, problem.scores)
            if dual.constraints.hold(tallies):
                return chosen, problem.best_total - total
    return None, np.inf


def approach(problem: SelectionProblem, dual: Dual, hopeless: np.ndarray) -> np.ndarray:
    """The choice near the dual's that misses least. Families that are not `hopeless` come first."""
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


def is_too_wide(problem: SelectionProblem) -> bool:
    """Whether one programme for all families at once could take minutes."""
    has_many = len(problem.ratios) > 1 and len(problem.tallies.sizes) > _MOST_TALLIES_AT_ONCE
    return has_many and not _is_small(problem)


def repair_in_turn(problem: SelectionProblem, dual: Dual) -> np.ndarray:
    """Mend one family at a time and keep the earlier ones whole. Those that resist stay missed.

    The rarest go first: they have the fewest swaps to choose from, and disturb the others least.
    """
    constraints, families = problem.constraints(problem.ratios), problem.tallies.families
    chosen = problem.choose(dual.jittered(problem), dual.offsets)
    swaps, tallies = _Swaps(problem, dual, chosen), problem.add_up(chosen, problem.scores)[1]
    shown = [problem.tallies_before[family.tallies].sum() for family in families]
    mended = np.zeros(len(families), bool)
    for index in np.argsort(shown, kind="stable"):
        mended[index] = True
        wanted = constraints.of(mended)
        if wanted.hold(tallies):
            continue
        for free in islice(swaps.growing(families[index].tallies), _TRIES_FOR_ONE_FAMILY):
            found, settled = Programme(problem, wanted, chosen, free).cheapest(wanted.floors)
            if found is not None:
                chosen, tallies = found, problem.add_up(found, problem.scores)[1]
            if found is not None or not settled:
                break
        mended[index] = wanted.hold(tallies)
    return chosen


def _is_small(problem: SelectionProblem) -> bool:
    levels = problem.slots.lengths.max() if problem.target.by_position else 1
    return len(problem.scores) * levels <= _SMALL_ENOUGH_FOR_ALL_ROWS


def _growing_programmes(
    problem: SelectionProblem, dual: Dual, constraints: Constraints
) -> Iterator[Programme]:
    chosen = problem.choose(dual.jittered(problem), dual.offsets)
    if _is_small(problem):
        yield Programme(problem, constraints, chosen, np.arange(len(problem.scores)))
        return
    for free in _Swaps(problem, dual, chosen).growing(np.unique(constraints.matrix.indices)):
        programme = Programme(problem, constraints, chosen, free)
        yield programme
        if 4 * programme.size > _MOST_VARIABLES:
            return


class _Swaps:
    """Each row's nearest swap away from the dual's choice, and its cost net of the offsets."""

    def __init__(self, problem: SelectionProblem, dual: Dual, chosen: np.ndarray) -> None:
        slots, cells, membership = problem.slots, problem.cells, problem.tallies.membership
        values = dual.jittered(problem) + (membership @ dual.offsets)[cells]
        weights = np.zeros(len(values))
        weights[chosen] = problem.weights
        partners = np.full(len(values), -1)
        nearest_swaps(slots.row_starts, slots.starts, chosen, weights, values, cells, partners)
        rows = np.flatnonzero(partners >= 0)
        self.rows, self.partners = rows, partners[rows]
        gains = weights[self.partners] - weights[rows]
        self.costs = gains * (values[self.partners] - values[rows])
        self.rising = cells[np.where(gains > 0, rows, self.partners)]
        self.falling = cells[np.where(gains > 0, self.partners, rows)]
        self.by_tally = membership.T.tocsr()

    def growing(self, tallies: np.ndarray) -> Iterator[np.ndarray]:
        """Ever larger sets of rows: those in each tally's cheapest swaps, up and down."""
        queues = [queue for tally in tallies for queue in self._queues(tally)]
        for count in _SWAPS_PER_TALLY:
            swaps = np.concatenate([queue[:count] for queue in queues])
            yield np.union1d(self.rows[swaps], self.partners[swaps])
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
