"""Bytes as text: the encodings that need no name, and one that is named."""

import gzip
import itertools

import polars as pl
import pytest

from evenrank.data.entity_reader import read_side
from evenrank.data.files import write_table
from evenrank.data.readers.tables import read_table
from evenrank.data.readers.text import decode
from evenrank.errors import InputError

SIGNS = ["−1.81", "±€", "Ã", "№ ℃", "名", "\x1b$B", "~{ab~}", "<meta charset=cp1252> é"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_read_as_that_wherever_its_one_sign_is(encoding):
    for sign, rows in itertools.product(SIGNS, [0, 3, 50_000]):
        plain = "u1,0.5\n" * rows
        for text in (f"{sign}{plain}", f"#{plain}{sign}", f"{plain}{sign}\n{plain}"):
            assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("cell", ["José", "€5", "O’Neil", "25–34", "\xa0", "Ÿ", "ÄÖÜ ß"])
def test_windows_1252_is_known_by_one_late_character(cell):
    for rows in (0, 50_000):
        text = "u1,0.5\n" * rows + cell
        assert decode(text.encode("cp1252")) == text


def test_a_named_encoding_is_obeyed_though_the_bytes_are_valid_utf_8():
    assert "女".encode("gbk").decode() != "女"
    assert decode("女".encode("gbk"), "gbk") == "女"
    with pytest.raises(InputError, match="cannot be read as ascii"):
        decode("é".encode(), "ascii")


def test_movielens_obeys_a_named_encoding(tmp_path):
    (tmp_path / "ratings.dat").write_bytes("1::Ёж::5::9\n".encode("cp1251"))
    (tmp_path / "movies.dat").write_bytes("2::Ёж::Драма\n".encode("cp1251"))
    for path in (tmp_path, tmp_path / "ratings.dat"):
        assert read_table(path, encoding="cp1251")[0, "item"] == "Ёж"
    assert read_side(tmp_path, "item", "cp1251")[0, "genres"] == "Драма"


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16", "utf-8-sig"])
def test_a_table_is_written_in_the_named_encoding(tmp_path, encoding):
    frame, expected = pl.DataFrame({"item": ["Ёж", "Як"]}), "item\nЁж\nЯк\n".encode(encoding)
    for name in ("out.csv", "out.csv.gz"):
        write_table(frame.iter_slices(1), tmp_path / name, encoding=encoding)
    assert (tmp_path / "out.csv").read_bytes() == expected
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()) == expected


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("cp1252", "cannot write '名' in cp1252"), ("hex", "no text encoding")],
)
def test_what_cannot_be_written_in_it_is_refused(tmp_path, encoding, message):
    (path := tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(InputError, match=message):
        write_table(pl.DataFrame({"item": ["é", "名"]}), path, encoding=encoding)
    assert path.read_text() == "earlier"
