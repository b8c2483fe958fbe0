"""The sparse path's state for a *bundle*: up to 32 predicted rows that share a screen.

Each row has one lane of the screen. The rows take turns at descent in a single `SlotTable`, so a
turn begins with `load_working_set` and ends with `store_working_set`.
"""

import math
from typing import NamedTuple

import numpy as np

from evenrank.kernels.slim.balance import evaluate_balance, view_balance
from evenrank.kernels.slim.lanes import (
    LANES,
    aligned_zeros,
    inner_kernel,
    load,
    maximum,
    multiply_add,
    round_up,
    splat,
    store,
    total_of,
)
from evenrank.kernels.slim.problem import PredictedRows, Problem, Rows, violation_unit
from evenrank.kernels.slim.screen import BUNDLE, Screen, close_lane, list_lane
from evenrank.kernels.slim.selection import KEPT
from evenrank.kernels.slim.sweeps import SlotTable, sum_groups

NO_POOL = -1  # Stands for the size of the screen's pool before its first pass.

_FINEST = 0.7  # The last descent stops at this fraction of tol, to leave room for rounding.


class Bundle(NamedTuple):
    """The state of each lane between its turns. Arrays are [lanes] unless stated.

    The first five fields are as in PredictedRows.

    Attributes:
        sizes: The number of members that each lane keeps for the next round.
        members: [lanes, candidates + 1]. Those members.
        weights: [lanes, candidates + 1]. Their weights.
        residuals: [lanes, width]. r − Rᵀw, followed by at least 16 spare features.
        balance_states: [lanes, 4, groups + 1]. See `view_balance`.
        objectives: The objective, without the squared error until `finish` adds it.
        units: Each lane's `violation_unit`. The next four are relative to it.
        violations: The largest violation at the last check.
        mismatches: The error of the balance multipliers. See `evaluate_balance`.
        precisions: The limit that the last descent reached.
        finest: The limit that should be enough to pass the check.
        is_polished: Whether the last descent went to `finest`. The residual is then
            recomputed from the weights, so that a check can trust it.
        unsolved: The numbers of the lanes that are still open.
        previous_residual: [width]. The current lane's residual before its turn.
        dense_weights: [candidates + 1]. Scratch, all 0 between uses.
    """

    rows: Rows
    ids: np.ndarray
    self_index: np.ndarray
    squares: np.ndarray
    balanced: np.ndarray
    sizes: np.ndarray
    members: np.ndarray
    weights: np.ndarray
    residuals: np.ndarray
    balance_states: np.ndarray
    objectives: np.ndarray
    units: np.ndarray
    violations: np.ndarray
    mismatches: np.ndarray
    precisions: np.ndarray
    finest: np.ndarray
    is_polished: np.ndarray
    unsolved: np.ndarray
    previous_residual: np.ndarray
    dense_weights: np.ndarray


def new_bundle(problem: Problem, predicted: PredictedRows, first: int) -> Bundle:
    """The state of the rows `predicted[first : first + 32]`, at their starting weights."""
    chosen, starts = (
        slice(first, first + BUNDLE),
        predicted.start.indptr[first : first + BUNDLE + 1],
    )
    count, room = len(starts) - 1, len(problem.squares) + 1
    # An odd number of cache lines keeps the lanes from competing for cache sets.
    width = round_up(problem.feature_count + LANES, LANES) | LANES
    bundle = Bundle(
        rows=predicted.rows,
        ids=predicted.ids[chosen],
        self_index=predicted.self_index[chosen],
        squares=predicted.squares[chosen],
        balanced=predicted.balanced[chosen],
        sizes=np.diff(starts).astype(np.intp),
        members=np.empty((count, room), np.uint32),
        weights=np.empty((count, room), np.float32),
        residuals=aligned_zeros(count, width),
        balance_states=np.zeros((count, 4, len(problem.shares) + 1)),
        objectives=np.zeros(count),
        units=np.zeros(count),
        violations=np.zeros(count),
        mismatches=np.zeros(count),
        precisions=np.full(count, math.inf),
        finest=np.full(count, _FINEST * problem.tol),
        is_polished=np.ones(count, np.bool_),
        unsolved=np.arange(count, dtype=np.intp),
        previous_residual=np.empty(width, np.float32),
        dense_weights=np.zeros(room, np.float32),
    )
    for lane in np.flatnonzero(bundle.sizes):
        entries = slice(starts[lane], starts[lane + 1])
        bundle.members[lane, : bundle.sizes[lane]] = predicted.start.indices[entries]
        bundle.weights[lane, : bundle.sizes[lane]] = predicted.start.data[entries]
    return bundle


