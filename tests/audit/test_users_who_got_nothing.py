"""Users with no list withhold a pass that counting them would undo."""

import numpy as np
import polars as pl
import pytest

from evenrank import audit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

USERS = pl.DataFrame({"user": range(1200), "age": ["young", "old"] * 600})
LISTS = USERS.join(pl.DataFrame({"item": range(5), "rank": range(1, 6)}), how="cross")
TEST = USERS.select("user", item=np.random.default_rng(0).integers(0, 5, 1200))


def notes(result, metric: str) -> str:
    return " ".join(str(finding.note) for finding in result.select(metric))


@pytest.mark.parametrize(("lost", "verdict"), [(0, "pass"), (60, "pass"), (600, "inconclusive")])
def test_test_users_whose_group_only_a_list_would_tell(lost, verdict):
    lists = LISTS.filter((pl.col("user") >= lost) | (pl.col("age") == "young"))
    result = audit(lists, user_group="age", test=TEST, k=5)
    assert result.verdict == verdict
    assert ("no known group" in notes(result, "ndcg_ratio")) == (verdict != "pass")


@pytest.mark.parametrize(("kept", "verdict"), [("nobody", "pass"), ("young", "inconclusive")])
def test_equity_where_only_the_table_of_users_names_them(kept, verdict):
    lists = LISTS.filter((pl.col("user") >= 600) | (pl.col("age") == kept)).drop("age")
    lists = lists.with_columns(pay=pl.col("item") % 2)
    result = audit(lists, user_group="age", users=USERS, category="pay", k=5)
    assert result.verdict == verdict
    assert ("have no list" in notes(result, "equity")) == (verdict != "pass")
