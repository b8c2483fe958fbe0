import numpy as np
import pytest
from ranker.oracles import all_pairs, plain_rates

from evenrank.data.candidates import Candidates
from evenrank.data.groups import Groups
from evenrank.errors import InputError
from evenrank.metrics import pair_index
from evenrank.models.ranker.rates import CONSTRAINT_NAMES, ERROR, RateTable

WIDTH = 0.7


def rows(queries, labels, groups, attribute=None, user_groups=None):
    given = {"labels": labels, "groups": groups, "attribute": attribute, "user_groups": user_groups}
    return Candidates(queries=queries, n_queries=queries.max() + 1, **given)


@pytest.fixture(params=range(6))
def case(request, monkeypatch):
    """A table of every constraint, on either kernel, with ties in labels and in the attribute."""
    seed = request.param
    monkeypatch.setattr(pair_index, "_DIRECT_PAIRS_PER_ROW", [0, 10**6][seed % 2])
    monkeypatch.setattr(pair_index, "_BLOCK_ROWS", 50)
    rng = np.random.default_rng(seed)
    queries, groups = rng.integers(0, 1 + seed, 150), rng.integers(-1, 3, 150)
    labels, attribute = rng.integers(0, [2, 4, 500][seed % 3], 150), rng.integers(0, 9, 150) / 2
    named = Groups(groups, ("a", "b", "c"))
    receiving = np.arange(1 + seed) % 2
    users = Groups(receiving, ("x", "y")[: 1 + seed])
    table = RateTable(CONSTRAINT_NAMES, rows(queries, labels, named, attribute, users), 1)
    others = {"continuous": attribute, "user_group": receiving[queries]}

    def expected(scores, **options):
        return [
            rate
            for name in CONSTRAINT_NAMES
            for rate in plain_rates(
                name, queries, labels, others.get(name, groups), scores, **options
            )
        ]

    return table, expected, rng.normal(size=(150, 3)), rng.normal(size=3), (queries, labels)


def ramp(scores, better, worse):
    return np.clip((WIDTH - scores[better] + scores[worse]) / (2 * WIDTH), 0, 1)


def finite_differences(function, point, step=1e-7):
    moves = step * np.eye(len(point))
    return np.array([function(point + d) - function(point - d) for d in moves]).T / (2 * step)


def test_true_rates_equal_brute_force_with_tied_scores(case):
    table, expected, features, weights, _ = case
    scores = np.round(features @ weights)
    np.testing.assert_allclose(table.count(scores)[0][1:], expected(scores), atol=1e-12)


def test_ramp_rates_equal_brute_force(case):
    table, expected, features, weights, _ = case
    rates = table.ramp(features, weights, WIDTH)[0]
    np.testing.assert_allclose(rates[1:], expected(features @ weights, penalty=ramp), atol=1e-12)


def test_ramp_jacobian_equals_finite_differences(case):
    table, _, features, weights, _ = case
    numeric = finite_differences(lambda point: table.ramp(features, point, WIDTH)[0], weights)
    np.testing.assert_allclose(table.ramp(features, weights, WIDTH)[1], numeric, atol=1e-6)


def test_hinge_gradient_equals_finite_differences(case):
    table, _, features, weights, rows = case
    better, worse = all_pairs(*rows)
    differences = features[better] - features[worse]
    numeric = finite_differences(lambda w: np.maximum(1 - differences @ w, 0).mean(), weights)
    gradient = -table.matrix[ERROR] @ table.window_sums(features, weights, -np.inf, 1)[2]
    np.testing.assert_allclose(gradient, numeric, atol=1e-6)


def test_row_slopes_equal_finite_differences(case):
    table, expected, features, weights, _ = case
    scores = features @ weights
    prices = np.append(0, np.random.default_rng(0).normal(size=len(table.names) - 1))
    slopes, masses = table.row_slopes(scores, prices / (2 * WIDTH), -WIDTH, WIDTH)
    numeric = finite_differences(
        lambda first: prices[1:] @ expected(np.r_[first, scores[4:]], penalty=ramp), scores[:4]
    )
    np.testing.assert_allclose(slopes[:4], numeric, atol=1e-7)
    assert (np.abs(slopes) <= masses + 1e-12).all()


def test_too_many_constraints_are_refused():
    groups = Groups(np.arange(120) % 60, tuple(map(str, range(60))))
    with pytest.raises(InputError, match=r"7,080 constraints.*use marginal"):
        RateTable(["cross_group"], rows(np.zeros(120, int), np.arange(120), groups), 1)


@pytest.mark.parametrize("n_terms", [1, 2, 3, 4, 7])
def test_listed_pairs_give_the_sums_that_rows_give(n_terms, monkeypatch):
    rng = np.random.default_rng(n_terms)
    monkeypatch.setattr(pair_index, "_BLOCK_ROWS", 8)
    queries, labels = rng.integers(0, 60, 400), rng.integers(0, 3, 400)
    if n_terms % 2:
        queries, labels = np.array(sorted(zip(queries, labels, strict=True))).T
    lists = rows(queries, labels, Groups(rng.integers(-1, 2, 400), ("a", "b")))
    features, weights = rng.integers(-3, 4, (400, n_terms)) / 2, rng.integers(1, 3, n_terms) / 2
    found = []
    for most in (0, 10**6):
        monkeypatch.setattr(pair_index, "_LISTED_PAIRS_PER_ROW", most)
        table = RateTable(["cross_group", "parity"], lists, 2)
        windows = [(0, 0), (-0.5, 1), (-np.inf, 1), (-1, np.inf)]
        sums = [
            part for window in windows for part in table.window_sums(features, weights, *window)
        ]
        found.append([*sums, *table.count(features @ weights)])
    for by_row, listed in zip(*found, strict=True):
        np.testing.assert_array_equal(by_row, listed)
