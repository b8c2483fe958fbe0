"""The offsets: multipliers of the target's constraints, found on the Lagrangian dual.

With multipliers λ >= 0 on `A @ tallies >= b`, the lists decouple: each takes its top rows by score
plus offset, where the offsets are Aᵀλ. The dual is convex, and each evaluation is one pass.
"""

from dataclasses import dataclass

import numpy as np

from evenrank.models.reranker.problem import SelectionProblem
from evenrank.models.reranker.tallies import Constraints
from evenrank.runtime.blas import one_blas_thread

_MOST_PASSES = 400
# In standard errors of a tally: far below anything that new lists could show.
_TOLERANCE = 0.005
# In ranges of the widest list. An offset that nears it has nothing left to move.
_LARGEST_OFFSET = 32
_REPAIRABLE_ROWS = 16
_WIDER_JITTERS = (1e-3, 1e-2, 1e-1)
_BISECTIONS = 7
# At the very edge of what is possible, the offsets would still be unbounded.
_RETREAT = 0.995
_RETREATS = 3


@dataclass(frozen=True)
class Dual:
    """Multipliers, the offset of each tally, and the jitter under which they were fitted.

    `stuck` marks the families whose multipliers grew without end: the candidates cannot meet them.
    `residual` is how many rows the worst constraint is from optimality.
    """

    ratios: np.ndarray
    constraints: Constraints
    multipliers: np.ndarray
    offsets: np.ndarray
    jitter: float
    stuck: np.ndarray
    residual: float

    def jittered(self, problem: SelectionProblem) -> np.ndarray:
        """The scores to which the offsets are added."""
        return problem.scores + self.jitter * problem.draws

    def least_loss(self, problem: SelectionProblem) -> float:
        """A lower bound on the score that any lists within the constraints give up."""
        total, tallies = problem.add_up(
            problem.choose(problem.scores, self.offsets), problem.scores
        )
        slack = self.constraints.matrix @ tallies - self.constraints.floors
        return problem.best_total - total - float((self.multipliers * slack).sum())


def solve_dual(problem: SelectionProblem, ratios: np.ndarray) -> Dual:
    """Fit offsets that hold each family to its entry of `ratios`, up to a few rows.

    With ranks or rounded scores, one offset would tip thousands of lists at once. A seeded jitter,
    smaller than any gap between scores, lets it tip only some. It is widened if that falls short.
    """
    gaps = -np.diff(problem.scores)
    finest = gaps[gaps > 1e-9].min(initial=1) / 4
    dual = _descend(problem, ratios, finest)
    for jitter in _WIDER_JITTERS:
        if jitter > finest and dual.residual > _REPAIRABLE_ROWS and not dual.stuck.any():
            dual = _descend(problem, ratios, jitter)
    return dual


def solve_nearest_dual(problem: SelectionProblem, dual: Dual) -> Dual:
    """Lower the ratios of the stuck families to about what the candidates allow."""
    ratios = problem.ratios
    for _ in range(_RETREATS):
        if not dual.stuck.any():
            break
        chosen = problem.choose(dual.jittered(problem), dual.offsets)
        reached = np.nan_to_num(problem.reached(chosen))
        met = np.where(dual.stuck, _RETREAT * np.minimum(reached, ratios), ratios)
        # Stuck offsets lift the lowest group as far as it goes, but do not level those above it.
        uneven = [len(family.tallies) > 2 for family in problem.tallies.families]
        missed = np.where(uneven, ratios, met)
        for _ in range(_BISECTIONS if (missed > met).any() else 0):
            tried = (met + missed) / 2
            stuck = solve_dual(problem, tried).stuck
            met, missed = np.where(stuck, met, tried), np.where(stuck, tried, missed)
        ratios = met
        dual = solve_dual(problem, ratios)
    return dual


@one_blas_thread()
def _descend(problem: SelectionProblem, ratios: np.ndarray, jitter: float) -> Dual:
    from scipy.optimize import minimize  # Slow to import, and applying offsets does without it.

    constraints = problem.constraints(ratios)
    matrix, floors = constraints.matrix, constraints.floors
    families = np.arange(len(problem.ratios))
    if not len(floors):
        return Dual(ratios, constraints, floors, np.zeros(matrix.shape[1]), 0, families < 0, 0)
    scores = problem.scores + jitter * problem.draws
    # A tally responds to its offset about in proportion to its size; this evens out the curvature.
    noise = np.sqrt(matrix.power(2) @ (problem.tallies_before + 1))
    weakest = np.minimum.reduceat(np.abs(matrix.data), matrix.indptr[:-1])
    ceiling = _LARGEST_OFFSET * problem.widest * noise / weakest
    to_offsets = matrix.T

    def value_and_gradient(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        multipliers = scaled / noise
        total, tallies = problem.add_up(problem.choose(scores, to_offsets @ multipliers), scores)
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
        ratios,
        constraints,
        multipliers,
        to_offsets @ multipliers,
        jitter,
        stuck=np.isin(families, constraints.families[found.x > ceiling / 2]),
        residual=np.where(multipliers > 0, np.abs(slack), -slack).max(),
    )
