"""Telling one person's applications apart, so that they are not merged as copies of a row."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.data import column_names
from evenrank.data.candidates import Candidates
from evenrank.data.columns import lookup_column
from evenrank.data.ids import distinct_text, distinct_values
from evenrank.data.roles import Roles
from evenrank.data.runs import is_constant_within
from evenrank.data.showings import most_have_moved
from evenrank.errors import log, option, public_error
from evenrank.kernels.sorting import dense_ranks

# A whole header: an `interviewer_role` or a `previous_job` only tells a join's copies apart.
_OF_JOBS = re.compile(r"(applied )?(job|role|position|department)( title| name| applied( for)?)?")


def by_application(
    frame: pl.DataFrame, people: Candidates, found: Roles
) -> tuple[Candidates, pl.Series]:
    """The scored rows with applications as their items, in place of people, and those items' ids.

    A person's rows are separate applications if they differ in a segment, or in a column that is
    named like an opening. In a table with no query, another score makes one too, unless most
    people have several: that is a pool which was scored again, and is left to be refused.
    """
    assert people.items is not None and people.scores is not None
    segments = {lookup_column(frame, name) for name in found.by}
    keys = [
        distinct_values(column)[0]
        for column in frame
        if column.name in segments or _names_openings(column.name)
    ]
    rows = replace(people, items=dense_ranks([people.items, *keys]))
    if not found.query and not most_have_moved(rows, people.scores):
        keys.append(people.scores)
    applications = dense_ranks([people.items, *keys]).astype(np.int32)
    count = int(applications.max()) + 1
    rows = replace(people, items=applications)
    if count > people.items.max() + 1:
        log.info("some people in column %r have several applications, and each counts", found.item)
        rows = replace(rows, persons=people.items, counts_persons=False)
    return rows, pl.Series(found.item, np.arange(count))


def check_segments_of_repeats(frame: pl.DataFrame, lists: Candidates, found: Roles) -> None:
    """Refuse a table with no query in which an item has rows in several segments.

    To merge those rows would take the item out of all its segments but one.
    """
    if found.query or found.impression:
        return
    for name in filter(None, (lookup_column(frame, name) for name in found.by)):
        if not is_constant_within(distinct_text(frame[name])[0], dense_ranks([lists.pairs])):
            raise public_error(
                f"one {found.item!r} has rows under several values of {name!r}, and the table is "
                f"one list; if each value has a list of its own, give {option('query', name)}"
            )


def _names_openings(column: str) -> bool:
    is_job = _OF_JOBS.fullmatch(column_names.header_words(column)) is not None
    return is_job or column_names.is_opening(column) or column_names.is_application(column)
