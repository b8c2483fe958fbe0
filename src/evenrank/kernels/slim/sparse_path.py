"""The exact solver that needs no Gram matrix.

Sixteen targets share each pass over the sparse rows, one to a vector lane. They also share one
working set. Their residuals r − Rᵀw form a table of features by lanes, from which any gradient is
one sparse product.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from evenrank.kernels.blocks import spans
from evenrank.kernels.slim.balance import (
    ledger_in,
    reprice,
    review,
    settling_factors,
    stiffness_for,
)
from evenrank.kernels.slim.lanes import (
    LANES,
    aligned_zeros,
    count_above,
    entry_kernel,
    inner_kernel,
    largest,
    load,
    magnitude,
    maximum,
    multiply_add,
    splat,
    store,
    unless_tagged,
)
from evenrank.kernels.slim.problem import BARRED, Problem, Solved, Targets, join
from evenrank.kernels.slim.products import add_row, dot_row, place_rows
from evenrank.kernels.slim.selection import (
    KEPT,
    MAX_ROUNDS,
    ROUNDS_THAT_DROP,
    add_missing_groups,
    collect,
    threshold_for,
)

_FEWEST_ADDED = 1024
_FINEST = 0.5
_NEGLIGIBLE = 0.2  # A violation under this part of the limit is not worth a step.
_MAX_SWEEPS = 400


class Bundle(NamedTuple):
    """Up to 16 targets. The last axis is the lane, except in `scores` and `ledgers`."""

    own: np.ndarray
    inverse_norms: np.ndarray  # 0 in a lane with no target
    balanced: np.ndarray  # 1 or 0
    residuals: np.ndarray
    weights: np.ndarray
    violations: np.ndarray
    pulls: np.ndarray  # The balance term's gradient, by group.
    scores: np.ndarray  # Each candidate's steepest relative slope in any lane.
    ledgers: np.ndarray


def solve_without_gram(problem: Problem, targets: Targets) -> Solved:
    """Solve the targets, 16 at a time."""
    bundles = (targets.take(slice(*span)) for span in spans(len(targets.ids), LANES))
    return join([_solve_bundle(problem, each) for each in bundles])


def new_bundle(problem: Problem, targets: Targets) -> Bundle:
    """The state of up to 16 targets at their first weights."""
    count, width, group_count = len(targets.ids), len(problem.scales), len(problem.shares) + 1
    bundle = Bundle(
        own=np.full(LANES, -1, np.int32),
        inverse_norms=aligned_zeros(LANES),
        balanced=aligned_zeros(LANES),
        residuals=aligned_zeros(problem.feature_count, LANES),
        weights=aligned_zeros(width, LANES),
        violations=aligned_zeros(LANES),
        pulls=aligned_zeros(group_count, LANES),
        scores=aligned_zeros(width),
        ledgers=np.zeros((LANES, 4, group_count)),
    )
    bundle.own[:count] = targets.own
    bundle.inverse_norms[:count] = targets.squares**-0.5
    bundle.balanced[:count] = targets.balanced
    lanes = np.repeat(np.arange(count), np.diff(targets.start.indptr))
    bundle.weights[targets.start.indices, lanes] = targets.start.data
    bundle.scores[len(problem.squares) :] = BARRED
    return bundle


def examine(
    problem: Problem,
    targets: Targets,
    bundle: Bundle,
    members: np.ndarray,
    pool: np.ndarray | None = None,
) -> float:
    """Check every candidate, from fresh residuals. Returns the largest relative violation."""
    bundle.residuals[:] = 0
    place_rows(targets.rows, targets.ids, 1.0, bundle.residuals)
    everyone = np.arange(len(problem.squares), dtype=np.uint32)
    _check(problem, bundle, members, everyone if pool is None else pool)
    return float(bundle.violations.max())


def read_solution(problem: Problem, bundle: Bundle, members: np.ndarray, count: int) -> Solved:
    """The results of the first `count` lanes, just after `examine`."""
    weights = bundle.weights[members]
    objectives = (
        np.square(bundle.residuals).sum(axis=0, dtype=np.float64) / 2
        + problem.l1 * weights.sum(axis=0, dtype=np.float64)
        + problem.l2 * np.square(weights).sum(axis=0, dtype=np.float64) / 2
        + problem.balance * np.square(bundle.ledgers[:, 1]).sum(axis=1)
    )
    by_target = np.ascontiguousarray(weights.T[:count])
    present = by_target > 0
    starts = np.concatenate([[0], np.cumsum(present.sum(axis=1))])
    parts = by_target[present], np.broadcast_to(members, present.shape)[present], starts
    matrix = sparse.csr_matrix(parts, shape=(count, len(problem.squares)))
    violations = bundle.violations[:count].astype(np.float64)
    return Solved(matrix, objectives[:count], violations, violations <= problem.tol)


def _solve_bundle(problem: Problem, targets: Targets) -> Solved:
    bundle = new_bundle(problem, targets)
    members = np.unique(targets.start.indices).astype(np.uint32)
    finest, precision, violation = _FINEST * problem.tol, math.inf, math.inf
    for rounds in range(MAX_ROUNDS + 1):
        may_end = precision == finest or rounds == MAX_ROUNDS
        pool = None
        if not may_end and rounds >= K[0] and rounds % K[2]:
            pool = _best(bundle.scores, int(K[1] * len(members)), 1.0)
        violation = examine(problem, targets, bundle, members, pool)
        K[5] += len(problem.squares if pool is None else pool) / len(problem.squares)
        K[6] += 1
        if pool is None and (violation <= problem.tol or rounds == MAX_ROUNDS):
            break
        if may_end and violation < 10 * problem.tol:
            finest /= 2
        if rounds >= ROUNDS_THAT_DROP:
            bundle.scores[members] = KEPT
        members = _choose(problem, bundle, violation)
        stiffness = stiffness_for(problem, members) if targets.balanced.any() else 0.0
        precision = max(finest, K[3] * violation)
        if precision < K[4] * finest:
            precision = finest
        _optimise(problem, bundle, members, stiffness, precision)
    return read_solution(problem, bundle, members, len(targets.ids))


K = [2, 2.0, 3, 0.2, 3.0, 0, 0]


def _best(scores: np.ndarray, wanted: int, highest: float) -> np.ndarray:
    chosen = np.empty(len(scores) + 1, np.uint32)
    return chosen[: collect(scores, threshold_for(scores, wanted, highest), chosen, 0)]


def _choose(problem: Problem, bundle: Bundle, violation: float) -> np.ndarray:
    """The members with a weight in some lane, the worst violators, and some that are close."""
    scores = bundle.scores
    kept = int(np.count_nonzero(scores == KEPT))
    violators = int(np.count_nonzero(scores > 0)) - kept
    wanted = kept + min(3 * violators // 2 + 1, max(_FEWEST_ADDED, kept))
    members = np.empty(len(scores) + 1, np.uint32)
    size = collect(scores, threshold_for(scores, wanted, violation), members, 0)
    if bundle.balanced.any():
        leaders = np.zeros(len(problem.shares) + 1, np.intp)
        size = add_missing_groups(scores, problem.groups, members, size, leaders)
    return members[:size]


@inner_kernel
def _slopes(problem: Problem, bundle: Bundle, candidate: Any, weights: Any) -> Any:
    """Minus a candidate's gradient in each lane, before scaling."""
    pull = load(bundle.pulls, problem.groups[candidate] * LANES)
    penalty = multiply_add(splat(problem.l2), weights, splat(problem.l1) + pull)
    slopes = dot_row(problem.rows, np.intp(candidate), bundle.residuals) - penalty
    return unless_tagged(slopes, load(bundle.own, 0), candidate)


