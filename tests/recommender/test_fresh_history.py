"""`top_items` for a known user together with what they did since the fit."""

import numpy as np
import pytest
from recommender.shop import dense
from scipy import optimize

from evenrank import BalancedSLIM
from evenrank.errors import InputError


def fitted(shop, **settings):
    ratings, people, _ = shop
    model = BalancedSLIM(l1=0, l2=5, balance_for="a", use_ratings=True, tol=1e-6, **settings)
    return model.fit(ratings, user_group=people["user", "team"])


@pytest.mark.parametrize("gram_bytes", [0, 2**28])
@pytest.mark.parametrize("team", ["a", "b"])
def test_the_row_is_solved_again_among_the_other_users(shop, monkeypatch, team, gram_bytes):
    monkeypatch.setattr("evenrank.models.neighbors.row._LARGEST_GRAM_BYTES", gram_bytes)
    matrix, teams = dense(shop[0], values=True), shop[1]["team"].to_numpy()
    user = int(np.flatnonzero(teams == team)[0])
    row, others = matrix[user].copy(), np.delete(np.arange(80), user)
    fresh = {int(np.flatnonzero(row == 0)[0]): 5, int(np.flatnonzero(row)[0]): 0.5}
    row[list(fresh)] = list(fresh.values())
    signs = np.sqrt(25 if team == "a" else 0) * np.where(teams[others] == "a", 1, -1)
    design = np.vstack([matrix[others].T, signs, np.sqrt(5) * np.eye(79)])
    scores = optimize.nnls(design, np.append(row, np.zeros(80)))[0] @ matrix[others]
    scores[row > 0] = -1

    history = {f"i{item:03}": rating for item, rating in fresh.items()}
    other_team = "b" if team == "a" else "a"
    top = fitted(shop).top_items(f"u{user:03}", 5, history=history, group=other_team)

    assert top.items == [f"i{item:03}" for item in np.argsort(-scores)[:5]]
    np.testing.assert_allclose(top.scores, -np.sort(-scores)[:5], atol=1e-3)


def test_on_the_item_side_it_is_the_whole_history(shop):
    model = BalancedSLIM(l1=0.1, l2=5).fit(shop[0])
    before = model.top_items("u003")
    known = shop[0].filter(user="u003")["item"].to_list()
    top = model.top_items("u003", history=before.items[:2])
    assert top == model.top_items(history=known + before.items[:2]) != before
    assert model.top_items("u003") == before


def test_nothing_new_changes_nothing(shop):
    model, known = fitted(shop), shop[0].filter(user="u003")["item"].to_list()
    for history in ([], ["no such item"], known):
        assert model.top_items("u003", history=history) == model.top_items("u003")


def test_a_stranger_is_served_from_the_history_alone(shop):
    model, asked = fitted(shop), {"history": ["i001", "i002"], "group": "a"}
    assert model.top_items("ghost", **asked) == model.top_items(**asked)
    with pytest.raises(InputError, match="does not know the user"):
        model.top_items("ghost", **asked, unknown="error")
