"""What keeps a fit whose figures are within its target from meeting it."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from ranker.oracles import all_pairs, plain_rates
from ranker.samples import biased

from evenrank import FairRanker, FairRegressor, audit, evaluate, load
from evenrank.errors import InputError
from evenrank.storage.file import read_model, save_model

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
FEATURES = [f"x{at}" for at in range(6)]


def as_table(data):
    features = pl.DataFrame(data["X"], FEATURES)
    return features.with_columns(label=data["y"], query=data["query"], sex=data["group"])


def outcome(model):
    [check] = model.checks_
    return check["verdict"], check["note"]


def reloaded(model, tmp_path, *absent):
    """The model from its file, which is written without the `absent` fields."""
    model.save(path := tmp_path / "model")
    kind, fields, arrays = read_model(path)[:3]
    save_model(path, kind, {name: fields[name] for name in fields.keys() - {*absent}}, arrays)
    return load(path)


@pytest.mark.parametrize("estimator", [FairRanker, FairRegressor])
def test_a_tolerance_needs_pairs_that_can_resolve_it(estimator, tmp_path):
    data = biased(3, rows=40, n_queries=12)
    better, worse = (data["group"][rows] for rows in all_pairs(data["query"], data["y"]))
    fewest = min((better < worse).sum(), (better > worse).sum())
    assert estimator(tolerance=1.01 / fewest).fit(**data).satisfied_
    coarse = estimator(tolerance=0.99 / fewest).fit(**data)
    for model in (coarse, reloaded(coarse, tmp_path)):
        assert not model.satisfied_ and outcome(model)[0] == "inconclusive"
        assert "the pairs are too few for cross_group" in outcome(model)[1]


def test_an_impact_ratio_needs_places_that_can_resolve_it():
    data = biased(1, rows=120, n_queries=1)
    data["X"] = data["X"][:, 4:]
    few, enough = (FairRanker(min_impact=0.6, k=k).fit(**data) for k in (4, 40))
    assert few.impact_ratio_ >= 0.6 and not few.satisfied_ and enough.satisfied_
    assert "is due only about 2 in the top k" in few.checks_[0]["note"]


def test_trees_that_saw_every_row_meet_nothing(tmp_path):
    rows = {"X": np.c_[[0, 3, 1, 2]], "y": [0, 0, 1, 1], "group": [0, 1, 0, 1]}
    model = reloaded(FairRegressor(model="trees", tolerance=1).fit(**rows), tmp_path)
    assert "by heart" in outcome(model)[1] and model.gap_bounds_ == {"cross_group": None}


def test_no_constraint_is_no_verdict(cli, tmp_path):
    as_table(biased(0, rows=400)).drop("sex").write_csv(path := tmp_path / "t.csv")
    run = cli("train", "ranker", path, "-o", tmp_path / "m", "--json")
    printed = json.loads(run.out)
    assert (run.status, printed["satisfied"], printed["verdict"]) == (0, None, None)
    assert load(tmp_path / "m").satisfied_ is None and load(tmp_path / "m").gap_bounds_ == {}
    result = evaluate(FairRanker(), path, folds=2)
    assert result.satisfied is None and result.verdict != "pass"
    assert cli("evaluate", "ranker", path, "--folds", 2).status == 0


TABLE = as_table(biased(2, n_queries=100, levels=2))
STARTED = (TABLE["label"] == 1) & pl.Series(np.arange(TABLE.height) % 7 > 0)
LEAKS = {
    "a copy": TABLE["label"] * 40.0,
    "most of the chosen": STARTED.cast(int),
    "words": STARTED.cast(str).replace({"true": "on payroll", "false": "none"}),
}


@pytest.mark.parametrize("family", ["linear", "trees"])
@pytest.mark.parametrize("leak", LEAKS)
def test_a_feature_that_gives_the_label_away_is_named(leak, family, tmp_path):
    table, model = TABLE.with_columns(later=LEAKS[leak]), FairRanker(model=family, tolerance=0.1)
    model.fit(table, "label", group="sex")
    for found in (model, reloaded(model, tmp_path)):
        assert outcome(found)[0] == "inconclusive" and "from 'later', which" in outcome(found)[1]
        assert found.gap_bounds_ == {"cross_group": None}
    model.set_params(trust_features=True).fit(table, "label", group="sex")
    assert model.satisfied_ and reloaded(model, tmp_path).satisfied_


def test_a_leak_passes_no_certificate_and_no_evaluation(cli, tmp_path):
    TABLE.with_columns(later=LEAKS["a copy"]).write_csv(path := tmp_path / "t.csv")
    for trusted in (False, True):
        model = FairRanker(tolerance=0.3, trust_features=trusted)
        result = evaluate(model, path, group="sex", folds=2)
        assert (result.verdict == "pass") == trusted == ("'later'" not in result.summary)
        assert (
            model.set_params(confidence=0.9).fit(path, "label", group="sex").certified_ == trusted
        )
    command = "train", "regressor", path, "--group", "sex", "-o", tmp_path / "m"
    assert (cli(*command).status, cli(*command, "--trust-features").status) == (3, 0)


@pytest.mark.parametrize("confidence", [None, 0.9])
def test_a_file_whose_figures_show_a_leak_claims_nothing(confidence, tmp_path):
    model = FairRanker(tolerance=0.3, trust_features=True, confidence=confidence)
    model.fit(TABLE.with_columns(later=LEAKS["a copy"]), "label", group="sex").save(tmp_path / "m")
    kind, fields, arrays = read_model(tmp_path / "m")[:3]
    del fields["parameters"]["trust_features"]
    save_model(tmp_path / "m", kind, fields, arrays)
    assert model.satisfied_ and not load(tmp_path / "m").satisfied_


@pytest.mark.parametrize("seed", range(5))
def test_a_strong_honest_feature_is_no_leak(seed):
    data = biased(seed, levels=0)
    data["X"][:, 5] = data["y"] + 0.15 * np.random.default_rng(99).normal(size=len(data["y"]))
    model = FairRanker(tolerance=0.05).fit(**data)
    assert model.results_["train"]["error"] < 0.06 and model.satisfied_


def crossed(seed, rows=3000):
    """Within each crossed group the order is as good, but `x0` reverses the sites for sex 1."""
    rng = np.random.default_rng(seed)
    sex, site, merit = *rng.integers(2, size=(2, rows)), rng.normal(size=rows)
    columns = {"x0": merit + rng.normal(size=rows) + 3 * sex * site, "x1": sex * site}
    columns["x1"] = columns["x1"] + 0.2 * rng.normal(size=rows)
    return pl.DataFrame(columns).with_columns(
        label=(merit > 0).astype(int), query=np.arange(rows) // 30, sex=sex, site=site
    )


@pytest.mark.parametrize("constraint", ["in_group", "symmetric"])
@pytest.mark.parametrize("features", [["x0"], ["x0", "x1"]])
def test_each_crossed_column_is_judged_as_an_audit_does(constraint, features, tmp_path):
    table, others = crossed(0), crossed(1)
    table, others = (
        rows.select(*features, "label", "query", "sex", "site") for rows in (table, others)
    )
    model = FairRanker(constraint=constraint, tolerance=0.06, min_group_share=0.01)
    model.fit(table, "label", group=["sex", "site"], validation=others)
    scores, checks = model.predict(others), reloaded(model, tmp_path).checks_
    assert [check["attribute"] for check in checks] == ["sex", "site", "sex & site"]
    for check in checks[:2]:
        rows = others["query"], others["label"], others[check["attribute"]]
        assert check["value"] == pytest.approx(np.ptp(plain_rates(constraint, *rows, scores)))
    assert model.gaps_[constraint] == max(check["value"] for check in checks)
    audited = audit(others.with_columns(score=scores), target=model.target_, exact=True)
    assert (audited.verdict == "pass") == model.satisfied_ == ("x1" in features)


def test_a_certificate_covers_each_crossed_column():
    model = FairRanker(constraint="in_group", tolerance=0.1, confidence=0.9)
    model.fit(crossed(0, 24_000).drop("x1"), "label", group=["sex", "site"])
    verdicts = {check["attribute"]: check["verdict"] for check in model.checks_}
    assert verdicts["sex & site"] == "pass" != verdicts["sex"] and not model.certified_


def test_a_file_that_lacks_the_crossed_columns_claims_nothing(tmp_path):
    model = FairRanker(constraint="in_group", tolerance=0.06)
    model.fit(crossed(0), "label", group=["sex", "site"]).save(tmp_path / "m")
    kind, fields, arrays = read_model(tmp_path / "m")[:3]
    rates = fields["results"]["train"]["rates"]
    rates[:] = [rate for rate in rates if "column" not in rate]
    save_model(tmp_path / "m", kind, fields, arrays)
    assert model.satisfied_ and "each column alone" in outcome(load(tmp_path / "m"))[1]


@pytest.mark.parametrize("has_queries", [True, False])
def test_rows_of_the_fit_are_not_held_out(has_queries):
    tables = [as_table(biased(seed)) for seed in (4, 5)]
    table, fresh = (rows if has_queries else rows.drop("query") for rows in tables)
    seen = table.filter(tables[0]["query"] < 30)
    model = FairRanker(tolerance=0.6)
    assert evaluate(model, table, group="sex", test=fresh).verdict == "pass"
    for given in ({"test": seen}, {"test": fresh, "validation": fresh}):
        result = evaluate(model, table, group="sex", **given)
        assert result.verdict == "inconclusive" and "100% of the rows" in result.summary
    assert model.fit(table, "label", group="sex", validation=fresh).satisfied_
    assert "copies of rows" in outcome(model.fit(table, "label", group="sex", validation=seen))[1]


def test_rows_that_are_equal_by_chance_are_held_out():
    tables = [as_table(biased(seed, n_queries=1)).drop("query") for seed in (4, 5)]
    table, fresh = (rows.select(pl.col("x0", "x4").round(), "label", "sex") for rows in tables)
    assert FairRanker(tolerance=0.9).fit(table, "label", group="sex", validation=fresh).satisfied_


FRAME = pd.DataFrame(TABLE.to_dict(as_series=False)).iloc[::2].sort_values("x0")


@pytest.mark.parametrize("argument", ["y", "query", "group", "user", "watch"])
def test_an_index_that_may_be_row_numbers_is_refused(argument):
    given = {"y": FRAME.label, "query": FRAME["query"], "group": FRAME.sex}
    renumbered = given.get(argument, FRAME["query"]).sort_index().reset_index(drop=True)
    for X in (FRAME[FEATURES], FRAME[FEATURES].to_numpy()):
        with pytest.raises(InputError, match=rf"index of .*\b{argument}\b.*to_numpy"):
            FairRanker().fit(X, **given | {argument: renumbered})


def test_a_label_that_is_a_column_shares_the_index_of_x():
    X = FRAME[[*FEATURES, "label"]].reset_index(drop=True)
    with pytest.raises(InputError, match="index of query is not that of X"):
        FairRanker().fit(X, "label", query=FRAME["query"], group=FRAME.sex)


def test_x_alone_may_be_renumbered():
    given = {"y": FRAME.label, "query": FRAME["query"], "group": FRAME.sex}
    renumbered = FairRanker().fit(FRAME[FEATURES].reset_index(drop=True), **given)
    assert renumbered.coef_ == pytest.approx(FairRanker().fit(FRAME[FEATURES], **given).coef_)
