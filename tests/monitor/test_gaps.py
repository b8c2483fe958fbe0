"""Logs that lose their segments, outgrow their table of items, or merge a user's visits."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from monitor.logs import make_log, watch

from evenrank import monitor
from evenrank.auditing.monitor.shortfall import RunningTotals
from evenrank.errors import InputError

WEEK, QUERY = pl.col("week"), pl.col("query")
REGIONS = make_log([0] * 8, 100).with_columns(
    region=pl.when(QUERY % 2 == 0).then(pl.lit("north")).otherwise(pl.lit("south")),
    seller=pl.col("item") % 2,
    hired=pl.col("score") > 0,
)
IS_NORTH = pl.col("region") == "north"


def blanked(where):
    return REGIONS.with_columns(region=pl.when(~where).then("region"))


def by_region(log, **asked):
    result = watch(log, by="region", checks="impact_ratio", **asked)
    unwatched = {check.segment for check in result.checks if check.status == "not watched"}
    return " ".join(result.blind_spots), unwatched


@pytest.mark.parametrize(
    "asked", [{}, {"selected": "hired"}, {"provider": "seller", "provider_floor": 0.5}]
)
def test_segments_that_stop_being_logged_are_not_watched(asked):
    assert by_region(REGIONS, **asked) == ("", set())
    said, unwatched = by_region(blanked(WEEK > 2), **asked)
    assert "In periods 3 to 8, a slip within a segment could go unseen" in said
    assert "vanished after period 2" in said
    assert unwatched == {"north", "south"}


def test_a_segment_that_ends_or_lapses_is_named():
    renamed = REGIONS.with_columns(
        region=pl.when(WEEK < 3).then("region").otherwise(pl.lit("south"))
    )
    said, unwatched = by_region(renamed)
    assert "In segment 'north': the traffic vanished after period 2" in said
    assert unwatched == {"north"}
    said, unwatched = by_region(REGIONS.filter(~(IS_NORTH & WEEK.is_in([4, 5]))))
    assert "In segment 'north': there was no traffic in periods 4 to 5" in said
    assert not unwatched


def test_many_rows_without_a_segment_are_a_blind_spot():
    said, unwatched = by_region(blanked((WEEK > 6) & (QUERY < 30)))
    assert ("In periods 7 to 8" in said, unwatched) == (True, {"north", "south"})
    said, unwatched = by_region(blanked(WEEK < 3))
    assert ("In periods 1 to 2" in said, unwatched) == (True, set())


def test_harmless_gaps_in_segments_are_no_blind_spot():
    assert by_region(REGIONS.filter(~(IS_NORTH & (WEEK < 4)))) == ("", set())
    assert by_region(blanked(QUERY < 4)) == ("", set())
    assert by_region(blanked(WEEK == 8), skip_last=True) == ("", set())
    capped = monitor(blanked(WEEK > 2), period="week", k=3, by="region", capacity=1000)
    assert capped.blind_spots == ()


ITEMS = pl.DataFrame({"item": range(30), "seller": range(30), "stock": [None] + [50] * 29})


def stale(n_unlisted, items=ITEMS, **asked):
    """From week 3 on, so many of each list's 3 slots go to items that the table lacks."""
    rows = [
        (
            week,
            query,
            100 + rank if week > 2 and rank < n_unlisted else (3 * query + rank) % 30,
            rank,
        )
        for week in range(1, 9)
        for query in range(50)
        for rank in range(3)
    ]
    log = pl.DataFrame(rows, ["week", "query", "item", "rank"], orient="row")
    log = log.with_columns(query=50 * WEEK + QUERY)
    return monitor(log, period="week", k=3, items=items, **asked)


@pytest.mark.parametrize("cap", [1, 2, 3])
@pytest.mark.parametrize("n_unlisted", range(4))
def test_unknown_providers_are_a_blind_spot_if_they_could_break_the_cap(n_unlisted, cap):
    result = stale(n_unlisted, provider="seller", max_per_provider=cap)
    could_break = min(n_unlisted + 1, 3) > cap
    assert ["In periods 3 to 8" in said for said in result.blind_spots] == [True] * could_break
    assert result.status == ("not watched" if could_break and n_unlisted == 3 else "no alarm")


