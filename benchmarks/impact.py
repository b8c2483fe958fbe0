"""Train rankers with `min_impact`, and compare them with a simpler way to reach the same ratio.

Run: python benchmarks/impact.py linear 2000 --draws 20      (queries in each draw)
     python benchmarks/impact.py trees 2000 --draws 10
     python benchmarks/impact.py linear 2500 --draws 200 --confidence 0.95

The data is a job board whose groups differ in their labels too. The baseline blends the
standardised scores of the unconstrained model and the `parity` model. It has the advantage of
choosing its blend on the held-out lists themselves: the most accurate one that reaches the target
there, and the most accurate one that reaches our ratio. All figures are counted here, without
evenrank's metrics, on held-out lists.
"""

import argparse
import warnings
from functools import cache

import numpy as np
import polars as pl

from evenrank import FairRanker
from evenrank.errors import EvenrankWarning

EACH, K, RATIO, FLOOR = 30, 5, 0.9, 0.87
FEATURES = ["experience", "skills_test", "referral", "education", "career_break"]
BATCH, MOST_BATCHES, BATCH_ERROR = 10_000, 10, 0.008  # the last is a ratio's standard error
DISCOUNTS = 1 / np.log2(2 + np.arange(K))


def draw(seed, n_queries):
    """Women are 40% of the applicants, and a third less often labelled as qualified."""
    rng, rows = np.random.default_rng(seed), n_queries * EACH
    is_woman = rng.random(rows) < 0.4
    ability = rng.normal(size=rows) - 0.3 * is_woman
    return pl.DataFrame(
        {
            "query": np.arange(rows) // EACH,
            "woman": is_woman,
            "skills_test": 60 + 10 * (ability + rng.normal(0, 0.8, rows)),
            "experience": np.maximum(0, 8 + 2 * ability - 1.5 * is_woman + rng.normal(0, 2, rows)),
            "referral": ability - 1.6 * is_woman + rng.normal(0, 0.7, rows) > 0.1,
            "education": np.digitize(
                ability + 0.4 * is_woman + rng.normal(0, 1.2, rows), [-0.7, 1]
            ),
            "career_break": rng.exponential(1, rows) * (rng.random(rows) < 0.1 + 0.2 * is_woman),
            "label": ability + rng.normal(0, 0.4, rows) > 0.7,
        }
    )


@cache
def held_out(batch):
    return draw([1, batch], BATCH)


def figures(scores, table):
    """Women's and men's selection rates, the pairwise error and NDCG. Earlier rows win ties."""
    order = np.argsort(-scores.reshape(-1, EACH), axis=1, kind="stable")
    good, woman = (
        np.take_along_axis(table[name].to_numpy().reshape(-1, EACH), order, axis=1)
        for name in ("label", "woman")
    )
    rates = [members[:, :K].sum() / members.sum() for members in (woman, ~woman)]
    counts = good.sum(axis=1)
    error = (np.cumsum(~good, axis=1) * good).sum() / (counts @ (EACH - counts))
    ideal = np.cumsum(DISCOUNTS)[np.minimum(counts, K) - 1]
    return *rates, error, (good[:, :K] @ DISCOUNTS / ideal)[counts > 0].mean()


def summary(scores):
    *rates, error, ndcg = figures(scores, held_out(0))
    return {"ratio": min(rates) / max(rates), "error": error, "ndcg": ndcg}


def fit(table, **parameters):
    model = FairRanker(n_jobs=1, **parameters)
    return model.fit(table[FEATURES], table["label"], query=table["query"], group=table["woman"])


def compare(family, n_queries, seeds):
    records = []
    for seed in seeds:
        table = draw([0, seed], n_queries)
        ours = fit(table, model=family, min_impact=RATIO, k=K)
        parity = fit(table, model=family, constraint="parity")
        free, even = (model.predict(held_out(0)) for model in (parity.baseline_, parity))
        blends = pl.DataFrame(
            summary((1 - share) * free / free.std() + share * even / even.std())
            for share in np.linspace(0, 1, 101)
        )
        reached = summary(ours.predict(held_out(0)))
        found = {"unconstrained": blends.row(0, named=True), "parity": blends.row(-1, named=True)}
        found["min_impact"] = reached
        for name, least in [
            ("blend at the target", RATIO),
            ("blend at our ratio", reached["ratio"]),
        ]:
            if (enough := blends.filter(pl.col("ratio") >= least)).height:
                found[name] = enough.sort("error").row(0, named=True)
        records += [
            {"model": name, **row, "ours_better": reached["error"] <= row["error"]}
            for name, row in found.items()
        ]
    print(f"{family}, {len(seeds)} draws of {n_queries:,} queries")
    for (name,), rows in pl.DataFrame(records).group_by("model", maintain_order=True):
        print(
            f"  {name:20} in {rows.height} draws: ratio {rows['ratio'].mean():.3f} (lowest "
            f"{rows['ratio'].min():.3f}, {(rows['ratio'] >= FLOOR).sum()} at {FLOOR}), error "
            f"{rows['error'].mean():.4f}, NDCG@{K} {rows['ndcg'].mean():.4f}; "
            f"ours has no more error in {rows['ours_better'].sum()}"
        )


def true_ratio(model):
    """Estimate the population's impact ratio, until it is four standard errors from the target."""
    rates = np.zeros(2)
    for batch in range(MOST_BATCHES):
        rates += figures(model.predict(held_out(batch)), held_out(batch))[:2]
        ratio = rates.min() / rates.max()
        if abs(ratio - RATIO) > 4 * BATCH_ERROR / np.sqrt(batch + 1):
            break
    return ratio


def certify(family, n_queries, seeds, confidence):
    """Count the certified models, and those among them whose true ratio misses the target."""
    models = (
        fit(draw([0, seed], n_queries), model=family, min_impact=RATIO, k=K, confidence=confidence)
        for seed in seeds
    )
    ratios = np.array([true_ratio(model) for model in models if model.certified_])
    print(
        f"{family}, {len(seeds)} draws of {n_queries:,} queries: {len(ratios)} certified, "
        f"{(ratios < RATIO).sum()} falsely"
    )
    if len(ratios):
        print(f"  mean true ratio of those: {ratios.mean():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=["linear", "trees"])
    parser.add_argument("queries", type=int)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--first", type=int, default=0, help="the first draw's seed")
    parser.add_argument("--confidence", type=float, help="count false certificates instead")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", EvenrankWarning)
    given = (
        arguments.family,
        arguments.queries,
        range(arguments.first, arguments.first + arguments.draws),
    )
    certify(*given, arguments.confidence) if arguments.confidence else compare(*given)
