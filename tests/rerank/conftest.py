import numpy as np
import polars as pl
import pytest
from rerank.cases import skewed_lists


@pytest.fixture(scope="session")
def candidates():
    lists = skewed_lists(0, count=90, longest=20, shares=(0.6, 0.3, 0.1))
    names = np.array(lists.categories.names)
    cells = np.array(["|".join(names[members]) for members in lists.categories.membership])
    return pl.DataFrame(
        {
            "query": [f"{code:03}" for code in lists.queries],
            "item": 2**60 + lists.tie_keys,
            "score": lists.scores,
            "label": (lists.scores + np.cos(lists.tie_keys) > 0).astype(int),
            "team": np.array(lists.groups.names)[lists.groups.codes],
            "gender": np.array(lists.user_groups.names)[lists.user_groups.codes[lists.queries]],
            "genres": cells[lists.categories.codes],
        }
    )
