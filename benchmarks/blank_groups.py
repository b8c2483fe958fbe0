"""The true groups' impact ratio after re-ranking, when some rows' groups are blank at random.

Usage: python benchmarks/blank_groups.py
"""

import warnings
from itertools import product

import numpy as np
import polars as pl

from evenrank import Reranker
from evenrank.errors import EvenrankWarning

LISTS, LENGTH, K, DRAWS = 3000, 30, 5, 5


def applicants(blank, gap, seed):
    """Two equal groups, whose scores are `gap` standard deviations apart."""
    rng, count = np.random.default_rng(seed), LISTS * LENGTH
    true = rng.choice(2, count, p=[0.5, 0.5])
    scores = rng.normal(size=count) - gap * true
    table = pl.DataFrame({"query": np.arange(count) // LENGTH, "true": true, "score": scores})
    is_known = pl.Series(rng.random(count) >= blank)
    return table.with_columns(team=pl.when(is_known).then(pl.col("true").cast(str)))


def outcome(table, is_live):
    """The ratio of the true groups, that among the known, and whether it passed."""
    model = Reranker(K, min_impact=0.8)
    if is_live:
        model = model.live(settle=LISTS // 3, group="team")
        chosen = model.transform(table)
    else:
        chosen = model.fit_transform(table, group="team")
    rates = np.bincount(chosen["true"]) / np.bincount(table["true"])
    return rates.min() / rates.max(), model.checks_[0]["value"], model.satisfied_


if __name__ == "__main__":
    warnings.simplefilter("ignore", EvenrankWarning)
    for blank, gap, is_live in product((0.02, 0.1, 0.25), (0.3, 1.5), (False, True)):
        draws = [outcome(applicants(blank, gap, seed), is_live) for seed in range(DRAWS)]
        true, known, passed = np.mean(draws, axis=0)
        print(
            f"{blank:4.0%} blank, gap {gap}, {'live' if is_live else 'fit '}: true ratio "
            f"{true:.3f}, among the known {known:.3f}, {passed * DRAWS:.0f} of {DRAWS} pass"
        )
