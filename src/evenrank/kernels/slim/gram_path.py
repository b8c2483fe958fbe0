"""The exact solver for problems whose Gram matrix fits in memory: a working-set method.

For each predicted row, greedy coordinate descent on a small working set (`greedy`) alternates with
a check of every candidate's gradient (`gram_check`). The check either proves the weights optimal,
or names the candidates to add.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from evenrank.kernels.slim.balance import stiffness_for, view_balance
from evenrank.kernels.slim.gram import Gram, gather, read_row
from evenrank.kernels.slim.gram_check import CandidateArrays, check, new_candidates
from evenrank.kernels.slim.greedy import (
    DONE,
    WorkingSet,
    admit,
    descend,
    finish_row,
    new_working_set,
    rebalance,
    rescale_groups,
)
from evenrank.kernels.slim.lanes import (
    LANES,
    TAG_LIMIT,
    as_index,
    entry_kernel,
    inner_kernel,
    round_up,
)
from evenrank.kernels.slim.problem import BARRED, PredictedRows, Problem, Solved, violation_unit
from evenrank.kernels.slim.selection import (
    KEPT,
    MAX_ROUNDS,
    ROUNDS_THAT_DROP,
    add_missing_groups,
    collect,
    count_scores,
    threshold_for,
)

MAX_MEMBERS = TAG_LIMIT
_FIRST_SIZE = 64
_FEWEST_ADDED = 96
_LOOSE = 0.04  # While members are missing, descent stops at this fraction of the violation.
_FINEST = 0.7  # The last descent stops at this fraction of tol, to leave room for rounding.
_MAX_MULTIPLIER_UPDATES = 100


class _Batch(NamedTuple):
    """The predicted rows and their results as plain arrays, since kernels take no SciPy matrix.

    The three `first_` arrays are the starting weights in CSR form. `starts`, `neighbors` and
    `weights` receive the result in the same form. The rest are as in PredictedRows and Solved.
    """

    self_index: np.ndarray
    squares: np.ndarray
    balanced: np.ndarray
    first_starts: np.ndarray
    first_neighbors: np.ndarray
    first_weights: np.ndarray
    starts: np.ndarray
    neighbors: np.ndarray
    weights: np.ndarray
    objectives: np.ndarray
    violations: np.ndarray


def solve_with_gram(
    problem: Problem, gram: Gram, predicted: PredictedRows, overlaps: np.ndarray | None = None
) -> Solved:
    """Fit the weights of the `predicted` rows, one after another.

    A row that is not a candidate has no row in `gram`, so it must come alone, with `overlaps`
    [candidates] = R·r. A row that needs more than MAX_MEMBERS candidates at once gets no weights
    and an infinite violation.
    """
    count, capacity = len(predicted.self_index), min(len(problem.scales), MAX_MEMBERS)
    work, candidates = new_working_set(problem, capacity), new_candidates(problem)
    if overlaps is not None:
        candidates.overlaps[: len(overlaps)] = overlaps
    batch = _Batch(
        predicted.self_index,
        predicted.squares,
        predicted.balanced,
        predicted.start.indptr.astype(np.intp),
        predicted.start.indices.astype(np.uint32),
        predicted.start.data.astype(np.float32),
        starts=np.zeros(count + 1, np.int32),
        neighbors=np.empty(count * capacity, np.int32),
        weights=np.empty(count * capacity, np.float32),
        objectives=np.zeros(count),
        violations=np.zeros(count),
    )
    _solve_batch(problem, gram, work, candidates, batch)
    used = batch.starts[-1]
    parts = batch.weights[:used].copy(), batch.neighbors[:used].copy(), batch.starts
    weights = sparse.csr_matrix(parts, shape=(count, len(problem.squares)))
    return Solved(weights, batch.objectives, batch.violations)


@entry_kernel
def _solve_batch(
    problem: Problem, gram: Gram, work: WorkingSet, candidates: CandidateArrays, batch: _Batch
) -> None:
    """For each row: check, grow the working set and descend, until the check passes."""
    used = 0
    for position in range(len(batch.self_index)):
        size = _begin(problem, gram, work, candidates, batch, position)
        warm = size > 0
        balanced, square = batch.balanced[position], batch.squares[position]
        finest, stride, stiffness = _FINEST * problem.tol, as_index(0), 0.0
        for rounds in range(MAX_ROUNDS + 1):
            objective, violation, mismatch = check(problem, gram, work, size, candidates, balanced)
            unit = violation_unit(square, square / 2 + objective, problem.tol)
            batch.objectives[position] = square / 2 + objective
            batch.violations[position] = max(violation, mismatch) / unit
            if batch.violations[position] <= problem.tol or rounds == MAX_ROUNDS:
                break
            violation = max(violation, problem.tol * unit)
            first, size = _choose(
                problem, work, size, stride, candidates, violation, rounds, balanced
            )
            if size > len(work.weights):
                size, batch.violations[position] = as_index(0), math.inf
                break
            if first == 0:
                # An odd number of cache lines keeps the rows from competing for cache sets.
                stride = min(round_up(size + size // 2, LANES) | LANES, len(work.weights))
                if balanced:
                    stiffness = stiffness_for(problem, work.members[:size])
            elif first == size:  # No candidate is missing, so descent was not precise enough.
                finest /= 2
            admit(problem, work, first, size, stiffness)
            for slot in range(size):
                work.slopes[slot] = candidates.slopes[work.members[slot]]
            precision = max(finest * unit, 0.0 if first or warm else _LOOSE * violation)
            _optimise(problem, gram, work, size, stride, stiffness, precision)
        for slot in range(size):
            if work.weights[slot] > 0:
                batch.neighbors[used], batch.weights[used] = work.members[slot], work.weights[slot]
                used += 1
        batch.starts[position + 1] = used


@inner_kernel
def _begin(
    problem: Problem,
    gram: Gram,
    work: WorkingSet,
    candidates: CandidateArrays,
    batch: _Batch,
    position: int,
) -> int:
    """Load the overlaps and starting weights of the row at `position`. Returns the set's size."""
    if batch.self_index[position] >= 0:
        read_row(gram, as_index(batch.self_index[position]), candidates.overlaps)
        candidates.overlaps[batch.self_index[position]] = BARRED
    for padding in range(len(problem.squares), len(problem.scales)):
        candidates.overlaps[padding] = BARRED
    for group in range(len(problem.shares)):
        view_balance(work.balance_state).multipliers[group] = 0
    first = batch.first_starts[position]
    size = min(batch.first_starts[position + 1] - first, len(work.weights))
    for slot in range(size):
        work.members[slot] = batch.first_neighbors[first + slot]
        work.weights[slot] = batch.first_weights[first + slot]
    return size


