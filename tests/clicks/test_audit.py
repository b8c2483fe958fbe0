"""Audits and monitors of logs of clicks."""

import json

import numpy as np
import polars as pl
import pytest
from clicks.logs import CLICKS, LISTS, click_log, searches, simulation

from evenrank import audit, monitor
from evenrank.errors import DataWarning, InputError

ESTIMATED = {**CLICKS, "propensity": "estimate"}
GIVEN = {**CLICKS, "propensity": simulation.PROPENSITIES}
pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")


def gap(table, **arguments):
    return audit(table, **{"score": "biased"} | arguments, resamples=200).find("cross_group_gap")


def test_weights_recover_the_gap_that_raw_clicks_hide():
    truth = gap(searches(), **LISTS, label="relevant").value
    raw = gap(click_log(), **CLICKS | {"position": None})
    weighted = gap(click_log(), **ESTIMATED)
    assert raw.high < truth and weighted.low < truth < weighted.high


def test_the_command_prefers_the_fair_system_to_the_logger(cli, tmp_path):
    click_log(100).write_csv(log := tmp_path / "log.csv")
    flags = [part for name, value in ESTIMATED.items() for part in (f"--{name}", value)]
    flags[flags.index("--k")] = "-k"
    flags += "--score", "fair", "--baseline", log, "--report", tmp_path / "page.html"
    printed = json.loads(cli("audit", log, *flags, "--json").out)
    (change,) = (figure for figure in printed["baseline"]["accuracy"] if figure["metric"] == "dcg")
    second = printed["data"]["propensities"]["positions"][1]
    assert change["change_low"] > 0 and second["low"] < 0.5 < second["high"]
    assert "How often each position is seen" in (tmp_path / "page.html").read_text()


def test_a_baseline_may_score_each_search_once():
    log = click_log(100)
    scores = log.select("search", "item", fair="biased").unique()
    compared = audit(log, score="fair", baseline=scores, **GIVEN).baseline
    assert compared.find("cross_group_gap").value == pytest.approx(gap(log, **GIVEN).value)


def test_showing_the_same_searches_more_often_does_not_make_more_searches():
    once = searches(100).with_columns(time=0, shown_at=1, click="relevant").with_row_index("item")
    often = pl.concat(once.with_columns(time=time) for time in range(20))
    few, many = (gap(table, **CLICKS, propensity=[1]) for table in (once, often))
    assert (many.low, many.high) == pytest.approx((few.low, few.high))


def test_an_item_that_is_clicked_half_the_time_is_half_relevant():
    rows = [
        (query, item, -item, time % 2) for query in "pq" for item in (1, 2) for time in range(4)
    ]
    log = pl.DataFrame(rows, ["query", "item", "score", "label"], orient="row")
    with pytest.warns(DataWarning, match="mean of its labels"):
        assert audit(log, k=2).find("precision").value == 0.5


def test_repeats_without_an_impression_are_weighed_before_they_are_merged():
    log = click_log(100)
    merged = audit(log, score="biased", **GIVEN | {"impression": None}).find("dcg").value
    assert merged == pytest.approx(audit(log, score="biased", **GIVEN).find("dcg").value)


def test_rows_that_were_never_shown_keep_a_gap_from_passing():
    with pytest.warns(DataWarning, match="never shown"):
        found = gap(click_log(depth=5), **GIVEN, tolerance=0.9)
    assert found.verdict == "inconclusive" and "were never shown" in found.note


def test_a_small_group_that_was_mostly_not_shown_keeps_a_gap_from_passing():
    is_rare, is_hidden = pl.col("item") % 61 == 0, pl.col("item") % 122 == 0
    log = click_log().with_columns(
        group=pl.when(is_rare).then(2).otherwise("group"),
        shown_at=pl.when(~is_hidden).then("shown_at"),
        click=pl.when(is_hidden).then(0).otherwise("click"),
    )
    assert "50% of the rows of “group 2”" in gap(log, **GIVEN, tolerance=0.99).note


