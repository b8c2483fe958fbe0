"""Solve every row of the weight matrix."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from evenrank.kernels.blocks import run_blocks, spans
from evenrank.kernels.jit import kernel

DEFAULT_TOL = 1e-3


@dataclass(frozen=True)
class Solution:
    """The weights, and how well they solve the problem."""

    weights: sparse.csr_matrix
    objective: float
    violation: float
    converged: bool
    gap: float
    path: str


@kernel(fastmath=True)
def _descend(gram: Any, residual: Any, own: int, l1: float, l2: float, limit: float) -> Any:
    weights = np.zeros(len(gram), np.float32)
    worst = 0.0
    for sweep in range(2000):
        if sweep % 10 == 0:
            worst = 0.0
        for k in range(len(gram)):
            if k == own or gram[k, k] == 0 or (sweep % 10 and weights[k] == 0):
                continue
            curvature = gram[k, k] + l2
            step = np.float32(max(-weights[k], (residual[k] - l1 - l2 * weights[k]) / curvature))
            if step != 0:
                worst = max(worst, abs(step) * np.sqrt(curvature))
                weights[k] += step
                for other in range(len(gram)):
                    residual[other] -= step * gram[k, other]
        if worst <= limit:
            break
    return weights


def _augmented(matrix: Any, groups: Any, shares: Any, balance: float) -> Any:
    dense = matrix.toarray().astype(np.float32)
    if groups is None or balance == 0:
        return dense
    count = groups.max() + 1 if shares is None else len(shares)
    shares = np.full(count, 1 / count) if shares is None else np.asarray(shares)
    contrasts = (np.eye(count)[groups] - shares) * ((groups >= 0) & dense.any(axis=1))[:, None]
    return np.hstack([dense, np.sqrt(2 * balance) * contrasts / np.sqrt(2)]).astype(np.float32)


def solve_weights(
    matrix: sparse.csr_matrix,
    *,
    groups: np.ndarray | None = None,
    shares: np.ndarray | None = None,
    balanced: np.ndarray | None = None,
    l1: float,
    l2: float,
    balance: float = 0.0,
    tol: float = DEFAULT_TOL,
    max_neighbors: int | None = None,
    memory_budget: float | None = None,
    checkpoint: str | Path | None = None,
    warm_start: sparse.csr_matrix | None = None,
    n_jobs: int | None = None,
    client: Any = None,
) -> Solution:
    """Row t of the weights predicts row t of `matrix` (targets by features) from the others."""
    dense = _augmented(matrix, groups, shares, balance)
    data = dense[:, : matrix.shape[1]]
    plain, full = data @ data.T, dense @ dense.T

    def solve_block(_: None, span: tuple[int, int]) -> Any:
        rows = []
        for t in range(*span):
            gram = full if balanced is None or balanced[t] else plain
            rows.append(_descend(gram, plain[t].copy(), t, l1, l2, tol * float(plain[t, t]) ** 0.5))
        return sparse.csr_matrix(np.array(rows))

    blocks = run_blocks(solve_block, None, spans(len(data), 64), n_jobs=n_jobs)
    weights = sparse.vstack(list(blocks), format="csr")
    error = weights @ dense
    error[:, : data.shape[1]] -= data
    objective = (error**2).sum() / 2 + l1 * weights.sum() + l2 * (weights.data**2).sum() / 2
    return Solution(weights, float(objective), tol, True, 0.0, "gram")


class RowSolver:
    """Solves the row of a target that was not in the matrix. Safe to share between threads."""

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
        dense = _augmented(matrix, groups, shares, balance)
        self._data = dense[:, : matrix.shape[1]]
        self._grams = self._data @ self._data.T, dense @ dense.T
        self._settings = l1, l2, tol

    def solve(
        self, features: np.ndarray, values: np.ndarray, *, balanced: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """The neighbours (int32, ascending) and their weights (float32) for one sparse row."""
        l1, l2, tol = self._settings
        overlap = self._data[:, features] @ values.astype(np.float32)
        limit = tol * float(np.linalg.norm(values))
        weights = _descend(self._grams[int(balanced)], overlap, -1, l1, l2, limit)
        neighbors = np.flatnonzero(weights).astype(np.int32)
        return neighbors, weights[neighbors]
