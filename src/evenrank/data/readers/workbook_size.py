"""Works out the memory that a workbook's sheets take, before fastexcel loads one.

fastexcel fills the whole rectangle around a sheet's values, and copies a shared string into each
cell that has it. Where that does not fit, it ends the process.
"""

import zipfile

import polars as pl

from evenrank.data.readers.allowance import Allowance
from evenrank.data.readers.archives import read_member
from evenrank.data.readers.merged_cells import column_index

_CELL_BYTES = 32  # in fastexcel's grid
_PREFIX = r"(?:[a-zA-Z0-9]+:)?"
# A cell's opening tag. One that closes itself holds only a format.
_FILLED_CELL = rf"<{_PREFIX}c(?:\s[^>]*[^/>])?>"
_PLACE = r"""\sr=["']([a-zA-Z]+[0-9]+)"""
_SHARED_CELL = rf"""\st=["']s["'][^>]*>\s*<{_PREFIX}v>[0-9]+"""


def check_workbook_size(archive: zipfile.ZipFile, allowance: Allowance) -> None:
    """Refuse a workbook whose sheets take more than the `allowance`."""
    strings = [name for name in archive.namelist() if "sharedstrings" in name.lower()]
    shared = _as_series(b"".join(read_member(archive, name) for name in strings))
    lengths = _matches(shared, rf"(?s)<{_PREFIX}si(?:/>|[\s>].*?</{_PREFIX}si>)").str.len_bytes()
    for name in archive.namelist():
        if b"sheetData" in (member := read_member(archive, name)):
            _check_sheet(_as_series(member), lengths.cast(pl.Int64), allowance)


def _check_sheet(sheet: pl.Series, string_lengths: pl.Series, allowance: Allowance) -> None:
    if not _is_plainly_small(sheet, allowance):
        height, width = _extent(sheet)
        advice = (
            f"A sheet's values span {height:,} rows and {width:,} columns: "
            "delete the cells that lie far from the table."
        )
        allowance.spend(_CELL_BYTES * height * width, advice)
    most_shared = sheet.str.len_bytes()[0] // len('<c t="s"><v>0</v></c>')
    if not allowance.covers(most_shared * _largest(string_lengths)):
        codes = _numbers(_matches(sheet, _SHARED_CELL))
        size = string_lengths.gather(codes.filter(codes < len(string_lengths))).sum()
        allowance.spend(int(size), "Leave out the columns that repeat a long text.")


def _is_plainly_small(sheet: pl.Series, allowance: Allowance) -> bool:
    """Whether each cell's tag starts with a place that is short enough. One search shows that."""
    for letters, width in ((1, 26), (2, 702)):
        digits = sum(allowance.covers(_CELL_BYTES * width * 10**power) for power in range(1, 8))
        long_place = rf"[^A-Z]|[A-Z]{{{letters}}}[^0-9]|[A-Z]+[0-9]{{{digits + 1}}}"
        if not sheet.str.contains(rf"[<:]c(?:>|\s(?:[^r]|r[^=]|r=.(?:{long_place})))")[0]:
            return True
    return False


def _extent(sheet: pl.Series) -> tuple[int, int]:
    """The last row and column that a sheet's values can reach, counted from 1."""
    places = _matches(sheet, _FILLED_CELL).str.extract(_PLACE)
    height = _largest(_numbers(places))
    columns = places.str.strip_chars_end("0123456789").drop_nulls().unique()
    width = max((column_index(name[:8].upper().encode()) + 1 for name in columns), default=0)
    if places.has_nulls():  # A cell that names no place follows the one before it.
        rows = _matches(sheet, rf"(?s)<{_PREFIX}row[\s>].*?row>")
        numbers = rows.str.extract(r"""^<[^>]*\sr=["']([0-9]+)""").cast(pl.Int64, strict=False)
        height = max(height, _largest(numbers) + numbers.null_count())
        width += _largest(rows.str.count_matches(rf"<{_PREFIX}c[\s>/]"))
    return height, width


def _as_series(xml: bytes) -> pl.Series:
    return pl.Series([xml.decode(errors="replace")])


def _matches(xml: pl.Series, pattern: str) -> pl.Series:
    return xml.str.extract_all(pattern)[0]


def _numbers(texts: pl.Series) -> pl.Series:
    """The number that each text ends in."""
    return texts.str.extract("([0-9]+)$").cast(pl.Int64, strict=False)


def _largest(numbers: pl.Series) -> int:
    return int(numbers.drop_nulls().to_numpy().max(initial=0))
