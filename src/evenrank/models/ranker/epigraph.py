"""A training problem as linear inequalities in its rates (the epigraph form).

A gap and a robust loss are maxima over rates, which no smooth solver handles. Auxiliary variables
turn them into linear constraints, for the linear solver's SQP and the mixture's linear programme.
"""

from typing import NamedTuple

import numpy as np

from evenrank.models.ranker.problem import MISS_PENALTY, TrainingProblem


class Epigraph(NamedTuple):
    """Minimise `cost @ auxiliary` subject to

        on_rates @ rates + on_auxiliary @ auxiliary + slack >= 0

    The auxiliary variables are, in order:

    1. the excess over the target, which is penalised so that the problem is always feasible;
    2. the largest robust rate, which is a ranker's loss;
    3. for each gap, the centre of a band as wide as the tolerance, which holds all its rates.
       That takes two inequalities for each rate, where differences would take two for each pair;
    4. for each family of selection rates, the highest of them.
    """

    on_rates: np.ndarray  # [inequality, rate]
    on_auxiliary: np.ndarray  # [inequality, auxiliary variable]
    slack: np.ndarray  # [inequality]
    cost: np.ndarray  # [auxiliary variable]
    bounds: list[tuple[float | None, None]]  # of each auxiliary variable, as SciPy takes them


def epigraph_of(problem: TrainingProblem, tolerance_share: float) -> Epigraph:
    """The inequalities for a stricter target, which allows only this share of the unfairness."""
    tolerance, n_gaps = tolerance_share * problem.tolerance, len(problem.gap_families)
    least_ratio = problem.least_ratio(tolerance_share)
    n_auxiliary = 2 + n_gaps + len(problem.ratio_families)
    # Each variable is a unit vector, so that an inequality can be written as a sum of variables.
    rates = np.eye(len(problem.train.table.names))
    excess, largest, *levels = np.eye(n_auxiliary)
    rows = [(-rates[rate], largest, 0.0) for rate in problem.robust_rates]
    for family, centre in zip(problem.gap_families, levels[:n_gaps], strict=True):
        for sign in (1, -1):
            rows += [(sign * rates[r], excess / 2 - sign * centre, tolerance / 2) for r in family]
    for family, highest in zip(problem.ratio_families, levels[n_gaps:], strict=True):
        rows += [(-rates[r], highest, 0.0) for r in family]
        rows += [(rates[r], excess - least_ratio * highest, 0.0) for r in family]
    on_rates, on_auxiliary, slack = (np.array(part) for part in zip(*rows, strict=True))
    cost = MISS_PENALTY * excess + (0 if problem.regression else largest)
    bounds: list[tuple[float | None, None]] = [(0.0, None)]
    bounds += [(None, None) for _ in range(n_auxiliary - 1)]
    return Epigraph(on_rates, on_auxiliary, slack, cost, bounds)
