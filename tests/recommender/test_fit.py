import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from recommender.shop import dense, make_shop
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import ElasticNet

from evenrank import BalancedSLIM
from evenrank.errors import DataWarning, InputError

L1, L2, BALANCE = 0.2, 2.0, 10.0


def oracle(matrix, labels, shares, balanced):
    """scikit-learn's elastic net, with one more column for each group's part of the term."""
    names = sorted(shares)
    member = np.array([[label == name for name in names] for label in labels], float)
    contrasts = member - member.sum(axis=1, keepdims=True) * [shares[name] for name in names]
    weights = np.zeros((len(matrix), len(matrix)))
    for target in range(len(matrix)):
        others = np.flatnonzero(matrix.any(axis=1) & (np.arange(len(matrix)) != target))
        design = np.hstack([matrix, np.sqrt(2 * BALANCE * balanced[target]) * contrasts])[others].T
        wanted = np.append(matrix[target], np.zeros(len(names)))
        net = ElasticNet(
            alpha=(L1 + L2) / len(design),
            l1_ratio=L1 / (L1 + L2),
            positive=True,
            fit_intercept=False,
            tol=1e-9,
            max_iter=100_000,
        )
        weights[target, others] = net.fit(design, wanted).coef_ if wanted.any() else 0
    return weights


VARIANTS = {
    "equal": {},
    "plain": {"balance": 0},
    "proportional": {"shares": "proportional"},
    "given": {"shares": {"x": 2, "Y": 1, "z": 1}},
    "chosen": {"balance_for": "x"},
    "ratings": {"use_ratings": True},
    "threshold": {"min_rating": 3},
    "ratings over a threshold": {"use_ratings": True, "min_rating": 3},
}


@pytest.mark.parametrize("side", ["users", "items"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_weights_equal_an_elastic_net_on_the_augmented_matrix(side, variant):
    params = {"l1": L1, "l2": L2, "balance": BALANCE, "tol": 1e-6, **VARIANTS[variant]}
    stars = dense(make_shop(len(variant), users=22, items=18)[0], values=True)
    stars[3], stars[:, 5] = 0, 0
    matrix = np.where(stars >= params.get("min_rating", 1), stars, 0)
    matrix = matrix if params.get("use_ratings") else (matrix > 0) * 1.0
    matrix = matrix if side == "users" else matrix.T
    labels = np.resize(["x", "y", "z", "y", None], len(matrix))
    sizes = {name: np.sum((labels == name) & matrix.any(axis=1)) for name in "xyz"}
    parts = {"proportional": sizes, "given": {"x": 2, "y": 1, "z": 1}}.get(
        variant, dict.fromkeys("xyz", 1)
    )
    shares = {name: part / sum(parts.values()) for name, part in parts.items()}
    balanced = labels == "x" if variant == "chosen" else np.full(len(labels), variant != "plain")

    with pytest.warns(DataWarning, match="have no group"):
        model = BalancedSLIM(**params).fit(
            sparse.coo_array(stars), **{"user_group" if side == "users" else "group": labels}
        )

    assert model.neighbors_ == side
    assert model.converged_
    expected = oracle(matrix, labels, shares, balanced)
    np.testing.assert_allclose(model.weights_.toarray(), expected, atol=2e-4)


def test_every_way_to_give_groups_gives_the_same_model(shop):
    ratings, people, _ = shop
    joined = ratings.join(people, on="user")
    in_pandas = joined.to_pandas().sample(frac=1, random_state=0)
    by_id = people.to_pandas().set_index("user")["team"][::-1]
    ways = [
        (joined, "TEAM"),
        (joined, ["team"]),
        (joined, joined["team"]),
        (joined, joined["team"].to_list()),
        (in_pandas, in_pandas["team"]),
        (in_pandas, by_id),
        (in_pandas, by_id.astype("category")),
        (ratings.reverse(), by_id.to_dict()),
        (ratings, people["user", "team"].to_pandas()),
        (sparse.csr_matrix(dense(ratings)), people["team"].to_numpy()),
        (sparse.csc_array(dense(ratings)), by_id[::-1]),
    ]
    first, *others = (BalancedSLIM().fit(data, user_group=given).weights_ for data, given in ways)
    assert first.nnz
    assert all((first != other).nnz == 0 for other in others)


def test_crossed_columns_are_balanced_as_one_attribute(shop):
    ratings, people, _ = shop
    model = BalancedSLIM(l1=0.1, l2=5, balance=1e5).fit(ratings, user_group=people)
    shares = model.neighborhoods().select(pl.selectors.starts_with("share_"))
    assert shares.columns == [f"share_{t} & {a}" for t in "ab" for a in ["old", "young"]]
    np.testing.assert_allclose(shares.to_numpy(), 0.25, atol=1e-3)


def test_neighborhoods_report_each_groups_share(model, shop):
    _, people, goods = shop
    labels, name = (
        (people["team"], "a") if model.neighbors_ == "users" else (goods["maker"], "small")
    )
    weights = model.weights_.toarray()
    share = weights[:, labels == name].sum(axis=1) / weights.sum(axis=1)
    found = model.neighborhoods()
    np.testing.assert_allclose(found[f"share_{name}"], share, rtol=1e-5)
    np.testing.assert_allclose(found["imbalance"], np.abs(share - 0.5), atol=1e-6)
    assert found["neighbors"].to_list() == np.count_nonzero(weights, axis=1).tolist()
    assert found["group"].to_list() == labels.to_list()


def test_repeated_pairs_keep_their_highest_rating(shop):
    ratings = shop[0]
    lower = ratings.head(7).with_columns(pl.col("rating") // 2)
    with pytest.warns(DataWarning, match="merged 7 rows"):
        merged = BalancedSLIM(use_ratings=True).fit(pl.concat([lower, ratings]))
    assert (merged.weights_ != BalancedSLIM(use_ratings=True).fit(ratings).weights_).nnz == 0


def test_default_penalties_follow_the_scale_of_the_ratings(shop):
    stars = sparse.csr_matrix(dense(shop[0], values=True))
    small, large = (BalancedSLIM(use_ratings=True).fit(stars * scale) for scale in (1, 64))
    assert small.weights_.nnz
    np.testing.assert_allclose(small.weights_.toarray(), large.weights_.toarray(), atol=1e-4)


def test_a_group_without_interactions_does_not_shrink_the_weights(shop):
    matrix = sparse.csr_matrix(np.vstack([dense(shop[0]), np.zeros(40)]))
    teams = shop[1]["team"].to_list()
    with pytest.warns(DataWarning, match="left out of the balance.*'c'"):
        model = BalancedSLIM().fit(matrix, user_group=[*teams, "c"])
    without = BalancedSLIM().fit(matrix[:-1], user_group=teams)
    np.testing.assert_allclose(
        model.weights_[:-1, :-1].toarray(), without.weights_.toarray(), atol=1e-4
    )


def test_spellings_of_a_group_are_one_group(shop):
    ratings, people, _ = shop
    teams = dict(people["user", "team"].iter_rows()) | {"u000": "A", "u003": "a "}
    with pytest.warns(DataWarning, match="count as one"):
        model = BalancedSLIM().fit(ratings, user_group=teams)
    assert set(model.neighborhoods()["group"]) == {"a", "b"}


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, ""])
def test_a_missing_group_is_unknown_and_counted(shop, missing):
    ratings, people, _ = shop
    teams = dict(people["user", "team"][1:].iter_rows()) | {"u001": missing}
    with pytest.warns(DataWarning, match="2 of 80 users have no group"):
        model = BalancedSLIM().fit(ratings, user_group=teams)
    assert model.neighborhoods()["group"].null_count() == 2


def test_groups_on_the_other_side_balance_nothing_and_say_so(shop):
    with pytest.warns(DataWarning, match="nothing to balance"):
        model = BalancedSLIM(neighbors="items").fit(shop[0], user_group=shop[1])
    assert (model.weights_ != BalancedSLIM().fit(shop[0]).weights_).nnz == 0


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"neighbors": "user"}, "choose from 'users', 'items'"),
        ({"shares": "even"}, "'equal', 'proportional'"),
        ({"shares": {"a": 1}}, "lacks 'b'"),
        ({"shares": {"a": 1, "c": 1}}, "no group 'c'"),
        ({"shares": {"a": 0, "b": 0}}, "with a share"),
        ({"shares": {"a": -1, "b": 2}}, "share of 'a'"),
        ({"balance_for": ["c"]}, "no group 'c'"),
        ({"neighbors": "items", "balance_for": "a"}, "need group="),
        ({"l1": -1}, "l1 must"),
        ({"balance": float("nan")}, "balance must"),
        ({"min_rating": 6}, "nothing to learn"),
        ({"use_ratings": "no"}, "True or False"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_settings_are_named(shop, params, message):
    with pytest.raises(InputError, match=message):
        BalancedSLIM(**params).fit(shop[0], user_group=shop[1]["user", "team"])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, -1e30, 1e30])
