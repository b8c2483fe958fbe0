"""Lagrange multipliers for the bounds, found by minimising the dual function.

With multipliers λ >= 0 on `A @ tallies >= b`, the lists decouple: each simply takes its top k after
Aᵀλ is added to the scores of each tally's rows. So one evaluation of the dual, which is convex, is
one pass over the rows. Here "multipliers" are Aᵀλ, one for each tally, and "lambdas" are λ.

A ratio bound holds its groups' rates from ratio × L to L, and its *level* L is a further unknown.

`solve_dual` uses L-BFGS-B, for a few hundred bounds of any kind. `tune_multipliers` takes sign
steps as Rprop does, for any number of single bounds.
"""

from dataclasses import dataclass

import numpy as np

from evenrank.models.reranker.solvers.bounds import SolverBounds
from evenrank.models.reranker.solvers.problem import SelectionProblem
from evenrank.runtime.blas import one_blas_thread

# Passes over the rows in one run of L-BFGS-B.
# Beside fixed multipliers, a descent is one step among several, and a rough result will do.
_MOST_PASSES, _PASSES_BESIDE_FIXED, _JITTER_BESIDE_FIXED = 400, 60, 1e-2
# In standard errors of a tally: far below anything that new lists could show.
_TOLERANCE, _NEGLIGIBLE = 0.005, 0.2
_REPAIRABLE_ROWS = 16
_WIDER_JITTERS = (1e-3, 1e-2, 1e-1)
_RETREATS = 6
# The augmented Lagrangian's step for a level, in the units that even out the curvature.
_LEVEL_STEP = 20
_LEVEL_ROUNDS = 6
_LEVEL_TOLERANCE = 0.05
_FIRST_STEP, _GROWTH, _SHRINKAGE = 0.03, 1.3, 0.5


@dataclass(frozen=True)
class Dual:
    """A point of the dual problem.

    Attributes:
        bounds: The bounds that it is for, which may have given some up.
        multipliers: [tallies], added to the score of each row that counts toward a tally.
        jitter: The width of the seeded noise that is added to the scores, to split ties.
        credit: The dual's constant term: λ·b, with the ratios at their levels. 0 if not worked out.
    """

    bounds: SolverBounds
    multipliers: np.ndarray
    jitter: float
    credit: float = 0.0

    def least_loss(self, problem: SelectionProblem) -> float:
        """By weak duality, the least score that any choice within the bounds gives up."""
        total, tallies = problem.add_up(
            problem.choose(problem.scores, self.multipliers), problem.scores
        )
        return float(problem.best_total - total - (self.multipliers * tallies).sum() + self.credit)


@dataclass(frozen=True)
class _Descent:
    """Where one run of L-BFGS-B ended.

    Attributes:
        multipliers: As in `Dual`.
        tallies: What the lists' top k add up to under them.
        stuck: [tallies], 1 for one that could not be raised enough, and -1 if not lowered enough.
        residual: How many rows the worst constraint is from optimality, where that is notable.
        credit: As in `Dual`.
    """

    multipliers: np.ndarray
    tallies: np.ndarray
    stuck: np.ndarray
    residual: float
    credit: float


def solve_dual(problem: SelectionProblem, bounds: SolverBounds, fixed: Dual | None = None) -> Dual:
    """Multipliers that meet the bounds up to a few rows. Those out of reach are given up.

    With ranks or rounded scores, one multiplier would tip thousands of lists at once. A seeded
    jitter, at first smaller than any gap between scores, lets it tip only some. It is widened if
    that falls short.

    Args:
        problem: The lists.
        bounds: What to meet.
        fixed: Multipliers of other bounds, which are kept and added to. The result keeps their
            jitter too, though the search may use a wider one.
    """
    base, jitter, passes = np.zeros(problem.tallies.count), problem.finest_gap / 4, _MOST_PASSES
    if fixed is not None:
        base, passes = fixed.multipliers, _PASSES_BESIDE_FIXED
        jitter = _JITTER_BESIDE_FIXED if problem.has_ties else fixed.jitter
    found = _descend(problem, bounds, base, jitter, passes)
    for _ in range(_RETREATS):
        if not found.stuck.any():
            break
        low = np.where(found.stuck > 0, found.tallies, 0)
        high = np.where(found.stuck < 0, found.tallies, np.inf)
        bounds = bounds.giving_up(found.stuck != 0, low, high)
        found = _descend(problem, bounds, base, jitter, passes)
    for wider in _WIDER_JITTERS if fixed is None else ():
        if wider > jitter and found.residual > _REPAIRABLE_ROWS and not found.stuck.any():
            jitter, found = wider, _descend(problem, bounds, base, wider, passes)
    return Dual(bounds, found.multipliers, jitter if fixed is None else fixed.jitter, found.credit)


