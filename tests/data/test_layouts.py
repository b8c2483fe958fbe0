"""Tables that were laid out for readers: merged cells, headers of two rows, and footnotes."""

import pytest
import xlsxwriter

from evenrank import audit
from evenrank.data.readers.tables import read_table
from evenrank.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")


def workbook(path, rows, merged, corner=(0, 0)):
    """`merged` has (top, left, bottom, right) within the rows, which start at the `corner`."""
    down, across = corner
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Cover").write(0, 0, "A report")
        sheet = book.add_worksheet("R&D")
        for top, left, bottom, right in merged:
            sheet.merge_range(top + down, left + across, bottom + down, right + across, "")
        for at, row in enumerate(rows):
            sheet.write_row(at + down, across, row)
    return path


def text_file(tmp_path, text):
    (path := tmp_path / "table.csv").write_text(text.replace(" / ", "\n"), encoding="utf-8")
    return path


@pytest.mark.parametrize("corner", [(0, 0), (3, 27)])
def test_a_merged_cell_holds_for_all_its_rows_and_no_others(tmp_path, corner):
    rows = [["query", "sex", "score"], [7, "f", 1], [None, None, 2], [None, None, 3]]
    rows += [[8, "m", 4], [None, "f", None]]
    merged = [(1, 0, 3, 0), (4, 0, 5, 0), (1, 1, 2, 1), (4, 2, 5, 2)]
    assert read_table(workbook(tmp_path / "b.xlsx", rows, merged, corner)).rows() == [
        ("7", "f", "1"),
        ("7", "f", "2"),
        ("7", None, "3"),
        ("8", "m", "4"),
        ("8", "f", "4"),
    ]


def test_a_merged_count_is_not_counted_for_each_of_its_rows(tmp_path):
    rows = [
        ["sex", "site", "n", "hired"],
        ["f", "a", 90, 9],
        ["f", "b", None, 8],
        ["m", "a", 70, 7],
    ]
    book = workbook(tmp_path / "b.xlsx", rows, [(1, 2, 2, 2)])
    with pytest.raises(InputError, match="'n' has no value in row 2"):
        audit(book, group="sex", count="n", selected="hired")


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Sex,Applied,,Hired, / ,n,%,n,%", "Sex,Applied n,Applied %,Hired n,Hired %"),
        (",Applied,,Hired, / Sex,n,%,n,%", "Sex,Applied n,Applied %,Hired n,Hired %"),
        ("Sex,People,,Rate,Ratio / ,Applied,Hired,,", "Sex,Applied,Hired,Rate,Ratio"),
        ("Report,March,,, / Sex,a,b,c,d", "Sex,a,b,c,d"),
    ],
)
def test_a_header_of_two_rows_names_each_column(tmp_path, header, names):
    text = f"{header} / f,40,8,2,1 / m,60,9,3,1"
    rows = [[cell or None for cell in line.split(",")] for line in text.split(" / ")]
    for path in (text_file(tmp_path, text), workbook(tmp_path / "b.xlsx", rows, [])):
        table = read_table(path)
        assert (table.columns, table["Sex"].to_list()) == (names.split(","), ["f", "m"])


@pytest.mark.parametrize(
    "notes",
    [
        "Source: payroll,,",
        "Source: payroll",
        "Data as of 3 May,,",
        ' / "Figures for Q1, as of May" / Generated on 3 May, 9:00 / ',
        ",, / Figures are for the first quarter,, / Ask HR for more,,",
        "Total,100, / * Leaves out interns,,",
    ],
)
def test_footnotes_are_no_rows(tmp_path, notes):
    with pytest.warns(DataWarning, match="notes below the table"):
        table = read_table(text_file(tmp_path, f"sex,n,hired / f,40,8 / m,60,9 / {notes}"))
    assert table.rows() == [("f", "40", "8"), ("m", "60", "9")]


@pytest.mark.parametrize("last", ["Native Hawaiian or Pacific Islander,,", ",, / Asian,,"])
def test_a_last_group_without_its_numbers_is_no_footnote(tmp_path, last):
    path = text_file(tmp_path, f"race,n,hired / White,40,8 / Black,60,9 / {last}")
    with pytest.raises(InputError, match="'n' has no value in row 3"):
        audit(path, group="race", count="n", selected="hired")


def test_a_first_row_of_missing_values_is_no_header_beside_an_unnamed_column(tmp_path):
    table = read_table(text_file(tmp_path, "id,score,,sex / a,NA,NA,f / b,2,3,m / c,3,4,f"))
    assert table["id"].to_list() == ["a", "b", "c"]
