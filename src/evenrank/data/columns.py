"""Finding columns by name, in any letter case and under their usual aliases."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

import polars as pl

from evenrank.data.frames import check_distinct_names
from evenrank.data.roles import ROLES
from evenrank.errors import InputError, listing, option

ALIASES = {role.name: role.aliases for role in ROLES if role.aliases}
ID_NAMES = {*ALIASES["query"], *ALIASES["item"]}
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A header without its letter case, spaces and separators: `User ID` is `userid`.

    So is RecBole's `user_id:token`.
    """
    return re.sub(r"[\s_.-]+", "", _RECBOLE_TYPE.sub("", name)).casefold()


def distinct_columns(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """A frame in which unlike columns of one name are `name (1)` and `name (2)`. Copies go."""
    namesakes: dict[str, list[pl.Series]] = {}
    kept = []
    for column in columns:
        earlier = namesakes.setdefault(column.name, [])
        if not any(column.equals(own, check_dtypes=True) for own in earlier):
            earlier.append(column)
            kept.append((column, len(earlier)))
    check_distinct_names([own.name for own, _ in kept if plain_name(own.name) in ID_NAMES])
    named = [own.alias(f"{own.name} ({n})") if namesakes[own.name][1:] else own for own, n in kept]
    check_distinct_names([own.name for own in named])
    return pl.DataFrame(named)


def lookup_column(frame: pl.DataFrame, name: str) -> str | None:
    """The column spelled `name` exactly or, failing that, loosely."""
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


def named_column(frame: pl.DataFrame, name: str) -> str:
    """The column that the user named."""
    column = lookup_column(frame, name)
    if column is None:
        raise InputError(f"no column {name!r}; the table has {listing(frame.columns, 30)}")
    return column


def find_column(frame: pl.DataFrame, role: str, name: str | None = None) -> str | None:
    """The column that plays `role`: the one named, else the first alias present, else None."""
    if name is not None:
        return named_column(frame, name)
    return next(usual_columns(frame, role), None)


def usual_columns(frame: pl.DataFrame, role: str) -> Iterator[str]:
    """Those that go by one of a role's usual names, the likeliest first."""
    return filter(None, (lookup_column(frame, alias) for alias in ALIASES.get(role, ())))


def require_column(frame: pl.DataFrame, role: str, name: str | None = None) -> str:
    column = find_column(frame, role, name)
    if column is None:
        raise InputError(
            f"found no {role} column among {listing(frame.columns, 30)}; "
            f"call it {role!r}, or name it with {option(role)}{header_hint(frame)}"
        )
    return column


def header_hint(frame: pl.DataFrame) -> str:
    """The end of a message about a missing column, for a table whose header looks like data."""
    if not any(re.search(r"\d", name) for name in frame.columns):
        return ""
    return f". If the file has no header, name its columns with {option('columns')}"


def earlier_name(role: str, taken: Collection[object]) -> str:
    """What to call a score or a rank that a new one replaces, so that no column is lost."""
    name = f"original_{role}"
    while name in taken:
        name = f"original_{name}"
    return name
