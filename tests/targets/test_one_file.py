"""One file drives `rerank`, `audit --exact`, `serve --live` and `monitor`, and they agree."""

import json

import polars as pl
import pytest
from server.clients import serving
from targets.plain_count import CASES
from targets.shop import CANDIDATES, ITEMS, counted, served

TEXT = """
k = 3
provider_floor = 0.7
max_per_provider = 1
equity = 0.1
only_categories = ["a"]

[columns]
provider = "seller"
user_group = "sex"
category = "kind"
score = "score"
period = "week"
"""
HELD = [CASES[name] for name in ("floor", "cap", "equity")]
FLAGS = ["--target", "target.toml", "--items", "items.csv"]
WEEK = (pl.col("query") // 200).alias("week")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "target.toml").write_text(TEXT)
    ITEMS.write_csv("items.csv")
    CANDIDATES.with_columns(WEEK).write_csv("candidates.csv")


def worst_figures(checks):
    """By metric, with E@k of the one category that was promised, the way up that is under 1."""
    figures = {
        check["metric"]: check["value"]
        for check in checks
        if check["metric"] in {case.metric for case in HELD} and check["category"] != "b"
    }
    return figures | {"equity": min(figures["equity"], 1 / figures["equity"])}


def assert_all_judge_alike(cli, path, figures):
    """The audit and the monitor find the figures that whoever wrote the lists reported."""
    shown = pl.read_csv(path)
    assert figures == pytest.approx(
        {case.metric: counted(case, shown) for case in HELD}, abs=0.0051
    )
    judged = cli("audit", path, *FLAGS, "--pool", "candidates.csv", "--exact", "--strict", "--json")
    assert judged.status == 0, judged.out
    found = worst_figures(json.loads(judged.out)["findings"])
    assert found == pytest.approx({case.metric: counted(case, shown) for case in HELD})
    watched = cli("monitor", path, *FLAGS, "--strict", "--json")
    assert watched.status == 0, watched.out
    assert {check["metric"] for check in json.loads(watched.out)["checks"]} == set(figures)


def test_the_original_lists_fail_the_audit_and_raise_an_alarm(cli):
    assert cli("audit", "candidates.csv", *FLAGS, "--exact", "--check").status == 3
    watched = cli("monitor", "candidates.csv", *FLAGS, "--check", "--json")
    assert watched.status == 3
    assert {cause["category"] for cause in json.loads(watched.out)["causes"]} <= {None, "a"}


def test_what_rerank_writes_passes(cli):
    fixed = cli("rerank", "candidates.csv", *FLAGS, "-o", "fixed.csv", "--json")
    assert fixed.status == 0 and json.loads(fixed.out)["satisfied"]
    assert_all_judge_alike(cli, "fixed.csv", worst_figures(json.loads(fixed.out)["checks"]))


def test_what_a_live_server_answers_passes(cli):
    with serving("--live", "--settle", "200", *FLAGS) as (_, client):
        served(client).with_columns(WEEK).write_csv("served.csv")
        answer = client.get("/checks").json()
    assert answer["satisfied"]
    assert_all_judge_alike(cli, "served.csv", worst_figures(answer["checks"]))


def test_a_flag_overrides_the_file_and_a_saved_model_carries_it(cli):
    fit = ["rerank", "candidates.csv", *FLAGS, "-o", "fixed.csv", "--save", "model", "--json"]
    assert json.loads(cli(*fit, "--provider-floor", "0.5").out)["target"]["provider_floor"] == 0.5
    judge = ["audit", "fixed.csv", "--items", "items.csv", "--pool", "candidates.csv", "--exact"]
    assert cli(*judge, "--target", "model", "--strict").status == 0
    assert cli(*judge, "--target", "target.toml", "--check").status == 3


def test_an_output_cannot_replace_the_target_file(cli):
    refused = cli("rerank", "candidates.csv", *FLAGS, "-o", "fixed.csv", "--save", "target.toml")
    assert refused.status == 2 and "also an input" in refused.err
