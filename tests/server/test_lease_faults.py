"""The protocol of leases, under simulated time."""

import json
import random
from collections import Counter

import pytest
from server.lease_world import World

from evenrank.server.leases.in_redis import KEY

SCHEDULES = 3
NO_WISH = {"needed": 0, "shown": 0}


@pytest.fixture
def world(redis_server, monkeypatch):
    monkeypatch.undo()  # Time is simulated here, so the real constants cost none.
    world = World(redis_server.url)
    yield world
    world.client.close()


def started(world, count):
    replicas = [world.start() for _ in range(count)]
    world.idle(2)
    return replicas


def drain(replica, capacity, item="hit"):
    """How often a replica shows an item, until it has been refused for a while."""
    count = 0
    for _ in range(12):
        while replica.show([item], [capacity]):
            count += 1
        replica.world.idle(0.5)
    return count


def run_schedule(world, seed):
    """Random traffic and faults. Returns each item's capacity.

    A wipe leaves only the replicas' copies, so it does not come together with another fault, and
    the first replica stays. A failover may come at any time.
    """
    rng, replicas = random.Random(seed), world.replicas
    capacities, stocks, faulted_at, wiped_at = {}, Counter(), 0, -9

    def show(replica, items):
        if rng.random() < 0.5:
            replica.move_to_stock(items[0], stocks[items[0]])
        replica.show(items, [capacities[item] for item in items], k=2)

    started(world, 3)
    for step in range(100):
        world.now += 0.25
        capacities[newest := f"item {step}"] = rng.choice([1, 1, 1, 2, 3, 12])
        recent = list(capacities)[-25:-1] or [newest]
        for replica in rng.sample(replicas, len(replicas)):
            if rng.random() < 0.7 or replica is replicas[0]:
                replica.sync()
            show(replica, rng.sample(recent, min(len(recent), 6)))
            if replica.delayed and not replica.fault and rng.random() < 0.3:
                world.call(replica.delayed.pop(0))
        stocks[rng.choice(recent)] += rng.random() < 0.3
        # A fault strikes just after a lease that no other replica has heard of.
        victim, event = rng.choice(replicas[1:]), rng.randrange(50)
        show(victim, [newest])
        if event < 2 and world.now > faulted_at + 1 and not world.is_lagging:
            world.wipe()
            wiped_at = world.now
        elif event == 2 and len(replicas) < 5:
            world.start()
        elif event > 35:
            victim.fault = None
        elif world.now < wiped_at + 2:
            continue
        elif world.is_lagging or event < 6:
            faulted_at = world.now
            if world.is_lagging:
                world.fail_over()
            if rng.random() < 0.5:
                rng.choice([victim.kill, victim.kill, victim.stop])()
                world.start()
            else:
                victim.fault = rng.choice(["cut off", "loses replies", "is delayed"])
        elif event < 8:
            world.lag()
    return capacities


def test_no_schedule_of_faults_overspends_a_stock(world):
    spent_stocks = 0
    for seed in range(SCHEDULES):
        world.reset()
        capacities = run_schedule(world, seed)
        left = [capacities[item] - count for (item, _), count in world.shown.items()]
        assert min(left) >= 0, seed
        spent_stocks += left.count(0)
    assert spent_stocks > 15 * SCHEDULES


@pytest.mark.parametrize("capacity", [1, 2, 3, 33, 200])
def test_one_replica_can_spend_what_idle_ones_had_leased(world, capacity):
    busy, *idle = started(world, 4)
    for replica in idle:
        assert replica.show(["other", "hit"], [9, capacity]) == ["other"]
    world.idle(1)
    assert drain(busy, capacity) == capacity


def test_a_kill_wastes_its_reserve_and_a_stop_nothing(world):
    killed, stopped, survivor = started(world, 3)
    for replica in killed, stopped:
        replica.show(["hit"], [320])
    world.idle(1)
    reserve = killed.book.held
    assert 8 <= reserve <= 11 and stopped.book.held
    killed.kill()
    stopped.stop()
    assert drain(survivor, 320) == 320 - 2 - reserve


def test_leases_of_items_that_are_no_longer_offered_go_back(world):
    (replica,) = started(world, 1)
    replica.show(["hit"], [320])
    world.idle(50)
    assert replica.book.held
    world.idle(11)
    assert not replica.book.held


