"""Picks among the solvers: first for the Lagrange multipliers, then for rows that meet the target.

`find_multipliers` uses a minimum-cost flow (`flow.py`) for single bounds that nest, which also
gives the exact rows. It uses the dual (`dual.py`) for a few bounds of any kind, and the two in turn
where there are both many providers or items and some ratios. `choose_rows` then fixes each ratio at
a level (`levels.py`), and goes on by a flow, by swaps (`search.py`) and last by an integer program
(`repair.py`), until the loss is close to the dual's lower bound.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenrank.models.reranker.solvers.bounds import SolverBounds
from evenrank.models.reranker.solvers.dual import Dual, solve_dual, tune_multipliers
from evenrank.models.reranker.solvers.flow import limit_under_capacities, solve_flow
from evenrank.models.reranker.solvers.levels import at_levels, within_reach
from evenrank.models.reranker.solvers.network import Nesting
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
    """What `find_multipliers` found.

    Attributes:
        problem: The problem, with any lists shortened for want of capacity.
        dual: The multipliers.
        exact: The best choice, if it was found on the way.
    """

    problem: SelectionProblem
    dual: Dual
    exact: np.ndarray | None = None


def find_multipliers(unlimited: SelectionProblem, max_changed: int | None) -> DualSolution:
    """Multipliers under which the lists meet the target up to a few rows, if they can.

    A list has at most `max_changed` changes, or those that its cap or the capacities force.
    """
    is_limited = max_changed is not None and max_changed < unlimited.target.k
    problem = unlimited.limited_to(max_changed or 0) if is_limited else unlimited
    bounds, jitter = SolverBounds.of(unlimited), _jitter(problem)
    dual = Dual(bounds, np.zeros(problem.tallies.count), jitter)
    if bounds.holds(problem.before.tallies):
        return DualSolution(problem, dual, problem.plain)
    if (of_items := problem.tallies.of_table("item") & bounds.is_bounded).any():
        capacities = replace(dual, bounds=bounds.only(of_items))
        chosen, dual = _flow(unlimited, capacities, leaves_gaps=True)
        if len(chosen) < len(problem.plain):
            lengths = np.bincount(problem.list_of_row[chosen], minlength=len(problem.slots.lengths))
            return find_multipliers(unlimited.shortened(lengths), max_changed)
        if not problem.by_position:
            chosen, dual = _sharpened(unlimited, chosen, dual)
            is_allowed = not problem.is_over_limit(chosen).any()
            if is_allowed and bounds.holds(problem.add_up(chosen, problem.scores)[1]):
                dual = replace(dual, bounds=bounds)
                return DualSolution(problem, dual, tidy(problem, dual, chosen))
        if problem.is_over_limit(chosen).any():
            problem = problem.under(limit_under_capacities(problem, dual, chosen))
    dual = replace(dual, bounds=(bounds := within_reach(problem, bounds)))
    if not bounds.ratio_bounds and _is_flow(problem, bounds):
        chosen, dual = _sharpened(problem, *_nearest_flow(problem, dual))
        return DualSolution(problem, dual, tidy(problem, dual, chosen))
    many = problem.tallies.of_table("provider", "item") & bounds.is_bounded
    if np.count_nonzero(many) <= _MANY_BOUNDS:
        return DualSolution(problem, solve_dual(problem, bounds))
    return DualSolution(problem, _alternate(problem, dual, many))


def choose_rows(solution: DualSolution) -> np.ndarray:
    """The row in each slot, such that the bounds hold exactly if they can."""
    problem, dual, exact = solution
    # A flow is exact unless a cap crosses the limit on changes.
    is_crossed = problem.slots.cap.most > 0 and problem.slots.limit.is_set
    if exact is not None and is_crossed and exact is not problem.plain:
        dual = replace(dual, credit=dual.bounds.credit(problem, dual.multipliers))
        return repair(problem, dual, exact, _CLOSE_FOR_A_FLOW[1])
    if exact is not None:
        return exact
    scores, bound = problem.jittered(dual.jitter), dual.least_loss(problem)
    tries = int(np.clip(_ROWS_FOR_LEVELS // max(len(scores), 1), 2, _MOST_LEVELS))
    level_bounds = at_levels(problem, dual.bounds, scores, dual.multipliers, tries)

    def fault(chosen: np.ndarray) -> tuple[float, float]:
        total, tallies = problem.add_up(chosen, problem.scores)
        return dual.bounds.shortfall(tallies), problem.best_total - total

    # With many rows to each tally, the multipliers' choice is a few cheap swaps from the best.
    best = mend(
        problem, replace(dual, bounds=level_bounds[0]), problem.choose(scores, dual.multipliers)
    )
    is_flow = _is_flow(problem, level_bounds[0])
    enough, too_much = _CLOSE_FOR_A_FLOW if is_flow else _CLOSE
    for tried, bounds in enumerate(level_bounds):
        missed, loss = fault(best)
        if not missed and (loss <= enough * bound or (tried > 1 and not is_flow)):
            break
        found = _within(problem, replace(dual, bounds=bounds), _is_flow(problem, bounds))
        best = min(best, found, key=fault)
    if dual.bounds.ratio_bounds and fault(best)[0] and not is_small(problem):
        # A level's estimated cost knows of no other bound, which may put the cheapest out of reach.
        [near] = at_levels(problem, dual.bounds, scores, dual.multipliers, 1, by_cost=False)
        if not any(np.array_equal(near.low, bounds.low) for bounds in level_bounds):
            found = _within(problem, replace(dual, bounds=near), _is_flow(problem, near))
            best = min(best, found, key=fault)
    is_exact = is_flow and not is_crossed and len(dual.bounds.ratio_bounds) < 2
    if is_exact and not fault(best)[0] and not is_small(problem):
        return best
    with stage("Repairing the last rows"):
        return repair(problem, dual, best, too_much)


def _jitter(problem: SelectionProblem) -> float:
    """Enough noise to split ties, and where possible less than any real gap between scores."""
    least = _JITTER_FOR_TIES * problem.has_ties
    return float(np.clip(problem.finest_gap / 4, least, _WIDEST_JITTER))


def _is_flow(problem: SelectionProblem, bounds: SolverBounds) -> bool:
    """Whether a flow can hold every single bound."""
    is_held = Nesting.of(problem, Dual(bounds, np.zeros(problem.tallies.count), 0)).is_held
    return not problem.by_position and bool((is_held == bounds.is_bounded).all())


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
        bound = replace(dual, credit=dual.bounds.credit(problem, dual.multipliers)).least_loss(
            problem
        )
        if loss(chosen) <= _BLURRED * bound:
            break
        finer = _flow(problem, replace(dual, jitter=dual.jitter / 100))
        if loss(finer[0]) * _CLOSE_FOR_A_FLOW[0] >= loss(chosen):
            break
        chosen, dual = finer
    return chosen, dual


def _nearest_flow(problem: SelectionProblem, dual: Dual) -> tuple[np.ndarray, Dual]:
    """A flow. Bounds that conflict are eased to what it reached, to keep their multipliers low."""
    chosen, solution = _flow(problem, dual)
    tallies = np.round(problem.add_up(chosen, problem.scores)[1])
    if not dual.bounds.excess(tallies).any():
        return chosen, solution
    return _flow(problem, replace(dual, bounds=dual.bounds.settling_for(tallies)))


def _alternate(problem: SelectionProblem, dual: Dual, many: np.ndarray) -> Dual:
    """Block coordinate descent: the `many` single bounds, then the few others, and again."""
    few, market = dual.bounds.only(~many), replace(dual.bounds.only(many), ratio_bounds=())
    for _ in range(_ALTERNATIONS):
        dual = replace(dual, bounds=market)
        if _is_flow(problem, market):
            dual = _nearest_flow(problem, dual)[1]
        else:
            dual = tune_multipliers(problem, dual, 2 * _TUNING_PASSES)[0]
        market, fixed = dual.bounds, replace(dual, multipliers=dual.multipliers * many)
        dual = solve_dual(problem, few, fixed)
        few = dual.bounds
    ends = (np.where(many, getattr(market, end), getattr(few, end)) for end in ("low", "high"))
    bounds = replace(few, low=next(ends), high=next(ends))
    return replace(
        dual, bounds=bounds, credit=dual.credit + market.credit(problem, fixed.multipliers)
    )


def _within(problem: SelectionProblem, dual: Dual, is_flow: bool) -> np.ndarray:
    """A choice within the dual's single bounds: by a flow if one holds them all, else by swaps."""
    if is_flow:
        return tidy(problem, dual, _sharpened(problem, *_flow(problem, dual))[0])
    is_wide = np.count_nonzero(dual.bounds.is_bounded) > _WORTH_A_FLOW
    passes = np.clip(
        is_wide * _ROWS_FOR_TUNING // len(problem.scores), _TUNING_PASSES, _MOST_PASSES
    )
    dual = tune_multipliers(problem, dual, int(passes))[0]
    scores = problem.jittered(dual.jitter)
    chosen = problem.choose(scores, dual.multipliers)
    if np.count_nonzero(Nesting.of(problem, dual).is_held) > _WORTH_A_FLOW:
        for _ in range(_FLATTENINGS if problem.by_position else 0):
            weighted = dual.multipliers * problem.tallies.weighted
            flat = problem.flattened(scores, dual.multipliers, chosen)
            chosen, found = _flow(
                flat, replace(dual, multipliers=dual.multipliers - weighted, jitter=0)
            )
            values = scores + problem.by_cell(dual.multipliers)[0][problem.cells]
            chosen = problem.slots.in_score_order(chosen, values, problem.draws)
            dual = replace(dual, multipliers=found.multipliers + weighted)
        if not problem.by_position:
            chosen, dual = _flow(problem, dual)
    with stage("Exchanging rows"):
        return mend(problem, dual, chosen)
