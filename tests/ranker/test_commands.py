import io
import json

import numpy as np
import polars as pl
import pytest
from cluster import loopback_cluster
from ranker.oracles import plain_rates
from ranker.samples import biased

from evenrank import FairRanker, load
from evenrank.data.splits import random_folds
from evenrank.examples.pairwise_fairness.gaussian import gaussian_ranking

DATA = biased(0, rows=900, n_queries=30)
TABLE = pl.DataFrame(DATA["X"], [f"x{at}" for at in range(6)]).with_columns(
    qid=DATA["query"],
    item=pl.Series([f"{row:04}" for row in range(900)]),
    gender=pl.Series(np.array(["<b>x</b>", "=1+1"])[DATA["group"]]),
    label=DATA["y"],
    score=0.5,
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("table.csv")
    return tmp_path


def as_json(cli, *arguments):
    run = cli(*arguments, "--json")
    assert run.status == 0, run.err
    return json.loads(run.out)


def test_train_then_score_without_the_group(cli, folder):
    run = cli("train", "ranker", "table.csv", "--group", "gender", "-o", "m", "--report", "r.html")
    assert run.status == 0
    assert "Features (6): x0, x1, x2, x3, x4, x5" in run.out
    assert "<b>x</b> over =1+1" in run.out
    assert "Unconstrained" in run.out
    assert "<b>x</b>" not in (folder / "r.html").read_text()

    TABLE.drop("gender", "label").write_csv("new.csv")
    scored = pl.read_csv(io.StringIO(cli("score", "m", "new.csv").out), infer_schema=False)
    assert scored["item"].equals(TABLE["item"])
    assert set(scored["original_score"]) == {"0.5"}
    scores = scored["score"].cast(float).to_numpy()
    np.testing.assert_array_equal(scores, FairRanker().fit(**DATA).predict(DATA["X"]))


def test_a_missed_target_exits_3_and_still_saves(cli):
    gaussian_ranking(500)[0].write_csv("table.csv")
    both = ["--group", "group", "--constraint", "cross_group", "--constraint", "in_group"]
    run = cli("train", "ranker", "table.csv", *both, "-o", "m")
    assert run.status == 3
    assert "cross_group gap is 0.0557" in run.err
    assert not load("m").satisfied_
    run = cli("evaluate", "ranker", "table.csv", *both, "--folds", 2)
    assert run.status == 3
    assert "folds missed the target" in run.err


def test_features_are_listed_or_dropped(cli):
    train = ["train", "regressor", "table.csv", "--group", "gender", "-o", "m", "--tolerance", 0.2]
    assert as_json(cli, *train, "--features", "x0,X4,gender")["features"] == ["x0", "x4", "gender"]
    assert as_json(cli, *train, "--drop", "x2,x3,x5")["features"] == ["x0", "x1", "x4"]


def test_side_tables_validation_and_repeated_items(cli):
    pl.concat([TABLE[:500], TABLE[:2]]).drop("gender").write_csv("table.csv")
    TABLE[500:].drop("gender").write_csv("later.csv")
    TABLE["item", "gender"][1:].write_csv("items.csv")
    run = cli(
        *("train", "ranker", "table.csv", "--group", "gender", "--items", "items.csv"),
        *("--validation", "later.csv", "-o", "m"),
    )
    assert run.status == 0
    assert "merged 2 rows" in run.err
    assert "1 rows have no group" in run.err
    assert "Training data" in run.out
    assert "met on the validation data" in run.out


def test_svmlight_with_a_group_feature(cli, folder):
    lines = [
        f"{y} qid:{query} " + " ".join(f"{at}:{x}" for at, x in enumerate([g, *row], 1) if x)
        for row, y, query, g in zip(*DATA.values(), strict=True)
    ]
    (folder / "train.txt").write_text("\n".join(lines))
    result = as_json(cli, "train", "ranker", "train.txt", "--group-feature", 1, "-o", "m")
    assert result["features"] == [f"feature_{at}" for at in range(2, 8)]
    assert result["gaps"] == FairRanker().fit(**DATA).gaps_
    (folder / "new.txt").write_text("0 qid:1 2:0.5\n")
    score = pl.read_csv(io.StringIO(cli("score", "m", "new.txt").out))["score"].item()
    assert score == load("m").predict([[0.5, 0, 0, 0, 0, 0]])[0]


def test_evaluation_equals_folds_by_query_made_by_hand(cli):
    folds, scores = random_folds(30, 3, 0)[DATA["query"]], np.empty(900)
    for fold in range(3):
        train = {name: values[folds != fold] for name, values in DATA.items()}
        ranker = FairRanker(tolerance=0.05).fit(**train)
        scores[folds == fold] = ranker.predict(DATA["X"][folds == fold])
    expected = np.ptp(plain_rates("cross_group", DATA["query"], DATA["y"], DATA["group"], scores))
    result = as_json(
        cli,
        *("evaluate", "ranker", "table.csv", "--group", "gender", "--folds", 3),
        *("--tolerance", "0.2,0.05", "--report", "r.html"),
    )
    assert result["settings"][0]["gaps"]["cross_group"] == pytest.approx(expected)
    (gap,) = (each for each in result["audit"]["findings"] if each["metric"] == "cross_group_gap")
    assert gap["low"] <= gap["value"] == pytest.approx(expected)
    unconstrained, tight, loose = result["tradeoff"]["points"]
    assert tight["fairness"] < loose["fairness"] < unconstrained["fairness"]
    assert tight["frontier"]


def test_one_list_is_split_by_row_whatever_its_order(cli):
    table = TABLE.drop("qid").with_columns(band=(pl.col("x5") > 0).cast(str) + "x")
    results = []
    for rows in (table, table.reverse()):
        rows.write_csv("table.csv")
        command = ["evaluate", "regressor", "table.csv", "--group", "gender", "--folds", 2]
        results.append(as_json(cli, *command)["settings"][0])
    assert results[0] == results[1]


def test_a_continuous_attribute_on_a_given_test_table(cli):
    command = ["evaluate", "ranker", "table.csv", "--attribute", "x1", "--drop", "gender"]
    result = as_json(cli, *command, "--test", "table.csv")
    assert "x1" not in result["features"]
    assert result["settings"][0]["gaps"]["continuous"] <= 0.01


def test_a_cluster_gives_the_same_sweep(cli):
    command = ["evaluate", "ranker", "table.csv", "--group", "gender", "--folds", 2]
    command += ["--tolerance", "0.02,0.1"]
    with loopback_cluster(workers=2, threads=1, processes=False) as cluster:
        remote = as_json(cli, *command, "--scheduler", cluster.scheduler_address)
    assert remote == as_json(cli, *command)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train ranker table.csv --group sex -o m", "no column 'sex'"),
        ("train ranker table.csv --group gender --constraint equal -o m", "choose from"),
        ("train ranker table.csv --group gender --features label -o m", "cannot also be"),
        ("train ranker table.csv --group gender -o nowhere/m", "folder does not exist"),
        ("train regressor table.csv --label gender -o m", "in row 1"),
        ("train regressor table.csv --group gender --robust marginal -o m", "for a ranker"),
        ("evaluate ranker table.csv --group gender --folds 31", "cannot fill"),
        ("evaluate ranker table.csv --group gender --tolerance nan", "finite number"),
        ("evaluate ranker table.csv --tolerance 0.1,0.2", "need a constraint"),
        ("score table.csv table.csv", "not an evenrank model"),
    ],
)
def test_bad_input_exits_2(cli, arguments, message):
    run = cli(*arguments.split())
    assert run.status == 2
    assert message in run.err


