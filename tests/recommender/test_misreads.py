"""Input that could be taken for something else, and give a wrong result in silence."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from recommender.shop import dense
from scipy import sparse

from evenrank import BalancedSLIM, load
from evenrank.data.interaction_table import read_interactions
from evenrank.errors import DataWarning, InputError

TEAMS = ["a", "b", "b", "a"]


def numbered(first):
    """Four users, counted from `first`, with three items each."""
    users = np.repeat(np.arange(4) + first, 3)
    return pd.DataFrame({"user": users, "item": np.arange(12) % 5, "team": np.repeat(TEAMS, 3)})


def teams(interactions, given):
    groups = read_interactions(interactions, user_groups=given).user_groups
    return [groups.names[code] for code in groups.codes]


def test_the_row_numbers_of_a_table_of_users_are_not_ids():
    people = pd.DataFrame({"user": [1, 2, 3, 4], "team": TEAMS})
    with pytest.raises(InputError, match="row numbers"):
        teams(numbered(1), people["team"])
    with pytest.raises(InputError, match="row numbers"):
        teams(numbered(1)[:9], people["team"])
    assert teams(numbered(1), people.set_index("user")["team"]) == TEAMS
    assert teams(numbered(0), pd.Series(TEAMS).rename_axis("user")) == TEAMS


def test_a_column_of_the_frame_before_it_was_split_is_not_read_by_id():
    everything = numbered(0)
    train = everything.sample(10, random_state=0)
    with pytest.raises(InputError, match="row numbers"):
        teams(train, everything["team"])
    assert teams(train, train["team"]) == TEAMS


def test_tuples_are_crossed():
    matrix = sparse.csr_matrix(np.ones((3, 2)))
    rows = [("a", 1), None, ("b", 2)]
    for given in (rows, dict(enumerate(rows))):
        with pytest.warns(DataWarning, match="1 of 3 users have no group"):
            groups = read_interactions(matrix, user_groups=given).user_groups
        assert groups.names == ("a & 1", "b & 2")


def test_groups_are_named_as_they_were_given(shop):
    matrix, groups = sparse.csr_matrix(dense(shop[0])), pd.Series(np.arange(80) % 3 // 2 * 1.0)
    by_text = BalancedSLIM(shares="proportional", balance_for="1").fit(matrix, user_group=groups)
    model = BalancedSLIM(shares=groups.value_counts(), balance_for=pd.Series([1.0]))
    model.fit(matrix, user_group=groups)
    assert (model.weights_ != by_text.weights_).nnz == 0
    assert model.top_items(history=[1, 2], group=1.0) == by_text.top_items(
        history=[1, 2], group="1"
    )


def test_a_series_of_ratings_is_a_history_by_item(shop):
    model = BalancedSLIM(use_ratings=True).fit(shop[0])
    rated = pd.DataFrame({"item": ["i001", "i002"], "rating": [5, 1]})
    assert model.top_items(history=rated.set_index("item")["rating"]) == (
        model.top_items(history={"i001": 5, "i002": 1})
    )
    assert model.top_items(history=rated["item"]) == model.top_items(history=["i001", "i002"])


def test_a_history_whose_user_column_is_not_found_says_so(model):
    history = pl.DataFrame({"member": [1, 2], "item": ["i001", "i002"]})
    with pytest.raises(InputError, match="'member' could tell several users apart"):
        model.recommend(history=history)
    with pytest.warns(DataWarning, match="no user column among 'shelf'"):
        model.recommend(history=history.rename({"member": "shelf"}))


@pytest.mark.parametrize("unit", ["ms", "ns"])
def test_times_as_ids_match_in_any_unit(unit):
    days = pl.datetime(2024, 1, pl.col("user") + 1, time_unit=unit)
    model = BalancedSLIM(l1=0.01).fit(pl.from_pandas(numbered(0)).select("item", user=days))
    assert len(model.recommend(datetime.datetime(2024, 1, 4), unknown="error"))


@pytest.mark.parametrize(
    "spell",
    [
        lambda number: (number + 1) * 1e-7,
        lambda number: np.float32(number / 10),
        lambda number: b"id%d" % number,
        lambda number: datetime.datetime(2024, 1, number + 1),
    ],
)
def test_unusual_ids_are_known_to_every_method(spell):
    table = numbered(0)[["user", "item"]].map(spell)
    model = BalancedSLIM(l1=0.01).fit(table)
    top = model.top_items(spell(3), unknown="error")
    assert top.scores == model.recommend(spell(3), unknown="error")["score"].tolist()
    assert model.explain(spell(3), top.items[0]).score == pytest.approx(top.scores[0])


def test_binary_ids_are_refused():
    with pytest.raises(InputError, match="not text or numbers"):
        BalancedSLIM().fit(pl.DataFrame({"user": [b"\xff"], "item": [1]}))


def test_an_empty_table_bars_nothing(cli, files, model, shop):
    assert model.recommend(barred=shop[2].clear()).equals(model.recommend())
    model.save("model")
    (files / "gone.csv").write_text("item\n")
    assert cli("recommend", "model", "--bar", "gone.csv") == cli("recommend", "model")


def test_named_id_columns_are_spared_beside_decimal_commas(cli, files):
    (files / "sales.csv").write_text("member;sku;rating\n1.001;1.234;4,5\n1.002;1234;3,5\n")
    (files / "members.csv").write_text("member;team;height\n1.001;a;1,7\n1.002;b;1,8\n")
    columns = [
        "--user",
        "member",
        "--item",
        "sku",
        "--users",
        "members.csv",
        "--user-group",
        "team",
    ]
    assert cli("train", "recommender", "sales.csv", *columns, "-o", "model").status == 0
    assert load("model").items_.to_list() == ["1.234", "1234"]
    assert load("model").users_.to_list() == ["1.001", "1.002"]


def test_a_test_rating_never_reaches_the_training_data():
    train = pl.DataFrame({"user": [1, 2], "item": [1, 1], "rating": [1, 3]})
    test = pl.DataFrame({"user": [1, 1], "item": [1, 2], "rating": [5, 4]})
    with pytest.warns(DataWarning, match="left out 1 test rows"):
        data = read_interactions(train, test=test)
    assert data.ratings[data.times == 0].tolist() == [1, 3]


def test_a_test_table_may_be_saved_another_way():
    train = pl.DataFrame(
        {"user": [1.0, 2.0], "item": [1, 1], "Team": ["a", "b"], "tags": [[1], []]}
    )
    test = pl.DataFrame(
        {"uid": ["1", "3", "2"], "item": "2", "team": list("abb"), "tags": "x", "rating": [1, 1, 0]}
    )
    data = read_interactions(train, test=test, user_groups="team")
    assert data.users.to_list() == ["1", "2", "3"]
    assert data.user_groups.codes.tolist() == [0, 1, 1]
    assert data.user_codes[data.times > 0].tolist() == [0, 2]


def test_unrated_test_rows_stay_out_of_the_mean_ratings(cli, files, shop):
    ratings, people, goods = shop
    held_out = pl.col("timestamp") % 3 == 0
    ratings.filter(~held_out).write_csv("ratings.csv")
    ratings.filter(held_out)["user", "item"].write_csv("test.csv")
    sides = ["--users", "people.csv", "--items", "goods.csv", "--user-group", "team"]
    flags = ["--category", "kind", "--test", "test.csv", "--json"]
    run = cli("evaluate", "recommender", "ratings.csv", *sides, *flags)
    history = ratings.filter(~held_out).join(people, on="user").join(goods, on="item")
    means = [f for f in json.loads(run.out)["findings"] if f["metric"] == "mean_rating"]
    assert len(means) == 6
    for found in means:
        rows = history.filter(team=found["group"], kind=found["category"])
        assert found["value"] == pytest.approx(rows["rating"].mean())


def test_an_option_that_would_do_nothing_is_refused(cli, files):
    run = cli("evaluate", "recommender", "ratings.csv", "--test-share", 0.1, "--folds", 3)
    assert (run.status, "--split time" in run.err) == (2, True)
    run = cli("recommend", "model", "--history", "ratings.csv", "--users", "people.csv")
    assert (run.status, "--user-group" in run.err) == (2, True)
