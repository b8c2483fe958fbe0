"""The exact solver for problems whose Gram matrix fits in memory.

A target alternates between descent on a working set and a check of every candidate's gradient,
which either proves the weights optimal or names the candidates to add.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from evenrank.kernels.slim.balance import ledger_in, stiffness_for
from evenrank.kernels.slim.gram import Gram, gather, read_row
from evenrank.kernels.slim.gram_check import Neighbors, check, new_candidates
from evenrank.kernels.slim.greedy import (
    DONE,
    WorkingSet,
    admit,
    descend,
    finish_row,
    new_working_set,
    rebalance,
    settle,
)
from evenrank.kernels.slim.lanes import (
    LANES,
    TAG_LIMIT,
    as_index,
    entry_kernel,
    inner_kernel,
    round_up,
)
from evenrank.kernels.slim.problem import BARRED, Problem, Solved, Targets, yardstick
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
_LOOSE = 0.04  # While members are still missing, descent stops at this part of the violation.
_FINEST = 0.7  # At the end it stops at this part of the tolerance, to leave room for rounding.
_MAX_STINTS = 100


class _Batch(NamedTuple):
    """Targets and their results. Weights, in and out, are in CSR form."""

    own: np.ndarray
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
    problem: Problem, gram: Gram, targets: Targets, overlaps: np.ndarray | None = None
) -> Solved:
    """Solve the targets, one after another.

    A target that is no candidate comes alone, with `overlaps` = R·r. One that needs more than
    MAX_MEMBERS candidates at once gets no weights and an infinite violation.
    """
    count, capacity = len(targets.own), min(len(problem.scales), MAX_MEMBERS)
    work, candidates = new_working_set(problem, capacity), new_candidates(problem)
    if overlaps is not None:
        candidates.overlaps[: len(overlaps)] = overlaps
    batch = _Batch(
        targets.own,
        targets.squares,
        targets.balanced,
        targets.start.indptr.astype(np.intp),
        targets.start.indices.astype(np.uint32),
        targets.start.data.astype(np.float32),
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
    problem: Problem, gram: Gram, work: WorkingSet, candidates: Neighbors, batch: _Batch
) -> None:
    used = 0
    for target in range(len(batch.own)):
        size = _begin(problem, gram, work, candidates, batch, target)
        warm = size > 0
        balanced, square = batch.balanced[target], batch.squares[target]
        finest, stride, stiffness = _FINEST * problem.tol, as_index(0), 0.0
        for rounds in range(MAX_ROUNDS + 1):
            objective, violation, mismatch = check(problem, gram, work, size, candidates, balanced)
            unit = yardstick(square, square / 2 + objective, problem.tol)
            batch.objectives[target] = square / 2 + objective
            batch.violations[target] = max(violation, mismatch) / unit
            if batch.violations[target] <= problem.tol or rounds == MAX_ROUNDS:
                break
            violation = max(violation, problem.tol * unit)
            first, size = _choose(
                problem, work, size, stride, candidates, violation, rounds, balanced
            )
            if size > len(work.weights):
                size, batch.violations[target] = as_index(0), math.inf
                break
            if first == 0:
                # An odd number of cache lines keeps the rows from competing for cache sets.
                stride = min(round_up(size + size // 2, LANES) | LANES, len(work.weights))
                if balanced:
                    stiffness = stiffness_for(problem, work.members[:size])
            elif first == size:  # Nobody is missing, so descent was not exact enough.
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
        batch.starts[target + 1] = used


@inner_kernel
def _begin(
    problem: Problem,
    gram: Gram,
    work: WorkingSet,
    candidates: Neighbors,
    batch: _Batch,
    target: int,
) -> int:
    """Load a target's overlaps and first weights. Returns the size of its working set."""
    if batch.own[target] >= 0:
        read_row(gram, as_index(batch.own[target]), candidates.overlaps)
        candidates.overlaps[batch.own[target]] = BARRED
    for padding in range(len(problem.squares), len(problem.scales)):
        candidates.overlaps[padding] = BARRED
    for group in range(len(problem.shares)):
        ledger_in(work.ledger).prices[group] = 0
    first = batch.first_starts[target]
    size = min(batch.first_starts[target + 1] - first, len(work.weights))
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
    candidates: Neighbors,
    violation: float,
    rounds: int,
    balanced: bool,
) -> tuple[int, int]:
    """Add the most promising candidates. Returns the first slot that changed, and the new size.

    A few are appended, which keeps the rows gathered so far. If there are many, or no `room`,
    the set starts afresh, without the members whose weight is zero.
    """
    scores, active = candidates.scores, 0
    for slot in range(size):
        scores[work.members[slot]] = BARRED
        active += work.weights[slot] > 0
    violators = count_scores(scores, 0.0)
    if room and violators <= active:
        # As many again that nearly violate, since each one missed costs a further check.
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
        size = add_missing_groups(scores, problem.groups, work.members, size, candidates.leaders)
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
    """Solve the working set to `limit`, gathering a member's row only once its weight moves."""
    stint = size // 4 + 8
    for _ in range(_MAX_STINTS):
        steps = stint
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
                settle(problem, work, size)
            break
        # Ever longer stints approach the exact method of multipliers, which must converge.
        stint += stint // 16
