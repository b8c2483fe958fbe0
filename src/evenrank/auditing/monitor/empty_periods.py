"""Periods in which the log has no rows. They are a blind spot, as a system may run unlogged."""

from collections.abc import Iterator

import numpy as np

from evenrank.data.parsing.periods import Periods, period_text
from evenrank.data.sql.hints import sql_name
from evenrank.errors import in_a_row, plural

# An empty stretch is no accident once the rest of the log would have given it this many lists.
_MISSED_LISTS = 10
_MOST_STRETCHES = 3


def empty_period_sentences(periods: Periods, n_lists: int) -> Iterator[str]:
    """A sentence on the empty stretches between the `periods` of a log of `n_lists` lists."""
    missing = periods.missing
    other_periods = len(periods.values) + missing.sum() - missing
    if not len(gaps := np.flatnonzero(missing * n_lists >= _MISSED_LISTS * other_periods)):
        return
    stretches = [
        f"between {period_text(periods.values[gap])} and {period_text(periods.values[gap + 1])}"
        for gap in gaps[:_MOST_STRETCHES].tolist()
    ]
    if more := len(gaps[_MOST_STRETCHES:]):
        stretches.append(f"in {plural(more, 'more stretch', 'more stretches')}")
    yield (
        f"The log has no rows for {plural(int(missing[gaps].sum()), 'period')}, "
        f"{in_a_row(stretches, 'and')}, so a slip there goes unseen."
    )


def filtered_period_sentences(
    periods: Periods, is_kept: np.ndarray, kept: Periods, n_lists: int
) -> Iterator[str]:
    """A sentence on the periods, after the first that is `kept`, of which `where` left no row.

    Args:
        periods: Those of the rows before the filter.
        is_kept: bool[row].
        kept: The periods that are monitored. Gaps that they show have their own sentence.
        n_lists: The number of lists in those.
    """
    n_rows = np.bincount(periods.codes)
    is_left = np.bincount(periods.codes, is_kept) > 0
    start = np.flatnonzero(is_left)[-1 if kept.missing.any() else 0]
    emptied = start + np.flatnonzero(~is_left[start:])
    if n_rows[emptied].sum() * n_lists >= _MISSED_LISTS * n_rows[is_left].sum():
        first, last = (period_text(periods.values[at]) for at in emptied[[0, -1]])
        which = f"period {first}"
        if len(emptied) > 1:
            which = f"{len(emptied):,} periods from {first} to {last}"
        yield f"The filter left out every row of {which}, so a slip there goes unseen."


def unread_periods_sentence(column: str) -> str:
    """For a log in which `where` left out rows whose periods cannot be read."""
    return (
        f"The filter left out rows whose period cannot be read, so it may have emptied the latest "
        f"periods; mend them, or rule them out by a condition on {sql_name(column)}."
    )