@inner_kernel
def load_working_set(
    problem: Problem, bundle: Bundle, screen: Screen, slots: SlotTable, lane: int, pooled: int
) -> int:
    """Put a lane's members and new suspects in `slots`, with their weights. Returns their number.

    `pooled` is the size of the screen's pool, or NO_POOL.
    """
    kept, residual = bundle.members[lane, : bundle.sizes[lane]], bundle.residuals[lane]
    if pooled == NO_POOL:
        size = len(kept)
        for slot in range(size):
            slots.members[slot] = kept[slot]
    else:
        size = list_lane(screen, pooled, lane, bundle.self_index[lane], slots.members)
        if bundle.balanced[lane]:
            size = _add_missing_groups(problem, slots, size, bundle.self_index[lane])
    for place in range(len(kept)):
        bundle.dense_weights[kept[place]] = bundle.weights[lane, place]
        screen.kept_by[kept[place]] &= ~(1 << lane)
    for slot in range(np.uintp(size)):
        slots.weights[slot] = bundle.dense_weights[slots.members[slot]]
    for member in kept:
        bundle.dense_weights[member] = 0
    for group in range(len(slots.balance_gradient)):
        slots.balance_gradient[group] = view_balance(bundle.balance_states[lane]).gradient[group]
    for start in range(0, len(residual), LANES):
        store(bundle.previous_residual, start, load(residual, start))
    return size


@inner_kernel
def _add_missing_groups(problem: Problem, slots: SlotTable, size: int, self_index: int) -> int:
    """Append the least active candidate of each group that has no member. Returns the new size.

    With a group missing, the balance term would force every weight to zero.
    """
    present = slots.balance_gradient  # Borrowed as scratch: the caller fills it afterwards.
    for group in range(len(present)):
        present[group] = 0
    for member in slots.members[:size]:
        present[problem.groups[member]] = 1
    for group in range(len(problem.shares)):
        for candidate in range(-1 if present[group] else len(problem.squares) - 1, -1, -1):
            if problem.groups[candidate] == group and candidate != self_index:
                slots.members[size] = candidate
                size += 1
                break
    return size


@inner_kernel
def store_working_set(
    problem: Problem,
    bundle: Bundle,
    screen: Screen,
    slots: SlotTable,
    lane: int,
    size: int,
    keep_all: bool,
) -> float:
    """Save a lane's members after its turn, and update its objective, unit and penalties.

    Members with no weight are dropped unless `keep_all`. Returns the drift that the turn caused
    (see `screen`).
    """
    kept, objective, balance_state = 0, 0.0, view_balance(bundle.balance_states[lane])
    for slot in range(np.uintp(size)):
        weight = bundle.weights[lane, np.uintp(kept)] = slots.weights[slot]
        bundle.members[lane, np.uintp(kept)] = slots.members[slot]
        objective += weight * (problem.l1 + problem.l2 / 2 * weight)
        kept += (weight > 0) | keep_all
    for member in bundle.members[lane, :kept]:
        screen.kept_by[member] |= 1 << lane
        screen.ceilings[member] = KEPT
    errors = rises = zero = splat(0.0)
    for start in range(0, len(bundle.previous_residual), LANES):
        residuals = load(bundle.residuals[lane], start)
        rise = maximum(residuals - load(bundle.previous_residual, start), zero)
        errors, rises = multiply_add(residuals, residuals, errors), multiply_add(rise, rise, rises)
    unit = violation_unit(bundle.squares[lane], objective + total_of(errors) / 2, problem.tol)
    if bundle.balanced[lane]:
        sum_groups(slots, size, balance_state.sums)
        term, mismatch = evaluate_balance(balance_state, problem.shares, problem.balance)
        objective, bundle.mismatches[lane] = objective + term, mismatch / unit
    bundle.sizes[lane], bundle.units[lane] = kept, unit
    bundle.objectives[lane] = objective
    drift = math.sqrt(total_of(rises)) * screen.factors[lane]
    return drift + _set_penalties(problem, screen, lane, balance_state.gradient) / screen.shortest


@inner_kernel
def _set_penalties(problem: Problem, screen: Screen, lane: int, gradient: np.ndarray) -> float:
    """Pass the balance term's gradient to the screen. Returns the largest fall of a penalty."""
    largest_fall = 0.0
    for group in range(len(gradient)):
        penalty = (problem.l1 + gradient[group]) * screen.factors[lane]
        largest_fall = max(largest_fall, screen.penalties[group, lane] - np.float32(penalty))
        screen.penalties[group, lane] = penalty
    return largest_fall


@inner_kernel
def finish(bundle: Bundle, screen: Screen, lane: int) -> None:
    """Close a solved lane, and add the squared error to its objective, in float64."""
    close_lane(screen, lane)
    error = 0.0
    for residual in bundle.residuals[lane]:
        error += np.float64(residual) ** 2
    bundle.objectives[lane] += error / 2
