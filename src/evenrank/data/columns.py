"""Finding columns by name, in any letter case and under their usual aliases."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache

import polars as pl

from evenrank.errors import InputError, listing, option


def _with_ids(*nouns: str) -> tuple[str, ...]:
    return tuple(name for noun in nouns for name in (noun, f"{noun}id"))


_USER = (*_with_ids("user"), "uid", *_with_ids("customer", "seeker"))
# In order of preference, spelled as `plain_name` gives them.
ALIASES = {
    "user": _USER,
    "item": (
        *_with_ids("item"),
        "iid",
        *_with_ids("movie", "product"),
        *("docid", "candidateid", "applicantid", "jobid"),
    ),
    "query": (*_with_ids("query"), "qid", *_USER),
    "rating": ("rating", "ratings", "stars"),
    "timestamp": ("timestamp", "datetime", "time", "date"),
    "score": ("score", "scores", "prediction"),
    "rank": ("rank", "ranking"),
    "label": ("label", "labels", "relevance", "relevant"),
}


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A header without its letter case, spaces and separators: `User ID` is `userid`."""
    return re.sub(r"[\s_.-]+", "", name).casefold()


def lookup_column(frame: pl.DataFrame, name: str) -> str | None:
    """The column spelled `name` exactly or, failing that, loosely."""
    if name in frame.columns:
        return name
    alike = [column for column in frame.columns if plain_name(column) == plain_name(str(name))]
    if len(alike) > 1:
        raise InputError(f"{name!r} could mean {listing(alike)}; give the exact name")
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
            f"call it {role!r}, or name it with {option(role)}"
        )
    return column


def earlier_name(role: str, taken: Collection[object]) -> str:
    """What to call a score or a rank that a new one replaces, so that no column is lost."""
    name = f"original_{role}"
    while name in taken:
        name = f"original_{name}"
    return name
