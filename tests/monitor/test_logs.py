"""Awkward logs: how periods are spelled, and what cannot be watched."""

from datetime import date, datetime, timedelta

import pandas as pd
import polars as pl
import pytest
from monitor.logs import evidence, make_log, top_only, watch, with_everything

from evenrank.errors import InputError

LOG = make_log([0, 0, 2], lists=40)
MONDAY = datetime(2026, 1, 5)


def renamed(periods):
    return LOG.with_columns(week=pl.Series(periods).gather(LOG["week"] - 1)).reverse()


@pytest.mark.parametrize(
    "periods",
    [
        ["9", "10", "11"],
        [-2, -1, 0],
        [0.5, 1.0, 10.0],
        ["2025-W52", "2026-W9", "2026-W10"],
        ["week 9", "Week 10", "week 100"],
        ["Q4 2025", "Q1 2026", "Q2 2026"],
        ["Dec 2025", "February 2026", "Apr 2026"],
        ["12/2025", "2/2026", "10/2026"],
        ["2026.1", "2026.9", "2026.10"],
        ["30/12/2025", "6/1/2026", "13/01/2026"],
        ["Dec 30, 2025", "Jan 6th, 2026", "Feb 1, 2026"],
        ["2025-12-29/2026-01-04", "2026-01-05/2026-01-11", "2026-01-12/2026-01-18"],
        [date(2025, 12, 30), date(2026, 1, 6), date(2026, 1, 13)],
    ],
    ids=str,
)
def test_periods_are_in_the_order_of_time_and_keep_their_spelling(periods):
    result = watch(renamed(periods), checks="impact_ratio")
    assert [record.period for record in result.periods] == periods
    assert result.alarm == periods[2]
    assert result.to_frame()["period"].to_list() == periods


@pytest.mark.parametrize(
    ("periods", "arguments", "message"),
    [
        (["1/2/2026", "2/2/2026", "3/2/2026"], {}, "either the day or the month"),
        (["week 1", "week 2", "launch"], {}, "have no order"),
        (["Dec-30", "Dec-31", "Jan-01"], {}, "year is unclear"),
        ([1, None, 3], {}, "row 401: each row needs its period"),
        ([1, 2, 3], {"every": "1w"}, "needs dates or Unix times"),
        ([1, 2, 3], {"every": "1M"}, "takes a span"),
        ([1, 2, 3], {"period": "month"}, "no column 'month'"),
        ([1, 2, 3], {"label": "click"}, "the table has 'week', 'query',"),
        ([1, 2, 3], {"checks": ["impact"]}, "choose from 'impact_ratio'"),
        ([1, 2, 3], {"checks": []}, "names of metrics"),
        ([1, 2, 3], {"checks": "slot_share"}, "needs min_share="),
        ([1, 2, 3], {"min_share": {"q": 0.1}}, "no group 'q'"),
        ([1, 2, 3], {"group": None}, "name the groups"),
        ([1, 2, 3], {"period": None}, "name the column of periods"),
        ([1, 2, 3], {"period": ["week"]}, "takes one column's name"),
        ([1, 2, 3], {"reference": "q"}, "no group 'q'"),
        ([1, 2, 3], {"max_per_provider": 1}, "provider="),
        ([1, 2, 3], {"checks": "adjusted_impact_ratio"}, "cannot watch adjusted_impact_ratio"),
        ([1, 2, 3], {"constraint": "continuous"}, "cannot watch continuous_gap"),
        ([1, 2, 3], {"pool": LOG.drop("week")}, "needs the column 'week'"),
    ],
)
def test_bad_input_is_refused(periods, arguments, message):
    with pytest.raises(InputError, match=message):
        watch(renamed(periods), **arguments)


@pytest.mark.parametrize(
    "spell",
    [
        lambda at: at,
        lambda at: at.isoformat(),
        lambda at: (at - datetime(1970, 1, 1)) // timedelta(seconds=1),
        lambda at: (at - datetime(1970, 1, 1)) // timedelta(milliseconds=1),
        lambda at: int(f"{at:%Y%m%d}"),
    ],
)
def test_weeks_start_on_monday(spell):
    times = [MONDAY + timedelta(hours=hours) for hours in (167, 168, 400)]
    result = watch(renamed(list(map(spell, times))), every="1w", checks="impact_ratio")
    assert [record.period for record in result.periods] == [
        date(2026, 1, day) for day in (5, 12, 19)
    ]


def test_an_ordered_categorical_keeps_its_order():
    phases = ["before", "during", "after"]
    log = renamed(phases).to_pandas().astype({"week": pd.CategoricalDtype(phases, ordered=True)})
    assert [record.period for record in watch(log, checks="impact_ratio").periods] == phases


def test_a_users_visits_within_a_period_are_separate_lists():
    log = renamed([MONDAY + timedelta(days) for days in (0, 1, 30)])
    result = watch(log, every="month")
    assert [record[:2] for record in result.periods] == [
        (date(2026, 1, 1), 80),
        (date(2026, 2, 1), 40),
    ]


def test_groups_may_come_from_side_tables():
    log = LOG.rename({"query": "user"}).with_columns(item=pl.int_range(pl.len()))
    users = pl.DataFrame({"user": range(40), "age": ["old", "young"] * 20})
    asked = {"user_group": "age", "category": "sex"}
    apart = watch(log.drop("sex"), items=log.select("item", "sex"), users=users, **asked)
    assert "equity" in [check.metric for check in apart.checks]
    assert evidence(apart) == evidence(watch(log.join(users, on="user"), **asked))


