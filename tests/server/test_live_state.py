"""A live server's totals through kills, restarts, and a Redis that goes down."""

import json
import sqlite3
from contextlib import ExitStack, closing
from functools import partial

import pytest
from live.test_within_lists import log, start, stated_ratio
from server.clients import hiring, impact_ratio, live_service, order_of, sample, serving, wait_for
from server.redis_server import PASSWORD

from evenrank import Reranker
from evenrank.errors import InputError
from evenrank.models.base import fitted_state
from evenrank.server.live.ledger import SharedTotals
from evenrank.server.stores.in_redis import RedisStore
from evenrank.server.stores.protocol import TotalsDelta


def test_totals_and_answers_survive_a_kill_and_a_stop(reranker, tmp_path, monkeypatch):
    monkeypatch.delenv("EVENRANK_TOKEN", raising=False)
    lists, options = hiring(90), {"settle": 30, "state": str(tmp_path / "state")}
    with live_service(reranker, tmp_path, settle=30) as (_, client):
        unbroken = [order_of(client, rows) for rows in lists]
    command = tmp_path / "model", "--live", "--settle", "30", "--state", options["state"]

    with serving(*command) as (process, client):
        orders = [order_of(client, lists[at], request_id=at) for at in range(30)]
        with (
            pytest.raises(InputError, match="another server"),
            live_service(reranker, tmp_path, **options),
        ):
            pass
        wait_for(client, "evenrank_unstored_requests", 0)
        process.kill()
    with serving(*command) as (process, client):
        assert order_of(client, lists[29], request_id=29) == orders[29]
        orders += [order_of(client, rows) for rows in lists[30:60]]
        process.terminate()
        assert process.communicate()[0] == ""
    with live_service(reranker, tmp_path, **options) as (_, client):
        assert client.get("/checks").json()["requests"] == 60
        orders += [order_of(client, rows) for rows in lists[60:]]
    assert orders == unbroken


def test_a_window_is_carried_on_across_restarts_and_old_totals_are_dropped(tmp_path):
    def new_state():
        return fitted_state(Reranker(k=3, min_impact=0.9).live(window=10, group="gender"))

    def answer(state, rows):
        scores, groups = ([row[name] for row in rows] for name in ("score", "gender"))
        return str(state.answer(scores, group=groups))

    unbroken = new_state()
    for run in range(4):  # An era of totals is 50 windows long.
        with closing(SharedTotals(state := new_state(), str(tmp_path / "state"))) as ledger:
            for rows in hiring(350, seed=run):
                assert ledger.once(None, partial(answer, state, rows)) == answer(unbroken, rows)
    with closing(sqlite3.connect(tmp_path / "state")) as file:
        keys = [json.loads(name) for (name,) in file.execute("SELECT name FROM totals")]
    assert {key[1] for key in keys if key[0] == "groups"} == {1, 2}


def test_replicas_meet_the_target_through_an_outage(reranker, redis_server, tmp_path, capsys):
    lists, orders, options = hiring(450, gap=2), [], {"settle": 150, "state": redis_server.url}

    def answer(count):
        for at in range(len(orders), len(orders) + count):
            orders.append(order_of(clients[at % len(clients)], lists[at], request_id=at))

    def all_have(name, value):
        for client in clients:
            wait_for(client, name, value)

    with ExitStack() as stack:

        def replica():
            return stack.enter_context(live_service(reranker, tmp_path, **options))[1]

        clients = [replica(), replica()]
        all_have("evenrank_replicas", 2)
        answer(150)
        all_have("evenrank_unstored_requests", 0)
        clients.append(replica())
        assert order_of(clients[2], lists[149], request_id=149) == orders[149]
        all_have("evenrank_replicas", 3)

        redis_server.kill()
        answer(150)
        all_have("evenrank_store_up", 0)
        assert sample(clients[0], "evenrank_unstored_requests") == 50
        assert not clients[0].get("/checks").json()["satisfied"]

        redis_server.start()
        all_have("evenrank_store_up", 1)
        answer(150)
        all_have("evenrank_unstored_requests", 0)
        pages = [clients[0].get(page).text for page in ("/checks", "/model", "/metrics")]
        told = replica().get("/checks").json()

    assert told["requests"] == 450
    assert told["checks"][0]["value"] == round(impact_ratio(lists, orders), 3) >= 0.9
    log = capsys.readouterr().err
    assert "cannot use redis://127.0.0.1" in log and PASSWORD not in log + "".join(pages)


