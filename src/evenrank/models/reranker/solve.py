"""From a problem to its prices, and from those to rows that meet the target exactly."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenrank.models.reranker.dual import Dual, solve_dual, tune_prices
from evenrank.models.reranker.flow import Nesting, solve_flow
from evenrank.models.reranker.goal import Goal
from evenrank.models.reranker.levels import at_levels, within_reach
from evenrank.models.reranker.problem import SelectionProblem
from evenrank.models.reranker.repair import is_small, repair
from evenrank.models.reranker.search import mend, tidy
from evenrank.runtime.progress import stage

# Beyond this many single bounds, each has too few rows for L-BFGS-B to see a slope.
_MANY_BOUNDS = 200
_TUNING_PASSES = 40
_ALTERNATIONS = 2
_JITTER_FOR_TIES, _WIDEST_JITTER = 1e-4, 1e-3
_MOST_LEVELS, _ROWS_FOR_LEVELS = 8, 400_000
_CLOSE_TO_BOUND = 1.003


class Priced(NamedTuple):
    """The `problem`, with any lists shortened for want of capacity, and any `exact` choice."""

    problem: SelectionProblem
    dual: Dual
    exact: np.ndarray | None = None


def find_prices(problem: SelectionProblem) -> Priced:
    """Prices under which the lists meet the target up to a few rows, or all of it that they can."""
    goal, jitter = Goal.of(problem), _jitter(problem)
    dual = Dual(goal, np.zeros(problem.tallies.count), jitter)
    if goal.holds(problem.before.tallies):
        return Priced(problem, dual, problem.plain)
    if (of_items := problem.tallies.of_table("item") & goal.is_bounded).any():
        chosen, dual = _flow(problem, replace(dual, goal=goal.only(of_items)), leaves_gaps=True)
        if len(chosen) < len(problem.plain):
            lengths = np.bincount(problem.owners[chosen], minlength=len(problem.slots.lengths))
            return find_prices(problem.shortened(lengths))
        if not problem.target.by_position and goal.holds(problem.add_up(chosen, problem.scores)[1]):
            return Priced(
                problem, replace(dual, goal=goal), tidy(problem, replace(dual, goal=goal), chosen)
            )
    dual = replace(dual, goal=(goal := within_reach(problem, goal)))
    if not goal.families and _is_flow(problem, goal):
        chosen, dual = _nearest_flow(problem, dual)
        return Priced(problem, dual, tidy(problem, dual, chosen))
    many = problem.tallies.of_table("provider", "item") & goal.is_bounded
    if np.count_nonzero(many) <= _MANY_BOUNDS:
        return Priced(problem, solve_dual(problem, goal))
    return Priced(problem, _alternate(problem, dual, many))


def choose_rows(priced: Priced) -> np.ndarray:
    """The row in each slot."""
    problem, dual, exact = priced
    if exact is not None:
        return exact
    scores, bound = problem.jittered(dual.jitter), dual.least_loss(problem)
    tries = int(np.clip(_ROWS_FOR_LEVELS // max(len(scores), 1), 2, _MOST_LEVELS))
    best, least = problem.plain, (np.inf, np.inf)
    for tried, goal in enumerate(at_levels(problem, dual.goal, scores, dual.prices, tries)):
        is_flow = _is_flow(problem, goal)
        chosen = _within(problem, replace(dual, goal=goal), is_flow)
        total, tallies = problem.add_up(chosen, problem.scores)
        if (fault := (dual.goal.shortfall(tallies), problem.best_total - total)) < least:
            best, least = chosen, fault
        if not least[0] and (least[1] <= _CLOSE_TO_BOUND * bound or (tried and not is_flow)):
            break
    if is_flow and not least[0] and not is_small(problem):
        return best
    with stage("Repairing the last rows"):
        return repair(problem, dual, best)


def _jitter(problem: SelectionProblem) -> float:
    has_ties = problem.ties > len(problem.slots.lengths) / 100
    return float(np.clip(problem.finest_gap / 4, _JITTER_FOR_TIES * has_ties, _WIDEST_JITTER))


def _is_flow(problem: SelectionProblem, goal: Goal) -> bool:
    is_held = Nesting.of(problem, goal).is_held
    return not problem.target.by_position and bool((is_held == goal.is_bounded).all())


def _flow(
    problem: SelectionProblem, dual: Dual, *, leaves_gaps: bool = False
) -> tuple[np.ndarray, Dual]:
    with stage("Solving the flow"):
        return solve_flow(problem, dual, Nesting.of(problem, dual.goal), leaves_gaps)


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
        return tidy(problem, dual, _flow(problem, dual)[0])
    dual = tune_prices(problem, dual, _TUNING_PASSES)[0]
    held = np.count_nonzero(Nesting.of(problem, dual.goal).is_held)
    if held > _MANY_BOUNDS and not problem.target.by_position:
        chosen, dual = _flow(problem, dual)
    else:
        chosen = problem.choose(problem.jittered(dual.jitter), dual.prices)
    with stage("Exchanging rows"):
        return mend(problem, dual, chosen)
