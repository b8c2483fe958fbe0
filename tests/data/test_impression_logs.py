"""Columns that tell which impressions were liked, and an index that may only number rows."""

from datetime import date

import pandas as pd
import polars as pl
import pytest

from evenrank.data.interaction_table import read_interactions
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LOG = pl.DataFrame({"user": [0, 0, 1, 1], "item": [5, 6, 5, 6]})
DAY = date(2023, 5, 1)


@pytest.mark.parametrize(
    "columns",
    [
        {"n_clicks": [1, 0, 0, 1]},
        {"clickCount": [3, 0, 0, 1]},
        {"clicked_at": [DAY, None, None, DAY]},
        {"click_time": ["2023-05-01 10:00", "", None, "2023-05-02 11:00"]},
        {"click_ts": [1.7e9, None, float("nan"), 1.7e9]},
        {"y": [1, 0, 0, 1]},
        {"purchased": [1, 0, 0, 1], "clicked_at": [DAY, DAY, None, DAY]},
    ],
)
def test_rows_without_a_click_are_not_liked(columns):
    ratings = read_interactions(LOG.hstack(pl.DataFrame(columns))).ratings
    assert (ratings > 0).tolist() == [True, False, False, True]


@pytest.mark.parametrize("columns", [{"clicked_at": [DAY] * 4}, {"y": [0, 1, 2, 3]}])
def test_every_row_is_liked_in_other_logs(columns):
    assert read_interactions(LOG.hstack(pl.DataFrame(columns))).ratings is None


def test_an_index_that_is_named_for_row_numbers_is_not_taken_for_ids():
    groups = pd.Series(["a", "b"])
    with pytest.raises(InputError, match="row numbers"):
        read_interactions(LOG, user_groups=groups.rename_axis("index"))
    assert read_interactions(LOG, user_groups=groups.rename_axis("member")).user_groups
