"""`evenrank rerank --live`."""

import json

import polars as pl
import pytest
from live.streams import picks, start, stream

from evenrank import load

IMPACT = ["rerank", "log.csv", "--group", "team", "-k", 4, "--min-impact", 0.9]


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stream(0).write_csv("log.csv")


def test_a_replay_gives_the_lists_and_the_totals_of_the_library(cli):
    run = cli(*IMPACT, "--live", "--settle", 100, "-o", "out.csv", "--save", "state", "--json")
    live, result = start("impact"), json.loads(run.out)
    assert run.status == 0
    assert picks(pl.read_csv("out.csv")) == picks(live.transform(stream(0)))
    assert result["checks"] == live.checks_ == load("state").checks_
    courses = result["courses"]
    assert courses["hindsight"]["satisfied"]
    assert not courses["original"]["satisfied"]
    assert courses["original"]["score"] > courses["hindsight"]["score"] > courses["live"]["score"]
    assert len(courses["frozen offsets"]["met"]) == len(result["looks"])


def test_the_report_plots_every_check_and_keeps_names_as_text(cli, tmp_path):
    table = stream(1, lists=60, late=True)
    table.with_columns(pl.col("genres").str.replace("War", "<b>$x$</b>", literal=True)).write_csv(
        "log.csv"
    )
    named = ["--user-group", "gender", "--category", "genres", "--provider", "seller"]
    market = ["--equity", 0.3, "--provider-floor", 0.5, "--max-share", "a=0.6", "--capacity", 300]
    run = cli(
        *IMPACT, *named, *market, "--live", "--window", 20, "--report", "r.html", "-o", "o.csv"
    )
    page = (tmp_path / "r.html").read_text()
    assert "weighted toward the latest 20" in " ".join(run.out.split())
    assert "<b>$" not in page
    plot = page[page.index("<svg") : page.rindex("</svg>")]
    assert all(name in plot for name in ["&lt;b&gt;$", "Provider floor", "Hindsight", "Frozen"])


@pytest.mark.parametrize("cause", ["conflict", "mask"])
def test_a_miss_is_named_and_exits_with_3(cli, cause):
    flags = ["--min-share", "c=0.5", "--max-changed", "none"]
    if cause == "mask":
        masked = pl.when(team="c").then(float("-inf")).otherwise("score")
        stream(0).with_columns(score=masked).write_csv("log.csv")
        flags = ["--min-share", "b=0.2"]
    run = cli(*IMPACT, *flags, "--live", "--settle", 50, "-o", "out.csv")
    assert run.status == 3
    assert run.out.startswith("FAIL")
    assert "out of reach" in run.out


def test_a_log_that_ends_before_it_settles_says_so(cli):
    stream(0, lists=1).write_csv("log.csv")
    run = cli(*IMPACT, "--live", "-o", "out.csv")
    assert run.status == 3
    assert "ends before list 1,000" in " ".join(run.out.split())


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--settle", 5], "go with --live"),
        (["--live", "--offsets", "x"], "cannot go with --offsets"),
        (["--live", "--test", "log.csv"], "cannot go with --test: a replay measures no accuracy"),
        (["--live", "--label", "x"], "cannot go with --label: a replay"),
        (["--live", "--favorable", "x"], "cannot go with --favorable: a replay"),
        (["--live", "--confidence", 0.9], "cannot go with --confidence: a certificate"),
        (["--live", "--settle", 0], "--settle must be a whole number"),
    ],
)
def test_flags_that_do_not_fit_are_refused(cli, flags, said):
    run = cli(*IMPACT, *flags)
    assert (run.status, said in run.err) == (2, True)


def test_no_course_meets_a_floor_on_cut_lists(cli):
    stream(0, lists=60, size=4).write_csv("log.csv")
    floor = ["--provider", "seller", "--provider-floor", 0.1, "--live", "--settle", 20]
    run = cli("rerank", "log.csv", "-k", 4, *floor, "-o", "out.csv", "--json")
    courses = json.loads(run.out)["courses"]
    assert (run.status, courses["hindsight"]["satisfied"]) == (3, False)
    assert not any(course["satisfied"] for course in courses.values())


FLOOR = ["rerank", "log.csv", "--provider", "seller", "-k", 4, "--provider-floor", 0.7, "--live"]


@pytest.mark.parametrize("shares", ["catalogue", "equal"])
def test_hindsight_aims_at_the_dues_of_a_catalogue_that_grows(cli, shares):
    stream(0, late=True).write_csv("log.csv")
    run = cli(*FLOOR, "--provider-shares", shares, "--settle", 100, "-o", "out.csv", "--json")
    courses = json.loads(run.out)["courses"]
    assert courses["live"]["satisfied"]
    assert courses["hindsight"]["satisfied"]
    assert courses["hindsight"]["score"] > courses["live"]["score"]


def test_a_log_may_state_a_sell_out_and_who_left_short_is_told(cli):
    is_gone = (pl.col("seller") == "0") & (pl.int_range(pl.len()) > 900)
    stream(0).with_columns(
        places=pl.when(is_gone).then(0).otherwise(999),
        score=pl.col("score") - 9 * (pl.col("seller") == "0"),
    ).write_csv("log.csv")
    run = cli(*FLOOR, "--capacity", "places", "--settle", 280, "-o", "out.csv")
    assert "leaves out 1 provider that was short" in " ".join(run.out.split())
    assert "Hindsight" not in run.out
