"""The exact solver that needs no Gram matrix.

As on the Gram path, descent on a working set alternates with a check of the candidates. Here a
bundle of 16 targets shares the set.
"""

import math

import numpy as np
from scipy import sparse

from evenrank.kernels.slim.balance import EXCESS, PRICES, stiffness_for
from evenrank.kernels.slim.bundle import Bundle, examine, new_bundle, optimise
from evenrank.kernels.slim.lanes import LANES
from evenrank.kernels.slim.problem import Problem, Solved, Targets, join
from evenrank.kernels.slim.selection import (
    KEPT,
    MAX_ROUNDS,
    ROUNDS_THAT_DROP,
    add_missing_groups,
    collect,
    threshold_for,
)

_FEWEST_ADDED = 1024
_RUN = 8  # Adjacent members of a large set are visited together, which spares cache misses.
_LOOSE = 0.2  # While members are still missing, descent stops at this part of the violation.
_FINEST = 0.5  # At the end it stops at this part of the tolerance.


def solve_without_gram(problem: Problem, targets: Targets) -> Solved:
    """Solve the targets, 16 at a time."""
    return join([_solve_bundle(problem, each) for each in targets.bundles()])


def first_violation(problem: Problem, targets: Targets) -> float:
    """The largest relative violation of up to 16 targets' first weights, over all candidates."""
    bundle, members = new_bundle(problem, targets), _first_members(targets)
    examine(problem, targets, bundle, members, members)
    bundle.ledgers[:, PRICES] = 2 * problem.balance * bundle.ledgers[:, EXCESS]
    return examine(problem, targets, bundle, members, problem.everyone())


def _first_members(targets: Targets) -> np.ndarray:
    return np.unique(targets.start.indices).astype(np.uint32)


def _solve_bundle(problem: Problem, targets: Targets) -> Solved:
    bundle, members = new_bundle(problem, targets), _first_members(targets)
    finest, precision = _FINEST * problem.tol, math.inf
    everyone = problem.everyone()
    for rounds in range(MAX_ROUNDS + 1):
        # Until the end is in sight, every other check looks only at the likeliest candidates.
        complete = rounds % 2 == 0 or precision == finest or rounds == MAX_ROUNDS
        pool = everyone if complete else _best(bundle.scores, 2 * len(members), 1.0)
        violation = examine(problem, targets, bundle, members, pool)
        solved = max(violation, float(bundle.mismatches.max())) <= problem.tol
        if complete and (solved or rounds == MAX_ROUNDS):
            break
        if precision == finest and (violation < 10 * problem.tol or rounds >= ROUNDS_THAT_DROP):
            finest /= 2
        if rounds >= ROUNDS_THAT_DROP:
            bundle.scores[members] = KEPT
        members = _choose(problem, bundle, max(violation, problem.tol))
        stiffness = stiffness_for(problem, members) if targets.balanced.any() else 0.0
        precision = min(_LOOSE * violation, precision / 2)
        precision = precision if precision > 3 * finest else finest
        run = _RUN if len(members) >= _FEWEST_ADDED and rounds < ROUNDS_THAT_DROP else 1
        optimise(problem, bundle, members, run, stiffness, precision)
    return _read_solution(problem, bundle, members, len(targets.ids))


def _best(scores: np.ndarray, wanted: int, highest: float) -> np.ndarray:
    chosen = np.empty(len(scores) + 1, np.uint32)
    return chosen[: collect(scores, threshold_for(scores, wanted, highest), chosen, 0)]


def _choose(problem: Problem, bundle: Bundle, violation: float) -> np.ndarray:
    """The members with a weight in some lane, the worst violators, and some that are close."""
    scores = bundle.scores
    kept = int(np.count_nonzero(scores == KEPT))
    violators = int(np.count_nonzero(scores > 0)) - kept
    members = _best(scores, kept + min(3 * violators // 2, max(_FEWEST_ADDED, kept)), violation)
    if not bundle.balanced.any():
        return members
    leaders = np.zeros(len(problem.shares) + 1, np.intp)
    room = np.concatenate([members, np.zeros(len(leaders), np.uint32)])
    return room[: add_missing_groups(scores, problem.groups, room, len(members), leaders)]


def _read_solution(problem: Problem, bundle: Bundle, members: np.ndarray, count: int) -> Solved:
    """The results of the first `count` lanes, just after a check."""
    by_lane = bundle.weights.take(members, axis=0).T[:count].ravel()
    places = np.flatnonzero(by_lane > 0)
    (lanes, slots), values = np.divmod(places, max(len(members), 1)), by_lane[places]
    starts = np.searchsorted(lanes, np.arange(count + 1))
    weights = sparse.csr_matrix((values, members[slots], starts), (count, len(problem.squares)))
    penalties = np.bincount(lanes, values * (problem.l1 + problem.l2 / 2 * values), LANES)
    errors = np.einsum("fl,fl->l", bundle.residuals, bundle.residuals, dtype=np.float64)
    imbalances = np.square(bundle.ledgers[:, EXCESS]).sum(axis=1)
    objectives = errors / 2 + penalties + problem.balance * imbalances
    violations = np.maximum(bundle.violations, bundle.mismatches, dtype=np.float64)
    return Solved(weights, objectives[:count], violations[:count])
