"""Frames and arrays are fitted and scored in a child that was forked after Polars had run."""

import multiprocessing
import subprocess
import sys
from datetime import date, timedelta
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

from evenrank import BalancedSLIM, FairRanker, FairRegressor, Reranker
from evenrank.data import forks
from evenrank.data.frames import join_lists
from evenrank.data.parsing.times import timestamps
from evenrank.data.readers.tables import read_table
from evenrank.errors import InputError

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's fork"),
    pytest.mark.filterwarnings("ignore"),
]

RNG = np.random.default_rng(3)
ROWS = 240
DAYS = [date(2024, 1, 1) + timedelta(row % 50) for row in range(ROWS)]
COLUMNS = {
    "user": [f"u{row // 12}" for row in range(ROWS)],
    "item": [item for _ in range(20) for item in RNG.permutation(16)[:12].tolist()],
    "land": [["de", "fr"][row // 12 % 2] for row in range(ROWS)],
    "rating": [f"{stars},5" for stars in RNG.integers(1, 5, ROWS)],
    "score": [f"{share:.1f} %" for share in RNG.uniform(1, 99, ROWS)],
    "label": RNG.choice(["yes", "no"], ROWS).tolist(),
    "colour": [None, *RNG.choice(["red", "Blue", "blue"], ROWS - 1).tolist()],
    "price": ["NA", *(f"${price:,.2f}" for price in RNG.uniform(1, 9999, ROWS - 1))],
    "shop": [None, *map(str, RNG.integers(1, 4, ROWS - 1))],
    "day": [None, *DAYS[1:]],
}
COLUMNS["seller"] = [["big", "small"][item % 2] for item in COLUMNS["item"]]
COLUMNS["genres"] = [["Drama", "Drama|War", "War"][item % 3] for item in COLUMNS["item"]]
FEATURES = ["colour", "price", "shop", "day"]


def frame(kind):
    if kind == "pandas":
        return pd.DataFrame(COLUMNS).astype({"shop": "category", "day": "datetime64[ns]"})
    return pl.DataFrame(COLUMNS, schema_overrides={"shop": pl.Categorical})


def some(table, names):
    if isinstance(table, pd.DataFrame):
        return table[names]
    return pl.DataFrame([table[name] for name in names])


def ranker(table):
    whole = some(table, ["user", "item", "label", "land", "seller", *FEATURES])
    model = FairRanker(constraint="marginal", tolerance=0.3)
    return model.fit(whole, "label", group=["land", "seller"], validation=whole).predict(table)


def trees(table):
    model = FairRanker(model="trees", n_rounds=2, tolerance=0.3, mixture=True)
    model.fit(some(table, FEATURES), table["label"], query=table["user"], group=table["seller"])
    return model.predict(table, query="user")


def regressor(table):
    cells = np.array([COLUMNS["colour"], COLUMNS["price"]], object).T
    model = FairRegressor(tolerance=0.3).fit(cells, table["rating"], attribute=table["score"])
    return model.predict(cells)


def recommender(table):
    sides = {"users": some(table, ["user", "land"]), "items": some(table, ["item", "seller"])}
    seen = some(table, ["user", "item", "rating"])
    model = BalancedSLIM().fit(seen, user_group="land", group="seller", **sides)
    return model.recommend(["u1", "u2"], k=3)["item"].to_list()


def reranker(table):
    model = Reranker(k=3, min_impact=0.8).fit(table, group=["seller", "land"])
    return model.transform(table)["item"].to_list()


def categories(table):
    model = Reranker(k=3, equity=0.3)
    return model.fit_transform(table, user_group="land", category="genres")["item"].to_list()


def times(_):
    return timestamps(pl.Series([f"{day:%d %b %Y} 5:30 PM" for day in DAYS]))


def run(work, kind):
    return work(frame(kind))


def in_forked_child(function, *arguments):
    pl.Series(["a"]).str.strip_chars()  # Starts the thread pool.
    with multiprocessing.get_context("fork").Pool(1) as child:
        return child.apply_async(function, arguments).get(60)


@pytest.mark.parametrize("kind", ["polars", "pandas"])
@pytest.mark.parametrize(
    "work", [ranker, trees, regressor, recommender, reranker, categories, times]
)
def test_a_forked_child_gives_the_same_answers(work, kind):
    expected = work(frame(kind))
    np.testing.assert_array_equal(in_forked_child(run, work, kind), expected)


def joined():
    return join_lists(pl.Series([[0], [1, None, 2], None, [], [3]])[1:], "|").to_list()


def test_lists_are_joined_in_a_forked_child():
    assert in_forked_child(joined) == ["1|2", None, "", "3"]


def rows_in(path):
    return read_table(path).height


def test_a_file_is_read_in_a_forked_child_or_gives_an_error(monkeypatch, tmp_path):
    monkeypatch.setattr(forks, "_PATIENCE", 0.1)
    table = pl.DataFrame({"user": ["a"], "item": [1]})
    table.write_csv(tmp_path / "text")
    table.write_parquet(tmp_path / "parquet")
    assert read_table(tmp_path / "text").height == 1
    assert in_forked_child(partial(rows_in, tmp_path / "parquet")) == 1
    with pytest.raises(InputError, match=r"forked after Polars had run.*spawn"):
        in_forked_child(partial(rows_in, tmp_path / "text"))


def test_a_fork_before_polars_has_run_is_no_error():
    program = (
        "import multiprocessing; from evenrank.data.forks import check_polars_runs\n"
        "with multiprocessing.get_context('fork').Pool(1) as child: child.apply(check_polars_runs)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
