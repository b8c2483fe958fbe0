import numpy as np
import pytest
from scipy import sparse
from solver.oracle import Judge, random_groups, random_matrix, solve_on

from evenrank.data.readers.movielens import read_movielens
from evenrank.errors import ConvergenceWarning, InputError
from evenrank.kernels.slim import gram_path
from evenrank.kernels.slim.gram import build_gram, gram_bytes
from evenrank.models.neighbors import DEFAULT_TOL, RowSolver, job, row, solve_weights
from evenrank.models.neighbors.prepare import prepare

pytestmark = pytest.mark.filterwarnings("error")

PATHS = ["gram", "sparse"]
ROWS = 70
TWO, THREE = random_groups(0, ROWS, 2), random_groups(1, ROWS, 3)
VARIANTS = {
    "no groups": {},
    "two groups": {"groups": TWO, "balance": 25.0},
    "stiff": {"groups": TWO, "balance": 300.0},
    "unknown groups": {"groups": random_groups(2, ROWS, 4, unknown=0.3), "balance": 10.0},
    "shares": {"groups": THREE, "shares": np.array([0.2, 0.3, 0.5]), "balance": 25.0},
    "a share of zero": {"groups": THREE, "shares": np.array([0, 0.4, 0.6]), "balance": 25.0},
    "a group with no rows": {"groups": TWO, "shares": np.array([0.5, 0.4, 0.1]), "balance": 25.0},
    "chosen rows": {"groups": THREE, "balanced": THREE == 1, "balance": 25.0},
}


