"""Wrote `saved_groups`, with a build for which every spelling and non-answer was a group.

Those files also lack the live totals of rows of unknown group or provider. Never rewrite them.
"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

from evenrank import BalancedSLIM, Reranker
from evenrank.models.base import fitted_state
from evenrank.models.live.replicas.sharing import Replica

NAMES = ["Female", "Male", "Prefer not to say", "Female."]


def candidates():
    rng, rows = np.random.default_rng(5), np.arange(2400)
    codes = rng.choice(4, len(rows), p=[0.35, 0.35, 0.2, 0.1])
    scores = rng.normal(size=len(rows)) + np.array([-0.5, 0, -1, -0.5])[codes]
    columns = {"query": rows // 12, "item": rows, "sex": np.array(NAMES)[codes], "score": scores}
    return pl.DataFrame(columns)


def likes():
    rng, users = np.random.default_rng(6), np.repeat(np.arange(30), 5)
    columns = {"user": users, "item": rng.integers(12, size=150), "sex": np.array(NAMES)[users % 3]}
    return pl.DataFrame(columns).with_columns(genre=pl.col("item") % 2)


def offers(sellers):
    return pl.DataFrame({"seller": sellers, "score": [3.0, 2.0, 1.0]})


def main(folder):
    table = candidates()
    model = Reranker(k=3, min_impact=0.9).fit(table, group="sex")
    model.save(folder / "reranker.model")
    live = model.live(settle=50)
    live.transform(table)
    capped = Reranker(k=2, max_per_provider=1).live(provider="seller")
    capped.transform(offers(["a", None, "b"]))
    recorded = {"items": model.transform(table)["item"].to_list()}
    for name, each in [("live", live), ("capped", capped)]:
        each.save(folder / f"{name}.model")
        state = fitted_state(each)
        recorded[name] = {"target": state.settings.fingerprint, "totals": Replica(state).changes()}
    (folder / "recorded.json").write_text(json.dumps(recorded) + "\n")
    recommender = BalancedSLIM(l1=0.1, l2=1).fit(likes(), user_group="sex")
    genres = {item: item % 2 for item in range(12)}
    recommender.meet(k=2, equity=0.5, category=genres).save(folder / "recommender.model")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
