"""E@k does not pass on the few items that have a category."""

import polars as pl
import pytest

from evenrank import Reranker, Target, audit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(
    ("known", "only", "passes"), [(2, None, False), (4, None, True), (2, ["a", "b"], True)]
)
def test_equity_is_withheld_if_most_slots_have_no_category(known, only, passes):
    users = pl.DataFrame({"user": range(300), "age": ["young", "old"] * 150})
    kinds = ["a", "b"] * (known // 2) + [None] * (14 - known)
    items = pl.DataFrame({"item": range(14), "kind": kinds, "score": range(14, 0, -1)})
    table, columns = users.join(items, how="cross"), {"user_group": "age", "category": "kind"}
    target = Target(k=12, equity=0.25, only_categories=only, columns=columns)
    live = Reranker(target=target).live()
    live.transform(table)
    assert Reranker(target=target).fit(table).satisfied_ == live.satisfied_ == passes
    assert (audit(table, target=target).verdict == "pass") == passes
