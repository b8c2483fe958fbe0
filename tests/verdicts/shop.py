"""A shop's ranked results, and plain counts of them, for the tests of pools and saved offsets."""

import numpy as np
import polars as pl


def searches(sizes, *, gap=0.0, seed=0):
    """Lists of these sizes, with ranks. Two in five rows are of new sellers, `gap` lower."""
    rng = np.random.default_rng(seed)
    queries = np.repeat(np.arange(len(sizes)), sizes)
    is_new = rng.random(len(queries)) < 0.4
    table = pl.DataFrame(
        {
            "query": queries,
            "item": np.arange(len(queries)),
            "seller": np.where(is_new, "new", "old"),
            "score": rng.normal(size=len(queries)) - gap * is_new,
        }
    )
    return table.with_columns(rank=pl.col("score").rank("ordinal", descending=True).over("query"))


def top(table, length):
    return table.filter(pl.col("rank") <= length)


def lowest_ratio(chosen, pool):
    rates = [
        (chosen["seller"] == name).sum() / (pool["seller"] == name).sum() for name in ("new", "old")
    ]
    return min(rates) / max(rates)
