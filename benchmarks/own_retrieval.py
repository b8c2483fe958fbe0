"""Widen another model's candidates with `score_more`: how many pairs does it take, at what loss?

    EVENRANK_DATA=... python benchmarks/own_retrieval.py

The model is ALS from the package `implicit`, which evenrank does not depend on. The lists are
counted with plain Polars.
"""

import warnings

import numpy as np
import polars as pl
from common import data_folder, describe_machine, timed
from implicit.als import AlternatingLeastSquares
from scipy import sparse

from evenrank import Reranker

K, POOL, FLOOR = 10, 100, 0.3
# For each maker and each slot of its floor, the pairs that the search of all pairs keeps.
KEPT_PER_SLOT = 40


def als_scores(goods):
    """[household, product], with −inf for what the household has bought."""
    bought = pl.read_csv(data_folder() / "grocery" / "purchases.csv").join(goods, on="product_id")
    users = np.unique(bought["household_id"], return_inverse=True)[1]
    cells = users, bought["item"].to_numpy()
    counts = sparse.csr_matrix((np.ones(len(users)), cells), (users.max() + 1, len(goods)))
    model = AlternatingLeastSquares(factors=64, regularization=0.05, alpha=10, random_state=0)
    model.fit(counts, show_progress=False)
    scores = model.user_factors @ model.item_factors.T
    scores[cells] = -np.inf
    return scores


def as_frame(scores, users, items):
    return pl.DataFrame({"user": users, "item": items, "score": scores[users, items]})


def from_all_pairs(scores, top, goods):
    """The pairs that cost each maker least, knowing every score. All would be 50 million rows."""
    costs, random = np.take_along_axis(scores, top[:, [K - 3]], 1), np.random.default_rng(0)
    users, items = [], []
    for own in goods.group_by("maker", maintain_order=True).agg("item")["item"]:
        gains = scores[:, own] - costs
        count = KEPT_PER_SLOT * int(np.ceil(FLOOR * K * len(scores) * len(own) / len(goods)) + 2)
        best = np.argsort(-gains, axis=None)[:count]
        # The cheapest users are the same for many makers, so others get their best product too.
        others = np.append(np.argsort(-gains.max(1))[:count], random.choice(len(scores), 40))
        users += [best // len(own), others]
        items += [own.to_numpy()[np.append(best % len(own), gains[others].argmax(1))]]
    return as_frame(scores, np.concatenate(users), np.concatenate(items))


def main():
    print(describe_machine())
    warnings.simplefilter("ignore")
    goods = pl.read_csv(data_folder() / "grocery" / "products.csv").with_row_index("item")
    goods = goods.select("product_id", pl.col("item").cast(pl.Int64), maker="manufacturer_id")
    scores = als_scores(goods)
    goods = goods.drop("product_id")
    top = np.argsort(-scores, axis=1)[:, :POOL]
    lists = as_frame(scores, np.repeat(np.arange(len(top)), POOL), top.ravel())
    plain = lists.group_by("user").head(K)
    gap = plain["score"].sum() - lists["score"].sum() * K / POOL
    calls = []

    def score_pairs(users, items):
        calls.append(len(users))
        return scores[users, items]

    def report(name, candidates, **more):
        reranker = Reranker(k=K, provider_floor=FLOOR)
        seconds, fixed = timed(
            lambda: reranker.fit_transform(candidates, provider="maker", items=goods, **more)
        )
        got = fixed.join(goods, on="item").group_by("maker").len("got")
        makers = goods.group_by("maker").len().join(got, on="maker", how="left").fill_null(0)
        short = (makers["got"] * len(goods) < FLOOR * len(fixed) * makers["len"]).sum()
        changed = fixed.join(plain, on=["user", "item"], how="anti").group_by("user").len()["len"]
        loss = (plain["score"].sum() - fixed["score"].sum()) / gap
        print(
            f"{name}: {short:,} of {len(makers):,} makers under the floor, loss {loss:.1%}, "
            f"at most {changed.max()} changes in a list, {seconds:.1f} s",
            flush=True,
        )

    report(f"{len(lists):,} candidates", lists)
    report("with score_more", lists, score_more=score_pairs)
    print(f"    {sum(calls):,} pairs in {len(calls)} calls")
    widest = pl.concat([lists, from_all_pairs(scores, top, goods)]).unique(["user", "item"])
    report(f"the best {len(widest):,} of all {scores.size:,} pairs", widest)


if __name__ == "__main__":
    main()
