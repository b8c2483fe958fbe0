"""`evenrank serve` as a real process, and its rules on addresses."""

import signal
import socket
import subprocess
import sys

import httpx
import pytest

from evenrank.server.access import TOKEN_VARIABLE, Access, access_for
from evenrank.server.schemas import MAX_BODY_BYTES


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)


@pytest.fixture
def process(recommender, tmp_path):
    recommender.save(tmp_path / "model")
    command = [sys.executable, "-m", "evenrank", "serve", tmp_path / "model", "--port", "0"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **output) as running:
        yield running
        running.kill()


def test_a_session_over_http(process, recommender):
    announcement = process.stdout.readline()
    assert announcement.startswith("Serving on http://127.0.0.1:")
    with httpx.Client(base_url=announcement.split()[-1], trust_env=False) as client:
        assert client.get("/health").json() == {"status": "ok"}
        answer = client.post("/recommend", json={"user": "007"})
        assert answer.json()["items"] == recommender.top_items("007").items
        answer = client.post("/recommend", json={"history": [1, 2, "secret"], "group": "red"})
        assert answer.json()["items"] == recommender.top_items(history=[1, 2], group="red").items
        assert client.post("/recommend?secret", json={"group": "secret"}).status_code == 422

        assert client.get("/model", headers={"Host": "localhost:1"}).status_code == 200
        assert client.get("/model", headers={"Host": "localhost.example"}).status_code == 400

        padding = [b" " * 2**16] * (MAX_BODY_BYTES // 2**16) + [b"{}"]
        for content in (b"".join(padding), iter(padding)):
            headers = {"Content-Type": "application/json"}
            answer = client.post("/recommend", content=content, headers=headers)
            assert answer.status_code == 413
            assert f"{MAX_BODY_BYTES:,} bytes" in answer.json()["detail"]
        assert "content-length" not in answer.request.headers
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=30)[0] == ""
    assert process.returncode == 0


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_other_addresses_need_a_token_or_the_flag(cli, monkeypatch, host):
    monkeypatch.setenv(TOKEN_VARIABLE, " ")
    # There is no such model, so nothing could be bound even if the check were gone.
    run = cli("serve", "no-model", "--host", host)
    assert run.status == 2
    assert TOKEN_VARIABLE in run.err
    assert access_for(host, no_token=True) == Access(host, None, None)
    monkeypatch.setenv(TOKEN_VARIABLE, "sesame")
    assert access_for(host, no_token=True).token == "sesame"


@pytest.mark.parametrize("host", ["localhost", "127.0.0.2", "::1", "[::1]"])
def test_loopback_without_a_token_answers_only_to_its_own_names(host):
    assert set(access_for(host, no_token=False).hosts) <= {"localhost", "127.0.0.1", "[::1]", host}


def test_a_port_in_use_is_a_plain_error(cli, reranker, tmp_path):
    reranker.save(tmp_path / "model")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run = cli("serve", tmp_path / "model", "--port", taken.getsockname()[1])
    assert run.status == 2
    assert "--port" in run.err


def test_the_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    run = cli("serve", "model")
    assert run.status == 2
    assert "'serve' extra" in run.err
