"""The lists that come out: the law itself, what it reaches, and what it may never do."""

import numpy as np
import polars as pl
import pytest
from live.oracle import Oracle
from live.streams import COLUMNS, TARGETS, each_list, picks, start, stream, values

from evenrank import Reranker, audit
from evenrank.errors import TargetMissedWarning

BOTH_SIDES = {"min_exposure": 0.8, "min_impact": 0.8, "equity": 0.2, "provider_floor": 0.5}
CONFLICT = {"min_impact": 0.9, "min_share": {"c": 0.4}}


@pytest.mark.parametrize(
    ("target", "more"),
    [
        *[(target, {}) for name, target in TARGETS.items() if name != "all"],
        (BOTH_SIDES, {"by": "family"}),
        (BOTH_SIDES, {"window": 30}),
        (CONFLICT, {}),
        ({"equity": 0.001}, {}),
    ],
)
def test_the_lists_are_those_of_the_law_in_plain_python(target, more):
    table = stream(1, lists=90, size=8, late=True)
    oracle = Oracle(2, 31, **more, **target)
    expected = [row["item"] for rows in each_list(table) for row in oracle.answer(rows.to_dicts())]
    assert start(target, 31, k=2, **more).transform(table)["item"].to_list() == expected


@pytest.mark.parametrize("by", [(), "family"])
@pytest.mark.parametrize("name", TARGETS)
def test_every_target_is_met_and_a_fit_judges_the_lists_alike(name, by):
    table = stream(2, lists=600)
    live = start(name, 200, by=by, items=table.select("item", "seller").unique("item").sort("item"))
    lists = live.transform(table)
    assert live.satisfied_
    # A fit leaves lists that meet its target as they are, and so measures these.
    ranked = table.join(lists.select("query", "item", "rank"), on=["query", "item"], how="left")
    ranked = ranked.with_columns(score=-pl.col("rank").fill_null(9)).drop("rank")
    fit = Reranker(k=4, **TARGETS[name]).fit(ranked, **COLUMNS, by=by)
    assert values(live).keys() == values(fit).keys()
    for key, (value, verdict) in values(fit).items():
        assert values(live)[key] == (pytest.approx(value), verdict)


def test_an_audit_finds_the_same_ratio():
    table, live = stream(3), start("impact")
    result = audit(live.transform(table), pool=table, group="team", k=4)
    assert result.find("impact_ratio", live.checks_[0]["group"]).value == pytest.approx(
        live.checks_[0]["value"]
    )


def test_names_that_come_midway_are_served_and_judged():
    live = start({"min_impact": 0.8, "equity": 0.25, "provider_floor": 0.5}, 200)
    live.transform(stream(4, lists=900, late=True))
    assert live.satisfied_
    assert ("equity", "Action", None) in values(live)
    assert next(check["n"] for check in live.checks_ if check["metric"] == "provider_floor") == 12


