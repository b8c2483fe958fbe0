"""`where` and `derive` in training, evaluating and scoring with a ranker."""

import json

import numpy as np
import polars as pl
import pytest
from server.clients import client_of
from sql.tables import DERIVED, KEPT, applications, cleaned

import evenrank
from evenrank import FairObjective, FairRanker, Target, evaluate
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
TABLE, NEW = applications().drop("sex", "score"), applications(2, seed=1).select("item", "skill")
DERIVE = {
    "band": DERIVED["band"],
    "decade": "age // 10",
    "older": "band = '40+'",
    "hired": "status = 'Hired'",
    "skill": "skill * 2 + 1",
    "square": "skill * skill",
}


def with_features(table):
    return table.with_columns(pl.col("skill") * 2 + 1).with_columns(square=pl.col("skill") ** 2)


def prepared():
    table = cleaned(applications()).with_columns(hired=pl.col("status") == "Hired")
    return with_features(table.select("query", "item", "band", "hired", "skill"))


@pytest.fixture(scope="module")
def model():
    return FairRanker(tolerance=0.2).fit(TABLE, "hired", group="band", where=KEPT, derive=DERIVE)


@pytest.fixture(scope="module")
def plain():
    return FairRanker(tolerance=0.2).fit(prepared(), "hired", group="band")


def test_kin_of_the_group_or_the_label_are_no_default_features(model):
    assert model.feature_names_in_.tolist() == ["skill", "square"]


def test_a_default_feature_that_cannot_be_derived_is_refused():
    with pytest.raises(InputError, match="derived column 'extra': no column 'skil'"):
        FairRanker().fit(TABLE, "hired", group="band", derive={**DERIVE, "extra": "skil + 1"})


def test_a_saved_model_derives_its_features(model, plain, tmp_path):
    model.save(tmp_path / "model")
    loaded, expected = evenrank.load(tmp_path / "model"), plain.predict(with_features(NEW))
    np.testing.assert_allclose(loaded.predict(NEW), expected)
    np.testing.assert_allclose(loaded.predict(NEW.to_pandas()), expected)
    answer = client_of(loaded).post("/score", json={"candidates": NEW.to_dicts()}).json()
    np.testing.assert_allclose(answer["scores"], expected)
    kept = TABLE.filter(pl.col("status") != "Withdrawn")
    assert loaded.score(kept, "hired") == plain.score(prepared(), "hired")
    with pytest.raises(InputError, match="has to be a frame"):
        loaded.predict(np.ones((2, 2)))


def test_scoring_keeps_every_row_and_its_own_cells(plain, cli, tmp_path):
    table, saved, once, twice = (tmp_path / name for name in ("t.csv", "m", "1.csv", "2.csv"))
    TABLE.write_csv(table)
    flags = [part for name, sql in DERIVE.items() for part in ("--derive", f"{name}={sql}")]
    out = cli(
        *("train", "ranker", table, "--label", "hired", "--group", "band", "--where", KEPT),
        *(*flags, "--tolerance", 0.2, "-o", saved, "--json"),
    ).out
    assert json.loads(out)["expressions"]["left_out"]["dropped"] == 360 - prepared().height
    cli("score", saved, table, "-o", once)
    cli("score", saved, once, "--where", "query = 0", "-o", twice)
    expected = plain.predict(with_features(TABLE))
    assert pl.read_csv(once).columns == [*TABLE.columns, "score"]
    np.testing.assert_allclose(pl.read_csv(once)["score"], expected)
    np.testing.assert_allclose(pl.read_csv(twice)["score"], expected[:12])


def test_an_evaluation_under_a_target():
    target = Target(
        tolerance=0.2, constraint="cross_group", columns={"group": "band", "label": "hired"}
    )
    stated = target.replace(where=KEPT, derive=DERIVE)
    result = evaluate(FairRanker(), TABLE, target=stated, folds=2).to_dict()
    expected = evaluate(FairRanker(), prepared(), target=target, folds=2).to_dict()
    assert result["unconstrained"] == expected["unconstrained"]
    assert result["expressions"]["where"] == KEPT


def test_rows_that_come_as_values_refuse_them():
    target, labels = Target(min_impact=0.8, where=KEPT), np.arange(360) % 2
    with pytest.raises(InputError, match="where reads a table"):
        FairRanker(target=target).fit(TABLE, labels, group=np.arange(360) // 180)
    with pytest.raises(InputError, match="where reads a table"):
        FairObjective(labels, target=target, group=np.arange(360) // 180)
