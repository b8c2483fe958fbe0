"""Sell-outs, restocks and renewed capacities, against a plain count and through a store."""

import json
from collections import Counter

import numpy as np
import polars as pl
import pytest
from live.test_storage import exchange

from evenrank import Reranker, load
from evenrank.models.base import fitted_state
from evenrank.models.live.replicas.sharing import Replica
from evenrank.models.live.starting import new_state, take_in

pytestmark = pytest.mark.filterwarnings("ignore:some items are not shown")
K, ITEMS = 2, 8


class Shelf:
    """One item, as the documentation describes it."""

    def __init__(self, capacity):
        self.capacity, self.shown, self.shown_under = capacity, 0, 0
        self.before_zero, self.is_updated, self.was_at_one = None, False, False

    def state(self, capacity):
        if self.is_updated or capacity in (None, self.capacity):
            return
        if capacity and capacity + self.shown == self.capacity:
            self.was_at_one |= capacity == 1
            return
        if not capacity:
            self.before_zero = self.capacity
        elif not self.capacity:
            has_ended = self.was_at_one and self.shown >= self.before_zero
            if has_ended or capacity != self.before_zero:
                self.shown, self.shown_under, self.was_at_one = 0, 0, False
        self.capacity = capacity

    def restock(self, left):
        self.capacity, self.shown, self.shown_under, self.is_updated = left, 0, 0, True

    @property
    def is_on_offer(self):
        was_lowered_to_its_use = self.shown_under > self.capacity and self.shown >= self.capacity
        return self.capacity > 0 and not was_lowered_to_its_use


def market(capacities, **more):
    items = pl.DataFrame({"item": range(len(capacities)), "cap": capacities})
    return Reranker(k=K, capacity="cap").live(items=items, **more)


def restock(live, item, left):
    live.update(items=pl.DataFrame({"item": [item], "cap": [left]}))


def show(state, items, capacities=None):
    scores = -np.arange(len(items))
    return [items[at] for at in state.answer(scores, item=items, capacity=capacities)]


def figures(state):
    return [(check.value, check.verdict) for check in state.checks]


def serve(model, store):
    replica = Replica(new_state(model, None, None))
    exchange(replica, store)
    take_in(replica.state, model)
    return replica


def settle(replicas, store):
    for replica in replicas * 3:
        exchange(replica, store)


def keys_of(store, kind):
    return [key for key in store if json.loads(key)[0] == kind]


