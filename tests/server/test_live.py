"""A live server in this process, judged by the answers that it gives."""

import json
from collections import Counter

import numpy as np
import polars as pl
import pytest
from server.clients import hiring, impact_ratio, live_service, order_of, sample

from evenrank import BalancedSLIM, Reranker
from evenrank.server.live import retries

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
JSON = {"Content-Type": "application/json"}


def counted(service):
    return service._live.ledger.state.snapshot().lists


def test_the_target_holds_where_frozen_offsets_miss_it(reranker, tmp_path):
    lists = hiring(300, gap=2)
    frozen = [
        reranker.transform(pl.DataFrame(rows).with_row_index())["index"] for rows in lists[:40]
    ]
    assert impact_ratio(lists[:40], frozen) < 0.7
    with live_service(reranker, tmp_path, settle=100) as (_, client):
        assert client.get("/checks").json()["satisfied"] is False
        reached = impact_ratio(lists, [order_of(client, rows) for rows in lists])
        told = client.get("/checks").json()
        assert sample(client, "evenrank_target_met") == 1
        assert sample(client, "evenrank_checks", metric="impact_ratio", verdict="pass") == 1
        assert client.get("/model").json()["details"]["live"] == {"settle": 100, "window": None}
    assert reached >= 0.9
    assert (told["source"], told["requests"], told["satisfied"]) == ("running", 300, True)
    assert told["checks"][0]["value"] == round(reached, 3)


@pytest.mark.parametrize(
    ("target", "roles"),
    [
        ({"min_exposure": 0.9}, {"group": ["gender", "family"]}),
        ({"equity": 0.1}, {"user_group": "family", "category": "degree"}),
        ({"min_share": {"female": 0.4}}, {"group": "gender", "by": "family"}),
        ({"provider_floor": 0.8, "max_per_provider": 1}, {"provider": "agency"}),
        ({"capacity": "seats"}, {}),
    ],
)
def test_a_saved_live_reranker_carries_on_as_in_the_library(market, tmp_path, target, roles):
    live = Reranker(k=3, **target).live(settle=20, **roles)
    table = market.with_columns(score=pl.col("skill") - (pl.col("gender") == "female"))
    live.transform(table.head(100))
    with live_service(live, tmp_path, live=False) as (_, client):
        for rows in table.tail(300).partition_by("query"):
            order = order_of(client, rows.to_dicts())
            assert rows["item"][order].equals(live.transform(rows)["item"])
        pages = {page: client.get(page) for page in ("/checks", "/model", "/metrics")}
    told = pages["/checks"].json()
    assert [check["verdict"] for check in told["checks"]] == [
        check["verdict"] for check in live.checks_
    ]
    assert not any("person-" in page.text or "agency-" in page.text for page in pages.values())


def test_a_provider_of_the_fit_that_is_never_offered_keeps_the_floor_from_passing(market, tmp_path):
    model = Reranker(k=3, provider_floor=0.5).fit(market, provider="agency")
    lists = market.filter(pl.col("agency") != "agency-0").partition_by("query")
    with live_service(model, tmp_path, settle=10) as (_, client):
        for rows in lists:
            order_of(client, rows.to_dicts())
        (check,) = client.get("/checks").json()["checks"]
        assert (check["verdict"], check["value"]) == ("fail", 0)
        whole, slots = market.partition_by("query") * 3, Counter()
    with live_service(model, tmp_path, settle=10, no_state=True) as (_, client):
        for rows in whole:
            slots.update(rows["agency"][order_of(client, rows.to_dicts())])
        (check,) = client.get("/checks").json()["checks"]
    assert check["value"] == round(min(slots.values()) / (slots.total() / 8), 3) >= 0.5


def test_a_capacity_is_never_exceeded_by_repeats_or_across_a_reload(market, tmp_path):
    model, shown = Reranker(k=3, capacity=4).fit(market), Counter()
    rows = [{"item": item, "score": 9 - at} for at, item in enumerate([7, "7", 7, "a", "b", "c"])]
    with live_service(model, tmp_path) as (service, client):
        for turn in range(8):
            items = [str(rows[at]["item"]) for at in order_of(client, rows)]
            assert len(set(items)) == len(items)
            shown.update(items)
            if turn == 2:
                service.reload()
        assert sample(client, "evenrank_reloads_total", outcome="ok") == 1
    assert shown == dict.fromkeys("7abc", 4)