@one_blas_thread()
def _descend(
    problem: SelectionProblem, bounds: SolverBounds, base: np.ndarray, jitter: float, passes: int
) -> _Descent:
    """Minimise the dual over the lambdas by L-BFGS-B, with `base` added to the multipliers.

    The ratios' levels are found by an augmented Lagrangian. At the optimum, the lambdas pull a
    level up and down equally. Within a run, each level gives way in proportion to their net pull on
    it, and after the run it is moved there.
    """
    from scipy.optimize import minimize  # Slow to import, and applying offsets does without it.

    matrix, on_levels, floors, leveled = bounds.constraints()
    scores, before = problem.jittered(jitter), problem.before.tallies
    if not len(floors):
        return _Descent(base, before, np.zeros(len(base)), 0, 0)
    # No level is below the rate of one row in the smallest group. To drag it up there, that group's
    # lambdas would grow until it looked stuck.
    levels = np.array(
        [max(each.mean_level(before), each.least / each.sizes.min()) for each in leveled]
    )
    # A tally responds to its multiplier about in proportion to its size, so this scale evens out
    # the curvature.
    sizes = np.maximum(np.abs(on_levels) @ levels, floors)
    standard_errors = np.sqrt(np.maximum(matrix.power(2) @ (before + 1), sizes))
    limits = bounds.penalty[matrix.indices] / np.abs(matrix.data)
    ceiling = standard_errors * np.maximum.reduceat(limits, matrix.indptr[:-1])
    to_tallies, to_levels = matrix.T, on_levels.T
    stiffness = to_levels.power(2) @ standard_errors**-2
    steps = _LEVEL_STEP / stiffness

    def evaluate(scaled: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        lambdas = scaled / standard_errors
        chosen = problem.choose(scores, base + to_tallies @ lambdas)
        total, tallies = problem.add_up(chosen, scores)
        pull = to_levels @ lambdas
        slack = matrix @ tallies - floors + on_levels @ (levels + steps * pull)
        value = total - problem.best_total + (lambdas * slack).sum()
        return (
            value + (base * (tallies - before)).sum() - steps @ pull**2 / 2,
            slack / standard_errors,
            tallies,
        )

    scaled = np.zeros(len(floors))
    for _ in range(_LEVEL_ROUNDS):
        scaled = minimize(
            lambda point: evaluate(point)[:2],
            scaled,
            jac=True,
            method="L-BFGS-B",
            bounds=np.column_stack([np.zeros(len(floors)), ceiling]),
            options={"gtol": _TOLERANCE, "ftol": 1e-7, "maxfun": passes, "maxcor": 30},
        ).x
        _, slack, tallies = evaluate(scaled)
        moves = steps * (to_levels @ (scaled / standard_errors))
        levels, passes = levels + moves, 2 * passes // 3
        if (np.abs(moves) * np.sqrt(stiffness) <= _LEVEL_TOLERANCE).all():
            break
    is_stuck = (scaled > ceiling / 2) & (slack < -_TOLERANCE)
    if is_stuck.any():
        # Of two targets in conflict, only the one that the multipliers could not hold gives way.
        worst = np.lexsort([-slack, np.round(scaled / ceiling, 2) * is_stuck])[-1]
        tally, firsts = matrix.indices[matrix.indptr[worst]], matrix.indices[matrix.indptr[:-1]]
        span = next(block.span for block in problem.tallies.blocks if tally < block.span.stop)
        is_stuck &= (span.start <= firsts) & (firsts < span.stop)
    off = np.where(scaled > 0, np.abs(slack), -slack)
    residual = (off * standard_errors).max(where=off > _NEGLIGIBLE, initial=0)
    multipliers = base + to_tallies @ (scaled / standard_errors)
    credit = (scaled / standard_errors * (floors - on_levels @ levels)).sum()
    return _Descent(
        multipliers, tallies, np.sign(to_tallies @ is_stuck.astype(float)), residual, credit
    )


def tune_multipliers(
    problem: SelectionProblem, start: Dual, passes: int, common_step: float = 0.0
) -> tuple[Dual, np.ndarray]:
    """Better multipliers for single bounds, however many, from `passes` passes over the rows.

    Each moves toward its bound by its own step, which grows until it overshoots and then shrinks. A
    tally with no bound keeps its multiplier. Tallies that compete for the same slots overshoot by
    turns while all still lack some, so with a `common_step` they also move together, by that rule.

    Returns:
        The best point that was met, and for each tally how far its multiplier may still be off.
    """
    bounds, scores = start.bounds, problem.jittered(start.jitter)
    multipliers, best, least = start.multipliers, start.multipliers, np.inf
    steps = np.where(multipliers == 0, _FIRST_STEP, _FIRST_STEP / 8)
    # The last entry is for the move that all make together.
    steps = np.append(steps, common_step / (8 if multipliers.any() else 1))
    last, is_tuned = np.zeros(len(steps)), bounds.is_bounded
    for _ in range(passes):
        total, tallies = problem.add_up(problem.choose(scores, multipliers), scores)
        nearest = np.clip(tallies, bounds.low, bounds.high)
        aim = np.where(multipliers > 0, bounds.low, np.where(multipliers < 0, bounds.high, nearest))
        lack = np.where(is_tuned, aim - tallies, 0)
        if (value := total + (multipliers * np.where(is_tuned, -lack, tallies)).sum()) < least:
            best, least = multipliers, value
        sides = np.sign(multipliers) * is_tuned
        way = np.sign(np.append(lack, (sides * lack).sum()))
        if not way.any():
            break
        steps = steps * np.where(way * last < 0, _SHRINKAGE, np.where(way * last > 0, _GROWTH, 1))
        moves = way * steps
        moved = np.clip(
            multipliers + moves[:-1] + sides * moves[-1], -bounds.penalty, bounds.penalty
        )
        multipliers, last = (
            np.where(moved * multipliers < 0, 0, moved),
            np.where(way * last < 0, 0, way),
        )
    uncertainty = np.where(best != 0, steps[:-1], 0) + np.abs(multipliers - best)
    return Dual(bounds, best, start.jitter), uncertainty
