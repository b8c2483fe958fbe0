"""A store levels off while the catalogue turns over, and restarts and replicas lose nothing."""

import asyncio
import sqlite3
from contextlib import closing

import polars as pl
import pytest
from live.turnover import Turnover, figures, shorten_rounds

from evenrank import Reranker
from evenrank.models.base import fitted_state
from evenrank.server.live.ledger import SharedTotals

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")

FLOOR, STOCK = {"provider_floor": 0.9}, {"provider_floor": 0.9, "capacity": "stock"}
HASHES = "totals", "leases"


@pytest.fixture(autouse=True)
def _short_rounds(monkeypatch):
    shorten_rounds(monkeypatch)


class Server:
    """A live re-ranker with a store, which it syncs with after each call."""

    def __init__(self, target, place, window=None):
        self.live = Reranker(k=2, **target).live(settle=20, provider="seller", window=window)
        self.state = fitted_state(self.live)
        self.ledger = SharedTotals(self.state, place)

    def close(self):
        assert not self.ledger.failures
        self.ledger.close()

    def sync(self):
        assert self.ledger.store_now() is not False

    def update(self, **change):
        self.live.update(**change)
        self.sync()

    def transform(self, lists):
        chosen = self.live.transform(lists) if self.state.gate is None else self._each(lists)
        self.sync()
        return chosen

    def _each(self, lists):
        parts = []
        for rows in lists.partition_by("query"):
            columns = {"item": "item", "provider": "seller", "capacity": "stock"}
            given = {role: rows[name].to_list() for role, name in columns.items()}

            def answer(rows=rows, given=given):
                parts.append(rows[self.state.answer(rows["score"], **given)])
                return ""

            asyncio.run(self.ledger.answer(None, answer))
        return pl.concat(parts)

    def shows(self, item):
        rows = {"query": 0, "item": [item], "seller": "x", "score": 1.0, "stock": 50}
        return self.transform(pl.DataFrame(rows)).height == 1


@pytest.mark.parametrize(
    ("target", "window", "stream"),
    [
        (FLOOR, None, Turnover(removes=True, updates=True)),
        (STOCK, None, Turnover(sells_out=True)),
        (FLOOR, 10, Turnover()),
    ],
)
def test_a_file_levels_off_and_a_restart_finds_the_same_checks(target, window, stream, tmp_path):
    path, sizes, steps = str(tmp_path / "state"), [], 30 if window else 12
    for first in range(0, 3 * steps, steps):
        with closing(Server(target, path, window)) as server:
            stream.play(server, range(first, first + steps))
            server.sync()
            before, held = figures(server.live), len(server.state.items)
        with closing(Server(target, path, window)) as server:
            assert figures(server.live) == before
            assert len(server.state.items) <= held + 1
        with closing(sqlite3.connect(path)) as file:
            query = """SELECT count(*) FROM totals WHERE name NOT LIKE '["run"%'"""
            sizes += file.execute(query).fetchone()
    assert sizes[2] <= 1.1 * sizes[1]
    assert held < stream.count(3 * steps) / 2
    assert window or server.state.catalogue.ages.departed[""].short


@pytest.mark.parametrize("target", [FLOOR, STOCK])
def test_replicas_forget_alike_and_keep_what_one_of_them_sees(target, redis_server):
    stream, sizes = Turnover(removes=True), []
    with (
        closing(Server(target, redis_server.url)) as one,
        closing(Server(target, redis_server.url)) as other,
    ):
        one.update(remove=["stale", "gone"])
        for step in range(24):
            stream.play(one, [step])
            other.sync()
            assert not other.shows("stale")
            keys = [redis_server.command("HKEYS", f"evenrank:{name}") for name in HASHES]
            # The log of changes to leases is a ring, of a fixed size.
            sizes.append(sum(not key.startswith(b"change") for each in keys for key in each))
        for server in (one, other, one, other):
            server.sync()
        with closing(Server(target, redis_server.url)) as late:
            assert figures(one.live) == figures(other.live) == figures(late.live)
            assert late.state.catalogue.ages.departed[""].short
            for server in (one, other, late):
                assert len(server.state.items) < stream.count(24) / 2
                assert server.state.items.find(["gone"]) == [-1]
                assert not server.shows("stale")
    assert max(sizes[16:]) <= 1.25 * max(sizes[:16])


def test_the_marks_of_processes_that_stopped_long_ago_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr("evenrank.server.live.runs._SECONDS_AFTER_THE_END", 0)
    for _ in range(3):
        with closing(Server(FLOOR, str(tmp_path / "state"))) as server:
            server.ledger.once(None, lambda server=server: str(server.state.answer([1], item=[1])))
            server.sync()
    with closing(sqlite3.connect(tmp_path / "state")) as file:
        query = """SELECT count(*) FROM totals WHERE name LIKE '["run"%'"""
        assert file.execute(query).fetchone() == (3,)


def test_a_server_that_is_often_restarted_forgets_its_oldest_removals(tmp_path):
    lists = pl.concat(Turnover().lists(0).with_columns(pl.col("query") + at) for at in (0, 10))
    removed = [f"item {9 - turn}" for turn in range(8)]
    with closing(Server(FLOOR, str(tmp_path / "state"))) as server:
        for item in removed:
            server.update(remove=[item])
    with closing(Server(FLOOR, str(tmp_path / "state"))) as server:
        for _ in range(4):
            server.transform(lists)
        assert (server.state.items.find(removed) >= 0).tolist() == [False] * 3 + [True] * 5
