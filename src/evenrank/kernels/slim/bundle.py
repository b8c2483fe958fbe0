"""Sixteen targets that share each pass over the sparse rows, one to a vector lane.

Their residuals r − Rᵀw form a table of features by lanes, from which a candidate's gradient for
all of them is one sparse product.
"""

from typing import Any, NamedTuple

import numpy as np

from evenrank.kernels.slim.balance import ledger_in, reprice, review, settling_factors
from evenrank.kernels.slim.lanes import (
    LANES,
    aligned_zeros,
    as_index,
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
from evenrank.kernels.slim.problem import BARRED, FINEST_TOL, Problem, Rows, Targets, yardstick
from evenrank.kernels.slim.products import add_row, dot_row, place_rows
from evenrank.kernels.slim.selection import KEPT

_NEGLIGIBLE = 0.2  # A violation under this part of the limit is not worth a step.
_PATIENCE = 2.0  # Prices wait until the violation is within this many times their last change.
_MAX_SWEEPS = 400


class Bundle(NamedTuple):
    """Up to 16 targets. The last axis is the lane, except in `scores` and `ledgers`."""

    rows: Rows
    ids: np.ndarray  # The target in lane i is rows[ids[i]].
    own: np.ndarray
    squares: np.ndarray  # 0 in a lane with no target
    inverse_yardsticks: np.ndarray  # likewise
    balanced: np.ndarray  # 1 or 0
    residuals: np.ndarray
    weights: np.ndarray  # With a last row that stays 0.
    violations: np.ndarray  # Relative to the yardsticks, like the scores.
    mismatches: np.ndarray  # Of the prices; relative too.
    pulls: np.ndarray  # The balance term's gradient, by group.
    sums: np.ndarray  # Scratch.
    scores: np.ndarray  # Each candidate's steepest relative slope in any lane.
    ledgers: np.ndarray


def new_bundle(problem: Problem, targets: Targets) -> Bundle:
    """The state of up to 16 targets at their first weights."""
    count, width, group_count = len(targets.ids), len(problem.scales), len(problem.shares) + 1
    bundle = Bundle(
        rows=targets.rows,
        ids=targets.ids,
        own=np.full(LANES, -1, np.int32),
        squares=np.zeros(LANES),
        inverse_yardsticks=aligned_zeros(LANES),
        balanced=aligned_zeros(LANES),
        residuals=aligned_zeros(problem.feature_count, LANES),
        weights=aligned_zeros(width + 1, LANES),
        violations=aligned_zeros(LANES),
        mismatches=aligned_zeros(LANES),
        pulls=aligned_zeros(group_count, LANES),
        sums=np.zeros((group_count, LANES)),
        scores=aligned_zeros(width),
        ledgers=np.zeros((LANES, 4, group_count)),
    )
    bundle.own[:count] = targets.own
    bundle.squares[:count] = targets.squares
    bundle.balanced[:count] = targets.balanced
    lanes = np.repeat(np.arange(count), np.diff(targets.start.indptr))
    bundle.weights[targets.start.indices, lanes] = targets.start.data
    bundle.scores[len(problem.squares) :] = BARRED
    return bundle


@inner_kernel
def _slopes(problem: Problem, bundle: Bundle, candidate: Any, weights: Any) -> Any:
    """Minus a candidate's gradient in each lane, before scaling."""
    pull = load(bundle.pulls, problem.groups[candidate] * LANES)
    penalty = multiply_add(splat(problem.l2), weights, splat(problem.l1) + pull)
    slopes = dot_row(problem.rows, as_index(candidate), bundle.residuals) - penalty
    return unless_tagged(slopes, load(bundle.own, 0), candidate)


@inner_kernel
def _violations(slopes: Any, weights: Any) -> Any:
    return magnitude(maximum(slopes, weights * splat(BARRED)))


@inner_kernel
def _sum_groups(problem: Problem, bundle: Bundle, members: np.ndarray) -> None:
    """Put each group's weight in the ledgers, by way of `sums`, where lanes are adjacent."""
    for member in members:
        group = problem.groups[member]
        for lane in range(LANES):
            bundle.sums[group, lane] += bundle.weights[member, lane]
    for group in range(len(bundle.sums)):
        for lane in range(LANES):
            ledger_in(bundle.ledgers[lane]).sums[group] = bundle.sums[group, lane]
            bundle.sums[group, lane] = 0


@inner_kernel
def _renew(problem: Problem, bundle: Bundle, members: np.ndarray) -> None:
    """Compute residuals, yardsticks, pulls and mismatches, and mark the members with a weight."""
    zero = doubled = splat(0.0)
    for feature in range(problem.feature_count):
        store(bundle.residuals, feature * LANES, zero)
    place_rows(bundle.rows, bundle.ids, 1.0, bundle.residuals)
    for member in members:
        weights = load(bundle.weights, member * LANES)
        if count_above(weights, zero):
            bundle.scores[member] = KEPT
            add_row(problem.rows, as_index(member), zero - weights, bundle.residuals)
            rates = multiply_add(splat(problem.l2), weights, splat(2 * problem.l1))
            doubled = multiply_add(rates, weights, doubled)
    for feature in range(problem.feature_count):
        residuals = load(bundle.residuals, feature * LANES)
        doubled = multiply_add(residuals, residuals, doubled)
    store(bundle.inverse_yardsticks, 0, doubled)  # Twice the objectives, to be read by lane.
    if problem.balance > 0:
        _sum_groups(problem, bundle, members)
    for lane in range(LANES):
        unit = yardstick(bundle.squares[lane], bundle.inverse_yardsticks[lane] / 2, problem.tol)
        bundle.inverse_yardsticks[lane] = 1 / unit if unit > 0 else 0
        if bundle.balanced[lane]:
            ledger = ledger_in(bundle.ledgers[lane])
            bundle.mismatches[lane] = review(ledger, problem.shares, problem.balance)[1] / unit
            for group in range(len(bundle.pulls)):
                bundle.pulls[group, lane] = ledger.pull[group]


@entry_kernel
def examine(problem: Problem, bundle: Bundle, members: np.ndarray, pool: np.ndarray) -> float:
    """Check the candidates in `pool`, from fresh residuals. Returns the largest violation."""
    _renew(problem, bundle, members)
    zero = worst = splat(0.0)
    inverse_yardsticks = load(bundle.inverse_yardsticks, 0)
    # BARRED in a lane without a target, lest every candidate look close to entering; else about 0.
    idle = maximum(splat(BARRED), splat(-1e-30) / inverse_yardsticks)
    for candidate in pool:
        # Most have no weight, and reading their own zeros would crowd the cache.
        row = as_index(candidate) if bundle.scores[candidate] == KEPT else len(bundle.scores)
        weights = load(bundle.weights, row * LANES)
        relative = splat(problem.scales[candidate]) * inverse_yardsticks
        slopes = multiply_add(_slopes(problem, bundle, candidate, weights), relative, idle)
        worst = maximum(_violations(slopes, weights), worst)
        bundle.scores[candidate] = KEPT if count_above(weights, zero) else largest(slopes)
    store(bundle.violations, 0, worst)
    return np.float64(largest(worst))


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
        relative = splat(problem.scales[member]) * load(bundle.inverse_yardsticks, 0)
        violations = _violations(slopes, weights) * relative
        worst = maximum(violations, worst)
        if count_above(violations, splat(limit * _NEGLIGIBLE)) == 0:
            continue
        couplings = problem.couplings[problem.groups[member]]
        curvature = splat(problem.squares[member] + problem.l2)
        curvature = multiply_add(stiff, splat(couplings[problem.groups[member]]), curvature)
        steps = maximum(slopes / curvature, zero - weights)
        store(bundle.weights, member * LANES, weights + steps)
        add_row(problem.rows, as_index(member), zero - steps, bundle.residuals)
        for group in range(len(problem.shares) if stiffness > 0 else 0):
            pull = load(bundle.pulls, group * LANES)
            pull = multiply_add(stiff * splat(couplings[group]), steps, pull)
            store(bundle.pulls, group * LANES, pull)
    return largest(worst)


@inner_kernel
def _shuffle(runs: np.ndarray, state: Any) -> Any:
    """Fisher–Yates on a linear congruential generator, whose new state is returned."""
    for last in range(len(runs) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(last + 1)) >> np.uint64(32)
        runs[last], runs[other] = runs[other], runs[last]
    return state


@inner_kernel
def optimise(
    problem: Problem,
    bundle: Bundle,
    members: np.ndarray,
    runs: np.ndarray,
    run: int,
    stiffness: float,
    limit: float,
) -> None:
    """Sweep over the members, in runs of `run`, until none has a violation above `limit`.

    Every sweep takes a new order: rows that all overlap are the worst case for a fixed one.
    `runs` is scratch.
    """
    runs = runs[: (len(members) + run - 1) // run]
    for position in range(len(runs)):
        runs[position] = position * run
    state, change = np.uint64(len(members)), np.inf
    for _ in range(_MAX_SWEEPS):
        state, violation = _shuffle(runs, state), 0.0
        for start in runs:
            part = members[start : start + run]
            violation = max(violation, _sweep(problem, bundle, part, stiffness, limit))
        # Prices that change faster than descent can follow may oscillate for ever.
        if stiffness > 0 and violation <= max(limit, _PATIENCE * change, FINEST_TOL):
            change = _rebalance(problem, bundle, members, stiffness)
            violation = max(violation, change)
        if violation <= limit:
            if stiffness > 0:
                _settle(problem, bundle, members)
            break


@inner_kernel
def _rebalance(problem: Problem, bundle: Bundle, members: np.ndarray, stiffness: float) -> float:
    """Correct every lane's prices. Returns the largest change, as a relative slope."""
    _sum_groups(problem, bundle, members)
    worst = 0.0
    for lane in range(LANES):
        if bundle.balanced[lane]:
            ledger = ledger_in(bundle.ledgers[lane])
            change = reprice(ledger, problem.shares, problem.balance, stiffness)
            worst = max(worst, change * bundle.inverse_yardsticks[lane])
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
