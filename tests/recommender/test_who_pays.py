"""On real data, a floor of 0.5 is not paid for by the least active users."""

import numpy as np
import polars as pl

from evenrank import BalancedSLIM
from evenrank.data.readers.movielens import read_movielens
from evenrank.models.slim.candidate_pool import CandidatePool


def ndcg(lists, test):
    """The mean over the users of `test`."""
    gains = lists.join(test, on=["user", "item"]).select(
        "user", gain=1 / (1 + pl.col("rank")).log(2)
    )
    ideals = test["user"].value_counts().join(gains.group_by("user").sum(), on="user", how="left")
    best = np.cumsum(1 / np.log2(np.arange(2, 12)))[ideals["count"].clip(1, 10) - 1]
    return (ideals["gain"].fill_null(0) / best).mean()


def test_movielens_light_users_lose_no_more_than_others(real_data, monkeypatch):
    ratings = read_movielens(real_data / "ml-100k", "interactions")["user", "item"]
    films, random = ratings["item"].value_counts().sort("item"), np.random.default_rng(0)
    trains = random.random(len(ratings)) < 0.8
    train, test = ratings.filter(trains), ratings.filter(~trains)
    order = np.argsort(-np.log(films["count"].to_numpy()) - random.normal(0, 0.7, len(films)))
    films = films.select("item", provider=np.argsort(order) // 17)
    floor = {"provider_floor": 0.5, "provider": "provider", "items": films}
    model = BalancedSLIM().fit(train)
    plain, lists = model.recommend(), model.meet(**floor).recommend()
    assert model.satisfied_
    light = test.join(train["user"].value_counts().sort("count", "user")[: 943 // 5], on="user")
    of_all, of_light = (1 - ndcg(lists, rows) / ndcg(plain, rows) for rows in (test, light))
    assert of_light <= 1.5 * of_all
    # The price of that, against the largest sum of the model's own scores.
    monkeypatch.setattr(CandidatePool, "relative", lambda pool, *_: pool)
    by_sum = model.meet(**floor, max_changed=None).recommend()
    assert ndcg(by_sum, light) < 0.8 * ndcg(plain, light)
    assert ndcg(lists, test) >= 0.97 * ndcg(by_sum, test)
