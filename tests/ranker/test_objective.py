import copy
import inspect
import io
import pickle
import sys

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from ranker.oracles import plain_rates
from ranker.samples import biased

from evenrank import FairObjective, FairRanker, FairRegressor
from evenrank.errors import InputError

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


def lightgbm_wrapper(objective, kind=lightgbm.LGBMRegressor, **parameters):
    return kind(
        objective=objective, **{"n_estimators": 40, "n_jobs": 1, "verbose": -1} | parameters
    )


def xgboost_wrapper(objective, **parameters):
    return xgboost.XGBRegressor(
        objective=objective, **{"n_estimators": 40, "n_jobs": 1} | parameters
    )


def by_lightgbm_wrapper(objective):
    booster = lightgbm_wrapper(objective).fit(X, Y).booster_
    return booster.predict(X, num_iteration=objective.best_round_, num_threads=1)


def by_xgboost_wrapper(objective):
    model = xgboost_wrapper(objective, max_depth=3).fit(X, Y)
    return model.predict(X, iteration_range=(0, objective.best_round_))


def stopped_by_lightgbm(objective):
    stopping = [lightgbm.early_stopping(30, verbose=False)]
    model = lightgbm_wrapper(objective, metric="l2")
    # LightGBM 4.7 has new names for the rows that decide when to stop.
    has_new_names = "eval_X" in inspect.signature(model.fit).parameters
    watched = {"eval_X": X, "eval_y": -Y} if has_new_names else {"eval_set": [(X, -Y)]}
    model.fit(X, Y, **watched, callbacks=stopping)
    assert model.booster_.current_iteration() < objective.best_round_
    return model.predict(X, num_iteration=objective.best_round_)


def stopped_by_xgboost(objective):
    model = xgboost_wrapper(objective, max_depth=3, early_stopping_rounds=30)
    model.fit(X, Y, eval_set=[(X, -Y)], verbose=False)
    assert model.best_iteration + 1 < objective.best_round_
    return model.predict(X)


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
    assert (objective.satisfied_, objective.checks_) == (None, [])
    assert objective.judge(scores) is objective.satisfied_ is True
    (check,) = objective.checks_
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


@pytest.mark.parametrize(
    "train",
    [
        stopped_by_lightgbm,
        stopped_by_xgboost,
        lambda given: by_lightgbm(given, boosting="dart", drop_rate=0.3),
        lambda given: lightgbm_wrapper(given, boosting_type="dart").fit(X, Y).predict(X),
        lambda given: by_xgboost(given, rounds=20, booster="dart", rate_drop=0.3),
        lambda given: xgboost_wrapper(given, booster="gblinear").fit(X, Y).predict(X),
    ],
)
def test_the_verdict_is_of_the_model_that_is_kept(train):
    objective = objective_of()
    scores = train(objective)
    assert objective.satisfied_ is None
    assert objective.judge(scores) == (true_gap(scores) <= 0.02)
    assert objective.checks_[0]["value"] == pytest.approx(true_gap(scores))
    assert np.corrcoef(scores, Y)[0, 1] > 0.4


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
        drawn = objective_of(held_out=0.2, tolerance=1)
        assert not drawn.judge(train(drawn, rounds=2, start=start))
        assert drawn.checks_[0]["verdict"] == "inconclusive"
        assert "started from a model's scores" in drawn.checks_[0]["note"]


def test_a_second_training_starts_afresh():
    objective, data = objective_of(), lightgbm.Dataset(X, Y)
    objective(X[:, 0])
    first = by_lightgbm(objective, data=data)
    np.testing.assert_array_equal(first, by_lightgbm(objective_of()))
    short = by_lightgbm(objective, rounds=3, data=data)
    assert not objective.judge(short)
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
    # The best of the distinct models, found without the objective's count of rounds.
    replay, distinct = objective_of(tolerance=1), list({s.tobytes(): s for s in calls}.values())
    for scores in distinct:
        replay(scores)
    np.testing.assert_allclose(kept, distinct[replay.best_round_], atol=1e-9)


def test_a_model_that_was_trained_elsewhere_passes_only_on_rows_that_are_vouched_for():
    drawn, scores = objective_of(held_out=0.2, tolerance=1), Y + X[:, 0]
    assert not drawn.judge(scores)
    assert drawn.checks_[0]["verdict"] == "inconclusive"
    assert drawn.checks_[0]["value"] == pytest.approx(true_gap(scores, drawn.held_out_))
    assert objective_of(held_out=drawn.held_out_, tolerance=1).judge(scores)


def test_the_limit_for_new_queries_covers_their_gap():
    objective, new = objective_of(), biased(1, rows=12_000, n_queries=600)
    booster = lightgbm.train(QUIET | {"objective": objective}, lightgbm.Dataset(X, Y), 40)
    seen, unseen = (
        booster.predict(rows, num_iteration=objective.best_round_, num_threads=1)
        for rows in (X, new["X"])
    )
    objective.judge(seen)
    rates = plain_rates("cross_group", new["query"], new["y"], new["group"], unseen)
    assert max(true_gap(seen), np.ptp(rates)) < objective.gap_bounds_["cross_group"] < 0.15


