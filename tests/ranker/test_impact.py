import json

import numpy as np
import polars as pl
import pytest
from certificates.boards import FEATURES, board, with_warnings

from evenrank import FairObjective, FairRanker, FairRegressor, audit, load
from evenrank.data.candidates import Candidates
from evenrank.data.groups import Groups
from evenrank.errors import InputError
from evenrank.models.ranker.rates import RateTable

TABLE = board(200, each=20).drop("score", "item")
FRESH = board(2000, seed=1, each=20).drop("score", "item")


def fit(table=TABLE, roles=None, **parameters):
    model = FairRanker(**{"min_impact": 0.9, "k": 5} | parameters)
    return with_warnings(model.fit, table, "label", **{"group": "gender"} | (roles or {}))


def plain_ratio(table, scores, groups=("gender",), k=5):
    """A tie across the cut shares the places that are left."""
    first, last = (
        pl.col("s").rank(method, descending=True).over("query").cast(int)
        for method in ("min", "max")
    )
    chosen = ((k - first + 1) / (last - first + 1)).clip(0, 1)
    rates = table.with_columns(s=scores).with_columns(s=chosen).group_by(groups).agg(pl.mean("s"))
    return rates["s"].min() / rates["s"].max()


@pytest.fixture(scope="module")
def linear():
    return fit()


def test_the_ratio_is_met_and_is_the_audits(linear):
    scores = linear.predict(TABLE.drop("gender"))
    assert linear.satisfied_
    assert linear.gaps_ == {}
    assert linear.baseline_.impact_ratio_ < 0.7
    assert 0.9 <= linear.impact_ratio_ < 0.97
    assert linear.impact_ratio_ == pytest.approx(plain_ratio(TABLE, scores))
    audited = audit(TABLE.with_columns(score=scores), group="gender", k=5)
    for check in linear.checks_:
        assert check["value"] == pytest.approx(audited.find("impact_ratio", check["group"]).value)
    assert plain_ratio(FRESH, linear.predict(FRESH)) > 0.87


def test_it_is_no_less_accurate_than_a_blend_with_parity(linear):
    parity = fit(min_impact=None, constraint="parity")
    free, even = (model.predict(TABLE) for model in (parity.baseline_, parity))
    blends = ((1 - share) * free + share * even for share in np.linspace(0, 1.2, 61))
    blend = next(scores for scores in blends if plain_ratio(TABLE, scores) >= linear.impact_ratio_)
    margins = np.subtract(*np.broadcast_arrays(blend.reshape(-1, 20, 1), blend.reshape(-1, 1, 20)))
    labels = TABLE["label"].to_numpy().reshape(-1, 20)
    error = (margins[labels[:, :, None] > labels[:, None, :]] < 0).mean()
    assert linear.results_["train"]["error"] <= error + 0.001


def test_smooth_rates_have_their_slopes_and_tend_to_the_true_ones():
    rng = np.random.default_rng(0)
    queries = np.repeat(np.arange(30), rng.integers(1, 12, 30))
    X, weights = rng.normal(size=(len(queries), 3)), np.array([1.0, -2, 0.5])
    groups = Groups(rng.integers(-1, 3, len(X)).astype(np.int32), ("a", "b", "c"))
    rows = Candidates(queries=queries, n_queries=30, labels=1.0 * (X[:, 0] > 0), groups=groups)
    table = RateTable([], rows, 1, 3)
    steps = [
        (table.ramp(X, weights + step, 1)[0] - table.ramp(X, weights - step, 1)[0]) / 2e-3
        for step in 1e-3 * np.eye(3)
    ]
    np.testing.assert_allclose(table.ramp(X, weights, 1)[1][1:], np.array(steps).T[1:], atol=1e-4)
    np.testing.assert_allclose(
        table.ramp(X, weights, 1e-5)[0], table.count(X @ weights)[0], atol=1e-4
    )


def test_trees_are_judged_out_of_fold_and_hold_on_new_lists():
    model = fit(model="trees", monotone={"skills_test": 1})
    assert model.satisfied_
    assert model.impact_ratio_ == model.results_["out_of_fold"]["impact"]["ratio"] >= 0.9
    assert plain_ratio(FRESH, model.predict(FRESH)) > 0.8
    better = TABLE.with_columns(pl.col("skills_test") + 5)
    assert (model.predict(better) >= model.predict(TABLE)).all()


