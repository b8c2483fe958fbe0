"""The exact solver that needs no Gram matrix.

As on the Gram path, descent on a working set alternates with a check of the candidates. Here a
bundle of 16 targets shares the set.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from evenrank.kernels.slim.balance import EXCESS, PRICES, stiffness_for
from evenrank.kernels.slim.bundle import Bundle, examine, new_bundle, optimise
from evenrank.kernels.slim.lanes import LANES, as_index, entry_kernel, inner_kernel, largest, load
from evenrank.kernels.slim.problem import BARRED, Problem, Solved, Targets, join
from evenrank.kernels.slim.selection import (
    KEPT,
    MAX_ROUNDS,
    ROUNDS_THAT_DROP,
    add_missing_groups,
    collect,
    count_scores,
    threshold_for,
)

_FEWEST_ADDED = 1024
_RUN = 8  # Adjacent members of a large set are visited together, which spares cache misses.
_LOOSE = 0.2  # While members are still missing, descent stops at this part of the violation.
_FINEST = 0.5  # At the end it stops at this part of the tolerance.


class _Lists(NamedTuple):
    """Room for a bundle's lists of candidates, since the kernels allocate nothing."""

    members: np.ndarray
    eligible: np.ndarray  # Those who can have a weight; at first everyone.
    likeliest: np.ndarray
    runs: np.ndarray
    leaders: np.ndarray  # One for each group.


def solve_without_gram(problem: Problem, targets: Targets) -> Solved:
    """Solve the targets, 16 at a time."""
    return join([_solve_bundle(problem, each) for each in targets.bundles()])


def first_violation(problem: Problem, targets: Targets) -> float:
    """The largest relative violation of up to 16 targets' first weights, over all candidates."""
    bundle, members = new_bundle(problem, targets), _first_members(targets)
    examine(problem, bundle, members, members)
    bundle.ledgers[:, PRICES] = 2 * problem.balance * bundle.ledgers[:, EXCESS]
    return examine(problem, bundle, members, problem.everyone())


def _first_members(targets: Targets) -> np.ndarray:
    return np.unique(targets.start.indices).astype(np.uint32)


def _solve_bundle(problem: Problem, targets: Targets) -> Solved:
    bundle, first = new_bundle(problem, targets), _first_members(targets)
    room = len(bundle.scores) + 1
    lists = _Lists(
        members=np.empty(room, np.uint32),
        eligible=np.arange(room, dtype=np.uint32),
        likeliest=np.empty(room, np.uint32),
        runs=np.empty(room, np.intp),
        leaders=np.empty(len(problem.shares) + 1, np.intp),
    )
    lists.members[: len(first)] = first
    size = _alternate(problem, bundle, lists, len(first))
    return _read_solution(problem, bundle, lists.members[:size])


@entry_kernel
def _alternate(problem: Problem, bundle: Bundle, lists: _Lists, size: int) -> int:
    """Check and descend in turn, from `size` members. Returns their final number.

    On short rows a round is so brief that threads would queue for the GIL, were this in Python.
    """
    finest, precision = _FINEST * problem.tol, math.inf
    balanced = largest(load(bundle.balanced, 0)) > 0
    eligible = lists.eligible[: len(problem.squares)]
    for rounds in range(MAX_ROUNDS + 1):
        # Until the end is in sight, every other check looks only at the likeliest candidates.
        few = 2 * len(eligible) <= len(problem.squares)
        complete = few or rounds % 2 == 0 or precision == finest or rounds == MAX_ROUNDS
        pool = eligible
        if not complete:
            threshold = threshold_for(bundle.scores, 2 * size, 1.0)
            pool = lists.likeliest[
                : collect(bundle.scores, threshold, lists.likeliest, as_index(0))
            ]
        violation = examine(problem, bundle, lists.members[:size], pool)
        solved = violation <= problem.tol and largest(load(bundle.mismatches, 0)) <= problem.tol
        if complete and (solved or rounds == MAX_ROUNDS):
            break
        if rounds == 0 and size == 0 and not balanced:
            eligible = lists.eligible[: _rule_out(bundle.scores, lists.eligible)]
        if precision == finest and (violation < 10 * problem.tol or rounds >= ROUNDS_THAT_DROP):
            finest /= 2
        if rounds >= ROUNDS_THAT_DROP:
            for member in lists.members[:size]:
                bundle.scores[member] = KEPT
        size, stiffness = _choose(bundle.scores, max(violation, problem.tol), lists.members), 0.0
        if balanced:
            size = add_missing_groups(
                bundle.scores, problem.groups, lists.members, size, lists.leaders
            )
            stiffness = stiffness_for(problem, lists.members[:size])
        precision = min(_LOOSE * violation, precision / 2)
        precision = precision if precision > 3 * finest else finest
        run = _RUN if size >= _FEWEST_ADDED and rounds < ROUNDS_THAT_DROP else 1
        optimise(problem, bundle, lists.members[:size], lists.runs, run, stiffness, precision)
    return size


