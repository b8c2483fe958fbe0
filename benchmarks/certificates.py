"""How often models are certified on the demo's job board, and how often falsely.

Run: python benchmarks/certificates.py linear 400            (queries in each draw)
     python benchmarks/certificates.py trees 1000 --draws 100
     python benchmarks/certificates.py offsets 2500

A model's true figure is counted here, without evenrank's metrics, on up to 100,000 held-out
queries.
"""

import argparse
import warnings
from functools import cache

import numpy as np
import polars as pl

from evenrank import FairRanker, Reranker
from evenrank.errors import EvenrankWarning
from evenrank.examples.demo.job_board import make_applicants

EACH, K, TOLERANCE, RATIO, CONFIDENCE = 30, 5, 0.05, 0.9, 0.95
FEATURES = ["experience", "skills_test", "referral", "education"]
BATCH, MOST_BATCHES = 5000, 20
# A little above a batch's standard error. Counting stops four of them away from the bound.
GAP_ERROR, RATIO_ERROR = 0.003, 0.011


def draw(seed, n_queries):
    table = make_applicants(np.random.default_rng(seed), n_queries, EACH)
    return table.drop("item").with_columns(query=np.arange(table.height) // EACH)


@cache
def held_out(batch):
    return draw([1, batch], BATCH)


def pair_counts(model, table):
    """A (2, 3) array: the misordered pairs, and all pairs, of a positive row and a negative one.

    Its columns are for a positive woman with a negative man, the reverse, and any such pair.
    """
    columns = model.predict(table), table["label"].to_numpy() > 0, table["gender"] == "female"
    scores, good, woman = (np.asarray(column).reshape(-1, EACH) for column in columns)
    margins = np.sign(scores[:, None, :] - scores[:, :, None])
    wrong = (margins.astype(np.float32) + 1) / 2
    cells = [(good & woman, ~good & ~woman), (good & ~woman, ~good & woman), (good, ~good)]
    return np.array(
        [
            [
                ((wrong @ worse[:, :, None])[:, :, 0] * better).sum(dtype=float)
                for better, worse in cells
            ],
            [better.sum(axis=1) @ worse.sum(axis=1) for better, worse in cells],
        ]
    )


def selection_counts(model, table):
    """A (2, 2) array: the selected rows, and all rows, of women and of men."""
    women = [
        [(rows["gender"] == "female").sum(), rows.height]
        for rows in (model.transform(table), table)
    ]
    return np.array([[count, total - count] for count, total in women])


def truth(model):
    """The model's slack on the population (negative if it breaks the bound), and its rates."""
    is_ranker, counts = model.kind == "ranker", 0
    for batch in range(MOST_BATCHES):
        counts = counts + (pair_counts if is_ranker else selection_counts)(model, held_out(batch))
        rates = counts[0] / counts[1]
        room = TOLERANCE - np.ptp(rates[:2]) if is_ranker else rates.min() / rates.max() - RATIO
        if abs(room) > 4 * (GAP_ERROR if is_ranker else RATIO_ERROR) / np.sqrt(batch + 1):
            break
    return room, rates


def fit(case, table, confidence):
    if case == "offsets":
        return Reranker(K, min_impact=RATIO, confidence=confidence).fit(table, group="gender")
    model = FairRanker(model=case, tolerance=TOLERANCE, confidence=confidence, n_jobs=1)
    return model.fit(table[FEATURES], table["label"], query=table["query"], group=table["gender"])


def run(case, n_queries, seeds, confidence):
    records = []
    for seed in seeds:
        model = fit(case, draw([0, seed], n_queries), confidence)
        room, rates = truth(model)
        record = {"passed": model.satisfied_, "false": model.satisfied_ and bool(room < 0)}
        records.append(record | {"room": room, "error": rates[-1], "needed": model.queries_needed_})
    results = pl.DataFrame(records, schema_overrides={"needed": pl.Int64})
    passed, word = results.filter("passed"), "certified" if confidence else "met in fitting"
    print(
        f"{case}, {len(seeds)} draws of {n_queries:,} queries: "
        f"{results['passed'].mean():.1%} {word}, {results['false'].mean():.2%} falsely"
    )
    if passed.height and case == "offsets":
        print(f"  mean true ratio of those: {RATIO + passed['room'].mean():.3f}")
    elif passed.height:
        gap, error = TOLERANCE - passed["room"].mean(), passed["error"].mean()
        print(f"  mean true gap of those: {gap:.3f}, and error: {error:.4f}")
    if (needed := results["needed"].median()) is not None:
        print(f"  median of the queries that the others ask for: {needed:,.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["linear", "trees", "offsets"])
    parser.add_argument("queries", type=int)
    parser.add_argument("--draws", type=int, default=400)
    parser.add_argument("--plain", action="store_true", help="fit without confidence, to compare")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", EvenrankWarning)
    confidence = None if arguments.plain else CONFIDENCE
    run(arguments.case, arguments.queries, range(arguments.draws), confidence)
