"""Expressions that are valid SQL and would give a wrong figure."""

import re
from datetime import date

import polars as pl
import pytest

from evenrank import audit
from evenrank.data.roles import Roles
from evenrank.data.sql.evaluation import evaluate
from evenrank.data.sql.syntax import parse
from evenrank.errors import InputError, UnusedValueWarning
from evenrank.server.derived import CandidateSchema

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
T, F = True, False
AGES = pl.DataFrame({"age": [50, 50, 30, 30, None, None] * 20, "hired": [1, 0, 1, 1, 0, 0] * 20})
BAND = "IF(age >= 40, 'older', 'younger')"


def values(sql, **columns):
    return evaluate(parse(sql), pl.DataFrame(columns), Roles()).to_list()


@pytest.mark.parametrize("name", ["DOB", "Date of Birth", "birthDate"])
@pytest.mark.parametrize("cells", [["3/15/62", "7/25/95", "1/1/04"], [22720, 34905, 37987]])
def test_births_are_in_the_past(name, cells):
    assert values(f'YEAR("{name}")', **{name: cells}) == [1962, 1995, 2004]


def test_a_short_year_far_ahead_is_refused_in_another_column():
    assert values("YEAR(due)", due=["3/15/29", "3/15/70", "3/15/2062"]) == [2029, 1970, 2062]
    with pytest.raises(InputError, match=r"'3/15/68' in row 2.*either century"):
        values("YEAR(due)", due=["3/15/29", "3/15/68"])
    with pytest.raises(InputError, match="a date such as"):
        values("YEAR(born)", born=[1962, 1995])


def test_the_manuals_age_turns_on_the_birthday():
    age = "YEAR(applied) - YEAR(dob) - "
    age += "(MONTH(applied) * 100 + DAY(applied) < MONTH(dob) * 100 + DAY(dob))"
    applied = [date(2026, 3, 14), date(2026, 3, 15)]
    assert values(age, dob=["3/15/86"] * 2, applied=applied) == [39, 40]


@pytest.mark.parametrize(
    ("sql", "cells", "right"),
    [
        ("debt <= 43", ["35%", "55%"], "debt <= '43%'"),
        ("TRY_CAST(debt AS DOUBLE) IN (35, 36)", ["35%", "55%"], "debt <= 0.43"),
        ("1 >= debt", ["0.5%", "3%"], "debt * 100 <= 1"),
        ("debt <= '43%'", [35, 55], "debt <= 43"),
        ("debt <= '43%'", ["0", "55"], "debt <= 43"),
    ],
)
def test_percentages_in_other_units(sql, cells, right):
    with pytest.raises(InputError, match="percentage"):
        values(sql, debt=cells)
    assert values(right, debt=cells) == [T, F]


def test_percentages_above_100_are_compared_as_fractions():
    assert values("loan <= 1.2", loan=["80%", "130%"]) == [T, F]
    assert values("loan <= '120%'", loan=[0.8, 1.3]) == [T, F]


def test_patterns():
    with pytest.warns(UnusedValueWarning, match=r"is like 'Withdr\*'"):
        assert values("status LIKE 'Withdr*'", status=["Withdrawn"]) == [F]
    with pytest.raises(InputError, match="matches 'Female' only if case is ignored"):
        values("sex LIKE '%Male'", sex=["Male", "Female"])
    assert values("sex ILIKE '%Male'", sex=["Male", "Female"]) == [T, T]
    assert values("sex LIKE 'M%'", sex=["Male", "male", "Female"]) == [T, T, F]


@pytest.mark.parametrize(
    "derive",
    [
        {"band": BAND},
        {"band": "CASE WHEN age >= 60 THEN 'a' ELSE IF(age >= 40, 'b', 'c') END"},
        {"old": "IF(age >= 40, 1, 0)", "band": "'band ' || old"},
    ],
)
def test_a_blank_puts_nobody_in_a_group(derive):
    with pytest.raises(InputError, match=r"for 40 rows, such as row 5.*IS TRUE"):
        audit(AGES, group="band", selected="hired", derive=derive)


@pytest.mark.parametrize(
    ("band", "where", "rate"),
    [
        (BAND, "age IS NOT NULL", 1),
        (
            "CASE WHEN age >= 40 THEN 'older' WHEN age < 40 THEN 'younger' ELSE 'unknown' END",
            None,
            1,
        ),
        (f"IF(age IS NULL, NULL, {BAND})", None, 1),
        ("IF((age >= 40) IS TRUE, 'older', 'younger')", None, 0.5),
    ],
)
def test_blanks_that_are_spoken_for(band, where, rate):
    result = audit(AGES, group="band", selected="hired", derive={"band": band}, where=where)
    assert result.find("selection_rate", "younger").value == rate


def test_a_request_with_a_blank_is_of_unknown_group():
    schema = CandidateSchema(
        Roles(group=("band",), derive={"band": BAND}), {"band": str | None}, {}
    )
    request = schema.body.model_validate({"candidates": [{"age": 30}, {"age": None}]})
    assert [row["band"] for row in schema.derived(request).candidates] == ["younger", None]


@pytest.mark.parametrize("mark", [",", "."])
def test_counts_with_marks_of_thousands(mark):
    table = pl.DataFrame({"sex": ["F", "M"], "yes": ["1,200", "2,400"], "no": ["2,800", "1,600"]})
    table = table.with_columns(pl.col("yes", "no").str.replace(",", mark, literal=True))
    roles = {"group": "sex", "count": "n", "selected": "chosen"}
    with pytest.raises(InputError, match=re.escape(f"REPLACE(yes, '{mark}', '') for thousands")):
        audit(table, **roles, derive={"n": "yes + no", "chosen": "yes"})
    derive = {"chosen": f"REPLACE(yes, '{mark}', '')", "n": f"chosen + REPLACE(no, '{mark}', '')"}
    assert audit(table, **roles, derive=derive).find("selection_rate", "F").value == 0.3
    rates = table.select("sex", applicants="no", share=pl.Series([25, 50]))
    derive = {"chosen": "ROUND(applicants * share / 100)"}
    result = audit(rates, **roles | {"count": "applicants"}, derive=derive)
    assert result.find("selection_rate", "F").value == 0.25


@pytest.mark.parametrize(
    ("cells", "advice"),
    [(["1,200", "2,400"], r"REPLACE\(cell, ',', ''\)"), (["25-34", "8888"], "list them as text")],
)
def test_advice_blanks_no_real_value(cells, advice):
    with pytest.raises(InputError, match=advice):
        values("cell >= 62", cell=cells)


def test_a_record_may_be_tested_for_null(tmp_path):
    errors = [None, None, {"code": 500}] * 40
    AGES.with_columns(age=pl.col("age").fill_null(30), err=pl.Series(errors)).write_ndjson(
        tmp_path / "log.jsonl"
    )
    result = audit(tmp_path / "log.jsonl", group="age", selected="hired", where="err IS NULL")
    assert result.data["where"]["dropped"] == 40
