"""A ranker whose good labels are named by `favorable` is the one trained on 1 and 0."""

import json

import numpy as np
import polars as pl
import pytest

from evenrank import FairObjective, FairRanker, FairRegressor, Target, audit, evaluate, load
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
CODINGS = [("defaulted", 0, 1), ("state", "Closed", "Written off"), ("code", 2, 7)]


@pytest.fixture(scope="module")
def plain():
    rng = np.random.default_rng(4)
    income, debt, noise = rng.normal(size=(3, 400))
    columns = {"query": np.arange(400) // 10, "sex": rng.choice(["f", "m"], 400)}
    label = 1 * (income - debt + 2 * noise > 0)
    return pl.DataFrame({**columns, "income": income, "debt": debt, "label": label})


def coded(plain, name, good, bad):
    values = pl.col("label").replace_strict({1: good, 0: bad})
    return plain.with_columns(values).rename({"label": name})


@pytest.mark.parametrize("kind", [FairRanker, FairRegressor])
@pytest.mark.parametrize(("name", "good", "bad"), CODINGS)
def test_a_saved_model_reads_labels_as_it_was_trained(plain, kind, name, good, bad, tmp_path):
    def fitted(table, label, **keywords):
        model = kind(tolerance=0.2)
        return model.fit(table[:300], label, group="sex", validation=table[300:], **keywords)

    table, expected = coded(plain, name, good, bad), fitted(plain, "label")
    fitted(table, name, favorable=good).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.coef_ == pytest.approx(expected.coef_) and model.coef_[0] > 0
    assert model.gaps_ == pytest.approx(expected.gaps_)
    assert model.score(table, table[name]) == pytest.approx(expected.score(plain, plain["label"]))
    scored = table.with_columns(score=model.predict(table))
    summary = audit(scored, target=tmp_path / "model", k=3).summary
    assert f"The good label is “{good}” in column “{name}”." in summary


def test_favorable_does_not_pass_to_new_labels_of_another_name(plain):
    table, repaid = coded(plain, *CODINGS[0]), plain["label"].alias("repaid")
    model = FairRanker().fit(table, "defaulted", favorable=0)
    with pytest.raises(InputError, match="about column 'defaulted', and these labels are 'repaid'"):
        model.score(table, repaid)
    assert model.score(table, table["defaulted"].to_numpy()) > 0.5
    X, query = table["income", "debt"], table["query"]
    validation = {"X": X, "y": repaid, "query": query}
    with pytest.raises(InputError, match="these labels are 'repaid'"):
        FairRanker().fit(X, table["defaulted"], query=query, favorable=0, validation=validation)


def test_arrays_and_plain_words(plain):
    X, y, query = plain["income", "debt"].to_numpy(), plain["label"].to_numpy(), plain["query"]
    expected = FairRanker().fit(X, y, query=query)
    validation = {"X": X, "y": 1 - y, "query": query}
    model = FairRanker().fit(X, 1 - y, query=query, favorable=0, validation=validation)
    accuracy = pytest.approx(expected.score(X, y, query=query))
    assert 1 - model.results_["validation"]["error"] == accuracy
    words = np.where(y, "Approved", "Denied")
    assert FairRanker().fit(X, words, query=query).score(X, words, query=query) == accuracy


def test_labels_named_like_a_bad_outcome_are_refused(plain):
    table = coded(plain, *CODINGS[0])
    for fit in (
        lambda: FairRanker().fit(table, "defaulted"),
        lambda: FairRegressor().fit(table["income", "debt"], table["defaulted"]),
        lambda: FairObjective(table["defaulted"], query=table["query"]),
        lambda: evaluate(FairRanker(), table, label="defaulted"),
        lambda: FairRanker().fit(plain["income", "debt"], plain["debt"].alias("risk")),
    ):
        with pytest.raises(InputError, match="named like a bad outcome"):
            fit()
    amounts = FairRegressor().fit(plain["income", "debt"], plain["debt"].alias("risk"))
    assert amounts.coef_ == pytest.approx([0, 1], abs=0.01)


def test_a_targets_favorable_is_about_its_own_label(plain):
    columns = {"label": "defaulted", "group": "sex"}
    target = Target(constraint="cross_group", tolerance=0.2, favorable=0, columns=columns)
    expected = FairRanker(tolerance=0.2).fit(plain, "label", group="sex").coef_
    model = FairRanker(target=target)
    assert model.fit(coded(plain, *CODINGS[0])).coef_ == pytest.approx(expected)
    for y in ("label", plain["label"]):
        with pytest.raises(InputError, match="is about column 'defaulted'"):
            model.fit(plain, y)
    assert model.fit(plain, "label", favorable=1).coef_ == pytest.approx(expected)


def test_an_objective_takes_it_and_refuses_a_booster_with_the_bad_labels(plain):
    y, scores = plain["label"].to_numpy(), plain["income"].to_numpy()
    keywords = {"query": plain["query"], "group": plain["sex"], "held_out": 0}
    expected = FairObjective(y, **keywords)(y, scores)
    for given in ({"favorable": 0}, {"target": Target(tolerance=0.01, favorable=0)}):
        objective = FairObjective(1 - y, constraint="cross_group", **keywords, **given)
        assert np.array_equal(objective(y, scores), expected)
        with pytest.raises(InputError, match="the label 1 where y is '0'"):
            objective(1 - y, scores)


def test_the_commands_take_it_and_say_so(plain, cli, tmp_path):
    coded(plain, *CODINGS[0]).write_csv(path := tmp_path / "loans.csv")
    options = path, "--group", "sex", "--label", "defaulted", "--favorable", 0, "--tolerance", 0.2
    sentence = "The good label is “0” in column “defaulted”."
    trained = cli("train", "ranker", *options, "-o", tmp_path / "model")
    for run in (trained, cli("show", tmp_path / "model")):
        assert sentence in " ".join(run.out.split())
    assert json.loads(cli("show", tmp_path / "model", "--json").out)["outcomes"][0]["good"] == ["0"]
    result = json.loads(cli("evaluate", "ranker", *options, "--folds", 2, "--json").out)
    expected = evaluate(FairRanker(tolerance=0.2), plain, group="sex", folds=2).to_dict()
    assert result["summary"] == f"{expected['summary']} {sentence}"
    assert result["unconstrained"]["error"] == pytest.approx(expected["unconstrained"]["error"])
