"""What a path implies besides its bytes: its column names, its sheets, and files read with it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeGuard, TypeVar

from scipy import sparse

from evenrank import limits
from evenrank.data.frames import check_distinct_names
from evenrank.data.readers.allowance import Allowance
from evenrank.data.readers.archives import unpacked
from evenrank.data.readers.matrices import is_matrix_file, parse_matrix
from evenrank.data.readers.movielens import is_movielens, movielens_files
from evenrank.data.readers.parquet import parquet_parts
from evenrank.data.readers.svmlight import sizes_file
from evenrank.errors import InputError, about_file, option

Source = TypeVar("Source")


@dataclass(frozen=True)
class TableFile:
    """A file's path, with what the user said of the table in it.

    Attributes:
        path: The file.
        columns: The column names to use if it has no header.
        sheets: Names or patterns, of which one says what to read if it is a workbook.
        is_main: Whether it is a job's main table, which as a workbook must have one of `sheets`.
    """

    path: str | os.PathLike[str]
    columns: tuple[str, ...] = ()
    sheets: tuple[str, ...] = ()
    is_main: bool = False

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> "TableFile":
        """The path itself if it is a `TableFile`, and else one with nothing said."""
        return path if isinstance(path, TableFile) else cls(path)

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    __str__ = __fspath__


def is_path(source: object) -> TypeGuard[str | os.PathLike[str]]:
    """Whether a source is a path, as opposed to a frame or a matrix."""
    return isinstance(source, str | os.PathLike)


def with_header(source: Source, columns: str | Sequence[str] | None) -> Source | TableFile:
    """Attach the user's column names to a path, for `read_table`.

    `columns` is a list of names, or one text with commas between them. Without it, or if `source`
    is no path, `source` is returned unchanged.
    """
    if columns is None or not is_path(source):
        return source
    names = columns.split(",") if isinstance(columns, str) else columns
    is_list = isinstance(names, list | tuple) and names
    if not is_list or not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError(
            f"{option('columns')} takes a name for each column, as in user,item,rating"
        )
    check_distinct_names(names := tuple(name.strip() for name in names))
    return replace(TableFile.of(source), columns=names)


def with_sheet(
    source: Source, sheet: str | Sequence[str] | None, *, is_main: bool = False
) -> Source | TableFile:
    """Attach the names of the sheets to read to a path, for `read_table`.

    Without `sheet`, or if `source` is no path, `source` is returned unchanged.
    """
    if not (names := sheet_names(sheet)) or not is_path(source):
        return source
    return replace(TableFile.of(source), sheets=names, is_main=is_main)


def sheet_names(sheet: object) -> tuple[str, ...]:
    """The argument `sheet` as distinct names. None gives no names."""
    if sheet is None:
        return ()
    names = [sheet] if isinstance(sheet, str) else sheet
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{option('sheet')} takes the name of a sheet, or a list of names")
    return tuple(dict.fromkeys(names))


def recbole_sides(source: object) -> dict[str, Path]:
    """The paths of `X.user` and `X.item` beside RecBole's `X.inter`, by role, where they exist."""
    if not is_path(source) or Path(source).suffix != ".inter":
        return {}
    beside = {role: Path(source).with_suffix(f".{role}") for role in ("user", "item")}
    return {role: path for role, path in beside.items() if path.is_file()}


def has_sides(source: object) -> bool:
    """Whether a source of interactions brings its own tables of users and items."""
    return bool(recbole_sides(source)) or is_movielens(source)


def companions(path: str | os.PathLike[str]) -> list[Path]:
    """The other files that reading this path may read, so that no output overwrites one."""
    if Path(path).is_dir():
        return movielens_files(Path(path)) if is_movielens(path) else parquet_parts(Path(path))
    files = list(recbole_sides(path).values())
    if sizes := sizes_file(Path(path)):
        files.append(sizes)
    return files


def read_matrix(source: object) -> sparse.coo_matrix | None:
    """The matrix of users by items, if `source` is a `.npz` or Matrix Market file. Else None."""
    if not is_path(source):
        return None
    with about_file(source):
        if not is_matrix_file(Path(source)):
            return None
        content = Path(source).read_bytes()
        matrix = parse_matrix(unpacked(content), Allowance(len(content)))
        # Each row and column is a user or an item, which takes memory even if it has no entry.
        limits.check_limit(
            f"rows or columns in a matrix of {matrix.nnz:,} entries",
            max(matrix.shape),
            limits.FREE_MATRIX_SIDE + limits.MAX_MATRIX_SIDE_PER_ENTRY * matrix.nnz,
            "Save it as a table of user, item and rating, whose ids may have gaps.",
        )
        return matrix
