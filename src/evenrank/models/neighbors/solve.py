"""Fitting SLIM's whole weight matrix: choose a solver, run it in blocks, and join the results."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from evenrank.data.files import PathLike
from evenrank.errors import ConvergenceWarning, InputError, check_count, check_number
from evenrank.kernels.slim.gram_path import MAX_MEMBERS
from evenrank.kernels.slim.nearest_path import solve_among_nearest
from evenrank.kernels.slim.problem import PredictedRows, Problem, Solved
from evenrank.kernels.slim.sparse_path import first_violation, solve_without_gram
from evenrank.limits import check_limit
from evenrank.models.neighbors.checkpoint import Checkpoint
from evenrank.models.neighbors.job import SolverJob, solve_block
from evenrank.models.neighbors.plan import GRAM, choose_path, evenly_spaced
from evenrank.models.neighbors.prepare import DEFAULT_TOL, Prepared, prepare
from evenrank.runtime.blocks import run_blocks, thread_count
from evenrank.runtime.memory import GB, allowed_bytes

_BUDGET_SHARE = 0.75  # The rest is for the caller's tables, and for scratch space.
_GAP_SAMPLE = 128


@dataclass(frozen=True)
class Solution:
    """The fitted weights, and how well they solve the problem.

    With `max_neighbors`, `converged` is about the shortlisted candidates, while `violation` and
    `gap` compare a sample of the rows with the full problem.

    Attributes:
        weights: float32 [rows, rows]. Row i has the neighbour weights that predict row i.
        objective: The objective, summed over the rows.
        violation: The largest relative violation of optimality, to be compared with `tol`.
        converged: Whether every row was solved to `tol`.
        gap: The fraction that `max_neighbors` adds to the objective, or 0 without it.
        path: The solver that was used: "gram", "sparse" or "nearest".
    """

    weights: sparse.csr_matrix
    objective: float
    violation: float
    converged: bool
    gap: float
    path: str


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
    client: object = None,
) -> Solution:
    """Regress each row of `matrix` on the other rows, with non-negative, sparse weights.

    `kernels.slim.problem.Problem` states the objective. A ConvergenceWarning counts any rows that
    stop short of `tol`.

    Args:
        matrix: [rows, features], with no negative or duplicate entries. Users by items for user
            neighbourhoods, or the transpose.
        groups: [rows]. Each row's group from 0, or -1 for unknown. None turns balance off.
        shares: [groups]. The share of the weight that each group should have. Equal by default.
        balanced: bool [rows]. The predicted rows that get the balance term. All by default.
        l1: The lasso penalty.
        l2: The ridge penalty.
        balance: The strength of the balance term.
        tol: The largest relative violation of optimality to accept.
        max_neighbors: Approximate, by fitting each row on this many nearest rows only.
        memory_budget: In GB. By default, 75% of what the process may use.
        checkpoint: A folder in which to store finished blocks, and from which to resume.
        warm_start: [rows, rows]. The weights of a similar fit on the same rows.
        n_jobs: The number of threads. None means all cores.
        client: A Dask client, to solve the blocks on its workers.

    Returns:
        The weights, with their objective and their convergence.
    """
    thread_count(n_jobs)
    if memory_budget is None:
        budget = _BUDGET_SHARE * allowed_bytes()
    else:
        budget = check_number("memory_budget", memory_budget) * GB
    prepared = prepare(matrix, groups, shares, balanced, l1=l1, l2=l2, balance=balance, tol=tol)
    max_neighbors = _binding_limit(max_neighbors, prepared)
    if len(prepared.order) == 0:
        empty = sparse.csr_matrix((prepared.size, prepared.size), dtype=np.float32)
        return Solution(empty, 0.0, 0.0, True, 0.0, GRAM)
    # Among a few nearest candidates, a warm start would save nothing.
    start = None if warm_start is None or max_neighbors else _first_weights(warm_start, prepared)
    store = None if checkpoint is None else Checkpoint(checkpoint, prepared, max_neighbors, start)
    path = choose_path(prepared, max_neighbors, budget, store.path if store else None)
    blocks, parts = _solve_blocks(
        SolverJob(prepared, path, max_neighbors or 0, start), store, n_jobs, client
    )
    objective = sum(float(part.objectives.sum()) for part in parts) * prepared.unit * prepared.unit
    violations = np.concatenate([part.violations for part in parts])
    violation, unsolved = float(violations.max()), np.count_nonzero(~(violations <= tol))
    if unsolved:
        warnings.warn(
            f"{unsolved:,} of {len(violations):,} neighbourhoods stopped short of tol={tol:g}; the "
            f"largest violation is {violation:.2g}. Raise l2 or tol, or lower balance",
            ConvergenceWarning,
            stacklevel=3,
        )
    gap = 0.0
    if max_neighbors is not None:
        gap, violation = _distance_from_optimal(prepared, max_neighbors, n_jobs)
    weights = _assemble(prepared, blocks, parts)
    return Solution(weights, objective, violation, not unsolved, gap, path)


def _binding_limit(max_neighbors: int | None, prepared: Prepared) -> int | None:
    """Check `max_neighbors` and return it, or None if it would exclude no candidate."""
    if max_neighbors is None:
        return None
    name = "max_neighbors"
    if check_count(name, max_neighbors) >= len(prepared.order) - 1:
        return None
    check_limit(f"as {name}", max_neighbors, MAX_MEMBERS, "Leave it out: an exact fit is faster.")
    group_count = len(prepared.problem.shares)
    if max_neighbors < group_count:
        raise InputError(f"{name} must be at least {group_count}, one for each group")
    return int(max_neighbors)


def _first_weights(warm_start: sparse.csr_matrix, prepared: Prepared) -> sparse.csr_matrix:
    """Reorder a warm start from the caller's rows to the candidates."""
    if warm_start.shape != (prepared.size, prepared.size):
        raise InputError("warm_start must be the weights of a fit on the same rows")
    return warm_start[prepared.order][:, prepared.order]