def test_totals_that_cannot_be_read_keep_the_store_down(reranker, redis_server, tmp_path):
    with live_service(reranker, tmp_path, state=redis_server.url) as (service, client):
        ledger = service._live.ledger
        stranger = RedisStore(
            redis_server.url, ledger.state.settings.fingerprint, TotalsDelta(0, {})
        )
        stranger.add(TotalsDelta(1, {"no such total": 1}))
        stranger.exchange()
        while sample(client, "evenrank_store_errors_total") < 2:
            assert len(order_of(client, hiring(1)[0])) == 3
            wait_for(client, "evenrank_store_up", 0)


def test_a_server_starts_without_its_store_but_not_on_a_wrong_one(
    reranker, redis_server, tmp_path, monkeypatch
):
    monkeypatch.setenv("EVENRANK_REDIS_PASSWORD", PASSWORD)
    url = f"redis://127.0.0.1:{redis_server.port}"
    redis_server.kill()
    with live_service(reranker, tmp_path, state=url) as (_, client):
        assert len(order_of(client, hiring(1)[0])) == 3
        assert sample(client, "evenrank_store_up") == 0
        redis_server.start()
        wait_for(client, "evenrank_unstored_requests", 0)
    other = Reranker(k=3, min_impact=0.5).live(group="gender")
    for model, place, message in [
        (other, url, "another target"),
        (reranker, url.replace("//", "//:wrong@"), "password"),
    ]:
        with pytest.raises(InputError, match=message), live_service(model, tmp_path, state=place):
            pass


@pytest.mark.parametrize("kind", ["file", "redis"])
def test_saved_totals_start_a_store_only_if_it_counts_no_lists(reranker, kind, request, tmp_path):
    def lists_at_start(model, place, more=0):
        with live_service(model, tmp_path, state=place) as (_, client):
            for rows in hiring(more):
                order_of(client, rows)
            return client.get("/checks").json()["requests"]

    place = str(tmp_path / "state")
    if kind == "redis":
        place = request.getfixturevalue("redis_server").url
    saved = reranker.live()
    for _ in range(5):
        fitted_state(saved).answer([2, 1], group=["male", "female"])
    assert lists_at_start(reranker, place) == 0
    assert lists_at_start(saved, place, more=2) == 5
    assert lists_at_start(saved, place) == 7


@pytest.mark.parametrize(
    "place",
    [
        "redis//:SECRET@localhost",
        "redis/:SECRET@localhost",
        "//:SECRET@localhost",
        ":SECRET@localhost:1",
        "SECRET@localhost",
        "localhost?password=SECRET",
        "localhost:1",
        "redis//localhost",
    ],
)
def test_a_mistyped_address_is_neither_a_file_nor_repeated(reranker, place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="mistyped address") as refusal:
        SharedTotals(fitted_state(reranker.live()), place)
    assert "SECRET" not in str(refusal.value) and not list(tmp_path.iterdir())


def test_a_file_may_have_such_a_name_if_it_is_given_as_a_path(reranker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for place in ("./a@b", str(tmp_path / "c@d")):
        SharedTotals(fitted_state(reranker.live()), place).close()
        assert (tmp_path / place).exists()


def test_replicas_together_see_a_gap_within_lists(redis_server):
    def answer(state, rows):
        return str(state.answer(rows["score"].to_numpy(), group=rows["team"].to_list()))

    states, lists = [fitted_state(start()) for _ in range(3)], log().partition_by("query")
    for state, part in zip(states, (lists[:200], lists[200:], []), strict=True):
        with closing(SharedTotals(state, redis_server.url)) as ledger:
            for rows in part:
                ledger.once(None, partial(answer, state, rows))
    unbroken = start()
    for rows in lists:
        answer(fitted_state(unbroken), rows)
    assert stated_ratio(states[2].checks[0].record()) == stated_ratio(unbroken.checks_[0])
