"""A real `evenrank serve` gives the answers of the model that it serves."""

import os
import subprocess
import sys
from contextlib import contextmanager
from threading import Timer

import httpx
import pytest
from product.record import expect, keys
from product.samples import FEATURES, applicants, model

import evenrank

ONE_LIST = applicants(1).head(20)
PATIENCE = 120  # seconds, enough to compile the kernels


@contextmanager
def serving(kind, route, folder, token=""):
    """A client of a real server, whose routes for any model have been checked."""
    model(kind).save(folder / "model")
    command = [sys.executable, "-m", "evenrank", "serve", folder / "model", "--port", "0"]
    environment = os.environ | {"EVENRANK_TOKEN": token}
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=environment, **output) as server:
        watchdog = Timer(PATIENCE, server.kill)
        watchdog.start()
        try:
            address = server.stdout.readline().split()[-1]
            assert address.startswith("http://127.0.0.1:")
            with httpx.Client(
                base_url=address, headers=headers, trust_env=False, timeout=PATIENCE
            ) as client:
                check_common_routes(client, kind, route)
                yield client
        finally:
            watchdog.cancel()
            server.kill()


def check_common_routes(client, kind, route):
    assert client.get("/health").json()["status"] == "ok"
    assert {"/health", "/model", route} <= client.get("/openapi.json").json()["paths"].keys()
    about = client.get("/model").json()
    assert about.pop("version") == evenrank.__version__
    expect("keys of the limits", keys(about.pop("limits")))
    expect(f"/model of a {kind}", about, 1e-3)
    refusal = client.post(route, json={"no such field": 1})
    assert refusal.status_code == 422 and isinstance(refusal.json()["detail"], str)


def test_recommend(tmp_path):
    history = {"history": ["j00", "j02", "j05"], "group": "female", "k": 3}
    with serving("recommender", "/recommend", tmp_path) as client:
        for request in [
            {"user": "u00"},
            {"user": "stranger", "k": 1000, "unknown": "popular"},
            history | {"barred": ["j04"]},
            history | {"allowed": ["j01", "j03"]},
            {"history": {"j00": 1, "j02": 1}},
        ]:
            answer = client.post("/recommend", json=request).json()
            items, scores, fallback = model("recommender").top_items(**request)
            assert (answer["items"], answer["fallback"]) == (items, fallback)
            assert answer["scores"] == pytest.approx(scores)
        strict = {"user": "stranger", "unknown": "error"}
        assert client.post("/recommend", json=strict).status_code == 422


@pytest.mark.parametrize("kind", ["ranker", "regressor"])
def test_score(kind, tmp_path):
    scores = model(kind).predict(ONE_LIST)
    with serving(kind, "/score", tmp_path) as client:
        answer = client.post("/score", json={"candidates": ONE_LIST.to_dicts()}).json()
        assert answer["scores"] == pytest.approx(scores)
        assert answer["order"] == (-scores).argsort().tolist()
        missing = {"candidates": [dict.fromkeys(FEATURES)]}
        assert client.post("/score", json=missing).json()["order"] == [0]


def test_rerank_behind_a_token(tmp_path):
    chosen = model("reranker").transform(ONE_LIST)["item"].to_list()
    with serving("reranker", "/rerank", tmp_path, token="sesame") as client:
        for table in [ONE_LIST, ONE_LIST["score", "gender"]]:
            answer = client.post("/rerank", json={"candidates": table.to_dicts()}).json()
            assert ONE_LIST["item"].gather(answer["order"]).to_list() == chosen
        del client.headers["Authorization"]
        assert client.get("/model").status_code == 401
        assert client.get("/health").status_code == 200
