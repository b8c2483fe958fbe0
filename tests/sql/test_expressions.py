"""What an SQL expression gives, and which are refused."""

import shlex
import subprocess
import sys
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from evenrank.data.frames import to_polars
from evenrank.data.roles import Roles
from evenrank.data.sql.evaluation import evaluate
from evenrank.data.sql.hints import derive_option, sql_among, where_option
from evenrank.data.sql.syntax import parse
from evenrank.errors import DataWarning, InputError, UnusedValueWarning, naming_flags

T, F = True, False
TEXT = pl.DataFrame(
    {
        "Age": ["9", "10", "NA", "41"],
        "pay": ["1.200,50", "900,25", None, "80,5"],
        "zip": ["02134", "2134", "10001", None],
        "code": ["1", "2.0", "3", "1"],
        "Applied On": ["12/31/2025", "1/1/2026", "1/13/2026", "N/A"],
        "seen": ["2026-01-31 12:00", "2026-02-01 00:00", "2026-01-01 08:30", None],
        "Hired": ["Yes", "no", "Y", None],
        "stage": ["Hired", "Screened", "Hired", "Withdrawn"],
        "region": ["NA", "EU", None, "NA"],
        "years": ["3", "unknown", "12", "7"],
        "item": ["aB", "Ab", "9007199254740993", "x"],
        "serial": ["9007199254740993", "9007199254740992", "1", "2"],
    }
)


def values(sql, frame=TEXT, **roles):
    return evaluate(parse(sql), frame, Roles(**roles)).to_list()


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("age < 10", [T, F, None, F]),
        ("age < '10'", [T, F, None, F]),
        ("age IS NULL OR age >= 40", [F, F, T, T]),
        ("age / 2", [4.5, 5, None, 20.5]),
        ("(age - 6) / 10 = 0.3", [T, F, None, F]),
        ("age // 10 * 10", [0, 10, None, 40]),
        ("age / (code - 1)", [None, 10, None, None]),
        ("COALESCE(age, 0)", [9, 10, 0, 41]),
        ("pay > 900", [T, T, None, F]),
        ("zip = '02134'", [T, F, F, None]),
        ("zip = 2134", [T, T, F, None]),
        ("LEFT(zip, 2)", ["02", "21", "10", None]),
        ("code IN (1, 2)", [T, T, F, T]),
        ("code NOT IN ('1', '2')", [F, F, T, F]),
        ("serial = 9007199254740993", [T, F, F, F]),
        ("applied_on >= '2026-01-01'", [F, T, T, None]),
        ('"Applied On" = DATE \'2026-01-01\'', [F, T, F, None]),
        ('"applied on" IS NULL', [F, F, F, T]),
        ("seen BETWEEN '2026-01-01' AND '2026-01-31'", [T, F, T, None]),
        ("seen > '2026-01-31 11:00'", [T, T, F, None]),
        ("DATE(seen) - applied_on", [31, 31, -12, None]),
        ("applied_on + 1 = '2026-01-01'", [T, F, F, None]),
        ("YEAR(applied_on) || '-' || EXTRACT(month FROM applied_on)",
         ["2025-12", "2026-1", "2026-1", None]),
        ("NOT hired", [F, T, F, None]),
        ("hired = TRUE", [T, F, T, None]),
        ("hired IS NOT TRUE", [F, T, F, T]),
        ("region IS NULL", [F, F, T, F]),
        ("region IS DISTINCT FROM 'NA'", [F, T, T, F]),
        ("years <> 'unknown' AND years > 5", [F, F, T, T]),
        ("CASE WHEN years = 'unknown' THEN NULL WHEN years > 5 THEN 'long' ELSE years END",
         ["3", None, "long", "long"]),
        ("TRY_CAST(years AS DOUBLE) > 5", [F, None, T, T]),
        ("NULLIF(years, 'unknown') + 1", [4, None, 13, 8]),
        ("stage LIKE 'with%'", [F, F, F, T]),
        ("stage ~ '^H'", [T, F, T, F]),
        ("item = 'aB'", [T, F, F, F]),
        ("ROUND(pay, 1)", [1200.5, 900.3, None, 80.5]),
        ("GREATEST(age, 10)", [10, 10, 10, 41]),
        ("SPLIT_PART(REPLACE(seen, ':', '-'), '-', 4)", ["00", "00", "30", None]),
        ("'it''s'", ["it's"] * 4),
        ("-age", [-9, -10, None, -41]),
        ("-serial % 10", [-3, -2, -1, -2]),
        ("-age // 2", [-4, -5, None, -20]),
        ("LN(code - 1) IS NULL", [T, F, F, T]),
        ("region = ''", [F, F, T, F]),
        ("COALESCE(region, '') IN ('', 'EU')", [F, T, T, F]),
        ("TRY_CAST(code AS BOOLEAN)", [T, None, None, T]),
        ("HOUR(GREATEST(seen, applied_on))", [12, 0, 0, None]),
        ("DATE(seen) <= applied_on + 30 * code", [F, T, T, None]),
        ("(" * 20 + "code" + ")" * 20 + " = 3", [F, F, T, F]),
        ("ABS(" * 20 + "code" + ")" * 20, [1, 2, 3, 1]),
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore:in column 'code'")
def test_text_is_read_as_it_is_used(sql, expected):
    assert values(sql) == expected


