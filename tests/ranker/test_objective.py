import copy
import pickle
import sys

import lightgbm
import numpy as np
import pytest
import xgboost
from ranker.oracles import plain_rates
from ranker.samples import biased

from evenrank import FairObjective
from evenrank.errors import DataWarning, InputError

DATA = biased(0, rows=3000, n_queries=150)
X, Y, QUERY, GROUPS = DATA.values()
UNSEEN = QUERY % 3 == 0
QUIET = {"verbosity": -1, "num_threads": 1, "num_leaves": 8}


def objective_of(**changes):
    given = {"query": QUERY, "group": GROUPS, "tolerance": 0.02, "held_out": UNSEEN}
    return FairObjective(Y, **given | changes)


def true_gap(scores, rows=UNSEEN):
    scores = scores.astype(float)
    return np.ptp(plain_rates("cross_group", QUERY[rows], Y[rows], GROUPS[rows], scores[rows]))


def by_lightgbm(objective, rounds=40, data=None, start=None, **parameters):
    """The scores of the rounds to keep."""
    parameters = QUIET | {"objective": objective} | parameters
    booster = lightgbm.train(parameters, data or lightgbm.Dataset(X, Y), rounds, init_model=start)
    earlier = start.current_iteration() if start else 0
    return booster.predict(X, num_iteration=earlier + objective.best_round_, num_threads=1)


def by_xgboost(objective, rounds=40, start=None, **parameters):
    data, parameters = xgboost.DMatrix(X, Y, nthread=1), {"nthread": 1, "max_depth": 3} | parameters
    booster = xgboost.train(parameters, data, rounds, obj=objective, xgb_model=start)
    earlier = start.num_boosted_rounds() if start else 0
    return booster.predict(data, iteration_range=(0, earlier + objective.best_round_))


def by_lightgbm_wrapper(objective):
    model = lightgbm.LGBMRegressor(objective=objective, n_estimators=40, n_jobs=1, verbose=-1)
    return model.fit(X, Y).booster_.predict(X, num_iteration=objective.best_round_, num_threads=1)


def by_xgboost_wrapper(objective):
    model = xgboost.XGBRegressor(objective=objective, n_estimators=40, max_depth=3, n_jobs=1)
    return model.fit(X, Y).predict(X, iteration_range=(0, objective.best_round_))


def by_batches(objective):
    rng, weights, kept = np.random.default_rng(0), np.zeros(6), []
    for _ in range(30):
        kept.append(X @ weights)
        objective(kept[-1])
        batches = rng.integers(3, size=150)[QUERY]
        for rows in (np.flatnonzero(batches == batch) for batch in range(3)):
            weights -= X[rows].T @ objective.batch(X[rows] @ weights, rows)[0] / len(rows)
    return kept[objective.best_round_]


def assert_truly_met(objective, scores):
    (check,) = objective.checks_
    assert objective.satisfied_
    assert (check["verdict"], check["rows"], check["required"]) == ("pass", "held_out", 0.02)
    assert check["value"] == pytest.approx(true_gap(scores))
    assert check["value"] <= 0.02
    assert np.corrcoef(scores, Y)[0, 1] > 0.5


@pytest.mark.parametrize(
    "train",
    [
        by_lightgbm,
        by_xgboost,
        by_lightgbm_wrapper,
        by_xgboost_wrapper,
        by_batches,
        lambda given: by_lightgbm(given, bagging_fraction=0.5, bagging_freq=1),
        lambda given: by_xgboost(given, subsample=0.5),
    ],
)
def test_the_kept_rounds_have_the_gap_that_is_reported(train):
    objective = objective_of()
    assert_truly_met(objective, train(objective))


def test_a_trained_model_is_continued():
    seen = X[~UNSEEN], Y[~UNSEEN]
    starts = {
        by_lightgbm: lightgbm.train(QUIET, lightgbm.Dataset(*seen), 20),
        by_xgboost: xgboost.train({"nthread": 1, "max_depth": 3}, xgboost.DMatrix(*seen), 10),
    }
    assert true_gap(starts[by_lightgbm].predict(X, num_threads=1)) > 0.1
    for train, start in starts.items():
        objective = objective_of()
        assert_truly_met(objective, train(objective, start=start))
        with pytest.warns(DataWarning, match="counts only the rounds that are added.*not seen"):
            train(objective_of(held_out=0.2), rounds=2, start=start)


def test_a_second_training_starts_afresh():
    objective, data = objective_of(), lightgbm.Dataset(X, Y)
    objective(X[:, 0])
    first = by_lightgbm(objective, data=data)
    np.testing.assert_array_equal(first, by_lightgbm(objective_of()))
    short = by_lightgbm(objective, rounds=3, data=data)
    assert not objective.satisfied_
    assert objective.checks_[0]["value"] == pytest.approx(true_gap(short))
    assert_truly_met(objective, by_xgboost(objective))


