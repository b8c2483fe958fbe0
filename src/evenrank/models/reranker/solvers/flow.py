"""Bounds on tallies that nest, solved as a minimum-cost flow, whose optimum is exact and integral.

To keep the network (`network.py`) small, rough multipliers first settle most rows as in or out.
Only the *free* rows, those near their list's cut, are arcs. The flow's own multipliers then show
whether any other row should have been free, and if so the flow is solved again with more.
"""

from dataclasses import replace

import numpy as np

from evenrank.models.reranker.slots import ChangeLimit
from evenrank.models.reranker.solvers.dual import Dual, tune_multipliers
from evenrank.models.reranker.solvers.network import FlowTerms, Nesting, Network
from evenrank.models.reranker.solvers.problem import SelectionProblem

_ALL_ROWS_UP_TO = 8_000
_TUNING_PASSES, _COMMON_STEP = 16, 0.015
# Under a limit on changes the multipliers settle later, and a pass is far cheaper than a flow.
_PASSES_UNDER_LIMIT = 20
_UNDECIDED_PER_SLOT = 0.25
_ROUNDS = 6
_STRICT_ROUNDS = 4
_CLOSE_ENOUGH = 1e-4  # of the loss


def solve_flow(
    problem: SelectionProblem, dual: Dual, nesting: Nesting, leaves_gaps: bool
) -> tuple[np.ndarray, Dual]:
    """The best rows under the bounds that `nesting` holds. Other tallies keep their multipliers.

    Args:
        problem: The lists.
        dual: The bounds, and the multipliers to start from.
        nesting: Which bounds the flow holds.
        leaves_gaps: Whether a slot may stay empty where capacities allow no more.

    Returns:
        The chosen rows in ascending order, and multipliers under which the lists would choose them.
    """
    bounds, scores = dual.bounds.only(nesting.is_held), problem.jittered(dual.jitter)
    fixed = np.where(nesting.is_held, 0, dual.multipliers)
    values, multipliers = problem.values(scores, fixed), dual.multipliers
    is_free = np.full(len(scores), len(scores) <= _ALL_ROWS_UP_TO)
    uncertainty = np.zeros(len(multipliers))
    terms = FlowTerms(problem, replace(dual, bounds=bounds), nesting, values, leaves_gaps)
    if not is_free.all():
        passes = _PASSES_UNDER_LIMIT if problem.slots.limit.is_set else _TUNING_PASSES
        tuned, uncertainty = tune_multipliers(problem, terms.dual, passes, _COMMON_STEP)
        multipliers = tuned.multipliers
    best = is_chosen = problem.marked(problem.choose(scores, multipliers))
    for turn in range(_ROUNDS + 1):
        regrets = problem.regrets(best, problem.values(scores, multipliers))
        n_undecided = min(
            int(_UNDECIDED_PER_SLOT * len(problem.plain) * 1.5**turn), len(scores) - 1
        )
        near = np.partition(regrets, n_undecided)[n_undecided]
        is_free |= regrets <= near + (problem.tallies.membership @ uncertainty)[problem.cells]
        is_free |= (best != is_chosen) | (turn == _ROUNDS)
        network = Network(terms, is_chosen, is_free)
        is_chosen, uncertainty = network.solve(), 0 * uncertainty
        if np.count_nonzero(is_chosen) < len(problem.plain) and not is_free.all():
            is_free[:] = True
            network = Network(terms, is_chosen, is_free)
            is_chosen = network.solve()
        multipliers = fixed + network.multipliers(multipliers - fixed)
        if is_free.all():
            break
        best = problem.marked(problem.choose(scores, multipliers))
        solution = problem.values(scores, multipliers)
        solution[_is_over(problem, is_chosen)[problem.list_of_row]] = 0
        gap = solution[best & ~is_chosen].sum() - solution[is_chosen & ~best].sum()
        loss = problem.best_total - problem.scores[is_chosen].sum()
        if gap <= _CLOSE_ENOUGH * abs(loss) + network.unit * np.count_nonzero(best != is_chosen):
            break
    if _is_over(problem, is_chosen).any():
        is_preferred = problem.marked(problem.choose(scores, multipliers))
        is_chosen = _recounted(terms, is_chosen, is_preferred, is_free)
    return np.flatnonzero(is_chosen), replace(dual, multipliers=multipliers)


def limit_under_capacities(
    problem: SelectionProblem, dual: Dual, chosen: np.ndarray
) -> ChangeLimit:
    """The problem's limit, raised for some lists as the capacities force, and spread among them.

    The highest raised limit is as low as it can be. Below it, each further change costs more.

    Args:
        problem: The lists, under a limit on changes.
        dual: The capacities alone, and their multipliers under no limit.
        chosen: A choice that keeps the capacities.
    """
    limit, scores = problem.slots.limit, problem.jittered(dual.jitter)
    nesting, is_chosen = Nesting.of(problem, dual), problem.marked(chosen)
    # A list with changes to spare can make room for another, by one of its next best rows.
    values = np.where(
        is_chosen | limit.is_insider, -np.inf, problem.values(scores, dual.multipliers)
    )
    next_best = problem.marked(problem.slots.limited(ChangeLimit()).fill(values, problem.draws))
    is_free = is_chosen | limit.is_insider | next_best

    def burden(raised: ChangeLimit) -> tuple[int, int]:
        """The highest limit that was raised, or 0, and a sum that is less if limits are even."""
        return raised.most.max(initial=0, where=raised.most > limit.most), (raised.most**2).sum()

    least = limit.allowing(problem.list_of_row, chosen)
    while ceiling := burden(least)[0]:
        terms = FlowTerms(problem, dual, nesting, scores, ceiling=ceiling)
        network = Network(terms, is_chosen, is_free)
        choices = [network.solve()]
        if problem.slots.cap.most and _is_over(problem, choices[0]).any():
            preferred = problem.choose(scores, network.multipliers(dual.multipliers))
            choices.append(_recounted(terms, choices[0], problem.marked(preferred), is_free))
        limits = [
            limit.allowing(problem.list_of_row, rows)
            for rows in map(np.flatnonzero, choices)
            if not dual.bounds.excess(problem.add_up(rows, scores)[1]).any()
        ]
        least = min([*limits, least], key=burden)
        if is_free.all() and burden(least)[0] == ceiling:
            break
        is_free[:] = True
    return least


def _is_over(problem: SelectionProblem, is_chosen: np.ndarray) -> np.ndarray:
    return problem.is_over_limit(np.flatnonzero(is_chosen))


def _recounted(
    terms: FlowTerms, is_chosen: np.ndarray, is_preferred: np.ndarray, is_free: np.ndarray
) -> np.ndarray:
    """The flow's choice, solved again while a cap hides some of a list's changes from its limit.

    Such a list starts anew from `is_preferred`, the choice that it would make by itself.
    """
    problem = terms.problem
    is_strict = np.zeros(len(problem.slots.lengths), bool)
    for turn in range(_STRICT_ROUNDS + 1):
        if not (is_over := _is_over(problem, is_chosen) & ~is_strict).any():
            break
        start = np.where(is_over[problem.list_of_row], is_preferred, is_chosen)
        is_free = is_free | (start != is_chosen)
        is_strict |= is_over | (turn == _STRICT_ROUNDS)
        is_chosen = Network(terms, start, is_free, is_strict).solve()
    return is_chosen
