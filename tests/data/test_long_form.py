"""Lists held as one row for each user give the results of a row for each item."""

import json

import pandas as pd
import polars as pl
import pytest
from verdicts.samples import K, likes, places, quiet, tilted_lists

from evenrank import BalancedSLIM, Reranker, audit
from evenrank.data.candidate_table import TableReader
from evenrank.data.long_form import in_long_form
from evenrank.data.roles import Roles
from evenrank.errors import DataWarning, InputError

LONG = tilted_lists(count=30).drop("kind").sort("user", places())
WIDE = LONG.group_by("user", maintain_order=True).agg(items="item", scores="score", seller="seller")


def figures(table, **given):
    found = audit(table, group="seller", k=K, resamples=50, **given).findings
    return {(finding.metric, finding.group): finding.value for finding in found}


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
        BalancedSLIM(l1=0.1).fit(table).recommend(k=K) for table in (wide, likes().to_pandas())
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
        ({"item": ["[1 2\n 3]", "[4 5\n 6]"]}, "row 1"),
        ({"item": ["[1, 2]", "7"]}, "row 2"),
    ],
)
def test_lists_that_cannot_be_paired_or_read_are_refused(columns, message):
    with pytest.raises(InputError, match=message):
        in_long_form(pl.DataFrame({"user": [1, 2], **columns}), Roles())


@quiet
@pytest.mark.parametrize("users", [None, pl.DataFrame({"user": range(200), "land": "x"})])
def test_users_with_an_empty_list_keep_their_group(users):
    sexes = ["f", "m"] * 100
    lists = [[] if user % 4 == 0 else [1, 2] for user in range(200)]
    table = pl.DataFrame({"user": range(200), "sex": sexes, "items": lists})
    given = {"user_group": "sex", "k": 1, "test": table.select("user", item=1), "users": users}
    if users is None:
        assert audit(table, **given).find("ndcg", "f").value == 0.5
    else:
        with pytest.raises(InputError, match="would lose their 'sex'"):
            audit(table, **given)


@quiet
def test_no_rank_is_made_up_beside_numbers_that_could_be_the_order():
    table = LONG.reverse().group_by("user").agg(items="item", guesses="score", seller="seller")
    with pytest.raises(InputError, match="no score or rank"):
        figures(table)
    assert figures(table, score="guesses") == figures(LONG)


def test_held_out_items_are_not_taken_for_labels():
    table = pl.DataFrame({"user": [1], "items": [[11, 12]], "relevant": [[21, 22]]})
    with pytest.raises(InputError, match="look like items"):
        in_long_form(table, Roles())
    assert in_long_form(table, Roles(label="relevant"))["relevant"].to_list() == [21, 22]


def test_text_in_a_list_stays_as_written():
    cell = r"""[1.10, 007, 1_0, -inf, "a\/b \ud83d\ude00", 'it\'s, x']"""
    items = in_long_form(pl.DataFrame({"user": [1], "items": [cell]}), Roles())["item"]
    assert items.to_list() == ["1.10", "007", "1_0", "-inf", "a/b 😀", "it's, x"]


@pytest.mark.parametrize("item", ["[Cand 0]", "[3, 17]"])
def test_a_scored_id_in_brackets_is_no_list(item):
    table = pl.DataFrame({"user": [1], "item": [item], "score": [1]})
    assert in_long_form(table, Roles()) is table


def test_a_list_in_a_table_of_features_describes_its_row():
    table = pl.DataFrame({"user": [1, 2], "products": ["[3, 7]", "[]"]})
    assert len(TableReader(Roles()).read(table, []).candidates) == 2
