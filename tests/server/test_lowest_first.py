"""A server whose model takes the lowest scores first."""

import json
import math
from contextlib import contextmanager

import polars as pl
import pytest
from server.clients import client_of, hiring, live_service, order_of, service_of

from evenrank import Reranker, Target


def negated(rows):
    return [row | {"score": -row["score"]} for row in rows]


def fitted(lists, **roles):
    table = pl.concat(pl.DataFrame(rows).with_columns(query=at) for at, rows in enumerate(lists))
    table = table.with_columns(rank=pl.col("score").rank("ordinal").over("query"))
    roles = roles if "rank" in roles else {"score": "score", **roles}
    return Reranker(k=3, min_impact=0.8).fit(table, group="gender", **roles)


@contextmanager
def served(model, folder, is_live):
    if not is_live:
        yield client_of(model)
        return
    folder.mkdir(exist_ok=True)
    with live_service(model, folder, settle=10) as (_, client):
        yield client


def post(client, rows):
    """With infinities, which the client's own encoder refuses."""
    content = json.dumps({"candidates": rows})
    return client.post("/rerank", content=content, headers={"content-type": "application/json"})


@pytest.mark.parametrize("is_live", [False, True])
def test_it_answers_as_the_default_does_on_negated_scores(is_live, tmp_path):
    low, high = fitted(map(negated, hiring(60)), lower_is_better=True), fitted(hiring(60))
    with (
        served(low, tmp_path / "low", is_live) as of_low,
        served(high, tmp_path / "high", is_live) as of_high,
    ):
        for rows in hiring(20, seed=1):
            assert order_of(of_low, negated(rows)) == order_of(of_high, rows)
        assert of_low.get("/model").json()["details"]["lower_is_better"] is True
        for scores, order in [([2**60 + 1, math.inf, 2**60], [2, 0]), ([math.inf], [])]:
            rows = [{"score": score, "gender": "male"} for score in scores]
            assert post(of_low, rows).json()["order"] == order
        assert post(of_low, [{"score": -math.inf, "gender": "male"}]).status_code == 422


@pytest.mark.parametrize("is_live", [False, True])
def test_infinity_masks_a_ranked_candidate(is_live, tmp_path):
    model = fitted(map(negated, hiring(60)), rank="rank", lower_is_better=True)
    rows = [
        {"rank": rank, "score": score, "gender": "male"}
        for rank, score in [(3, 0.5), (1, math.inf), (2, 0.1)]
    ]
    with served(model, tmp_path, is_live) as client:
        assert post(client, rows).json()["order"] == [2, 0]


def test_a_target_file_alone_gives_the_direction(tmp_path):
    columns = {"group": "gender", "score": "risk"}
    Target(k=1, min_impact=0.8, lower_is_better=True, columns=columns).save(tmp_path / "t.toml")
    with service_of(None, live=True, target=tmp_path / "t.toml") as (_, client):
        assert order_of(client, [{"risk": risk, "gender": "male"} for risk in (3, 1, 2)]) == [1]
