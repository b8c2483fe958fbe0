"""The re-ranker: genre equity on MovieLens 1M, its loss against a bound, and how its time grows.

python benchmarks/reranking.py movielens | bound | growth [impact | exposure | equity]
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from common import data_folder, describe_machine, peak_memory_gb, timed

from evenrank import BalancedSLIM, Reranker, audit
from evenrank.data.readers.movielens import read_movielens
from evenrank.fairness.target import Target
from evenrank.models.reranker.reranking import rerank

PAPER = {"neighbors": "users", "l1": 0.1, "l2": 0.001}
GENRES = {"user_group": "gender", "category": "genres"}
GROWTH_TARGETS = {
    "impact": {"min_impact": 0.9},
    "exposure": {"min_exposure": 0.9},
    "equity": {"equity": 0.05},
}


def movielens_split():
    """A random 80% of the ratings, the rest, the users and the films."""
    folder = data_folder() / "ml-1m"
    ratings = read_movielens(folder, "interactions").select("user", "item")
    users = read_movielens(folder, "users").select("user", "gender")
    films = read_movielens(folder, "items").select("item", "genres")
    in_training = pl.Series(np.random.default_rng(0).random(len(ratings)) < 0.8)
    return ratings.filter(in_training), ratings.filter(~in_training), users, films


def movielens():
    """NDCG and genre equity before and after re-ranking, and with offsets fitted on other users."""
    train, test, users, films = movielens_split()

    def top_100(balance):
        model = BalancedSLIM(**PAPER, balance=balance).fit(train, user_group=users)
        return model.recommend(k=100).join(users, on="user").join(films, on="item")

    def row(name, lists):
        relevant = test.join(lists, on="user", how="semi")
        sides = {"users": users, "items": films}
        result = audit(lists, test=relevant, k=10, resamples=100, **GENRES, **sides)
        equity = np.array([each.value for each in result.select("equity")], float)
        ndcg, off = result.find("ndcg").value, np.abs(np.log(equity))
        within = (off <= np.log(1.05) + 1e-12).sum()
        print(
            f"{name:34} NDCG@10 {ndcg:.4f}  E@10 {equity.min():.3f} to {equity.max():.3f}  "
            f"|ln E@10| mean {off.mean():.3f} median {np.median(off):.3f}  "
            f"within 5%: {within} of {len(equity)}"
        )
        return ndcg

    row("SLIM-U", top_100(0))
    pool = top_100(25)
    reranker = Reranker(k=10, equity=0.05)
    seconds, fixed = timed(lambda: reranker.fit_transform(pool, **GENRES), 2)
    before, after = row("BN-SLIM", pool), row("BN-SLIM, re-ranked", fixed)
    print(f"cost {1 - after / before:.2%} of NDCG@10; {len(pool):,} rows in {seconds:.2f} s")

    in_fit = pl.Series(np.random.default_rng(1).random(len(users)) < 0.5)
    fitting, new = (pool.join(users.filter(k), on="user", how="semi") for k in (in_fit, ~in_fit))
    row("half of the users, BN-SLIM", new)
    row("  with the other half's offsets", reranker.fit(fitting, **GENRES).transform(new))


def bound():
    """The re-ranker's loss of score, over the lower bound that the linear relaxation gives."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from rerank.cases import least_loss, loss, margin, skewed_lists

    target, ratios, margins = Target(k=10, min_impact=0.9), [], []
    for seed in range(30):
        lists = skewed_lists(seed)
        fix = rerank(lists, target)
        margins.append(margin(lists, target, fix.rows, fix.ranks))
        least = least_loss(lists, target, whole=False)
        ratios.append(loss(lists, target, fix.rows, fix.ranks) / least)
    print(
        f"30 data sets: lowest impact ratio {0.9 + min(margins):.5f}; loss over the linear "
        f"programme's: median {np.median(ratios):.3f}, worst {max(ratios):.3f}"
    )


def generated(rows):
    """Shuffled lists of 50, in which one group and, for women, some genres score lower."""
    rng = np.random.default_rng(0)
    query, item = np.divmod(rng.permutation(rows), 50)
    team = rng.choice(3, rows, p=[0.48, 0.48, 0.04])
    is_woman, genre = query % 3 == 0, rng.integers(0, 10, rows)
    return pl.DataFrame(
        {
            "query": query,
            "item": item,
            "score": rng.normal(size=rows) - 0.4 * team - 0.05 * genre * is_woman,
            "team": pl.Series(["a", "b", "c"]).gather(team),
            "gender": pl.Series(["male", "female"]).gather(is_woman.astype(int)),
            "genres": pl.Series(list("ABCDEFGHIJ")).gather(genre),
        }
    )


def growth(name="impact"):
    """The time of `fit_transform` from ten thousand to ten million rows."""
    reranker, previous = Reranker(k=10, **GROWTH_TARGETS[name]), None
    reranker.fit(generated(10_000), group="team", **GENRES)
    for rows in (10_000, 100_000, 1_000_000, 10_000_000):
        table = generated(rows)
        seconds, _ = timed(
            lambda table=table: reranker.fit_transform(table, group="team", **GENRES),
            1 if rows > 1_000_000 else 2,
        )
        step = f"{seconds / previous:.1f} times the last" if previous else ""
        print(f"{name}: {rows:>10,} rows {seconds:6.2f} s  met: {reranker.satisfied_}  {step}")
        previous = seconds
    print(f"peak memory {peak_memory_gb():.1f} GB")


if __name__ == "__main__":
    cases = {"movielens": movielens, "bound": bound, "growth": growth}
    if len(sys.argv) < 2 or sys.argv[1] not in cases:
        sys.exit(__doc__)
    print(describe_machine())
    cases[sys.argv[1]](*sys.argv[2:])
