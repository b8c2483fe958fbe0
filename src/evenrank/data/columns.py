"""Finding a frame's column by a name that the user gave, or by a role's usual names.

Names match whatever their letter case, spaces and separators. `role_columns.py` builds on this to
resolve a whole set of roles.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache

import polars as pl

from evenrank.data.fields import column_listing, field_column, fields_of
from evenrank.data.frames import check_distinct_names
from evenrank.data.roles import ROLES
from evenrank.errors import InputError, listing, option

ALIASES = {role.name: role.aliases for role in ROLES if role.aliases}
ID_NAMES = {*ALIASES["query"], *ALIASES["item"]}
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A header in lower case with no spaces, separators or RecBole type.

    Both `User ID` and `user_id:token` become `userid`.
    """
    return re.sub(r"[\s_.-]+", "", _RECBOLE_TYPE.sub("", name)).casefold()


def distinct_columns(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """A frame from columns whose names may repeat.

    Exact copies are dropped, and columns that differ become `name (1)` and `name (2)`. Columns of
    ids that differ are refused, as no guess between them is safe.
    """
    namesakes: dict[str, list[pl.Series]] = {}
    kept = []
    for column in columns:
        earlier = namesakes.setdefault(column.name, [])
        if not any(column.equals(other, check_dtypes=True) for other in earlier):
            earlier.append(column)
            kept.append((column, len(earlier)))
    check_distinct_names([column.name for column, _ in kept if plain_name(column.name) in ID_NAMES])
    named = [
        column.alias(f"{column.name} ({number})") if len(namesakes[column.name]) > 1 else column
        for column, number in kept
    ]
    check_distinct_names([column.name for column in named])
    return pl.DataFrame(named)


def lookup_column(frame: pl.DataFrame, name: str) -> str | None:
    """The column spelled `name` exactly, or else loosely, or None. Ambiguity is refused."""
    return _lookup(tuple(frame.columns), str(name))


@lru_cache(maxsize=256)
def _lookup(columns: tuple[str, ...], name: str) -> str | None:
    if name in columns:
        return name
    plain = plain_name(name)
    alike = [column for column in columns if plain_name(column) == plain]
    repeats = [column for column in columns if column.endswith((" (1)", " (2)"))]
    repeats = [column for column in repeats if plain_name(column[:-4]) == plain]
    if len(rivals := alike or repeats) > 1:
        raise InputError(f"{name!r} could mean {listing(rivals)}; give the exact name")
    return alike[0] if alike else None


def with_fields(frame: pl.DataFrame, names: Iterable[str | None]) -> pl.DataFrame:
    """The frame, with a further column for each of `names` that is the dotted name of a field.

    An exact name comes before a loose one, and then a column before a field.
    """
    dotted = [name for name in names if name and "." in name and name not in frame.columns]
    if not dotted or not (fields := fields_of(frame)):
        return frame
    unmatched = [name for name in dotted if name in fields or not lookup_column(frame, name)]
    found = dict.fromkeys(_lookup(tuple(fields), name) for name in unmatched)
    columns = [field_column(frame, fields[name]) for name in found if name]
    return pl.DataFrame([*frame, *columns]) if columns else frame


def named_column(frame: pl.DataFrame, name: str) -> str:
    """As `lookup_column`, but a missing column is an error."""
    column = lookup_column(frame, name)
    if column is None:
        raise InputError(f"no column {name!r}; the table has {column_listing(frame)}")
    return column


def find_column(frame: pl.DataFrame, role: str, name: str | None = None) -> str | None:
    """The column that plays `role`: the one named, else the first alias present, else None."""
    if name is not None:
        return named_column(frame, name)
    return next(usual_columns(frame, role), None)


def usual_columns(frame: pl.DataFrame, role: str) -> Iterator[str]:
    """The columns that have one of a role's usual names, the likeliest first."""
    found = (lookup_column(frame, alias) for alias in ALIASES.get(role, ()))
    return (name for name in found if name and not _only_describes(frame, name))


def _only_describes(frame: pl.DataFrame, name: str) -> bool:
    """Whether a column such as `user` holds records of attributes, and need not supply the ids.

    Other records keep their role, so that reading them is refused and their fields are offered.
    """
    records, plain = frame[name].dtype, plain_name(name)
    if not isinstance(records, pl.Struct) or plain not in ID_NAMES:
        return False
    if f"{plain}id" in map(plain_name, frame.columns):
        return True
    has_ids = any(plain_name(field.name).endswith("id") for field in records.fields)
    return not has_ids and plain not in ("query", "queryid", "qid")


def require_column(frame: pl.DataFrame, role: str, name: str | None = None) -> str:
    """As `find_column`, but finding none is an error."""
    column = find_column(frame, role, name)
    if column is None:
        raise InputError(
            f"found no {role} column among {column_listing(frame)}; "
            f"call it {role!r}, or name it with {option(role)}{header_hint(frame)}"
        )
    return column


def header_hint(frame: pl.DataFrame) -> str:
    """The end of a message about a missing column, for a table whose header looks like data."""
    if not any(re.search(r"\d", name) for name in frame.columns):
        return ""
    return f". If the file has no header, name its columns with {option('columns')}"


def earlier_name(role: str, taken: Collection[object]) -> str:
    """A free name, such as `original_rank`, for the column that a new score or rank replaces."""
    name = f"original_{role}"
    while name in taken:
        name = f"original_{name}"
    return name


def earlier_names(frame: pl.DataFrame, role: str) -> dict[str, str]:
    """A new name for each column that could be taken for a `role` that is about to be written."""
    return {
        column: earlier_name(plain_name(column), frame.columns)
        for column in usual_columns(frame, role)
    }
