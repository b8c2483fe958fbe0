"""Categorical codes, the largest floats, and groups as a dict of columns."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from evenrank import BalancedSLIM, FairRanker, FairRegressor, load
from evenrank.errors import DataWarning, InputError
from evenrank.storage.file import read_model, save_model

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

RNG = np.random.default_rng(5)
SHOPS = [None, *RNG.integers(1, 4, 399).tolist()]
WRITTEN = [shop and str(shop) for shop in SHOPS]
X = RNG.normal(size=400)
Y = X + 2.0 * np.array([shop == 2 for shop in SHOPS]) + RNG.normal(size=400)
GROUPS = {"sex": RNG.choice(["f", "m"], 400).tolist(), "age": RNG.choice([20, 40], 400)}
TERMS = ["x", "shop = 1", "shop = 2", "shop = 3"]
LARGEST = sys.float_info.max
CATEGORICALS = {
    "integers": pd.Series(pd.Categorical(SHOPS)),
    "floats": pd.Series(SHOPS, dtype=float).astype("category"),
    "nullable": pd.Series(SHOPS, dtype="Int64").astype("category"),
    "text": pd.Series([shop and f"{shop}.0" for shop in SHOPS], dtype="category"),
    "arrow": pd.Series(pd.arrays.ArrowExtensionArray(pa.array(SHOPS).dictionary_encode())),
    "polars": pl.Series(WRITTEN, dtype=pl.Categorical),
    "enum": pl.Series(WRITTEN, dtype=pl.Enum(["3", "2", "1"])),
}


def table(shops, **others):
    kind = pl.DataFrame if isinstance(shops, pl.Series) else pd.DataFrame
    return kind({"x": X, "shop": shops, **others})


def fit(features, y=Y):
    return FairRegressor(constraint=None).fit(features, y)


@pytest.mark.parametrize("kind", CATEGORICALS)
def test_a_categorical_with_a_missing_value_has_a_term_for_each_value(kind):
    shops = CATEGORICALS[kind]
    assert fit(table(shops)).terms_ == TERMS
    assert fit(table(shops, label=Y), "label").terms_ == TERMS


@pytest.mark.parametrize("kind", ["integers", "floats", "text", "polars", "enum"])
def test_a_categorical_survives_parquet(kind, tmp_path):
    frame, path = table(CATEGORICALS[kind], label=Y), tmp_path / "shops.parquet"
    frame.write_parquet(path) if isinstance(frame, pl.DataFrame) else frame.to_parquet(path)
    assert fit(path, "label").terms_ == TERMS


def test_long_codes_lose_no_digit_to_a_missing_value():
    shops = pd.Series(pd.Categorical([shop and 2**60 + shop for shop in SHOPS]))
    assert fit(table(shops)).terms_[1:] == [f"shop = {2**60 + shop}" for shop in (1, 2, 3)]


@pytest.mark.filterwarnings("error")
def test_codes_score_the_same_in_any_spelling(tmp_path):
    model = fit(table(CATEGORICALS["integers"]))
    model.save(tmp_path / "model")
    expected = model.predict(table(CATEGORICALS["integers"]))
    spellings = [pl.Series(SHOPS), pl.Series(SHOPS, dtype=pl.Float64), *CATEGORICALS.values()]
    spellings.append(pl.Series([shop and f"{shop}.00" for shop in SHOPS]))
    for shops in spellings:
        np.testing.assert_array_equal(load(tmp_path / "model").predict(table(shops)), expected)


def test_an_earlier_file_keeps_its_scores_even_when_saved_again(tmp_path):
    fit(table(CATEGORICALS["polars"])).save(tmp_path / "old")
    _, fields, arrays = read_model(tmp_path / "old")
    fields["exact_codes"] = True  # as the migration marks a file of format 1
    save_model(tmp_path / "old", "regressor", fields, arrays)
    load(tmp_path / "old").save(tmp_path / "again")
    for name in ("old", "again"):
        with pytest.warns(DataWarning, match="does not know"):
            scores = load(tmp_path / name).predict(
                pl.DataFrame({"x": [0, 0, 0], "shop": ["2.0", "new", "2"]})
            )
        assert scores[0] == scores[1] != scores[2]


def with_outliers(high, low, rows=400):
    values = X[:rows].astype(str if isinstance(high, str) else float).tolist()
    return pl.DataFrame({"x": [high, low, *values[2:]]})


@pytest.mark.parametrize("extremes", [(LARGEST, -LARGEST), ("1.8e308", "-1E+999")])
def test_the_largest_floats_are_clipped_like_any_outlier(extremes):
    wild, extreme = with_outliers(1e9, -1e9), with_outliers(*extremes)
    expected = fit(wild).predict(wild)
    np.testing.assert_array_equal(fit(extreme).predict(extreme), expected)
    np.testing.assert_array_equal(fit(wild).predict(extreme), expected)


def test_the_largest_floats_in_many_rows_leave_the_rest_apart():
    features = with_outliers(LARGEST, -LARGEST, 40)
    scores = fit(features, np.append([30, -30], X[2:40])).predict(features)
    np.testing.assert_array_equal(np.argsort(scores), np.argsort(features["x"].to_numpy()))
    assert np.ptp(scores[2:]) > 1


@pytest.mark.parametrize(
    "values",
    [
        np.where(X > 0, LARGEST, 0),
        np.where(X > -1, LARGEST, -LARGEST),
        np.tanh(X) * LARGEST,
        np.where(X > -1, LARGEST, X),
    ],
)
def test_a_feature_made_of_the_largest_floats_is_learnt_and_saved(values, tmp_path):
    fit(values[:, None], X).save(tmp_path / "model")
    assert np.corrcoef(load(tmp_path / "model").predict(values[:, None]), X)[0, 1] > 0.5


def test_infinity_as_text_is_no_outlier():
    with pytest.raises(InputError, match="'-inf' in row 2"):
        fit(with_outliers("1e999", "-inf"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("role", ["group", "user_group"])
def test_a_dict_of_columns_is_crossed_as_its_frame_is(role):
    query = np.unique(np.column_stack([*GROUPS.values()]), axis=0, return_inverse=True)[1]
    query = query if role == "user_group" else None

    def fitted(groups):
        held_out = {"X": X[:, None], "y": Y, "query": query, role: groups}
        return FairRanker(tolerance=0.9).fit(**held_out, validation=held_out)

    by_dict, by_frame = fitted(GROUPS), fitted(pd.DataFrame(GROUPS))
    assert by_dict.results_ == by_frame.results_
    assert by_dict.checks_ == by_frame.checks_


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"group": GROUPS | {"age": [1, 2]}}, "differ in length: 'sex' has 400, 'age' has 2"),
        ({"group": dict(enumerate(GROUPS["sex"]))}, "0 maps to a single str"),
        ({"group": {}}, "no group column"),
        ({"group": {"sex": pd.Series(GROUPS["sex"])[::-1]}}, r"group\['sex'\] .* another order"),
        ({"query": dict(enumerate(SHOPS))}, "query must be a list, array or Series, not a dict"),
    ],
)
def test_a_dict_that_is_no_table_of_the_rows_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        FairRanker().fit(pd.DataFrame({"x": X}), Y, **given)


@pytest.mark.parametrize("role", ["user_group", "group"])
@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series, pl.Series])
def test_the_recommender_tells_a_dict_of_columns_from_one_by_id(role, kind):
    seen = pl.DataFrame({"user": [1, 2], "item": [1, 2]})
    with pytest.raises(InputError, match="dict of columns, give it as a frame"):
        BalancedSLIM().fit(seen, **{role: {"sex": kind(["f", "m"]), "age": kind([20, 40])}})
