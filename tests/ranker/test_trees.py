import lightgbm
import numpy as np
import polars as pl
import pytest
from ranker.oracles import all_pairs, plain_rates
from ranker.samples import biased
from scipy.stats import rankdata

from evenrank import FairRanker, FairRegressor, load
from evenrank.data.roles import Roles
from evenrank.metrics.accuracy import mean_ndcg
from evenrank.models.ranker.arguments import RowArguments
from evenrank.models.ranker.estimators import parameters_of
from evenrank.models.ranker.fitting import TrainingSetup
from evenrank.models.ranker.folds import hold_out
from evenrank.models.ranker.losses import RankingLoss
from evenrank.models.ranker.rates import RateTable
from evenrank.models.ranker.scorer import Forest, Scorer, Tree, importances
from evenrank.models.ranker.settings import check_settings
from evenrank.models.ranker.stated_target import state_target
from evenrank.models.ranker.training_data import read_examples

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")


def stump(column, low, high):
    return Tree(np.array([column, -1, -1]), np.array([0.0, low, high]), np.array([1, 0, 0]))


def test_a_terms_importance_is_the_spread_of_what_it_adds():
    X = np.random.default_rng(0).normal(size=(500, 4))
    trees = [stump(0, -1, 2), stump(1, 0, 5), stump(1, 0, -5), stump(0, 0, 1)]
    weights = np.array([[0, 0, -3, 0, 7.0]])
    scorer = Scorer(np.ones(1), weights, np.array([4]), Forest.join(trees))
    expected = [np.std(4 * (X[:, 0] > 0)), 0, 3 * X[:, 2].std(), 0]
    np.testing.assert_allclose(importances(scorer, X), expected, atol=1e-12)


def read(X, **arguments):
    stated = state_target(parameters_of(FairRanker()), Roles())
    return read_examples(X, RowArguments(**arguments), stated)


def trained(constraint, regression=False, rounds=60, **data):
    """The problem with its out-of-fold rows, and the fit at a tolerance of 0.03."""
    estimator = FairRanker(constraint=constraint, model="trees", n_rounds=rounds, n_jobs=1)
    examples, parameters = read(**data), parameters_of(estimator)
    settings = check_settings(parameters, state_target(parameters, Roles()), examples, regression)
    run = TrainingSetup(settings, examples, None)
    return run.problem, run.trainer.fit(0.03)


@pytest.mark.parametrize("seed", range(3))
def test_the_ranking_gradient_is_that_of_the_weighted_logistic_loss(seed):
    rng = np.random.default_rng(seed)
    queries, labels = rng.integers(0, 6, 70), rng.choice([-1, 0.5, 2, 90], 70)
    order = np.lexsort((labels, queries))
    queries, labels, scores = queries[order], labels[order], rng.normal(size=70).round(1)
    gains, seen, ideal = rankdata(labels, "dense"), np.empty(70), np.empty(70)
    for rows in (queries == query for query in set(queries)):
        seen[rows] = 1 / np.log2(1 + rankdata(-scores[rows]))
        best = np.sort(gains[rows])[::-1] - gains[rows].min()
        ideal[rows] = best @ (1 / np.log2(2 + np.arange(len(best))))
    up, down = all_pairs(queries, labels)
    weights = (gains[up] - gains[down]) * (0.05 + abs(seen[up] - seen[down])) / ideal[up]

    def loss(point):
        return weights @ np.log1p(np.exp(point[down] - point[up]))

    ahead, behind = (np.array([loss(scores + h) for h in s * np.eye(70)]) for s in (1e-3, -1e-3))
    expected = np.array([(ahead - behind) / 2e-3, (ahead - 2 * loss(scores) + behind) / 1e-6])
    found = np.array(RankingLoss(queries, labels, 0, 1).gradients(scores))
    np.testing.assert_allclose(found / found[1].sum(), expected / expected[1].sum(), atol=1e-6)


def test_long_queries_are_dealt_anew_and_never_mixed():
    queries = np.repeat([0, 1, 2], [1000, 7, 129])
    loss = RankingLoss(queries, np.arange(1136.0), 0, 1)
    scores = np.random.default_rng(0).normal(size=1136) * np.c_[[1, 1, 1000]]
    first, second, extreme = map(loss.gradients, scores)
    assert (first.curvatures > 0).all()
    assert (first.slopes != second.slopes)[:1000].mean() > 0.9
    for gradients in (first, extreme):
        np.testing.assert_allclose(np.bincount(queries, gradients.slopes), 0, atol=1e-12)


