"""What the monitor works out from a log: its periods' order, its visits, and who got no list."""

import numpy as np
import polars as pl
import pytest

from evenrank import monitor
from evenrank.errors import DataWarning, InputError

WATCH = {"group": "sex", "k": 2, "checks": "impact_ratio"}


def candidates(periods, lists=60):
    """Lists of two women and two men, in a random order."""
    query = np.repeat(np.arange(len(periods) * lists), 4)
    table = pl.DataFrame({"query": query, "item": np.arange(len(query))})
    return table.with_columns(
        when=pl.Series(periods).gather(query // lists),
        sex=pl.Series(["f", "m"]).gather(table["item"] % 2),
        score=np.random.default_rng(4).random(len(query)),
    )


def test_periods_in_words_are_in_the_order_of_the_rows_or_are_refused():
    log = candidates(["pilot", "launch", "after"])
    result = monitor(log, period="when", **WATCH)
    assert [record.period for record in result.periods] == ["pilot", "launch", "after"]
    for unclear in (log.sort("when"), log.sort("score")):
        with pytest.raises(InputError, match="whose order in time is unclear"):
            monitor(unclear, period="when", **WATCH)
    assert len(monitor(log.filter(when="pilot"), period="when", **WATCH).periods) == 1


def test_short_visits_are_told_apart_by_their_ranks():
    """Each of 40 users comes three times in a day, and gets two rows for a top 3."""
    rows = [
        (user, 1_800_000_000 + 60 * visit, 2 * visit + rank, rank, "fm"[(user + rank) % 2])
        for user in range(40)
        for visit in range(3)
        for rank in (1, 2)
    ]
    log = pl.DataFrame(rows, ["user", "time", "item", "rank", "sex"], orient="row")
    result = monitor(log, period="time", every="1d", **WATCH | {"k": 3})
    assert result.periods[0].lists == 120 and result.status == "not watched"


@pytest.fixture
def unserved():
    """A log, and a pool in which half of the queries hold only women and got no list."""
    pool = candidates([1, 2, 3], lists=200)
    is_served = pl.col("query") % 2 == 0
    pool = pool.with_columns(sex=pl.when(is_served).then("sex").otherwise(pl.lit("f")))
    is_top = pl.col("score").rank(descending=True).over("query") <= 2
    return pool.filter(is_served & is_top), pool


def test_a_query_that_got_no_list_counts_in_its_period(unserved):
    log, pool = unserved
    result = monitor(log, pool=pool, period="when", **WATCH)
    shown, offered = (table.filter(when=3)["sex"].value_counts().sort("sex") for table in unserved)
    women, men = shown["count"] / offered["count"]
    assert [record.lists for record in result.periods] == [200] * 3
    assert result.periods[-1].readings[0].value == pytest.approx(women / men)
    assert result.alarm is not None


def test_a_pool_may_go_on_after_the_log_but_must_date_those_who_got_no_list(unserved):
    log, pool = unserved
    served = pool.filter(pl.col("query") % 2 == 0)
    with pytest.warns(DataWarning, match="left out 400 rows"):
        early = monitor(log.filter(pl.col("when") < 3), pool=served, period="when", **WATCH)
    assert early.status == "no alarm" and not early.blind_spots
    undated = monitor(log, pool=pool.drop("when"), period="when", **WATCH)
    assert "1,200 rows of queries that got no list" in undated.blind_spots[0]


def test_ranks_with_gaps_are_a_blind_spot_only_if_positions_would_raise_an_alarm():
    log = candidates([1, 2, 3], lists=200).with_columns(
        rank=pl.col("score").rank(descending=True).over("query").cast(int)
    )

    def with_gaps(is_moved):
        is_second = ((pl.col("rank") == 2) & is_moved).any().over("query")
        return log.drop("score").with_columns(
            rank=pl.col("rank") + 4 * (is_second & (pl.col("rank") > 1))
        )

    even = monitor(with_gaps(pl.col("query") % 5 == 0), period="when", whole_pool=True, **WATCH)
    assert even.status == "no alarm" and not even.blind_spots
    uneven = with_gaps(pl.col("sex") == "f")
    assert (
        monitor(uneven, period="when", position="rank", whole_pool=True, **WATCH).alarm is not None
    )
    result = monitor(uneven, period="when", whole_pool=True, **WATCH)
    assert result.status == "not watched" and "the ranks have gaps" in result.summary
