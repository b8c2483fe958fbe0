"""Random expressions, against SQLite and against the same rows taken one at a time."""

import random
import re
import sqlite3
from contextlib import closing

import polars as pl
import pytest

from evenrank.data.frames import to_series
from evenrank.data.roles import Roles
from evenrank.data.sql.evaluation import evaluate
from evenrank.data.sql.syntax import parse

# In a form, N is a number, W a whole one, T some text, C a condition and D a date. Where SQLite
# spells a form otherwise, its spelling follows the arrow.
LEAVES = {
    "N": ["a", "b", "x", "2", "-3", "1.5"],
    "W": ["a", "b", "3", "-2"],
    "T": ["s", "t"],
    "C": ["a > 1", "x <= 0.5", "s = 'ab'", "b IS NULL"],
    "D": ["d", "e"],
}
FORMS = {
    "N": [
        *("N + N", "N - N", "N * N", "- (N)", "ABS(N)", "COALESCE(N, N)", "NULLIF(N, N)", "W"),
        *("CASE WHEN C THEN N ELSE N END", "CASE W WHEN 1 THEN N WHEN W THEN N END"),
        *("(N) / 4 => (N) / 4.0", "(N) / (W) => (N) * 1.0 / (W)", "ROUND(N)"),
        *("IF(C, N, N) => IIF(C, N, N)", "GREATEST(N, 1) => MAX(COALESCE(N, 1), 1)"),
        "(D - D) => (JULIANDAY(D) - JULIANDAY(D))",
    ],
    "W": [
        *("(W % W)", "(W // W) => (W / W)", "CAST(N AS INTEGER)", "LENGTH(T)"),
        *("((W + 0) % W)", "((W + 0) // W) => ((W + 0) / W)"),
        "MONTH(D) => CAST(STRFTIME('%m', D) AS INTEGER)",
    ],
    "T": [
        *("(T || T)", "LOWER(UPPER(T))", "SUBSTR(T, 1, 2)", "REPLACE(T, 'a', 'cc')"),
        *("COALESCE(T, 'none yet')", "CASE WHEN C THEN T ELSE 'ab' END", "(T || W)"),
        *("LEFT(T, 1) => SUBSTR(T, 1, 1)", "RIGHT(T, 2) => SUBSTR(T, -2)"),
    ],
    "C": [
        *("C AND C", "C OR C", "NOT C", "(C OR C)", "(C) IS TRUE", "(C) IS NOT FALSE"),
        *("N < N", "N >= N", "N = N", "N <> N", "N BETWEEN N AND N", "N NOT BETWEEN 1 AND N"),
        *("N IN (0, 1.5, -3)", "W NOT IN (1, b)", "N IS NULL", "T IS NOT NULL"),
        *("N IS DISTINCT FROM N => N IS NOT N", "T IS NOT DISTINCT FROM T => T IS T"),
        *("T = T", "T < T", "T IN ('a', 'ab')", "T LIKE '_b%'", "T NOT LIKE '%.%'"),
        *("D < D", "D = D", "D >= '2026-02-01'", "D IN ('2026-01-31', '2026-02-01')"),
    ],
    "D": [
        *("COALESCE(D, D)", "CASE WHEN C THEN D END", "DATE(D)"),
        "(D + (W)) => DATE(JULIANDAY(D) + (W))",
    ],
}
CELLS = {
    **dict.fromkeys("ab", range(-7, 12)),
    "x": [-2.5, -0.25, 0.0, 0.5, 1.5, 10.0],
    **dict.fromkeys("st", ("a", "ab", "b", "cab", "ca.bb")),
    **dict.fromkeys("de", ("2025-12-31", "2026-01-31", "2026-02-01")),
}


def expression(rng, kind, depth):
    """A random expression, in our spelling and in SQLite's."""
    if depth == 0 or rng.random() < 0.1:
        return [rng.choice(LEAVES[kind])] * 2
    form = rng.choice(FORMS[kind]).split(" => ")
    ours, theirs = (re.split(r"\b([NWTCD])\b", each) for each in (form[0], form[-1]))
    for at in range(1, len(ours), 2):
        ours[at], theirs[at] = expression(rng, ours[at], depth - 1)
    return "".join(ours), "".join(theirs)


def values(sql, rows, *, as_text):
    frame = pl.DataFrame([to_series([row[name] for row in rows], name) for name in CELLS])
    found = evaluate(
        parse(sql), frame.cast(pl.String) if as_text else frame, Roles(), is_sample=True
    )
    return (found.cast(pl.String) if found.dtype.is_temporal() else found).to_list()


@pytest.mark.parametrize("seed", range(3))
def test_a_table_and_any_request_of_its_rows_agree_with_sqlite(seed):
    rng = random.Random(seed)
    rows = [
        {name: rng.choice(cells) if rng.random() < 0.8 else None for name, cells in CELLS.items()}
        for _ in range(24)
    ]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE cells ({', '.join(CELLS)})")
        database.executemany(f"INSERT INTO cells VALUES (:{', :'.join(CELLS)})", rows)
        for _ in range(30):
            ours, theirs = expression(rng, kind := rng.choice("CCNTD"), 3)
            if kind == "N":  # A column that is only passed on stays text.
                ours = f"CAST({ours} AS DOUBLE)"
            expected = [row[0] for row in database.execute(f"SELECT {theirs} FROM cells")]
            assert values(ours, rows, as_text=True) == pytest.approx(expected), ours
            for size in (1, 2):
                at = rng.randrange(len(rows) - size)
                found = values(ours, rows[at : at + size], as_text=False)
                assert found == pytest.approx(expected[at : at + size]), (ours, rows[at])