def test_rounds_that_lightgbm_drops_are_not_counted():
    # Each round sees one feature, and only some have a split that gains this much.
    objective, calls = objective_of(tolerance=1), []

    def watched(scores, data):
        calls.append(scores.copy())
        return objective(scores, data)

    parameters = {"objective": watched, "feature_fraction": 0.17, "min_gain_to_split": 20}
    booster = lightgbm.train(QUIET | parameters, lightgbm.Dataset(X, Y), 30)
    assert 3 < booster.current_iteration() < 25
    kept = booster.predict(X, num_iteration=objective.best_round_, num_threads=1)
    assert objective.checks_[0]["value"] == pytest.approx(true_gap(kept))


def test_nothing_passes_before_a_round_has_been_seen_to_end():
    objective = objective_of(tolerance=1)
    assert (objective.satisfied_, objective.checks_) == (False, [])
    objective(Y + X[:, 0])
    assert (objective.satisfied_, objective.best_round_) == (False, 0)
    assert objective.checks_[0]["verdict"] == "inconclusive"
    objective(Y + X[:, 4])
    assert (objective.satisfied_, objective.best_round_) == (True, 1)


def test_learning_by_heart_meets_nothing():
    """Noise cannot order unseen rows, however well the trees fit the others."""
    noise = np.random.default_rng(0).normal(size=X.shape)
    objective = objective_of(held_out=0.2, tolerance=1)
    booster = lightgbm.train(
        QUIET | {"objective": objective, "num_leaves": 200, "min_data_in_leaf": 2},
        lightgbm.Dataset(noise, Y),
        15,
    )
    unseen = objective(np.zeros(len(Y)))[1] < 1e-9
    assert unseen.mean() == pytest.approx(0.2, abs=0.03)
    assert not set(QUERY[unseen]) & set(QUERY[~unseen])
    scores = booster.predict(noise, num_threads=1)
    assert abs(np.corrcoef(scores[unseen], Y[unseen])[0, 1]) < 0.15
    assert np.corrcoef(scores[~unseen], Y[~unseen])[0, 1] > 0.5


def test_with_nothing_held_out_the_checks_say_so():
    objective = objective_of(held_out=0)
    with pytest.warns(DataWarning, match="about the training rows"):
        scores = by_lightgbm(objective, rounds=5)
    assert objective.checks_[0]["rows"] == "train"
    assert objective.checks_[0]["value"] == pytest.approx(true_gap(scores, slice(None)))


def test_gradients_follow_their_rows_in_any_order_or_batch():
    order, scores = np.random.default_rng(0).permutation(len(Y)), X[:, 0].round(1)
    plain = objective_of(held_out=0.2)
    shuffled = FairObjective(Y[order], query=QUERY[order], group=GROUPS[order], tolerance=0.02)
    expected = np.array(plain(scores))
    np.testing.assert_allclose(shuffled(scores[order]), expected[:, order], atol=1e-10)
    np.testing.assert_allclose(plain.batch(scores[order], order), expected[:, order], atol=1e-10)


def test_it_is_its_own_deep_copy_and_needs_no_booster(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    objective = objective_of()
    objective(X[:, 0])
    assert copy.deepcopy({"objective": objective})["objective"] is objective
    assert pickle.loads(pickle.dumps(objective)).checks_ == objective.checks_


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda given: by_lightgbm(given, data=lightgbm.Dataset(X, Y[::-1].copy())), "same order"),
        (
            lambda given: by_lightgbm(given, data=lightgbm.Dataset(X, Y, group=[20] * 150)),
            "queries",
        ),
        (lambda given: by_lightgbm(given, data=lightgbm.Dataset(X, Y, weight=1 + Y)), "weights"),
        (lambda given: by_lightgbm(given, data=lightgbm.Dataset(X[:99], Y[:99])), "3,000 rows"),
        (lambda given: by_lightgbm(given, boosting="dart"), "DART"),
        (lambda given: given(X[:, 0], xgboost.DMatrix(X, Y[::-1].copy())), "same order"),
        (lambda given: given(Y[::-1], X[:, 0]), "same order"),
        (lambda given: given(np.where(Y, 1, np.nan)), "not finite"),
        (lambda given: given(["a"] * 3000), "must be numbers"),
        (lambda given: given.batch([1.0], [3000]), "row numbers"),
        (lambda _: objective_of(query=QUERY[1:]), "y has 3,000 rows but query has 2,999"),
        (lambda _: objective_of(held_out=UNSEEN[1:]), "for each row"),
        (lambda _: objective_of(held_out=Y == 0), "held-out data has no pairs"),
        (lambda _: objective_of(constraint="user_group"), "each query's group"),
        (lambda _: FairObjective("label"), "a label for each row"),
    ],
)
def test_what_would_make_the_verdict_untrue_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(objective_of())
