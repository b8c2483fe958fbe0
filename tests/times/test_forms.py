"""Times as logs and spreadsheets write them, and Arrow's types that Polars lacks."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from times.logs import log_at, sizes, watch

from evenrank import BalancedSLIM, Reranker, audit, monitor
from evenrank.data.interaction_table import read_interactions
from evenrank.data.parsing.calendar_times import calendar_times
from evenrank.data.readers.tables import read_table
from evenrank.errors import DataWarning, InputError

NOON = datetime(2025, 6, 13, 12, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("written", "later"),
    [
        ("2025-06-13 12:00:00,250", 0.25),
        ("13/Jun/2025:14:00:07 +0200", 7),
        ("[13/Jun/2025:05:00:00 -0700]", 0),
        ("20250613T120009Z", 9),
        ("20250613T1730+0530", 0),
        ("20250613T120000.5", 0.5),
        ("Fri Jun 13 2025 14:00:00 GMT+0200 (Central European Summer Time)", 0),
        ("2025-06-13T14:00+02:00[Europe/Paris]", 0),
        ("2025-06-13 14:00:00 +0200 CEST", 0),
        ("6/13/2025 2:00 PM GMT+2", 0),
        ("45821.5", 0),
        (45821, -12 * 3600),
        (45821.999999999993, 12 * 3600),
    ],
)
def test_times_of_logs_and_spreadsheets(written, later):
    assert calendar_times(pl.Series([written]), "").seconds.tolist() == [NOON + later]


def test_the_abbreviation_of_a_zone_is_refused_as_such():
    with pytest.raises(InputError, match="abbreviations such as CST are ambiguous"):
        watch(log_at(["2025-06-13 12:00:00 CST"]), every="1d")


@pytest.mark.parametrize(
    "columns",
    [
        {"Date": ["13/06/2025"] * 2, "Time": ["12:00", "1:30 PM"]},
        {"Time": [time(12), time(13, 30)], "Date": [date(2025, 6, 13)] * 2},
        {"order_date": [45821] * 2, "order_time": ["14:00+02:00", "15:30+02:00"]},
        {
            "time": ["1899-12-31 12:00:00.000", "1899-12-31 13:30:00.000"],
            "date": ["2025-06-13 00:00:00.000"] * 2,
        },
    ],
    ids=["text", "typed", "serial", "as a workbook gives them"],
)
def test_a_date_is_joined_with_its_time(columns):
    data = read_interactions(
        pl.DataFrame({"user": [1, 2], "item": [1, 2], **columns}), timed=True, dated=True
    )
    assert data.dates.tolist() == data.times.tolist() == [NOON, NOON + 5400]


def test_a_duration_is_no_time_of_day_and_no_serial_date():
    columns = {"user": [1, 2], "item": [1, 2], "date": "2025-06-13"}
    for durations in (["12:10", "75:30"], [45821, 45822], [45821, 12]):
        data = read_interactions(pl.DataFrame({**columns, "time": durations}), dated=True)
        assert data.dates.tolist() == [NOON - 12 * 3600] * 2


def test_the_monitor_cuts_a_date_with_its_time():
    log = log_at(["2025-06-13"] * 2, name="Date").with_columns(
        Time=pl.Series(["01:00", "01:00", "13:00", "13:00"])
    )
    assert list(sizes(watch(log, every="12h"))) == [datetime(2025, 6, 13, h) for h in (0, 12)]


@pytest.mark.parametrize("strays", [[date(2052, 1, 1)], [date(2027, 3, 1), date(9999, 12, 31)]])
def test_rows_of_the_far_future_do_not_set_the_clock(strays):
    days = [date(2025, 1, 1) + timedelta(days=day) for day in range(100)]

    def popular(last_days):
        rows = [(at, at // 10, day) for at, day in enumerate(days)]
        rows += [(100 + at, 0, day) for at, day in enumerate(last_days)]
        log = pl.DataFrame(rows, ["user", "item", "date"], orient="row")
        return BalancedSLIM(half_life=30).fit(log).recommend(["new"], k=5)

    with pytest.warns(DataWarning, match="counts back from 2025-04-10"):
        found = popular(strays)
    assert found.equals(popular([days[-1]] * len(strays))) and found["item"][0] == 9


def arrow_log(offset="+05:30"):
    """Half an hour before and after midnight at the offset, in two days' lists."""
    midnight = datetime.fromisoformat(f"2025-06-13T00:00{offset}")
    table = log_at([0, 1], 10).to_arrow()
    moments = [midnight + timedelta(minutes=60 * at - 30) for at in table["time"].to_pylist()]
    times = pa.array(moments, pa.timestamp("us", offset))
    prices = pa.array([Decimal("1.25")] * len(table), pa.decimal256(12, 2))
    columns = {
        "time": times,
        "price": prices,
        "score": pa.array(map(Decimal, table["score"].to_pylist()), pa.decimal256(76, 38)),
    }
    return pa.table({name: table[name] for name in table.column_names} | columns)


@pytest.mark.parametrize("offset", ["+05:30", "-03:30"])
@pytest.mark.parametrize("kind", ["parquet", "pandas", "arrow-backed"])
def test_wide_decimals_and_odd_offsets_are_read_used_and_kept(kind, offset, tmp_path):
    table = arrow_log(offset)
    source = table.to_pandas(types_mapper=pd.ArrowDtype if kind == "arrow-backed" else None)
    if kind == "parquet":
        pq.write_table(table, source := tmp_path / "log.parquet")
    plain = audit(log_at([0, 1], 10), group="sex", k=1)
    assert audit(source, group="sex", k=1).summary == plain.summary
    result = monitor_by_day(source)
    assert sizes(result) == {date(2025, 6, 12): 10, date(2025, 6, 13): 10}
    kept = Reranker(k=2, min_impact=0.8).fit_transform(source, group="sex")
    assert set(kept["price"]) == {Decimal("1.25")}
    assert {pd.Timestamp(at).isoformat() for at in kept["time"]} == {
        at.isoformat() for at in table["time"].to_pylist()
    }


def monitor_by_day(source):
    return monitor(source, period="time", every="1d", group="sex", k=1)


def test_such_types_are_read_within_records_and_lists(tmp_path):
    table = arrow_log()
    record = pa.StructArray.from_arrays([table[name].chunk(0) for name in ("time", "price")], "tp")
    lists = pa.ListArray.from_arrays(range(len(table) + 1), record)
    pq.write_table(pa.table({"events": lists}), path := tmp_path / "nested.parquet")
    events = read_table(path)["events"]
    assert events.list.len().to_list() == [1] * len(table)
    assert events.list.first().struct.unnest().to_dicts() == record.to_pylist()
