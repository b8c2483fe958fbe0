"""The offsets: multipliers of the target's constraints, found on the Lagrangian dual.

With multipliers λ >= 0 on `A @ tallies >= b`, the lists decouple: each takes its top rows by score
plus offset, where the offsets are Aᵀλ. The dual is convex, and each evaluation is one pass.
"""

from dataclasses import dataclass

import numpy as np

from evenrank.models.reranker.problem import Problem
from evenrank.models.reranker.rates import Constraints

_MOST_PASSES = 400
# In standard errors of a tally: far below anything that new lists could show.
_TOLERANCE = 0.005
# In ranges of the widest list. An offset that nears it has nothing left to move.
_LARGEST_OFFSET = 32
_REPAIRABLE_ROWS = 16
_WIDER_JITTERS = (1e-3, 1e-2, 1e-1)
_BISECTIONS = 10


@dataclass(frozen=True)
class Dual:
    """Multipliers, the offset of each tally, and the jitter under which they were fitted.

    `stuck` lists the families whose multipliers grew without end: the candidates cannot meet them.
    `residual` is how many rows the worst constraint is from optimality.
    """

    constraints: Constraints
    multipliers: np.ndarray
    offsets: np.ndarray
    jitter: float
    stuck: np.ndarray
    residual: float

    def jittered(self, problem: Problem) -> np.ndarray:
        """The scores to which the offsets are added."""
        return problem.scores + self.jitter * problem.draws

    def least_loss(self, problem: Problem) -> float:
        """A lower bound on the score that any lists within the constraints give up."""
        total, tallies = problem.add_up(
            problem.choose(problem.scores, self.offsets), problem.scores
        )
        slack = self.constraints.matrix @ tallies - self.constraints.floors
        return problem.best_total - total - float((self.multipliers * slack).sum())


def solve_dual(problem: Problem, ratios: np.ndarray) -> Dual:
    """Fit offsets that hold each family to its entry of `ratios`, up to a few rows.

    With ranks or rounded scores, one offset would tip thousands of lists at once. A seeded jitter,
    smaller than any gap between scores, lets it tip only some. It is widened if that falls short.
    """
    constraints = problem.constraints(ratios)
    gaps = -np.diff(problem.scores)
    finest = gaps[gaps > 1e-9].min(initial=1) / 4
    dual = _descend(problem, constraints, finest)
    for jitter in _WIDER_JITTERS:
        if jitter > finest and dual.residual > _REPAIRABLE_ROWS and not len(dual.stuck):
            dual = _descend(problem, constraints, jitter)
    return dual


def solve_nearest_dual(problem: Problem, dual: Dual) -> Dual:
    """Lower the ratios of the stuck families, by bisection, to what the candidates allow."""
    met, missed = np.zeros_like(problem.ratios), problem.ratios.copy()
    tried = problem.ratios
    for _ in range(_BISECTIONS):
        stuck = np.isin(np.arange(len(tried)), dual.stuck)
        met = np.where(stuck, np.where(met < tried, met, 0), tried)
        missed = np.where(stuck, tried, missed)
        tried = (met + missed) / 2
        dual = solve_dual(problem, tried)
    if not len(dual.stuck):
        return dual
    return solve_dual(problem, np.where(np.isin(np.arange(len(tried)), dual.stuck), met, tried))


def _descend(problem: Problem, constraints: Constraints, jitter: float) -> Dual:
    from scipy.optimize import minimize  # Slow to import, and applying offsets does without it.

    matrix, floors = constraints.matrix, constraints.floors
    if not len(floors):
        return Dual(constraints, floors, np.zeros(matrix.shape[1]), 0, constraints.families, 0)
    scores = problem.scores + jitter * problem.draws
    # A tally responds to its offset about in proportion to its size; this evens out the curvature.
    noise = np.sqrt(matrix.power(2) @ (problem.tallies_before + 1))
    weakest = np.minimum.reduceat(np.abs(matrix.data), matrix.indptr[:-1])
    ceiling = _LARGEST_OFFSET * problem.widest * noise / weakest

    def value_and_gradient(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        multipliers = scaled / noise
        total, tallies = problem.add_up(problem.choose(scores, matrix.T @ multipliers), scores)
        slack = matrix @ tallies - floors
        return total - problem.best_total + (multipliers * slack).sum(), slack / noise

    found = minimize(
        value_and_gradient,
        np.zeros(len(floors)),
        jac=True,
        method="L-BFGS-B",
        bounds=np.column_stack([np.zeros(len(floors)), ceiling]),
        options={"gtol": _TOLERANCE, "ftol": 1e-7, "maxfun": _MOST_PASSES, "maxcor": 30},
    )
    multipliers, slack = found.x / noise, value_and_gradient(found.x)[1] * noise
    return Dual(
        constraints,
        multipliers,
        matrix.T @ multipliers,
        jitter,
        stuck=np.unique(constraints.families[found.x > ceiling / 2]),
        residual=np.where(multipliers > 0, np.abs(slack), -slack).max(),
    )
