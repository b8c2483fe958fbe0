import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest
from ranker.samples import biased
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_regressor_data_not_an_array

from evenrank import FairRanker, FairRegressor
from evenrank.errors import DataWarning, InputError, MissingExtraError
from evenrank.metrics import pair_index

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
DATA = biased(0, rows=600, n_queries=20)
MODELS = [
    FairRanker(),
    FairRanker(model="trees", n_rounds=10),
    FairRanker(mixture=True, tolerance=0.002),
    FairRegressor(constraint=["parity", "in_group"], tolerance=0.03),
]


def fitted_scores(model, data=DATA):
    return clone(model).fit(**data).predict(DATA["X"], query=DATA["query"])


def messy_frame():
    X, rows = DATA["X"], np.arange(600)
    return pd.DataFrame(
        {
            "huge": X[:, 0] * 1e12 + 1e15,
            "tiny": X[:, 1] * 1e-9,
            "gappy": np.where(rows % 7, X[:, 4], np.nan),
            "grade": pd.Series(np.where(X[:, 4] > 0, "High", "low")).where(rows % 11 > 0),
            "flag": X[:, 2] > 0,
            "empty": np.nan,
            "day": pd.to_datetime([date(2020, 1, 1) + timedelta(int(row)) for row in rows]),
        }
    )


@pytest.mark.parametrize("model", MODELS)
def test_row_order_plays_no_part(model):
    order = np.random.default_rng(1).permutation(600)
    shuffled = {name: values[order] for name, values in DATA.items()}
    np.testing.assert_array_equal(fitted_scores(model, shuffled), fitted_scores(model))


@pytest.mark.parametrize("model", MODELS)
def test_the_same_bits_on_any_threads_and_after_a_fork(model, monkeypatch):
    monkeypatch.setattr(pair_index, "_BLOCK_ROWS", 200)
    expected = fitted_scores(clone(model).set_params(n_jobs=1))
    results = [fitted_scores(clone(model).set_params(n_jobs=8))]
    with ThreadPoolExecutor(2) as threads:
        results += threads.map(fitted_scores, [model, model])
    with multiprocessing.get_context("fork").Pool(1) as child:
        results.append(child.apply_async(fitted_scores, [model]).get(60))
    for scores in results:
        np.testing.assert_array_equal(scores, expected)


def test_pipelines_and_searches():
    X, y, query, groups = DATA.values()
    pipeline = make_pipeline(StandardScaler(), FairRanker(tolerance=0.02))
    pipeline.fit(X, y, fairranker__query=query, fairranker__group=groups)
    assert pipeline[-1].satisfied_
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(pipeline)).predict(X), pipeline.predict(X)
    )
    with config_context(enable_metadata_routing=True):
        ranker = FairRanker().set_fit_request(query=True, group="protected")
        search = GridSearchCV(
            ranker.set_score_request(query=True), {"tolerance": [0.01, 1]}, cv=GroupKFold(2)
        )
        search.fit(X, y, query=query, protected=groups, groups=query)
    assert search.best_params_ == {"tolerance": 1}


def test_containers_give_one_model():
    expected = fitted_scores(FairRanker())
    for convert in (pd.DataFrame, pl.DataFrame, sparse.csr_matrix, np.ndarray.tolist):
        names = np.array(["a", "b"])[DATA["group"]].tolist()
        data = DATA | {"X": convert(DATA["X"]), "y": pd.Series(DATA["y"]), "group": names}
        np.testing.assert_array_equal(fitted_scores(FairRanker(), data), expected)


@pytest.mark.parametrize("family", ["linear", "trees"])
def test_messy_features_are_handled_alike_at_prediction(family):
    frame = messy_frame()
    ranker = FairRanker(model=family, n_rounds=20, tolerance=0.05).fit(**DATA | {"X": frame})
    assert list(ranker.feature_names_in_) == list(frame)
    assert {"gappy is missing", "grade = high"} < set(ranker.terms_)
    assert ranker.score(frame, DATA["y"], query=DATA["query"]) > 0.75
    scores = ranker.predict(frame)
    reordered = frame[frame.columns[::-1]].assign(extra=1, grade=frame["grade"].str.upper())
    np.testing.assert_array_equal(ranker.predict(reordered), scores)
    np.testing.assert_array_equal(ranker.predict(frame[:1]), scores[:1])
    assert ranker.predict(frame[:0]).shape == (0,)
    assert np.isfinite(ranker.predict(frame[:50].assign(grade="new", tiny=1e308, huge=None))).all()
    with pytest.raises(InputError, match="no column 'tiny'"):
        ranker.predict(frame.drop(columns="tiny"))