@inner_kernel
def _choose(
    problem: Problem,
    work: WorkingSet,
    size: int,
    room: int,
    candidates: CandidateArrays,
    violation: float,
    rounds: int,
    balanced: bool,
) -> tuple[int, int]:
    """Add the candidates with the largest slopes. Returns (first slot that changed, new size).

    A few are appended, which keeps the Hessian rows gathered so far. If there are many, or the
    set would outgrow `room` slots, it is rebuilt without the members whose weight is zero.
    """
    scores, active = candidates.scores, 0
    for slot in range(size):
        scores[work.members[slot]] = BARRED
        active += work.weights[slot] > 0
    violators = count_scores(scores, 0.0)
    if room and violators <= active:
        # Take as many near-violators as violators, since each one missed costs another check.
        threshold = threshold_for(scores, 2 * violators, violation)
        grown = collect(scores, threshold, work.members, size) if violators else size
        if grown <= room:
            for slot in range(size, grown):
                work.weights[slot] = 0
            return size, grown
    wanted = max(_FEWEST_ADDED, 3 * active // 4) if size else _FIRST_SIZE
    for slot in range(size):
        member = work.members[slot]
        stays = work.weights[slot] > 0 or rounds >= ROUNDS_THAT_DROP
        scores[member] = KEPT if stays else candidates.slopes[member]
        candidates.weights[member] = work.weights[slot]
        wanted += stays
    size = collect(scores, threshold_for(scores, wanted, violation), work.members, as_index(0))
    if balanced:
        size = add_missing_groups(
            scores, problem.groups, work.members, size, candidates.best_by_group
        )
    for slot in range(size):
        if slot < len(work.weights):
            work.weights[slot] = candidates.weights[work.members[slot]]
        candidates.weights[work.members[slot]] = 0
    return 0, size


@inner_kernel
def _optimise(
    problem: Problem,
    gram: Gram,
    work: WorkingSet,
    size: int,
    stride: int,
    stiffness: float,
    limit: float,
) -> None:
    """Descend until no member's violation is above `limit`, updating the multipliers on the way.

    A member's Hessian row is gathered from `gram` only when its weight first moves.
    """
    step_budget = size // 4 + 8
    for _ in range(_MAX_MULTIPLIER_UPDATES):
        steps = step_budget
        while True:
            slot, steps = descend(work, size, stride, limit, steps)
            if slot == DONE:
                break
            start, stop = work.filled[slot] & -LANES, round_up(size, LANES)
            row = work.hessian[slot * stride + start :]
            gather(gram, as_index(work.members[slot]), work.members[start:stop], row)
            finish_row(problem, work, slot, size, stride)
        change = rebalance(problem, work, size, stiffness) if stiffness > 0 else 0.0
        if steps > 0 and change <= limit:
            if stiffness > 0:
                rescale_groups(problem, work, size)
            break
        # More steps between updates approach the exact method of multipliers, which converges.
        step_budget += step_budget // 16
