"""Dot products of sparse rows with one dense vector, or with 16 at once.

Sixteen vectors are held as a `table`, float32 [features, 16], so that one SIMD load fetches a
feature's value in all of them.
"""

import numpy as np

from evenrank.kernels.slim.lanes import (
    LANES,
    Vector,
    aligned_zeros,
    as_index,
    entry_kernel,
    inner_kernel,
    load,
    multiply_add,
    splat,
    store,
)
from evenrank.kernels.slim.problem import PredictedRows, Problem, Rows


@inner_kernel
def dot_row(rows: Rows, row: int, table: np.ndarray) -> Vector:
    """The products of R[row] with the 16 columns of `table`, one in each lane."""
    entry, stop = as_index(rows.starts[row]), as_index(rows.starts[row + 1])
    # Four sums, so that an addition need not wait for the one before it.
    first = second = third = fourth = splat(0.0)
    if len(rows.values) == 0:
        while entry + 4 <= stop:
            first = first + load(table, rows.features[np.uintp(entry)] * LANES)
            second = second + load(table, rows.features[np.uintp(entry + 1)] * LANES)
            third = third + load(table, rows.features[np.uintp(entry + 2)] * LANES)
            fourth = fourth + load(table, rows.features[np.uintp(entry + 3)] * LANES)
            entry += 4
        for rest in range(np.uintp(entry), np.uintp(stop)):
            first = first + load(table, rows.features[rest] * LANES)
    else:
        for each in range(np.uintp(entry), np.uintp(stop)):
            cell = load(table, rows.features[each] * LANES)
            first, second = second, multiply_add(splat(rows.values[each]), cell, first)
    return (first + second) + (third + fourth)


@inner_kernel
def sum_of_eight(features: np.ndarray, at: np.uintp, vector: np.ndarray) -> np.float32:
    """The sum of `vector` at the indices `features[at : at + 8]`, in independent pairs."""
    first = vector[features[at]] + vector[features[at + np.uintp(1)]]
    second = vector[features[at + np.uintp(2)]] + vector[features[at + np.uintp(3)]]
    third = vector[features[at + np.uintp(4)]] + vector[features[at + np.uintp(5)]]
    fourth = vector[features[at + np.uintp(6)]] + vector[features[at + np.uintp(7)]]
    return (first + second) + (third + fourth)


@inner_kernel
def weighted_sum(rows: Rows, start: int, stop: int, vector: np.ndarray) -> np.float32:
    """Σ value · vector[feature] over the entries `start:stop`. `rows` must have values."""
    first = second = third = fourth = np.float32(0)
    for entry in range(start, stop):
        product = rows.values[entry] * vector[rows.features[entry]]
        first, second, third, fourth = second, third, fourth, first + product
    return (first + second) + (third + fourth)


@inner_kernel
def dot_vector(rows: Rows, row: int, vector: np.ndarray) -> np.float32:
    """The product of R[row] with a dense `vector` [features]."""
    entry, stop, total = rows.starts[row], rows.starts[row + 1], np.float32(0)
    if len(rows.values):
        return weighted_sum(rows, entry, stop, vector)
    while entry + np.uintp(8) <= stop:
        total += sum_of_eight(rows.features, entry, vector)
        entry += np.uintp(8)
    while entry < stop:
        total += vector[rows.features[entry]]
        entry += np.uintp(1)
    return total


@entry_kernel
def place_rows(rows: Rows, chosen: np.ndarray, factor: float, table: np.ndarray) -> None:
    """Scatter `factor` times row `chosen[i]` into column i of `table`. Factor 0 clears them."""
    for lane in range(len(chosen)):
        for entry in range(rows.starts[chosen[lane]], rows.starts[chosen[lane] + 1]):
            value = rows.values[entry] if len(rows.values) else np.float32(1)
            table[rows.features[entry], lane] = factor * value


@entry_kernel
def multiply(rows: Rows, chosen: np.ndarray, table: np.ndarray, products: np.ndarray) -> None:
    """Fill `products` [len(chosen), 16] with R[chosen] @ table."""
    for position in range(len(chosen)):
        store(products, position * LANES, dot_row(rows, as_index(chosen[position]), table))


def overlaps_with(problem: Problem, predicted: PredictedRows, chosen: np.ndarray) -> np.ndarray:
    """The products R[chosen]·r for up to 16 predicted rows, as float32 [predicted, chosen]."""
    table = aligned_zeros(problem.feature_count, LANES)
    products = aligned_zeros(len(chosen), LANES)
    place_rows(predicted.rows, predicted.ids, 1.0, table)
    multiply(problem.rows, chosen, table, products)
    return np.ascontiguousarray(products.T[: len(predicted.ids)])
