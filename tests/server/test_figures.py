"""/checks, /metrics and /model: what they tell, and what they keep to themselves."""

import polars as pl
import pytest
from server.clients import client_of, hiring, live_service, order_of, sample

from evenrank import Reranker, load

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")


def test_a_model_that_is_not_live_gives_its_fitted_checks_and_says_so(reranker, tmp_path):
    reranker.save(tmp_path / "model")
    answer = client_of(load(tmp_path / "model")).get("/checks").json()
    assert (answer["source"], answer["requests"], answer["satisfied"]) == ("fitted", None, True)
    assert "not the requests" in answer["about"]
    assert answer["checks"] == [
        {"segment": None, "out_of_reach": False, **check} for check in reranker.checks_
    ]


def test_with_no_target_nothing_is_satisfied(recommender):
    answer = client_of(recommender).get("/checks").json()
    assert (answer["satisfied"], answer["checks"]) == (None, [])


def test_no_item_or_provider_is_named(market):
    model = Reranker(k=3, provider_floor=0.9, capacity=4, max_per_provider=2)
    model.fit(market, provider="agency")
    assert "person-" in str(model.offsets_) and "agency-" in str(model.checks_)
    client = client_of(model)
    for page in ("/model", "/checks", "/metrics", "/openapi.json"):
        assert "person-" not in client.get(page).text
        assert "agency-" not in client.get(page).text
    told = [(check["value"], check["verdict"]) for check in client.get("/checks").json()["checks"]]
    assert told == [(check["value"], check["verdict"]) for check in model.checks_]


@pytest.mark.parametrize("target", [{"min_impact": 0.9}, {"min_share": {"rare": 0.2}}])
def test_a_figure_of_very_few_is_withheld_but_its_verdict_stands(applicants, target):
    gender = pl.when(pl.col("item") == 0).then(pl.lit("rare")).otherwise("gender")
    model = Reranker(k=3, **target).fit(applicants.with_columns(gender=gender), group="gender")
    assert "rare" in str(model.checks_)
    answer = client_of(model).get("/checks")
    (check,) = answer.json()["checks"]
    assert (check["verdict"], check["value"], answer.json()["satisfied"]) == ("fail", None, False)
    assert "rare" not in answer.text


@pytest.mark.parametrize("live", [None, {}, {"window": 50}])
def test_a_group_of_one_is_not_named_where_it_is_absent(live, tmp_path):
    lists = [
        [row | {"query": at, "job": "ab"[at % 2]} for row in rows]
        for at, rows in enumerate(hiring(60))
    ]
    lists[0][0]["gender"] = "rare"
    table = pl.DataFrame([row for rows in lists for row in rows])
    model = Reranker(k=3, min_impact=0.8).fit(table, group="gender", by="job")
    if live is None:
        answer = client_of(model).get("/checks")
    else:
        with live_service(model, tmp_path, **live) as (_, client):
            for rows in lists:
                order_of(client, rows)
            answer = client.get("/checks")
    assert "rare" not in answer.text
    (note,) = [check["note"] for check in answer.json()["checks"] if check["segment"] == "b"]
    assert note == "group (withheld) has no candidates and gets nothing"


def test_a_running_note_holds_no_count(reranker, tmp_path):
    with live_service(reranker, tmp_path) as (_, client):
        for rows in hiring(60):
            order_of(client, rows[:3])
        assert client.get("/checks").json()["checks"][0]["note"].startswith("in some ")


def test_requests_are_counted_under_labels_that_no_caller_chooses(reranker):
    client = client_of(reranker, token="sesame")
    client.get("/model")
    client.headers["Authorization"] = "Bearer sesame"
    for _ in range(2):
        client.post("/rerank", json={"candidates": [{"score": 1, "gender": "secret"}]})
    client.post("/rerank", json={})
    client.request("SECRET", "/secret")
    counts = {("/model", 401): 1, ("/rerank", 200): 2, ("/rerank", 422): 1, ("other", 404): 1}
    for (route, status), count in counts.items():
        assert sample(client, "evenrank_requests_total", route=route, status=str(status)) == count
    assert sample(client, "evenrank_request_seconds_count", route="/rerank") == 3
    assert "secret" not in client.get("/metrics").text.lower()
