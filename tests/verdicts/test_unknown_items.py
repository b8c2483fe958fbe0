"""Caps, floors and capacities where an item's provider or capacity is not known."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from server.clients import order_of, service_of
from verdicts.record_groups import offers

from evenrank import Reranker, Target, audit, load, monitor
from evenrank.models.base import fitted_state
from evenrank.models.live.replicas.sharing import Replica

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SAVED = Path(__file__).parent / "saved_groups"


def lists_of(*sellers):
    """A list for each sequence of sellers, in falling order of score."""
    rows = [
        (query, seller, -place)
        for query, each in enumerate(sellers)
        for place, seller in enumerate(each)
    ]
    table = pl.DataFrame(rows, ["query", "seller", "score"], orient="row", infer_schema_length=None)
    return table.with_row_index("item")


def note_of(model, metric):
    return next(check["note"] for check in model.checks_ if check["metric"] == metric)


@pytest.mark.parametrize("window", [None, 10])
@pytest.mark.parametrize("seed", range(6))
def test_a_live_cap_is_in_doubt_exactly_if_some_list_could_break_it(window, seed, tmp_path):
    rng = np.random.default_rng(seed)
    sellers = [[*rng.choice([*"abcdefg", None], 4), "z"] for _ in range(6)] + [list("aabcz")] * 200
    table, target = (
        lists_of(*sellers),
        Target(k=3, max_per_provider=2, columns={"provider": "seller"}),
    )
    live = Reranker(target=target).live(window=window)
    chosen = live.transform(table)
    could_break = False
    for rows in chosen.partition_by("query"):
        known = rows["seller"].drop_nulls().to_list()
        could_break |= max(map(known.count, known), default=0) + rows["seller"].null_count() > 2
    live.save(tmp_path / "totals")
    assert live.satisfied_ == load(tmp_path / "totals").satisfied_ == (not could_break)
    assert (
        audit(chosen, target=target, pool=table, exact=True).verdict == "pass"
    ) == live.satisfied_


def test_a_replica_learns_of_another_s_doubt():
    first, second = (
        Reranker(2, max_per_provider=1).live(window=10, provider="seller") for _ in "12"
    )
    replica = Replica(fitted_state(first))
    first.transform(lists_of(["a", None], *[["a", "b"]] * 100))
    Replica(fitted_state(second)).receive(replica.changes(), has_changes=False)
    assert "unknown provider" in note_of(second, "rows_per_provider")


def test_stored_totals_with_no_count_by_list_stay_in_doubt():
    from_store = Reranker(2, max_per_provider=1).live(provider="seller")
    recorded = json.loads((SAVED / "recorded.json").read_text())["capped"]
    assert fitted_state(from_store).settings.fingerprint == recorded["target"]
    Replica(fitted_state(from_store)).receive(recorded["totals"], has_changes=False)
    for live in (from_store, load(SAVED / "capped.model")):
        live.transform(offers(["a", "b", "c"]))
        assert "unknown provider" in note_of(live, "rows_per_provider")


@pytest.mark.parametrize(
    ("first", "passes"), [(["Acme", "acme ", "b"], False), (["Acme", "b", "c"], True)]
)
def test_providers_that_may_be_one_withhold_a_cap_only_in_the_same_list(first, passes):
    table = lists_of(first, ["acme ", "b", "c"])
    target = Target(k=2, max_per_provider=1, columns={"provider": "seller"})
    assert Reranker(target=target).fit(table).satisfied_ == passes
    assert (audit(table, target=target).verdict == "pass") == passes
    watched = monitor(table.with_columns(day=1), target=target, period="day")
    assert any("outer spaces" in spot for spot in watched.blind_spots) != passes


@pytest.mark.parametrize(("shown", "passes"), [("ab", False), (["a", "b", None, None], True)])
def test_a_floor_is_in_doubt_if_the_items_of_no_provider_fall_under_it(shown, passes):
    every = ["a", "b", None, None]
    orders = [np.roll(np.arange(len(shown)), turn).tolist() for turn in range(40)]
    rows = [
        (query, item, float(item in order[:2]) - item / 10)
        for query, order in enumerate(orders)
        for item in range(4)
    ]
    table = pl.DataFrame(rows, ["query", "item", "score"], orient="row")
    items = pl.DataFrame({"item": range(4), "seller": every})
    target = Target(k=2, provider_floor=0.5, columns={"provider": "seller"})
    model = Reranker(target=target)
    chosen = model.fit_transform(table, items=items)
    assert (chosen.filter(pl.col("item") > 1).height >= 0.5 * 0.5 * 80) == passes
    live = model.live(settle=10, items=items)
    live.transform(table)
    assert model.satisfied_ == live.satisfied_ == passes
    assert (audit(table, target=target, items=items).verdict == "pass") == passes
    watched = monitor(table.with_columns(day=1), target=target, period="day", items=items)
    assert passes or any("together get less" in spot for spot in watched.blind_spots)


@pytest.mark.parametrize(("listed", "passes"), [([0, 2], False), ([0, 1], True), ([0, 1, 2], True)])
def test_a_chosen_item_that_the_table_lacks_has_an_unknown_capacity(listed, passes, tmp_path):
    table = pl.DataFrame(
        {"query": [0] * 3 + [1] * 3, "item": [0, 1, 2] * 2, "score": [3, 2, 1] * 2}
    )
    items = pl.DataFrame({"item": range(3), "stock": [5, None, 5]})[listed]
    target = Target(k=2, capacity="stock")
    live = Reranker(target=target).live(items=items)
    live.transform(table)
    live.save(tmp_path / "totals")
    assert Reranker(target=target).fit(table, items=items).satisfied_ == passes
    assert load(tmp_path / "totals").satisfied_ == passes
    assert (audit(table, target=target, items=items).verdict == "pass") == passes


@pytest.mark.parametrize(
    ("askers", "passes"),
    [
        (range(300), False),
        ([*range(40), *range(1000, 1060)] * 3, True),
        ([*range(40), *[999] * 260], True),
    ],
    ids=["stale", "partly listed", "one stranger again and again"],
)
def test_a_server_whose_table_lacks_most_users_does_not_pass(askers, passes, tmp_path):
    files = {"target": tmp_path / "target.toml", "users": tmp_path / "users.csv"}
    Target(k=2, equity=0.2, columns={"user_group": "income", "category": "aisle"}).save(
        files["target"]
    )
    pl.DataFrame({"user": range(40), "income": ["low", "high"] * 20}).write_csv(files["users"])
    with service_of(None, live=True, settle=10, **files) as (_, client):
        for user in askers:
            order_of(client, [{"user": user, "aisle": aisle, "score": 1.0} for aisle in "xy"])
        checks = client.get("/checks").json()
    assert checks["satisfied"] == passes
    assert passes or {check["verdict"] for check in checks["checks"]} == {"inconclusive"}