def test_a_named_constraint_combines_with_it():
    model = fit(min_impact=0.8, constraint="cross_group", tolerance=0.05)
    assert model.satisfied_
    assert model.gaps_["cross_group"] <= 0.05
    assert plain_ratio(TABLE, model.predict(TABLE)) >= 0.8


def test_crossed_groups_validation_and_watch():
    def sited(table):
        return table.with_columns(site=np.random.default_rng(0).choice(["n", "s"], table.height))

    held = sited(FRESH.head(6000))
    roles = {"group": ["gender", "site"], "validation": held, "watch": "education"}
    model = fit(sited(TABLE), roles, min_impact=0.8)
    assert model.satisfied_
    assert len(model.checks_) == 4
    assert model.watched_
    ratio = plain_ratio(held, model.predict(held), ["gender", "site"])
    assert model.impact_ratio_ == pytest.approx(ratio)


def test_a_certificate_is_of_the_ratio_and_is_saved(tmp_path):
    model = fit(FRESH.head(16_000), min_impact=0.75, confidence=0.95)
    assert model.certified_
    assert [check["metric"] for check in model.checks_] == ["impact_ratio"]
    assert 0.75 < plain_ratio(FRESH, model.predict(FRESH)) < 0.95
    model.save(tmp_path / "m")
    assert load(tmp_path / "m").certificate_ == model.certificate_
    few = fit(confidence=0.95)
    assert not few.satisfied_
    assert few.queries_needed_ > 1000


@pytest.mark.parametrize("model", ["linear", "trees"])
def test_tied_scores_meet_nothing(model):
    fitted = fit(TABLE.select("query", "label", "gender", x=1.0), model=model)
    assert not fitted.satisfied_
    assert fitted.impact_ratio_ is None