def test_a_bad_rating_is_refused_with_its_place(bad):
    table = pd.DataFrame({"user": [1, 1, 2], "item": [1, 2, 1], "Stars": [1, bad, 2]})
    with pytest.raises(InputError, match=r"'Stars'.* row 2"):
        BalancedSLIM().fit(table)
    with pytest.raises(InputError, match="row 0, column 1"):
        BalancedSLIM().fit(sparse.csr_matrix([[1, bad], [2, 0]]))


def test_bad_groups_are_refused(shop):
    ratings = shop[0]
    torn = ratings.with_columns(team=pl.col("rating") % 2)
    for data, groups, message in [
        (torn, "team", "user 'u000' has more than one group"),
        (ratings.with_columns(team=pl.lit("a")), "team", "only the group 'a'"),
        (ratings, "timestamp", "Is it an id"),
        (ratings, "team", "no column 'team'"),
        (ratings, shop[1]["team"].to_numpy(), "by id"),
        (sparse.eye(4), ["a", "b"], "array of 4"),
    ]:
        with pytest.raises(InputError, match=message):
            BalancedSLIM().fit(data, user_group=groups)


def test_ratings_are_needed_to_use_them(shop):
    with pytest.raises(InputError, match="need a column of ratings"):
        BalancedSLIM(use_ratings=True).fit(shop[0]["user", "item"])


def test_the_callers_matrix_is_left_alone():
    matrix = sparse.csr_matrix(([2.0, 0.0, 1.0, 3.0], [1, 0, 1, 0], [0, 3, 4]))
    before = copy.deepcopy(matrix)
    with pytest.warns(DataWarning, match="smaller l1"):
        BalancedSLIM().fit(matrix)
    assert (matrix.data.tolist(), matrix.indices.tolist()) == (
        before.data.tolist(),
        before.indices.tolist(),
    )


def test_it_follows_the_estimator_conventions(model):
    copied = clone(model)
    assert copied.get_params() == model.get_params()
    assert not hasattr(copied, "weights_")
    with pytest.raises(InputError, match="call fit first"):
        copied.recommend()
    assert copied.set_params(balance=3).balance == 3
    with pytest.raises(InputError, match="no parameter 'alpha'"):
        copied.set_params(alpha=1)
    assert repr(BalancedSLIM(l1=0.5)) == "BalancedSLIM(l1=0.5)"
    model.top_items(history=["i001"])
    assert pickle.loads(pickle.dumps(model)).recommend().equals(model.recommend())