def test_categorical_codes_are_not_taken_for_amounts():
    codes = np.array([30, 10, 20])[DATA["y"]]
    for frame in [
        pd.DataFrame({"code": pd.Categorical(codes)}),
        pl.DataFrame({"code": codes.astype(str)}, {"code": pl.Categorical}),
    ]:
        ranker = FairRanker(constraint=None).fit(frame, DATA["y"])
        assert ranker.terms_ == ["code = 10", "code = 20", "code = 30"]
        assert ranker.score(pl.DataFrame({"code": codes}), DATA["y"]) == 1


def test_anything_that_converts_to_an_array_is_taken():
    check_regressor_data_not_an_array("FairRegressor", FairRegressor())


def test_forgotten_groups_are_pointed_out():
    with pytest.warns(DataWarning, match="no fairness constraint"):
        FairRanker(tolerance=0.02).fit(DATA["X"], DATA["y"])


def test_one_wild_value_does_not_spoil_a_feature():
    X = DATA["X"].copy()
    X[0, 0] = X[1, 4] = 1e15
    clean, wild = (
        FairRanker().fit(features, DATA["y"], query=DATA["query"]) for features in (DATA["X"], X)
    )
    assert wild.results_["train"]["error"] < clean.results_["train"]["error"] + 0.02


def test_groups_are_crossed_merged_and_unknown():
    sex = np.array(["F", "M"], dtype=object)[DATA["group"]]
    sex[np.flatnonzero(sex == "F")[:5]] = "f "
    sex[-3:] = None
    groups = pd.DataFrame({"sex": sex, "region": np.where(np.arange(600) % 2, "NA", "EU")})
    with pytest.warns(DataWarning, match="3 rows have no group"):
        ranker = FairRanker(constraint="marginal", tolerance=0.05).fit(**DATA | {"group": groups})
    names = [rate["group"] for rate in ranker.results_["train"]["rates"]]
    assert names == ["F & EU", "F & NA", "M & EU", "M & NA"]


@pytest.mark.parametrize(
    ("parameters", "changes", "message"),
    [
        ({"constraint": "crossgroup"}, {}, "choose from 'marginal', 'cross_group'"),
        ({"model": "forest"}, {}, "choose from 'linear', 'trees'"),
        ({"tolerance": -1}, {}, "tolerance must be"),
        ({"model": "trees", "solver": "proxy_lagrangian"}, {}, "linear models only"),
        ({"robust": "marginal", "solver": "proxy_lagrangian"}, {}, "default solver"),
        ({"constraint": "continuous"}, {}, "needs a number for each row"),
        ({"constraint": "parity"}, {"group": None}, "needs each row's group"),
        ({}, {"group": ["a"] * 600}, "only the group 'a'"),
        ({}, {"group": np.arange(600)}, "600 groups"),
        ({}, {"y": np.r_[1, np.nan, np.ones(598)]}, "'y' has .* in row 2"),
        ({}, {"y": np.ones(600)}, "no pairs"),
        ({}, {"query": np.arange(599)}, "600 rows but query has 599"),
        ({}, {"X": np.full((600, 1), np.inf)}, "'x0' has 'inf' in row 1"),
        ({}, {"X": np.ones(600)}, "2-D"),
        ({}, {"X": np.ones((600, 2001))}, "2,001 terms"),
        ({}, {"validation": (1, 2)}, "must be a dict"),
        ({}, {"validation": DATA | {"group": None}}, "validation set needs groups"),
        ({}, {"validation": biased(1, n_groups=3)}, "training set lacks: '2'"),
        ({}, {"y": None}, "y is None"),
    ],
)
def test_bad_input_names_its_cause(parameters, changes, message):
    with pytest.raises(InputError, match=message):
        FairRanker(**parameters).fit(**DATA | changes)


def test_too_large_a_problem_is_refused_with_the_figure(monkeypatch):
    memory = psutil.virtual_memory()._replace(total=1000)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    with pytest.raises(InputError, match=r"600 rows of 6 terms need about .* GB"):
        FairRanker().fit(**DATA)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(MissingExtraError, match="'trees' extra"):
        FairRanker(model="trees").fit(**DATA)


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        FairRegressor().predict(DATA["X"])