def test_typed_columns_give_what_their_text_does():
    typed = pd.DataFrame(
        {
            "zip": [2134, 10001],
            "code": pd.Categorical([1, 3]),
            "band": pd.Categorical(["9", "10"]),
            "share": np.array([0.1, np.nan], np.float32),
            "hired": [True, False],
            "day": [date(2025, 12, 31), date(2026, 1, 1)],
            "seen": [datetime(2026, 1, 31, 12), datetime(2026, 2, 1)],
            "compact": [20251231, 20260101],
            "unix": [1_767_225_599, 1_767_225_600],
            "small": np.array([0, 200], np.uint8),
        }
    )
    for sql in [
        *("zip = '02134'", "code IN ('1', '2')", "band < 10", "(share = 0.1) IS TRUE"),
        *("share IS NOT NULL", "hired", "hired = 'yes'", "hired = 1", "day < '2026-01-01'"),
        *("seen <= '2026-01-31'", "compact < '2026-01-01'", "unix < '2026-01-01'", "small - 1 < 0"),
    ]:
        assert values(sql, to_polars(typed)) == [T, F], sql


def test_a_date_is_that_of_the_times_own_zone_or_of_the_named_one():
    frame = pl.DataFrame({"time": ["2026-03-31T22:30:00-04:00"]})
    assert values("time < '2026-04-01'", frame) == [T]
    assert values("time < '2026-04-01'", frame, timezone="UTC") == [F]


def test_a_row_gets_the_same_value_whatever_rows_are_beside_it():
    frame = pl.DataFrame(
        {
            "code": ["07", "x", "1.50"],
            "other": ["7", "X", "2"],
            "low": ["1", "NA", "3"],
            "high": ["2", "null", "1"],
            "start": ["2026-01-01", "2026-01-02", None],
            "stop": ["2026-01-04", None, "2026-01-02"],
        }
    )
    for sql, expected in {
        "code = other": [T, T, F],
        "low < high": [T, None, F],
        "stop - start > 2": [T, None, None],
        "code <> '07' AND start IN ('2026-01-02', '2026-01-03', '2026-01-04')": [F, T, None],
    }.items():
        tree = parse(sql)
        assert evaluate(tree, frame, Roles(), is_sample=True).to_list() == expected, sql
        alone = [evaluate(tree, frame[row], Roles(), is_sample=True).item() for row in range(3)]
        assert alone == expected, sql


def test_a_lone_word_that_may_be_a_blank_is_refused_unless_the_expression_tells():
    frame = pl.DataFrame({"cell": ["NA"]})
    assert values("COALESCE(cell, 0)", frame) == [0]
    assert values("COALESCE(cell, 'other')", frame) == ["NA"]
    assert values("TRY_CAST(cell AS DOUBLE) IS NULL AND cell <> ''", frame) == [T]
    with pytest.raises(InputError, match="a name or a blank") as refusal:
        values("cell IS NULL", frame)
    assert "'NA'" not in refusal.value.public


@pytest.mark.parametrize("name", ["show", "values", "interval", "current_date", "left", "a.date"])
def test_a_column_may_be_named_as_a_word_of_sql_is(name):
    assert values(f"{name} - 1", pl.DataFrame({name: [3]})) == [2]


@pytest.mark.parametrize(
    ("sql", "expected"), [("1 + age % 2", [2, 1, None, 2]), ("age > 9 IS TRUE", [F, T, F, T])]
)
def test_what_older_parsers_group_wrongly_is_right_or_refused(sql, expected):
    try:
        found = values(sql)
    except InputError as error:
        assert "needs brackets" in str(error)
    else:
        assert found == expected


