"""Look-ups in --users and --items: a status shows no value, and no slot escapes the target."""

from itertools import product

import polars as pl
import pytest
from server.clients import order_of, sample, service_of

from evenrank import Target
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
USERS = pl.DataFrame({"user": [0, 1, 2], "income": ["low", "high", "n/a"], "region": list("NSN")})
ITEMS = pl.DataFrame(
    {"item": range(4), "seller": list("abcd"), "aisle": list("xyxy"), "stock": [50] * 4}
)
EVERYONE = 0, 1, 2, "unlisted"


@pytest.fixture
def serve(tmp_path):
    def start(target, users=USERS, items=ITEMS, **options):
        target.save(tmp_path / "target.toml")
        users.write_parquet(tmp_path / "users.parquet")
        items.write_parquet(tmp_path / "items.parquet")
        tables = {name: tmp_path / f"{name}.parquet" for name in ("users", "items")}
        return service_of(None, live=True, target=tmp_path / "target.toml", **tables, **options)

    return start


def equity(**columns):
    columns = {"user_group": "income", "category": "aisle"} | columns
    return Target(k=1, equity=0.2, unknown="n/a", columns=columns)


def outcome(client, *rows):
    """None if these candidates are answered, and else the words of the refusal."""
    candidates = [{"item": at, "score": -at} | row for at, row in enumerate(rows)]
    answer = client.post("/rerank", json={"candidates": candidates})
    assert answer.status_code in (200, 422)
    return answer.json().get("detail")


@pytest.mark.parametrize(
    "columns",
    [{}, {"by": "region"}, {"user_group": ["income", "region"]}, {"by": ["region", "income"]}],
)
def test_no_request_s_status_depends_on_who_its_user_is(serve, columns):
    cells = [{}, {"income": "low"}, {"income": "high"}, {"income": None}, {"region": "N"}]
    cells += [{"region": "S"}, {"region": 1.0}, {"region": "1.0"}]
    with serve(equity(**columns)) as (_, client):
        for first, second in product(cells, repeat=2):
            seen = {outcome(client, first | {"user": user}, second) for user in EVERYONE}
            assert len(seen) == 1, (first, second)
        assert outcome(client, {"user": 0}, {"user": "0", "income": "high"}) is None
        for other in EVERYONE[1:]:
            assert "one user" in outcome(client, {"user": 0}, {"user": other})


def test_a_column_that_one_row_sends_is_the_whole_list_s(serve):
    with serve(equity(by="region")) as (_, client):
        for income in ["low", "high"] * 30:
            assert not outcome(client, {"user": 0}, {"user": 0, "income": income, "region": "W"})
        checks = client.get("/checks").json()["checks"]
    assert {(check["segment"], check["value"]) for check in checks if check["category"] == "x"} == {
        (None, 1),
        ("W", 1),
    }


@pytest.mark.parametrize("columns", [{"by": "seller"}, {"user_group": "seller"}])
def test_what_a_list_s_rows_must_agree_on_is_not_looked_up_by_item(serve, columns):
    with serve(equity(**columns)) as (_, client):
        for guess in "ab":
            refusal = outcome(client, {"user": 0}, {"user": 0, "seller": guess})
            assert refusal == "candidates.0.seller: Field required"


@pytest.mark.parametrize(
    ("users", "message"),
    [
        (pl.concat([USERS, USERS.with_columns(region=pl.lit("W"))]), "more than one 'region'"),
        (USERS.with_columns(region=pl.struct("region")), "one name in each row"),
    ],
)
def test_a_table_that_would_refuse_only_some_users_is_refused(serve, users, message):
    with pytest.raises(InputError, match=message), serve(equity(by="region"), users):
        pass


def test_a_query_id_is_not_taken_for_the_user_s(serve):
    target = equity(query="request", user="user")
    with serve(target) as (_, client):
        assert "or 'user' to look it up" in outcome(client, {"request": 1})
        assert not outcome(client, {"request": 1, "user": 0})
    with serve(target, USERS.rename({"user": "request"})) as (_, client):
        assert not outcome(client, {"request": 1})


@pytest.mark.parametrize(
    ("target", "column"),
    [
        (Target(k=1, max_per_provider=1, columns={"provider": "seller"}), "seller"),
        (Target(k=1, capacity="stock"), "stock"),
        (Target(k=1, max_share={"x": 0.5}, columns={"group": "aisle"}), "aisle"),
        (equity(), "aisle"),
    ],
)
def test_an_item_that_the_table_lacks_has_to_bring_its_columns(serve, tmp_path, target, column):
    refusal = f"candidates.0 needs {column!r}, as the table of items lacks its item"
    retried = [{"user": 0, "item": 0, "score": 1}]
    with serve(target) as (service, client):
        assert outcome(client, {"user": 0, "item": 777}) == refusal
        assert not outcome(client, {"user": 0, "item": 777, column: None})
        assert order_of(client, retried, request_id=1) == [0]
        ITEMS.tail(3).write_parquet(tmp_path / "items.parquet")
        service.reload()
        assert outcome(client, {"user": 0, "item": 0}) == refusal
        assert not outcome(client, {"user": 0, "item": 1})
        assert order_of(client, retried, request_id=1) == [0]


def test_a_reload_that_gives_an_item_a_second_seller_refuses_that_item_alone(serve, tmp_path):
    target = Target(k=2, max_per_provider=1, columns={"provider": "seller"})
    more = pl.DataFrame({"item": [0, 1, 2], "seller": ["A", None, "c"]})
    with serve(target) as (service, client):
        pl.concat([ITEMS[:, :2], more]).write_parquet(tmp_path / "items.parquet")
        service.reload()
        assert sample(client, "evenrank_last_reload_ok") == 1
        assert "gives its item several" in outcome(client, {"item": 0})
        rows = [{"item": 0, "seller": "b", "score": 3}, {"item": 1, "score": 2}]
        assert order_of(client, [*rows, {"item": 2, "score": 1}]) == [0, 2]


def test_a_note_names_the_target_s_column(serve, tmp_path):
    for target, note in [
        (Target(k=1, capacity="stock"), "no item that was chosen has a 'stock'"),
        (Target(k=1, capacity=99, columns={"by": "region"}), "no row has a 'region'"),
    ]:
        with serve(target, state=str(tmp_path / note)) as (_, client):
            for _ in range(30):
                assert not outcome(client, {"item": 777, "stock": None, "region": None})
            assert client.get("/checks").json()["checks"][0]["note"] == note
