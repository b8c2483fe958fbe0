"""Solving every row of the weight matrix."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from evenrank.data.files import PathLike
from evenrank.errors import ConvergenceWarning, InputError, check_count, check_number
from evenrank.kernels.blocks import run_blocks, spans, thread_count
from evenrank.kernels.slim.gram_path import MAX_MEMBERS
from evenrank.kernels.slim.lanes import LANES
from evenrank.kernels.slim.problem import Solved
from evenrank.limits import check_limit
from evenrank.models.neighbors.checkpoint import Checkpoint
from evenrank.models.neighbors.job import Job, solve_block
from evenrank.models.neighbors.memory import GB, allowed_bytes
from evenrank.models.neighbors.plan import GRAM, NEAREST, SPARSE, choose_path, evenly_spaced
from evenrank.models.neighbors.prepare import DEFAULT_TOL, Prepared, prepare

_BUDGET_SHARE = 0.75  # The rest is for the caller's tables, and for scratch space.
_GAP_SAMPLE = 128


@dataclass(frozen=True)
class Solution:
    """The weights, and how well they solve the problem."""

    weights: sparse.csr_matrix  # float32; row t predicts target t
    objective: float  # summed over the targets
    violation: float  # the largest of any target and any candidate, comparable to tol
    converged: bool  # with max_neighbors, on the chosen candidates
    gap: float  # what max_neighbors adds to the objective, relatively, on a sample; else 0
    path: str  # "gram", "sparse" or "nearest"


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
    checkpoint: PathLike | None = None,
    warm_start: sparse.csr_matrix | None = None,
    n_jobs: int | None = None,
    client: Any = None,
) -> Solution:
    """Predict each row r of `matrix` (R, targets by features) from the others, with w ≥ 0:

        minimise ½‖r − Rᵀw‖² + l1·Σw + ½·l2·‖w‖² + balance·Σ_g (s_g − shares_g·S)²

    s_g is the weight on the rows of group g, and S their sum. `groups` has -1 for unknown,
    `shares` are equal by default, and `balanced` marks the targets that get the last term.
    `memory_budget` is in GB. `warm_start` is the weights of a similar fit on the same rows.
    """
    thread_count(n_jobs)
    if memory_budget is None:
        budget = _BUDGET_SHARE * allowed_bytes()
    else:
        budget = check_number("memory_budget (--memory-budget)", memory_budget) * GB
    prepared = prepare(matrix, groups, shares, balanced, l1=l1, l2=l2, balance=balance, tol=tol)
    max_neighbors = _binding_limit(max_neighbors, prepared)
    if len(prepared.order) == 0:
        empty = sparse.csr_matrix((prepared.size, prepared.size), dtype=np.float32)
        return Solution(empty, 0.0, 0.0, True, 0.0, GRAM)
    start = None if warm_start is None else _first_weights(warm_start, prepared)
    store = None if checkpoint is None else Checkpoint(checkpoint, prepared, max_neighbors, start)
    path = choose_path(prepared, max_neighbors, budget, store.path if store else None)
    blocks, parts = _solve_blocks(
        Job(prepared, path, max_neighbors or 0, start), store, n_jobs, client
    )
    ids = np.concatenate(blocks)
    objectives = np.concatenate([part.objectives for part in parts])[np.argsort(ids)]
    violation = float(np.max([part.violations.max() for part in parts]))
    unsolved = sum(np.count_nonzero(~part.converged) for part in parts)
    if unsolved:
        warnings.warn(
            f"{unsolved:,} of {len(ids):,} neighbourhoods stopped short of tol={tol:g}; the "
            f"largest violation is {violation:.2g}. A larger l2 or tol makes the problem easier",
            ConvergenceWarning,
            stacklevel=3,
        )
    return Solution(
        _assemble(prepared, blocks, parts),
        float(objectives.sum()) * prepared.unit * prepared.unit,
        violation,
        not unsolved,
        _sample_gap(prepared, objectives, n_jobs) if path == NEAREST else 0.0,
        path,
    )


def _binding_limit(max_neighbors: int | None, prepared: Prepared) -> int | None:
    """`max_neighbors`, or None if it leaves nobody out."""
    if max_neighbors is None:
        return None
    name = "max_neighbors (--max-neighbors)"
    if check_count(name, max_neighbors) >= len(prepared.order) - 1:
        return None
    check_limit(f"as {name}", max_neighbors, MAX_MEMBERS, "Leave it out: an exact fit is faster.")
    group_count = len(prepared.problem.shares)
    if max_neighbors < group_count:
        raise InputError(f"{name} must be at least {group_count}, one for each group")
    return int(max_neighbors)


def _first_weights(warm_start: sparse.csr_matrix, prepared: Prepared) -> sparse.csr_matrix:
    if warm_start.shape != (prepared.size, prepared.size):
        raise InputError("warm_start must be the weights of a fit on the same rows")
    return warm_start[prepared.order][:, prepared.order]


def _solve_blocks(
    job: Job, store: Checkpoint | None, n_jobs: int | None, client: Any
) -> tuple[list[np.ndarray], list[Solved]]:
    """Each block's targets and its result, solved or read from the checkpoint."""
    blocks, parts = job.blocks(), {}
    if store:
        store.begin(job.path)
        loaded = {number: store.load(number, ids) for number, ids in enumerate(blocks)}
        parts = {number: part for number, part in loaded.items() if part is not None}
    missing = [number for number in range(len(blocks)) if number not in parts]
    if missing:
        if job.path == GRAM and client is None:
            job.gram(n_jobs)
        wanted = [blocks[number] for number in missing]
        results = run_blocks(
            solve_block, job, wanted, n_jobs=n_jobs, client=client, progress="Finding neighbours"
        )
        for number, solved in zip(missing, results, strict=True):
            parts[number] = solved
            if store:
                store.save(number, blocks[number], solved)
    return blocks, [parts[number] for number in range(len(blocks))]


def _assemble(
    prepared: Prepared, blocks: list[np.ndarray], parts: list[Solved]
) -> sparse.csr_matrix:
    """Write each block's rows straight to their places; stacking and sorting would copy twice."""
    lengths = np.zeros(prepared.size, np.int64)
    for ids, part in zip(blocks, parts, strict=True):
        lengths[prepared.order[ids]] = np.diff(part.weights.indptr)
    starts = np.concatenate([[0], np.cumsum(lengths)])
    index_type = np.int32 if starts[-1] < 2**31 else np.int64
    values, neighbors = np.empty(starts[-1], np.float32), np.empty(starts[-1], index_type)
    for ids, part in zip(blocks, parts, strict=True):
        rows, weights = prepared.order[ids], part.weights
        shifts = np.repeat(starts[rows] - weights.indptr[:-1], lengths[rows])
        places = shifts + np.arange(weights.nnz)
        values[places], neighbors[places] = weights.data, weights.indices
    shape = prepared.size, prepared.size
    return sparse.csr_matrix((values, neighbors, starts.astype(index_type)), shape=shape)


def _sample_gap(prepared: Prepared, objectives: np.ndarray, n_jobs: int | None) -> float:
    """Solve some targets exactly, and say how much higher their `objectives` are."""
    sample = evenly_spaced(len(objectives), _GAP_SAMPLE)
    blocks = [sample[start:stop] for start, stop in spans(len(sample), LANES)]
    exact = run_blocks(solve_block, Job(prepared, SPARSE), blocks, n_jobs=n_jobs)
    optimum = sum(part.objectives.sum() for part in exact)
    return max(0.0, float(objectives[sample].sum() / optimum - 1)) if optimum > 0 else 0.0
