"""Seeded logs of lists of 10 candidates, and the benchmark's simulations."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl

from evenrank import monitor

LENGTH, K = 10, 3
simulation = SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "monitoring.py"))
)


def make_log(penalties, lists=60, seed=0, shares=(0.4, 0.6), tastes=0.0):
    """A week for each penalty, which lowers the scores of "f". Query ids recur in every week."""
    rng = np.random.default_rng(seed)
    row = np.arange(len(penalties) * lists * LENGTH)
    week, query = row // (lists * LENGTH), row // LENGTH % lists
    sex = rng.choice(list("fmx")[: len(shares)], len(row), p=shares)
    penalty = np.array(penalties)[week] + tastes * rng.normal(size=lists)[query]
    columns = {"week": week + 1, "query": query, "item": row % LENGTH, "sex": sex}
    return pl.DataFrame(columns | {"score": rng.normal(size=len(row)) - penalty * (sex == "f")})


def with_everything(log, seed=0):
    """With labels, user groups and categories, all drawn by lot."""
    rng = np.random.default_rng(seed)
    return log.with_columns(
        label=rng.integers(0, 3, log.height),
        genre=pl.Series(rng.choice(["drama", "war", "drama|war", "farce"], log.height)),
        age=pl.when(pl.col("query") % 2 == 0).then(pl.lit("old")).otherwise(pl.lit("young")),
    )


def top_only(log):
    return log.filter(pl.col("score").rank(descending=True).over("week", "query") <= K)


def watch(log, **arguments):
    return monitor(log, **{"period": "week", "group": "sex", "k": K} | arguments)


def evidence(result):
    return [period.evidence for period in result.periods]
