"""The same stream gives the same lists, however it reaches the totals."""

import copy
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from live.streams import COLUMNS, TARGETS, each_list, picks, start, stream, values

from evenrank import load
from evenrank.errors import InputError, TargetMissedWarning
from evenrank.models.base import fitted_state


def awkward(seed):
    """With late names, ties, masks, empty cells, repeats, and ranks that at times overrule."""
    table, rng = stream(seed, lists=60, size=10, late=True), np.random.default_rng(seed)

    def at_times(column, value, chance=0.1):
        is_changed = pl.lit(pl.Series(rng.random(len(table)) < chance))
        return pl.when(is_changed).then(value).otherwise(column).alias(column)

    table = table.with_columns(pl.col("score").round(seed % 2))
    table = table.with_columns(rank=pl.col("score").rank("ordinal", descending=True).over("query"))
    table = table.with_columns(
        at_times("score", -np.inf),
        at_times("rank", None, 0.02),
        at_times("team", pl.col("team").str.to_uppercase()),
        at_times("item", 7, 0.03),
        at_times("seller", None),
        at_times("places", None, 0.5),
    )
    return table.drop("rank") if seed % 3 else table


@pytest.mark.parametrize("seed", range(12))
def test_neither_cuts_nor_saves_change_a_bit(seed, tmp_path):
    table, rng = awkward(seed), np.random.default_rng(seed)
    name = "all" if seed >= len(TARGETS) else list(TARGETS)[seed]
    more = {"window": [None, 10][seed % 2], "by": ["family", ()][seed % 4 // 2]}
    whole, cut = start(name, 20, **more), start(name, 20, **more)
    expected, found = picks(whole.transform(table)), []
    for part in np.split(np.arange(60), sorted(rng.choice(range(1, 60), 7, replace=False))):
        found += picks(cut.transform(table[10 * part[0] : 10 * part[-1] + 10]))
        if rng.random() < 0.5:
            cut.save(tmp_path / "state")
            cut = load(tmp_path / "state")
    assert found == expected
    assert [pair[0] for pair in values(cut).values()] == [
        pair[0] for pair in values(whole).values()
    ]


def test_a_window_survives_a_save_where_its_weights_start_again(tmp_path):
    table, whole = stream(0, lists=520, size=8), start("all", 10, window=10)
    expected, cut, found = picks(whole.transform(table)), start("all", 10, window=10), []
    for first, stop in [(0, 499), (499, 500), (500, 501), (501, 520)]:
        found += picks(cut.transform(table[8 * first : 8 * stop]))
        cut.save(tmp_path / "state")
        cut = load(tmp_path / "state")
    assert (found, cut.checks_) == (expected, whole.checks_)


def test_lists_come_in_order_of_first_appearance_whatever_the_order_of_their_rows():
    table = stream(1, lists=40).with_columns(pl.col("score").round(0))
    firsts = table[::15]
    mixed = pl.concat([firsts, table.join(firsts, on=["query", "item"], how="anti").reverse()])
    lists = start("all", 10).transform(mixed)
    assert lists["query"].unique(maintain_order=True).equals(firsts["query"])
    assert picks(lists) == picks(start("all", 10).transform(table))


def test_side_tables_serve_single_lists_even_of_a_user_whom_they_lack(tmp_path):
    table = stream(2, lists=12)
    users = table.select(user="query", gender="gender").unique(maintain_order=True)[1:]
    items = table.select("item", "team", "genres", "seller").unique()
    bare, sides = (
        table.select(user="query", item="item", score="score"),
        {"users": users, "items": items},
    )
    whole, cut, found = start("all", 5, **sides), start("all", 5, **sides), []
    for part in bare.iter_slices(15):
        found.append(cut.transform(part, **sides))
        cut.save(tmp_path / "state")
        cut = load(tmp_path / "state")
    assert pl.concat(found).equals(whole.transform(bare))
    assert cut.checks_ == whole.checks_


def test_part_of_a_crossed_group_is_not_absent_once_it_has_come():
    table = stream(3, lists=200)
    items = table.select("item", "team").unique()
    live = start({"min_impact": 0.7}, 50, group=["team", "family"], items=items)
    live.transform(table[:15].filter(team="a").drop("team"))
    assert "'b', 'c' have no candidates" in live.checks_[0]["note"]
    live.transform(table[15:].drop("team"))
    assert live.satisfied_


def answer(state, rows):
    named = {role: rows[COLUMNS[role]].to_list() for role in ("group", "category", "provider")}
    one = {"user_group": rows["gender"][0], "segment": rows["family"][0]}
    return state.answer(rows["score"].to_numpy(), item=rows["item"].to_numpy(), **named, **one)


def test_one_list_of_plain_values_is_answered_as_in_a_table():
    table = stream(4, lists=80, late=True)
    by_table, plain = start("all", 30, by="family"), start("all", 30, by="family")
    found = [rows["item"][answer(fitted_state(plain), rows)] for rows in each_list(table)]
    assert pl.concat(found).equals(by_table.transform(table)["item"])
    assert plain.checks_ == by_table.checks_


def test_threads_lose_no_list_and_exceed_no_capacity():
    live, lists = start({"min_impact": 0.8, "capacity": 20}), each_list(stream(5))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda rows: rows[answer(fitted_state(live), rows)], lists))
    assert pl.concat(found).group_by("item").len()["len"].max() == 20
    assert live.checks_[0]["n"] == 300 * 15


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_copy_carries_on_by_itself(duplicate):
    table, live = stream(6, lists=40), start("all", 10)
    live.transform(table[:300])
    assert picks(duplicate(live).transform(table[300:])) == picks(live.transform(table[300:]))


