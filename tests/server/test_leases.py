"""A capacity across servers: replicas on a real Redis, and one server's file through a kill."""

import copy
import runpy
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from server.clients import live_service, order_of, sample, wait_for

from evenrank import Reranker
from evenrank.errors import InputError
from evenrank.models.base import fitted_state
from evenrank.server.leases import in_redis, keeper

FAILOVER = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "redis_failover.py"))


@pytest.fixture
def serve(tmp_path):
    """Starts a server in this process, and returns its totals and its client."""
    with ExitStack() as stack:

        def start(model, state, **options):
            service, client = stack.enter_context(
                live_service(model, tmp_path, state=str(state), **options)
            )
            return service._live.ledger, client

        yield start


def shown_of(client, items):
    """The items that are shown of these, which are given best first."""
    rows = [{"item": item, "score": -place} for place, item in enumerate(items)]
    return [items[at] for at in order_of(client, rows)]


def kill(ledger):
    """End a replica's threads, and let it say nothing more to the store."""
    ledger._sync = ledger.guard._sync = lambda *_, **__: None
    ledger.close()


def test_replicas_give_the_lists_of_one_process_on_items_never_seen(serve, redis_server):
    rng = np.random.default_rng(0)
    clients = [serve(Reranker(k=3, capacity=1).live(), redis_server.url)[1] for _ in range(2)]
    used = set()
    for turn in range(40):
        items = sorted(rng.choice(400, 20, replace=False).tolist())
        expected = [item for item in items if item not in used][:3]
        assert shown_of(clients[turn % 2], items) == expected
        used.update(expected)
    assert sample(clients[0], "evenrank_lease_waits_total") == 20


def test_a_list_that_waits_is_counted_once(serve, redis_server):
    def new_model():
        target = Reranker(k=2, capacity=2, equity=0.1)
        return target.live(settle=10, user_group="team", category="kind")

    rng, alone = np.random.default_rng(0), fitted_state(new_model())
    ledger, client = serve(new_model(), redis_server.url)
    for turn in range(25):
        items, scores = rng.choice(90, 8, replace=False).tolist(), rng.random(8).tolist()
        kinds, team = ["ab"[item % 2] for item in items], "xy"[turn % 2]
        rows = [
            {"item": item, "score": score, "kind": kind, "team": team}
            for item, score, kind in zip(items, scores, kinds, strict=True)
        ]
        expected = alone.answer(scores, item=items, category=kinds, user_group=team)
        assert order_of(client, rows) == expected.tolist()
    for name, table in alone.snapshot().tables.items():
        assert ledger.state.snapshot().tables[name].sum() == pytest.approx(table.sum()), name


def test_replicas_of_a_recommender_spend_each_capacity_exactly(serve, recommender, redis_server):
    model = copy.deepcopy(recommender).meet(k=2, capacity=3)
    clients = [serve(model, redis_server.url)[1] for _ in range(3)]

    def ask(turn):
        return (
            clients[turn % 3].post("/recommend", json={"user": f"{turn % 40:03}"}).json()["items"]
        )

    with ThreadPoolExecutor(3) as threads:
        shown = Counter(item for items in threads.map(ask, range(60)) for item in items)
    for client in clients:
        wait_for(client, "evenrank_leased_showings", 0)
    shown.update(item for turn in range(12) for item in ask(turn))
    assert max(shown.values()) == 3 and shown.total() >= 85


def test_a_kill_and_a_failover_that_loses_writes(serve, redis_server, tmp_path, monkeypatch):
    monkeypatch.setattr(in_redis, "SECONDS_OF_SILENCE", 1)
    items, shown = list(range(30)), Counter()

    def traffic(rounds):
        for client in clients * rounds:
            shown.update(shown_of(client, items))

    with FAILOVER["RedisPair"](tmp_path) as store:
        model = Reranker(k=2, capacity=3).live(capacity_every=1000)
        ledgers, clients = map(list, zip(*(serve(model, store.url) for _ in range(4)), strict=True))
        traffic(4)
        assert shown.total() == 32
        store.link.is_flowing.clear()
        traffic(1)
        kill(ledgers.pop())
        clients.pop()
        store.fail_over(0)
        for client in clients:
            wait_for(client, "evenrank_leasing", 1)
        traffic(12)
        for ledger in ledgers:
            ledger.close()
    assert max(shown.values()) == 3 and shown.total() >= 80


