"""Reads the table of an xlsx workbook into columns of text, and chooses the sheet that holds it."""

import io
import logging
from collections.abc import Mapping, Sequence, Set
from fnmatch import fnmatchcase
from functools import partial

import fastexcel
import polars as pl

from evenrank.data.columns import ID_NAMES, plain_name
from evenrank.data.ids import as_text
from evenrank.data.names import name_key
from evenrank.data.parsing.values import looks_numeric
from evenrank.data.readers.allowance import Allowance
from evenrank.data.readers.archives import open_zip
from evenrank.data.readers.header import (
    SAMPLE_ROWS,
    USUAL_NAMES,
    Row,
    filled,
    header_of,
    numbers_in,
)
from evenrank.data.readers.merged_cells import MergedRows, filled_down, merged_rows
from evenrank.data.readers.sources import TableFile
from evenrank.data.readers.workbook_size import check_workbook_size
from evenrank.errors import InputError, in_python, listing, log, option

# fastexcel warns of each empty column, which Python would print if nothing handled it.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


def read_workbook(
    content: bytes, allowance: Allowance, file: TableFile, named: Set[str], *, has_counts: bool
) -> dict[str, tuple[list[str], pl.DataFrame]]:
    """Read the sheets that `file` names, or else the only one that could be the table.

    `named` has the plain names of the ids and attributes that the user named. Merged cells are
    filled in, but for other numbers in a table that `has_counts`: those may be their rows' sum.
    Returns each sheet's header cells and the rows below them, by the sheet's name.
    """
    with open_zip(io.BytesIO(content)) as archive:
        if "[Content_Types].xml" not in archive.namelist():
            raise InputError("this zip is neither an xlsx workbook nor MovieLens; unpack it first")
        check_workbook_size(archive, allowance)
    try:
        book = fastexcel.read_excel(content)
        sheets = _named_sheets(book, file) or _only_table(book, file.columns, named)
        if (count := len(book.sheet_names)) > 1:
            log.info("read %s, of the workbook's %d sheets", listing(sheets), count)
        with open_zip(io.BytesIO(content)) as archive:
            merged = {name: merged_rows(archive, name) for name in sheets}
        labels = named | ID_NAMES if has_counts else None
        return {
            name: _read_sheet(book, name, rows, file.columns, merged[name], labels)
            for name, rows in sheets.items()
        }
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError) as error:
        raise InputError(f"the workbook cannot be read: {str(error).splitlines()[0]}") from None


def _read_sheet(
    book: fastexcel.ExcelReader,
    name: str,
    first_rows: Sequence[Row],
    columns: Sequence[str],
    merged: Sequence[MergedRows],
    labels: Set[str] | None,
) -> tuple[list[str], pl.DataFrame]:
    """`labels` names the only columns of numbers whose `merged` cells to fill. None is all."""
    at, header = header_of(first_rows, columns)
    # Read with types, because fastexcel keeps only nine decimals when it converts to text.
    body = partial(book.load_sheet, name, header_row=None, skip_rows=at + 1)
    sheet = body(schema_sample_rows=None)
    typed = sheet.to_polars().get_columns()
    if any(map(_mixes_numbers_and_text, typed)):
        typed = list(map(_with_all_digits, typed, body(dtypes="float").to_polars()))
    for index, (title, place) in enumerate(zip(header, sheet.selected_columns, strict=False)):
        ranges = [each for each in merged if each.column == place.absolute_index]
        is_label = labels is None or plain_name(title) in labels
        if ranges and (is_label or not looks_numeric(typed[index])):
            typed[index] = filled_down(typed[index], ranges, at + 1)
    return header, pl.DataFrame([pl.Series(column.name, as_text(column)) for column in typed])


def _mixes_numbers_and_text(column: pl.Series) -> bool:
    return column.dtype == pl.String and column.cast(pl.Float64, strict=False).is_not_null().any()


def _with_all_digits(column: pl.Series, exact: pl.Series) -> pl.Series:
    """In a column of both text and numbers, restore the digits that fastexcel rounded away.

    `exact` is the same column read as floats. A cell that was typed as text gives the same number
    both ways, and so stays as it was typed.
    """
    if column.dtype != pl.String:
        return column
    was_rounded = (column.cast(pl.Float64, strict=False) != exact).fill_null(False)
    return column.zip_with(~was_rounded, pl.Series(as_text(exact)))