def test_an_unlisted_item_has_no_known_capacity():
    assert stale(0, capacity="stock").blind_spots == ()
    assert "In periods 3 to 8" in stale(1, capacity="stock").summary
    assert stale(3, capacity="stock").status == "not watched"
    assert stale(3, capacity=300).blind_spots == ()


def test_unknown_providers_are_a_blind_spot_of_a_floor():
    asked = {"provider": "seller", "provider_floor": 0.2}
    assert stale(0, **asked).blind_spots == ()
    assert "the table of items lacks 1 item of the log" in stale(1, **asked).summary
    blank = pl.concat([ITEMS, pl.DataFrame({"item": [100, 101, 102]})], how="diagonal")
    assert "over 10% of the slots" in stale(1, blank, **asked).summary
    result = stale(3, blank, provider="seller", provider_floor=1)
    assert (result.status, "would make up the floor" in str(result.blind_spots)) == ("alarm", True)


def visits(same_items=True, seconds_a_row=0):
    """3 users with 10 visits each, of one row for each of two sellers."""
    rows = [
        {
            "time": datetime(2026, 1, 5) + timedelta(hours=hour, seconds=seconds_a_row * rank),
            "week": 1,
            "user": user,
            "visit": f"{user}/{hour}",
            "item": seller if same_items else f"{seller}{hour}",
            "seller": seller,
            "rank": rank + 1,
            "score": hour - rank / 10,
        }
        for user in range(3)
        for hour in range(10)
        for rank, seller in enumerate("ab")
    ]
    return pl.DataFrame(rows)


def limits(log, **asked):
    result = monitor(log, k=3, capacity=5, provider="seller", max_per_provider=1, **asked)
    (record,) = result.periods
    return record.lists, [reading.value for reading in record.readings], result.blind_spots


BY_TIME = {"period": "time", "every": "1w"}


@pytest.mark.parametrize(("same_items", "used"), [(True, 30 / 5), (False, 3 / 5)])
@pytest.mark.parametrize(("dropped", "seconds_a_row"), [("rank", 0), ("score", 0), ("score", 1)])
def test_short_visits_are_split_by_time(same_items, used, dropped, seconds_a_row):
    log = visits(same_items, seconds_a_row).drop(dropped).sample(fraction=1, shuffle=True, seed=0)
    assert limits(log.drop("visit"), **BY_TIME) == (30, [used, 1], ())


@pytest.mark.parametrize(
    ("log", "asked"),
    [
        (visits().drop("score"), {"period": "week"}),
        (visits().drop("rank"), {"period": "week"}),
        (visits(same_items=False).drop("score"), {"period": "week"}),
        (visits(same_items=False, seconds_a_row=1).drop("rank"), BY_TIME),
    ],
)
def test_visits_that_cannot_be_split_are_refused_until_they_are_named(log, asked):
    with pytest.raises(InputError, match=r"several visits.*query="):
        limits(log.drop("visit"), **asked)
    assert limits(log, query="visit", **asked)[0] == 30


def test_a_query_whose_rows_may_be_several_visits_is_a_blind_spot():
    log = visits(same_items=False).drop("rank", "visit").rename({"user": "query"})
    assert "may be several visits" in limits(log, **BY_TIME)[2][0]


def test_a_long_tail_of_providers_is_not_tested(monkeypatch):
    tested, original = [], RunningTotals.log_e_values

    def counted(self, providers, owed, slots):
        tested.append(len(providers))
        return original(self, providers, owed, slots)

    monkeypatch.setattr(RunningTotals, "log_e_values", counted)
    items = pl.DataFrame({"item": range(6000), "seller": np.maximum(np.arange(6000), 999)})
    log = pl.DataFrame({"week": np.arange(400) // 20, "query": range(400), "rank": 1})
    asked = {"k": 1, "provider": "seller", "provider_floor": 0.9, "items": items}
    result = monitor(log.with_columns(item=QUERY + 1000), period="week", **asked)
    assert ([cause.group for cause in result.causes], max(tested)) == (["999"], 1)
