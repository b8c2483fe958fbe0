"""The live /rerank takes a short cut, and refuses a request as the usual route does."""

import polars as pl
import pytest
from server.clients import client_of, hiring, live_service, order_of

from evenrank import Reranker
from evenrank.server.schemas import MAX_BODY_BYTES

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    rows = [row | {"query": at} for at, rows in enumerate(hiring(20)) for row in rows]
    model = Reranker(k=2, min_impact=0.5).fit(pl.DataFrame(rows), group="gender")
    with live_service(model, tmp_path_factory.mktemp("live")) as (_, live):
        yield live, client_of(model)


@pytest.mark.parametrize(
    ("method", "content", "headers", "status"),
    [
        ("GET", None, JSON, 405),
        ("POST", b"", JSON, 422),
        ("POST", b'{"candidates": [', JSON, 422),
        ("POST", b'{"candidates": [{"gender": "male"}]}', JSON, 422),
        ("POST", b"{}", {"Content-Type": "text/plain"}, 422),
        ("POST", [b" " * MAX_BODY_BYTES, b"{}"], JSON, 413),
    ],
    ids=["method", "empty", "cut", "no score", "text", "too large"],
)
def test_a_refusal_is_that_of_a_server_that_is_not_live(clients, method, content, headers, status):
    live, usual = (
        client.request(method, "/rerank", content=content, headers=headers) for client in clients
    )
    assert (live.status_code, live.json()) == (status, usual.json())


def test_candidates_with_as_many_keys_need_not_have_the_same(clients):
    rows = [
        {"gender": "male", "score": 1, "query": None},
        {"gender": "male", "score": 2, "rank": None},
    ]
    assert [order_of(client, rows) for client in clients] == [[1, 0]] * 2
