"""Non-answers in a column of groups, such as `Declined` or `N/A`.

They count as a group unless the user lists them in `unknown=`. This module warns of likely ones,
and applies that list to groups that are already coded.
"""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from evenrank.data.groups import CROSSED, UNKNOWN, Groups, match_names
from evenrank.data.ids import distinct_text
from evenrank.data.names import name_key
from evenrank.errors import UnusedValueWarning, listing, note, option

_NON_ANSWER = re.compile(
    r"^(#?n[/.]?a\.?|<na>|nan|null|none|\\n|unk|[-?.–—]+|\(?(blank|empty)\)?)$"
    r"|\b(unknown|missing|declin\w+|refused|withheld|opt(ed)?.out|rather not)\b"
    r"|\b(un|not |non.?)(disclosed|specified|stated|reported|provided|given|known|answered)\b"
    r"|\b(un|not |non.?)(declared|identified|indicated|applicable|selected)\b"
    r"|\bnot (available|recorded|collected)\b|\bno (answer|response|data)\b"
    r"|\b(prefer|choose|chose|wish)\w* (to )?not\b|\b(not|don.t) (wish|want)\b"
    r"|\b(did not|didn.t|do not|don.t) (self.?)?(disclose|answer|identify|say|respond|state|know)$"
)


def note_non_answers(groups: Groups) -> None:
    """Warn of the groups whose names look like non-answers."""
    for part in groups.parts or [groups]:
        if odd := [
            name for name in part.names if _NON_ANSWER.search(name_key(name).replace("_", " "))
        ]:
            note(
                f"in column {part.attribute!r}, {listing(odd, 4)} counts as a group and looks like "
                f"a non-answer; if it is one, name it with {option('unknown')}"
            )


def note_unused(unknown: Sequence[str], columns: Iterable[pl.Series]) -> None:
    """Warn of a value of `unknown` that none of the columns holds, as it is likely mistyped."""
    held = [text for column in columns for text in distinct_text(column)[1]] if unknown else []
    if unused := np.array(unknown)[match_names(unknown, held) == UNKNOWN].tolist():
        names = listing(unused)
        message = f"no group is called {names}, so {option('unknown')} changes nothing there"
        note(message, UnusedValueWarning)


def without_non_answers(unknown: Sequence[str], *sides: Groups | None) -> list[Groups | None]:
    """Each of `sides`, such as the users' and the items' groups, with `unknown` as no group."""
    if not unknown:
        return list(sides)
    held = [
        name
        for groups in sides
        if groups
        for name in (*groups.names, *groups.absent, *groups.unknown)
    ]
    parts = [part for name in held for part in name.split(CROSSED)]
    note_unused(unknown, [pl.Series([*held, *parts], dtype=pl.String)])
    rest = [groups and groups.without(unknown) for groups in sides]
    for groups in filter(None, rest):
        groups.check_enough(2, f"{groups.attribute!r}, but for the unknown")
    return rest
