"""Baselines, pools, test interactions, histories and side tables."""

import math

import numpy as np
import polars as pl
import pytest
from audit.tables import applicants, sized_estimate_of, top_lists

from evenrank import audit
from evenrank.auditing.run import judge
from evenrank.data.audit_data import AuditData
from evenrank.data.candidate_table import TableReader
from evenrank.data.roles import Roles
from evenrank.errors import DataWarning, InputError
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings

LISTS = pl.DataFrame(
    {"user": [1, 1, 2, 2, 3, 3], "item": list("abacbc"), "rank": [1, 2, 1, 2, 1, 2]}
)
USERS = pl.DataFrame({"user": ["1", "2", "3", "4", "5"], "gender": list("fmmfm")})
ITEMS = pl.DataFrame(
    {"item": list("abcd"), "kind": ["x", "x|y", "y", "y"], "seller": ["big", "small", "big", "big"]}
)
TEST = pl.DataFrame({"user": [1, 1, 2, 4], "item": list("bdaa")})
SIDES = {"users": USERS, "items": ITEMS, "user_group": "gender", "category": "kind", "k": 2}


def change(result, metric, group=None):
    return next(
        each
        for each in result.changes
        if (each.metric, each.group, each.versus) == (metric, group, None)
    )


def test_a_user_without_a_list_counts_in_every_metric():
    result = audit(LISTS, test=TEST, group="seller", protected="f", **SIDES)
    first = (1 / math.log2(3)) / (1 + 1 / math.log2(3))
    assert result.find("ndcg").value == pytest.approx((first + 1 + 0) / 3)
    assert result.find("ndcg", "f").value == pytest.approx(first / 2)
    assert result.find("recall", "f").value == pytest.approx(0.5 / 2)
    assert result.find("precision", "m").value == 0.5
    assert result.find("coverage", "f").value == 0.5
    assert result.find("equity", "f", "m", "x").value == pytest.approx((2 / 2) / (2 / 2))
    assert result.find("equity", "f", "m", "y").value == pytest.approx((1 / 2) / (3 / 2))
    # Two places for the one small test item, and four for the two big ones.
    assert result.find("equity", "small", "big").value == pytest.approx((2 / 1) / (4 / 2))
    assert (result.data["queries_without_list"], result.data["queries_without_relevant"]) == (1, 1)


def test_history_gives_each_groups_own_tastes():
    history = pl.DataFrame(
        {"user": [1, 1, 4, 2, 5], "item": list("acadb"), "rating": [5, 2, 4, 3, 1]}
    )
    result = audit(LISTS, history=history, **SIDES)
    assert result.find("profile_share", "f", category="x").value == pytest.approx((0.5 + 1) / 2)
    assert result.find("mean_rating", "f", category="x").value == pytest.approx(4.5)
    assert result.find("mean_rating", "m", category="y").value == pytest.approx(2)


def test_groups_and_categories_are_looked_up_in_the_lists_without_side_tables():
    lists = LISTS.join(USERS.cast({"user": pl.Int64}), "user").join(ITEMS, "item")
    history = pl.DataFrame({"user": [1, 1, 2], "item": list("adc")})
    with pytest.warns(DataWarning, match="1 items of the history"):
        result = audit(lists, user_group="gender", category="kind", test=TEST, history=history)
    assert result.find("profile_share", "f", category="x").value == 0.5
    assert result.data["attributes"][0]["unknown"] == 1


def test_the_protected_group_is_the_smaller_unless_named():
    assert {(each.group, each.versus) for each in audit(LISTS, **SIDES).select("equity")} == {
        ("f", "m")
    }
    named = audit(LISTS, protected="M", **SIDES)
    assert named.find("equity", "m", "f", "y").value == pytest.approx(1.5)
    with pytest.raises(InputError, match="'f', 'm'"):
        audit(LISTS, protected="women", **SIDES)


def test_a_table_of_users_joins_on_the_user_where_there_is_a_query_too():
    searches = LISTS.with_columns(query=pl.col("user") + 100)
    assert audit(searches, **SIDES).findings == audit(LISTS, **SIDES).findings


