"""`target=` and `--target` for the rankers and the objective."""

import json

import numpy as np
import polars as pl
import pytest
from certificates.boards import FEATURES, board, with_warnings
from ranker.oracles import plain_rates
from ranker.test_impact import plain_ratio
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold

from evenrank import FairObjective, FairRanker, FairRegressor, Target, audit, load
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
TABLE = board(120, each=20).drop("score", "item")
# No column goes by a usual name, so only the target can say what each is.
RENAMED = TABLE.rename({"query": "opening", "label": "hired"})
COLUMNS = {"query": "opening", "label": "hired", "group": "gender"}
IMPACT = Target(k=5, min_impact=0.9, columns=COLUMNS)
GAPS = Target(constraint="marginal", tolerance=0.03, columns=COLUMNS)


def by_keywords(kind=FairRanker, **keywords):
    return kind(**keywords).fit(TABLE, "label", group="gender")


def plain_gap(name, scores):
    is_female = (TABLE["gender"] == "female").cast(int)
    return np.ptp(plain_rates(name, TABLE["query"], TABLE["label"].to_numpy(), is_female, scores))


def test_a_target_with_only_an_impact_ratio_trains_under_only_that():
    model = FairRanker(target=IMPACT).fit(RENAMED)
    assert model.target_ == IMPACT
    assert model.satisfied_ and model.gaps_ == {}
    assert {check["metric"] for check in model.checks_} == {"impact_ratio"}
    assert model.impact_ratio_ == pytest.approx(plain_ratio(TABLE, model.predict(RENAMED)))
    assert model.checks_ == by_keywords(k=5, min_impact=0.9).checks_


@pytest.mark.parametrize("kind", [FairRanker, FairRegressor])
def test_a_file_gives_the_model_that_its_keywords_give(kind, tmp_path):
    GAPS.save(tmp_path / "target.toml")
    model = kind(target=tmp_path / "target.toml").fit(RENAMED)
    expected = by_keywords(kind, constraint="marginal", tolerance=0.03)
    np.testing.assert_array_equal(model.predict(TABLE), expected.predict(TABLE))
    assert model.gaps_ == {"marginal": pytest.approx(plain_gap("marginal", model.predict(TABLE)))}
    assert model.target_ == GAPS


@pytest.mark.parametrize(
    ("target", "keywords", "expected"),
    [
        (GAPS, {"tolerance": 0.01}, GAPS.replace(tolerance=0.01)),
        (GAPS, {"constraint": "parity"}, GAPS.replace(constraint="parity")),
        (GAPS, {"min_impact": 0.7, "k": 4}, GAPS.replace(min_impact=0.7, k=4)),
        (GAPS.replace(min_impact=0.7), {"constraint": None}, IMPACT.replace(k=10, min_impact=0.7)),
        (IMPACT, {"k": 10}, IMPACT.replace(k=10)),
        (IMPACT, {"constraint": "in_group"}, IMPACT.replace(constraint="in_group", tolerance=0.01)),
        (GAPS.replace(constraint=None), {"constraint": "marginal"}, GAPS),
        (Target(columns=COLUMNS), {"tolerance": 0.03}, GAPS.replace(constraint="cross_group")),
        (GAPS.replace(constraint=None, checks="marginal_gap"), {}, GAPS),
    ],
)
def test_keywords_override_the_target_and_its_checks_narrow_it(target, keywords, expected):
    model = FairRanker(target=target, **keywords).fit(RENAMED)
    assert model.target_ == expected
    required = {(check["metric"], check["required"]) for check in model.checks_}
    assert required == {(bound.metric, bound.required) for bound in expected.bounds}


def test_a_model_without_a_target_records_the_one_that_it_was_held_to():
    columns = {"label": "label", "group": "gender"}
    assert by_keywords().target_ == Target(
        constraint="cross_group", tolerance=0.01, columns=columns
    )


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"max_per_provider": 2}, "a ranker cannot hold max_per_provider"),
        ({"min_exposure": 0.8}, "a ranker cannot hold min_exposure"),
        ({"tolerance": 0.05}, "choose with constraint="),
        ({"checks": "adjusted_impact_ratio"}, "cannot hold adjusted_impact_ratio"),
        ({"by": "education"}, "within each segment of 'education'"),
        ({"cutoff": 0.5}, "about decisions"),
        ({"count": "people"}, "about decisions"),
        ({"min_impact": None}, "state a target"),
    ],
)
def test_what_a_ranker_cannot_hold_is_refused(changes, words):
    with pytest.raises(InputError, match=words):
        FairRanker(target=IMPACT.replace(**changes)).fit(RENAMED)