def test_lists_no_longer_than_k_cannot_carry_the_ratio():
    with pytest.raises(InputError, match="too few lists are longer than 20"):
        fit(k=20)
    short = FRESH.head(12_000).with_columns(query=1000 + np.arange(12_000) // 4)
    model = fit(pl.concat([TABLE, short]))
    assert model.baseline_.impact_ratio_ > 0.9
    assert model.satisfied_
    assert plain_ratio(TABLE, model.predict(TABLE)) >= 0.9


def test_a_tiny_group_or_an_absent_one_cannot_pass():
    rare = pl.when(pl.int_range(pl.len()) % 200 == 7).then(pl.lit("x")).otherwise("gender")
    model = fit(TABLE.with_columns(gender=rare), min_impact=0.1)
    assert model.impact_ratio_ >= 0.1
    assert not model.satisfied_
    assert "min_group_share" in model.said
    third = pl.when(pl.int_range(pl.len()) % 5 == 0).then(pl.lit("x")).otherwise("gender")
    model = fit(TABLE.with_columns(gender=third), {"validation": TABLE}, min_impact=0.5)
    assert not model.satisfied_
    assert "'x' has no candidates" in model.said


def test_a_ratio_out_of_reach_is_reported():
    model = fit(TABLE.select("query", "label", "gender", "experience"))
    assert not model.satisfied_
    assert "an impact ratio of 0.9 in the top 5 is not met" in model.said


def test_the_group_is_no_feature_under_any_name():
    given = {"query": TABLE["query"], "group": TABLE["gender"]}
    disguised = np.c_[TABLE["experience"], TABLE["gender"] == "male"]
    for X in (TABLE.select(*FEATURES, "gender"), disguised):
        with pytest.raises(InputError, match="never sees the group"):
            FairRanker(min_impact=0.9).fit(X, TABLE["label"], **given)


def test_what_it_cannot_combine_with():
    for parameters, words in [
        ({"mixture": True}, "single model"),
        ({"solver": "proxy_lagrangian"}, "default solver"),
        ({"min_impact": 90}, "min_impact"),
    ]:
        with pytest.raises(InputError, match=words):
            fit(**parameters)
    with pytest.raises(InputError, match="each row's group"):
        fit(roles={"group": None})
    with pytest.raises(InputError, match="one list"):
        fit(TABLE.drop("query"), confidence=0.95)
    with pytest.raises(InputError, match="for a ranker"):
        FairRegressor(min_impact=0.9).fit(TABLE, "label", group="gender")


def test_an_objective_takes_it():
    X = TABLE["experience", "skills_test", "referral"].to_numpy()
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    given = {"query": TABLE["query"], "group": TABLE["gender"], "held_out": 0}
    objective, weights = FairObjective(TABLE["label"], min_impact=0.9, k=5, **given), [np.zeros(3)]
    for _ in range(100):
        weights.append(weights[-1] - X.T @ objective(X @ weights[-1])[0] / len(X))
    assert objective.judge(X @ weights[objective.best_round_])
    lowest = min(check["value"] for check in objective.checks_)
    assert lowest == pytest.approx(plain_ratio(TABLE, X @ weights[objective.best_round_]))


def test_the_commands(cli, tmp_path, monkeypatch, linear):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("t.csv")
    target = "t.csv", "--group", "gender", "--min-impact", 0.9, "-k", 5
    run = cli("train", "ranker", *target, "-o", "m")
    assert run.status == 0
    assert "impact ratio of 0.9 in the top 5 is met" in " ".join(run.out.split())
    assert load("m").checks_ == linear.checks_
    later = FRESH.head(4000).with_columns(
        pl.col("skills_test") - 10 * (pl.col("gender") == "female")
    )
    later.write_csv("later.csv")
    run = cli("evaluate", "ranker", *target, "--test", "later.csv", "--check", "--json")
    result, ratio = json.loads(run.out), plain_ratio(later, linear.predict(later))
    assert (run.status, result["verdict"]) == (3, "fail")
    assert f"is {ratio:.3f}" in result["summary"]
    assert "at least 0.9" in result["summary"]


@pytest.mark.parametrize("spoiled", ["one blank", "a third blank", "one typo", "titles"])
def test_nor_is_a_spoiled_copy_of_it(spoiled):
    row, gender = pl.int_range(pl.len()), pl.col("gender")
    copy = {
        "one blank": pl.when(row > 0).then(gender),
        "a third blank": pl.when(row % 3 > 0).then(gender),
        "one typo": pl.when(row > 0).then(gender).otherwise(pl.lit("mael")),
        "titles": gender + (row % 3).cast(str),
    }[spoiled]
    table = TABLE.with_columns(sex=copy)
    assert "sex" not in fit(table).feature_names_in_
    with pytest.raises(InputError, match="in the features, as 'sex'"):
        FairRanker(min_impact=0.9, k=5).fit(
            table["skills_test", "sex"], table["label"], query=table["query"], group=table["gender"]
        )


def test_a_rare_flag_is_no_copy():
    assert fit(TABLE.with_columns(flag=pl.int_range(pl.len()) % 500 == 0)).satisfied_


def test_parts_of_long_lists_do_not_stand_in_for_a_short_top():
    long = TABLE.with_columns(query=pl.int_range(pl.len()) // 500)
    model = fit(long, model="trees", k=2, min_impact=0.5)
    assert not model.satisfied_ and "cannot share a top 2" in model.checks_[0]["note"]


def test_each_fold_of_one_list_has_its_share_of_the_top(cli, tmp_path):
    TABLE.drop("query").write_csv(path := tmp_path / "one.csv")
    given = "evaluate", "ranker", path, "--group", "gender", "--min-impact", 0.8, "--folds", 4
    assert json.loads(cli(*given, "-k", 400, "--json").out)["k"] == 100
    assert "cannot share its top 2" in cli(*given, "-k", 2).err


def test_short_lists_do_not_earn_a_certificate():
    """They are nearly all women, whom they lift to the men's rate."""
    table = board(3000, each=8).select("query", "gender", "experience", "label")
    is_short = pl.col("query") % 5 < 2
    table = table.filter(~is_short | (pl.col("gender") == pl.col("gender").min()))
    table = table.with_columns(
        pl.col("experience") - 4 * (pl.col("gender") == pl.col("gender").min())
    )
    model = fit(table, min_impact=0.6, confidence=0.95)
    impact = model.results_["held_out"]["impact"]
    assert impact["ratio_in_whole_lists"] < 0.6 < model.checks_[0]["low"] and not model.certified_


def test_a_tolerance_that_bounds_nothing_is_refused():
    with pytest.raises(InputError, match="bounds nothing"):
        FairRanker(min_impact=0.9, k=5, tolerance=0.001).fit(TABLE, "label", group="gender")


def test_an_error_does_not_print_a_validation_frame():
    with pytest.raises(InputError, match=r"^validation: "):
        fit(roles={"validation": TABLE.drop("label")})
