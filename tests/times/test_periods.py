"""Periods that pass New Year or are missing, and lists that were logged in batches."""

import re
from datetime import date, datetime, timedelta

import polars as pl
import pytest
from times.logs import log_at, sizes, watch

from evenrank.errors import InputError

OVER_NEW_YEAR = [
    ("week", [50, 51, 52, 1, 2]),
    ("period", [52, 53, 1, 2]),
    ("week_no", [*range(27, 53), *range(1, 27)]),
    ("when", ["W51", "W52", "W01"]),
    ("when", ["November", "December", "January", "February"]),
    ("when", ["Dec", "Jan"]),
    ("month", [10, 11, 12, 1]),
    ("when", ["Q3", "Q4", "Q1"]),
]


@pytest.mark.parametrize(("name", "periods"), OVER_NEW_YEAR, ids=str)
def test_periods_pass_new_year_in_the_order_of_the_rows(name, periods):
    result = watch(log_at(periods, 20, name))
    assert list(sizes(result)) == periods and not result.blind_spots


def test_a_log_may_have_its_newest_rows_first():
    assert list(sizes(watch(log_at([2, 1, 52, 51], name="week")))) == [51, 52, 1, 2]


@pytest.mark.parametrize("periods", [[3, 4, 1, 2], [1, 10, 11, 2, 3, 4], [1, 2, 3, 1, 2, 3]])
def test_rows_out_of_order_within_a_year_go_by_their_numbers(periods):
    assert list(sizes(watch(log_at(periods, name="week")))) == sorted(set(periods))


