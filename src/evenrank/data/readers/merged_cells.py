"""Fills in a workbook's merged cells, whose value only the first of them holds."""

import posixpath
import re
import zipfile
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import polars as pl

from evenrank.data.readers.archives import read_member
from evenrank.errors import InputError

_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})["']""")


class MergedRows(NamedTuple):
    """The first column of a merged range, and its first and last rows. All count from 0."""

    column: int
    first: int
    last: int


def merged_rows(archive: zipfile.ZipFile, sheet: str) -> list[MergedRows]:
    """The merged ranges of the sheet of this name that span several rows."""
    content = read_member(archive, _sheet_part(archive, sheet))
    # The ranges follow the cells, which are most of the file.
    ranges = _MERGED.findall(content, max(content.rfind(b"sheetData>"), 0))
    return [
        MergedRows(column_index(letters), int(first) - 1, int(last) - 1)
        for letters, first, last in ranges
        if int(last) > int(first)
    ]


def filled_down(column: pl.Series, ranges: Sequence[MergedRows], rows_above: int) -> pl.Series:
    """The column with the first cell of each of its `ranges` in all of that range's rows.

    It starts below `rows_above` rows of the sheet.
    """
    starts = np.array([each.first for each in ranges], np.int64) - rows_above
    lasts = np.array([each.last for each in ranges], np.int64) - rows_above
    is_inside = (starts >= 0) & (starts < len(column))
    if not is_inside.any():
        return column
    rows = np.arange(len(column))
    ends = rows.copy()
    ends[starts[is_inside]] = lasts[is_inside]
    above = np.maximum.accumulate(np.where(ends > rows, rows, 0))
    return column.gather(np.where(rows <= ends[above], above, rows))


def column_index(letters: bytes) -> int:
    """0 for column A, and 26 for AA."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number - 1


def _sheet_part(archive: zipfile.ZipFile, sheet: str) -> str:
    """The name of the archive's member that holds the sheet."""
    try:
        book, links = (
            ElementTree.fromstring(archive.read(name))
            for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
        )
        entry = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        path = posixpath.normpath(posixpath.join("/xl", target)).lower()
        return next(name for name in archive.namelist() if f"/{name.lower()}" == path)
    except (KeyError, StopIteration, ElementTree.ParseError):
        raise InputError("the workbook's list of sheets cannot be read; save it as xlsx") from None
