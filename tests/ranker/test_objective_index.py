"""An objective pairs scores with its rows by position, so their pandas index must agree."""

import numpy as np
import pandas as pd
import pytest

from evenrank import FairObjective
from evenrank.errors import EvenrankWarning, InputError


def test_scores_in_another_order_are_refused():
    rng, rows = np.random.default_rng(0), np.arange(2000)
    scores = pd.Series(rng.normal(size=2000), index=rows * 2)
    y, sex = scores + rng.normal(size=2000) > 0, rng.choice(["f", "m"], 2000)
    objective = FairObjective(y, query=rows // 20, group=sex, tolerance=0.2, held_out=rows < 1000)
    for method in (objective, objective.judge):
        with pytest.raises(InputError, match="rows of y in another order"):
            method(scores.sort_values())
    assert objective.judge(scores) and objective.judge(scores.to_numpy())
    with pytest.warns(EvenrankWarning, match="paired in order"):
        assert objective.judge(scores.reset_index(drop=True))
