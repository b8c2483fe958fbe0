import contextlib
import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from mutations import mutate

from evenrank import limits
from evenrank.data.readers.movielens import read_movielens
from evenrank.data.readers.tables import read_table
from evenrank.errors import DataWarning, InputError

CLEAN = "user,item,score,group\n007,é1,0.5,NA\n7,b,1234.25,\n9007199254740993,c,-2,Männer\n"
ROWS = [
    ("007", "é1", "0.5", "NA"),
    ("7", "b", "1234.25", None),
    ("9007199254740993", "c", "-2", "Männer"),
]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN.encode(),
    "semicolons": SEMICOLONS.encode(),
    "thousands": SEMICOLONS.replace("1234,", "1.234,").encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "tabs with decimal commas": SEMICOLONS.replace(";", "\t").encode(),
    "bars": CLEAN.replace(",", "|").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).encode(),
    "no last line end": CLEAN.rstrip().encode(),
    "title": f"Export, May 2024\n\n{CLEAN}".encode(),
    "padded title": f"Export,,,\n,,,\n{CLEAN}".encode(),
    "full-width title": f"By,Finance,On,Monday\n{CLEAN}".encode(),
    "sep line": f"sep=;\n{SEMICOLONS}".encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n").encode(),
    "trailing separators": CLEAN.replace("\n", ",\n").encode(),
    "repeated header": f"{CLEAN}user,item,score,group\n".encode(),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.fixture
