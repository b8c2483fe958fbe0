import json
import logging

import numpy as np
import polars as pl
import pytest
from ranker.samples import biased
from server.clients import client_of

from evenrank import FairRanker, Reranker
from evenrank.errors import DataWarning
from evenrank.server.schemas import MAX_CANDIDATES, MAX_ITEM_IDS, MAX_K

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def recommending(recommender):
    return client_of(recommender)


@pytest.fixture(scope="module")
def reranking(reranker):
    return client_of(reranker)


def test_a_known_user_gets_the_library_s_list(recommending, recommender):
    answer = recommending.post("/recommend", json={"user": "007", "k": 4}).json()
    expected = recommender.recommend(["007"], k=4)
    assert answer == {
        "items": expected["item"].to_list(),
        "scores": pytest.approx(expected["score"].to_list()),
        "fallback": False,
    }


def test_an_unknown_user_gets_popular_items_or_an_error(recommending):
    assert recommending.post("/recommend", json={"user": 7}).json()["fallback"]
    assert recommending.post("/recommend", json={"user": 7, "unknown": "error"}).status_code == 422


@pytest.mark.parametrize("history", [[1, "2", 3], {"1": 5, "2": 3.5, "3": 1}])
def test_a_history_gets_the_library_s_list(recommending, recommender, history):
    request = {"history": history, "group": "red", "k": 5, "barred": [4]}
    expected = recommender.recommend(history=[1, 2, 3], group="red", k=5, barred=[4])
    assert recommending.post("/recommend", json=request).json()["items"] == list(expected["item"])


def test_a_known_user_takes_a_choice_of_items_and_a_fresh_history(recommending, recommender):
    def items(**request):
        return recommending.post("/recommend", json={"user": "007", **request}).json()["items"]

    best = items(k=5)
    assert items(k=4, barred=best[:1]) == best[1:]
    assert items(allowed=[best[3], best[1], "no such item"]) == [best[1], best[3]]
    assert items(history=best[:2]) == recommender.top_items("007", history=best[:2]).items
    assert not set(items(history=best[:2], k=MAX_K)) & set(best[:2])


def test_scores_and_order_are_the_model_s(scorer, applicants):
    client, rows = client_of(scorer), applicants.head(10)
    answer = client.post("/score", json={"candidates": rows.to_dicts()}).json()
    expected = scorer.predict(rows)
    assert answer == {"scores": expected.tolist(), "order": np.argsort(-expected).tolist()}
    missing = client.post("/score", json={"candidates": [{"skill": None, "degree": "new"}]})
    assert missing.status_code == 200
    mistyped = client.post("/score", json={"candidates": [{"skil": 1, "degree": "arts"}]})
    assert mistyped.json() == {"detail": "candidates.0.skill: Field required"}
    assert client.get("/model").json()["details"]["columns"] == ["skill", "degree"]


def test_reranking_one_list_matches_transform(reranking, reranker, applicants):
    expected = reranker.transform(applicants)
    for rows in applicants.head(100).partition_by("query"):
        order = reranking.post("/rerank", json={"candidates": rows.to_dicts()}).json()["order"]
        assert rows["item"][order].equals(expected.filter(query=rows["query"][0])["item"])


@pytest.mark.parametrize(("k", "length"), [(None, 3), (1, 1), (7, 7), (MAX_K, 10)])
def test_reranking_to_another_length(reranking, applicants, k, length):
    request = {"candidates": applicants.head(10).to_dicts(), "k": k}
    assert len(set(reranking.post("/rerank", json=request).json()["order"])) == length


@pytest.mark.parametrize(
    ("target", "roles", "columns"),
    [
        ({"min_share": {"female": 0.4}}, {"group": "gender"}, ["gender"]),
        ({"min_impact": 0.9}, {"group": "gender", "by": "family"}, ["gender", "family"]),
        ({"provider_floor": 0.9}, {"provider": "agency"}, ["agency"]),
        ({"max_per_provider": 1}, {"provider": "agency"}, ["agency"]),
        ({"capacity": 5}, {}, ["item"]),
        ({"capacity": "seats"}, {}, ["seats", "item"]),
    ],
)
def test_a_market_s_targets_match_transform(market, target, roles, columns):
    model = Reranker(k=3, **target).fit(market, **roles)
    client = client_of(model)
    assert client.get("/model").json()["details"]["columns"] == [*columns, "score"]
    for rows in market.head(50).partition_by("query"):
        order = client.post("/rerank", json={"candidates": rows.to_dicts()}).json()["order"]
        assert rows["item"][order].equals(model.transform(rows)["item"])
    unknown = dict.fromkeys(columns) | {"item": "new", "score": 1}
    assert client.post("/rerank", json={"candidates": [unknown]}).json() == {"order": [0]}
    lacking = client.post("/rerank", json={"candidates": [{"score": 1}]})
    assert lacking.status_code == 422
    assert "Field required" in lacking.json()["detail"]


