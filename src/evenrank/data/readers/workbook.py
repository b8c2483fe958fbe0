"""An xlsx workbook's table, as columns of text."""

import io

import fastexcel
import polars as pl

from evenrank.data.ids import as_text
from evenrank.data.readers.archives import open_zip
from evenrank.data.readers.header import SAMPLE_ROWS, filled, find_header
from evenrank.errors import InputError, note


def read_workbook(content: bytes) -> tuple[list[str], pl.DataFrame]:
    """The header's cells and the rows below it, from the first visible sheet with a table."""
    with open_zip(io.BytesIO(content)) as archive:
        if "[Content_Types].xml" not in archive.namelist():
            raise InputError("this zip is neither an xlsx workbook nor MovieLens; unpack it first")
    try:
        book = fastexcel.read_excel(content)
        name, rows = _first_table(book)
        if len(book.sheet_names) > 1:
            note(f"read the sheet {name!r}, one of {len(book.sheet_names)} in the workbook")
        at = find_header(rows)
        # Typed, because fastexcel's own text keeps only nine decimals of a number.
        body = book.load_sheet(name, header_row=None, skip_rows=at + 1, schema_sample_rows=None)
        columns = [pl.Series(column.name, as_text(column)) for column in body.to_polars()]
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError) as error:
        raise InputError(f"the workbook cannot be read: {str(error).splitlines()[0]}") from None
    return [cell or "" for cell in rows[at]], pl.DataFrame(columns)


def _first_table(book: fastexcel.ExcelReader) -> tuple[str, list[tuple[str | None, ...]]]:
    sheets = []
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        rows = sheet.to_polars().head(SAMPLE_ROWS).rows()
        if sheet.visible == "visible" and any(map(filled, rows)):
            # A cover sheet holds a column of notes.
            if sum(len(filled(row)) > 1 for row in rows) > 1:
                return name, rows
            sheets.append((name, rows))
    if not sheets:
        raise InputError("the workbook is empty")
    return sheets[0]
