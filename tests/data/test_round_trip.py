"""Whatever the format, the reader gives back every row and every value that was written."""

import gzip
import json

import numpy as np
import polars as pl
import pytest
import scipy.io
import xlsxwriter
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from evenrank.data.files import write_table
from evenrank.data.ids import as_text
from evenrank.data.parsing.values import numbers
from evenrank.data.readers.sources import with_header
from evenrank.data.readers.tables import read_table

WORDS = ["007", "7", "7.0", "1,5", "1e3", "NA", "null", "9007199254740993", "Köln", "2024-01-31"]
WORDS += ["=1+1", "-x", "true", "a;b", "a|b", "#1", "a\xa0b", '12"', "[1]"]
PHRASES = [*WORDS, "Ann Lee", '"Open', 'say "hi"', "two\nlines", "tab\there", "'@x", "a::b"]


def random_table(seed, words):
    rng = np.random.default_rng(seed)
    rows = rng.integers(5, 150)
    # A workbook holds 16 digits.
    scores = [
        float(f"{value:.15g}")
        for value in rng.normal(size=rows) * 10.0 ** rng.integers(-20, 20, rows)
    ]
    return pl.DataFrame(
        {"user": rng.choice(words, rows), "item": rng.choice(words, rows), "score": scores}
    )


def by_evenrank(name):
    return lambda table, path: write_table(table, path / name) or path / name


def as_text_file(render, encoding="utf-8", columns=None):
    def write(table, path):
        (path / "table").write_bytes(render(table).encode(encoding))
        return with_header(path / "table", columns)

    return write


def as_lines(layout, head="", columns=None):
    def render(table):
        return head + "".join(layout.format(*row) + "\n" for row in table.rows())

    return as_text_file(render, columns=columns)


def as_workbook(table, path):
    with xlsxwriter.Workbook(path / "table", {"strings_to_formulas": False}) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([table.columns, *table.rows()]):
            sheet.write_row(at, 0, [*row[:2], repr(row[2]) if at == 3 else row[2]])
    return path / "table"


def as_parts(table, path):
    for at, part in enumerate(table.iter_slices(40)):
        part.write_parquet(path / f"part-{at}.parquet")
    return path


def as_pandas_parquet(table, path):
    table.to_pandas().set_index("user").to_parquet(path / "table")
    return path / "table"


def as_gzipped_json_lines(table, path):
    (path / "table").write_bytes(gzip.compress(table.write_ndjson().encode()))
    return path / "table"


def quoted(separator, **options):
    def render(table):
        safe = table.with_columns(pl.col(pl.String).str.replace("^'", "''"))
        return safe.write_csv(separator=separator, **options)

    return render


ANY_TEXT = {
    **{name: by_evenrank(name) for name in ("t.csv", "t.tsv", "t.tsv.gz", "t.parquet")},
    "semicolons": as_text_file(quoted(";", decimal_comma=True), "cp1252"),
    "bars": as_text_file(quoted("|", quote_style="always", line_terminator="\r\n"), "utf-16"),
    "no header": as_text_file(quoted(",", include_header=False), columns="user,item,score"),
    "json": as_text_file(lambda table: json.dumps(table.to_dicts())),
    "json lines": as_gzipped_json_lines,
    "parts": as_parts,
    "pandas": as_pandas_parquet,
}
WORDS_ONLY = {
    "workbook": as_workbook,
    "trec": as_lines("{} Q0 {} 1 {!r} run"),
    "spaces": as_lines("{}  {} {!r}", columns="user,item,score"),
    "recbole": as_lines("{}\t{}\t{!r}", "user_id:token\titem_id:token\tscore:float\n"),
}


@pytest.mark.parametrize("form", ANY_TEXT | WORDS_ONLY)
def test_ids_and_scores_come_back(tmp_path, form):
    for seed in range(8):
        table = random_table(seed, PHRASES if form in ANY_TEXT else WORDS)
        (folder := tmp_path / str(seed)).mkdir()
        read = read_table((ANY_TEXT | WORDS_ONLY)[form](table, folder))
        user, item, score = (
            read[next(name for name in read.columns if name.startswith(starts))]
            for starts in (("user", "query"), "item", "score")
        )
        assert as_text(user).to_pylist() == table["user"].to_list()
        assert as_text(item).to_pylist() == table["item"].to_list()
        assert numbers(score).tolist() == table["score"].to_list()


@pytest.mark.parametrize("seed", range(4))
def test_matrices_come_back(tmp_path, seed):
    matrix = sparse.random(9, 7, 0.5, format="csr", rng=seed)
    matrix.data = np.round(matrix.data + 1, 14)
    sparse.save_npz(tmp_path / "m.npz", matrix)
    scipy.io.mmwrite(tmp_path / "m.mtx", matrix)
    entries = sorted(zip(*(array.tolist() for array in sparse.find(matrix)), strict=True))
    (tmp_path / "u.data").write_text(
        "".join("{}\t{}\t{!r}\t0\n".format(*entry) for entry in entries)
    )
    for source in (tmp_path / "m.npz", tmp_path / "m.mtx", tmp_path):
        assert read_table(source)["user", "item", "rating"].cast(float).rows() == entries
    dump_svmlight_file(matrix, np.arange(9), str(tmp_path / "m.svm"), query_id=np.arange(9) // 3)
    read = read_table(tmp_path / "m.svm")
    assert read["label", "query"].rows() == [(at, at // 3) for at in range(9)]
    np.testing.assert_array_equal(read.drop("label", "query").to_numpy(), matrix.toarray())
