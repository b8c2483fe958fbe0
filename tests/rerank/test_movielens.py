import numpy as np
import polars as pl

from evenrank import BalancedSLIM, Reranker, audit
from evenrank.data.readers.movielens import read_movielens


def test_every_genre_comes_within_five_percent_for_under_one_percent_of_ndcg(real_data):
    folder = real_data / "ml-1m"
    ratings = read_movielens(folder, "interactions").select("user", "item")
    users = read_movielens(folder, "users").select("user", "gender")
    in_training = pl.Series(np.random.default_rng(0).random(len(ratings)) < 0.8)
    model = BalancedSLIM(l1=0.1, l2=0.001, balance=25)
    pool = model.fit(ratings.filter(in_training), user_group=users).recommend(k=100)

    columns = {"user_group": "gender", "category": "genres", "users": users, "items": folder}
    fixed = Reranker(k=10, equity=0.05).fit_transform(pool, **columns)
    before = pool.filter(pl.col("rank") <= 10)
    test = ratings.filter(~in_training)
    result = audit(fixed, baseline=before, test=test, resamples=100, **columns)
    equity = np.array([finding.value for finding in result.select("equity")])
    assert len(equity) == 18
    assert np.abs(np.log(equity)).max() <= np.log(1.05) + 1e-12
    assert result.find("ndcg").value >= 0.99 * result.baseline.find("ndcg").value