@inner_kernel
def _violations(slopes: Any, weights: Any) -> Any:
    return magnitude(maximum(slopes, weights * splat(BARRED)))


@inner_kernel
def _sum_groups(problem: Problem, bundle: Bundle, members: np.ndarray) -> None:
    for lane in range(LANES):
        for group in range(len(bundle.pulls)):
            bundle.ledgers[lane, 0, group] = 0
    for member in members:
        for lane in range(LANES):
            bundle.ledgers[lane, 0, problem.groups[member]] += bundle.weights[member, lane]


@entry_kernel
def _check(problem: Problem, bundle: Bundle, members: np.ndarray, pool: np.ndarray) -> None:
    """Set the pulls, violations and scores. The residuals come in as the targets themselves."""
    zero, inverse_norms = splat(0.0), load(bundle.inverse_norms, 0)
    for member in members:
        weights = load(bundle.weights, member * LANES)
        if count_above(weights, zero):
            add_row(problem.rows, np.intp(member), zero - weights, bundle.residuals)
    if problem.balance > 0:
        _sum_groups(problem, bundle, members)
    for lane in range(LANES):
        bundle.violations[lane] = 0
        if bundle.balanced[lane]:
            ledger = ledger_in(bundle.ledgers[lane])
            _, mismatch = review(ledger, problem.shares, problem.balance)
            bundle.violations[lane] = mismatch * bundle.inverse_norms[lane]
            for group in range(len(bundle.pulls)):
                bundle.pulls[group, lane] = ledger.pull[group]
    worst = load(bundle.violations, 0)
    # A lane without a target must not make every candidate look close to entering.
    idle = maximum(splat(BARRED), splat(-1e-30) / inverse_norms)
    for candidate in pool:
        weights = load(bundle.weights, candidate * LANES)
        relative = splat(problem.scales[candidate]) * inverse_norms
        slopes = multiply_add(_slopes(problem, bundle, candidate, weights), relative, idle)
        worst = maximum(_violations(slopes, weights), worst)
        bundle.scores[candidate] = KEPT if count_above(weights, zero) else largest(slopes)
    store(bundle.violations, 0, worst)


