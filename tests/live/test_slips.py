"""One slip, such as a short list or a mistyped key, is named and has a way out."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from evenrank import Reranker, load
from evenrank.errors import InputError
from evenrank.kernels.live.totals import DATED_LISTS
from evenrank.models.base import fitted_state
from evenrank.models.live.replicas.sharing import Replica

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")


def lists_of(item, stock, count):
    return pl.DataFrame({"query": range(count), "item": item, "score": 1.0, "stock": stock})


def fill_after(live, count):
    live.transform(lists_of("plenty", 10**6, count))
    return live.checks_[-1]


def with_a_short_list(window):
    live = Reranker(k=1, capacity="stock").live(window=window)
    live.transform(lists_of("rare", 1, 2))
    return live


def test_a_short_list_fades_under_a_window(tmp_path):
    live = with_a_short_list(20)
    check, weights = fill_after(live, 10), [0.95**age for age in range(12)]
    assert check["value"] == pytest.approx(1 - weights[10] / sum(weights))
    live.save(tmp_path / "totals")
    live = load(tmp_path / "totals")
    assert 0.95**21 > 1 / 3 > 0.95**22
    assert "once such lists have faded" in fill_after(live, 11)["note"] and not live.satisfied_
    assert fill_after(live, 1)["value"] == 1 and live.satisfied_


def test_a_short_list_of_older_totals_fades_from_when_they_are_opened():
    live = with_a_short_list(20)
    fill_after(live, 100)
    totals = fitted_state(live).totals
    totals.table("short")[:] = totals.table("traffic")[:, :, DATED_LISTS:] = 0
    assert [fill_after(live, count)["verdict"] for count in (21, 1)] == ["fail", "pass"]


def test_with_no_window_a_short_list_stays_and_the_note_says_so():
    check = fill_after(with_a_short_list(None), 998)
    assert check["value"] == 0.999 and "only fresh totals can pass" in check["note"]


@pytest.mark.parametrize("column", ["stok", "stcok", "stocks", "Seller ID"])
def test_an_update_refuses_a_near_miss_of_a_column_that_it_lacks(column):
    live = Reranker(k=1, capacity="stock", max_per_provider=1).live(provider="seller")
    live.update(remove=["g"])
    with pytest.raises(InputError, match=f"but have {column!r}, which is not read"):
        live.update(items=pl.DataFrame({"item": "g", column: 0}))
    rows = lists_of("g", 5, 1).with_columns(seller=pl.lit("ann"))
    assert live.transform(rows).is_empty()
    live.update(items=rows.with_columns(pl.lit(0).alias(column)))
    live.update(items=pl.DataFrame({"item_id": "g", "colour": "red", "store": "north"}))
    assert len(live.transform(rows)) == 1


def test_a_floor_that_fails_for_a_look_alike_provider_says_so():
    items = pl.DataFrame({"item": [1, 2], "seller": ["ann", "bo"]})
    live = Reranker(k=1, provider_floor=0.5).live(provider="seller", items=items)
    live.transform(pl.DataFrame({"item": [1, 3], "seller": ["ann", "ann "], "score": [1, 0]}))
    live.transform(pl.DataFrame({"item": [2], "score": [1]}))
    assert live.checks_[0]["group"] == "ann " and "outer spaces" in live.checks_[0]["note"]
    live.update(items=pl.DataFrame({"item": [3], "seller": ["ann"]}))
    assert live.satisfied_


@pytest.mark.parametrize("every", ["1d", "1mo"])
def test_a_leap_into_the_future_is_refused_and_shuts_nothing_out(every):
    def at(*days):
        times = [datetime.now(UTC) + timedelta(days=day) for day in days]
        return lists_of("seat", 1, len(days)).with_columns(time=pl.Series(times))

    live = Reranker(k=1, capacity="stock").live(capacity_every=every)
    live.transform(at(-900))
    for rows in (at(5000), at(-800, 5000)):
        with pytest.raises(InputError, match="lies in the future"):
            live.transform(rows)
    assert len(live.transform(at(-800, 0, 31))) == 3
    simulation = Reranker(k=1, capacity="stock").live(capacity_every=every)
    assert len(simulation.transform(at(5000, 5031))) == 2


def test_a_replica_that_hears_of_a_correction_and_a_forgetting_at_once_drops_the_group():
    lives = [Reranker(k=2, min_impact=0.8).live(group="size") for _ in range(2)]
    replicas, store = [Replica(fitted_state(live)) for live in lives], Counter()

    def sync():
        for replica in replicas * 2:
            store.update(replica.changes())
            replica.receive(store, has_changes=True)
        return [live.satisfied_ for live in lives]

    lives[0].transform(pl.DataFrame({"size": ["big", "small", "big", "small"], "score": range(4)}))
    lives[0].update(items=pl.DataFrame({"item": [9], "size": ["smol"]}))
    assert sync() == [False, False]
    lives[0].update(remove=[9])
    lives[0].forget(group="smol")
    assert sync() == [True, True]
