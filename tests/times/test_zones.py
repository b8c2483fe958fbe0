"""Times are cut by the clock of a zone, which Python's `zoneinfo` checks."""

import json
from collections import Counter
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from times.logs import log_at, sizes, watch

from evenrank import BalancedSLIM, Target, evaluate
from evenrank.data.parsing.zones import Zone
from evenrank.errors import DataWarning, InputError

NEW_YORK = ZoneInfo("America/New_York")
# Every five hours, over the end of a month and of summer time.
MOMENTS = [datetime(2025, 10, 29, tzinfo=UTC) + timedelta(hours=5 * step) for step in range(40)]
LOCAL = [moment.astimezone(NEW_YORK) for moment in MOMENTS]
BY_LOCAL_DAY = Counter(moment.date() for moment in LOCAL)
FORMS = {
    "offsets": [moment.isoformat() for moment in LOCAL],
    "typed": pl.Series(MOMENTS).dt.convert_time_zone("America/New_York"),
    "naive": [moment.replace(tzinfo=None) for moment in LOCAL],
    "text in UTC": [moment.strftime("%Y-%m-%dT%H:%M:%SZ") for moment in MOMENTS],
    "typed in Tokyo": pl.Series(MOMENTS).dt.convert_time_zone("Asia/Tokyo"),
    "Unix seconds": [int(moment.timestamp()) for moment in MOMENTS],
    "Unix milliseconds": [int(moment.timestamp()) * 1000 for moment in MOMENTS],
}


@pytest.mark.parametrize("name", ["America/New_York", "Australia/Lord_Howe", "America/Santiago"])
def test_a_zone_agrees_with_python(name):
    rules, zone = ZoneInfo(name), Zone.named(name)
    seconds = np.arange(1_735_689_600, 1_767_225_600, 1700)
    offsets = [datetime.fromtimestamp(at, rules).utcoffset().total_seconds() for at in seconds]
    assert zone.offsets(seconds).tolist() == offsets
    read = [datetime.fromtimestamp(at, UTC).replace(tzinfo=rules).timestamp() for at in seconds]
    assert zone.unix_times(seconds).tolist() == read


@pytest.mark.parametrize(
    ("form", "recorded"),
    [("offsets", "-05:00 and -04:00"), ("typed", "America/New_York"), ("naive", None)],
)
def test_times_are_cut_in_their_own_zone(form, recorded):
    result = watch(log_at(FORMS[form]), every="1d")
    assert sizes(result) == BY_LOCAL_DAY
    assert result.settings["timezone"] == recorded


@pytest.mark.parametrize("form", FORMS)
def test_a_named_zone_cuts_every_form_alike(form):
    result = watch(log_at(FORMS[form]), every="1d", timezone="america/new york")
    assert sizes(result) == BY_LOCAL_DAY
    assert result.to_dict()["settings"]["timezone"] == "America/New_York"
    assert "cut in America/New_York" in str(result)


def test_the_zone_is_a_flag_and_a_key_of_a_target(tmp_path, cli):
    log_at(FORMS["Unix seconds"]).write_csv(log := tmp_path / "log.csv")
    Target(k=1, min_impact=0.8, timezone="Asia/Tokyo").save(target := tmp_path / "target.toml")
    for flags, name in [([], "Asia/Tokyo"), (["--timezone", "America/New_York"], NEW_YORK.key)]:
        arguments = "--period", "time", "--every", "1mo", "--group", "sex", "--target", target
        result = json.loads(cli("monitor", log, *arguments, *flags, "--json").out)
        months = Counter(f"{moment.astimezone(ZoneInfo(name)):%Y-%m}-01" for moment in MOMENTS)
        assert {record["period"]: record["lists"] for record in result["periods"]} == months


def test_the_hour_that_comes_twice_is_two_periods_and_the_skipped_one_is_not_missing():
    for start in (datetime(2025, 11, 2, 4, tzinfo=UTC), datetime(2025, 3, 9, 5, tzinfo=UTC)):
        moments = [start + timedelta(minutes=30 * step) for step in range(8)]
        result = watch(log_at(moments, lists=20), every="30m", timezone=NEW_YORK.key)
        assert [record["period"] for record in result.to_dict()["periods"]] == [
            moment.astimezone(NEW_YORK).isoformat() for moment in moments
        ]
        assert result.to_frame()["period"].n_unique() == 8
        assert "no rows" not in str(result)


