"""A market's tables as users have them, its saved offsets, and its command."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from rerank.markets import COLUMNS, market
from sklearn.base import clone

from evenrank import Reranker, audit, load
from evenrank.errors import DataWarning, InputError, TargetMissedWarning

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")

TARGET = {"k": 4, "provider_floor": 0.6, "capacity": "places", "max_per_provider": 2}
TARGET |= {"min_share": {"small": 0.3}, "share_of": "exposure", "min_impact": 0.8, "equity": 0.2}


@pytest.fixture(scope="module")
def tables():
    return market(1, lists=200, length=16, items=60, sellers=10)


@pytest.fixture(scope="module")
def fitted(tables):
    model = Reranker(**TARGET)
    return model, model.fit_transform(tables[0], items=tables[1], by="region", **COLUMNS)


def test_the_audit_finds_the_figures_that_the_fit_reports(tables, fitted):
    (table, items), (model, fixed) = tables, fitted
    result = audit(fixed, pool=table, items=items, by="region", resamples=50, **COLUMNS, **TARGET)
    assert model.satisfied_
    compared = [
        check for check in model.checks_ if check["metric"] not in ("equity", "slots_filled")
    ]
    for check in compared:
        alike = result.select(check["metric"], segment=check.get("segment"))
        (found,) = [finding for finding in alike if finding.group == check["group"]] or alike
        assert found.value == pytest.approx(check["value"])
    assert len(compared) == 11


def test_the_order_of_rows_and_the_threads_play_no_part(tables, fitted):
    model = clone(fitted[0]).set_params(n_jobs=1)
    again = model.fit_transform(
        tables[0].reverse(), items=tables[1].reverse(), by="region", **COLUMNS
    )
    assert again.equals(fitted[1])


def test_saved_offsets_carry_every_target_and_treat_each_list_alone(tables, fitted, tmp_path):
    (table, items), (model, _) = tables, fitted
    model.save(tmp_path / "model")
    loaded, new = load(tmp_path / "model"), model.transform(table, items=items)
    assert loaded.get_params() == model.get_params()
    assert (loaded.offsets_, loaded.checks_) == (model.offsets_, model.checks_)
    assert loaded.transform(table, items=items).equals(new)
    alone = [loaded.transform(one, items=items) for one in table.partition_by("query")[:8]]
    assert pl.concat(alone).equals(new.filter(pl.col("query") < 8))
    assert new.join(items, on="item").group_by("query", "seller").len()["len"].max() == 2


@pytest.mark.parametrize(
    "target",
    [
        {"provider_floor": 0.8},
        {"capacity": 400},
        {"min_share": {"small": 0.4}},
        {"max_share": {"large": 0.3}, "share_of": "exposure", "provider_floor": 0.8},
    ],
    ids=str,
)
def test_offsets_bring_held_out_lists_most_of_the_way(target):
    table, items = market(2, lists=4_000, items=50)
    model = Reranker(4, **target).fit(table, items=items, **COLUMNS)
    for outcome in (outcome for outcome in model.held_out_ if outcome["metric"] != "slots_filled"):
        assert (
            abs(outcome["reached"] - outcome["required"])
            < abs(outcome["before"] - outcome["required"]) / 3
        )


def test_a_batch_is_judged_on_the_fitted_providers_that_it_lacks(tables):
    table = tables[0].join(tables[1], on="item")
    model = Reranker(4, provider_floor=0.4).fit(table, provider="seller")
    with pytest.warns(TargetMissedWarning, match="provider floor is 0 for 's3'"):
        model.transform(table.filter(pl.col("seller") != "s3"))


def test_even_a_small_batch_warns_of_an_item_over_its_capacity():
    table = pl.DataFrame({"query": [1, 1, 2, 2], "item": ["a", "b"] * 2, "score": [9, 1, 9, 1]})
    model = Reranker(1, capacity=1).fit(table.head(2))
    with pytest.warns(TargetMissedWarning, match="capacity used is 2 for 'a'"):
        model.transform(table)


def test_equal_shares_and_providers_that_differ_only_in_a_zero(tables, tmp_path):
    table, items = tables
    items = items.with_columns(pl.col("seller").replace({"s0": "007"}).str.strip_prefix("s"))
    items.write_csv(tmp_path / "items.csv")
    model = Reranker(4, provider_floor=0.9, provider_shares="equal")
    fixed = model.fit_transform(table, provider="seller", items=tmp_path / "items.csv")
    got = fixed.join(items, on="item")["seller"].value_counts()
    assert (len(got), got["count"].min()) == (10, 72)


def test_a_share_counts_the_slots_of_rows_with_no_group(tables):
    table = tables[0].join(tables[1], on="item")
    table = table.with_columns(size=pl.when(pl.col("item") % 4 > 0).then("size"))
    fixed = Reranker(4, min_share={"SMALL": 0.4}).fit_transform(table, group="size")
    assert (fixed["size"] == "small").sum() == 320


def test_ratios_take_segments_that_cut_through_lists_and_shares_refuse_them(tables):
    table = tables[0].join(tables[1], on="item")
    fixed = Reranker(4, min_impact=0.9).fit_transform(table, group="size", by="kind")
    rates = (
        fixed.group_by("kind", "size")
        .len()
        .join(table.group_by("kind", "size").len(), on=["kind", "size"])
    )
    rates = rates.group_by("kind").agg(
        (rate := pl.col("len") / pl.col("len_right")).min() / rate.max()
    )
    assert rates["len"].min() >= 0.9
    with pytest.raises(InputError, match="all rows of a list must be in one segment"):
        Reranker(4, min_share={"small": 0.3}).fit(table, group="size", by="kind")


def test_a_sunk_row_does_not_overflow_the_flow(tables):
    table, items = tables
    sunk = table.with_columns(score=pl.when(pl.col("item") % 7 > 0).then("score").otherwise(-1e9))
    mild = sunk.with_columns(pl.col("score").clip(-1e3))
    first, second = (
        Reranker(4, provider_floor=0.8).fit_transform(candidates, provider="seller", items=items)
        for candidates in (sunk, mild)
    )
    assert first["score"].clip(-1e3).sum() == pytest.approx(second["score"].sum(), abs=0.01)


@pytest.mark.parametrize(
    ("target", "columns", "message"),
    [
        ({"min_share": 0.2}, {}, "a share for each group"),
        ({"min_share": {"small": 20}}, {}, "from 0 to 1"),
        ({"min_share": {"small": 0.6, "mid": 0.6}}, {}, "add up to 1.2"),
        ({"min_share": {"small": 0.6}, "max_share": {"Small": 0.5}}, {}, "above its greatest"),
        ({"min_share": {"tiny": 0.2}}, {"group": "size"}, "no group 'tiny'.*'small'"),
        ({"min_share": {"small": 0.2}}, {}, "group="),
        ({"min_impact": 0.9, "share_of": "exposure"}, {}, "goes with"),
        ({"min_share": {"small": 0.2}, "share_of": "clicks"}, {}, "choose from 'slots'"),
        ({"provider_floor": 0.5}, {}, "provider="),
        ({"provider_floor": 50}, {}, "from 0 to 1"),
        ({"max_per_provider": 0}, {}, "whole number"),
        ({"capacity": 2.5}, {}, "whole number"),
        ({"capacity": "openings"}, {}, "no column 'openings'"),
        ({"capacity": "score"}, {}, "a capacity is a whole number"),
        ({"capacity": "query"}, {}, "has more than one 'query'"),
    ],
)
def test_bad_targets_and_tables(tables, target, columns, message):
    with pytest.raises(InputError, match=message):
        Reranker(**target).fit(tables[0], items=tables[1], **columns)


def test_a_capacity_needs_item_ids(tables):
    with pytest.raises(InputError, match="item="):
        Reranker(capacity=3).fit(tables[0].drop("item"))


def test_the_command_shows_who_gained_and_lost_and_applies_saved_offsets(cli, tables, tmp_path):
    table, items = tables
    table.write_csv(tmp_path / "lists.csv")
    items.write_csv(tmp_path / "items.csv")
    command = [
        "rerank",
        tmp_path / "lists.csv",
        "--items",
        tmp_path / "items.csv",
        "-o",
        tmp_path / "out.csv",
    ]
    target = ["-k", 4, "--min-share", "small=35%", "--group", "size", "--user-group", "sex"]
    target += ["--provider", "seller", "--provider-floor", 0.5, "--capacity", "places"]
    run = cli(*command, *target, "--save", tmp_path / "model", "--json")
    printed, fixed = json.loads(run.out), pl.read_csv(tmp_path / "out.csv")
    assert run.status == 0
    plain = table.filter(pl.col("score").rank(descending=True).over("query") <= 4)
    shares = [(lists.join(items, on="item")["size"] == "small").mean() for lists in (plain, fixed)]
    scores = [lists.filter(sex="f")["score"].mean() for lists in (plain, fixed)]
    assert list(printed["slot_shares"][2].values()) == ["small", *shares]
    assert np.allclose(list(printed["user_group_scores"][0].values())[1:], scores)
    assert shares[1] == 0.35
    applied = cli(*command, "--offsets", tmp_path / "model")
    assert applied.status == 3  # Offsets only come near a capacity.
    assert "Share of the slots" in applied.out


@pytest.mark.parametrize("order", [1, -1])
def test_the_flow_solver_loads_beside_the_other_native_libraries(order):
    names = ["ortools.graph.python.min_cost_flow", "scipy.optimize", "pyarrow", "lightgbm"][::order]
    solve = "print(scipy.optimize.milp([1], integrality=[1], bounds=(0.5, 2)).fun)"
    printed = subprocess.check_output([sys.executable, "-c", f"import {', '.join(names)}; {solve}"])
    assert float(printed) == 1


def test_a_capacity_in_both_tables_is_one_capacity(tables):
    table, items = tables[0], tables[1].with_columns(places=20)
    blank = table.with_columns(places=pl.when(pl.col("item") == 0).then(20))
    fixed = Reranker(4, capacity="places").fit_transform(blank, items=items)
    assert fixed["item"].value_counts()["count"].max() == 20
    with pytest.raises(InputError, match="more than one 'places': 100 and 20"):
        Reranker(4, capacity="places").fit(table.with_columns(places=100), items=items)


def test_a_floor_on_cut_lists_passes_only_against_a_catalogue(tables):
    table = tables[0].join(tables[1], on="item")
    top = table.filter(pl.col("score").rank(descending=True).over("query") <= 4)
    assert not Reranker(4, provider_floor=0.01).fit(top, provider="seller").satisfied_
    assert Reranker(4, provider_floor=0.01).fit(top, provider="seller", items=tables[1]).satisfied_


def test_blank_segments_are_refused_and_providers_that_look_alike_are_named(tables):
    table = tables[0].join(tables[1], on="item")
    with pytest.raises(InputError, match="names no segment"):
        Reranker(4, min_impact=0.8).fit(
            table.with_columns(region=pl.lit("")), group="size", by="region"
        )
    table = table.with_columns(pl.col("seller").replace({"s1": "S0 "}))
    with pytest.warns(DataWarning, match="'S0 ' and 's0'"):
        Reranker(4, max_per_provider=1).fit(table, provider="seller")


def test_a_capacity_with_a_point_that_could_mark_thousands_is_refused(tables, tmp_path):
    tables[1].with_columns(places=pl.lit("1.000")).write_csv(tmp_path / "items.csv")
    with pytest.raises(InputError, match="could mark thousands"):
        Reranker(4, capacity="places").fit(tables[0], items=tmp_path / "items.csv")
