"""`update` and `shortfall`: items and providers that come and go."""

import copy

import numpy as np
import polars as pl
import pytest
from live.streams import picks, values

from evenrank import BalancedSLIM, Reranker, load
from evenrank.errors import EvenrankWarning, InputError
from evenrank.models.base import fitted_state
from evenrank.models.live.replicas.sharing import Replica

ITEMS = pl.DataFrame({"item": range(12), "seller": list("abc") * 4, "team": list("xy") * 6})
NEWCOMER = pl.DataFrame({"item": [12, 13], "seller": "new", "team": "x"})


def floors(items=ITEMS, settle=50, **more):
    return Reranker(k=2, provider_floor=0.5).live(
        settle=settle, provider="seller", items=items, **more
    )


def lists(items, count, seed=0):
    """Lists of all these items, in which those from 12 up score far lower."""
    item = np.tile(items, count)
    score = np.random.default_rng(seed).normal(size=len(item)) - 5 * (item >= 12)
    return pl.DataFrame(
        {"query": np.repeat(range(count), len(items)), "item": item, "score": score}
    )


def dues(live):
    return {entry["provider"]: entry["due"] for entry in live.shortfall(99)}


WITHOUT_C = [item for item in range(12) if item % 3 < 2]
OF_C = [2, 5, 8, 11]


@pytest.mark.parametrize("is_announced", [True, False])
def test_a_newcomer_is_owed_nothing_for_the_past_and_gets_little_more_than_its_due(is_announced):
    live, later = floors(), lists(range(14), 140)
    live.transform(lists(range(12), 2000))
    if is_announced:
        live.update(items=NEWCOMER)
    else:
        later = later.with_columns(seller=pl.when(pl.col("item") >= 12).then(pl.lit("new")))
    due = 0.5 * 2 * 140 * 2 / 14
    assert due <= (live.transform(later)["item"] >= 12).sum() <= 1.3 * due
    assert live.satisfied_


def test_who_leaves_short_is_reported_and_is_owed_the_same_on_coming_back():
    live = floors()
    live.transform(lists(WITHOUT_C, 60))
    assert (live.satisfied_, dues(live)) == (False, {"c": 20})
    live.update(remove=OF_C)
    live.transform(lists(WITHOUT_C, 60))
    [check] = live.checks_
    assert (check["verdict"], check["n"], check["left_short"], dues(live)) == ("pass", 2, 1, {})
    assert "left short" in check["note"]
    live.update(items=pl.DataFrame({"item": [2]}))
    assert (live.satisfied_, dues(live)) == (False, {"c": 20})


def test_nothing_passes_once_every_provider_has_left():
    live = floors()
    live.transform(lists(range(12), 60))
    live.update(remove=range(12))
    assert live.transform(lists(range(12), 2)).is_empty()
    assert [check["verdict"] for check in live.checks_] == ["inconclusive"]


@pytest.mark.parametrize(
    "target", [{"min_impact": 0.5}, {"capacity": 999}, {"max_per_provider": 1}]
)
def test_a_removed_item_is_never_chosen_and_costs_no_check(target, tmp_path):
    live = Reranker(k=3, **target).live(group="team", provider="seller", items=ITEMS)
    live.update(remove=pl.DataFrame({"item": ["0", "1", "never seen"]}))
    live.save(tmp_path / "totals")
    for model in (live, load(tmp_path / "totals"), copy.deepcopy(live)):
        assert {*model.transform(lists(range(4), 5), items=ITEMS)["item"]} == {2, 3}
        assert "fail" not in [check["verdict"] for check in model.checks_]
        model.update(items=ITEMS[:1])
        assert {*model.transform(lists(range(4), 5))["item"]} == {0, 2, 3}


