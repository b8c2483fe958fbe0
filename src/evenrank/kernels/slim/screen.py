"""Safe screening: one pass over the candidates finds all that 32 predicted rows may need.

Each predicted row has one SIMD *lane*. The residuals r − Rᵀw are rounded up to 16-bit integers, in
a table of features by lanes. R has no negative value, so a candidate's product with the table is
an upper bound on its slope in every lane. A candidate whose bound is above a lane's threshold is a
*suspect* of that lane, and joins its working set.

A pass skips the candidates that cannot have become suspects. By Cauchy–Schwarz, minus a gradient
rises by at most ‖R_k‖ times the norm of the residual's rise. The *drift* is the running sum of
those norms, each the largest of any lane. A candidate's *ceiling* is its last bound less the drift
at that time, so it is skipped for as long as ceiling + drift ≤ 0.
"""

import math
from typing import NamedTuple

import numpy as np

from evenrank.kernels.slim.lanes import (
    LANES,
    Vector,
    add_shorts,
    aligned_zeros,
    as_index,
    first_half,
    inner_kernel,
    lanes_above,
    lanes_with_bit,
    largest,
    load,
    load_shorts,
    lowest_bit,
    magnitude,
    maximum,
    multiply_add,
    round_up,
    second_half,
    splat,
    store,
    where_positive,
)
from evenrank.kernels.slim.problem import BARRED, Problem, Rows
from evenrank.kernels.slim.products import dot_vector
from evenrank.kernels.slim.selection import KEPT, collect

BUNDLE = 2 * LANES  # As many int16 as fill a cache line.

_SHORT_BITS = 15
_CHUNK_BITS = 5
_CHUNK = 2**_CHUNK_BITS  # The entries of a row of ones that are summed before widening.
_TINIEST_RESIDUAL = 1e-20
_SAMPLE_STRIDE = 16
_BISECTIONS = 10
_WORD = 64  # Bits.
_DRIFT_MARGIN = 1 + 1e-6  # For the rounding of the ceilings.


class Screen(NamedTuple):
    """The screen's state for one bundle of 32 lanes.

    Attributes:
        table: int16 [features, 32]. The residuals, rounded up.
        factors: [32]. About 1 / ‖r‖. Slopes are multiplied by it, to make lanes comparable.
        steps: [32]. The slope that a 1 in the table stands for. Like `factors`, these are
            powers of two, so that a tie with l1 stays a tie.
        penalties: [groups + 1, 32]. l1 plus the balance term's gradient, or KEPT in a closed lane.
        wanted: [32]. About how many suspects each lane can use.
        thresholds: [32]. The bound above which a candidate is a suspect.
        sample: [candidates / 16, 32]. The bounds from which the thresholds are set.
        inverse_norms: [candidates]. 1 / ‖R_k‖.
        ceilings: [candidates]. KEPT forces a visit, and BARRED rules out all further ones.
        kept_by: [candidates]. A bit for each lane that has it as a member, suspect or not.
        pool: The candidates that the last pass listed.
        masks: For each entry of `pool`, a bit for each lane that lists it.
        shortest: The least ‖R_k‖, which converts a fall in a penalty to drift.
    """

    table: np.ndarray
    factors: np.ndarray
    steps: np.ndarray
    penalties: np.ndarray
    wanted: np.ndarray
    thresholds: np.ndarray
    sample: np.ndarray
    inverse_norms: np.ndarray
    ceilings: np.ndarray
    kept_by: np.ndarray
    pool: np.ndarray
    masks: np.ndarray
    shortest: float


