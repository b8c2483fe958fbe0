import numpy as np
import polars as pl
import pytest
from ranker.oracles import all_pairs, plain_rates, sweep_the_plane, wrongness
from ranker.samples import as_arguments, biased
from sklearn.linear_model import LinearRegression

from evenrank import FairRanker, FairRegressor
from evenrank.errors import DataWarning, TargetMissedWarning
from evenrank.examples.pairwise_fairness.gaussian import NOTEBOOK_SEED, gaussian_ranking
from evenrank.models.base import fitted_state

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
BOTH = ["cross_group", "in_group"]
SEEDS = [NOTEBOOK_SEED, 0, 1, 2, 3, 4]


def true_gap(model, name, data):
    scores = model.predict(data["X"])
    groups = data["attribute" if name == "continuous" else "group"]
    return np.ptp(plain_rates(name, data["query"], data["y"], groups, scores))


def test_the_generator_gives_the_notebooks_data(real_data):
    for name, table in zip(["train", "test"], gaussian_ranking(500, 500), strict=True):
        published = pl.read_csv(real_data / "gaussian-ranking" / f"{name}.csv")
        np.testing.assert_allclose(table.to_numpy(), published.to_numpy(), atol=1e-12)


@pytest.mark.parametrize("constraint", ["marginal", "cross_group"])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_linear_solver_is_as_good_as_the_exact_sweep(seed, constraint):
    (table,) = gaussian_ranking(500, seed=seed)
    errors, gaps = sweep_the_plane(table)
    ranker = FairRanker(constraint=constraint, tolerance=0.01).fit(**as_arguments(table))
    assert ranker.satisfied_
    assert ranker.gaps_[constraint] <= 0.01
    excess = ranker.results_["train"]["error"] - errors[gaps[constraint] <= 0.01].min()
    assert -1e-12 <= excess <= 0.002


@pytest.mark.parametrize("seed", SEEDS)
def test_an_impossible_target_gives_the_closest_useful_ranker(seed):
    (table,) = gaussian_ranking(500, seed=seed)
    errors, gaps = sweep_the_plane(table)
    least = np.maximum(*(gaps[name] for name in BOTH))[errors < 0.3].min()
    with pytest.warns(TargetMissedWarning, match=r"tolerance of 0\.\d+ or more.*trees.*mixture"):
        ranker = FairRanker(constraint=BOTH).fit(**as_arguments(table))
    assert not ranker.satisfied_
    assert max(ranker.gaps_.values()) == pytest.approx(least, abs=0.004)
    assert ranker.results_["train"]["error"] <= (0.11 if seed == NOTEBOOK_SEED else 0.15)


@pytest.mark.parametrize("estimator", [FairRanker, FairRegressor])
@pytest.mark.parametrize(
    ("constraint", "n_groups"),
    [("marginal", 4), ("cross_group", 3), ("parity", 3), ("symmetric", 4), ("continuous", 4)],
)
def test_each_constraint_is_met_on_the_true_rates(estimator, constraint, n_groups):
    data = biased(1, n_groups=n_groups, levels=3 if estimator is FairRanker else 0)
    if constraint == "continuous":
        data["attribute"] = data.pop("group") + np.round(data["X"][:, 5], 1) / 4
    model = estimator(constraint=constraint, tolerance=0.02).fit(**data)
    assert model.satisfied_
    assert true_gap(model.baseline_, constraint, data) > 0.02 >= true_gap(model, constraint, data)
    assert model.gaps_[constraint] == pytest.approx(true_gap(model, constraint, data))
    assert model.results_["train"]["error"] < 0.33


def test_trees_meet_the_target_that_no_linear_ranker_does():
    train, fresh = gaussian_ranking(6000, 300, seed=0)
    ranker = FairRanker(constraint=BOTH, model="trees").fit(**as_arguments(train))
    assert ranker.satisfied_
    assert ranker.score(fresh, fresh["label"], query=fresh["query"]) > 0.88


@pytest.mark.parametrize("family", ["linear", "trees"])
def test_the_robust_objective_lowers_the_worst_rate(family):
    data = biased(2)
    ranker = FairRanker(robust="cross_group", model=family, n_rounds=30).fit(**data)
    before, after = (
        max(plain_rates("cross_group", data["query"], data["y"], data["group"], scores))
        for scores in (ranker.baseline_.predict(data["X"]), ranker.predict(data["X"]))
    )
    assert after < before - 0.05


def test_the_robust_ranker_is_as_good_as_any_direction():
    (table,) = gaussian_ranking(100)
    better, worse = all_pairs(table["query"], table["label"])
    features, groups = table["x0", "x1"].to_numpy(), table["group"].to_numpy()[better]

    def worst(scores):
        wrong = wrongness(scores, better, worse)
        return max(wrong[groups == 0].mean(), wrong[groups == 1].mean())

    best = min(worst(features @ [np.cos(a), np.sin(a)]) for a in np.linspace(0, 2 * np.pi, 2000))
    ranker = FairRanker(robust="marginal").fit(**as_arguments(table))
    assert worst(ranker.predict(table)) <= best + 0.005


def test_a_mixture_meets_what_no_single_model_does():
    train = as_arguments(gaussian_ranking(500)[0])
    assert not FairRanker(constraint=BOTH, tolerance=0.045).fit(**train).satisfied_
    mixture = FairRanker(constraint=BOTH, tolerance=0.045, mixture=True).fit(**train)
    assert mixture.satisfied_
    assert 2 <= len(mixture.shares_) <= 4 + 1

    fitted, errors = fitted_state(mixture), []
    for seed in range(20):
        vars(fitted)["seed"] = seed
        errors.append(1 - mixture.score(train["X"], train["y"], query=train["query"]))
    assert len(set(errors)) > 1
    assert np.mean(errors) == pytest.approx(mixture.results_["train"]["error"], abs=0.003)


