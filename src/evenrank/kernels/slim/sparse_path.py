"""The exact solver that needs no Gram matrix: a working-set method with safe screening.

As on the Gram path, descent on a working set (`sweeps`) alternates with a check of the candidates.
Each predicted row descends alone, but 32 of them (`bundle`) share one pass over the candidates
(`screen`), which leaves each only a few to check exactly.
"""

import numpy as np
from scipy import sparse

from evenrank.kernels.slim.balance import evaluate_balance, stiffness_for, view_balance
from evenrank.kernels.slim.bundle import (
    NO_POOL,
    Bundle,
    finish,
    load_working_set,
    new_bundle,
    store_working_set,
)
from evenrank.kernels.slim.lanes import LANES, as_index, entry_kernel, inner_kernel
from evenrank.kernels.slim.problem import FINEST_TOL, PredictedRows, Problem, Solved
from evenrank.kernels.slim.screen import (
    BUNDLE,
    Screen,
    find_suspects,
    new_screen,
    reset,
    set_thresholds,
    tabulate,
)
from evenrank.kernels.slim.selection import KEPT, MAX_ROUNDS, ROUNDS_THAT_DROP
from evenrank.kernels.slim.sweeps import (
    SlotTable,
    largest_violation,
    new_slots,
    optimise,
    prepare_slots,
    recompute_residual,
    rescale_groups,
    sum_groups,
)

_FEWEST_ADDED = 128
_RUN = 4  # Adjacent members are about as long, so visiting them together helps to predict loops.
_FEWEST_IN_RUNS = 64
_NEAR_MISS = 10  # A check that fails within this factor of tol calls for a finer descent.


def solve_without_gram(
    problem: Problem, predicted: PredictedRows, rounds: int = MAX_ROUNDS
) -> Solved:
    """Fit the weights of the `predicted` rows, 32 at a time, in at most `rounds` rounds."""
    screen, slots, parts = new_screen(problem), new_slots(problem), []
    for first in range(0, len(predicted.ids), BUNDLE):
        bundle = new_bundle(problem, predicted, first)
        _alternate(problem, bundle, screen, slots, rounds)
        width = bundle.sizes.max()
        filled = np.arange(width) < bundle.sizes[:, None]
        entries = bundle.weights[:, :width][filled], bundle.members[:, :width][filled]
        parts.append((*entries, bundle.sizes, bundle.objectives, bundle.violations))
    values, members, sizes, objectives, violations = map(np.concatenate, zip(*parts, strict=True))
    starts = np.append(0, sizes.cumsum())
    weights = sparse.csr_matrix((values, members.view(np.int32), starts), predicted.start.shape)
    weights.eliminate_zeros()
    return Solved(weights, objectives, violations)


def first_violation(problem: Problem, predicted: PredictedRows) -> float:
    """The largest relative violation at the rows' starting weights, over all candidates."""
    return float(solve_without_gram(problem, predicted, rounds=0).violations.max())


