"""Which columns are features by default, and what of them a model keeps."""

import json
import pickle
import stat

import numpy as np
import polars as pl
import pytest

from evenrank import FairRanker, FairRegressor, Target, evaluate, load
from evenrank.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")

N = 1200
RANDOM, ROW = np.random.default_rng(3), np.arange(N)
IS_WOMAN, AGE = RANDOM.random(N) < 0.4, RANDOM.integers(20, 65, N)
SKILL = RANDOM.normal(size=N)
TABLE = pl.DataFrame(
    {
        "query": ROW // 30,
        "sex": np.where(IS_WOMAN, "F", "M"),
        "skill": SKILL,
        "label": SKILL + RANDOM.normal(size=N) > 0,
    }
)
TITLES = np.where(IS_WOMAN, RANDOM.choice(["Ms", "Mrs", "Miss"], N), "Mr")
PERSONAL = {
    "salutation": TITLES,
    "with_doctors": np.where(RANDOM.random(N) < 0.12, "Dr", TITLES),
    "recoded": np.where(IS_WOMAN, 2, 1),
    "flag": IS_WOMAN ^ (ROW % 200 == 0),
    "contact": [f"someone{row % 500}@mail.example" for row in ROW],
    "handled_by": [f"desk{row % 4}@firm.example" for row in ROW],
    "reach": [f"+44 20 7946 {row % 7:04}" for row in ROW],
    "Phone Number": 2_025_550_000 + ROW,
    "applicationId": RANDOM.permutation(N),
    "Last_Name": [f"Family{row % 9}" for row in ROW],
    "candidate": [f"Regular {row % 40}" for row in ROW],
    "remarks": [f"Seen on day {row}" if row % 3 else None for row in ROW],
    "sent_on": [f"03/{1 + row % 28:02}/2025" for row in ROW],
    "Line Manager": [["Ada Quill", "Bo Ng", "Cy de Vries"][row // 30 % 3] for row in ROW],
    "Vorname": [f"Kim{row % 6}" for row in ROW],
    "link": [f"www.linkedin.com/in/member-{row % 25}" for row in ROW],
    "origin": [f"192.0.2.{row % 25}" for row in ROW],
    "call": [f"+33 199 00{row % 25:04}" for row in ROW],
    "tel": 33_199_000_000 + ROW % 25,
    "member_no": ROW % 25,
    "courtesy": np.where(RANDOM.random(N) < 0.6, "Not stated", TITLES),
    "marker": np.where(RANDOM.random(N) < 0.5, RANDOM.choice([0, 9], N), IS_WOMAN + 1),
    "searched_for": [f"a job near street {row // 30}" for row in ROW],
}
ORDINARY = {
    "degree": RANDOM.choice(["BA", "MA", "PhD", "none"], N, p=[0.6, 0.3, 0.095, 0.005]),
    "city": [f"town {number}" for number in RANDOM.zipf(1.4, N)],
    "department_name": [f"unit {row // 30 % 12}" for row in ROW],
    "store_id": RANDOM.integers(30, size=N),
    "phone": RANDOM.choice(["android", "apple", "other"], N),
    "salary_band": RANDOM.choice(["30000-40000", "40000-50000"], N),
    "intake": RANDOM.choice(["2024-01-15", "2024-09-01"], N),
    "paid": RANDOM.integers(10**6, size=N),
    "part_time": IS_WOMAN ^ (RANDOM.random(N) < 0.1),
    "height": RANDOM.normal(size=N) - 3 * IS_WOMAN,
    "recruiter": RANDOM.choice(["agency", "in house", "none"], N),
    "app_version": RANDOM.choice(["4.1.0.12", "4.2.0.3"], N),
    "change": [f"+{amount:.7f}" for amount in RANDOM.random(N)],
    "height_band": np.digitize(RANDOM.normal(size=N) - IS_WOMAN, [-1.5, 0.5]),
    "certificate": [None if row % 10 else "first aid" for row in ROW],
}


def with_columns(columns, table=TABLE):
    return table.with_columns(pl.Series(name, values) for name, values in columns.items())


def features(table, **roles):
    model = FairRanker(tolerance=0.5).fit(table, "label", **roles or {"group": "sex"})
    return list(model.feature_names_in_)


@pytest.mark.parametrize("name", PERSONAL)
def test_personal_data_is_no_feature_by_default(name):
    with pytest.warns(DataWarning, match=f"left out of the features: '{name}'"):
        assert features(with_columns({name: PERSONAL[name]})) == ["skill"]


def test_ordinary_columns_stay():
    assert features(with_columns(ORDINARY)) == ["skill", *ORDINARY]


def test_the_model_is_that_of_the_table_without_them():
    plain = FairRegressor(tolerance=0.05).fit(TABLE, "label", group="sex")
    model = FairRegressor(tolerance=0.05).fit(with_columns(PERSONAL), "label", group="sex")
    np.testing.assert_array_equal(model.predict(TABLE), plain.predict(TABLE))


def test_copies_of_every_kind_of_protected_attribute():
    table = with_columns({"title": TITLES, "age": AGE, "band": np.where(AGE < 40, "young", "old")})
    assert features(table, group=["sex", "band"]) == ["skill"]
    born = with_columns({"age": AGE, "born": 2020 - AGE}).drop("sex")
    assert features(born, attribute="age") == ["skill"]
    is_odd = ROW // 30 % 2
    seekers = with_columns({"sex": np.where(is_odd, "F", "M"), "code": is_odd})
    assert features(seekers, user_group="sex") == ["skill"]


def test_what_names_a_feature():
    table, chosen = with_columns({"title": TITLES}), ["skill", "title"]
    given = {"query": table["query"], "group": table["sex"]}
    target = Target(
        constraint="parity", tolerance=0.5, columns={"group": "sex", "features": chosen}
    )
    for model in (
        FairRanker().fit(table[chosen], table["label"], **given),
        FairRanker(target=target).fit(table, "label"),
        FairRanker(target=target).fit(table, table["label"], query=table["query"]),
    ):
        assert list(model.feature_names_in_) == chosen
    by_names = FairRanker().fit(table.drop("label"), table["label"], query="query", group="sex")
    assert list(by_names.feature_names_in_) == ["skill"]
    evaluation = evaluate(FairRanker(), table, group="sex", folds=2)
    assert evaluation.to_dict()["features"] == ["skill"]
    with pytest.raises(InputError, match=r"no column is left.*'title'.*name the features"):
        features(table.drop("skill"))


@pytest.mark.parametrize("sign", ["query", "contact", "applicationId", "reference"])
def test_a_frame_that_is_plainly_the_table_names_no_feature(sign):
    table = with_columns(PERSONAL | {"reference": [f"R-{row}" for row in ROW]})
    given = {"y": table["label"], "query": table["query"].to_numpy(), "group": table["sex"]}
    with pytest.warns(DataWarning, match=f"left out of the features: .*'{sign}'"):
        model = FairRanker(tolerance=0.5).fit(table["skill", "sex", "salutation", sign], **given)
    assert list(model.feature_names_in_) == ["skill"]
    chosen = FairRanker(tolerance=0.5).fit(table["skill", "sex"], **given)
    assert list(chosen.feature_names_in_) == ["skill", "sex"]


@pytest.mark.parametrize("name", ["courtesy", "marker"])
def test_a_named_copy_with_non_answers_meets_no_impact_ratio(name):
    X = with_columns(PERSONAL)["skill", name]
    with pytest.raises(InputError, match=f"in the features, as '{name}'"):
        FairRanker(min_impact=0.8).fit(X, TABLE["label"], query=TABLE["query"], group=TABLE["sex"])


@pytest.mark.parametrize("name", ["user", "user_id"])
def test_the_user_is_no_feature(name):
    assert features(with_columns({name: ROW // 150})) == ["skill"]


def test_durations_and_times_of_day_are_seconds():
    seconds = pl.Series(ROW % 97 * 60)
    table = TABLE.with_columns(
        wait=pl.duration(seconds=seconds), at=(seconds * 10**9).cast(pl.Time)
    )
    plain = TABLE.with_columns(wait=seconds, at=seconds)
    model = FairRanker(tolerance=0.5).fit(table, "label", group="sex")
    assert list(model.feature_names_in_) == ["skill", "wait", "at"]
    np.testing.assert_allclose(model.predict(table), model.predict(plain))


@pytest.mark.parametrize("cells", [["5+", *map(str, ROW[1:] % 5)], [["a"]] * N])
def test_a_column_that_cannot_be_read_may_be_dropped(cells):
    with pytest.raises(InputError, match=r"'odd'.*leave the column out of the features"):
        features(with_columns({"odd": cells}))


@pytest.mark.parametrize("named", [(), ("--features", "skill,contact,city,handled_by")])
def test_no_output_holds_a_rare_value(cli, tmp_path, monkeypatch, named):
    monkeypatch.chdir(tmp_path)
    table = with_columns(PERSONAL | ORDINARY)
    table.write_csv("t.csv")
    outputs = "-o", "m", "--report", "r.html", "--json"
    run = cli("train", "ranker", "t.csv", "--group", "sex", "--tolerance", 0.5, *named, *outputs)
    assert json.loads(run.out)["satisfied"]
    model = tmp_path / "m"
    written = run.out + run.err + (tmp_path / "r.html").read_text() + model.read_text("latin1")
    assert "mail.example" not in written
    assert ("firm.example" in written) == bool(named)
    if named:
        assert stat.S_IMODE(model.stat().st_mode) == 0o600
    common = {town for town, rows in table["city"].value_counts().rows() if rows >= 20}
    assert {term[7:] for term in load(model).terms_ if term.startswith("city = ")} == common


@pytest.mark.parametrize("parameters", [{}, {"model": "trees", "n_rounds": 3}, {"confidence": 0.9}])
def test_a_pickled_ranker_holds_no_rows(parameters):
    sizes = []
    for copies in (1, 8):
        table = pl.concat(
            TABLE.with_columns(pl.col("query") + 40 * copy, pl.col("skill") + copy / 100)
            for copy in range(copies)
        )
        model = FairRanker(tolerance=0.5, **parameters).fit(table, "label", group="sex")
        sizes.append(len(stored := pickle.dumps(model)))
        assert b"Candidates" not in stored and b"Groups" not in stored
    assert sizes[1] - sizes[0] < 7 * N / 8
