"""Held-out accuracy and gaps of FairRanker and FairRegressor.

Run: python benchmarks/ranker_accuracy.py trees|crime|law
"""

import argparse
import warnings

import numpy as np
import polars as pl
from common import data_folder

from evenrank import FairRanker, FairRegressor
from evenrank.examples.pairwise_fairness.gaussian import gaussian_ranking
from evenrank.metrics.pair_index import PairIndex
from evenrank.metrics.pairwise import constraint_rates, error_rate, gap


def pair_figures(queries, labels, groups, scores):
    """The pairwise error, the cross-group gap and the in-group gap."""
    counts = PairIndex(queries, labels, groups, 2).count(scores)
    gaps = [gap(constraint_rates(name, counts)) for name in ("cross_group", "in_group")]
    return np.array([error_rate(counts), *gaps])


def trees():
    train, held_out = gaussian_ranking(20_000, 100_000, seed=0)
    ranker = FairRanker(constraint=["cross_group", "in_group"], tolerance=0.01, model="trees")
    ranker.fit(train["x0", "x1"], train["label"], query=train["query"], group=train["group"])
    print(f"training: target met {ranker.satisfied_}, gaps {ranker.gaps_}")
    columns = [held_out[name].to_numpy() for name in ("query", "label", "group")]
    for name, model in [("unconstrained", ranker.baseline_), ("constrained", ranker)]:
        figures = pair_figures(*columns, model.predict(held_out))
        print("fresh, {}: error {:.4f}, cross-group {:.4f}, in-group {:.4f}".format(name, *figures))


def random_splits(model, features, labels, groups, n_splits=5):
    """Print the mean held-out figures over random 60/40 splits. Each part is one long query."""
    results, met = [], 0
    for seed in range(n_splits):
        order = np.random.default_rng(seed).permutation(len(labels))
        train, test = np.split(order, [int(0.6 * len(order))])
        met += model.fit(features[train], labels[train], group=groups[train]).satisfied_
        for fitted in (model.baseline_, model):
            scores = fitted.predict(features[test])
            figures = pair_figures(np.zeros(len(test), int), labels[test], groups[test], scores)
            results.append([*figures[:2], np.mean((scores - labels[test]) ** 2)])
    means = np.reshape(results, (n_splits, 2, 3)).mean(axis=0)
    for name, (error, cross, mse) in zip(["unconstrained", "constrained"], means, strict=True):
        squared = f", MSE {mse:.4f}" if model.kind == "regressor" else ""
        print(f"{model.model}, {name}: error {error:.4f}, |gap| {cross:.4f}{squared}")
    print(f"{model.model}: target met on {met} of {n_splits} splits")


def crime_table():
    """Communities and Crime. The label is a high rate of violent crime, and the group a high share
    of Black residents: the top 30% of each.
    """
    path = data_folder() / "crime" / "communities.data"
    values = np.genfromtxt(path, delimiter=",")[:, 5:]
    features, violent = values[:, :-1], values[:, -1]
    black_share = features[:, 2]
    features = features[:, ~np.isnan(features).any(axis=0)]
    labels, groups = (
        (column > np.quantile(column, 0.7)).astype(int) for column in (violent, black_share)
    )
    return features, labels, groups


def crime():
    for family in ("linear", "trees"):
        random_splits(FairRanker(tolerance=0.01, model=family), *crime_table())


def law():
    table = pl.read_csv(data_folder() / "law-school" / "law_data.csv")
    labels, groups = table["UGPA"].to_numpy(), table["sex"].to_numpy() - 1
    features = table["LSAT", "ZFYA", "first_pf", "race", "region_first", "sex"]
    for family in ("linear", "trees"):
        random_splits(FairRegressor(tolerance=0.02, model=family), features, labels, groups)
    print("without sex as a feature")
    random_splits(FairRegressor(tolerance=0.02), features.drop("sex"), labels, groups)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (trees, crime, law)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    warnings.simplefilter("ignore")
    cases[parser.parse_args().case]()