@pytest.mark.parametrize(
    ("periods", "message"),
    [
        ([1, 2, 51, 52], "may pass New Year"),
        ([52, 1, 51, 2], "may pass New Year"),
        (["Dec", "Feb", "Jan", "Nov"], "may pass New Year"),
        ([*range(40, 53), *range(1, 45)], "come round again"),
    ],
)
def test_an_unclear_year_is_refused(periods, message):
    with pytest.raises(InputError, match=f"{message}.*derive="):
        watch(log_at(periods, name="week"))


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0], [2, 1, 0, 3], [0, 2, 1, 3]])
def test_the_same_months_of_two_years_are_not_merged(order):
    log = log_at([3, 4, 3, 4], name="month").with_columns(year=2025 + pl.col("query") // 2)
    with pytest.raises(InputError, match="several years"):
        watch(pl.concat([log.filter(query=query) for query in order]))


def test_the_week_of_new_year_has_days_of_both_years():
    log = log_at([52, 1, 1, 2], name="week").with_columns(year=2025 + pl.col("query") // 2)
    assert sizes(watch(log)) == {52: 1, 1: 2, 2: 1}


def test_the_years_of_films_do_not_date_a_log():
    log = log_at([3, 4, 3, 4], name="month").with_columns(year=1990 + pl.col("item") * 3 % 8)
    assert list(sizes(watch(log))) == [3, 4]


@pytest.mark.parametrize(
    ("months", "expression", "expected"),
    [
        ([3, 4], "year * 100 + month", [202503, 202504, 202603, 202604]),
        (["Mar", "Apr"], "month || ' ' || year", ["Mar 2025", "Apr 2025", "Mar 2026", "Apr 2026"]),
    ],
)
def test_the_expression_that_a_refusal_offers_settles_the_year(months, expression, expected):
    log = log_at(months * 2, name="month").with_columns(year=2025 + pl.col("query") // 2)
    with pytest.raises(InputError, match=re.escape(expression)):
        watch(log)
    assert list(sizes(watch(log, derive={"month": expression}))) == expected


def days(*offsets):
    return [date(2025, 9, 1) + timedelta(days=offset) for offset in offsets]


@pytest.mark.parametrize(
    ("periods", "every", "missing"),
    [
        (days(0, 7, 49, 56), "1w", 5),
        (days(0, 7, 49, 56), None, 5),
        (days(0, 40, 130, 160), "1mo", 2),
        (days(0, 30, 122, 153), None, 2),
        (days(3, 4, 7, 10), None, 2),
        ([1, 2, 6, 7], None, 3),
        (["2025-W50", "2025-W51", "2026-W03", "2026-W04"], None, 3),
        (["Oct 2025", "Nov 2025", "Feb 2026", "Mar 2026"], None, 2),
        ([20250130, 20250131, 20250201, 20250204], None, 2),
        (days(0, 7, 14), "1w", 0),
        (days(0, 30, 61, 91), None, 0),
        (days(3, 4, 7, 8), None, 0),
        ([10, 20, 30], None, 0),
        ([202511, 202512, 202601], None, 0),
        ([202551, 202552, 202601], None, 0),
        ([20250130, 20250131, 20250201], None, 0),
        (["2020-W52", "2020-W53", "2021-W01"], None, 0),
    ],
    ids=str,
)
def test_periods_with_no_rows_are_a_blind_spot(periods, every, missing):
    result = watch(log_at(periods, 30), every=every)
    said = [sentence.split(",")[0] for sentence in result.blind_spots]
    assert said == ([f"The log has no rows for {missing} periods"] if missing else [])


@pytest.mark.parametrize(("every", "hours"), [("1d", [9]), ("6h", [9, 15])])
def test_weekends_and_nights_that_are_always_empty_are_not_missed(every, hours):
    def said(workdays):
        monday = datetime(2025, 9, 1)
        times = [monday + timedelta(days=day, hours=hour) for day in workdays for hour in hours]
        result = watch(log_at(times, 30), every=every)
        return [sentence.split(",")[0] for sentence in result.blind_spots]

    workdays = [day for day in range(21) if day % 7 < 5]
    assert said(workdays) == []
    assert said(workdays[:4] + workdays[6:]) == [
        f"The log has no rows for {2 * len(hours)} periods"
    ]


def test_a_quiet_day_of_a_thin_log_is_chance():
    assert not watch(log_at(days(*range(20), *range(21, 40)), 2), every="1d").blind_spots


def in_batches(start, pause, order):
    """30 lists with men in the first two places. The last two were logged `pause` seconds later."""
    rows = [
        (start + timedelta(seconds=pause * (place > 2)), query, place, "mf"[place > 2], place)
        for query in range(30)
        for place in (1, 2, 3, 4)
    ]
    log = pl.DataFrame(rows, ["time", "query", "item", "sex", "rank"], orient="row")
    return log if order == "rank" else log.with_columns(score=-pl.col("rank")).drop("rank")


@pytest.mark.parametrize("start", [datetime(2025, 5, 6, 12), datetime(2025, 5, 6, 23, 59, 58)])
@pytest.mark.parametrize(
    ("pause", "order"), [(5, "rank"), (-5, "rank"), (600, "rank"), (5, "score")]
)
def test_a_list_in_batches_is_one_list_even_over_midnight(start, pause, order):
    result = watch(in_batches(start, pause, order), every="1d", k=2)
    assert sizes(result) == {date(2025, 5, 6): 30}
    assert result.periods[0].readings[0].value == 0


def test_a_list_that_is_shown_again_within_seconds_is_two():
    log = in_batches(datetime(2025, 5, 6, 12), 0, "score")
    again = log.with_columns(pl.col("time") + timedelta(seconds=5))
    assert sizes(watch(pl.concat([log, again]), every="1d", k=2)) == {date(2025, 5, 6): 60}


@pytest.mark.parametrize(("users", "n_lists"), [("aabb", 60), ("aaaa", 30), ("abcd", 30)])
def test_two_users_who_search_alike_within_seconds_have_a_list_each(users, n_lists):
    log = in_batches(datetime(2025, 5, 6, 12), 5, "score")
    log = log.with_columns(user=pl.Series([*users] * 30))
    assert sizes(watch(log, every="1d", k=2)) == {date(2025, 5, 6): n_lists}
