"""Reads the table of an xlsx workbook into columns of text."""

import io
from collections.abc import Sequence
from functools import partial

import fastexcel
import polars as pl

from evenrank.data.ids import as_text
from evenrank.data.readers.archives import open_zip
from evenrank.data.readers.header import SAMPLE_ROWS, filled, header_of
from evenrank.errors import InputError, note


def read_workbook(content: bytes, names: Sequence[str] = ()) -> tuple[list[str], pl.DataFrame]:
    """Read the first visible sheet that holds a table.

    Returns the header's cells and the rows below it. `names` stand in for a missing header.
    """
    with open_zip(io.BytesIO(content)) as archive:
        if "[Content_Types].xml" not in archive.namelist():
            raise InputError("this zip is neither an xlsx workbook nor MovieLens; unpack it first")
    try:
        book = fastexcel.read_excel(content)
        name, rows = _first_table(book)
        if len(book.sheet_names) > 1:
            note(f"read the sheet {name!r}, one of {len(book.sheet_names)} in the workbook")
        at, header = header_of(rows, names)
        # Read with types, because fastexcel keeps only nine decimals when it converts to text.
        body = partial(book.load_sheet, name, header_row=None, skip_rows=at + 1)
        columns = body(schema_sample_rows=None).to_polars().get_columns()
        if any(map(_mixes_numbers_and_text, columns)):
            columns = list(map(_with_all_digits, columns, body(dtypes="float").to_polars()))
        columns = [pl.Series(column.name, as_text(column)) for column in columns]
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError) as error:
        raise InputError(f"the workbook cannot be read: {str(error).splitlines()[0]}") from None
    return header, pl.DataFrame(columns)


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


def _first_table(book: fastexcel.ExcelReader) -> tuple[str, list[tuple[str | None, ...]]]:
    """The name and first rows of the first visible sheet with a table, or else with any content."""
    sheets = []
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        rows = sheet.to_polars().head(SAMPLE_ROWS).rows()
        if sheet.visible == "visible" and any(map(filled, rows)):
            # A cover sheet holds one column of notes; a table has rows of several cells.
            if sum(len(filled(row)) > 1 for row in rows) > 1:
                return name, rows
            sheets.append((name, rows))
    if not sheets:
        raise InputError("the workbook is empty")
    return sheets[0]