def _solve_blocks(
    job: SolverJob, store: Checkpoint | None, n_jobs: int | None, client: object
) -> tuple[list[np.ndarray], list[Solved]]:
    """Solve the blocks that the checkpoint lacks. Returns every block's rows, and its result."""
    blocks, parts = job.blocks(), {}
    if store:
        store.begin(job.path)
        loaded = {number: store.load(number, ids) for number, ids in enumerate(blocks)}
        parts = {number: part for number, part in loaded.items() if part is not None}
    missing = [number for number in range(len(blocks)) if number not in parts]
    if missing:
        if job.path == GRAM and client is None:
            job.gram(n_jobs, "Counting overlaps")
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
    """Join the blocks' weights into one matrix, in the caller's order of rows.

    Each block is written straight to its place, since stacking and sorting would copy twice.
    """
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


def _distance_from_optimal(
    prepared: Prepared, max_neighbors: int, n_jobs: int | None
) -> tuple[float, float]:
    """Estimate what `max_neighbors` costs, by solving a sample of rows exactly as well.

    Returns the relative excess of the objective, and the largest violation over all candidates.
    """
    bundles = prepared.predicted_rows(evenly_spaced(len(prepared.order), _GAP_SAMPLE)).bundles()
    compared = run_blocks(_compare, (prepared.problem, max_neighbors), bundles, n_jobs=n_jobs)
    reached, optimum, violations = np.array(list(compared)).T
    excess = reached.sum() - optimum.sum()
    return (float(excess / optimum.sum()) if excess > 0 else 0.0), float(violations.max())


def _compare(shared: tuple[Problem, int], predicted: PredictedRows) -> tuple[float, float, float]:
    """Some rows' approximate and exact objectives, and the approximation's violation."""
    problem, max_neighbors = shared
    nearest = solve_among_nearest(problem, predicted, max_neighbors)
    predicted = predicted._replace(start=nearest.weights)
    exact = solve_without_gram(problem, predicted)
    return nearest.objectives.sum(), exact.objectives.sum(), first_violation(problem, predicted)
