"""The Gram path's optimality check: every candidate's gradient, from rows of the Gram matrix."""

from typing import NamedTuple

import numpy as np

from evenrank.kernels.slim.balance import evaluate_balance, view_balance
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


class CandidateArrays(NamedTuple):
    """One predicted row's values for all candidates. The first four are float32 [padded].

    Attributes:
        overlaps: R·r, or BARRED for the row itself and for padding.
        slopes: The slopes at the last check.
        scores: A copy of the slopes, in which the choice of a working set marks the members.
        weights: All zero, except while a working set is rebuilt.
        queued_rows: [8]. Scratch: the members whose Gram rows are added next.
        queued_amounts: [8]. Scratch: minus their weights.
        best_by_group: [groups + 1]. Scratch for `add_missing_groups`.
    """

    overlaps: np.ndarray
    slopes: np.ndarray
    scores: np.ndarray
    weights: np.ndarray
    queued_rows: np.ndarray
    queued_amounts: np.ndarray
    best_by_group: np.ndarray


def new_candidates(problem: Problem) -> CandidateArrays:
    """Allocate the arrays, which one predicted row after another reuses."""
    width = len(problem.scales)
    return CandidateArrays(
        overlaps=aligned_zeros(width),
        slopes=aligned_zeros(width),
        scores=aligned_zeros(width),
        weights=aligned_zeros(width),
        queued_rows=np.zeros(ROWS_A_PASS, np.uint32),
        queued_amounts=np.zeros(ROWS_A_PASS, np.float32),
        best_by_group=np.zeros(len(problem.shares) + 1, np.intp),
    )


@inner_kernel
def check(
    problem: Problem,
    gram: Gram,
    work: WorkingSet,
    size: int,
    candidates: CandidateArrays,
    balanced: bool,
) -> tuple[float, float, float]:
    """Recompute every candidate's slope from the weights of the first `size` members of `work`.

    Fills `candidates.slopes` and `candidates.scores`. Returns the objective less ½‖r‖², the
    largest violation, and the mismatch of the balance multipliers (see `evaluate_balance`).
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
        balance_state = view_balance(work.balance_state)
        sum_groups(problem, work, size)
        term, mismatch = evaluate_balance(balance_state, problem.shares, problem.balance)
        objective += term
        _subtract_balance_gradient(problem.membership, balance_state.gradient, slopes)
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
def _subtract_members(gram: Gram, work: WorkingSet, size: int, candidates: CandidateArrays) -> None:
    """Subtract G·w from `candidates.slopes`, reading only the rows of members with a weight."""
    rows, amounts, slopes = candidates.queued_rows, candidates.queued_amounts, candidates.slopes
    # Eight rows are added at once, and share one split between floats and bytes. So the rows
    # that reach into the float corner are batched apart from the rest.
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
def _subtract_balance_gradient(
    membership: np.ndarray, gradient: np.ndarray, slopes: np.ndarray
) -> None:
    """Subtract from each candidate's slope the balance term's gradient for its group."""
    for group in range(len(membership)):
        amount = splat(gradient[group])
        for start in range(0, len(slopes), LANES):
            members = load(membership, group * len(slopes) + start)
            store(slopes, start, load(slopes, start) - amount * members)