def test_attributes_are_audited_alone_and_crossed():
    table = applicants().with_columns(age=pl.Series(["old", "young", None] * 2000))
    result = audit(table, group=["gender", "age"], resamples=100)
    ratios = result.select("impact_ratio")
    assert [each.attribute for each in ratios] == ["gender"] * 2 + ["age"] * 2 + [
        "gender & age"
    ] * 4
    assert ratios[:2] == audit(table, group="gender", resamples=100).select("impact_ratio")
    assert [each["unknown"] for each in result.data["attributes"]] == [0, 2000, 2000]
    assert len([each for each in result.select("pairwise_error") if each.group is None]) == 1


def test_top_lists_with_their_pool_give_the_full_tables_figures():
    table = applicants()
    full = audit(table, group="gender")
    lists = top_lists(table, 10).select("query", "item", "rank")
    pooled = audit(lists, pool=table.drop("score"), group="gender")
    for metric in ("impact_ratio", "exposure_ratio", "skew", "ndkl", "ndcg", "recall"):
        for found, expected in zip(pooled.select(metric), full.select(metric), strict=True):
            assert sized_estimate_of(found) == pytest.approx(sized_estimate_of(expected))
    assert not pooled.select("pairwise_error")


def test_a_baseline_is_paired_and_keeps_its_own_figures():
    table = applicants()
    old = table.with_columns(score="old")
    result = audit(table, baseline=old.reverse(), group="gender")
    alone = audit(old, group="gender").find("impact_ratio", "female")
    before, after = (each.find("impact_ratio", "female") for each in (result.baseline, result))
    assert sized_estimate_of(before) == pytest.approx(sized_estimate_of(alone))
    moved = change(result, "impact_ratio", "female")
    assert moved.value == pytest.approx(after.value - before.value) and moved.low > 0
    assert moved.high - moved.low < 0.7 * (after.high - after.low)
    row = result.to_frame().filter(metric="impact_ratio", group="female").row(0, named=True)
    assert (row["baseline"], row["change_low"]) == (before.value, moved.low)
    assert not result.leveled_down


def test_a_system_shows_no_change_from_itself():
    table = applicants(queries=30)
    for each in audit(table, baseline=table.clone(), group="gender").changes:
        assert each.value == 0 and each.low <= 0 <= each.high


def test_new_ranks_for_the_same_candidates_equal_a_table_of_the_new_lists():
    table = applicants()
    lists = top_lists(table, 10, by="old")
    read = TableReader(Roles(group="gender")).read(table, ["score", "label"])
    before = read.grouped(read.roles)
    after = before.with_lists(lists["item"].to_numpy(), lists["rank"].to_numpy())
    from_arrays = judge(AuditData(after, before), Target().for_audit(), MetricSettings())
    from_tables = audit(lists, baseline=table, group="gender", rank="rank")
    assert from_arrays.changes == from_tables.changes


def test_a_gap_that_closes_at_nobodys_gain_is_called_out():
    table = applicants(queries=600, penalty=0).with_columns(
        side=pl.when(pl.col("query") % 2 == 0).then(pl.lit("east")).otherwise(pl.lit("west")),
        noise=np.random.default_rng(1).normal(0, 2, 18_000),
    )
    noisy = table.with_columns(pl.col("score") + pl.col("noise"))
    uneven = table.with_columns(pl.col("score") + pl.col("noise") * (pl.col("side") == "west"))
    (sentence,) = audit(noisy, baseline=uneven, user_group="side").leveled_down
    assert "only because" in sentence and "“east” went from 0.7" in sentence
    assert not audit(table, baseline=uneven, user_group="side").leveled_down


def test_a_query_that_one_system_lacks_counts_as_no_list():
    table = applicants(queries=20)
    with pytest.warns(DataWarning, match="5 queries are in only one"):
        result = audit(table.filter(pl.col("query") >= 5), baseline=table, group="gender")
    assert (result.find("coverage").value, result.baseline.find("coverage").value) == (0.75, 1)


