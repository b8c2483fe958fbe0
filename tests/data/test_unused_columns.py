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
