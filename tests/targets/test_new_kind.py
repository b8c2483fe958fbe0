"""The recipe for a new kind of target in docs/architecture.md works as it is written."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from targets.shop import CANDIDATES, ITEMS, records, top_k

import evenrank

SOURCE = Path(evenrank.__file__).parent
PAGE = Path(__file__).parents[2] / "docs/architecture.md"
BLOCKS = dict(re.findall(r"^```text\n# (\S+\.py)\n(.*?)^```", PAGE.read_text(), re.M | re.S))
MOST = 0.16
TARGET = ["--target", "target.toml", "--items", "items.csv"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a command of a copy of the source that has the new kind."""
    folder = tmp_path_factory.mktemp("new-kind")
    copy = folder / "evenrank"
    shutil.copytree(SOURCE, copy, ignore=shutil.ignore_patterns("kernels", "__pycache__"))
    (copy / "kernels").symlink_to(SOURCE / "kernels")  # So that they are compiled only once.
    for name, code in BLOCKS.items():
        text = (copy / name).read_text() if (copy / name).exists() else ""
        if name == "keywords.py":
            text = text.replace("\n\nclass RerankKeywords", f"{code}\n\nclass RerankKeywords")
        else:
            text += code
        (copy / name).write_text(text)
    CANDIDATES.write_csv(folder / "candidates.csv")
    ITEMS.write_csv(folder / "items.csv")
    liked = CANDIDATES.filter(pl.col("score") > 1).select(user="query", item="item")
    liked.write_csv(folder / "liked.csv")
    text = f"k = 3\nmax_provider_share = {MOST}\n[columns]\nprovider = 'seller'"
    (folder / "target.toml").write_text(text)

    def command(*arguments):
        words = [sys.executable, "-m", "evenrank", *arguments]
        environment = os.environ | {"PYTHONPATH": str(folder)}
        return subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)

    command.folder = folder
    return command


def largest_share(shown):
    sellers = [row["seller"] for row in records(shown)]
    return max(map(sellers.count, set(sellers))) / len(sellers)


def value_in(entries):
    (value,) = [entry["value"] for entry in entries if entry["metric"] == "top_provider_share"]
    return value


def test_it_takes_four_files():
    assert len(BLOCKS) == 4


def test_the_audit_judges_it_and_the_reranker_meets_it(run):
    flags = ["-k", "3", "--provider", "seller", "--max-provider-share", str(MOST), *TARGET[2:]]
    before = run("audit", "candidates.csv", *flags, "--check", "--json")
    assert before.returncode == 3, before.stderr
    expected = largest_share(top_k(CANDIDATES))
    assert value_in(json.loads(before.stdout)["findings"]) == pytest.approx(expected)

    fixed = run("rerank", "candidates.csv", *TARGET, "-o", "fixed.csv", "--save", "offsets")
    assert fixed.returncode == 0 and "16% of the slots" in fixed.stdout, fixed.stderr
    reached = largest_share(pl.read_csv(run.folder / "fixed.csv"))
    assert MOST - 0.01 < reached <= MOST
    flags = ["--target", "offsets", *TARGET[2:], "--exact", "--strict", "--json"]
    after = run("audit", "fixed.csv", *flags)
    assert after.returncode == 0, after.stderr
    assert value_in(json.loads(after.stdout)["findings"]) == pytest.approx(reached)


def test_the_recommender_meets_it(run):
    trained = run("train", "recommender", "liked.csv", *TARGET, "-o", "model")
    assert trained.returncode == 0, trained.stderr
    assert run("recommend", "model", "-o", "lists.csv").returncode == 0
    assert MOST - 0.01 < largest_share(pl.read_csv(run.folder / "lists.csv")) <= MOST


@pytest.mark.parametrize(
    "job",
    [
        ["rerank", "candidates.csv", "--live", "-o", "live.csv"],
        ["monitor", "candidates.csv", "--period", "region"],
    ],
    ids=lambda job: job[0],
)
def test_a_job_that_has_no_method_for_it_refuses_it(run, job):
    refused = run(*job, *TARGET)
    assert refused.returncode == 2 and "cannot hold --max-provider-share" in refused.stderr
