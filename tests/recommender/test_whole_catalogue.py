"""Ratios divide by all that a user could be shown, and every kind of list keeps the target."""

import json
from copy import copy
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient
from recommender.tail import GOODS, LOG, MAKER, PEOPLE, amounts, rates, ratio, share

from evenrank import BalancedSLIM, evaluate, load
from evenrank.errors import TargetMissedWarning
from evenrank.models.base import fitted_state
from evenrank.models.slim.top_k import TopKRecommender
from evenrank.server.app import create_app

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
EVERYONE = PEOPLE["user"].to_list()
RATIOS = pytest.mark.parametrize("keyword", ["min_impact", "min_exposure"])
SHARE = {"min_share": {"indie": 0.3}}


@cache
def trained():
    return BalancedSLIM(l1=0.1, l2=5).fit(LOG)


def met(**target):
    return copy(trained()).meet(group="maker", items=GOODS, **target)


def found(findings, metric):
    wanted = [each for each in findings if each["metric"] == metric and not each.get("segment")]
    return {each["group"]: each["value"] for each in wanted}


@pytest.fixture
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.write_csv("log.csv")
    GOODS.write_csv("goods.csv")


@RATIOS
@pytest.mark.parametrize("more", [{}, {"pool": 10}, {"provider": "seller", "max_per_provider": 2}])
def test_a_ratio_is_met_over_the_unseen_catalogue(keyword, more):
    model, by_position = met(**{keyword: 0.85}, **more), keyword == "min_exposure"
    counted, check = ratio(model.recommend(), EVERYONE, by_position), model.checks_[0]
    assert model.satisfied_
    assert 0.85 <= counted == pytest.approx(check["value"])
    before = ratio(trained().recommend(), EVERYONE, by_position)
    assert model.fix_.outcomes[0].before == pytest.approx(before)
    assert before < 0.2


def test_it_is_met_in_each_segment_and_without_closed_items():
    goods = GOODS.with_columns(stock=pl.Series([150] * 200 + [0] * 60))
    model = copy(trained()).meet(
        min_impact=0.9, capacity="stock", group="maker", items=goods, by="town", users=PEOPLE
    )
    lists, checks = model.recommend(), model.checks_
    for (town,), people in PEOPLE.group_by("town"):
        (check,) = [check for check in checks if check.get("segment") == town]
        counted = ratio(lists.join(people, on="user"), people["user"], offered=GOODS["item"][:200])
        assert 0.9 <= counted == pytest.approx(check["value"])


def test_a_group_is_small_by_its_part_of_the_catalogue():
    model = met(min_impact=0.8, min_group_share=0.3, pool=10)
    assert (model.satisfied_, model.set_aside_) == (True, [])


def test_new_users_come_near_the_ratio():
    assert ratio(met(min_impact=0.8, pool=10).recommend(history=LOG), EVERYONE) > 0.7


def test_the_audit_of_training_has_the_same_denominators(cli, tables):
    flags = [
        "--items",
        "goods.csv",
        "--group",
        "maker",
        "--min-impact",
        "0.8",
        "--json",
        "-o",
        "model",
    ]
    audit = json.loads(cli("train", "recommender", "log.csv", *flags).out)["audit"]
    lists = load("model").recommend()
    assert found(audit["findings"], "selection_rate") == pytest.approx(rates(lists, EVERYONE))
    exposures = rates(lists, EVERYONE, by_position=True)
    assert found(audit["findings"], "top_exposure") == pytest.approx(exposures)


def test_an_evaluation_fails_lists_that_shut_out_a_group():
    test = LOG.gather_every(7)
    train = LOG.join(test, on=["user", "item"], how="anti")
    model = BalancedSLIM(l1=0.1, l2=5, balance=0)
    result = evaluate(model, train, test=test, group="maker", items=GOODS).to_dict()
    lists = model.fit(train).recommend()
    expected = rates(lists, EVERYONE, log=train, offered=LOG["item"].unique())
    assert found(result["findings"], "selection_rate") == pytest.approx(expected)
    assert result["verdict"] == "fail"


@RATIOS
def test_live_totals_divide_by_what_each_request_could_show(keyword, tmp_path):
    model = met(**{keyword: 0.8}, pool=10)
    visitors = [*EVERYONE[:40] * 6, *["stranger"] * 120]
    visitors = np.random.default_rng(0).permutation(visitors).tolist()
    live = model.live(settle=100)
    counted = ratio(live.recommend(visitors), visitors, keyword == "min_exposure")
    assert 0.8 <= counted == pytest.approx(live.checks_[0]["value"])
    live.save(tmp_path / "totals")
    assert model.live(totals=tmp_path / "totals").satisfied_


def test_a_window_fades_the_denominators_with_the_slots():
    live, visitors = met(min_impact=0.8).live(window=20), EVERYONE[:60]
    got, sizes = np.zeros(2), np.zeros(2)
    for user in visitors:
        makers = [MAKER[item] for item in live.top_items(user).items]
        unseen = GOODS.join(LOG.filter(user=user), on="item", how="anti")["maker"].to_list()
        got = 0.95 * got + [makers.count("chain"), makers.count("indie")]
        sizes = 0.95 * sizes + [unseen.count("chain"), unseen.count("indie")]
    assert live.checks_[0]["value"] == pytest.approx(min(got / sizes) / max(got / sizes))


def test_totals_that_counted_only_the_pools_cannot_pass(tmp_path):
    model = met(min_impact=0.5)
    live = model.live(settle=50)
    live.recommend()
    assert live.satisfied_
    fitted_state(live).totals.table("eligible")[:] = 0
    live.save(tmp_path / "totals")
    resumed = model.live(totals=tmp_path / "totals")
    assert not resumed.satisfied_
    assert "top-scoring items" in resumed.checks_[0]["note"]


