"""Where updates, stock, floors, windows, strays and saved files meet."""

import numpy as np
import polars as pl
import pytest

from evenrank import Reranker
from evenrank.errors import InputError

ITEMS = pl.DataFrame({"item": range(8), "team": list("xy") * 4, "seller": list("aabbccdd")})


def lists(items, count):
    item = np.tile(items, count)
    score = np.random.default_rng(0).random(len(item))
    return pl.DataFrame(
        {"query": np.repeat(range(count), len(items)), "item": item, "score": score}
    )


def one_row(item=1, **cells):
    return pl.DataFrame({"item": [item], "score": 1.0, **cells})


def verdicts(live):
    return [check["verdict"] for check in live.checks_]


@pytest.mark.parametrize("first", [0, 1, 2])
def test_a_catalogue_may_grow_by_any_steps(first, reopened):
    live = Reranker(k=1, provider_floor=0.5).live(provider="seller")
    live.update(ITEMS[:first])
    for count in (3, 5, 7, 8):
        live.transform(lists([0], 1), items=ITEMS[:count])
    assert reopened(live).checks_ == live.checks_


def test_a_larger_catalogue_is_loaded_and_grows(reopened):
    items = pl.DataFrame({"item": range(300), "seller": range(300)})
    live = Reranker(k=1, provider_floor=0.5).live(provider="seller", items=items[:200])
    twin = reopened(live)
    for count in (200, 201, 300):
        rows = lists([0, count - 1], 3)
        expected = live.transform(rows, items=items[:count])
        assert twin.transform(rows, items=items[:count]).equals(expected)
    assert twin.checks_ == live.checks_


@pytest.mark.parametrize("capacity", [10**18, 1e30])
def test_a_huge_capacity_is_saved(capacity, reopened):
    live = Reranker(k=1, capacity="cap").live()
    live.transform(one_row(cap=capacity))
    assert reopened(live).satisfied_
    live.update(one_row(cap=1))
    assert len(reopened(live).transform(lists([1], 3).with_columns(cap=capacity))) == 1


@pytest.mark.parametrize("is_one_call", [True, False])
def test_a_0_keeps_an_updated_item_out_of_its_own_list(is_one_call, reopened):
    def shown(live, capacities):
        rows = lists([1], len(capacities)).with_columns(cap=pl.Series(capacities, dtype=pl.Int64))
        calls = [rows] if is_one_call else rows.partition_by("query")
        return pl.concat(map(live.transform, calls))["query"].to_list()

    live = Reranker(k=1, capacity="cap").live()
    assert shown(live, [5, 0]) == [0]
    live.update(one_row(cap=10))
    assert shown(reopened(live), [0, None, 10, 0, None]) == [1, 2, 4]
    assert shown(live, [10]) == [0]
    assert shown(reopened(live), [0, None]) == [1]


def test_a_capacity_that_comes_late_is_judged_alike_however_the_calls_are_cut():
    rows = lists([2], 3).with_columns(cap=pl.Series([None, None, 1]))
    for calls in [rows], rows.partition_by("query"):
        live = Reranker(k=1, capacity="cap").live(items=one_row(cap=5).drop("score"))
        for call in calls:
            live.transform(call)
        assert (live.checks_[0]["value"], live.checks_[0]["verdict"]) == (2, "fail")


def test_an_item_that_the_table_lacked_withholds_the_pass_after_a_load_too(reopened):
    items = pl.DataFrame({"item": [1, 2], "cap": [5, None]})
    live = reopened(Reranker(k=2, capacity="cap").live(items=items))
    live.transform(lists([1, 2], 1))
    assert live.satisfied_
    live.transform(lists([3], 1))
    assert verdicts(live) == ["inconclusive", "pass"]


def test_lists_need_no_capacities_of_items_that_updates_have_stocked():
    live = Reranker(k=1, capacity="cap").live()
    live.update(one_row(cap=3))
    assert [len(live.transform(one_row())) for _ in range(4)] == [1, 1, 1, 0]
    with pytest.raises(InputError, match="no column 'cap'"):
        live.transform(one_row(2))


def test_a_stale_row_does_not_give_an_item_back_to_its_former_provider():
    live = Reranker(k=1, provider_floor=0.5).live(settle=10, provider="seller")
    live.update(pl.DataFrame({"item": [0, 1], "seller": ["old", "b"]}))
    live.update(one_row(0, seller="new"))
    live.transform(one_row(0, seller="old"))
    live.transform(lists([0, 1], 30))
    assert (live.satisfied_, live.checks_[0]["n"]) == (True, 2)