def test_sqlglot_is_not_imported_without_an_expression():
    code = "import sys, evenrank.data.sql.syntax; sys.exit('sqlglot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_other_spellings_match_and_an_unused_value_is_pointed_out():
    frame = pl.DataFrame({"status": ["Withdrawn", "withdrawn ", "Active"]})
    with pytest.warns(DataWarning, match="also matched 'Withdrawn', 'withdrawn '"):
        assert values("status <> 'WITHDRAWN'", frame) == [F, F, T]
    with pytest.warns(UnusedValueWarning, match="no cell of column 'status' is 'Withdrew'"):
        assert values("status <> 'Withdrew'", frame) == [T, T, T]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("years > 5", "'unknown' in row 2.*TRY_CAST"),
        ("years > '5'", "'unknown' in row 2"),
        ("age < years", "'unknown' in row 2"),
        ("applied_on > '2026-01'", "date"),
        ("applied_on > 2026", "date"),
        ('stage = "Hired"', "both a column and a value"),
        ("'stage' = 'Hired'", "double quotes"),
        ("'age' > 40", "double quotes"),
        ("zip = '010001'", "has '10001' and not '010001'"),
        ("item = 'X'", "has 'x' and not 'X'"),
        ("region = NULL", "IS NULL"),
        ("code AND hired", "true or false"),
        ("stage ~ '('", "regex"),
        ("LEFT(zip, age)", "whole number"),
        ("age IN (SELECT a FROM read_csv('other.csv'))", "one row at a time"),
        ("age > 1; DROP TABLE t", "one row at a time"),
        ("read_csv('other.csv')", "no function READ_CSV"),
        ("age > AVG(age)", "no function AVG"),
        ("ABS(age) OVER ()", "one row at a time"),
        ("*", "is no expression"),
        ("-- a comment", "is no expression"),
        ("age >", "at the end of 'age >'"),
        ("age AS years", "at the end of 'age AS'"),
        ("ABS(age AS years)", "AS"),
        ("ABS(DISTINCT age)", "not among the operations"),
        ("age IN (FROM 'other.csv')", "not among the operations"),
        ("Applied On > '2026-01-01' AND hired", 'write "Applied On" if'),
        ("stage = under review OR hired", "'under review' if it is text"),
        ("stage IN ('Hired' 'Screened')", "a comma is missing"),
        ("stage LIKE 'H!%' ESCAPE '!'", "within 'H!%' ESCAPE"),
        ("stage = \u2018Hired\u2019", "single quotes"),
        ("age ^ 2", r"has no '\^'"),
        ("18 <= age < 40", "join them with AND"),
        ("LEFT(zip, 1, 2)", "number 2, not 3"),
        ("TRIM(zip, '0')", "number 1, not 2"),
        ("CAST(pay AS DECIMAL(5, 1))", "DECIMAL"),
        ("applied_on < 2026-04-01", "2026-04-01 is arithmetic"),
        ("applied_on < 4/1/2026", "4/1/2026 is arithmetic"),
        ("applied_on < '4/1/2026'", "^'4/1/2026' is no clear date"),
        ("hired & (age > 9)", "Write AND"),
        ("~hired", "write NOT"),
        ("age IN [9, 10]", r"Write IN \("),
        ("seen - INTERVAL '5 days'", "number of days"),
        ("EXTRACT(DOW FROM seen)", "needs one of YEAR"),
        ("SUBSTR(zip, -2)", "use RIGHT"),
        ("GREATEST(stage, region)", "number"),
        ("LEFT(age, 1) || ':30' > '10:00'", "the form 09:30"),
        ("NOT " * 900 + "hired", "levels"),
        ("stage = 'Hired", "never closed"),
        ("(" * 60 + "1" + ")" * 60, "levels"),
        ("age" + " + 1" * 60, "levels"),
        ("NULLIF(" * 20 + "age" + ", 1)" * 20, "operations"),
        (" OR ".join(["age = 1"] * 600), "operations"),
        ("1" + " " * 20_000, "characters"),
        ("REPLACE(" * 9 + "stage" + ", 'e', 'eeeeeeee')" * 9, "bytes"),
        ("applied_on + 1e9", "100,000 days"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(sql, message, caplog):
    with pytest.raises(InputError, match=message):
        values(sql)
    assert not caplog.records


@pytest.mark.parametrize("value", ["it's", 'say "no"', "$HOME `x` \\ !"])
def test_a_hint_can_be_pasted(value):
    frame = pl.DataFrame({'Final "status"': [value, "other"]})
    condition = sql_among(frame.columns[0], [value], negated=True)
    assert values(condition, frame) == [F, T]
    assert where_option(condition) == f"where={condition!r}"
    with naming_flags({}):
        assert shlex.split(where_option(condition)) == ["--where", condition]
        assert shlex.split(derive_option("kept", condition)) == ["--derive", f"kept={condition}"]
