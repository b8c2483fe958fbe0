"""Tells the user which values were taken for non-answers, and which might be.

`unknown_values` has the rule. This module also applies it to groups that are already coded.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from evenrank.data.groups import CROSSED, UNKNOWN, Groups, match_names
from evenrank.data.ids import distinct_text
from evenrank.data.unknown_values import EXCEPT, UnknownValues
from evenrank.errors import UnusedValueWarning, listing, note, option


def note_non_answers(groups: Groups) -> None:
    """Point out the values that were taken for no group, and the groups that might be none."""
    for part in groups.parts or [groups]:
        _note_taken(part)
        note_possible_non_answers(part)


def _note_taken(groups: Groups) -> None:
    if taken := groups.non_answers:
        note(
            f"in column {groups.attribute!r}, {listing(taken, 4)} is a non-answer and counts as "
            f"unknown; to keep it as a group, give {option('unknown')} the value "
            f"{EXCEPT + taken[0]!r}"
        )


def note_possible_non_answers(groups: Groups) -> None:
    """Ask about the groups whose names, such as `NA`, may be non-answers."""
    unknown = UnknownValues(groups.unknown)
    values = dict.fromkeys(value for name in groups.names for value in name.split(CROSSED))
    if odd := list(filter(unknown.is_in_question, values)):
        note(
            f"in column {groups.attribute!r}, {listing(odd, 4)} counts as a group and looks like "
            f"a non-answer; if it is one, name it with {option('unknown')}, and if not, give "
            f"that the value {EXCEPT + odd[0]!r}"
        )


def note_unused(unknown: Sequence[str], columns: Iterable[pl.Series]) -> None:
    """Warn of a value of `unknown` that none of the columns holds, as it is likely mistyped."""
    unknown = UnknownValues(unknown).listed
    held = [text for column in columns for text in distinct_text(column)[1]] if unknown else []
    if unused := np.array(unknown)[match_names(unknown, held) == UNKNOWN].tolist():
        names = listing(unused)
        message = f"no group is called {names}, so {option('unknown')} changes nothing there"
        note(message, UnusedValueWarning)


def without_non_answers(
    unknown: Sequence[str], *sides: Groups | None, is_request: bool = False
) -> list[Groups | None]:
    """Each of `sides`, such as the users' and the items' groups, without the unknown values.

    A request for some users' lists needs no two groups, and gets no warning.
    """
    rest = [groups and groups.without(unknown) for groups in sides]
    if is_request:
        return rest
    held = [
        name
        for groups in sides
        if groups
        for name in (*groups.names, *groups.absent, *groups.unknown)
    ]
    parts = [part for name in held for part in name.split(CROSSED)]
    note_unused(unknown, [pl.Series([*held, *parts], dtype=pl.String)])
    for given, groups in zip(sides, rest, strict=True):
        if groups and groups is not given:
            _note_taken(groups)
            groups.check_enough(2, f"{groups.attribute!r}, but for the unknown")
    return rest