def test_providers_whose_dues_have_faded_are_not_taken_for_unknown_ones():
    items = pl.DataFrame({"item": range(100), "seller": range(100)})
    live = Reranker(k=1, provider_floor=0.5).live(window=20, provider="seller", items=items)
    live.transform(lists([0], 20))
    live.update(remove=range(1, 100))
    live.transform(lists([0], 5))
    assert live.satisfied_


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("mended_by", ["update", "removal", "table"])
def test_a_mistyped_group_can_be_forgotten_once_it_is_corrected(mended_by, is_saved, reopened):
    typo = pl.DataFrame({"item": [9], "team": "xx", "seller": "a"})
    items = pl.concat([ITEMS, typo]) if mended_by == "table" else ITEMS
    live = Reranker(k=2, min_impact=0.8).live(settle=10, group="team", items=items)
    if mended_by != "table":
        live.update(typo)
    live.transform(lists(range(8), 40))
    live = reopened(live) if is_saved else live
    for group in "xx", "x":
        with pytest.raises(InputError, match="cannot forget"):
            live.forget(group=group)
    if mended_by == "update":
        live.update(typo.with_columns(team=pl.lit("x")))
    elif mended_by == "removal":
        live.update(remove=9)
    live.transform(lists(range(8), 1), items=ITEMS)
    assert not live.satisfied_
    live.forget(group="xx")
    live.transform(lists(range(8), 1), items=ITEMS)
    assert live.satisfied_ and reopened(live).satisfied_


def test_a_group_of_the_fit_cannot_be_forgotten_when_a_table_drops_it():
    model = Reranker(k=2, min_impact=0.8).fit(lists(range(8), 9), group="team", items=ITEMS)
    live = model.live(items=ITEMS)
    live.transform(lists([0, 2], 1), items=ITEMS.filter(team="x"))
    with pytest.raises(InputError, match="cannot forget"):
        live.forget(group="y")


@pytest.mark.parametrize("ids", [{"item": [1]}, [(1, 2)], ITEMS["item"] < 2, "gone.csv"])
def test_what_would_remove_other_ids_than_were_meant_is_refused(ids, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ITEMS.write_csv("gone.csv")
    with pytest.raises(InputError, match=r"takes ids|is a file"):
        Reranker(k=1, capacity=1).live().update(remove=ids)


def test_a_restock_under_another_name_than_the_targets_is_refused():
    with pytest.raises(InputError, match="reads capacities from 'cap'"):
        Reranker(k=1, capacity="cap").live().update(one_row(capacity=3))


@pytest.mark.parametrize("target", [{"min_impact": 0.8}, {"provider_floor": 0.5}])
def test_rows_without_ids_are_refused_while_an_item_is_removed(target, reopened):
    columns = {"group": "team"} if "min_impact" in target else {"provider": "seller"}
    live = Reranker(k=1, **target).live(**columns)
    rows = ITEMS.head(2).with_columns(score=pl.Series([2.0, 1.0]))
    unnamed = rows.drop("item")
    for _ in range(2):  # The second takes the path of one list.
        live.transform(unnamed)
    live.update(remove=np.array(0))
    before = live.checks_
    for model in (live, reopened(live)):
        for lists in (unnamed, unnamed.with_columns(query=pl.Series([1, 2]), team=pl.lit("z"))):
            with pytest.raises(InputError, match=r"have been removed.*its id as 'item'"):
                model.transform(lists)
        assert model.checks_ == before
        assert model.transform(rows)["item"].to_list() == [1]
        model.update(items=ITEMS.head(1))
        assert len(model.transform(unnamed)) == 1


@pytest.mark.parametrize("blank", [None, "", " "])
def test_a_blank_id_does_not_get_a_removed_item_shown(blank):
    live = Reranker(k=1, min_impact=0.8).live(group="team")
    rows = pl.DataFrame({"item": ["a", "b"], "team": "x", "score": [2.0, 1.0]})
    live.transform(rows)
    live.update(remove=["a"])
    with pytest.raises(InputError, match="id"):
        live.transform(rows.with_columns(item=pl.Series([blank, "b"])))
