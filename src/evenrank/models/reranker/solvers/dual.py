"""Prices: multipliers of the target's constraints, found on the Lagrangian dual.

With multipliers λ >= 0 on `A @ tallies >= b`, the lists decouple: each takes its best rows under
the tallies' prices Aᵀλ. The dual is convex, and each evaluation is one pass.
"""

from dataclasses import dataclass

import numpy as np

from evenrank.models.reranker.solvers.bounds import SolverBounds
from evenrank.models.reranker.solvers.problem import SelectionProblem
from evenrank.runtime.blas import one_blas_thread

# Beside fixed prices, a descent is one step among several, and rough prices will do.
_MOST_PASSES, _PASSES_BESIDE_FIXED, _JITTER_BESIDE_FIXED = 400, 60, 1e-2
# In standard errors of a tally: far below anything that new lists could show.
_TOLERANCE, _NEGLIGIBLE = 0.005, 0.2
_REPAIRABLE_ROWS = 16
_WIDER_JITTERS = (1e-3, 1e-2, 1e-1)
_RETREATS = 6
# How far a level moves under unbalanced prices, against a tally's own response of about 4.
_LEVEL_STEP = 20
_LEVEL_ROUNDS = 6
_LEVEL_TOLERANCE = 0.05
_FIRST_STEP, _GROWTH, _SHRINKAGE = 0.03, 1.3, 0.5


@dataclass(frozen=True)
class Dual:
    """A price for each tally, the `goal` that they serve, and the jitter under which they do.

    `credit` is what tallies that just meet the goal earn at those prices.
    """

    goal: SolverBounds
    prices: np.ndarray
    jitter: float
    credit: float = 0.0

    def least_loss(self, problem: SelectionProblem) -> float:
        """A lower bound on the score that any lists within the goal give up."""
        total, tallies = problem.add_up(problem.choose(problem.scores, self.prices), problem.scores)
        return float(problem.best_total - total - (self.prices * tallies).sum() + self.credit)


@dataclass(frozen=True)
class _Descent:
    """`stuck` is 1 for a tally that could not be raised enough, and -1 if not lowered enough.

    `residual` is how many rows the worst constraint is from optimality, where that is notable.
    """

    prices: np.ndarray
    tallies: np.ndarray
    stuck: np.ndarray
    residual: float
    credit: float


def solve_dual(problem: SelectionProblem, goal: SolverBounds, fixed: Dual | None = None) -> Dual:
    """Prices that meet `goal` up to a few rows, or else what is left of it, beside `fixed` ones.

    With ranks or rounded scores, one price would tip thousands of lists at once. A seeded jitter,
    smaller than any gap between scores, lets it tip only some. It is widened if that falls short.
    """
    base, jitter, passes = np.zeros(problem.tallies.count), problem.finest_gap / 4, _MOST_PASSES
    if fixed is not None:
        base, passes = fixed.prices, _PASSES_BESIDE_FIXED
        jitter = _JITTER_BESIDE_FIXED if problem.has_ties else fixed.jitter
    found = _descend(problem, goal, base, jitter, passes)
    for _ in range(_RETREATS):
        if not found.stuck.any():
            break
        low = np.where(found.stuck > 0, found.tallies, 0)
        high = np.where(found.stuck < 0, found.tallies, np.inf)
        goal = goal.giving_up(found.stuck != 0, low, high)
        found = _descend(problem, goal, base, jitter, passes)
    for wider in _WIDER_JITTERS if fixed is None else ():
        if wider > jitter and found.residual > _REPAIRABLE_ROWS and not found.stuck.any():
            jitter, found = wider, _descend(problem, goal, base, wider, passes)
    return Dual(goal, found.prices, jitter if fixed is None else fixed.jitter, found.credit)


