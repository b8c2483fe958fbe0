"""A generated shop whose plain lists break every kind of target, and ways to read its lists."""

import json

import numpy as np
import polars as pl
from rerank.markets import market
from targets.plain_count import K

N_LISTS = 600
_candidates, ITEMS = market(1, lists=N_LISTS)
# Under the capacity `stock`, one seller is sold out, and so are a few items of the others.
_is_sold_out = (pl.col("seller") == "s0") | (pl.col("item") >= 36)
ITEMS = ITEMS.with_columns(pl.col("places") + 20, stock=~_is_sold_out * N_LISTS)
USERS = _candidates.select(user="query", sex="sex", region="region").unique(maintain_order=True)


def _with_labels(candidates):
    """Merit is the score less what the score wrongly gives to size. Women's scores are noisier."""
    rng = np.random.default_rng(0)
    rows = candidates.join(ITEMS, on="item", maintain_order="left")
    handicap = rows["size"].replace_strict({"large": 0.0, "mid": 0.8, "small": 1.6}).to_numpy()
    noise = rng.normal(size=len(rows)) * np.where(rows["sex"] == "f", 6, 0.5)
    merit = rows["score"].to_numpy() + handicap + noise
    return candidates.with_columns(label=(merit > 1.5).astype(int), handicap=handicap)


CANDIDATES = _with_labels(_candidates)


def records(frame):
    """Rows as dicts, with their items' attributes."""
    return frame.join(ITEMS, on="item", maintain_order="left").to_dicts()


def top_k(frame):
    """Each list's best rows by score, with their ranks."""
    rank = pl.col("score").rank("ordinal", descending=True).over("query")
    return frame.with_columns(rank=rank).filter(pl.col("rank") <= K)


def counted(case, shown, pool=CANDIDATES):
    """The case's figure in these lists."""
    return case.count(records(shown), records(pool), ITEMS.to_dicts())


def served(client, candidates=CANDIDATES):
    """The rows that a server chooses when each list is sent to it in turn, with their ranks."""
    lists = candidates.partition_by("query", maintain_order=True)
    chosen = []
    for rows in lists:
        body = json.dumps({"candidates": records(rows)})  # The client's own refuses an infinity.
        answer = client.post("/rerank", content=body, headers={"Content-Type": "application/json"})
        assert answer.status_code == 200, answer.text
        chosen.append(rows[answer.json()["order"]].with_row_index("rank", offset=1))
    return pl.concat(chosen)
