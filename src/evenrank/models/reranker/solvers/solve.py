"""From a problem to its prices, and from those to rows that meet the target exactly."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenrank.models.reranker.solvers.bounds import SolverBounds
from evenrank.models.reranker.solvers.dual import Dual, solve_dual, tune_prices
from evenrank.models.reranker.solvers.flow import Nesting, solve_flow
from evenrank.models.reranker.solvers.levels import at_levels, within_reach
from evenrank.models.reranker.solvers.problem import SelectionProblem
from evenrank.models.reranker.solvers.repair import is_small, repair
from evenrank.models.reranker.solvers.search import mend, tidy
from evenrank.runtime.progress import stage

# Beyond this many single bounds, each has too few rows for L-BFGS-B to see a slope.
_MANY_BOUNDS = 200
_TUNING_PASSES, _MOST_PASSES, _ROWS_FOR_TUNING = 40, 240, 30_000_000
# With fewer nested bounds than this, exchanges alone do as well.
_WORTH_A_FLOW = 30
_ALTERNATIONS = _FLATTENINGS = 2
_FINEST_JITTER, _JITTER_FOR_TIES, _WIDEST_JITTER = 1e-10, 1e-4, 1e-3
# A flow that loses this many times its bound was misled by the jitter.
_BLURRED = 1.005
_MOST_LEVELS, _ROWS_FOR_LEVELS = 8, 400_000
# Times the bound on the loss: when to stop trying levels, and when to try an integer programme.
_CLOSE_FOR_A_FLOW, _CLOSE = (1.0002, 1.01), (1.003, 1.05)


class DualSolution(NamedTuple):
    """The `problem`, with any lists shortened for want of capacity, and any `exact` choice."""

    problem: SelectionProblem
    dual: Dual
    exact: np.ndarray | None = None


def find_prices(problem: SelectionProblem) -> DualSolution:
    """Prices under which the lists meet the target up to a few rows, or all of it that they can."""
    goal, jitter = SolverBounds.of(problem), _jitter(problem)
    dual = Dual(goal, np.zeros(problem.tallies.count), jitter)
    if goal.holds(problem.before.tallies):
        return DualSolution(problem, dual, problem.plain)
    if (of_items := problem.tallies.of_table("item") & goal.is_bounded).any():
        chosen, dual = _flow(problem, replace(dual, goal=goal.only(of_items)), leaves_gaps=True)
        if len(chosen) < len(problem.plain):
            lengths = np.bincount(problem.owners[chosen], minlength=len(problem.slots.lengths))
            return find_prices(problem.shortened(lengths))
        if not problem.by_position:
            chosen, dual = _sharpened(problem, chosen, dual)
            if goal.holds(problem.add_up(chosen, problem.scores)[1]):
                dual = replace(dual, goal=goal)
                return DualSolution(problem, dual, tidy(problem, dual, chosen))
    dual = replace(dual, goal=(goal := within_reach(problem, goal)))
    if not goal.families and _is_flow(problem, goal):
        chosen, dual = _sharpened(problem, *_nearest_flow(problem, dual))
        return DualSolution(problem, dual, tidy(problem, dual, chosen))
    many = problem.tallies.of_table("provider", "item") & goal.is_bounded
    if np.count_nonzero(many) <= _MANY_BOUNDS:
        return DualSolution(problem, solve_dual(problem, goal))
    return DualSolution(problem, _alternate(problem, dual, many))


def choose_rows(priced: DualSolution) -> np.ndarray:
    """The row in each slot."""
    problem, dual, exact = priced
    if exact is not None:
        return exact
    scores, bound = problem.jittered(dual.jitter), dual.least_loss(problem)
    tries = int(np.clip(_ROWS_FOR_LEVELS // max(len(scores), 1), 2, _MOST_LEVELS))
    goals = at_levels(problem, dual.goal, scores, dual.prices, tries)

    def fault(chosen: np.ndarray) -> tuple[float, float]:
        total, tallies = problem.add_up(chosen, problem.scores)
        return dual.goal.shortfall(tallies), problem.best_total - total

    # With many rows to each tally, the prices' own choice is a few cheap exchanges from the best.
    best = mend(problem, replace(dual, goal=goals[0]), problem.choose(scores, dual.prices))
    is_flow = _is_flow(problem, goals[0])
    enough, too_much = _CLOSE_FOR_A_FLOW if is_flow else _CLOSE
    for tried, goal in enumerate(goals):
        missed, loss = fault(best)
        if not missed and (loss <= enough * bound or (tried > 1 and not is_flow)):
            break
        found = _within(problem, replace(dual, goal=goal), _is_flow(problem, goal))
        best = min(best, found, key=fault)
    if is_flow and len(dual.goal.families) < 2 and not fault(best)[0] and not is_small(problem):
        return best
    with stage("Repairing the last rows"):
        return repair(problem, dual, best, too_much)


def _jitter(problem: SelectionProblem) -> float:
    least = _JITTER_FOR_TIES * problem.has_ties
    return float(np.clip(problem.finest_gap / 4, least, _WIDEST_JITTER))


def _is_flow(problem: SelectionProblem, goal: SolverBounds) -> bool:
    is_held = Nesting.of(problem, Dual(goal, np.zeros(problem.tallies.count), 0)).is_held
    return not problem.by_position and bool((is_held == goal.is_bounded).all())


def _flow(
    problem: SelectionProblem, dual: Dual, *, leaves_gaps: bool = False
) -> tuple[np.ndarray, Dual]:
    with stage("Solving the flow"):
        return solve_flow(problem, dual, Nesting.of(problem, dual), leaves_gaps)


def _sharpened(
    problem: SelectionProblem, chosen: np.ndarray, dual: Dual
) -> tuple[np.ndarray, Dual]:
    """Where the jitter has drowned real gaps, as among tiny probabilities, a finer one is tried."""

    def loss(rows: np.ndarray) -> float:
        return problem.best_total - problem.add_up(rows, problem.scores)[0]

    while dual.jitter > _FINEST_JITTER and loss(chosen) > _FINEST_JITTER * len(chosen):
        bound = replace(dual, credit=dual.goal.credit(problem, dual.prices)).least_loss(problem)
        if loss(chosen) <= _BLURRED * bound:
            break
        finer = _flow(problem, replace(dual, jitter=dual.jitter / 100))
        if loss(finer[0]) * _CLOSE_FOR_A_FLOW[0] >= loss(chosen):
            break
        chosen, dual = finer
    return chosen, dual


def _nearest_flow(problem: SelectionProblem, dual: Dual) -> tuple[np.ndarray, Dual]:
    """Bounds that conflict are eased to what the flow reached, which brings their prices down."""
    chosen, priced = _flow(problem, dual)
    tallies = np.round(problem.add_up(chosen, problem.scores)[1])
    if not dual.goal.excess(tallies).any():
        return chosen, priced
    return _flow(problem, replace(dual, goal=dual.goal.settling_for(tallies)))


def _alternate(problem: SelectionProblem, dual: Dual, many: np.ndarray) -> Dual:
    """The `many` single bounds and the few others are priced in turn."""
    few, market = dual.goal.only(~many), replace(dual.goal.only(many), families=())
    for _ in range(_ALTERNATIONS):
        dual = replace(dual, goal=market)
        if _is_flow(problem, market):
            dual = _nearest_flow(problem, dual)[1]
        else:
            dual = tune_prices(problem, dual, 2 * _TUNING_PASSES)[0]
        market, fixed = dual.goal, replace(dual, prices=dual.prices * many)
        dual = solve_dual(problem, few, fixed)
        few = dual.goal
    ends = (np.where(many, getattr(market, end), getattr(few, end)) for end in ("low", "high"))
    goal = replace(few, low=next(ends), high=next(ends))
    return replace(dual, goal=goal, credit=dual.credit + market.credit(problem, fixed.prices))


def _within(problem: SelectionProblem, dual: Dual, is_flow: bool) -> np.ndarray:
    """Rows within the single bounds of the dual's goal."""
    if is_flow:
        return tidy(problem, dual, _sharpened(problem, *_flow(problem, dual))[0])
    is_wide = np.count_nonzero(dual.goal.is_bounded) > _WORTH_A_FLOW
    passes = np.clip(
        is_wide * _ROWS_FOR_TUNING // len(problem.scores), _TUNING_PASSES, _MOST_PASSES
    )
    dual = tune_prices(problem, dual, int(passes))[0]
    scores = problem.jittered(dual.jitter)
    chosen = problem.choose(scores, dual.prices)
    if np.count_nonzero(Nesting.of(problem, dual).is_held) > _WORTH_A_FLOW:
        for _ in range(_FLATTENINGS if problem.by_position else 0):
            weighted = dual.prices * problem.tallies.weighted
            flat = problem.flattened(scores, dual.prices, chosen)
            chosen, found = _flow(flat, replace(dual, prices=dual.prices - weighted, jitter=0))
            values = scores + problem.by_cell(dual.prices)[0][problem.cells]
            chosen = problem.slots.in_score_order(chosen, values, problem.draws)
            dual = replace(dual, prices=found.prices + weighted)
        if not problem.by_position:
            chosen, dual = _flow(problem, dual)
    with stage("Exchanging rows"):
        return mend(problem, dual, chosen)
