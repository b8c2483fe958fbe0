"""A database's column of stock on the candidates: stale, counting down, or flapping."""

import warnings
from collections import Counter

import polars as pl
import pytest
from live.test_stock import serve, settle
from server.clients import order_of, sample, service_of

from evenrank import Reranker, Target, load
from evenrank.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
WITHHELD = "some items are not shown"
# Each step is a candidate's stock, or in a tuple an update's. Then come the showings by step.
STORIES = {
    "a late value after a sell-out": ([3, 2, (0,), 2, 3, 0, 9], "11.0000", "updated"),
    "a 0 after an update": ([(2,), 0, 9, 1, 9, (1,), 0, 7], ".0110.01", "updated"),
    "a countdown and a restock": ([3, 2, 1, 0, 3, 2, 1, 0, 3], "111011101", None),
    "a countdown that a 0 interrupts": ([3, 2, 0, 3, 3], "11010", "same_stock"),
    "a lowered total": ([9, 9, 9, 2, 2, 4, 4], "1110010", "lowered"),
    "a cache that flaps": ([2, 2, 0, 2, 0, 2, 3, 3], "11000010", "same_stock"),
    "another value after a 0": ([2, 2, 0, 1, 1, 0, 2, 2, 2], "110100110", None),
}
each_story = pytest.mark.parametrize(("steps", "shown", "cause"), STORIES.values(), ids=STORIES)


def row(stock, item="a", **cells):
    return {"item": item, "score": 1.0, "stock": stock, **cells}


def new_live(**more):
    return Reranker(k=1, capacity="stock").live(**more)


def take(live, step):
    if isinstance(step, tuple):
        live.update(items=pl.DataFrame({"item": "a", "stock": step}))
        return "."
    return str(len(live.transform(pl.DataFrame([row(step)]))))


@each_story
def test_a_story_in_python_warns_once_of_its_cause(steps, shown, cause):
    live = new_live()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert "".join(take(live, step) for step in steps) == shown
    told = [str(each.message) for each in caught if WITHHELD in str(each.message)]
    assert len(told) == bool(cause) and all("`update`" in message for message in told)
    assert live.checks_[0]["verdict"] == "pass"


@each_story
def test_a_story_across_files(tmp_path, steps, shown, cause):
    live = new_live()
    for step, expected in zip(steps, shown, strict=True):
        assert take(live, step) == expected
        live.save(tmp_path / "live")
        live = load(tmp_path / "live")


@each_story
def test_a_story_across_replicas_and_restarts(steps, shown, cause):
    model, store = new_live(), Counter()
    replicas = [serve(model, store), serve(model, store)]
    for turn, (step, expected) in enumerate(zip(steps, shown, strict=True)):
        replicas[0] = serve(model, store)
        assert take(type(model)(replicas[turn % 2].state), step) == expected
        settle(replicas, store)


@each_story
def test_a_story_over_http_is_counted_and_logged_once(tmp_path, capsys, steps, shown, cause):
    Target(k=1, capacity="stock").save(target := tmp_path / "target.toml")
    with service_of(None, live=True, target=target) as (_, client):
        for step, expected in zip(steps, shown, strict=True):
            if isinstance(step, tuple):
                client.post("/catalogue", json={"items": [{"item": "a", "stock": step[0]}]})
            else:
                assert len(order_of(client, [row(step)])) == int(expected)
        for each in ("updated", "lowered", "same_stock"):
            assert (sample(client, "evenrank_withheld_rows_total", cause=each) > 0) == (
                each == cause
            )
    told = [line for line in capsys.readouterr().err.splitlines() if WITHHELD in line]
    assert len(told) == bool(cause) and all("POST /catalogue" in line for line in told)


def test_an_update_holds_over_a_replica_that_has_not_heard_of_it():
    model, store = new_live(), Counter()
    replicas = [serve(model, store), serve(model, store)]
    first, second = (type(model)(replica.state) for replica in replicas)
    assert [take(first, (0,)), take(second, 5), take(second, 0), take(second, 7)] == list(".101")
    settle(replicas, store)
    assert [take(first, 7), take(second, 7), take(second, 8)] == list("000")