def test_the_reproduction_matches_the_notebook(cli, folder):
    result = as_json(cli, "reproduce", "pairwise-fairness", "--report", "r.html")
    assert result["largest_difference"] < 0.005
    met = [list(experiment["satisfied"].values()) for experiment in result["experiments"]]
    assert met == [[True, True], [False, True], [False, False]]
    assert (folder / "r.html").read_text().count("Objective: pairwise error") == 3


def test_a_group_that_only_the_test_table_has_is_counted(cli):
    TABLE.with_columns(gender=TABLE["gender"].clone().scatter(range(300), "new")).write_csv("t.csv")
    result = as_json(cli, "evaluate", "ranker", "table.csv", "--group", "gender", "--test", "t.csv")
    assert "new" in {rate["group"] for rate in result["settings"][0]["rates"]}


def test_a_held_out_table_that_cannot_judge_is_refused_before_training(cli, folder):
    TABLE.with_columns(gender=pl.lit("=1+1")).write_csv("one-group.csv")
    TABLE.with_columns(qid=np.arange(900)).write_csv("no-pairs.csv")
    for name, cause in [("one-group.csv", "only the group"), ("no-pairs.csv", "has no pairs")]:
        run = cli(
            "train", "ranker", "table.csv", "--group", "gender", "--validation", name, "-o", "m"
        )
        assert run.status == 2
        assert cause in run.err
        assert not (folder / "m").exists()


def test_scoring_with_a_mixture_points_out_a_missing_query(cli):
    FairRanker(mixture=True, tolerance=0.002).fit(**DATA).save("m")
    assert not cli("score", "m", "table.csv").err
    TABLE.drop("qid").sample(1001, with_replacement=True, seed=0).write_csv("table.csv")
    refused = cli("score", "m", "table.csv")
    assert refused.status == 2 and "for each list: give --query" in refused.err
    TABLE.drop("qid").head(30).write_csv("table.csv")
    assert "one model of the mixture" in cli("score", "m", "table.csv").err
