"""Capacities that renew: their periods, their prices, and the ways to ask for them."""

import json
from collections import Counter
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from live.streams import picks
from live.test_stock import serve
from live.test_storage import exchange
from scipy import sparse
from scipy.optimize import linprog
from server.clients import live_service

from evenrank import BalancedSLIM, Reranker, Target, load
from evenrank.errors import InputError
from evenrank.models.live.market import renewal

K, ITEMS, POOL, CAPACITY, PERIOD = 3, 30, 12, 55, 400
MARKET = Reranker(k=K, capacity=CAPACITY)


def shop(lists, seed=0):
    """Lists that come at an even pace, a period's worth in a day."""
    rng = np.random.default_rng(seed)
    items = np.argsort(rng.random((lists, ITEMS)))[:, :POOL].ravel()
    scores = rng.normal(size=ITEMS)[items] + rng.normal(size=len(items))
    query = np.repeat(np.arange(lists), POOL)
    table = pl.DataFrame({"query": query, "item": items, "score": scores})
    return table.with_columns(time=86_400 * 19_000 + query * 86_400 // PERIOD)


def least_loss(table):
    """By a linear program over one period."""
    ones, rows = np.ones(len(table)), np.arange(len(table))
    by_list, by_item = (
        sparse.csr_array((ones, (table[column].to_numpy() % PERIOD, rows)))
        for column in ("query", "item")
    )
    limits, slots = np.full(ITEMS, CAPACITY), np.full(by_list.shape[0], K)
    return top_score(table) + linprog(-table["score"], by_item, limits, by_list, slots, (0, 1)).fun


def top_score(table):
    return table.group_by("query").agg(pl.col("score").top_k(K).sum())["score"].sum()


def one_item_at(*times):
    return pl.DataFrame({"query": range(len(times)), "item": 1, "score": 1.0, "when": times})


@pytest.fixture
def clock(monkeypatch):
    """Set it with a time in ISO 8601. Only the periods of capacities go by it."""

    def set_to(moment):
        seconds = datetime.fromisoformat(moment).timestamp()
        monkeypatch.setattr(renewal, "time", type("Clock", (), {"time": lambda: seconds}))

    return set_to


@pytest.mark.parametrize("every", [PERIOD, "1d"])
def test_pacing_loses_little_more_than_hindsight_and_fills_every_list(every):
    table = shop(2 * PERIOD)
    chosen = MARKET.live(capacity_every=every).transform(table)
    day = pl.col("query") // PERIOD
    assert chosen.group_by("item", day).len()["len"].max() == CAPACITY
    assert len(chosen) == 2 * PERIOD * K
    days = [table.filter(day == number) for number in range(2)]
    first_come = sum(MARKET.live().transform(each)["score"].sum() for each in days)
    top, least = top_score(table), sum(map(least_loss, days))
    assert top - chosen["score"].sum() < 1.35 * least < 0.75 * (top - first_come)


def test_four_replicas_pace_as_one_does():
    table, store, model = shop(PERIOD), Counter(), MARKET.live(capacity_every=PERIOD)
    replicas, score = [serve(model, store) for _ in range(4)], 0
    for turn, rows in enumerate(table.partition_by("query")):
        replica, scores = replicas[turn % 4], rows["score"].to_numpy()
        replica.replicas = 4
        score += scores[replica.state.answer(scores, item=rows["item"].to_list())].sum()
        if turn % 12 >= 8:
            exchange(replica, store)
    assert top_score(table) - score < 1.35 * least_loss(table)


@pytest.mark.parametrize("every", [150, "6h"])
def test_prices_survive_cuts_saves_and_failed_calls(tmp_path, every):
    table, live, parts = shop(PERIOD), MARKET.live(capacity_every=every), []
    for first, stop in [(0, 1), (1, 100), (100, 149), (149, 150), (150, 151), (151, PERIOD)]:
        parts += picks(live.transform(table[first * POOL : stop * POOL]))
        live.save(tmp_path / "live")
        live = load(tmp_path / "live")
        if stop < PERIOD:
            with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
                patch.setattr(type(live), "_warn_if_newly_missed", lambda *_: 1 / 0)
                live.transform(table[stop * POOL :])
    whole = MARKET.live(capacity_every=every)
    assert parts == picks(whole.transform(table)) and live.checks_ == whole.checks_


def test_a_price_does_not_keep_a_provider_below_its_floor():
    """Each provider's floor takes nearly all of its one item's stock."""
    table = shop(3 * PERIOD).with_columns(seller=pl.col("item"))
    model = Reranker(k=K, capacity=45, provider_floor=0.9)
    live = model.live(settle=PERIOD, capacity_every=PERIOD, provider="seller")
    live.transform(table[: PERIOD * POOL])
    for first in range(PERIOD, 3 * PERIOD, 100):
        live.transform(table[first * POOL : (first + 100) * POOL])
        assert (live.checks_[0]["metric"], live.checks_[0]["verdict"]) == ("provider_floor", "pass")


def test_a_row_that_a_share_presses_for_is_spared_its_price():
    """Three items are the favourites in town, and least liked in the village, which is due some."""
    is_hit, is_village = pl.col("item") < 3, pl.col("query") % 4 == 0
    liking = pl.when(is_hit).then(pl.when(is_village).then(-8).otherwise(8)).otherwise(0)
    table = shop(3 * PERIOD).with_columns(pl.col("score") + liking, hit=is_hit, village=is_village)
    model = Reranker(k=K, capacity=CAPACITY, min_share={"true": 0.08})
    live = model.live(settle=PERIOD, capacity_every=PERIOD, group="hit", by="village")
    live.transform(table[: 2 * PERIOD * POOL])
    for first in range(2 * PERIOD, 3 * PERIOD, 100):
        live.transform(table[first * POOL : (first + 100) * POOL])
        assert live.satisfied_


def test_prices_go_by_the_showings_that_are_known_and_guess_none():
    alone, among_four = (serve(MARKET.live(capacity_every=PERIOD), Counter()) for _ in range(2))
    among_four.replicas = 4
    for rows in shop(CAPACITY // 4).partition_by("query"):
        scores, items = rows["score"].to_numpy(), rows["item"].to_list()
        chosen = alone.state.answer(scores, item=items)
        assert among_four.state.answer(scores, item=items).tolist() == chosen.tolist()


@pytest.mark.parametrize(("every", "passed"), [("30s", 0.325), ("1mo", 9.75 / 29 / 86_400)])
def test_the_clock_is_read_to_a_fraction_of_a_second(clock, every, passed):
    clock("2024-02-01T00:00:09.750+00:00")
    assert renewal.Renewal.of(every, None).now()[0, 1] == pytest.approx(passed)


def test_a_day_is_that_of_the_time_zone_even_when_the_clocks_change():
    start = datetime.fromisoformat("2024-03-09T12:00Z")
    table = one_item_at(*(start + timedelta(hours=hour) for hour in range(48)))
    live = Reranker(k=1, capacity=1).live(
        capacity_every="1 day", period="when", timezone="America/New_York"
    )
    assert live.transform(table)["query"].to_list() == [0, 17, 40]


def test_a_log_with_only_dates_is_not_held_back_on_its_first_day():
    table = shop(PERIOD).drop("time").with_columns(date=pl.lit("2024-01-31"))
    paced, first_come = (MARKET.live(capacity_every=each).transform(table) for each in ("1d", None))
    assert paced["score"].sum() > 0.99 * first_come["score"].sum()


@pytest.mark.parametrize(
    ("table", "period", "cause"),
    [
        (one_item_at("2024-01-01", "2024-01-02"), None, "needs their times"),
        (one_item_at("2024-01-02", "2024-01-01"), "when", "Sort the lists by time"),
        (one_item_at("2024-01-01", None), "when", "when"),
        (one_item_at("early", "late"), "when", "a date such as"),
        (one_item_at("2024-01-01"), "whence", "whence"),
        (
            one_item_at("2024-01-01", "2024-01-02").with_columns(query=0, item=pl.Series([1, 2])),
            "when",
            "rows in two periods",
        ),
    ],
)
def test_a_log_that_cannot_be_cut_by_its_own_times_is_refused(table, period, cause):
    with pytest.raises(InputError, match=cause):
        Reranker(k=1, capacity=1).live(capacity_every="1d", period=period).transform(table)


@pytest.mark.parametrize("every", [0, -3, 2.5, True, "", "daily", "1M", "0"])
def test_a_period_is_a_count_or_a_span(every):
    with pytest.raises(InputError, match="capacity_every"):
        MARKET.live(capacity_every=every)


def test_a_period_needs_a_capacity():
    with pytest.raises(InputError, match="needs capacity="):
        Reranker(k=1, min_impact=0.8).live(capacity_every=9, group="sex")


def test_one_list_with_no_time_goes_by_the_clock_which_never_brings_a_stock_back(clock):
    live, counts = Reranker(k=1, capacity=1).live(capacity_every="1mo"), []
    for day in ("01-31", "01-31", "02-01", "01-31", "02-29", "03-01"):
        clock(f"2024-{day}T00:00Z")
        counts.append(len(live.transform(pl.DataFrame({"item": [1], "score": [1.0]}))))
    assert counts == [1, 0, 1, 0, 0, 1]


def test_a_server_renews_by_its_clock_across_restarts(tmp_path, clock):
    model = Reranker(k=1, capacity=2).fit(one_item_at("2024-01-01").drop("when"))
    request, counts = {"candidates": [{"item": 1, "score": 1}]}, []
    for moment in ("01T10:00", "01T23:59", "02T00:00"):
        clock(f"2024-05-{moment}Z")
        options = {"capacity_every": "1d", "state": str(tmp_path / "state")}
        with live_service(model, tmp_path, **options) as (_, client):
            orders = [client.post("/rerank", json=request).json()["order"] for _ in range(3)]
            assert client.get("/model").json()["details"]["live"]["capacity_every"] == "1d"
        counts.append(sum(map(len, orders)))
    assert counts == [2, 0, 2]
    with pytest.raises(InputError, match="another"):
        live_service(model, tmp_path, **options | {"capacity_every": "2d"}).__enter__()


def test_a_recommender_renews_in_its_time_zone_and_keeps_its_period(tmp_path, clock):
    log = pl.DataFrame({"user": list("aabbbc"), "item": list("xyxyzx")})
    target = Target(k=1, capacity=1, timezone="Asia/Tokyo")
    model = BalancedSLIM(l1=0.1, l2=1).fit(log).meet(target=target)
    live, lists = model.live(capacity_every="1d"), []
    for moment in ("14:00", "14:59", "15:00"):
        clock(f"2024-05-01T{moment}Z")
        lists += live.top_items("c").items
        live.save(tmp_path / "totals")
        live = model.live(totals=tmp_path / "totals")
    assert lists == ["y", "z", "y"]
    with pytest.raises(InputError, match="capacity_every"):
        model.live(totals=tmp_path / "totals", capacity_every=5)


def test_the_command_replays_a_log_by_its_own_times(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (table := shop(2 * PERIOD).rename({"time": "seen"})).write_csv("log.csv")
    command = ["rerank", "log.csv", "-k", K, "--capacity", CAPACITY, "--live", "-o", "out.csv"]
    run = cli(*command, "--capacity-every", "1d", "--period", "seen", "--json")
    live = MARKET.live(capacity_every="1d", period="seen")
    assert picks(pl.read_csv("out.csv")) == picks(live.transform(table))
    assert (run.status, list(json.loads(run.out)["courses"])) == (0, ["live", "original"])
    assert "renew every 400 lists" in " ".join(cli(*command, "--capacity-every", 400).out.split())
    table[:POOL].write_csv("log.csv")
    assert "--period" in cli(*command, "--capacity-every", "1d").err
