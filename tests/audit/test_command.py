"""`evenrank audit`: its output, its exit status, and the inputs that break such tools."""

import hashlib
import json
import subprocess
import sys

import polars as pl
import pytest
from audit.tables import applicants

from evenrank import audit

FIELDS = {"metric", "group", "versus", "category", "value", "low", "high", "n", "verdict"}


@pytest.fixture
def saved(tmp_path):
    def save(table, name="table.csv"):
        table.write_csv(tmp_path / name)
        return tmp_path / name

    return save


def test_json_is_what_python_gives(cli, saved):
    table = applicants()
    path = saved(table)
    printed = json.loads(cli("audit", path, "--group", "gender", "--json").out)
    expected = audit(table, group="gender").to_dict()
    assert printed["findings"] == expected["findings"]
    assert all(set(finding) >= FIELDS for finding in printed["findings"])
    assert printed["data"]["sha256"] == expected["data"]["sha256"]
    assert printed["data"]["files"][0]["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
    changed = table.with_columns(pl.col("score").round(3))
    assert audit(changed, group="gender").data["sha256"] != expected["data"]["sha256"]


def test_the_summary_leads_with_the_verdict_and_is_short(cli, saved):
    run = cli("audit", saved(applicants().drop("label")), "--item-group", "Gender")
    lines = run.out.splitlines()
    assert lines[0].startswith("FAIL:") and "“female” reaches the top 10 at 0." in lines[0]
    assert len(lines) < 24 and "A label column would add" in run.out
    assert (run.status, run.err) == (0, "")


@pytest.mark.parametrize(
    ("shape", "check", "strict"),
    [({}, 3, 3), ({"penalty": 0, "queries": 12}, 4, 3), ({"penalty": 0, "queries": 400}, 0, 0)],
)
def test_the_gate_exits_0_only_on_a_pass_and_still_writes(
    cli, saved, tmp_path, shape, check, strict
):
    arguments = ["audit", saved(applicants(**shape).drop("label")), "--group", "gender"]
    outputs = ["--report", tmp_path / "report.html", "-o", tmp_path / "findings.csv"]
    assert cli(*arguments, "--check", *outputs).status == check
    assert "Fairness audit" in (tmp_path / "report.html").read_text()
    assert "impact_ratio" in pl.read_csv(tmp_path / "findings.csv")["metric"]
    assert cli(*arguments, "--strict").status == strict


def test_ids_and_group_spellings(cli, tmp_path):
    rows = ["007,1,NA", "007,2,f", "7,1,F", "7,2,F ", f"{2**53},1,NA", f"{2**53 + 1},1,"]
    (tmp_path / "t.csv").write_text("\n".join(["query,score,country", *rows]))
    run = cli("audit", tmp_path / "t.csv", "--group", "country", "-k", 1, "--json")
    data = json.loads(run.out)["data"]
    (attribute,) = data["attributes"]
    assert {group["name"]: group["n"] for group in attribute["groups"]} == {"F": 3, "NA": 2}
    assert (data["queries"], attribute["unknown"]) == (4, 1)
    assert "count as one" in run.err


def test_names_stay_text_in_the_terminal_and_a_spreadsheet(cli, saved, tmp_path):
    names = ["[red]x[/red]", "=1+1", "a\x1b[2Jb"]
    table = applicants(queries=20, shares=(0.3, 0.3, 0.4), names=names)
    run = cli("audit", saved(table), "--group", "gender", "-o", tmp_path / "out.csv")
    assert "[red]x[/red]" in run.out and "a\\x1b[2Jb" in run.out and "\x1b" not in run.out
    assert ",'=1+1," in (tmp_path / "out.csv").read_text()


def spoiled(column, value):
    return (
        pl.when(pl.col("item") == 4)
        .then(pl.lit(value))
        .otherwise(pl.col(column).cast(str))
        .alias(column)
    )


@pytest.mark.parametrize(
    ("edit", "flags", "message"),
    [
        (spoiled("score", "NaN"), [], "column 'score' has 'NaN' in row 5"),
        (spoiled("label", "inf"), [], "column 'label' has 'inf' in row 5"),
        (spoiled("query", None), [], "no id in row 5"),
        (spoiled("person", None), ["--person", "person"], "no id in row 5"),
        (pl.lit("all").alias("gender"), [], "only the group 'all'"),
        (pl.col("item").alias("gender"), [], "found 600 groups"),
        (pl.col("item").mod(7).alias("person"), ["--person", "person"], "more than one group"),
        (None, ["--user-group", "gender"], "user '0' has more than one group"),
        (None, ["--group", "race"], "no column 'race'"),
        (None, ["--gain", "cubic"], "'linear', 'exponential'"),
        (None, ["-k", "0"], "k must be"),
        (None, ["--min-impact", "80"], "from 0 to 1"),
        (None, ["--category", "gender"], "--user-group"),
        (None, ["--report", "missing/report.html"], "folder does not exist"),
    ],
)
def test_bad_input_is_named(cli, saved, edit, flags, message):
    table = applicants(queries=20)
    path = saved(table if edit is None else table.with_columns(edit))
    run = cli("audit", path, "--group", "gender", *flags)
    assert (run.status, run.out) == (2, "") and message in run.err


def test_an_audit_loads_neither_scikit_learn_nor_matplotlib(saved, tmp_path):
    script = (
        "import sys; from evenrank import audit;"
        "audit(sys.argv[1], group='gender').save_report(sys.argv[2]);"
        "print(sorted({'sklearn', 'matplotlib'} & set(sys.modules)))"
    )
    arguments = [saved(applicants(queries=20)), tmp_path / "report.html"]
    assert subprocess.check_output([sys.executable, "-c", script, *arguments], text=True) == "[]\n"
