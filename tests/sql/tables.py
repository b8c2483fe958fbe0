"""Small tables of text, as an export gives them, and what a cleaning script would make of them."""

import numpy as np
import polars as pl

KEPT = "status <> 'withdrawn'"
DERIVED = {
    "sex": "CASE WHEN sex IN ('F', 'Female') THEN 'Female' ELSE 'Male' END",
    "band": "CASE WHEN age >= 40 THEN '40+' ELSE 'under 40' END",
    "score": "score / 10",
}


def applications(n_lists=30, length=12, seed=0):
    rng, n_rows = np.random.default_rng(seed), n_lists * length
    age, skill = rng.integers(8, 70, n_rows), rng.normal(size=n_rows)
    is_hired = skill + rng.normal(size=n_rows) > 0.5
    status = np.where(rng.random(n_rows) < 0.15, "Withdrawn", np.where(is_hired, "Hired", "No"))
    return pl.DataFrame(
        {
            "query": np.arange(n_rows) // length,
            "item": [f"{row:04}" for row in range(n_rows)],
            "sex": rng.choice(["F", "Female", "M", "Male"], n_rows),
            "age": age.astype(str),
            "skill": skill,
            "score": skill - (age >= 40),
            "status": status,
        }
    )


def derived(table):
    is_older = pl.col("age").cast(int) >= 40
    return table.with_columns(
        sex=pl.col("sex").replace({"F": "Female", "M": "Male"}),
        band=pl.when(is_older).then(pl.lit("40+")).otherwise(pl.lit("under 40")),
        score=table["score"].to_numpy() / 10,
    )


def cleaned(table):
    return derived(table).filter(pl.col("status") != "Withdrawn")