@pytest.mark.parametrize("values", ["binary", "stars", "real"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_both_paths_match_scikit_learn(monkeypatch, variant, values):
    matrix, settings = random_matrix(7, values=values), {"l1": 0.5, "l2": 3.0, **VARIANTS[variant]}
    judge = Judge(matrix, **settings)
    expected = judge.solve()
    for path in PATHS:
        solution = solve_on(path, monkeypatch, matrix, **settings, tol=1e-6)
        assert solution.converged and solution.gap == 0
        assert solution.objective == pytest.approx(judge.objective(expected), rel=1e-6)
        np.testing.assert_allclose(solution.weights.toarray(), expected, atol=1e-4)
        assert judge.violation(solution.weights) < 3e-6


@pytest.mark.parametrize("seed", range(25))
def test_both_paths_are_optimal_and_agree_on_random_problems(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    rows, count = rng.choice([9, 33, 150, 300]), rng.choice([2, 3, 8])
    matrix = random_matrix(
        seed, rows, rng.choice([20, 90]), rng.choice(["binary", "stars", "real"])
    )
    settings = {
        "l1": rng.choice([0.1, 1, 4]),
        "l2": rng.choice([0.001, 1, 100]),
        "balance": rng.choice([0, 2, 25]),
        "groups": random_groups(seed, rows, count, unknown=rng.choice([0, 0.2])),
        "shares": rng.dirichlet(np.full(count, 3)),
        "balanced": rng.random(rows) < 0.8,
    }
    judge = Judge(matrix, **settings)
    solutions = [solve_on(path, monkeypatch, matrix, **settings) for path in PATHS]
    assert solutions[0].objective == pytest.approx(solutions[1].objective, rel=1e-5)
    for solution in solutions:
        weights = solution.weights
        assert solution.violation <= DEFAULT_TOL
        # The judge has no multipliers, so it sees the last trace of imbalance magnified.
        assert judge.violation(weights) < 2 * DEFAULT_TOL
        assert solution.objective == pytest.approx(judge.objective(weights), rel=1e-6)
        assert weights.has_canonical_format and weights.dtype == np.float32
        assert np.all(weights.data > 0) and not weights.diagonal().any()
        assert weights[3].nnz == weights[:, 3].nnz == 0


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("groups", [TWO, random_groups(3, ROWS, 5, unknown=0.2)])
def test_a_huge_balance_holds_the_shares_at_the_least_cost(monkeypatch, path, groups):
    matrix, settings = random_matrix(1), {"l1": 0.1, "l2": 1.0, "groups": groups}
    judge = Judge(matrix, **settings, balance=1e6)
    weights = solve_on(path, monkeypatch, matrix, **settings, balance=1e6).weights
    sums = weights @ (groups[:, None] == np.arange(groups.max() + 1))
    assert np.ptp(sums, axis=1).max() < 1e-4
    assert judge.objective(weights) == pytest.approx(
        judge.objective(judge.solve_exactly()), rel=1e-5
    )


@pytest.mark.parametrize("path", PATHS)
def test_balance_recruits_a_neighbour_who_shares_nothing(monkeypatch, path):
    matrix = sparse.csr_matrix(np.array([[1, 1, 1, 0], [1, 1, 1, 0], [0, 0, 0, 1]], np.float32))
    groups = np.array([0, 0, 1])
    weights = solve_on(path, monkeypatch, matrix, groups=groups, l1=0, l2=0, balance=2).weights
    # The least of 3/2·(1 − a)² + b²/2 + (a − b)².
    np.testing.assert_allclose(weights[0].toarray(), [[0, 9 / 11, 6 / 11]], atol=1e-3)


@pytest.mark.parametrize("balance", [0, 25])
@pytest.mark.parametrize("l1", [0.5, 1])
def test_short_rows_lose_no_neighbour_when_most_candidates_are_ruled_out(monkeypatch, l1, balance):
    matrix = sparse.csr_matrix(np.random.default_rng(0).random((600, 150)) < 0.03, dtype=np.float32)
    settings = {"l1": l1, "l2": 5.0, "groups": random_groups(0, 600, 2), "balance": balance}
    weights = solve_on("sparse", monkeypatch, matrix, **settings).weights
    assert weights.nnz > 600
    assert Judge(matrix, **settings).violation(weights) < 2 * DEFAULT_TOL


@pytest.mark.parametrize("balance", [0, 25])
@pytest.mark.parametrize("values", ["binary", "skewed"])
def test_the_screen_hides_no_violator_among_long_and_crowded_rows(monkeypatch, values, balance):
    # Long rows of ones would overflow 16 bits, and a few huge values make the rounding coarse.
    rng = np.random.default_rng(0)
    dense = (rng.random((700, 400)) < np.linspace(0.95, 0.2, 700)[:, None] ** 3) * 1.0
    if values == "skewed":
        dense *= np.where(rng.random(dense.shape) < 0.002, 250, rng.random(dense.shape))
    matrix = sparse.csr_matrix(dense, dtype=np.float32)
    settings = {"l1": 0.5, "l2": 200.0, "groups": random_groups(0, 700, 2), "balance": balance}
    solution = solve_on("sparse", monkeypatch, matrix, **settings)
    judge = Judge(matrix, **settings)
    assert solution.converged and solution.weights.getnnz(axis=1).max() > 128
    assert judge.violation(solution.weights) < (2 if balance else 1.01) * DEFAULT_TOL
    assert solution.objective == pytest.approx(judge.objective(solution.weights), rel=1e-6)


@pytest.mark.parametrize("values", ["binary", "stars", "real"])
def test_products_too_large_for_a_byte_stay_exact(values):
    rng = np.random.default_rng(0)
    dense = (rng.random((200, 700)) < np.linspace(0.95, 0.01, 200)[:, None] ** 3) * 1.0
    dense *= {"binary": 1, "stars": rng.integers(1, 6, dense.shape), "real": 1.5}[values]
    matrix, settings = sparse.csr_matrix(dense), {"l1": 1.0, "l2": 20.0}
    prepared = prepare(matrix, None, None, None, **settings, balance=0, tol=DEFAULT_TOL)
    gram, rows = build_gram(prepared.problem, 2), dense[prepared.order]
    assert gram.corner.nbytes + gram.counts.nbytes == gram_bytes(prepared.problem)
    for number, expected in enumerate(rows @ rows.T * (1 - np.eye(len(rows)))):
        split = gram.splits[number]
        left = gram.corner[number, :split] if split else []
        right = gram.counts[number, split:] if len(gram.counts) else []
        np.testing.assert_array_equal(np.append(left, right)[: len(rows)], expected)
    solution = solve_weights(matrix, **settings)
    assert solution.path == "gram"
    assert Judge(matrix, **settings).violation(solution.weights) < 1.01 * DEFAULT_TOL


def test_a_neighbourhood_too_large_for_the_working_set_is_still_solved(monkeypatch):
    matrix, settings = random_matrix(2, rows=300), {"l1": 0.5, "l2": 100.0}
    monkeypatch.setattr(gram_path, "MAX_MEMBERS", 192)
    weights = solve_on("gram", monkeypatch, matrix, **settings).weights
    assert np.diff(weights.indptr).max() > 192
    assert Judge(matrix, **settings).violation(weights) < 1.01 * DEFAULT_TOL


@pytest.mark.parametrize("path", PATHS)
def test_a_warm_start_reaches_the_same_optimum(monkeypatch, path):
    matrix, settings = random_matrix(3), {"groups": TWO, "l1": 0.5, "l2": 3.0}
    plain = solve_on(path, monkeypatch, matrix, **settings).weights
    cold = solve_on(path, monkeypatch, matrix, **settings, balance=500)
    warm = solve_on(path, monkeypatch, matrix, **settings, balance=500, warm_start=plain)
    assert warm.objective == pytest.approx(cold.objective, rel=1e-6)
    again = solve_on(path, monkeypatch, matrix, **settings, warm_start=plain, tol=2 * DEFAULT_TOL)
    assert (again.weights != plain).nnz == 0


@pytest.mark.parametrize("unit", [1e-20, 0.01, 1e4, 1e25])
def test_the_unit_of_the_ratings_does_not_matter(unit):
    matrix, penalties = random_matrix(4, values="stars"), {"l1": 2, "l2": 9, "balance": 30}
    expected = solve_weights(matrix, groups=TWO, **penalties)
    scaled = {name: value * unit**2 for name, value in penalties.items()}
    solution = solve_weights(matrix * np.float32(unit), groups=TWO, **scaled)
    assert solution.objective / unit**2 == pytest.approx(expected.objective, rel=1e-5)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("dense", [[[0, 0], [0, 0]], [[1, 2]], [[1, 0], [0, 1], [0, 0]]])
def test_rows_with_nothing_in_common_get_no_weights(monkeypatch, path, dense):
    matrix = sparse.csr_matrix(np.array(dense, np.float32))
    groups = np.arange(len(dense)) % 2
    solution = solve_on(path, monkeypatch, matrix, groups=groups, l1=0, l2=0, balance=5)
    assert solution.weights.shape == (len(dense), len(dense)) and solution.weights.nnz == 0
    assert solution.converged and solution.objective == np.sum(np.square(dense)) / 2


@pytest.mark.parametrize("path", PATHS)
def test_stopping_short_is_reported(monkeypatch, path):
    # The one member of a group with a tiny share cannot balance itself. Multipliers move slowly.
    groups, shares = np.append(2, TWO[1:]), np.array([0.5, 0.499, 0.001])
    settings = {"groups": groups, "shares": shares, "l1": 0.1, "l2": 1, "balance": 1e12}
    with pytest.warns(ConvergenceWarning, match="of 69 neighbourhoods stopped short"):
        solution = solve_on(path, monkeypatch, random_matrix(5), **settings)
    assert not solution.converged and solution.violation > DEFAULT_TOL


@pytest.mark.parametrize(
    "wrong",
    [
        {"l1": -1},
        {"l2": np.nan},
        {"balance": np.inf},
        {"tol": 0},
        {"max_neighbors": 0},
        {"memory_budget": "lots"},
        {"n_jobs": 0},
        {"client": "tcp://127.0.0.1"},
        {"warm_start": sparse.eye(3, format="csr")},
    ],
)
def test_a_bad_setting_is_named(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        solve_weights(random_matrix(0), **{"l1": 1, "l2": 1, **wrong})


@pytest.mark.parametrize("gram_limit", [2**30, 0])
@pytest.mark.parametrize("values", ["binary", "stars"])
def test_a_new_row_matches_scikit_learn(monkeypatch, gram_limit, values):
    monkeypatch.setattr(row, "_LARGEST_GRAM_BYTES", gram_limit)
    matrix, settings = random_matrix(6, values=values), {"l1": 0.5, "l2": 3, **VARIANTS["shares"]}
    solver, judge = RowSolver(matrix, **settings, tol=1e-6), Judge(matrix, **settings)
    new = random_matrix(99, values=values)[0]
    for balanced, size in [(True, 1), (False, 1), (True, 1000)]:
        neighbors, weights = solver.solve(new.indices, new.data * size, balanced=balanced)
        found = np.bincount(neighbors, weights, ROWS)
        expected = judge.solve_row(new.toarray()[0] * size, np.ones(ROWS, bool), balanced)
        np.testing.assert_allclose(found, expected, atol=1e-4 * size)
    assert len(solver.solve(np.zeros(0, int), np.zeros(0))[0]) == 0
    with pytest.raises(IndexError):
        solver.solve(np.array([matrix.shape[1]]), np.ones(1))


def test_a_new_row_among_many_short_ones_needs_no_gram_matrix(monkeypatch):
    matrix = sparse.random(5001, 300, 0.02, "csr", np.float32, np.random.default_rng(0)).ceil()
    new, settings = matrix[0], {"l1": 0.5, "l2": 10}
    monkeypatch.delattr(job, "build_gram")
    neighbors, weights = RowSolver(matrix[1:], **settings).solve(new.indices, new.data)
    rows, found = matrix[1:].astype(np.float64), np.bincount(neighbors, weights, 5000)
    slopes = rows @ (new.toarray()[0] - found @ rows) - settings["l1"] - settings["l2"] * found
    breaches = np.where(found > 0, np.abs(slopes), slopes) / np.sqrt(
        rows.getnnz(1) + settings["l2"]
    )
    assert len(neighbors) and breaches.max() < DEFAULT_TOL * np.sqrt(new.nnz)


def test_both_paths_reach_the_known_optimum_on_movielens(monkeypatch, real_data):
    ratings = read_movielens(real_data / "ml-1m", "interactions")
    users, items = (ratings[name].cast(int).to_numpy() - 1 for name in ("user", "item"))
    train = np.random.default_rng(0).random(len(users)) < 0.8
    matrix = sparse.csr_matrix((np.ones(train.sum(), np.float32), (users[train], items[train])))
    women = (read_movielens(real_data / "ml-1m", "users")["gender"] == "F").to_numpy()
    settings = {"groups": women.astype(np.int32), "l1": 0.1, "l2": 0.001, "balance": 25}
    gram, without = (solve_on(path, monkeypatch, matrix, **settings) for path in PATHS)
    assert gram.objective == pytest.approx(208_796.2, rel=1e-5)
    assert gram.objective == pytest.approx(without.objective, rel=1e-5)
