"""The stores on their own: whatever fails, each batch ends up counted once."""

import random
import sqlite3
from collections import Counter
from contextlib import closing, suppress

import pytest
from server.redis_server import PASSWORD

from evenrank.errors import InputError
from evenrank.server.stores.in_file import FileStore
from evenrank.server.stores.in_redis import RedisStore
from evenrank.server.stores.protocol import STORED_ANSWERS, StoreDownError, TotalsDelta

NOTHING = TotalsDelta(0, {})


@pytest.fixture(params=["file", "redis"])
def open_store(request, tmp_path):
    kind, place = FileStore, str(tmp_path / "state")
    if request.param == "redis":
        kind, place = RedisStore, request.getfixturevalue("redis_server").url

    def opened(target="target", start=NOTHING):
        return closing(kind(place, target, start))

    return opened


def replica(server, start=NOTHING):
    return RedisStore(server.url, "target", start)


def send(store, requests=1, **amounts):
    store.add(TotalsDelta(requests, amounts))
    return store.exchange()


def held(server):
    with closing(replica(server)) as reader:
        return reader.exchange().amounts


def test_totals_outlive_their_server_and_only_changes_travel(open_store):
    odd = 'é\0"\\\N{SNOWMAN}'
    with open_store() as store:
        assert send(store, 2, a=1 / 3, **{odd: 5}).amounts == {"a": 1 / 3, odd: 5}
        assert send(store, 3, a=1).amounts == {"a": 1 / 3 + 1}
        assert store.exchange().amounts == {}
    with open_store() as store:
        update = store.exchange()
    assert (update.amounts, update.is_complete) == ({"a": 1 / 3 + 1, odd: 5}, True)


def test_obsolete_totals_are_dropped(open_store):
    with open_store() as store:
        send(store, a=1, b=1)
        store.add(TotalsDelta(0, {}, obsolete=["a"]))
        store.exchange()
    with open_store() as store:
        assert store.exchange().amounts == {"b": 1}


def test_a_saved_model_s_totals_start_an_empty_store_only(open_store):
    lists = '["traffic",null,0,0,0]'
    for _ in range(2):
        with open_store(start=TotalsDelta(10, {lists: 10})) as store:
            update = send(store, **{lists: 1})
    assert update.amounts == {lists: 12}


def test_only_the_latest_answers_are_kept(open_store):
    with open_store() as store:
        for answers in (["old"], [f"new {at}" for at in range(STORED_ANSWERS)]):
            store.add(TotalsDelta(1, {}, answers))
            store.exchange()
    with open_store() as store:
        assert sorted(store.exchange().answers) == sorted(answers)


def test_another_target_is_refused_and_changes_nothing(open_store):
    with open_store() as store:
        send(store, a=1)
    with pytest.raises(InputError, match="another target"), open_store("other") as store:
        send(store, a=1)
    with open_store() as store:
        assert store.exchange().amounts == {"a": 1}


def test_two_servers_cannot_share_a_file(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "state")
    for _ in ("new", "reopened"):
        with (
            closing(FileStore(str(tmp_path / "state"), "target", NOTHING)),
            pytest.raises(InputError, match="another server"),
        ):
            FileStore(str(tmp_path / "link"), "target", NOTHING)


def test_other_files_are_refused_and_left_alone(reranker, tmp_path):
    reranker.save(tmp_path / "model")
    with closing(sqlite3.connect(tmp_path / "database")) as database:
        database.execute("CREATE TABLE about (target, requests)")
    for path in (tmp_path / "model", tmp_path / "database"):
        before = path.read_bytes()
        with pytest.raises(InputError, match="as a server's state"):
            FileStore(str(path), "target", NOTHING)
        assert path.read_bytes() == before


