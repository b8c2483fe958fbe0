"""Replicas that lease from a real Redis under simulated time, standbys and faults, with no thread.

They share no totals, so only the leases stand between them and a capacity.
"""

import json
from collections import Counter
from importlib.resources import files
from itertools import count

import numpy as np
import redis

from evenrank import Reranker
from evenrank.models.base import fitted_state
from evenrank.server.leases.book import LeaseBook, LeaseNeeded
from evenrank.server.leases.in_redis import KEY, RedisLeases
from evenrank.server.stores.protocol import StoreDownError

SIMULATED = {
    'redis.call("TIME")': "{ARGV[2], 0}",
    'redis.call("INFO", "server")': '"run_id:" .. ARGV[3]',
    'redis.call("INFO", "replication")': "ARGV[4]",
}


class World:
    """A primary with one standby. `shown` counts the showings by item and stock."""

    def __init__(self, url):
        source = files("evenrank.server.stores").joinpath("leases.lua").read_text()
        for call, stand_in in SIMULATED.items():
            assert call in source
            source = source.replace(call, stand_in)
        self.client = redis.Redis.from_url(url)
        self._script = self.client.register_script(source)
        self.reset()

    def reset(self):
        self.now, self.server, self.is_lagging, self._on_standby = 0.0, 1, False, None
        self.shown, self.replicas, self.numbers = Counter(), [], count()
        self.standbys = "state=online,offset=1,lag=0"
        self.wipe()

    def call(self, ask):
        reply = self._script([KEY], [json.dumps(ask), self.now, self.server, self.standbys])
        return reply and json.loads(reply)

    def start(self):
        self.replicas.append(replica := Replica(self))
        return replica

    def idle(self, seconds):
        for _ in range(round(seconds / 0.25)):
            self.now += 0.25
            for replica in self.replicas:
                replica.sync()

    def wipe(self):
        self.client.delete(KEY)

    def lag(self):
        """From now on, no write reaches the standby."""
        if not self.is_lagging:
            self.is_lagging, self._on_standby = True, self.client.dump(KEY)

    def fail_over(self):
        self.lag()
        self.wipe()
        if self._on_standby:
            self.client.restore(KEY, 0, self._on_standby)
        self.server, self.is_lagging = self.server + 1, False


class Replica:
    """`fault` is None, "cut off", "loses replies" or "is delayed"."""

    def __init__(self, world):
        self.world, self.fault, self.delayed, self.exchanges = world, None, [], 0
        self.state = fitted_state(Reranker(k=1, capacity="seats").live())
        self.store = RedisLeases(self)
        self.store.replica = f"replica {next(world.numbers)}"
        self.book = self.state.gate = LeaseBook(self.state, self.store.replica, lambda: world.now)
        self.book.knows_totals = True

    def run_and_wait(self, script, keys, ask, standbys, seconds):
        if self.fault == "is delayed":
            self.delayed.append(json.loads(json.dumps(ask)))
        if self.fault in (None, "loses replies"):
            reply = self.world.call(ask)
        if self.fault:
            raise StoreDownError(self.fault)
        return reply, 0 if self.world.is_lagging else standbys

    def sync(self, is_routine=True, is_leaving=False):
        claims = self.book.claims(is_routine=is_routine, is_leaving=is_leaving)
        self.exchanges += 1
        try:
            grants = self.store.exchange(claims, is_leaving=is_leaving)
        except StoreDownError:
            self.book.is_granting = False
        else:
            self.book.take(claims, grants)
            self.book.is_granting = grants.is_open

    def show(self, items, capacities=None, k=1):
        """The items shown of these, which are given best first."""
        for waits_left in (2, 1, 0):
            self.book.may_wait = waits_left > 0
            try:
                scores = -np.arange(len(items))
                rows = self.state.answer(scores, k=k, item=items, capacity=capacities)
                break
            except LeaseNeeded:
                self.sync(is_routine=False)
        chosen = [items[row] for row in rows]
        numbers = self.state.catalogue.capacities.stocks["number"]
        for item in chosen:
            self.world.shown[item, int(numbers[self.state.names["item"].code(item)])] += 1
        return chosen

    def move_to_stock(self, item, number):
        (code,) = self.state.encode("item", [item]).codes
        capacities = self.state.catalogue.capacities
        stock = capacities.stocks[[code]]
        stock["number"] = number
        capacities.take_stocks(np.array([code]), stock)

    def kill(self):
        self.world.replicas.remove(self)

    def stop(self):
        self.sync(is_leaving=True)
        self.kill()
