"""A recommender passes no capacity for items that the table of capacities lacks."""

import numpy as np
import polars as pl
import pytest

from evenrank import BalancedSLIM, load
from evenrank.errors import DataWarning, TargetMissedWarning

STOCK = pl.DataFrame({"item": range(1, 31), "stock": [None] * 5 + [40] * 25})


def fitted() -> BalancedSLIM:
    rng = np.random.default_rng(0)
    items = [rng.choice(STOCK["item"], 8, replace=False) for _ in range(120)]
    log = pl.DataFrame({"user": np.repeat(np.arange(120), 8), "item": np.concatenate(items)})
    return BalancedSLIM(l1=0.1, l2=1, n_jobs=1).fit(log)


@pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
def test_a_missing_row_withholds_the_pass_also_once_saved_and_live(tmp_path):
    doubt = "not in the table of items, so their capacities are unknown"
    with pytest.warns(TargetMissedWarning, match=doubt):
        model = fitted().meet(k=3, capacity="stock", items=STOCK[5:])
    assert not model.satisfied_
    model.save(tmp_path / "model")
    with pytest.warns(TargetMissedWarning, match=doubt):
        load(tmp_path / "model").recommend()
    live = load(tmp_path / "model").live(settle=20)
    with pytest.warns(TargetMissedWarning, match=doubt):
        live.recommend()
    assert not live.satisfied_


def test_an_empty_cell_is_no_limit():
    with pytest.warns(DataWarning, match="no limit"):
        assert fitted().meet(k=3, capacity="stock", items=STOCK).satisfied_
