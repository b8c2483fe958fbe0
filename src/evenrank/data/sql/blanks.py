"""Works out a derived column, so that neither a blank nor an offset decides a value unseen."""

from dataclasses import replace
from typing import NoReturn

import polars as pl

from evenrank.data.columns import named_column, plain_name
from evenrank.data.roles import Roles
from evenrank.data.sql.cells import only_where
from evenrank.data.sql.clocks import has_offsets
from evenrank.data.sql.evaluation import evaluate
from evenrank.data.sql.tree import Node
from evenrank.data.unknown_values import UnknownValues
from evenrank.errors import InputError, listing, option, plural, public_error


def derived_values(
    name: str, tree: Node, frame: pl.DataFrame, roles: Roles, *, is_sample: bool
) -> tuple[pl.Series, pl.Series | None]:
    """The values of a derived column, and for each row any value that was withheld from it.

    If a group comes from the column, a row that reaches a constant ELSE by a null condition gets
    null. The second result is None if there can be no such row.
    """
    values = evaluate(tree, frame, roles, is_sample=is_sample)
    _refuse_unnamed_clock(values, tree, frame, roles)
    sources = roles.sources_of([*roles.group, *roles.user_group])
    if plain_name(name) not in map(plain_name, sources):
        return values, None
    guarded = _guarded(tree, UnknownValues(roles.unknown))
    if guarded == tree:
        return values, None
    is_withheld = evaluate(guarded, frame, roles, is_sample=True).is_null()
    return only_where(values, ~is_withheld), only_where(values, is_withheld)


def refuse_withheld(withheld: pl.Series) -> NoReturn:
    """Refuse a table whose rows would have got these values, where not null, through a blank."""
    rows = withheld.is_not_null().arg_true()
    groups = listing(withheld.drop_nulls().unique().sort())
    raise InputError(
        f"a blank leaves a condition neither true nor false for {plural(len(rows), 'row')}, "
        f"such as row {rows[0] + 1:,}, which would count as {groups}. "
        "To leave their group unknown, give every group a WHEN and have no ELSE, as in CASE WHEN "
        "age >= 40 THEN '40+' WHEN age < 40 THEN 'under 40' END. If a blank does mean that group, "
        "write the condition as (...) IS TRUE"
    )


def _refuse_unnamed_clock(values: pl.Series, tree: Node, frame: pl.DataFrame, roles: Roles) -> None:
    """A model would give the same instants other values, once they came in another zone."""
    columns = (frame[named_column(frame, name)] for name in tree.columns)
    if roles.timezone or not any(map(has_offsets, columns)):
        return
    if not values.equals(evaluate(tree, frame, replace(roles, timezone="UTC"), is_sample=True)):
        raise public_error(
            "its values depend on the zone that the times are written in. Give the times in UTC, "
            f"or name the zone whose clock counts with {option('timezone')}"
        )


def _guarded(node: Node, unknown: UnknownValues) -> Node:
    """The expression, with null in place of a group's name where an ELSE is reached by a null."""
    if node.kind != "CASE":
        return node
    *branches, otherwise = (_guarded(part, unknown) for part in node.parts)
    branches[::2] = tests = node.parts[:-1:2]
    if _names_group(otherwise, unknown):
        is_null = Node("OR", tuple(Node("IS NULL", (Node("NOT", (test,)),)) for test in tests))
        otherwise = Node("CASE", (is_null, Node("constant"), otherwise))
    return replace(node, parts=(*branches, otherwise))


def _names_group(node: Node, unknown: UnknownValues) -> bool:
    return node.kind == "constant" and node.value is not None and str(node.value) not in unknown
