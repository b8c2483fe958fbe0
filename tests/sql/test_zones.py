"""Every job reads the dates of its expressions by the clock of `timezone`."""

import json

import numpy as np
import pytest
from sql.tables import applications

from evenrank import FairRanker, Reranker, audit

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
# In New York, the first ten lists were still shown in March.
TIMES = np.repeat(["2026-04-01T02:00:00Z", "2026-04-01T12:00:00Z"], [120, 240])
TABLE = applications().with_columns(seen=TIMES, label=np.arange(360) % 2)
IN_APRIL = {"where": "seen >= '2026-04-01'", "timezone": "America/New_York"}
FLAGS = "--where", IN_APRIL["where"], "--timezone", IN_APRIL["timezone"]


def test_in_python():
    result = audit(TABLE, group="sex", **IN_APRIL)
    assert result.data["where"]["dropped"] == 120
    assert result.settings["timezone"] == "America/New_York"
    lists = Reranker(k=4, min_impact=0.5).fit_transform(TABLE, group="sex", **IN_APRIL)
    assert lists["query"].n_unique() == 20
    rows = TABLE.select("query", "skill", "label", "seen")
    derive = {"day": "DAY(seen)", "seen": "0"}
    ranker = FairRanker().fit(rows, "label", derive=derive, timezone="America/New_York")
    assert ranker.target_.roles.timezone == "America/New_York"


@pytest.mark.parametrize(
    "command",
    [
        ("audit",),
        ("rerank", "-k", "4", "--min-impact", "0.5", "-o", "lists.csv"),
        ("train", "ranker", "--features", "skill", "--tolerance", "1", "-o", "model"),
        ("evaluate", "ranker", "--features", "skill", "--tolerance", "1", "--folds", "2"),
    ],
    ids=lambda command: command[0],
)
def test_in_commands(command, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("table.csv")
    found = json.loads(cli(*command, "table.csv", "--group", "sex", *FLAGS, "--json").out)
    dropped = found["data"]["where"] if command == ("audit",) else found["expressions"]["left_out"]
    assert dropped["dropped"] == 120
