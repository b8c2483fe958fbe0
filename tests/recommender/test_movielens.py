import numpy as np
import pytest

from evenrank import BalancedSLIM, audit
from evenrank.data.readers.movielens import read_movielens


@pytest.mark.parametrize("edition", ["ml-100k", "ml-1m"])
def test_the_defaults_are_accurate_and_balanced(real_data, edition):
    ratings = read_movielens(real_data / edition, "interactions")["user", "item"]
    genders = read_movielens(real_data / edition, "users")["user", "gender"]
    trains = np.random.default_rng(0).random(ratings.height) < 0.8
    on_users = BalancedSLIM().fit(ratings.filter(trains), user_groups=genders)
    on_items = BalancedSLIM().fit(ratings.filter(trains))
    for model, least in [(on_users, 0.40), (on_items, 0.43)]:
        lists = model.recommend(k=10)
        assert lists.height == 10 * genders.height
        assert audit(lists, test=ratings.filter(~trains)).find("ndcg").value >= least
    assert on_users.neighborhoods()["imbalance"].mean() < 0.02