def test_scores_that_know_the_label_pass_only_on_the_users_word():
    leaked = Y + X[:, 0] / 100
    assert not (doubting := objective_of()).judge(leaked)
    assert doubting.gap_bounds_ == {"cross_group": None}
    assert objective_of(trust_features=True).judge(leaked)


def test_no_constraint_gives_no_verdict():
    assert objective_of(constraint=None).judge(X[:, 0]) is None


def test_more_training_withdraws_a_verdict():
    objective, scores = objective_of(tolerance=1), Y + X[:, 0]
    for train in (objective, lambda scores: objective.batch(scores, np.arange(len(Y)))):
        assert objective.judge(scores)
        train(scores)
        assert (objective.satisfied_, objective.checks_) == (None, [])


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


def test_a_booster_cannot_pass_on_its_training_rows():
    objective = objective_of(held_out=0, tolerance=1)
    scores = by_lightgbm(objective, rounds=5)
    assert not objective.judge(scores)
    assert (objective.checks_[0]["rows"], objective.checks_[0]["verdict"]) == (
        "train",
        "inconclusive",
    )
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


@pytest.mark.parametrize(
    "train",
    [
        lambda given: lightgbm_wrapper(given, n_estimators=2, num_leaves=2).fit(X, Y),
        lambda given: xgboost_wrapper(given, n_estimators=2, max_depth=1).fit(X, Y),
        lambda given: lightgbm.train(QUIET | {"objective": given}, lightgbm.Dataset(X, Y), 2),
        lambda given: xgboost.train({"nthread": 1}, xgboost.DMatrix(X, Y), 2, obj=given),
    ],
)
def test_a_pickled_model_holds_no_rows(train):
    objective = objective_of()
    model, dumped = train(objective), io.BytesIO()
    objective.judge(X[:, 0])
    joblib.dump(copy.deepcopy(model), dumped)
    stored = pickle.dumps(model), dumped.getvalue()
    # The same booster with an objective of two rows is smaller by less than a byte a row.
    if isinstance(getattr(model, "objective", None), FairObjective):
        model.objective = model._objective = FairObjective([1, 0], constraint=None, held_out=0)
        assert len(stored[0]) - len(pickle.dumps(model)) < 1200
    assert not any(b"Candidates" in data or b"Groups" in data for data in stored)


def test_a_pickled_objective_keeps_its_results_and_cannot_train():
    objective = objective_of()
    objective.judge(scores := by_lightgbm(objective))
    copied = pickle.loads(pickle.dumps(objective))
    assert (copied.satisfied_, copied.checks_) == (True, objective.checks_)
    assert copied.best_round_ == objective.best_round_
    for call in (copied, copied.judge, lambda scores: copied.batch(scores[:1], [0])):
        with pytest.raises(InputError, match="was pickled"):
            call(scores)


def test_equal_weights_change_nothing():
    for wrapper in (lightgbm_wrapper, xgboost_wrapper):
        plain, weighted = (wrapper(objective_of(), n_estimators=3) for _ in range(2))
        weighted.fit(X, Y, sample_weight=np.full(len(Y), 2.0))
        np.testing.assert_array_equal(weighted.predict(X), plain.fit(X, Y).predict(X))


@pytest.mark.parametrize("estimator", [FairRanker, FairRegressor])
def test_our_estimators_take_no_weights_either(estimator):
    with pytest.raises(TypeError, match="sample_weight"):
        estimator().fit(X, Y, group=GROUPS, sample_weight=1 + Y)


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
        (lambda given: given(X[:, 0], xgboost.DMatrix(X, Y, weight=1 + Y)), "weights"),
        (lambda given: lightgbm_wrapper(given).fit(X, Y, sample_weight=1 + Y), "weights"),
        (lambda given: lightgbm_wrapper(given, class_weight={0: 1, 1: 3}).fit(X, Y), "weights"),
        (lambda given: xgboost_wrapper(given).fit(X, Y, sample_weight=1 + Y), "weights"),
        (
            lambda given: lightgbm_wrapper(given, lightgbm.LGBMRanker).fit(X, Y, group=[20] * 150),
            "queries",
        ),
        (lambda given: given.judge(X[UNSEEN, 0]), "each of 3,000 rows"),
        (lambda given: given(X[:, 0], xgboost.DMatrix(X, Y[::-1].copy())), "same order"),
        (lambda given: given(Y[::-1], X[:, 0]), "same order"),
        (lambda given: given(np.where(Y, 1, np.nan)), "not finite"),
        (lambda given: given(["a"] * 3000), "must be numbers"),
        (lambda given: given.batch([1.0], [3000]), "row numbers"),
        (lambda _: objective_of(query=QUERY[1:]), "y has 3,000 rows but query has 2,999"),
        (lambda _: objective_of(held_out=UNSEEN[1:]), "for each row"),
        (lambda _: objective_of(held_out=Y == 0), "held-out data has no pairs"),
        (lambda _: objective_of(constraint="user_group"), "each query's group"),
        (lambda _: FairObjective(pd.Series(Y), group=pd.Series(GROUPS)[::-1]), "pandas index"),
        (lambda _: FairObjective("label"), "a label for each row"),
    ],
)
def test_what_would_make_the_verdict_untrue_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(objective_of())
