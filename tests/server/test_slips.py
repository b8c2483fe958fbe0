"""What a live server says of a mistyped key, group or header, and of a figure near its bound."""

import polars as pl
import pytest
from server.clients import order_of, sample, service_of

from evenrank import Target

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
ITEMS = pl.DataFrame(
    {"item": range(4), "size": ["big", "small"] * 2, "seller": "ann", "stock": 999}
)
RATIO = Target(k=2, min_impact=0.8, columns={"group": "size"})
ROWS = [{"item": item, "score": -item} for item in range(4)]


@pytest.fixture
def serve(tmp_path):
    def start(target, items=ITEMS):
        target.save(tmp_path / "target.toml")
        items.write_csv(tmp_path / "items.csv")
        files = {"target": tmp_path / "target.toml", "items": tmp_path / "items.csv"}
        return service_of(None, live=True, **files)

    return start


def checks_after(client, count, rows=ROWS):
    for _ in range(count):
        order_of(client, rows)
    return client.get("/checks").json()


def test_a_table_with_another_header_for_providers_passes_no_floor(serve):
    target = Target(k=1, provider_floor=0.5, columns={"provider": "seller"})
    with serve(target, ITEMS.rename({"seller": "seller_id"})) as (_, client):
        rows = [row | {"seller": "ann"} for row in ROWS]
        assert "once 30 requests" in checks_after(client, 24, rows[:3])["checks"][0]["note"]
        assert "no column 'seller'" in checks_after(client, 6, rows[:3])["checks"][0]["note"]
        assert checks_after(client, 30, rows)["satisfied"]


def test_a_reload_whose_table_has_lost_a_column_is_refused(serve, tmp_path, capsys):
    with serve(Target(k=1, capacity="stock")) as (service, client):
        ITEMS.rename({"stock": "qty"}).write_csv(tmp_path / "items.csv")
        service.reload()
        assert "--items has lost its column 'stock'" in "".join(capsys.readouterr())
        assert sample(client, "evenrank_last_reload_ok") == 0 and order_of(client, ROWS) == [0]
        ITEMS.drop("size").write_csv(tmp_path / "items.csv")
        service.reload()
        assert sample(client, "evenrank_last_reload_ok") == 1


def test_a_near_miss_of_a_key_changes_nothing(serve):
    with serve(Target(k=1, capacity="stock")) as (_, client):
        client.post("/catalogue", json={"remove": [0]})
        for key in ("stok", "Stock"):
            items = [{"item": 1, "stock": 0, key: 0}, {"item": 0, key: 0}]
            refusal = client.post("/catalogue", json={"items": items})
            assert refusal.status_code == 422 and "items.1 has no 'stock'" in refusal.text
        assert order_of(client, ROWS) == [1]


def test_a_group_that_the_catalogue_took_back_is_listed_and_can_be_forgotten(serve):
    with serve(RATIO) as (_, client):
        client.post("/catalogue", json={"items": [{"item": 9, "size": "smal"}]})
        assert client.post("/forget", json={"small": True}).json()["forgotten"] == 0
        assert "correct or remove" in client.post("/forget", json={"group": "smal"}).text
        client.post("/catalogue", json={"items": [{"item": 9, "size": "small"}]})
        assert "/strays" in checks_after(client, 30)["checks"][0]["note"]
        assert client.post("/forget", json={"small": True}).json()["forgotten"] == 1
        assert checks_after(client, 0)["satisfied"]


def test_a_group_that_the_table_lacks_is_pointed_to_and_withholds_no_pass(serve):
    with serve(RATIO) as (_, client):
        order_of(client, [*ROWS, {"item": 9, "score": -99, "size": "smal"}])
        (check,) = checks_after(client, 30)["checks"]
        assert check["verdict"] == "fail" and "/strays" in check["note"]
        stray = {"attribute": "size", "group": None, "resembles": "small"}
        assert client.get("/strays").json() == {"strays": [stray]}
        order_of(client, [*ROWS, {"item": 9, "score": 99, "size": "smal"}])
        assert checks_after(client, 30)["satisfied"]


def test_a_rounded_figure_does_not_seem_to_meet_a_bound_that_it_fails(serve):
    items = pl.DataFrame({"item": range(100), "stock": [29] + [30] * 99})
    with serve(Target(k=100, capacity="stock"), items) as (_, client):
        rows = [{"item": item, "score": item} for item in range(100)]
        check = checks_after(client, 30, rows)["checks"][-1]  # 2,999 of 3,000 slots
        assert (check["verdict"], check["value"]) == ("fail", 0.999)
        assert "left short" in check["note"]


def test_a_large_group_whose_updated_item_has_left_is_not_listed(serve):
    with serve(RATIO, ITEMS.drop("size")) as (_, client):
        client.post("/catalogue", json={"items": [{"item": 9, "size": "small"}]})
        client.post("/catalogue", json={"remove": [9]})
        checks_after(client, 15, ITEMS.select("item", "size", score="item").to_dicts())
        assert client.get("/strays").json() == {"strays": []}
