import json

import numpy as np
import polars as pl
import pytest
from certificates.boards import FEATURES, board, with_warnings

from evenrank import FairObjective, FairRanker, FairRegressor, load
from evenrank.errors import DataWarning, InputError


def with_value(table, value, every, column="gender"):
    is_hit = pl.int_range(pl.len()) % every == 1
    return table.with_columns(pl.when(is_hit).then(pl.lit(value)).otherwise(column).alias(column))


TABLE, LATER = (board(60, seed, each=20).drop("score", "item") for seed in (0, 1))


def fit(table, model=None, **roles):
    model = model or FairRanker(tolerance=0.05)
    return with_warnings(model.fit, table, "label", **{"group": "gender"} | roles)


def arguments(table):
    given = {"X": table[FEATURES], "y": table["label"], "query": table["query"]}
    return given | {"group": table["gender"].to_numpy()}


def test_unknown_is_an_empty_cell_in_every_table():
    def tables(value):
        return with_value(with_value(TABLE, value, 7), value, 9, "education"), with_value(
            LATER, value, 5
        )

    train, held = tables(None)
    empty = fit(train, validation=held, watch="education")
    train, held = tables("Declined")
    named = fit(train, validation=held, watch="education", unknown="declined")
    assert (named.results_, named.watched_) == (empty.results_, empty.watched_)
    assert "non-answer" not in named.said
    assert "changes nothing" not in named.said
    by_values = with_warnings(
        FairRanker().fit, **arguments(train), validation=arguments(held), unknown=["Declined", "?"]
    )
    assert {rate["group"] for rate in by_values.results_["validation"]["rates"]} == {
        "female",
        "male",
    }
    assert "no group is called '?'" in by_values.said


def test_a_code_for_unknown_is_in_no_watched_band():
    ages = np.where(np.arange(TABLE.height) % 3, 20 + np.arange(TABLE.height) % 41, -1)
    coded = fit(TABLE.with_columns(age=ages), watch="age", unknown=-1)
    assert "its median of 40" in coded.said


def test_a_non_answer_is_warned_of():
    table = with_value(TABLE, "N/A", 7)
    assert "looks like a non-answer" in fit(table).said
    assert "looks like a non-answer" in with_warnings(FairRanker().fit, **arguments(table)).said


@pytest.mark.parametrize("kind", [FairRanker, FairRegressor])
def test_a_small_group_takes_no_part_and_is_named(kind, tmp_path):
    rare, held = with_value(TABLE, "x", 100), with_value(with_value(LATER, "x", 6), "new", 401)
    model = fit(rare, kind(tolerance=0.05, min_group_share=0.02), validation=held)
    held = held.with_columns(pl.col("gender").replace(["x", "new"], None))
    empty = fit(with_value(TABLE, None, 100), kind(tolerance=0.05), validation=held)
    assert model.gaps_ == pytest.approx(empty.gaps_, abs=0.01)
    assert {rate["group"] for rate in model.results_["validation"]["rates"]} == {"female", "male"}
    assert "nothing is claimed for 'x'" in model.said
    model.save(tmp_path / "m")
    assert [entry["group"] for entry in load(tmp_path / "m").set_aside_] == ["x", "new"]


def test_what_is_not_set_aside():
    with pytest.raises(InputError, match="fewer than two groups"):
        fit(TABLE, FairRanker(min_group_share=0.5))
    with pytest.raises(InputError, match="groups that the training set lacks: 'F'"):
        fit(TABLE, FairRanker(min_group_share=0.02), validation=with_value(LATER, "F", 4))


def test_an_objective_takes_both():
    table = with_value(with_value(TABLE, "x", 100), "Declined", 7)
    given = {"query": table["query"], "group": table["gender"], "min_impact": 0.8, "k": 5}
    with pytest.warns(DataWarning):
        objective = FairObjective(table["label"], unknown="Declined", min_group_share=0.02, **given)
    objective.judge(table["skills_test"].to_numpy())
    assert [check["group"] for check in objective.checks_] == ["female", "male"]
    assert objective.set_aside_ == [{"role": "group", "group": "x", "segment": None}]


def test_each_headline_names_who_was_set_aside(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with_value(with_value(TABLE, "x", 100), "Declined", 7).write_csv("t.csv")
    given = "t.csv", "--group", "gender", "--unknown", "Declined", "--min-group-share", 0.02
    trained = cli("train", "ranker", *given, "-o", "m")
    assert trained.status == 0
    assert "Declined" not in trained.out
    result = json.loads(cli("evaluate", "ranker", *given, "--folds", 2, "--json").out)
    assert result["set_aside"] == [{"role": "group", "group": "x", "segment": None}]
    for text in (trained.out, result["summary"], cli("show", "m").out):
        assert "Nothing is claimed for 'x', set aside as under 2%." in " ".join(text.split())
