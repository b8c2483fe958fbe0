"""Choosing the solver (the *path*) by estimates of time and memory, before any large allocation."""

import numpy as np

from evenrank.errors import InputError, option
from evenrank.kernels.slim.gram import gram_bytes
from evenrank.kernels.slim.gram_path import MAX_MEMBERS
from evenrank.kernels.slim.lanes import LANES
from evenrank.kernels.slim.sparse_path import solve_without_gram
from evenrank.models.neighbors.prepare import Prepared
from evenrank.runtime.memory import GB

GRAM, SPARSE, NEAREST = PATHS = "gram", "sparse", "nearest"

_BYTES_PER_INTERACTION = 24  # The caller's matrix, a sorted copy, and the kernels' form.
_BYTES_PER_WEIGHT = 16  # An index and a value, in its block and again in the result.
_PROBE_TOL = 3e-3


def evenly_spaced(total: int, count: int) -> np.ndarray:
    """Up to `count` evenly spaced indices below `total`.

    Candidates are sorted by activity, so such a sample covers heavy and light rows alike.
    """
    return np.unique(((np.arange(count) + 0.5) * total / count).astype(np.intp))


def choose_path(
    prepared: Prepared, max_neighbors: int | None, budget: float, recorded: str | None
) -> str:
    """The fastest solver that fits in `budget` bytes. Raises InputError if none does.

    `max_neighbors` forces "nearest", and a checkpoint forces the path that it `recorded`. The
    choice rests on counts, never on timings or threads, so that a fit can be repeated exactly.
    """
    problem = prepared.problem
    count, gram = len(problem.squares), gram_bytes(problem)
    base = _BYTES_PER_INTERACTION * len(problem.rows.features)
    if max_neighbors is not None:
        needed = base + _BYTES_PER_WEIGHT * count * max_neighbors
        _require(needed, budget, f"lower {option('max_neighbors')}")
        return NEAREST
    worst_case = base + gram + _BYTES_PER_WEIGHT * count**2
    if count <= MAX_MEMBERS and worst_case <= budget and recorded is None:
        return GRAM
    # Time and memory both depend on the size of a neighbourhood, so solve a few rows roughly.
    sample = prepared.predicted_rows(evenly_spaced(count, LANES))
    weights = solve_without_gram(problem._replace(tol=_PROBE_TOL), sample).weights
    sizes = np.diff(weights.indptr).astype(np.float64)
    needed = base + _BYTES_PER_WEIGHT * count * sizes.mean()
    _require(needed, budget, f"raise l1 or lower l2, or set {option('max_neighbors')}")
    if recorded == GRAM:
        _require(needed + gram, budget, "the checkpoint began with a Gram matrix, so start anew")
    if recorded is not None:
        return recorded
    lengths = np.diff(problem.rows.starts).astype(np.float64)
    # Microseconds for each row, fitted to `benchmarks/slim_speed.py paths`. Only the ratio matters.
    row_reads = np.mean(sizes * (gram / count / 1700 + sizes / 500))
    with_gram = row_reads + count / 90 + lengths.sum() / 40_000
    sweeps = np.sum(lengths[weights.indices] + 25) / len(sizes) / 44
    without_gram = (lengths.sum() + 10 * count) / 1550 + sweeps
    return GRAM if with_gram <= without_gram and needed + gram <= budget else SPARSE


def _require(needed: float, budget: float, advice: str) -> None:
    if needed > budget:
        raise InputError(
            f"this fit needs about {needed / GB:.3g} GB of memory and may use {budget / GB:.3g} GB;"
            f" {advice}, or give it more memory ({option('memory_budget')})"
        )