def read(tmp_path):
    def from_content(content, **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return from_content


def workbook(rows):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate(rows):
            sheet.write_row(at + 1, 1, row)
    return buffer.getvalue()


def parquet(frame):
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_table(read, form):
    table = read(SAVED[form])
    assert table.columns == ["user", "item", "score", "group"]
    assert table.rows() == ROWS


def test_padding_is_dropped_with_a_note(read):
    with pytest.warns(DataWarning, match="spaces"):
        assert read(CLEAN.replace(",", " , ")).rows() == ROWS


def test_a_total_row_is_dropped_with_a_note(read):
    with pytest.warns(DataWarning, match="Total"):
        assert read(f"{CLEAN}Total,,1232.75,\n").rows() == ROWS


def test_separators_inside_values_do_not_cut_them(read):
    assert read("item,genres\n1,a|b|c\n2,d|e|f\n")["genres"].to_list() == ["a|b|c", "d|e|f"]
    assert read("who;pay\na;0,5\nb;1,5\n").rows() == [("a", "0.5"), ("b", "1.5")]
    assert read('user,item\n1,"a,\nb"\n2,5" disk\n')["item"].to_list() == ["a,\nb", '5" disk']


def test_ids_that_look_like_decimals_stay(read):
    assert read("user;item;score\n1,5;1.234;0,5\n").rows() == [("1,5", "1.234", "0.5")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\nuser,item\n1,2\n\n3\n4,5\n", "line 6 has 1 cells, but the header has 2"),
        ("user,item\n1,2\n3,4,5\n6,7,8\n9,9,9\n", "line 3 has 3 cells"),
        ('user,item\n1,2\n3,"4\n5,6\n', "quote near line 3"),
        ("1,2\n3,4\n", "not a header"),
        ("user,item\n", "no rows"),
        ("\n\n", "empty"),
        ("", "empty"),
        ("user,user\n1,2\n", "more than one column"),
        (b"\x89PNG\0\0\x81\x8d", "encoding="),
        (b"PAR1 cut short", "Parquet"),
        (zipped({"a.txt": "x"}), "unpack it"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_bad_file_names_its_fault(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("cell", ["−1.81", "±€", "Ã", "№ ℃"])
def test_valid_utf_8_is_never_taken_for_another_encoding(read, cell):
    table = read("user,city,skill\n" + f"u1,Köln,{cell}\nu2,Oslo,0.5\n" * 50)
    assert table.row(0) == ("u1", "Köln", cell)


def test_another_encoding_can_be_named(read):
    assert read("user,item\n1,Привет\n".encode("cp1251"), encoding="cp1251")[0, 1] == "Привет"
    with pytest.raises(InputError, match="klingon"):
        read(CLEAN, encoding="klingon")


def test_a_workbook_keeps_ids_and_every_digit(read):
    rows = [
        ["Export"],
        [],
        ["user", "item", "score"],
        ["007", 12, 0.123456789012],
        [],
        [7, 3, 1e-12],
    ]
    table = read(workbook(rows))
    assert table.select("user", "item").rows() == [("007", "12"), ("7", "3")]
    assert table["score"].cast(float).to_list() == [0.123456789012, 1e-12]


def test_parquet_and_frames_keep_their_types(read):
    frame = pl.DataFrame({"user": [2**60 + 1, 2], "item": ["007", None]})
    assert read(parquet(frame)).equals(frame)
    assert read_table(frame.to_pandas()).equals(frame)
    assert read_table(pd.DataFrame({"user": [1, "a", np.nan]}))["user"].to_list() == [
        "1",
        "a",
        None,
    ]


SVMLIGHT = "# two queries\n2 qid:7 1:0.5 3:1 # a\n0 qid:8 2:4\n"


def test_svmlight(read):
    table = read(SVMLIGHT)
    assert table.columns == ["label", "query", "feature_1", "feature_2", "feature_3"]
    assert table.rows() == [(2, 7, 0.5, 0, 1), (0, 8, 0, 4, 0)]


def test_limits_refuse_early(read, monkeypatch):
    with pytest.raises(InputError, match="limit"):
        read("1 qid:1 99999999:1\n")
    with pytest.raises(InputError, match="limit"):
        read(",".join(f"c{at}" for at in range(limits.MAX_COLUMNS + 1)))
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 50)
    for content in (SAVED["gzip"], workbook([["a"]]), zipped({"u.data": "1\t2\t3\t4\n" * 9})):
        with pytest.raises(InputError, match="limit"):
            read(content)


MOVIELENS = {
    "1m": {"ml/ratings.dat": "1::2::5::9\n", "ml/movies.dat": '2::"A: B::Drama|War\n'},
    "csv": {
        "ratings.csv": "userId,movieId,rating,timestamp\n1,2,5,9\n",
        "movies.csv": 'movieId,title,genres\n2,"""A: B",Drama|War\n',
    },
}


@pytest.mark.parametrize("edition", MOVIELENS)
def test_movielens_zips(read, tmp_path, edition):
    ratings = read(zipped(MOVIELENS[edition]))
    assert ratings.to_dicts() == [{"user": "1", "item": "2", "rating": "5", "timestamp": "9"}]
    assert read_movielens(tmp_path / "table", "items").rows() == [("2", '"A: B', "Drama|War")]


def test_real_files(real_data):
    assert read_table(real_data / "ml-1m").height == 1_000_209
    films = read_movielens(real_data / "ml-100k", "items")
    assert films.row(0) == ("1", "Toy Story (1995)", "Animation|Children's|Comedy")
    text, book = (
        read_table(real_data / "law-school" / name).drop("race", "region_first").cast(pl.Float64)
        for name in ("law_data.csv", "law_data.csv.xlsx")
    )
    np.testing.assert_allclose(book.to_numpy(), text.to_numpy())


@pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
@pytest.mark.parametrize(
    "content",
    [
        SAVED["padded title"],
        SAVED["thousands"],
        SAVED["utf-16"],
        SAVED["gzip"],
        SVMLIGHT.encode(),
        zipped(MOVIELENS["1m"]),
        zipped(MOVIELENS["csv"]),
        workbook([["user", "item"], [1, "a"]]),
        parquet(pl.DataFrame({"user": [1], "item": ["a"]})),
    ],
    ids=["csv", "semicolons", "utf-16", "gzip", "svmlight", "1m", "ml-csv", "xlsx", "parquet"],
)
def test_a_damaged_file_gives_a_table_or_a_clear_error(read, content):
    for damaged in mutate(content, 150):
        with contextlib.suppress(InputError):
            assert read(damaged).height > 0


def test_a_movielens_file_can_be_named_by_itself(tmp_path):
    (tmp_path / "ratings.dat").write_text("1::7::5::100\n")
    (tmp_path / "u.user").write_text("1|24|F|writer|02134\n")
    (tmp_path / "users.dat").write_text("user,team\n1,a\n")
    assert read_table(tmp_path / "ratings.dat")["item", "rating"].rows() == [("7", "5")]
    assert read_table(tmp_path / "u.user")["user", "gender"].rows() == [("1", "F")]
    assert read_table(tmp_path / "users.dat").columns == ["user", "team"]


def test_ids_in_a_pandas_index_are_columns():
    frame = pd.DataFrame({"query": [1, 2], "Item ID": ["a", "b"], "score": [0.5, 0.25]})
    for indexed in (
        frame.set_index(["query", "Item ID"]),
        frame.set_index("query", drop=False),
        frame.rename_axis("row"),
    ):
        assert read_table(indexed).equals(read_table(frame))