def test_later_lists_look_updated_rows_up_also_after_a_load(tmp_path):
    live = Reranker(k=1, min_share={"z": 0.1}, max_per_provider=1).live(
        group="team", provider="seller", items=ITEMS
    )
    (tmp_path / "new.csv").write_text("item,seller,team\n12,a,z\n0,,z\n1,a,\n")
    live.update(items=tmp_path / "new.csv")
    live.update(items=pl.DataFrame({"item": [12], "seller": ["b"]}))
    live.save(tmp_path / "totals")
    table = pl.DataFrame({"query": range(4), "item": [12, 0, 1, 2], "score": 1.0})
    live.transform(table)
    (loaded := load(tmp_path / "totals")).transform(table, items=ITEMS)
    assert values(live) == values(loaded)
    assert not fitted_state(loaded).catalogue.several
    assert values(live)["slot_share", "z", None][0] == 0.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"items": NEWCOMER.with_columns(stock=-1)}, "stock"),
        (
            {"items": NEWCOMER.with_columns(item=7, stock=pl.Series([1, 2]))},
            "more than one 'stock'",
        ),
        (
            {"items": NEWCOMER.with_columns(item=7, team=pl.Series(["v", "w"]))},
            "more than one 'team'",
        ),
        ({"items": NEWCOMER.drop("item")}, "no column 'item'"),
        ({"items": NEWCOMER, "remove": [0, 13]}, "both"),
        ({"items": NEWCOMER, "remove": [0, None]}, "needs an id"),
    ],
)
def test_a_refused_update_changes_nothing(change, message, tmp_path):
    target = Reranker(k=2, provider_floor=0.5, min_impact=0.5, capacity="stock")
    live = target.live(provider="seller", group="team", items=ITEMS.with_columns(stock=99))
    live.transform(lists(range(12), 9))
    live.save(tmp_path / "before")
    with pytest.raises(InputError, match=message):
        live.update(**change)
    live.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_lists_do_not_depend_on_calls_when_items_sell_out_within_one():
    items, table = ITEMS.with_columns(stock=pl.col("item") * 2), lists(range(12), 50)
    target = Reranker(k=2, provider_floor=0.9, capacity="stock")
    whole, cut = (target.live(settle=5, provider="seller", items=items) for _ in range(2))
    parts = [cut.transform(part) for part in table.partition_by("query", maintain_order=True)]
    assert picks(whole.transform(table)) == picks(pl.concat(parts))
    assert whole.checks_ == cut.checks_


def test_shortfall_is_worst_first_and_needs_a_floor():
    items = pl.DataFrame({"item": range(8), "seller": list("abbcccdd")})
    live = Reranker(k=1, provider_floor=1).live(settle=10**6, provider="seller", items=items)
    assert live.shortfall(3) == []
    live.transform(pl.DataFrame({"query": range(8), "item": [0] * 7 + [6], "score": 1.0}))
    assert [tuple(entry.values()) for entry in live.shortfall(9)] == [
        ("c", 0, 3),
        ("b", 0, 2),
        ("d", 1, 2),
    ]
    assert live.shortfall(1) == live.shortfall(9)[:1]
    with pytest.raises(InputError, match="provider_floor"):
        Reranker(k=1, capacity=1).live().shortfall(1)


def test_a_mistyped_id_to_remove_is_told_and_an_empty_update_is_none():
    live = floors()
    live.update(items=ITEMS.clear(), remove=ITEMS.clear())
    with pytest.warns(EvenrankWarning, match="no items '007'"):
        live.update(remove="007")


def test_a_fit_without_ids_says_that_it_cannot_place_a_removed_item():
    fitted = Reranker(k=2, provider_floor=0.5).fit(
        lists(range(12), 9).join(ITEMS, on="item").drop("item"), provider="seller"
    )
    with pytest.warns(EvenrankWarning, match="not known whose"):
        fitted.live().update(remove=OF_C)


def test_an_item_that_was_sold_out_at_the_fit_is_counted_once_it_is_restocked():
    items = ITEMS.with_columns(stock=pl.when(seller="c").then(0).otherwise(999))
    target = Reranker(k=2, provider_floor=0.5, capacity="stock")
    live = target.fit(lists(range(12), 9), provider="seller", items=items).live(settle=9)
    table = lists(WITHOUT_C, 18).join(items, on="item", maintain_order="left")
    live.transform(table)
    assert "c" not in dues(live)
    live.update(items=pl.DataFrame({"item": [2], "stock": [5]}))
    live.transform(table)
    assert dues(live)["c"] == pytest.approx(0.5 * 36 / 9)


class Store(dict):
    def sync(self, *replicas):
        for replica in replicas * 2:
            for key, amount in replica.changes().items():
                self[key] = self.get(key, 0) + amount
            for key in replica.stale_keys():
                self.pop(key, None)
            replica.receive(self, has_changes=True)

    def join(self, live):
        self.sync(replica := Replica(fitted_state(live)))
        return replica