def test_a_store_that_hangs_holds_up_one_request_and_the_reserve_is_shown(
    serve, redis_server, monkeypatch
):
    front = FAILOVER["Forwarder"](redis_server.port)
    url = redis_server.url.replace(str(redis_server.port), str(front.port))
    _, client = serve(Reranker(k=1, capacity=97).live(), url)
    assert shown_of(client, ["hit"]) == ["hit"]
    reserve = int(sample(client, "evenrank_leased_showings"))
    monkeypatch.setattr(keeper, "LONGEST_WAIT", 0.02)
    front.is_flowing.clear()
    lists = [shown_of(client, ["new", "hit"]) for _ in range(6)]
    assert lists == [["hit"]] * reserve + [[]] * (6 - reserve) and reserve >= 3
    assert sample(client, "evenrank_lease_waits_total") <= 3
    assert sample(client, "evenrank_lists_lacking_leases_total") == 6
    front.close()


def test_a_replica_that_starts_without_its_store_shows_nothing_until_it_is_back(
    serve, redis_server
):
    model = Reranker(k=1, capacity=2).live()
    ledger, client = serve(model, redis_server.url)
    assert shown_of(client, ["hit"]) == ["hit"]
    ledger.close()
    redis_server.command("DEL", in_redis.KEY)  # As in a store of 0.1.0, there are only showings.
    redis_server.command("SAVE")
    redis_server.kill()
    ledger, client = serve(model, redis_server.url)
    assert shown_of(client, ["hit"]) == []
    assert {check.metric: check.value for check in ledger.state.checks}["slots_filled"] == 0
    redis_server.start()
    wait_for(client, "evenrank_leasing", 1)
    assert [shown_of(client, ["hit"]) for _ in range(2)] == [["hit"], []]


def test_a_user_who_may_not_run_info_cannot_start(serve, redis_server):
    redis_server.command("ACL", "SETUSER", "default", "-info")
    with pytest.raises(InputError, match="INFO"):
        serve(Reranker(k=1, capacity=2).live(), redis_server.url)


def left_by_a_kill(state, folder):
    """A copy of a running server's files."""
    folder.mkdir()
    for path in state.parent.glob(f"{state.name}*"):
        shutil.copy(path, folder)
    return folder / state.name


def freeze(ledger):
    """Let a server store no more totals."""
    ledger._is_closing = True
    ledger._sync = lambda *_: None
    ledger._thread.join()
    ledger._is_closing = False


@pytest.mark.parametrize("every", [None, 6])
def test_a_file_keeps_a_capacity_through_kills(serve, tmp_path, every):
    model, state = Reranker(k=1, capacity=3).live(capacity_every=every), tmp_path / "state"
    items, shown = ["a b", "ü\n"], []
    ledger, client = serve(model, state)
    for _ in range(every or 0):
        shown_of(client, items)
    for life in range(3):
        freeze(ledger)
        shown += [item for _ in range(2) for item in shown_of(client, items[:1])]
        state = left_by_a_kill(state, tmp_path / str(life))
        ledger, client = serve(model, state)
    assert shown == ["a b"] * 3
    ledger.close()
    assert [path.name for path in state.parent.iterdir()] == ["state"]


def test_a_restock_that_a_kill_lost_is_found_in_the_log(serve, tmp_path, capsys):
    model, state = Reranker(k=1, capacity=9).live(), tmp_path / "state"
    ledger, client = serve(model, state)
    freeze(ledger)
    ledger.state.catalogue.capacities.restock(
        ledger.state.encode("item", ["a"]).codes, np.array([2])
    )
    assert shown_of(client, ["a"]) == ["a"]
    state = left_by_a_kill(state, tmp_path / "after")
    with Path(f"{state}-shown1").open("ab") as log:
        log.write(b'\n01234567[0, ["a')
    _, client = serve(model, state)
    assert [shown_of(client, ["a"]) for _ in range(2)] == [["a"], []]
    assert "log is damaged" in capsys.readouterr().err
