"""Greedy (Gauss–Southwell) coordinate descent on a working set, through its small Gram matrix.

Each step moves the weight with the largest violation. Finding it shares a pass with updating the
gradient, and on rows as correlated as these it takes several times fewer steps than cyclic descent.
"""

from typing import NamedTuple

import numpy as np

from evenrank.kernels.slim.balance import rescaling_factors, update_multipliers, view_balance
from evenrank.kernels.slim.lanes import (
    LANES,
    aligned_zeros,
    as_index,
    inner_kernel,
    keep_largest,
    load,
    maximum,
    multiply_add,
    round_up,
    splat,
    store,
    tag_of_largest,
)
from evenrank.kernels.slim.problem import BARRED, Problem

DONE = -1


class WorkingSet(NamedTuple):
    """The state of descent, with one slot for each member. Arrays are [capacity] unless stated.

    Callers pass `size`, the number of slots in use. Slots from there to the next multiple of 16
    are zeroed, so that vector loops can run over them.

    Attributes:
        members: The candidate in each slot. It has room for every candidate.
        weights: The members' weights.
        slopes: Minus the gradient, times the member's scale.
        floors: 0 where the weight is 0, and BARRED elsewhere, so that the violation is
            |max(slope, floor)|.
        scales: The members' entries of `Problem.scales`.
        step_sizes: The change of weight for a unit of slope.
        tags: 0, 1, 2, ..., for the vectorised argmax.
        filled: How many columns of the slot's row of `hessian` have been computed.
        couplings: [groups + 1, capacity]. The balance term's part of a row of `hessian`, by
            the row's group.
        hessian: Flat [capacity²], each column times its scale. Row i starts at i × stride, and
            the caller chooses the stride.
        balance_state: [4, groups + 1]. See `view_balance`.
    """

    members: np.ndarray
    weights: np.ndarray
    slopes: np.ndarray
    floors: np.ndarray
    scales: np.ndarray
    step_sizes: np.ndarray
    tags: np.ndarray
    filled: np.ndarray
    couplings: np.ndarray
    hessian: np.ndarray
    balance_state: np.ndarray


def new_working_set(problem: Problem, capacity: int) -> WorkingSet:
    """Allocate room for `capacity` members, a multiple of 16."""
    group_count = len(problem.shares) + 1
    return WorkingSet(
        members=np.zeros(max(capacity, len(problem.scales)) + LANES, np.uint32),
        weights=aligned_zeros(capacity),
        slopes=aligned_zeros(capacity),
        floors=aligned_zeros(capacity),
        scales=aligned_zeros(capacity),
        step_sizes=aligned_zeros(capacity),
        tags=np.add(np.arange(capacity), 0, out=aligned_zeros(capacity, dtype=np.int32)),
        filled=np.zeros(capacity, np.intp),
        couplings=aligned_zeros(group_count, capacity),
        hessian=aligned_zeros(capacity * capacity),
        balance_state=np.zeros((4, group_count)),
    )


@inner_kernel
def admit(problem: Problem, work: WorkingSet, first: int, size: int, stiffness: float) -> None:
    """Initialise the slots `first:size`, whose members and weights the caller has set."""
    for slot in range(first, size):
        member = work.members[slot]
        group, scale = as_index(problem.groups[member]), problem.scales[member]
        work.scales[slot] = scale
        work.floors[slot] = BARRED if work.weights[slot] > 0 else 0
        work.filled[slot] = 0
        for other in range(len(work.couplings)):
            work.couplings[other, slot] = stiffness * problem.couplings[other, group]
        work.step_sizes[slot] = 1 / (1 / scale + work.couplings[group, slot] * scale)
    for slot in range(size, round_up(size, LANES)):
        work.members[slot] = 0
        work.weights[slot] = work.slopes[slot] = work.floors[slot] = work.scales[slot] = 0


@inner_kernel
def finish_row(problem: Problem, work: WorkingSet, slot: int, size: int, stride: int) -> None:
    """Turn the Gram entries just gathered into row `slot` of `hessian` into second derivatives.

    It adds the diagonal and the balance term, and scales the columns.
    """
    start = work.filled[slot] & -LANES
    row, group = slot * stride, problem.groups[work.members[slot]]
    if slot >= start:
        work.hessian[row + slot] = problem.squares[work.members[slot]] + problem.l2
    for column in range(start, size, LANES):
        extra = load(work.couplings, group * work.couplings.shape[1] + column)
        entries = load(work.hessian, row + column) + extra
        store(work.hessian, row + column, entries * load(work.scales, column))
    work.filled[slot] = size


@inner_kernel
def descend(work: WorkingSet, size: int, stride: int, limit: float, steps: int) -> tuple[int, int]:
    """Take up to `steps` greedy steps, stopping once no violation is above `limit`.

    Returns (slot, steps left). The slot is DONE, or else one whose row of `hessian` the caller
    must fill before it calls again.
    """
    best = splat(0.0)
    for start in range(0, size, LANES):
        violations = maximum(load(work.slopes, start), load(work.floors, start))
        best = keep_largest(best, violations, load(work.tags, start))
    while steps > 0:
        slot = np.uintp(tag_of_largest(best))
        slope, weight = work.slopes[slot], work.weights[slot]
        if abs(max(slope, work.floors[slot])) <= limit:
            break
        if work.filled[slot] < size:
            return as_index(slot), steps
        step = max(slope * work.step_sizes[slot], -weight)
        work.weights[slot] = weight + step
        work.floors[slot] = BARRED if weight + step > 0 else np.float32(0)
        row, change, best = as_index(slot) * stride, splat(-step), splat(0.0)
        for start in range(0, size, LANES):
            slopes = multiply_add(change, load(work.hessian, row + start), load(work.slopes, start))
            store(work.slopes, start, slopes)
            violations = maximum(slopes, load(work.floors, start))
            best = keep_largest(best, violations, load(work.tags, start))
        steps -= 1
    return DONE, steps


@inner_kernel
def sum_groups(problem: Problem, work: WorkingSet, size: int) -> None:
    """Store each group's total weight in the balance state's `sums`."""
    sums = view_balance(work.balance_state).sums
    for group in range(len(sums)):
        sums[group] = 0
    for slot in range(size):
        sums[problem.groups[work.members[slot]]] += work.weights[slot]


@inner_kernel
def rebalance(problem: Problem, work: WorkingSet, size: int, stiffness: float) -> float:
    """Update the balance multipliers, and the slopes with them. Returns the change, as a slope."""
    balance_state = view_balance(work.balance_state)
    sum_groups(problem, work, size)
    change = update_multipliers(balance_state, problem.shares, problem.balance, stiffness)
    for slot in range(size):
        work.slopes[slot] -= (
            balance_state.gradient[problem.groups[work.members[slot]]] * work.scales[slot]
        )
    return change


@inner_kernel
def rescale_groups(problem: Problem, work: WorkingSet, size: int) -> None:
    """Scale each group's weights to agree with the multipliers. Call it just after `rebalance`."""
    balance_state = view_balance(work.balance_state)
    rescaling_factors(balance_state, problem.shares, problem.balance)
    for slot in range(size):
        work.weights[slot] *= balance_state.sums[problem.groups[work.members[slot]]]
        work.floors[slot] = BARRED if work.weights[slot] > 0 else 0
