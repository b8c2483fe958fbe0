"""Writing files whole or not at all, and CSV that is safe to open in a spreadsheet."""

import gzip
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from evenrank.errors import InputError

# Apostrophes are part of the pattern so that a cell which began with one reads back unchanged.
_FORMULA = r"'*[=+\-@\t\r]"
_PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_CSV_ROWS_AT_ONCE = 200_000

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike | None, others: Iterable[Path] = ()) -> None:
    """Refuse an output path before the work that would fill it. It may not be one of `others`."""
    if path is None or _is_stream(Path(path)):
        return
    folder = Path(path).resolve().parent
    if Path(path).is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if any(other.resolve() == Path(path).resolve() for other in others):
        raise InputError(f"cannot write {path}: it is also an input or another output")
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: its folder does not exist")
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is read-only")


def _is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Give a scratch path that replaces `path` only once the block has succeeded."""
    check_writable(path)
    if _is_stream(Path(path)):
        yield Path(path)
        return
    target = Path(path).resolve()
    scratch = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        scratch.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, scratch)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        scratch.unlink(missing_ok=True)


def write_table(frames: pl.DataFrame | Iterable[pl.DataFrame], path: PathLike | None) -> None:
    """Write one frame or a stream of them: to .parquet, .gz, .tsv or CSV, or to standard output."""
    parts = [frames] if isinstance(frames, pl.DataFrame) else frames
    if path is None:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(_as_csv(parts, ","))
        sys.stdout.buffer.flush()
        return
    name = Path(path).name.lower()
    if name.endswith((".xlsx", ".xls", ".json")):
        raise InputError(f"cannot write {path}: tables are written as .csv, .tsv, .gz or .parquet")
    with atomic_path(path) as scratch:
        if name.endswith(".parquet"):
            _write_parquet(parts, scratch)
            return
        separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
        with gzip.open(scratch, "wb") if name.endswith(".gz") else scratch.open("wb") as stream:
            stream.writelines(_as_csv(parts, separator))


def _write_parquet(parts: Iterable[pl.DataFrame], path: Path) -> None:
    import pyarrow.parquet

    tables = (part.to_arrow() for part in parts)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _as_csv(parts: Iterable[pl.DataFrame], separator: str) -> Iterator[bytes]:
    with_header = True
    for part in parts:
        for start in range(0, max(part.height, 1), _CSV_ROWS_AT_ONCE):
            rows = part.slice(start, _CSV_ROWS_AT_ONCE)
            names = _escape_formulas(pl.Series(rows.columns))
            safe = pl.DataFrame(dict(zip(names, map(_escape_formulas, rows), strict=True)))
            yield safe.write_csv(separator=separator, include_header=with_header).encode()
            with_header = False


def _escape_formulas(column: pl.Series) -> pl.Series:
    if column.dtype == pl.List and not column.dtype.inner.is_nested():  # type: ignore[attr-defined]
        column = column.cast(pl.List(pl.String)).list.join("|")
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        raise InputError(f"CSV cannot hold column {column.name!r} ({column.dtype}); use .parquet")
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    escaped = text.str.replace(f"^({_FORMULA})", "'${1}")
    return text.zip_with(text.str.contains(_PLAIN_NUMBER).fill_null(True), escaped)


def unescape_formulas(text: pl.Series) -> pl.Series:
    """Remove the apostrophe that `write_table` puts before a cell such as `=1+1`."""
    if not text.str.starts_with("'").any():
        return text
    return text.str.replace(f"^'({_FORMULA})", "${1}")
