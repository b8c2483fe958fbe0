"""No guess about a log decides a result: its feedback, its times, and the index of a Series."""

import json
import warnings
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from recommender.tail import GOODS, LOG, PEOPLE

from evenrank import BalancedSLIM, evaluate
from evenrank.data.interaction_table import read_interactions
from evenrank.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
SWIPES = pl.DataFrame({"user": [1, 1, 2, 2], "item": [1, 2, 1, 3]})
LIKED = [True, False, False, True]
FEEDBACK = [
    ("Is Purchased", [1, 0, 0, 1]),
    ("clicks", [3, 0, None, 1]),
    ("watched", LIKED),
    ("liked", ["Yes", "no", "no", "yes"]),
    ("skipped", [0, 1, 1, 0]),
    ("swipe", ["like", "dislike", "Dislike", "like"]),
    ("event", ["view", "skip", "skip", "purchase"]),
    ("flag", [None, "dislike", "dislike", None]),
    ("label", ["positive", "negative", "negative", "positive"]),
    ("rating", ["thumbs up", "thumbs down", "thumbs down", "thumbs up"]),
]


def swipes(**columns):
    return SWIPES.with_columns(pl.Series(name, cells) for name, cells in columns.items())


@pytest.mark.parametrize(("name", "cells"), FEEDBACK)
def test_feedback_is_the_rating_in_a_log_and_in_a_test_table(name, cells):
    table = swipes(**{name: cells})
    assert read_interactions(table).liked(None).tolist() == LIKED
    later = table.with_columns(pl.col("item") + 10)
    for log in (table, SWIPES):
        data = read_interactions(log, test=later)
        held_out = data.take((data.times > 0) & data.liked(None))
        assert list(map(int, data.items.gather(held_out.item_codes))) == [11, 13]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"liked": ["ja", "nein", "nein", "ja"]}, "column 'liked' .* holds 'ja', 'nein'"),
        ({"swipe": ["like", "dislike", "meh", "like"]}, "holds 'meh'"),
        ({"clicked": [1, 0, 1, 1], "bought": [1, 0, 0, 1]}, "'clicked' and 'bought'"),
    ],
)
def test_feedback_that_is_unclear_is_refused_by_name(columns, message):
    with pytest.raises(InputError, match=message):
        BalancedSLIM().fit(swipes(**columns))
    assert BalancedSLIM().fit(swipes(**columns), rating="none").recommend(2)["item"].to_list() == [
        2
    ]


def test_other_columns_are_no_feedback():
    table = swipes(
        is_mobile=[1, 0, 0, 1],
        member=["yes", "no", "no", "yes"],
        event=["view", "purchase", "view", "click"],
        purchased=["2024-01-01", "2024-01-02", "2024-01-02", "2024-01-03"],
        clicked=[1, 1, 1, 1],
    )
    assert read_interactions(table).ratings is None


def test_a_history_of_several_households_is_not_one_users():
    model = BalancedSLIM().fit(LOG)
    with pytest.raises(InputError, match="'household_id' could tell several users apart"):
        model.recommend(history=LOG.rename({"user": "household_id"}))


NUMBERED = pd.DataFrame({"user": np.repeat(np.arange(1, 7), 3), "item": np.arange(18) % 7 + 1})
MEMBERS = pd.DataFrame({"user": np.arange(1, 9), "team": list("abababab")})


@pytest.mark.parametrize(
    "people",
    [MEMBERS, MEMBERS.sort_values("team"), MEMBERS[MEMBERS.user != 4], MEMBERS[2:]],
    ids=["whole", "sorted", "filtered", "cut"],
)
def test_row_numbers_are_refused_for_every_attribute(people):
    column, model = people["team"], BalancedSLIM(l1=0.1, l2=1).fit(NUMBERED)
    calls = [
        lambda: BalancedSLIM().fit(NUMBERED, user_group=column),
        lambda: BalancedSLIM().fit(NUMBERED, group=column),
        lambda: model.meet(min_impact=0.5, group=column),
        lambda: model.meet(max_per_provider=1, provider=column),
        lambda: model.meet(capacity=people["user"]),
        lambda: model.meet(capacity=9, by=column),
        lambda: evaluate(model, NUMBERED, user_group=column),
    ]
    for call in calls:
        with pytest.raises(InputError, match=r"row numbers.*rename_axis\('(user|item)'\)"):
            call()


