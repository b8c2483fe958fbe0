"""Rankers that are trained and evaluated on logs of clicks."""

import json

import lightgbm
import numpy as np
import polars as pl
import pytest
from clicks.logs import LISTS, click_log, searches, simulation

from evenrank import FairObjective, FairRanker, FairRegressor, audit, load
from evenrank.errors import InputError, TargetMissedWarning

FEATURES, PROPENSITIES = simulation.FEATURES, simulation.PROPENSITIES
NAMES = {"query": "search", "impression": "time", "group": "group"}
NAMES |= {"item": "item", "position": "shown_at"}
FLAGS = [part for name, value in NAMES.items() for part in (f"--{name}", value)]
FLAGS += ["--label", "click", "--propensity", "estimate"]
pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")


def columns(log):
    return {role: log[name] for role, name in NAMES.items()}


def fit(log, model=None, **changes):
    given = columns(log) | {"propensity": "estimate"} | changes
    return (model or FairRanker()).fit(log[FEATURES], log["click"], **given)


def as_table(log):
    return log.select(*FEATURES, *NAMES.values(), "click")


def true_gap(scores, table):
    scored = table.with_columns(score=scores)
    return audit(scored, label="relevant", resamples=100, **LISTS).find("cross_group_gap").value


def test_the_gap_is_that_of_every_weighted_pair():
    log = click_log(60)
    model = fit(log, FairRanker(constraint="cross_group", tolerance=0.2), propensity=PROPENSITIES)
    weight = log["click"].to_numpy() / PROPENSITIES[log["shown_at"].to_numpy() - 1]
    weight, score, group = (
        np.reshape(values, (-1, 10)) for values in (weight, model.predict(log), log["group"])
    )
    pairs = weight[:, :, None] * (1 - weight[:, None])
    is_wrong = score[:, :, None] < score[:, None]
    cells = [(group[:, :, None] == code) & (group[:, None] != code) for code in (0, 1)]
    rates = [(pairs * is_wrong)[cell].sum() / pairs[cell].sum() for cell in cells]
    assert model.gaps_["cross_group"] == pytest.approx(abs(rates[0] - rates[1]))


@pytest.mark.parametrize("family", ["linear", "trees"])
def test_weighted_clicks_close_the_true_gap(family):
    model, fresh = fit(click_log(1000), FairRanker(model=family)), searches(5000)
    assert true_gap(model.baseline_.predict(fresh), fresh) > 0.07
    gap = true_gap(model.predict(fresh), fresh)
    assert model.gaps_["cross_group"] <= 0.01 and gap < min(0.04, model.gap_bounds_["cross_group"])


def test_raw_clicks_satisfy_nothing_as_they_leave_a_true_gap():
    with pytest.warns(TargetMissedWarning, match="look like clicks"):
        model = fit(click_log(1000), position=None, propensity=None)
    assert model.gaps_["cross_group"] <= 0.01 and not model.satisfied_
    assert true_gap(model.predict(searches(5000)), searches(5000)) > 0.04


def test_values_names_a_file_and_the_command_give_one_model(cli, tmp_path):
    log = click_log(60)
    as_table(log).sample(fraction=1, shuffle=True, seed=0).write_csv(path := tmp_path / "log.csv")
    named = FairRanker().fit(as_table(log), "click", propensity="estimate", **NAMES)
    from_file = FairRanker().fit(path, "click", propensity="estimate", **NAMES)
    assert cli("train", "ranker", path, *FLAGS, "-o", tmp_path / "model").status == 3  # few clicks
    saved, expected = load(tmp_path / "model"), fit(log)
    for model in (named, from_file, saved):
        assert model.predict(log) == pytest.approx(expected.predict(log), abs=1e-6)
    assert saved.results_ == from_file.results_ and "propensities" in saved.results_["train"]


def test_a_propensity_by_row_is_one_by_position():
    log = click_log(60)
    chances = PROPENSITIES[log["shown_at"].to_numpy() - 1]
    expected = fit(log, propensity=PROPENSITIES).coef_
    table = as_table(log).with_columns(seen=chances)
    assert fit(log, propensity=chances, position=None).coef_ == pytest.approx(expected)
    assert FairRanker().fit(table, "click", propensity="seen", **NAMES).coef_ == pytest.approx(
        expected
    )


def test_rows_that_were_never_shown_keep_a_model_from_passing(cli, tmp_path):
    log = click_log(200, depth=5)
    model = fit(log)
    assert model.gaps_["cross_group"] <= 0.01 and not model.satisfied_
    model.save(tmp_path / "model")
    assert "never shown" in load(tmp_path / "model").checks_[0]["note"]
    as_table(log).write_csv(path := tmp_path / "log.csv")
    given = [path, *FLAGS, "--tolerance", 0.5]
    assert cli("train", "ranker", *given, "-o", tmp_path / "model").status == 3
    assert cli("evaluate", "ranker", *given, "--folds", 2, "--strict").status == 3