def test_offsets_of_several_places_need_a_zone_if_their_periods_differ():
    places = timezone(timedelta(hours=9)), timezone(timedelta(hours=-3))
    log = log_at([at.astimezone(places[step % 2]).isoformat() for step, at in enumerate(MOMENTS)])
    with pytest.raises(InputError, match=r"'-03:00', '\+09:00', whose periods differ.*timezone="):
        watch(log, every="1d")
    assert sizes(watch(log, every="1d", timezone=NEW_YORK.key)) == BY_LOCAL_DAY
    assert sizes(watch(log, every="1y")) == {date(2025, 1, 1): 40}


def test_a_naive_time_among_zoned_ones_needs_the_zone():
    log = log_at([*FORMS["offsets"][:-1], FORMS["naive"][-1].isoformat()])
    with pytest.raises(InputError, match=r"row 79: it has no zone.*timezone="):
        watch(log, every="1d")
    assert sizes(watch(log, every="1d", timezone=NEW_YORK.key)) == BY_LOCAL_DAY


def test_a_pool_is_cut_by_the_clock_of_its_log():
    pool = log_at(FORMS["Unix seconds"])
    result = watch(log_at(FORMS["offsets"]).filter(score=1), every="1d", pool=pool)
    assert sizes(result) == BY_LOCAL_DAY


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("America/New_Yrok", "did you mean 'America/New_York'"),
        ("Berlin", "did you mean 'Europe/Berlin'"),
        *((name, "takes a zone such as [^;]*$") for name in ("PST", "UTC+2", "+25:00", "Europe")),
    ],
)
def test_a_mistyped_zone_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        watch(log_at(MOMENTS), every="1d", timezone=name)
    with pytest.raises(InputError, match=message):
        Target(k=1, min_impact=0.8, timezone=name)


def test_a_zone_is_refused_where_no_time_is_cut():
    with pytest.raises(InputError, match="timezone= goes with every="):
        watch(log_at(MOMENTS), timezone="UTC")


def test_a_zone_serves_the_dates_of_an_expression():
    log, derive = log_at(FORMS["offsets"]), {"day": "CAST(time AS DATE)"}
    result = watch(log, period="day", derive=derive, timezone="UTC")
    assert sizes(result) == Counter(moment.date() for moment in MOMENTS)


def test_naive_times_in_utc_are_converted_once_they_say_so(caplog):
    log = log_at([moment.strftime("%Y-%m-%d %H:%M") for moment in MOMENTS])
    with caplog.at_level("INFO", "evenrank"):
        watch(log, every="1d", timezone=NEW_YORK.key)
    assert "have no zone, so they are cut as written" in caplog.text
    result = watch(log, every="1d", timezone=NEW_YORK.key, derive={"time": "time || 'Z'"})
    assert sizes(result) == BY_LOCAL_DAY


def test_a_recommender_says_when_it_has_no_use_for_the_zone():
    log = pl.DataFrame({"user": [1, 1, 2, 2], "item": [1, 2, 1, 2], "time": MOMENTS[:4]})
    with pytest.warns(DataWarning, match="timezone= serves only a half-life"):
        BalancedSLIM().fit(log, timezone="UTC")


def test_a_recommender_reads_naive_times_in_the_zone():
    rows = [(at % 8, at % 5, LOCAL[at].isoformat()) for at in range(40)]
    zoned = pl.DataFrame(rows, ["user", "item", "time"], orient="row")
    is_cut = pl.col("user") % 2 == 0
    mixed = zoned.with_columns(pl.when(is_cut).then(pl.col("time").str.head(19)).otherwise("time"))
    model = BalancedSLIM(half_life=1)
    with pytest.raises(InputError, match="timezone="):
        model.fit(mixed)
    expected = model.fit(zoned).recommend(["new"], k=5)
    assert model.fit(mixed, timezone=NEW_YORK.key).recommend(["new"], k=5).equals(expected)
    found = evaluate(model, mixed, k=2, timezone=NEW_YORK.key).to_dict()
    assert found["systems"] == evaluate(model, zoned, k=2).to_dict()["systems"]
    assert found["timezone"] == NEW_YORK.key
