"""What a path stands for, beyond the bytes of one file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scipy import sparse

from evenrank.data.frames import check_distinct_names
from evenrank.data.readers.matrices import is_matrix_file, parse_matrix
from evenrank.data.readers.movielens import is_movielens, movielens_files
from evenrank.data.readers.parquet import parquet_parts
from evenrank.data.readers.svmlight import sizes_file
from evenrank.errors import InputError, about_file, option


@dataclass(frozen=True)
class Headerless:
    """A file's path, with the names that its columns have if it gives none itself."""

    path: str | os.PathLike[str]
    columns: tuple[str, ...]

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    __str__ = __fspath__


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def with_header(source: Any, columns: str | Sequence[str] | None) -> Any:
    """A path that carries these names for `read_table`. Anything else comes back as it is."""
    if columns is None or not is_path(source):
        return source
    names = columns.split(",") if isinstance(columns, str) else columns
    is_list = isinstance(names, list | tuple) and names
    if not is_list or not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError(
            f"{option('columns')} takes a name for each column, as in user,item,rating"
        )
    check_distinct_names(names := tuple(name.strip() for name in names))
    return Headerless(source, names)


def recbole_sides(source: Any) -> dict[str, Path]:
    """The files of users and of items that stand beside RecBole's `X.inter`."""
    if not is_path(source) or Path(source).suffix != ".inter":
        return {}
    beside = {role: Path(source).with_suffix(f".{role}") for role in ("user", "item")}
    return {role: path for role, path in beside.items() if path.is_file()}


def has_sides(source: Any) -> bool:
    """Whether a source of interactions brings its own tables of users and items."""
    return bool(recbole_sides(source)) or is_movielens(source)


def companions(path: str | os.PathLike[str]) -> list[Path]:
    """The other files that reading this path may read."""
    if Path(path).is_dir():
        return movielens_files(Path(path)) if is_movielens(path) else parquet_parts(Path(path))
    return [*recbole_sides(path).values(), *filter(None, [sizes_file(Path(path))])]


def read_matrix(source: Any) -> sparse.coo_matrix | None:
    """The matrix of users by items, if `source` is SciPy's `.npz` or a Matrix Market file."""
    if not is_path(source):
        return None
    with about_file(source):
        return parse_matrix(Path(source).read_bytes()) if is_matrix_file(Path(source)) else None
