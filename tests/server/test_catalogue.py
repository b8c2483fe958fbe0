"""POST /catalogue and GET /shortfall."""

from collections import Counter
from copy import deepcopy
from functools import partial

import polars as pl
import pytest
from server.clients import live_service, order_of, sample, service_of, wait_for

from evenrank import Target

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
ITEMS = pl.DataFrame({"item": list("abcd"), "seller": list("wxyz"), "stock": [99] * 4})
FLOOR = Target(k=1, provider_floor=0.8, capacity="stock", columns={"provider": "seller"})


@pytest.fixture
def serve(tmp_path):
    def start(target=FLOOR, items=ITEMS, **options):
        target.save(tmp_path / "target.toml")
        if items is not None:
            items.write_csv(options.setdefault("items", tmp_path / "items.csv"))
        return service_of(None, live=True, target=tmp_path / "target.toml", **options)

    return start


def by_id(items):
    return [{"item": item, "score": -at} for at, item in enumerate(items)]


def shown(client, items, count):
    return Counter(items[at] for _ in range(count) for at in order_of(client, by_id(items)))


def change(client, **body):
    return client.post("/catalogue", json=body).json()


@pytest.mark.parametrize("items", [None, ITEMS])
def test_a_new_item_needs_only_its_id_also_after_a_reload_and_a_restart(serve, items):
    columns = {"group": "size", "provider": "seller"}
    target = Target(k=2, capacity="stock", max_per_provider=1, min_impact=0.1, columns=columns)
    items = items if items is None else items.with_columns(size=pl.lit("big"))
    new = [
        {"item": item, "seller": seller, "size": "big", "stock": stock, "colour": "red"}
        for item, seller, stock in [("e", "v", 2), ("f", "v", 9), ("g", "u", 9)]
    ]
    with serve(target, items) as (service, client):
        assert client.post("/rerank", json={"candidates": by_id("efg")}).status_code == 422
        answer = change(client, items=new)
        assert answer["stored"] and set(answer["columns"]) == {"item", "seller", "size", "stock"}
        service.reload()
        assert order_of(client, by_id("efg")) == [0, 2]
    with serve(target, items) as (_, client):
        assert [order_of(client, by_id("efg")) for _ in range(2)] == [[0, 2], [1, 2]]
        change(client, items=[{"item": "e", "stock": 1}], remove=["g"])
        assert [order_of(client, by_id("efg")) for _ in range(2)] == [[0], [1]]


def test_another_replica_learns_of_a_change(serve, redis_server):
    with serve(state=redis_server.url) as (_, one), serve(state=redis_server.url) as (_, two):
        new = {"item": "e", "seller": "v", "stock": 5}
        assert change(one, items=[new], remove=["a"])["stored"] is True
        assert change(two)["stored"] is True  # Its own exchange reads the first one's change.
        assert order_of(two, by_id("ae")) == [1]
        redis_server.close()
        wait_for(one, "evenrank_store_up", 0)
        assert change(one, remove=["b"])["stored"] is False


def test_a_list_without_ids_is_refused_wherever_a_removal_is_known(serve, redis_server):
    target = Target(k=1, min_impact=0.8, columns={"group": "size"})
    unnamed = [{"size": "big", "score": 1}, {"size": "small", "score": 0}]

    def check_refusal(client):
        answer = client.post("/rerank", json={"candidates": unnamed})
        assert answer.status_code == 422 and "have been removed" in answer.json()["detail"]

    start = partial(serve, target, None, state=redis_server.url)
    with start() as (_, one), start() as (_, two):
        assert order_of(one, unnamed) == [0]
        assert change(one, remove=["a"])["stored"] and change(two)["stored"]
        check_refusal(one)
        check_refusal(two)
    with start() as (_, client):
        check_refusal(client)
        named = [row | {"item": item} for row, item in zip(unnamed, "ab", strict=True)]
        assert order_of(client, named) == [1]