def test_two_hundred_groups_are_evened_out():
    rng = np.random.default_rng(0)
    team = rng.integers(200, size=120_000)
    table = {"query": np.arange(len(team)) // 40, "score": rng.normal(size=len(team)) - team / 200}
    live = start({"min_impact": 0.8}, 1000, k=10)
    live.transform(pl.DataFrame({**table, "team": team}))
    assert live.satisfied_


@pytest.mark.parametrize("rescale", [lambda s: s * 2.0**40, lambda s: s * 1e-9, lambda s: s + 1000])
def test_the_scale_of_the_scores_plays_no_part(rescale):
    table = stream(5)
    scaled = table.with_columns(score=rescale(pl.col("score")))
    assert picks(start("all").transform(scaled)) == picks(start("all").transform(table))


@pytest.mark.parametrize("sunk", [-1e9, np.finfo(float).min])
def test_sunk_rows_are_as_good_as_masked(sunk):
    table, is_sunk = stream(6, size=30), pl.int_range(pl.len()) % 3 > 0
    found = [
        picks(start("impact").transform(table.with_columns(score=scores)))
        for low in (sunk, -np.inf)
        for scores in [pl.when(is_sunk).then(low).otherwise("score")]
    ]
    assert found[0] == found[1]


def test_lists_of_one_true_score_do_not_upset_the_scale():
    table = stream(7, lists=600)
    is_sunk = (pl.col("query") % 5 == 0) & (pl.int_range(pl.len()) % 15 > 0)
    sunk = table.with_columns(score=pl.when(is_sunk).then(-1e9).otherwise("score"))
    kept = [
        start("impact").transform(lists).filter(pl.col("query") % 5 > 0)["score"].mean()
        for lists in (sunk, table)
    ]
    assert kept[0] > kept[1] - 0.01


def test_ranks_serve_as_scores_and_come_back_as_original_ranks():
    table = stream(8).with_columns(rank=pl.col("score").rank(descending=True).over("query"))
    live = start("impact")
    lists = live.transform(table.drop("score"))
    assert live.satisfied_
    assert lists["original_rank"].mean() < 4
    assert (
        lists.group_by("query").agg(pl.col("original_rank").diff().min())["original_rank"].min() > 0
    )


def test_caps_and_capacities_hold_even_against_a_floor():
    live = start({"provider_floor": 1.0, "max_per_provider": 1, "capacity": 9}, 5)
    lists = pl.concat(map(live.transform, stream(9).iter_slices(1500)))
    assert lists.group_by("query", "seller").len()["len"].max() == 1
    assert lists.group_by("item").len()["len"].max() == 9
    assert values(live)["slots_filled", None, None][1] == "fail"
    assert not live.satisfied_


def test_a_row_with_no_provider_takes_its_items_known_one():
    live = start({"max_per_provider": 1}, k=2)
    rows = pl.DataFrame({"item": [1, 2, 3], "score": [3, 2, 1], "seller": ["x", "x", "y"]})
    live.transform(rows)
    blank = rows.with_columns(seller=pl.lit(None, pl.String))
    assert live.transform(blank)["item"].to_list() == [1, 3]


def test_an_impossible_target_is_reported_and_costs_little():
    table = stream(10, lists=2000)
    table = table.with_columns(pl.when(pl.col("gender") == "M").then("genres").alias("genres"))
    with pytest.warns(TargetMissedWarning, match="looks out of reach"):
        lists = start("equity").transform(table)
    best = table.group_by("query").agg(pl.col("score").top_k(4).mean())["score"].mean()
    assert best - lists["score"].mean() < 0.05


def test_a_target_is_regained_after_a_spell_in_which_it_was_impossible():
    table, live = stream(11, lists=3000), start("impact")
    masked = pl.when(pl.col("team") == "c").then(-np.inf).otherwise("score")
    with pytest.warns(TargetMissedWarning, match="looks out of reach"):
        live.transform(table[: 15 * 400].with_columns(score=masked))
    live.transform(table[15 * 400 :])
    assert live.satisfied_


def test_a_window_weighs_each_list_by_its_age():
    table, live = stream(12, lists=1200), start("impact", 20, window=20)
    lists = live.transform(table)
    ages = table.select("query").unique(maintain_order=True).reverse().with_row_index("age")
    got, size = (
        frame.join(ages, on="query")
        .group_by("team")
        .agg((0.95 ** pl.col("age")).sum())
        .sort("team")
        for frame in (lists, table)
    )
    rates = got[:, 1] / size[:, 1]
    assert live.checks_[0]["value"] == pytest.approx(rates.min() / rates.max())


def test_a_window_forgets_an_old_debt():
    table = stream(13, lists=1500)
    is_masked = (pl.col("team") == "c") & (pl.int_range(pl.len()) < 15 * 1200)
    table = table.with_columns(score=pl.when(is_masked).then(-np.inf).otherwise("score"))
    recent, ever = start("impact", 100, window=100), start("impact", 100)
    for live in (recent, ever):
        live.transform(table)
    assert (recent.satisfied_, ever.satisfied_) == (True, False)