def test_running_figures_move_in_steps_but_a_pass_ends_at_once(reranker, tmp_path):
    lists = hiring(101)
    with live_service(reranker, tmp_path, settle=30) as (_, client):
        for rows in lists[:100]:
            order_of(client, rows)
        before = client.get("/checks").json()
        order_of(client, lists[100])
        assert client.get("/checks").json() == before and before["satisfied"]
        order_of(client, [{"score": 1, "gender": "male"}] * 9 + [{"score": -1e9, "gender": "rare"}])
        after = client.get("/checks")
    assert (after.json()["satisfied"], after.json()["checks"][0]["value"]) == (False, None)
    assert "rare" not in after.text


def test_a_retry_is_counted_once_and_gets_the_same_answer(reranker, tmp_path):
    first, *others = hiring(30)
    with live_service(reranker, tmp_path, settle=5) as (service, client):
        answer = order_of(client, first, request_id="a")
        for rows in others:
            order_of(client, rows)
        shuffled = [dict(reversed(row.items())) for row in first]
        assert order_of(client, shuffled, request_id="a") == answer
        reused = client.post("/rerank", json={"candidates": others[0], "request_id": "a"})
        assert (reused.status_code, counted(service)) == (422, 30)
        assert sample(client, "evenrank_retries_total") == 1


@pytest.mark.parametrize("limit", [("MOST_ANSWERS", 2), ("MOST_CHARACTERS", 150)])
def test_the_oldest_answers_are_forgotten(monkeypatch, limit):
    monkeypatch.setattr(retries, *limit)
    kept, tickets = retries.Retries(), [retries.Ticket(letter * 32, "0" * 32) for letter in "abc"]
    kept.remember(ticket.record("answer") for ticket in tickets)
    assert list(map(kept.answer_to, tickets)) == [None, "answer", "answer"]


@pytest.mark.parametrize(
    "rows",
    [
        [{"query": "secret"}, {"query": "other"}],
        [{"item": "secret"}, {}],
        [{"side": "secret"}, {"side": "other"}],
        [{"score": 10**400}, {"score": 0.5}],
        [{"score": "secret"}],
        [{"field": [["secret"]]}],
        [{"field": f"secret {at}"} for at in range(2001)],
    ],
)
def test_a_refused_list_moves_nothing(tmp_path, rows):
    live = Reranker(k=1, equity=0.1).live(user_group="side", category="field")
    rows = [{"score": 1, "side": "a", "field": "x", **row} for row in rows]
    with live_service(live, tmp_path) as (service, client):
        answer = client.post("/rerank", json={"candidates": rows})
        assert (answer.status_code, counted(service)) == (422, 0)
        assert "secret" not in answer.text + client.get("/checks").text


@pytest.mark.parametrize(
    ("scores", "order"),
    [
        (["-Infinity", 0.5, "-1e999"], [1]),
        (["-Infinity"], []),
        ([2**62 + step for step in (1, 4, 0, 3, 2)], [1, 3, 4]),
        ([-1.7e308, 1.7e308, 0, 1e308], [1, 3, 2]),
    ],
)
def test_extreme_scores_leave_the_totals_usable(reranker, tmp_path, scores, order):
    rows = ", ".join(f'{{"gender": "female", "score": {score}}}' for score in scores)
    for _ in ("first run", "after a restart"):
        with live_service(reranker, tmp_path, state=str(tmp_path / "state")) as (_, client):
            answer = client.post("/rerank", content=f'{{"candidates": [{rows}]}}', headers=JSON)
            assert answer.json() == {"order": order}
            assert len(order_of(client, hiring(1)[0], k=5)) == 5


def test_a_reload_keeps_the_totals_and_refuses_another_target(
    reranker, applicants, tmp_path, capsys
):
    with live_service(reranker, tmp_path) as (service, client):
        order_of(client, hiring(1)[0])
        checksum = client.get("/model").json()["checksum"]
        Reranker(k=3, min_impact=0.8).fit(applicants, group="gender").save(tmp_path / "model")
        service.reload()
        assert "another target" in capsys.readouterr().err
        assert client.get("/model").json()["checksum"] == checksum

        Reranker(k=3, min_impact=0.9).live(group="gender", score="merit").save(tmp_path / "model")
        service.reload()
        assert order_of(client, [{"merit": 1, "gender": "male"}]) == [0]
        assert counted(service) == 2


