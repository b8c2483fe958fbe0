"""SIGHUP, sent to a real process while clients keep it busy."""

import hashlib
import signal
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from server.clients import sample, serving

from evenrank import Reranker


def test_a_reload_drops_no_request_and_a_bad_file_changes_nothing(
    reranker, recommender, applicants, tmp_path, monkeypatch
):
    monkeypatch.delenv("EVENRANK_TOKEN", raising=False)
    path, done = tmp_path / "model", Event()
    request = {"candidates": applicants.head(10).to_dicts()}
    reranker.save(path)

    def lengths(client):
        seen = []
        while not done.is_set():
            seen.append(len(client.post("/rerank", json=request).json()["order"]))
        return seen

    def reloaded():
        process.send_signal(signal.SIGHUP)
        return process.stdout.readline()

    with serving(path) as (process, client), ThreadPoolExecutor(1) as pool:
        traffic = pool.submit(lengths, client)
        try:
            first = hashlib.sha256(path.read_bytes()).hexdigest()
            for spoil, why in [
                (lambda: path.write_bytes(path.read_bytes()[:-8]), "damaged"),
                (path.unlink, "No such file"),
                (lambda: recommender.save(path), "holds a recommender"),
            ]:
                spoil()
                assert why in reloaded()
                assert client.get("/model").json()["checksum"] == first
                assert sample(client, "evenrank_last_reload_ok") == 0

            Reranker(k=5, min_impact=0.9).fit(applicants, group="gender").save(path)
            second = hashlib.sha256(path.read_bytes()).hexdigest()
            assert second in reloaded()
            assert client.get("/model").json()["checksum"] == second != first
            assert len(client.post("/rerank", json=request).json()["order"]) == 5
        finally:
            done.set()
        seen = traffic.result()
        assert seen == sorted(seen) and 3 in seen and set(seen) <= {3, 5}
        assert sample(client, "evenrank_reloads_total", outcome="refused") == 3
        assert sample(client, "evenrank_last_reload_ok") == 1
        answered = sample(client, "evenrank_requests_total", route="/rerank", status="200")
        assert answered == len(seen) + 1
