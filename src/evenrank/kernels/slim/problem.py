"""The problem, its targets and their solutions, in the form that the kernels use."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from evenrank.kernels.slim.lanes import LANES, LINE, aligned_zeros, inner_kernel, round_up
from evenrank.runtime.blocks import spans

BARRED = np.float32(-1e30)  # The score of what may not become a neighbour.
FINEST_TOL = 1e-6  # Relative to ‖r‖, about what float32 can resolve.


class Rows(NamedTuple):
    """A CSR matrix. `values` is empty if they are all 1. Unsigned indices need no wrap-around."""

    starts: np.ndarray
    features: np.ndarray
    values: np.ndarray


class Problem(NamedTuple):
    """For a target r, over w ≥ 0, minimise

        ½‖r − Rᵀw‖² + l1·Σw + ½·l2·‖w‖² + balance·Σ_g (s_g − π_g·S)²

    where R is `rows`, the candidates, s_g the weight on group g, S their sum and π the `shares`.
    A candidate's *slope* is minus its gradient, times its scale. Its *violation* is its slope,
    or the size of that if its weight is positive. A target is solved when no violation is above
    tol times its `yardstick`.
    """

    rows: Rows
    feature_count: int
    squares: np.ndarray  # ‖R_k‖², one for each candidate
    scales: np.ndarray  # 1 / √(‖R_k‖² + l2), padded to a multiple of 64
    groups: np.ndarray  # len(shares) stands for unknown; padded likewise
    membership: np.ndarray  # uint8 [groups, padded candidates]
    shares: np.ndarray
    couplings: np.ndarray  # The balance term's second derivative by two groups, at balance 1.
    l1: float
    l2: float
    balance: float
    tol: float

    def everyone(self) -> np.ndarray:
        """All candidates."""
        return np.arange(len(self.squares), dtype=np.uint32)

    def matrix(self) -> sparse.csr_matrix:
        """R, for SciPy."""
        starts, features, values = self.rows
        values = values if len(values) else np.ones(len(features), np.float32)
        parts = values, features.view(np.int32), starts.astype(np.int64)
        return sparse.csr_matrix(parts, shape=(len(self.squares), self.feature_count))


class Targets(NamedTuple):
    """Rows to predict. Target i is rows[ids[i]]."""

    rows: Rows
    ids: np.ndarray  # uint32
    own: np.ndarray  # int32: the candidate that is the target itself, or -1
    squares: np.ndarray
    balanced: np.ndarray
    start: sparse.csr_matrix  # The first weights, targets by candidates.

    def take(self, chosen: slice | np.ndarray) -> "Targets":
        """Some of the targets."""
        return Targets(self.rows, *(field[chosen] for field in self[1:]))

    def bundles(self) -> list["Targets"]:
        """The targets, as many at a time as a vector has lanes."""
        return [self.take(slice(*span)) for span in spans(len(self.ids), LANES)]


class Solved(NamedTuple):
    """A row of weights, the objective and the largest relative violation, for each target."""

    weights: sparse.csr_matrix
    objectives: np.ndarray
    violations: np.ndarray


@inner_kernel
def yardstick(square: float, objective: float, tol: float) -> float:
    """√(2·objective), which is ‖r‖ at w = 0, but no smaller than float32 allows.

    A coordinate can then lower the objective by at most tol² of it, however good the fit.
    """
    return math.sqrt(min(max(2 * objective, square * (FINEST_TOL / tol) ** 2), square))


def outside_target(
    features: np.ndarray, values: np.ndarray, balanced: bool, problem: Problem
) -> Targets:
    """A single target that is not among the candidates."""
    row = Rows(
        np.array([0, len(features)], np.uint64),
        features.astype(np.uint32),
        values.astype(np.float32),
    )
    return Targets(
        row,
        ids=np.zeros(1, np.uint32),
        own=np.full(1, -1, np.int32),
        squares=np.square(values, dtype=np.float64).sum(keepdims=True),
        balanced=np.array([balanced]),
        start=sparse.csr_matrix((1, len(problem.squares)), dtype=np.float32),
    )


def join(parts: list[Solved]) -> Solved:
    """The targets of all parts, in order."""
    weights, *figures = zip(*parts, strict=True)
    return Solved(sparse.vstack(weights, format="csr"), *map(np.concatenate, figures))


def as_rows(matrix: sparse.csr_matrix) -> Rows:
    """The kernels' form of a CSR matrix."""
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
    """`matrix` has no empty row, and `groups` has -1 for unknown."""
    rows = as_rows(matrix)
    if len(rows.values):
        squares = np.add.reduceat(np.square(rows.values, dtype=np.float64), matrix.indptr[:-1])
    else:
        squares = np.diff(matrix.indptr).astype(np.float64)
    codes = np.where(groups < 0, len(shares), groups)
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
    """The problem on some candidates, for use with their Gram matrix: `rows` is not cut."""
    squares = problem.squares[chosen]
    scales, groups, membership = _padded(
        squares, problem.l2, problem.groups[chosen], len(problem.shares)
    )
    return problem._replace(squares=squares, scales=scales, groups=groups, membership=membership)


def _padded(
    squares: np.ndarray, l2: float, codes: np.ndarray, group_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    scales = aligned_zeros(round_up(len(squares), LINE))
    scales[:] = 1
    scales[: len(squares)] = (squares + l2) ** -0.5
    groups = np.full(len(scales), group_count, np.uint32)
    groups[: len(squares)] = codes
    return scales, groups, (groups == np.arange(group_count)[:, None]).view(np.uint8)
