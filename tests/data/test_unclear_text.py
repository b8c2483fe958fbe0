"""Text that can be read in two ways: a mark in a number, a stray quote, and a row named Total."""

from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from evenrank import Reranker, audit, monitor
from evenrank.data.parsing.times import is_date, timestamps
from evenrank.data.parsing.values import numbers
from evenrank.data.readers.tables import read_table
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
COUNTED = {"group": "age", "selected": "kept", "count": "n"}


@pytest.fixture
def saved(tmp_path):
    """Saves lines, with " / " between them, as a file."""

    def save(text):
        (tmp_path / "table.csv").write_text(text.replace(" / ", "\n") + "\n")
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize(
    ("separator", "weight"), [(",", "2.{}"), (",", '"2,{}"'), (";", "2,{}"), ("\t", "2,{}")]
)
@pytest.mark.parametrize("whole", ["", "1"])
def test_weights_are_not_taken_for_thousands_of_people(saved, separator, weight, whole):
    weights = [whole or weight.format(500), *(weight.format(101 + 7 * at) for at in range(11))]
    rows = [("age", "kept", "n", "week")]
    rows += [("yo"[at % 2], "yn"[at // 6], cell, "1") for at, cell in enumerate(weights)]
    table = saved(" / ".join(map(separator.join, rows)))
    with pytest.raises(InputError, match="could mark thousands or decimals"):
        audit(table, **COUNTED)
    with pytest.raises(InputError, match="could mark thousands or decimals"):
        monitor(table, period="week", **COUNTED)


def test_weighted_totals_are_refused_whatever_they_are_totals_of(saved):
    table = saved("age,weighted applicants,kept / y,12.406,3.117 / o,10.250,2.981")
    with pytest.raises(InputError, match="could mark thousands or decimals"):
        audit(table, **COUNTED | {"count": "weighted applicants"})


@pytest.mark.parametrize(
    ("text", "rate"),
    [
        ("age,n,kept / y,2.417,yes / y,913,no / o,1.302,yes / o,788,no", 2417 / 3330),
        ("age,n,kept / y,12.400,yes / y,40,no / o,9.302,yes / o,31,no", 12400 / 12440),
        ("age,n,kept / y,1.200.417,300.104 / o,900.302,200.511", 300104 / 1200417),
        ('age,n,kept / y,"2,417",604 / o,"1,302",311', 604 / 2417),
        ('age,n,kept,rate / y,"8,417","2,104",0.25 / o,"9,302","2,511",0.27', 2104 / 8417),
        ("age;n;kept;rate / y;8.417;2.104;0,25 / o;9.302;2.511;0,27", 2104 / 8417),
        ('age,Applicants,kept / y,"8,417","2,104" / o,"9,302","2,511"', 2104 / 8417),
    ],
    ids=["small counts", "a last 0", "two marks", "selected", "points", "commas", "the header"],
)
def test_thousands_are_read_where_the_table_shows_them(saved, text, rate):
    count = "Applicants" if "Applicants" in text else "n"
    result = audit(saved(text), **COUNTED | {"count": count})
    assert result.find("selection_rate", "y").value == pytest.approx(rate)


def test_a_score_whose_order_depends_on_the_point_is_refused(saved):
    table = saved("query,item,age,score / 1,a,y,940 / 1,b,o,1.150 / 2,a,y,610 / 2,b,o,2.305")
    for job in (audit, Reranker(k=1, min_impact=0.8).fit):
        with pytest.raises(InputError, match=r"'1\.150' in row 2.*could mark thousands"):
            job(table, group="age")


@pytest.mark.parametrize(
    "cells", ["1 1.333 2.667 5", "100 3.333 66.667 0 50", "1.250 940.000", "940 1.150 0.5"]
)
def test_plain_decimals_are_read(cells):
    assert numbers(pl.Series(cells.split())).tolist() == [*map(float, cells.split())]


def test_ones_and_zeros_beside_openings_are_not_taken_for_decisions(saved):
    rows = "age,n,kept,{} / y,90,1,{} / y,80,0,{} / o,70,0,{} / o,95,1,{}"
    with pytest.raises(InputError, match="holds only 0 and 1"):
        audit(saved(rows.format("site", *"ABAB")), **COUNTED)
    by_site = audit(saved(rows.format("site", *"ABAB")), query="site", **COUNTED)
    assert by_site.find("selection_rate", "y").value == pytest.approx(1 / 170)
    for other in [("status", "in", "out", "out", "in"), ("row", 1, 2, 3, 4)]:
        result = audit(saved(rows.format(*other)), **COUNTED)
        assert result.find("selection_rate", "y").value == pytest.approx(90 / 170)


def test_a_quote_that_swallows_rows_is_refused(saved):
    text = 'age,kept,remark / y,1,fine / o,0,"late / o,0,none / o,0,6 feet 2" / y,1,none'
    with pytest.raises(InputError, match="starts in line 3 looks like whole rows"):
        read_table(saved(text))


def test_prose_with_as_many_commas_as_a_row_is_one_cell(saved):
    table = read_table(saved('age,kept,remark / y,1,"Good. / Calm, quick, kind" / o,0,none'))
    assert table["remark"].to_list() == ["Good.\nCalm, quick, kind", "none"]


def test_a_last_row_named_total_stays_if_it_is_like_the_others(saved):
    rows = "maker,size,stock,remark / Acme,large,4,new / Bolt,small,2, / Total,{},6,"
    assert read_table(saved(rows.format("large"))).height == 3
    assert read_table(saved(rows.format(""))).height == 2


@pytest.mark.parametrize("name", ["Total", "Sum"])
def test_a_last_row_of_counts_is_left_out_only_if_it_adds_up(saved, name):
    rows = f"age,n,kept,remark / y,300,90,a / o,300,60,b / {name},{{}},"
    assert audit(saved(rows.format("600,150")), **COUNTED).data["people"] == 600
    assert audit(saved(rows.format(",150")), **COUNTED).data["people"] == 600
    with pytest.raises(InputError, match="totals count 2,000 people, and the others 600"):
        audit(saved(rows.format("2000,150")), **COUNTED)


@pytest.mark.parametrize("cells", [["$850", "$2,400"], ["£850", "£ 2,400"], ["850", "$2,400"]])
def test_a_comma_after_a_dollar_or_pound_sign_marks_thousands(cells):
    assert numbers(pl.Series("fee", cells)).tolist() == [850, 2400]


@pytest.mark.parametrize("cells", [["2,400 $"], ["R$ 2,400"], ["2.400 €"], ["$850", "$2.400"]])
def test_other_amounts_do_not_show_what_their_mark_means(cells):
    with pytest.raises(InputError, match=r"could mark thousands or decimals|finite number"):
        numbers(pl.Series("fee", cells))


@pytest.mark.parametrize("cells", [["$2.400"], ["2.400 €", "0.750 €"], ["$2.400", "$3"]])
def test_amounts_with_three_decimals_are_read(cells):
    assert numbers(pl.Series("fee", cells))[0] == 2.4


def test_a_pattern_of_paths_is_answered_with_the_folder(cli, tmp_path):
    (tmp_path / "day=1").mkdir()
    pl.DataFrame({"score": [1, 2]}).write_parquet(tmp_path / "day=1" / "part.parquet")
    advice = "is not expanded; give one file, or the folder of Parquet parts"
    with pytest.raises(FileNotFoundError, match=advice):
        read_table(tmp_path / "*" / "*.parquet")
    assert advice in " ".join(cli("audit", tmp_path / "*.parquet", "--group", "day").err.split())
    assert read_table(tmp_path).height == 2


@pytest.mark.parametrize("zone", ["America/Chicago", "Asia/Amman", "America/Port-au-Prince"])
def test_a_time_may_end_in_the_name_of_its_zone(zone):
    moments = [datetime(2026, month, 4, 19, tzinfo=ZoneInfo(zone)) for month in (1, 7)]
    for form in ("%Y-%m-%d %H:%M:%S.000", "%d %b %Y %I:%M %p", "%Y-%m-%d %H:%M %z"):
        cells = [f"{moment.strftime(form)} {zone}" for moment in moments]
        assert is_date(cells[0])
        assert timestamps(pl.Series("at", cells)).tolist() == [at.timestamp() for at in moments]
    with pytest.raises(InputError, match="that zone is unknown; write an offset"):
        timestamps(pl.Series("at", ["2026-01-04 19:00 America/Atlantis"]))