def test_a_target_that_the_data_fills_in_is_refused_alike():
    with pytest.raises(InputError, match="about decisions"):
        FairRanker(target=Target(cutoff=0.5, columns=COLUMNS), tolerance=0.05).fit(RENAMED)


def test_columns_that_the_fit_has_no_use_for_are_neither_needed_nor_features():
    target = IMPACT.replace(provider="agency", user_group="region", score="earlier")
    table = RENAMED.with_columns(region=pl.col("opening") % 2, earlier=pl.col("hired") * 1.0)
    for rows in (RENAMED, table):
        assert list(FairRanker(target=target).fit(rows).feature_names_in_) == FEATURES
        model = FairRanker(target=target).fit(rows, rows["hired"].to_numpy())
        assert list(model.feature_names_in_) == FEATURES


def test_the_targets_columns_stand_in_for_arguments_that_are_left_out():
    expected = FairRanker(target=GAPS).fit(RENAMED).predict(RENAMED)
    X, y = RENAMED.drop("hired").to_pandas(), RENAMED["hired"].to_numpy()
    np.testing.assert_array_equal(FairRanker(target=GAPS).fit(X, y).predict(X), expected)
    held_out = FairRanker(target=GAPS).fit(X, y, validation={"X": X, "y": y})
    assert held_out.results_["validation"] == held_out.results_["train"]
    for changes in ({"features": ["experience"]}, {"drop": FEATURES[1:]}):
        chosen = FairRanker(target=GAPS.replace(**changes)).fit(X, y)
        assert list(chosen.feature_names_in_) == ["experience"]


def test_a_column_that_is_given_replaces_the_targets():
    X, site = RENAMED["experience", "skills_test"].to_numpy(), np.arange(TABLE.height) % 3
    model = FairRanker(target=GAPS).fit(X, RENAMED["hired"], query=RENAMED["opening"], group=site)
    assert {rate["group"] for rate in model.results_["train"]["rates"]} == {"0", "1", "2"}
    assert not model.target_.roles.group


def test_lists_are_not_silently_merged_when_the_targets_query_is_absent():
    X, y, gender = RENAMED["experience", "skills_test"], RENAMED["hired"], RENAMED["gender"]
    with pytest.raises(InputError, match=r"'opening' for the query.*query="):
        FairRanker(target=GAPS).fit(X, y, group=gender)
    with pytest.raises(InputError, match=r"'opening' for the query.*query="):
        FairObjective(y, target=GAPS, group=gender)


def test_it_works_in_a_search():
    model = FairRanker(target=GAPS)
    assert clone(model).get_params() == model.get_params()
    search = GridSearchCV(model, {"tolerance": [0.001, 0.5]}, cv=KFold(2), error_score="raise")
    X, y = RENAMED.drop("hired").to_pandas(), RENAMED["hired"].to_numpy()
    best = search.fit(X, y).best_estimator_
    assert best.target_ == GAPS.replace(**search.best_params_)
    assert best.score(X, y) == pytest.approx(1 - best.results_["train"]["error"])


def test_a_saved_model_keeps_its_target_after_the_file_has_gone(tmp_path):
    IMPACT.save(path := tmp_path / "target.toml")
    FairRanker(target=path, min_impact=0.8).fit(RENAMED).save(tmp_path / "m")
    path.unlink()
    loaded = load(tmp_path / "m")
    assert loaded.target_ == Target.load(tmp_path / "m") == IMPACT.replace(min_impact=0.8)
    assert clone(loaded).fit(RENAMED).checks_ == loaded.checks_
    assert FairRanker(target=tmp_path / "m").fit(RENAMED).checks_ == loaded.checks_


