from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from evenrank.data.columns import find_column, require_column
from evenrank.data.ids import distinct_text, encode_ids
from evenrank.data.parsing.times import timestamps
from evenrank.data.parsing.values import looks_numeric, numbers
from evenrank.errors import InputError


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["1e-3", "-2", "+.5"], [0.001, -2, 0.5]),
        (["yes", "No", "TRUE", "false"], [1, 0, 1, 0]),
        (["0,5", "1.234,5", "7"], [0.5, 1234.5, 7]),
        (["1,234.5", "1,000"], [1234.5, 1000]),
        (["1 234", "−2", "50%", "$3", "(4)", "5-"], [1234, -2, 0.5, 3, -4, -5]),
        (["1 234 567", "1'234'567", "1\u202f234\xa0€", "-£ 2"], [1234567, 1234567, 1234, -2]),
        (["-$1,234.5", "($2)", "(50%)", "1 000 %"], [-1234.5, -2, -0.5, 10]),
        ([True, False], [1, 0]),
    ],
)
def test_numbers_as_people_write_them(written, meant):
    assert looks_numeric(pl.Series(written))
    assert numbers(pl.Series(written)).tolist() == meant


@pytest.mark.parametrize(
    "bad", ["NaN", "inf", None, "high", "1,234", "1.2.3", "1 23", "5%0", "1e999"]
)
def test_a_bad_number_is_named_with_its_column_and_row(bad):
    with pytest.raises(InputError, match=r"'score' has .* in row 2"):
        numbers(pl.Series("score", ["1", bad, "2"]))


def test_missing_values_where_allowed():
    values = numbers(pl.Series(["1", "?", "N/A", None]), allow_missing=True)
    np.testing.assert_array_equal(values, [1, np.nan, np.nan, np.nan])
    assert not looks_numeric(pl.Series(["red", "blue", "1"]))


MOMENTS = [datetime(2024, 1, 31, 0, 5, tzinfo=UTC), datetime(1999, 5, 2, 13, 30, tzinfo=UTC)]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S.000+00:00",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%d-%b-%y %H:%M",
        "%B %d, %Y, %I:%M %p",
        "%a, %d %b %Y %H:%M:%S GMT",
    ],
)
def test_dates_in_the_usual_spellings(form):
    written = pl.Series([moment.strftime(form) for moment in MOMENTS])
    assert timestamps(written).tolist() == [moment.timestamp() for moment in MOMENTS]


def test_zones_typed_dates_and_unix_times():
    first = MOMENTS[0].timestamp()
    assert timestamps(pl.Series(["2024-01-30T18:35-05:30"]))[0] == first
    assert timestamps(pl.Series(MOMENTS))[0] == first
    assert timestamps(pl.Series(["881250949"]))[0] == 881250949


@pytest.mark.parametrize(
    ("written", "message"),
    [(["01/02/2024", "03/04/2024"], "day or the month"), (["2024-01-02", "soon"], "row 2")],
)
def test_an_ambiguous_or_bad_date_is_refused(written, message):
    with pytest.raises(InputError, match=message):
        timestamps(pl.Series(written))


@pytest.mark.parametrize(
    "clock",
    [
        *("25:70", "25:00", "24:01", "10:60", "10:30:60", "23:59:61", "13:00 PM", "13:00 am"),
        *("0:30 PM", "10:30+25:00", "10:30-15", "10:30+05:60"),
    ],
)
@pytest.mark.parametrize("day", ["2024-01-31 ", "31/01/2024 ", ""])
def test_an_impossible_time_is_refused_with_its_row(day, clock):
    with pytest.raises(InputError, match=r"'when' has .* in row 2: that is not a time"):
        timestamps(pl.Series("when", [f"{day}10:00", f"{day}{clock}"]))


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical])
@pytest.mark.parametrize(
    "written",
    [
        *("2016-12-31 24:00", "2016-12-31T23:59:60Z", "2017-01-01T05:29:60+05:30"),
        *("2017-01-01 12:00\u202fAM", "2017-01-01 14:00+14:00", "1Jan2017", "01JAN17"),
        *("20170101 00:00", "Sun, January 1st, 2017"),
    ],
)
def test_rare_spellings_of_one_midnight(written, kind):
    midnight = datetime(2017, 1, 1, tzinfo=UTC).timestamp()
    assert timestamps(pl.Series([written], dtype=kind)).tolist() == [midnight]


@pytest.mark.parametrize("bad", ["2023-02-29", "2024-13-01", "Jan 2024", "31 Foo 2024", None])
def test_an_impossible_date_is_refused_with_its_row(bad):
    with pytest.raises(InputError, match="row 2: a date"):
        timestamps(pl.Series(["2024-02-29", bad]))


def test_columns_are_found_in_any_spelling():
    frame = pl.DataFrame(schema=["User ID", "movieId", "SCORE"])
    found = [find_column(frame, role) for role in ("user", "query", "item", "score", "label")]
    assert found == ["User ID", "User ID", "movieId", "SCORE", None]
    with pytest.raises(InputError, match="label="):
        require_column(frame, "label")


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Int64, pl.UInt64, pl.Int128])
def test_whole_numbers_are_coded_and_spelled_as_any_ids(dtype):
    low = -100 * dtype.is_signed_integer()
    values = np.random.default_rng(0).integers(low, 120, 300)
    column, (distinct, places) = (
        pl.Series(values, dtype=dtype),
        np.unique(values, return_inverse=True),
    )
    codes, ids = encode_ids(column)
    assert ids.gather(codes).to_list() == values.tolist()
    assert dtype == pl.Int128 or (codes.tolist(), ids.to_list()) == (list(places), list(distinct))
    rows, texts = distinct_text(column)
    assert [texts[row] for row in rows] == list(map(str, values))