@entry_kernel
def _alternate(
    problem: Problem, bundle: Bundle, screen: Screen, slots: SlotTable, last: int
) -> None:
    """Give each unsolved lane a turn, screen the candidates, and repeat until round `last`.

    Round 0 only evaluates the starting weights. The loop is compiled because on short rows a round
    is so brief that threads would queue for the GIL.
    """
    reset(problem, screen, bundle.squares)
    # Without the balance term, a slope is largest at w = 0, because no value is negative.
    slopes_only_fall = True
    for lane in range(len(bundle.ids)):
        slopes_only_fall &= bundle.sizes[lane] == 0 and not bundle.balanced[lane]
    unsolved, pooled, drift, is_oversubscribed = bundle.unsolved, as_index(NO_POOL), 0.0, True
    for rounds in range(last + 2):
        count, moved = 0, 0.0
        for lane in unsolved:
            size = load_working_set(problem, bundle, screen, slots, lane, pooled)
            if _take_turn(problem, bundle, screen, slots, lane, size, rounds, last):
                finish(bundle, screen, lane)
                continue
            keep_all = rounds >= ROUNDS_THAT_DROP
            moved = max(
                moved, store_working_set(problem, bundle, screen, slots, lane, size, keep_all)
            )
            # Only a list of all suspects can prove that a lane is solved.
            exhaustive = rounds == last or (rounds > 0 and bundle.is_polished[lane])
            kept = bundle.sizes[lane]
            screen.wanted[lane] = KEPT if exhaustive else kept + max(_FEWEST_ADDED, kept)
            unsolved[count] = lane
            count += 1
        if count == 0:
            break
        unsolved, drift = unsolved[:count], drift + moved if rounds else 0.0
        tabulate(problem, screen, bundle.residuals, unsolved)
        single_residual = bundle.residuals[
            unsolved[0], : problem.feature_count if count == 1 else 0
        ]
        if is_oversubscribed:
            is_oversubscribed = set_thresholds(problem, screen, single_residual)
        pooled = find_suspects(
            problem, screen, single_residual, drift, slopes_only_fall and rounds == 0
        )


@inner_kernel
def _take_turn(
    problem: Problem,
    bundle: Bundle,
    screen: Screen,
    slots: SlotTable,
    lane: int,
    size: int,
    rounds: int,
    last: int,
) -> bool:
    """Check a lane's working set, if that can prove it solved, and otherwise descend on it.

    Returns whether the lane is finished: solved, or out of rounds.
    """
    residual, balance_state, stiffness = (
        bundle.residuals[lane],
        view_balance(bundle.balance_states[lane]),
        0.0,
    )
    if bundle.balanced[lane] and size:
        stiffness = stiffness_for(problem, slots.members[:size])
    prepare_slots(problem, slots, size, stiffness, len(residual) - LANES)
    if rounds:
        if bundle.is_polished[lane] and screen.thresholds[lane] == 0:
            violation = largest_violation(problem, slots, size, residual) / bundle.units[lane]
            violation = bundle.violations[lane] = max(violation, bundle.mismatches[lane])
            if violation <= problem.tol or rounds > last:
                return True
            if rounds > 1 and (violation < _NEAR_MISS * problem.tol or rounds >= ROUNDS_THAT_DROP):
                bundle.finest[lane] /= 2
        _descend(problem, bundle, slots, lane, size, stiffness, rounds >= ROUNDS_THAT_DROP)
    elif last == 0 and bundle.balanced[lane]:
        # No descent will run to find the multipliers, so they follow from the weights.
        sum_groups(slots, size, balance_state.sums)
        evaluate_balance(balance_state, problem.shares, problem.balance)
        for group in range(len(problem.shares)):
            balance_state.multipliers[group] = 2 * problem.balance * balance_state.excess[group]
    if bundle.is_polished[lane]:
        recompute_residual(
            problem.rows, slots, size, bundle.rows, as_index(bundle.ids[lane]), residual
        )
    return False


@inner_kernel
def _descend(
    problem: Problem,
    bundle: Bundle,
    slots: SlotTable,
    lane: int,
    size: int,
    stiffness: float,
    overdue: bool,
) -> None:
    """Descend at least twice as precisely as last time, or to the finest precision if `overdue`."""
    residual, balance_state = bundle.residuals[lane], view_balance(bundle.balance_states[lane])
    unit = bundle.units[lane]
    finest, floor = bundle.finest[lane] * unit, FINEST_TOL * unit
    loosest = 0.0 if overdue else bundle.precisions[lane] * unit / 2
    run = _RUN if size >= _FEWEST_IN_RUNS and not overdue else 1
    limit = optimise(
        problem, slots, size, run, residual, balance_state, stiffness, loosest, finest, floor
    )
    bundle.precisions[lane], bundle.is_polished[lane] = limit / unit, limit == finest
    if bundle.is_polished[lane] and stiffness > 0:
        rescale_groups(problem, slots, size, balance_state)
