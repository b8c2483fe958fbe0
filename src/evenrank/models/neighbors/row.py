"""Fitting the neighbour weights of a row that was not in the training data, such as a new user."""

import numpy as np
from scipy import sparse

from evenrank.kernels.slim.gram import gram_bytes
from evenrank.kernels.slim.gram_path import MAX_MEMBERS, solve_with_gram
from evenrank.kernels.slim.problem import BARRED, Problem, outside_row
from evenrank.kernels.slim.sparse_path import solve_without_gram
from evenrank.models.neighbors.job import SolverJob, finish_overflow
from evenrank.models.neighbors.plan import GRAM, SPARSE
from evenrank.models.neighbors.prepare import DEFAULT_TOL, prepare

_LARGEST_GRAM_BYTES = 256 * 2**20
_FEWEST_ENTRIES_A_CELL = 0.005  # With fewer interactions for each cell, a Gram matrix is slower.


def _gram_pays(problem: Problem) -> bool:
    """Whether a Gram matrix is small enough to keep, and faster than passes over the rows."""
    count, entries = len(problem.squares), len(problem.rows.features)
    # A fit with few rows has compiled only the Gram path.
    faster = count <= MAX_MEMBERS or entries >= _FEWEST_ENTRIES_A_CELL * count**2
    return faster and gram_bytes(problem) <= _LARGEST_GRAM_BYTES


class RowSolver:
    """Solves the problem of `solve_weights` for one new row at a time. Threads may share one.

    It takes the same arguments. It keeps a Gram matrix if that is small, unless the rows are so
    many and so short that passes over them cost less than reading it.
    """

    def __init__(
        self,
        matrix: sparse.csr_matrix,
        *,
        groups: np.ndarray | None = None,
        shares: np.ndarray | None = None,
        l1: float,
        l2: float,
        balance: float = 0.0,
        tol: float = DEFAULT_TOL,
    ) -> None:
        prepared = prepare(matrix, groups, shares, None, l1=l1, l2=l2, balance=balance, tol=tol)
        with_gram = _gram_pays(prepared.problem)
        self._job = SolverJob(prepared, GRAM if with_gram else SPARSE)
        self._columns = prepared.problem.matrix().T.tocsr() if with_gram else None

    def solve(
        self,
        features: np.ndarray,
        values: np.ndarray,
        *,
        balanced: bool = True,
        excluded_row: int = -1,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit the weights that predict one sparse row from the matrix's rows.

        Args:
            features: [entries]. The row's columns.
            values: [entries]. Its values.
            balanced: Whether the balance term applies.
            excluded_row: A row of the matrix that must not be a neighbour, or -1. It is for a
                known user with a newer history, who would otherwise be their own best neighbour.

        Returns:
            The neighbours' row numbers (int32, ascending), and their weights (float32).
        """
        prepared, problem = self._job.prepared, self._job.prepared.problem
        features, values = np.asarray(features), np.asarray(values, np.float64) / prepared.unit
        if not np.all((features >= 0) & (features < problem.feature_count)):
            raise IndexError("a feature is outside the matrix")
        if len(prepared.order) == 0 or not values.any():
            return np.zeros(0, np.int32), np.zeros(0, np.float32)
        # Scaling the row and l1 alike scales the weights, so a huge row can be shrunk for float32.
        size = max(1.0, float(values.max()) / 255)
        problem = problem._replace(l1=problem.l1 / size)
        predicted = outside_row(
            features, values / size, balanced and bool(prepared.balanced[0]), problem
        )
        itself = np.flatnonzero(prepared.order == excluded_row).astype(np.int32)
        without_itself = predicted._replace(self_index=itself) if len(itself) else predicted
        if self._columns is not None:
            # Given a `self_index`, this path would read the old row's overlaps from the Gram
            # matrix. So the old row is barred through the overlaps.
            overlaps = self._columns[features].T @ predicted.rows.values
            overlaps[itself] = BARRED
            solved = solve_with_gram(problem, self._job.gram(), predicted, overlaps)
            solved = finish_overflow(problem, without_itself, solved)
        else:
            solved = solve_without_gram(problem, without_itself)
        weights = prepared.restore_columns(solved.weights)
        return weights.indices, weights.data * np.float32(size)
