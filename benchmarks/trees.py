"""Compare our boosted trees with LightGBM's and XGBoost's rankers and FairGBM, all at defaults.

Run: python benchmarks/trees.py generated|mq2008|crime [--rows N] [--hint X] [--fairgbm PYTHON]
FairGBM needs an environment of its own, whose interpreter --fairgbm names.
"""

import argparse
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
import polars as pl
import xgboost
from common import data_folder, describe_machine, timed
from ranker_accuracy import crime_table, pair_figures, random_splits

from evenrank import FairObjective, FairRanker
from evenrank.data.readers.tables import read_table
from evenrank.metrics.accuracy import mean_ndcg

# It is a classifier, so it learns "label above 0" with equal false positive and negative rates.
FAIRGBM = """
import sys, time, numpy as np, fairgbm
data = np.load(sys.argv[1])
X, y, groups = data["X"], data["y"] > 0, data["group"]
parameters = {"objective": "constrained_cross_entropy", "constraint_type": "FPR,FNR", "verbose": -1}
start = time.perf_counter()
model = fairgbm.train(parameters, fairgbm.Dataset(X, y.astype(int), constraint_group=groups))
np.savez(sys.argv[1], seconds=time.perf_counter() - start, scores=model.predict(data["new"]))
"""


class Lists(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    query: np.ndarray
    group: np.ndarray


def nonlinear(rows, seed, hint=2):
    """Queries of 25 rows, with 50 features and five grades of relevance.

    Relevance has linear terms, curves, products and thresholds. Group 1 holds 30% of the rows. It
    has lower labels, and three features are higher by `hint`, which makes them proxies for the
    group.
    """
    rng = np.random.default_rng(seed)
    X, groups = rng.normal(size=(rows, 50)), (rng.random(rows) < 0.3).astype(int)
    relevance = X[:, :12] @ np.linspace(0.5, 0.1, 12) + np.sin(2 * X[:, 12:16]).sum(axis=1) / 2
    relevance += (X[:, 16:20] * X[:, 20:24]).sum(axis=1) / 2 + np.abs(X[:, 24:27]).sum(axis=1) / 2
    relevance += 1.5 * ((X[:, 27] > 0) & (X[:, 28] > -0.5) & (X[:, 29] < 0.5))
    X[:, 47:] += hint * groups[:, None]
    value = relevance + rng.normal(size=rows) - 1.5 * groups
    return Lists(X, np.digitize(value, [1.5, 2.8, 3.9, 4.9]), np.arange(rows) // 25, groups)


def lambdarank(train):
    ranker = lightgbm.LGBMRanker(verbose=-1)
    return ranker.fit(train.X, train.y, group=np.bincount(train.query)).predict


def xgb_ranker(train):
    return xgboost.XGBRanker().fit(train.X, train.y, qid=train.query).predict


def our_trees(train, constraint):
    return FairRanker(model="trees", constraint=constraint).fit(**train._asdict()).predict


def our_objective(train):
    objective = FairObjective(train.y, query=train.query, group=train.group)
    parameters = {"objective": objective, "verbose": -1, "learning_rate": 0.2}
    booster = lightgbm.train(parameters, lightgbm.Dataset(train.X, train.y), 200)
    return partial(booster.predict, num_iteration=objective.best_round_)


def fairgbm(python, train, new):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.npz"
        np.savez(path, **train._asdict(), new=new)
        subprocess.run([python, "-c", FAIRGBM, path], check=True, capture_output=True)
        with np.load(path) as result:
            return float(result["seconds"]), result["scores"]


MODELS = {
    "LightGBM": lambdarank,
    "XGBoost": xgb_ranker,
    "our trees, unconstrained": partial(our_trees, constraint=None),
    "our trees, at 0.01": partial(our_trees, constraint="cross_group"),
    "LightGBM with FairObjective": our_objective,
}


def compare(train, held_out, python):
    """By model: NDCG@10 and the cross-group gap on `held_out`, and the seconds to train."""
    runs = {}
    for name, fit in MODELS.items():
        seconds, predict = timed(partial(fit, train))
        runs[name] = seconds, predict(held_out.X)
    if python:
        runs["FairGBM"] = fairgbm(python, train, held_out.X)
    return {
        name: (
            mean_ndcg(held_out.query, held_out.y, scores.astype(float), 10),
            pair_figures(held_out.query, held_out.y, held_out.group, scores)[1],
            seconds,
        )
        for name, (seconds, scores) in runs.items()
    }


def show(title, comparisons):
    print(title)
    means = {
        name: np.mean([figures[name] for figures in comparisons], axis=0) for name in comparisons[0]
    }
    for name, (ndcg, gap, seconds) in means.items():
        ratio = seconds / means["LightGBM"][2]
        print(f"  {name:28} NDCG@10 {ndcg:.4f}, gap {gap:.4f}, {seconds:.2f} s, {ratio:.1f} times")


def generated(options):
    train = nonlinear(options.rows, 2026, options.hint)
    held_out = nonlinear(200_000, 2027, options.hint)
    show(f"{options.rows:,} rows", [compare(train, held_out, options.fairgbm)])


def mq2008(options):
    """MQ2008 has no groups, so they are split at the median of PageRank (feature 41)."""
    parts = [read_table(data_folder() / "mq2008" / f"S{part}.txt") for part in (1, 2)]
    table = pl.concat(parts).sort("query")
    X, y = table.drop("label", "query").to_numpy(), table["label"].to_numpy().astype(int)
    query = np.unique(table["query"], return_inverse=True)[1]
    groups = (X[:, 40] > np.median(X[:, 40])).astype(int)

    def both_ways(is_first):
        halves = [
            Lists(X[rows], y[rows], np.unique(query[rows], return_inverse=True)[1], groups[rows])
            for rows in (is_first, ~is_first)
        ]
        return [compare(*pair, options.fairgbm) for pair in (halves, halves[::-1])]

    there, back = both_ways(np.isin(table["query"], parts[0]["query"]))
    show("S1 to S2", [there])
    show("S2 to S1", [back])
    halvings = [
        np.random.default_rng(seed).permutation(query.max() + 1) % 2 for seed in range(50, 55)
    ]
    show(
        "5 random halvings, both ways",
        [c for halving in halvings for c in both_ways(halving[query] > 0)],
    )
    # One model, whose gap on all queries is known, shows what a half of them can measure.
    model = FairRanker(tolerance=0.001).fit(X, y, query=query, group=groups)
    scores, gaps = model.predict(X), []
    for seed in range(200):
        picks = np.random.default_rng(seed).integers(query.max() + 1, size=(query.max() + 1) // 2)
        rows = [np.flatnonzero(query == pick) for pick in picks]
        lists, rows = np.repeat(range(len(rows)), list(map(len, rows))), np.concatenate(rows)
        gaps.append(pair_figures(lists, y[rows], groups[rows], scores[rows])[1])
    print(f"a gap of {model.gaps_['cross_group']:.4f} reads {np.mean(gaps):.4f} on such a half")


def crime(_):
    random_splits(FairRanker(model="trees"), *crime_table(), n_splits=20)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (generated, mq2008, crime)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--hint", type=float, default=2, help="the larger, the wider the gap")
    parser.add_argument("--fairgbm", metavar="PYTHON")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(describe_machine())
    for warm_up in MODELS.values():  # Compiled kernels and libraries load on first use.
        warm_up(nonlinear(500, seed=0))
    cases[options.case](options)
