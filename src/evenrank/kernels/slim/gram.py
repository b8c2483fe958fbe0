"""The Gram matrix G = RRᵀ of the candidates, stored mostly as single bytes.

Reading its rows is the Gram path's largest cost. The rows of R are sorted by falling sum, so
products of counts exceed 255 only near the top left corner, and only that corner needs floats.
"""

from typing import NamedTuple

import numpy as np

from evenrank.kernels.slim.lanes import (
    LANES,
    LINE,
    aligned_zeros,
    entry_kernel,
    inner_kernel,
    load,
    load_lane,
    multiply_add,
    round_up,
    splat,
    store,
)
from evenrank.kernels.slim.problem import Problem, Rows
from evenrank.kernels.slim.products import multiply, place_rows
from evenrank.runtime.blocks import run_blocks, spans

ROWS_A_PASS = 8
_BYTE = 255


class Gram(NamedTuple):
    """G in two parts: G[j, k] is in `corner` if k < splits[j], and in `counts` otherwise.

    The diagonal is stored as 0. `Problem.squares` has its true values.

    Attributes:
        corner: float32 [c, c], for the c heaviest candidates.
        counts: uint8 [padded, padded], or empty if the corner is the whole matrix.
        splits: intp [padded]. Multiples of 64.
    """

    corner: np.ndarray  # float32
    counts: np.ndarray  # uint8; empty if the corner is the whole matrix
    splits: np.ndarray


def _corner_size(problem: Problem) -> int:
    """The number of leading rows whose products with each other may not fit a byte."""
    starts, _, values = problem.rows
    if len(values) == 0:
        bounds = np.diff(starts)
    elif np.array_equal(values, np.round(values)):
        bounds = np.add.reduceat(values, starts[:-1].astype(np.intp)) * values.max()
    else:
        return len(problem.scales)
    return round_up(int(np.flatnonzero(bounds > _BYTE).max(initial=-1)) + 1, LINE)


def gram_bytes(problem: Problem) -> int:
    """The bytes that `build_gram` will allocate."""
    corner, width = _corner_size(problem), len(problem.scales)
    return 4 * corner**2 + (width**2 if corner < width else 0)


def build_gram(problem: Problem, n_jobs: int | None, progress: str | None = None) -> Gram:
    """Compute the Gram matrix of all candidates, on `n_jobs` threads. `progress` labels a bar."""
    gram = _empty_gram(_corner_size(problem), len(problem.scales))
    candidates = problem.all_candidates()
    # Strips are whole cache lines wide, so that two threads never write to the same line.
    strips = spans(len(candidates), 2 * LINE)
    for _ in run_blocks(
        _fill_strip, (problem, candidates, gram), strips, n_jobs=n_jobs, progress=progress
    ):
        pass
    if len(gram.counts):
        for first, stop in spans(len(gram.corner), LINE):
            wide = gram.corner[first:stop] > _BYTE
            ends = wide.shape[1] - wide[:, ::-1].argmax(axis=1)
            gram.splits[first:stop] = round_up(ends, LINE) * wide.any(axis=1)
    return gram


def gram_of(problem: Problem, chosen: np.ndarray) -> Gram:
    """Compute the Gram matrix of the few candidates `chosen`, all in float32."""
    width = round_up(len(chosen), LINE)
    gram = _empty_gram(width, width)
    _fill_strip((problem, chosen, gram), (0, len(chosen)))
    return gram


def _empty_gram(corner: int, width: int) -> Gram:
    side = width if corner < width else 0
    return Gram(
        aligned_zeros(corner, corner),
        aligned_zeros(side, side, dtype=np.uint8),
        np.full(width, width - side, np.intp),
    )


def _fill_strip(shared: tuple[Problem, np.ndarray, Gram], strip: tuple[int, int]) -> None:
    """Fill the rows and columns `strip` = (start, stop) of the matrix, from the diagonal on."""
    problem, chosen, gram = shared
    table = aligned_zeros(problem.feature_count, LANES)
    products = aligned_zeros(len(gram.splits), LANES)
    _fill(problem.rows, chosen, *strip, table, products, gram)


@entry_kernel
def _fill(
    rows: Rows,
    chosen: np.ndarray,
    start: int,
    stop: int,
    table: np.ndarray,
    products: np.ndarray,
    gram: Gram,
) -> None:
    """Compute 16 columns at a time, each product once along its lighter row, and mirror them.

    `table` [features, 16] and `products` [padded, 16] are scratch space.
    """
    for first in range(start, stop, LANES):
        place_rows(rows, chosen[first : first + LANES], 1.0, table)
        multiply(rows, chosen[first:], table, products[first:])
        place_rows(rows, chosen[first : first + LANES], 0.0, table)
        for lane in range(LANES):
            products[first + lane, lane] = 0
        _mirror(products, first, gram.corner)
        _mirror(products, first, gram.counts)


@inner_kernel
def _mirror(products: np.ndarray, first: int, part: np.ndarray) -> None:
    """Copy products[first:] to the 16 columns from `first`, and to the same 16 rows."""
    width = len(part)
    for tile in range(first, width, LANES):
        for each in range(LANES):
            store(part, (tile + each) * width + first, load(products, (tile + each) * LANES))
            store(part, (first + each) * width + tile, load_lane(products, tile * LANES + each))


@inner_kernel
def read_row(gram: Gram, row: int, out: np.ndarray) -> None:
    """Copy G[row] to `out`, float32 [padded]."""
    for column in range(0, gram.splits[row], LANES):
        store(out, column, load(gram.corner, row * len(gram.corner) + column))
    for column in range(gram.splits[row], len(out), LANES):
        store(out, column, load(gram.counts, row * len(out) + column))


@inner_kernel
def gather(gram: Gram, row: int, columns: np.ndarray, out: np.ndarray) -> None:
    """Set out[i] = G[row, columns[i]]."""
    split, corner, counts = gram.splits[row], gram.corner[row], gram.counts[row]
    for position in range(len(columns)):
        column = columns[position]
        out[position] = corner[column] if column < split else np.float32(counts[column])


@inner_kernel
def add_rows(
    part: np.ndarray, rows: np.ndarray, amounts: np.ndarray, start: int, stop: int, out: np.ndarray
) -> None:
    """Add Σ_i amounts[i] · part[rows[i], start:stop] to out[start:stop], for eight rows.

    `part` is a Gram's `corner` or `counts`. `start` and `stop` are multiples of 64.
    """
    for column in range(start, stop, LINE):
        first, second = load(out, column), load(out, column + LANES)
        third, fourth = load(out, column + 2 * LANES), load(out, column + 3 * LANES)
        for each in range(ROWS_A_PASS):
            cell, amount = rows[each] * part.shape[1] + column, splat(amounts[each])
            first = multiply_add(amount, load(part, cell), first)
            second = multiply_add(amount, load(part, cell + LANES), second)
            third = multiply_add(amount, load(part, cell + 2 * LANES), third)
            fourth = multiply_add(amount, load(part, cell + 3 * LANES), fourth)
        store(out, column, first)
        store(out, column + LANES, second)
        store(out, column + 2 * LANES, third)
        store(out, column + 3 * LANES, fourth)
