"""The true groups' impact ratio after re-ranking, when some rows' groups are blank at random.

Usage: python benchmarks/blank_groups.py [recommender]

`recommender` measures a recommender's lists on real data instead, and needs EVENRANK_DATA.
"""

import sys
import warnings
from copy import copy
from itertools import product

import numpy as np
import polars as pl
from common import data_folder

from evenrank import BalancedSLIM, Reranker
from evenrank.data.readers.movielens import read_movielens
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


def real_logs():
    """Each data set's name, its log, and its items with their `true` groups."""
    log = read_movielens(data_folder() / "ml-100k", "interactions")["user", "item"]
    films = log.group_by("item").len().sort("len", "item", descending=[True, False])
    yield "MovieLens 100K", log, films.select("item", true=pl.int_range(pl.len()) < pl.len() // 5)
    folder = data_folder() / "grocery"
    log = pl.read_csv(folder / "purchases.csv").select(user="household_id", item="product_id")
    goods = pl.read_csv(folder / "products.csv").select(item="product_id", true="brand")
    yield "groceries", log.unique(maintain_order=True), goods


def recommender():
    for name, log, goods in real_logs():
        model = BalancedSLIM().fit(log)
        seen = log.join(goods, "item").group_by("true").len("seen")
        sizes = goods.group_by("true").len().join(seen, "true")
        sizes = sizes.select("true", unseen=pl.col("len") * len(model.users_) - pl.col("seen"))
        for blank in (0.01, 0.03, 0.1, 0.25):
            ratios, passed = [], 0
            for seed in range(3):
                is_known = pl.Series(np.random.default_rng(seed).random(len(goods)) >= blank)
                items = goods.select("item", part=pl.when(is_known).then("true"))
                met = copy(model).meet(min_impact=0.8, group="part", items=items)
                slots = met.recommend().join(goods, "item").group_by("true").len()
                rates = slots.join(sizes, "true").select(pl.col("len") / pl.col("unseen"))["len"]
                ratios.append(rates.min() / rates.max())
                passed += met.satisfied_
            print(
                f"{name}, {blank:4.0%} blank: true ratio {min(ratios):.2f} to {max(ratios):.2f}, "
                f"{passed} of 3 pass"
            )


def reranker():
    for blank, gap, is_live in product((0.02, 0.1, 0.25), (0.3, 1.5), (False, True)):
        draws = [outcome(applicants(blank, gap, seed), is_live) for seed in range(DRAWS)]
        true, known, passed = np.mean(draws, axis=0)
        print(
            f"{blank:4.0%} blank, gap {gap}, {'live' if is_live else 'fit '}: true ratio "
            f"{true:.3f}, among the known {known:.3f}, {passed * DRAWS:.0f} of {DRAWS} pass"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", EvenrankWarning)
    if "recommender" in sys.argv:
        recommender()
    else:
        reranker()
