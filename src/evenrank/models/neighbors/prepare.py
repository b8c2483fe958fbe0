"""Turning a caller's matrix and settings into the solver's `Problem`, and mapping weights back."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from evenrank.errors import check_number
from evenrank.kernels.slim.problem import FINEST_TOL, PredictedRows, Problem, build_problem

DEFAULT_TOL = 1e-4
_LARGEST_PENALTY = 1e15


@dataclass(frozen=True)
class Prepared:
    """A problem, and how it relates to the caller's matrix.

    Its candidates are the non-empty rows, sorted by falling sum, which the Gram matrix's layout
    needs. Its values are rescaled so that float32 can hold their products.

    Attributes:
        problem: The problem, for the kernels.
        order: int32 [candidates]. The caller's row for each candidate.
        size: The caller's number of rows.
        unit: The caller's values are this many times the problem's.
        balanced: bool [candidates]. Whether the balance term applies when that row is predicted.
    """

    problem: Problem
    order: np.ndarray
    size: int
    unit: float
    balanced: np.ndarray

    def predicted_rows(
        self, ids: np.ndarray, start: sparse.csr_matrix | None = None
    ) -> PredictedRows:
        """The candidates `ids` as rows to predict.

        `start` has starting weights, candidates by candidates, or is None for zeros.
        """
        shape = len(ids), len(self.order)
        return PredictedRows(
            self.problem.rows,
            ids.astype(np.uint32),
            ids.astype(np.int32),
            self.problem.squares[ids],
            self.balanced[ids],
            sparse.csr_matrix(shape, dtype=np.float32) if start is None else start[ids],
        )

    def restore_columns(self, weights: sparse.csr_matrix) -> sparse.csr_matrix:
        """Renumber the columns of `weights` from candidates to the caller's rows, and sort them."""
        parts = weights.data, self.order[weights.indices], weights.indptr
        restored = sparse.csr_matrix(parts, shape=(weights.shape[0], self.size))
        if restored.nnz > self.size:
            return restored.tocsc().tocsr()  # This sorts by counting.
        restored.sort_indices()
        return restored


def prepare(
    matrix: sparse.csr_matrix,
    groups: np.ndarray | None,
    shares: np.ndarray | None,
    balanced: np.ndarray | None,
    *,
    l1: float,
    l2: float,
    balance: float,
    tol: float,
) -> Prepared:
    """Check the settings, and sort and rescale the rows. The arguments are `solve_weights`'.

    `matrix` must have no duplicate entries and no negative values.
    """
    penalties = {"l1": l1, "l2": l2, "balance": balance if groups is not None else 0}
    check_number("balance", balance)
    tol = check_number("tol", tol, FINEST_TOL, 1)
    unit = _unit(float(matrix.data.max(initial=0)))
    # Beyond the largest penalty, float32 weights cannot tell one value from another.
    penalties = {
        name: min(check_number(name, value) / unit / unit, _LARGEST_PENALTY)
        for name, value in penalties.items()
    }
    if unit != 1 or matrix.dtype != np.float32 or matrix.data.min(initial=1) < 1e-12:
        values = (matrix.data / np.float64(unit)).astype(np.float32)
        values[values < 1e-12] = 0  # Their squares would vanish.
        matrix = sparse.csr_matrix((values, matrix.indices, matrix.indptr), matrix.shape)
    sums = matrix @ np.ones(matrix.shape[1], np.float32)
    order = np.argsort(-sums, kind="stable")[: np.count_nonzero(sums)].astype(np.int32)
    if groups is None:
        groups, shares = np.full(matrix.shape[0], -1), np.zeros(0)
    elif shares is None:
        count = int(groups.max(initial=-1)) + 1
        shares = np.ones(count) / max(count, 1)
    shares = np.array(shares, np.float64)
    problem = build_problem(matrix[order], groups[order], shares, **penalties, tol=tol)
    gets_term = np.full(len(order), problem.balance > 0 and len(shares) > 1)
    if balanced is not None:
        gets_term &= balanced[order]
    return Prepared(problem, order, matrix.shape[0], unit, gets_term)


def _unit(largest: float) -> float:
    """1 for counts and stars; otherwise the power of two that brings the largest value near 1."""
    return 1.0 if largest == 0 or 1 <= largest <= 255 else 2.0 ** math.floor(math.log2(largest))
