"""The commands on small seeded tables: their answers, JSON keys and exit statuses."""

import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from product.record import expect, keys
from product.samples import applicants, applications, jobs, model, offers, seekers

import evenrank

RECEIVERS = "--users seekers.csv --items jobs.csv --user-group gender --category band -k 5"


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Run a command line beside the tables, check its status, and return what it printed."""
    monkeypatch.chdir(tmp_path)
    for table in [applicants, applications, jobs, offers, seekers]:
        table().write_csv(f"{table.__name__}.csv")
    applications(later=True).write_csv("later.csv")

    def run(line, status=0):
        done = cli(*line.split())
        assert done.status == status, done.err
        assert done.err or status != 2
        return json.loads(done.out) if "--json" in line else done.out

    return run


def is_report(path):
    return "<html" in Path(path).read_text(encoding="utf-8")


def test_the_version():
    printed = subprocess.check_output([sys.executable, "-m", "evenrank", "--version"], text=True)
    assert printed.split() == ["evenrank", evenrank.__version__]


def test_audit(run):
    printed = run("audit applicants.csv --group gender -k 5 --json -o out.csv --report out.html")
    expect("keys of audit", keys(printed))
    result = evenrank.audit("applicants.csv", group="gender", k=5)
    assert printed["findings"] == result.to_dict()["findings"]
    assert pl.read_csv("out.csv").columns == result.to_frame().columns
    assert is_report("out.html")


def test_the_statuses_of_audit(run):
    lenient = "audit applicants.csv --item-group gender -k 5 --min-exposure 0 --tolerance 2"
    assert run(f"{lenient} --json --check", 3)["verdict"] == "fail"
    assert run(f"{lenient} --min-impact 0 --json --strict")["verdict"] == "pass"
    unsettled = f"{lenient} --min-impact 0.3"
    assert run(f"{unsettled} --json --check", 4)["verdict"] == "inconclusive"
    run(f"{unsettled} --strict", 3)


def test_rerank(run):
    fit = "rerank applicants.csv --group gender -k 5 --min-impact 0.9"
    printed = run(f"{fit} -o out.csv --save offsets --json --report out.html")
    expect("keys of rerank", keys(printed))
    assert printed["satisfied"] and is_report("out.html")
    chosen = evenrank.Reranker(5, min_impact=0.9).fit_transform(applicants(), group="gender")
    assert pl.read_csv("out.csv").equals(chosen)
    applied = pl.read_csv(run("rerank applicants.csv --offsets offsets").encode())
    assert applied.equals(model("reranker").transform(applicants()))
    run(f"rerank offers.csv {RECEIVERS} --equity 0.1 --only-category high -o out.parquet")
    assert {"user", "item", "score", "rank"} <= set(pl.read_parquet("out.parquet").columns)


def test_a_missed_target_exits_3_and_still_writes(run):
    # Women are two fifths of the candidates, and two fifths of 39 × 7 rows is no whole number.
    applicants().head(780).write_csv("odd.csv")
    printed = run("rerank odd.csv --group gender -k 7 --min-impact 1 -o out.csv --json", 3)
    assert not printed["satisfied"] and len(pl.read_csv("out.csv")) == 39 * 7
    applicants().with_columns(same=1).write_csv("flat.csv")
    run("train ranker flat.csv --group gender --features same -o model", 3)
    assert not evenrank.load("model").satisfied_


def test_train_and_recommend(run):
    settings = "--l1 0.5 --l2 10 --tol 1e-6 --equity 0.1"
    line = f"train recommender applications.csv {RECEIVERS} {settings} -o model"
    expect("keys of train recommender", keys(run(f"{line} --json --report out.html")))
    assert is_report("out.html")
    run("recommend model -o out.csv")
    written = pl.read_csv("out.csv")
    assert written.columns == ["user", "item", "rank", "score"]
    assert written.drop("score").rows() == model("recommender").recommend().drop("score").rows()
    some = pl.read_csv(run("recommend model --for u00 --for stranger -k 1").encode())
    assert some.columns == [*written.columns, "fallback"]
    assert some["user", "fallback"].rows() == [("u00", False), ("stranger", True)]
    run("recommend model --for stranger --unknown error", 2)


@pytest.mark.parametrize("kind", ["ranker", "regressor"])
def test_train_and_score(run, kind):
    line = f"train {kind} applicants.csv --group gender --tolerance 0.05 -o model"
    expect(f"keys of train {kind}", keys(run(f"{line} --json --report out.html")))
    assert is_report("out.html")
    run("score model applicants.csv -o out.csv")
    scored = pl.read_csv("out.csv")
    expect("columns of score", scored.columns)
    assert scored["score"].to_numpy() == pytest.approx(model(kind).predict(applicants()), abs=1e-5)


def test_evaluate_recommender(run):
    line = f"evaluate recommender applications.csv {RECEIVERS} --test later.csv --equity 0.2,0.1"
    expect("keys of evaluate recommender", keys(run(f"{line} --json --report out.html")))
    assert is_report("out.html")


@pytest.mark.parametrize("kind", ["ranker", "regressor"])
def test_evaluate_rankers(run, kind):
    line = f"evaluate {kind} applicants.csv --group gender --tolerance 0.05,0.1 --folds 2"
    printed = run(f"{line} --json")
    expect(f"keys of evaluate {kind}", keys(printed))
    assert (printed["kind"], printed["folds"], printed["satisfied"]) == (kind, 2, True)


@pytest.mark.parametrize(
    "line",
    [
        "no-such-command",
        "audit applicants.csv --no-such-flag",
        "audit no-such-file.csv --group gender",
        "audit applicants.csv --group no-such-column",
        "rerank applicants.csv --group gender",
        "score applicants.csv applicants.csv",
    ],
)
def test_bad_input_exits_2(run, line):
    run(line, 2)
