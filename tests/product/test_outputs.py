"""Outputs that are refused before the work, and what may reach a terminal."""

import json
import os
import sys
import warnings
from pathlib import Path

import polars as pl
import pytest
from product.samples import applicants, applications, model, seekers

from evenrank.errors import InputError, note

# No input exists, so a command that had started its work would complain of that instead.
TABLE_WRITERS = ["audit in -o", "rerank in -o", "recommend in -o", "score in other -o"]
OTHER_WRITERS = [
    "audit in --report",
    "rerank in --save",
    "train recommender in -o",
    "train ranker in -o",
    "train regressor in -o model --report",
    "evaluate recommender in --report",
    "evaluate ranker in --report",
    "reproduce balanced-neighborhoods --data in --report",
]
RERANK = ["--group", "gender", "-k", 5, "--min-impact", 0.8]
HOSTILE = "x\x1b]0;title\x07\x9b2J\u202e\r\x7fy"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(run):
    assert run.status == 2 and run.err.startswith("error: cannot write "), run.err
    return run.err


@pytest.mark.parametrize("line", TABLE_WRITERS)
def test_a_format_that_is_not_written(cli, line):
    for name in ["o.xlsx", "o.JSON", "o.jsonl", "o.npz", "o.json.gz", "o.parquet.gz", "o.csv.zip"]:
        assert "tables are written as" in refusal(cli(*line.split(), name))


@pytest.mark.parametrize("line", TABLE_WRITERS + OTHER_WRITERS)
def test_a_place_that_cannot_be_written(cli, line):
    Path("loop").symlink_to("loop")
    causes = {"no/out": "does not exist", "n" * 300: "too long", ".": "a folder", "loop": "a file"}
    for name, cause in causes.items():
        assert cause in refusal(cli(*line.split(), name))
    assert list(Path().iterdir()) == [Path("loop")]


@pytest.mark.parametrize("locked", ["folder", "folder/out.csv"])
def test_what_is_read_only(cli, monkeypatch, locked):
    Path("folder").mkdir()
    Path("folder/out.csv").touch()
    # Permissions do not bind the superuser, whom the tests may run as.
    monkeypatch.setattr(os, "access", lambda path, _: Path(path) != Path(locked).resolve())
    assert "read-only" in refusal(cli("audit", "in", "-o", "folder/out.csv"))


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_link_to_an_input_or_to_another_output(cli, link):
    Path("in").write_text("kept")
    link("in", "alias")
    for line in [
        "audit in -o alias",
        "audit alias -o in",
        "audit table --users in --report alias",
        "rerank table -o in --save alias",
        "rerank table -o new --report ./new",
    ]:
        assert "also an input or another output" in refusal(cli(*line.split()))


@pytest.mark.parametrize(
    ("source", "files", "output"),
    [
        ("ml", ["ml/ratings.dat", "ml/users.dat"], "ml/users.dat"),
        ("ml", ["ml/ratings.csv"], "ml/movies.csv"),
        ("parts", ["parts/0.parquet"], "parts/0.parquet"),
        ("parts", ["parts/day=1/0.parquet"], "parts/day=1/new.parquet"),
        ("x.train", ["x.train", "x.train.query"], "x.train.query"),
        ("x.inter", ["x.inter", "x.user"], "x.user"),
    ],
)
def test_a_file_that_is_read_with_an_input(cli, source, files, output):
    for path in map(Path, files):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("kept")
    refusal(cli("train", "recommender", source, "-o", output))
    refusal(cli("audit", "table", "--items", source, "--report", output))


def test_a_model_may_lie_in_a_movielens_folder_or_among_checkpoints(cli):
    Path("ml").mkdir()
    applications().write_csv("ml/ratings.csv")
    for output in ["ml/model", "ml/model", "saved/model"]:
        run = cli("train", "recommender", "ml", "--checkpoint", "saved", "-o", output)
        assert run.status == 0, run.err


def test_a_column_that_csv_cannot_hold(cli, monkeypatch):
    applicants().with_columns(extra=pl.struct("gender")).write_parquet("in")
    model("ranker").save("model")
    monkeypatch.delattr("evenrank.models.reranker.fitted.FittedReranker.fit")
    monkeypatch.setattr("evenrank.FairRanker.predict", None)
    for arguments in (["rerank", "in", *RERANK], ["score", "model", "in", "-o", "out.tsv"]):
        run = cli(*arguments)
        assert run.status == 2 and "CSV cannot hold column 'extra'" in run.err


def is_harmless(text):
    return text.replace("\n", "").isprintable()


@pytest.fixture
def hostile():
    rows = applicants().with_columns(
        pl.col("gender", "item").cast(pl.String) + HOSTILE + "\nPASS: forged"
    )
    rows.rename({"gender": HOSTILE}).write_parquet(f"{HOSTILE}.parquet")
    return [f"{HOSTILE}.parquet", "--group", HOSTILE, "-k", 5]


def test_results_and_messages_hold_no_control_character(cli, hostile):
    applications().write_csv("applications.csv")
    seekers().with_columns(pl.col("gender") + HOSTILE).write_parquet("seekers")
    receivers = ["applications.csv", "--users", "seekers", "--user-group", "gender"]
    for status, *arguments in [
        (0, "audit", *hostile, "--report", f"{HOSTILE}.html"),
        (0, "rerank", *hostile, "--min-impact", 0.8, "-o", "out.csv"),
        (0, "train", "recommender", *receivers, "-o", HOSTILE),
        (2, "audit", *hostile, "--protected", HOSTILE, "--label", HOSTILE),
        (2, "audit", f"no{HOSTILE}"),
        (2, "audit", "in", HOSTILE),
        (2, "train", "ranker", f"--{HOSTILE}"),
        (2, f"--{HOSTILE}"),
    ]:
        run = cli(*arguments)
        assert run.status == status, run.err
        assert is_harmless(run.out + run.err) and "\\u202e" in run.out + run.err
        assert "\nPASS: forged" not in run.out


def test_json_escapes_names_and_keeps_them(cli, hostile):
    printed = cli("audit", *hostile, "--json").out
    assert is_harmless(printed)
    assert HOSTILE in {finding["attribute"] for finding in json.loads(printed)["findings"]}


@pytest.mark.parametrize("terminal", [True, False])
def test_csv_is_spelled_out_only_for_a_terminal(cli, hostile, monkeypatch, terminal):
    monkeypatch.setattr(sys.stdout.buffer, "isatty", lambda: terminal)
    printed = cli("rerank", *hostile, "--min-impact", 0.8).out
    assert is_harmless(printed) == terminal
    assert (HOSTILE in printed) != terminal


def test_python_errors_and_warnings_hold_no_control_character():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        note(HOSTILE)
    assert is_harmless(f"{caught[0].message} {InputError(HOSTILE)}")
