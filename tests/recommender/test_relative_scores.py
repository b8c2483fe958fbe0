"""Every user's list weighs the same under a target, however small or few their scores."""

from copy import copy

import numpy as np
import polars as pl
import pytest
from recommender.tail import GOODS, LOG, share

from evenrank import BalancedSLIM, load
from evenrank.models.slim.relative_scores import RelativeScale
from evenrank.models.slim.toplists import TopLists

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
SHARE = {"min_share": {"indie": 0.3}, "group": "maker", "items": GOODS}
FLOOR = {"provider_floor": 0.5, "provider": "seller", "items": GOODS}
POPULARITY = np.array([0.8, 0.4, 0.2, 0.1, 0.0], np.float32)


@pytest.fixture(scope="module")
def plain():
    return BalancedSLIM(l1=0.1, l2=5).fit(LOG)


def relative(items, scores, k):
    best = TopLists(np.array([items], np.int32), np.array([scores], np.float32))
    lists, places = best.cells()
    scale = RelativeScale.of(best, k, POPULARITY)
    return scale.scores(lists, best.items[lists, places], best.scores[lists, places])


@pytest.mark.parametrize(
    ("items", "scores", "expected"),
    [
        ([3, 2, 0, 1], [3, 1, 1, 0], [3 / 4, 1 / 4, 1 / 4, 0]),
        ([0, 1, 2, 4], [0, 0, 0, 0], [2 / 3, 1 / 3, 1 / 6, 0]),
        ([3, 1, 2, 4], [1e-40, 0, 0, 0], [1 / 2, 1 / 2, 1 / 4, 0]),
        ([4, -1, -1, -1], [0, 0, 0, 0], [0]),
        ([2, -1, -1, -1], [5, 0, 0, 0], [1]),
        ([-1, -1, -1, -1], [0, 0, 0, 0], []),
    ],
)
def test_a_top_k_totals_one_with_its_popular_items(items, scores, expected):
    assert relative(items, scores, 2) == pytest.approx(expected)


def changes(lists, before):
    return lists.join(before, on=["user", "item"], how="anti")["user"].value_counts()


@pytest.mark.parametrize("target", [SHARE, FLOOR])
def test_the_size_of_a_new_users_scores_changes_nothing(target):
    rated = LOG.with_columns(rating=1.0)
    model = BalancedSLIM(l1=0.1, l2=5, use_ratings=True).fit(rated).meet(**target)
    usual, tiny = (
        model.recommend(history=rated.with_columns(rating=rating)) for rating in (1.0, 2.0**-60)
    )
    assert usual["item"].equals(tiny["item"])
    assert usual["score"].to_list() == pytest.approx((tiny["score"] * 2.0**60).to_list())


@pytest.mark.parametrize("has_a_score", [False, True])
def test_users_with_few_scores_do_not_pay_for_everyone(has_a_score):
    loners = pl.DataFrame({"user": [f"q{at}" for at in range(30)], "item": "odd"})
    if has_a_score:
        loners = pl.concat([loners, pl.DataFrame({"user": "r", "item": ["odd", "g259"]})])
    plain = BalancedSLIM(l1=0.1, l2=5).fit(pl.concat([LOG, loners]))
    before, is_loner = plain.recommend(), pl.col("user").str.starts_with("q")
    assert (before.filter(is_loner)["score"] > 0).sum() == 30 * has_a_score
    model = copy(plain).meet(**FLOOR, max_changed=None)
    changed = changes(model.recommend(), before)
    assert model.satisfied_
    assert changed.filter(is_loner)["count"].sum() / 30 < 1.5 * changed["count"].sum() / 180


def test_the_scores_that_are_shown_are_the_models_own(plain):
    model, scores = copy(plain).meet(**FLOOR), plain.recommend(k=300)
    for lists in (model.recommend(), model.recommend(k=7), model.live().recommend()):
        both = lists.join(scores, on=["user", "item"], how="left").fill_null(0)
        assert both["score"].to_list() == pytest.approx(both["score_right"].to_list(), abs=1e-6)
    figures = model.fix_.to_dict()
    assert figures["score_before"] == pytest.approx(plain.recommend()["score"].mean())
    assert figures["score_after"] == pytest.approx(model.recommend()["score"].mean())
    top = model.top_items("p003")
    assert model.explain("p003", top.items[0]).score == pytest.approx(top.scores[0])


def test_offsets_come_near_a_share_at_any_k_also_after_loading(plain, tmp_path):
    model = copy(plain).meet(**SHARE)
    model.save(tmp_path / "model")
    for k in (5, 8, 20):
        lists = model.recommend(k=k)
        assert share(lists["item"]) == pytest.approx(0.3, abs=0.03)
        assert lists.equals(load(tmp_path / "model").recommend(k=k))
