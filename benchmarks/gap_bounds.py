"""How often `gap_bounds_` covers the population's gap, and how wide it is.

Run: python benchmarks/gap_bounds.py linear 30 100 1000        (queries in each draw)
     python benchmarks/gap_bounds.py trees 30 100 1000
     python benchmarks/gap_bounds.py linear 30 100 --case wide --draws 100

Each draw trains at the defaults. Its model's true gap is counted here, without evenrank's metrics,
on 50 times as many held-out queries, but at most 10,000. For the case `impact`, the figure is the
impact ratio's distance from 1.
"""

import argparse
import warnings
from functools import lru_cache

import numpy as np
import polars as pl

from evenrank import FairRanker, FairRegressor
from evenrank.errors import EvenrankWarning

EACH, K, SHOWINGS = 20, 5, 10
DRAWS_A_POPULATION = 10  # The held-out queries change, so that their own error averages out.
CASES = {
    "plain": "four features, and two groups of equal size",
    "wide": "46 more features, which are noise",
    "minority": "the group that fares worse has 15% of the rows",
    "groups": "three groups",
    "validation": "as many queries again steer the fit",
    "mixture": "a random mixture of models",
    "one-list": "the same rows, as one list",
    "regression": "the same rows, as one list with real-valued labels",
    "clicks": "each query is shown ten times, and position p is seen one time in p",
    "impact": "an impact ratio of 0.8 in the top 5",
}
PARAMETERS = {"mixture": {"mixture": True}, "impact": {"min_impact": 0.8, "k": K}}


def draw(seed, n_queries, case):
    """Group 1 has less merit on average, and `referral` goes with the group."""
    rng, size = np.random.default_rng(seed), n_queries * EACH
    shares = {"minority": [0.85, 0.15], "groups": [0.4, 0.3, 0.3]}.get(case, [0.5, 0.5])
    group = rng.choice(len(shares), size, p=shares)
    merit = rng.normal(size=size) - 0.6 * (group == 1)
    features = {
        "skill": merit + rng.normal(size=size),
        "test": np.exp(0.4 * merit + 0.6 * rng.normal(size=size)),
        "referral": 0.7 * rng.normal(size=size) - (group == 1),
        "school": rng.normal(size=size) + (group == 2),
    }
    features |= {f"x{at}": rng.normal(size=size) for at in range(46 * (case == "wide"))}
    y = merit if case == "regression" else (merit > 0.2).astype(float)
    rows = {"X": pl.DataFrame(features), "y": y, "group": group}
    return rows if case in ("one-list", "regression") else rows | {"query": np.arange(size) // EACH}


def as_clicks(rows, seed):
    """A log of the rows, ordered by a noisy `skill`."""
    rng = np.random.default_rng(seed)
    shown = np.tile(np.arange(len(rows["y"])), SHOWINGS)
    scores = rows["X"]["skill"].to_numpy()[shown] + rng.normal(size=len(shown))
    position = (-scores).reshape(-1, EACH).argsort().argsort().ravel() + 1
    log = {name: values[shown] for name, values in rows.items()}
    return log | {
        "y": log["y"] * (rng.random(len(shown)) < 1 / position),
        "impression": np.arange(len(shown)) // len(rows["y"]),
        "position": position,
        "propensity": 1 / np.arange(1, EACH + 1),
    }


@lru_cache(maxsize=1)
def population(n_queries, case, seed):
    """The held-out rows, and the better and the worse row of each pair between two groups."""
    rows = draw([1, seed], min(50 * n_queries, 10_000), case)
    y, group = (rows[name].reshape(-1, EACH) for name in ("y", "group"))
    is_pair = (y[:, :, None] > y[:, None]) & (group[:, :, None] != group[:, None])
    query, better, worse = np.nonzero(is_pair)
    return rows, query * EACH + better, query * EACH + worse


def true_figure(model, n_queries, case, seed):
    rows, better, worse = population(n_queries, case, seed // DRAWS_A_POPULATION)
    scores, group = model.predict(rows["X"], query=rows.get("query")), rows["group"]
    if case == "impact":
        is_selected = (-scores).reshape(-1, EACH).argsort().argsort().ravel() < K
        rates = np.bincount(group, is_selected) / np.bincount(group)
        return 1 - rates.min() / rates.max()
    cells = group[better] * 3 + group[worse]
    pairs = np.bincount(cells)
    wrong = np.bincount(cells, (1 - np.sign(scores[better] - scores[worse])) / 2)
    return np.ptp(wrong[pairs > 0] / pairs[pairs > 0])


def limit_and_truth(family, n_queries, case, seed):
    """One draw's limit, NaN if it has none, and its model's true figure."""
    rows = draw([2, seed], n_queries, case)
    if case == "clicks":
        rows = as_clicks(rows, seed)
    if case == "validation":
        rows["validation"] = draw([3, seed], n_queries, case)
    estimator = FairRegressor if case == "regression" else FairRanker
    model = estimator(model=family, n_jobs=1, **PARAMETERS.get(case, {})).fit(**rows)
    limit = model.impact_bound_ if case == "impact" else model.gap_bounds_["cross_group"]
    if limit is None:
        return np.nan, np.nan
    return 1 - limit if case == "impact" else limit, true_figure(model, n_queries, case, seed)


def report(family, n_queries, case, draws):
    found = np.array([limit_and_truth(family, n_queries, case, seed) for seed in range(draws)])
    limits, truths = found[~np.isnan(found[:, 0])].T
    line = f"{family}, {case}, {n_queries:,} queries: a limit in {len(limits)} of {draws} draws"
    if len(limits):
        high = np.quantile(truths, 0.95)
        line += (
            f"; covers {np.mean(truths <= limits):.1%}; true 95th percentile {high:.3f}; the limit "
            f"is {limits.mean() / high:.2f} times that on average, and at most "
            f"{limits.max() / high:.2f}"
        )
    print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=["linear", "trees"])
    parser.add_argument("queries", type=int, nargs="+")
    described = "; ".join(f"{name}: {words}" for name, words in CASES.items()).replace("%", "%%")
    parser.add_argument("--case", choices=CASES, nargs="+", default=["plain"], help=described)
    parser.add_argument("--draws", type=int, default=200)
    options = parser.parse_args()
    warnings.simplefilter("ignore", EvenrankWarning)
    for case in options.case:
        for n_queries in options.queries:
            report(options.family, n_queries, case, options.draws)