def test_an_equity_reranker_on_ranks_and_columns_of_other_names(applicants):
    place = pl.col("skill").rank("ordinal").over("query")
    table = applicants.select(
        visit="query", job="item", place=place, field="degree", side=pl.col("query") % 3 == 0
    )
    columns = {"query": "visit", "item": "job", "rank": "place"}
    model = Reranker(k=3, equity=0.1).fit(table, user_group="side", category="field", **columns)
    client, expected = client_of(model), model.transform(table)
    for rows in table.head(100).partition_by("visit"):
        order = client.post("/rerank", json={"candidates": rows.to_dicts()}).json()["order"]
        assert rows["job"][order].equals(expected.filter(visit=rows["visit"][0])["job"])


def test_a_ranker_is_described_as_met_with_its_limits(scorer):
    assert client_of(scorer).get("/model").json()["details"]["verdict"] is None  # no constraint
    model = type(scorer)(tolerance=0.05).fit(**biased(0))
    details = client_of(model).get("/model").json()["details"]
    assert details["verdict"] == "met" and details["gap_bounds"] == model.gap_bounds_


def test_an_undefined_gap_is_null_in_the_information(scorer, monkeypatch):
    monkeypatch.setattr(scorer, "gaps_", {"in_group": float("nan")})
    assert client_of(scorer).get("/model").json()["details"]["gaps"] == {"in_group": None}


def test_reranking_needs_no_ids(reranking):
    rows = [{"score": 0.1, "gender": "male"}, {"score": 0, "gender": "female"}] * 3
    order = reranking.post("/rerank", json={"candidates": rows}).json()["order"]
    assert sorted(order) == [1, 3, 5]


def test_information_and_schema_hold_nothing_about_a_user(recommending):
    info = recommending.get("/model")
    assert info.json()["kind"] == "recommender"
    assert info.json()["limits"]["k"] == MAX_K
    schema = recommending.get("/openapi.json")
    assert set(schema.json()["paths"]) == {"/recommend", "/health", "/model", "/checks", "/metrics"}
    assert "007" not in info.text + schema.text
    assert {recommending.get(page).status_code for page in ("/docs", "/redoc")} == {404}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({}, "either a user or a history"),
        ({"user": "007", "k": MAX_K + 1}, f"k: Input should be less than or equal to {MAX_K}"),
        ({"history": [1] * (MAX_ITEM_IDS + 1)}, f"at most {MAX_ITEM_IDS} items"),
        ({"user": "007", "group": "red"}, "a group goes with a history"),
        ({"history": [1], "group": "secret's"}, "/model lists the large ones"),
        ({"history": ["secret"], "unknown": "error"}, "does not know the item"),
        ({"history": {"secret": -1e30}}, "greater than or equal to -1000000000"),
        ({"history": {"secret": float("nan")}}, "history"),
        ({"user": ["secret"]}, "user"),
        ({"user": "\ud800secret"}, "user"),
        ({"secret": 1}, "does not take"),
    ],
)
def test_refusals_name_the_cause_and_repeat_no_value(recommending, body, message):
    answer = recommending.post("/recommend", content=json.dumps(body), headers=JSON)
    assert answer.status_code == 422
    assert message in answer.json()["detail"]
    assert "secret" not in answer.text


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "at least 1"),
        ([{"score": 1, "gender": "male"}] * (MAX_CANDIDATES + 1), f"at most {MAX_CANDIDATES}"),
        ([{"score": "secret", "gender": "male"}], "column 'score' has (withheld) in row 1"),
        ([{"score": ["secret"], "gender": "male"}], "candidates.0.score"),
        ([{"score": 1, "gender": "male", "query": name} for name in "ab"], "one list"),
        ([{"score": 1, "gender": "male", "query": name} for name in [None, *"ab"]], "no id"),
    ],
)
def test_bad_candidates(reranking, rows, message):
    answer = reranking.post("/rerank", json={"candidates": rows})
    assert answer.status_code == 422
    assert message in answer.json()["detail"]
    assert "secret" not in answer.text


