"""Reads a Parquet file, or a folder of parts as Spark, Dask and Hive write one."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TypedDict
from urllib.parse import unquote

import polars as pl
import pyarrow as pa

from evenrank.data.arrow_types import series_of
from evenrank.data.columns import distinct_columns, plain_name
from evenrank.data.forks import check_polars_runs
from evenrank.data.ids import as_text
from evenrank.data.readers.allowance import Allowance
from evenrank.errors import InputError, about_file, listing, note

PARQUET = b"PAR1"
UNNAMED_INDEX = "__index_level_"
_NO_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"
# What each format keeps at a table's root, to say which of the files below it still count.
_LOGS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}


class _RangeIndex(TypedDict):
    name: str | None
    start: int
    stop: int
    step: int


class _PandasMetadata(TypedDict, total=False):
    """The keys that are read of what pandas adds to a Parquet file's schema."""

    index_columns: list[str | _RangeIndex]
    columns: list[dict[str, str]]


def read_parquet(content: bytes, allowance: Allowance, id_names: Collection[str]) -> pl.DataFrame:
    """Parse one Parquet file. `id_names` are the normalised names of the columns that hold ids."""
    import pyarrow.parquet

    from evenrank.data.readers.parquet_size import check_parquet_size

    try:
        check_parquet_size(content, allowance)
        table = pyarrow.parquet.ParquetFile(pa.BufferReader(content)).read()
        table.validate(full=True)
        # Column by column: Polars converts a whole table in its thread pool, which hangs in a
        # forked process.
        columns = [
            series_of(name, column) for name, column in zip(table.column_names, table, strict=True)
        ]
    except (pa.ArrowException, pl.exceptions.PolarsError, OSError, UnicodeError) as error:
        raise InputError(f"the Parquet file cannot be read: {error}") from None
    frame = distinct_columns(columns)
    try:
        return _as_in_pandas(frame, table.schema.pandas_metadata or _PandasMetadata(), id_names)
    except (ValueError, LookupError, TypeError, AttributeError, pl.exceptions.PolarsError):
        raise InputError("the Parquet file's pandas metadata is damaged") from None


def _as_in_pandas(
    frame: pl.DataFrame, saved: _PandasMetadata, id_names: Collection[str]
) -> pl.DataFrame:
    """Restore what pandas keeps only in the file's metadata.

    A range index that is named as an id becomes a column, and a numeric column that pandas declared
    categorical becomes categorical again.
    """
    for index in saved.get("index_columns", ()):
        if isinstance(index, str):
            if not index.startswith(UNNAMED_INDEX) and plain_name(index) not in id_names:
                note(f"the pandas index {index!r} is read as a column like any other")
        elif plain_name(name := str(index["name"])) in id_names and name not in frame.columns:
            ids = range(index["start"], index["stop"], index["step"])
            if len(ids) == frame.height:
                frame = pl.DataFrame([pl.Series(name, ids), *frame])
    declared = {
        column.get("field_name", column["name"])
        for column in saved.get("columns", ())
        if column["pandas_type"] == "categorical"
    }
    return pl.DataFrame(
        pl.Series(column.name, as_text(column)).cast(pl.Categorical)
        if column.name in declared
        and column.dtype.is_numeric()
        and plain_name(column.name) not in id_names
        else column
        for column in frame
    )


def parquet_parts(folder: Path) -> list[Path]:
    """A folder's data files, without the markers and checksums that writers leave among them.

    They are in the order of their names, but with `part.2` before `part.10`, as Dask has them.
    """
    return sorted(filter(Path.is_file, _entries(folder)), key=_natural_order)


def _natural_order(path: Path) -> tuple[list[list[str | int]], Path]:
    """A sort key that compares each run of digits as a number."""
    names = [re.split(r"(\d+)", name) for name in path.parts]
    return [[int(run) if run.isdecimal() else run for run in name] for name in names], path


def _entries(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.is_dir() and "=" in path.name:
            yield from _entries(path)
        elif not path.name.startswith(("_", ".")):
            yield path


def read_parquet_folder(folder: Path, id_names: Collection[str]) -> pl.DataFrame:
    """Concatenate all parts, in the order of `parquet_parts`.

    A partition folder such as `land=DE` gives a column of text. The parts must have the same
    columns and types.
    """
    _refuse_versioned_table(folder)
    parts = [path for path in parquet_parts(folder) if path.stat().st_size]
    foreign = [path for path in parts if not _starts_as_parquet(path)]
    if len(foreign) == len(parts):
        raise InputError("this folder holds no MovieLens ratings and no Parquet parts; name a file")
    foreign += [path for path in _entries(folder) if path.is_dir()]
    if foreign:
        raise InputError(f"{foreign[0].name!r} is not a Parquet part; name a file, or move it away")
    check_polars_runs()
    allowance = Allowance(sum(path.stat().st_size for path in parts))
    frames = [_read_part(path, folder, allowance, id_names) for path in parts]
    for path, frame in zip(parts, frames, strict=True):
        if {*frame.columns} != {*frames[0].columns}:
            raise InputError(f"{path.name!r} and {parts[0].name!r} have different columns")
    for name in frames[0].columns:
        # Concatenating integers with floats would lose digits of large ids.
        kinds = {_kind(frame[name]) for frame in frames if frame[name].null_count() < frame.height}
        if len(kinds) > 1:
            raise InputError(f"the parts hold column {name!r} as {listing(sorted(kinds))}")
    try:
        return pl.concat(map(_untyped_if_empty, frames), how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"the parts have columns of different types: {error}") from None


def _refuse_versioned_table(folder: Path) -> None:
    """Refuse a Delta, Hudi or Iceberg table, or any folder of its data, such as a partition."""
    folder = folder.resolve()
    for root in (folder, *folder.parents):
        below = folder.relative_to(root).parts
        for kind, log in _LOGS.items():
            # Hudi's partitions may have any name, and Iceberg's lie in a folder `data`.
            inner = below[1:] if kind == "Iceberg" and below[:1] == ("data",) else below
            holds_data = kind == "Hudi" or all("=" in name for name in inner)
            if holds_data and any(root.glob(log)):
                raise InputError(
                    f"this folder belongs to the {kind} table {root.name!r}, which keeps the files "
                    "of deleted and replaced rows; export the table to plain Parquet"
                )


def _untyped_if_empty(frame: pl.DataFrame) -> pl.DataFrame:
    """Give all-null columns the Null type, so that they take the type of the other parts.

    pandas writes such a column as floats, whatever the other parts hold.
    """
    empty = [column.name for column in frame if column.null_count() == frame.height]
    return frame.with_columns(pl.lit(None).alias(name) for name in empty)


def _kind(column: pl.Series) -> str:
    if column.dtype.is_numeric():
        return "whole numbers" if column.dtype.is_integer() else "fractions"
    return "text" if column.dtype in (pl.String, pl.Categorical) else str(column.dtype.base_type())


def _starts_as_parquet(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(PARQUET)) == PARQUET


def _read_part(
    path: Path, folder: Path, allowance: Allowance, id_names: Collection[str]
) -> pl.DataFrame:
    with about_file(path.relative_to(folder)):
        frame = read_parquet(path.read_bytes(), allowance, id_names)
    keys = [map(unquote, name.split("=", 1)) for name in path.relative_to(folder).parts[:-1]]
    return frame.with_columns(
        pl.lit(None if value == _NO_PARTITION_VALUE else value, pl.String).alias(name)
        for name, value in keys
        if name not in frame.columns
    )