def test_a_mixture_scores_a_query_alike_in_any_batch_or_order():
    (table,) = gaussian_ranking(500)
    mixture = FairRanker(mixture=True).fit(**as_arguments(table))
    scores = mixture.predict(table, query=table["query"])
    assert len(mixture.shares_) > 1
    np.testing.assert_array_equal(
        mixture.predict(table[::-1], query=table["query"][::-1]), scores[::-1]
    )
    for start in range(0, 100, 10):
        np.testing.assert_array_equal(
            mixture.predict(table[start : start + 10]), scores[start:][:10]
        )


@pytest.mark.parametrize("family", ["linear", "trees"])
def test_a_validation_set_decides(family):
    train, validation = biased(3, rows=600), biased(4)
    ranker = FairRanker(model=family, n_rounds=40).fit(**train, validation=validation)
    assert ranker.satisfied_
    assert ranker.gaps_["cross_group"] == pytest.approx(true_gap(ranker, "cross_group", validation))
    on_train = ranker.results_["train"]["gaps"]["cross_group"]
    assert on_train == pytest.approx(true_gap(ranker, "cross_group", train))


def test_an_unconstrained_regression_is_least_squares():
    data = biased(5, levels=0)
    X, y = data["X"] * [1, 1e6, 1e-6, 1, 1, 1], 100 + 7 * data["y"]
    ours, theirs = FairRegressor().fit(X, y), LinearRegression().fit(data["X"], y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(data["X"]), atol=0.02)
    np.testing.assert_allclose(ours.coef_ * [1, 1e6, 1e-6, 1, 1, 1], theirs.coef_, atol=0.005)
    assert ours.results_["train"]["mse"] == pytest.approx(np.mean((ours.predict(X) - y) ** 2))


def test_the_proxy_lagrangian_also_constrains_a_regression():
    data = biased(5, rows=600, levels=0)
    model = FairRegressor(solver="proxy_lagrangian", n_rounds=300, mixture=True).fit(**data)
    assert model.baseline_.gaps_["cross_group"] > 0.2
    assert model.satisfied_


@pytest.mark.parametrize("family", ["linear", "trees"])
@pytest.mark.parametrize("estimator", [FairRanker, FairRegressor])
def test_equal_scores_never_meet_a_target(estimator, family):
    data = biased(6, rows=300) | {"X": np.ones((300, 2))}
    with pytest.warns(TargetMissedWarning, match="better than chance"):
        assert not estimator(model=family).fit(**data).satisfied_


def test_mostly_tied_scores_never_meet_a_target():
    data = biased(6)
    data["X"] = ((data["y"] == 2) & (data["X"][:, 5] > 2))[:, None]
    ranker = FairRanker(tolerance=0.1).fit(**data)
    assert ranker.results_["train"]["error"] < 0.5
    assert ranker.gaps_["cross_group"] < 0.1
    assert not ranker.satisfied_


def test_a_cell_without_pairs_is_undefined_and_never_a_pass():
    data = biased(7)
    data["group"] = np.where((data["y"] == 0) & (data["query"] < 9), 2, data["group"])
    with pytest.warns(TargetMissedWarning, match="no pairs for marginal '2'"):
        ranker = FairRanker(constraint="marginal").fit(**data)
    assert not ranker.satisfied_
    assert ranker.results_["train"]["rates"][2]["value"] is None
    assert ranker.gaps_["marginal"] <= 0.01


def test_a_target_that_costs_most_of_the_accuracy_is_pointed_out():
    data = biased(8, levels=0)
    data["y"] = data["y"] + 8 * data["group"] * data["X"][:, 1].clip(0)
    with pytest.warns(DataWarning, match="lead over chance"):
        FairRegressor(constraint="parity").fit(**data)


@pytest.mark.parametrize("seed", range(3))
def test_one_list_gets_one_model_whose_gap_is_the_true_one(seed):
    data = biased(seed, rows=400, n_queries=1, levels=0)
    with pytest.warns(DataWarning, match="there is one list"):
        model = FairRegressor(mixture=True).fit(**data)
    assert model.shares_.tolist() == [1]
    assert model.gaps_["cross_group"] == pytest.approx(true_gap(model, "cross_group", data))


def test_a_mixtures_limit_allows_for_its_draws():
    data = biased(0, rows=800, n_queries=30)
    model = FairRanker(mixture=True).fit(**data)
    scores = model.predict(data["X"], query=data["query"])
    drawn = np.ptp(plain_rates("cross_group", data["query"], data["y"], data["group"], scores))
    assert model.gaps_["cross_group"] <= 0.01 < drawn < model.gap_bounds_["cross_group"]


def test_the_history_has_true_gaps_when_no_constraint_binds():
    ranker = FairRanker(tolerance=0.9).fit(**biased(0, rows=300))
    assert ranker.gaps_["cross_group"] in ranker.history_["gap"]


def test_crime_on_held_out_rows(real_data):
    values = np.genfromtxt(real_data / "crime" / "communities.data", delimiter=",")[:, 5:]
    y, groups = (column > np.quantile(column, 0.7) for column in (values[:, -1], values[:, 2]))
    X = values[:, :-1][:, ~np.isnan(values[:, :-1]).any(axis=0)]
    figures = []
    for seed in range(5):
        train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [1196])
        ranker = FairRanker().fit(X[train], y[train], group=groups[train])
        held_out = {"X": X[test], "y": y[test], "group": groups[test], "query": 0 * test}
        figures.append(
            [1 - ranker.score(X[test], y[test]), true_gap(ranker, "cross_group", held_out)]
        )
    assert (np.mean(figures, axis=0) <= [0.13, 0.08]).all()