def test_lists_can_be_judged_as_they_were_shown():
    log = click_log(100).with_columns(score="fair")
    by_score, as_shown = (audit(log, rank=column, **GIVEN) for column in (None, "shown_at"))
    assert "in the order of their scores" in str(by_score.notes)
    assert as_shown.find("impact_ratio", "1").value < 0.6 < by_score.find("impact_ratio", "1").value


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"propensity": [1, 0.5]}, "down to position 10"),
        ({"propensity": [1, 0]}, "above 0"),
        ({"propensity": "x0"}, "not its inverse"),
        ({"propensity": "typo"}, "typo"),
        ({"propensity": 0.5}, "one for each position"),
        ({"position": None}, "where each row was shown"),
        ({"label": "x1"}, "a click is 1 or 0"),
        ({"cutoff": 0}, "cannot go with"),
    ],
)
def test_what_cannot_be_weighed_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        gap(click_log(20), **GIVEN | change)


def test_a_propensity_needs_clicks():
    with pytest.raises(InputError, match="column of clicks"):
        gap(click_log(20).drop("click", "relevant"), **GIVEN | {"label": None})


def test_no_estimate_where_items_keep_their_position_or_their_page():
    with pytest.raises(InputError, match="no item is shown at two positions"):
        gap(click_log(100, noise=0), **ESTIMATED)
    page = (pl.col("item") % 10 >= 5).cast(int)
    place = pl.col("shown_at").rank("ordinal").over("search", "time", page) + 5 * page
    with pytest.raises(InputError, match="no clicked items move between positions"):
        gap(click_log(100).with_columns(shown_at=place), **ESTIMATED)


def test_row_order_changes_no_bit():
    log = click_log(30)
    first, second = (audit(table, score="biased", **ESTIMATED) for table in (log, log.reverse()))
    assert first.to_dict() == second.to_dict()


def test_a_monitor_weighs_clicks_as_an_audit_does():
    log = click_log().with_columns(week=pl.col("search") % 4)
    watched = {"period": "week", "score": "biased", "checks": "cross_group_gap"}
    found = monitor(log, **watched, **GIVEN).to_frame()["value"][-1]
    assert found == pytest.approx(gap(log.filter(week=3), **GIVEN).value)
    assert monitor(log, **watched, **ESTIMATED).alarm is not None
    assert monitor(log, **watched | {"score": "fair"}, **ESTIMATED).alarm is None
    hidden = click_log(100, depth=5).with_columns(week=pl.col("search") % 2)
    assert "never shown" in str(monitor(hidden, **watched, **GIVEN).blind_spots)


def test_user_groups_are_judged_by_their_pairs_in_place_of_ndcg():
    is_served = pl.col("search") % 2 == 0
    log = click_log().with_columns(
        users=is_served, score=pl.when(is_served).then("fair").otherwise(np.sin(pl.col("item")))
    )
    assert audit(log, user_group="users", **GIVEN).find("user_group_gap").verdict == "fail"
    watched = monitor(log, period="time", user_group="users", **GIVEN | {"group": None})
    assert watched.alarm is not None


def test_a_log_of_clicked_lists_alone_gives_no_estimate_but_the_same_gaps():
    clicked = click_log().filter(pl.col("click").max().over("search", "time") > 0)
    with pytest.raises(InputError, match="nearly every list has a click"):
        gap(clicked, **ESTIMATED)
    with pytest.warns(DataWarning, match="DCG and precision too high"):
        assert gap(clicked, **GIVEN).value == pytest.approx(gap(click_log(), **GIVEN).value)


def test_a_few_unseen_rows_keep_a_gap_from_passing_if_few_are_relevant():
    is_hidden = pl.int_range(pl.len()) % 100 == 0
    log = click_log().with_columns(
        click=pl.col("click") * (pl.col("item") % 5 == 0) * ~is_hidden,
        shown_at=pl.when(~is_hidden).then("shown_at"),
    )
    found = gap(log, **GIVEN, score="fair", tolerance=0.9)
    assert found.high < 0.9 and found.verdict == "inconclusive" and "never shown" in found.note


def test_users_are_resampled_with_all_of_their_searches():
    log = click_log().with_columns(user=pl.col("search") // 10)
    assert audit(log, score="fair", user="user", **GIVEN).data["resampled"] == "users"
    few = log.with_columns(pl.col("user") // 20)
    assert audit(few, score="fair", user="user", **GIVEN).data["resampled"] == "searches"


def test_lists_with_the_same_items_are_one_search():
    log = click_log().with_columns(search=pl.col("search") * 10 + pl.col("time"))
    unnamed = audit(log, score="biased", **ESTIMATED | {"impression": None})
    named = audit(click_log(), score="biased", **ESTIMATED)
    assert unnamed.data["propensities"] == named.data["propensities"]