@pytest.mark.parametrize("content", [b"{secret", b"\xff\xfe\xff", b"[" * 100_000, b"9" * 5000, b""])
def test_unreadable_bodies(recommending, content):
    answer = recommending.post("/recommend", content=content, headers=JSON)
    assert answer.status_code in (400, 422)
    assert "secret" not in answer.text


def test_a_body_that_a_web_form_could_send_is_refused(recommending):
    answer = recommending.post("/recommend", content='{"user": "007"}')
    assert "Content-Type: application/json" in answer.json()["detail"]


def test_a_token_guards_everything_but_health(reranker):
    client = client_of(reranker, token="sesame")
    assert client.get("/health").json() == {"status": "ok"}
    for offered in (b"", b"Bearer", b"Bearer sesam", b"Basic sesame", b"Bearer \xe9"):
        for path in ("/model", "/checks", "/metrics", "/openapi.json", "/rerank", "/health/"):
            assert client.get(path, headers={b"Authorization": offered}).status_code == 401
    schema = client.get("/openapi.json", headers={"Authorization": "bearer sesame"}).json()
    assert schema["security"] == [{"token": []}]


def test_a_failure_is_logged_without_its_message(recommender, monkeypatch, caplog):
    # A server that an earlier test started in this process has given Uvicorn's log its own stream.
    monkeypatch.setattr(logging.getLogger("uvicorn"), "propagate", True)
    monkeypatch.setattr(logging.getLogger("uvicorn"), "handlers", [])
    client = client_of(recommender)
    monkeypatch.setattr(recommender, "top_items", lambda user, **_: {}[user])
    answer = client.post("/recommend", json={"user": "secret"})
    assert answer.status_code == 500
    assert "KeyError" in caplog.text
    assert "secret" not in caplog.text + answer.text


def test_a_history_may_hold_dislikes(recommending, recommender):
    answer = recommending.post("/recommend", json={"history": {"1": 1, "2": -1}}).json()
    assert answer["items"] == recommender.top_items(history={1: 1, 2: 0}).items


@pytest.mark.parametrize(
    ("scores", "order"),
    [
        (["-Infinity", "0.5", "-1e999"], [1]),
        (["-Infinity"], []),
        ([2**62 + step for step in (1, 4, 0, 3, 2)], [1, 3, 4]),
        ([2**70 + 1, 0.5, 2**70 + 2, "-Infinity", 2**70], [2, 0, 4]),
        (["Infinity"], None),
        (["NaN"], None),
        ([10**400], None),
    ],
)
def test_masked_and_large_scores(reranking, scores, order):
    rows = ", ".join(f'{{"gender": "female", "score": {score}}}' for score in scores)
    answer = reranking.post("/rerank", content=f'{{"candidates": [{rows}]}}', headers=JSON)
    assert (answer.status_code, answer.json().get("order")) == (
        422 if order is None else 200,
        order,
    )


def test_tied_candidates_that_come_sorted_by_group_keep_a_rankers_ratio():
    rng, rows = np.random.default_rng(0), np.arange(6000)
    grade = rng.integers(0, 3, len(rows))
    table = pl.DataFrame({"query": rows // 40, "sex": rows % 40 // 20, "grade": grade})
    table = table.with_columns(label=grade + rng.normal(size=len(rows)) > 1)
    with pytest.warns(DataWarning, match="ties decide"):
        model = FairRanker(min_impact=0.8, k=5).fit(table, "label", group="sex")
    client, chosen = client_of(model), []
    for candidates in table.partition_by("query"):
        request = {"candidates": candidates[["grade"]].to_dicts()}
        answer = client.post("/score", json=request).json()
        assert candidates["grade"][answer["order"]].is_sorted(descending=True)
        chosen += candidates["sex"][answer["order"][:5]].to_list()
    assert client.post("/score", json=request).json() == answer
    assert model.satisfied_ and min(np.bincount(chosen)) >= 0.8 * max(np.bincount(chosen))
