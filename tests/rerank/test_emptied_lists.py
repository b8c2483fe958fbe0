"""A capacity can leave a list that has candidates with no slot at all."""

import numpy as np
import polars as pl
import pytest

from evenrank import Reranker
from evenrank.errors import TargetMissedWarning


def test_each_item_goes_to_one_list_and_the_other_lists_are_empty():
    users, places = np.divmod(np.arange(1200), 2)
    table = pl.DataFrame({"user": users, "item": places + 2 * (users // 12), "score": -places})
    with pytest.warns(TargetMissedWarning):
        fixed = Reranker(k=4, capacity=1).fit_transform(table)
    assert sorted(fixed["item"]) == list(range(100))