@pytest.mark.parametrize(
    "spoil",
    [
        {"score": pl.when(pl.int_range(pl.len()) < 200).then("score").otherwise(np.nan)},
        {"family": pl.int_range(pl.len()) % 2},
        {"places": pl.col("places") - 100},
        {"team": pl.int_range(pl.len()) % 199},
    ],
)
def test_a_failed_call_leaves_no_trace(spoil):
    table, target = stream(7, lists=40, late=True), TARGETS["all"] | {"capacity": "places"}
    live, twin = start(target, 10, by="family"), start(target, 10, by="family")
    for model in (live, twin):
        model.transform(table[:300])
    with pytest.raises(InputError):
        live.transform(table[300:].with_columns(**spoil))
    assert live.checks_ == twin.checks_
    assert picks(live.transform(table[300:])) == picks(twin.transform(table[300:]))


def test_a_call_that_fails_after_its_lists_were_counted_leaves_no_trace():
    table, live = stream(8, lists=40, late=True), start({"min_impact": 1, "provider_floor": 1}, 30)
    live.transform(table[:300])
    before = live.checks_
    with warnings.catch_warnings(action="error"), pytest.raises(TargetMissedWarning):
        live.transform(table[300:])
    assert live.checks_ == before


@pytest.mark.parametrize(
    "wrong",
    [
        {"scores": [1, np.nan]},
        {"scores": [1, np.inf]},
        {"scores": ["a", 1]},
        {"scores": [[1, 2]]},
        {"scores": []},
        {"group": ["new"]},
        {"group": "ab"},
        {"group": np.array(5)},
        {"item": [1, None]},
        {"item": [1, {}]},
        {"item": [1, 1]},
        {"item": [1, "\ud800"]},
        {"k": 0},
    ],
)
def test_a_bad_list_of_plain_values_leaves_no_trace(wrong):
    live = start({"min_impact": 0.5, "capacity": 5})
    live.transform(stream(9, lists=5))
    before, sound = live.checks_, {"scores": [1, 2], "group": ["new", "a"], "item": [100, 101]}
    with pytest.raises(InputError):
        fitted_state(live).answer(**sound | wrong)
    assert live.checks_ == before


def test_ties_without_item_ids_do_not_depend_on_the_cuts():
    table = stream(10, lists=30).with_columns(pl.col("score").round(0)).rename({"item": "mark"})
    cut = start("impact", 10)
    parts = [cut.transform(part) for part in table.iter_slices(45)]
    assert pl.concat(parts).equals(start("impact", 10).transform(table))
