"""Ways to a pass that the lists have not earned."""

import warnings

import numpy as np
import polars as pl
import pytest
from live.streams import TARGETS, start, stream, values

from evenrank import Reranker
from evenrank.errors import DataWarning, InputError, TargetMissedWarning
from evenrank.fairness.constraints import ProviderCap
from evenrank.models.live import settings


def notes(live):
    assert not live.satisfied_
    return " ".join(str(check["note"]) for check in live.checks_)


def after(table, target, **more):
    live = start(target, **more)
    live.transform(table)
    return live


@pytest.mark.parametrize("name", TARGETS)
def test_no_lists_meet_no_target(name):
    live = start(name)
    assert {check["verdict"] for check in live.checks_} == {"inconclusive"}
    assert not live.satisfied_


@pytest.mark.parametrize("name", TARGETS)
def test_lists_that_are_all_masked_meet_no_target(name):
    assert not after(stream(0, lists=20).with_columns(score=-np.inf), name).satisfied_


@pytest.mark.parametrize("is_late", [False, True])
def test_a_group_that_only_a_side_table_names_is_not_left_out(is_late):
    users = pl.DataFrame({"user": [-1], "gender": ["X"]})
    items = pl.DataFrame({"item": [-1], "team": ["z"]})
    for name, sides, said in [
        ("impact", {"items": items}, "'z' has no candidates"),
        ("equity", {"users": users}, "'X' has no lists"),
    ]:
        live = start(name) if is_late else start(name, **sides)
        live.transform(stream(1), **sides if is_late else {})
        assert said in notes(live)


def test_a_provider_with_no_candidates_fails_its_floor():
    table = stream(2)
    items = pl.concat(
        [table.select("item", "seller").unique(), pl.DataFrame({"item": [99], "seller": ["gone"]})]
    )
    worst = after(table, "floors", items=items).checks_[0]
    assert (worst["group"], worst["value"], worst["verdict"]) == ("gone", 0, "fail")


def test_a_fitted_reranker_lends_its_columns_and_its_providers():
    table = stream(2)
    live = Reranker(k=4, provider_floor=0.5).fit(table, provider="seller").live(100)
    live.transform(table.filter(pl.col("seller") != "3"))
    assert (live.checks_[0]["group"], live.satisfied_) == ("3", False)
    live.transform(table)
    assert live.satisfied_


def test_a_second_provider_of_an_item_is_owed_its_share():
    table = stream(3)
    other = table[:1].with_columns(
        query=pl.lit(-1, pl.Int64), seller=pl.lit("second"), score=-np.inf
    )
    assert after(pl.concat([other, table]), "floors").checks_[0]["group"] == "second"


def test_rows_stand_for_items_that_have_no_ids():
    table = stream(3).drop("item")
    live = start("floors")
    lists = live.transform(table)
    got, size = (
        frame["seller"].value_counts(normalize=True).sort("seller") for frame in (lists, table)
    )
    assert live.checks_[0]["value"] == pytest.approx((got[:, 1] / size[:, 1]).min())


def test_a_ceiling_on_a_misspelt_group_does_not_pass():
    assert "'d' has no candidates" in notes(after(stream(4), {"max_share": {"d": 0.3}}))


def test_a_category_that_nobody_is_shown_does_not_pass():
    table = stream(5)
    masked = pl.when(pl.col("genres").str.contains("War")).then(-np.inf).otherwise("score")
    assert "no group is shown any" in notes(after(table.with_columns(score=masked), "equity"))
    assert not after(table, {"equity": 0.1, "only_categories": ["Drama", "Noir"]}).satisfied_
    assert after(table, {"equity": 0.1, "only_categories": ["drama"]}).satisfied_


@pytest.mark.parametrize(
    ("column", "target", "more"),
    [
        ("team", "impact", {}),
        ("gender", "equity", {}),
        ("genres", "equity", {}),
        ("seller", "floors", {}),
        ("seller", {"max_per_provider": 1}, {}),
        ("places", "capacity", {}),
        ("family", "impact", {"by": "family"}),
    ],
)
def test_an_empty_column_does_not_pass(column, target, more):
    table = stream(6).with_columns(pl.lit(None, pl.String).alias(column))
    assert not after(table, target, **more).satisfied_


