import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from recommender.shop import dense, make_shop
from scipy import optimize, sparse

from evenrank import BalancedSLIM, load
from evenrank.errors import DataWarning, InputError


def all_scores(model, matrix):
    weights = model.weights_.toarray()
    return weights @ matrix if model.neighbors_ == "users" else matrix @ weights.T


def numbered(ids):
    return [int(text[1:]) for text in ids]


def test_lists_are_the_best_unseen_items_of_the_dense_product(model, shop):
    matrix = dense(shop[0])
    scores = np.where(matrix > 0, -1, all_scores(model, matrix))
    lists = model.recommend(k=5)
    assert lists.columns == ["user", "item", "rank", "score"]
    assert lists["rank"].to_list() == [1, 2, 3, 4, 5] * 80
    best = -np.sort(-scores)[:, :5].ravel()
    np.testing.assert_allclose(lists["score"], best, atol=1e-5)
    chosen = scores[numbered(lists["user"]), numbered(lists["item"])]
    np.testing.assert_allclose(chosen, best, atol=1e-5)


def test_a_list_ends_when_the_unseen_items_do(model, shop):
    lists = model.recommend(k=10**12)
    assert lists.height == 80 * 40 - shop[0].height
    assert lists.join(shop[0], on=["user", "item"]).is_empty()


def test_disliked_items_are_not_recommended_again(shop):
    lists = BalancedSLIM(min_rating=4).fit(shop[0]).recommend(k=40)
    assert lists.height == 80 * 40 - shop[0].height


def test_users_come_back_once_in_the_order_asked(model):
    assert model.recommend(["u009", "u002", "u009"], k=1)["user"].to_list() == ["u009", "u002"]
    assert model.recommend("u009", k=3).equals(model.recommend(pl.DataFrame({"user": ["u009"]}), 3))
    assert model.recommend([]).schema == model.recommend().schema


def test_unknown_users_get_popular_items_or_an_error(model, shop):
    with pytest.warns(DataWarning, match="'ghost'"):
        lists = model.recommend(["ghost", "u001"], k=3)
    counts = dense(shop[0]).sum(axis=0)
    assert lists["fallback"].to_list() == [True] * 3 + [False] * 3
    assert counts[numbered(lists["item"][:3])].tolist() == sorted(counts)[:-4:-1]
    assert lists[3:].drop("fallback").equals(model.recommend("u001", k=3))
    with pytest.raises(InputError, match="'ghost'"):
        model.recommend(["ghost", "u001"], unknown="error")


def test_allowed_and_barred_items_filter_the_full_ranking(model):
    allowed, barred = {f"i{n:03}" for n in range(15)}, ["i001", "i002", "i030"]
    kept = pl.col("item").is_in(allowed) & ~pl.col("item").is_in(barred)
    expected = model.recommend(k=40).filter(kept).group_by("user", maintain_order=True).head(4)
    found = model.recommend(k=4, allowed=allowed, barred=barred)
    assert found.drop("rank").equals(expected.drop("rank"))
    assert model.recommend(allowed=[]).is_empty()
    with pytest.warns(DataWarning, match="barred items 'nothing'"):
        assert model.recommend(barred="nothing").equals(model.recommend())


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7", "NA", "=1+1"],
        np.array([2**63 + 1, 2**63 + 2, 5, 6], np.uint64),
        [1.5, 2.0, 3, 4],
    ],
)
def test_ids_keep_their_type_and_spelling(ids, tmp_path):
    ids = pd.Series(ids)
    table = pd.DataFrame(
        {"userId": ids[[0, 0, 1, 1, 1, 2, 3]].array, "Item ID": ids[[0, 1, 0, 1, 2, 3, 0]].array}
    )
    BalancedSLIM(l1=0).fit(table).save(tmp_path / "model")
    model = load(tmp_path / "model")
    lists = model.recommend(ids[:2], k=1)
    assert lists["user"].tolist() == ids[:2].tolist()
    assert lists["item"].tolist() == ids[2:].tolist()
    assert lists["item"].dtype == ids.dtype
    assert model.top_items(ids[0], 1).items == [ids[2]]


def test_one_user_gets_the_list_of_the_batch(model):
    for filters in [{}, {"barred": ["i003"], "allowed": [f"i{n:03}" for n in range(20)]}]:
        batch = model.recommend("u004", 6, **filters)
        expected = batch["item"].to_list(), batch["score"].to_list(), False
        assert model.top_items("u004", 6, **filters) == expected
    assert model.top_items("ghost").fallback
    assert model.top_items(history=["nothing"]) == model.top_items("ghost")
    with pytest.raises(InputError, match="lists of ids"):
        model.top_items(history=pl.DataFrame({"item": ["i001"]}))


