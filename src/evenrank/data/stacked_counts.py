"""Refuses a table of counts in which the tables by each column were stacked on the crossed one."""

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.groups import UNKNOWN
from evenrank.errors import InputError


def refuse_stacked_counts(lists: Candidates) -> None:
    """Raise an InputError if, in every group of each column, half or more lack the other column.

    Each person would then count up to three times, and the unknown would be two thirds of all.
    """
    groups, counts = lists.groups, lists.counts
    if groups is None or counts is None or len(groups.parts) < 2:
        return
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
