"""From the text of an expression to its tree. Imports nothing heavy until there is one."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from evenrank.data.sql.tree import Node
from evenrank.errors import InputError, option_name
from evenrank.limits import MAX_SQL_CHARACTERS, check_limit


@lru_cache(maxsize=256)
def parse(sql: str) -> Node:
    """The tree of an expression, or an InputError that says where it goes wrong."""
    from evenrank.data.sql.parser import parsed
    from evenrank.data.sql.translation import translated

    check_limit("characters in an expression", len(sql), MAX_SQL_CHARACTERS)
    try:
        return translated(parsed(sql))
    except RecursionError:
        raise InputError("the expression has too many levels") from None


@contextmanager
def about_expression(name: str | None) -> Iterator[None]:
    """In any InputError that the block raises, name the derived column, or else `where`."""
    try:
        yield
    except InputError as error:
        what = option_name("where") if name is None else f"the derived column {name[:60]!r}"
        public = error.public and f"in {what}: {error.public}"
        raise InputError(f"in {what}: {error}", public=public) from None
