"""Generated tables that several test files share."""

import runpy
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl

simulation = SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "audit_coverage.py"))
)


def applicants(seed=0, names=("male", "female"), **shape):
    """The last name's scores are lowered. `old` is an earlier, more biased score."""
    table = simulation.applicants(np.random.default_rng(seed), **shape)
    gender = pl.col("group").replace_strict(dict(enumerate(names)))
    return table.with_columns(gender=gender).drop("group").with_row_index("item")


def top_lists(table, k, by="score"):
    ranked = table.with_columns(rank=pl.col(by).rank("ordinal", descending=True).over("query"))
    return ranked.filter(pl.col("rank") <= k)


def counts(**groups):
    """A row for each sex, from (hired, applied)."""
    rows = [(sex, int(hired), int(applied)) for sex, (hired, applied) in groups.items()]
    return pl.DataFrame(rows, ["sex", "hired", "applied"], orient="row")


def people(table):
    """A table of `counts` with a row for each person."""
    numbered = (
        table.with_columns(applied=pl.int_ranges("applied"))
        .filter(pl.col("applied").list.len() > 0)
        .explode("applied")
    )
    return numbered.with_columns(hired=pl.col("applied") < pl.col("hired")).drop("applied")


# Some fields of a finding, as a tuple to compare.
cell_of = attrgetter("metric", "group", "versus", "category")
interval_of = attrgetter("low", "high")
estimate_of = attrgetter("value", "low", "high")
sized_estimate_of = attrgetter("value", "low", "high", "n")
outcome_of = attrgetter("value", "low", "high", "n", "verdict")