def test_a_write_that_failed_is_made_later(tmp_path):
    path = str(tmp_path / "state")
    with closing(FileStore(path, "target", NOTHING)) as store:
        store._file.execute("PRAGMA query_only = ON")
        with pytest.raises(StoreDownError):
            send(store, a=1)
        store._file.execute("PRAGMA query_only = OFF")
        store.exchange()
    with closing(FileStore(path, "target", NOTHING)) as store:
        assert store.exchange().amounts == {"a": 1}


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_file_that_is_gone_is_down_until_it_is_put_back(tmp_path, is_replaced):
    path = tmp_path / "state"
    with closing(FileStore(str(path), "target", NOTHING)) as store:
        moved = path.rename(tmp_path / "moved")
        if is_replaced:
            path.touch()
        with pytest.raises(StoreDownError, match="deleted, moved or replaced"):
            send(store, a=1)
        moved.replace(path)
        store.exchange()
    with closing(FileStore(str(path), "target", NOTHING)) as store:
        assert store.exchange().amounts == {"a": 1}


def test_replicas_see_each_other_until_one_leaves_or_falls_silent(redis_server, monkeypatch):
    monkeypatch.setattr("evenrank.server.stores.in_redis._SECONDS_OF_SILENCE", 3600)
    first, second, third = (replica(redis_server) for _ in range(3))
    assert [send(store, a=1).replicas for store in (first, second, third)] == [1, 2, 3]
    third.close()
    assert (update := first.exchange()).amounts == {"a": 3} and update.replicas == 2
    monkeypatch.setattr("evenrank.server.stores.in_redis._SECONDS_OF_SILENCE", 0)
    assert first.exchange().replicas == 1


@pytest.mark.parametrize("comes_back", ["empty", "from an older save"])
def test_a_store_that_lost_totals_gets_them_back(redis_server, comes_back):
    dead, first, second = (replica(redis_server) for _ in range(3))
    send(dead, dead=1)
    if comes_back != "empty":
        redis_server.command("SAVE")
    send(dead, dead=1), send(first, first=1), send(second, second=1)
    redis_server.kill()
    newcomer = replica(redis_server)
    for store, name in [(first, "first"), (second, "second"), (newcomer, "new")]:
        with pytest.raises(StoreDownError):
            send(store, **{name: 1})
    redis_server.start()
    for store in (newcomer, first, second, newcomer):
        store.exchange()
    assert held(redis_server) == {"dead": 2, "first": 2, "second": 2, "new": 1}


@pytest.mark.parametrize("seed", range(4))
def test_lost_calls_lost_replies_and_wipes_count_nothing_twice(redis_server, seed):
    chance, sent, is_stormy = random.Random(seed), Counter(), True

    def unreliable(script):
        def call(*arguments):
            fate = chance.random() if is_stormy else 1
            reply = None if fate < 0.1 else script(*arguments)
            if fate < 0.25:
                raise StoreDownError("timeout")
            return reply

        return call

    stores = [replica(redis_server, TotalsDelta(5, {"saved": 5})) for _ in range(3)]
    for store in stores:
        store.exchange()
        store.connection.run = unreliable(store.connection.run)
    for _ in range(150):
        if chance.random() < 0.08:
            redis_server.command("FLUSHALL")
        name = chance.choice("abcde")
        sent[name] += 1
        with suppress(StoreDownError):
            send(chance.choice(stores), **{name: 1})
    is_stormy = False
    for store in stores:
        with suppress(StoreDownError):  # One that was cut off while it restored holds the lock.
            store.exchange()
    for store in stores * 2:
        store.exchange()
    assert held(redis_server) == {"saved": 5, **sent}


def test_no_error_repeats_the_password(redis_server):
    here = f"127.0.0.1:{redis_server.port}"
    for url in [
        f"redis://{here}",
        f"redis://:wrong-{PASSWORD}@{here}",
        f"redis://{here}?password=wrong-{PASSWORD}",
        f"redis://:{PASSWORD}/x@{here}",
        f"redis://:1#{PASSWORD}@{here}",
        f"redis://:{PASSWORD}@{here}/{PASSWORD}",
        f"redis://:{PASSWORD}@{here}?{PASSWORD}=1",
        f"redis://user:{PASSWORD}",
    ]:
        with pytest.raises(InputError) as refusal:
            RedisStore(url, "target", NOTHING).exchange()
        assert PASSWORD not in str(refusal.value)
    assert replica(redis_server).name == f"redis://{here}/0"