def test_what_cannot_be_live_is_refused(cli, recommender, reranker, tmp_path):
    recommender.save(tmp_path / "recommender")
    reranker.save(tmp_path / "reranker")
    Reranker(k=3, min_impact=0.9).live(group="gender").save(tmp_path / "live")
    with live_service(reranker, tmp_path, window=50, state=str(tmp_path / "state")):
        pass
    for model, *options, message in [
        ("recommender", "--live", "with a target"),
        ("reranker", "--state", tmp_path / "state", "go with --live"),
        ("reranker", "--live", "--settle", 0, "settle"),
        ("reranker", "--live", "--state", tmp_path / "state", "another window"),
        ("reranker", "--live", "--state", tmp_path / "no" / "state", "does not exist"),
        ("reranker", "--live", "--state", "rediz://:secret@127.0.0.1", "redis://"),
        ("live", "--window", 50, "its own --window"),
    ]:
        run = cli("serve", tmp_path / model, "--port", 0, *options)
        assert run.status == 2 and message in run.err and "secret" not in run.err


@pytest.fixture(scope="module")
def shop():
    """Red users lean to the even items, and the first items are popular."""
    rng, items = np.random.default_rng(0), np.arange(60)
    leaning = (np.arange(80)[:, None] % 2 == items % 2) * 0.2 + 0.3 * (items < 10) + 0.03
    log = pl.DataFrame(np.argwhere(rng.random((80, 60)) < leaning), ["user", "item"])
    goods = pl.DataFrame({"item": items, "kind": items % 2, "seller": items // 5})
    teams = {user: ["red", "blue"][user % 2] for user in range(80)}
    return lambda: BalancedSLIM(l1=0.1, l2=1, balance=0).fit(log, user_group=teams), goods


def recommended(client, **request):
    return client.post("/recommend", content=json.dumps(request), headers=JSON).json()["items"]


def test_a_recommender_holds_both_sides_under_skewed_traffic(shop, tmp_path):
    fit, goods = shop
    target = {"equity": 0.1, "provider_floor": 0.5, "pool": 20}
    model = fit().meet(
        k=4, category=goods["item", "kind"], provider="seller", items=goods, **target
    )
    users = np.random.default_rng(1).integers(15, size=400)
    with live_service(model, tmp_path, settle=130) as (_, client):
        lists = np.array([recommended(client, user=int(user)) for user in users])
        assert client.get("/checks").json()["satisfied"]
    for kind in (0, 1):
        rates = [(lists[users % 2 == team] % 2 == kind).mean() for team in (0, 1)]
        assert max(rates) <= 1.1 * min(rates)
    assert np.bincount(lists.ravel() // 5, minlength=12).min() >= 0.5 * lists.size / 12


def test_a_reload_brings_a_recommender_s_new_providers(shop, tmp_path):
    fit, goods = shop
    model = fit().meet(k=4, max_per_provider=1, provider="seller", items=goods)
    with live_service(model, tmp_path) as (service, client):
        for divisor, sellers in [(5, 4), (30, 2)]:
            for user in range(10):
                items = recommended(client, user=user)
                assert len({item // divisor for item in items}) == len(items) == sellers
            merged = goods.with_columns(seller=pl.col("item") // 30)
            model.meet(k=4, max_per_provider=1, provider="seller", items=merged)
            model.save(tmp_path / "model")
            service.reload()
        assert counted(service) == 20


def test_a_recommender_counts_every_kind_of_request_against_capacities(shop, tmp_path):
    model, shown = shop[0]().meet(k=2, capacity=3, pool=5), Counter()
    kinds = [{"user": 1}, {"user": "new"}, {"history": [1]}, {"user": 2, "history": [3], "k": 3}]
    with live_service(model, tmp_path) as (_, client):
        assert recommended(client, user=1, allowed=[]) == []
        shown.update(
            first := recommended(client, user="new", allowed=[1, 2], barred=[2], request_id=1)
        )
        assert (
            recommended(client, user="new", allowed=[1, 2], barred=[2], request_id=1)
            == first
            == [1]
        )
        for request in kinds * 25:
            shown.update(recommended(client, **request))
        assert (
            client.post("/recommend", json={"user": "new", "unknown": "error"}).status_code == 422
        )
    assert shown == dict.fromkeys(range(60), 3)
