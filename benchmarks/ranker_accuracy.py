"""Held-out accuracy and gaps of FairRanker and FairRegressor.

Run: python benchmarks/ranker_accuracy.py trees|crime|law|mq2008
"""

import argparse
import warnings

import numpy as np
import polars as pl
from common import data_folder

from evenrank import FairRanker, FairRegressor
from evenrank.data.readers.tables import read_table
from evenrank.examples.pairwise_fairness.gaussian import gaussian_ranking
from evenrank.metrics.accuracy import mean_ndcg
from evenrank.metrics.pair_index import PairIndex
from evenrank.metrics.pairwise import constraint_rates, error_rate, gap


def pair_figures(queries, labels, groups, scores):
    """The pairwise error, the cross-group gap and the in-group gap."""
    counts = PairIndex(queries, labels, groups, 2).count(scores)
    gaps = [gap(constraint_rates(name, counts)) for name in ("cross_group", "in_group")]
    return np.array([error_rate(counts), *gaps])


def trees():
    train, fresh = gaussian_ranking(20_000, 100_000, seed=0)
    ranker = FairRanker(constraint=["cross_group", "in_group"], tolerance=0.01, model="trees")
    ranker.fit(train["x0", "x1"], train["label"], query=train["query"], groups=train["group"])
    print(f"training: target met {ranker.satisfied_}, gaps {ranker.gaps_}")
    columns = [fresh[name].to_numpy() for name in ("query", "label", "group")]
    for name, model in [("unconstrained", ranker.baseline_), ("constrained", ranker)]:
        figures = pair_figures(*columns, model.predict(fresh))
        print("fresh, {}: error {:.4f}, cross-group {:.4f}, in-group {:.4f}".format(name, *figures))


def five_splits(model, features, labels, groups, validation_rows=0):
    """Means over random 60/40 splits, each side one query. Validation rows come from the 60."""
    results, met = [], 0
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(len(labels))
        judged, train, test = np.split(order, [validation_rows, int(0.6 * len(order))])
        training, validation = (
            {"X": features[rows], "y": labels[rows], "groups": groups[rows]}
            for rows in (train, judged)
        )
        met += model.fit(**training, validation=validation if validation_rows else None).satisfied_
        for own in (model.baseline_, model):
            scores = own.predict(features[test])
            figures = pair_figures(np.zeros(len(test), int), labels[test], groups[test], scores)
            results.append([*figures[:2], np.mean((scores - labels[test]) ** 2)])
    means = np.reshape(results, (5, 2, 3)).mean(axis=0)
    for name, (error, cross, mse) in zip(["unconstrained", "constrained"], means, strict=True):
        squared = f", MSE {mse:.4f}" if model.kind == "regressor" else ""
        print(f"{model.model}, {name}: error {error:.4f}, |gap| {cross:.4f}{squared}")
    print(f"{model.model}: target met on {met} of 5 splits")


def crime():
    path = data_folder() / "crime" / "communities.data"
    values = np.genfromtxt(path, delimiter=",")[:, 5:]
    features, violent = values[:, :-1], values[:, -1]
    black_share = features[:, 2]
    features = features[:, ~np.isnan(features).any(axis=0)]
    labels, groups = ((own > np.quantile(own, 0.7)).astype(int) for own in (violent, black_share))
    for family in ("linear", "trees"):
        five_splits(FairRanker(tolerance=0.01, model=family), features, labels, groups)
    print("with 400 of the training rows as a validation set")
    five_splits(FairRanker(model="trees"), features, labels, groups, validation_rows=400)
    print("with two leaves and 30 rounds")
    five_splits(FairRanker(model="trees", max_leaves=2, n_rounds=30), features, labels, groups)


def law():
    table = pl.read_csv(data_folder() / "law-school" / "law_data.csv")
    labels, groups = table["UGPA"].to_numpy(), table["sex"].to_numpy() - 1
    features = table["LSAT", "ZFYA", "first_pf", "race", "region_first", "sex"]
    for family in ("linear", "trees"):
        five_splits(FairRegressor(tolerance=0.02, model=family), features, labels, groups)
    print("without sex as a feature")
    five_splits(FairRegressor(tolerance=0.02), features.drop("sex"), labels, groups)


def mq2008():
    from lightgbm import LGBMRanker

    parts = [read_table(data_folder() / "mq2008" / f"S{part}.txt").sort("query") for part in (1, 2)]
    for direction, (train, test) in [("S1 to S2", parts), ("S2 to S1", parts[::-1])]:
        X, new = (table.drop("label", "query").to_numpy() for table in (train, test))
        y, sizes = train["label"].to_numpy(), np.unique(train["query"], return_counts=True)[1]
        models = {
            "lambdarank": LGBMRanker(verbose=-1, n_jobs=1).fit(X, y, group=sizes),
            "linear": FairRanker().fit(X, y, query=train["query"]),
            "trees": FairRanker(model="trees").fit(X, y, query=train["query"]),
        }
        queries = np.unique(test["query"], return_inverse=True)[1]
        for name, model in models.items():
            value = mean_ndcg(queries, test["label"].to_numpy(), model.predict(new), 10)
            print(f"{direction}, {name}: NDCG@10 {value:.4f}")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (trees, crime, law, mq2008)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    warnings.simplefilter("ignore")
    cases[parser.parse_args().case]()