@inner_kernel
def _sweep(
    problem: Problem, bundle: Bundle, members: np.ndarray, stiffness: float, limit: float
) -> float:
    """Step once on each member. Returns the largest relative violation met on the way."""
    zero, worst = splat(0.0), splat(0.0)
    stiff = splat(stiffness) * load(bundle.balanced, 0)
    for member in members:
        weights = load(bundle.weights, member * LANES)
        slopes = _slopes(problem, bundle, member, weights)
        relative = splat(problem.scales[member]) * load(bundle.inverse_norms, 0)
        violations = _violations(slopes, weights) * relative
        worst = maximum(violations, worst)
        if count_above(violations, splat(limit * _NEGLIGIBLE)) == 0:
            continue
        couplings = problem.couplings[problem.groups[member]]
        curvature = splat(problem.squares[member] + problem.l2)
        curvature = multiply_add(stiff, splat(couplings[problem.groups[member]]), curvature)
        steps = maximum(slopes / curvature, zero - weights)
        store(bundle.weights, member * LANES, weights + steps)
        add_row(problem.rows, np.intp(member), zero - steps, bundle.residuals)
        for group in range(len(problem.shares) if stiffness > 0 else 0):
            pull = load(bundle.pulls, group * LANES)
            pull = multiply_add(stiff * splat(couplings[group]), steps, pull)
            store(bundle.pulls, group * LANES, pull)
    return largest(worst)


@inner_kernel
def _shuffle(members: np.ndarray, state: Any) -> Any:
    """Fisher–Yates on a linear congruential generator, whose new state is returned."""
    for last in range(len(members) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(last + 1)) >> np.uint64(32)
        members[last], members[other] = members[other], members[last]
    return state


@entry_kernel
def _optimise(
    problem: Problem, bundle: Bundle, members: np.ndarray, stiffness: float, limit: float
) -> None:
    """Sweep until no member's violation is above `limit`.

    Every sweep takes a new order: rows that all overlap are the worst case for a fixed one.
    """
    state = np.uint64(len(members))
    for _ in range(_MAX_SWEEPS):
        state = _shuffle(members, state)
        violation = _sweep(problem, bundle, members, stiffness, limit)
        if stiffness > 0:
            violation = max(violation, _rebalance(problem, bundle, members, stiffness))
        if violation <= limit:
            break
    if stiffness > 0:
        _settle(problem, bundle, members)


@inner_kernel
def _rebalance(problem: Problem, bundle: Bundle, members: np.ndarray, stiffness: float) -> float:
    """Correct every lane's prices. Returns the largest change, as a relative slope."""
    _sum_groups(problem, bundle, members)
    worst = 0.0
    for lane in range(LANES):
        if bundle.balanced[lane]:
            ledger = ledger_in(bundle.ledgers[lane])
            change = reprice(ledger, problem.shares, problem.balance, stiffness)
            worst = max(worst, change * bundle.inverse_norms[lane])
            for group in range(len(problem.shares)):
                bundle.pulls[group, lane] += ledger.pull[group]
    return worst


@inner_kernel
def _settle(problem: Problem, bundle: Bundle, members: np.ndarray) -> None:
    for lane in range(LANES):
        if bundle.balanced[lane]:
            ledger = ledger_in(bundle.ledgers[lane])
            settling_factors(ledger, problem.shares, problem.balance)
            for member in members:
                bundle.weights[member, lane] *= ledger.sums[problem.groups[member]]
