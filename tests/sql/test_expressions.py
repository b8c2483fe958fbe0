"""What an SQL expression gives, and which are refused."""

import shlex
import sqlite3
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
        ("Applied On = DATE '2026-01-01'", [F, T, F, None]),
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


def random_condition(rng, depth):
    def number(depth):
        if depth == 0:
            return rng.choice(["a", "b", "c", "2", "-3", "1.5"])
        left, right = number(depth - 1), number(depth - 1)
        return rng.choice(
            [
                f"{left} {rng.choice(['+', '-', '*'])} {right}",
                f"COALESCE({left}, {right})",
                f"ABS({left})",
                f"CASE WHEN {random_condition(rng, 0)} THEN {left} ELSE {right} END",
            ]
        )

    if depth:
        left, right = random_condition(rng, depth - 1), random_condition(rng, depth - 1)
        return rng.choice([f"{left} AND {right}", f"{left} OR {right}", f"NOT ({left} OR {right})"])
    column, value = rng.choice(["a", "b", "c"]), number(int(rng.random() < 0.4))
    tests = [f"< {value}", f"<> {value}", f"NOT BETWEEN 1 AND {value}", "IN (1, 9, 10)", "IS NULL"]
    return f"{column} {rng.choice(tests)}"


def test_logic_and_precedence_agree_with_sqlite():
    rng = np.random.default_rng(0)
    rows = [
        [None if rng.random() < 0.2 else int(rng.integers(-2, 12)) for _ in "abc"]
        for _ in range(40)
    ]
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t (a, b, c)")
    database.executemany("INSERT INTO t VALUES (?, ?, ?)", rows)
    text = pl.DataFrame(rows, schema=list("abc"), orient="row").cast(pl.String)
    for _ in range(60):
        sql = str(random_condition(rng, 2))
        assert values(sql, text) == [row[0] for row in database.execute(f"SELECT {sql} FROM t")], (
            sql
        )
    database.close()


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
        ("*", "expected a column or a value"),
        ("age >", "found the end"),
        ("age AS years", "'AS' at character 5"),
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
def test_refusals(sql, message):
    with pytest.raises(InputError, match=message):
        values(sql)


@pytest.mark.parametrize("value", ["it's", 'say "no"', "$HOME `x` \\ !"])
def test_a_hint_can_be_pasted(value):
    frame = pl.DataFrame({'Final "status"': [value, "other"]})
    condition = sql_among(frame.columns[0], [value], negated=True)
    assert values(condition, frame) == [F, T]
    assert where_option(condition) == f"where={condition!r}"
    with naming_flags({}):
        assert shlex.split(where_option(condition)) == ["--where", condition]
        assert shlex.split(derive_option("kept", condition)) == ["--derive", f"kept={condition}"]
