"""Padded and empty values in JSON, and columns that are empty throughout."""

import json

import numpy as np
import polars as pl
import pytest

from evenrank import FairRanker, audit
from evenrank.data.readers.tables import read_table
from evenrank.errors import DataWarning, InputError


def test_json_text_is_stripped_at_any_depth_as_a_cell_is(tmp_path):
    records = [
        {"item": " a ", "hit": {"id": "b ", "n": 1}, "tags": [{"name": "\tc"}, None]},
        {"item": "", "hit": None, "tags": None},
        {"item": "d e", "hit": {"id": " ", "n": 2}, "tags": [{"name": "f"}]},
    ]
    (tmp_path / "log").write_text(json.dumps(records))
    with pytest.warns(DataWarning, match="ignored spaces"):
        table = read_table(tmp_path / "log")
    assert table.rows() == [
        ("a", {"id": "b", "n": 1}, [{"name": "c"}, None]),
        (None, None, None),
        ("d e", {"id": None, "n": 2}, [{"name": "f"}]),
    ]


def test_a_column_with_no_ids_is_named_as_the_cause():
    lists = pl.DataFrame({"item": pl.Series([None, None], dtype=pl.String), "score": [1, 2]})
    items = pl.DataFrame({"item": ["a", "b"], "size": ["small", "large"]})
    with pytest.raises(InputError, match="column 'item' has no id in row 1"):
        audit(lists, items=items, group="size", k=1)


def test_a_feature_that_was_empty_in_training_may_later_hold_text():
    skill = np.random.default_rng(0).normal(size=600)
    table = pl.DataFrame({"skill": skill, "degree": pl.Series([None] * 600, dtype=pl.String)})
    with pytest.warns(DataWarning, match="'degree' has no values"):
        model = FairRanker(constraint=None).fit(table, skill > 0, query=np.arange(600) // 10)
    later = table.with_columns(degree=pl.lit("BA"))
    assert np.array_equal(model.predict(later), model.predict(table))