@pytest.mark.parametrize("window", [None, 10])
def test_replicas_that_both_get_an_update_settle_it_once(window):
    store, (alone, *pair) = Store(), [floors(window=window) for _ in range(3)]
    replicas = [store.join(live) for live in pair]
    changes = [
        {"remove": [2, 5]},
        {"items": NEWCOMER},
        {"items": ITEMS[:1].with_columns(seller=pl.lit("c"))},
    ]
    # Under a window, the changes lie on both sides of the start of an era.
    for turn, (change, count) in enumerate(zip(changes, [490, 15, 4], strict=True)):
        for live in (alone, pair[turn % 2]):
            live.transform(lists(WITHOUT_C[1:], count))
        store.sync(*replicas)
        for live in (alone, *pair[: 1 + (turn < 2)]):
            live.update(**change)
        store.sync(*replicas)
    for live in (alone, pair[1]):
        live.transform(lists(WITHOUT_C[1:], 5))
    store.sync(*replicas)
    store.join(restarted := floors(window=window))
    assert {"c", "new"} <= dues(alone).keys()
    for live in (*pair, restarted):
        assert dues(live) == pytest.approx(dues(alone))
    assert {*restarted.transform(lists([2, 5, 8], 1))["item"]} == {8}
    assert sum(key.startswith('["due"') for key in store) == 4


def test_a_restart_with_another_table_settles_from_the_stored_rates():
    store, grown = Store(), pl.concat([ITEMS, NEWCOMER])
    for items, expected in [
        (ITEMS, {"c": 14}),
        (grown, {"c": 14 + 12, "new": 6}),
        (ITEMS, {"c": 14 + 12 + 14}),
        (grown, {"c": 14 + 12 + 14 + 12, "new": 12}),
    ]:
        replica = store.join(live := floors(items))
        live.transform(lists(WITHOUT_C, 42))
        store.sync(replica)
        assert dues(live) == pytest.approx(expected)


def test_replicas_with_different_tables_agree_and_fall_silent():
    store, pair = Store(), [floors(), floors(pl.concat([ITEMS, NEWCOMER]))]
    replicas = [store.join(pair[0])]
    pair[0].transform(lists(WITHOUT_C, 42))
    store.sync(*replicas)
    replicas.append(store.join(pair[1]))
    store.sync(*replicas)
    pair[0].transform(lists(WITHOUT_C, 42))
    store.sync(*replicas)
    assert dues(pair[0]) == dues(pair[1]) == pytest.approx({"c": 26, "new": 6})
    assert [replica.changes() for replica in replicas] == [{}, {}]


def test_a_store_without_dues_keeps_its_debts_and_owes_a_newcomer_none():
    store = Store()
    replica = store.join(first := floors())
    first.transform(lists(WITHOUT_C, 42))
    store.sync(replica)
    store = Store({key: total for key, total in store.items() if key[2:5] not in ("due", "acc")})
    pair = [floors(), floors()]
    replicas = [Replica(fitted_state(live)) for live in pair]
    for replica in replicas:  # Both join before either has written.
        replica.changes()
        replica.receive(store, has_changes=True)
    store.sync(*replicas)
    assert pair[0].checks_ == pair[1].checks_ == first.checks_
    pair[0].update(items=NEWCOMER)
    pair[0].transform(lists(WITHOUT_C, 42))
    store.sync(*replicas)
    assert dues(pair[1]) == pytest.approx({"c": 26, "new": 6})


@pytest.fixture(scope="module")
def recommender():
    rng = np.random.default_rng(0)
    log = pl.DataFrame({"user": rng.integers(30, size=150), "item": rng.integers(12, size=150)})
    return BalancedSLIM(l1=0.1, l2=1).fit(log.unique(maintain_order=True))


@pytest.mark.parametrize(
    "target", [{"provider_floor": 0.5, "provider": "seller"}, {"min_impact": 0.5, "group": "team"}]
)
def test_a_recommender_removes_items_and_brings_them_back(recommender, target, tmp_path):
    model = copy.deepcopy(recommender).meet(k=2, items=ITEMS, **target)
    live = model.live()
    live.update(remove=range(1, 12))
    live.save(tmp_path / "totals")
    live = model.live(totals=tmp_path / "totals")
    assert {*live.recommend()["item"]} == {0}
    live.update(items=ITEMS[5:6])
    assert {*live.recommend()["item"]} == {0, 5}
    with pytest.raises(InputError, match="does not know the items '12', '13'"):
        live.update(items=NEWCOMER)
    with pytest.raises(InputError, match="than in the recommender's fit"):
        live.update(items=ITEMS[:1].with_columns(seller=pl.lit("b"), team=pl.lit("y")))


def test_a_recommender_is_restocked(recommender):
    live = copy.deepcopy(recommender).meet(k=1, capacity=4).live()
    for _ in range(3):
        live.recommend()
    assert live.top_items(history=[]).items == []
    live.update(items=pl.DataFrame({"item": [3], "capacity": [2]}))
    assert [live.top_items(history=[]).items for _ in range(3)] == [[3], [3], []]
