"""Who can read the files that evenrank writes."""

import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from product.samples import applicants, applications, jobs, model, offers

from evenrank import FairRanker, Reranker, Target
from evenrank.data.files import atomic_path
from evenrank.server.stores.in_file import FileStore
from evenrank.server.stores.protocol import TotalsDelta

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
RERANK = "--group", "gender", "-k", 5, "--min-impact", 0.8


@pytest.fixture(autouse=True)
def usual_umask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(*paths):
    return {stat.S_IMODE(Path(path).stat().st_mode) for path in paths}


def test_a_model_is_private_if_it_holds_ids_or_text():
    floor = Reranker(5, provider_floor=0.5).fit(offers(), provider="firm", items=jobs())
    floor.save("floor")
    Reranker(5, max_per_provider=3).fit(offers(), provider="firm", items=jobs()).save("cap")
    model("recommender").save("recommender")
    model("reranker").live().save("live")
    towns = applicants()["years", "label"].with_columns(town=pl.lit("Ely"))
    FairRanker(constraint=None).fit(towns, "label").save("with text")
    assert modes("floor", "cap", "recommender", "live", "with text") == {0o600}
    model("ranker").save("ranker")
    model("reranker").save("offsets")
    Target(k=5, min_impact=0.8).save("target.toml")
    assert modes("ranker", "offsets", "target.toml") == {0o644}


def test_rows_are_private_and_findings_are_not(cli):
    applicants().write_csv("in.csv")
    applications().write_csv("log.csv")
    model("ranker").save("ranker")
    cli("rerank", "in.csv", *RERANK, "-o", "lists.csv.gz", "--report", "report.html")
    cli("rerank", "in.csv", *RERANK, "--live", "-o", "live.tsv")
    cli("score", "ranker", "in.csv", "-o", "scored.parquet")
    cli("train", "recommender", "log.csv", "--checkpoint", "blocks", "-o", "slim")
    cli("recommend", "slim", "-o", "jobs.csv")
    cli("audit", "in.csv", "--group", "gender", "-o", "findings.csv")
    assert modes("lists.csv.gz", "live.tsv", "scored.parquet", "slim", "jobs.csv") == {0o600}
    assert modes(*Path("blocks").iterdir()) == {0o600}
    assert modes("report.html", "findings.csv") == {0o644}


@pytest.mark.parametrize("private", [True, False])
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_a_replaced_file_keeps_its_mode(mode, private):
    Path("file").touch()
    Path("file").chmod(mode)
    with atomic_path("file", private=private) as scratch:
        assert modes(scratch) == {mode}
    assert modes("file") == {mode}


def test_a_file_is_private_before_its_first_byte():
    with atomic_path("file") as scratch:
        assert (modes(scratch), scratch.stat().st_size) == ({0o600}, 0)


def test_a_servers_state_and_its_journals_are_private():
    with closing(FileStore("state", "target", TotalsDelta(0, {}))):
        assert modes("state", "state-journal") == {0o600}
    with closing(sqlite3.connect("state")) as state:
        state.execute("PRAGMA journal_mode = WAL")
        state.execute("DELETE FROM answers")
        assert modes("state-wal", "state-shm") == {0o600}
