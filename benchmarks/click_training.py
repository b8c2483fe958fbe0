"""Train rankers on 20,000 simulated lists of clicks, and score them against the true relevance.

python benchmarks/click_training.py synthetic | mq2008 [--runs N]

Each log draws its 2,000 searches from two thirds of a population. The models are scored on that
part, whose gap the training should close, and on the held-out third. MQ2008 has few queries, so
trees overfit the first part, and a gap on the held-out one is mostly noise.
"""

import argparse
import warnings
from functools import partial

import lightgbm
import numpy as np
import polars as pl
from click_logs import click_log, drawn, mq2008_searches, synthetic_searches
from common import data_folder, describe_machine
from ranker_accuracy import pair_figures

from evenrank import FairRanker
from evenrank.metrics.accuracy import mean_ndcg

SEARCHES, TIMES, K = 2000, 10, 5


def features(table):
    return table.select("^x.*$")


def ours(family, label, corrected, searches, log):
    """Fit a FairRanker, propensity-weighted if `corrected`. Returns `predict` and `satisfied_`."""
    rows = log if label == "click" else searches
    given = {"query": rows["search"], "group": rows["group"]}
    if label == "click":
        given["impression"] = log["time"]
    if corrected:
        given |= {"item": log["item"], "position": log["shown_at"], "propensity": "estimate"}
    model = FairRanker(model=family).fit(features(rows), rows[label], **given)
    return model.predict, model.satisfied_


def lambdarank(corrected, _, log):
    """Fit LightGBM, with its position correction if `corrected`. It has no target to satisfy."""
    sizes = log.group_by("search", "time", maintain_order=True).len()["len"].to_numpy()
    position = log["shown_at"].to_numpy().astype(np.int32) - 1 if corrected else None
    X, y = features(log).to_numpy(), log["click"].to_numpy()
    data = lightgbm.Dataset(X, y, group=sizes, position=position)
    booster = lightgbm.train({"objective": "lambdarank", "verbose": -1}, data)
    return lambda X: booster.predict(X.to_numpy()), None


MODELS = {
    f"{family}, {name}": partial(ours, family, *how)
    for family in ("linear", "trees")
    for name, how in {
        "true labels": ("relevant", False),
        "raw clicks": ("click", False),
        "weighted clicks": ("click", True),
    }.items()
} | {
    "LightGBM, raw clicks": partial(lambdarank, False),
    "LightGBM, its position correction": partial(lambdarank, True),
}


def figures(predict, table):
    """NDCG and the cross-group gap on `table`, by true relevance."""
    queries, labels, groups = (table[name].to_numpy() for name in ("search", "relevant", "group"))
    scores = predict(features(table))
    return mean_ndcg(queries, labels, scores, K), pair_figures(queries, labels, groups, scores)[1]


def compare(population, runs):
    records = []
    for run in range(runs):
        rng = np.random.default_rng(run)
        is_logged = (rng.permutation(population["search"].max() + 1) % 3 > 0)[population["search"]]
        logged, unseen = (
            population.filter(mask).with_columns(pl.col("search").rank("dense").cast(int) - 1)
            for mask in (is_logged, ~is_logged)
        )
        searches = drawn(rng, logged, SEARCHES)
        log = click_log(rng, searches, TIMES)
        for name, fit in MODELS.items():
            predict, met = fit(searches, log)
            records.append((name, met, *figures(predict, logged), *figures(predict, unseen)))
    columns = ["model", "met", "ndcg", "gap", "unseen ndcg", "unseen gap"]
    for (name,), rows in pl.DataFrame(records, columns, orient="row").group_by(
        "model", maintain_order=True
    ):
        means = ", ".join(f"{column} {rows[column].mean():.4f}" for column in columns[2:])
        print(f"  {name:34} {means}; worst gap {rows['gap'].max():.4f}; met in {rows['met'].sum()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["synthetic", "mq2008"])
    parser.add_argument("--runs", type=int, default=10)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(describe_machine())
    if options.case == "synthetic":
        compare(synthetic_searches(np.random.default_rng(1), 100_000), options.runs)
    else:
        compare(mq2008_searches(data_folder()), options.runs)
