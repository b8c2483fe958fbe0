"""The one table reader."""

import io
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from evenrank.data.columns import ALIASES, plain_name
from evenrank.data.files import unescape_formulas
from evenrank.data.frames import check_distinct_names, is_frame, to_polars, to_series
from evenrank.data.readers.archives import gunzip
from evenrank.data.readers.delimited import decimal_commas_to_points, decode, read_delimited
from evenrank.data.readers.movielens import is_movielens, movielens_part, read_movielens
from evenrank.data.readers.svmlight import is_svmlight, read_svmlight
from evenrank.errors import InputError, about_file, note
from evenrank.limits import MAX_COLUMNS, check_limit

UNNAMED = "Unnamed: "
_ID_NAMES = {*ALIASES["query"], *ALIASES["item"]}


def read_table(
    source: Any,
    *,
    encoding: str | None = None,
    ids: Collection[str | None] = (),
    allow_empty: bool = False,
) -> pl.DataFrame:
    """Read a pandas or Polars frame, a file, or a MovieLens folder or zip (its ratings).

    A file's format is told from its content. Delimited text and workbooks give columns of
    text, so that ids stay as written, with null for an empty cell. `ids` names columns of ids
    beyond the usual ones, whose `1.234` must not be taken for a number.
    """
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if is_frame(source):
        return _checked(_with_index_ids(to_polars(source), source), allow_empty)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"expected a pandas or Polars frame or a path, not {type(source).__name__}"
        )
    if is_movielens(source):
        ratings = read_movielens(source, "interactions")
        assert ratings is not None
        return ratings
    if (part := movielens_part(Path(source))) is not None:
        return part
    with about_file(source):
        if Path(source).is_dir():
            raise InputError("this folder holds no MovieLens ratings; name a file")
        return _checked(_parse(Path(source).read_bytes(), encoding, ids), allow_empty)


def _with_index_ids(table: pl.DataFrame, source: Any) -> pl.DataFrame:
    """Levels of a pandas index that are named as ids become columns, unless they are already."""
    if isinstance(source, pl.DataFrame):
        return table
    missing = _ID_NAMES - {plain_name(name) for name in table.columns}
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


def _parse(content: bytes, encoding: str | None, ids: Collection[str | None]) -> pl.DataFrame:
    if content.startswith(b"\x1f\x8b"):
        content = gunzip(content)
    if content.startswith(b"PAR1"):
        return _read_parquet(content)
    if content.startswith(b"PK\x03\x04"):
        from evenrank.data.readers.workbook import read_workbook

        return _tidy(*read_workbook(content))
    text = decode(content, encoding)
    del content
    if is_svmlight(text):
        return read_svmlight(text)
    header, rows, separator = read_delimited(text)
    del text
    table = _tidy(header, rows)
    id_names = _ID_NAMES | {plain_name(name) for name in ids if name}
    values = [column for column in table if plain_name(column.name) not in id_names]
    return table.with_columns(decimal_commas_to_points(values, separator))


def _read_parquet(content: bytes) -> pl.DataFrame:
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(io.BytesIO(content)).read()
        table.validate(full=True)
        check_distinct_names(table.column_names)
        return pl.DataFrame(table)
    except (pa.ArrowException, pl.exceptions.PolarsError, OSError, UnicodeError) as error:
        raise InputError(f"the Parquet file cannot be read: {error}") from None


def _tidy(header: list[str], rows: pl.DataFrame) -> pl.DataFrame:
    """Name the columns, and drop what only laid the table out: padding, empty rows and columns."""
    names = unescape_formulas(pl.Series([" ".join(cell.split()) for cell in header]))
    columns = []
    for at, (name, written) in enumerate(zip(names, rows, strict=False)):
        cells = written.str.strip_chars()
        if (cells.str.len_bytes() != written.str.len_bytes()).any():
            note(f"ignored spaces around values in column {name!r}")
        cells = unescape_formulas(cells.replace("", None))
        if name or cells.null_count() < len(cells):
            columns.append(cells.alias(name or f"{UNNAMED}{at}"))
    check_distinct_names([column.name for column in columns])
    table = pl.DataFrame(columns)
    if table.is_empty():
        return table
    empty = pl.all_horizontal(pl.all().is_null())
    # Files that were joined end to end repeat their header.
    repeated = pl.all_horizontal(
        pl.nth(at).eq_missing(name) for at, name in enumerate(table.columns)
    )
    return _without_total(table.filter(~(empty | repeated)))


def _without_total(table: pl.DataFrame) -> pl.DataFrame:
    last = table.row(-1) if table.height else (None,)
    if None in last and plain_name(last[0] or "").rstrip(":") in ("total", "grandtotal", "sum"):
        note(f"left out the last row, {last[0]!r}")
        return table.head(-1)
    return table
