"""Writing files atomically, and tables as Parquet or as CSV that is safe in a spreadsheet.

A file is written under a scratch name and renamed once complete. A new one is for its owner alone,
unless its writer says that it holds no personal data. In CSV, a cell that a spreadsheet would run
as a formula gets a leading apostrophe, which our readers remove again.
"""

import codecs
import gzip
import os
import secrets
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import polars as pl

from evenrank.data.arrow_types import TEXT_TYPES
from evenrank.data.columns import ID_NAMES, plain_name
from evenrank.data.frames import join_lists
from evenrank.errors import InputError, printable
from evenrank.runtime.interrupt import scratch_file

# A spreadsheet may trim blanks and invisible characters first. Apostrophes are part of the pattern
# so that a cell which began with one reads back unchanged.
_FORMULA = r"['\s\p{Cc}\p{Cf}]*[=+\-@]|'*[\t\r]"
_PLAIN_NUMBER = r"^ *[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_CSV_ROWS_AT_ONCE = 200_000
# A name that ends so promises a format that is not written, and other programs would believe it.
_OTHER_FORMATS = (
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".json", ".jsonl", ".ndjson"),
    *(".npz", ".npy", ".mtx", ".feather", ".arrow", ".orc", ".avro", ".pq", ".pkl", ".pickle"),
    *(".zip", ".bz2", ".xz", ".zst", ".tar", ".tgz"),
)

OWNER_ONLY = 0o600  # the mode of a new file that holds personal data
_BY_UMASK = 0o666

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> None:
    """Refuse an output path before the work that would fill it."""
    try:
        if not is_stream(Path(path)):
            # Only trying tells for sure: a file system can refuse what its permissions allow.
            with _scratch_beside(path):
                pass
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


def check_table_output(path: PathLike | None, columns: pl.DataFrame | None = None) -> None:
    """Refuse a name that asks for a format that is not written, or cannot hold these `columns`."""
    name = "" if path is None else Path(path).name.lower()
    if name.removesuffix(".gz").endswith(_OTHER_FORMATS) or name.endswith(".parquet.gz"):
        raise InputError(f"cannot write {path}: tables are written as .csv, .tsv, .gz or .parquet")
    if columns is not None and not name.endswith(".parquet"):
        for column, dtype in columns.schema.items():
            cell = dtype.inner if isinstance(dtype, pl.List) else dtype
            if cell.is_nested() or cell in (pl.Binary, pl.Duration, pl.Object):
                raise InputError(f"CSV cannot hold column {column!r} ({dtype}); use .parquet")


@contextmanager
def _scratch_beside(path: PathLike, private: bool = True) -> Iterator[Path]:
    """Create an empty scratch file beside `path`, after following links. It is removed on exit."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: its folder does not exist")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is read-only")
    if os.path.lexists(target) and not target.is_file():
        raise InputError(f"cannot write {path}: it does not lead to a file")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only")
    # A name holds 255 bytes, and a letter takes up to four.
    scratch = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
    # Whoever opens a file keeps that access, so a mode cannot be narrowed afterwards.
    scratch.touch(OWNER_ONLY if private or target.exists() else _BY_UMASK, exist_ok=False)
    with scratch_file(scratch):
        yield scratch


def is_stream(path: Path) -> bool:
    """Whether the path is a device or a pipe, which is written directly and never replaced."""
    return path.is_char_device() or path.is_fifo()


@contextmanager
def atomic_path(path: PathLike, *, private: bool = True) -> Iterator[Path]:
    """Give a scratch path that replaces `path` only once the block has succeeded.

    A new file has mode 600 if it is `private`, and else follows the umask. One that replaces
    another takes over its mode and group.
    """
    if is_stream(Path(path)):
        yield Path(path)
        return
    try:
        with _scratch_beside(path, private) as scratch:
            target = Path(path).resolve()
            if target.exists():
                _copy_access(target, scratch)
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None


def _copy_access(earlier: Path, new: Path) -> None:
    """Give a file the group of an `earlier` one, where the system allows that, and its mode."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(new, -1, earlier.stat().st_gid)
    shutil.copymode(earlier, new)


