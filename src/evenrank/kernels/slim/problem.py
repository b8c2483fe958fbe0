"""SLIM's regression problem, its inputs and its results, in the layout that the kernels use.

R is the interaction matrix: users by items for user neighbourhoods, or its transpose for item
neighbourhoods. Its columns are called features. These terms are used throughout the package:

- A *predicted row* r is the user or item whose neighbour weights w are being fitted.
- The *candidates* are the rows of R, any of which may become a neighbour.
- The *working set* is the few candidates, its *members*, that descent may give a weight.
- A candidate's *slope* is minus the objective's gradient in its weight, over √(‖R_k‖² + l2).
- Its *violation* of the optimality (KKT) conditions is |slope| if its weight is positive, and
  max(slope, 0) otherwise. A row is solved when none is above `tol` times `violation_unit`.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from evenrank.kernels.slim.lanes import LANES, LINE, aligned_zeros, inner_kernel, round_up
from evenrank.runtime.blocks import spans

BARRED = np.float32(-1e30)  # The score of a candidate that must never be a neighbour.
FINEST_TOL = 1e-6  # Relative to ‖r‖, about what float32 can resolve.


class Rows(NamedTuple):
    """A CSR matrix. Indices are unsigned, which spares Numba its test for negative ones.

    Attributes:
        starts: uint64 [rows + 1]. Row i has the entries `starts[i]:starts[i + 1]`.
        features: uint32 [entries]. The column of each entry.
        values: float32 [entries], or empty if every value is 1.
    """

    starts: np.ndarray
    features: np.ndarray
    values: np.ndarray


class Problem(NamedTuple):
    """What all predicted rows share. For each row r, the solver minimises over w ≥ 0

        ½‖r − Rᵀw‖² + l1·Σw + ½·l2·‖w‖² + balance·Σ_g (s_g − π_g·S)²

    where s_g is the total weight on neighbours in group g, and S = Σ_g s_g. Neighbours of unknown
    group count in neither.

    Attributes:
        rows: R, candidates by features.
        feature_count: The number of columns of R.
        squares: float64 [candidates]. ‖R_k‖².
        scales: float32 [padded]. 1 / √(‖R_k‖² + l2). `padded` is the number of candidates,
            rounded up to a multiple of 64 so that vector loops need no remainder.
        groups: uint32 [padded]. Each candidate's group, or `len(shares)` if it is unknown.
        membership: uint8 [groups, padded]. The same groups, one-hot.
        shares: float64 [groups]. π, the share of the weight that each group should have.
        couplings: float64 [groups + 1, groups + 1]. The balance term's Hessian at balance = 1,
            by the groups of two weights. The last row and column, for the unknown group, are 0.
        l1: The lasso penalty.
        l2: The ridge penalty.
        balance: The strength of the balance term.
        tol: The largest relative violation of a solved row.
    """

    rows: Rows
    feature_count: int
    squares: np.ndarray
    scales: np.ndarray
    groups: np.ndarray
    membership: np.ndarray
    shares: np.ndarray
    couplings: np.ndarray
    l1: float
    l2: float
    balance: float
    tol: float

    def all_candidates(self) -> np.ndarray:
        """The index of every candidate, as uint32."""
        return np.arange(len(self.squares), dtype=np.uint32)

    def matrix(self) -> sparse.csr_matrix:
        """R as a SciPy matrix, candidates by features."""
        starts, features, values = self.rows
        values = values if len(values) else np.ones(len(features), np.float32)
        parts = values, features.view(np.int32), starts.astype(np.int64)
        return sparse.csr_matrix(parts, shape=(len(self.squares), self.feature_count))


class PredictedRows(NamedTuple):
    """A batch of n users or items to fit weights for.

    Attributes:
        rows: The matrix that holds them: R itself, or a new user's history.
        ids: uint32 [n]. Which of `rows` each one is.
        self_index: int32 [n]. Its index among the candidates, or -1 if it is not one. A row
            must not be its own neighbour.
        squares: float64 [n]. ‖r‖².
        balanced: bool [n]. Whether its objective has the balance term.
        start: [n, candidates]. The weights that descent starts from.
    """

    rows: Rows
    ids: np.ndarray
    self_index: np.ndarray
    squares: np.ndarray
    balanced: np.ndarray
    start: sparse.csr_matrix

    def take(self, chosen: slice | np.ndarray) -> "PredictedRows":
        """The rows at the positions `chosen`."""
        return PredictedRows(self.rows, *(field[chosen] for field in self[1:]))

    def bundles(self) -> list["PredictedRows"]:
        """Split the batch into batches of 16, one row for each lane of a SIMD vector."""
        return [self.take(slice(*span)) for span in spans(len(self.ids), LANES)]


class Solved(NamedTuple):
    """The result for n predicted rows.

    Attributes:
        weights: float32 [n, candidates].
        objectives: float64 [n]. The objective's value at those weights.
        violations: float64 [n]. The largest violation, relative to `violation_unit`.
    """

    weights: sparse.csr_matrix
    objectives: np.ndarray
    violations: np.ndarray


@inner_kernel
def violation_unit(square: float, objective: float, tol: float) -> float:
    """The scale of a row's violations: √(2·objective), clamped to [‖r‖·FINEST_TOL / tol, ‖r‖].

    `square` is ‖r‖². With violations under `tol` of this unit, no single weight can lower the
    objective by more than tol² of it, however good the fit. The lower limit keeps `tol` units
    within what float32 can resolve.
    """
    return math.sqrt(min(max(2 * objective, square * (FINEST_TOL / tol) ** 2), square))


def outside_row(
    features: np.ndarray, values: np.ndarray, balanced: bool, problem: Problem
) -> PredictedRows:
    """A batch of one sparse row that is not a candidate, such as a new user, with zero weights."""
    row = Rows(
        np.array([0, len(features)], np.uint64),
        features.astype(np.uint32),
        values.astype(np.float32),
    )
    return PredictedRows(
        row,
        ids=np.zeros(1, np.uint32),
        self_index=np.full(1, -1, np.int32),
        squares=np.square(values, dtype=np.float64).sum(keepdims=True),
        balanced=np.array([balanced]),
        start=sparse.csr_matrix((1, len(problem.squares)), dtype=np.float32),
    )


def join(parts: list[Solved]) -> Solved:
    """Stack the results of several batches, in order."""
    weights, *figures = zip(*parts, strict=True)
    return Solved(sparse.vstack(weights, format="csr"), *map(np.concatenate, figures))


def as_rows(matrix: sparse.csr_matrix) -> Rows:
    """Convert a SciPy CSR matrix, dropping its values if all are 1."""
    values = matrix.data[:0] if np.all(matrix.data == 1) else matrix.data
    return Rows(
        matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), values.astype(np.float32)
    )


def build_problem(
    matrix: sparse.csr_matrix,
    groups: np.ndarray,
    shares: np.ndarray,
    *,
    l1: float,
    l2: float,
    balance: float,
    tol: float,
) -> Problem:
    """Precompute the norms and the group tables of a problem.

    `matrix` is R, with no empty row. `groups` is [candidates], with -1 for unknown, and `shares`
    is [groups].
    """
    rows = as_rows(matrix)
    if len(rows.values):
        squares = np.add.reduceat(np.square(rows.values, dtype=np.float64), matrix.indptr[:-1])
    else:
        squares = np.diff(matrix.indptr).astype(np.float64)
    codes = np.where(groups < 0, len(shares), groups)
    # The Hessian of Σ_g (s_g − π_g·S)² in s is 2·AᵀA, with A = I − π·1ᵀ.
    couplings = 2 * (np.eye(len(shares)) - shares - shares[:, None] + np.sum(shares**2))
    return Problem(
        rows,
        matrix.shape[1],
        squares,
        *_padded(squares, l2, codes, len(shares)),
        shares,
        np.pad(couplings, (0, 1)),
        l1,
        l2,
        balance,
        tol,
    )


def restrict(problem: Problem, chosen: np.ndarray) -> Problem:
    """The problem on the candidates `chosen`, renumbered from 0.

    `rows` is left as it was, so the result can only be solved through their Gram matrix.
    """
    squares = problem.squares[chosen]
    scales, groups, membership = _padded(
        squares, problem.l2, problem.groups[chosen], len(problem.shares)
    )
    return problem._replace(squares=squares, scales=scales, groups=groups, membership=membership)


def _padded(
    squares: np.ndarray, l2: float, codes: np.ndarray, group_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A problem's `scales`, `groups` and `membership`, padded to a multiple of 64 candidates."""
    scales = aligned_zeros(round_up(len(squares), LINE))
    scales[:] = 1
    scales[: len(squares)] = (squares + l2) ** -0.5
    groups = np.full(len(scales), group_count, np.uint32)
    groups[: len(squares)] = codes
    return scales, groups, (groups == np.arange(group_count)[:, None]).view(np.uint8)