def test_a_validation_set_is_weighed_as_the_training_set():
    log = click_log(200)
    first, second = log.filter(pl.col("search") < 150), log.filter(pl.col("search") >= 150)
    held_out = {"X": second[FEATURES], "y": second["click"]} | columns(second)
    model = fit(first, validation=held_out, propensity=PROPENSITIES)
    arguments = {"impression": "time", "position": "shown_at", "propensity": PROPENSITIES}
    scored = second.with_columns(score=model.predict(second))
    audited = audit(scored, label="click", resamples=100, **LISTS, **arguments)
    assert model.gaps_["cross_group"] == pytest.approx(audited.find("cross_group_gap").value)
    with pytest.raises(InputError, match="validation set needs a position"):
        fit(first, validation=held_out | {"position": None})


def test_a_validation_set_may_have_an_estimate_of_its_own():
    log = click_log(200)
    held_out = {"X": log[FEATURES], "y": log["click"], "propensity": "estimate"} | columns(log)
    model = fit(log, validation=held_out, propensity=np.ones(10))
    assert model.results_["validation"]["pairs"] == fit(log).results_["train"]["pairs"]


def test_a_short_log_gives_the_gap_too_roughly_to_meet_a_tolerance(tmp_path):
    log = click_log(60)
    fit(log, FairRanker(tolerance=0.02), propensity=PROPENSITIES).save(tmp_path / "model")
    [check] = load(tmp_path / "model").checks_
    assert check["verdict"] == "inconclusive" and "only to within about" in check["note"]
    objective = FairObjective(log["click"], propensity=PROPENSITIES, **columns(log))
    assert not objective.judge(fit(log, propensity=PROPENSITIES).predict(log))
    assert fit(click_log(1000), FairRanker(tolerance=0.05), propensity=PROPENSITIES).satisfied_


def test_a_position_is_no_feature_beside_a_column_of_propensities():
    table = as_table(click_log(60)).with_columns(seen=1 / pl.col("shown_at"))
    table, names = table.rename({"shown_at": "position"}), NAMES | {"position": None}
    model = FairRanker().fit(table, "click", propensity="seen", **names)
    assert list(model.feature_names_in_) == FEATURES


def test_a_search_is_never_on_both_sides_of_a_split(cli, tmp_path):
    """Its items' features are noise, which trees can only learn by heart."""
    noise = np.random.default_rng(0).normal(size=(600, 3))
    log = click_log(60, 20)
    log = log.with_columns(pl.DataFrame(noise[log["item"].to_numpy()], FEATURES))
    model = fit(log, FairRanker(model="trees", constraint=None))
    assert model.results_["out_of_fold"]["error"] > 0.4
    assert fit(log, FairRanker(confidence=0.95)).certificate_["independent"] == 30
    as_table(log).write_csv(path := tmp_path / "log.csv")
    flags = "--model", "trees", "--folds", 2, "--tolerance", 0.5, "--json"
    held_out = json.loads(cli("evaluate", "ranker", path, *FLAGS, *flags).out)["unconstrained"]
    assert held_out["error"] > 0.4 and held_out["dcg"] > 0 and "ndcg" not in held_out


def test_the_objective_trains_a_model_of_ones_own():
    log, fresh = click_log(1000), searches(5000)
    objective = FairObjective(log["click"], propensity="estimate", **columns(log))
    data = lightgbm.Dataset(log[FEATURES].to_numpy(), log["click"].to_numpy())
    parameters = {"objective": objective, "verbose": -1, "num_threads": 1, "num_leaves": 8}
    booster = lightgbm.train(parameters, data, 100)
    X = fresh[FEATURES].to_numpy()
    scores = booster.predict(X, num_iteration=objective.best_round_, num_threads=1)
    seen = log[FEATURES].to_numpy()
    objective.judge(booster.predict(seen, num_iteration=objective.best_round_, num_threads=1))
    [check] = objective.checks_
    assert check["value"] <= 0.01 and "only to within about" in check["note"]
    assert true_gap(scores, fresh) < 0.08


def test_a_regressor_predicts_relevance_and_not_clicks():
    log = click_log(200)
    model = fit(log, FairRegressor(constraint=None), propensity=PROPENSITIES)
    assert model.predict(log).mean() == pytest.approx(log["relevant"].mean(), abs=0.02)


@pytest.mark.parametrize(
    ("model", "changes", "cause"),
    [
        (FairRanker(solver="proxy_lagrangian"), {}, "default solver"),
        (FairRanker(constraint="continuous"), {"attribute": np.arange(6000.0)}, "bands"),
        (FairRanker(), {"item": None}, "items that change position"),
        (FairRanker(), {"position": None}, "where each row was shown"),
        (FairRanker(), {"propensity": [1, 0.5]}, "one for each position"),
        (FairRegressor(), {}, "no label to predict"),
    ],
)
def test_what_cannot_be_trained_is_refused(model, changes, cause):
    with pytest.raises(InputError, match=cause):
        fit(click_log(60, depth=8), model, **changes)