def test_the_capacities_of_other_items_do_not_pass():
    table = stream(6, lists=20)
    items = table.select(pl.col("item") + 1000, "places").unique()
    with pytest.warns(DataWarning, match="300 rows are of items that have no 'places'"):
        live = after(table.drop("places"), "capacity", items=items)
    assert "no item that was chosen" in notes(live)


def test_one_group_alone_does_not_pass():
    assert "not two groups" in notes(after(stream(7).with_columns(team=pl.lit("a")), "impact"))


@pytest.mark.parametrize("hidden", [stream(8, size=4), stream(8).with_columns(score=1.0)])
def test_lists_that_hide_their_pool_pass_only_on_the_users_word(hidden):
    assert "may have been cut" in notes(after(hidden, "impact"))
    assert after(hidden, {"min_impact": 0.9, "whole_pool": True}).satisfied_


def test_a_window_does_not_pass_on_what_has_faded():
    table = stream(9, lists=600)
    for later, said in [
        (table.filter(pl.col("team") != "c"), "'c' has no candidates"),
        (stream(9, size=4), "may have been cut"),
    ]:
        live = after(table, {"min_impact": 0.7}, window=50)
        assert live.satisfied_
        live.transform(later)
        assert said in notes(live)


def test_a_window_does_not_pass_a_ceiling_on_a_group_that_has_gone():
    table = stream(9, lists=600)
    live = after(table, {"max_share": {"c": 0.3}}, window=50)
    live.transform(table.with_columns(pl.col("team").replace("c", "renamed")))
    assert "'c' has no candidates" in notes(live)


def test_a_segment_that_misses_is_not_hidden_by_the_others():
    is_masked = (pl.col("family") == "care") & (pl.col("team") == "c")
    table = stream(10).with_columns(score=pl.when(is_masked).then(-np.inf).otherwise("score"))
    assert values(after(table, "impact", by="family"))["impact_ratio", None, "care"] == (0, "fail")


def test_a_capacity_is_judged_as_it_stood_when_the_item_was_shown():
    table = stream(11, lists=50)
    live = after(table.with_columns(places=50), "capacity")
    before = values(live)
    assert live.transform(table[:15].with_columns(places=0)).is_empty()
    assert values(live) == before and live.satisfied_


def test_a_miss_is_warned_of_once_and_not_before_the_totals_have_to_settle():
    table = stream(12, lists=30).with_columns(
        score=pl.when(team="c").then(-np.inf).otherwise("score")
    )
    live, counts = start("impact", 15), []
    for part in table.iter_slices(150):
        with warnings.catch_warnings(record=True, action="always") as caught:
            live.transform(part)
        counts.append(sum(warning.category is TargetMissedWarning for warning in caught))
    assert counts == [0, 1, 0]


@pytest.mark.parametrize(
    ("target", "arguments", "said"),
    [
        ({"min_impact": 0.9}, {}, "needs the group"),
        ({"equity": 0.1}, {"user_group": "gender"}, "category="),
        ({"provider_floor": 0.5}, {}, "provider="),
        ({"capacity": 3}, {"settle": 0}, "settle must be a whole number"),
        ({"capacity": 3}, {"settle": 1.5}, "settle must be a whole number"),
        ({"capacity": 3}, {"window": 1}, "window must be a whole number"),
    ],
)
def test_bad_arguments_are_refused_at_once(target, arguments, said):
    with pytest.raises(InputError, match=said):
        Reranker(**target).live(**arguments)


def test_a_kind_of_constraint_that_has_no_running_totals_is_refused(monkeypatch):
    known = tuple(kind for kind in settings._STEERED if kind is not ProviderCap)
    monkeypatch.setattr(settings, "_STEERED", known)
    with pytest.raises(InputError, match="cannot hold max_per_provider=: it keeps no running"):
        start("floors")