def write_table(
    frames: pl.DataFrame | Iterable[pl.DataFrame],
    path: PathLike | None,
    keys: Collection[str | None] = (),
    *,
    private: bool = True,
    encoding: str | None = None,
) -> None:
    """Write one frame or a stream of them: to .parquet, .gz, .tsv or CSV, or to standard output.

    `keys` names the columns of ids and groups, beyond the usual ones, that other tables must match.
    `private` is as in `atomic_path`: a table's rows are usually people, or what they were shown.
    Text is in `encoding`, or else in UTF-8.
    """
    parts = [frames] if isinstance(frames, pl.DataFrame) else frames
    spelled = (_with_keys_as_text(part, keys) for part in parts)
    if path is None:
        sys.stdout.flush()
        _write_csv(spelled, ",", sys.stdout.buffer, encoding)
        sys.stdout.buffer.flush()
        return
    check_table_output(path)
    name = Path(path).name.lower()
    with atomic_path(path, private=private) as scratch:
        if name.endswith(".parquet"):
            _write_parquet(parts, scratch)
            return
        separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
        with scratch.open("wb") as stream:
            if name.endswith(".gz"):
                # With no name or time in its header, the same table gives the same bytes.
                with gzip.GzipFile("", "wb", fileobj=stream, mtime=0) as packed:
                    packed.writelines(_encoded(_as_csv(spelled, separator), encoding))
            else:
                _write_csv(spelled, separator, stream, encoding)


def _with_keys_as_text(frame: pl.DataFrame, keys: Collection[str | None]) -> pl.DataFrame:
    """Spell float and datetime keys as they are matched: 7.0 as `7`, which other tables have."""
    names = ID_NAMES | {plain_name(key) for key in keys if key}
    for name, dtype in frame.schema.items():
        if (dtype.is_float() or dtype == pl.Datetime) and plain_name(name) in names:
            from evenrank.data.ids import as_text

            frame = frame.with_columns(pl.Series(name, as_text(frame[name])))
    return frame


def _write_csv(
    parts: Iterable[pl.DataFrame], separator: str, stream: BinaryIO, encoding: str | None
) -> None:
    """Write CSV. On a terminal, control characters are spelled out, so no cell can steer it."""
    chunks = _as_csv(parts, separator)
    if stream.isatty():
        stream.writelines(printable(chunk, keep=f"\n{separator}").encode() for chunk in chunks)
    else:
        stream.writelines(_encoded(chunks, encoding))


def _encoded(chunks: Iterable[str], encoding: str | None) -> Iterator[bytes]:
    """The chunks' bytes, with any BOM only before the first."""
    try:
        "a".encode(encoding or "utf-8")  # Unlike `codecs`, this refuses a codec such as hex.
    except (LookupError, ValueError):
        raise InputError(f"there is no text encoding {encoding!r}") from None
    try:
        yield from codecs.iterencode(chunks, encoding or "utf-8")
    except UnicodeEncodeError as error:
        raise InputError(
            f"cannot write {error.object[error.start]!r} in {encoding}; write .parquet instead"
        ) from None


def _write_parquet(parts: Iterable[pl.DataFrame], path: Path) -> None:
    import pyarrow.parquet

    tables = (part.to_arrow() for part in parts)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _as_csv(parts: Iterable[pl.DataFrame], separator: str) -> Iterator[str]:
    """The CSV in chunks, so that a large table is never held as text all at once."""
    with_header = True
    for part in parts:
        check_table_output(None, part)
        for start in range(0, max(part.height, 1), _CSV_ROWS_AT_ONCE):
            rows = part.slice(start, _CSV_ROWS_AT_ONCE)
            names = _escape_formulas(pl.Series(rows.columns))
            safe = pl.DataFrame(dict(zip(names, map(_escape_formulas, rows), strict=True)))
            yield safe.write_csv(separator=separator, include_header=with_header)
            with_header = False


def _escape_formulas(column: pl.Series) -> pl.Series:
    """Put an apostrophe before text that starts like a formula, unless it is a plain number."""
    if column.dtype == pl.List:
        column = join_lists(column, "|")
    if column.dtype not in TEXT_TYPES:
        return column
    text = column.cast(pl.String)
    escaped = text.str.replace(f"^({_FORMULA})", "'${1}")
    return text.zip_with(text.str.contains(_PLAIN_NUMBER).fill_null(True), escaped)


def unescape_formulas(text: pl.Series) -> pl.Series:
    """Remove the apostrophe that `write_table` puts before a cell such as `=1+1`."""
    if not text.str.starts_with("'").any():
        return text
    return text.str.replace(f"^'({_FORMULA})", "${1}")


def refuse_path_as_id(given: object, is_known_id: Callable[[str], bool]) -> None:
    """Text is one id, so that an id from outside never makes a model read a file."""
    if not isinstance(given, str) or not Path(given).suffix:
        return
    # Unlike `Path.exists`, this takes text of any length.
    if os.path.lexists(given) and not is_known_id(given):
        raise InputError(
            f"{given!r} is a file, but text here is one id; give pathlib.Path({given!r}) for its "
            f"table, or [{given!r}] for the id"
        )