@pytest.mark.parametrize(
    ("constraint", "regression", "n_queries"),
    [
        ("cross_group", False, 40),
        ("cross_group", True, 1),
        ("marginal", False, 1),
        ("in_group", True, 40),
        ("parity", False, 3),
        ("symmetric", False, 40),
        ("continuous", True, 40),
        ("user_group", False, 40),
    ],
)
def test_each_constraint_is_met_on_the_true_out_of_fold_rates(constraint, regression, n_queries):
    data = biased(1, rows=800, n_queries=n_queries, levels=0 if regression else 3)
    data["X"][:, 1] += 2 * data["group"]
    data |= {"attribute": data["group"] + data["X"][:, 5].round() / 4}
    if constraint == "user_group":
        data["user_group"] = data["query"] % 2
    problem, fit = trained(constraint, regression, **data)
    rows = problem.out_of_fold.table.examples
    sides = {"continuous": rows.attribute, "user_group": rows.user_groups}
    side = sides.get(constraint, rows.groups.codes)
    side = side.codes[rows.queries] if constraint == "user_group" else side
    rates = plain_rates(constraint, rows.queries, rows.labels, side, fit.judged_scores[0])
    assert len(rows) == 800
    assert fit.judged.gaps[constraint] == pytest.approx(np.ptp(rates))
    assert np.ptp(rates) <= 0.03
    assert fit.judged.rates[0] < 0.33


def test_the_gap_holds_on_new_rows_though_the_training_gap_is_off():
    train, fresh = biased(2, rows=3000, n_queries=150), biased(3, rows=4000, n_queries=100)
    ranker = FairRanker(model="trees", n_rounds=60).fit(**train)
    before, after, on_train = (
        np.ptp(plain_rates("cross_group", d["query"], d["y"], d["group"], model.predict(d["X"])))
        for model, d in [(ranker.baseline_, fresh), (ranker, fresh), (ranker, train)]
    )
    assert ranker.satisfied_
    assert ranker.gaps_ == ranker.results_["out_of_fold"]["gaps"]
    assert ranker.results_["train"]["gaps"]["cross_group"] == pytest.approx(on_train)
    assert before > 0.15
    assert after < 0.04


@pytest.mark.parametrize("n_queries", [1, 30])
def test_noise_that_is_learnt_by_heart_is_seen_through(n_queries):
    data = biased(4, rows=600, n_queries=n_queries)
    data["X"] = np.random.default_rng(0).normal(size=(600, 6))
    ranker = FairRanker(model="trees", constraint=None, max_leaves=30).fit(**data)
    np.testing.assert_allclose(ranker.history_["error"], 0.5, atol=0.06)
    assert len(ranker.history_["loss"]) < 200


def test_large_data_holds_out_one_fold_unless_a_rate_would_have_few_pairs():
    data = biased(5, rows=50_000, n_queries=2500)
    for rare, n_boosters in [(0, 1), (40, 5)]:
        data["group"][:rare] = 2
        table = RateTable(["marginal"], read(**data), 1)
        split, unseen = hold_out(table, 0)
        assert len(split.unseen) == n_boosters
        assert unseen.examples.n_queries == 500 * n_boosters
        assert not {*data["query"][split.fitted[0]]} & {*data["query"][split.unseen[0]]}


def test_the_trees_learn_what_lambdarank_does():
    X = np.random.default_rng(0).normal(size=(6000, 8))
    y = np.digitize(X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 7] / 2, [0, 1, 2])
    X, query = X[:, :7], np.arange(2000) // 20
    ours = FairRanker(model="trees", constraint=None).fit(X[:2000], y[:2000], query=query)
    parameters = {"objective": "lambdarank", "verbosity": -1, "num_threads": 1}
    theirs = lightgbm.train(parameters, lightgbm.Dataset(X[:2000], y[:2000], group=[20] * 100))
    mine, peer = (
        mean_ndcg(np.arange(4000) // 20, y[2000:], scores, 10)
        for scores in (ours.predict(X[2000:]), theirs.predict(X[2000:], num_threads=1))
    )
    assert mine > peer - 0.005


@pytest.mark.parametrize("estimator", [FairRanker, FairRegressor])
def test_monotone_trees_never_turn_back(estimator):
    data = biased(6, rows=600)
    data["X"][:, 4] = np.sin(2 * data["X"][:, 4])
    steps = np.linspace(-3, 3, 40)
    turns = []
    for monotone in (None, {4: 1, 1: -1}):
        model = estimator(model="trees", n_rounds=15, monotone=monotone).fit(**data)
        for column, sign in [(4, 1), (1, -1)]:
            grid = data["X"][:50].repeat(40, axis=0)
            grid[:, column] = np.tile(steps, 50)
            turns.append((sign * np.diff(model.predict(grid).reshape(50, 40))).min() < -1e-12)
    assert turns == [True, True, False, False]


def test_training_names_the_rows_of_its_verdict(cli, tmp_path):
    data = biased(8, rows=600, n_queries=30)
    table = pl.DataFrame(data.pop("X")).with_columns(**data).rename({"y": "label"})
    table.write_csv(path := tmp_path / "table.csv")
    flags = "--group group --model trees --rounds 10 --tolerance 0.9 -o"
    result = cli("train", "ranker", path, *flags.split(), tmp_path / "model")
    assert result.out.startswith("MET: The tolerance of 0.9 is met on the out-of-fold data")
    assert load(tmp_path / "model").checks_[0]["verdict"] == "pass"


def test_threads_change_no_score_and_print_nothing(capfd):
    data = biased(9, rows=400, n_queries=1)
    models = [FairRanker(model="trees", n_rounds=8, n_jobs=n).fit(**data) for n in (1, 3)]
    np.testing.assert_array_equal(*(model.predict(data["X"]) for model in models))
    assert not capfd.readouterr().out
