"""Certified rankers and regressors, and each way to a false certificate."""

import json

import numpy as np
import polars as pl
import pytest
from certificates.boards import FEATURES, board, copies, ranker, with_warnings
from ranker.oracles import plain_rates
from ranker.samples import biased

from evenrank import FairRanker, FairRegressor, load
from evenrank.data.features import encode_features
from evenrank.errors import InputError, ModelFileError
from evenrank.fairness.halves import split_in_halves
from evenrank.models.base import fitted_state
from evenrank.models.ranker import blending, certifying
from evenrank.models.ranker.blending import Blends
from evenrank.models.ranker.problem import Sample
from evenrank.storage.file import read_model, save_model

BOARD = board(500)


@pytest.fixture(scope="module")
def model():
    return ranker(BOARD)


def test_the_kept_model_is_the_one_that_was_tested(monkeypatch):
    seen = []

    def remembered(*arguments):
        seen.append(split_in_halves(*arguments))
        return seen[0]

    monkeypatch.setattr(certifying, "split_in_halves", remembered)
    model = ranker(board(300, each=20), tolerance=0.1)
    fitting, tested = seen[0][:2]
    scores = model.predict(pl.DataFrame(tested.features))
    gap = np.ptp(
        plain_rates("cross_group", tested.queries, tested.labels, tested.groups.codes, scores)
    )
    assert model.certified_ and model.satisfied_ and model.queries_needed_ is None
    assert 0 < model.certificate_["step"] < 100
    assert model.gaps_["cross_group"] == pytest.approx(gap) == model.checks_[0]["value"]
    assert gap < model.checks_[0]["high"] <= 0.1

    # Nothing is learnt from the tested half, not even a feature's scale.
    wild = [column * 1000 if column.dtype.is_float() else column for column in tested.features]
    other = seen[0]._replace(testing=type(tested)(**vars(tested) | {"features": wild}))
    monkeypatch.setattr(certifying, "split_in_halves", lambda *_: other)
    again = ranker(board(300, each=20), tolerance=0.1)
    assert fitted_state(again).features == fitted_state(model).features
    assert again.baseline_.results_["train"] == model.baseline_.results_["train"]
    assert fitting.n_queries == tested.n_queries == 150


def test_the_order_of_rows_and_the_threads_play_no_part(model):
    other = ranker(BOARD.sample(fraction=1, shuffle=True, seed=0), n_jobs=2)
    assert other.certificate_["step"] == model.certificate_["step"]
    np.testing.assert_array_equal(other.coef_, model.coef_)


def test_too_few_queries_say_how_many_would_do():
    small = ranker(board(90, seed=1))
    assert not (small.certified_ or small.satisfied_) and 150 < small.queries_needed_ < 1000
    assert f"about {small.queries_needed_:,} queries" in small.said
    assert small.said.count("TargetMissedWarning") == 1
    assert ranker(board(small.queries_needed_, seed=1)).certified_


def test_no_confidence_means_no_certificate():
    plain = ranker(board(50), confidence=None)
    assert (plain.certified_, plain.queries_needed_, plain.certificate_) == (False, None, None)


def rare_group():
    is_other = (pl.col("query") < 12) & (pl.col("experience") * 10 % 3 < 1)
    gender = pl.when(is_other).then(pl.lit("other")).otherwise("gender")
    return BOARD.with_columns(gender=gender)


@pytest.mark.parametrize(
    ("table", "roles", "why"),
    [
        (board(8, each=800), {}, "the weight of 3 queries"),
        (board(150).with_columns(query=pl.col("query").clip(100)), {}, "a test needs 20"),
        (rare_group(), {}, "“other”"),
        (copies(board(20), 25), {}, "10 of them independent"),
        (
            BOARD.with_columns(who=pl.col("query") % 12),
            {"query": "query", "user": "who"},
            "6 of them",
        ),
        (BOARD.with_columns(user=pl.col("query") % 12), {}, "6 of them independent"),
    ],
    ids=["long lists", "one long list", "rare group", "copies", "named users", "a user column"],
)
def test_little_independent_evidence_certifies_nothing(table, roles, why):
    if why == "a test needs 20":  # Whichever half has the long list, some seed tests on it.
        model = next(
            fitted
            for seed in range(9)
            if why in (fitted := ranker(table, tolerance=0.3, random_state=seed)).said
        )
    else:
        model = ranker(table, roles, tolerance=0.3)
    assert not model.certified_ and why in model.said
    assert model.queries_needed_ > model.certificate_["size"]


def test_a_variance_of_zero_is_no_proof():
    flawless = ranker(board(60).with_columns(leak=pl.col("label")))
    assert flawless.gaps_ == {"cross_group": 0} and not flawless.certified_
    assert flawless.checks_[0]["high"] >= 3 / 31


@pytest.mark.parametrize("seed", range(4))
def test_noise_and_ties_are_no_solution(seed):
    values = np.random.default_rng(seed).normal(size=BOARD.height) * bool(seed)
    model = ranker(BOARD.select("query", "gender", "label", x=values), tolerance=0.2)
    assert not model.certified_ and model.queries_needed_ is None and "chance" in model.said


def test_a_target_out_of_reach_asks_for_no_queries():
    model = ranker(BOARD.select("query", "gender", "label", x="score"))
    assert not model.certified_ and model.queries_needed_ is None
    assert "not likely to help" in model.said


