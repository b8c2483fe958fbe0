"""A ratio between groups of items is not met by handing slots to items of unknown group."""

from copy import copy
from functools import cache

import polars as pl
import pytest
from recommender.tail import GOODS, LOG, PEOPLE, amounts, ratio, share

from evenrank import BalancedSLIM, evaluate, load
from evenrank.errors import TargetMissedWarning

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
EVERYONE = PEOPLE["user"].to_list()
CODE = pl.int_range(pl.len())
AT_RANDOM = GOODS.with_columns(pl.when(CODE % 5 > 0).then("maker"))


@cache
def trained():
    return BalancedSLIM(l1=0.1, l2=5).fit(LOG)


def met(goods=AT_RANDOM, **target):
    return copy(trained()).meet(group="maker", items=goods, **target)


@pytest.mark.parametrize("keyword", ["min_impact", "min_exposure"])
def test_blanks_at_random_pass_with_the_true_ratio_near_the_target(keyword):
    model = met(**{keyword: 0.8})
    assert model.satisfied_
    true_ratio = ratio(model.recommend(), EVERYONE, keyword == "min_exposure")
    assert true_ratio == pytest.approx(0.8, abs=0.03)


def test_so_do_they_in_each_segment():
    model = met(min_impact=0.8, by="town", users=PEOPLE)
    assert model.satisfied_
    for _, people in PEOPLE.group_by("town"):
        assert ratio(model.recommend().join(people, on="user"), people["user"]) > 0.77


def test_a_saved_model_holds_the_blanks_down_for_new_users(tmp_path):
    met(min_impact=0.8).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.satisfied_
    assert ratio(model.recommend(history=LOG), EVERYONE) > 0.75


def test_the_offset_of_the_blanks_is_reported():
    offsets = {
        each["group"]: each["offset"] for each in met(min_impact=0.8).fix_.to_dict()["offsets"]
    }
    assert offsets[None] <= offsets["chain"] < offsets["indie"]


def test_live_lists_pass_with_the_true_ratio_near_the_target():
    live = met(min_impact=0.8).live()
    lists = live.recommend(EVERYONE * 8)
    assert live.satisfied_
    assert ratio(lists, EVERYONE * 8) > 0.75


def test_an_evaluation_does_not_doubt_the_blanks_that_the_fit_held_down():
    model = BalancedSLIM(l1=0.1, l2=5)
    goods = GOODS.with_columns(pl.when(CODE % 3 > 0).then("maker"))
    found = evaluate(model, LOG, group="maker", items=goods, min_impact=0.8, folds=2).to_dict()
    ratios = [each for each in found["findings"] if each["metric"] == "impact_ratio"]
    assert [each["verdict"] for each in ratios] == ["pass", "pass"]


def test_the_list_for_unknown_users_gives_the_blanks_no_more_than_their_part():
    hits = trained().top_items("nobody").items[:3]
    goods = GOODS.with_columns(pl.when(~pl.col("item").is_in(hits)).then("maker"))
    model = met(goods, min_impact=0.8)
    assert not set(hits) & set(model.top_items("nobody").items)
    assert share(model.top_items("nobody").items) == 0.5


def test_blanks_that_hide_the_unpopular_items_withhold_the_pass():
    with pytest.warns(TargetMissedWarning):
        model = met(GOODS.with_columns(pl.when(CODE < 180).then("maker")), min_impact=0.8)
    assert model.checks_[0]["verdict"] == "inconclusive"
    with pytest.warns(TargetMissedWarning):
        assert ratio(model.recommend(), EVERYONE) < 0.5
    live = model.live(settle=2000)
    live.recommend(EVERYONE * 4)
    assert live.checks_[0]["verdict"] == "inconclusive"


@pytest.mark.parametrize("share_of", ["slots", "exposure"])
def test_a_ceiling_holds_for_the_true_group(share_of):
    model = met(max_share={"chain": 0.6}, share_of=share_of, pool=10)
    assert model.satisfied_
    for lists in (model.recommend(), model.recommend(history=LOG)):
        got = amounts(lists, share_of == "exposure")
        assert got["chain"] / sum(got.values()) == pytest.approx(0.6, abs=0.02)
    assert share(model.top_items("nobody").items, share_of == "exposure") >= 0.4