def test_batches_add_up_to_the_whole_frame():
    model = BalancedSLIM().fit(make_shop(users=1100, items=20)[0])
    parts = list(model.recommend_batches(k=2))
    assert len(parts) > 1
    assert pl.concat(parts).equals(model.recommend(k=2))


def test_an_explanation_adds_up_to_the_score(model, shop):
    _, people, goods = shop
    _, item, _, score = model.recommend("u005", k=1).row(0)
    found = model.explain("u005", item)
    matrix, weights, column = dense(shop[0]), model.weights_.toarray(), int(item[1:])
    on_users = model.neighbors_ == "users"
    terms = weights[5] * matrix[:, column] if on_users else weights[column] * matrix[5]
    labels = (people["team"] if on_users else goods["maker"]).to_numpy()
    assert found.score == pytest.approx(score, rel=1e-5)
    assert found.neighbors["contribution"].to_list() == sorted(terms[terms > 0], reverse=True)
    assert (terms[numbered(found.neighbors["neighbor"])] > 0).all()
    assert found.shares == pytest.approx(
        {g: terms[labels == g].sum() / score for g in labels}, 1e-5
    )
    with pytest.raises(InputError, match="item 'nothing'"):
        model.explain("u005", "nothing")


@pytest.mark.parametrize(("group", "balance"), [("a", 25), ("B", 0), (None, 0)])
def test_a_new_user_gets_one_balanced_row(shop, group, balance):
    ratings, people, _ = shop
    model = BalancedSLIM(l1=0, l2=5, balance_for="a", use_ratings=True, tol=1e-6)
    model.fit(ratings, user_group=people["user", "team"])
    history = {"i001": 5, "i002": 2, "i007": 4}
    matrix, wanted = dense(ratings, values=True), np.zeros(40 + 1 + 80)
    wanted[numbered(history)] = list(history.values())
    signs = np.where(people["team"] == "a", 1, -1)
    design = np.vstack([matrix.T, np.sqrt(balance) * signs, np.sqrt(5) * np.eye(80)])
    scores = optimize.nnls(design, wanted)[0] @ matrix
    scores[numbered(history)] = -1

    lists = model.recommend(history=history, group=group, k=5)

    assert numbered(lists["item"]) == np.argsort(-scores)[:5].tolist()
    np.testing.assert_allclose(lists["score"], -np.sort(-scores)[:5], atol=1e-3)
    assert model.top_items(history=history, group=group, k=5).scores == lists["score"].to_list()


def test_a_table_of_new_users_is_served_as_each_alone(model):
    history = pl.DataFrame({"user": [1, 1, 1, 2, 3], "item": ["i001", "i005", "?", "i009", "?"]})
    with pytest.warns(DataWarning, match="does not know the items|no known item"):
        lists = model.recommend(history=history, group={1: "a", 2: "a", 3: "a"}, k=4)
    for (user,), rows in history.group_by("user"):
        alone = model.top_items(history=rows["item"].to_list() * 2, group="a", k=4)
        rows = lists.filter(user=user)
        assert alone == (rows["item"].to_list(), rows["score"].to_list(), rows["fallback"][0])


def test_a_known_history_on_the_item_side_gives_the_known_list(shop):
    model = BalancedSLIM(min_rating=3).fit(shop[0])
    assert model.recommend(history=shop[0]).equals(model.recommend())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "k must"),
        ({"unknown": "skip"}, "'popular', 'error'"),
        ({"group": "a"}, "goes with a history"),
        ({"history": ["i001"], "users": ["u001"]}, "either"),
        ({"history": ["i001"], "group": "c"}, "no group 'c'"),
        ({"history": {"i001": -1e30}}, "rating"),
        ({"history": ["nothing"], "unknown": "error"}, "'nothing'"),
    ],
)
def test_bad_requests_are_named(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model.recommend(**arguments)


def fingerprint(n_jobs):
    matrix = sparse.random(700, 60, density=0.15, random_state=0)
    model = BalancedSLIM(n_jobs=n_jobs).fit(matrix, user_group=np.arange(700) % 3)
    lists = model.recommend([*range(0, 700)], k=3)
    return model.weights_.data.tobytes(), lists["item"].to_list(), lists["score"].to_list()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_same_bits_on_any_threads_and_after_a_fork():
    expected = fingerprint(1)
    assert fingerprint(8) == expected
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(fingerprint, [None, 2])) == [expected] * 2
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fingerprint, [2]).get(timeout=60) == expected
