"""`read_table`: a frame or a file as a Polars frame. It detects the format and calls its reader."""

import errno
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from evenrank.data.columns import (
    ID_NAMES,
    distinct_columns,
    lookup_column,
    plain_name,
    with_fields,
)
from evenrank.data.files import unescape_formulas
from evenrank.data.forks import check_polars_runs
from evenrank.data.frames import check_distinct_names, is_frame, to_polars, to_series
from evenrank.data.parsing.values import looks_numeric
from evenrank.data.readers.allowance import Allowance
from evenrank.data.readers.archives import ZIP, unpacked
from evenrank.data.readers.delimited import decimal_commas_to_points, read_delimited
from evenrank.data.readers.footnotes import MOST_FOOTNOTES, count_footnotes
from evenrank.data.readers.matrices import is_matrix, matrix_table, parse_matrix
from evenrank.data.readers.movielens import is_movielens, movielens_part, read_movielens
from evenrank.data.readers.parquet import PARQUET, UNNAMED_INDEX, read_parquet, read_parquet_folder
from evenrank.data.readers.records import is_json, read_json
from evenrank.data.readers.sources import TableFile, is_path
from evenrank.data.readers.summary_sheets import refuse_summary_sheet
from evenrank.data.readers.svmlight import is_svmlight, read_svmlight, sizes_file
from evenrank.data.readers.text import decode
from evenrank.errors import InputError, about_file, listing, note, option
from evenrank.limits import MAX_COLUMNS, check_limit

if TYPE_CHECKING:
    import pandas as pd

# The prefixes that pandas gives to columns which only number the rows.
UNNAMED = "Unnamed: ", UNNAMED_INDEX
_TOTAL_NAMES = "total", "grandtotal", "sum"


def read_table(
    source: object,
    *,
    encoding: str | None = None,
    ids: Collection[str | None] = (),
    named: Collection[str] = (),
    fields: Collection[str | None] = (),
    count: str | None = None,
    allow_empty: bool = False,
    converted: set[str] | None = None,
) -> pl.DataFrame:
    """Read a table from a frame or a path. A file's format is detected from its content.

    Args:
        source: A pandas or Polars frame, a file, a folder of Parquet parts, or MovieLens (of which
            the ratings are read). A `TableFile` brings the names of its columns and sheets.
        encoding: The encoding of a text file. It is detected if None.
        ids: Columns of ids besides the usual ones. Their decimal commas are not made points.
        named: Other columns that the user has named. These and the ids may be levels of a pandas
            index.
        fields: Further names. Each of these, `ids` and `named` that is the dotted name of a field
            inside records becomes a column.
        count: A column of numbers of people. A last row with their total is kept, to be checked.
        allow_empty: Whether a table may have no rows. MovieLens has its own checks.
        converted: Is given the names of the columns whose decimal commas were made points.

    Returns:
        The table. Delimited text and workbooks give columns of text, so that ids stay as written,
        with null for an empty cell.
    """
    if isinstance(source, pl.LazyFrame):
        check_polars_runs()
        source = source.collect()
    id_names = ID_NAMES | {plain_name(name) for name in ids if name}
    named_columns = {plain_name(name) for name in (*ids, *named) if name}
    dotted = [*ids, *named, *fields]
    if is_frame(source):
        wanted = id_names | named_columns
        table = _with_index_levels(to_polars(source), source, wanted)
        return with_fields(_checked(table, allow_empty), dotted)
    if not is_path(source):
        raise InputError(
            f"expected a pandas or Polars frame or a path, not {type(source).__name__}"
        )
    if is_movielens(source):
        ratings = read_movielens(source, "interactions", encoding)
        assert ratings is not None
        return ratings
    if (part := movielens_part(Path(source), encoding)) is not None:
        return part
    with about_file(source):
        table = _read_path(
            TableFile.of(source), encoding, id_names, named_columns, count, converted
        )
        return with_fields(_checked(table, allow_empty), dotted)


def _with_index_levels(
    table: pl.DataFrame, source: "pl.DataFrame | pd.DataFrame", wanted: set[str]
) -> pl.DataFrame:
    """Add the `wanted` levels of a pandas index as columns, unless the table has them already."""
    if isinstance(source, pl.DataFrame):
        return table
    missing = wanted - {plain_name(name) for name in table.columns}
    levels = [
        to_series(source.index.get_level_values(at), name)
        for at, name in enumerate(source.index.names)
        if isinstance(name, str) and plain_name(name) in missing
    ]
    check_distinct_names([level.name for level in levels])
    return pl.DataFrame([*levels, *table]) if levels else table


def _checked(table: pl.DataFrame, allow_empty: bool) -> pl.DataFrame:
    check_limit("columns", table.width, MAX_COLUMNS)
    if table.is_empty() and not allow_empty:
        raise InputError("the table has no rows")
    return table


