"""Cutting a fit into blocks of predicted rows, and solving one block on a thread or Dask worker."""

import copy
import threading
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from evenrank.kernels.slim.clustering import order_by_cluster
from evenrank.kernels.slim.gram import Gram, build_gram
from evenrank.kernels.slim.gram_path import solve_with_gram
from evenrank.kernels.slim.lanes import LANES
from evenrank.kernels.slim.nearest_path import solve_among_nearest
from evenrank.kernels.slim.problem import PredictedRows, Problem, Solved, join
from evenrank.kernels.slim.screen import BUNDLE
from evenrank.kernels.slim.sparse_path import solve_without_gram
from evenrank.models.neighbors.plan import GRAM, SPARSE
from evenrank.models.neighbors.prepare import Prepared
from evenrank.runtime.blocks import spans

# A block has up to four bundles of rows, each of which passes over all interactions. On large data
# it has fewer, so that it reads about this many and Ctrl-C stays prompt.
_INTERACTIONS_A_BLOCK = 12_000_000

_PickledJob = tuple[Prepared, str, int, sparse.csr_matrix | None]


@dataclass
class SolverJob:
    """What all blocks of a fit share.

    The Gram matrix is too large to send, so it is never pickled: a worker builds it on first use.

    Attributes:
        prepared: The problem.
        path: The solver: "gram", "sparse" or "nearest".
        max_neighbors: The length of the shortlist, for "nearest".
        start: Starting weights, candidates by candidates, or None for zeros.
    """

    prepared: Prepared
    path: str
    max_neighbors: int = 0
    start: sparse.csr_matrix | None = None
    _gram: Gram | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __getstate__(self) -> _PickledJob:
        return self.prepared, self.path, self.max_neighbors, self.start

    def __setstate__(self, state: _PickledJob) -> None:
        # Arrays from Dask can be read-only, for which every kernel would be compiled again.
        vars(self).update(vars(SolverJob(*copy.deepcopy(state))))

    def gram(self, n_jobs: int | None = 1, progress: str | None = None) -> Gram:
        """The Gram matrix. The first caller builds it, while other threads wait."""
        with self._lock:
            if self._gram is None:
                self._gram = build_gram(self.prepared.problem, n_jobs, progress)
            return self._gram

    def blocks(self) -> list[np.ndarray]:
        """The candidates that each block predicts.

        They depend only on the data and the path, so the weights are the same on any workers.
        """
        problem = self.prepared.problem
        ids = order_by_cluster(problem) if self.path == SPARSE else np.arange(len(problem.squares))
        width = BUNDLE if self.path == SPARSE else LANES
        bundles = np.clip(_INTERACTIONS_A_BLOCK // len(problem.rows.features), 1, 4)
        return [ids[start:stop] for start, stop in spans(len(ids), width * int(bundles))]


def solve_block(job: SolverJob, ids: np.ndarray) -> Solved:
    """Fit the candidates `ids`. The columns of the weights are the rows of the caller's matrix."""
    problem, predicted = job.prepared.problem, job.prepared.predicted_rows(ids, job.start)
    if job.path == GRAM:
        solved = finish_overflow(
            problem, predicted, solve_with_gram(problem, job.gram(), predicted)
        )
    elif job.path == SPARSE:
        solved = solve_without_gram(problem, predicted)
    else:
        solved = solve_among_nearest(problem, predicted, job.max_neighbors)
    return solved._replace(weights=job.prepared.restore_columns(solved.weights))


def finish_overflow(problem: Problem, predicted: PredictedRows, solved: Solved) -> Solved:
    """Redo on the sparse path the rows of `solved` whose working set outgrew the Gram path."""
    failed = np.flatnonzero(np.isinf(solved.violations))
    if len(failed) == 0:
        return solved
    both = join([solved, solve_without_gram(problem, predicted.take(failed))])
    rows = np.arange(len(predicted.ids))
    rows[failed] = len(rows) + np.arange(len(failed))
    return Solved(*(part[rows] for part in both))
