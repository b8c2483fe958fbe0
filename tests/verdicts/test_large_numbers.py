"""Whole numbers that floats would tie keep their order."""

from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from scipy.stats import rankdata

from evenrank import Reranker, audit
from evenrank.data.parsing.large_numbers import ordered_times
from evenrank.data.scores import read_scores

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
STEPS = np.random.default_rng(0).integers(600, size=300).tolist()
SIGNED = [sign * (2**62 + step) for step in STEPS for sign in (1, -1)] + [0, 1, 2**53, 2**53 + 1]
UNSIGNED = [2**64 - 1 - step for step in STEPS]
WIDE = [10**25 + step for step in STEPS] + SIGNED


def places(values):
    ascending = {value: at for at, value in enumerate(sorted(set(values)), 1)}
    return [ascending[value] for value in values]


@pytest.mark.parametrize(
    ("values", "column"),
    [
        (SIGNED, pl.Series(SIGNED)),
        (UNSIGNED, pl.Series(UNSIGNED, dtype=pl.UInt64)),
        (WIDE, pl.Series(WIDE, dtype=pl.Int128)),
        (WIDE, pl.Series([Decimal(number) for number in WIDE])),
        (SIGNED, pl.Series(map(str, SIGNED))),
        (WIDE, pl.Series(map(str, WIDE))),
        (SIGNED, pl.Series([f"{number:,}.0" for number in SIGNED])),
        ([*SIGNED, 0.5, -np.inf], pl.Series([*map(str, SIGNED), "0.5", "-inf"])),
    ],
)
def test_scores_keep_their_order_and_their_size(values, column):
    scores = read_scores(column)
    assert rankdata(scores, "dense").tolist() == places(values)
    assert scores == pytest.approx([float(value) for value in values], rel=1e-12)


def test_nanoseconds_keep_their_order():
    ticks = pl.Series([1_700_000_000 * 10**9 - 300 + step for step in STEPS])
    dates = ticks.cast(pl.Datetime("ns"))
    for column in (ticks, ticks.cast(pl.String), dates, dates.cast(pl.String)):
        assert rankdata(ordered_times(column), "dense").tolist() == places(STEPS)


@pytest.mark.parametrize("kind", [pl.Int64, pl.String])
@pytest.mark.parametrize("role", ["score", "rank"])
def test_adding_a_large_constant_changes_no_result(role, kind):
    rows = np.arange(300)
    small = pl.DataFrame({"query": rows // 10, "item": rows, "sex": rows % 2})
    small = small.with_columns((pl.Series(role, STEPS) // 10 + 20 * pl.col("sex")).alias(role))
    large = small.with_columns((pl.col(role) + 2**62).cast(kind))
    found = []
    for table in (small, large):
        figures = [
            finding.value for finding in audit(table, group="sex", k=3, resamples=50).findings
        ]
        reranker = Reranker(k=3, min_impact=0.9)
        fixed = reranker.fit_transform(table, group="sex")["item"].to_list()
        found.append((figures, fixed, reranker.transform(table)["item"].to_list()))
    assert found[0] == found[1]