def test_an_update_holds_over_tables_and_in_a_server_of_its_file():
    live = new_live(items=pl.DataFrame({"item": ["a"], "stock": 5}))
    take(live, (0,))
    with pytest.warns(DataWarning, match="only another update"):
        table = pl.DataFrame({"item": ["a"], "stock": 8})
        assert live.transform(pl.DataFrame([row(None)]), items=table).is_empty()
    assert take(live, 6) == take(type(live)(serve(live, Counter()).state), 6) == "0"


def test_a_warning_that_is_an_error_undoes_the_list():
    live = new_live()
    assert [take(live, step) for step in (9, 9)] == ["1", "1"]
    with warnings.catch_warnings(), pytest.raises(DataWarning, match="lowered"):
        warnings.filterwarnings("error", category=DataWarning)
        take(live, 1)
    assert take(live, None) == "1"


@pytest.mark.parametrize(("sold", "slots", "verdict"), [(1, 20, "pass"), (2, 7, "fail")])
def test_a_floor_counts_an_item_whose_rows_state_stock(tmp_path, sold, slots, verdict):
    live = Reranker(k=1, capacity="stock", provider_floor=0.5).live(settle=10, provider="seller")
    left, shown = 20, 0
    for turn in range(100):
        if turn == 50:
            live.save(tmp_path / "live")
            live = load(tmp_path / "live")
        offer = pl.DataFrame([row(left, seller="ann"), row(999, "z", seller="zed", score=0.5)])
        if live.transform(offer)["item"][0] == "a":
            left, shown = left - sold, shown + 1
    floor = next(check for check in live.checks_ if check["metric"] == "provider_floor")
    assert (shown, floor["verdict"]) == (slots, verdict)


@pytest.mark.parametrize("showings_a_sale", [2, 3, 7, 10])
def test_a_column_that_falls_with_sales_ends_no_floor(tmp_path, showings_a_sale):
    live = Reranker(k=1, capacity="stock", provider_floor=0.5).live(settle=10, provider="seller")
    shown = 0
    with pytest.warns(DataWarning, match="was lowered"):
        for turn in range(120):
            if turn == 12:
                live.save(tmp_path / "live")
                live = load(tmp_path / "live")
            left = 20 - shown // showings_a_sale
            offer = pl.DataFrame([row(left, seller="ann"), row(999, "z", seller="zed", score=0.5)])
            shown += live.transform(offer)["item"][0] == "a"
    floor = next(check for check in live.checks_ if check["metric"] == "provider_floor")
    assert floor["verdict"] == "fail"
    assert floor["value"] == pytest.approx(shown / 60)


@pytest.mark.parametrize("has_spare", [False, True])
def test_stranded_stock_withholds_the_pass_if_it_may_have_left_a_list_short(has_spare, reopened):
    live, shown = new_live(), 0
    for _ in range(30):
        offer = [row(20 - shown // 2), row(999, "z", score=0.5)][: 1 + has_spare]
        shown += "a" in live.transform(pl.DataFrame(offer))["item"]
    assert shown == 14
    for model in (live, reopened(live)):
        assert model.satisfied_ == has_spare
        assert has_spare or "`update`" in model.checks_[1]["note"]
        take(model, (13,))
        assert take(model, 13) == "1" and model.satisfied_


@pytest.mark.parametrize("is_one_call", [False, True])
def test_a_countdown_does_not_contradict_a_table(is_one_call):
    live = new_live(items=pl.DataFrame({"item": ["a"], "stock": 3}))
    with pytest.raises(
        InputError, match=r"3 in the table of items, and 2 on a candidate.*`update`"
    ):
        take(live, 2)
    log = pl.DataFrame([row(left, query=at) for at, left in enumerate([3, 2, 1, 0, 0, 3, 2])])
    calls = [log] if is_one_call else log.partition_by("query")
    assert pl.concat(map(live.transform, calls))["query"].to_list() == [0, 1, 2, 5, 6]


def test_the_remedy_for_an_unknown_capacity_works():
    live = new_live(items=pl.DataFrame({"item": ["b"], "stock": 3}))
    live.transform(pl.DataFrame({"item": ["a", "b"], "score": [0.0, 1.0]}))
    take(live, None)
    assert "`update`" in live.checks_[0]["note"]
    take(live, (10**6,))
    assert live.checks_[0]["verdict"] == "pass"
