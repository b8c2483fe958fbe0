"""What `where` and `derive` must not hide or bring in: periods, a score's direction, features."""

import numpy as np
import polars as pl
import pytest
from sql.tables import applications

from evenrank import FairRanker, Reranker, Target, audit, monitor
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
DAY = pl.col("query") // 30 + 1
LOG = applications(240).select("query", "item", "skill", sex=pl.col("sex").str.head(1), day=DAY)
LOG = LOG.rename({"skill": "score"}).with_columns(date=pl.date(2026, 3, "day").cast(str))


def filter_spots(is_search, where="surface = 'search'", log=LOG, **keywords):
    log = log.with_columns(
        surface=pl.when(is_search).then(pl.lit("search")).otherwise(pl.lit("v2"))
    )
    result = monitor(log, group="sex", k=3, where=where, **{"period": "day", **keywords})
    return [spot for spot in result.blind_spots if "filter" in spot]


def test_the_latest_periods_that_a_filter_empties_are_a_blind_spot():
    [spot] = filter_spots(DAY < 5)
    assert "every row of 4 periods from 5 to 8" in spot
    [spot] = filter_spots(DAY < 8, period="date", every="1d")
    assert "every row of period 2026-03-08" in spot


def test_so_are_earlier_ones_that_leave_no_gap_to_see():
    assert "3 periods from 2 to 6" in filter_spots((DAY % 2 == 1) | (DAY == 0), log=LOG[:2520])[0]


def test_periods_that_were_not_asked_for_are_none():
    assert not filter_spots(DAY < 5, "surface = 'search' AND day < 5")
    assert not filter_spots(DAY > 0, "early", derive={"early": "day < 5"})
    assert not filter_spots(DAY > 2)
    assert not filter_spots(pl.col("query") % 2 == 0)
    assert not filter_spots(DAY < 8, log=LOG.filter(pl.col("query") < 212))


def test_left_out_rows_of_no_readable_period_and_the_advice_for_them():
    log = LOG.with_columns(date=pl.when(DAY < 8).then("date").otherwise(pl.lit("soon")))
    keywords = {"log": log, "period": "date", "every": "1d"}
    assert "by a condition on date" in filter_spots(DAY < 8, **keywords)[0]
    assert not filter_spots(DAY < 8, "surface = 'search' AND date <> 'soon'", **keywords)


NEAR = LOG[:360].select("query", "item", "sex", distance=np.exp(-pl.col("score")), fee=0)


def ratio(table=NEAR, **keywords):
    return audit(table, group="sex", k=3, **keywords).find("impact_ratio", "F").value


@pytest.mark.parametrize(
    "derive",
    [
        {"score": "distance / 1000"},
        {"score": "LN(distance) + fee"},
        {"km": "distance / 1000", "score": "km * km"},
    ],
)
def test_a_score_that_rises_with_a_distance_needs_its_direction(derive):
    with pytest.raises(InputError, match=r"rises with 'distance'.* give lower_is_better=True"):
        ratio(derive=derive)
    assert ratio(derive=derive, lower_is_better=True) == ratio(LOG[:360])
    target = Target(k=3, min_impact=0.8, columns={"group": "sex"}, derive=derive)
    with pytest.raises(InputError, match="rises with 'distance'"):
        Reranker(target=target).fit(NEAR)
    with pytest.raises(InputError, match="rises with 'distance'"):
        Reranker(target=target).live().transform(NEAR)


@pytest.mark.parametrize("sql", ["-distance", "1 / (1 + distance)", "fee - 2 * distance"])
def test_one_that_turns_it_round_does_not(sql):
    assert ratio(derive={"score": sql}) == ratio(LOG[:360])


@pytest.mark.parametrize(
    "keywords",
    [{"where": "is_bot = 0"}, {"where": "NOT robot", "derive": {"robot": "is_bot = 1"}}],
)
def test_a_column_that_the_filter_leaves_constant_is_no_default_feature(keywords):
    table = applications().select(
        "query", "sex", "skill", label=pl.col("status") == "Hired", is_bot=pl.col("query") // 25
    )
    model = FairRanker(tolerance=0.3).fit(table, "label", group="sex", **keywords)
    assert model.feature_names_in_.tolist() == ["skill"]
    assert len(model.predict(table.select("skill"))) == table.height


def test_a_flag_that_filters_stored_lists_is_not_taken_for_their_order():
    rows = LOG[:360].with_columns(rank=np.arange(360) % 12 + 1)
    rows = rows.with_columns(ad=pl.col("rank") == 2)
    lists = rows.group_by("query").agg(hits=pl.struct("sex", "ad", id="item"))
    result = audit(lists, item="hits.id", group="hits.sex", k=3, where="NOT hits.ad")
    shown = rows.filter(~pl.col("ad")).drop("score").with_columns(pl.col("rank").rank("dense"))
    assert result.find("impact_ratio", "F").value == ratio(shown)
