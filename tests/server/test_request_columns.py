"""Which of a candidate's keys a server reads, for models that go by ranks or by impressions."""

import json
import math
from contextlib import nullcontext

import polars as pl
import pytest
from server.clients import client_of, hiring, live_service

from evenrank import Reranker, Target

TABLE = pl.concat(
    pl.DataFrame(rows).with_columns(query=at // 2, day=at % 2) for at, rows in enumerate(hiring(60))
).with_columns(rank=pl.col("score").rank("ordinal", descending=True).over("query", "day"))


@pytest.mark.parametrize("is_live", [False, True])
def test_a_score_of_minus_infinity_masks_a_ranked_candidate(is_live, tmp_path):
    columns = {"group": "gender", "rank": "rank", "query": "query", "impression": "day"}
    model = Reranker(target=Target(k=3, min_impact=0.8, columns=columns)).fit(TABLE)
    scores = [-math.inf, None, -math.inf, "high"]
    rows = [
        {"gender": "male", "rank": rank, "score": score} for rank, score in enumerate(scores, 1)
    ]
    served = live_service(model, tmp_path) if is_live else nullcontext((None, client_of(model)))
    with served as (_, client):
        body = json.dumps({"candidates": rows})
        answer = client.post("/rerank", content=body, headers={"content-type": "application/json"})
    assert answer.json()["order"] == [1, 3]
