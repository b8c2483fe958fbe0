import sys

import lightgbm
import numpy as np
import polars as pl
import pytest
from ranker.samples import biased

from evenrank import FairRanker, FairRegressor, load
from evenrank.errors import InputError, ModelFileError
from evenrank.models.ranker.scorer import Forest
from evenrank.models.ranker.trees import _as_arrays
from evenrank.storage.file import read_model, save_model

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
DATA = biased(0, rows=400, n_queries=10)
DATA["X"] = pl.DataFrame(DATA["X"]).with_columns(
    column_5=pl.Series(["a", "b", None, "c"] * 100), column_3=pl.Series([None, 1.0, 2, 4] * 100)
)


@pytest.fixture(scope="module")
def saved_trees(tmp_path_factory):
    path = tmp_path_factory.mktemp("trees") / "model"
    FairRanker(model="trees", n_rounds=5).fit(**DATA).save(path)
    return path


@pytest.mark.parametrize(
    "model",
    [
        FairRanker(constraint=["marginal", "in_group"], tolerance=np.float64(0.05)),
        FairRanker(mixture=True, tolerance=0.001, random_state=3),
        FairRegressor(model="trees", n_rounds=10),
    ],
)
def test_a_saved_model_scores_the_same_without_lightgbm(model, tmp_path, monkeypatch):
    model.fit(**DATA).save(tmp_path / "model")
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    loaded = load(tmp_path / "model")
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert (loaded.satisfied_, loaded.results_) == (model.satisfied_, model.results_)
    np.testing.assert_array_equal(
        *(fitted.predict(DATA["X"], query=DATA["query"]) for fitted in (loaded, model))
    )


@pytest.mark.parametrize("leaves", [8, 150])
def test_our_trees_score_as_lightgbms_do(leaves):
    data = biased(1)
    X = np.round(data["X"], 1)
    parameters = {"verbosity": -1, "num_threads": 1, "num_leaves": leaves, "min_data_in_leaf": 2}
    booster = lightgbm.train(parameters, lightgbm.Dataset(X, data["y"]), 10)
    forest = Forest.join([_as_arrays(tree) for tree in booster.dump_model()["tree_info"]])
    scores = np.zeros(len(X))
    forest.add_scores(X, 10, scores)
    np.testing.assert_allclose(scores, booster.predict(X, num_threads=1), atol=1e-12)


@pytest.mark.parametrize(
    ("name", "value"),
    [("trees.children", 0), ("trees.columns", 99), ("trees.roots", -1), ("n_trees", 999)],
)
def test_an_index_that_a_kernel_would_follow_is_checked(saved_trees, tmp_path, name, value):
    stored = read_model(saved_trees)
    stored.arrays[name][0] = value
    save_model(tmp_path / "bad", stored.kind, stored.fields, stored.arrays)
    with pytest.raises(ModelFileError, match="damaged"):
        load(tmp_path / "bad")


def test_altered_content_gives_scores_or_a_clear_error(saved_trees, tmp_path):
    """The checksum is made anew, so that only the loader's own checks stand in the way."""
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(200):
        stored = read_model(saved_trees)
        if rng.random() < 0.3:
            odd = [None, -1, "x", [], [[]], {}, {"train": 1}, [None] * 6, 10**30]
            stored.fields[rng.choice(list(stored.fields))] = odd[rng.integers(len(odd))]
        elif rng.random() < 0.3:
            name = rng.choice(list(stored.arrays))
            stored.arrays[name] = stored.arrays[name][..., 1:]
        else:
            array = stored.arrays[rng.choice(list(stored.arrays))]
            array.flat[rng.integers(array.size)] = rng.choice([-2, -1, 0, 1, 7, 2**40])
        save_model(tmp_path / "bad", stored.kind, stored.fields, stored.arrays)
        try:
            outcomes.add(bool(np.isfinite(load(tmp_path / "bad").predict(DATA["X"])).all()))
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
