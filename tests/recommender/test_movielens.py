import numpy as np
import polars as pl
import pytest

from evenrank import BalancedSLIM, audit
from evenrank.data.readers.movielens import read_movielens


@pytest.mark.parametrize("edition", ["ml-100k", "ml-1m"])
def test_the_defaults_are_accurate_and_balanced(real_data, edition):
    ratings = read_movielens(real_data / edition, "interactions")["user", "item"]
    genders = read_movielens(real_data / edition, "users")["user", "gender"]
    trains = np.random.default_rng(0).random(ratings.height) < 0.8
    on_users = BalancedSLIM().fit(ratings.filter(trains), user_group=genders)
    on_items = BalancedSLIM().fit(ratings.filter(trains))
    for model, least in [(on_users, 0.40), (on_items, 0.43)]:
        lists = model.recommend(k=10)
        assert lists.height == 10 * genders.height
        assert audit(lists, test=ratings.filter(~trains)).find("ndcg").value >= least
    assert on_users.neighborhoods()["imbalance"].mean() < 0.02
    if edition == "ml-1m":  # Here, so that the model is trained once.
        check_both_sides_at_once(on_users, ratings, genders, real_data / edition)


def check_both_sides_at_once(model, ratings, genders, folder):
    """All genres are within 5% between the sexes, and the tail has a fifth of the exposure."""
    rated = ratings.group_by("item").len().sort("len", "item", descending=[True, False])
    films = read_movielens(folder, "items").with_columns(
        tail=~pl.col("item").is_in(rated["item"][: len(rated) // 5].implode())
    )
    share = {"group": "tail", "min_share": {"true": 0.2}, "share_of": "exposure"}
    assert model.meet(equity=0.05, category="genres", items=films, **share).satisfied_
    shown = model.recommend().join(films, on="item").join(genders, on="user")
    worth = 1 / np.log2(1 + shown["rank"].to_numpy())
    assert worth[shown["tail"]].sum() >= 0.2 * worth.sum()
    rates = (
        shown.with_columns(pl.col("genres").str.split("|"))
        .explode("genres")
        .group_by("genres", "gender")
        .len()
        .join(genders["gender"].value_counts(), on="gender")
        .with_columns(rate=pl.col("len") / pl.col("count"))
    )
    spread = rates.group_by("genres").agg(pl.col("rate").max() / pl.col("rate").min())
    assert len(rates) == 2 * 18
    assert spread["rate"].max() <= 1.05 + 1e-12
