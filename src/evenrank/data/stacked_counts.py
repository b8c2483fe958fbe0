"""Refuses stacked tables of the same people, such as one by sex above one by race."""

from collections.abc import Sequence

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.demographics import attribute_of, category_of
from evenrank.data.groups import UNKNOWN, Groups
from evenrank.data.sql.hints import sql_among, where_option
from evenrank.errors import InputError, listing


def refuse_stacked_counts(lists: Candidates) -> None:
    """Raise an InputError if decisions or counts, in their table's order, count people twice."""
    groups = lists.groups
    if groups is None or lists.has_top:
        return
    if lists.counts is not None and len(groups.parts) > 1:
        _refuse_margins(groups, lists.counts)
    for column in groups.parts or [groups]:
        first = _of_one_attribute(column, lists.counts) or _first_block(column, lists)
        if first:
            others = [name for name in column.names if name not in first]
            kept = where_option(sql_among(column.attribute, first))
            raise InputError(
                f"column {column.attribute!r} seems to stack tables of the same people, one of "
                f"{listing(first, 4)} and one of {listing(others, 4)}; audit each alone, as with "
                f"{kept}"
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
