"""Floors, capacities and caps: against plain counts, in simulations, and on re-ranked lists."""

import math
from collections import Counter

import numpy as np
import polars as pl
import pytest
from monitor.logs import simulation

from evenrank import Reranker, Target, audit, monitor

Market, market_log, watch_market = simulation.Market, simulation.market_log, simulation.watch_market
K = simulation.K
FLOOR = "provider_floor"


def with_providers(log, items):
    return log.join(items, on="item", maintain_order="left")


def series(result, metric):
    return result.to_frame().filter(metric=metric)["value"].to_list()


def test_a_floors_readings_and_cause_are_plain_running_counts():
    log, items = market_log(Market(12, lists=40, periods=8), 0, served=0)
    result, rows = watch_market(log, items, provider_floor=0.5), with_providers(log, items)
    shares = {name: n / items.height for name, n in Counter(items["provider"]).items()}
    (cause,) = result.causes
    assert (cause.group, cause.since, cause.value) == ("0", 0, 0)
    due = math.ceil(0.5 * shares[0] * rows.filter(pl.col("period") <= cause.period).height)
    assert f"got 0 slots in the top 5 and was due {due}:" in result.summary

    log, items = market_log(Market(12, lists=40, periods=8), 0)
    rows, expected = with_providers(log, items), []
    for period in range(8):
        slots = Counter(rows.filter(pl.col("period") <= period)["provider"])
        expected.append(min(slots[name] / slots.total() / shares[name] for name in shares))
    assert series(watch_market(log, items, provider_floor=0.5), FLOOR) == pytest.approx(expected)