def test_an_index_that_holds_ids_is_accepted():
    teams = dict(zip(MEMBERS.user, MEMBERS.team, strict=True))
    for given in (pd.Series(teams), pd.Series(["b", *teams.values()]).rename_axis("user")):
        groups = read_interactions(NUMBERED, user_groups=given).user_groups
        assert [groups.names[code] for code in groups.codes] == list("ababab")
    sparse_ids = NUMBERED.assign(user=NUMBERED.user * 1000)
    assert read_interactions(sparse_ids, user_groups=pd.Series({1000: "a", 2000: "b"})).user_groups


def test_a_table_that_contradicts_the_trained_groups_is_refused():
    model = BalancedSLIM().fit(LOG, user_group="town", users=PEOPLE)
    moved = PEOPLE.with_columns(pl.col("town").reverse())
    equity = {"equity": 0.5, "category": dict.fromkeys(GOODS["item"], "all"), "users": moved}
    with pytest.raises(InputError, match="other values of 'town'"):
        model.meet(**equity)
    with warnings.catch_warnings():
        warnings.simplefilter("error", DataWarning)
        assert model.meet(**equity, user_group=PEOPLE["user", "town"]).satisfied_


HOURS = np.random.default_rng(0).permutation(len(LOG))
MOMENTS = [datetime(2024, 1, 1) + timedelta(hours=int(hour)) for hour in HOURS]
BY_TIME = "the latest 20% of all interactions"


@pytest.mark.parametrize(
    "columns",
    [
        {"timestamp": HOURS},
        {"ordered": MOMENTS},
        {"created_at": [moment.timestamp() for moment in MOMENTS]},
        {"sold on": [f"{moment:%d/%m/%Y %H:%M}" for moment in MOMENTS]},
        {"day": HOURS},
        {"time": HOURS % 7, "date": MOMENTS},
    ],
    ids=lambda columns: list(columns)[-1],
)
def test_a_log_with_times_is_split_by_them(columns):
    log = LOG.with_columns(pl.Series(name, cells) for name, cells in columns.items())
    result, is_late = evaluate(BalancedSLIM(), log).to_dict(), 0.8 * len(LOG) <= HOURS
    expected = evaluate(BalancedSLIM(), LOG.filter(~is_late), test=LOG.filter(is_late)).to_dict()
    assert result["split"] == BY_TIME
    assert result["systems"][1]["ndcg"] == pytest.approx(expected["systems"][1]["ndcg"])


def test_random_folds_are_for_logs_without_times_or_on_request(cli, tmp_path):
    LOG.with_columns(ordered=pl.Series(MOMENTS)).write_csv(path := tmp_path / "log.csv")
    assert f"Held out: {BY_TIME}" in " ".join(cli("evaluate", "recommender", path).out.split())
    for flags, split in [(["--split", "random"], "5"), (["--folds", 2], "2")]:
        run = cli("evaluate", "recommender", path, *flags, "--json")
        assert json.loads(run.out)["split"] == f"{split} random folds"
    released = LOG.with_columns(timestamp=0).join(
        GOODS.select("item", release_date=pl.Series(MOMENTS[: len(GOODS)])), on="item"
    )
    for log in (released, released.drop("timestamp")):
        assert evaluate(BalancedSLIM(), log).to_dict()["split"] == "5 random folds"


def test_a_log_of_three_days_holds_out_the_last():
    log = LOG.with_columns(timestamp=pl.Series(HOURS % 3))
    assert evaluate(BalancedSLIM(), log).to_dict()["split"] == "the latest 33% of all interactions"


def test_times_that_cannot_be_read_name_the_way_out():
    log = LOG.with_columns(time=pl.lit("evening"))
    with pytest.raises(InputError, match="split='random'"):
        evaluate(BalancedSLIM(), log)


def test_tuning_finds_the_times_or_says_that_it_did_not():
    model = BalancedSLIM(neighbors="items", l1=1, l2=10)
    assert (
        model.fit(LOG.with_columns(ordered=pl.Series(MOMENTS)), tune=True).tuning_.split == BY_TIME
    )
    with pytest.warns(DataWarning, match="holds out a random fifth"):
        model.fit(LOG, tune=True)