def random_steps(seed):
    """Restocks as (item, left), and lists as (items, the capacity that each row states)."""
    rng = np.random.default_rng(seed)
    for _ in range(150):
        if rng.random() < 0.1:
            yield int(rng.integers(ITEMS // 2)), int(rng.integers(5))
        else:
            stated = [int(rng.integers(5)) if rng.random() < 0.3 else None for _ in range(4)]
            yield rng.permutation(ITEMS)[:4].tolist(), stated


@pytest.mark.parametrize("every", [None, 9])
@pytest.mark.parametrize("way", ["alone", "saved", "replicas"])
@pytest.mark.parametrize("seed", range(2))
def test_showings_and_checks_agree_with_a_plain_count(tmp_path, seed, way, every):
    live, store = market([4] * ITEMS, capacity_every=every), Counter()
    model, shelves = market([4] * ITEMS, capacity_every=every), [Shelf(4) for _ in range(ITEMS)]
    replicas = [serve(model, store), serve(model, store)] if way == "replicas" else []
    lists = wanted = filled = peak = 0
    for turn, (items, stated) in enumerate(random_steps(seed)):
        if way == "saved" and turn % 20 == 10:
            live.save(tmp_path / "live")
            live = load(tmp_path / "live")
        if replicas:
            if turn % 20 == 10:
                replicas[0] = serve(model, store)
            live = type(live)(replicas[turn % 2].state)
        if isinstance(items, int):
            restock(live, items, stated)
            shelves[items].restock(stated)
        else:
            if every and lists % every == 0:
                for shelf in shelves:
                    shelf.shown = shelf.shown_under = 0
            for item, capacity in zip(items, stated, strict=True):
                shelves[item].state(capacity)
            items_on_offer = [item for item, each in zip(items, stated, strict=True) if each != 0]
            left = [item for item in items_on_offer if shelves[item].shown < shelves[item].capacity]
            wanted += min(sum(shelves[item].is_on_offer for item in items_on_offer), K)
            chosen = show(fitted_state(live), items, stated)
            assert set(chosen) <= set(left) and len(chosen) == min(len(left), K)
            assert every or chosen == left[:K]
            for shelf in (shelves[item] for item in chosen):
                shelf.shown, shelf.shown_under = shelf.shown + 1, shelf.capacity
                peak = max(peak, shelf.shown / shelf.capacity)
            lists, filled = lists + 1, filled + len(chosen)
        settle(replicas, store)
        if filled:
            assert [check.value for check in fitted_state(live).checks] == [peak, filled / wanted]


def test_a_sell_out_turns_no_check_red_and_a_restock_is_shown_again():
    state = fitted_state(market([10, 10]))
    assert [show(state, [0, 1]) for _ in range(4)] == [[0, 1]] * 4
    assert show(state, [0, 1], [0, 3]) == []
    assert figures(state) == [(0.4, "pass"), (1, "inconclusive")]  # The 3 may be what is left.
    assert show(state, [0, 1], [0, 0]) == []
    assert figures(state) == [(0.4, "pass"), (1, "pass")]
    assert [show(state, [0], [2]) for _ in range(2)] == [[0], [0]]
    assert figures(state) == [(1, "pass"), (1, "pass")]
    assert show(state, [0]) == []
    assert figures(state) == [(1, "pass"), (10 / 11, "fail")]


def test_a_table_or_a_candidate_that_repeats_what_a_restock_replaced_changes_nothing(tmp_path):
    live, items = market([9]), pl.DataFrame({"item": [0], "cap": [9]})
    rows = pl.DataFrame({"query": range(3), "item": 0, "score": 1.0})
    restock(live, 0, 4)
    assert len(live.transform(rows.with_columns(cap=4))) == 3
    live.save(tmp_path / "live")
    assert len(load(tmp_path / "live").transform(rows.with_columns(cap=9), items=items)) == 1


def test_a_restock_under_one_capacity_for_all_is_saved(tmp_path):
    live = Reranker(k=1, capacity=1).live()
    live.update(items=pl.DataFrame({"item": [0], "capacity": [3]}))
    live.save(tmp_path / "live")
    state = fitted_state(load(tmp_path / "live"))
    assert [show(state, [0, 1]) for _ in range(5)] == [[0], [0], [0], [1], []]


def test_late_showings_go_to_the_stock_and_the_capacity_that_they_came_from():
    model, store = market([10, 10]), Counter()
    early, late = replicas = [serve(model, store), serve(model, store)]
    for _ in range(5):
        show(late.state, [0, 1])
    restock(type(model)(early.state), 0, 2)
    show(early.state, [1], [0])
    settle(replicas, store)
    for replica in [*replicas, serve(model, store)]:
        assert figures(replica.state) == [(0.5, "pass"), (1, "pass")]
    assert [show(late.state, [0, 1]) for _ in range(3)] == [[0], [0], []]


def test_replicas_that_each_see_a_restock_count_in_one_stock():
    model, store = market([3]), Counter()
    replicas = [serve(model, store), serve(model, store)]
    for capacity in (3, 0, 2):
        for replica in replicas:
            show(replica.state, [0], [capacity])
        settle(replicas, store)
    assert [show(replica.state, [0]) for replica in replicas] == [[], []]


@pytest.mark.parametrize("lowered", [False, True])
def test_an_excess_by_replicas_stays_red_after_restocks(lowered):
    model, store = market([50 if lowered else 4]), Counter()
    replicas = [serve(model, store), serve(model, store)]
    for count, capacity in [(1, None), (0, 4), (1, None)][: 3 if lowered else 1]:
        for replica in replicas:
            show(replica.state, [0] if count or replica is replicas[0] else [1], [capacity])
        if capacity or not lowered:
            settle(replicas, store)
    for replica in replicas:
        while show(replica.state, [0]):
            pass
    for _ in range(3):
        settle(replicas, store)
        restock(type(model)(replicas[0].state), 0, 9)
        show(replicas[0].state, [0])
    settle(replicas, store)
    for replica in [*replicas, serve(model, store)]:
        assert replica.state.checks[0].verdict == "fail"
    assert len(keys_of(store, "stock")) <= 3


@pytest.mark.parametrize(("shown", "verdict"), [(4, "pass"), (6, "fail")])
def test_showings_in_a_store_of_the_first_release_are_judged_once(shown, verdict):
    store = Counter({'["items",null,0,0,"0"]': shown, '["scopes",0,null,0,0]': shown})
    first = serve(market([5]), store)
    assert figures(first.state)[0] == (shown / 5, verdict)
    settle([first], store)
    lowered = serve(market([2]), store)
    assert figures(lowered.state)[0] == (shown / 5, verdict) and not show(lowered.state, [0])
    for _ in range(2):
        restock(type(market([2]))(lowered.state), 0, 5)
        assert show(lowered.state, [0])
        settle([lowered], store)
    assert figures(serve(market([2]), store).state)[0] == (shown / 5, verdict)
    assert not keys_of(store, "items")


def test_restarts_with_other_tables_sell_out_and_restock():
    store = Counter()
    for capacity, expected in [(3, 2), (0, 0), (3, 1), (4, 1), (0, 0), (3, 2), (3, 1)]:
        replica = serve(market([capacity]), store)
        assert sum(len(show(replica.state, [0])) for _ in range(2)) == expected
        settle([replica], store)
        assert replica.state.checks[0].verdict == "pass"


def test_a_store_keeps_the_keys_of_two_periods():
    replica, sizes = serve(market([5] * ITEMS, capacity_every=4), store := Counter()), []
    for turn in range(200):
        show(replica.state, [turn % 4, 4 + turn // 4 % 4])
        settle([replica], store)
        sizes.append(len(store))
    assert max(sizes[100:]) == max(sizes[:100]) and len(keys_of(store, "stock")) <= 10
