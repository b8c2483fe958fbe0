"""Columns with no role, whose names or types must not change a result."""

import numpy as np
import polars as pl
import pytest

from evenrank import audit
from evenrank.data.log_times import time_column
from evenrank.errors import InputError

_RANDOM = np.random.default_rng(3)
_ROWS = np.arange(100 * 12)
LISTS = pl.DataFrame(
    {
        "query": _ROWS // 12,
        "item": _ROWS,
        "sex": _RANDOM.choice(["f", "m"], len(_ROWS)),
        "score": _RANDOM.normal(size=len(_ROWS)),
    }
)
RETRIEVED_TWICE = LISTS.with_columns(pl.col("item").replace(1, 0))


def findings(table, **options):
    return audit(table, group="sex", **options).findings


@pytest.mark.parametrize("name", ["dwell_time", "watchTime", "candidate"])
def test_a_duration_or_a_word_that_ends_in_date_parts_no_showings(name):
    table = RETRIEVED_TWICE.with_columns(pl.Series(name, _ROWS % 2))
    assert findings(table, k=3) == findings(RETRIEVED_TWICE, k=3)
    with pytest.raises(InputError, match="'created_at'"):
        findings(table.rename({name: "created_at"}), k=3)


def test_long_ids_of_candidates_are_no_unix_times():
    log = pl.DataFrame({"user": _ROWS % 7, "item": _ROWS % 11, "candidate_no": _ROWS + 15 * 10**8})
    assert time_column(log, None, ["user", "item"], []) is None
    dated = log.rename({"candidate_no": "last_update"})
    assert time_column(dated, None, ["user", "item"], []) == "last_update"


def as_bytes(numbers):
    return pl.Series([b"\xff" + int(number).to_bytes(4) for number in numbers])


@pytest.mark.parametrize("name", ["queue_time", "trace_id"])
@pytest.mark.parametrize(
    "column",
    [
        as_bytes(_ROWS),
        pl.Series(_ROWS).cast(pl.Duration("ns")),
        pl.Series([object()] * len(_ROWS), dtype=pl.Object),
    ],
    ids=["bytes", "durations", "objects"],
)
def test_a_column_that_is_no_text_is_passed_over(name, column):
    column, one_list = column.alias(name), LISTS.drop("query")
    for table, options in [
        (RETRIEVED_TWICE, {"k": 3}),
        (one_list, {"k": 300}),
        (one_list, {"cutoff": 0}),
    ]:
        assert findings(table.with_columns(column), **options) == findings(table, **options)
    test = LISTS["query", "item"].with_columns(column).head(600)
    assert findings(LISTS, k=3, test=test) == findings(LISTS, k=3, test=test.drop(name))


def test_ids_in_bytes_still_show_that_there_are_several_lists():
    table = LISTS.with_columns(posting_id=as_bytes(LISTS["query"])).drop("query")
    with pytest.raises(InputError, match="'posting_id' could tell lists apart"):
        findings(table, k=3)


@pytest.mark.parametrize(
    "column",
    [
        pl.Series("Candidate", _RANDOM.choice(["internal", "external"], len(_ROWS))),
        pl.Series("title_id", (LISTS["sex"] == "f").to_numpy() * 2 + _ROWS % 2),
    ],
    ids=["across groups", "within groups"],
)
def test_a_kind_of_person_is_not_taken_for_the_person(column):
    table = LISTS["query", "sex"].with_columns(column, hired=_ROWS % 150 == 0)
    rates = table.group_by("sex").agg(pl.mean("hired"))["hired"]
    found = audit(table, group="sex", selected="hired").select("selection_rate")
    assert sorted(each.value for each in found) == pytest.approx(sorted(rates))
