"""Totals from each group's sums in one list: for gaps within lists, and the top k by score.

Sums for every two groups would grow with the square of their number. So only the first
MOST_PAIRED groups are paired. With more than that, each is also held against the rest of its list.
"""

import numpy as np

from evenrank.kernels.formulas import stratum_terms
from evenrank.kernels.live.offsets import StreamRows
from evenrank.kernels.live.totals import (
    AGAINST_REST,
    EXPOSURE,
    HITS,
    MOST_PAIRED,
    PAIRS,
    PLAIN,
    ROWS,
    SLOTS,
    SPREAD,
    SQUARES,
    TERMS,
    UNSENT,
    WEIGHT,
    ControllerParams,
    TotalsView,
    cell,
    inner,
    leaf,
)


@inner
def count_for_ratios(
    totals: TotalsView,
    params: ControllerParams,
    n_groups: int,
    rows: StreamRows,
    list_index: int,
    scope: int,
    plain: np.ndarray,
    chosen: np.ndarray,
    discounts: np.ndarray,
) -> None:
    """Count the list's rows in `scope`. `plain` is the top k by score, in the form of `chosen`."""
    sums = np.zeros((ROWS + 1, n_groups))
    if len(rows.eligible):
        for group in range(min(n_groups, len(rows.eligible))):
            sums[ROWS, group] = rows.eligible[group]
    else:
        for row in range(rows.starts[list_index], rows.starts[list_index + 1]):
            if _is_counted(rows, scope, row):
                sums[ROWS, rows.groups[row]] += 1
        _count_plain(totals, rows, scope, plain, discounts, sums)
    for place, row in enumerate(chosen):
        if _is_counted(rows, scope, row):
            sums[SLOTS, rows.groups[row]] += 1
            sums[EXPOSURE, rows.groups[row]] += discounts[place]
    _count_pairs(totals, params, scope, sums)
    if n_groups > MOST_PAIRED:
        _count_against_rest(totals, params, scope, sums)


@leaf
def _is_counted(rows: StreamRows, scope: int, row: int) -> bool:
    return rows.groups[row] >= 0 and (not scope or rows.segments[row] + 1 == scope)


@leaf
def _has_ratio(params: ControllerParams, kind: int) -> bool:
    return (params.exposure if kind == EXPOSURE else params.impact) > 0


@leaf
def _count_plain(
    totals: TotalsView,
    rows: StreamRows,
    scope: int,
    plain: np.ndarray,
    discounts: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Count the rows `plain`, and the candidates, which are in `sums` [kind, group]."""
    cells, weight = totals.cells, totals.weight
    for place, row in enumerate(plain):
        if _is_counted(rows, scope, row):
            group = rows.groups[row]
            cells[UNSENT, cell(totals, PLAIN, scope, SLOTS, group)] += weight
            cells[UNSENT, cell(totals, PLAIN, scope, EXPOSURE, group)] += weight * discounts[place]
    for group in range(sums.shape[1]):
        cells[UNSENT, cell(totals, PLAIN, scope, ROWS, group)] += weight * sums[ROWS, group]


@leaf
def _count_pairs(
    totals: TotalsView, params: ControllerParams, scope: int, sums: np.ndarray
) -> None:
    paired = min(sums.shape[1], MOST_PAIRED)
    step = totals.layout[PAIRS + 1, 0] - totals.layout[PAIRS, 0]
    for group in range(paired):
        for other in range(paired if sums[ROWS, group] else 0):
            if other != group and sums[ROWS, other]:
                first = cell(totals, PAIRS, scope, group, other)
                _add_terms(totals, params, first, step, _of(sums, group), _of(sums, other))


@leaf
def _count_against_rest(
    totals: TotalsView, params: ControllerParams, scope: int, sums: np.ndarray
) -> None:
    slots, exposure, size, step = 0.0, 0.0, 0.0, totals.layout[AGAINST_REST, 2]
    for group in range(sums.shape[1]):
        slots += sums[SLOTS, group]
        exposure += sums[EXPOSURE, group]
        size += sums[ROWS, group]
    for group in range(sums.shape[1]):
        if 0 < sums[ROWS, group] < size:
            side = _of(sums, group)
            rest = slots - side[SLOTS], exposure - side[EXPOSURE], size - side[ROWS]
            first = cell(totals, AGAINST_REST, scope, 0, group)
            _add_terms(totals, params, first, step, side, rest)
            _add_terms(totals, params, first + TERMS * step, step, rest, side)


@leaf
def _of(sums: np.ndarray, group: int) -> tuple[float, float, float]:
    return sums[SLOTS, group], sums[EXPOSURE, group], sums[ROWS, group]


@leaf
def _add_terms(
    totals: TotalsView,
    params: ControllerParams,
    first: int,
    step: int,
    side: tuple[float, float, float],
    other: tuple[float, float, float],
) -> None:
    """Add one side's terms, whose cells are `step` apart. A side is (slots, exposure, rows)."""
    cells, weight, squares = totals.cells, 0.0, 0.0
    for kind in range(EXPOSURE + 1):
        if _has_ratio(params, kind):
            hits, spread, weight, squares = stratum_terms(
                side[kind], side[ROWS], other[kind], other[ROWS]
            )
            cells[UNSENT, first + (HITS + kind) * step] += totals.weight * hits
            # Rounding can take the rest's exposure just past its rows.
            cells[UNSENT, first + (SPREAD + kind) * step] += totals.weight * max(spread, 0.0)
    cells[UNSENT, first + WEIGHT * step] += totals.weight * weight
    cells[UNSENT, first + SQUARES * step] += totals.weight * squares
