"""Saved offsets do not meet a target for a group that came after the fit and gets nothing."""

import polars as pl
import pytest
from verdicts.samples import K, catalogue, even_lists, printed, quiet

from evenrank import Reranker
from evenrank.errors import TargetMissedWarning

pytestmark = quiet


@pytest.mark.parametrize("has_candidates", [False, True])
def test_a_new_seller_that_gets_nothing_is_named(run, has_candidates):
    model = Reranker(K, min_impact=0.8).fit(even_lists(), group="seller", items=catalogue())
    model.save("model")
    lists, items = even_lists(1), catalogue(new=5)
    if has_candidates:
        last = lists.unique("user").with_columns(item=30 + pl.col("user") % 5, score=0.0)
        lists = pl.concat([lists, last])
    command = "rerank lists.csv --items items.csv --offsets model -o out.csv --json"
    result = run(command, lists=lists, items=items)
    assert not printed(result)["satisfied"]
    assert "'new'" in result.err
    with pytest.warns(TargetMissedWarning, match="'new'"):
        model.transform(lists, items=items)