def test_tables_that_cannot_be_matched_are_refused():
    table = applicants(queries=20)
    with pytest.raises(InputError, match="shares no query"):
        audit(table, baseline=table.with_columns(pl.col("query") + 99), group="gender")
    bare = table.drop("item")
    with pytest.raises(InputError, match="same rows in the same order"):
        audit(bare, baseline=bare.sort("query", "old"), group="gender")
    with pytest.raises(InputError, match="no item column"):
        audit(bare, test=table, group="gender")
    with pytest.raises(InputError, match=r"in the baseline table: .*no score or rank"):
        audit(table, baseline=table.drop("score"), group="gender")


def test_a_repeated_item_keeps_its_best_row():
    table = applicants(queries=20)
    repeats = table.head(7).with_columns(pl.col("score") - 5)
    with pytest.warns(DataWarning, match="merged 7 rows"):
        merged = audit(pl.concat([repeats, table]), group="gender")
    assert merged.findings == audit(table, group="gender").findings


def test_an_empty_rank_means_not_shown():
    table = applicants().drop("label")
    ranked = table.join(top_lists(table, 10).select("item", "rank"), "item", "left")
    with pytest.warns(DataWarning, match="4,000 rows .* not shown"):
        result = audit(ranked, group="gender")
    expected = audit(table, group="gender").find("impact_ratio", "female")
    assert sized_estimate_of(result.find("impact_ratio", "female")) == pytest.approx(
        sized_estimate_of(expected)
    )


def test_frames_come_back_in_the_kind_that_went_in():
    table = applicants(queries=20)
    ours, theirs = (audit(frame, group="gender") for frame in (table, table.to_pandas()))
    assert ours.findings == theirs.findings
    assert ours.to_frame().to_dicts() == ours.to_dict()["findings"]
    assert type(theirs.to_frame()).__module__.startswith("pandas")


def test_a_baseline_that_shows_less_takes_no_check_away():
    table = applicants()
    alone = audit(table, group="gender")
    compared = audit(table, group="gender", baseline=top_lists(table, 10, by="old"), rank="rank")
    assert compared.findings == alone.findings
    assert compared.find("cross_group_gap").verdict == "fail"
    frame = compared.to_frame().drop_nulls("change")
    assert "impact_ratio" in frame["metric"] and "cross_group_gap" not in frame["metric"]
    assert (frame["value"] - frame["baseline"]).to_list() == pytest.approx(list(frame["change"]))
    assert "Change from the baseline" in compared._repr_html_()


def test_the_chosen_rows_alone_earn_no_pass():
    table = applicants(queries=1000)
    assert audit(table, group="gender").find("exposure_ratio", "female").verdict == "fail"
    chosen = audit(top_lists(table, 10), group="gender")
    for metric in ("exposure_ratio", "scoring_impact_ratio"):
        found = chosen.find(metric, "female")
        assert found.low > 0.8 and found.verdict == "inconclusive" and "passed over" in found.note


@pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
def test_a_pool_of_fewer_than_k_rows_still_shows_who_was_passed_over():
    table = applicants(each=8)
    expected = audit(table, group="gender", k=3).find("impact_ratio", "female").value
    blanked = top_lists(table, 8).with_columns(rank=pl.when(pl.col("rank") <= 3).then("rank"))
    for lists, pool in [(top_lists(table, 3), table), (blanked, None)]:
        result = audit(lists, pool=pool, group="gender", k=10)
        assert result.find("impact_ratio", "female").value == pytest.approx(expected)
        assert not any("pool=" in note for note in result.notes)


def test_lists_that_may_hide_their_pool_are_pointed_out():
    table = applicants()
    one_longer = top_lists(table, 11).filter((pl.col("rank") <= 10) | (pl.col("query") == 0))
    assert any("In 199 of the lists" in note for note in audit(one_longer, group="gender").notes)


def test_an_unrecognised_query_column_earns_a_hint():
    result = audit(applicants(queries=20).rename({"query": "round"}), group="gender")
    assert any("query=" in hint for hint in result.hints)
