"""The best random mixture of the models that were tried, by linear programming.

A mixture draws one of its models for each query, so its expected rates are linear in the models'
shares. The simplex method returns a vertex, which uses at most m + 1 models for m constraints.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from evenrank.models.ranker.epigraph import epigraph_of
from evenrank.models.ranker.problem import ModelTrial, Search
from evenrank.runtime.blocks import on_own_thread

_TOLERANCE_SHARE = 0.999  # leaves room for the programme's rounding


class Mixture(NamedTuple):
    """A solution of the linear programme."""

    members: list[ModelTrial]
    shares: np.ndarray  # [member], summing to 1
    cost: float  # the expected loss, plus the penalty for any excess gap
    # The dual values [rate]. A new model would help if its loss + multipliers · rates is low.
    multipliers: np.ndarray


def best_mixture(search: Search) -> Mixture | None:
    """Mix the search's useful trials. None if there are none, or if the programme fails."""
    problem = search.problem
    useful = [trial for trial in search.trials if search.is_useful(trial.performance)]
    if not useful:
        return None
    epigraph = epigraph_of(problem, _TOLERANCE_SHARE)
    rates = np.column_stack([trial.performance.rates for trial in useful])
    # A ranker's loss is a rate, and so is already in the epigraph's cost.
    losses = [trial.performance.loss if problem.regression else 0.0 for trial in useful]
    result = on_own_thread(
        linprog,
        np.r_[losses, epigraph.cost],
        A_ub=-np.hstack([epigraph.on_rates @ rates, epigraph.on_auxiliary]),
        b_ub=epigraph.slack,
        A_eq=[np.r_[np.ones(len(useful)), np.zeros(len(epigraph.cost))]],
        b_eq=[1.0],
        bounds=[*((0.0, None) for _ in useful), *epigraph.bounds],
        method="highs-ds",
    )
    if not result.success:
        return None
    used = np.flatnonzero(result.x[: len(useful)] > 1e-9)
    shares = result.x[used] / result.x[used].sum()
    multipliers = result.ineqlin.marginals @ epigraph.on_rates
    return Mixture([useful[i] for i in used], shares, result.fun, multipliers)
