"""The sparse path's descent: randomised coordinate descent for one predicted row.

It needs no Gram matrix. It keeps the dense residual r − Rᵀw, and each step reads one member's
sparse row to get its gradient, and again to update the residual.
"""

from typing import Any, NamedTuple

import numpy as np

from evenrank.kernels.slim.balance import BalanceState, rescaling_factors, update_multipliers
from evenrank.kernels.slim.lanes import (
    LANES,
    as_index,
    copy_padded,
    inner_kernel,
    prefetch,
    splat,
    store,
)
from evenrank.kernels.slim.problem import BARRED, Problem, Rows
from evenrank.kernels.slim.products import sum_of_eight, weighted_sum

_STEP = 8  # The entries of a row that one iteration of an unrolled loop reads.
_PREFETCHED_LINES = 4
_NEGLIGIBLE = 0.2  # A violation under this fraction of the limit is not worth a step.
_LOOSE = 0.1  # While members may be missing, stop at this fraction of the first violation.
_NEARLY_FINEST = 4  # A limit within this factor of the finest is replaced by the finest.
_BEST_RATE = 0.4  # No sweep is trusted to leave less than this fraction of the violation.
_PATIENCE = 2.0  # Multipliers wait until the violation is within this factor of their last change.
_MAX_SWEEPS = 400


class SlotTable(NamedTuple):
    """A working set, laid out so that all that a step needs is close together in memory.

    The end of a loop over a short row is mispredicted, which costs more than the row. So a row of
    ones is read eight entries at a time. Its last few are copied to `tails`, and padded with spare
    features: the 16 at the end of a residual, which are kept at 0.

    Attributes:
        members: The candidate in each slot. Arrays are [candidates + 1] unless stated.
        weights: The members' weights.
        starts: Where each member's entries begin in `Problem.rows`.
        stops: Where they end or, for a row of ones, where its tail begins.
        tails: [candidates + 1, 8]. The features of each tail.
        scales: The members' entries of `Problem.scales`.
        step_sizes: The change of weight for a unit of gradient.
        groups: The members' groups.
        runs: Scratch: the first slot of each run of slots, in the order of this sweep.
        balance_gradient: [groups + 1]. The balance term's gradient.
    """

    members: np.ndarray
    weights: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    tails: np.ndarray
    scales: np.ndarray
    step_sizes: np.ndarray
    groups: np.ndarray
    runs: np.ndarray
    balance_gradient: np.ndarray


def new_slots(problem: Problem) -> SlotTable:
    """Allocate a table with room for every candidate."""
    room = len(problem.squares) + 1
    return SlotTable(
        members=np.empty(room, np.uint32),
        weights=np.empty(room, np.float32),
        starts=np.empty(room, np.uint64),
        stops=np.empty(room, np.uint64),
        tails=np.empty((room, _STEP), np.uint32),
        scales=np.empty(room, np.float32),
        step_sizes=np.empty(room, np.float32),
        groups=np.empty(room, np.uint32),
        runs=np.empty(room, np.uint32),
        balance_gradient=np.zeros(len(problem.shares) + 1, np.float32),
    )


@inner_kernel
def prepare_slots(
    problem: Problem, slots: SlotTable, size: int, stiffness: float, spare: int
) -> None:
    """Fill in the first `size` slots from their `members`. `spare` is the first spare feature."""
    starts, features, values = problem.rows
    for slot in range(np.uintp(size)):
        member = slots.members[slot]
        group = problem.groups[member]
        slots.starts[slot], slots.stops[slot] = starts[member], starts[member + np.uint32(1)]
        slots.scales[slot], slots.groups[slot] = problem.scales[member], group
        slots.step_sizes[slot] = problem.scales[member] * problem.scales[member]
    for slot in range(np.uintp(size if stiffness > 0 else 0)):
        stiff = stiffness * problem.couplings[slots.groups[slot], slots.groups[slot]]
        slots.step_sizes[slot] /= 1 + stiff * slots.step_sizes[slot]
    for slot in range(np.uintp(size if len(values) == 0 else 0)):
        start, stop = as_index(slots.starts[slot]), as_index(slots.stops[slot])
        for line in range(_PREFETCHED_LINES):
            prefetch(features, min(start + line * LANES, stop - 1))
        tail = start + ((stop - start - 1) & -_STEP)
        slots.stops[slot] = tail
        # This spills into the next slot's tail, which is written afterwards.
        copy_padded(features, tail, stop - tail, spare, slots.tails[slot])


@inner_kernel
def _slope(problem: Problem, slots: SlotTable, slot: int, residual: np.ndarray) -> np.float32:
    """Minus the gradient of the member in `slot`, not yet multiplied by its scale."""
    entry, stop = slots.starts[slot], slots.stops[slot]
    penalty = np.float32(problem.l1) + np.float32(problem.l2) * slots.weights[slot]
    penalty += slots.balance_gradient[slots.groups[slot]]
    if len(problem.rows.values):
        return weighted_sum(problem.rows, entry, stop, residual) - penalty
    total = sum_of_eight(slots.tails[slot], np.uintp(0), residual) - penalty
    while entry < stop:
        total += sum_of_eight(problem.rows.features, entry, residual)
        entry += np.uintp(_STEP)
    return total


@inner_kernel
def _violation(slots: SlotTable, slot: int, slope: np.float32) -> np.float32:
    """The scaled violation: |slope| if the weight is positive, and else max(slope, 0)."""
    return abs(max(slope, slots.weights[slot] * BARRED)) * slots.scales[slot]