def test_shortfall_names_who_was_not_fetched_and_a_leaver_is_counted(serve):
    with serve(settle=10) as (_, client):
        shown(client, "abc", 40)
        (worst,) = client.get("/shortfall?n=1").json()["providers"]
        assert worst == {"provider": "z", "got": 0, "due": pytest.approx(0.8 * 40 / 4)}
        assert client.get("/checks").json()["satisfied"] is False
        change(client, remove=["d"])
        assert '"z"' not in client.get("/shortfall").text
        answer = client.get("/checks").json()
        assert (answer["satisfied"], answer["checks"][0]["left_short"]) == (True, 1)
        assert sample(client, "evenrank_providers_left_short") == 1
        assert {"/catalogue", "/shortfall"} <= client.get("/openapi.json").json()["paths"].keys()


def test_a_refused_change_changes_nothing_and_repeats_no_value(serve):
    secret = {"item": "secret", "seller": "secret"}
    with serve() as (_, client):
        for body, words in [
            ({"items": [secret | {"stock": -1}]}, "items.0.stock"),
            ({"items": [secret, {"seller": "secret"}]}, "items.1.item: Field required"),
            ({"items": [{"seller": "secret"}]}, "items.0.item: Field required"),
            ({"items": [secret | {"stock": 1}, secret | {"stock": 2}]}, "stock"),
            ({"items": [secret], "remove": ["secret", "a"]}, "is both among"),
            ({"items": [secret] * 1001}, "a limit of this server"),
            ({"items": [secret | {"item": " "}]}, "items.0 needs an id"),
            ({"remove": ["a", ""]}, "needs an id"),
            ({"secret": 1}, "does not take"),
        ]:
            answer = client.post("/catalogue", json=body)
            assert answer.status_code == 422 and words in answer.json()["detail"], answer.text
            assert "secret" not in answer.text
        assert client.get("/shortfall?n=1001").json()["detail"].startswith("n: ")
        assert order_of(client, by_id("a")) == [0]
        assert client.post("/rerank", json={"candidates": by_id(["secret"])}).status_code == 422


def test_a_recommender_restocks_and_removes_its_own_items(recommender, tmp_path):
    def best():
        return client.post("/recommend", json={"user": "000"}).json()["items"][0]

    with live_service(deepcopy(recommender).meet(k=1, capacity=3), tmp_path) as (_, client):
        first = best()
        change(client, remove=[first])
        assert best() != first
        change(client, items=[{"item": first, "capacity": 1}])
        assert best() == first != best()
        assert client.post("/catalogue", json={"items": [{"item": "new"}]}).status_code == 422
        assert "no provider is due" in client.get("/shortfall").json()["detail"]


@pytest.mark.parametrize("ids", [["a", "b"], ["sku-a", "sku-b"]])
def test_a_table_needs_its_ids_as_they_are_derived(serve, ids):
    columns = {"provider": "seller"}
    target = Target(k=1, max_per_provider=1, columns=columns, derive={"item": "'sku-' || item"})
    with serve(target, pl.DataFrame({"item": ids, "seller": ["x", "y"]})) as (_, client):
        rows = [row | {"seller": "x"} for row in by_id("ab")]
        answer = client.post("/rerank", json={"candidates": rows}).json()
    assert "as they are derived" in answer["detail"] if "a" in ids else answer == {"order": [0]}


def test_a_change_needs_its_ids_as_they_are_derived(serve):
    target = Target(k=1, capacity=9, derive={"item": "'sku-' || item"})
    with serve(target, None) as (_, client):
        assert order_of(client, by_id("ab")) == [0]
        for body in ({"remove": ["a"]}, {"items": [{"item": "a", "capacity": 0}]}):
            assert "as they are derived" in change(client, **body)["detail"]
        change(client, remove=["sku-a"])
        assert order_of(client, by_id("ab")) == [1]