@pytest.mark.parametrize(
    ("parameters", "roles", "message"),
    [
        ({}, {"validation": BOARD}, "steers the fit"),
        ({"mixture": True}, {}, "a single model"),
        ({"constraint": None}, {}, "needs a constraint"),
        ({"confidence": 95}, {}, "from 0.5 to 0.9999"),
    ],
)
def test_what_cannot_be_certified_is_refused(parameters, roles, message):
    with pytest.raises(InputError, match=message):
        ranker(BOARD, roles, **parameters)


def test_a_regression_on_one_list_is_certified_by_rows():
    data, fresh = (biased(seed, rows, levels=0) for seed, rows in [(0, 5000), (1, 2500)])
    model = FairRegressor(tolerance=0.1, confidence=0.95)
    model.fit(data["X"], 50 + 10 * data["y"], group=data["group"])
    assert model.certified_ and model.certificate_["unit"] == "rows"
    scores, labels = model.predict(fresh["X"]), 50 + 10 * fresh["y"]
    assert np.ptp(plain_rates("cross_group", [0] * 2500, labels, fresh["group"], scores)) < 0.12
    assert np.mean((scores - labels) ** 2) == pytest.approx(model.results_["held_out"]["mse"], 0.1)


def test_every_kind_of_constraint_is_certified_at_once(monkeypatch):
    monkeypatch.setattr(blending, "STEPS", 3)
    table = BOARD.with_columns(region=pl.col("query") % 2, age=pl.col("item").hash() % 40)
    names = ["marginal", "in_group", "symmetric", "user_group", "continuous"]
    roles = {"user_group": "region", "attribute": "age"}
    model = ranker(table, roles, constraint=names, robust="marginal", tolerance=0.15)
    assert model.certified_
    assert {check["metric"][:-4]: check["value"] for check in model.checks_} == pytest.approx(
        model.gaps_
    )


@pytest.mark.parametrize("kind", ["linear", "trees"])
def test_a_blend_scores_as_the_sum_of_its_models(kind):
    table = board(60)
    fair = ranker(table, model=kind, confidence=None, tolerance=0.01, n_rounds=8)
    other = ranker(table, model=kind, confidence=None, constraint=None, n_rounds=3, max_leaves=3)
    features = encode_features(fitted_state(fair).features, [table[name] for name in FEATURES])
    sample = Sample(features, None, table["query"].to_numpy(), None)
    for last in (fair.baseline_, other):
        ends = [fitted_state(end).scorer for end in (fair, last)]
        blends = Blends(*ends, sample)
        path = list(blends.scores(features))
        for step in (0, 1, 37, 100):
            np.testing.assert_allclose(
                blends.scorer(step).scores(features, 0), path[step], atol=1e-9
            )
        first, final = (scorer.scores(features, 0).reshape(-1, 30) for scorer in ends)
        spreads = [(scores - scores.mean(axis=1, keepdims=True)).std() for scores in (first, final)]
        expected = np.mean(spreads) * (first / spreads[0] + final / spreads[1]) / 2
        np.testing.assert_allclose(path[50], expected.ravel(), atol=1e-9)


def test_the_file_keeps_the_certificate(model, tmp_path):
    for saved in (model, ranker(board(10)), ranker(board(2))):
        saved.save(tmp_path / "model")
        loaded = load(tmp_path / "model")
        assert loaded.certificate_ == saved.certificate_ and loaded.checks_ == saved.checks_
        assert (loaded.satisfied_, loaded.confidence) == (saved.certified_, 0.95)
        np.testing.assert_array_equal(loaded.predict(BOARD), saved.predict(BOARD))


@pytest.mark.parametrize(
    "change",
    [
        {"checks": []},
        {"checks": [1]},
        {"confidence": 2},
        {"step": 101},
        {"needed": "x"},
        {"size": 0},
    ],
)
def test_a_damaged_certificate_is_refused(model, change, tmp_path):
    model.save(path := tmp_path / "model")
    stored = read_model(path)
    stored.fields["certificate"] |= change
    save_model(path, "ranker", stored.fields, stored.arrays)
    with pytest.raises(ModelFileError, match="damaged"):
        load(path)


def test_the_commands_show_it_and_exit_by_it(cli, tmp_path):
    table, saved = tmp_path / "table.csv", tmp_path / "model"
    train = "train", "ranker", table, "--group", "gender", "--confidence", 0.95, "-o", saved
    board(120).write_csv(table)
    passed = cli(*train, "--tolerance", 0.1)
    assert passed.status == 0
    for text in (passed.out, cli("show", saved).out):
        assert text.startswith("PASS: The target is certified") and "nothing drifts" in text
    missed = cli(*train, "--json")
    certificate = json.loads(missed.out)["certificate"]
    assert missed.status == 3 and certificate["queries_needed"] > 1000
    assert json.loads(cli("show", saved, "--json").out)["certificate"] == certificate


def test_a_group_that_got_nothing_is_named(cli, tmp_path):
    table, items = tmp_path / "table.csv", tmp_path / "items.csv"
    (rows := board(120)).drop("gender").write_csv(table)
    extra = pl.DataFrame({"item": ["z"], "gender": ["other"]})
    pl.concat([rows.select("item", "gender"), extra]).write_csv(items)
    flags = "--group", "gender", "--confidence", 0.95, "--tolerance", 0.3, "--items", items
    run = cli("train", "ranker", table, *flags, "-o", tmp_path / "model")
    assert run.status == 3 and "'other' has no candidates" in run.err
    assert "not likely to help" in run.err


def test_trees_are_certified():
    model = with_warnings(
        FairRanker(model="trees", tolerance=0.1, confidence=0.9, n_rounds=15).fit,
        board(300),
        "label",
        group="gender",
    )
    assert model.certified_
    assert model.gaps_["cross_group"] == pytest.approx(model.checks_[0]["value"])