def test_an_unfinished_period_can_be_left_out():
    result = watch(LOG, skip_last=True)
    assert result.alarm is None
    assert result.periods == watch(LOG).periods[:2]


def test_no_alarm_is_not_a_pass():
    result = watch(make_log([0, 0]))
    assert (result.alarm, result.status, result.blind_spots) == (None, "no alarm", ())
    assert "not a pass" in result.summary


@pytest.mark.parametrize(
    ("log", "arguments", "reason"),
    [
        (top_only(make_log([0, 0])), {}, "who was passed over"),
        (LOG.filter((pl.col("week") == 1) | (pl.col("sex") == "m")), {}, "do not hold two groups"),
        (make_log([0, 0], lists=4), {}, "too few lists: 8"),
        (make_log([0]), {"skip_last": True}, "too few lists: 0"),
        (make_log([0], shares=(0.01, 0.99)), {}, "too few lists so far tell anything of 'f'"),
        (make_log([0]), {"checks": "ndcg_ratio"}, "the log lacks"),
        (make_log([0]).with_columns(score=1), {"checks": "scoring_impact_ratio"}, "undefined"),
        (
            make_log([0]).with_columns(age=pl.col("query") % 2),
            {"group": None, "user_group": "age"},
            "no comparison",
        ),
    ],
)
def test_it_says_when_nothing_can_be_watched(log, arguments, reason):
    result = watch(log, **arguments)
    assert result.status == "not watched"
    assert result.summary.startswith("Nothing can be watched")
    assert reason in repr(result).replace("\n", " ")


def test_one_group_is_refused():
    with pytest.raises(InputError, match="only the group 'f'"):
        watch(LOG.filter(sex="f"))


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.3, 0.4, 0.3)])
def test_a_group_that_vanishes_is_in_the_headline(shares):
    log = make_log([0] * 4, shares=shares).filter((pl.col("week") < 3) | (pl.col("sex") != "f"))
    assert "'f' vanished from the traffic after period 2" in watch(log).summary


def test_a_group_that_only_a_side_table_names_is_in_the_headline():
    items = pl.DataFrame({"item": range(11), "size": ["small", "large"] * 5 + ["tiny"]})
    result = watch(make_log([0, 0]), group="size", items=items)
    assert "'tiny' has no candidates and gets nothing" in result.summary


def blank(column):
    return lambda log: log.with_columns(pl.lit(None, log.schema[column]).alias(column))


def partly_cut(log):
    return pl.concat(
        [top_only(log.filter(pl.col("query") < 30)), log.filter(pl.col("query") >= 30)]
    )


@pytest.mark.parametrize(
    ("weeks", "when"), [([1, 2], "periods 1 to 2"), ([2, 4, 5], "periods 2 and 4 to 5")]
)
@pytest.mark.parametrize(
    ("spoil", "arguments"),
    [
        (top_only, {}),
        (partly_cut, {}),
        (lambda log: log.filter(sex="m"), {}),
        (blank("sex"), {}),
        (lambda log: log.with_columns(score=1.0), {"checks": "scoring_impact_ratio"}),
        (lambda log: log.with_columns(pl.col("label") * 0), {"checks": "ndcg_ratio"}),
        (blank("genre"), {"checks": "equity", "category": "genre"}),
    ],
)
def test_earlier_periods_that_could_not_be_watched_are_named(spoil, arguments, weeks, when):
    log, is_spoilt = with_everything(make_log([0] * 6)), pl.col("week").is_in(weeks)
    log = pl.concat([log.filter(~is_spoilt), spoil(log.filter(is_spoilt))])
    result = watch(log, **{"checks": "impact_ratio", "user_group": "age"} | arguments)
    assert result.status == "no alarm"
    assert when in result.summary


def test_one_group_of_three_may_join_midway_but_not_leave_for_a_while():
    log, is_other = make_log([0] * 4, shares=(0.3, 0.4, 0.3)), pl.col("sex") != "x"
    assert watch(log.filter(is_other | (pl.col("week") > 2))).blind_spots == ()
    summary = watch(log.filter(is_other | (pl.col("week") != 2))).summary
    assert "no list held 'x' in period 2," in summary


def test_warming_up_and_a_small_groups_chance_absence_are_no_blind_spots():
    log = make_log([0] * 40, lists=20, shares=(0.01, 0.99))
    assert log.filter(sex="f")["week"].n_unique() < 40
    assert watch(log, checks="impact_ratio").blind_spots == ()


def test_a_message_lists_the_logs_columns_and_no_other():
    with pytest.raises(InputError, match=r"has 'week', 'query', 'item', 'sex', 'score'$"):
        watch(LOG, label="click")


def test_the_column_of_periods_may_have_another_role():
    result = watch(LOG, by="week", checks="impact_ratio")
    assert {cause.segment for cause in result.causes} == {None, "3"}


def test_impressions_keep_their_periods():
    log = LOG.with_columns(search=pl.col("query") // 2, time=pl.col("query") % 2).drop("query")
    shown = watch(log, query="search", impression="time")
    assert [record[:2] for record in shown.periods] == [(1, 40), (2, 40), (3, 40)]
