"""Watched attributes, the signs of weights, and `monotone`."""

import json
import warnings

import numpy as np
import polars as pl
import pytest
from ranker.oracles import plain_rates
from ranker.samples import biased
from scipy.optimize import lsq_linear
from sklearn.base import clone

from evenrank import FairRanker, FairRegressor, audit, load
from evenrank.errors import DataWarning, InputError, SideEffectWarning


def people(seed=0, rows=2400):
    """Age helps a little and goes with the group, so the cheapest fix is to count it against."""
    rng = np.random.default_rng(seed)
    group, merit = rng.integers(0, 2, rows), rng.normal(size=rows)
    age = np.round(40 + 14 * group + rng.normal(0, 7, rows))
    return pl.DataFrame(
        {
            "query": np.arange(rows) // 30,
            "group": group,
            "test": merit + 1.5 * group + rng.normal(0, 0.4, rows),
            "age": age,
            "band": np.where(age > 50, "older", "younger"),
            "eyes": rng.choice(["blue", "brown"], rows),
            "label": (merit + 0.1 * (age - 47) + rng.normal(0, 0.5, rows) > 0.5) * 1,
        }
    )


PEOPLE = people()


def fit(table=PEOPLE, watch=("band", "eyes"), **parameters):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = FairRanker(**{"constraint": "parity", "tolerance": 0.05} | parameters)
        model.fit(table, "label", group="group", watch=list(watch))
    return model, [
        str(warning.message) for warning in caught if warning.category is SideEffectWarning
    ]


def test_watched_figures_are_the_audits_and_harm_is_warned_of():
    model, said = fit(k=5)
    assert list(model.feature_names_in_) == ["test", "age"]
    for when, fitted in [("before", model.baseline_), ("after", model)]:
        scored = PEOPLE.with_columns(score=fitted.predict(PEOPLE))
        audits = {name: audit(scored, group=name, k=5) for name in ("band", "eyes")}
        for figure in model.watched_:
            found = audits[figure["attribute"]].find(figure["metric"], figure["group"])
            assert figure[when] == pytest.approx(found.value)
    assert {figure["attribute"] for figure in model.watched_ if figure["worse"]} == {"band"}
    assert "watched 'band' got worse: the top-5 impact ratio for “older”" in said[0]


def test_watching_changes_no_model_and_takes_values_too():
    columns = PEOPLE["test", "age"], PEOPLE["label"]
    roles = {"query": PEOPLE["query"], "group": PEOPLE["group"]}
    plain = FairRanker(tolerance=1).fit(*columns, **roles)
    for given in (PEOPLE["band", "eyes"].to_pandas(), {"band": PEOPLE["band"]}, PEOPLE["band"]):
        with warnings.catch_warnings(action="error"):
            model = clone(plain).fit(*columns, **roles, watch=given)
        assert model.watched_[0]["attribute"] == "band" and not plain.watched_
        np.testing.assert_array_equal(model.coef_, plain.coef_)
    with pytest.warns(DataWarning, match="two bands, cut at its median of 48"):
        assert (
            clone(plain).fit(*columns, **roles, watch=PEOPLE["age"]).watched_[1]["group"]
            == "over 48"
        )
    with pytest.warns(DataWarning, match="give a smaller k="):
        clone(plain).set_params(k=30).fit(*columns, **roles, watch=PEOPLE["band"])
    with pytest.raises(InputError, match="watch has 5"):
        clone(plain).fit(*columns, **roles, watch=PEOPLE["band"][:5])


