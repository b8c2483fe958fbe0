"""`evenrank.evaluate` from Python, against the command and against plain counts."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from recommender.shop import dense
from recommender.test_evaluate import plain_accuracy
from scipy import sparse

from evenrank import BalancedSLIM, FairRanker, FairRegressor, Target, evaluate
from evenrank.errors import InputError, naming_flags

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
SIDES = "--users people.csv --items goods.csv"


def printed(cli, command):
    return json.loads(cli("evaluate", *command.split(), "--json").out)


def names(result):
    return [system["name"] for system in result.to_dict()["systems"]]


@pytest.mark.parametrize(
    ("params", "keywords", "flags"),
    [
        ({}, {"folds": 2}, "--folds 2"),
        (
            {"random_state": 3, "l2": 5},
            {"user_group": "team", "category": "kind", "folds": 2, "balance": [1, 100]},
            "--seed 3 --l2 5 --user-group team --category kind --folds 2 --balance 1,100",
        ),
        (
            {},
            {"user_group": "team", "category": "kind", "split": "time", "equity": (0.3, 0.1)},
            "--user-group team --category kind --split time --equity 0.3,0.1",
        ),
        (
            {},
            {"provider": "maker", "split": "user-time", "k": 3, "capacity": np.array([20, 9])},
            "--provider maker --split user-time -k 3 --capacity 20,9",
        ),
    ],
)
def test_a_recommenders_result_is_the_commands(cli, files, shop, params, keywords, flags):
    ratings, people, goods = shop
    result = evaluate(BalancedSLIM(**params), ratings, users=people, items=goods, **keywords)
    expected = printed(cli, f"recommender ratings.csv {SIDES} {flags}")
    assert result.to_dict() == expected
    assert (result.verdict, result.summary) == (expected["verdict"], expected["summary"])


def test_the_figures_are_those_of_the_lists_that_meet_gives(shop):
    ratings = shop[0]
    held_out = pl.col("timestamp") % 5 == 0
    train, test = ratings.filter(~held_out), ratings.filter(held_out)
    target = Target(k=5, capacity=14)
    model = BalancedSLIM(l1=0.5)
    result = evaluate(model, train.to_pandas(), test=test.to_pandas(), target=target)
    assert not hasattr(model, "weights_") and result.satisfied
    lists = model.fit(train).meet(target=target).recommend()
    assert lists["item"].value_counts()["count"].max() == 14
    assert result.to_dict()["systems"][-1]["ndcg"] == pytest.approx(plain_accuracy(lists, test)[0])
    # A model that has a target is evaluated under it.
    assert evaluate(model, train, test=test).to_dict() == result.to_dict()


@pytest.mark.parametrize("form", ["frame", "series", "mapping"])
def test_attributes_by_id_also_cover_items_that_nobody_has_met(shop, form):
    ratings, people, goods = shop
    new = pl.DataFrame({"item": ["new0", "new1"], "kind": "comic", "maker": "small"})
    goods = pl.concat([goods, new]).with_columns(capacity=30, seller=pl.col("item"))

    def by_id(table, column):
        pairs = table[table.columns[0], column]
        series = pairs.to_pandas().set_index(table.columns[0])[column]
        return {"frame": pairs, "series": series, "mapping": dict(pairs.rows())}[form]

    def figures(**attributes):
        bounds = {"equity": 0.2, "provider_floor": 0.8, "max_share": {"small": 0.3}}
        result = evaluate(BalancedSLIM(), ratings, split="time", k=4, **bounds, **attributes)
        tested = result.to_dict()["systems"][-1]
        assert result.satisfied and tested["item_coverage"] == 1
        return tested["ndcg"], [check["value"] for check in tested["fixes"][0]["checks"]]

    roles = {"group": "maker", "category": "kind", "provider": "seller", "capacity": "capacity"}
    values = {role: by_id(goods, column) for role, column in roles.items()}
    expected = figures(users=people, items=goods, user_group="team", **roles)
    assert figures(user_group=by_id(people, "team"), **values) == expected


def test_a_matrix_is_evaluated_as_its_table_is(shop):
    found, expected = (
        evaluate(BalancedSLIM(), source, folds=2).to_dict()["systems"][-1]["ndcg"]
        for source in (sparse.csr_matrix(dense(shop[0])), shop[0])
    )
    assert found == expected


def test_any_keyword_with_a_list_of_values_is_swept(shop):
    ratings, _, goods = shop
    common = {"items": goods, "group": "maker", "split": "time", "k": 4}
    shares = [{"small": 0.4}, {"small": 0.6}, {"small": 0.4}]
    result = evaluate(BalancedSLIM(), ratings, min_share=shares, **common)
    assert names(result)[-2:] == ["BN-SLIM + small ≥ 0.4", "BN-SLIM + small ≥ 0.6"]
    reached = [point["fairness"] for point in result.to_dict()["tradeoff"]["points"][-2:]]
    assert reached == pytest.approx([0.4, 0.6], abs=0.01)
    both = ["slots", "exposure"]
    result = evaluate(BalancedSLIM(), ratings, min_share=shares[0], share_of=both, **common)
    assert names(result)[-1] == "BN-SLIM + small ≥ 0.4, share of exposure"


def test_the_result_displays_itself_as_the_command_does(cli, files):
    result = evaluate(BalancedSLIM(), "ratings.csv", folds=2)
    text = cli("evaluate", "recommender", "ratings.csv", "--folds", 2, "--report", "cli.html").out
    assert repr(result).split() == text.split()
    assert "Most popular" in result._repr_html_()
    result.save_report("page.html")
    assert (files / "page.html").read_text() == (files / "cli.html").read_text()


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"tolerance": 0.1}, TypeError, "unexpected keyword argument 'tolerance'"),
        ({"target": Target(tolerance=0.1)}, InputError, "a recommender cannot hold tolerance="),
        ({"capacity": []}, InputError, "capacity= takes a value, or a list"),
        ({"capacity": [5, None]}, InputError, "capacity= takes a value, or a list"),
        ({"capacity": [5, "stock"]}, InputError, "several numbers, or one column"),
        ({"l1": [1, "big"]}, InputError, "l1 must be"),
        ({"k": [5, 10]}, InputError, "k must be"),
        ({"split": "time", "test": "later.csv"}, InputError, "give test= or split="),
        ({"test_share": 0.5, "folds": 2}, InputError, "test_share= goes with split='time'"),
        ({"by": "age"}, InputError, "by= names the segments"),
        ({"category": "kind"}, InputError, "give user_group= too"),
        ({"pool": 50}, InputError, "state a target"),
    ],
)
def test_bad_arguments_are_named(shop, keywords, error, message):
    with pytest.raises(error, match=message):
        evaluate(BalancedSLIM(), shop[0], **keywords)


def test_another_kind_of_model_is_refused(shop):
    with pytest.raises(InputError, match="not a Target"):
        evaluate(Target(min_impact=0.9), shop[0])


@pytest.mark.parametrize("estimator", [FairRanker, FairRegressor])
def test_a_rankers_result_is_the_commands(cli, files, estimator):
    random = np.random.default_rng(0)
    skill, sex = random.normal(size=400), random.integers(2, size=400)
    columns = {"query": np.arange(400) // 10, "sex": np.array(["f", "m"])[sex]}
    columns |= {"test": skill + sex, "school": skill + random.normal(size=400)}
    table = pl.DataFrame(columns | {"label": (skill > 0.3) * 1})
    table.write_csv("rows.csv")
    with naming_flags({"k": "-k"}):  # Its hints would otherwise name keywords.
        result = evaluate(estimator(), table, group="sex", folds=2, tolerance=[0.02, 0.2])
    command = f"{estimator.kind} rows.csv --group sex --folds 2 --tolerance 0.02,0.2"
    assert result.to_dict() == printed(cli, command)
    assert "Accuracy against fairness" in repr(result)


def test_a_recommender_does_not_import_scikit_learn(files):
    program = (
        "import sys; from evenrank import BalancedSLIM, evaluate;"
        "repr(evaluate(BalancedSLIM(), 'ratings.csv', folds=2));"
        "assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_groups_shares_are_swept_and_give_the_axis(shop):
    ratings, _, goods = shop
    common = {"items": goods, "group": "maker", "split": "time", "k": 4}
    shares = {"min_share": {"small": 0.05}, "max_share": {"small": [0.1, 0.15]}}
    tradeoff = evaluate(BalancedSLIM(), ratings, **shares, **common).to_dict()["tradeoff"]
    assert not tradeoff["fairness"]["higher_is_better"]
    reached = [point["fairness"] for point in tradeoff["points"][-2:]]
    assert reached == pytest.approx([0.1, 0.15], abs=0.01)


def test_the_limit_on_changes_is_swept(cli, files):
    flags = ["--capacity", 20, "-k", 4, "--split", "time", "--max-changed", "1,half,none", "--json"]
    found = json.loads(cli("evaluate", "recommender", "ratings.csv", *flags).out)
    assert [system["name"] for system in found["systems"][-3:]] == [
        f"SLIM + capacity 20, max changed {limit}" for limit in (1, "half", "none")
    ]
    keywords = {"capacity": 20, "k": 4, "split": "time", "max_changed": [1, "half", None]}
    result = evaluate(BalancedSLIM(), "ratings.csv", **keywords)
    assert result.to_dict()["tradeoff"] == found["tradeoff"]
