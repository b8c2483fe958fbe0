"""Tables to score that have lost a feature which the model depends on."""

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

from evenrank import FairRanker, FairRegressor, evaluate, load
from evenrank.errors import DataWarning, InputError
from evenrank.server.app import create_app

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")

N = 900
RANDOM, ROW = np.random.default_rng(8), np.arange(N)
YEARS, EXAM, ESSAY = RANDOM.normal(size=(3, N))
GRADE = RANDOM.integers(3, size=N)
TABLE = pl.DataFrame(
    {
        "query": ROW // 15,
        "sex": RANDOM.choice(["f", "m"], N),
        "years": YEARS + 10,
        "exam": np.where(ROW % 100, EXAM, np.nan),
        "essay": np.where(ROW % 2, ESSAY, np.nan),
        "grade": np.array(["junior", "middle", "senior"])[GRADE],
        "season": np.where(ROW < N / 2, "spring", "summer"),
        "label": YEARS + EXAM + ESSAY + GRADE + RANDOM.normal(size=N) > 1,
    }
)
LOST = {
    "years is blank": {"years": None},
    "exam is blank": {"exam": None},
    "grade is blank": {"grade": None},
    "grade is a value": {"grade": GRADE},
    "years is far outside": {"years": pl.col("years") * 365},
}


@pytest.fixture(scope="module", params=["linear", "trees"])
def saved(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("lost") / "model"
    FairRanker(tolerance=0.5, model=request.param).fit(TABLE, "label", group="sex").save(path)
    return path


@pytest.mark.parametrize("case", LOST)
def test_a_large_table_is_refused_and_a_request_is_not(saved, case):
    table, (name, what) = TABLE.with_columns(**LOST[case]), case.split(" ", 1)
    with pytest.raises(InputError, match=f"'{name}' {what}.* 100% of the rows"):
        load(saved).predict(table)
    assert np.isfinite(load(saved).predict(table.head(50))).all()


@pytest.mark.parametrize(
    ("name", "factor", "what"),
    [("exam", 12, "far outside"), ("years", 0.01, "far outside"), ("exam", 0, "0, as it was not")],
)
def test_other_units_and_zeros_are_refused_though_nothing_is_clipped(saved, name, factor, what):
    table = TABLE.with_columns(pl.col(name) * factor)
    with pytest.raises(InputError, match=f"'{name}' is {what}"):
        load(saved).predict(table)
    assert np.isfinite(load(saved).predict(table.head(50))).all()


def test_a_table_that_has_merely_moved_is_scored():
    table = TABLE.with_columns(week=ROW % 4, age_of_post=ROW // 15, remote=ROW % 3 > 0)
    table = table.with_columns(label=pl.col("label") + pl.sum_horizontal(table[:, -3:]) / 9)
    model = FairRegressor(tolerance=0.5).fit(table, "label", group="sex")
    later = table.with_columns(week=ROW % 30, age_of_post=0, remote=False, exam=2 * EXAM + 1)
    with pytest.warns(DataWarning, match="'remote' is 0"):
        assert np.isfinite(model.predict(later)).all()


def test_what_training_prepared_the_model_for_is_scored(saved):
    with pytest.warns(DataWarning, match="'essay' is blank"):
        load(saved).predict(TABLE.with_columns(essay=None))
    with pytest.warns(DataWarning, match="'years' is blank.* 50%"):
        load(saved).predict(TABLE.with_columns(years=pl.when(pl.col("query") < 30).then("years")))


def test_a_feature_that_moves_no_order_may_be_new():
    model = FairRanker(tolerance=0.5).fit(TABLE, "label", group="sex")
    scores = model.predict(TABLE.with_columns(season=pl.lit("autumn")))
    np.testing.assert_allclose(scores, model.predict(TABLE), atol=1e-6)


def test_the_command_writes_nothing(saved, cli, tmp_path):
    TABLE.with_columns(years=None).write_csv(tmp_path / "t.csv")
    run = cli("score", saved, tmp_path / "t.csv", "-o", tmp_path / "scored.csv")
    assert run.status == 2 and "'years' is blank" in run.err
    assert not (tmp_path / "scored.csv").exists()


def test_held_out_tables_are_refused_too():
    blank = TABLE.with_columns(years=None)
    with pytest.raises(InputError, match="'years' is blank"):
        FairRanker().fit(TABLE, "label", group="sex", validation=blank)
    with pytest.raises(InputError, match="'years' is blank"):
        evaluate(FairRanker(), TABLE, group="sex", test=blank)


def test_a_servers_request_is_scored_however_long(saved):
    candidates = TABLE.select("grade", "season", years=None, exam=0, essay=0).to_dicts()
    client = TestClient(create_app(load(saved), token=None, hosts=None))
    assert len(client.post("/score", json={"candidates": candidates}).json()["scores"]) == N
