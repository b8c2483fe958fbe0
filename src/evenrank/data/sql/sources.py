"""A derived column as a function of the saved columns that it comes from."""

import polars as pl

from evenrank.data.columns import lookup_column, plain_name
from evenrank.data.roles import Roles
from evenrank.data.sql.evaluation import evaluate
from evenrank.data.sql.syntax import about_expression, parse


def saved_sources(roles: Roles, name: str) -> list[str]:
    """The columns, as saved, that `name` is derived from at any remove, if it is derived."""
    sources: dict[str, str] = {}
    made: set[str] = set()
    for derived, sql in _steps(roles, name):
        sources |= {
            plain_name(each): each for each in parse(sql).columns if plain_name(each) not in made
        }
        made.add(plain_name(derived))
    return list(sources.values())


def derived_from(roles: Roles, name: str, sources: pl.DataFrame) -> pl.Series:
    """The derived column `name`, for a frame of its `saved_sources`."""
    frame = sources
    for derived, sql in _steps(roles, name):
        with about_expression(derived):
            values = evaluate(parse(sql), frame, roles, is_sample=True)
        frame = frame.with_columns(values.alias(lookup_column(frame, derived) or derived))
    return frame[str(lookup_column(frame, name))]


def _steps(roles: Roles, name: str) -> list[tuple[str, str]]:
    """The derivations that lead to `name`, in order, with its own the last."""
    wanted, steps = {plain_name(name)}, []
    for derived, sql in reversed(roles.derive):
        if plain_name(derived) in wanted:
            steps.append((derived, sql))
            wanted = wanted - {plain_name(derived)} | {*map(plain_name, parse(sql).columns)}
    return steps[::-1]
