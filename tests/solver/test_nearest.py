import numpy as np
import pytest
from scipy import sparse
from solver.oracle import Judge, random_groups, random_matrix

from evenrank.errors import InputError
from evenrank.models.neighbors import solve_weights

pytestmark = pytest.mark.filterwarnings("error")


def test_each_row_is_optimal_among_its_nearest_by_cosine():
    matrix, settings = random_matrix(0, values="real"), {"l1": 0.2, "l2": 5.0}
    matrix = matrix[np.r_[0:3, 6:70]]  # No empty row, and no ties.
    judge = Judge(matrix, **settings)
    weights = solve_weights(matrix, **settings, max_neighbors=8, tol=1e-6).weights.toarray()
    cosines = judge.data @ judge.data.T / np.linalg.norm(judge.data, axis=1)
    np.fill_diagonal(cosines, -1)
    for row, found, likeness in zip(judge.data, weights, cosines, strict=True):
        expected = judge.solve_row(row, likeness >= np.sort(likeness)[-8])
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_the_distance_from_optimal_is_the_true_one_when_the_sample_is_everyone(seed):
    matrix, groups = random_matrix(seed), random_groups(seed, 70, 3, unknown=0.1)
    settings = {"l1": 0.2, "l2": 5.0, "balance": 20.0, "groups": groups}
    judge, solution = Judge(matrix, **settings), solve_weights(matrix, **settings, max_neighbors=9)
    reached, optimum = judge.objective(solution.weights), judge.objective(judge.solve())
    assert solution.path == "nearest" and solution.converged
    assert np.diff(solution.weights.indptr).max() <= 9 and not solution.weights.diagonal().any()
    assert solution.objective == pytest.approx(reached, rel=1e-5)
    assert solution.gap == pytest.approx(reached / optimum - 1, abs=1e-4) and solution.gap > 0.01
    assert solution.violation >= judge.violation(solution.weights) > 0.01


@pytest.mark.parametrize("max_neighbors", [3, 12])
def test_a_distant_group_is_still_represented(max_neighbors):
    blocks = [np.random.default_rng(size).random((size, 20)) < 0.8 for size in (40, 30, 2)]
    matrix = sparse.csr_matrix(sparse.block_diag(blocks), dtype=np.float32)
    groups, shares = np.repeat([0, 1, 2], [40, 30, 2]), np.array([0.8, 0.15, 0.05])
    settings = {"groups": groups, "shares": shares, "l1": 0.1, "l2": 1, "balance": 1e4}
    weights = solve_weights(matrix, **settings, max_neighbors=max_neighbors).weights
    sums = weights[:40] @ np.eye(3)[groups]
    np.testing.assert_allclose(sums / sums.sum(axis=1, keepdims=True), [shares] * 40, atol=0.005)


def test_a_limit_that_leaves_nobody_out_is_exact():
    solution = solve_weights(random_matrix(0), l1=1, l2=1, max_neighbors=10**6)
    assert (solution.path, solution.gap) == ("gram", 0)


def test_limits_that_cannot_work_are_refused():
    with pytest.raises(InputError, match="at least 5, one for each group"):
        solve_weights(random_matrix(0), groups=random_groups(0, 70, 5), l1=1, l2=1, max_neighbors=4)
    with pytest.raises(InputError, match="the limit is 4,096"):
        solve_weights(sparse.eye(6000, format="csr"), l1=1, l2=1, max_neighbors=5000)
