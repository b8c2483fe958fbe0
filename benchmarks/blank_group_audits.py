"""How audits and the monitor judge lists whose rows have blank groups, against the true groups.

Usage: python benchmarks/blank_group_audits.py [LISTS ...]
"""

import sys
import warnings
from itertools import product

import numpy as np
import polars as pl

from evenrank import Reranker, audit, monitor
from evenrank.errors import EvenrankWarning

LENGTH, K, PERIODS, DRAWS = 30, 5, 5, 3
BLANKS, GAPS = (0.02, 0.1, 0.25), (0.3, 0.8, 1.5)
TARGET = {"k": K, "group": "team", "rank": "rank", "min_impact": 0.8}
# The share of the gap that a new score closes, whether it does so for the blanks, and its noise.
SCORERS = {
    "offsets for the known": (0.95, False, 0),
    "the same, with noise": (0.95, False, 0.3),
    "blind, by a proxy": (0.95, True, 0),
    "blind, with noise": (0.95, True, 0.5),
}


def applicants(lists, blank, gap, rng):
    """Two equal groups, whose scores are `gap` standard deviations apart."""
    rows, true = np.arange(lists * LENGTH), rng.choice(2, lists * LENGTH)
    scores, is_known = rng.normal(size=len(rows)) - gap * true, rng.random(len(rows)) >= blank
    table = pl.DataFrame({"query": rows // LENGTH, "item": rows, "true": true, "score": scores})
    team = pl.when(pl.Series(is_known)).then(pl.col("true").cast(str))
    return table.with_columns(team=team, week=pl.col("query") * PERIODS // lists)


def chosen_by(system, pool, gap, rng):
    """The system's top k, and the re-ranker's own verdict on it, or None."""
    if system in SCORERS:
        closed, lifts_blanks, noise = SCORERS[system]
        is_lifted = pool["true"] * (pool["team"].is_not_null() | lifts_blanks)
        scores = pool["score"] + closed * gap * is_lifted + rng.normal(0, noise, len(pool))
        ranks = pl.col("score").rank("ordinal", descending=True).over("query")
        ranked = pool.with_columns(score=scores).with_columns(rank=ranks)
        return ranked.filter(pl.col("rank") <= K).drop("score"), None
    model = Reranker(K, min_impact=0.8)
    return model.fit_transform(pool, group="team").drop("score"), model.satisfied_


def passes(chosen, pool):
    """Whether an exact audit passes, whether an audit does, and whether a monitor is content."""
    asked = TARGET | {"pool": pool, "checks": ["impact_ratio"]}
    audits = [audit(chosen, exact=exact, resamples=200, **asked) for exact in (True, False)]
    watch = monitor(chosen, period="week", **asked)
    is_content = watch.alarm is None and not any("unknown" in line for line in watch.blind_spots)
    return [*(each.verdict == "pass" for each in audits), is_content]


def outcome(system, lists, blank, gap, seed):
    """Whether a pass would be wrong, or right, and the `passes`."""
    rng = np.random.default_rng([seed, lists, round(100 * blank), round(10 * gap)])
    pool = applicants(lists, blank, gap, rng)
    chosen, satisfied = chosen_by(system, pool, gap, rng)
    rates = np.bincount(chosen["true"]) / np.bincount(pool["true"])
    ratio = rates.min() / rates.max()
    is_wrong, is_right = ratio < 0.77, ratio >= 0.8 if satisfied is None else satisfied
    return [is_wrong, is_right, *passes(chosen, pool)]


if __name__ == "__main__":
    warnings.simplefilter("ignore", EvenrankWarning)
    print("Passes of an exact audit, an audit and the monitor")
    for lists, system in product(map(int, sys.argv[1:] or (200, 3000)), ["Reranker", *SCORERS]):
        cases = product(BLANKS, GAPS, range(DRAWS))
        draws = np.array([outcome(system, lists, *case) for case in cases], bool)
        line = f"{lists:5} lists, {system:22}"
        for column, name in enumerate(["under 0.77", "fair"]):
            counts = draws[draws[:, column], 2:].sum(axis=0)
            line += f" | {draws[:, column].sum():2} {name}: {counts}"
        print(line, flush=True)
