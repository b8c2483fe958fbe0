"""Which column of a table plays which part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from evenrank.data.columns import find_column, lookup_column
from evenrank.errors import InputError

_SEVERAL = ("group", "user_group", "features", "drop")


@dataclass(frozen=True, kw_only=True)
class Roles:
    """Names of columns. None leaves a part to be found by its usual name, if it has one.

    `query` tells lists apart, and `user` says who gets them: one user may make several queries.
    """

    query: str | None = None
    user: str | None = None
    item: str | None = None
    score: str | None = None
    rank: str | None = None
    label: str | None = None
    rating: str | None = None
    timestamp: str | None = None
    person: str | None = None
    category: str | None = None
    attribute: str | None = None
    group: Sequence[str] = ()
    user_group: Sequence[str] = ()
    features: Sequence[str] = ()
    drop: Sequence[str] = ()

    def __post_init__(self) -> None:
        for part in _SEVERAL:
            object.__setattr__(self, part, _column_names(getattr(self, part)))
        if isinstance(self.category, list | tuple):
            raise InputError("category takes one column's name; to choose some, use categories=")

    @property
    def ids(self) -> list[str | None]:
        return [self.query, self.user, self.item]

    @property
    def attributes(self) -> list[str]:
        """The columns that describe users and items, and so may come from a side table."""
        single = filter(None, [self.category, self.person, self.attribute])
        return _column_names([*self.group, *self.user_group, *self.features, *single])

    def columns(self) -> dict[str, str]:
        """Those that tell the lists, their order and their labels."""
        parts = "query", "item", "label", "score", "rank"
        return {part: name for part in parts if (name := getattr(self, part))}

    def found_in(self, frame: pl.DataFrame, *parts: str) -> "Roles":
        """With the frame's own column, or None, for each of `parts` and for the ids."""
        named = vars(self) | {"query": self.query or self.user}
        found = {part: find_column(frame, part, named[part]) for part in ("query", "item", *parts)}
        return replace(self, **found)  # type: ignore[arg-type]

    def optional_in(self, frame: pl.DataFrame, *parts: str) -> "Roles":
        """For a frame that may call these parts by their usual names instead."""
        absent = [part for part in parts if not lookup_column(frame, getattr(self, part) or "")]
        return replace(self, **dict.fromkeys(absent))  # type: ignore[arg-type]


def _column_names(names: str | Sequence[str] | None) -> list[str]:
    given = [names] if isinstance(names, str) else [] if names is None else names
    if not isinstance(given, list | tuple) or not all(isinstance(name, str) for name in given):
        raise InputError(f"give a column's name or a list of names, not a {type(names).__name__}")
    return list(dict.fromkeys(given))