def new_screen(problem: Problem) -> Screen:
    """Allocate a screen, which one bundle after another reuses."""
    count = len(problem.scales)
    return Screen(
        table=aligned_zeros(round_up(problem.feature_count, LANES), BUNDLE, dtype=np.int16),
        factors=np.ones(BUNDLE, np.float32),
        steps=np.zeros(BUNDLE, np.float32),
        penalties=aligned_zeros(len(problem.shares) + 1, BUNDLE),
        wanted=np.zeros(BUNDLE, np.float32),
        thresholds=np.zeros(BUNDLE, np.float32),
        sample=np.empty((count // _SAMPLE_STRIDE, BUNDLE), np.float32),
        inverse_norms=1 / np.sqrt(problem.squares.astype(np.float32)),
        ceilings=np.empty(count, np.float32),
        kept_by=np.zeros(count, np.uint32),
        pool=np.empty(count + 1, np.uint32),
        masks=np.empty(count + _WORD, np.uint32),
        shortest=math.sqrt(problem.squares.min()),
    )


@inner_kernel
def _power_above(value: float) -> float:
    """The least power of two that is above a positive `value`."""
    return math.ldexp(1.0, math.frexp(value)[1])


@inner_kernel
def reset(problem: Problem, screen: Screen, squares: np.ndarray) -> None:
    """Start a bundle whose rows have these ‖r‖². The next pass will visit every candidate."""
    for candidate in range(len(screen.ceilings)):
        screen.ceilings[candidate] = KEPT if candidate < len(problem.squares) else BARRED
    for lane in range(BUNDLE):
        close_lane(screen, lane)
    for lane in range(len(squares)):
        screen.factors[lane] = 1 / _power_above(math.sqrt(squares[lane]))


@inner_kernel
def close_lane(screen: Screen, lane: int) -> None:
    """Give a lane no more suspects, until its penalties are set again."""
    for group in range(len(screen.penalties)):
        screen.penalties[group, lane] = KEPT


@inner_kernel
def tabulate(problem: Problem, screen: Screen, residuals: np.ndarray, lanes: np.ndarray) -> None:
    """Round up the `residuals` [lanes, features] of these `lanes` into the table.

    A single lane needs no table, since it is screened on its float residual.
    """
    if len(lanes) == 1:
        screen.steps[lanes[0]] = screen.factors[lanes[0]]
        return
    levels = 2**_SHORT_BITS if len(problem.rows.values) else 2 ** (_SHORT_BITS - _CHUNK_BITS)
    for lane in lanes:
        peak = splat(_TINIEST_RESIDUAL)
        for start in range(0, len(screen.table), LANES):
            peak = maximum(magnitude(load(residuals[lane], start)), peak)
        screen.steps[lane] = _power_above(largest(peak) / (levels - 1))
    for start in range(0, len(screen.table), LANES):
        for place in range(len(lanes)):
            lane = np.uintp(lanes[place])
            scale = np.float32(1) / screen.steps[lane]
            for each in range(LANES):
                feature = np.uintp(start + each)
                screen.table[feature, lane] = np.int32(np.ceil(residuals[lane, feature] * scale))
    for lane in lanes:
        screen.steps[lane] *= screen.factors[lane]


@inner_kernel
def _cell(rows: Rows, entry: int, table: np.ndarray) -> Vector:
    """The table's 32 integers for the feature of one entry of R."""
    return load_shorts(table, rows.features[np.uintp(entry)] * BUNDLE)


@inner_kernel
def _dot_table(rows: Rows, row: int, table: np.ndarray) -> tuple[Vector, Vector]:
    """The products of R[row] with the table, as two vectors: lanes 0 to 15, and 16 to 31."""
    entry, stop = as_index(rows.starts[np.uintp(row)]), as_index(rows.starts[np.uintp(row + 1)])
    first = second = splat(0.0)
    if len(rows.values):
        for each in range(entry, stop):
            value, cell = splat(rows.values[np.uintp(each)]), _cell(rows, each, table)
            first = multiply_add(value, first_half(cell), first)
            second = multiply_add(value, second_half(cell), second)
        return first, second
    while entry < stop:
        end, total = min(entry + _CHUNK, stop), _cell(rows, entry, table)
        entry += 1
        while entry + 4 <= end:
            for each in range(4):
                total = add_shorts(total, _cell(rows, entry + each, table))
            entry += 4
        while entry < end:
            total = add_shorts(total, _cell(rows, entry, table))
            entry += 1
        first, second = first + first_half(total), second + second_half(total)
    return first, second


@inner_kernel
def _bounds(
    problem: Problem, screen: Screen, candidate: int, single_residual: np.ndarray
) -> tuple[Vector, Vector]:
    """Upper bounds on minus a candidate's gradient over ‖R_k‖, in all lanes, as two vectors."""
    if len(single_residual):
        first = second = splat(dot_vector(problem.rows, candidate, single_residual))
    else:
        first, second = _dot_table(problem.rows, candidate, screen.table)
    penalties = problem.groups[np.uintp(candidate)] * BUNDLE
    first = first * load(screen.steps, 0) - load(screen.penalties, penalties)
    second = second * load(screen.steps, LANES) - load(screen.penalties, penalties + LANES)
    inverse_norm = splat(screen.inverse_norms[np.uintp(candidate)])
    return first * inverse_norm, second * inverse_norm


@inner_kernel
def set_thresholds(problem: Problem, screen: Screen, single_residual: np.ndarray) -> bool:
    """Set each lane's threshold to admit about `wanted` suspects, by bisection on a sample.

    A lane that can take all its suspects gets 0. Returns whether any threshold is higher.
    """
    size, zero, is_oversubscribed = 0, splat(0.0), False
    for candidate in range(_SAMPLE_STRIDE // 2, len(problem.squares), _SAMPLE_STRIDE):
        if screen.ceilings[candidate] > BARRED:
            first, second = _bounds(problem, screen, candidate, single_residual)
            store(screen.sample, size * BUNDLE, first)
            store(screen.sample, size * BUNDLE + LANES, second)
            size += lanes_above(maximum(first, second), zero) != 0
    for half in range(0, BUNDLE, LANES):
        wanted, low, high = load(screen.wanted, half) / splat(_SAMPLE_STRIDE), zero, zero
        for place in range(size):
            high = maximum(load(screen.sample, place * BUNDLE + half), high)
        for _ in range(_BISECTIONS):
            middle, surplus = (low + high) * splat(0.5), zero - wanted
            for place in range(size):
                above = load(screen.sample, place * BUNDLE + half) - middle
                surplus = surplus + where_positive(above, splat(1.0), zero)
            low, high = where_positive(surplus, middle, low), where_positive(surplus, high, middle)
        store(screen.thresholds, half, low)
        is_oversubscribed |= lanes_above(low, zero) != 0
    return is_oversubscribed


@inner_kernel
def find_suspects(
    problem: Problem,
    screen: Screen,
    single_residual: np.ndarray,
    drift: float,
    slopes_only_fall: bool,
) -> int:
    """Fill `pool` and `masks` with every lane's suspects and members. Returns the pool's size.

    `single_residual` is empty unless only one row is unsolved. It is then that row's residual,
    which fits a faster cache than the table. With `slopes_only_fall`, no slope will ever be higher
    than it is in this pass, so a candidate with no positive bound is dropped for good.
    """
    size, pool = 0, screen.pool
    unsafe = collect(screen.ceilings, -drift * _DRIFT_MARGIN, pool, as_index(0))
    for candidate in pool[:unsafe]:
        first, second = _bounds(problem, screen, as_index(candidate), single_residual)
        steepest = largest(maximum(first, second))
        ceiling = steepest - np.float32(drift)
        screen.ceilings[candidate] = BARRED if slopes_only_fall & (steepest <= 0) else ceiling
        mask = lanes_above(first, load(screen.thresholds, 0)) | screen.kept_by[candidate]
        mask |= lanes_above(second, load(screen.thresholds, LANES)) << LANES
        pool[np.uintp(size)], screen.masks[np.uintp(size)] = candidate, mask
        size += mask != 0
    for padding in range(size, size + _WORD):
        screen.masks[padding] = 0
    return size


@inner_kernel
def list_lane(screen: Screen, pooled: int, lane: int, self_index: int, members: np.ndarray) -> int:
    """Copy a lane's candidates from `pool[:pooled]` to `members`, and return their number.

    The predicted row itself, candidate `self_index`, is left out.
    """
    size = 0
    for start in range(0, pooled, _WORD):
        bits = np.uint64(0)
        for part in range(0, _WORD, LANES):
            bits |= lanes_with_bit(load(screen.masks, start + part), lane) << np.uint64(part)
        while bits:
            candidate = members[np.uintp(size)] = screen.pool[np.uint64(start) + lowest_bit(bits)]
            size += candidate != self_index
            bits &= bits - np.uint64(1)
    return size
