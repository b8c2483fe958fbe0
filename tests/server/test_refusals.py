"""A refusal holds only words that were declared public, and those still say what is wrong."""

import polars as pl
import pytest
from server.clients import client_of, live_service

from evenrank import Reranker
from evenrank.errors import InputError
from evenrank.server.app import UNDECLARED

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
ROW = {"score": 1, "item": "a", "side": "a", "field": "x", "seats": 5, "job": "b"}
MANY = [{"item": at, "field": f"secret {at}"} for at in range(2001)]


def detail(client, route, body):
    answer = client.post(route, json=body)
    assert answer.status_code == 422
    assert "secret" not in answer.text and "31337" not in answer.text
    return answer.json()["detail"]


@pytest.fixture(scope="module")
def model(market):
    table = market.select(
        "query", "item", "score", "seats", side="family", field="degree", job=pl.lit("b")
    )
    target = Reranker(k=2, equity=0.5, capacity="seats")
    return target.fit(table, user_group="side", category="field", by="job")


@pytest.mark.parametrize("quoted", ["'secret'", "secret", "“secret”", "it's secret"])
def test_an_error_that_declares_nothing_says_nothing(recommender, monkeypatch, quoted):
    def fail(*_, **__):
        raise InputError(f"there is no {quoted} among 31337")

    client = client_of(recommender)
    monkeypatch.setattr(recommender, "top_items", fail)
    assert detail(client, "/recommend", {"user": "007"}) == UNDECLARED


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"user": "secret", "unknown": "error"}, "the model does not know the user (withheld)"),
        ({"history": [31337], "unknown": "error"}, "the model does not know the item (withheld)"),
        ({"history": [], "unknown": "error"}, "the history holds no items"),
        ({}, "body: give either a user or a history, or both"),
        (
            {"history": [1], "group": 31337},
            "there is no group (withheld); /model lists the large ones",
        ),
    ],
)
def test_a_recommender_s_refusals(recommender, body, expected):
    assert detail(client_of(recommender), "/recommend", body) == expected


def test_a_feature_that_is_no_number(scorer):
    body = {"candidates": [{"skill": "secret", "degree": "arts"}]}
    assert detail(client_of(scorer), "/score", body).startswith(
        "column 'skill' has (withheld) in row 1: a finite number"
    )


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([{"query": "secret"}, {"query": 31337}], "these candidates are of several queries"),
        ([{"query": "secret"}, {}], "column 'query' has no id in row 2"),
        ([{"side": "secret"}, {"item": "b"}], "(withheld) has more than one group"),
        ([{"score": 10**400}], "column 'score' has (withheld) in row 1"),
        (MANY, "categories in column 'field'; the limit is 2,000"),
    ],
)
def test_a_fitted_reranker_s_refusals(model, rows, expected):
    body = {"candidates": [ROW | row for row in rows]}
    assert expected in detail(client_of(model), "/rerank", body)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([{"query": "secret"}, {"query": 31337}], "these candidates are of several queries"),
        ([{"query": "secret"}, {}], "column 'query' has no id in row 2"),
        ([{"side": "secret"}, {"item": "b"}], "user (withheld) has more than one group"),
        ([{"job": "secret"}, {"item": "b"}], "must be in one segment"),
        ([{"item": " "}], "every row needs an item id"),
        ([{"score": 10**400}, {"item": "b", "score": 0.5}], "a finite number is needed"),
        (MANY, "categories in column 'field'; the limit is 2,000"),
    ],
)
def test_a_live_reranker_s_refusals(model, tmp_path, rows, expected):
    with live_service(model, tmp_path) as (_, client):
        assert expected in detail(client, "/rerank", {"candidates": [ROW | row for row in rows]})