def _first_rows(book: fastexcel.ExcelReader, name: str) -> tuple[Sequence[Row], bool]:
    """A sheet's first rows as text, and whether the sheet is visible."""
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, n_rows=SAMPLE_ROWS, dtypes="string")
    return sheet.to_polars().rows(), sheet.visible == "visible"


def _named_sheets(book: fastexcel.ExcelReader, file: TableFile) -> dict[str, Sequence[Row]]:
    """The first rows, by name, of the sheets that match the one of the user's names that fits.

    No sheet's name may hold *, ? or [, so those are wildcards. They pass over hidden sheets.
    """
    matches: dict[str, dict[str, Sequence[Row]]] = {}
    for pattern in file.sheets:
        for name in book.sheet_names:
            if fnmatchcase(name_key(name), name_key(pattern)):
                rows, is_visible = _first_rows(book, name)
                if name_key(name) == name_key(pattern) or (is_visible and any(map(filled, rows))):
                    matches.setdefault(pattern, {})[name] = rows
    if len(matches) > 1:
        raise InputError(
            f"the workbook has the sheets {listing(matches)}, and {option('sheet')} takes one name "
            "for each workbook; to join sheets, give one pattern such as 'Q*'"
        )
    if file.sheets and file.is_main and not matches:
        raise InputError(
            f"the workbook has no sheet {listing(file.sheets)}; {option('sheet')} has to name one "
            f"of {listing(book.sheet_names)}"
        )
    return next(iter(matches.values()), {})


def _only_table(
    book: fastexcel.ExcelReader, columns: Sequence[str], named: Set[str]
) -> dict[str, Sequence[Row]]:
    """The first rows of the one visible sheet that could be the table, by its name."""
    sheets = {}
    for name in book.sheet_names:
        rows, is_visible = _first_rows(book, name)
        if is_visible and any(map(filled, rows)):
            sheets[name] = rows
    if not sheets:
        raise InputError("the workbook is empty")
    first, *rivals = _possible_tables(sheets, columns, named)
    if rivals:
        advice = (
            f"name the one to read with {option('sheet')}, or join them with a pattern like '*'"
        )
        if in_python():
            advice += ". Where a method has no such argument, read the sheet and pass it as a frame"
        raise InputError(
            f"the sheets {listing([first, *rivals])} could each be the table; {advice}"
        )
    return {first: sheets[first]}


def _possible_tables(
    sheets: Mapping[str, Sequence[Row]], columns: Sequence[str], named: Set[str]
) -> list[str]:
    """The names of the sheets that are not just notes. There is at least one.

    A sheet could be the table if its header has columns that the job looks for, or shares a column
    with such a sheet, or if it is as wide as one and goes on without a header.
    """
    # A cover sheet holds one column of notes; a table has rows of several cells.
    grids = [name for name, rows in sheets.items() if sum(len(filled(row)) > 1 for row in rows) > 1]
    headers = {name: _header_names(sheets[name], columns) for name in grids or sheets}
    # One usual name, such as "Date", may well start a sheet of notes.
    likely = [
        name for name, header in headers.items() if header & named or len(header & USUAL_NAMES) > 1
    ] or [name for name, header in headers.items() if header & USUAL_NAMES]
    if not likely:
        return list(headers)
    shared = set().union(*(headers[name] for name in likely))
    widths = {_width(sheets[name]) for name in likely}
    return [
        name
        for name, header in headers.items()
        if header & shared or (_width(sheets[name]) in widths and _starts_with_data(sheets[name]))
    ]


def _header_names(rows: Sequence[Row], columns: Sequence[str]) -> set[str]:
    """The plain names in a sheet's header. Empty if it has none."""
    try:
        return {plain_name(cell) for cell in filled(header_of(rows, columns)[1])}
    except InputError:
        return set()


def _width(rows: Sequence[Row]) -> int:
    return max(len(filled(row)) for row in rows)


def _starts_with_data(rows: Sequence[Row]) -> bool:
    """Whether some column holds a number in every row, so that none of them is a header."""
    return bool(set.intersection(*(numbers_in(row) for row in rows if filled(row))))
