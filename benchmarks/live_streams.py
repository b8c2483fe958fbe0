"""Generate streams of requests, with or without drift, for live.py and server_live.py."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from reranking import PAPER, movielens_split

from evenrank import BalancedSLIM

ORDERS = ("random order", "mix drifts", "scores drift")
GROWING = "scores drift and grow"
MIXES = {2: [0.6, 0.4], 6: [0.35, 0.25, 0.2, 0.11, 0.06, 0.03]}
POOL = 100


@cache
def movielens():
    """Each user's top 100 under BN-SLIM, as in reranking.py, cached in the temporary folder.

    `gain` is 1 for a film with a held-out rating. `held_out` and `rated` count the user's held-out
    ratings and training ratings.
    """
    kept = Path(tempfile.gettempdir()) / "evenrank-live-pools.parquet"
    if kept.exists():
        return pl.read_parquet(kept)
    train, test, users, films = movielens_split()
    model = BalancedSLIM(**PAPER, balance=25).fit(train, user_group=users)
    pool = (
        model.recommend(k=POOL)
        .join(users, on="user")
        .join(films, on="item")
        .join(test.with_columns(gain=1.0), on=["user", "item"], how="left")
        .join(test.group_by("user").len("held_out"), on="user", how="left")
        .join(train.group_by("user").len("rated"), on="user")
        .fill_null(0)
        .with_columns(pl.col("user", "item").cast(int), pl.col("score").cast(float))
        .sort("user", "rank")
        .drop("rank")
    )
    pool.write_parquet(kept)
    return pool


def _requests(pool, users):
    rows = (users[:, None] * POOL + np.arange(POOL)).ravel()
    return pool[rows].drop("user").with_columns(query=np.repeat(np.arange(len(users)), POOL))


def film_stream(seed, order, length=3020, drifting="gender"):
    """Past lists from half of the users, and a stream from the rest, who recur if it is long.

    When the mix drifts, women come late, or with `drifting="rated"` the most active users do. When
    the scores drift, they grow threefold, and those of a random third of the films gain another
    30%.
    """
    pool, rng = movielens(), np.random.default_rng(seed)
    firsts = pool[::POOL]
    past, new = np.split(rng.permutation(len(firsts)), 2)
    new = new if length == len(new) else rng.choice(new, length)
    if order == "mix drifts" and drifting == "gender":
        is_woman = (firsts["gender"] == "F").to_numpy()[new]
        new = new[np.argsort(rng.normal(size=length) + 0.7 * is_woman)]
    elif order == "mix drifts":
        new = new[np.argsort(firsts["rated"].to_numpy()[new], kind="stable")]
    stream = _requests(pool, new)
    if order == "scores drift":
        rising = (rng.random(pool["item"].max() + 1) < 1 / 3)[stream["item"].to_numpy()]
        time = stream["query"].to_numpy() / length
        stream = stream.with_columns(pl.col("score") * (1 + 2 * time) * (1 + 0.3 * time * rising))
    return _requests(pool, past), stream


def film_providers(seed, count=300):
    """Assign the films that are in 40 lists or more to `count` providers of unequal size."""
    rng = np.random.default_rng(seed)
    films = movielens().group_by("item").len().filter(pl.col("len") >= 40).sort("item")["item"]
    chances = 1 / (np.arange(count) + 10)
    extra = rng.choice(count, len(films) - 3 * count, p=chances / chances.sum())
    owners = rng.permutation(np.append(np.repeat(np.arange(count), 3), extra))
    return pl.DataFrame({"item": films, "provider": owners})


def applicant_stream(seed, order, groups, length=600, size=40):
    """Past lists and a stream. Each smaller group scores lower, by up to 0.8 standard deviations.

    When the mix drifts, the groups' shares tilt from the large ones to the small. When the scores
    drift, the gaps between the groups double. With `GROWING`, the scores also grow threefold.
    """
    rng, query = np.random.default_rng(seed), np.repeat(np.arange(length), size)
    lags = np.linspace(0, 0.8, groups)

    def lists(mix, scores, growth):
        time = query / length
        chances = MIXES[groups] * np.exp(mix * 2.5 * (time[:, None] - 0.5) * lags)
        edges = np.cumsum(chances, axis=1) / chances.sum(axis=1, keepdims=True)
        group = (rng.random((len(query), 1)) > edges[:, :-1]).sum(axis=1)
        score = rng.normal(size=len(query)) - lags[group] * (1 + scores * time)
        columns = {"score": score * (1 + 2 * growth * time), "group": group}
        return pl.DataFrame({"query": query, "item": np.arange(len(query)), **columns})

    return lists(0, 0, 0), lists(order == "mix drifts", "scores" in order, order == GROWING)


def uneven_stream(seed, length=3000, providers=100, size=20):
    """A stream whose users' scores differ in scale, by a log-normal factor, and its items.

    Providers have `size` items each, and differ in appeal. The items of the least appealing 40%
    are the group "low", which is hardly ever in a top 10.
    """
    rng, owners = np.random.default_rng(seed), np.repeat(np.arange(providers), size)
    appeal = rng.normal(size=providers)
    quality = appeal[owners] + rng.normal(0, 0.5, len(owners))
    items = np.array([rng.choice(len(owners), POOL, replace=False) for _ in range(length)])
    scores = quality[items] + rng.normal(0, 0.7, items.shape)
    scores = (scores - scores.min(axis=1, keepdims=True)) * rng.lognormal(size=(length, 1))
    stream = {"query": np.repeat(np.arange(length), POOL), "item": items.ravel()}
    group = np.where(appeal < np.quantile(appeal, 0.4), "low", "high")[owners]
    listed = {"item": np.arange(len(owners)), "provider": owners, "group": group}
    return pl.DataFrame(stream | {"score": scores.ravel()}), pl.DataFrame(listed)
