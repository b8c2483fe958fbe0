import hashlib
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from recommender.shop import make_shop

from evenrank.examples.balanced_neighborhoods import download
from evenrank.examples.balanced_neighborhoods.run import PAPER_CHARTS

GENRES = [*PAPER_CHARTS[0].genres, *PAPER_CHARTS[1].genres, "Comedy", "Drama"]
COMMAND = ["reproduce", "balanced-neighborhoods"]


@pytest.fixture(scope="module")
def archive():
    """Generated data in the layout of MovieLens 1M."""
    ratings, people, goods = make_shop(users=60, items=48)
    members = {
        "ratings": ratings.iter_rows(),
        "users": [(user, "F" if team == "a" else "M", 25, 1, 0) for user, team, _ in people.rows()],
        "movies": [(item, "Film", GENRES[at % 12]) for at, item in enumerate(goods["item"])],
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as packed:
        for name, rows in members.items():
            lines = "".join("::".join(map(str, row)) + "\n" for row in rows)
            packed.writestr(f"ml-1m/{name}.dat", lines)
    return content.getvalue()


@pytest.fixture(autouse=True)
def server(archive, tmp_path, monkeypatch):
    """A server on loopback stands in for GroupLens, in every test of this file."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            served.requests += 1
            self.send_response(served.status)
            self.end_headers()
            self.wfile.write(served.body)

        def log_message(self, *_):
            pass

    served = HTTPServer(("127.0.0.1", 0), Handler)
    served.requests, served.status, served.body = 0, 200, archive
    monkeypatch.setattr(
        download, "MOVIELENS_1M_URL", f"http://127.0.0.1:{served.server_port}/ml.zip"
    )
    monkeypatch.setattr(
        download, "MOVIELENS_1M_CHECKSUM", f"md5:{hashlib.md5(archive).hexdigest()}"
    )
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache" / name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=served.serve_forever, args=[0.01], daemon=True).start()
    yield served
    served.shutdown()
    served.server_close()


def test_it_downloads_once_after_showing_the_terms(cli, server, tmp_path):
    first = cli(*COMMAND, "--report", tmp_path / "page.html")
    assert first.status == 0
    assert first.err.index("do not redistribute") < first.err.index("Downloading")
    assert all(text in first.out for text in ["0.053", "0.052", "0.77 to 0.98", *GENRES[:10]])
    assert (tmp_path / "page.html").read_text().count("The paper's range") == 2

    second = cli(*COMMAND, "--json")
    assert server.requests == 1
    assert "redistribute" not in second.err
    assert "the paper used MovieLens 1M" in second.err
    result = json.loads(second.out)
    findings = result["systems"][1]["findings"]
    equities = sorted(f["value"] for f in findings if f["metric"] == "equity")
    for chart, expected in [("lowest", equities[:5]), ("highest", equities[-5:])]:
        assert [genre["slim_u"] for genre in result["charts"][chart]["our_genres"]] == expected
    assert {(f["group"], f["versus"]) for f in findings if f["metric"] == "equity"} == {("F", "M")}


@pytest.mark.parametrize(("status", "message"), [(200, "MD5 hash"), (404, "404")])
def test_a_bad_download_is_refused_and_not_kept(cli, server, tmp_path, status, message):
    server.status, server.body = status, b"something else"
    run = cli(*COMMAND)
    assert run.status == 2
    assert message in run.err
    assert "--data" in run.err
    assert not list((tmp_path / "cache" / "evenrank").iterdir())


def test_given_data_must_be_movielens_and_is_never_downloaded(cli, server, tmp_path):
    run = cli(*COMMAND, "--data", tmp_path)
    assert (run.status, server.requests) == (2, 0)
    assert "not a MovieLens" in run.err