def test_a_saved_pass_over_the_best_items_is_counted_again(tmp_path):
    model = met(min_impact=0.8)
    state = fitted_state(model)
    plain = TopKRecommender.of(state.serving).lists(np.arange(len(EVERYONE)), 10)
    model._adopt(replace(state, correction=replace(state.correction, lists=plain)))
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.satisfied_ is False
    with pytest.warns(TargetMissedWarning):
        assert loaded.checks_[0]["value"] == pytest.approx(ratio(loaded.recommend(), EVERYONE))


@pytest.mark.parametrize("k", [3, 7, 10, 25])
def test_the_popular_list_keeps_a_share_with_the_most_popular_items(k):
    items = met(**SHARE).top_items("stranger", k).items
    popular = trained().top_items("stranger", 200).items
    indies = int(np.ceil(0.3 * k))
    wanted = [item for item in popular if MAKER[item] == "chain"][: k - indies]
    assert items == wanted + [item for item in popular if MAKER[item] == "indie"][:indies]


def test_it_is_the_same_in_a_batch_and_from_a_server():
    model = met(**SHARE)
    items = model.top_items("stranger").items
    assert model.recommend(["p001", "stranger"]).filter("fallback")["item"].to_list() == items
    client = TestClient(create_app(model, token=None, hosts=None))
    assert client.post("/recommend", json={"user": "stranger"}).json()["items"] == items


def test_it_keeps_ceilings_exposure_caps_and_filters():
    assert share(met(max_share={"chain": 0.45}).top_items("stranger").items) == 0.6
    by_exposure = met(**SHARE, share_of="exposure").top_items("stranger").items
    assert 0.3 <= share(by_exposure, by_position=True) < 0.4
    capped = met(**SHARE, provider="seller", max_per_provider=1)
    barred = capped.top_items("stranger").items
    items = capped.top_items("stranger", barred=barred).items
    assert (share(items), set(items) & set(barred)) == (0.3, set())
    assert GOODS.filter(pl.col("item").is_in(items))["seller"].n_unique() == 10


@RATIOS
def test_it_keeps_a_ratio_to_within_a_slot(keyword):
    lists = met(**{keyword: 0.8}).recommend("stranger")
    got = amounts(lists, keyword == "min_exposure")
    assert got["indie"] + 1 >= 0.8 * got["chain"] >= 0.64 * got["indie"] - 1


def test_shares_that_no_count_fits_are_each_within_a_slot():
    thirds = {item: "abc"[code * 3 // len(MAKER)] for code, item in enumerate(MAKER)}
    model = copy(trained()).meet(group=thirds, min_share=dict.fromkeys("abc", 0.33))
    groups = [thirds[item] for item in model.top_items("stranger").items]
    assert sorted(map(groups.count, "abc")) == [3, 3, 4]


def test_known_users_with_no_scores_are_not_given_the_whole_quota():
    grumblers = pl.DataFrame({"user": [f"q{at}" for at in range(40)], "item": "g001", "rating": 0})
    log = pl.concat([LOG.with_columns(rating=1), grumblers])
    plain = BalancedSLIM(l1=0.1, l2=5).fit(log)
    model = copy(plain).meet(group="maker", items=GOODS, **SHARE)
    assert model.satisfied_
    assert share(model.recommend()["item"]) >= 0.3
    assert model.fix_.outcomes[0].before == pytest.approx(share(plain.recommend()["item"]))
    for k in (10, 20):
        items = model.top_items("q7", k).items
        assert (share(items), "g001" in items) == (0.3, False)


def test_live_lists_hold_a_share_on_unknown_users_alone():
    live = met(**SHARE, pool=10).live(settle=50)
    assert share(live.recommend(["stranger"] * 150)["item"]) >= 0.3


@pytest.mark.parametrize("target", [SHARE, {"min_impact": 0.8}])
def test_recommend_exits_3_if_a_filter_breaks_the_target(cli, tables, target):
    met(**target).save("model")
    assert cli("recommend", "model", "-o", "all.csv").status == 0
    assert cli("recommend", "model", "-k", 9, "-o", "nine.csv").status == 0
    GOODS.filter(maker="indie").write_csv("barred.csv")
    PEOPLE.write_csv("people.csv")
    for users in ([], ["--users", "people.csv"]):
        run = cli("recommend", "model", "--bar", "barred.csv", *users, "-o", "lists.csv")
        assert (run.status, "miss the model's target" in run.err) == (3, True)
        assert len(pl.read_csv("lists.csv")) == 10 * len(EVERYONE)
    assert cli("recommend", "model", "--bar", "barred.csv", "--for", "p001").status == 0


def test_recommend_exits_3_if_another_k_or_unknown_users_break_a_capacity(cli, tables):
    copy(trained()).meet(capacity=12, k=5).save("model")
    assert cli("recommend", "model", "-k", 15, "-o", "lists.csv").status == 3
    assert pl.read_csv("lists.csv")["item"].value_counts()["count"].max() > 12
    pl.DataFrame({"user": [*EVERYONE, *map(str, range(13))]}).write_csv("people.csv")
    assert cli("recommend", "model", "--users", "people.csv", "-o", "lists.csv").status == 3


def test_recommend_exits_3_if_the_fit_missed(cli, tables):
    with pytest.warns(TargetMissedWarning):
        (model := copy(trained()).meet(capacity=1, k=2)).save("model")
    assert cli("recommend", "model", "-o", "lists.csv").status == 3
    with pytest.warns(TargetMissedWarning, match="slots filled"):
        assert len(model.recommend()) == len(pl.read_csv("lists.csv"))
