"""Greedy coordinate descent on a working set, through the members' own small Gram matrix.

Each step moves the weight with the largest violation. Finding it shares a pass with updating the
gradient, and on rows as alike as these it takes several times fewer steps than going in turn.
"""

from typing import NamedTuple

import numpy as np

from evenrank.kernels.slim.balance import ledger_in, reprice, settling_factors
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
    """Arrays with a slot for each member. Slots up to the next whole vector are inert."""

    members: np.ndarray
    weights: np.ndarray
    slopes: np.ndarray  # −gradient × scale
    floors: np.ndarray  # Slopes below this do not count: 0 where the weight is 0.
    scales: np.ndarray
    reaches: np.ndarray  # The step for a unit of slope.
    tags: np.ndarray  # 0, 1, 2, ...
    filled: np.ndarray  # How much of the slot's row of `hessian` is there.
    couplings: np.ndarray  # The balance term's part of a row of `hessian`, for each group.
    hessian: np.ndarray  # Flat, with columns times their scale. The caller chooses the stride.
    ledger: np.ndarray


def new_working_set(problem: Problem, capacity: int) -> WorkingSet:
    """Room for `capacity` members, a multiple of the vector length."""
    group_count = len(problem.shares) + 1
    return WorkingSet(
        members=np.zeros(max(capacity, len(problem.scales)) + LANES, np.uint32),
        weights=aligned_zeros(capacity),
        slopes=aligned_zeros(capacity),
        floors=aligned_zeros(capacity),
        scales=aligned_zeros(capacity),
        reaches=aligned_zeros(capacity),
        tags=np.add(np.arange(capacity), 0, out=aligned_zeros(capacity, dtype=np.int32)),
        filled=np.zeros(capacity, np.intp),
        couplings=aligned_zeros(group_count, capacity),
        hessian=aligned_zeros(capacity * capacity),
        ledger=np.zeros((4, group_count)),
    )


@inner_kernel
def admit(problem: Problem, work: WorkingSet, first: int, size: int, stiffness: float) -> None:
    """Prepare the slots from `first` to `size`, whose members and weights are set."""
    for slot in range(first, size):
        member = work.members[slot]
        group, scale = as_index(problem.groups[member]), problem.scales[member]
        work.scales[slot] = scale
        work.floors[slot] = BARRED if work.weights[slot] > 0 else 0
        work.filled[slot] = 0
        for other in range(len(work.couplings)):
            work.couplings[other, slot] = stiffness * problem.couplings[other, group]
        work.reaches[slot] = 1 / (1 / scale + work.couplings[group, slot] * scale)
    for slot in range(size, round_up(size, LANES)):
        work.members[slot] = 0
        work.weights[slot] = work.slopes[slot] = work.floors[slot] = work.scales[slot] = 0


@inner_kernel
def finish_row(problem: Problem, work: WorkingSet, slot: int, size: int, stride: int) -> None:
    """Turn the Gram entries just put in a row of `hessian` into scaled second derivatives."""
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
    """Take up to `steps` steps, until no violation is above `limit`.

    Returns DONE, or the slot whose row of `hessian` is needed to go on, and the steps left.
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
        step = max(slope * work.reaches[slot], -weight)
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
    """Put each group's weight in the ledger."""
    sums = ledger_in(work.ledger).sums
    for group in range(len(sums)):
        sums[group] = 0
    for slot in range(size):
        sums[problem.groups[work.members[slot]]] += work.weights[slot]


@inner_kernel
def rebalance(problem: Problem, work: WorkingSet, size: int, stiffness: float) -> float:
    """Correct the prices and pass the change on to the slopes. Returns its size, as a slope."""
    ledger = ledger_in(work.ledger)
    sum_groups(problem, work, size)
    change = reprice(ledger, problem.shares, problem.balance, stiffness)
    for slot in range(size):
        work.slopes[slot] -= ledger.pull[problem.groups[work.members[slot]]] * work.scales[slot]
    return change


@inner_kernel
def settle(problem: Problem, work: WorkingSet, size: int) -> None:
    """Scale each group's weights to agree with the prices, just after `rebalance`."""
    ledger = ledger_in(work.ledger)
    settling_factors(ledger, problem.shares, problem.balance)
    for slot in range(size):
        work.weights[slot] *= ledger.sums[problem.groups[work.members[slot]]]
        work.floors[slot] = BARRED if work.weights[slot] > 0 else 0