@inner_kernel
def _rule_out(scores: np.ndarray, eligible: np.ndarray) -> int:
    """Bar the candidates without a positive slope at w = 0, and list the others.

    No value is negative, so weights only lower the residual, and with it every slope. This does
    not hold with the balance term.
    """
    for candidate in range(len(scores)):
        scores[candidate] = scores[candidate] if scores[candidate] > 0 else BARRED
    return collect(scores, 0.0, eligible, as_index(0))


@inner_kernel
def _choose(scores: np.ndarray, violation: float, members: np.ndarray) -> int:
    """List those with a weight in some lane, the worst violators and some that are close."""
    kept = count_scores(scores, np.float64(KEPT) / 2)
    violators = count_scores(scores, 0.0) - kept
    wanted = kept + min(3 * violators // 2, max(_FEWEST_ADDED, kept))
    threshold = threshold_for(scores, wanted, violation)
    # Thousands tie at 0 when l1 is a whole number, and none of them violates.
    if threshold < 0 and count_scores(scores, threshold) > 2 * wanted:
        threshold = 0.0
    return collect(scores, threshold, members, as_index(0))


def _read_solution(problem: Problem, bundle: Bundle, members: np.ndarray) -> Solved:
    """The results of the lanes that have a target, just after a check."""
    count, room = len(bundle.ids), LANES * len(members) + 1
    parts = np.empty(room, np.float32), np.empty(room, np.int32), np.zeros(count + 1, np.int32)
    objectives = problem.balance * np.square(bundle.ledgers[:, EXCESS]).sum(axis=1)
    _gather(problem, bundle, members, *parts, objectives)
    weights = sparse.csr_matrix(parts, (count, len(problem.squares)))
    violations = np.maximum(bundle.violations, bundle.mismatches, dtype=np.float64)
    return Solved(weights, objectives[:count], violations[:count])


@entry_kernel
def _gather(
    problem: Problem,
    bundle: Bundle,
    members: np.ndarray,
    values: np.ndarray,
    neighbors: np.ndarray,
    starts: np.ndarray,
    objectives: np.ndarray,
) -> None:
    """Write the lanes' weights as a CSR matrix; add the errors and penalties to `objectives`."""
    size = 0
    for lane in range(len(bundle.ids)):
        for member in members:
            weight = bundle.weights[member, lane]
            values[np.uintp(size)], neighbors[np.uintp(size)] = weight, member
            size += weight > 0
        starts[lane + 1] = size
        penalty = 0.0
        for weight in values[starts[lane] : size]:
            penalty += weight * (problem.l1 + problem.l2 / 2 * weight)
        objectives[lane] += penalty
    for feature in range(problem.feature_count):
        for lane in range(LANES):
            residual = np.float64(bundle.residuals[feature, lane])
            objectives[lane] += residual * residual / 2
