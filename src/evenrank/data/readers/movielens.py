"""Reads MovieLens folders and zips: the 1M, 100K and CSV editions."""

import os
import zipfile
from pathlib import Path, PurePosixPath

import polars as pl

from evenrank.data.columns import find_column
from evenrank.data.readers.archives import open_zip, read_text_member
from evenrank.data.readers.delimited import read_delimited, split_rows
from evenrank.data.readers.text import decode
from evenrank.errors import InputError, about_file, listing

_RATINGS = ("user", "item", "rating", "timestamp")
_GENRES_100K = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery"),
    *("Romance", "Sci-Fi", "Thriller", "War", "Western"),
)
# Each part's files, with their separator and columns; None where a header gives them.
_LAYOUTS: dict[str, dict[str, tuple[str, tuple[str, ...]] | None]] = {
    "interactions": {
        "ratings.dat": ("::", _RATINGS),
        "u.data": ("\t", _RATINGS),
        "ratings.csv": None,
    },
    "users": {
        "users.dat": ("::", ("user", "gender", "age", "occupation", "zip")),
        "u.user": ("|", ("user", "age", "gender", "occupation", "zip")),
    },
    "items": {
        "movies.dat": ("::", ("item", "title", "genres")),
        "u.item": ("|", ("item", "title", "released", "video", "url", *_GENRES_100K)),
        "movies.csv": None,
    },
}


def is_movielens(source: object) -> bool:
    """Whether `source` is a folder or a zip that holds MovieLens ratings."""
    if not isinstance(source, str | os.PathLike):
        return False
    with about_file(source):
        return not _members(Path(source)).keys().isdisjoint(_LAYOUTS["interactions"])


def movielens_files(folder: Path) -> list[Path]:
    """The paths in a MovieLens folder that are read if they exist."""
    return [folder / name for layouts in _LAYOUTS.values() for name in layouts]


def read_movielens(
    source: str | os.PathLike[str], part: str, encoding: str | None = None
) -> pl.DataFrame | None:
    """Read one `part` of a MovieLens folder or zip: "interactions", "users" or "items".

    Returns columns of text, or None if the part is absent. The CSV editions have no users.
    """
    path = Path(source)
    members = _members(path)
    name = next((name for name in _LAYOUTS[part] if name in members), None)
    return None if name is None else _read_member(path, part, name, members[name], encoding)


def _read_member(
    path: Path, part: str, name: str, member: str, encoding: str | None
) -> pl.DataFrame:
    with about_file(path / name):
        content = (path / name).read_bytes() if path.is_dir() else read_text_member(path, member)
        table = _parse(decode(content, encoding), _LAYOUTS[part][name])
        if table.is_empty():
            raise InputError("the table has no rows")
    if name == "u.item":
        flagged = [pl.when(pl.col(genre) == "1").then(pl.lit(genre)) for genre in _GENRES_100K[1:]]
        genres = pl.concat_str(flagged, separator="|", ignore_nulls=True)
        return table.select("item", "title", genres=genres)
    if "genres" in table.columns:
        return table.with_columns(pl.col("genres").replace("(no genres listed)", ""))
    return table


def movielens_part(path: Path, encoding: str | None) -> pl.DataFrame | None:
    """Read one of MovieLens's headerless files, such as `u.data`. None for any other path."""
    for part, layouts in _LAYOUTS.items():
        if layouts.get(path.name) and path.is_file():
            with path.open("rb") as stream:
                if stream.read(1).isdigit():
                    return _read_member(path.parent, part, path.name, path.name, encoding)
    return None


def _members(path: Path) -> dict[str, str]:
    """Map the name of each file in a folder or zip to its path there. Empty for any other path."""
    if path.is_dir():
        return {child.name: child.name for child in path.iterdir()}
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return {}
    with open_zip(path) as archive:
        return {PurePosixPath(name).name: name for name in archive.namelist()}


def _parse(text: str, layout: tuple[str, tuple[str, ...]] | None) -> pl.DataFrame:
    if layout is not None:
        separator, names = layout
        table = split_rows(text.replace(separator, "\t"), "\t", len(names), quoted=False)
        table.columns = list(names)
        return table
    header, table, _ = read_delimited(text)
    if len(set(header)) < len(header):
        raise InputError(f"the header repeats a name: {listing(header)}")
    table.columns = header
    found = {find_column(table, role): role for role in ("user", "item")}
    return table.rename({column: role for column, role in found.items() if column})