def _read_path(
    source: TableFile,
    encoding: str | None,
    id_names: set[str],
    named_columns: set[str],
    count: str | None,
    converted: set[str] | None,
) -> pl.DataFrame:
    path, names = Path(source), source.columns
    if path.is_dir():
        return read_parquet_folder(path, id_names)
    if not path.exists() and "*" in str(path):
        why = "no such file, and * is not expanded; give one file, or the folder of Parquet parts"
        raise FileNotFoundError(errno.ENOENT, why, str(path))
    content = path.read_bytes()
    allowance, content = Allowance(len(content)), unpacked(content)
    if content.startswith(PARQUET):
        return read_parquet(content, allowance, id_names)
    if is_matrix(content):
        return matrix_table(parse_matrix(content, allowance))
    if content.startswith(ZIP):
        from evenrank.data.readers.workbook import read_workbook

        check_polars_runs()
        sheets = read_workbook(content, allowance, source, named_columns, has_counts=bool(count))
        return _stacked({name: _tidy(*sheet, count) for name, sheet in sheets.items()}, count)
    text = decode(content, encoding)
    del content
    if is_json(text):
        return read_json(text, allowance)
    if is_svmlight(text):
        return read_svmlight(text, allowance, sizes_file(path))
    header, rows, separator = read_delimited(text, names)
    del text
    table = _tidy(header, rows, count)
    values = [column for column in table if plain_name(column.name) not in id_names]
    with_points = decimal_commas_to_points(values, separator)
    if converted is not None:
        converted.update(column.name for column in with_points)
    return table.with_columns(with_points)


def _stacked(sheets: dict[str, pl.DataFrame], count: str | None) -> pl.DataFrame:
    """The tables of a workbook's sheets, by name, one below the other."""
    first, *others = sheets.values()
    if any({*other.columns} != {*first.columns} for other in others):
        raise InputError(
            f"the sheets {listing(sheets)} have different columns, so they are not one table; "
            f"name one with {option('sheet')}"
        )
    if len(others) > 1:
        refuse_summary_sheet(sheets, count)
    return pl.concat([table[first.columns] for table in sheets.values()]) if others else first


def _tidy(header: list[str], rows: pl.DataFrame, count: str | None) -> pl.DataFrame:
    """Name the columns, and drop what is only layout.

    That is padding, empty rows, empty columns that have no name, rows that repeat the header,
    footnotes, and a last row of totals.
    """
    names = map(_bare_name, header)
    columns = []
    for at, (name, written) in enumerate(zip(names, rows, strict=False)):
        cells = _bare_cells(written, name)
        if name or cells.null_count() < len(cells):
            columns.append(cells.alias(name or f"{UNNAMED[0]}{at}"))
    # Numbered for now, as a frame cannot hold two columns of one name.
    table = pl.DataFrame([column.alias(str(at)) for at, column in enumerate(columns)])
    if table.is_empty():
        return distinct_columns(columns)
    if table.width > 1:
        table = table.head(table.height - count_footnotes(table.tail(MOST_FOOTNOTES).rows()))
    empty = pl.all_horizontal(pl.all().is_null())
    # Files that were joined end to end repeat their header.
    repeated = pl.all_horizontal(
        pl.nth(at).eq_missing(column.name) for at, column in enumerate(columns)
    )
    table = table.filter(~(empty | repeated))
    table = distinct_columns([new.alias(old.name) for old, new in zip(columns, table, strict=True)])
    counts = lookup_column(table, count) if count and table.height else None
    return table if counts and table[counts][-1] is not None else _without_total(table)


def _bare_name(written: str) -> str:
    """A header's cell on one line. One that was guarded against formulas comes back as it was."""
    if (name := written.strip()).startswith("'"):
        unescaped = unescape_formulas(pl.Series([name]))[0]
        if unescaped != name:
            return unescaped
    return " ".join(name.split())


def _bare_cells(written: pl.Series, name: str) -> pl.Series:
    """Strip padding and the apostrophe that guards against formulas. Empty cells become null."""
    cells = written.str.strip_chars()
    lengths = cells.str.len_bytes()
    if (lengths != written.str.len_bytes()).any():
        note(f"ignored spaces around values in column {name!r}")
    return unescape_formulas(cells.replace("", None) if lengths.min() == 0 else cells)


def _without_total(table: pl.DataFrame) -> pl.DataFrame:
    """Drop, with a note, a last row that is headed "total" or "sum" and has an empty cell.

    It stays if it repeats some text from the rows above, as a row about a firm called Total would.
    """
    last = table.row(-1) if table.height else (None,)
    if None not in last or plain_name(last[0] or "").rstrip(":") not in _TOTAL_NAMES:
        return table
    above = table.head(-1)
    for cell, column in zip(last, above, strict=True):
        if cell is not None and not looks_numeric(pl.Series([cell])) and (column == cell).any():
            return table
    note(f"left out the last row, {last[0]!r}")
    return above
