"""Who pays for a provider's floor in a recommender's lists?

    EVENRANK_DATA=... python benchmarks/who_pays.py [movielens] [grocery]

movielens  MovieLens 100K with 99 made-up providers, over five random splits
grocery    The Complete Journey, with each household's latest fifth held out

Both have a floor of 0.5 and k = 10. NDCG and the changes are counted here, with plain Polars.
"""

import sys
import warnings
from copy import copy

import numpy as np
import polars as pl
from common import data_folder

from evenrank import BalancedSLIM
from evenrank.data.readers.movielens import read_movielens

K, FLOOR, SEEDS, FILMS_PER_PROVIDER = 10, 0.5, 5, 17
LIMITS = {"no limit": {"max_changed": None}, "the default": {}}


def by_user(lists, plain, train, test):
    """Each user's `ndcg`, null with no test row, rows `changed`, and `fifth` of activity from 0."""
    discounts = 1 / np.log2(np.arange(K) + 2)
    gain = (1 / (1 + pl.col("rank")).log(2)).sum()
    gains = lists.join(test, ["user", "item"], "semi").group_by("user").agg(gain=gain)
    ideals = test.group_by("user").len()
    ideals = ideals.select("user", ideal=discounts.cumsum()[ideals["len"].clip(1, K) - 1])
    changes = lists.join(plain, ["user", "item"], "anti").group_by("user").len("changed")
    users = train.group_by("user").len().sort("len", "user")
    for figures in (gains, ideals, changes):
        users = users.join(figures, "user", "left", maintain_order="left")
    return users.select(
        ndcg=pl.col("gain").fill_null(0) / pl.col("ideal"),
        changed=pl.col("changed").fill_null(0),
        fifth=pl.int_range(pl.len()) * 5 // pl.len(),
    )


def least_of_fair_share(lists, goods):
    """The lowest part of its fair share of the slots that any provider gets."""
    slots = lists.join(goods, "item").group_by("provider").len("slots")
    sizes = goods.group_by("provider").len().join(slots, "provider", "left").fill_null(0)
    return (sizes["slots"] / len(lists) / (sizes["len"] / len(goods))).min()


def compare(model, goods, train, test, **options):
    """A row of figures for the model's plain lists, and one for the floor under each limit."""
    plain = model.recommend(k=K)
    floor = {"k": K, "provider_floor": FLOOR, "provider": "provider", "items": goods, **options}
    lists = {name: copy(model).meet(**floor, **limit).recommend() for name, limit in LIMITS.items()}
    for name, shown in {"no target": plain, **lists}.items():
        users = by_user(shown, plain, train, test)
        fifths = users.group_by("fifth").agg(pl.col("ndcg").mean()).sort("fifth")["ndcg"]
        yield {
            "lists": name,
            "ndcg": users["ndcg"].mean(),
            **{f"fifth {at}": ndcg for at, ndcg in enumerate(fifths, 1)},
            "lose over half": (users["changed"] > K / 2).sum(),
            "lose all": (users["changed"] == K).sum(),
            "of fair share": least_of_fair_share(shown, goods),
        }


def show(rows):
    """Print the mean of each kind of lists, and each run's losses. Fifth 1 is the least active."""
    runs = pl.DataFrame(rows)
    means = runs.group_by("lists", maintain_order=True).mean()
    with pl.Config(tbl_cols=-1, tbl_width_chars=160, float_precision=4):
        print(means)
    plain = runs.filter(lists="no target")
    for name in LIMITS:
        print(f"{name}: the loss of NDCG in each run")
        for column, who in [("ndcg", "all"), ("fifth 1", "least active"), ("fifth 5", "most")]:
            losses = 1 - runs.filter(lists=name)[column] / plain[column]
            print(
                f"    {who:<13}", *(f"{loss:6.1%}" for loss in losses), f" mean {losses.mean():.1%}"
            )


def movielens():
    ratings = read_movielens(data_folder() / "ml-100k", "interactions")["user", "item"]
    films, rows = ratings.group_by("item").len().sort("item"), []
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        trains = rng.random(len(ratings)) < 0.8
        # A provider's films are about equally popular, so some providers have only obscure ones.
        order = np.argsort(-np.log(films["len"].to_numpy()) - rng.normal(0, 0.7, len(films)))
        goods = films.select("item", provider=np.argsort(order) // FILMS_PER_PROVIDER)
        train, test = ratings.filter(trains), ratings.filter(~trains)
        rows += compare(BalancedSLIM().fit(train), goods, train, test)
    show(rows)


def grocery():
    folder = data_folder() / "grocery"
    ids = {"household_id": "user", "product_id": "item"}
    log = (
        pl.read_csv(folder / "purchases.csv")
        .rename(ids)
        .sort("transaction_timestamp", maintain_order=True)
    )
    log = log.unique(["user", "item"], keep="first", maintain_order=True)["user", "item"]
    goods = pl.read_csv(folder / "products.csv").select(
        item="product_id", provider="manufacturer_id"
    )
    incomes = pl.read_csv(folder / "households.csv").select(user="household_id", income="income")
    trains = (pl.int_range(pl.len()) < 0.8 * pl.len()).over("user")
    train, test = log.filter(trains), log.filter(~trains)
    show(list(compare(BalancedSLIM().fit(train, user_group=incomes), goods, train, test)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for case in [movielens, grocery]:
        if case.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(case.__name__, flush=True)
            case()
