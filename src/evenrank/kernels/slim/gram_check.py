"""The check of every candidate's gradient, through the Gram matrix."""

from typing import NamedTuple

import numpy as np

from evenrank.kernels.slim.balance import ledger_in, review
from evenrank.kernels.slim.gram import ROWS_A_PASS, Gram, add_rows
from evenrank.kernels.slim.greedy import WorkingSet, sum_groups
from evenrank.kernels.slim.lanes import (
    LANES,
    aligned_zeros,
    as_index,
    inner_kernel,
    largest,
    load,
    maximum,
    splat,
    store,
)
from evenrank.kernels.slim.problem import Problem


class Neighbors(NamedTuple):
    """One target's arrays over all candidates, and scratch space."""

    overlaps: np.ndarray  # R·r, or BARRED
    slopes: np.ndarray
    scores: np.ndarray  # A copy of the slopes, in which members are marked.
    weights: np.ndarray  # All zero, except while a working set is rebuilt.
    queued_rows: np.ndarray
    queued_amounts: np.ndarray
    leaders: np.ndarray


def new_candidates(problem: Problem) -> Neighbors:
    """Space for one target at a time."""
    width = len(problem.scales)
    return Neighbors(
        overlaps=aligned_zeros(width),
        slopes=aligned_zeros(width),
        scores=aligned_zeros(width),
        weights=aligned_zeros(width),
        queued_rows=np.zeros(ROWS_A_PASS, np.uint32),
        queued_amounts=np.zeros(ROWS_A_PASS, np.float32),
        leaders=np.zeros(len(problem.shares) + 1, np.intp),
    )


@inner_kernel
def check(
    problem: Problem,
    gram: Gram,
    work: WorkingSet,
    size: int,
    candidates: Neighbors,
    balanced: bool,
) -> tuple[float, float, float]:
    """Compute all slopes afresh.

    Returns the objective less ½‖r‖², the largest violation, and the mismatch of the prices.
    """
    slopes, objective, violation, mismatch = candidates.slopes, 0.0, 0.0, 0.0
    for start in range(0, len(slopes), LANES):
        store(slopes, start, load(candidates.overlaps, start))
    _subtract_members(gram, work, size, candidates)
    for slot in range(size):
        member, weight = work.members[slot], np.float64(work.weights[slot])
        diagonal = (problem.squares[member] + problem.l2) * weight
        fit = np.float64(candidates.overlaps[member]) + slopes[member] - diagonal
        objective += weight * (problem.l1 - fit / 2)
        slopes[member] -= diagonal
    if balanced:
        ledger = ledger_in(work.ledger)
        sum_groups(problem, work, size)
        term, mismatch = review(ledger, problem.shares, problem.balance)
        objective += term
        _subtract_pull(problem.membership, ledger.pull, slopes)
    steepest = splat(0.0)
    for start in range(0, len(slopes), LANES):
        scaled = (load(slopes, start) - splat(problem.l1)) * load(problem.scales, start)
        store(slopes, start, scaled)
        store(candidates.scores, start, scaled)
        steepest = maximum(scaled, steepest)
    for slot in range(size):
        if work.weights[slot] > 0:
            violation = max(violation, -slopes[work.members[slot]])
    return objective, max(violation, largest(steepest)), mismatch


@inner_kernel
def _subtract_members(gram: Gram, work: WorkingSet, size: int, candidates: Neighbors) -> None:
    rows, amounts, slopes = candidates.queued_rows, candidates.queued_amounts, candidates.slopes
    # Rows with a part in the corner go together, since a pass splits all its rows alike.
    for sweep in range(2):
        queued = split = as_index(0)
        for slot in range(size + 1):
            if slot < size and work.weights[slot] > 0:
                member = work.members[slot]
                if (gram.splits[member] > 0) == (sweep == 0):
                    rows[queued], amounts[queued] = member, -work.weights[slot]
                    split = max(split, gram.splits[member])
                    queued += 1
            if queued == ROWS_A_PASS or (queued and slot == size):
                for spare in range(queued, ROWS_A_PASS):
                    rows[spare], amounts[spare] = rows[0], 0
                add_rows(gram.corner, rows, amounts, as_index(0), split, slopes)
                add_rows(gram.counts, rows, amounts, split, len(slopes), slopes)
                queued = split = as_index(0)


@inner_kernel
def _subtract_pull(membership: np.ndarray, pull: np.ndarray, slopes: np.ndarray) -> None:
    for group in range(len(membership)):
        amount = splat(pull[group])
        for start in range(0, len(slopes), LANES):
            members = load(membership, group * len(slopes) + start)
            store(slopes, start, load(slopes, start) - amount * members)
