"""A list that a capacity leaves short may be a person's, so nothing that is passed on names it."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from evenrank import Reranker
from evenrank.errors import TargetMissedWarning


def offers() -> pl.DataFrame:
    rng = np.random.default_rng(0)
    rows = [
        (f"private{user}", f"job{item}", rng.random())
        for user in range(30)
        for item in rng.choice(12, 6, replace=False)
    ]
    return pl.DataFrame(rows, schema=["user", "item", "score"], orient="row")


@pytest.mark.parametrize(
    "job", [["rerank", "-o", "fixed.csv", "--save", "model"], ["evaluate", "recommender"]]
)
def test_reports_and_findings_name_no_list(job, tmp_path):
    offers().write_csv(tmp_path / "offers.csv")
    flags = ["offers.csv", "-k", "3", "--capacity", "1", "--report", "report.html", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "evenrank", *job, *flags],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    report = (tmp_path / "report.html").read_text()
    assert "lists have no capacity left" in report and '"no capacity"' in done.stdout
    assert "private" not in report + done.stdout + done.stderr
    assert not any(b"private" in model.read_bytes() for model in tmp_path.glob("model"))


def test_the_caller_still_learns_which_lists_are_short():
    reranker = Reranker(k=3, capacity=1)
    with pytest.warns(TargetMissedWarning, match=r"\d+ lists have no capacity left"):
        users = reranker.fit_transform(offers())["user"].to_list()
    short = {user for user in offers()["user"] if users.count(user) < 3}
    assert {entry["name"] for entry in reranker.unserved_} == short
