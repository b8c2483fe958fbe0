"""Refuses stacked tables of the same people, such as one by sex above one by race.

Also refuses counts with a subtotal among their groups, or a group that a footnote splits in two.
"""

import re
from collections.abc import Sequence

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.demographics import attribute_of, category_of
from evenrank.data.groups import UNKNOWN, Groups
from evenrank.data.names import name_key
from evenrank.data.sql.hints import derive_option, sql_among, sql_name, sql_value, where_option
from evenrank.errors import InputError, listing

_SUBTOTAL = re.compile(
    r"non.?whites?|((ethnic|racial|visible) )?minorit(y|ies)( groups?)?|(people|persons) of colou?r"
    r"|(bi)?poc|ba?me|urms?|under.?represented.*|combined|both( sexes)?|everyone"
)
_MOST_SUMMED = 16
# A name of one or two letters may be a grade, such as `A*`.
_FOOTNOTE_MARK = re.compile(r"(?<=...) ?([*†‡⁰¹²³⁴-⁹]+|\(\d\)|\[\d\])$")


def refuse_stacked_counts(lists: Candidates) -> None:
    """Raise an InputError if decisions or counts, in their table's order, count people twice."""
    groups = lists.groups
    if groups is None or lists.has_top:
        return
    if lists.counts is not None and len(groups.parts) > 1:
        _refuse_margins(groups, lists.counts)
    for column in groups.parts or [groups]:
        if lists.counts is not None:
            _refuse_footnote_marks(column)
            _refuse_subtotal(column, lists.counts, lists.decisions)
        first = _of_one_attribute(column, lists.counts) or _first_block(column, lists)
        if first:
            others = [name for name in column.names if name not in first]
            kept = where_option(sql_among(column.attribute, first))
            raise InputError(
                f"column {column.attribute!r} seems to stack tables of the same people, one of "
                f"{listing(first, 4)} and one of {listing(others, 4)}; audit each alone, as with "
                f"{kept}"
            )


def _refuse_footnote_marks(groups: Groups) -> None:
    """Refuse `Female*` beside `Female`."""
    bare = {name: _FOOTNOTE_MARK.sub("", name) for name in groups.names}
    if len({*map(name_key, bare.values())}) < len({*map(name_key, bare)}):
        marked, column = [name for name in bare if bare[name] != name], sql_name(groups.attribute)
        cases = " ".join(f"WHEN {sql_value(name)} THEN {sql_value(bare[name])}" for name in marked)
        raise InputError(
            f"in column {groups.attribute!r}, footnote marks as in {listing(marked, 4)} would "
            "split a group in two; remove them with "
            f"{derive_option(groups.attribute, f'CASE {column} {cases} ELSE {column} END')}, or "
            "give different groups different names"
        )


def _refuse_subtotal(groups: Groups, counts: np.ndarray, decisions: np.ndarray | None) -> None:
    """Refuse a group such as `Non-White` whose people and selections are those of some others."""
    named = [name for name in groups.names if _SUBTOTAL.fullmatch(name_key(name))]
    if not named or len(groups.names) > _MOST_SUMMED:
        return
    selected = counts if decisions is None else np.round(counts * decisions)
    totals = np.column_stack([groups.totals(counts)[1:], groups.totals(selected)[1:]])
    for name in named:
        code = groups.names.index(name)
        others = np.delete(totals, code, axis=0)
        subsets = np.arange(2 ** len(others))[:, None] >> np.arange(len(others)) & 1
        adds_up = (subsets @ others == totals[code]).all(1)
        if (adds_up & (subsets @ (others[:, 0] > 0) > 1)).any():
            kept = sql_among(groups.attribute, [name], negated=True)
            if (groups.codes == UNKNOWN).any():
                kept += f" OR {sql_name(groups.attribute)} IS NULL"
            raise InputError(
                f"in column {groups.attribute!r}, {name!r} adds up other groups, whose people "
                f"would count twice; leave it out with {where_option(kept)}"
            )


def _refuse_margins(groups: Groups, counts: np.ndarray) -> None:
    """Refuse the counts if, in every group of each column, half or more lack the other column.

    Each person would then count up to three times, and the unknown would be two thirds of all.
    """
    crossed = np.where(groups.codes == UNKNOWN, 0, counts)
    if crossed.any() and all(
        (part.totals(counts)[1:] >= 2 * part.totals(crossed)[1:]).all() for part in groups.parts
    ):
        columns = " and by ".join(part.attribute for part in groups.parts)
        raise InputError(
            f"the counts by {columns} seem to be in one table with the crossed counts, so that "
            "each person counts several times: keep the crossed rows, and leave a cell empty only "
            "for people whose group is unknown"
        )


def _of_one_attribute(groups: Groups, counts: np.ndarray | None) -> Sequence[str]:
    """The groups of one attribute, such as sex, if those of another hold about as many people.

    A few races in a column of sexes are slips, and no second table.
    """
    people = dict(zip(groups.names, groups.totals(counts)[1:], strict=True))
    by_attribute: dict[str | None, list[str]] = {}
    for name in groups.names:
        by_attribute.setdefault(attribute_of(name), []).append(name)
    tables = [names for attribute, names in by_attribute.items() if attribute and len(names) > 1]
    if len(tables) < 2:
        return []
    tables.sort(key=lambda names: -sum(people[name] for name in names))
    largest, second = (sum(people[name] for name in names) for names in tables[:2])
    return tables[0] if 4 * second >= largest else []


def _first_block(groups: Groups, lists: Candidates) -> Sequence[str]:
    """The groups of the first rows, if the rest are others with as many people and selections.

    The rest may be several such blocks. Blocks of equal counts are a designed test, and no stack.
    """
    if lists.counts is None or lists.decisions is None or len(groups.names) < 4:
        return []
    races = {category_of("race", name) for name in groups.names} - {None}
    if len(races) == len(groups.names):  # One table, in which two sums happen to agree.
        return []
    people = np.cumsum(lists.counts)
    selected = np.cumsum(np.round(lists.counts * lists.decisions))
    for n_blocks in range(2, 6):
        shares = np.arange(1, n_blocks)
        ends = np.searchsorted(people, people[-1] * shares / n_blocks)
        if any((sums[ends] * n_blocks != sums[-1] * shares).any() for sums in (people, selected)):
            continue
        blocks = [np.setdiff1d(codes, [UNKNOWN]) for codes in np.split(groups.codes, ends + 1)]
        sizes = groups.totals(lists.counts)[1:]
        if (
            min(map(len, blocks)) > 1
            and sum(map(len, blocks)) == len(np.unique(np.concatenate(blocks)))
            and len({tuple(np.sort(sizes[block])) for block in blocks}) > 1
        ):
            return [groups.names[code] for code in blocks[0]]
    return []
