"""The proxy-Lagrangian solver with swap regret, for reproducing the pairwise-fairness paper.

It is a two-player game. The model descends on hinge bounds of the loss and the constraints. The
multipliers are the stationary distribution of a stochastic matrix that ascends on the exact 0/1
violations. After Cotter, Jiang and Sridharan, "Two-Player Games for Efficient Non-Convex
Constrained Optimization", as run by the notebook that docs/pairwise-fairness.md describes.
"""

from itertools import permutations

import numpy as np

from evenrank.limits import MAX_CONSTRAINTS, check_limit
from evenrank.models.ranker.problem import Search, SolverSettings
from evenrank.models.ranker.rates import ERROR
from evenrank.models.ranker.scorer import linear_scores

_LEAST_MULTIPLIER = 1e-3  # divided by the number of multipliers, it is each one's floor


class _Adagrad:
    """Adagrad's step sizes, with an accumulator for each coordinate."""

    def __init__(self, learning_rate: float) -> None:
        self._learning_rate = learning_rate
        self._accumulator: np.ndarray | float = 0.1

    def step(self, gradient: np.ndarray) -> np.ndarray:
        self._accumulator = self._accumulator + gradient**2
        return self._learning_rate * gradient / np.sqrt(self._accumulator)


class _SwapRegretPlayer:
    """The multipliers' player. Its state is the logarithm of a column-stochastic matrix."""

    def __init__(self, n_constraints: int, learning_rate: float) -> None:
        size = n_constraints + 1
        self._floor = np.log(_LEAST_MULTIPLIER / size)
        self._logs = np.full((size, size), self._floor)
        self._logs[0] = np.log1p(-n_constraints * _LEAST_MULTIPLIER / size)
        self._optimiser = _Adagrad(learning_rate)

    def multipliers(self) -> np.ndarray:
        """The weights [1 + constraint] of the objective and the constraints. They sum to 1."""
        # The stationary distribution: (M − I)λ = 0, with one equation replaced by Σλ = 1.
        system = np.exp(self._logs - np.logaddexp.reduce(self._logs)) - np.eye(len(self._logs))
        system[0] = 1
        return np.linalg.solve(system, np.eye(len(system))[0])

    def ascend(self, violations: np.ndarray, multipliers: np.ndarray) -> None:
        """Take a multiplicative step toward the constraints with the largest `violations`."""
        logs = self._logs + self._optimiser.step(np.outer(np.append(0, violations), multipliers))
        self._logs = np.maximum(logs - np.logaddexp.reduce(logs), self._floor)


def run_proxy_lagrangian(search: Search, solver: SolverSettings) -> None:
    """Play `solver.rounds` rounds, and add each round's linear model to the search.

    There is one constraint for each ordered pair of a gap's rates.
    """
    problem = search.problem
    features, labels, _, table = problem.train
    n_constraints = sum(len(family) * (len(family) - 1) for family in problem.gap_families)
    check_limit("constraints", n_constraints, MAX_CONSTRAINTS, "Use the default solver.")
    compared = [pair for family in problem.gap_families for pair in permutations(family, 2)]
    higher, lower = np.array(compared, dtype=int).reshape(-1, 2).T
    gaps = table.matrix[higher] - table.matrix[lower]
    # Hinge bounds on a pair with margin d. Where its error raises a gap, (1 − d)₊ bounds it above.
    # Where its error lowers a gap, 1 − (1 + d)₊ bounds it below.
    raising, lowering = np.maximum(gaps, 0), np.maximum(-gaps, 0)

    def record(weights: np.ndarray) -> np.ndarray:
        intercept = -features.mean(axis=0) @ weights if problem.regression else 0.0
        model = np.append(weights, intercept)
        scores = linear_scores(problem.judging_sample.features, model)
        return search.add(scores, weights=model).performance.rates

    player = _SwapRegretPlayer(n_constraints, solver.learning_rate)
    optimiser = _Adagrad(solver.learning_rate)
    signs = np.array(solver.monotone or [0] * features.shape[1])
    weights = np.where(signs < 0, -1.0, 1.0)
    rates = record(weights)
    for _ in range(solver.rounds):
        multipliers = player.multipliers()
        falling = -table.window_sums(features, weights, -np.inf, 1)[2]
        if problem.regression:
            residuals = features @ weights - labels
            gradient = 2 * (residuals - residuals.mean()) @ features / len(labels)
        else:
            gradient = table.matrix[ERROR] @ falling
        if n_constraints:
            rising = table.window_sums(features, weights, -1, np.inf)[2]
            gradient = multipliers @ np.vstack([gradient, raising @ falling + lowering @ rising])
        player.ascend(rates[higher] - rates[lower] - problem.tolerance, multipliers)
        weights = weights - optimiser.step(gradient)
        weights[weights * signs < 0] = 0
        rates = record(weights)
