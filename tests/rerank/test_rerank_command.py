import json
import subprocess
import sys

import polars as pl
import pytest

from evenrank import Reranker, audit

IMPACT = ["--group", "team", "-k", 5, "--min-impact", 0.9]
EQUITY = ["--user-group", "gender", "--category", "genres", "-k", 5, "--equity", 0.05]


@pytest.fixture
def table(candidates, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    candidates.write_csv("candidates.csv")
    return "candidates.csv"


def values(findings, metric):
    return [finding["value"] for finding in findings if finding["metric"] == metric]


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    ("target", "metric"),
    [
        ({"min_impact": 0.9}, "impact_ratio"),
        ({"min_exposure": 0.9}, "exposure_ratio"),
        ({"equity": 0.05}, "equity"),
    ],
    ids=str,
)
def test_the_audit_measures_what_the_reranker_says_it_reached(candidates, target, metric, tied):
    row = pl.int_range(pl.len())
    pool = candidates.drop("label").with_columns(
        score=pl.col("score").round() if tied else "score",
        team=pl.when(row % 17 > 0).then("team"),
        gender=pl.when(pl.col("query") != "004").then("gender"),
    )
    columns = {"group": "team", "user_group": "gender", "category": "genres"}
    model = Reranker(k=5, **target)
    with pytest.warns(match="no group"):
        fixed = model.fit_transform(pool, **columns)
    found = audit(fixed, pool=pool, k=5, resamples=100, **columns).select(metric)
    assert model.satisfied_
    for outcome in model.outcomes_:
        ratios = [each.value for each in found if each.category == outcome["category"]]
        least = min(min(ratio, 1 / ratio) for ratio in ratios)
        assert least == pytest.approx(outcome["reached"], abs=1e-12)
        assert least >= outcome["required"] - 1e-12


def test_the_written_file_is_audited_against_its_pool_and_never_passes_alone(cli, table):
    run = cli("rerank", table, *IMPACT, "-o", "fixed.csv", "--json")
    assert run.status == 0
    said = json.loads(run.out)
    ratios = values(said["audit"]["findings"], "impact_ratio")
    assert min(ratios) == pytest.approx(said["outcomes"][0]["reached"])
    assert min(ratios) >= 0.9 > said["outcomes"][0]["before"]
    assert said["score_after"] < said["score_before"]
    checking = ["audit", "fixed.csv", "--group", "team", "-k", 5, "--json"]
    pooled = json.loads(cli(*checking, "--pool", table).out)["findings"]
    assert values(pooled, "impact_ratio") == pytest.approx(ratios)
    assert not any(values(json.loads(cli(*checking).out)["findings"], "impact_ratio"))


def test_lists_go_to_standard_output_as_they_came_and_the_summary_to_standard_error(cli, table):
    run = cli("rerank", table, *EQUITY)
    assert run.status == 0
    given = set(pl.read_csv(table, infer_schema=False).fill_null("").rows())
    written = pl.read_csv(run.out.encode(), infer_schema=False).fill_null("")
    assert written.row(0)[0] == "000"
    assert set(written.drop("rank").rows()) < given
    for text in ("meet the target", "Held out", "Before", "NDCG@5"):
        assert text in run.err


def test_saved_offsets_apply_to_many_lists_or_to_one(cli, table, candidates):
    both = [*IMPACT, *EQUITY]
    assert cli("rerank", table, *both, "-o", "fixed.csv", "--save", "offsets").status == 0
    run = cli("rerank", table, "--offsets", "offsets", "-o", "all.csv")
    assert run.status == 0
    assert "Applied saved offsets" in run.out
    candidates.filter(query="003").write_csv("one.csv")
    run = cli("rerank", "one.csv", "--offsets", "offsets")
    assert run.status == 0
    expected = pl.read_csv("all.csv").filter(query=3)["item"]
    assert pl.read_csv(run.out.encode())["item"].equals(expected)


def test_new_lists_that_fall_far_short_miss_the_target(cli, table, candidates):
    cli("rerank", table, *IMPACT, "--save", "offsets")
    candidates.with_columns(pl.col("score") - 9 * (pl.col("team") == "c")).write_csv(table)
    run = cli("rerank", table, "--offsets", "offsets", "-o", "new.csv")
    assert run.status == 3
    assert "warning: the offsets leave these lists short of the target: impact ratio" in run.err


def test_unusable_labels_stop_the_command_only_if_they_were_asked_for(cli, table, candidates):
    candidates.with_columns(label=None).write_csv(table)
    run = cli("rerank", table, *IMPACT)
    assert run.status == 0
    assert "the audit does without labels: column 'label'" in run.err
    assert cli("rerank", table, *IMPACT, "--label", "label").status == 2


NOISY_SOLVER = """
import ctypes, scipy.optimize
from evenrank.cli.main import main

def noisy(*arguments, solve=scipy.optimize.milp, **settings):
    ctypes.CDLL(None).printf(b"debugging line")
    open("solved", "w").close()
    return solve(*arguments, **settings)

scipy.optimize.milp = noisy
main()
"""


def test_what_the_solver_prints_stays_out_of_the_results(table, tmp_path):
    pl.read_csv(table).head(300).write_csv(small := tmp_path / "small.csv")
    arguments = ["rerank", small, *map(str, IMPACT), "-o", "fixed.csv", "--json"]
    printed = subprocess.check_output([sys.executable, "-c", NOISY_SOLVER, *arguments])
    assert (tmp_path / "solved").exists()
    assert json.loads(printed)["satisfied"]


def test_a_missed_target_exits_3_with_its_outputs_and_names_as_text(cli, table, tmp_path):
    rows = [(0, "<b>x</b>", 9 - place) for place in range(9)] + [(1, "=1+1", 1), (2, "=1+1", 1)]
    pl.DataFrame(rows, ["query", "team", "score"], orient="row").write_csv(table)
    run = cli("rerank", table, *IMPACT, "-o", "fixed.csv", "--report", "r.html", "--save", "m")
    assert run.status == 3
    assert "impact ratio is 0.556 ('<b>x</b>' against '=1+1')" in run.err
    assert "<b>x</b>" in run.out
    assert "'=1+1" in (tmp_path / "fixed.csv").read_text()
    page = (tmp_path / "r.html").read_text()
    assert "&lt;b&gt;x" in page
    assert "<b>x" not in page
    assert (tmp_path / "m").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--group", "team"], "state a target"),
        (["--min-impact", 0.9], "--group"),
        ([*IMPACT, "--json"], "give -o"),
        ([*IMPACT, "--offsets", "m"], "its own k and target"),
        ([*IMPACT, "--save", "nowhere/m"], "folder does not exist"),
        ([*IMPACT, "--category", "genres"], "--user-group"),
        ([*EQUITY, "--only-category", "c7"], "'c0', 'c1', 'c2'"),
        (["--offsets", "candidates.csv"], "not an evenrank model file"),
    ],
)
def test_bad_usage_exits_2_and_writes_nothing(cli, table, arguments, message):
    run = cli("rerank", table, *arguments)
    assert (run.status, run.out) == (2, "")
    assert message in run.err