def test_a_replica_that_is_cut_off_spends_its_reserve(world):
    cut_off, other = started(world, 2)
    cut_off.show(["hit"], [320])
    cut_off.fault, reserve = "cut off", cut_off.book.held
    assert drain(other, 320) == 319 - reserve
    assert drain(cut_off, 320) == reserve > 0


def test_steady_demand_is_leased_ahead(world):
    (replica,) = started(world, 1)
    replica.show(["hit"], [1000])
    for _ in range(20):
        world.idle(0.25)
        before = replica.exchanges
        assert all(replica.show(["hit"], [1000]) for _ in range(10))
        assert replica.exchanges == before


def test_a_grant_that_the_standby_lacks_is_not_used(world):
    killed, survivor = started(world, 2)
    world.lag()
    assert killed.show(["hit"], [1]) == []
    killed.kill()
    world.fail_over()
    world.idle(6)
    assert drain(survivor, 1) == 1


def test_an_emptied_store_waits_for_a_slow_replica_and_keeps_what_a_dead_one_took(world):
    killed, slow, quick = started(world, 3)
    assert killed.show(["first"], [1]) == ["first"]
    killed.kill()
    world.idle(6)
    assert slow.show(["second"], [1]) == ["second"]
    world.wipe()
    slow.fault, newcomer = "cut off", world.start()
    for seconds in (0, 1, 1.5):
        newcomer.sync()
        world.idle(seconds)
        assert not any(each.show(["first", "second"], [1, 1]) for each in (quick, newcomer))
    slow.fault = None
    world.idle(0.5)
    assert newcomer.show(["first", "second", "third"], [1, 1, 1]) == ["third"]


def test_a_lowered_capacity_voids_what_was_leased_beyond_it(world):
    one, other = started(world, 2)
    one.show(["hit"], [320])
    for _ in range(4):
        other.show(["hit"], [320])
    world.idle(0.5)
    assert drain(one, 8) + drain(other, 8) == 3


def test_old_stocks_are_deleted_and_never_leased_again(world):
    ahead, behind = started(world, 2)
    for number in (0, 9, 10, 11):
        ahead.move_to_stock("hit", number)
        assert ahead.show(["hit"], [1]) == ["hit"]
    assert len(json.loads(world.client.hget(KEY, "item hit"))) == 2
    assert drain(behind, 1) == 0


def test_a_call_that_arrives_after_a_later_one_changes_nothing(world):
    late, other = started(world, 2)
    late.fault = "is delayed"
    assert late.show(["hit"], [1]) == []
    late.fault = None
    late.sync()
    assert late.show(["hit"], [1]) == ["hit"]
    late.kill()
    world.call(late.delayed[0] | {"claims": {"hit": late.delayed[0]["claims"]["hit"] | NO_WISH}})
    assert drain(other, 1) == 0


def has_missing(replica):
    return replica.store.exchange({}).has_missing


def test_a_lease_that_may_have_gone_with_its_holder_is_told_of_for_good(world):
    killed, survivor = started(world, 2)
    assert killed.show(["hit"], [1]) == ["hit"]
    killed.kill()
    world.wipe()
    assert drain(survivor, 1) == 1
    assert has_missing(survivor)
    world.wipe()
    world.idle(2)
    survivor.stop()
    world.now += 10**5
    assert has_missing(*started(world, 1))
    world.client.hdel(KEY, "missing")
    assert not has_missing(world.replicas[0])


def test_a_kill_or_a_stop_well_before_a_failover_leaves_nobody_missing(world):
    killed, stopped, survivor = started(world, 3)
    killed.kill()
    world.idle(4)
    stopped.stop()
    world.fail_over()
    world.idle(6)
    assert not has_missing(survivor)


@pytest.mark.parametrize("side", ["new primary", "old primary"])
def test_a_replica_that_may_be_on_another_primary_is_missing_until_it_is_back(world, side):
    away, here = started(world, 2)
    away.fault = "cut off"
    if side == "new primary":
        world.fail_over()
    else:
        world.standbys = ""
    world.idle(5)
    assert has_missing(here)
    away.fault = None
    world.idle(1)
    assert not has_missing(here)