def test_a_reference_group_is_never_set_aside():
    rare = pl.when(pl.int_range(pl.len()) % 60 == 1).then(pl.lit("x")).otherwise("gender")
    table, target = RENAMED.with_columns(gender=rare), IMPACT.replace(min_group_share=0.02)
    assert [entry["group"] for entry in FairRanker(target=target).fit(table).set_aside_] == ["x"]
    model = FairRanker(target=target.replace(reference="x")).fit(table)
    assert not model.set_aside_
    assert "x" in {check["group"] for check in model.checks_}


def test_a_miss_says_that_the_ranker_is_stricter_than_the_reference():
    table = RENAMED.select(*COLUMNS.values(), "experience")
    model = with_warnings(FairRanker(target=IMPACT.replace(reference="male")).fit, table)
    assert not model.satisfied_
    assert "stricter than an audit against the target's reference" in model.said


def test_short_lists_count_if_the_target_vouches_for_them():
    short = board(600, seed=1, each=20).drop("score", "item")
    table = pl.concat([TABLE, short.with_columns(query=1000 + np.arange(12_000) // 4)])
    target = Target(k=5, min_impact=0.9, whole_pool=True, columns={"group": "gender"})
    model = FairRanker(target=target).fit(table)
    assert model.satisfied_
    assert (
        plain_ratio(table, model.predict(table)) >= 0.9 > plain_ratio(TABLE, model.predict(TABLE))
    )


def test_an_objective_takes_a_target():
    given = {"query": TABLE["query"], "group": TABLE["gender"], "held_out": 0}
    scores = TABLE["skills_test"].to_numpy() + np.linspace(0, 1e-6, TABLE.height)
    objective = FairObjective(TABLE["label"], target=GAPS.replace(k=5), min_impact=0.9, **given)
    objective.judge(scores)
    gap, *ratios = objective.checks_
    assert (gap["required"], gap["value"]) == (0.03, pytest.approx(plain_gap("marginal", scores)))
    assert min(check["value"] for check in ratios) == pytest.approx(plain_ratio(TABLE, scores))
    assert objective.target_.k == 5


@pytest.mark.parametrize("command", ["train ranker -o m", "evaluate ranker --folds 2"])
def test_the_commands_take_a_file(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    RENAMED.write_csv("t.csv")
    IMPACT.save("target.toml")

    def result(flags):
        return json.loads(cli(*command.split(), "t.csv", "--json", *flags.split()).out)

    columns = "--query opening --label hired --group gender"
    assert result("--target target.toml") == result(f"{columns} --min-impact 0.9 -k 5")
    overridden = result("--target target.toml --min-impact 0.7 -k 4")
    assert overridden == result(f"{columns} --min-impact 0.7 -k 4")
    IMPACT.replace(capacity=3).save("target.toml")
    refused = cli(*command.split(), "t.csv", "--target", "target.toml")
    assert refused.status == 2 and "a ranker cannot hold --capacity" in refused.err


@pytest.mark.parametrize(
    "target",
    [
        IMPACT,
        GAPS,
        IMPACT.replace(reference="female"),
        IMPACT.replace(checks="impact_ratio"),
    ],
    ids=repr,
)
def test_an_exact_audit_under_the_same_target_agrees(target):
    model = FairRanker(target=target).fit(RENAMED)
    for fitted in (model, model.baseline_):
        scored = RENAMED.with_columns(score=fitted.predict(RENAMED))
        passes = audit(scored, target=target, exact=True).verdict == "pass"
        assert passes == fitted.satisfied_ == (fitted is model)


def test_a_reference_may_be_of_crossed_columns_or_of_one_that_is_not_read(cli, tmp_path):
    site = np.array(["north", "south"])[np.arange(TABLE.height) % 2]
    RENAMED.with_columns(site=site).write_csv(table := tmp_path / "t.csv")
    changes = {"group": ["gender", "site"], "user_group": "income"}
    IMPACT.replace(reference=["male", "north", "high"], **changes).save(path := tmp_path / "t.toml")
    run = cli("train", "ranker", table, "--target", path, "-o", tmp_path / "m", "--json")
    assert json.loads(run.out)["audit"]["settings"]["reference"] == ["male & north"]