def test_a_change_of_sign_is_warned_of_and_monotone_forbids_it(tmp_path):
    free, said = fit()
    age = free.term_changes_[1]
    assert (age["before"], age["after"]) == (free.baseline_.coef_[1], free.coef_[1])
    assert age["changed_sign"] and age["before"] > 0 > age["after"]
    assert "reverses the sign of 'age'" in said[-1]
    held, said = fit(monotone={"Age": 1})
    assert held.coef_[1] >= 0 and not any("'age'" in message for message in said)
    held.save(tmp_path / "model")
    assert load(tmp_path / "model").monotone == {"Age": 1}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"mixture": True, "constraint": ["cross_group", "in_group"]},
        {"solver": "proxy_lagrangian", "n_rounds": 30},
        {"confidence": 0.9, "tolerance": 0.2},
        {"model": "trees", "n_rounds": 8},
    ],
    ids=str,
)
def test_scores_move_only_the_allowed_way(parameters):
    rng, data = np.random.default_rng(len(str(parameters))), biased(0, n_queries=90)
    signs = dict(enumerate(rng.permutation([1, 1, -1, -1, 0, 0])))
    model = FairRanker(monotone=signs, **parameters).fit(**data)
    scorer = model._state.scorer
    for column, sign in signs.items():
        raised = data["X"].copy()
        raised[:, column] += rng.random(len(raised))
        for member in range(len(scorer.shares)):
            change = scorer.scores(raised, member) - scorer.scores(data["X"], member)
            assert (sign * change >= -1e-12).all()


def test_a_monotone_regression_is_bounded_least_squares():
    data = biased(0, 4000, levels=0)
    X, y = data["X"] - data["X"].mean(axis=0), data["y"] - data["y"].mean()
    model = FairRegressor(constraint=None, monotone={"x0": -1, "x4": 1}).fit(X, y)
    high = np.r_[0, np.full(5, np.inf)]
    np.testing.assert_allclose(model.coef_, lsq_linear(X, y, (-np.inf, high)).x, atol=0.003)
    assert model.coef_[0] == 0


@pytest.mark.filterwarnings("ignore")
def test_a_monotone_fit_is_about_the_best_in_its_cone():
    data = biased(1, 600, n_queries=30)
    data["X"] = np.column_stack([data["X"][:, [0, 4]], data["group"] + data["X"][:, 5]])
    model = FairRanker(tolerance=0.15, monotone={2: -1}).fit(**data)
    assert FairRanker(tolerance=0.15).fit(**data).coef_[2] > 0 >= model.coef_[2]
    errors = []
    for angle in np.linspace(0, np.pi / 2, 60):
        scores = data["X"][:, :2] @ [np.cos(angle), np.sin(angle)]
        rows = data["query"], data["y"]
        if np.ptp(plain_rates("cross_group", *rows, data["group"], scores)) <= 0.15:
            errors += plain_rates("marginal", *rows, 0 * data["group"], scores)
    assert model.satisfied_ and model.results_["train"]["error"] <= min(errors) + 0.005


def test_signs_that_leave_no_useful_model_miss_the_target():
    model, _ = fit(PEOPLE.drop("age"), monotone={"test": -1})
    assert not model.satisfied_ and not model.coef_.any()


@pytest.mark.parametrize(
    ("monotone", "message"),
    [
        ({"height": 1}, "the features are"),
        ({"age": 2}, "1, -1 or 0"),
        ({"eyes": 1}, "no order"),
        ([1], "a sign for each"),
    ],
)
def test_a_mistaken_sign_is_refused(monotone, message):
    with pytest.raises(InputError, match=message):
        fit(watch=["band"], monotone=monotone)


def test_the_command(cli, tmp_path):
    PEOPLE.write_csv(table := tmp_path / "people.csv")
    train = "train", "ranker", table, "--group", "group", "--constraint", "parity"
    train += "-o", tmp_path / "model", "--watch", "band,age", "--features", "test,age"
    run = cli(*train)
    assert "changed sign" in run.out and "Watched attributes" in run.out
    assert "'band' got worse" in run.err and "--monotone forbids" in run.err
    data = json.loads(cli(*train, "--monotone", "age=1", "--json").out)
    assert data["terms"][1]["after"] >= 0 and data["watched"][0]["attribute"] == "band"
    assert "as in age=1" in cli(*train, "--monotone", "age").err
    assert "Shares of all importance" in cli(*train, "--model", "trees", "--rounds", 3).out


def test_mending_race_on_compas_is_seen_to_harm_people_over_forty(real_data):
    with pytest.warns(SideEffectWarning) as caught:
        FairRanker().fit(
            real_data / "compas/earlier.csv", "label", group="race", watch=["age_band", "sex"]
        )
    assert "impact ratio for “40 and over” went from 1.00 to 0." in str(caught[0].message)