@inner_kernel
def _subtract(
    rows: Rows, slots: SlotTable, slot: int, amount: np.float32, residual: np.ndarray
) -> None:
    """Subtract `amount` times the row of the member in `slot` from the residual."""
    entry, stop = slots.starts[slot], slots.stops[slot]
    if len(rows.values):
        for each in range(entry, stop):
            residual[rows.features[each]] -= amount * rows.values[each]
        return
    for each in range(_STEP):
        residual[slots.tails[slot, each]] -= amount
    store(residual, len(residual) - LANES, splat(0.0))
    while entry < stop:
        for each in range(_STEP):
            residual[rows.features[entry + np.uintp(each)]] -= amount
        entry += np.uintp(_STEP)


@inner_kernel
def recompute_residual(
    rows: Rows, slots: SlotTable, size: int, predicted_rows: Rows, row: int, residual: np.ndarray
) -> None:
    """Set `residual` to predicted_rows[row] − Rᵀw, free of the rounding that steps accumulate."""
    for start in range(0, len(residual), LANES):
        store(residual, start, splat(0.0))
    for entry in range(predicted_rows.starts[row], predicted_rows.starts[row + 1]):
        residual[predicted_rows.features[entry]] = (
            predicted_rows.values[entry] if len(predicted_rows.values) else 1
        )
    for slot in range(np.uintp(size)):
        if slots.weights[slot] > 0:
            _subtract(rows, slots, slot, slots.weights[slot], residual)


@inner_kernel
def largest_violation(
    problem: Problem, slots: SlotTable, size: int, residual: np.ndarray
) -> np.float32:
    """The largest violation of any member."""
    worst = np.float32(0)
    for slot in range(np.uintp(size)):
        worst = max(worst, _violation(slots, slot, _slope(problem, slots, slot, residual)))
    return worst


@inner_kernel
def sum_groups(slots: SlotTable, size: int, sums: np.ndarray) -> None:
    """Store each group's total weight in `sums` [groups + 1]."""
    for group in range(len(sums)):
        sums[group] = 0
    for slot in range(np.uintp(size)):
        sums[slots.groups[slot]] += slots.weights[slot]


@inner_kernel
def _shuffle(runs: np.ndarray, rng_state: np.uint64) -> np.uint64:
    """Shuffle in place, by Fisher–Yates on a linear congruential generator. Returns its state."""
    for last in range(len(runs) - 1, 0, -1):
        rng_state = rng_state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((rng_state >> np.uint64(32)) * np.uint64(last + 1)) >> np.uint64(32)
        runs[last], runs[other] = runs[other], runs[last]
    return rng_state


@inner_kernel
def _sweep(
    problem: Problem,
    slots: SlotTable,
    size: int,
    runs: np.ndarray,
    run: int,
    residual: np.ndarray,
    stiffness: float,
    limit: float,
) -> Any:
    """Take one coordinate step on each member. Returns the largest violation seen before a step."""
    worst, negligible = np.float32(0), np.float32(_NEGLIGIBLE * limit)
    for start in runs:
        for slot in range(np.uintp(start), np.uintp(min(start + run, size))):
            slope = _slope(problem, slots, slot, residual)
            violation = _violation(slots, slot, slope)
            worst = max(worst, violation)
            if violation > negligible:
                step = max(slope * slots.step_sizes[slot], -slots.weights[slot])
                slots.weights[slot] += step
                _subtract(problem.rows, slots, slot, step, residual)
                for other in range(len(problem.shares) if stiffness > 0 else 0):
                    coupling = problem.couplings[slots.groups[slot], other]
                    slots.balance_gradient[other] += np.float32(stiffness * coupling) * step
    return worst


@inner_kernel
def optimise(
    problem: Problem,
    slots: SlotTable,
    size: int,
    run: int,
    residual: np.ndarray,
    balance_state: BalanceState,
    stiffness: float,
    loosest: float,
    finest: float,
    floor: float,
) -> float:
    """Sweep over the members until their violations are under a limit, and return that limit.

    The limit is a fraction of the first sweep's violation, between `finest` and `loosest`. `floor`
    is the least violation that float32 resolves. Each sweep visits runs of `run` adjacent slots in
    a new random order, since rows that all overlap are the worst case for a fixed one.
    """
    runs = slots.runs[: (size + run - 1) // run]
    for position in range(len(runs)):
        runs[position] = position * run
    rng_state, change, before, limit = np.uint64(size), np.inf, 0.0, finest
    for sweeps in range(_MAX_SWEEPS):
        rng_state = _shuffle(runs, rng_state)
        met = _sweep(problem, slots, size, runs, run, residual, stiffness, limit)
        if sweeps == 0:
            limit = min(_LOOSE * met, loosest)
            limit = limit if limit > _NEARLY_FINEST * finest else finest
        # `met` was seen before the steps. Estimate what is left from the last rate of decrease.
        violation = met * max(met / before, _BEST_RATE) if met < before else met
        before = met
        # Multipliers that change faster than descent can follow may oscillate for ever.
        if stiffness > 0 and violation <= max(limit, _PATIENCE * change, floor):
            sum_groups(slots, size, balance_state.sums)
            change = update_multipliers(balance_state, problem.shares, problem.balance, stiffness)
            violation = max(violation, change)
            for group in range(len(problem.shares)):
                slots.balance_gradient[group] += balance_state.gradient[group]
        if violation <= limit:
            break
    return limit


@inner_kernel
def rescale_groups(
    problem: Problem, slots: SlotTable, size: int, balance_state: BalanceState
) -> None:
    """Scale each group's weights to agree with the multipliers. The residual is then stale."""
    sum_groups(slots, size, balance_state.sums)
    rescaling_factors(balance_state, problem.shares, problem.balance)
    for slot in range(np.uintp(size)):
        slots.weights[slot] *= balance_state.sums[slots.groups[slot]]
