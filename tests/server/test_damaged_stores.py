"""A store that has lost or changed data is restored or refused, and never believed."""

import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing, suppress
from itertools import combinations
from pathlib import Path

import pytest
from server.test_stores import NOTHING, held, replica, send

from evenrank.errors import InputError
from evenrank.server.stores import in_redis
from evenrank.server.stores.in_file import FileStore
from evenrank.server.stores.protocol import STORED_ANSWERS, StoreDownError, TotalsDelta

KEYS = ["about", "totals", "as_of", "marks", "replicas", "answers", "authors"]
RELEASED = Path(__file__).parent / "saved_states" / "0.1.0" / "market.sqlite"


@pytest.fixture(autouse=True)
def small_pages_and_no_waiting(monkeypatch):
    monkeypatch.setattr(in_redis, "_PAGE", 3)
    monkeypatch.setattr(in_redis, "_SECONDS_OF_SILENCE", 0)


def evict(server, names):
    server.command("DEL", *(f"evenrank:{name}" for name in names))


def test_any_lost_keys_are_put_back_and_never_believed(redis_server):
    first, second, totals = replica(redis_server), replica(redis_server), Counter()
    for size in range(1, len(KEYS) + 1):
        for lost in combinations(KEYS, size):
            first.add(TotalsDelta(1, dict.fromkeys("abcd", 1), [str(lost)[-30:] + str(size)]))
            first.exchange(), second.exchange(), first.exchange()
            totals.update("abcd")
            evict(redis_server, lost)
            if "totals" not in lost and "about" not in lost:
                assert held(redis_server) == totals
            elif size < len(KEYS):
                with pytest.raises(InputError, match="has lost some of its keys"):
                    held(redis_server)
            send(second, e=1), send(first, f=1)
            totals.update("ef")
            assert held(redis_server) == totals, lost


def test_a_change_whose_date_was_lost_still_reaches_the_others(redis_server):
    reader, writer = replica(redis_server), replica(redis_server)
    send(reader, a=1), send(writer, a=1)
    evict(redis_server, ["as_of"])
    assert reader.exchange().amounts == {"a": 2}


def test_one_lost_total_is_noticed(redis_server):
    send(store := replica(redis_server), a=1, b=1)
    redis_server.command("HDEL", "evenrank:totals", "a")
    store.exchange()
    assert held(redis_server) == {"a": 1, "b": 1}


def before_each_call(store, action):
    def run(script, keys, ask):
        action(ask)
        return plain(script, keys, ask)

    plain, store.connection.run = store.connection.run, run


def test_a_join_in_pages_gives_the_totals_of_one_moment(redis_server):
    def write(ask):
        assert len(ask["amounts"]) <= 4
        if names := next(changes, None):
            send(writer, **dict.fromkeys(names, 1))

    chance, names = random.Random(0), [f"item {at}" for at in range(40)]
    changes = (chance.sample(names, 2) for _ in range(30))
    send(writer := replica(redis_server), **dict.fromkeys(names, 1))
    before_each_call(joiner := replica(redis_server), write)
    totals = joiner.exchange().amounts
    assert totals == held(redis_server) and sum(totals.values()) > 60


def test_a_restore_that_is_cut_short_is_never_read(redis_server):
    def interrupt(ask):
        if ask["step"] == "swap":
            raise StoreDownError("cut off")

    totals, first, second = dict.fromkeys("abcdefg", 1), *(replica(redis_server) for _ in "12")
    send(first, **totals), second.exchange()
    evict(redis_server, ["totals"])
    before_each_call(first, interrupt)
    with pytest.raises(StoreDownError, match="cut off"):
        first.exchange()
    with pytest.raises(StoreDownError, match="another replica is restoring"):
        send(second, a=1)
    assert redis_server.command("PTTL", "evenrank:staged") > 0
    evict(redis_server, ["staged"])  # as when its time is up
    second.exchange()
    assert held(redis_server) == totals | {"a": 2}
    assert redis_server.command("PTTL", "evenrank:totals") == -1


@pytest.mark.parametrize("seed", range(3))
def test_evictions_and_lost_replies_between_any_two_pages_count_all_once(redis_server, seed):
    chance, sent, is_stormy = random.Random(seed), Counter(), True

    def unreliable(run):
        def call(*arguments):
            fate = chance.random() if is_stormy else 1
            if 0.5 < fate < 0.52:
                evict(redis_server, chance.sample([*KEYS, "staged"], chance.randint(1, 3)))
            reply = None if fate < 0.02 else run(*arguments)
            if fate < 0.04:
                raise StoreDownError("timeout")
            return reply

        return call

    stores = [replica(redis_server) for _ in range(3)]
    for store in stores:
        store.exchange()
        store.connection.run = unreliable(store.connection.run)
    for _ in range(80):
        sent.update(names := chance.sample("abcdefghij", chance.randint(1, 7)))
        with suppress(StoreDownError):
            send(chance.choice(stores), **dict.fromkeys(names, 1))
    is_stormy = False
    for store in stores * 4:
        with suppress(StoreDownError):
            store.exchange()
    assert held(redis_server) == sent


def test_a_silent_replica_need_not_read_everything_again(redis_server):
    slow, other = replica(redis_server), replica(redis_server)
    send(slow, a=1)
    assert send(other, b=1).replicas == 1
    update = slow.exchange()
    assert (update.amounts, update.is_complete) == ({"b": 1}, False)


def state_of(path, target):
    with closing(FileStore(str(path), target, NOTHING)) as store:
        return store.exchange()


def test_a_flipped_bit_or_a_cut_gives_the_same_state_or_a_refusal(tmp_path):
    path = Path(shutil.copy(RELEASED, tmp_path))
    with closing(sqlite3.connect(path)) as file:
        (target,) = file.execute("SELECT target FROM about").fetchone()
        totals = dict(file.execute("SELECT * FROM totals"))
    state = state_of(path, target)
    assert state.amounts == totals and state.answers
    sound, chance, refused = path.read_bytes(), random.Random(0), 0

    in_use = [at for at, byte in enumerate(sound) if byte]
    damaged = [sound[:length] for length in (0, 1, 100, 4096, len(sound) - 4096, len(sound) - 1)]
    for at in [*range(100), *chance.sample(in_use, 360)]:
        damaged.append(sound[:at] + bytes([sound[at] ^ 1 << chance.randrange(8)]) + sound[at + 1 :])
    for content in damaged:
        path.write_bytes(content)
        try:
            assert state_of(path, target) == state
        except InputError as error:
            assert "as a server's state" in str(error) and path.read_bytes() == content
            refused += 1
    assert refused > 300


def test_the_seal_follows_every_kind_of_write(tmp_path):
    path, chance, totals, answers = tmp_path / "state", random.Random(0), {}, []
    for count in (0, 3, STORED_ANSWERS - 1, STORED_ANSWERS + 1, 2):
        with closing(FileStore(str(path), "target", NOTHING)) as store:
            for _ in range(6):
                name, obsolete = chance.choices("abc", k=2)
                amount = chance.choice([1, -1, 0.1, 1e300, 5e-324])
                new = [f"{len(answers) + at} é" for at in range(count // chance.choice([1, 9]))]
                store.add(TotalsDelta(1, {name: amount}, new, [obsolete]))
                totals[name], answers = totals.get(name, 0) + amount, answers + new
                totals.pop(obsolete, None)
                if chance.random() < 0.5:
                    store.exchange()
            store.exchange()
        assert state_of(path, "target")[:2] == (totals, answers[-STORED_ANSWERS:])
