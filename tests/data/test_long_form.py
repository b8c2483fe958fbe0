"""Lists held as one row for each user give the results of a row for each item."""

import json

import pandas as pd
import polars as pl
import pytest
from verdicts.samples import K, likes, places, quiet, tilted_lists

from evenrank import BalancedSLIM, Reranker, audit
from evenrank.data.long_form import in_long_form
from evenrank.data.roles import Roles
from evenrank.errors import DataWarning, InputError

LONG = tilted_lists(count=30).drop("kind").sort("user", places())
WIDE = LONG.group_by("user", maintain_order=True).agg(items="item", scores="score", seller="seller")


def figures(table, **given):
    found = audit(table, group="seller", k=K, resamples=50, **given).findings
    return {(own.metric, own.group): own.value for own in found}


@quiet
@pytest.mark.parametrize("form", ["polars", "pandas", "parquet", "json", "csv", "records"])
def test_an_audit_is_that_of_the_long_table(tmp_path, form):
    table, path = WIDE, tmp_path / "lists"
    if form == "pandas":
        table = WIDE.to_pandas().set_index("user")
    elif form == "records":
        table = LONG.group_by("user").agg(recommendations=pl.struct("item", "score", "seller"))
    elif form != "polars":
        {
            "parquet": WIDE.write_parquet,
            "json": lambda to: to.write_text(json.dumps(WIDE.to_dicts())),
            "csv": lambda to: pd.DataFrame(WIDE.to_dicts()).to_csv(to, index=False),
        }[form](table := path)
    assert figures(table) == figures(LONG)


@quiet
def test_without_scores_the_order_is_the_rank():
    ranked = LONG.with_columns(rank=places()).drop("score")
    named = WIDE.drop("scores").rename({"items": "shown"})
    assert figures(named, item="shown") == figures(ranked)


@quiet
def test_a_reranker_answers_with_a_row_for_each_item():
    wide, long = (
        Reranker(K, min_impact=0.8).fit_transform(table.to_pandas(), group="seller")
        for table in (WIDE, LONG)
    )
    assert wide[["user", "item", "rank"]].equals(long[["user", "item", "rank"]])


def test_a_recommender_learns_from_lists_of_items():
    wide = likes().group_by("user").agg(item_ids="item").to_pandas()
    one, other = (
        BalancedSLIM(l1=0.1).fit(own).recommend(k=K) for own in (wide, likes().to_pandas())
    )
    assert one.equals(other)


def test_a_list_that_describes_a_scored_row_stays():
    table = pl.DataFrame({"items": [[1, 2], [3]], "score": [1, 2]})
    assert in_long_form(table, Roles()) is table


def test_empty_lists_are_counted():
    table = pl.DataFrame({"user": [1, 2, 3], "items": [[7, 8], [], None]})
    with pytest.warns(DataWarning, match="2 rows have an empty list"):
        assert in_long_form(table, Roles()).rows() == [(1, 7, 1), (1, 8, 2)]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"items": [[1, 2], [3]], "scores": [[1], [2, 3]]}, "another length"),
        ({"items": ["[1, 2]", "[1, ..., 9]"]}, "row 2"),
        ({"items": ["['a' 'b']", "['c']"]}, "row 1"),
    ],
)
def test_lists_that_cannot_be_paired_or_read_are_refused(columns, message):
    with pytest.raises(InputError, match=message):
        in_long_form(pl.DataFrame(columns), Roles())
