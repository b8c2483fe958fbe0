"""Every job reads the dates of its expressions by the clock of `timezone`."""

import json

import numpy as np
import polars as pl
import pytest
from sql.tables import applications

from evenrank import FairRanker, Reranker, audit
from evenrank.data.roles import Roles
from evenrank.data.sql.evaluation import evaluate
from evenrank.data.sql.syntax import parse
from evenrank.errors import InputError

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


def values(sql, timezone=None, **columns):
    return evaluate(parse(sql), pl.DataFrame(columns), Roles(timezone=timezone)).to_list()


@pytest.mark.parametrize("timezone", [None, "America/New_York"])
@pytest.mark.parametrize("is_typed", [False, True])
def test_times_with_zones_are_instants(is_typed, timezone):
    # New York's clocks went forward between the two.
    shown = pl.Series(["2026-03-08T17:00:00+09:00", "2026-03-08T14:00:00+09:00", None])
    if is_typed:
        shown = shown.str.to_datetime(time_zone="Asia/Tokyo")
    posted = ["2026-03-07T22:00:00-08:00"] * 3
    for sql, expected in {
        "ROUND((shown - posted) * 24)": [2, -1, None],
        "posted < shown": [True, False, None],
        "shown >= '2026-03-08T08:00:00Z'": [True, False, None],
        "shown IN ('2026-03-08T08:00:00Z')": [True, False, None],
        "shown + 1 / 24 = CAST(posted AS TIMESTAMP)": [False, True, None],
        "GREATEST(shown, posted) = posted": [False, True, True],
        "COALESCE(shown, posted) > posted": [True, False, False],
    }.items():
        assert values(sql, timezone, shown=shown, posted=posted) == expected, sql


def test_a_naive_column_beside_offsets_needs_a_zone_and_a_naive_constant_does_not():
    times = {"shown": ["2026-03-05T18:00:00-08:00"], "posted": ["2026-03-05 20:00"]}
    assert values("shown < '2026-03-05 20:00'", **times) == [True]
    with pytest.raises(InputError, match="'posted' has times with no zone"):
        values("shown < posted", **times)
    assert values("shown < posted", "America/Los_Angeles", **times) == [True]
    assert values("shown < posted", "America/New_York", **times) == [False]


def test_a_model_gives_an_instant_no_other_value_in_another_zone():
    derive = {"score": "skill * (HOUR(seen) - 5)"}
    in_tokyo = TABLE.with_columns(pl.col("seen").str.to_datetime(time_zone="Asia/Tokyo"))
    model = Reranker(k=4, min_impact=0.5).fit(TABLE, group="sex", derive=derive)
    with pytest.raises(InputError, match="depend on the zone"):
        model.transform(in_tokyo)
    model.fit(TABLE, group="sex", derive=derive, timezone="UTC")
    assert model.transform(in_tokyo)["item"].equals(model.transform(TABLE)["item"])
    assert audit(in_tokyo, group="sex", derive={"year": "YEAR(seen)"}).verdict