def test_the_evidence_of_a_floor_is_chernoffs_bound():
    shown = np.arange(120) % 3
    shown[:2] = 3
    log = pl.DataFrame({"period": np.arange(120) // 60, "query": range(120), "item": shown})
    items = pl.DataFrame({"item": range(4), "provider": list("abcd")})
    target = Target(k=1, provider_floor=0.8, columns={"provider": "provider"})
    result = monitor(log.with_columns(rank=1), target=target, period="period", items=items)
    thetas = [2.0**power for power in range(-7, 3)]
    expected = [
        np.mean([math.exp(-2 * theta + (1 - math.exp(-theta)) * due) for theta in thetas]) / 4
        for due in (12, 24)
    ]
    assert [record.evidence for record in result.periods] == pytest.approx(expected)
    assert result.alarm == [level >= 20 for level in expected].index(True)


@pytest.mark.parametrize(
    "market",
    [
        Market(2000, periods=15),
        Market(10, lists=20, periods=60),
        Market(300, periods=15, bundled=1),
        Market(300, periods=15, bundled=0.05),
        Market(100, periods=15, users=200, loyalty=0.5),
        Market(100, periods=15, users=500, skew=1.5, loyalty=1),
    ],
    ids=["rare", "few", "bundles", "some bundles", "loyal users", "heavy users"],
)
def test_providers_on_their_floors_seldom_raise_an_alarm(market):
    results = (watch_market(*market_log(market, run), provider_floor=1) for run in range(10))
    assert sum(map(simulation.ever_alarmed, results)) <= 1


def test_those_simulations_would_catch_a_test_that_took_lists_for_independent():
    log, items = market_log(Market(100, periods=15, users=500, skew=1.5, loyalty=1), 0)
    assert watch_market(log.with_columns(user="query"), items, provider_floor=1).alarm is not None


@pytest.mark.parametrize(("served", "market"), [(0, Market(1000, 1000, 20)), (0.2, Market(30))])
def test_a_provider_that_is_short_is_caught(served, market):
    for run in range(3):
        result = watch_market(*market_log(market, run, served), provider_floor=0.5)
        assert [cause.group for cause in result.causes] == ["0"]


def test_a_longer_log_leaves_a_floors_past_as_it_was():
    log, items = market_log(Market(30, 30, 12, users=60, loyalty=0.3), 0, served=0.1)
    early = watch_market(log.filter(pl.col("period") < 7), items, provider_floor=0.9)
    shuffled = log.sample(fraction=1, shuffle=True, seed=0)
    assert watch_market(shuffled, items, provider_floor=0.9).periods[:7] == early.periods


def test_an_alarm_is_withdrawn_only_once_the_floor_is_made_up():
    def watched(later_lists):
        shown = ["a"] * 100 + ["b"] * later_lists
        period = [1] * 100 + [2] * later_lists
        log = pl.DataFrame({"period": period, "query": range(len(shown)), "item": shown})
        items = pl.DataFrame({"item": ["a", "b"], "provider": ["a", "b"]})
        asked = {"provider": "provider", "provider_floor": 0.3, "k": 1}
        return monitor(log.with_columns(rank=1), period="period", items=items, **asked)

    assert watched(17).alarm == 1  # 17 of 117 is under 15%
    made_up = watched(18)
    assert (made_up.alarm, made_up.periods[0].alarm) == (None, True)
    assert "in period 1, but made up since" in str(made_up.notes)


def test_a_floor_says_what_it_cannot_see():
    log, items = market_log(Market(500, 20, 2), 0)
    assert "due too few slots so far" in watch_market(log, items, provider_floor=0.5).summary
    assert "too few lists: 5" in watch_market(log.head(25), items, provider_floor=0.5).summary

    log, items = market_log(Market(5, 100, 2), 0, served=0)
    rows = with_providers(log, items)
    assert "give the catalogue with items=" in watch_market(rows, None, provider_floor=0.5).summary
    vouched = watch_market(rows, None, provider_floor=0.5, whole_pool=True)
    assert "give the catalogue with items=" in vouched.summary  # No list passes anyone over.
    longer = pl.concat(
        [rows, rows.head(1).with_columns(item=pl.lit(-1), rank=pl.lit(K + 1))],
        how="vertical_relaxed",
    )
    assert watch_market(longer, None, provider_floor=0.5).blind_spots
    assert watch_market(longer, None, provider_floor=0.5, whole_pool=True).blind_spots == ()

    tied = pl.DataFrame({"query": np.arange(400) // 2, "item": [0, 1] * 100 + [0, 2] * 100})
    tied = tied.with_columns(period=0, score=1, provider=pl.col("item") > 0)
    result = monitor(tied, period="period", k=1, provider="provider", provider_floor=0.5)
    assert (result.alarm, "ties at the cut" in str(result.blind_spots)) == (None, True)


def test_a_floor_is_watched_within_segments():
    log, items = market_log(Market(8, 200, 4), 0)
    rows = with_providers(log, items).with_columns(region=pl.col("query") % 4)
    is_hidden = (pl.col("region") == 2) & (pl.col("provider") == 0)
    rows = rows.filter(~is_hidden).with_columns(pl.col("rank").rank().over("query"))
    asked = {"k": K, "provider": "provider", "provider_floor": 0.5, "by": "region"}
    result = monitor(rows, period="period", items=items, **asked)
    assert [(cause.group, cause.segment) for cause in result.causes] == [("0", "2")]
    audited = audit(rows, items=items, **asked).findings
    latest = {reading.segment: reading.value for reading in result.periods[-1].readings}
    assert latest == pytest.approx(
        {found.segment: found.value for found in audited if found.metric == FLOOR}
    )


@pytest.mark.parametrize("seed", range(4))
def test_one_breach_of_a_capacity_is_an_alarm(seed):
    log, items = market_log(Market(6, lists=3, periods=12), seed)
    limits = dict(enumerate(np.random.default_rng(seed).integers(3, 9, items.height).tolist()))
    items = items.with_columns(places=pl.Series(limits.values()))
    shown, used, over = Counter(), [], []
    for period in range(12):
        shown.update(log.filter(period=period)["item"])
        used.append(max(count / limits[item] for item, count in shown.items()))
        over.append({str(item) for item, count in shown.items() if count > limits[item]})
    result = watch_market(log, items, capacity="places")
    assert series(result, "capacity_used") == pytest.approx(used)
    assert [record.alarm for record in result.periods] == list(map(bool, over))
    assert result.alarm == next((period for period in range(12) if over[period]), None)
    assert all(cause.group in over[cause.period] for cause in result.causes)
    assert watch_market(log, items, capacity=max(shown.values())).status == "no alarm"
    assert watch_market(log, items, capacity=max(shown.values()) - 1).status == "alarm"


@pytest.mark.parametrize("seed", range(4))
def test_one_breach_of_a_cap_is_an_alarm(seed):
    log, items = market_log(Market(15, lists=2, periods=12), seed)
    rows = with_providers(log, items).filter(pl.col("rank") <= 4)
    most = [
        max(Counter(rows.filter(period=period).select("query", "provider").rows()).values())
        for period in range(12)
    ]

    def watched(cap):
        asked = {"provider": "provider", "max_per_provider": cap, "k": 4, "query": "query"}
        return monitor(log, period="period", items=items, **asked)

    assert series(watched(1), "rows_per_provider") == most
    assert watched(max(most) - 1).alarm == most.index(max(most))
    assert (watched(max(most)).status, watched(max(most)).blind_spots) == ("no alarm", ())


@pytest.mark.parametrize(
    ("limit", "scores", "status", "is_open"),
    [
        ({"max_per_provider": 1}, [3, 2, 2], "no alarm", True),
        ({"max_per_provider": 1}, [2, 2, 1], "alarm", False),
        ({"max_per_provider": 1}, [2, 1, 2], "no alarm", False),
        ({"capacity": 1}, [1, 1, 1], "no alarm", True),
        ({"capacity": 1}, [3, 2, 2], "alarm", False),
        ({"capacity": 2}, [1, 1, 1], "no alarm", False),
    ],
)
def test_ties_that_leave_a_limit_open_are_a_blind_spot(limit, scores, status, is_open):
    one = pl.DataFrame({"item": [1, 2, 3], "seller": list("aab"), "score": scores})
    log = pl.concat([one.with_columns(week=week, query=week) for week in (1, 2)])
    result = monitor(log, period="week", k=2, provider="seller", **limit)
    assert (result.status, "ties at the cut" in str(result.blind_spots)) == (status, is_open)


def test_an_item_with_no_capacity_left_and_an_unfinished_period():
    log = pl.DataFrame({"week": [1, 2], "query": [1, 2], "item": [1, 2], "left": [5, 0], "rank": 1})
    result = monitor(log, period="week", capacity="left")
    assert (result.alarm, result.causes[0].group, result.causes[0].value) == (2, "2", None)
    assert monitor(log, period="week", capacity="left", skip_last=True).alarm is None
    assert monitor(log[1], period="week", capacity="left", skip_last=True).status == "not watched"


@pytest.fixture(scope="module")
def shop():
    """Candidates in which a fifth of the sellers never reach the top by their scores."""
    rng, n_lists, n_items = np.random.default_rng(0), 1200, 200
    items = pl.DataFrame({"item": range(n_items), "seller": np.arange(n_items) % 20})
    items = items.with_columns(department=pl.Series(rng.choice(["fruit", "tools"], n_items)))
    offered = np.concatenate([rng.permutation(n_items)[:30] for _ in range(n_lists)])
    queries = np.repeat(np.arange(n_lists), 30)
    scores = rng.normal(size=len(offered)) - 3 * (offered % 20 < 4)
    columns = {"week": queries // 50, "query": queries, "income": queries % 2, "item": offered}
    return pl.DataFrame(columns | {"score": scores}), items


SHOP_TARGET = Target(
    k=5,
    provider_floor=0.7,
    max_per_provider=1,
    capacity=60,
    equity=0.1,
    only_categories=["fruit"],
    columns={
        "provider": "seller",
        "user_group": "income",
        "category": "department",
        "period": "week",
        "score": "score",
    },
)


@pytest.mark.parametrize("is_live", [False, True])
def test_lists_that_were_reranked_for_the_target_raise_no_alarm(shop, is_live):
    candidates, items = shop
    before = monitor(candidates, target=SHOP_TARGET, items=items)
    assert {FLOOR, "rows_per_provider"} <= {cause.metric for cause in before.causes}
    reranker = Reranker(target=SHOP_TARGET)
    if is_live:
        lists = reranker.live(items=items).transform(candidates)
    else:
        lists = reranker.fit_transform(candidates, items=items)
    after = monitor(lists, target=SHOP_TARGET, items=items)
    assert (after.status, after.blind_spots, len(after.checks)) == ("no alarm", (), 4)
    audited = audit(lists, target=SHOP_TARGET, items=items, pool=candidates, exact=True)
    assert audited.verdict == "pass"
    assert series(after, FLOOR)[-1] == pytest.approx(audited.find(FLOOR).value)


def test_a_provider_that_could_fill_whole_lists_is_given_longer():
    """It could be on its floor with a whole list now and then, unless a cap rules that out."""
    queries, items = np.arange(6000) // 10, pl.DataFrame({"item": range(1000)})
    log = pl.DataFrame({"period": queries // 20, "query": queries, "rank": np.arange(6000) % 10})
    log = log.with_columns(item=10 * (np.arange(6000) % 99))
    asked = {"period": "period", "provider": "provider", "provider_floor": 0.9}
    asked["items"] = items.with_columns(provider=pl.col("item") // 10)
    lists = [20 * (monitor(log, max_per_provider=cap, **asked).alarm + 1) for cap in (1, None)]
    assert (1 - 0.009) ** lists[1] < 0.05 < (1 - 0.009) ** lists[0]