@one_blas_thread()
def _descend(
    problem: SelectionProblem, goal: SolverBounds, base: np.ndarray, jitter: float, passes: int
) -> _Descent:
    """L-BFGS-B on the multipliers. Levels follow by the method of multipliers."""
    from scipy.optimize import minimize  # Slow to import, and applying offsets does without it.

    matrix, on_levels, floors, leveled = goal.constraints()
    scores, before = problem.jittered(jitter), problem.before.tallies
    if not len(floors):
        return _Descent(base, before, np.zeros(len(base)), 0, 0)
    # A tally responds to its price about in proportion to its size; this evens out the curvature.
    levels = np.array([family.mean_level(before) for family in leveled])
    sizes = np.maximum(np.abs(on_levels) @ levels, floors)
    noise = np.sqrt(np.maximum(matrix.power(2) @ (before + 1), sizes))
    limits = goal.penalty[matrix.indices] / np.abs(matrix.data)
    ceiling = noise * np.maximum.reduceat(limits, matrix.indptr[:-1])
    to_prices, to_levels = matrix.T, on_levels.T
    stiffness = to_levels.power(2) @ noise**-2
    steps = _LEVEL_STEP / stiffness

    def evaluate(scaled: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        multipliers = scaled / noise
        chosen = problem.choose(scores, base + to_prices @ multipliers)
        total, tallies = problem.add_up(chosen, scores)
        pull = to_levels @ multipliers
        slack = matrix @ tallies - floors + on_levels @ (levels + steps * pull)
        value = total - problem.best_total + (multipliers * slack).sum()
        return (
            value + (base * (tallies - before)).sum() - steps @ pull**2 / 2,
            slack / noise,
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
        moves = steps * (to_levels @ (scaled / noise))
        levels, passes = levels + moves, 2 * passes // 3
        if (np.abs(moves) * np.sqrt(stiffness) <= _LEVEL_TOLERANCE).all():
            break
    is_stuck = (scaled > ceiling / 2) & (slack < -_TOLERANCE)
    if is_stuck.any():
        # Of two targets in conflict, only the one that the prices could not hold gives way.
        worst = np.lexsort([-slack, np.round(scaled / ceiling, 2) * is_stuck])[-1]
        tally, firsts = matrix.indices[matrix.indptr[worst]], matrix.indices[matrix.indptr[:-1]]
        span = next(own.span for own in problem.tallies.layers if tally < own.span.stop)
        is_stuck &= (span.start <= firsts) & (firsts < span.stop)
    off = np.where(scaled > 0, np.abs(slack), -slack)
    residual = (off * noise).max(where=off > _NEGLIGIBLE, initial=0)
    prices = base + to_prices @ (scaled / noise)
    credit = (scaled / noise * (floors - on_levels @ levels)).sum()
    return _Descent(prices, tallies, np.sign(to_prices @ is_stuck.astype(float)), residual, credit)


def tune_prices(problem: SelectionProblem, start: Dual, passes: int) -> tuple[Dual, np.ndarray]:
    """Better prices for single bounds, however many, and the step that each was last moving by.

    A price moves toward its bound by its own step, which grows until it overshoots. A tally with
    no bound keeps its price.
    """
    goal, scores = start.goal, problem.jittered(start.jitter)
    prices, best, least = start.prices, start.prices, np.inf
    steps = np.where(prices == 0, _FIRST_STEP, _FIRST_STEP / 8)
    last, is_free = np.zeros(len(prices)), goal.is_bounded
    for _ in range(passes):
        total, tallies = problem.add_up(problem.choose(scores, prices), scores)
        nearest = np.clip(tallies, goal.low, goal.high)
        aim = np.where(prices > 0, goal.low, np.where(prices < 0, goal.high, nearest))
        lack = np.where(is_free, aim - tallies, 0)
        if (value := total + (prices * np.where(is_free, -lack, tallies)).sum()) < least:
            best, least = prices, value
        way = np.sign(lack)
        if not way.any():
            break
        steps = steps * np.where(way * last < 0, _SHRINKAGE, np.where(way * last > 0, _GROWTH, 1))
        moved = np.clip(prices + way * steps, -goal.penalty, goal.penalty)
        prices, last = np.where(moved * prices < 0, 0, moved), np.where(way * last < 0, 0, way)
    return Dual(goal, best, start.jitter), np.where(best != 0, steps, 0) + np.abs(prices - best)
